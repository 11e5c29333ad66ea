"""Made-up audits whose truth is known, for measuring false alarms, power and coverage."""

from collections.abc import Sequence
from typing import Any

import numpy as np


def _people(size: int, repeats: float, rng: np.random.Generator) -> np.ndarray:
    """A subject for each of ``size`` images: ``repeats`` images each on average, unevenly."""
    return np.repeat(np.arange(size), rng.geometric(1 / repeats, size))[:size]


def dia_inputs(
    rng: np.random.Generator,
    sizes: Sequence[int],
    *,
    spreads: Sequence[float] | None = None,
    repeats: float = 1,
    effect: float = 0,
    n_expressions: int = 7,
    n_test: int = 40,
    width: int = 24,
) -> dict[str, Any]:
    """Arguments for ``dia``. Group 0's true DiA on expression 0 is ``effect``, and every other is 0.

    Embeddings are built at unit length, with the slack in a coordinate that the other set does not use.
    Normalising them instead would shrink the mean of a group with more spread, and plant a real effect.
    """

    def embeddings(centre: np.ndarray, size: int, spread: float, slack: int) -> tuple[np.ndarray, np.ndarray]:
        people = _people(size, repeats, rng)
        noise = rng.uniform(-1, 1, (size, width))[people] + rng.uniform(-1, 1, (size, width))
        body = centre + noise * spread * 0.3 / np.sqrt(width)
        rest = np.zeros((size, 2))
        rest[:, slack] = np.sqrt(1 - (body**2).sum(axis=1))
        return np.hstack([body, rest]), people

    axes = np.eye(width) * 0.4
    spreads = [1] * len(sizes) if spreads is None else spreads
    tests = [embeddings(axes[expression], n_test, 1, 0) for expression in range(n_expressions)]
    probes = [
        embeddings(axes[0] * effect / 0.4**2 * (group == 0), size, spread / max(spreads), 1)
        for group, (size, spread) in enumerate(zip(sizes, spreads, strict=True))
    ]
    expressions, groups = np.repeat(range(n_expressions), n_test), np.repeat(range(len(sizes)), sizes)
    return {
        "test_embeddings": np.vstack([vectors for vectors, _ in tests]),
        "expressions": expressions,
        "probe_embeddings": np.vstack([vectors for vectors, _ in probes]),
        "groups": groups,
        "test_subjects": np.concatenate([people for _, people in tests]) + expressions * n_test,
        "probe_subjects": np.concatenate([people for _, people in probes]) + groups * max(sizes),
    }


def deo_inputs(
    rng: np.random.Generator,
    sizes: Sequence[int],
    *,
    spreads: Sequence[float] | None = None,
    repeats: float = 1,
    effect: float = 0,
    n_expressions: int = 7,
) -> dict[str, Any]:
    """Arguments for ``deo``. Group 0's true gap on expression 0 is ``effect``, and every other is 0.

    ``spreads``, from 0 to 1, is how often a subject's images in that group share one outcome.
    """
    groups = np.repeat(range(len(sizes)), sizes)
    subjects = np.concatenate([_people(size, repeats, rng) for size in sizes]) + groups * max(sizes)
    n_subjects, n_images = subjects.max() + 1, len(groups)
    usual = rng.integers(n_expressions, size=n_subjects)[subjects]
    expressions = np.where(rng.random(n_images) < 0.6, usual, rng.integers(n_expressions, size=n_images))
    shared = rng.random(n_images) < (0.5 if spreads is None else np.asarray(spreads)[groups])
    luck = np.where(shared, rng.random(n_subjects)[subjects], rng.random(n_images))
    rate = np.linspace(0.55, 0.85, n_expressions)[expressions] + effect * (groups == 0) * (expressions == 0)
    predictions = np.where(luck < rate, expressions, (expressions + 1) % n_expressions)
    return {"expressions": expressions, "predictions": predictions, "groups": groups, "subjects": subjects}
