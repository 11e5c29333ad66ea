"""Labels and embeddings give the same result in any container, and in any order of rows."""

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
import torch

from fairfer_lib import Audit, choose_labels, deo, dia, estimate_deo, guess_groups, ieat
from fairfer_lib._utils.errors import InputError, InputWarning

CONTAINERS = {
    "list": np.ndarray.tolist,
    "tuple": tuple,
    "generator": lambda values: (value for value in values),
    "series": lambda values: pd.Series(values, range(len(values), 0, -1)),
    "nullable": lambda values: pd.array(values, "Int64"),
    "categorical": pd.Categorical,
    "index": pd.Index,
    "arrow": pa.array,
    "tensor": torch.tensor,
    "list of tensors": lambda values: list(torch.tensor(values)),
    "series of tensors": lambda values: pd.Series(list(torch.tensor(values)), dtype=object),
    "batches of one": lambda values: list(torch.tensor(values)[:, None]),
    "list of arrays": lambda values: list(map(np.array, values)),
}
FEW = {"n_permutations": 30}


def sample(seed):
    random = np.random.default_rng(seed)
    subjects = random.integers(24, size=60)
    expressions = random.integers(3, size=60)
    predictions = np.where(random.random(60) < 0.6, expressions, random.integers(3, size=60))
    # Quarters are exact in every precision.
    return random.integers(1, 40, (60, 5)) / 4, expressions, predictions, subjects % 3, subjects


def tables(embeddings, expressions, predictions, groups, subjects, hold=np.asarray):
    return (
        dia(embeddings, hold(expressions), embeddings, hold(groups), probe_subjects=hold(subjects), **FEW),
        deo(hold(expressions), hold(predictions), hold(groups), subjects=hold(subjects), **FEW),
        estimate_deo(hold(expressions), hold(predictions), hold(groups), subjects=hold(subjects)),
    )


def audit(embeddings, expressions, predictions, groups, subjects, hold=np.asarray):
    def labels(**columns):
        return {name: hold(each) for name, each in (columns | {"coat": groups, "subject": subjects}).items()}

    test = embeddings, labels(expression=expressions, prediction=predictions)
    probe = embeddings[:, ::-1], labels(expression=predictions)
    return Audit(test, probe, classes=["neutral", "fear", "anger"], **FEW).table


def assert_same_estimates(moved, plain):
    columns = plain.columns.intersection(
        ["measure", "control", "expression", "reference", "group", "estimate", "n_reference", "n_group"]
    )
    assert plain["estimate"].notna().any()
    pd.testing.assert_frame_equal(moved[columns], plain[columns])


@pytest.mark.parametrize(("seed", "name"), list(enumerate(CONTAINERS)))
def test_any_container_of_labels_gives_the_same_table(seed, name):
    for held, plain in zip(tables(*sample(seed), CONTAINERS[name]), tables(*sample(seed)), strict=True):
        pd.testing.assert_frame_equal(held, plain, check_dtype=False)


def test_any_container_of_labels_gives_the_same_audit():
    plain = audit(*sample(0))
    for name, hold in CONTAINERS.items():
        pd.testing.assert_frame_equal(audit(*sample(0), hold), plain, obj=name)


@pytest.mark.parametrize(
    "hold",
    [
        pd.DataFrame,
        lambda values: pd.Series(list(values)),
        lambda values: torch.tensor(values, requires_grad=True),
        lambda values: list(torch.tensor(values, requires_grad=True)),
        lambda values: torch.tensor(values).bfloat16(),
    ],
)
def test_any_container_of_embeddings_gives_the_same_result(hold):
    embeddings, *labels = sample(0)
    pd.testing.assert_frame_equal(tables(hold(embeddings), *labels)[0], tables(embeddings, *labels)[0])
    parts = np.split(embeddings, 4)
    assert vars(ieat(*map(hold, parts), **FEW)) == pytest.approx(vars(ieat(*parts, **FEW)))


@pytest.mark.parametrize("seed", range(5))
def test_reordering_rows_changes_no_estimate(seed):
    order = np.random.default_rng(seed).permutation(60)
    moved, plain = [each[order] for each in sample(seed)], sample(seed)
    for pair in zip((*tables(*moved), audit(*moved)), (*tables(*plain), audit(*plain)), strict=True):
        assert_same_estimates(*pair)


@pytest.mark.parametrize("seed", range(5))
def test_reordering_rows_changes_no_estimate_from_a_few_labels(seed):
    random = np.random.default_rng(seed)
    _, expressions, predictions, groups, subjects = sample(seed)
    guesses = np.eye(3)[groups] * 0.4 + random.dirichlet([1] * 3, 60) * 0.6
    groups = np.where(random.random(60) < 0.8, groups, None)

    def estimate(rows):
        given = {"guesses": guesses[rows], "subjects": subjects[rows]}
        return estimate_deo(expressions[rows], predictions[rows], groups[rows], **given)

    assert_same_estimates(estimate(random.permutation(60)), estimate(np.arange(60)))


@pytest.mark.parametrize("hold", [list, pd.Categorical])
@pytest.mark.parametrize("blank", ["N/A", "null", "Unknown", "-1"])
def test_a_missing_label_is_no_group(hold, blank):
    embeddings, expressions, _, groups, _ = sample(0)
    with pytest.warns(InputWarning) as heard:
        table = dia(embeddings, expressions, embeddings, hold(np.array(["f", "m", blank])[groups]), **FEW)
    assert {*table["reference"], *table["group"]} == {"f", "m"}
    assert f"{(groups == 2).sum()} of 60 groups are missing" in str(heard[-1].message)


def test_the_levels_of_a_multi_index_make_one_group():
    embeddings, expressions, *_ = sample(0)
    table = dia(
        embeddings, expressions, embeddings, pd.MultiIndex.from_arrays([["f", "m"] * 30, [1] * 60]), **FEW
    )
    assert {*table["reference"], *table["group"]} == {("f", 1), ("m", 1)}


@pytest.mark.parametrize(
    ("groups", "message"),
    [
        ([["a"], ["b"]] * 2, "one label per image"),
        (torch.eye(4), "one label per image"),
        (list(torch.eye(4)), "one label per image"),
        (dict.fromkeys(range(4), "a"), "one label per image"),
        ("aabb", "one label per image"),
        (["Female", "female ", "male", "male"], "'Female' and 'female '"),
        ([1, "1", 2, 2], "1 and '1'"),
    ],
)
def test_what_is_not_one_label_per_image_is_refused(groups, message):
    with pytest.raises(InputError, match=message):
        deo([0] * 4, [0] * 4, groups)


def test_truth_values_are_not_silently_all_wrong_for_numbers():
    expressions, said, groups = [0, 1] * 4, np.array([0, 1, 0, 1, 0, 0, 0, 1]), list("aaaabbbb")
    assert deo(expressions, said == 1, groups)["estimate"].tolist() == [0, 0.5]


# Each call takes the embeddings, the expressions, and one column that may come in another order.
PAIRINGS = {
    "dia: expressions": lambda x, e, other: dia(x, other, x, e, **FEW),
    "dia: groups": lambda x, e, other: dia(x, e, x, other, **FEW),
    "dia: subjects": lambda x, e, other: dia(x, e, x, e, probe_subjects=other, **FEW),
    "deo: predictions": lambda x, e, other: deo(e, other, e, **FEW),
    "deo: groups": lambda x, e, other: deo(e, e, other, **FEW),
    "estimate_deo: groups": lambda x, e, other: estimate_deo(e, e, other),
    "estimate_deo: guesses": lambda x, e, other: estimate_deo(e, e, e, guesses=other),
    "choose_labels: labelled": lambda x, e, other: choose_labels(e, e, 12, labelled=other == 0),
    "guess_groups": lambda x, e, other: guess_groups(x, x, other),
    "Audit": lambda x, e, other: Audit((x, {"expression": e.map("e{}".format)}), (x, {"coat": other})),
}


@pytest.mark.parametrize("call", PAIRINGS.values(), ids=PAIRINGS)
def test_indexes_in_different_orders_are_refused(call):
    embeddings, expressions, _, groups, _ = sample(0)
    embeddings, expressions, groups = pd.DataFrame(embeddings), pd.Series(expressions), pd.Series(groups)
    with pytest.raises(InputError, match="have the same index in different orders"):
        call(embeddings, expressions, groups.sort_values())
    call(embeddings, expressions, groups.sort_values().loc[expressions.index])
    call(embeddings, expressions, groups.set_axis(range(100, 160)))


def test_guesses_keep_the_index_of_their_embeddings():
    embeddings, _, _, groups, _ = sample(0)
    test = pd.DataFrame(embeddings)[::-1]
    assert guess_groups(test, embeddings, groups).index.equals(test.index)
