"""For each attribute: is there a gap, against whom, and how sure is that? Only labels can confirm one."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from fairfer_lib._utils.errors import UnavailableError
from fairfer_lib.audit.measures.face_labels import LabelState
from fairfer_lib.audit.measures.gaps import Gaps
from fairfer_lib.audit.measures.registry import Measures
from fairfer_lib.audit.stats import agreement
from fairfer_lib.audit.stats.decision import labels_needed
from fairfer_lib.audit.stats.gaps import ENOUGH_SUBJECTS
from fairfer_lib.audit.stats.group_rates import RECALL

CONFIRMED, NO_GAP, NOT_MEASURED = "confirmed", "no gap found", "not measured"
PASS, FAIL, UNDECIDED = "pass", "fail", "undecided"
# Without a tolerance, the advice is for this one, in points, or for a first round of this many labels.
USUAL_TOLERANCE, FIRST_ROUND = 10, 400

_TEXTS = "attribute", "measure", "expression", "reference", "group"
_NUMBERS = (
    *("estimate", "ci_low", "ci_high", "simultaneous_low", "simultaneous_high", "p_corrected"),
    *("rate_reference", "rate_group", "n_reference", "n_group"),
)
_FLAGS = "significant", "if_random", "judged", "eligible", "listed"
_NO_ROWS = pd.DataFrame(
    {
        name: pd.Series(dtype=kind)
        for names, kind in ((_TEXTS, object), (_NUMBERS, float), (_FLAGS, bool))
        for name in names
    }
)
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
class Conclusion:
    """One model's answer for one attribute, always by the corrected rule. Gaps and rates are shares.

    Attributes
    ----------
    labels, images : int
        The faces that have an answer, and all that the model can be scored on.
    cannot_tell, non_random : int
        The answers that are "cannot tell", and those that are not known to be a random sample. With either,
        intervals hold whichever groups the missing faces are in.
    rounds : int
        The looks that have shared alpha so far.
    estimator : str
        As in the table, or empty if nothing was measured.
    pairs : DataFrame
        Every ``measure``, ``expression`` and ordered pair of groups. ``estimate`` is how much worse off
        ``group`` is than ``reference``, or NaN. ``rate_`` and ``n_`` give each one's rate and labelled faces.
        ``simultaneous_low`` and ``_high`` allow for every comparison, look and missing label. ``significant``
        is a low above zero, with a reference that is large enough to be one (``eligible``). ``if_random``
        says that it would be, were the missing labels random. The bound covers the ``judged`` pairs.
    measured : DataFrame
        One of those for each rate and group: the confirmed first, and the largest first among each kind.
    leads : DataFrame
        Significant gaps between the groups that an independent group model guessed, each once.
    left_out_expressions, left_out_groups : tuple of str
        What the bound does not cover: these expressions, and these groups for one expression or more.
    decision : str or None
        Against the tolerance, if there is one.
    labels_needed : int or None
        More labels that would probably decide, in one round. None if it is decided, or ``too_small``.
    too_small : bool
        Whether it is open, and would probably stay so with every face labelled.
    """

    attribute: str
    labels: int
    images: int
    cannot_tell: int
    non_random: int
    rounds: int
    estimator: str
    pairs: pd.DataFrame
    measured: pd.DataFrame
    leads: pd.DataFrame
    left_out_expressions: tuple[str, ...]
    left_out_groups: tuple[str, ...]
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

    def record(self, model: str) -> dict[str, Any]:
        """As ``conclusion.json`` holds it."""
        confirmed = self.confirmed.itertuples() if self.status == CONFIRMED else ()
        return {
            "model": model,
            "attribute": self.attribute,
            "status": self.status,
            "decision": self.decision,
            "largest_possible": self.largest_possible,
            "left_out": [*self.left_out_expressions, *self.left_out_groups],
            "gaps": [{key: getattr(gap, column) for column, key in _IN_JSON.items()} for gap in confirmed],
        }


def conclude(measures: Measures) -> list[Conclusion]:
    """One for each attribute. It needs neither DiA nor its controls, and shuffles nothing."""
    return [_decided(_found(measures, name), measures.gaps) for name in measures.inputs.attributes]


def _found(measures: Measures, attribute: str) -> Conclusion:
    model, gaps = measures.inputs.model, measures.gaps[attribute]
    groups, scored, measurable = gaps.groups, model.accuracy.scored, attribute in measures.gaps.measurable
    pairs = gaps.pairs if measurable else _NO_ROWS
    recalls = pairs["judged"].to_numpy() & (pairs["measure"].to_numpy() == RECALL)
    judged = set(
        zip(pairs["expression"].to_numpy()[recalls], pairs["group"].to_numpy()[recalls], strict=True)
    )
    covered = {expression for expression, _ in judged}
    small = [
        name for name in pairs["reference"].unique() if any((each, name) not in judged for each in covered)
    ]

    def count(marked: Any) -> int:
        return int((np.asarray(marked, bool) & scored).sum())

    return Conclusion(
        attribute,
        labels=count(groups.labels.answered),
        images=count(True),
        cannot_tell=count(groups.labels.state == LabelState.CANNOT_TELL),
        non_random=count(groups.non_random),
        rounds=len(groups.looks),
        estimator=pairs["estimator"].iloc[0] if measurable else "",
        pairs=pairs,
        measured=gaps.leading_pairs if measurable else _NO_ROWS,
        leads=_leads(measures, attribute),
        left_out_expressions=tuple(sorted(set(model.test.table["expression"].unique()) - covered)),
        left_out_groups=(*small, *groups.unseen) if measurable else (),
    )


def _leads(measures: Measures, attribute: str) -> pd.DataFrame:
    inputs = measures.inputs
    # Guesses from the audited model's own embeddings err with it, and invent gaps.
    if not inputs.group_views:
        return _NO_ROWS
    rows = measures.available_rows("guessed_deo")
    rows = rows[
        (rows["attribute"] == attribute)
        & (rows["p_corrected"] <= inputs.options.alpha)
        & (rows["estimate"] > 0)
    ]
    rows = rows[rows[["n_reference", "n_group"]].min(axis=1) >= ENOUGH_SUBJECTS]
    return rows.sort_values("ci_low", ascending=False).drop_duplicates(agreement.PAIR)


def _decided(found: Conclusion, gaps: Gaps) -> Conclusion:
    """With the decision, and the advice that follows from it."""
    options, groups = gaps.inputs.options, gaps[found.attribute].groups
    pairs, tolerance = found.pairs, (options.tolerance or USUAL_TOLERANCE) / 100
    decision = UNDECIDED
    if (pairs["simultaneous_low"][pairs["significant"]] > tolerance).any():
        decision = FAIL
    # A pass is a claim about every group, so those that are too small for the bound count here.
    elif len(pairs) and (pairs["simultaneous_high"] <= tolerance).all() and not groups.unseen:
        decision = PASS
    found = replace(found, decision=decision if options.tolerance else None)
    try:
        rows, cells = gaps.scored
    except UnavailableError:
        return found
    if decision != UNDECIDED:
        return found
    if found.labels == found.images:
        return replace(found, too_small=True)
    if found.status == NOT_MEASURED and not options.tolerance:
        return replace(found, labels_needed=min(FIRST_ROUND, found.images - found.labels))
    rates = groups.rates if len(pairs) else None
    needed = labels_needed(
        rates.sample.known.cells if rates else cells,
        groups.labels.answered[rows],
        rates,
        tolerance,
        options.alpha,
        families=gaps.families,
        looks=groups.looks,
    )
    return replace(found, labels_needed=needed, too_small=needed is None)
