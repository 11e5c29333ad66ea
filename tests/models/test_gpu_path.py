"""The logic of the fast GPU path, run on the CPU."""

import io
import threading
from contextlib import contextmanager
from functools import partial
from pathlib import Path

import numpy as np
import pytest
import torch
from PIL import Image

from fairfer_lib._utils.errors import InputError
from fairfer_lib.data.manifest import Manifest
from fairfer_lib.models import gpu_decoding, inference
from fairfer_lib.models import pictures as picture_files
from fairfer_lib.models.batches import Decoder
from fairfer_lib.models.embed import embed
from fairfer_lib.models.gpu_decoding import DeviceDecoder, decoder_for
from fairfer_lib.models.jpeg_headers import plain_window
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
    assert [plain_window(one, Path(one.path).read_bytes()) is not None for one in pictures] == [True] * 5 + [
        False
    ] * 5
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

    monkeypatch.setattr("torchvision.io.decode_jpeg", refuse)
    (batch,) = DeviceDecoder(pictures, Preprocessing(Input(size=32)), CPU).batches([range(9)])
    assert batch.rows == list(range(9))


def test_pillow_decodes_where_torchvision_cannot(pictures, images, spec, monkeypatch):
    for options in ({"pad": True}, {"size": None}):
        preprocessing = Preprocessing(Input(**{"size": 32} | options))
        assert type(decoder_for(pictures, preprocessing, CPU, fast=True)) is Decoder
    monkeypatch.delattr("torchvision.io.decode_jpeg")
    assert len(embed(images, spec)) == 48
    with pytest.warns(UserWarning, match="cannot decode JPEGs"):
        assert type(decoder_for(pictures, Preprocessing(Input(size=32)), CPU, fast=True)) is Decoder


def test_headers_agree_with_pillow_and_survive_damage():
    random, upright, thumbnail = np.random.default_rng(0), Image.Exif(), io.BytesIO()
    upright[0x0112] = 1
    Image.new("RGB", (8, 8)).save(thumbnail, "JPEG")
    for options in ({}, {"progressive": True}, {"exif": upright}, {"comment": thumbnail.getvalue()}):
        width, height, stream = *random.integers(10, 400, 2).tolist(), io.BytesIO()
        Image.new("RGB", (width, height)).save(stream, "JPEG", **options)
        content, whole = stream.getvalue(), Picture("", (0, 0, width, height))
        assert plain_window(whole, content) == (slice(0, height), slice(0, width))
        assert plain_window(Picture("", (1, 0, width, height)), content) is None
        assert all(plain_window(whole, content[:cut] + b"\xff\xd9") is None for cut in range(100))
    turned = io.BytesIO()
    Image.new("RGB", (8, 8)).save(turned, "JPEG", xmp=b'<x tiff:Orientation="6"/>')
    assert (plain_window(Picture(""), turned.getvalue()) is None) == bool(Image.open(turned).getexif())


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


def test_the_fast_path_overlaps_its_stages(images, spec, compile_with, monkeypatch):
    monkeypatch.setattr(inference, "COMPILE_SECONDS", np.inf)
    events, threads = [], {}

    def logged(owner, name):
        function = getattr(owner, name)

        def call(*arguments):
            events.append(name)
            threads.setdefault(name, set()).add(threading.get_ident())
            return function(*arguments)

        monkeypatch.setattr(owner, name, call)

    logged(picture_files, "_read")
    logged(gpu_decoding, "plain_window")
    logged(DeviceDecoder, "_decode_plain")
    logged(inference.Inference, "__call__")
    logged(inference.Pending, "result")
    embed(images, spec, batch_size=4)
    assert events.count("_read") == 48
    assert events[: events.index("__call__")].count("_read") <= 16
    assert not threads["plain_window"] & (threads["_decode_plain"] | threads["__call__"])
    passes = [name for name in events if name in ("__call__", "result")]
    assert passes == ["__call__", *["__call__", "result"] * 11, "result"]


def test_the_fast_path_mixes_cached_copied_new_and_damaged_files(
    images, spec, computed, compile_with, empty_cache, monkeypatch, tmp_path
):
    monkeypatch.setattr(inference, "COMPILE_SECONDS", np.inf)
    for start in (0, 1):
        embed(Manifest(images.table[start::4]), spec)
    shard = next(empty_cache.rglob("*.npz"))
    content = bytearray(shard.read_bytes())
    content[len(content) // 2] ^= 0xFF
    shard.write_bytes(content)
    computed.clear()
    order = np.random.default_rng(0).permutation([*range(48), 0, 1, 2, 2])
    found = embed(Manifest(images.table.iloc[order]), spec, batch_size=5)
    assert sum(computed) == 36
    monkeypatch.setenv("FAIRFER_CACHE", str(tmp_path / "another"))
    expected = embed(images, spec, fast_gpu=False)
    np.testing.assert_allclose(found.embeddings, expected.embeddings[order], atol=0.005)

    Path(images.table["path"][0]).write_bytes(b"")
    Path(images.table["path"][40]).unlink()
    with pytest.raises(InputError, match=r"(?s)2 images.*0\.png.*40\.png"):
        embed(images, spec, batch_size=4)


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
