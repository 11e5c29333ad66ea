"""A result in plain words, for the report and the terminal alike. Nothing is decided here."""

import math
import shlex
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any

import pandas as pd

from fairfer_lib._utils.wording import counted, listed, sentence
from fairfer_lib.audit.conclusion import (
    CONFIRMED,
    FAIL,
    NO_GAP,
    NOT_MEASURED,
    PASS,
    UNDECIDED,
    USUAL_TOLERANCE,
    Conclusion,
)
from fairfer_lib.audit.report import findings
from fairfer_lib.audit.report.phrases import by_how_much, faces, interval, points, size
from fairfer_lib.audit.result import GAP, ModelResult, Result

GAPS_IN_HEADLINE = 3
_DECIDES = {FAIL: "fails", UNDECIDED: "is undecided", PASS: "passes"}


def summary(result: Result) -> str:
    """The answer, what to do, and then the evidence in a few lines."""
    lead, backing = headline(result)

    def evidence(model: ModelResult) -> Iterator[str]:
        if scored := model.accuracy.scored.sum():
            yield f"Accuracy: {model.accuracy.overall:.1%} of {counted(scored, 'image')}."
        yield from (f"{each.title}: {each.tally}." for each in findings.topics(model.rows, result.options))
        yield from (f"Note: {place}: {note}" for place, note in model.notes)

    parts = [
        [lead, *(f"- {line}" for line in backing), *(f"Warning: {line}" for line in warnings(result))],
        [*_once_each(result, evidence), *accuracy_differences(result)],
        [f"{step}\n  {command}" if command else step for step, command in next_steps(result)],
    ]
    return "\n\n".join("\n".join(lines) for lines in parts if lines)


def warnings(result: Result) -> list[str]:
    return _once_each(result, lambda model: model.warnings)


def _once_each(result: Result, lines: Callable[[ModelResult], Iterable[str]]) -> list[str]:
    """Each model's lines, after the models' names unless they hold for all."""
    said: dict[str, list[str]] = {}
    for model in result.models:
        for line in lines(model):
            said.setdefault(line, []).append(model.name)
    return [
        line if len(who) >= len(result.models) else f"{listed(who)}: {line}" for line, who in said.items()
    ]


def _attributes(found: Iterable[Conclusion]) -> list[str]:
    return list(dict.fromkeys(each.attribute for each in found))


def _by(result: Result, attribute: str, clause: str) -> str:
    """The clause as a sentence, which names the attribute if its groups' names might not show it."""
    unclear = result.attributes[1:] and "faces labelled" in clause
    return f"By {attribute}, {clause}." if unclear else f"{sentence(clause)}."


def headline(result: Result) -> tuple[str, list[str]]:
    """The answer in a sentence, and the few sentences that back it."""
    biased = _attributes(each for each in result.conclusions if each.status == CONFIRMED)
    gaps, several = confirmed_gaps(result), len(result.models) > 1
    if biased and several:
        differ, total = gaps["differs"].sum(), len(gaps)
        which = "it" if total == 1 else f"{differ} of them" if 0 < differ < total else "them"
        how_many = "A gap by {} is" if total == 1 else f"{total} gaps by {{}} are"
        lead = (
            f"{how_many.format(listed(biased))} confirmed in at least one of the {len(result.models)} "
            f"models, and the models {'differ' if differ else 'are not shown to differ'} on {which}."
        )
    elif biased:
        lead = f"This model is biased with respect to {listed(biased)}."
    elif any(each.status == NO_GAP for each in result.conclusions):
        lead = "No bias was confirmed, which does not show that there is none."
    else:
        lead = f"This audit cannot say whether the {'models are' if several else 'model is'} biased."
    # Every attribute gets its turn before any has a second.
    turns = gaps.groupby("attribute").cumcount().sort_values(kind="stable")
    shown = gaps.loc[turns.index[:GAPS_IN_HEADLINE].sort_values(), "words"]
    lines = [*_decisions(result), *_more_readily(result), *shown]
    if more := len(gaps) - len(shown):
        lines.append(f"The report has {counted(more, 'more confirmed gap')}.")
    unmeasured: dict[str, list[str]] = {}
    for name in result.attributes:
        found = [model.conclusion(name) for model in result.models]
        if measured := [each for each in found if each.status != NOT_MEASURED]:
            lines += _still_open(result, measured)
        if lacking := [model for model in result.models if model.conclusion(name).status == NOT_MEASURED]:
            where = f" in {listed(model.name for model in lacking)}" if measured else ""
            unmeasured.setdefault(f"not measured{where}, {_lack(lacking[0], name)}", []).append(name)
    for why, names in unmeasured.items():
        lines.append(f"{sentence(listed(names))} {'were' if names[1:] else 'was'} {why}.")
    if with_leads := _attributes(each for each in result.conclusions if len(_leads(each))):
        lines.append(f"The group model gives unconfirmed leads for {listed(with_leads)}.")
    return lead, lines


def _decisions(result: Result) -> Iterator[str]:
    alike: dict[str, list[str]] = {}
    for model in result.models if result.tolerance else ():
        verdicts = [
            f"{verb} on {listed(names)}"
            for decision, verb in _DECIDES.items()
            if (names := _attributes(each for each in model.conclusions if each.decision == decision))
        ]
        alike.setdefault(", and ".join(verdicts), []).append(model.name)
    for verdict, models in alike.items():
        who = f"each of {listed(models)}" if models[1:] else _who(result, models[0])
        yield f"Against a tolerance of {_tolerance(result)}, {who} {verdict}."


def _tolerance(result: Result) -> str:
    tolerance = result.tolerance or USUAL_TOLERANCE
    return f"{tolerance:g} point{'' if tolerance == 1 else 's'}"


def _more_readily(result: Result) -> Iterator[str]:
    """With two classes, two confirmed gaps that mirror each other are one fact."""
    for model in result.models:
        if model.accuracy.confusion.shape != (2, 2):
            continue
        # Of "smile" and "no_smile", people speak of the first.
        other, named = sorted(
            model.accuracy.confusion, key=lambda name: not name.startswith(("no", "neutral"))
        )
        for each in model.conclusions:
            gaps = [(row.expression, row.reference, row.group) for row in each.confirmed.itertuples()]
            for expression, favoured, group in gaps:
                if expression == named and (other, group, favoured) in gaps:
                    yield _by(
                        result,
                        each.attribute,
                        f"{_who(result, model.name)} says “{named}” more readily for "
                        f"{faces(each.attribute, favoured)} than for {faces(each.attribute, group)}",
                    )


def _who(result: Result, model: str) -> str:
    return f"the model {model}" if result.models[1:] else "it"


def _within(row: Any, result: Result) -> str:
    return f"{result.level} interval {interval(row.simultaneous_low, row.simultaneous_high)}"


def _claim(row: Any, result: Result) -> str:
    """A row of ``Result.gaps`` as a sentence."""
    what = by_how_much(row, size(row.estimate))
    return _by(result, row.attribute, f"{_who(result, row.model)} {what} ({_within(row, result)})")


def confirmed_gaps(result: Result) -> pd.DataFrame:
    """Each gap confirmed in any model, largest first, in ``words``; and whether another ``differs``."""
    said = []
    for _, rows in result.gaps[result.gaps["confirmed_in_any"]].groupby("rank"):
        top, *others = rows.sort_values(["significant", "estimate"], ascending=False).itertuples()
        lines, differs = [_claim(top, result)], False
        for row in others:
            change = result.difference([getattr(row, key) for key in GAP], row.model, top.model)
            if change is None or pd.isna(row.estimate):
                lines.append(f"It could not be compared in {row.model}.")
                continue
            differs |= (apart := bool(change.simultaneous_low * change.simultaneous_high > 0))
            lines.append(
                f"In {row.model} that gap is {size(row.estimate)}, which "
                f"{'differs' if apart else 'is not shown to differ'} "
                f"(difference {points(change.estimate)}, {_within(change, result)})."
            )
        said.append((top.attribute, " ".join(lines), differs))
    return pd.DataFrame(said, columns=["attribute", "words", "differs"])


def accuracy_differences(result: Result) -> list[str]:
    return [
        f"From {row.baseline} to {row.model}, accuracy changes by {size(row.estimate)} "
        f"({result.level} interval {interval(row.ci_low, row.ci_high)})."
        for row in result.differences.query("measure == 'accuracy'").itertuples()
    ]


def bound(share: float) -> str:
    """Rounded up, so that it stays a bound."""
    return counted(math.ceil(round(share * 100, 9)), "point")


def _still_open(result: Result, found: Sequence[Conclusion]) -> Iterator[str]:
    """What one attribute's answer does not rule out, in any of the models."""
    name, bounds = found[0].attribute, [each.largest_possible for each in found]
    if all(each.status == NO_GAP for each in found):
        yield f"No gap was found by {name}, but " + (
            "the groups are too small to rule out any."
            if None in bounds
            else f"one of up to {bound(max(each or 0 for each in bounds))}, either way, is still possible."
        )
    if len(doubtful := result.gaps.query("attribute == @name and if_random and not significant")):
        row = next(doubtful.sort_values("estimate", ascending=False).itertuples())
        seen = f"{_who(result, row.model)} {by_how_much(row, size(row.estimate))}"
        yield (
            f"{_by(result, name, f'the labels suggest that {seen}')} That is not confirmed, since the "
            f"missing labels could explain it: {_doubts(found[0])}."
        )
    parts = [
        f"{kind}{'s' * bool(names[1:])} {listed(f'“{each}”' for each in names)}"
        for kind, every in (
            ("the expression", [each.left_out_expressions for each in found]),
            ("the group", [each.left_out_groups for each in found]),
        )
        if (names := list(dict.fromkeys(sum(every, ()))))
    ]
    if parts and any(each is not None for each in bounds):
        yield f"By {name}, no bound covers {' or '.join(parts)}: too few faces could be compared."


def _doubts(found: Conclusion) -> str:
    doubts = {
        f"{counted(found.non_random, 'label')} may not be a random sample": found.non_random,
        f"the answer is “cannot tell” for {counted(found.cannot_tell, 'face')}": found.cannot_tell,
    }
    return listed([doubt for doubt, count in doubts.items() if count] or ["some errors have too few labels"])


def _lack(model: ModelResult, attribute: str) -> str:
    """Why an attribute was not measured."""
    found, groups = model.conclusion(attribute), model.groups[attribute]
    if not found.images or not model.accuracy.confusion[model.accuracy.confusion.index].any(axis=None):
        return "for lack of predictions that match the test set's expressions"
    if not found.labels:
        return "for lack of labels of the test faces' groups"
    if len(groups) == 1:
        return f"as every labelled face is in one group, “{groups[0]}”"
    return "as no expression has enough labels, in two groups and among both its hits and its misses"


def _leads(found: Conclusion) -> pd.DataFrame:
    return found.leads if found.status == NOT_MEASURED else found.leads[:0]


def details(result: Result, attribute: str) -> list[str]:
    """What stands behind one attribute's status."""
    return _once_each(result, lambda model: _details(model, model.conclusion(attribute)))


def _details(model: ModelResult, found: Conclusion) -> Iterator[str]:
    if found.status == NOT_MEASURED:
        yield from _unmeasured(model, found)
        return
    looks = f" Alpha is shared among {found.rounds} looks at the labels." if found.rounds > 1 else ""
    yield f"Labelled: {found.labels:,} of {found.images:,} test images. Estimator: {found.estimator}.{looks}"
    if found.non_random or found.cannot_tell:
        yield (
            f"Since {_doubts(found)}, the intervals hold whichever groups the missing faces are in, and only "
            "gaps that those could not explain are confirmed."
        )
    if (widest := found.widest) is not None:
        most = by_how_much(widest, f"up to {bound(widest.simultaneous_high)}")
        yield f"The largest gap that is still possible: it {most}."


def _unmeasured(model: ModelResult, found: Conclusion) -> Iterator[str]:
    name = found.attribute
    yield f"Not measured, {_lack(model, name)}."
    for row in found.leads.itertuples():
        yield (
            f"Lead: it {by_how_much(row, size(row.estimate), guessed=True)}. That rests on "
            f"{row.n_group:,.0f} and {row.n_reference:,.0f} faces, and on guesses that are right for "
            f"{row.guess_accuracy:.0%} of held-out faces of {row.probe}."
        )
    if len(found.leads):
        yield "The guesses are model-labelled, by the group model. They can invent a gap or hide one."
        rows = model.rows.query("measure == 'guessed_deo' and attribute == @name")
        yield from findings.probes_agree(rows, found.leads, "lead")
    elif model.has_group_model:
        yield "The group model gives no lead, which does not show that there is no gap."
    elif found.labels < found.images:
        yield "Leads need an independent encoder: --group-model. A model's own guesses err together with it."


def next_steps(result: Result) -> list[tuple[str, str]]:
    """Each piece of advice, with the command that follows it, if there is one."""
    found, typed, steps = result.conclusions, result.invocation, []

    def settle(those: Iterable[Conclusion]) -> str:
        return f"settle whether every gap by {listed(_attributes(those))} is within {_tolerance(result)}"

    def label(those: Sequence[Conclusion], budget: int) -> str:
        attributes = "".join(f" --attribute {shlex.quote(name)}" for name in _attributes(those))
        out = shlex.quote(str(typed.labels))
        return f"fairfer label {typed.arguments}{attributes} --budget {budget} --out {out}"

    if not any(each.images for each in found):
        steps.append(("Give the test set predictions of its expressions: no gap shows without them.", ""))
    if non_random := _attributes(each for each in found if each.non_random and each.status != NOT_MEASURED):
        step = f"If the labels of {listed(non_random)} were drawn at random, say so with --random-labels."
        steps.append((step, ""))
    if wanting := [each for each in found if each.labels_needed]:
        names, budget = _attributes(wanting), max(each.labels_needed or 0 for each in wanting)
        first = not result.tolerance and any(each.status == NOT_MEASURED for each in wanting)
        labels = counted(budget, "more face" if any(each.labels for each in wanting) else "face")
        step = (
            f"To measure {listed(names)}, begin by labelling {labels}."
            if first
            else f"To {settle(wanting)}, label {labels}, which would probably be enough."
        )
        steps.append((f"{step} Then audit again with --answers.", label(wanting, budget)))
    alone = [name for name, groups in result.models[0].groups.items() if len(groups) == 1]
    if alone := _attributes(each for each in found if each.attribute in alone and each.labels == each.images):
        steps.append((f"Add test faces of another group, to measure {listed(alone)}.", ""))
    if small := [each for each in found if each.too_small and each.attribute not in alone]:
        merge = ", or merge or drop the smallest groups with --groups"
        more = f"Add test faces{merge * any(each.left_out_groups for each in small)}."
        steps.append((f"This test set is too small to {settle(small)}. {more}", ""))
        if unsure := _attributes(each for each in small if each.cannot_tell):
            step = "“Cannot tell” widens the intervals however many faces there are"
            steps.append((f"{step}, so find those faces' {listed(unsure)} by other means if you can.", ""))
        if not wanting and (partly := [each for each in small if each.labels < each.images]):
            left = max(each.images - each.labels for each in partly)
            step = f"Labelling its {counted(left, 'unlabelled face')} would narrow the answer all the same."
            steps.append((step, label(partly, left)))
    if not result.tolerance and any(each.status != NOT_MEASURED for each in found):
        steps.append(("For a pass or a fail, say what gap matters with --tolerance POINTS.", ""))
    return steps


def errors(model: ModelResult, gap: Any) -> tuple[str, pd.DataFrame]:
    """The errors behind a gap: the chief one in words, and each as a share of either group's faces."""
    rows = model.errors[gap.attribute].behind(gap, gap.group, gap.reference)
    table = rows.pivot(index=["expression", "own"], columns="group", values=["share", "faces"])
    shares, counts = (
        table[name].reindex(columns=[gap.group, gap.reference]).fillna(0) for name in ("share", "faces")
    )
    order = (shares[gap.group] - shares[gap.reference]).sort_values(ascending=False).index
    (shown, own), (worse, better) = order[0], shares.loc[order[0]]
    chief = (
        f"The error that differs most is reading “{shown}” as “{own}”. That happens to {worse:.1%} of "
        f"{faces(gap.attribute, gap.group)} that show “{shown}”, and {better:.1%} of "
        f"{faces(gap.attribute, gap.reference)}."
    )
    cells = shares.map("{:.1%}".format) + counts.map(" ({:,.0f})".format)
    return chief, cells.loc[order].rename_axis(index=[None, None], columns=None)
