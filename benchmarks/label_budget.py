"""What a label budget buys: error on real faces, coverage and false alarms, power and speed."""

import argparse
import time
from collections import defaultdict
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
from designs import Labelling

from fairfer_lib import Audit, choose_labels, deo, estimate_deo, guess_groups
from fairfer_lib.stats.agreement import towards
from fairfer_lib.stats.budget import detectable_gap
from fairfer_lib.stats.estimation import AVERAGE
from fairfer_lib.stats.inputs import Options

BUDGETS = 100, 200, 400, 800
GAP = 0.15
KEPT = "ci_low", "ci_high", "reference", "group"
FIVE_GROUPS = 0.4, 0.25, 0.15, 0.12, 0.08


SEVEN_BY_FIVE = Labelling(recalls=(0.9, 0.8, 0.7, 0.65, 0.6, 0.5, 0.4), shares=FIVE_GROUPS, rounds=(700,))
DESIGNS = {
    "good guesses": Labelling(),
    "useless guesses": Labelling("useless"),
    "guesses err with the model": Labelling("err with the model"),
    "near-perfect guesses, wrong only on misses": Labelling("rarely err with the model"),
    "7 expressions, 5 groups, 700 labels": SEVEN_BY_FIVE,
    "7 by 5, 200 labels, erring guesses": replace(SEVEN_BY_FIVE, guesses="err with the model", rounds=(200,)),
    "repeated subjects, 800 labels": Labelling(subjects=1000, rounds=(800,)),
    "repeated subjects, all labelled": Labelling(
        None, subjects=300, images=1000, rounds=(1000,), at_random=True
    ),
    "40 labels": Labelling(rounds=(40,)),
    "a group of 4%": Labelling(shares=(0.96, 0.04)),
    "few misses, and a skewed mix": Labelling("err with the model", recalls=(0.97, 0.9), skewed=True),
    "cannot tell": Labelling(unsure=True),
    "two rounds of 100": Labelling(rounds=(100, 100)),
    "a random sample, no guesses": Labelling(None, at_random=True),
    "two models": Labelling(models=2),
}


def calibration(design: Labelling, simulations: int) -> dict[str, float]:
    """Percentages. Coverage is of the rows as reported, with the reference chosen from the data."""
    rng, options, last = np.random.default_rng(0), Options(), len(design.shares) - 1
    tally = defaultdict(list)
    for world in design, replace(design, gap=GAP):
        truth = np.vstack([world.truth, world.truth.mean(axis=0)])
        for _ in range(simulations):
            estimates = world.estimates(rng)
            tables = {"each": estimates.gaps(options), "mean": estimates.average_gaps(options)}
            for name, table in tables.items():
                low, high, reference, group = (table[key].to_numpy(float) for key in KEPT)
                row = table["expression"].to_numpy(int) if name == "each" else -1
                true, made = truth[row, reference.astype(int)] - truth[row, group.astype(int)], ~np.isnan(low)
                # With a real gap only its own rows count, or the others would hide a failure there.
                counted = made & (true != 0) if world.gap else made
                covered = (low <= true) & (true <= high)
                tally[f"{name}: cover {world.gap:.0%}"].extend(covered[counted])
                if not world.gap:
                    tally[f"{name}: alarms"].append(table["significant"].any())
                elif design.models == 2:
                    paired = estimates.differences(table, options)
                    covered = (paired["ci_low"] <= true) & (true <= paired["ci_high"])
                    tally["paired: cover"].extend(covered[counted])
            if world.gap:
                recalls = estimates.recalls
                tally["estimable"].extend(both := recalls.estimable[:, [0, last]].all(axis=1))
                tally["mean estimate"].extend(recalls.estimate[0][both][:, [0, last]] @ [1, -1])
    return {key: 100 * np.mean(values) for key, values in tally.items() if values}


def power(design: Labelling, simulations: int) -> dict[str, float]:
    """How often the gap that ``detectable_gap`` names for the last group's average recall is found."""
    rng = np.random.default_rng(0)
    test, groups = design.draw(rng)
    test["guesses"] = groups
    table = detectable_gap(**test, budget=sum(design.rounds))
    gap = table.loc[table["expression"] == AVERAGE, "gap"].iloc[-1]
    # The forecast is for a given overall recall, which the other groups must make up.
    world = replace(design, gap=gap, recalls=tuple(np.array(design.recalls) + gap * design.shares[-1]))
    found = [world.estimates(rng).average_gaps(Options())["significant"].any() for _ in range(simulations)]
    return {"detectable gap, points": 100 * gap, "found, %": 100 * np.mean(found)}


def speed() -> None:
    rng = np.random.default_rng(0)
    design = replace(SEVEN_BY_FIVE, images=100_000, subjects=30_000)
    test, groups = design.draw(rng)
    test["predictions"] = test["predictions"][0]
    for budget in 1000, 50_000:
        start = time.process_time()
        rows = choose_labels(**test, budget=budget)
        estimate_deo(**test, groups=pd.Series(groups[rows], rows).reindex(range(design.images)))
        print(f"choose {budget:,} of 100,000 images and estimate: {time.process_time() - start:.1f} s of CPU")
    embeddings, probe = (rng.standard_normal((size, 512), np.float32) for size in (4000, 6000))
    start = time.process_time()
    for count in 2, 4, 5:
        guess_groups(embeddings, probe, rng.integers(count, size=len(probe)))
    print(f"guess three attributes from a probe of 6,000 by 512: {time.process_time() - start:.1f} s of CPU")


def lfw_smile(data: Path, model: str) -> tuple[dict, np.ndarray]:
    smiles = {"happy": "smile", "otherwise": "no_smile"}
    audit = Audit(*(data / name for name in ("lfw_smile", "utkface", model)), predictions=smiles)
    test, (probe,) = audit.test, audit.probes.values()
    guesses = guess_groups(test.embeddings, probe.embeddings, probe.table["gender"])
    groups = test.table["gender"].to_numpy(object)
    print(
        f"Guesses are right for {guesses.attrs['accuracy']:.0%} of held-out probe faces "
        f"and {np.mean(guesses.idxmax(axis=1) == groups):.0%} of test faces"
    )
    return {
        "expressions": test.table["expression"].to_numpy(object),
        "predictions": test.table["prediction"].to_numpy(object),
        "guesses": guesses,
        "subjects": test.table["subject"].to_numpy(object),
    }, groups


def real_faces(data: Path, model: str, draws: int) -> pd.DataFrame:
    """RMSE in points against the full-label gaps, female minus male, over both expressions."""
    from ppi_py import ppi_mean_pointestimate

    test, groups = lfw_smile(data, model)
    rng, n, female = np.random.default_rng(0), len(groups), (groups == "female").astype(float)
    cells = 2 * (test["expressions"] == "smile") + (test["expressions"] == test["predictions"])
    guess = test["guesses"]["female"].to_numpy()

    def gaps(women: np.ndarray, men: np.ndarray) -> np.ndarray:
        with np.errstate(invalid="ignore"):
            return women[1::2] / (women[::2] + women[1::2]) - men[1::2] / (men[::2] + men[1::2])

    def plain(rows: np.ndarray) -> np.ndarray:
        return gaps(*(np.bincount(cells[rows], each[rows], 4) for each in (female, 1 - female)))

    def ours(rows: np.ndarray, guesses: pd.DataFrame | None) -> np.ndarray:
        """The estimates, and the two ends of their intervals."""
        answers = pd.Categorical(pd.Series(groups[rows], rows).reindex(range(n)), ["female", "male"])
        table = towards(estimate_deo(**test | {"guesses": guesses}, groups=answers), "female")
        return table[["gap", "ci_low", "ci_high"]].to_numpy().T

    def ppi(rows: np.ndarray) -> np.ndarray:
        """PPI++ for the share of women among each cell's unlabelled images; the labelled ones are counted."""
        seen, women = np.isin(np.arange(n), rows), []
        for cell in range(4):
            known, rest = (cells == cell) & seen, (cells == cell) & ~seen
            guessed = guess[rest].sum()
            if known.sum() > 1 and rest.any():
                share = ppi_mean_pointestimate(female[known], guess[known], guess[rest]).item()
                guessed = np.clip(share, 0, 1) * rest.sum()
            women.append(female[known].sum() + guessed)
        return gaps(np.array(women), np.bincount(cells) - women)

    truth = plain(np.arange(n))

    def rmse(estimates: list[np.ndarray]) -> float:
        return 100 * np.sqrt(np.nanmean((np.array(estimates) - truth) ** 2))

    sizes = np.unique(np.geomspace(50, n - 1, 30).astype(int))
    curve = [rmse([plain(rng.permutation(n)[:size]) for _ in range(5 * draws)]) for size in sizes]
    results = {}
    for budget in BUDGETS:
        random = [rng.permutation(n)[:budget] for _ in range(5 * draws)]
        chosen = [choose_labels(**test, budget=budget, seed=seed) for seed in range(draws)]
        blind = [choose_labels(**test | {"guesses": None}, budget=budget, seed=seed) for seed in range(draws)]
        estimates, low, high = np.stack([ours(rows, test["guesses"]) for rows in chosen], axis=1)
        errors = {
            "random sample, deo": rmse([plain(rows) for rows in random]),
            "random sample, ppi-python": rmse([ppi(rows) for rows in random[:draws]]),
            "choose_labels, ppi-python": rmse([ppi(rows) for rows in chosen]),
            "choose_labels, estimate_deo, no guesses": rmse([ours(rows, None)[0] for rows in blind]),
            "choose_labels, estimate_deo": (error := rmse(list(estimates))),
        }
        results[budget] = errors | {
            "ratio to random": error / errors["random sample, deo"],
            "worth in random labels": np.interp(-error, -np.minimum.accumulate(curve), sizes).round(-1),
            "intervals that hold the full-label gap, %": 100 * np.mean((low <= truth) & (truth <= high)),
            "their half-width": 50 * np.nanmean(high - low),
            "not estimable, %": 100 * np.isnan(estimates).mean(),
        }
    alone = gaps(*(np.bincount(cells, each) for each in (guess, 1 - guess)))
    print(f"Gaps: {100 * truth.round(3)}. RMSE of the guesses alone: {rmse([alone]):.1f}")
    full = deo(test["expressions"], test["predictions"], groups, n_permutations=1)
    apart = np.abs(ours(np.arange(n), test["guesses"])[0] - towards(full, "female")["gap"]).max()
    print(f"With all {n:,} images labelled, the estimates differ from deo's by at most {apart:.1g}")
    return pd.DataFrame(results)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, help="holds lfw_smile, utkface and the model file")
    parser.add_argument("--model", default="fer2013_resnet18.yml", help="a model file in that folder")
    parser.add_argument("--only", choices=["faces", "simulations"])
    parser.add_argument("--brief", action="store_true", help="few repeats: shows only that everything runs")
    arguments = parser.parse_args()
    simulations, draws = (12, 5) if arguments.brief else (1000, 200)
    if not arguments.data:
        print("Real faces were skipped: give --data DIR to measure the error on lfw_smile.")
    elif arguments.only != "simulations":
        table = real_faces(arguments.data, arguments.model, draws)
        print(f"lfw_smile, {draws} draws", table.round(2).to_string(), sep="\n", flush=True)
    if arguments.only == "faces":
        return
    speed()
    print(f"{simulations:,} simulations with no gap and as many with one of {GAP:.0%}, in %")
    print("each: the gaps of single expressions; mean: the gaps in recall averaged over expressions")
    for name, design in DESIGNS.items():
        rates = calibration(design, simulations)
        print(f"{name}\n  " + "; ".join(f"{key} {rate:.1f}" for key, rate in rates.items()), flush=True)
    designs = {"2 by 2, no guesses": Labelling(None), "2 by 2, good guesses": Labelling()}
    designs["7 by 5, no guesses"] = replace(SEVEN_BY_FIVE, guesses=None)
    forecasts = {name: power(design, simulations // 2) for name, design in designs.items()}
    print(pd.DataFrame(forecasts).T.round(1).to_string())


if __name__ == "__main__":
    main()
