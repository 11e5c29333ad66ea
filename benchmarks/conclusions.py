"""How often an audit's conclusion and decision are wrong, and how often it finds a real gap.

It scores what the user reads, on simulated audits at alpha 0.05. "2 x 2" has two expressions with recalls of
85% and 70%, groups of 70% and 30%, and 3,000 faces. "7 x 5" has recalls from 90% to 40%, groups from 40% to
8%, and 3,500 faces, and "7 x 2" is the same with groups of 70% and 30%. A design is 2 x 2, with every label,
unless designs() says otherwise. A mistake in any round counts. Guesses that err with the model are 95% right,
but for half of the misses, which they take for the larger group.

Decisions have a tolerance of 10 points, and 6,000 faces. Those on one measure have three expressions with a
recall of 60%, and the gap is in that measure. The designs at the sizes of FER2013 and RAF-DB have made-up
recalls from 50% to 90%, and groups of 55% and 45%.
"""

import argparse
import json
import tempfile
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from designs import GROUPS, NAMES, Population, asked, audited, looks

from fairfer_lib import Audit
from fairfer_lib.audit.conclusion import Conclusion

SMALL = Population()
LARGE = Population((0.9, 0.8, 0.7, 0.65, 0.6, 0.5, 0.4), (0.4, 0.25, 0.15, 0.12, 0.08), images=3500)
SEVEN = replace(LARGE, shares=(0.7, 0.3))
# The published sizes of two test sets' expressions, in the order of NAMES. The recalls are made up.
FER2013, RAF_DB = (491, 879, 626, 55, 528, 594, 416), (162, 1185, 680, 160, 74, 478, 329)
TOLERANCE = 10
# Embeddings with this shift between two groups of 70% and 30% give guesses that are 95% right.
SHIFT_FOR_95 = 2.25
# A design's audits are run this many at a time, in turn with the other designs'.
BATCH = 100
# It gives an audit for each look at the labels.
Labelling = Callable[[pd.DataFrame, np.random.Generator], Iterator[Audit]]


def every_label(table: pd.DataFrame, _: np.random.Generator, **options: Any) -> Iterator[Audit]:
    yield audited(table, **options)


def chosen(
    budgets: list[int], table: pd.DataFrame, rng: np.random.Generator, **options: Any
) -> Iterator[Audit]:
    rounds = np.zeros(len(table), int)
    for budget in budgets:
        yield audited(table, rounds := asked(table, rounds, budget, rng.integers(2**31)), **options)


def until_decided(table: pd.DataFrame, rng: np.random.Generator) -> Iterator[Audit]:
    """400 labels, and then what the audit advises. Where it says that the set is too small, all the rest."""
    rounds, budget = np.zeros(len(table), int), 400
    while not rounds.all():
        rounds = asked(table, rounds, budget, rng.integers(2**31))
        yield (audit := audited(table, rounds, tolerance=TOLERANCE))
        if (found := audit.result.conclusions[0]).decision != "undecided":
            return
        budget = found.labels_needed or len(table)


def non_random(table: pd.DataFrame, rng: np.random.Generator) -> Iterator[Audit]:
    """Every miss, and 12% of one group's hits and 6% of the other's."""
    chance = np.where(
        table["expression"] != table["prediction"], 1, np.where(table["group"] == "a", 0.12, 0.06)
    )
    yield audited(table.assign(answer=table["answer"].where(rng.random(len(table)) < chance)))


def some_blank(table: pd.DataFrame, rng: np.random.Generator, *, odds: float) -> Iterator[Audit]:
    """5% of the labels are blank, but ``odds`` times as many of the last group's hits, and as few of its
    misses. The user states those odds, which are the most that they allow."""
    last, hit = table["group"] == table["group"].max(), table["expression"] == table["prediction"]
    blank_odds = 0.05 / 0.95 * np.where(last, np.where(hit, odds, 1 / odds), 1)
    blank = rng.random(len(table)) < blank_odds / (1 + blank_odds)
    yield audited(table.assign(answer=table["answer"].mask(blank)), unknown_odds=odds)


def one_expression(table: pd.DataFrame, _: np.random.Generator) -> Iterator[Audit]:
    yield audited(table.assign(answer=table["answer"].mask(table["expression"] == NAMES[0])))


def guessed(
    budget: int, table: pd.DataFrame, rng: np.random.Generator, *, misleading: bool, shift: float
) -> Iterator[Audit]:
    """Chosen labels, and a probe to guess from. ``misleading`` guesses take half the misses for one group."""
    probe = replace(SMALL, images=300).draw(rng)
    labels = table["answer"].where(asked(table, np.zeros(len(table), int), budget, rng.integers(2**31)) > 0)
    test = (
        looks(table, rng, misleading=misleading, shift=shift),
        table.drop(columns="answer").assign(group=labels),
    )
    yield Audit(
        test, (looks(probe, rng, shift=shift), probe[["group"]]), attributes="group", random_labels=True
    )


def largest_true_gap(population: Population, found: Conclusion) -> float:
    """Among all that decides, and that the conclusion does not name as left out."""
    pairs, gaps = found.pairs, [0.0]
    columns = (
        pairs[name].to_numpy()[pairs["decides"].to_numpy()] for name in ("measure", "expression", "read_as")
    )
    for measure, name, read_as in set(zip(*columns, strict=True)):
        if not found.left_out_expressions or (measure == "deo" and name not in found.left_out_expressions):
            truth = population.truth(measure, name, read_as)
            gaps.append(np.ptp([truth[group] for group in truth if group not in found.left_out_groups]))
    return max(gaps)


def covers(population: Population, found: Conclusion) -> bool:
    """Whether the interval of the gap that the summary leads with holds the truth."""
    top = found.measured.iloc[0]
    truth = population.truth(top["measure"], top["expression"], top["read_as"])
    gap = truth[top["reference"]] - truth[top["group"]]
    return not np.isfinite(top["estimate"]) or top["simultaneous_low"] <= gap <= top["simultaneous_high"]


def score(population: Population, audits: list[Audit]) -> dict[str, float]:
    """A user who labels in rounds reads every look, so a mistake in any of them counts."""
    seen = [audit.result.conclusions[0] for audit in audits]
    measured, last = [each for each in seen if each.status != "not measured"], seen[-1]
    scores = {"measured": len(measured) == len(seen)}
    if population.age_gap:
        adjusted = last.stratified
        scores["confirmed at the same age"] = adjusted["significant"].any()
    else:
        statuses = {each.status for audit in audits for each in audit.result.conclusions}
        scores |= {
            "confirmed": "confirmed" in statuses,
            "gap not confirmed": last.status == "gap not confirmed",
            "headline covered": all(covers(population, each) for each in measured),
            "bound held": all(
                each.largest_possible >= largest_true_gap(population, each) for each in measured
            ),
        }
    if population.gap and population.affected == 1:
        pairs, worst = last.pairs, GROUPS[len(population.shares) - 1]
        # The first rows are about the first expression's recall, against the first group.
        scores["mean estimate"] = pairs["estimate"].to_numpy()[pairs["group"].to_numpy() == worst][0]
    if last.decision:
        scores |= {"pass": last.decision == "pass", "fail": last.decision == "fail"}
    if population.mix:
        scores["average recall passes"] = last.settled["decision"].iloc[0] == "pass"
    return {name: 100 * float(value) for name, value in scores.items()} | {
        "median labels": last.counts.labels
    }


def designs() -> Iterator[tuple[str, Population, Labelling, int]]:
    once, decided = partial(chosen, [400]), partial(every_label, tolerance=TOLERANCE)
    yield "fair, 2 x 2", SMALL, every_label, 1000
    yield "fair, 7 x 5", LARGE, every_label, 1000
    yield "fair, unequal mixes, 400 labels", replace(LARGE, shares=(0.8, 0.2), skewed=True), once, 1000
    yield "fair, a group of ten", Population((0.7, 0.7), (149 / 150, 1 / 150)), every_label, 1000
    yield "fair, repeated subjects", replace(SMALL, subjects=300, images=1000), every_label, 1000
    yield "fair, five rounds of 200", SMALL, partial(chosen, [200] * 5), 1000
    yield "fair, labels not at random", SMALL, non_random, 1000
    yield "fair, uneven cannot tell", Population((0.7875,) * 2, hard=(0.1, 0.7)), every_label, 1000
    yield "fair, blanks at the stated odds of 2", SMALL, partial(some_blank, odds=2), 1000
    yield "fair, associated with age", replace(SEVEN, old=(0.2, 0.6)), every_label, 1000
    yield "fair, associated with age, 400 labels", replace(SEVEN, old=(0.2, 0.6)), once, 1000
    by_age = replace(SMALL, old=(0.2, 0.6), age_gap=0.3)
    yield "fair at the same age, which matters", by_age, every_label, 1000
    for name, mix in ("FER2013", FER2013), ("RAF-DB", RAF_DB):
        field = Population((0.65, 0.9, 0.75, 0.55, 0.5, 0.65, 0.8), (0.55, 0.45), images=sum(mix), mix=mix)
        yield f"fair, at the sizes of {name}", field, decided, 1000

    yield "gap, false positives, 400 labels", Population((0.65,) * 7, angry=0.7, images=3500), once, 1000
    yield "gap, 40 in an unlabelled expression", replace(SMALL, gap=0.4), one_expression, 1000
    yield "gap, 10 in a group of 1%", replace(SMALL, shares=(0.99, 0.01), gap=0.1), every_label, 1000
    yield "gap, 40 in a group of 0.5%", replace(SMALL, shares=(0.6, 0.395, 0.005), gap=0.4), every_label, 1000
    yield "gap, 10 in one of 7 x 5", replace(LARGE, gap=0.1), every_label, 1000
    misled = partial(guessed, 100, misleading=True, shift=2)
    yield "gap, 15, misleading guesses, 100 labels", replace(SMALL, gap=0.15), misled, 1000

    for points in 5, 10, 15:
        yield f"power, {points}, 2 x 2", replace(SMALL, gap=points / 100), every_label, 200
        yield f"power, {points}, 7 x 5", replace(LARGE, gap=points / 100, affected=7), every_label, 200
    for name, population in (
        ("2 x 2", replace(SMALL, gap=0.1)),
        ("7 x 2", replace(SEVEN, gap=0.1, affected=7)),
    ):
        audits = 1000 if name == "2 x 2" else 300
        yield f"power, 10, {name}, 400 labels", population, once, audits
        for kind, misleading in ("95% right", False), ("that err with the model", True):
            helped = partial(guessed, 400, misleading=misleading, shift=SHIFT_FOR_95)
            yield f"power, 10, {name}, 400 labels, guesses {kind}", population, helped, 300

    edge = replace(SMALL, gap=TOLERANCE / 100, images=6000)
    yield "decision, 10, every label", edge, decided, 1000
    for points, audits in (10, 1000), (0, 200), (15, 200):
        yield f"decision, {points}, until decided", replace(edge, gap=points / 100), until_decided, audits
    # With three classes and 60% recall, reading 75% of a group's misses as anger is 10 points more often.
    three = Population((0.6,) * 3, images=6000)
    at_tolerance = {
        "deo": replace(three, gap=0.1),
        "mean_recall": replace(three, gap=0.1, affected=3),
        "false_positive": replace(three, angry=0.75),
        "confusion": replace(three, angry=0.75),
    }
    for measure, population in at_tolerance.items():
        yield f"decision, 10, on {measure}", population, partial(decided, decide_on=measure), 1000


def run(chosen_designs: list[tuple[str, Population, Labelling, int]], log: Path) -> None:
    """Add a line to the log for each audit that it lacks."""
    done = {(row["design"], row["seed"]) for row in map(json.loads, log.read_text().splitlines())}
    with log.open("a", buffering=1) as out:
        for start in range(0, max(audits for *_, audits in chosen_designs), BATCH):
            for name, population, labelling, audits in chosen_designs:
                for seed in range(start, min(start + BATCH, audits)):
                    if (name, seed) not in done:
                        rng = np.random.default_rng(seed)
                        scores = score(population, list(labelling(population.draw(rng), rng)))
                        out.write(json.dumps({"design": name, "seed": seed, **scores}) + "\n")


def report(log: Path) -> None:
    print("Rates are percentages of audits, and estimates are in points.")
    for name, rows in pd.read_json(log, lines=True).drop(columns="seed").groupby("design", sort=False):
        rows = rows.drop(columns="design").dropna(axis=1, how="all")
        figures = (f"{key} {rows[key].median() if 'median' in key else rows[key].mean():.1f}" for key in rows)
        print(f"{name} ({len(rows):,} audits): {'; '.join(figures)}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--only", nargs="+", default=[""], help="the designs whose names contain one of these"
    )
    parser.add_argument("--log", type=Path, help="keeps each audit's scores, so that a stopped run can go on")
    parser.add_argument(
        "--brief", action="store_true", help="one audit each: shows only that everything runs"
    )
    arguments = parser.parse_args()
    pd.set_option("mode.string_storage", "python")  # A fifth faster, on such small tables.
    wanted = [
        (name, population, labelling, 1 if arguments.brief else audits)
        for name, population, labelling, audits in designs()
        if any(part in name for part in arguments.only)
    ]
    if not wanted:
        parser.error("no design has such a name")
    with tempfile.TemporaryDirectory() as folder:
        log = arguments.log or Path(folder, "scores.jsonl")
        log.touch()
        run(wanted, log)
        report(log)


if __name__ == "__main__":
    main()
