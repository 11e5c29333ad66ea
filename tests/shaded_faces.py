"""Made-up faces whose shade gives their group. Stored sheets and models name them, so they never change."""

from pathlib import Path

import numpy as np
import pandas as pd
from PIL import Image

ROW = np.arange(400)
# The model misses 5% of women's happy faces, and 60% of men's.
TRUTH = pd.DataFrame(
    {
        "path": [f"faces/{row}.png" for row in ROW],
        "expression": np.where(ROW < 320, "happy", "neutral"),
        "prediction": np.where((ROW >= 320) | (np.where(ROW % 2, 12, 1) > ROW // 2 % 20), "neutral", "happy"),
        "gender": np.where(ROW % 2, "male", "female"),
    }
)
# Another misses one face in five of either group, and finds no face in half of the women's pictures.
WITH_BLANKS = TRUTH.assign(
    prediction=TRUTH["expression"]
    .mask(ROW // 4 % 5 == 0, np.where(ROW < 320, "neutral", "happy"))
    .mask(ROW % 4 == 0)
)


def write_faces():
    """Into the working folder, with ``table.csv``, which has no groups."""
    Path("faces").mkdir()
    for row, (path, group) in TRUTH[["path", "gender"]].iterrows():
        picture = Image.new("L", (8, 8), row // 4 + 150 * (group == "female"))
        picture.putpixel((7, 7), row % 4)  # No two are copies.
        # A bitmap's bytes, and so its fingerprint, do not depend on the version of a compressor.
        picture.save(path, "BMP")
    TRUTH.drop(columns="gender").to_csv("table.csv", index=False)
