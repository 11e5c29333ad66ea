"""For each attribute: is there a gap, against whom, and how sure is that? Only labels can confirm one."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any

import pandas as pd

CONFIRMED, NO_GAP, NOT_MEASURED = "confirmed", "no gap found", "not measured"
PASS, FAIL, UNDECIDED = "pass", "fail", "undecided"
# Without a tolerance, the advice is for this one, in points.
USUAL_TOLERANCE = 10

_IN_JSON = {
    "measure": "measure",
    "expression": "expression",
    "group": "worse_off",
    "reference": "than",
    "estimate": "estimate",
    "simultaneous_low": "low",
    "simultaneous_high": "high",
}


@dataclass(frozen=True)
class Counts:
    """Where every row of the user's test set went, for one model and attribute.

    Attributes
    ----------
    images : int
        The faces that have a hit or a miss. ``blanks`` of them have no prediction, and are misses.
    labels : int
        The faces that have an answer. For ``cannot_tell`` of them that is the answer, and ``non_random`` are
        not known to be a random sample. With either, intervals hold whatever the missing faces' groups.
    dropped : int
        The faces of the ``dropped_groups``, which the user's grouping leaves out.
    unscored : int
        All of the test set's faces if no prediction is one of the expressions, and otherwise 0.
    set_aside : mapping
        The rows that were left out in reading, for each reason.
    subjects_known : bool
        If not, each row is taken as a different person, but for copies of a picture.
    """

    images: int
    blanks: int
    labels: int
    cannot_tell: int
    non_random: int
    dropped: int
    dropped_groups: tuple[str, ...]
    unscored: int
    set_aside: Mapping[str, int]
    subjects_known: bool

    @property
    def scored(self) -> int:
        """The faces that the answer is about. With the ``uncounted`` they make up all the rows."""
        return self.images and self.images - self.dropped

    @property
    def uncounted(self) -> dict[str, int]:
        more = {
            "no prediction is an expression": self.unscored,
            "in a dropped group": self.images - self.scored,
        }
        return {reason: count for reason, count in {**self.set_aside, **more}.items() if count}


@dataclass(frozen=True)
class Conclusion:
    """One model's answer for one attribute, always by the corrected rule. Gaps and rates are shares.

    Attributes
    ----------
    rounds : int
        The looks that have shared alpha so far.
    estimator : str
        As in the table, or empty if nothing was measured.
    guessed : bool
        Whether the attribute's column holds a model's guesses, from which nothing is measured.
    pairs : DataFrame
        Every ``measure``, ``expression`` and ordered pair of groups. ``estimate`` is how much worse off
        ``group`` is than ``reference``, or NaN. ``rate_`` and ``n_`` give each one's rate and labelled faces.
        ``simultaneous_low`` and ``_high`` allow for every comparison, look and missing label. ``significant``
        is a low above zero, with a reference that is large enough to be one (``eligible``). ``if_random``
        says that it would be, were the missing labels random. The bound covers the ``judged`` pairs.
        With a tolerance, one is ``deciding``: that which fails it most surely, or else could be largest.
    measured : DataFrame
        One of those for each rate and group: the confirmed first, and the largest first among each kind.
    leads : DataFrame
        Significant gaps between the groups that an independent group model guessed, each once.
    left_out_expressions : tuple of str
        Those in which no two groups could be judged.
    too_few : tuple of (group, expression)
        Where else the bound does not reach, for lack of faces.
    unseen_groups : tuple of str
        Groups of the probe that no sampled face was found to be in.
    obstacles : tuple of str
        Clauses that say why there can be no pass, however small the gaps.
    among_predicted : DataFrame
        The deciding pair among the faces that have a prediction, where that is such an obstacle.
    decision : str or None
        Against the tolerance, if there is one.
    labels_needed : int or None
        More labels that would probably decide, in one round. None if it is decided, or ``too_small``.
    too_small : bool
        Whether it is open, and would probably stay so with every face labelled.
    """

    attribute: str
    counts: Counts
    rounds: int
    estimator: str
    guessed: bool
    pairs: pd.DataFrame
    measured: pd.DataFrame
    leads: pd.DataFrame
    left_out_expressions: tuple[str, ...]
    too_few: tuple[tuple[str, str], ...]
    unseen_groups: tuple[str, ...]
    obstacles: tuple[str, ...]
    among_predicted: pd.DataFrame | None = None
    decision: str | None = None
    labels_needed: int | None = None
    too_small: bool = False

    @property
    def status(self) -> str:
        if self.measured["significant"].any():
            return CONFIRMED
        return NO_GAP if self.measured["estimate"].notna().any() else NOT_MEASURED

    @property
    def confirmed(self) -> pd.DataFrame:
        return self.measured[self.measured["significant"]]

    @property
    def widest(self) -> pd.Series | None:
        """The pair in which the largest gap is still possible."""
        judged = self.pairs[self.pairs["judged"]]
        return judged.sort_values(["simultaneous_high", "ci_high"]).iloc[-1] if len(judged) else None

    @property
    def largest_possible(self) -> float | None:
        """No gap is larger, in either direction, but in what is left out."""
        highs = self.pairs["simultaneous_high"][self.pairs["judged"]]
        return float(highs.max()) if len(highs) else None

    @property
    def left_out_groups(self) -> tuple[str, ...]:
        """Those that the bound does not cover, for one expression or more."""
        return (*dict.fromkeys(group for group, _ in self.too_few), *self.unseen_groups)

    @property
    def deciding(self) -> Any:
        """The pair on which the decision turns, as a named tuple. None without a tolerance or a gap."""
        return next(self.pairs[self.pairs["deciding"]].itertuples(), None)

    def record(self) -> dict[str, Any]:
        """As ``conclusion.json`` holds it."""
        counts = self.counts
        set_aside = [f"{count} rows: {reason}" for reason, count in counts.set_aside.items()]
        return {
            "attribute": self.attribute,
            "status": self.status,
            "decision": self.decision,
            "deciding_gap": self.deciding and _in_json(self.deciding),
            "obstacles": list(self.obstacles),
            "largest_possible": self.largest_possible,
            "left_out": [
                *self.left_out_expressions,
                *self.left_out_groups,
                *counts.dropped_groups,
                *set_aside,
            ],
            "too_few_faces": [{"group": group, "expression": shown} for group, shown in self.too_few],
            "gaps": [_in_json(gap) for gap in self.confirmed.itertuples()],
            "scored": counts.scored,
            "no_prediction": counts.blanks,
            "uncounted": counts.uncounted,
            "subjects_known": counts.subjects_known,
        }


def attributes_of(found: Iterable[Conclusion]) -> list[str]:
    return list(dict.fromkeys(each.attribute for each in found))


def _in_json(gap: Any) -> dict[str, Any]:
    return {key: getattr(gap, column) for column, key in _IN_JSON.items()}
