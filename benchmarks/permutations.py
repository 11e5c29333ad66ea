"""Time a paper-sized audit with dia, beside SciPy's permutation test and the literal method.

dia gives both p-values and intervals for 24,000 probe and 20,000 test images, with seven expressions,
attributes of 2, 4 and 5 groups, embeddings of width 1,024 and 10,000 shuffles. The groups are equal or have
UTKFace's shares, with and without a true difference. Its time grows with the images times the groups,
whatever their shares. Memory is the whole process's peak, inputs included.

SciPy is permutation_test, vectorised and batched, given the scores, once for each pair of groups that is
needed. It gives only the paper's p-value, uses one core, and is extrapolated from 200 shuffles. The two take
turns, and a ratio is the median round's, with the lowest and highest. It depends on the processor's vector
instructions.
"""

import argparse
import itertools
import resource
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from multiprocessing import get_context

import numpy as np
from scipy.stats import permutation_test

from fairfer_lib import dia

WIDTH, EXPRESSIONS, SHUFFLES, SCIPY_SHUFFLES = 1024, 7, 10_000, 200
SHARES = {
    "equal groups": [[1] * 2, [1] * 4, [1] * 5],
    # Gender; race without "others"; ages 0-3, 4-19, 20-39, 40-69 and 70+.
    "UTKFace's shares": [[52, 48], [46, 21, 16, 18], [8, 11, 50, 25, 6]],
}
Workload = tuple[np.ndarray, np.ndarray, np.ndarray, list[np.ndarray]]


def workload(n_probe: int, n_test: int, shares: str, difference: float) -> Workload:
    """The first group of each attribute leans to the first expression, by ``difference`` deviations."""
    rng = np.random.default_rng(0)
    test, probe = (rng.standard_normal((size, WIDTH), np.float32) for size in (n_test, n_probe))
    expressions = rng.integers(EXPRESSIONS, size=n_test)
    attributes = [rng.choice(len(each), n_probe, p=np.divide(each, sum(each))) for each in SHARES[shares]]
    test[np.arange(n_test), expressions] += 3
    probe[:, 0] += difference * sum(groups == 0 for groups in attributes)
    dia(test[:99], expressions[:99], probe[:99], attributes[0][:99])  # Loads the compiled loops.
    return test, expressions, probe, attributes


def timed(work: Callable[[], object]) -> np.ndarray:
    """Seconds on the clock, and of processor time."""
    start = time.perf_counter(), time.process_time()
    work()
    return np.subtract((time.perf_counter(), time.process_time()), start)


def with_dia(test: np.ndarray, expressions: np.ndarray, probe: np.ndarray, attributes: list) -> int:
    """The number of attributes with a finding."""
    tables = [dia(test, expressions, probe, groups, n_permutations=SHUFFLES) for groups in attributes]
    return sum(table["significant"].any() for table in tables)


def with_scipy(scores: np.ndarray, attributes: list) -> None:
    for groups in attributes:
        names = np.unique(groups)
        references = np.array([scores[:, groups == name].mean(axis=1) for name in names]).argmax(axis=0)
        for pair in {frozenset((top, other)) for top in references for other in names if other != top}:
            needed = scores[np.isin(references, list(pair))]
            permutation_test(
                [needed[:, groups == name] for name in pair],
                lambda first, second, axis: first.mean(axis) - second.mean(axis),
                vectorized=True,
                n_resamples=SCIPY_SHUFFLES,
                batch=50,
                axis=1,
            )


def measure(n_probe: int, n_test: int, shares: str, difference: float, rounds: int) -> str:
    test, expressions, probe, attributes = data = workload(n_probe, n_test, shares, difference)
    found, peak = with_dia(*data), resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6
    title = f"{n_probe:,} probe images, {shares}, difference {difference} ({found} of 3 attributes found)"
    if not rounds:
        return f"{title}\n  dia {timed(partial(with_dia, *data))[0]:.2f} s, {peak:.2f} GB"
    test, probe = (rows / np.linalg.norm(rows, axis=1, keepdims=True) for rows in (test, probe))
    scores = np.array([test[expressions == each].mean(axis=0) for each in range(EXPRESSIONS)]) @ probe.T
    # The two take turns, so a busy spell slows both.
    turns = partial(with_dia, *data), partial(with_scipy, scores, attributes)
    ours, theirs = np.array([[timed(work) for work in turns] for _ in range(rounds)]).swapaxes(0, 1)
    theirs *= SHUFFLES / SCIPY_SHUFFLES
    clock, processor = (theirs / ours).T
    literal = timed(lambda: (test[::100] @ probe.T).mean(axis=0))[0] * 100 * SHUFFLES * len(attributes)
    return (
        f"{title}\n  dia {np.median(ours[:, 0]):.2f} s, {peak:.2f} GB; "
        f"SciPy {np.median(theirs[:, 0]):.0f} s: "
        f"{np.median(clock):.0f} times ({min(clock):.0f} to {max(clock):.0f} by round), "
        f"{np.median(processor):.0f} times in processor time; literal method {literal / 3600:.0f} hours"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--brief", action="store_true", help="one round on a small probe")
    cases = [(24_000, 20_000, *case, 3) for case in itertools.product(SHARES, (0, 0.2))]
    cases.append((240_000, 200_000, "equal groups", 0, 0))
    for case in [(2_400, 2_000, "equal groups", 0.2, 1)] if parser.parse_args().brief else cases:
        # A fresh process for each, so that peak memory is that case's own.
        with ProcessPoolExecutor(1, get_context("spawn")) as pool:
            print(pool.submit(measure, *case).result(), flush=True)


if __name__ == "__main__":
    main()
