"""The one image loader: any common file in, the RGB picture that a person sees out."""

import io
import warnings
from collections import Counter
from collections.abc import Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path

import numpy as np
from PIL import ExifTags, Image, ImageOps, UnidentifiedImageError

from fairfer_lib._utils.errors import InputError
from fairfer_lib._utils.file_kinds import IMAGE, kind_of
from fairfer_lib._utils.limits import MAX_PIXELS
from fairfer_lib._utils.wording import counted, refuse_all

_TOO_LARGE = f"over the limit of {MAX_PIXELS:,} pixels; scale it down or crop it to the face"
_UNREADABLE = (OSError, SyntaxError, ValueError, EOFError, Image.DecompressionBombError)
# Pillow speaks of an attack on opening a large photograph, which our lower limit then refuses in plain words.
# Images are loaded in threads, where a filter cannot be set for one call.
warnings.filterwarnings("ignore", category=Image.DecompressionBombWarning)


def load_image(
    path: str | Path,
    box: Sequence[float] | None = None,
    content: bytes | None = None,
    *,
    depth: int | None = None,
    at_least: int | None = None,
) -> Image.Image:
    """Decode ``path`` upright, in RGB, with any transparency on white.

    ``box`` is (x, y, width, height) in the upright picture, and is clipped to it. A box of NaN, as a
    manifest holds for an image that has none, means the whole picture. ``content`` is the file's bytes,
    if they have been read already.
    ``depth`` is from ``shared_depths``. With ``at_least``, a JPEG may shrink to that side, which is faster.
    """
    try:
        with Image.open(path if content is None else io.BytesIO(content)) as image:
            if image.width * image.height > MAX_PIXELS:
                raise Image.DecompressionBombError
            if at_least and (box is None or np.isnan(box).all()):
                image.draft(None, (at_least, at_least))
            image.load()
            ImageOps.exif_transpose(image, in_place=True)
            picture = _as_rgb(image, depth)
    except Image.DecompressionBombError:
        raise InputError(f"{path}: {_TOO_LARGE}") from None
    except UnidentifiedImageError:
        cause = (
            "empty, or not an image in a known format" if kind_of(path) in (None, IMAGE) else kind_of(path)
        )
        raise InputError(f"{path}: {cause}") from None
    except _UNREADABLE as error:
        raise InputError(f"{path}: {getattr(error, 'strerror', None) or error}") from None
    if box is None or np.isnan(box).all():
        return picture
    x, y, width, height = (round(side) for side in box)
    left, top = max(x, 0), max(y, 0)
    right, bottom = min(x + width, picture.width), min(y + height, picture.height)
    if left >= right or top >= bottom:
        raise InputError(
            f"{path}: the face box {(x, y, width, height)} covers none of the "
            f"{picture.width} x {picture.height} picture"
        )
    return picture.crop((left, top, right, bottom))


def image_size(path: str) -> tuple[int, int] | None:
    """The width and height of the upright picture, from its header. None if it cannot be read."""
    with suppress(*_UNREADABLE), Image.open(path) as image:
        return image.size[::-1] if image.getexif().get(ExifTags.Base.Orientation, 1) > 4 else image.size
    return None


def _as_rgb(image: Image.Image, depth: int | None) -> Image.Image:
    if image.mode.startswith(("I", "F")):
        # Pillow would clip wide levels at 255, which turns a photograph white.
        levels = np.nan_to_num(np.asarray(image))
        depth = _depth(levels) if depth is None else depth
        scaled = (
            np.floor(levels / 2 ** (depth - 8)) if depth > 8 else np.round(levels * (1 if depth else 255))
        )
        return Image.fromarray(scaled.clip(0, 255).astype(np.uint8)).convert("RGB")
    if image.has_transparency_data:
        ground = Image.new("RGBA", image.size, "white")
        return Image.alpha_composite(ground, image.convert("RGBA")).convert("RGB")
    return image if image.mode == "RGB" else image.convert("RGB")


def _depth(levels: np.ndarray) -> int:
    """The bits that the levels need, or 0 if they run from 0 to 1. A file of 16 often holds a camera's 12."""
    top = np.nan_to_num(levels).max()
    if levels.dtype.kind == "f" and top < 512:  # Resampling overshoots white a little.
        return 0 if top < 2 else 8
    needed = int(top).bit_length()
    return next((bits for bits in (8, 10, 12, 14, 16) if needed <= bits), needed)


def shared_depths(paths: Iterable[str]) -> dict[str, int]:
    """One depth for all of a set's files of more than 8 bits, so that a dark picture stays darker."""
    modes, depths = {}, Counter[str]()
    for path in {path for path in paths if not path.lower().endswith((".jpg", ".jpeg"))}:
        with suppress(*_UNREADABLE), open(path, "rb") as file:  # noqa: PTH123
            # A PNG gives its bits in this byte, at a tenth of the cost of opening it as an image.
            if (header := file.read(25)).startswith(b"\x89PNG") and header[24:] != b"\x10":
                continue
            image = Image.open(file)
            if (mode := image.mode[0]) in "IF" and image.width * image.height <= MAX_PIXELS:
                modes[path], depths[mode] = mode, max(depths[mode], _depth(np.asarray(image)))
    return {path: depths[mode] for path, mode in modes.items()}


def check_images(paths: Iterable[str | Path]) -> None:
    """Decode every image, and raise one error that lists those that cannot be used."""
    with ThreadPoolExecutor() as pool:
        refuse_damaged([fault for fault in pool.map(_fault_of, paths) if fault])


def _fault_of(path: str | Path) -> str | None:
    try:
        load_image(path)
    except InputError as error:
        return str(error)
    return None


def refuse_damaged(faults: Sequence[str]) -> None:
    """Raise one error for the messages gathered from ``load_image``; do nothing if there are none."""
    refuse_all(f"{counted(len(faults), 'image')} cannot be read. Replace or exclude", faults)
