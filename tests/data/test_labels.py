import numpy as np
import pandas as pd
import pytest

from fairfer_lib._utils.errors import InputError
from fairfer_lib.data.labels import Grouping, canonical_expression, harmonise
from fairfer_lib.data.manifest import EmbeddingTable, Manifest

BINS = Grouping(bins=["0-3", "04-19", "20-39", "40-69", "70+"])


def regroup(labels, grouping):
    result = harmonise(Manifest(pd.DataFrame({"trait": labels})), "trait", grouping)
    return [None if pd.isna(group) else group for group in result.table["trait"]], " ".join(result.notes)


def test_expressions_are_matched_by_name():
    given = ["Angry", " SAD", "surprised", "Happiness", "smiling", "no_smile"]
    expected = ["anger", "sadness", "surprise", "happiness", "smiling", "no_smile"]
    assert list(map(canonical_expression, given)) == expected


def test_merges_drops_and_missing_labels_are_noted():
    grouping = Grouping(groups={"Asian": ["East Asian", "southeast asian"], "white": []}, drop=["Other"])
    groups, notes = regroup(["east asian", "southeast asian", "white", "other", None], grouping)
    assert groups == ["asian", "asian", "white", None, None]
    assert "east asian, southeast asian were merged into asian" in notes
    assert "dropped other (1 image)" in notes
    assert "no label for 1 image" in notes


def test_an_empty_grouping_keeps_labels_as_published():
    assert regroup(["b", "a"], Grouping()) == (["b", "a"], "")
    assert regroup(["b", "a"], Grouping(drop=["a"]))[0] == ["b", None]


def test_exact_ages_go_to_their_bin():
    groups, _ = regroup(["0", "3", "3.5", "4", "69", "70", "116"], BINS)
    assert groups == ["0-3", "0-3", "0-3", "4-19", "40-69", "70+", "70+"]


def test_a_straddling_bin_goes_where_most_of_it_is():
    groups, notes = regroup(["0-2", "3-9", "10-19", "70+"], BINS)
    assert groups == ["0-3", "4-19", "4-19", "70+"]
    assert notes.count("straddles") == 1
    assert "3-9 (1 image) straddles" in notes


@pytest.mark.parametrize("grouping", [Grouping(groups={"x": ["5"]}), Grouping(bins=["0-9"])])
def test_all_uncovered_labels_are_listed(grouping):
    with pytest.raises(InputError, match=r"does not cover: 12, adult\."):
        regroup(["5", "12", "adult"], grouping)


@pytest.mark.parametrize(("prefix", "advice"), [("", "into bins"), ("s", "name the column 'subject'")])
def test_too_many_groups_get_advice(prefix, advice):
    with pytest.raises(InputError, match=f"31 groups.*{advice}"):
        regroup([f"{prefix}{number}" for number in range(31)], Grouping())


@pytest.mark.parametrize(
    ("values", "message"),
    [
        ({"bins": ["0-10", "10-19"]}, "overlap"),
        ({"bins": ["young"]}, "not young"),
        ({"groups": {"a": ["x"], "b": ["X"]}}, "also elsewhere"),
        ({"groups": {"a": ["x"]}, "drop": ["x"]}, "also elsewhere"),
    ],
)
def test_a_contradictory_grouping_is_refused(values, message):
    with pytest.raises(InputError, match=message):
        Grouping.check(values, "study.yml")


def test_an_embedding_table_keeps_its_embeddings_and_is_not_changed():
    table = EmbeddingTable(pd.DataFrame({"age": ["2", "30"]}), embeddings=np.eye(2))
    assert harmonise(table, "age", BINS).embeddings is table.embeddings
    assert table.table["age"].tolist() == ["2", "30"]
    with pytest.raises(InputError, match=r"no attribute 'race'\. Its attributes: age"):
        harmonise(table, "race", BINS)
