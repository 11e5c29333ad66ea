"""Measure false alarms, power and coverage over simulated audits, in harder designs than the tests use.

Each design has 1,000 audits, at alpha 0.05 and with 199 shuffles. Unless it says otherwise, the model is
fair, the embedding shows the group, groups are drawn at random, and there are seven expressions, 700 test and
600 probe images. The designs about spread have subjects with three images on average, and groups of 30 to 300
images, or five times as many for DEO. Coverage is given where there is one fixed pair.
"""

import argparse
import warnings
from collections.abc import Callable, Iterator
from functools import partial

import numpy as np
import pandas as pd
from designs import World, deo_inputs, dia_inputs

from fairfer_lib import Audit, deo, dia

SHUFFLES = 199
Experiment = Callable[[np.random.Generator, int], pd.DataFrame]


def plain(world: World, rng: np.random.Generator, seed: int) -> pd.DataFrame:
    (z, test), (z_probe, probe) = world.draw(rng)
    subjects = {"test_subjects": test.get("subject"), "probe_subjects": probe.get("subject")}
    return dia(z, test["expression"], z_probe, probe["group"], **subjects, n_permutations=SHUFFLES, seed=seed)


def controlled(controls: str, world: World, rng: np.random.Generator, seed: int) -> pd.DataFrame:
    """Every pair is tested, so this bounds an audit's alarms, whose controls keep plain DiA's pairs."""
    return Audit(*world.draw(rng), n_permutations=SHUFFLES, seed=seed).dia(*controls.split())


def uneven(
    name: str, sizes: list[int], spreads: list[float], rng: np.random.Generator, seed: int
) -> pd.DataFrame:
    measure, make, scale = {"DiA": (dia, dia_inputs, 1), "DEO": (deo, deo_inputs, 5)}[name]
    inputs = make(rng, np.multiply(sizes, scale), spreads=spreads, repeats=3)
    return measure(**inputs, n_permutations=SHUFFLES, seed=seed)


def nulls() -> Iterator[tuple[str, Experiment]]:
    worlds = {f"{count} groups": World(count) for count in (2, 3, 4, 5)} | {
        "70 test and 3,000 probe images": World(test=70, probe=3000),
        "7,000 test and 60 probe images": World(3, test=7000, probe=60),
        "420 and 900, as for other encoders and crops": World(4, test=420, probe=900),
        "a probe group of 2%": World(3, probe_shares=(0.6, 0.38, 0.02)),
        "repeated subjects": World(3, repeats=4),
        "three copies of each image": World(test=280, probe=200, copies=3),
    }
    for name, world in worlds.items():
        yield f"DiA, {name}", partial(plain, world)
    for measure in "DiA", "DEO":
        for name, sizes, spreads in (
            ("two groups, the small one most spread", [40, 300], [1, 0.3]),
            ("two groups, the large one most spread", [40, 300], [0.3, 1]),
            ("four groups, the smallest most spread", [30, 60, 120, 240], [1, 0.7, 0.5, 0.3]),
        ):
            yield f"{measure}, {name}", partial(uneven, measure, sizes, spreads)
    skewed = {"groups": 3, "test_shares": (0.7, 0.2, 0.1), "repeats": 2}
    for controls, name, world in (
        *(("balanced", f"{n} of 200", World(test=400, expressions=2, minority=n)) for n in (1, 2, 5)),
        ("balanced", "a skewed test set, subjects", World(**skewed)),
        ("common_mix", "a skewed probe", World(probe_tie=0.4)),
        ("common_mix", "5 groups, small cells, subjects", World(5, probe=250, probe_tie=0.4, repeats=2)),
        ("neutral_only", "a skewed probe, small cells", World(3, probe=200, probe_tie=0.4)),
        ("centred", "one group more varied, copies", World(3, spread=1.5, copies=2)),
        ("balanced common_mix", "both sets skewed, subjects", World(**skewed, probe_tie=0.4)),
    ):
        yield f"{controls}, {name}", partial(controlled, controls, world)


def repeated(experiment: Experiment, audits: int) -> pd.DataFrame:
    rng = np.random.default_rng(1)
    return pd.concat({seed: experiment(rng, seed) for seed in range(audits)}, names=["audit", "row"])


def rates(rows: pd.DataFrame, audits: int) -> str:
    alarms = (rows[["p_corrected", "p_paper"]] <= 0.05).groupby("audit").any().sum() / audits
    return f"{alarms['p_corrected']:.1%} | {alarms['p_paper']:.1%}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--brief", action="store_true", help="few audits: shows only that everything runs")
    parser.add_argument("--only", default="", help="the designs whose names contain this")
    arguments = parser.parse_args()
    audits = 10 if arguments.brief else 1000
    warnings.filterwarnings("ignore", ".*exact copies")
    print("| Design | Corrected | Paper's rule | Coverage |")
    for name, experiment in nulls():
        if arguments.only in name:
            rows = repeated(experiment, audits)
            # With more than two groups the pair is chosen from the data, and its interval makes no promise.
            one_pair = len({*rows["reference"], *rows["group"]}) == 2
            coverage = f"{(rows['ci_low'].dropna() <= 0).mean():.1%}" if one_pair else ""
            coverage = coverage if rows["estimate"].count() else "not estimable"
            print(f"| {name} | {rates(rows, audits)} | {coverage} |", flush=True)
    for bias in (0.2, 0.4, 0.6, 0.8) if arguments.only in "power" else ():
        rows = repeated(partial(plain, World(bias=bias)), audits)
        found = rows[(rows["expression"] == "happiness") & (rows["reference"] == "a")]
        print(f"| power at a bias of {bias} | {rates(found, audits)} |", flush=True)


if __name__ == "__main__":
    main()
