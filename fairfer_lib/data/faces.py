"""Photographs in, a data set of cropped faces out, with a count of those in which no one face was found."""

import os
from collections.abc import Callable
from pathlib import Path

import numpy as np
import pandas as pd
from PIL import Image

from fairfer_lib._utils.errors import InputError
from fairfer_lib._utils.extras import import_extra
from fairfer_lib._utils.limits import MAX_GROUPS
from fairfer_lib._utils.progress import progress
from fairfer_lib._utils.wording import counted
from fairfer_lib.core.images import load_image, refuse_damaged, shared_depths
from fairfer_lib.data.ages import age_span
from fairfer_lib.data.labels import Grouping, harmonise
from fairfer_lib.data.layouts.label_table import write_notes
from fairfer_lib.data.manifest import BOX_COLUMNS, Manifest
from fairfer_lib.data.tables import write_csv

DETECTOR = Path("models/face_detection_yunet_2023mar.onnx")
OUTPUTS = ("labels.csv", "labels.notes.yml", "detections.csv")
SIDE = 224
MAX_MARGIN = 2
# OpenCV's default, 0.9, is about what a clear portrait scores, and so would lose many.
MIN_SCORE = 0.6
# YuNet is made for faces of up to about 300 pixels, and boxes larger ones badly. So the search is on a
# smaller copy, in which a tiny face is missed. The crop is cut from the original.
SEARCH_SIDE = 640
_AGE_BINS = Grouping(bins=["0-19", "20-39", "40-59", "60+"])

Detector = Callable[[Image.Image], np.ndarray]
"""A picture in; one row of x, y, width and height for each face out."""


def yunet(weights: Path) -> Detector:
    cv2 = import_extra("cv2", "finding faces")
    if not weights.is_file():
        raise InputError(f"The face detector is not at {weights}. 'fairfer get yunet' downloads it.")
    if hasattr(cv2.utils, "logging"):  # OpenCV 5 warns about an option that FaceDetectorYN itself sets.
        cv2.utils.logging.setLogLevel(cv2.utils.logging.LOG_LEVEL_ERROR)
    try:
        content, no_config = np.fromfile(weights, np.uint8), np.empty(0, np.uint8)
        network = cv2.FaceDetectorYN.create("onnx", content, no_config, (SEARCH_SIDE,) * 2, MIN_SCORE)
    except cv2.error:
        raise InputError(f"{weights} is damaged. Remove it, and run 'fairfer get yunet'.") from None

    def detect(picture: Image.Image) -> np.ndarray:
        small = picture.copy()
        small.thumbnail((SEARCH_SIDE, SEARCH_SIDE))
        if min(small.size) < 8:  # Too thin to hold a face, and OpenCV 4.10 can invent one in it.
            return np.empty((0, 4))
        network.setInputSize(small.size)
        faces = network.detect(cv2.cvtColor(np.asarray(small), cv2.COLOR_RGB2BGR))[1]
        return np.empty((0, 4)) if faces is None else faces[:, :4] * max(picture.size) / max(small.size)

    return detect


def crop_faces(
    images: Manifest, out: Path, detect: Detector, *, margin: float = 0, keep_largest: bool = False
) -> list[str]:
    """Write the faces into the empty folder ``out``, as a data set, and return its notes.

    An image with no face is left out. So is one with several, whose labels could be anyone's, unless
    ``keep_largest``. ``margin`` widens the crop by that fraction of the face on each side.
    """
    if not 0 <= margin <= MAX_MARGIN:
        raise InputError(f"the margin is a fraction of the face, from 0 to {MAX_MARGIN}, not {margin}")
    table = images.table
    (out / "images").mkdir()
    root = os.path.commonpath([Path(path).parent for path in table["path"]])
    boxes = table.reindex(columns=BOX_COLUMNS).to_numpy(float)
    found, faults, depths = [], [], shared_depths(table["path"])
    for row, path in enumerate(progress(table["path"], desc="faces", unit=" images")):
        try:
            picture = load_image(path, boxes[row], depth=depths.get(path))
        except InputError as error:
            faults.append(str(error))
        if faults:
            continue
        faces, crop = detect(picture), None
        if len(faces) == 1 or (len(faces) and keep_largest):
            crop = f"images/{row + 1:06d}.jpg"
            square = _square(max(faces, key=lambda face: face[2] * face[3]), picture.size, margin)
            picture.crop(square).resize((SIDE, SIDE), Image.Resampling.LANCZOS).save(out / crop, quality=95)
        found.append({"photograph": os.path.relpath(path, root), "faces": len(faces), "crop": crop})
    refuse_damaged(faults)
    detections = pd.DataFrame(found)
    notes = [*images.notes, *_count(images, detections["faces"], keep_largest)]
    if detections["crop"].isna().all():
        raise InputError(" ".join(["No image is left.", *notes]))
    if not np.isnan(boxes).all():
        notes.append("Faces were looked for inside the table's face boxes, which the crops no longer need.")
    labels = table.drop(columns=BOX_COLUMNS, errors="ignore").assign(path=detections["crop"])
    write_csv(labels.dropna(subset="path"), out / "labels.csv")
    write_csv(detections, out / "detections.csv")
    write_notes(out / "labels.csv", notes)
    return notes


def _square(face: np.ndarray, size: tuple[int, int], margin: float) -> tuple[int, int, int, int]:
    """The square around a face, moved and if need be shrunk to lie inside the picture."""
    side = max(1, min(round(max(face[2:]) * (1 + 2 * margin)), *size))
    left, top = np.clip(np.round(face[:2] + (face[2:] - side) / 2), 0, np.subtract(size, side)).astype(int)
    return left, top, left + side, top + side


def _count(images: Manifest, faces: pd.Series, keep_largest: bool) -> list[str]:
    """How many images had no face or several, in all and in each group."""
    fate = "the largest was kept" if keep_largest else "left out"
    notes = [
        f"Faces were cropped by a detector. Of {counted(len(faces), 'image')}, {(faces == 1).sum():,} had "
        f"one face, {(faces == 0).sum():,} none (left out) and {(faces > 1).sum():,} several ({fate})."
    ]
    failures = {"No face": faces == 0, "Several faces": faces > 1}
    failures = {name: failed for name, failed in failures.items() if failed.any()}
    if not failures:
        return notes
    for column in images.table.columns.intersection(["expression", *images.attributes]):
        groups = images.table[column]
        if groups.nunique() > MAX_GROUPS:
            if not all(map(age_span, groups.dropna().unique())):
                notes.append(f"These are not counted by {column}, which has over {MAX_GROUPS} values.")
                continue
            groups = harmonise(images, column, _AGE_BINS).table[column]
        for name, failed in failures.items():
            shares = [
                f"{group} {rows.sum():,} of {len(rows):,} ({rows.mean():.1%})"
                for group, rows in sorted(failed.groupby(groups.fillna("unlabelled")), key=_youngest_first)
            ]
            notes.append(f"{name}, by {column}: {'; '.join(shares)}.")
    return notes


def _youngest_first(group: tuple[str, pd.Series]) -> tuple[float, float]:
    return age_span(group[0]) or (np.inf, np.inf)
