"""Model files: which network, which weights, what input it takes and what its classes are called."""

from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import Field, NonNegativeInt, PositiveFloat, field_validator, model_serializer, model_validator

from fairfer_lib._utils.errors import InputError
from fairfer_lib._utils.settings import Settings, read_yaml

VERSION = 1
KINDS = ("architecture", "torchvision", "transformers", "onnx", "keras")
FILES = ("checkpoint", "onnx", "keras")
Side = Annotated[int, Field(ge=1, le=4096)]
Seed = Annotated[NonNegativeInt, Field(lt=2**32)]


class Input(Settings):
    """How a picture becomes numbers. What is left out comes from the model's own configuration.

    With a ``size`` (one side, or height and width) the whole picture is resized to it. ``mean`` and ``std``
    apply to values scaled to [0, 1]. ``pad`` first adds black margins, so that resizing keeps proportions.
    """

    size: Side | tuple[Side, Side] | None = None
    greyscale: bool = False
    mean: float | tuple[float, float, float] | None = None
    std: PositiveFloat | tuple[PositiveFloat, PositiveFloat, PositiveFloat] | None = None
    interpolation: Literal["bilinear", "bicubic", "opencv"] = "bilinear"
    bgr: bool = False
    pad: bool = False

    @model_serializer(mode="wrap")
    def _without_unused_padding(self, dump: Any) -> Any:
        # Trained models are cached under their recipe's values, which a setting that is off must not alter.
        return {name: value for name, value in dump(self).items() if name != "pad" or value}

    @property
    def shape(self) -> tuple[int, int] | None:
        return (self.size, self.size) if isinstance(self.size, int) else self.size


class ModelSpec(Settings):
    """A model, named by exactly one of ``KINDS``, in which ``architecture`` stands for timm.

    ``classes`` are in the order of the model's outputs. ``None`` takes them from the model's configuration,
    and an empty list asks for no predictions. ``target`` is the label that they predict.
    """

    version: Annotated[int, Field(ge=1)] = VERSION
    architecture: str | None = None
    torchvision: str | None = None
    transformers: str | None = None
    onnx: Path | None = None
    keras: Path | None = None
    checkpoint: Path | None = None
    checkpoint_key: str | None = None
    pretrained: bool = False
    seed: Seed | None = None
    embedding: str | None = None
    classes: tuple[str, ...] | None = None
    target: str = "expression"
    input: Input = Input()

    @field_validator("version")
    @classmethod
    def _known_version(cls, version: int) -> int:
        if version > VERSION:
            raise ValueError(f"{version} is newer than this fairfer reads ({VERSION}); upgrade fairfer")
        return version

    @field_validator("architecture")
    @classmethod
    def _not_a_folder(cls, architecture: str | None) -> str | None:
        # The cache would not see the files in such a folder change.
        if architecture and architecture.startswith("local-dir:"):
            raise ValueError("name the architecture, and give its weights as 'checkpoint'")
        return architecture

    @model_validator(mode="after")
    def _one_model_with_known_weights(self) -> Self:
        if sum(bool(getattr(self, kind)) for kind in KINDS) != 1:
            raise ValueError(f"give exactly one of {', '.join(map(repr, KINDS))}")
        named = self.architecture or self.torchvision
        if named and bool(self.checkpoint) + self.pretrained + (self.seed is not None) != 1:
            raise ValueError(
                "say where the weights come from, with exactly one of 'checkpoint', 'pretrained: true' "
                "and, for random weights, 'seed'"
            )
        if not named and (self.checkpoint or self.pretrained):
            raise ValueError("'checkpoint' and 'pretrained' go with 'architecture' or 'torchvision' only")
        if self.checkpoint_key and not self.checkpoint:
            raise ValueError("'checkpoint_key' goes with 'checkpoint' only")
        if self.onnx and self.seed is not None:
            raise ValueError("an ONNX file cannot be given random weights, so it takes no 'seed'")
        if (self.onnx or self.keras) and (self.input.mean is None or self.input.std is None):
            file = "an ONNX" if self.onnx else "a Keras"
            raise ValueError(f"{file} file does not record its normalisation: give 'input' a mean and a std")
        if self.embedding and not (self.onnx or self.keras):
            raise ValueError("'embedding' goes with 'onnx' or 'keras' only")
        if self.classes and self.seed is not None:
            raise ValueError("a model with random weights ('seed') has no 'classes' to predict")
        if self.classes and len(set(self.classes)) < max(2, len(self.classes)):
            raise ValueError("'classes' must be two or more names, all different")
        return self

    @property
    def kind(self) -> str:
        return "timm" if self.architecture else next(kind for kind in KINDS if getattr(self, kind))

    @property
    def can_be_untrained(self) -> bool:
        return self.onnx is None

    @property
    def can_be_imagenet(self) -> bool:
        # A hub id names the fine-tuned weights themselves, not those they started from.
        return self.architecture is not None and ":" not in self.architecture

    def untrained(self, seed: int) -> "ModelSpec":
        """The same architecture and input, with random weights and no predictions."""
        if not self.can_be_untrained:
            raise InputError("an ONNX model cannot be rebuilt with random weights")
        return ModelSpec(
            architecture=self.architecture,
            torchvision=self.torchvision,
            transformers=self.transformers,
            keras=self.keras,
            embedding=self.embedding,
            seed=seed,
            classes=(),
            input=self.input,
        )

    def imagenet(self) -> "ModelSpec":
        """The same timm architecture and input, with its pretrained weights and no predictions."""
        if not self.can_be_imagenet:
            raise InputError(f"{self.describe()}: only a timm architecture's name leads to ImageNet weights")
        return ModelSpec(architecture=self.architecture, pretrained=True, classes=(), input=self.input)

    def describe(self) -> str:
        """One line for a reader, with no folder names."""
        if self.onnx:
            parts = [f"ONNX model {self.onnx.name}"]
        elif self.keras:
            parts = [f"Keras model {self.keras.name}"]
        elif self.torchvision:
            parts = [f"torchvision's {self.torchvision}"]
        elif self.transformers:
            source = Path(self.transformers)
            parts = [f"transformers model {source.name if source.is_absolute() else self.transformers}"]
        else:
            parts = [str(self.architecture)]
        if self.seed is not None:
            parts.append(f"untrained (seed {self.seed})")
        elif self.pretrained:
            parts.append("pretrained")
        elif self.checkpoint:
            parts.append(f"weights from {self.checkpoint.name}")
        if shape := self.input.shape:
            parts.append(f"{shape[0]} × {shape[1]} px {'grey' if self.input.greyscale else 'colour'}")
        return ", ".join(parts)

    def relative_to(self, folder: Path) -> "ModelSpec":
        """The same model, with its paths taken to start at ``folder``."""
        folder = folder.absolute()
        paths: dict[str, object] = {
            name: folder / path.expanduser() for name in FILES if (path := getattr(self, name))
        }
        if self.transformers and (local := folder / Path(self.transformers).expanduser()).is_dir():
            paths["transformers"] = str(local.resolve())
        return self.model_copy(update=paths)


def read_model_file(path: str | Path) -> ModelSpec:
    """Read a model file. Paths in it are relative to the file."""
    path = Path(path)
    if path.suffix.lower() not in (".yml", ".yaml"):
        raise InputError(f"{path}: give a model file (.yml) that names the model, its weights and its input")
    spec = ModelSpec.check(read_yaml(path), path).relative_to(path.parent)
    weights = spec.checkpoint or spec.onnx or spec.keras
    if weights and not weights.is_file():
        raise InputError(f"{path} names {weights}, which is not a file")
    return spec
