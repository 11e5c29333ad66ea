"""Made-up audits whose truth is known, for measuring false alarms, power and coverage."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import softmax

from fairfer_lib import choose_labels
from fairfer_lib._utils.missing import CANNOT_TELL
from fairfer_lib.stats.estimation import Estimates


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


@dataclass(frozen=True)
class World:
    """Embeddings that show the expression and the group. The groups are alike but for what is asked here.

    ``test_shares`` and ``minority`` (images of the last group in each expression) skew the test set.
    ``probe_tie`` makes group 0 show expression 0 more often in the probe, and ``spread`` makes its faces
    more varied. Only ``bias`` is bias: it moves all of group 0 towards expression 0.
    """

    groups: int = 2
    test: int = 700
    probe: int = 600
    expressions: int = 7
    repeats: float = 1
    copies: int = 1
    test_shares: tuple[float, ...] | None = None
    probe_shares: tuple[float, ...] | None = None
    minority: int | None = None
    probe_tie: float = 0
    spread: float = 1
    bias: float = 0

    def draw(self, rng: np.random.Generator) -> list[tuple[np.ndarray, dict[str, np.ndarray]]]:
        """A test set and a probe, as ``Audit`` takes them."""
        return [self._faces(rng, self.test, True), self._faces(rng, self.probe, False)]

    def _faces(self, rng: np.random.Generator, size: int, is_test: bool) -> tuple[np.ndarray, dict]:
        people, axes = _people(size, self.repeats, rng), np.eye(16)
        group = rng.choice(self.groups, size, p=self.test_shares if is_test else self.probe_shares)[people]
        shown = rng.integers(self.expressions, size=size)
        if not is_test:
            shown[(group == 0) & (rng.random(size) < self.probe_tie)] = 0
        elif self.minority:
            shown = np.arange(size) % self.expressions
            group = (np.arange(size) < self.minority * self.expressions).astype(int)
        noise = (rng.normal(size=(size, 16))[people] + rng.normal(size=(size, 16))) / np.sqrt(2)
        noise[group == 0] *= 1 if is_test else self.spread
        embeddings = 2.2 * axes[shown] + 1.7 * axes[7 + group] + 2 * axes[-1] + noise
        embeddings[group == 0, 0] += self.bias
        names = np.array(["happiness", "neutral", "anger", "disgust", "fear", "sadness", "surprise"])
        said = embeddings[:, : self.expressions].argmax(axis=1)
        labels = {"expression": names[shown], "prediction": names[said], "group": np.array([*"abcde"])[group]}
        labels |= {"subject": people} if self.repeats > 1 else {}
        rows = np.arange(size).repeat(self.copies)
        return embeddings[rows], {name: column[rows] for name, column in labels.items()}


@dataclass(frozen=True)
class Labelling:
    """A population, in which the last group's recall is lower by ``gap``, and how it is labelled."""

    guesses: str | None = "good"
    recalls: tuple[float, ...] = (0.85, 0.7)
    shares: tuple[float, ...] = (0.7, 0.3)
    gap: float = 0.0
    images: int = 3000
    subjects: int | None = None
    rounds: tuple[int, ...] = (200,)
    skewed: bool = False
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
        if self.skewed:  # The last group shows the first expression far more often than the others do.
            expressions[(groups == n_groups - 1) & (rng.random(n) < 0.6)] = 0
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
        # A classifier that mistakes a subject does so in all of their images.
        noise = rng.normal(size=(n, n_groups))[people]
        guesses = softmax(signal * (signal * np.eye(n_groups)[looks] + noise), axis=1)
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
