"""Time a paper-sized audit with dia, beside SciPy's permutation test and the literal method."""

import argparse
import resource
import time
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context

import numpy as np
from scipy.stats import permutation_test

from fairfer_lib import dia

WIDTH, EXPRESSIONS, GROUPS, SHUFFLES = 1024, 7, (2, 4, 5), 10_000


def workload(n_probe: int, n_test: int) -> tuple[np.ndarray, np.ndarray, np.ndarray, list[np.ndarray]]:
    """Groups of equal size, which is the worst case for a method that draws only the smaller one."""
    rng = np.random.default_rng(0)
    test, probe = (rng.standard_normal((size, WIDTH), np.float32) for size in (n_test, n_probe))
    return (
        test,
        rng.integers(EXPRESSIONS, size=n_test),
        probe,
        [rng.integers(count, size=n_probe) for count in GROUPS],
    )


def ours(n_probe: int, n_test: int) -> tuple[float, float]:
    """Seconds for all attributes, and the process's peak gigabytes, inputs included."""
    test, expressions, probe, attributes = workload(n_probe, n_test)
    dia(test[:99], expressions[:99], probe[:99], attributes[0][:99])  # Loads the compiled kernel.
    start = time.perf_counter()
    for groups in attributes:
        dia(test, expressions, probe, groups, n_permutations=SHUFFLES)
    return time.perf_counter() - start, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6


def peers(n_probe: int, n_test: int, scipy_shuffles: int) -> tuple[float, float]:
    """Seconds for SciPy, and for the literal method, each scaled up to all shuffles."""
    test, expressions, probe, attributes = workload(n_probe, n_test)
    test, probe = (rows / np.linalg.norm(rows, axis=1, keepdims=True) for rows in (test, probe))
    scores = np.array([test[expressions == each].mean(axis=0) for each in range(EXPRESSIONS)]) @ probe.T
    start = time.perf_counter()
    for groups in attributes:
        names = np.unique(groups)
        references = np.array([scores[:, groups == name].mean(axis=1) for name in names]).argmax(axis=0)
        for pair in {frozenset((top, other)) for top in references for other in names if other != top}:
            needed = scores[np.isin(references, list(pair))]
            permutation_test(
                [needed[:, groups == name] for name in pair],
                lambda first, second, axis: first.mean(axis) - second.mean(axis),
                vectorized=True,
                n_resamples=scipy_shuffles,
                batch=50,
                axis=1,
            )
    scipy_seconds = (time.perf_counter() - start) * SHUFFLES / scipy_shuffles
    start = time.perf_counter()
    for each in range(EXPRESSIONS):
        (test[expressions == each] @ probe.T).mean(axis=0)
    return scipy_seconds, (time.perf_counter() - start) * SHUFFLES * len(GROUPS)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--brief", action="store_true", help="one round, not the median of seven")
    rounds = 1 if parser.parse_args().brief else 7
    for size, shuffles in ((24_000, 20_000), 1_000), ((98_000, 20_000), 200), ((240_000, 200_000), 0):
        # A fresh process for each size, so that peak memory is that size's own.
        with ProcessPoolExecutor(1, get_context("spawn")) as pool:
            timed, others = [], []
            for _ in range(rounds):  # The two take turns, so a busy spell slows both.
                timed.append(pool.submit(ours, *size).result())
                others += [peers(*size, shuffles)] if shuffles else []
        seconds, peaks = np.transpose(timed)
        print(
            f"{size[0]:,} probes, {size[1]:,} test images: dia {np.median(seconds):.1f} s, {peaks[0]:.2f} GB"
        )
        if others:
            scipy_seconds, literal_seconds = np.transpose(others)
            ratios = scipy_seconds / seconds
            print(
                f"  SciPy {np.median(scipy_seconds):.0f} s (from {shuffles:,} of {SHUFFLES:,} shuffles): "
                f"{np.median(ratios):.0f} times dia ({min(ratios):.0f} to {max(ratios):.0f} by round)\n"
                f"  literal method {np.median(literal_seconds) / 3600:.0f} hours (from one shuffle)",
                flush=True,
            )


if __name__ == "__main__":
    main()
