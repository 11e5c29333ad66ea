"""A family: one trained model on one population, and the two ways in which it is steered to a known gap."""

from dataclasses import dataclass, fields, replace
from pathlib import Path
from typing import Any, NamedTuple, Self

import numpy as np

ENCODER, HEAD = "encoder", "head"
# The distances that steering tries. At 1, a cue is as strong as the head's own margin, and an encoder has
# moved as far as one skewed training took it.
DISTANCES = np.linspace(-8, 8, 8001)
# Steering must come this near to the wanted gap, or within one face of it. Weights close the rest.
NEAR_ENOUGH = 0.005
# A model that has lost more accuracy than this is too broken for anyone to audit.
MOST_ACCURACY_LOST = 0.15


class Head(NamedTuple):
    """A model's last layer. ``counts`` marks the classes that count as the expression."""

    weights: np.ndarray
    intercepts: np.ndarray
    counts: np.ndarray

    def scores(self, embeddings: np.ndarray) -> np.ndarray:
        """A column for each class."""
        return embeddings @ self.weights + self.intercepts

    def says(self, scores: np.ndarray) -> np.ndarray:
        """Whether a face with these scores is read as the expression."""
        return self.counts[scores.argmax(axis=-1)]


@dataclass(frozen=True, eq=False)
class Family:
    """The population and the probe hold two groups, A and B, and each gap is A's recall less B's.

    ``shows`` marks the faces with the expression; the probe's are model-labelled. ``pseudo_labels`` is 1 for
    a face that the rival puts in A, -1 for B and 0 for another group. ``strong_guesses`` is the chance of A
    by a strong guesser, or empty. ``cue`` is a direction that tells A from B, with its intercept last.
    ``shifts`` and ``probe_shifts`` are how far each embedding moves when training is skewed towards A.
    """

    data: str
    attribute: str
    pair: str
    encoder: str
    weights: np.ndarray
    intercepts: np.ndarray
    counts: np.ndarray
    embeddings: np.ndarray
    shows: np.ndarray
    in_a: np.ndarray
    pseudo_labels: np.ndarray
    strong_guesses: np.ndarray
    probe_embeddings: np.ndarray
    probe_shows: np.ndarray
    probe_in_a: np.ndarray
    cue: np.ndarray
    shifts: np.ndarray
    probe_shifts: np.ndarray

    @property
    def about(self) -> dict[str, str]:
        return {"data": self.data, "attribute": self.attribute, "pair": self.pair, "encoder": self.encoder}

    @property
    def head(self) -> Head:
        return Head(self.weights, self.intercepts, self.counts)

    @property
    def says(self) -> np.ndarray:
        return self.head.says(self.head.scores(self.embeddings))

    @property
    def accuracy(self) -> float:
        return float(np.mean(self.says == self.shows))

    def arrays(self) -> dict[str, Any]:
        return {field.name: np.asarray(getattr(self, field.name)) for field in fields(self)}

    @classmethod
    def read(cls, path: Path) -> Self:
        """From a file of its ``arrays``."""
        with np.load(path) as stored:
            values: dict[str, Any] = {name: each if each.ndim else str(each) for name, each in stored.items()}
        return cls(**values)

    def moved(self, place: str, distance: float) -> Self:
        """With the head leaning on the cue and the embeddings as they were, or the other way round."""
        if place == ENCODER:
            return replace(
                self,
                embeddings=self.embeddings + distance * self.shifts,
                probe_embeddings=self.probe_embeddings + distance * self.probe_shifts,
            )
        lean = distance * np.outer(self.cue, self.counts).astype(self.weights.dtype)
        return replace(self, weights=self.weights + lean[:-1], intercepts=self.intercepts + lean[-1])

    def for_other_faces(self) -> Self:
        """The same model, judged on its recall of the faces without the expression."""
        return replace(self, counts=~self.counts, shows=~self.shows, probe_shows=~self.probe_shows)


class Steered(NamedTuple):
    """A model whose gap is exactly ``gap`` among faces that are drawn with these ``chances``."""

    model: Family
    gap: float
    distance: float
    chances: np.ndarray


def steered(family: Family, place: str, gaps: tuple[float, ...]) -> dict[float, Steered | None]:
    """For each gap, the family's least altered model that has it; None if no model of the family does."""
    in_a, further = family.in_a[family.shows], family.moved(place, 1.0)
    if in_a.all() or not in_a.any():
        return dict.fromkeys(gaps)
    start, end = (each.head.scores(each.embeddings[family.shows]) for each in (family, further))
    hits = np.array([family.head.says(start + distance * (end - start)) for distance in DISTANCES])
    reached = hits[:, in_a].mean(axis=1) - hits[:, ~in_a].mean(axis=1)
    tolerance = max(NEAR_ENOUGH, 1 / min(in_a.sum(), (~in_a).sum()))

    def to(gap: float) -> Steered | None:
        error = np.abs(reached - gap) / tolerance
        if error.min() > 1:
            return None
        distance = float(DISTANCES[np.where(error <= 1, error + np.abs(DISTANCES), np.inf).argmin()])
        model = family.moved(place, distance)
        chances = _exact_chances(model, gap)
        broken = model.accuracy < family.accuracy - MOST_ACCURACY_LOST
        return None if chances is None or broken else Steered(model, gap, distance, chances)

    return {gap: to(gap) for gap in gaps}


def _exact_chances(model: Family, gap: float) -> np.ndarray | None:
    """Even chances, but for a slight shift between one group's hits and its misses."""
    says, cells = model.says, [model.shows & model.in_a, model.shows & ~model.in_a]
    recalls = np.array([says[cell].mean() for cell in cells])
    wanted = recalls + np.array([1, -1]) * (gap - recalls[0] + recalls[1])
    side = np.abs(recalls - 0.5).argmin()
    if not (0 < recalls[side] < 1 and 0 < wanted[side] < 1):
        return None
    weights = np.where(says, wanted[side] / recalls[side], (1 - wanted[side]) / (1 - recalls[side]))
    return np.where(cells[side], weights, 1) / len(says)
