from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from fairfer_lib._utils.errors import InputError
from fairfer_lib.data.labels import (
    Grouping,
    canonical_expression,
    harmonise,
    has_attribute,
    in_order,
    read_groups,
)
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


@pytest.mark.parametrize("grouping", [None, BINS, Grouping(groups={"old": ["70"]}, drop=["cannot tell"])])
def test_cannot_tell_survives_any_grouping(grouping):
    images = Manifest(pd.DataFrame({"age": ["70", "cannot tell"]}))
    assert harmonise(images, "age", grouping).table["age"].tolist() in (
        ["70+", "cannot tell"],
        ["old", "cannot tell"],
    )


def test_a_column_can_have_another_name():
    grouping = Grouping(column="Ethnicity")
    for name in ("ethnicity", "race"):
        images = Manifest(pd.DataFrame({name: ["white"]}))
        assert has_attribute(images, "race", grouping)
        assert has_attribute(images, "race", None) == (name == "race")
        assert harmonise(images, "race", grouping).table.to_dict("list") == {"race": ["white"]}
    years = Manifest(pd.DataFrame({"years": ["5", "50"]}))
    assert harmonise(years, "age", Grouping(column=["aged", "years"])).table["age"].tolist() == [
        "4-19",
        "40-69",
    ]


@pytest.mark.parametrize("top", ["", "attributes:\n"])
def test_a_groups_file_is_read_as_it_was_meant(tmp_path, top):
    text = "  Has Glasses:\n    groups: {with: [Yes, true], without: no, other: , code: [010]}\n  gender:\n"
    (tmp_path / "groups.yml").write_text(top + text)
    groupings = read_groups(tmp_path / "groups.yml")
    assert list(groupings) == ["has_glasses", "gender"]
    groups, _ = regroup(["yes", "true", "no", "other", "010"], groupings["has_glasses"])
    assert groups == ["with", "with", "without", "other", "code"]
    (tmp_path / "groups.yml").write_text(top + text + "  gender: {drop: [x]}\n")
    with pytest.raises(InputError, match="gender is given twice"):
        read_groups(tmp_path / "groups.yml")


def test_the_manuals_grouping_is_accepted(tmp_path):
    page = (Path(__file__).parents[2] / "book/manual/data.md").read_text(encoding="utf-8")
    (tmp_path / "groups.yml").write_text(page.split("```yaml")[1].split("```")[0])
    assert read_groups(tmp_path / "groups.yml")["age"].spans() == BINS.spans()


def test_the_ready_made_grouping_gives_utkface_and_fairface_the_same_groups():
    race = read_groups("utkface-fairface")["race"]
    shared = ["white", "black", "indian"]
    utkface = [*shared, "asian", "other"]
    fairface = [*shared, "east asian", "southeast asian", "latino_hispanic", "middle eastern"]
    assert set(regroup(utkface, race)[0]) == set(regroup(fairface, race)[0]) == {*shared, "asian", None}
    assert read_groups({"Race": race, "age": {"bins": BINS.bins}}) == {"race": race, "age": BINS}
    with pytest.raises(InputError, match=r"neither a file nor a ready-made grouping \(utkface-fairface"):
        read_groups("utkface")


def test_ages_are_ordered_from_young_to_old():
    assert in_order(pd.Series(["70+", "b", "10-19", None, "3-9", "a"])) == ["3-9", "10-19", "70+", "a", "b"]
