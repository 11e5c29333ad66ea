"""The manual's steps for an ONNX model, as they are written there."""

import re
import shlex

import numpy as np
import pandas as pd
import pytest
import torch
from PIL import Image
from torch import nn

from fairfer_lib.cli import main
from fairfer_lib.companion import SOURCES

EXPRESSIONS = ["neutral", "happy", "sad"]


def write_faces(folder, misread):
    """The strongest channel is the expression, but for ``misread`` of the 30 happy men, who look neutral."""
    folder.mkdir()
    rows, random = [], np.random.default_rng(misread)
    for gender in "female", "male":
        for channel, expression in enumerate(EXPRESSIONS):
            for number in range(30):
                pixels = random.integers(0, 100, (16, 16, 3), np.uint8)
                pixels[
                    ..., 0 if (gender, expression) == ("male", "happy") and number < misread else channel
                ] += 120
                rows.append([f"{len(rows)}.png", expression, gender])
                Image.fromarray(pixels).save(folder / rows[-1][0])
    pd.DataFrame(rows, columns=["path", "expression", "gender"]).to_csv(folder / "labels.csv", index=False)


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
def test_the_steps_find_a_known_gap(tmp_path, monkeypatch, capsys):
    pytest.importorskip("onnxruntime")
    section = (SOURCES / "book/manual/models.md").read_text().split("### An ONNX model")[1]
    model_file, commands = re.findall(r"^```\w+\n(.*?)^```", section, re.MULTILINE | re.DOTALL)[:2]
    monkeypatch.chdir(tmp_path)
    write_faces(tmp_path / "faces", misread=18)
    model = nn.Sequential(nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(3, 3, bias=False), nn.Softmax(1))
    model[2].weight.data = torch.eye(3)
    torch.onnx.export(model.eval(), torch.zeros(1, 3, 224, 224), "model.onnx", dynamo=False)
    (tmp_path / "model.yml").write_text(model_file)

    for command in commands.splitlines():
        assert main(shlex.split(command.removeprefix("$ fairfer "))) == 0

    assert "Accuracy on the 180 labelled images: 90.0%" in capsys.readouterr().out
    gaps = pd.read_csv("audit/results.csv").query("measure == 'deo'").set_index("expression")
    assert gaps["estimate"].abs().to_dict() == pytest.approx({"happiness": 0.6, "neutral": 0, "sadness": 0})
    assert gaps.index[gaps["p_corrected"] < 0.05].tolist() == ["happiness"]
    assert (tmp_path / "audit" / "report.html").exists()
