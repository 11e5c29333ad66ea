"""The part of an image file that a model sees, and a name for it that depends on content alone."""

import hashlib
import os
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import NamedTuple

import pandas as pd
from PIL import Image

from fairfer_lib._utils.errors import InputError
from fairfer_lib._utils.files import fingerprint
from fairfer_lib.core.images import check_images, load_image, shared_depths

BOX_COLUMNS = ["face_x", "face_y", "face_width", "face_height"]
READ_BYTES = os.O_RDONLY | getattr(os, "O_BINARY", 0)


class Picture(NamedTuple):
    """A file, a face box in it, and the central fraction of each side of that box to keep."""

    path: str
    box: tuple[float, float, float, float] | None = None
    crop: float = 1.0
    depth: int | None = None  # The bits of its set, for a file of more than 8.

    def read(self) -> bytes:
        # A file object makes twice the system calls, which are most of the cost of a small file.
        try:
            descriptor = os.open(self.path, READ_BYTES)
            try:
                return b"".join(iter(lambda: os.read(descriptor, 1 << 16), b""))
            finally:
                os.close(descriptor)
        except OSError as error:
            raise InputError(f"{self.path}: {error.strerror}") from None

    def key(self, content: bytes) -> str:
        """A fingerprint of the file's bytes and the face box."""
        file = hashlib.sha256(content).hexdigest()[:20]
        file = file if self.depth is None else fingerprint(file, self.depth)
        return file if self.box is None else fingerprint(file, self.box)

    def load(self, content: bytes | None = None) -> Image.Image:
        """The picture, from its file or from that file's bytes."""
        image = load_image(self.path, self.box, content, depth=self.depth)
        if self.crop == 1:
            return image
        # Equal margins, around at least one pixel.
        x, y = (min(round(side * (1 - self.crop) / 2), (side - 1) // 2) for side in image.size)
        return image.crop((x, y, image.width - x, image.height - y))


def table_of(files: Iterable[str | Path]) -> pd.DataFrame:
    """The files' absolute paths, as the column ``path``."""
    return pd.DataFrame({"path": [str(Path(path).expanduser().absolute()) for path in files]})


def pictures_in(table: pd.DataFrame, crop: float = 1.0) -> list[Picture]:
    """One for each row of a table that has ``path``, and may have a face box."""
    if not 0 < crop <= 1:
        raise InputError(f"crop must be above 0 and at most 1, not {crop}")
    paths = list(map(str, table["path"].tolist()))
    depths = shared_depths(paths)
    if not set(BOX_COLUMNS) <= set(table.columns):
        return [Picture(path, None, crop, depths.get(path)) for path in paths]
    boxes = table[BOX_COLUMNS].astype(float)
    return [
        Picture(path, tuple(box) if given else None, crop, depths.get(path))
        for path, box, given in zip(paths, boxes.to_numpy().tolist(), boxes.notna().all(axis=1), strict=True)
    ]


def content_keys(pictures: Sequence[Picture]) -> list[str]:
    try:
        return [picture.key(picture.read()) for picture in pictures]
    except InputError:
        check_images([picture.path for picture in pictures])  # Lists every fault, not only this one.
        raise
