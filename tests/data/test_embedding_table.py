import dataclasses
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from fairfer_lib._utils.errors import InputError
from fairfer_lib.data import embedding_table
from fairfer_lib.data.embedding_table import (
    check_comparable,
    is_embedding_table,
    read_embedding_table,
    table_output,
    write_embedding_table,
)
from fairfer_lib.data.manifest import EmbeddingTable

VECTORS = np.array([[1, 0.5, -2], [0, 3, 0.25]], dtype=np.float32)
TABLE = EmbeddingTable(
    pd.DataFrame(
        {
            "path": ["/faces/a.png", "/faces/b.png"],
            "expression": ["happiness", "anger"],
            "subject": ["001", "002"],
            "split": ["test", "test"],
            "hair": ["curly", None],
            "face_x": [1.0, np.nan],
            "face_y": [2.0, np.nan],
            "face_width": [30.0, np.nan],
            "face_height": [40.0, np.nan],
            "prediction": ["happiness", "fear"],
        }
    ),
    ("A note.",),
    embeddings=VECTORS,
    provenance={"model": "0123abcd", "classes": ["anger", "fear", "happiness"]},
)


def assert_whole(table):
    pd.testing.assert_frame_equal(table.table, TABLE.table)
    np.testing.assert_array_equal(table.embeddings, VECTORS, strict=True)
    assert (table.notes, table.provenance) == (TABLE.notes, TABLE.provenance)


def test_round_trip(tmp_path):
    write_embedding_table(TABLE, tmp_path / "faces.parquet")
    assert [path.name for path in tmp_path.iterdir()] == ["faces.parquet"]
    assert_whole(read_embedding_table(tmp_path / "faces.parquet"))


def test_version_1_opens_whole():
    """The fixture is never rewritten: it stands for the files that users already hold."""
    assert_whole(read_embedding_table(Path(__file__).parent / "fixtures" / "embeddings_v1.parquet"))


def test_a_newer_version_is_refused(tmp_path, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(embedding_table, "FORMAT_VERSION", 99)
        write_embedding_table(TABLE, tmp_path / "faces.parquet")
    with pytest.raises(InputError, match=r"format version 99.*Upgrade"):
        read_embedding_table(tmp_path / "faces.parquet")


def test_foreign_parquet(tmp_path):
    path = tmp_path / "theirs.parquet"
    pd.DataFrame({"Emotion": ["Happy", None], "embedding": VECTORS.tolist()}).to_parquet(path)
    table = read_embedding_table(path)
    assert table.table["expression"].fillna("missing").tolist() == ["happiness", "missing"]
    np.testing.assert_array_equal(table.embeddings, VECTORS, strict=True)
    assert "does not record its model" in table.notes[-1]
    pd.DataFrame({"age": [1, 2, 3], "embedding": [[1, 2], [3], [4, 5]]}).to_parquet(path)
    with pytest.raises(InputError, match="2 values, but not row 2"):
        read_embedding_table(path)


@pytest.mark.parametrize("name", ["faces.npy", "faces.CSV"])
def test_npy_beside_a_label_table(tmp_path, name):
    (tmp_path / "faces.CSV").write_text("hair;prediction\nCurly;Happy\nstraight;sad\n")
    assert not is_embedding_table(tmp_path / "faces.CSV")
    np.save(tmp_path / "faces.npy", VECTORS.astype(np.float64))
    assert is_embedding_table(tmp_path / name)
    table = read_embedding_table(tmp_path / name)
    assert table.table.to_dict("list") == {
        "hair": ["curly", "straight"],
        "prediction": ["happiness", "sadness"],
    }
    np.testing.assert_array_equal(table.embeddings, VECTORS, strict=True)


@pytest.mark.parametrize(
    ("array", "message"),
    [
        ([[1, 2], [np.nan, 1]], "row 2 .* NaN or infinity"),
        ([[np.inf, 2], [1, 1]], "row 1 .* NaN or infinity"),
        ([[1, 2], [0, 0]], "row 2 .* all zero"),
        ([[1, 2]] * 3, "3 embeddings, but .* 2 rows"),
        ([1, 2], "one row of numbers per image"),
        ([{"a": 1}, {"b": 2}], "not a plain array"),
    ],
)
def test_unusable_embeddings_are_refused(tmp_path, array, message):
    (tmp_path / "faces.csv").write_text("gender\nmale\nfemale\n")
    np.save(tmp_path / "faces.npy", array)
    with pytest.raises(InputError, match=rf"faces\.npy.*{message}"):
        read_embedding_table(tmp_path / "faces.npy")


def test_only_tables_from_one_model_are_compared():
    check_comparable(TABLE, dataclasses.replace(TABLE, provenance={}))
    with pytest.raises(InputError, match="width 3, and the probe's 2"):
        check_comparable(TABLE, dataclasses.replace(TABLE, embeddings=VECTORS[:, :2]))
    with pytest.raises(InputError, match="different models"):
        check_comparable(TABLE, dataclasses.replace(TABLE, provenance={"model": "other"}))


def test_paths_move_with_the_table_and_do_not_name_the_user(tmp_path, monkeypatch):
    home = tmp_path / "home" / "ann"
    monkeypatch.setenv("HOME", str(home))
    rows = pd.DataFrame({"path": [str(home / "work/faces/a.png"), None]})
    for out, stored in {
        home / "work/out": "../faces/a.png",
        tmp_path / "scratch": "~/work/faces/a.png",
    }.items():
        with table_output(out / "t.parquet") as staged:
            write_embedding_table(EmbeddingTable(rows, embeddings=VECTORS), staged)
        assert pd.read_parquet(out / "t.parquet")["path"][0] == stored
        assert read_embedding_table(out / "t.parquet").table["path"][0] == rows["path"][0]
    moved = (home / "work").rename(tmp_path / "moved")
    assert read_embedding_table(moved / "out/t.parquet").table["path"][0] == str(moved / "faces/a.png")
