"""What makes embedding quick on the CPU changes no result, and leaves torch as it was."""

import copy
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import timm
import torch
from torch import nn

from fairfer_lib._utils.errors import InputError
from fairfer_lib.models.embed import embed
from fairfer_lib.models.folding import fold_batch_norm
from fairfer_lib.models.inference import Inference
from fairfer_lib.models.spec import Input
from fairfer_lib.models.threads import map_ahead
from fairfer_lib.models.timm_models import PreLogits


@pytest.fixture
def set_threads():
    before = torch.get_num_threads()
    yield torch.set_num_threads
    torch.set_num_threads(before)


def as_if_trained(module):
    """A new batch norm does next to nothing, so a wrong folding would pass unseen."""
    torch.manual_seed(0)
    for layer in module.modules():
        if isinstance(layer, nn.BatchNorm2d):
            for values in (layer.weight.data, layer.running_var):
                values.uniform_(0.5, 1.5)
            for values in (layer.bias.data, layer.running_mean):
                values.normal_(0, 0.2)
    return module.eval()


def batch_norms(module):
    return sum(isinstance(layer, nn.BatchNorm2d) for layer in module.modules())


@torch.no_grad()
def test_folding_keeps_the_answers_and_the_original(pixels):
    module = as_if_trained(PreLogits(timm.create_model("test_resnet", num_classes=3)))
    expected, weights = module(pixels), copy.deepcopy(module.state_dict())
    folded = fold_batch_norm(module)
    assert batch_norms(folded) == 0 < batch_norms(module)
    torch.testing.assert_close(folded(pixels), expected)
    torch.testing.assert_close(module.state_dict(), weights, rtol=0, atol=0)


class Awkward(nn.Module):
    def __init__(self, steps):
        super().__init__()
        self.conv, self.norm, self.other, self.steps = (
            nn.Conv2d(3, 3, 1),
            nn.BatchNorm2d(3),
            nn.BatchNorm2d(3),
            steps,
        )

    def forward(self, x):
        return self.steps(self, x)


@pytest.mark.parametrize(
    "steps",
    [
        pytest.param(lambda m, x: m.norm(m.conv(m.norm(m.conv(x)))), id="a block used twice"),
        pytest.param(lambda m, x: m.norm(m.conv(x)) + m.other(m.conv(-x)), id="one convolution, two norms"),
        pytest.param(lambda m, x: m.norm(y := m.conv(x)) + y, id="a shortcut round the norm"),
        pytest.param(lambda m, x: m.norm(m.conv(x)) if x.shape[2] > 8 else x, id="a branch on the shape"),
    ],
)
@torch.no_grad()
def test_what_cannot_be_folded_is_left_alone(steps, pixels):
    module = as_if_trained(Awkward(steps))
    expected = module(pixels)
    torch.testing.assert_close(fold_batch_norm(module)(pixels), expected)


def test_embeddings_do_not_depend_on_the_number_of_threads(images, spec, set_threads, monkeypatch, tmp_path):
    spec, found = spec.model_copy(update={"input": Input(size=200)}), []
    for threads in (1, 3):
        monkeypatch.setenv("FAIRFER_CACHE", str(tmp_path / f"cache{threads}"))
        set_threads(threads)
        found.append(embed(images, spec).embeddings)
    np.testing.assert_array_equal(*found)


@torch.no_grad()
def test_batches_that_end_out_of_order_keep_their_rows(images, spec, model, pixels, set_threads, monkeypatch):
    call, turns, third_started = Inference.__call__, iter(range(48)), threading.Event()

    def hold_back_the_first(self, batch):
        turn = next(turns)
        if turn == 0:
            assert third_started.wait(30)
        if turn == 2:
            third_started.set()
        return call(self, batch)

    monkeypatch.setattr(Inference, "__call__", hold_back_the_first)
    set_threads(2)
    expected = model.forward_head(model.forward_features(pixels), pre_logits=True)
    np.testing.assert_allclose(embed(images, spec, batch_size=5).embeddings, expected, atol=1e-5)


def test_large_images_go_in_small_batches_unless_a_size_is_given(images, spec, computed):
    spec = spec.model_copy(update={"input": Input(size=224)})
    embed(images, spec)
    embed(images, spec, crop=0.5, batch_size=24)
    assert computed == [8] * 6 + [24] * 2


def test_a_failure_stops_the_job_and_gives_torch_its_threads_back(images, spec, set_threads, monkeypatch):
    threads_in_pass = []

    def fail(self, batch):
        threads_in_pass.append(torch.get_num_threads())
        raise InputError("the model fails")

    monkeypatch.setattr(Inference, "__call__", fail)
    set_threads(3)
    with pytest.raises(InputError, match="the model fails"):
        embed(images, spec, batch_size=1)
    assert set(threads_in_pass) == {1}
    assert len(threads_in_pass) < 10
    with ThreadPoolExecutor(1) as later:
        assert torch.get_num_threads() == later.submit(torch.get_num_threads).result() == 3


def test_work_runs_only_so_far_ahead():
    items = iter(range(100))
    with ThreadPoolExecutor(2) as pool:
        assert next(map_ahead(pool, str, items, ahead=3)) == "0"
    assert next(items) == 4
