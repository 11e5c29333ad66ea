import sys

import numpy as np
import pytest
import torch
from PIL import Image

from fairfer_lib._utils.errors import InputError
from fairfer_lib._utils.files import fingerprint
from fairfer_lib.models.devices import to_device
from fairfer_lib.models.preprocessing import OwnGeometry, Preprocessing
from fairfer_lib.models.recipe import Recipe
from fairfer_lib.models.spec import Input


def test_padding_keeps_the_proportions():
    wide = np.random.default_rng(0).integers(1, 256, (4, 8, 3), np.uint8)
    for size, margins in ((8, [(2, 2), (0, 0), (0, 0)]), ((4, 12), [(0, 0), (2, 2), (0, 0)])):
        found = Preprocessing(Input(size=size, pad=True)).resize(Image.fromarray(wide))
        np.testing.assert_array_equal(found, np.pad(wide, margins))


def test_opencv_shrinks_without_smoothing():
    pytest.importorskip("cv2")
    levels = np.random.default_rng(0).integers(0, 256, (30, 60), np.uint8)
    preprocessing = Preprocessing(Input(size=(10, 20), greyscale=True, interpolation="opencv"))
    # At a third of the size, each new pixel's centre is an old pixel's.
    np.testing.assert_array_equal(preprocessing.resize(Image.fromarray(levels))[..., 0], levels[1::3, 1::3])


def test_opencv_says_what_it_needs(monkeypatch):
    with pytest.raises(InputError, match="needs a size"):
        Preprocessing(Input(interpolation="opencv"), geometry=OwnGeometry(np.asarray, {}))
    monkeypatch.setitem(sys.modules, "cv2", None)
    with pytest.raises(InputError, match=r"pip install '\.\[opencv\]'"):
        Preprocessing(Input(size=8, interpolation="opencv"))


def test_only_cuda_copies_without_waiting(monkeypatch):
    waited = {}
    monkeypatch.setattr(torch.Tensor, "pin_memory", lambda self: self)
    monkeypatch.setattr(
        torch.Tensor,
        "to",
        lambda _, device, non_blocking=False: waited.update({device.type: not non_blocking}),
    )
    for name in ("mps", "cuda"):
        to_device(torch.ones(1), torch.device(name))
    assert waited == {"mps": True, "cuda": False}


def test_cache_keys_are_those_of_the_first_release():
    """The values come from that release's code. A change here discards every user's stored work."""
    assert fingerprint(Recipe().model_dump(mode="json")) == "32c4a1fbe5570626b335"
    assert fingerprint(Preprocessing(Input(size=64, mean=0.5, std=0.5)).settings()) == "74664c944545093e3d33"
    assert Recipe(input=Input(pad=True)).model_dump()["input"]["pad"]
