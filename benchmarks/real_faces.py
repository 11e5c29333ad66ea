"""On real faces: what a few labels are worth, how wide paired intervals are, and how far out leads are.

The manual's figures are for the FER2013 ResNet-18, with UTKFace as the probe and 200 draws.

Paired intervals are against the mini-Xception and against the model itself, on resamples of lfw_smile and
omi. They are 0.99 to 1.00 times as wide as Tango's joined across the two groups. With lfw_smile's subjects,
which Tango's method ignores, the one for no_smile is 1.9 times as wide. The manual's coverage by subject is
from 1,000 resamples.

Leads are from 1,500 probe faces, with each group model at 112 px.
"""

import argparse
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.optimize import brentq

from fairfer_lib import Audit, choose_labels, estimate_deo, guess_groups
from fairfer_lib.audit.stats.agreement import along, towards

BUDGETS = 100, 200, 400, 800
POSITIVE = {"lfw_smile": ("smile", "no_smile"), "omi": ("happy", "not_happy")}
OMI_GROUPS = {
    "race": {"groups": {"white": [], "black": [], "asian": []}, "drop": ["other", "indian"]},
    "age": {"bins": ["0-19", "20-39", "40+"]},
}
PROBE_FACES = 1500
Z = 1.959964


def audit_of(data: Path, name: str, model: Path, probe: object = None, **options: object) -> Audit:
    classes = dict(zip(("happy", "otherwise"), POSITIVE[name], strict=True))
    return Audit(data / name, probe, model, predictions=classes, controls=False, **options)


def worth_of_labels(data: Path, model: Path, draws: int) -> pd.DataFrame:
    """RMSE in points against lfw_smile's two full-label gaps."""
    from ppi_py import ppi_mean_pointestimate

    audit = audit_of(data, "lfw_smile", model, data / "utkface")
    test, (probe,) = audit.test.table.astype("category"), audit.probes.values()
    guesses = guess_groups(audit.test.embeddings, probe.embeddings, probe.table["gender"])
    given = {
        "expressions": test["expression"],
        "predictions": test["prediction"],
        "subjects": test["subject"].cat.codes,
    }
    rng, n, female = np.random.default_rng(0), len(test), (test["gender"] == "female").to_numpy(float)
    cells = (2 * (test["expression"] == "smile") + (test["expression"] == test["prediction"])).to_numpy()
    guess = guesses["female"].to_numpy()

    def gaps(women: np.ndarray, men: np.ndarray) -> np.ndarray:
        with np.errstate(invalid="ignore"):
            return women[1::2] / (women[::2] + women[1::2]) - men[1::2] / (men[::2] + men[1::2])

    def counted(rows: np.ndarray) -> np.ndarray:
        return gaps(*(np.bincount(cells[rows], each[rows], 4) for each in (female, 1 - female)))

    def ours(rows: np.ndarray, guesses: pd.DataFrame | None) -> np.ndarray:
        table = estimate_deo(**given, groups=test["gender"].where(test.index.isin(rows)), guesses=guesses)
        return towards(table, "female")[["gap", "ci_low", "ci_high"]].to_numpy().T

    def ppi(rows: np.ndarray) -> np.ndarray:
        """PPI++ for the share of women among each cell's unlabelled images; the labelled ones are counted."""
        seen, women = np.isin(np.arange(n), rows), []
        for cell in range(4):
            known, rest = (cells == cell) & seen, (cells == cell) & ~seen
            share = (
                ppi_mean_pointestimate(female[known], guess[known], guess[rest]).item() if rest.any() else 0
            )
            women.append(female[known].sum() + np.clip(share, 0, 1) * rest.sum())
        return gaps(np.array(women), np.bincount(cells) - women)

    def rmse(estimates: list[np.ndarray]) -> float:
        return 100 * np.sqrt(np.nanmean((np.array(estimates) - counted(np.arange(n))) ** 2))

    def at_random(size: int) -> float:
        return rmse([counted(rng.permutation(n)[:size]) for _ in range(5 * draws)])

    sizes = np.unique(np.geomspace(50, n - 1, 30).astype(int))
    curve, results = np.minimum.accumulate([at_random(size) for size in sizes]), {}
    for budget in BUDGETS:
        chosen, blind = (
            [choose_labels(**given, budget=budget, guesses=each, seed=seed) for seed in range(draws)]
            for each in (guesses, None)
        )
        estimates, low, high = np.stack([ours(rows, guesses) for rows in chosen], axis=1)
        results[budget] = {
            "random sample, deo": (plain := at_random(budget)),
            "choose_labels, ppi-python": rmse([ppi(rows) for rows in chosen]),
            "choose_labels, estimate_deo, no guesses": rmse([ours(rows, None)[0] for rows in blind]),
            "choose_labels, estimate_deo": (error := rmse(list(estimates))),
            "its ratio to the random sample": error / plain,
            "random labels with the same error": np.interp(-error, -curve, sizes).round(-1),
            "half-width of its interval": 50 * np.nanmean(high - low),
        }
    print(f"Guesses are right for {np.mean((guess > 0.5) == female):.0%} of the test faces.")
    return pd.DataFrame(results)


def tango(change: pd.Series) -> np.ndarray:
    """How far Tango's score interval for a paired difference reaches below and above it."""
    n, gains, losses, mean = len(change), (change > 0).sum(), (change < 0).sum(), change.mean()

    def score(delta: float) -> float:
        b = (2 * n - gains + losses) * delta - gains - losses
        lost = (np.sqrt(b**2 + 8 * n * losses * delta * (1 - delta)) - b) / (4 * n)
        return abs(mean - delta) - Z * np.sqrt(max(2 * lost + delta * (1 - delta), 0) / n)

    return np.array([abs(brentq(score, mean + sign * 1e-9, sign * 0.999) - mean) for sign in (-1, 1)])


def paired(data: Path, models: list[Path], draws: int) -> Iterator[dict[str, object]]:
    """Each set is the population, and its subjects are drawn from it again. Tango's method ignores them."""
    for name, use_subjects in ("lfw_smile", False), ("lfw_smile", True), ("omi", False):
        first, second = (audit_of(data, name, model).test.table for model in models)
        table = first[["expression", "gender"]].assign(
            prediction_first=first["prediction"],
            prediction_other=second["prediction"],
            prediction_itself=first["prediction"],
        )
        people = list(table.groupby(first["subject"] if use_subjects else table.index).indices.values())

        def changes(rows: pd.DataFrame) -> pd.DataFrame:
            found = Audit(rows, attributes="gender").differences.query("measure == 'deo'")
            return (
                towards(found, "female")
                .drop_duplicates(["model", "expression"])
                .set_index(["model", "expression"])
            )

        whole = changes(table.assign(subject=first["subject"]) if use_subjects else table)
        rng, covered = np.random.default_rng(0), []
        for _ in range(draws):
            picked = [people[each] for each in rng.integers(len(people), size=len(people))]
            subjects = np.repeat([f"s{each}" for each in range(len(picked))], list(map(len, picked)))
            found = changes(
                table.take(np.concatenate(picked)).assign(subject=subjects).reset_index(drop=True)
            )
            covered.append(
                whole["gap"].between(*(found[end].reindex(whole.index) for end in ("ci_low", "ci_high")))
            )
        for (model, expression), row in whole.iterrows():
            own = table[table["expression"] == expression]
            change = (own[f"prediction_{model}"] == expression) * 1.0 - (
                own["prediction_first"] == expression
            )
            women, men = (tango(change[own["gender"] == group]) for group in ("female", "male"))
            yield {
                "set": name + ", by subject" * use_subjects,
                "against": model,
                "expression": expression,
                "width": 100 * (row["ci_high"] - row["ci_low"]),
                "over Tango's": (row["ci_high"] - row["ci_low"]) / np.hypot(women, men[::-1]).sum(),
                "covered, %": 100 * np.mean([each[model, expression] for each in covered]),
            }


def leads(data: Path, model: Path, group_models: list[Path]) -> Iterator[pd.DataFrame]:
    """Every lead and every confirmed gap, beside the other. The model's own guesses come first."""
    for name in POSITIVE:
        options = {"groups": OMI_GROUPS} if name == "omi" else {"attributes": "gender"}
        for guesser in None, *group_models:
            audit = audit_of(data, name, model, data / "utkface", group_model=guesser, **options)
            faces = np.random.default_rng(0).permutation(len(audit.probes["utkface"]))[:PROBE_FACES]
            audit = audit.with_rows(probes={"utkface": np.sort(faces)})
            guessed, true = audit.measure("guessed_deo"), audit.deo()
            found = audit.result.conclusions
            shown = pd.concat([each.leads for each in found]) if guesser else guessed[guessed["significant"]]
            confirmed = pd.concat([each.confirmed for each in found]).query("measure == 'deo'")
            rows = pd.concat([shown.assign(lead=True), confirmed.assign(lead=False)], ignore_index=True)
            rows = rows[["attribute", "expression", "reference", "group", "lead"]]
            rows = rows.drop_duplicates(list(rows)[:-1])
            guesses = guesser.stem if guesser else "own embeddings"
            yield rows.assign(
                set=name, guesses=guesses, guessed=100 * along(guessed, rows), true=100 * along(true, rows)
            )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True, help="holds lfw_smile, omi and utkface")
    parser.add_argument("--model", type=Path, required=True, help="a model of expressions")
    parser.add_argument("--other", type=Path, help="a second one, for the paired intervals")
    parser.add_argument("--group-model", type=Path, action="append", default=[], help="for the leads")
    parser.add_argument("--brief", action="store_true", help="few draws: shows only that everything runs")
    arguments = parser.parse_args()
    data, model, draws = arguments.data, arguments.model, 2 if arguments.brief else 200
    print(worth_of_labels(data, model, draws).round(2).to_string(), flush=True)
    if arguments.other:
        print(pd.DataFrame(paired(data, [model, arguments.other], draws)).round(2).to_string(), flush=True)
    if arguments.group_model:
        print(pd.concat(leads(data, model, arguments.group_model)).round(1).to_string(index=False))


if __name__ == "__main__":
    main()
