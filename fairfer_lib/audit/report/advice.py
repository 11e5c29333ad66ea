"""What to do next, with the commands that go on with the same audit."""

import shlex
from collections.abc import Iterable, Iterator, Sequence

import pandas as pd

from fairfer_lib._utils.wording import counted, listed
from fairfer_lib.audit.conclusion import NOT_MEASURED, Conclusion, attributes_of
from fairfer_lib.audit.report.phrases import faces, in_gate, tolerance
from fairfer_lib.audit.result import Result

# A piece of advice, and the command that follows it, if there is one.
Step = tuple[str, str]
NEEDS_NAMED = 4


def next_steps(result: Result) -> list[Step]:
    found = result.conclusions
    steps = [*_about_inputs(found), *_more_labels(result), *_more_faces(result)]
    if not result.tolerance and any(each.status != NOT_MEASURED for each in found):
        steps.append(("For a pass or a fail, say what gap matters with --tolerance POINTS.", ""))
    return steps


def _about_inputs(found: Sequence[Conclusion]) -> Iterator[Step]:
    if not any(each.counts.images for each in found):
        yield "Give the test set predictions of its expressions: no gap shows without them.", ""
    if guessed := attributes_of(each for each in found if each.guessed):
        yield f"In place of {listed(guessed)}, have people label a few faces: see fairfer label --ask.", ""
    if doubtful := attributes_of(
        each for each in found if each.counts.non_random and each.status != NOT_MEASURED
    ):
        yield f"If the labels of {listed(doubtful)} were drawn at random, say so with --random-labels.", ""


def _more_labels(result: Result) -> Iterator[Step]:
    if not (wanting := [each for each in result.conclusions if each.labels_needed]):
        return
    budget = max(each.labels_needed or 0 for each in wanting)
    labels = counted(budget, "more face" if any(each.counts.labels for each in wanting) else "face")
    if not result.tolerance and any(each.status == NOT_MEASURED for each in wanting):
        step = f"To measure {listed(attributes_of(wanting))}, begin by labelling {labels}."
    else:
        step = f"To {_settle(result, wanting)}, label {labels}, which would probably be enough."
    yield f"{step} Then audit again with --answers.", _label_command(result, budget)


def _more_faces(result: Result) -> Iterator[Step]:
    found, groups = result.conclusions, result.models[0].groups
    complete = [each for each in found if each.counts.labels == each.counts.images]
    if alone := attributes_of(each for each in complete if len(groups[each.attribute]) == 1):
        yield f"Add test faces of another group, to measure {listed(alone)}.", ""
    if not (small := [each for each in found if each.too_small and each.attribute not in alone]):
        return
    yield f"This test set is too small to {_settle(result, small)}.{_faces_needed(small)}", ""
    if unsure := attributes_of(each for each in small if each.counts.cannot_tell):
        step = "“Cannot tell” widens the intervals however many faces there are"
        yield f"{step}, so find those faces' {listed(unsure)} by other means if you can.", ""
    left = max(each.counts.images - each.counts.labels for each in small)
    if left and not any(each.labels_needed for each in found):
        step = f"Labelling its {counted(left, 'unlabelled face')} would narrow the answer all the same."
        yield step, _label_command(result, left)


def _faces_needed(found: Sequence[Conclusion]) -> str:
    """The most that any model needs, for the few groups and expressions that need most."""
    wanted = pd.concat(each.faces_needed.assign(attribute=each.attribute) for each in found)
    wanted = wanted.sort_values("more", ascending=False, kind="stable").drop_duplicates(
        ["attribute", "group", "expression"]
    )
    if wanted.empty:
        return ""
    named = [
        f"{row.more:,} more of “{row.expression}” in {faces(row.attribute, row.group)}"
        for row in wanted.head(NEEDS_NAMED).itertuples()
    ]
    rest = [f"fewer in {counted(len(wanted) - NEEDS_NAMED, 'other cell')}, which the report lists"] * (
        len(wanted) > NEEDS_NAMED
    )
    return f" It would take about {listed(named + rest)}."


def _settle(result: Result, found: Iterable[Conclusion]) -> str:
    gap = f"gap{in_gate(result.options.decide_on)} by {listed(attributes_of(found))}"
    return f"settle whether every {gap} is within {tolerance(result.tolerance)}"


def _label_command(result: Result, budget: int) -> str:
    arguments, folder = result.invocation
    if arguments is None:
        attributes = (f"--attribute {shlex.quote(name)}" for name in result.attributes)
        arguments = " ".join(["--test SET ...", *attributes])
    return f"fairfer label {arguments} --budget {budget} --out {shlex.quote(str(folder))}"
