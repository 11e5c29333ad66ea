"""What one attribute's answer leaves open, and what is settled all the same."""

import math
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from fairfer_lib._utils.wording import counted, listed, quoted
from fairfer_lib.audit.conclusion import FAIL, NO_GAP, PASS, UNCONFIRMED, UNDECIDED, Conclusion
from fairfer_lib.audit.measures.registry import MEASURES
from fairfer_lib.audit.report.phrases import bound, by_how_much, in_gate, size, tolerance, where
from fairfer_lib.audit.result import Result
from fairfer_lib.audit.stats.group_rates import CONFUSION, RECALL

GROUPS_NAMED = 4


def still_open(result: Result, found: Sequence[Conclusion]) -> Iterator[str]:
    """For one attribute, in any of the models."""
    name, bounds = found[0].attribute, [each.largest_possible for each in found]
    if all(each.status == NO_GAP for each in found) and not result.tolerance:
        yield f"No gap{in_gate(found[0].decide_on)} was found by {name}, but " + (
            "the groups are too small to rule out any."
            if None in bounds
            else f"one of up to {bound(max(each or 0 for each in bounds))}, either way, is still possible."
        )
    if not result.models[1:]:
        yield from _settled(result, found[0])
    yield from _suggested(result, name)
    if (parts := _too_few(found)) and any(each is not None for each in bounds):
        yield f"By {name}, there are too few faces to judge {'; '.join(parts)}."


def _settled(result: Result, found: Conclusion) -> Iterator[str]:
    """The decision on each part, unless the lead has said it of them all."""
    parts, words = found.settled, {FAIL: "beyond it", PASS: "within it", UNDECIDED: "open"}
    if set(parts["decision"]) <= {UNDECIDED} or set(parts["decision"]) == {found.decision}:
        return
    clauses = [
        f"{word} for {listed(names)}"
        for decision, word in words.items()
        if (names := [_part(row, found) for row in parts[parts["decision"] == decision].itertuples()])
    ]
    against = "the tolerance" if result.tolerance else f"a tolerance of {tolerance(None)}"
    gate = f" The decision rests on {MEASURES[found.decide_on].title} alone." if found.decide_on else ""
    yield f"Against {against}, the gaps by {found.attribute} are {'; '.join(clauses)}.{gate}"


def _part(row: Any, found: Conclusion) -> str:
    if row.measure != RECALL:
        return MEASURES[row.measure].title
    return f"{'the confusions of ' * (found.decide_on == CONFUSION)}“{row.expression}”"


def _suggested(result: Result, attribute: str) -> Iterator[str]:
    """The largest gap that the labels show and that is not confirmed, for each of the two reasons."""
    rows = [(row, model) for model in result.models for row in _unconfirmed(model.conclusion(attribute))]
    for outside_gate in False, True:
        if not (alike := [each for each in rows if each[0].secondary == outside_gate]):
            continue
        row, model = max(alike, key=lambda each: each[0].estimate)
        among = f" {where(row)}" if where(row) else ""
        who = f"the model {model.name}" if result.models[1:] else "it"
        seen = f"By {attribute}, the labels show that {who} {by_how_much(row, size(row.estimate))}{among}."
        if outside_gate:
            yield f"{seen} That measure is outside the gate, so it confirms and decides nothing."
        else:
            why = (
                f"some faces lack a group or a value of {row.adjusted_for}"
                if row.adjusted_for
                else doubts(model.conclusion(attribute))
            )
            yield f"{seen} That is not confirmed, since {why}.{_tipping_point(row)}"


def _unconfirmed(found: Conclusion) -> Iterator[Any]:
    if len(found.suggested) or found.status != UNCONFIRMED:
        return found.suggested.itertuples()
    within_others = found.stratified[found.stratified["if_random"]]
    return within_others.assign(secondary=False, tipping_odds=math.nan).itertuples()


def _tipping_point(row: Any) -> str:
    if math.isnan(row.tipping_odds):
        return ""
    if row.tipping_odds <= 1:
        return " Even a slight skew among the faces of unknown group could explain it."
    odds = f"{row.tipping_odds:g}"
    return (
        f" To explain it, the odds of a group among the unknown faces would have to be over {odds} times as "
        f"adverse as among the labelled ones. If they cannot be, --unknown-odds {odds} confirms it."
    )


def doubts(found: Conclusion) -> str:
    counts = found.counts
    reasons = {
        f"{counted(counts.non_random, 'label')} may not be a random sample": counts.non_random,
        f"the answer is “cannot tell” for {counted(counts.cannot_tell, 'face')}": counts.cannot_tell,
    }
    return listed(
        [reason for reason, count in reasons.items() if count] or ["some errors have too few labels"]
    )


def _too_few(found: Sequence[Conclusion]) -> list[str]:
    by_group: dict[str, list[str]] = {}
    for group, expression in _in_any(each.too_few for each in found):
        by_group.setdefault(group, []).append(expression)
    cells = [f"{quoted(expressions)} in the group “{group}”" for group, expressions in by_group.items()]
    everywhere, unseen = (
        _in_any(each.left_out_expressions for each in found),
        _in_any(each.unseen_groups for each in found),
    )
    return [
        *([f"{quoted(everywhere)} in any two groups"] if everywhere else []),
        *cells[:GROUPS_NAMED],
        *([f"parts of {counted(len(cells) - GROUPS_NAMED, 'more group')}"] if cells[GROUPS_NAMED:] else []),
        *(f"the group “{group}”, which no sampled face is in" for group in unseen),
    ]


def _in_any(lists: Iterable[Sequence[Any]]) -> list[Any]:
    return list(dict.fromkeys(item for each in lists for item in each))
