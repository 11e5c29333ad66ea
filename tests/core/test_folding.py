"""Folding batch norm into convolutions changes no answer."""

import copy

import pytest
import torch
from torch import nn

from fairfer_lib.core.folding import fold_batch_norm, send_to_onednn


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
def test_folding_keeps_the_answers_and_the_original(cnn, pixels):
    module = as_if_trained(cnn)
    expected, weights = module(pixels), copy.deepcopy(module.state_dict())
    folded = fold_batch_norm(module)
    assert batch_norms(folded) == 0 < batch_norms(module)
    torch.testing.assert_close(folded(pixels), expected)
    torch.testing.assert_close(module.state_dict(), weights, rtol=0, atol=0)


@pytest.mark.parametrize("options", [{}, {"padding": 1}, {"padding": "same"}, {"groups": 3}, {"stride": 2}])
@torch.no_grad()
def test_sending_convolutions_to_onednn_keeps_the_answers(pixels, options):
    module = nn.Sequential(nn.Conv2d(3, 6, 1, **options), nn.Conv2d(6, 2, (1, 3)))
    expected = module(pixels[:8])
    send_to_onednn(module)
    torch.testing.assert_close(module(pixels[:8]), expected)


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
