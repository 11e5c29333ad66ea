"""Which files a GPU's decoder reads as the image loader would. Pillow is too slow to ask of each."""

import io
import struct

from PIL import ExifTags, Image

from fairfer_lib.models.pictures import Picture

LARGEST = 4_000_000  # Pixels. A whole batch is on the device at full size before it is resized.
START_OF_IMAGE, END_OF_IMAGE = b"\xff\xd8", b"\xff\xd9"
FRAMES = (0xFFC0, 0xFFC1, 0xFFC2)  # Baseline, extended and progressive.
METADATA, START_OF_SCAN = 0xFFE1, 0xFFDA
SEGMENT, FRAME = struct.Struct(">HH"), struct.Struct(">BHHB")

Window = tuple[slice, slice] | tuple[()]


def plain_window(picture: Picture, content: bytes) -> Window | None:
    """The rows and columns to keep, or () for all, if this is a whole, upright JPEG that holds its box."""
    size = _upright_size(content)
    if size is None or not 0 < size[0] * size[1] <= LARGEST:
        return None
    if picture.box is None and picture.crop == 1:
        return ()
    x, y, width, height = (round(side) for side in picture.box or (0, 0, *size))
    if not (0 <= x < x + width <= size[0] and 0 <= y < y + height <= size[1]):
        return None
    left, top, right, bottom = picture.centre(width, height)
    return slice(y + top, y + bottom), slice(x + left, x + right)


def _upright_size(content: bytes) -> tuple[int, int] | None:
    if not (content.startswith(START_OF_IMAGE) and content.endswith(END_OF_IMAGE)):
        return None
    size, at = None, 2
    try:
        while True:
            marker, length = SEGMENT.unpack_from(content, at)
            if marker == START_OF_SCAN:
                return size
            if not 0xFFC0 <= marker < 0xFFFF or (marker == METADATA and _turned(content)):
                return None
            if marker in FRAMES:
                bits, height, width, channels = FRAME.unpack_from(content, at + 4)
                size = (width, height) if bits == 8 and channels in (1, 3) else None
            at += 2 + length
    except (struct.error, OSError, SyntaxError, ValueError, Image.DecompressionBombError):
        return None


def _turned(content: bytes) -> bool:
    with Image.open(io.BytesIO(content), formats=["JPEG"]) as image:
        return image.getexif().get(ExifTags.Base.Orientation, 1) != 1
