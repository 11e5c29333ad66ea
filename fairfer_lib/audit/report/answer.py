"""A result in plain words, for the report and the terminal alike. Nothing is decided here."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator

import pandas as pd

from fairfer_lib._utils.wording import counted, listed, sentence
from fairfer_lib.audit.conclusion import (
    CONFIRMED,
    FAIL,
    NOT_MEASURED,
    PASS,
    UNCONFIRMED,
    UNDECIDED,
    Conclusion,
    attributes_of,
)
from fairfer_lib.audit.measures.registry import MEASURES
from fairfer_lib.audit.report import findings, phrases
from fairfer_lib.audit.report.advice import next_steps
from fairfer_lib.audit.report.caveats import doubts, still_open
from fairfer_lib.audit.report.phrases import bound, by_how_much, faces, interval, points, size
from fairfer_lib.audit.result import ModelResult, Result
from fairfer_lib.audit.rules import EXPLAINED

GAPS_IN_HEADLINE = 3
# For one model, and for several.
_VERBS = {FAIL: ("fails", "fail"), UNDECIDED: ("is undecided", "are undecided"), PASS: ("passes", "pass")}


def summary(result: Result) -> str:
    """The answer, the evidence in a few lines, and what to do."""
    return f"{opening(result)}\n{remainder(result)}"


def opening(result: Result) -> str:
    """The answer. It needs no DiA, and so no control."""
    lead, backing = headline(result)
    table = [_as_text(by_model(result))] if result.models[1:] else []
    return "\n".join([lead, *table, *(f"- {line}" for line in backing)])


def remainder(result: Result) -> str:
    def evidence(model: ModelResult) -> Iterator[str]:
        if model.accuracy.images and not result.models[1:]:
            yield f"Accuracy: {model.accuracy.overall:.1%} of {counted(model.accuracy.images, 'image')}."
        yield from (f"{each.title}: {each.tally}." for each in findings.topics(model.rows, result.options))
        yield from (f"Note: {place}: {note}" for place, note in model.notes)

    steps = [f"{step}\n  {command}" if command else step for step, command in next_steps(result)]
    lines = [f"Warning: {line}" for line in warnings(result)]
    for paragraph in filter(None, [_once_each(result, evidence), steps]):
        lines += ["", *paragraph]
    return "\n".join(lines)


def warnings(result: Result) -> list[str]:
    return _once_each(result, lambda model: model.warnings)


def _once_each(result: Result, lines: Callable[[ModelResult], Iterable[str]]) -> list[str]:
    """Each model's lines, after the models' names unless they hold for all."""
    said: dict[str, list[str]] = {}
    for model in result.models:
        for line in dict.fromkeys(lines(model)):
            said.setdefault(line, []).append(model.name)
    return [
        line if len(who) >= len(result.models) else f"{listed(who)}: {line}" for line, who in said.items()
    ]


def _by(result: Result, attribute: str, clause: str) -> str:
    """The clause as a sentence, which names the attribute if its groups' names might not show it."""
    unclear = result.attributes[1:] and "faces labelled" in clause
    return f"By {attribute}, {clause}." if unclear else f"{sentence(clause)}."


def headline(result: Result) -> tuple[str, list[str]]:
    """The answer in a sentence, and the few sentences that back it. Several models also have ``by_model``."""
    lead = _decision(result) if result.tolerance else _finding(result)
    lines = _once_each(result, lambda model: _obstacles(result, model))
    within_others = _once_each(result, lambda model: _within_others(result, model))
    if result.models[1:]:
        lines += [*_models_differ(result), *within_others]
    else:
        lines += [*_deciding_gaps(result), *within_others, *_more_readily(result), *_other_gaps(result)]
    unmeasured: dict[str, list[str]] = {}
    for name in result.attributes:
        found = [model.conclusion(name) for model in result.models]
        if measured := [each for each in found if each.status != NOT_MEASURED]:
            lines += still_open(result, measured)
        if lacking := [model for model in result.models if model.conclusion(name).status == NOT_MEASURED]:
            where = f" in {listed(model.name for model in lacking)}" if measured else ""
            unmeasured.setdefault(f"not measured{where}, {_lack(lacking[0], name)}", []).append(name)
    for why, names in unmeasured.items():
        lines.append(f"{sentence(listed(names))} {'were' if names[1:] else 'was'} {why}.")
    if with_leads := attributes_of(each for each in result.conclusions if len(_leads(each))):
        lines.append(f"The group model gives unconfirmed leads for {listed(with_leads)}.")
    if any(each.status != NOT_MEASURED and not each.counts.subjects_known for each in result.conclusions):
        lines.append("No column names the subjects, so the rows were taken as different people.")
    return lead, lines


def _decision(result: Result) -> str:
    if result.models[1:]:
        counts = Counter(model.decision for model in result.models)
        verdicts = [
            f"{counts[each]} {verbs[counts[each] > 1]}" for each, verbs in _VERBS.items() if counts[each]
        ]
        said = f"of {len(result.models)} models, {listed(verdicts)}"
    else:
        verdicts = [
            f"{verbs[0]} on {listed(names)}"
            for decision, verbs in _VERBS.items()
            if (names := attributes_of(each for each in result.conclusions if each.decision == decision))
        ]
        said = f"this model {', and '.join(verdicts)}"
    gate = f" for {MEASURES[name].title} alone" if (name := result.options.decide_on) else ""
    against = f"Against a tolerance of {phrases.tolerance(result.tolerance)}{gate}"
    return f"{against}, {said}{_leaving_out(result)}{_assuming(result)}."


def _assuming(result: Result) -> str:
    if (odds := result.options.unknown_odds) is None:
        return ""
    return f", assuming that the odds of a group among unknown faces are at most {odds:g} times as adverse"


def _leaving_out(result: Result) -> str:
    """What the user dropped, or the reading set aside. No decision may be quoted without it."""
    parts = [
        f"{counted(each.counts.dropped, 'face')} whose {each.attribute} is "
        + listed((f"“{name}”" for name in each.counts.dropped_groups), "or")
        for each in result.models[0].conclusions
        if each.counts.dropped and each.counts.dropped_groups
    ]
    set_aside = result.conclusions[0].counts.set_aside
    parts += [f"{counted(count, 'row')} ({reason})" for reason, count in set_aside.items()]
    return f", leaving out {listed(parts)}" if parts else ""


def _finding(result: Result) -> str:
    """Without a tolerance, there is only whether a gap is confirmed."""
    biased = attributes_of(each for each in result.conclusions if each.status == CONFIRMED)
    if biased and result.models[1:]:
        count = sum(any(each.status == CONFIRMED for each in model.conclusions) for model in result.models)
        return f"A gap by {listed(biased, 'or')} is confirmed in {count} of the {len(result.models)} models."
    if biased:
        return f"This model is biased with respect to {listed(biased)}{_assuming(result)}."
    if shown := attributes_of(each for each in result.conclusions if each.status == UNCONFIRMED):
        return f"The labels show a gap by {listed(shown)}, which is not confirmed."
    if any(each.status != NOT_MEASURED for each in result.conclusions):
        return f"No bias was confirmed{_leaving_out(result)}, which does not show that there is none."
    return f"This audit cannot say whether the {'models are' if result.models[1:] else 'model is'} biased."


def _obstacles(result: Result, model: ModelResult) -> Iterator[str]:
    for each in model.conclusions:
        if each.decision == UNDECIDED and each.obstacles and each.counts.images:
            yield f"It cannot pass, because {listed(each.obstacles)}."
        for row in () if each.among_predicted is None else each.among_predicted.itertuples():
            yield _by(result, each.attribute, f"among those faces, {phrases.measured(row, result.level)}")


def _deciding_gaps(result: Result) -> Iterator[str]:
    for each in sorted(result.conclusions, key=lambda each: each.decision != FAIL):
        if row := each.deciding:
            role = "the gap that allows no pass" if row.adjusted_for else "the gap that could be largest"
            role = "the gap that decides" if each.decision == FAIL else role
            said = f"By {each.attribute}, {role}" if result.attributes[1:] else sentence(role)
            errors = f" {phrases.error_rates(row)}." if row.significant else ""
            yield f"{said}: {phrases.measured(row, result.level)}.{errors}"


def _other_gaps(result: Result) -> Iterator[str]:
    """The largest of one model's other confirmed gaps."""
    others = result.gaps[result.gaps["significant"] & ~result.gaps["deciding"]]
    room = GAPS_IN_HEADLINE - sum(bool(each.deciding) for each in result.conclusions)
    # Every attribute gets its turn before any has a second.
    turns = others.groupby("attribute").cumcount().sort_values(kind="stable")
    shown = others.loc[turns.index[: max(room, 0)].sort_values()]
    for row in shown.itertuples():
        yield f"{_by(result, row.attribute, phrases.measured(row, result.level))} {phrases.error_rates(row)}."
    if more := len(others) - len(shown):
        yield f"The report has {counted(more, 'more confirmed gap')}."


def _within_others(result: Result, model: ModelResult) -> Iterator[str]:
    """Where another column changes the story, the overall gap and the other are said together."""
    for each in model.conclusions:
        # A gap at a common mix speaks of every face, so it goes before one in an intersection.
        changed = each.changed.sort_values("within", key=lambda names: names != "", kind="stable")
        for row in changed.drop_duplicates("change").itertuples():
            if row.change == EXPLAINED:
                there = f"that gap is {size(row.estimate)} {phrases.with_interval(row, result.level)}"
                said = f"it {by_how_much(row, size(row.overall))} overall, but {phrases.where(row)} {there}"
                yield f"{_by(result, each.attribute, said)} It is still a gap, and this shows no cause."
            elif result.models[1:] or not row.deciding:
                yield _by(result, each.attribute, phrases.measured(row, result.level))
        if each.not_adjusted_for:
            others = listed(each.not_adjusted_for)
            yield f"By {each.attribute}, the groups overlap too little to be compared at one mix of {others}."


def by_model(result: Result) -> pd.DataFrame:
    """For each model and attribute, in words: its decision and the gap that decides, or else its largest."""
    rows = []
    for model in result.models:
        for each in model.conclusions:
            gap = each.deciding or next(each.measured.dropna(subset="estimate").itertuples(), None)
            rows.append(
                {
                    "model": model.name,
                    "accuracy": f"{model.accuracy.overall:.1%}" if model.accuracy.images else "–",
                    "attribute": each.attribute,
                    "decision" if result.tolerance else "status": each.decision or each.status,
                    f"points ({result.level} interval)": (
                        f"{points(gap.estimate)} ({interval(gap.simultaneous_low, gap.simultaneous_high)})"
                        if gap
                        else "–"
                    ),
                    "gap": phrases.comparison(gap) if gap else "–",
                }
            )
    return pd.DataFrame(rows)


def _as_text(table: pd.DataFrame) -> str:
    columns = [[name, *cells] for name, cells in table.items()]
    padded = [[cell.ljust(max(map(len, column))) for cell in column] for column in columns]
    return "\n".join(f"  {'  '.join(row)}".rstrip() for row in zip(*padded, strict=True))


def _models_differ(result: Result) -> list[str]:
    """A gap that is confirmed in one model alone does not show that they differ: only the difference can."""
    tested = result.differences.dropna(subset="simultaneous_low")
    differs = (
        (tested["simultaneous_low"] * tested["simultaneous_high"] > 0)
        .groupby(tested["model"], sort=False)
        .any()
    )
    clauses = [
        f"{listed(names)} {verbs[len(names) > 1]}"
        for apart, verbs in (
            (True, ("differs", "differ")),
            (False, ("is not shown to differ", "are not shown to differ")),
        )
        if (names := list(differs.index[differs == apart]))
    ]
    return (
        [f"From {result.models[0].name}, on the confirmed gaps, {', and '.join(clauses)}."] if clauses else []
    )


def _more_readily(result: Result) -> Iterator[str]:
    """With two classes, two confirmed gaps that mirror each other are one fact."""
    (model,) = result.models
    if model.accuracy.confusion.shape != (2, 2):
        return
    # Of "smile" and "no_smile", people speak of the first.
    other, named = sorted(model.accuracy.confusion, key=lambda name: not name.startswith(("no", "neutral")))
    for each in model.conclusions:
        gaps = [(row.expression, row.reference, row.group) for row in each.confirmed.itertuples()]
        for expression, favoured, group in gaps:
            if expression == named and (other, group, favoured) in gaps:
                whom = f"{faces(each.attribute, favoured)} than for {faces(each.attribute, group)}"
                yield _by(result, each.attribute, f"it says “{named}” more readily for {whom}")


def _lack(model: ModelResult, attribute: str) -> str:
    """Why an attribute was not measured."""
    found, groups = model.conclusion(attribute), model.groups[attribute]
    if not found.counts.images:
        return "for lack of predictions that match the test set's expressions"
    if found.guessed:
        return "as a model guessed the groups, and guesses can invent a gap or hide one"
    if not found.counts.labels:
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
    labelled = f"{found.counts.labels:,} of {found.counts.images:,}"
    yield f"Labelled: {labelled} test images. Estimator: {found.estimator}.{looks}"
    if found.counts.non_random or found.counts.cannot_tell:
        holds = (
            "whichever groups the missing faces are in"
            if found.unknown_odds is None
            else f"if the missing faces' odds of a group are at most {found.unknown_odds:g} times as adverse"
        )
        yield (
            f"Since {doubts(found)}, the intervals hold {holds}, and only "
            "gaps that those could not explain are confirmed."
        )
    if (widest := found.widest) is not None:
        most = by_how_much(widest, f"up to {bound(widest.simultaneous_high)}")
        yield f"The largest gap{phrases.in_gate(found.decide_on)} that is still possible: it {most}."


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
    elif found.counts.labels < found.counts.images:
        yield "Leads need an independent encoder: --group-model. A model's own guesses err together with it."
