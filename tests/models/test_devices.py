"""Results do not depend on the device, the threads, the batches or the memory that is free.

A GPU's faults are acted out on the CPU here. test_cuda.py meets the real ones.
"""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import torch
from PIL import Image

from fairfer_lib._utils.errors import InputError, InputWarning
from fairfer_lib.core import devices, inference
from fairfer_lib.core.devices import choose_device
from fairfer_lib.core.feed import Feed
from fairfer_lib.core.inference import Inference
from fairfer_lib.core.pictures import pictures_in
from fairfer_lib.core.preprocessing import Preprocessing
from fairfer_lib.models.cache.embed import embed
from fairfer_lib.models.spec import Input


@pytest.fixture
def set_threads():
    before = torch.get_num_threads()
    yield torch.set_num_threads
    torch.set_num_threads(before)


@pytest.fixture
def expected(model, pixels):
    with torch.no_grad():
        return model.forward_head(model.forward_features(pixels), pre_logits=True).numpy()


@pytest.mark.parametrize("mode", ["RGB", "L"])
def test_the_feed_gives_pillows_very_pixels_in_order(images, mode, set_threads):
    set_threads(3)
    paths, groups = images.table["path"], [[7, 3, 40, 1, 2], [0], [9, 8]]
    preprocessing = Preprocessing(Input(size=(20, 30), greyscale=mode == "L"))
    batches = list(Feed(pictures_in(images.table), preprocessing, choose_device()).batches(groups))
    assert [batch.rows for batch in batches] == groups
    for rows, pixels in batches:
        resized = [Image.open(paths[row]).convert(mode).resize((30, 20), Image.BILINEAR) for row in rows]
        np.testing.assert_array_equal(pixels[:, :3].permute(0, 2, 3, 1), list(map(np.atleast_3d, resized)))


@pytest.mark.parametrize(("threads", "batch_size"), [(1, None), (3, 5), (2, 1)])
def test_threads_and_batches_change_nothing(images, spec, expected, set_threads, threads, batch_size):
    set_threads(threads)
    np.testing.assert_allclose(embed(images, spec, batch_size=batch_size).embeddings, expected, atol=1e-5)


def test_a_failure_leaves_torch_as_it_was(images, spec, set_threads, monkeypatch):
    seen = []

    def fail(self, pixels):
        seen.append(torch.backends.cudnn.allow_tf32)
        raise InputError("the model fails")

    monkeypatch.setattr(Inference, "_forward", fail)
    set_threads(3)
    with pytest.raises(InputError, match="the model fails"):
        embed(images, spec, batch_size=1)
    assert set(seen) == {False}
    assert len(seen) < 10
    assert torch.backends.cudnn.allow_tf32
    with ThreadPoolExecutor(1) as later:
        assert torch.get_num_threads() == later.submit(torch.get_num_threads).result() == 3


@pytest.mark.parametrize("step", ["copying", "the pass"])
def test_running_out_of_memory_halves_the_batch(images, spec, expected, step, monkeypatch):
    owner, name = (inference, "to_device") if step == "copying" else (Inference, "_forward")
    work, room = getattr(owner, name), 10

    def cramped(*arguments):
        if len(next(filter(torch.is_tensor, arguments))) > room:
            raise RuntimeError("CUDA error: CUBLAS_STATUS_ALLOC_FAILED")
        return work(*arguments)

    monkeypatch.setattr(owner, name, cramped)
    np.testing.assert_allclose(embed(images, spec, batch_size=32).embeddings, expected, atol=1e-5)
    room = 0
    with pytest.raises(InputError, match=r"too little free memory.*FAIRFER_DEVICE"):
        embed(images, spec, crop=0.5)


@pytest.fixture
def gpus(monkeypatch):
    """Lists two GPUs, and lets a test say which work."""
    working, ones = set(), torch.ones

    def start(count, device):
        if device not in working:
            raise RuntimeError("no kernel image is available\nand much else")
        trial = ones(count)
        return type("Trial", (), {"add": trial.add, "device": torch.device(device)})

    monkeypatch.delenv("FAIRFER_DEVICE")
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 2)
    monkeypatch.setattr(torch, "ones", start)
    return working


def test_a_listed_gpu_that_cannot_be_used(gpus):
    with pytest.warns(InputWarning, match="runs on the CPU.*no kernel image is available. FAIRFER"):
        assert choose_device().type == "cpu"
    with pytest.raises(InputError, match="cuda:0 cannot be used: no kernel image"):
        choose_device("cuda:0")
    with pytest.raises(InputError, match="no device cuda:2 here; choose from cuda, cuda:0, cuda:1, cpu"):
        choose_device("cuda:2")
    gpus.add("cuda:1")
    assert choose_device() == choose_device("cuda:1") == torch.device("cuda:1")


def test_a_pytorch_that_cannot_see_the_gpu_is_pointed_out(monkeypatch, tmp_path):
    monkeypatch.delenv("FAIRFER_DEVICE")
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 0)
    monkeypatch.setattr(torch.backends.mps, "is_available", lambda: False)
    monkeypatch.setattr(devices, "NVIDIA_DRIVER", tmp_path)
    with pytest.warns(InputWarning, match="runs on the CPU.*although there is a driver"):
        assert choose_device().type == "cpu"


def test_half_precision_never_answers_a_request_for_full(images, spec, expected, computed, monkeypatch):
    monkeypatch.setattr(inference, "has_bfloat16", lambda device: True)
    half = embed(images, spec, fast_gpu=True).embeddings
    assert 1e-5 < np.abs(half - expected).max() < 0.1
    np.testing.assert_array_equal(embed(images, spec, fast_gpu=True).embeddings, half)
    assert sum(computed) == 48
    np.testing.assert_allclose(embed(images, spec).embeddings, expected, atol=1e-5)
