"""JPEG decoding and resizing on the device, to within a level or so of what Pillow gives."""

import io
from collections import defaultdict
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import torch
from PIL import ExifTags, Image
from torch.nn import functional
from torchvision.io import ImageReadMode, decode_jpeg

from fairfer_lib.models.batches import Batch, Decoder
from fairfer_lib.models.pictures import Picture
from fairfer_lib.models.preprocessing import Preprocessing

LARGEST = 4_000_000  # Pixels. A whole batch is on the device at full size before it is resized.
LUMA = (0.299, 0.587, 0.114)
END_OF_IMAGE = b"\xff\xd9"

Window = tuple[int, int, int, int]


class DeviceDecoder(Decoder):
    """Decodes plain JPEGs with torchvision (nvJPEG, under CUDA), and leaves all else to the image loader."""

    def __init__(
        self, pictures: Sequence[Picture], preprocessing: Preprocessing, device: torch.device
    ) -> None:
        super().__init__(pictures, preprocessing, device)
        # Work on a stream of its own overlaps the forward pass.
        self.stream = torch.cuda.Stream(device) if device.type == "cuda" else None

    def decode(self, rows: Sequence[int], pool: ThreadPoolExecutor) -> Batch:
        if not self.preprocessing.resizes_on_device():
            return super().decode(rows, pool)
        plain = {int(row): found for row in rows if (found := plain_jpeg(self.pictures[row]))}
        with torch.cuda.stream(self.stream):
            try:
                parts = self._decode_plain(plain) if plain else []
            except RuntimeError:  # A damaged file, or too little memory. The loader can tell which file.
                parts, plain = [], {}
            others = super().decode([row for row in rows if row not in plain], pool)
            parts += [others] if others.rows else []
            if not parts:
                return others
            pixels = torch.cat([part.pixels.to(self.device) for part in parts])
        if self.stream:
            self.stream.synchronize()
            pixels.record_stream(torch.cuda.default_stream(self.device))
        return Batch([row for part in parts for row in part.rows], pixels)

    def _decode_plain(self, plain: dict[int, tuple[bytearray, Window]]) -> list[Batch]:
        encoded = [torch.frombuffer(content, dtype=torch.uint8) for content, _ in plain.values()]
        decoded = decode_jpeg(encoded, ImageReadMode.RGB, self.device)
        # Images of one size are resized in one call.
        by_size: defaultdict[torch.Size, dict[int, torch.Tensor]] = defaultdict(dict)
        for (row, (_, (left, top, right, bottom))), image in zip(plain.items(), decoded, strict=True):
            kept = image[:, top:bottom, left:right]
            by_size[kept.shape][row] = kept
        return [
            Batch(list(alike), self._resize(torch.stack([*alike.values()]))) for alike in by_size.values()
        ]

    def _resize(self, images: torch.Tensor) -> torch.Tensor:
        assert isinstance(self.preprocessing.geometry, tuple)
        height, width = self.preprocessing.geometry
        pixels = images.float()
        if self.preprocessing.greyscale:
            pixels = (pixels * pixels.new_tensor(LUMA).view(3, 1, 1)).sum(1, keepdim=True).round()
        # Pillow resizes the rows, rounds to bytes, and then resizes the columns.
        for size in ((pixels.shape[2], width), (height, width)):
            pixels = functional.interpolate(
                pixels, size, mode=self.preprocessing.interpolation, antialias=True
            )
            pixels = pixels.add_(0.5).floor_().clamp_(0, 255)
        return pixels.to(torch.uint8)


def plain_jpeg(picture: Picture) -> tuple[bytearray, Window] | None:
    """The bytes and the part to keep, if the file is a whole, upright JPEG that holds its face box."""
    try:
        content = Path(picture.path).read_bytes()
        with Image.open(io.BytesIO(content), formats=["JPEG"]) as image:
            upright = image.getexif().get(ExifTags.Base.Orientation, 1) == 1
    except (OSError, SyntaxError, ValueError, Image.DecompressionBombError):
        return None
    x, y, width, height = (round(side) for side in picture.box or (0, 0, *image.size))
    inside = 0 <= x < x + width <= image.width and 0 <= y < y + height <= image.height
    ordinary = image.mode in ("RGB", "L") and image.width * image.height <= LARGEST
    if not (upright and inside and ordinary and content.endswith(END_OF_IMAGE)):
        return None
    left, top, right, bottom = picture.centre(width, height)
    return bytearray(content), (x + left, y + top, x + right, y + bottom)
