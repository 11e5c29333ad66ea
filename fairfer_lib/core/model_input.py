"""What a model takes, as its user states it. Reading this imports no torch."""

from typing import Annotated, Any, Literal

from pydantic import Field, PositiveFloat, field_validator

from fairfer_lib._utils.containers import as_sequence
from fairfer_lib._utils.settings import Settings

Pixels = Annotated[int, Field(ge=1, le=4096)]


class ModelInput(Settings):
    """How a picture becomes numbers.

    With a ``size`` (one side, or height and width) the whole picture is resized to it. ``mean`` and ``std``
    apply to values scaled to [0, 1]. ``pad`` first adds black margins, so that resizing keeps proportions.
    """

    size: Pixels | tuple[Pixels, Pixels] | None = None
    greyscale: bool = False
    mean: float | tuple[float, float, float] | None = None
    std: PositiveFloat | tuple[PositiveFloat, PositiveFloat, PositiveFloat] | None = None
    interpolation: Literal["bilinear", "bicubic", "opencv"] = "bilinear"
    bgr: bool = False
    pad: bool = False

    @field_validator("size", "mean", "std", mode="before")
    @classmethod
    def _in_order(cls, given: Any) -> Any:
        values = as_sequence(given.ravel() if hasattr(given, "ravel") else given, "it")
        return values[0] if len(values) == 1 else values or given

    @property
    def shape(self) -> tuple[int, int] | None:
        return (self.size, self.size) if isinstance(self.size, int) else self.size

    @property
    def lacking(self) -> list[str]:
        return [name for name in ("size", "mean", "std") if getattr(self, name) is None]
