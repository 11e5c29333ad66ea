"""A model file's embeddings, whatever the threads, the batches, the layout and the precision."""

import numpy as np
import pytest
import timm
import torch

from fairfer_lib._utils.errors import InputWarning
from fairfer_lib.core import inference
from fairfer_lib.models.cache.embed import embed
from fairfer_lib.models.spec import Input, ModelSpec


@pytest.fixture
def set_threads():
    before = torch.get_num_threads()
    yield torch.set_num_threads
    torch.set_num_threads(before)


@pytest.fixture
def expected(model, pixels):
    with torch.no_grad():
        return model.forward_head(model.forward_features(pixels), pre_logits=True).numpy()


@pytest.mark.parametrize(("threads", "batch_size"), [(1, None), (3, 5), (2, 1)])
def test_threads_and_batches_change_nothing(images, spec, expected, set_threads, threads, batch_size):
    set_threads(threads)
    np.testing.assert_allclose(embed(images, spec, batch_size=batch_size).embeddings, expected, atol=1e-5)


def test_half_precision_never_answers_a_request_for_full(images, spec, expected, computed, monkeypatch):
    monkeypatch.setattr(inference, "has_bfloat16", lambda device: True)
    half = embed(images, spec, fast_gpu=True).embeddings
    assert 1e-5 < np.abs(half - expected).max() < 0.1
    np.testing.assert_array_equal(embed(images, spec, fast_gpu=True).embeddings, half)
    assert sum(computed) == 48
    np.testing.assert_allclose(embed(images, spec).embeddings, expected, atol=1e-5)


def test_a_table_says_whether_any_of_it_is_in_half_precision(images, spec, monkeypatch):
    def is_half(rows, fast):
        return "half_precision" in embed(images.select(rows), spec, fast_gpu=fast).provenance

    monkeypatch.setattr(inference, "has_bfloat16", lambda device: True)
    assert [is_half([0], False), is_half([0], True)] == [False, False]
    assert [is_half([0, 1], True), is_half([1], True), is_half([1], False)] == [True, True, False]


def test_what_fell_back_to_full_precision_is_cached_as_full(images, spec, computed, monkeypatch):
    monkeypatch.setattr(inference, "has_bfloat16", lambda device: False)
    monkeypatch.setenv("FAIRFER_FAST_GPU", "1")
    with pytest.warns(InputWarning, match="runs in full precision"):
        embed(images, spec, device="cpu")
    embed(images, spec, fast_gpu=False)
    assert sum(computed) == 48


@torch.no_grad()
def test_an_architecture_with_weights_of_five_dimensions(images, pixels):
    torch.manual_seed(0)
    expected = timm.create_model("lambda_resnet26t", num_classes=0).eval()(pixels[:2])
    spec = ModelSpec(architecture="lambda_resnet26t", seed=0, input=Input(size=32, mean=0.4, std=0.3))
    np.testing.assert_allclose(embed(images.select([0, 1]), spec).embeddings, expected, atol=1e-5)
