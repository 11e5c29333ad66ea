"""From one model's gaps to a conclusion for each attribute: the decision, and the advice that follows."""

from dataclasses import replace
from functools import partial
from itertools import compress

import pandas as pd

from fairfer_lib.audit import rules
from fairfer_lib.audit.conclusion import NO_GAPS, NOT_MEASURED, USUAL_TOLERANCE, Advice, Conclusion, Counts
from fairfer_lib.audit.measures.face_labels import LabelState
from fairfer_lib.audit.measures.gaps import AttributeGaps, Gaps
from fairfer_lib.audit.measures.groups import Groups
from fairfer_lib.audit.measures.registry import Measures
from fairfer_lib.audit.rules import PASS, UNDECIDED
from fairfer_lib.audit.stats import agreement
from fairfer_lib.audit.stats.advice import faces_needed, labels_needed
from fairfer_lib.audit.stats.gaps import ENOUGH_SUBJECTS
from fairfer_lib.audit.stats.group_rates import CONFUSION, FALSE_POSITIVE, MEAN_RECALL, RECALL

# Without a tolerance or a measurement, the advice is for a first round of this many labels.
FIRST_ROUND = 400


def conclude(measures: Measures) -> list[Conclusion]:
    """One for each attribute. It needs neither DiA nor its controls, and shuffles nothing."""
    return [_decided(_found(measures, name), measures.gaps) for name in measures.inputs.attributes]


def _found(measures: Measures, attribute: str) -> Conclusion:
    inputs, gaps = measures.inputs, measures.gaps[attribute]
    measurable, pairs, stratified = gaps.measurable, gaps.pairs, gaps.stratified
    tolerance = (inputs.options.tolerance or USUAL_TOLERANCE) / 100
    adjusted_for = set(stratified["adjusted_for"].to_numpy()[stratified["within"].to_numpy() == ""])
    recalls = pairs["measure"].to_numpy() == RECALL
    cells = list(
        zip(pairs["group"].to_numpy()[recalls], pairs["expression"].to_numpy()[recalls], strict=True)
    )
    judged = set(compress(cells, pairs["judged"].to_numpy()[recalls]))
    covered = {expression for _, expression in judged}
    too_few = tuple(cell for cell in dict.fromkeys(cells) if cell not in judged and cell[1] in covered)
    return Conclusion(
        attribute,
        counts=_counts(gaps.groups),
        rounds=len(gaps.groups.looks),
        estimator=gaps.groups.sample.estimator if measurable else "",
        guessed=attribute in inputs.sets.guessed,
        pairs=pairs,
        stratified=stratified,
        not_adjusted_for=tuple(each.name for each in gaps.covariates if each.name not in adjusted_for),
        settled=rules.settle(pairs, stratified, tolerance),
        tolerance=tolerance,
        decide_on=inputs.options.decide_on,
        unknown_odds=inputs.options.unknown_odds,
        measured=gaps.leading_pairs,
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
        return NO_GAPS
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
    decision = rules.decide(found.pairs, found.stratified, found.tolerance)
    if decision == PASS and found.unseen_groups:
        decision = UNDECIDED
    if decision == UNDECIDED:
        found = replace(found, advise=partial(_advice, found, gaps))
    if found.counts.blanks and gaps.decide_on in (FALSE_POSITIVE, CONFUSION):
        found = _misses_counted(found)
    if found.obstacles or found.unseen_groups:
        found = _passing_only(found, set())
    if found.counts.blanks and (decision == PASS or (found.settled["decision"] == PASS).any()):
        found = _among_predicted(
            found, gaps.among_predicted[found.attribute], passes=bool(given) and decision == PASS
        )
    if decision == PASS and found.obstacles:
        decision = UNDECIDED
    return replace(found, decision=decision if given else None)


def _passing_only(found: Conclusion, parts: set[tuple[str, str]]) -> Conclusion:
    """Any other part of ``settled`` that passed is undecided."""
    decisions = [
        UNDECIDED if part.decision == PASS and (part.measure, part.expression) not in parts else part.decision
        for part in found.settled.itertuples()
    ]
    return replace(found, settled=found.settled.assign(decision=decisions))


def _misses_counted(found: Conclusion) -> Conclusion:
    """A blank is read as no class, so it can never count against a rate of errors. Recall does count it."""
    parts = found.settled
    if ((parts["measure"] == MEAN_RECALL) & (parts["decision"] == PASS)).any():
        return found
    obstacle = "some predictions are blank, and average recall is not shown to be within the tolerance"
    return replace(found, obstacles=(*found.obstacles, obstacle))


def _among_predicted(found: Conclusion, gaps: AttributeGaps, *, passes: bool) -> Conclusion:
    """Blanks are misses in every group, and so dilute a gap. A pass must also hold without them."""
    parts = rules.settle(gaps.pairs, gaps.stratified, found.tolerance).itertuples()
    found = _passing_only(found, {(part.measure, part.expression) for part in parts if part.decision == PASS})
    if not passes or rules.decide(gaps.pairs, gaps.stratified, found.tolerance) == PASS:
        return found
    obstacle = "the gaps are not shown to be within the tolerance among the faces that have a prediction"
    rows = gaps.stratified if gaps.stratified["deciding"].any() else gaps.pairs
    return replace(found, obstacles=(*found.obstacles, obstacle), among_predicted=rows[rows["deciding"]])


def _advice(found: Conclusion, gaps: Gaps) -> Advice:
    """What would decide an open question."""
    counts, own = found.counts, gaps[found.attribute]
    unlabelled = counts.images - counts.labels
    if not counts.images or found.guessed:
        return Advice()
    if unlabelled and found.status == NOT_MEASURED and not gaps.inputs.options.tolerance:
        return Advice(min(FIRST_ROUND, unlabelled))
    if len(found.blocks_pass):
        # The simulations are of the plain gaps, and say nothing of what this one needs.
        return Advice(too_small=True)
    rates = own.groups.rates if own.measurable else None
    if unlabelled:
        guesses = own.groups.first_guesses
        if needed := labels_needed(
            rates.sample.known.cells if rates else gaps.scored.cells,
            own.groups.labels.answered,
            rates,
            found.tolerance,
            own.plan,
            looks=own.groups.looks,
            guesses=None if guesses is None else guesses.to_numpy(),
        ):
            return Advice(needed)
    if rates is None or not found.pairs["decides"].any():
        return Advice(too_small=True)
    return Advice(too_small=True, faces_needed=faces_needed(rates, found.tolerance, own.plan))
