"""How often an audit's conclusion and decision are wrong, and how often it finds a real gap."""

import argparse
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial

import numpy as np
import pandas as pd
from designs import GROUPS, NAMES, Population, asked, audited, looks

from fairfer_lib import Audit
from fairfer_lib.audit.conclusion import Conclusion

SMALL = Population()
LARGE = Population((0.9, 0.8, 0.7, 0.65, 0.6, 0.5, 0.4), (0.4, 0.25, 0.15, 0.12, 0.08), images=3500)
TOLERANCE = 10
Labelling = Callable[[pd.DataFrame, np.random.Generator], Iterator[Conclusion]]


def answer(audit: Audit) -> Conclusion:
    return audit.result.conclusions[0]


def every_label(table: pd.DataFrame, _: np.random.Generator, **options: float) -> Iterator[Conclusion]:
    yield answer(audited(table, **options))


def chosen(budgets: list[int], table: pd.DataFrame, rng: np.random.Generator) -> Iterator[Conclusion]:
    rounds = np.zeros(len(table), int)
    for budget in budgets:
        yield answer(audited(table, rounds := asked(table, rounds, budget, rng.integers(2**31))))


def until_decided(table: pd.DataFrame, rng: np.random.Generator) -> Iterator[Conclusion]:
    """400 labels, and then what the audit advises. Where it says that the set is too small, all the rest."""
    rounds, budget = np.zeros(len(table), int), 400
    while not rounds.all():
        rounds = asked(table, rounds, budget, rng.integers(2**31))
        yield (found := answer(audited(table, rounds, tolerance=TOLERANCE)))
        if found.decision != "undecided":
            return
        budget = found.labels_needed or len(table)


def non_random(table: pd.DataFrame, rng: np.random.Generator) -> Iterator[Conclusion]:
    """Every miss, and 12% of one group's hits and 6% of the other's."""
    chance = np.where(
        table["expression"] != table["prediction"], 1, np.where(table["group"] == "a", 0.12, 0.06)
    )
    yield answer(audited(table.assign(answer=table["answer"].where(rng.random(len(table)) < chance))))


def one_expression(table: pd.DataFrame, _: np.random.Generator) -> Iterator[Conclusion]:
    yield answer(audited(table.assign(answer=table["answer"].mask(table["expression"] == NAMES[0]))))


def misled(table: pd.DataFrame, rng: np.random.Generator) -> Iterator[Conclusion]:
    """100 chosen labels, with a probe whose guesses take half of the misses for the first group."""
    probe = replace(SMALL, images=300).draw(rng)
    labels = table["answer"].where(asked(table, np.zeros(len(table), int), 100, rng.integers(2**31)) > 0)
    test = looks(table, rng, misleading=True), table.drop(columns="answer").assign(group=labels)
    yield answer(Audit(test, (looks(probe, rng), probe[["group"]]), random_labels=True))


def largest_true_gap(population: Population, found: Conclusion) -> float:
    """Among all that the conclusion does not name as left out."""
    rates = found.pairs[["measure", "expression"]].drop_duplicates().to_numpy()
    gaps = [0.0]
    for measure, name in rates:
        if not found.left_out_expressions or (measure == "deo" and name not in found.left_out_expressions):
            truth = population.truth(measure, name)
            gaps.append(np.ptp([truth[group] for group in truth if group not in found.left_out_groups]))
    return max(gaps)


def score(population: Population, seen: list[Conclusion]) -> dict[str, float]:
    """A user who labels in rounds reads every look, so a mistake in any of them counts."""

    def covers(found: Conclusion) -> bool:
        top = found.measured.iloc[0]
        truth = population.truth(top["measure"], top["expression"])
        return not np.isfinite(top["estimate"]) or (
            top["simultaneous_low"]
            <= truth[top["reference"]] - truth[top["group"]]
            <= top["simultaneous_high"]
        )

    measured, last = [each for each in seen if each.status != "not measured"], seen[-1]
    scores = {
        "measured": len(measured) == len(seen),
        "confirmed": any(each.status == "confirmed" for each in seen),
        "headline covered": all(map(covers, measured)),
        "bound held": all(each.largest_possible >= largest_true_gap(population, each) for each in measured),
    }
    if population.angry:
        scores["false positives confirmed"] = (
            len(last.confirmed.query("measure == 'false_positive' and expression == 'anger'")) > 0
        )
    if population.gap and population.affected == 1:
        gap = last.pairs[last.pairs["measure"] == "deo"].set_index(["expression", "reference", "group"])[
            "estimate"
        ]
        scores["mean estimate"] = gap.get((NAMES[0], "a", GROUPS[len(population.shares) - 1]), np.nan)
    if last.decision:
        scores |= {"pass": last.decision == "pass", "fail": last.decision == "fail"}
    return {name: 100 * value for name, value in scores.items()} | {
        "median bound": 100 * (last.largest_possible or np.nan),
        "median labels": last.counts.labels,
        "median rounds": len(seen),
    }


def designs() -> Iterator[tuple[str, Population, Labelling, int]]:
    once = partial(chosen, [400])
    yield "fair, 2 x 2", SMALL, every_label, 1000
    yield "fair, 7 x 5", LARGE, every_label, 1000
    yield "fair, unequal mixes, 400 labels", replace(LARGE, shares=(0.8, 0.2), skewed=True), once, 1000
    yield "fair, repeated subjects", replace(SMALL, subjects=300, images=1000), every_label, 1000
    yield "fair, five rounds of 200", SMALL, partial(chosen, [200] * 5), 1000
    yield "fair, labels at hand", SMALL, non_random, 1000
    yield "fair, uneven cannot tell", Population((0.7875,) * 2, hard=(0.1, 0.7)), every_label, 1000
    yield "gap, false positives, 400 labels", Population((0.65,) * 7, angry=0.7, images=3500), once, 300
    yield "gap, 40 in an unlabelled expression", replace(SMALL, gap=0.4), one_expression, 300
    yield "gap, 10 in a group of 1%", replace(SMALL, shares=(0.99, 0.01), gap=0.1), every_label, 300
    yield "gap, 40 in a group of 0.5%", replace(SMALL, shares=(0.6, 0.395, 0.005), gap=0.4), every_label, 300
    yield "gap, 10 in one of 7 x 5", replace(LARGE, gap=0.1), every_label, 300
    yield "gap, 15, misleading guesses, 100 labels", replace(SMALL, gap=0.15), misled, 500
    for points in 5, 10, 15:
        yield f"power, {points}, 2 x 2", replace(SMALL, gap=points / 100), every_label, 200
        yield f"power, {points}, 2 x 2, 400 labels", replace(SMALL, gap=points / 100), once, 200
        yield f"power, {points}, 7 x 5", replace(LARGE, gap=points / 100, affected=7), every_label, 200
    edge = replace(SMALL, gap=TOLERANCE / 100, images=6000)
    yield "decision, 10, every label", edge, partial(every_label, tolerance=TOLERANCE), 1000
    for points, audits in (10, 1000), (0, 200), (15, 200):
        yield f"decision, {points}, until decided", replace(edge, gap=points / 100), until_decided, audits


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--only", nargs="+", default=[""], help="the designs whose names contain one of these"
    )
    parser.add_argument(
        "--brief", action="store_true", help="one audit each: shows only that everything runs"
    )
    arguments = parser.parse_args()
    print("Rates are percentages of audits, and bounds are in points.")
    for name, population, labelling, audits in designs():
        if any(part in name for part in arguments.only):
            draws = map(np.random.default_rng, range(1 if arguments.brief else audits))
            rows = pd.DataFrame(
                score(population, list(labelling(population.draw(rng), rng))) for rng in draws
            )
            figures = (
                f"{key} {rows[key].median() if 'median' in key else rows[key].mean():.1f}" for key in rows
            )
            print(f"{name} ({len(rows):,} audits): {'; '.join(figures)}", flush=True)


if __name__ == "__main__":
    main()
