"""The part of an image file that a model sees, and a name for it that depends on content alone."""

from typing import NamedTuple

import pandas as pd
from PIL import Image

from fairfer_lib._utils.files import file_fingerprint, fingerprint
from fairfer_lib.data.images import check_images, load_image
from fairfer_lib.data.manifest import BOX_COLUMNS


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


def content_keys(pictures: list[Picture]) -> list[str]:
    """Fingerprints of each file's bytes and face box."""
    try:
        files = [file_fingerprint(picture.path) for picture in pictures]
    except OSError:
        check_images([picture.path for picture in pictures])  # Lists every fault, not only this one.
        raise
    return [
        file if picture.box is None else fingerprint(file, picture.box)
        for file, picture in zip(files, pictures, strict=True)
    ]
