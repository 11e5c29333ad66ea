"""One good way to solve a mystery case, from what a student can see."""

import numpy as np

from fairfer_lib.book.capstone.mystery import BUDGET, Case
from fairfer_lib.stats.agreement import along


def diagnose(case: Case) -> tuple[str, str]:
    """The story, and the reasoning that leads to it."""
    table = case.audit().dia()
    finding = table.nlargest(1, "estimate")
    row = finding.iloc[0]
    steps = [
        f"The largest DiA is {row.estimate:.3f}, for {row.expression} towards {row.reference} "
        f"(corrected p = {row.p_corrected:.3f})."
    ]
    if not row.significant:
        return "nothing", steps[0]

    # Labels come before the probe control, because conditioning on predictions removes real bias too.
    suspects = np.flatnonzero(case.test.table["expression"] == row.expression)
    case.buy_labels(np.random.default_rng(0).permutation(suspects)[:BUDGET])
    audit = case.audit()
    gap = audit.deo().set_index("expression").loc[row.expression]
    steps.append(
        f"On {BUDGET} labels DEO is {gap.estimate:.2f} towards {gap.reference} "
        f"(corrected p = {gap.p_corrected:.3f})."
    )
    if gap.significant and gap.reference == row.reference:
        return "bias", " ".join(steps)

    for story, name, control in (
        ("composition", "a balanced test set", audit.dia("balanced")),
        ("probe", "one expression mix in the probe", audit.dia("common_mix")),
    ):
        left = along(control, finding).iloc[0]
        steps.append(f"With {name} DiA is {left:.3f}.")
        if left < row.estimate / 2:
            return story, " ".join(steps)
    return "nothing", " ".join([*steps, "Nothing explains the finding, so it is taken for a false alarm."])
