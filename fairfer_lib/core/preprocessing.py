"""Pictures to bytes of the model's size, and bytes to the numbers that it takes."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import torch
from PIL import Image

from fairfer_lib._utils.errors import InputError
from fairfer_lib._utils.extras import import_extra
from fairfer_lib.core.devices import to_device
from fairfer_lib.core.model_input import ModelInput


@dataclass(frozen=True)
class OwnGeometry:
    """A library's own resizing and cropping, to a picture or to bytes of shape (3, height, width)."""

    apply: Callable[[Image.Image], Any]
    settings: dict[str, Any]


class Preprocessing:
    """A ``ModelInput`` completed from the model's configuration.

    Pixels stay bytes until they reach the device: a quarter of the memory and of the transfer.
    """

    def __init__(
        self,
        given: ModelInput,
        *,
        mean: Sequence[float] = (0.0,),
        std: Sequence[float] = (1.0,),
        geometry: OwnGeometry | tuple[int, int] | None = None,
        channels: int = 3,
    ) -> None:
        self.geometry = given.shape or geometry
        self.interpolation = given.interpolation
        self.greyscale = given.greyscale or channels == 1
        self.bgr = given.bgr
        self.pad = given.pad
        if self.interpolation == "opencv":
            if isinstance(self.geometry, OwnGeometry):
                raise InputError("'interpolation: opencv' needs a size to resize to: give 'input' one")
            import_extra("cv2", "this model")
        self.mean, self.std = (
            np.resize(np.asarray(own if stated is None else stated, float), channels).tolist()
            for stated, own in ((given.mean, mean), (given.std, std))
        )

    def settings(self) -> dict[str, Any]:
        """Everything that affects the result, as JSON-like values."""
        geometry = self.geometry.settings if isinstance(self.geometry, OwnGeometry) else self.geometry
        names = ["interpolation", "greyscale", "bgr", "mean", "std"]
        # Stored embedding tables name their model by these, and have "pad" only where it is on.
        return {name: vars(self)[name] for name in names + ["pad"] * self.pad} | {"geometry": geometry}

    @cached_property
    def shape(self) -> tuple[int, int]:
        """The height and width that the model gets."""
        return self.resize(Image.new("RGB", (64, 64))).size[::-1]

    def resize(self, image: Image.Image) -> Image.Image:
        """An RGB picture at the model's size, in RGB or grey."""
        if self.greyscale:
            image = image.convert("L")
        if self.pad:
            image = _padded(image, self.geometry if isinstance(self.geometry, tuple) else (1, 1))
        if isinstance(self.geometry, OwnGeometry):
            own = self.geometry.apply(image.convert("RGB") if self.greyscale else image)
            if not isinstance(own, Image.Image):
                own = Image.fromarray(np.asarray(own).transpose(1, 2, 0).astype(np.uint8))
            return own.getchannel(0) if self.greyscale else own
        assert self.geometry is not None
        height, width = self.geometry
        if self.interpolation == "opencv":  # Bilinear too, but it does not smooth a picture that it shrinks.
            import cv2

            return Image.fromarray(cv2.resize(np.asarray(image), (width, height)))
        return image.resize((width, height), Image.Resampling[self.interpolation.upper()])

    def normalise(
        self, pixels: torch.Tensor, layout: torch.memory_format = torch.contiguous_format
    ) -> torch.Tensor:
        """A batch of shape (n, 1, 3 or 4, height, width) on the scale 0-255, as the model takes it."""
        mean, std = to_device(torch.tensor([self.mean, self.std]), pixels.device)[..., None, None]
        pixels = pixels[:, :3].flip(1) if self.bgr else pixels[:, :3]
        # Broadcasting repeats a grey channel.
        return torch.addcmul(-mean / std, pixels.float(), 1 / (255 * std)).contiguous(memory_format=layout)


def _padded(image: Image.Image, shape: tuple[int, int]) -> Image.Image:
    """The picture in the middle of the smallest black ground with the proportions of ``shape``."""
    scale = max(image.height / shape[0], image.width / shape[1])
    height, width = (round(side * scale) for side in shape)
    left, top = (width - image.width) // 2, (height - image.height) // 2
    return image.crop((-left, -top, width - left, height - top))


def fixed_shape(height: int | None, width: int | None, given: ModelInput, source: object) -> tuple[int, int]:
    """The size to resize to, for a file that may fix the size of its input."""
    if height and width:
        if given.shape not in (None, (height, width)):
            raise InputError(f"{source} takes images of size {(height, width)}, not {given.shape}")
        return height, width
    if not given.shape:
        raise InputError(f"{source} leaves the size of its input free: give 'input' a size")
    return given.shape
