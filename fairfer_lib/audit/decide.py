"""From one model's gaps to a conclusion for each attribute: the decision, and the advice that follows."""

from dataclasses import replace
from itertools import compress

import pandas as pd

from fairfer_lib.audit.conclusion import (
    FAIL,
    NOT_MEASURED,
    PASS,
    UNDECIDED,
    USUAL_TOLERANCE,
    Conclusion,
    Counts,
)
from fairfer_lib.audit.measures.face_labels import LabelState
from fairfer_lib.audit.measures.gaps import Gaps
from fairfer_lib.audit.measures.groups import Groups
from fairfer_lib.audit.measures.registry import Measures
from fairfer_lib.audit.stats import agreement
from fairfer_lib.audit.stats.decision import labels_needed
from fairfer_lib.audit.stats.gaps import ENOUGH_SUBJECTS
from fairfer_lib.audit.stats.group_rates import RECALL

# Without a tolerance or a measurement, the advice is for a first round of this many labels.
FIRST_ROUND = 400

_TEXTS = "attribute", "measure", "expression", "reference", "group"
_NUMBERS = (
    *("estimate", "ci_low", "ci_high", "simultaneous_low", "simultaneous_high", "p_corrected"),
    *("rate_reference", "rate_group", "n_reference", "n_group"),
)
_FLAGS = "significant", "if_random", "judged", "eligible", "listed", "deciding"
_NO_ROWS = pd.DataFrame(
    {
        name: pd.Series(dtype=kind)
        for names, kind in ((_TEXTS, object), (_NUMBERS, float), (_FLAGS, bool))
        for name in names
    }
)


def conclude(measures: Measures) -> list[Conclusion]:
    """One for each attribute. It needs neither DiA nor its controls, and shuffles nothing."""
    return [_decided(_found(measures, name), measures.gaps) for name in measures.inputs.attributes]


def _found(measures: Measures, attribute: str) -> Conclusion:
    inputs, gaps = measures.inputs, measures.gaps[attribute]
    measurable = attribute in measures.gaps.measurable
    pairs = gaps.pairs if measurable else _NO_ROWS
    recalls = pairs[pairs["measure"].to_numpy() == RECALL]
    cells = list(zip(recalls["group"], recalls["expression"], strict=True))
    judged = set(compress(cells, recalls["judged"]))
    covered = {expression for _, expression in judged}
    too_few = tuple(cell for cell in dict.fromkeys(cells) if cell not in judged and cell[1] in covered)
    return Conclusion(
        attribute,
        counts=_counts(gaps.groups),
        rounds=len(gaps.groups.looks),
        estimator=pairs["estimator"].iloc[0] if measurable else "",
        guessed=attribute in inputs.sets.guessed,
        pairs=pairs,
        measured=gaps.leading_pairs if measurable else _NO_ROWS,
        leads=_leads(measures, attribute),
        left_out_expressions=tuple(sorted(set(inputs.sets.test.table["expression"].unique()) - covered)),
        too_few=too_few,
        unseen_groups=tuple(gaps.groups.unseen) if measurable else (),
        obstacles=tuple(fault.reason for fault in inputs.model.accuracy.faults),
    )


def _counts(groups: Groups) -> Counts:
    sets, accuracy, labels = groups.inputs.sets, groups.inputs.model.accuracy, groups.labels
    return Counts(
        images=accuracy.images,
        blanks=accuracy.blanks,
        labels=int(labels.answered.sum()),
        cannot_tell=int((labels.state == LabelState.CANNOT_TELL).sum()),
        non_random=int(groups.non_random.sum()),
        dropped=int((labels.state == LabelState.DROPPED).sum()),
        dropped_groups=tuple(labels.dropped),
        unscored=len(sets.test) - accuracy.images,
        set_aside=dict(sets.uncounted),
        subjects_known=sets.subjects_known,
    )


def _leads(measures: Measures, attribute: str) -> pd.DataFrame:
    inputs = measures.inputs
    if not inputs.has_independent_guesses:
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
    given = gaps.inputs.options.tolerance
    tolerance = (given or USUAL_TOLERANCE) / 100
    decision = _against(found.pairs, tolerance)
    if decision == PASS and found.unseen_groups:
        decision = UNDECIDED
    if decision == UNDECIDED:
        found = _advised(found, gaps, tolerance)
    if decision == PASS and found.counts.blanks and given:
        found = _among_predicted(found, gaps.among_predicted, tolerance)
    if decision == PASS and found.obstacles:
        decision = UNDECIDED
    return replace(found, decision=decision if given else None)


def _against(pairs: pd.DataFrame, tolerance: float) -> str:
    if (pairs["simultaneous_low"][pairs["significant"]] > tolerance).any():
        return FAIL
    # A pass is a claim about every group, so those that are too small for the bound count here.
    return PASS if len(pairs) and (pairs["simultaneous_high"] <= tolerance).all() else UNDECIDED


def _among_predicted(found: Conclusion, gaps: Gaps, tolerance: float) -> Conclusion:
    """Blanks are misses in every group, and so dilute a gap. A pass must also hold without them."""
    pairs = gaps[found.attribute].pairs if found.attribute in gaps.measurable else _NO_ROWS
    if _against(pairs, tolerance) == PASS:
        return found
    obstacle = "the gaps are not shown to be within the tolerance among the faces that have a prediction"
    return replace(found, obstacles=(*found.obstacles, obstacle), among_predicted=pairs[pairs["deciding"]])


def _advised(found: Conclusion, gaps: Gaps, tolerance: float) -> Conclusion:
    """With what would decide an open question."""
    counts, groups, options = found.counts, gaps[found.attribute].groups, gaps.inputs.options
    if not counts.images or found.guessed:
        return found
    if counts.labels == counts.images:
        return replace(found, too_small=True)
    if found.status == NOT_MEASURED and not options.tolerance:
        return replace(found, labels_needed=min(FIRST_ROUND, counts.images - counts.labels))
    rates = groups.rates if len(found.pairs) else None
    needed = labels_needed(
        rates.sample.known.cells if rates else gaps.scored.cells,
        groups.labels.answered,
        rates,
        tolerance,
        options.alpha,
        families=gaps.families,
        looks=groups.looks,
    )
    return replace(found, labels_needed=needed, too_small=needed is None)
