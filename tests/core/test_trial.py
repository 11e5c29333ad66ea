"""Modules that are not a fixed function of one picture."""

import random

import numpy as np
import pytest
import torch
from torch import nn

from fairfer_lib._utils.errors import InputError


@pytest.mark.parametrize(
    "chance",
    [
        lambda x: nn.functional.dropout(x, 0.1),
        lambda x: x * (torch.rand(len(x), 1, 1, 1, device=x.device) > 0.05),
        lambda x: x.flip(1) if random.random() < 0.4 else x,
        lambda x: x + np.random.default_rng().normal(),
    ],
)
def test_a_module_that_answers_at_random_is_refused(embed, layer, chance):
    random.seed(0)
    with pytest.raises(InputError, match=r"answers at random.*Dropout"):
        embed(layer(lambda x: chance(x).mean((2, 3))))


def test_a_module_that_uses_its_batchs_statistics_is_refused(embed, layer):
    for statistics in [
        nn.BatchNorm2d(3, track_running_stats=False),
        layer(lambda x: nn.functional.batch_norm(x, None, None, training=True)),
        layer(lambda x: x - x.mean(0)),
    ]:
        with pytest.raises(InputError, match="batch norm is in training mode"):
            embed(nn.Sequential(statistics, nn.AdaptiveAvgPool2d(1)))


def test_a_slip_in_indexing_is_escaped_by_one_picture_at_a_time(embed, layer, pixels):
    embeddings = embed(layer(lambda x: (x + x.roll(1, 0)).mean((2, 3)) / 2))
    np.testing.assert_allclose(embeddings, pixels.mean((2, 3)), atol=1e-5)
