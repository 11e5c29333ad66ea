"""How often a picture that was saved again is known, how often another is taken for it, and the cost.

It saves 300 pictures again in each of FER2013, lfw_smile and London. The other pictures are FER2013's test
faces, lfw_smile's different people, and London's people with and without a smile.
"""

import argparse
import tempfile
import time
from pathlib import Path

import numpy as np
from PIL import Image

from fairfer_lib.core.pictures import Picture, content_keys, pictures_in
from fairfer_lib.data.readers import read_dataset
from fairfer_lib.models.training.copies import SAME_PICTURE, agreement, perceptual_hashes

COPIES = 300
# The share of each side that is kept, the format, and JPEG's quality.
SAVED_AGAIN = [
    (1, "png", 0),
    (1, "jpg", 75),
    (1, "jpg", 30),
    (0.5, "png", 0),
    (2, "jpg", 60),
    (2 / 3, "jpg", 75),
]

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--data", type=Path, required=True, help="holds fer2013, lfw_smile and london")
data = parser.parse_args().data


def report(name: str, learnt: list[Picture], others: list[Picture]) -> None:
    hashes, start = perceptual_hashes(learnt), time.process_time()
    nearest = agreement(others, hashes)
    seconds, files = time.process_time() - start, set(content_keys(learnt))
    same_file = np.array([key in files for key in content_keys(others)])
    print(f"{name}: {len(others):,} pictures against {len(learnt):,}, in {seconds:.1f} s of processor time")
    taken = (nearest[~same_file] >= SAME_PICTURE).sum()
    print(f"  {same_file.sum()} are the same file, and {taken} more are taken for copies")
    print(f"  The highest agreement of the rest is {nearest[nearest < SAME_PICTURE].max():.2f}")
    chosen = np.random.default_rng(0).permutation(len(learnt))[:COPIES]
    for scale, suffix, quality in SAVED_AGAIN:
        with tempfile.TemporaryDirectory() as folder:
            copies = [Picture(f"{folder}/{row}.{suffix}") for row in chosen]
            for row, copy in zip(chosen, copies, strict=True):
                image = learnt[row].load()
                size = round(scale * image.width), round(scale * image.height)
                image.resize(size, Image.Resampling.BILINEAR).save(copy.path, quality=quality)
            known = (agreement(copies, hashes) >= SAME_PICTURE).sum()
        print(f"  Sides × {scale:.2g}, {suffix} {quality or ''}: {known} of {len(copies)} are known")


train, test = (pictures_in(read_dataset(data / "fer2013", split=split).table) for split in ("train", "test"))
report("FER2013's test set against its training set", train, test)

faces = read_dataset(data / "lfw_smile").table
first = faces["subject"].factorize()[0] % 2 == 0
report("Half of lfw_smile's people against the others", pictures_in(faces[first]), pictures_in(faces[~first]))

faces = read_dataset(data / "london").table
neutral = faces["expression"] == "neutral"
report(
    "London's people smiling, against the same ones not",
    pictures_in(faces[neutral]),
    pictures_in(faces[~neutral]),
)
