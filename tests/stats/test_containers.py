"""Labels and embeddings give the same result in any container, and in any order of rows."""

import runpy

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
import torch

from fairfer_lib import deo, dia, ieat
from fairfer_lib._utils.containers import check_same_order
from fairfer_lib._utils.errors import InputError, InputWarning
from fairfer_lib.stats import kernel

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
    )


@pytest.mark.parametrize(("seed", "name"), list(enumerate(CONTAINERS)))
def test_any_container_of_labels_gives_the_same_table(seed, name):
    for held, plain in zip(tables(*sample(seed), CONTAINERS[name]), tables(*sample(seed)), strict=True):
        pd.testing.assert_frame_equal(held, plain, check_dtype=False)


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
    assert ieat(*map(hold, parts), **FEW) == ieat(*parts, **FEW)


@pytest.mark.parametrize("seed", range(5))
def test_reordering_rows_changes_no_estimate(seed):
    order = np.random.default_rng(seed).permutation(60)
    columns = ["expression", "reference", "group", "estimate", "n_reference", "n_group"]
    for moved, plain in zip(
        tables(*(each[order] for each in sample(seed))), tables(*sample(seed)), strict=True
    ):
        pd.testing.assert_frame_equal(moved[columns], plain[columns])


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
    with pytest.raises(InputError, match="no prediction is one of the expressions"):
        deo([0, 1] * 2, np.array([False, True] * 2), list("aabb"))


def test_indexes_in_different_orders_are_refused():
    groups = pd.Series(list("abab"))
    check_same_order(a=groups, b=groups, c=groups[::-1].to_numpy(), d=groups.set_axis(list("wxyz")), e=None)
    with pytest.raises(InputError, match="embeddings and groups have the same index in different orders"):
        check_same_order(embeddings=pd.DataFrame(np.eye(4)), groups=groups.sort_values())


def test_the_kernel_loads_with_nowhere_to_cache_it(monkeypatch):
    def deny(_):
        raise PermissionError

    from numba.core import caching

    for locator in caching.CacheImpl._locator_classes:
        monkeypatch.setattr(locator, "ensure_cache_path", deny)
    assert runpy.run_path(kernel.__file__)["drawn_sums"].stats.cache_path is None
    assert kernel.drawn_sums.stats.cache_path
