"""``fairfer_lib.embed``, and a module in an audit."""

import numpy as np
import pytest

import fairfer_lib
from fairfer_lib._utils.errors import InputError
from fairfer_lib.cli import main
from fairfer_lib.data.embedding_table import read_embedding_table

INPUT = {"size": 32, "mean": 0.4, "std": 0.3}


def test_a_model_file_gives_the_commands_table(spec, computed, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    table = fairfer_lib.embed("labels.csv", "model.yml")
    assert not main(["embed", "labels.csv", "--model=model.yml", "--out=command.parquet"])
    written = read_embedding_table("command.parquet")
    np.testing.assert_array_equal(table.embeddings, written.embeddings)
    assert table.table["prediction"].tolist() == written.table["prediction"].tolist()
    assert table.provenance["model"] == written.provenance["model"]
    assert sum(computed) == 48


def test_an_option_is_never_passed_over(images, spec, model, tmp_path):
    with pytest.raises(InputError, match="leave out size and greyscale"):
        fairfer_lib.embed(images, tmp_path / "model.yml", size=64, greyscale=False)
    with pytest.raises(InputError, match="give mean, std"):
        fairfer_lib.embed(images, model, size=32)
    with pytest.raises(InputError, match=r"no option clases \(did you mean classes"):
        fairfer_lib.Audit(images, images, (model, INPUT | {"clases": spec.classes}))


def test_paths_may_start_at_home(spec, tmp_path, monkeypatch):
    (tmp_path / "elsewhere").mkdir()
    monkeypatch.chdir(tmp_path / "elsewhere")
    monkeypatch.setenv("HOME", str(tmp_path))
    fairfer_lib.embed("~/labels.csv", "~/model.yml", out="~/e.parquet")
    assert len(read_embedding_table(tmp_path / "e.parquet")) == 48
    assert not list((tmp_path / "elsewhere").iterdir())


def test_an_audit_embeds_a_modules_images_once_and_keeps_none_on_disk(
    images, spec, model, computed, empty_cache
):
    test, probe = images.select(range(24)), images.select(range(24, 48))
    audit = fairfer_lib.Audit(test, probe, (model, INPUT | {"classes": spec.classes}), n_permutations=99)
    assert len(audit.dia())
    assert sum(computed) == 48
    assert len(audit.dia("tighter_crop"))
    assert sum(computed) == 48 + 24  # Only the probe is cropped.
    assert not list(empty_cache.rglob("*.npz"))
