import numpy as np
import pandas as pd
import pytest
from scipy.stats import norm

from fairfer_lib import choose_labels
from fairfer_lib._utils.errors import InputError, InputWarning
from fairfer_lib.audit.stats.budget import detectable_gap
from fairfer_lib.audit.stats.cells import Cells

EXPRESSIONS = np.repeat(["joy", "fear"], 100)
HITS = np.arange(200) % 5 > 0
PREDICTIONS = np.where(HITS, EXPRESSIONS, "other")
CELLS = Cells.of(EXPRESSIONS, PREDICTIONS).codes


@pytest.mark.parametrize(("budget", "per_cell"), [(8, [2] * 4), (40, [10] * 4), (120, [20, 40] * 2)])
def test_misses_get_as_many_labels_as_hits_while_they_last(budget, per_cell):
    rows = choose_labels(EXPRESSIONS, PREDICTIONS, budget)
    assert len(set(rows)) == budget and np.bincount(CELLS[rows]).tolist() == per_cell


def test_a_budget_beyond_the_images_takes_all_that_have_an_expression():
    with pytest.warns(InputWarning):
        rows = choose_labels([None, *EXPRESSIONS[1:]], PREDICTIONS, 500, labelled=[1])
    assert rows.tolist() == list(range(2, 200))


def test_every_image_of_a_cell_has_the_same_chance_over_two_rounds():
    rng = np.random.default_rng(0)
    given = {"guesses": rng.dirichlet([1, 1], 200), "subjects": np.minimum(np.arange(200), 150)}
    times = np.zeros(200)
    for seed in range(250):
        first = choose_labels(EXPRESSIONS, PREDICTIONS, 12, seed=seed, **given)
        second = choose_labels(EXPRESSIONS, PREDICTIONS, 28, seed=seed, labelled=first, **given)
        assert not set(first) & set(second)
        times[[*first, *second]] += 1
    chance = np.where(HITS, 10 / 80, 10 / 20)
    scores = (times - 250 * chance) / np.sqrt(250 * chance * (1 - chance))
    assert np.abs(scores).max() < 4 and scores.std() < 1.25


def test_positions_and_a_mask_are_the_same_and_the_seed_decides():
    def chosen(**given):
        return choose_labels(EXPRESSIONS, PREDICTIONS, 20, **given).tolist()

    assert chosen(labelled=[0, 1, 2]) == chosen(labelled=np.arange(200) < 3)
    assert chosen() == chosen(labelled=[]) != chosen(seed=1)


def test_a_sheet_for_two_models_holds_every_kind_of_disagreement():
    models = pd.DataFrame({"a": PREDICTIONS, "b": np.where(np.arange(200) % 7 > 0, EXPRESSIONS, "other")})
    counts = np.bincount(Cells.of(EXPRESSIONS, models).codes[choose_labels(EXPRESSIONS, models, 20)])
    assert len(counts) == 8 and counts.min() >= 2


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ({"budget": 0}, "budget"),
        ({"budget": 2.5}, "budget"),
        ({"labelled": [200]}, "row positions"),
        ({"labelled": [True, False]}, "row positions"),
        ({"guesses": np.full((200, 2), np.nan)}, "probabilities"),
        ({"guesses": np.ones((3, 2))}, "3 rows for 200"),
    ],
)
def test_bad_input_is_named(given, message):
    with pytest.raises(InputError, match=message):
        choose_labels(EXPRESSIONS, PREDICTIONS, **{"budget": 10} | given)


def test_with_every_label_the_detectable_gap_is_the_textbooks():
    expressions = np.repeat(["joy", "fear"], 4000)
    predictions = np.where(np.arange(8000) % 4 > 0, expressions, "other")
    gaps = detectable_gap(expressions, predictions, 8000)["gap"]
    error = np.sqrt(2 * 0.75 * 0.25 / 2000)
    # Recall has half of alpha for its four one-sided tests, and the average a sixth for its two.
    each, average = (norm.isf([0.025 / 4, 0.05 / 12]) + norm.ppf(0.8)) * error / np.sqrt([1, 2])
    assert gaps.tolist() == pytest.approx([each, each, average], abs=0.0015)
    alike = detectable_gap(
        expressions, predictions, 8000, subjects=np.arange(8000) // 16 * 4 + np.arange(8000) % 4
    )
    assert alike["gap"].tolist() == pytest.approx((2 * gaps).tolist(), rel=0.05)


def test_confident_guesses_detect_more_and_unsure_ones_do_not():
    def gap(confidence):
        guesses = np.tile([[confidence, 1 - confidence], [1 - confidence, confidence]], (2000, 1))
        return detectable_gap(np.tile(EXPRESSIONS, 20), np.tile(PREDICTIONS, 20), 200, guesses=guesses)[
            "gap"
        ][0]

    every_label = detectable_gap(np.tile(EXPRESSIONS, 20), np.tile(PREDICTIONS, 20), 4000)["gap"][0]
    assert every_label < gap(1) == pytest.approx(gap(0.95)) and gap(0.95) < 0.6 * gap(0.5)
    assert gap(0.55) == pytest.approx(gap(0.5), rel=0.01)


def test_fewer_labels_and_rarer_groups_detect_less():
    def gap(budget, **given):
        table = detectable_gap(np.tile(EXPRESSIONS, 20), np.tile(PREDICTIONS, 20), budget, **given)
        return table["gap"].iloc[-1]

    assert gap(800) < gap(200) < gap(200, guesses=np.tile([0.9, 0.1], (4000, 1)))
    assert gap(100, labelled=choose_labels(np.tile(EXPRESSIONS, 20), np.tile(PREDICTIONS, 20), 100)) == gap(
        200
    )
    assert np.isnan(gap(2))
