"""The typical gap and its intervals, as chapter 6 prints them, where the truth is known."""

from itertools import permutations
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest

from fairfer_lib.companion.book.chapters import read_chapter

CHAPTER = {"np": np, "pd": pd}
for cell in read_chapter("06_architectures").cells:
    if any(f"def {name}(" in cell.source for name in ("squared_gap", "plausible_squares", "contrast")):
        exec(cell.source, CHAPTER)


def faces_of(rng, shares, size):
    faces = pd.DataFrame({"expression": rng.integers(3, size=size), "person": range(size)})
    return faces.assign(group=rng.choice(len(shares), size, p=shares))


@pytest.mark.parametrize(
    ("shares", "recalls"),
    [([0.5, 0.5], [0.6, 0.6]), ([0.7, 0.1, 0.1, 0.1], [0.6] * 4), ([0.7, 0.2, 0.1], [0.7, 0.5, 0.6])],
)
def test_the_squared_gap_is_right_on_average_for_any_groups(shares, recalls):
    rng = np.random.default_rng(0)
    faces = faces_of(rng, shares, 600)
    hits = pd.DataFrame(1.0 * (rng.random((600, 4000)) < np.take(recalls, faces["group"])[:, None]))
    counts = pd.crosstab(faces["expression"], faces["group"]).to_numpy()
    pairs = [
        (n[j] * n[k] / n.sum(), recalls[j] - recalls[k])
        for n in counts
        for j, k in permutations(range(len(n)), 2)
    ]
    weights, gaps = np.transpose(pairs)
    estimates = CHAPTER["squared_gap"](hits, faces["expression"], faces["group"])
    assert estimates.mean() == pytest.approx(np.average(gaps**2, weights=weights), abs=3 * estimates.sem())


def test_each_contrast_is_above_zero_if_the_paper_is_right():
    (cell,) = (cell for cell in read_chapter("06_architectures").cells if "sides[6," in cell.source)
    rows = [["ResNet", "cnn", weights] for weights in (50, 18, 34, 18)] + [["ViT", "transformer", 9]]
    models = pd.DataFrame(rows, columns=["series", "kind", "weights"])
    exec(
        cell.source, names := {"np": np, "models": models, "run": SimpleNamespace(labelled=["gender", "age"])}
    )
    assert {
        key: [np.flatnonzero(side).tolist() for side in pair] for key, pair in names["sides"].items()
    } == {
        (5, "age minus gender"): [[1], [0]],
        (6, "transformers minus CNNs"): [[4], [0, 1, 2, 3]],
        (6, "small minus large ResNet"): [[1, 3], [0]],
    }


def interval(rng, gaps, by_seed):
    """Of the first backbone's typical gap less the second's. A face is about as hard for every model."""
    faces, backbones = faces_of(rng, [0.5, 0.5], 1500), pd.Series([0, 0, 0, 1, 1, 1])
    own = np.repeat(gaps, 3) + by_seed * rng.choice([-1, 1], 6)
    ease = np.where(rng.random((1500, 6)) < 0.7, rng.random((1500, 1)), rng.random((1500, 6)))
    hits = pd.DataFrame(1.0 * (ease < 0.6 + np.outer(faces["group"] - 0.5, own)))
    squares = CHAPTER["plausible_squares"](hits, faces, backbones, ["group"], rng, draws=500)
    first = (backbones == 0).to_numpy()[None]
    return CHAPTER["contrast"](*squares, first, ~first)


@pytest.mark.slow
@pytest.mark.parametrize(("gaps", "by_seed"), [((0, 0), 0), ((0.1, 0.1), 0.03), ((0.2, 0.05), 0.02)])
def test_a_contrasts_interval_covers_and_has_a_width(gaps, by_seed):
    rng, truth = np.random.default_rng(0), 100 * np.subtract(*np.hypot(gaps, by_seed))
    rows = pd.DataFrame(interval(rng, gaps, by_seed) for _ in range(60))
    assert rows.eval("ci_low <= @truth <= ci_high").mean() >= 0.9
    assert (rows["ci_high"] - rows["ci_low"]).min() > 1
    assert not truth or (rows["ci_low"] > 0).mean() > 0.8
