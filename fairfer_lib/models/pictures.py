"""The part of an image file that a model sees, and a name for it that depends on content alone."""

import hashlib
import os
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

import pandas as pd
from PIL import Image

from fairfer_lib._utils.files import fingerprint
from fairfer_lib.data.images import check_images, load_image
from fairfer_lib.data.manifest import BOX_COLUMNS

READ_BYTES = os.O_RDONLY | getattr(os, "O_BINARY", 0)

File = tuple[int, bytes]  # A picture's row, and the content of its file.


class Picture(NamedTuple):
    """A file, a face box in it, and the central fraction of each side of that box to keep."""

    path: str
    box: tuple[float, float, float, float] | None = None
    crop: float = 1.0

    def load(self) -> Image.Image:
        image = load_image(self.path, self.box)
        return image if self.crop == 1 else image.crop(self.centre(*image.size))

    def centre(self, width: int, height: int) -> tuple[int, int, int, int]:
        """Left, top, right and bottom of what is kept: equal margins, and at least one pixel."""
        x, y = (min(round(side * (1 - self.crop) / 2), (side - 1) // 2) for side in (width, height))
        return x, y, width - x, height - y


def pictures_in(table: pd.DataFrame, crop: float = 1.0) -> list[Picture]:
    paths = map(str, table["path"].tolist())
    if not set(BOX_COLUMNS) <= set(table.columns):
        return [Picture(path, None, crop) for path in paths]
    boxes = table[BOX_COLUMNS].astype(float)
    return [
        Picture(path, tuple(box) if given else None, crop)
        for path, box, given in zip(paths, boxes.to_numpy().tolist(), boxes.notna().all(axis=1), strict=True)
    ]


def read_files(pictures: Sequence[Picture], rows: Iterable[int]) -> Iterator[File]:
    for row in rows:
        try:
            content = _read(pictures[row].path)
        except OSError:
            check_images([picture.path for picture in pictures])  # Lists every fault, not only this one.
            raise
        yield row, content


def _read(path: str) -> bytes:
    # A file object makes twice the system calls, which are most of the cost of a small file.
    descriptor = os.open(path, READ_BYTES)
    try:
        blocks = []
        while block := os.read(descriptor, 1 << 16):
            blocks.append(block)
        return b"".join(blocks)
    finally:
        os.close(descriptor)


def content_key(picture: Picture, content: bytes) -> str:
    """A fingerprint of a file's bytes and face box."""
    file = hashlib.sha256(content).hexdigest()[:20]
    return file if picture.box is None else fingerprint(file, picture.box)


def content_keys(pictures: Sequence[Picture]) -> list[str]:
    return [
        content_key(pictures[row], content) for row, content in read_files(pictures, range(len(pictures)))
    ]
