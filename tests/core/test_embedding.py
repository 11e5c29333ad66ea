import shutil

import numpy as np
import pytest
import torch
from torch import nn

from fairfer_lib._utils.errors import InputError, InputWarning
from fairfer_lib.core import dia, ieat


def test_the_embeddings_are_the_modules_outputs_and_it_is_left_as_it_was(embed, cnn, pixels):
    expected = cnn(pixels)
    np.testing.assert_allclose(embed(cnn.train()), expected, atol=1e-5)
    assert cnn.training
    assert cnn[0].weight.is_contiguous()
    torch.testing.assert_close(cnn.eval()(pixels), expected, rtol=0, atol=0)


def test_the_method_finds_a_planted_association(embed, cnn):
    embeddings = embed(cnn)
    red, green, blue = (embeddings[channel::3] for channel in range(3))
    test, probe = np.vstack([red[:8], blue[:8]]), np.vstack([red[8:], blue[8:]])
    table = dia(test, np.repeat(["anger", "fear"], 8), probe, np.repeat(["red", "blue"], 8))
    assert table[table["significant"]].set_index("expression")["reference"].to_dict() == {
        "anger": "red",
        "fear": "blue",
    }
    assert ieat(red[:8], green[:8], red[8:], green[8:]).p_value < 0.001


def test_copies_get_exactly_equal_rows_in_any_batch(embed, cnn, files, tmp_path):
    embeddings = embed(cnn, [*files, *files, shutil.copy(files[0], tmp_path)])
    np.testing.assert_array_equal(embeddings[48:], embeddings[:49])


def test_paths_may_start_at_home(embed, cnn, files, monkeypatch):
    monkeypatch.setenv("HOME", str(files[0].parent))
    np.testing.assert_array_equal(embed(cnn, ["~/0.png"]), embed(cnn, files[:1]))


def test_files_that_cannot_be_read_are_listed_together(embed, cnn, files, tmp_path):
    (tmp_path / "empty.png").touch()
    with pytest.raises(InputError, match=r"(?s)2 images cannot be read.*empty\.png.*gone\.png"):
        embed(cnn, [*files, tmp_path / "empty.png", tmp_path / "gone.png"])


def test_what_cannot_be_embedded_is_refused_with_the_cause(embed, cnn, files, layer):
    for module, given, cause in [
        (cnn, [], "no images"),
        (cnn, set(files), "no order"),
        ("model.yml", files, "must be a torch.nn.Module"),
        (layer(lambda x: {"features": x}), files, "one tensor, not a dict"),
        (layer(lambda x: x.mean(0)), files, "one row for each image"),
        (nn.Linear(5, 5), files, "fails on images of 32 × 32"),
        (nn.Threshold(0, float("nan")), files, "NaN or infinite embeddings"),
    ]:
        with pytest.raises(InputError, match=cause):
            embed(module, given)


def test_a_classifier_that_was_left_on_is_warned_of(embed, cnn):
    with pytest.warns(InputWarning, match="class scores.*Identity"):
        embed(nn.Sequential(cnn, nn.Linear(72, 7)))
