"""These tests need only core's own dependencies, and test_alone.py runs them with no others."""

import os

import numpy as np
import pytest
from PIL import Image


@pytest.fixture(autouse=True)
def on_the_cpu(monkeypatch):
    """Unless FAIRFER_DEVICE names a GPU."""
    monkeypatch.setenv("FAIRFER_DEVICE", os.environ.get("FAIRFER_DEVICE", "cpu"))


@pytest.fixture(scope="session")
def files(tmp_path_factory):
    """48 noisy pictures. The strongest channel is red, green and blue in turn."""
    random, folder = np.random.default_rng(0), tmp_path_factory.mktemp("images")
    for number in range(48):
        pixels = random.integers(0, 130, (40, 36, 3), np.uint8)
        pixels[..., number % 3] += 120
        Image.fromarray(pixels).save(folder / f"{number}.png")
    return [folder / f"{number}.png" for number in range(48)]


@pytest.fixture
def embed(files):
    """Embeds the pictures, or other files, as ``pixels`` has them."""
    from fairfer_lib.core import embed

    return lambda module, files=files, **options: embed(files, module, size=32, mean=0.4, std=0.3, **options)


@pytest.fixture
def pixels(files):
    """The pictures as a model should get them, worked out without the library."""
    import torch

    resized = [Image.open(path).resize((32, 32), Image.Resampling.BILINEAR) for path in files]
    return ((torch.from_numpy(np.stack(resized)).permute(0, 3, 1, 2) / 255 - 0.4) / 0.3).contiguous()


@pytest.fixture
def cnn():
    import torch
    from torch import nn

    torch.manual_seed(0)
    block = nn.Conv2d(3, 8, 3), nn.BatchNorm2d(8), nn.ReLU(), nn.Conv2d(8, 8, 3), nn.BatchNorm2d(8)
    return nn.Sequential(*block, nn.AdaptiveAvgPool2d(3), nn.Flatten()).eval().requires_grad_(False)


@pytest.fixture
def layer():
    """Makes a module of a function."""
    from torch import nn

    return lambda function: type("Layer", (nn.Module,), {"forward": staticmethod(function)})()
