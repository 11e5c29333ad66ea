"""Our own example of a report, marked against the rubric. Its figures come from analysing one fixed case."""

from pathlib import Path

import numpy as np
from jinja2 import StrictUndefined, Template

from fairfer_lib import choose_labels, estimate_deo
from fairfer_lib.companion.capstone.case import ATTRIBUTE, BUDGET
from fairfer_lib.companion.capstone.model_answer import group_share
from fairfer_lib.companion.capstone.mystery import mystery
from fairfer_lib.companion.capstone.rubric import criteria, full_marks

# The first case of composition beyond the numbers that a class can have.
SEED, NUMBER = 0, 1003


def example_report() -> str:
    case, key = mystery(SEED, NUMBER)
    lead = case.audit().dia().sort_values(["p_corrected", "estimate"], ascending=[True, False]).iloc[0]
    rows = np.flatnonzero(case.test.table["expression"] == lead.expression)
    truth, predicted = (case.test.table[column].to_numpy()[rows] for column in ("expression", "prediction"))
    case.buy_labels(rows[choose_labels(truth, predicted, BUDGET)])
    groups, hit = case.groups.iloc[rows].reset_index(drop=True), truth == predicted
    gap = estimate_deo(truth, predicted, groups).iloc[0]
    share, error = group_share(groups, lead.reference, hit)
    planned_error = 2 * np.sqrt(hit.mean() * (1 - hit.mean()) / BUDGET)

    probe = case.probe.table
    shows = (probe["expression"] == lead.expression).groupby(probe[ATTRIBUTE]).mean()
    marks = {
        "Diagnosis": (2, f"The right story, expression and group, on {BUDGET} labels."),
        "Use of labels": (2, "It says what gap it could detect, draws at random, and weights back."),
        "Rival stories": (
            1,
            "It has evidence against two rivals. A probe's size is none against the third: a skew does not "
            f"shrink with size. It should have counted {lead.expression} in the probe: "
            + ", and ".join(f"{rate:.0%} of faces with {ears} ears" for ears, rate in shows.items())
            + ".",
        ),
        "Statistics": (2, "The corrected rule, with intervals and counts."),
        "Limits": (
            1,
            f"It names a limit without its size. By its own interval, a gap of {100 * gap.ci_high:.0f} "
            "points is still possible.",
        ),
    }
    template = Template(Path(__file__).with_suffix(".md").read_text("utf-8"), undefined=StrictUndefined)
    return template.render(
        key=key,
        lead=lead,
        gap=gap,
        hit=hit,
        share=share,
        error=error,
        budget=BUDGET,
        labelled_hits=groups[hit].count(),
        planned=1.96 * planned_error,
        detectable=2.8 * planned_error,  # Found four times in five.
        criteria=criteria(),
        marks=marks,
        total=sum(each.weight * marks[each.name][0] for each in criteria()),
        full_marks=full_marks(),
        percent="{:.0%}".format,
        points=lambda value: round(100 * value),
    )
