"""Results do not depend on the device, the threads, the layout, PyTorch's settings or the free memory.

A GPU's faults are acted out on the CPU here. tests/models/test_cuda.py meets the real ones.
"""

import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import torch
from PIL import Image
from torch import nn

from fairfer_lib._utils.errors import InputError, InputWarning
from fairfer_lib.core import devices, inference
from fairfer_lib.core.devices import choose_device, full_precision, has_bfloat16, use_fastest_layout
from fairfer_lib.core.embedding import embed_pictures
from fairfer_lib.core.feed import Feed
from fairfer_lib.core.model_input import ModelInput
from fairfer_lib.core.network import Network
from fairfer_lib.core.pictures import Picture
from fairfer_lib.core.preprocessing import Preprocessing

CPU = torch.device("cpu")


@pytest.fixture
def set_threads():
    before = torch.get_num_threads()
    yield torch.set_num_threads
    torch.set_num_threads(before)


@pytest.mark.parametrize("mode", ["RGB", "L"])
def test_the_feed_gives_pillows_very_pixels_in_order(files, mode, set_threads):
    set_threads(3)
    groups = [[7, 3, 40, 1, 2], [0], [9, 8]]
    preprocessing = Preprocessing(ModelInput(size=(20, 30), greyscale=mode == "L"))
    batches = list(
        Feed([Picture(str(file)) for file in files], preprocessing, choose_device()).batches(groups)
    )
    assert [batch.rows for batch in batches] == groups
    for rows, pixels in batches:
        resized = [Image.open(files[row]).convert(mode).resize((30, 20), Image.BILINEAR) for row in rows]
        np.testing.assert_array_equal(pixels[:, :3].permute(0, 2, 3, 1), list(map(np.atleast_3d, resized)))


def test_a_failure_on_one_core_stops_the_others_and_leaves_torch_as_it_was(files, layer, set_threads):
    failures = []

    def fail(pixels):
        if len(pixels) == 1:  # A real picture, so large that it is a batch of its own.
            failures.append(torch.backends.cudnn.allow_tf32)
            raise InputError("the model fails")
        return pixels.mean((2, 3)), None

    network = Network(layer(fail), Preprocessing(ModelInput(size=640)), (), "", {}, stateless=True)
    set_threads(3)
    with pytest.raises(InputError, match="the model fails"):
        embed_pictures([Picture(str(file)) for file in files], network, CPU, half=False, label="")
    assert set(failures) == {False}
    assert len(failures) < 10
    assert torch.backends.cudnn.allow_tf32
    with ThreadPoolExecutor(1) as later:
        assert torch.get_num_threads() == later.submit(torch.get_num_threads).result() == 3


@pytest.mark.parametrize("step", ["copying", "the pass"])
def test_running_out_of_memory_halves_the_batch(embed, cnn, pixels, layer, step, monkeypatch):
    expected, room = cnn(pixels), 10

    def cramped(batch):
        if len(batch) > room:
            raise RuntimeError("CUDA error: CUBLAS_STATUS_ALLOC_FAILED")
        return batch

    if step == "copying":
        monkeypatch.setattr(inference, "to_device", lambda batch, device: cramped(batch).to(device))
    else:
        cnn.insert(0, layer(cramped))
    np.testing.assert_allclose(embed(cnn), expected, atol=1e-5)
    room = 0
    with pytest.raises(InputError, match=r"too little free memory.*FAIRFER_DEVICE"):
        embed(cnn)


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


@pytest.mark.parametrize(
    "ending",
    [
        pytest.param(lambda x: x.view(x.size(0), -1), id="fails"),
        pytest.param(lambda x: x.view(x.size(0) * 8, 9).view(x.size(0), -1), id="fails for two images"),
        pytest.param(lambda x: x.as_strided((len(x), 72), (72, 1)), id="goes wrong"),
    ],
)
def test_a_cnn_that_views_its_memory_never_gets_the_channels_last(embed, cnn, pixels, layer, ending):
    expected = cnn(pixels)
    cnn[-1] = layer(ending)
    np.testing.assert_allclose(embed(cnn), expected, atol=1e-5)


def test_a_cnn_that_was_made_for_the_channels_last_keeps_them(embed, cnn, pixels, layer):
    cnn.to(memory_format=torch.channels_last)[-1] = layer(lambda x: x.permute(0, 2, 3, 1).view(len(x), -1))
    np.testing.assert_allclose(embed(cnn), cnn(pixels), atol=1e-5)


def test_weights_of_five_dimensions_do_not_cost_the_others_their_layout(embed, cnn, pixels):
    module = nn.Sequential(cnn[:5], nn.Unflatten(1, (1, 8)), nn.Conv3d(1, 2, 8), nn.Flatten())
    np.testing.assert_allclose(embed(module), module(pixels).detach(), atol=1e-5)
    assert use_fastest_layout(module, pixels[:2]) == torch.channels_last
    assert cnn[0].weight.is_contiguous(memory_format=torch.channels_last)


# PyTorch's settings cannot all be undone, so they are made in another process.
SETTINGS = """
import torch
from fairfer_lib.core.devices import full_precision

backends = torch.backends
operations = backends.cudnn.conv, backends.cudnn.rnn, backends.cuda.matmul
operations += backends.mkldnn.conv, backends.mkldnn.rnn, backends.mkldnn.matmul
for setting in [
    "pass",
    "backends.fp32_precision = 'tf32'",  # As transformers' trainer does.
    "backends.fp32_precision = 'none'; torch.set_float32_matmul_precision('medium')",
    "backends.cudnn.conv.fp32_precision = 'ieee'; backends.mkldnn.conv.fp32_precision = 'bf16'",
]:
    exec(setting)
    before = [each.fp32_precision for each in (backends, *operations)]
    with full_precision():
        assert {each.fp32_precision for each in operations} == {"ieee"}, setting
    assert [each.fp32_precision for each in (backends, *operations)] == before, setting
"""


@pytest.mark.skipif(not hasattr(torch.backends, "fp32_precision"), reason="came with PyTorch 2.9")
def test_full_precision_overrules_and_restores_each_of_pytorchs_switches():
    result = subprocess.run([sys.executable, "-c", SETTINGS], capture_output=True, text=True)
    assert result.returncode == 0, result.stderr


def test_a_model_may_read_the_older_switches():
    with full_precision(), torch.backends.cudnn.flags(enabled=False):
        assert not torch.backends.cuda.matmul.allow_tf32


@pytest.mark.skipif(not has_bfloat16(CPU), reason="needs a processor with bfloat16")
def test_half_precision_on_a_cpu_moves_the_embeddings_a_little(embed, cnn, pixels):
    half = embed(cnn, device="cpu", half=True)
    assert half.dtype == np.float32
    assert 1e-4 < np.abs(half - cnn(pixels).numpy()).max() < 0.02


@pytest.mark.skipif(not has_bfloat16(CPU), reason="needs a processor with bfloat16")
@torch.no_grad()
def test_half_precision_on_each_core_is_autocasts_and_leaves_the_weights_whole(files, pixels):
    class Net(nn.Module):
        def forward(self, pixels):
            return self.hidden(pixels.mean(1).flatten(1)), None

    module = Net()
    module.hidden = nn.Linear(32 * 32, 8)
    weights = module.hidden.weight.clone()
    with torch.autocast("cpu", torch.bfloat16):
        expected = module(pixels)[0].float()
    network = Network(
        module, Preprocessing(ModelInput(size=32, mean=0.4, std=0.3)), (), "", {}, stateless=True
    )
    found = embed_pictures([Picture(str(file)) for file in files], network, CPU, half=True, label="")
    np.testing.assert_allclose(found.embeddings, expected, atol=0.005)
    torch.testing.assert_close(module.hidden.weight, weights, rtol=0, atol=0)


def test_a_processor_that_would_emulate_half_precision_says_so_and_does_not(embed, cnn, pixels, monkeypatch):
    monkeypatch.setattr(inference, "has_bfloat16", lambda device: False)
    with pytest.warns(InputWarning, match="runs in full precision.*emulate"):
        np.testing.assert_allclose(embed(cnn, device="cpu", half=True), cnn(pixels), atol=1e-5)


def test_a_callers_own_autocast_is_not_half_precision(embed, cnn, pixels):
    expected = cnn(pixels)
    with torch.autocast("cpu", torch.bfloat16):
        np.testing.assert_allclose(embed(cnn), expected, atol=1e-5)
