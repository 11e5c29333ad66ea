import os
from contextlib import closing

import numpy as np
import pandas as pd
import pytest
import timm
import torch
from PIL import Image

from fairfer_lib.core.inference import Inference
from fairfer_lib.data.manifest import Manifest
from fairfer_lib.models.spec import Input, ModelSpec


@pytest.fixture(autouse=True)
def own_cache(empty_cache, monkeypatch):
    """These tests run on the CPU, unless FAIRFER_DEVICE names a GPU."""
    monkeypatch.setenv("FAIRFER_DEVICE", os.environ.get("FAIRFER_DEVICE", "cpu"))


@pytest.fixture
def images(tmp_path):
    """48 noisy pictures of 16 subjects. The expression is the strongest channel."""
    random, rows = np.random.default_rng(0), []
    (tmp_path / "images").mkdir()
    for number in range(48):
        pixels = random.integers(0, 130, (40, 36, 3), np.uint8)
        pixels[..., number % 3] += 120
        path = tmp_path / "images" / f"{number}.png"
        Image.fromarray(pixels).save(path)
        expression = ["anger", "happiness", "sadness"][number % 3]
        rows.append([str(path), expression, "Happy Valley" if number % 3 else "Sad", f"s{number // 3}"])
    table = pd.DataFrame(rows, columns=["path", "expression", "home", "subject"])
    table.to_csv(tmp_path / "labels.csv", index=False)
    return Manifest(table)


@pytest.fixture
def pixels(images):
    """The images as the ``spec`` fixture asks for them, worked out without the library."""
    resized = [Image.open(path).resize((32, 32), Image.Resampling.BILINEAR) for path in images.table["path"]]
    return (torch.from_numpy(np.stack(resized)).permute(0, 3, 1, 2) / 255 - 0.4) / 0.3


@pytest.fixture
def model(pixels):
    """A tiny network whose predictions differ between the images."""
    torch.manual_seed(0)
    model = timm.create_model("test_resnet", num_classes=3).eval()
    with torch.no_grad():
        model.fc.bias -= model(pixels).mean(0)
    return model


@pytest.fixture
def spec(model, tmp_path):
    torch.save(model.state_dict(), tmp_path / "weights.pt")
    (tmp_path / "model.yml").write_text(
        "architecture: test_resnet\ncheckpoint: weights.pt\nclasses: [Angry, happy, sad]\n"
        "input: {size: 32, mean: 0.4, std: 0.3}\n"
    )
    return ModelSpec(
        architecture="test_resnet",
        checkpoint=tmp_path / "weights.pt",
        classes=("Angry", "happy", "sad"),
        input=Input(size=32, mean=0.4, std=0.3),
    )


@pytest.fixture
def computed(monkeypatch):
    """The size of each batch that really goes through a network."""
    sizes, answers = [], Inference.answers

    def counted(*arguments):
        with closing(answers(*arguments)) as batches:
            for batch in batches:
                sizes.append(len(batch[0]))
                yield batch

    monkeypatch.setattr(Inference, "answers", counted)
    return sizes
