import sys

import numpy as np
import pytest
from PIL import Image

from fairfer_lib._utils.errors import InputError
from fairfer_lib._utils.files import fingerprint
from fairfer_lib.core.model_input import ModelInput
from fairfer_lib.core.preprocessing import OwnGeometry, Preprocessing


def test_padding_keeps_the_proportions():
    wide = np.random.default_rng(0).integers(1, 256, (4, 8, 3), np.uint8)
    for size, margins in ((8, [(2, 2), (0, 0), (0, 0)]), ((4, 12), [(0, 0), (2, 2), (0, 0)])):
        found = Preprocessing(ModelInput(size=size, pad=True)).resize(Image.fromarray(wide))
        np.testing.assert_array_equal(found, np.pad(wide, margins))


def test_opencv_shrinks_without_smoothing():
    pytest.importorskip("cv2")
    levels = np.random.default_rng(0).integers(0, 256, (30, 60), np.uint8)
    preprocessing = Preprocessing(ModelInput(size=(10, 20), greyscale=True, interpolation="opencv"))
    # At a third of the size, each new pixel's centre is an old pixel's.
    np.testing.assert_array_equal(preprocessing.resize(Image.fromarray(levels)), levels[1::3, 1::3])


def test_opencv_says_what_it_needs(monkeypatch):
    with pytest.raises(InputError, match="needs a size"):
        Preprocessing(ModelInput(interpolation="opencv"), geometry=OwnGeometry(np.asarray, {}))
    monkeypatch.setitem(sys.modules, "cv2", None)
    with pytest.raises(InputError, match=r"pip install '\.\[opencv\]'"):
        Preprocessing(ModelInput(size=8, interpolation="opencv"))


def test_a_model_keeps_the_name_that_stored_tables_know_it_by():
    """The value is the first release's. Were it to change, a stored probe would match no new test set."""
    assert (
        fingerprint(Preprocessing(ModelInput(size=64, mean=0.5, std=0.5)).settings())
        == "74664c944545093e3d33"
    )
