"""For each attribute: is there a gap, against whom, and how sure is that? Only labels can confirm one."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from fairfer_lib.audit.rules import FAIL, LARGER, PASS, UNDECIDED, blocks_pass

__all__ = ["FAIL", "PASS", "UNDECIDED", "Conclusion"]

CONFIRMED, UNCONFIRMED = "confirmed", "gap not confirmed"
NO_GAP, NOT_MEASURED = "no gap found", "not measured"
# Without a tolerance, the advice is for this one, in points.
USUAL_TOLERANCE = 10

_TEXTS = (
    "attribute",
    "measure",
    "expression",
    "read_as",
    "reference",
    "group",
    "adjusted_for",
    "within",
    "change",
)
_NUMBERS = (
    *("estimate", "ci_low", "ci_high", "simultaneous_low", "simultaneous_high", "p_corrected", "bound"),
    *("rate_reference", "rate_group", "n_reference", "n_group", "tipping_odds", "overall", "coverage"),
)
_FLAGS = "significant", "if_random", "secondary", "judged", "eligible", "listed", "decides", "deciding"
# Has the columns of every table of gaps.
NO_GAPS = pd.DataFrame(
    {
        name: pd.Series(dtype=kind)
        for names, kind in ((_TEXTS, object), (_NUMBERS, float), (_FLAGS, bool))
        for name in names
    }
)
NO_FACES = pd.DataFrame(columns=["expression", "group", "faces", "more"])

_IN_JSON = {
    "measure": "measure",
    "expression": "expression",
    "group": "worse_off",
    "reference": "than",
    "estimate": "estimate",
    "simultaneous_low": "low",
    "simultaneous_high": "high",
    "read_as": "read_as",
    "adjusted_for": "adjusted_for",
    "within": "within",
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


class Advice(NamedTuple):
    """What would settle an open question. See ``Conclusion``."""

    labels_needed: int | None = None
    too_small: bool = False
    faces_needed: pd.DataFrame = NO_FACES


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
        Every ``measure``, ``expression`` (for a confusion, with the class that it is ``read_as``) and ordered
        pair of groups. ``estimate`` is how much worse off ``group`` is than ``reference``, or NaN.
        ``rate_`` and ``n_`` give each one's rate and labelled faces.
        ``simultaneous_low`` and ``_high`` allow for every comparison, look and missing label. ``significant``
        is a low above zero, with a reference that is large enough to be one (``eligible``). ``if_random``
        says that it would be, were the missing labels random. The bound covers the ``judged`` pairs.
        With a tolerance, one is ``deciding``: that which fails it most surely, or else could be largest.
        Only a measure that ``decides`` can be significant; a gap in another that passes its test is
        ``secondary``. ``tipping_odds`` is the largest ``unknown_odds`` that confirms a gap ``if_random``.
    stratified : DataFrame
        The same, with no p-values, at one mix of the covariates ``adjusted_for``, or ``within`` one level.
        ``overall`` is the pair's plain estimate, and ``coverage`` the share of the faces that could be
        compared. ``change`` is "explained", "larger" or empty.
    not_adjusted_for : tuple of str
        The covariates at a common mix of which no two groups could be compared.
    settled : DataFrame
        The ``decision`` and the ``largest_possible`` gap for average recall, for each expression (its recall
        and confusions) and for false positives, and whether that part ``decides``.
    tolerance : float
        The user's, or else the usual one, which serves for ``settled`` and the advice.
    decide_on, unknown_odds
        The user's options, or None.
    measured : DataFrame
        One of those for each rate and group: the confirmed first, and the largest first among each kind.
    leads : DataFrame
        Significant gaps between the groups that an independent group model guessed, each once.
    left_out_expressions : tuple of str
        Those in which no two groups could be judged.
    too_few : tuple of (group, expression)
        Where else the bound does not reach, for lack of faces.
    unseen_groups : tuple of str
        Groups on offer that no sampled face was found to be in.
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
    faces_needed : DataFrame
        If so: about how many ``more`` labelled faces of each ``expression`` and ``group`` would decide,
        beside the ``faces`` that there are. Empty if no number would.
    advise : function
        Works out the last three, which takes simulations, when one is first asked for.
    """

    attribute: str
    counts: Counts
    rounds: int
    estimator: str
    guessed: bool
    pairs: pd.DataFrame
    stratified: pd.DataFrame
    not_adjusted_for: tuple[str, ...]
    settled: pd.DataFrame
    tolerance: float
    decide_on: str | None
    unknown_odds: float | None
    measured: pd.DataFrame
    leads: pd.DataFrame
    left_out_expressions: tuple[str, ...]
    too_few: tuple[tuple[str, str], ...]
    unseen_groups: tuple[str, ...]
    obstacles: tuple[str, ...]
    among_predicted: pd.DataFrame | None = None
    decision: str | None = None
    advise: Callable[[], Advice] = field(default=Advice, repr=False)

    @cached_property
    def _advice(self) -> Advice:
        return self.advise()

    @property
    def labels_needed(self) -> int | None:
        return self._advice.labels_needed

    @property
    def too_small(self) -> bool:
        return self._advice.too_small

    @property
    def faces_needed(self) -> pd.DataFrame:
        return self._advice.faces_needed

    @cached_property
    def status(self) -> str:
        pairs, stratified = self.pairs, self.stratified
        if pairs["significant"].any() or stratified["significant"].any():
            return CONFIRMED
        if pairs["if_random"].any() or pairs["secondary"].any() or stratified["if_random"].any():
            return UNCONFIRMED
        return NO_GAP if pairs["estimate"].notna().any() else NOT_MEASURED

    @property
    def confirmed(self) -> pd.DataFrame:
        """The plain gaps that are confirmed. A status can also rest on ``changed`` alone."""
        return self.measured[self.measured["significant"]]

    @property
    def suggested(self) -> pd.DataFrame:
        """The gaps that the labels show, and that unknown groups or ``decide_on`` leave unconfirmed."""
        rows = self.measured
        return rows[(rows["if_random"] | rows["secondary"]) & ~rows["significant"]]

    @property
    def changed(self) -> pd.DataFrame:
        """The stratified gaps that change the story: the larger, clearest first, then the explained."""
        rows = self.stratified[self.stratified["change"] != ""]
        larger = rows["change"] == LARGER
        distance = np.where(larger, rows["simultaneous_low"], rows["overall"] - rows["simultaneous_high"])
        return rows.take(np.lexsort([-distance, ~larger]))

    @property
    def blocks_pass(self) -> pd.DataFrame:
        """The stratified gaps that the labels show, and put beyond the tolerance, clearest first."""
        rows = self.stratified[blocks_pass(self.stratified, self.tolerance)]
        return rows.sort_values("simultaneous_low", ascending=False, kind="stable")

    @property
    def widest(self) -> pd.Series | None:
        """The pair in which the largest gap is still possible."""
        judged = self.pairs[self.pairs["judged"] & self.pairs["decides"]]
        return judged.sort_values(["simultaneous_high", "ci_high"]).iloc[-1] if len(judged) else None

    @property
    def largest_possible(self) -> float | None:
        """No plain gap that decides is larger, in either direction, but in what is left out."""
        covered = self.pairs["judged"].to_numpy() & self.pairs["decides"].to_numpy()
        return float(self.pairs["simultaneous_high"].to_numpy()[covered].max()) if covered.any() else None

    @property
    def left_out_groups(self) -> tuple[str, ...]:
        """Those that the bound does not cover, for one expression or more."""
        return (*dict.fromkeys(group for group, _ in self.too_few), *self.unseen_groups)

    @property
    def deciding(self) -> Any:
        """The pair on which the decision turns, as a named tuple. None without a tolerance or a gap."""
        rows = self.stratified if self.stratified["deciding"].any() else self.pairs
        return next(rows[rows["deciding"]].itertuples(), None)

    def record(self) -> dict[str, Any]:
        """As ``conclusion.json`` holds it."""
        counts = self.counts
        among_predicted = (
            None if self.among_predicted is None else next(self.among_predicted.itertuples(), None)
        )
        told = self.stratified.loc[self.changed.index.union(self.blocks_pass.index, sort=False)]
        set_aside = [f"{count} rows: {reason}" for reason, count in counts.set_aside.items()]
        return {
            "attribute": self.attribute,
            "status": self.status,
            "decision": self.decision,
            "deciding_gap": self.deciding and _in_json(self.deciding),
            "deciding_gap_among_predicted": among_predicted and _in_json(among_predicted),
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
            "unconfirmed_gaps": [_in_json(gap, "tipping_odds") for gap in self.suggested.itertuples()],
            "stratified": [_in_json(gap, "overall", "change", "significant") for gap in told.itertuples()],
            "not_adjusted_for": list(self.not_adjusted_for),
            "settled": [
                {key: _or_none(value) for key, value in part.items()}
                for part in self.settled.to_dict("records")
            ],
            "faces_needed": self.faces_needed.to_dict("records"),
            "decide_on": self.decide_on,
            "unknown_odds": self.unknown_odds,
            "scored": counts.scored,
            "no_prediction": counts.blanks,
            "uncounted": counts.uncounted,
            "subjects_known": counts.subjects_known,
        }


def attributes_of(found: Iterable[Conclusion]) -> list[str]:
    return list(dict.fromkeys(each.attribute for each in found))


def _in_json(gap: Any, *more: str) -> dict[str, Any]:
    keys = _IN_JSON | {name: name for name in more}
    return {key: _or_none(getattr(gap, column)) for column, key in keys.items()}


def _or_none(value: Any) -> Any:
    """JSON has no NaN."""
    return None if pd.isna(value) else value
