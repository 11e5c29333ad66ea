"""The logic of the fast GPU path, run on the CPU."""

from contextlib import contextmanager
from functools import partial
from pathlib import Path

import numpy as np
import pytest
import torch
from PIL import Image

from fairfer_lib.models import inference
from fairfer_lib.models.batches import Decoder
from fairfer_lib.models.embed import embed
from fairfer_lib.models.gpu_decoding import DeviceDecoder, plain_jpeg
from fairfer_lib.models.network import seeded
from fairfer_lib.models.pictures import Picture
from fairfer_lib.models.preprocessing import Preprocessing
from fairfer_lib.models.spec import Input

CPU = torch.device("cpu")


@pytest.fixture
def pictures(tmp_path):
    """Five plain JPEGs, then four pictures that only the image loader gets right, then a truncated one."""
    image = Image.fromarray(np.random.default_rng(0).integers(0, 256, (70, 90, 3), np.uint8))
    turned = Image.Exif()
    turned[0x0112] = 6
    image.save(tmp_path / "a.jpg")
    image.resize((20, 24)).save(tmp_path / "small.jpg", progressive=True)
    image.convert("L").save(tmp_path / "grey.jpg")
    image.save(tmp_path / "turned.jpg", exif=turned)
    image.convert("CMYK").save(tmp_path / "cmyk.jpg")
    image.save(tmp_path / "png.jpg", format="PNG")
    (tmp_path / "cut.jpg").write_bytes((tmp_path / "a.jpg").read_bytes()[:2000])
    plain = [("a",), ("small",), ("grey",), ("a", (5.4, 9, 50, 41)), ("a", (5, 9, 50, 41), 0.6)]
    others = [("turned",), ("cmyk",), ("png",), ("a", (-5, 9, 50, 99)), ("cut",)]
    return [Picture(str(tmp_path / f"{name}.jpg"), *rest) for name, *rest in plain + others]


@pytest.mark.parametrize("options", [{}, {"greyscale": True}, {"interpolation": "bicubic"}])
def test_decoding_on_the_device_matches_pillow(pictures, options):
    assert [bool(plain_jpeg(picture)) for picture in pictures] == [True] * 5 + [False] * 5
    preprocessing = Preprocessing(Input(size=(32, 40), **options))
    decoder = DeviceDecoder(pictures, preprocessing, CPU)
    (expected,) = Decoder(pictures, preprocessing, CPU).batches([range(10)])
    (found,) = decoder.batches([range(10)])
    assert sorted(found.rows) == expected.rows == list(range(9))
    difference = (found.pixels.float() - expected.pixels[found.rows]).abs()
    assert difference.max() <= 2
    assert difference.mean() < 0.05
    assert ["cut.jpg" in fault for fault in decoder.faults] == [True]


def test_a_batch_that_the_device_refuses_goes_to_the_loader(pictures, monkeypatch):
    def refuse(*_):
        raise RuntimeError("nvjpeg failed")

    monkeypatch.setattr("fairfer_lib.models.gpu_decoding.decode_jpeg", refuse)
    (batch,) = DeviceDecoder(pictures, Preprocessing(Input(size=32)), CPU).batches([range(9)])
    assert batch.rows == list(range(9))


def test_decoding_ahead_keeps_the_order(pictures):
    decoder = Decoder(pictures, Preprocessing(Input(size=32)), torch.device("cuda"))
    groups = [[3, 1], [0], [8, 2]]
    assert [batch.rows for batch in decoder.batches(groups)] == groups


def test_only_long_jobs_are_compiled():
    slow_start = [9, 0.08, 0.075, 0.075, 0.075]
    assert not inference.compiling_repays(slow_start, batches=400)
    assert inference.compiling_repays(slow_start, batches=4000)


@pytest.fixture
def compile_with(images, monkeypatch):
    """Turn on the fast path for JPEGs, and give torch's own compiler the backend that is passed."""
    for path in map(Path, images.table["path"]):
        Image.open(path).copy().save(path, format="JPEG")
    start = inference.Inference.__init__

    def as_if_on_cuda(self, network, device, batch_size, fast_gpu):
        start(self, network, device, batch_size, fast_gpu)
        self.fast, self.batch_per_core = fast_gpu, False

    monkeypatch.setattr(inference.Inference, "__init__", as_if_on_cuda)
    monkeypatch.setattr(inference, "COMPILE_SECONDS", 0)
    monkeypatch.setenv("FAIRFER_FAST_GPU", "1")
    yield lambda backend: monkeypatch.setattr(torch, "compile", partial(torch.compile, backend=backend))
    torch.compiler.reset()


def test_the_fast_path_agrees_and_is_cached_apart(images, spec, computed, compile_with):
    compiled = []

    def counting(graph, _):
        def run(*inputs):
            outputs = graph(*inputs)
            compiled.append(len(outputs[0]))
            return outputs

        return run

    compile_with(counting)
    fast = embed(images, spec, batch_size=7).embeddings
    assert compiled == [7, 7]  # The fifth batch again, to compile, and the sixth. The seventh is short.
    computed.clear()
    embed(images, spec)
    assert not computed
    full = embed(images, spec, fast_gpu=False).embeddings
    assert sum(computed) == 48
    assert not np.array_equal(fast, full)
    assert torch.cosine_similarity(torch.tensor(fast), torch.tensor(full)).min() > 0.999


def test_a_job_outlives_a_broken_compiler(images, spec, compile_with):
    def broken(*_):
        raise RuntimeError("no C compiler")

    compile_with(broken)
    with pytest.warns(UserWarning, match=r"(?s)compiling failed.*no C compiler"):
        fast = embed(images, spec, batch_size=7).embeddings
    np.testing.assert_allclose(fast, embed(images, spec, fast_gpu=False).embeddings, atol=0.01)


def test_the_seed_goes_to_the_gpu_in_use(monkeypatch):
    current, seeds = [0], {}

    @contextmanager
    def switch_to(device):
        current.append(device.index)
        yield
        current.pop()

    monkeypatch.setattr(torch.cuda, "device", switch_to)
    monkeypatch.setattr(torch.cuda, "manual_seed", lambda seed: seeds.update({current[-1]: seed}))
    monkeypatch.setattr(torch.random, "fork_rng", lambda devices, fork=torch.random.fork_rng: fork([]))
    with seeded(7, torch.device("cuda:1")):
        assert seeds == {1: 7}
