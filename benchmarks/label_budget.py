"""What a label budget buys: error on real faces, coverage and false alarms, power and speed."""

import argparse
import time
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.special import softmax

from fairfer_lib import choose_labels, estimate_deo, guess_groups
from fairfer_lib.stats.budget import detectable_gap
from fairfer_lib.stats.estimation import AVERAGE, CANNOT_TELL, Estimates
from fairfer_lib.stats.inputs import Options

BUDGETS = 100, 200, 400, 800
SIDES = "reference", "group"
FIVE_GROUPS = 0.4, 0.25, 0.15, 0.12, 0.08


@dataclass(frozen=True)
class Design:
    """A population, in which the last group's recall is lower by ``gap``, and how it is labelled."""

    guesses: str | None = "good"
    recalls: tuple[float, ...] = (0.85, 0.7)
    shares: tuple[float, ...] = (0.7, 0.3)
    gap: float = 0.0
    images: int = 3000
    subjects: int | None = None
    rounds: tuple[int, ...] = (200,)
    unsure: bool = False
    at_random: bool = False
    models: int = 1

    @property
    def truth(self) -> np.ndarray:
        return np.array(self.recalls)[:, None] - self.gap * (
            np.arange(len(self.shares)) == len(self.shares) - 1
        )

    def draw(self, rng: np.random.Generator) -> tuple[dict, np.ndarray]:
        """A test set as the arguments that the functions share, and its true groups."""
        n, n_expressions, n_groups = self.images, len(self.recalls), len(self.shares)
        people = np.arange(n)
        if self.subjects:
            # As in LFW, a few subjects have many images: the largest has about a twentieth of them.
            fame = np.arange(1, self.subjects + 1) ** -0.75
            people = rng.choice(self.subjects, n, p=fame / fame.sum())
        groups = rng.choice(n_groups, n, p=self.shares)[people]
        expressions = rng.integers(n_expressions, size=n)
        # A subject's images share one draw of luck half of the time, which leaves each recall as it was.
        luck = np.where(rng.random(n) < 0.5, rng.random(n)[people], rng.random(n))
        hits = [luck < self.truth[expressions, groups]]
        if self.models == 2:  # The second model has no gap.
            luck = np.where(rng.random(n) < 0.7, luck, rng.random(n))
            hits.append(luck < np.array(self.recalls)[expressions])
        predictions = pd.DataFrame(np.where(hits, expressions, (expressions + 1) % n_expressions).T)

        looks = groups
        if self.guesses == "useless":
            looks = rng.integers(n_groups, size=n)
        elif self.guesses in ("err with the model", "rarely err with the model"):
            often = 0.5 if self.guesses == "err with the model" else 0.1
            looks = np.where(~hits[0] & (rng.random(n) < often), 0, groups)
        signal = 6 if self.guesses == "rarely err with the model" else 2
        guesses = softmax(
            signal * (signal * np.eye(n_groups)[looks] + rng.normal(size=(n, n_groups))), axis=1
        )
        return {
            "expressions": expressions,
            "predictions": predictions,
            "guesses": guesses if self.guesses else None,
            "subjects": people if self.subjects else None,
        }, groups

    def estimates(self, rng: np.random.Generator) -> Estimates:
        test, groups = self.draw(rng)
        labelled = np.zeros(self.images, bool)
        for budget in self.rounds:
            labelled[
                rng.choice(self.images, budget, replace=False)
                if self.at_random
                else choose_labels(**test, budget=budget, labelled=labelled, seed=int(rng.integers(2**31)))
            ] = True
        if self.unsure:  # Evenly over hits and misses, so that the truth stands, but not over groups.
            groups = np.where(
                rng.random(self.images) < np.where(groups == 0, 0.1, 0.3), len(self.shares), groups
            )
        names = [*range(len(self.shares)), CANNOT_TELL]
        return Estimates.of(**test, groups=pd.Categorical.from_codes(np.where(labelled, groups, -1), names))


SEVEN_BY_FIVE = Design(recalls=(0.9, 0.8, 0.7, 0.65, 0.6, 0.5, 0.4), shares=FIVE_GROUPS, rounds=(700,))
DESIGNS = {
    "good guesses": Design(),
    "useless guesses": Design("useless"),
    "guesses err with the model": Design("err with the model"),
    "near-perfect guesses, wrong only on misses": Design("rarely err with the model"),
    "7 expressions, 5 groups, 700 labels": SEVEN_BY_FIVE,
    "7 by 5, 200 labels, erring guesses": replace(SEVEN_BY_FIVE, guesses="err with the model", rounds=(200,)),
    "repeated subjects, 800 labels": Design(subjects=1000, rounds=(800,)),
    "repeated subjects, all labelled": Design(
        None, subjects=300, images=1000, rounds=(1000,), at_random=True
    ),
    "40 labels": Design(rounds=(40,)),
    "a group of 4%": Design(shares=(0.96, 0.04)),
    "cannot tell": Design(unsure=True),
    "two rounds of 100": Design(rounds=(100, 100)),
    "a random sample, no guesses": Design(None, at_random=True),
    "two models": Design(models=2),
}


def calibration(design: Design, simulations: int) -> dict[str, float]:
    """Percentages. Coverage is of the rows as reported, with the reference chosen from the data."""
    rng, options = np.random.default_rng(0), Options()
    tally: dict[str, list] = {}
    for world in design, replace(design, gap=0.15):
        truth = np.vstack([world.truth, world.truth.mean(axis=0)])
        for _ in range(simulations):
            estimates = world.estimates(rng)
            for name, table in (
                ("gaps", estimates.gaps(options)),
                ("average", estimates.average_gaps(options)),
            ):
                low, high, reference, group = (table[key].to_numpy() for key in ("ci_low", "ci_high", *SIDES))
                row = table["expression"].to_numpy(int) if name == "gaps" else -1
                true, made = truth[row, reference.astype(int)] - truth[row, group.astype(int)], ~np.isnan(low)
                found = {
                    f"{name} cover{', real gap' * bool(world.gap)}": ((low <= true) & (true <= high))[made]
                }
                if not world.gap:
                    found[f"{name} false alarms"] = [table["significant"].any()]
                    found |= {"estimable": made} if name == "gaps" else {}
                elif design.models == 2:
                    paired = estimates.differences(table, options)
                    found["differences cover"] = ((paired["ci_low"] <= true) & (true <= paired["ci_high"]))[
                        made
                    ]
                for key, values in found.items():
                    tally.setdefault(key, []).extend(values)
    return {key: 100 * np.mean(values) for key, values in tally.items() if len(values)}


def power(design: Design, simulations: int) -> dict[str, float]:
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


def lfw_smile(data: Path) -> tuple[dict, np.ndarray]:
    from fairfer_lib.data.readers import read_dataset
    from fairfer_lib.models.embed import embed
    from fairfer_lib.models.spec import read_model_file

    model = read_model_file(data / "fer2013_resnet18.yml")
    test, probe = (embed(read_dataset(data / name), model) for name in ("lfw_smile", "utkface"))
    guesses = guess_groups(test.embeddings, probe.embeddings, probe.table["gender"])
    groups = test.table["gender"].to_numpy(object)
    print(
        f"Guesses are right for {guesses.attrs['accuracy']:.0%} of held-out probe faces "
        f"and {np.mean(guesses.idxmax(axis=1) == groups):.0%} of test faces"
    )
    return {
        "expressions": test.table["expression"].to_numpy(object),
        "predictions": np.where(test.table["prediction"] == "happiness", "smile", "no_smile"),
        "guesses": guesses,
        "subjects": test.table["subject"].to_numpy(object),
    }, groups


def real_faces(data: Path, draws: int) -> pd.DataFrame:
    """RMSE in points against the full-label gaps, female minus male, over both expressions."""
    from ppi_py import ppi_mean_pointestimate

    test, groups = lfw_smile(data)
    rng, n, female = np.random.default_rng(0), len(groups), (groups == "female").astype(float)
    cells = 2 * (test["expressions"] == "smile") + (test["expressions"] == test["predictions"])
    guess = test["guesses"]["female"].to_numpy()

    def gaps(women: np.ndarray, men: np.ndarray) -> np.ndarray:
        with np.errstate(invalid="ignore"):
            return women[1::2] / (women[::2] + women[1::2]) - men[1::2] / (men[::2] + men[1::2])

    def plain(rows: np.ndarray) -> np.ndarray:
        return gaps(*(np.bincount(cells[rows], each[rows], 4) for each in (female, 1 - female)))

    def ours(rows: np.ndarray, guesses: pd.DataFrame | None) -> np.ndarray:
        answers = pd.Categorical(pd.Series(groups[rows], rows).reindex(range(n)), ["female", "male"])
        table = estimate_deo(**test | {"guesses": guesses}, groups=answers)
        return (table["estimate"] * np.where(table["reference"] == "female", 1, -1)).to_numpy()

    def ppi(rows: np.ndarray) -> np.ndarray:
        """PPI++ for each cell's share of women, which is the most that it can be helped."""
        seen, shares = np.isin(np.arange(n), rows), []
        for cell in range(4):
            known, rest = (cells == cell) & seen, (cells == cell) & ~seen
            if known.sum() < 2 or not rest.any():
                shares.append(np.where(seen, female, guess)[cells == cell].mean())
            else:
                shares.append(ppi_mean_pointestimate(female[known], guess[known], guess[rest]).item())
        women = np.clip(shares, 0, 1) * np.bincount(cells)
        return gaps(women, np.bincount(cells) - women)

    def rmse(estimates: list[np.ndarray]) -> float:
        return 100 * np.sqrt(np.nanmean((np.array(estimates) - plain(np.arange(n))) ** 2))

    sizes = np.unique(np.geomspace(50, n - 1, 30).astype(int))
    curve = [rmse([plain(rng.permutation(n)[:size]) for _ in range(5 * draws)]) for size in sizes]
    results = {}
    for budget in BUDGETS:
        random = [rng.permutation(n)[:budget] for _ in range(5 * draws)]
        chosen = [choose_labels(**test, budget=budget, seed=seed) for seed in range(draws)]
        blind = [choose_labels(**test | {"guesses": None}, budget=budget, seed=seed) for seed in range(draws)]
        errors = {
            "random sample, deo": rmse([plain(rows) for rows in random]),
            "random sample, ppi-python": rmse([ppi(rows) for rows in random[:draws]]),
            "choose_labels, ppi-python": rmse([ppi(rows) for rows in chosen]),
            "choose_labels, estimate_deo, no guesses": rmse([ours(rows, None) for rows in blind]),
            "choose_labels, estimate_deo": (error := rmse([ours(rows, test["guesses"]) for rows in chosen])),
        }
        results[budget] = errors | {
            "ratio to random": error / errors["random sample, deo"],
            "worth in random labels": np.interp(-error, -np.minimum.accumulate(curve), sizes).round(-1),
        }
    alone = gaps(*(np.bincount(cells, each) for each in (guess, 1 - guess)))
    print(f"Gaps: {100 * plain(np.arange(n)).round(3)}. RMSE of the guesses alone: {rmse([alone]):.1f}")
    return pd.DataFrame(results)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, help="holds lfw_smile, utkface and fer2013_resnet18.yml")
    parser.add_argument("--brief", action="store_true", help="few repeats: shows only that everything runs")
    arguments = parser.parse_args()
    simulations, draws = (12, 5) if arguments.brief else (1000, 200)
    speed()
    if arguments.data:
        print(f"lfw_smile, {draws} draws", real_faces(arguments.data, draws).round(2).to_string(), sep="\n")
    else:
        print("Real faces were skipped: give --data DIR to measure the error on lfw_smile.")
    table = pd.DataFrame({name: calibration(design, simulations) for name, design in DESIGNS.items()}).T
    print(f"{simulations:,} simulations with no gap and as many with one of 15 points, in %")
    print(table.round(1).to_string(na_rep=""))
    designs = {"2 by 2, no guesses": Design(None), "2 by 2, good guesses": Design()}
    designs["7 by 5, no guesses"] = replace(SEVEN_BY_FIVE, guesses=None)
    forecasts = {name: power(design, simulations // 2) for name, design in designs.items()}
    print(pd.DataFrame(forecasts).T.round(1).to_string())


if __name__ == "__main__":
    main()
