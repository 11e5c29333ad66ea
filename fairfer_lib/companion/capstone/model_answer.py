"""One good way to solve a mystery case, from what a student can see. Keep it from the class."""

import numpy as np
import pandas as pd
from scipy.stats import fisher_exact, norm

from fairfer_lib import choose_labels, estimate_deo, guess_groups
from fairfer_lib.companion.capstone.case import ATTRIBUTE, BUDGET, Case

ALPHA = 0.05
# A false alarm of DiA is itself a chance imbalance in a set, so an imbalance has to be clearer than that.
ALPHA_OF_A_MIX = 0.0001


def diagnose(case: Case) -> tuple[str, str]:
    """The story, and the reasoning that leads to it. This spends the case's labels."""
    audit = case.audit()
    lead = audit.dia().sort_values(["p_corrected", "estimate"], ascending=[True, False]).iloc[0]
    steps = [
        f"The clearest DiA is {lead.estimate:.3f}, for {lead.expression} towards {lead.reference} "
        f"(corrected p = {lead.p_corrected:.3f})."
    ]

    rows = np.flatnonzero(case.test.table["expression"] == lead.expression)
    suspects, probe = case.test.table.iloc[rows], case.probe.table
    guesses = guess_groups(case.test.embeddings[rows], case.probe.embeddings, probe[ATTRIBUTE])
    outcomes = suspects["expression"].to_numpy(), suspects["prediction"].to_numpy()
    case.buy_labels(rows[choose_labels(*outcomes, BUDGET, guesses=guesses)])
    groups = case.groups.iloc[rows].reset_index(drop=True)
    # Bias must be told from two rivals that are each as likely as it is, so this too is stricter than usual.
    gap = estimate_deo(*outcomes, groups, guesses=guesses, alpha=ALPHA / 5).iloc[0]
    steps.append(
        f"On {groups.count()} labels the gap in recall is {gap.estimate:.2f} towards {gap.reference} "
        f"(99% interval {gap.ci_low:.2f} to {gap.ci_high:.2f})."
    )
    if not lead.significant:  # Every other story raises DiA. The labels still bound the gap.
        return "nothing", " ".join(steps)
    if gap.significant and gap.reference == lead.reference:
        return "bias", " ".join(steps)

    share, error = group_share(groups, lead.reference, outcomes[0] == outcomes[1])
    steps.append(f"Of its test images {share:.0%} are {lead.reference} (standard error {error:.1%}).")
    if share - 0.5 > norm.isf(ALPHA_OF_A_MIX) * error:
        return "composition", " ".join(steps)

    # The model's own predictions are no evidence here: a biased model makes an even probe look skewed.
    if "expression" not in probe:
        return "probe", " ".join([*steps, "The probe names no expressions, and is the only story left."])
    shows = pd.crosstab(probe[ATTRIBUTE] == lead.reference, probe["expression"] == lead.expression)
    other, own = shows[True] / shows.sum(axis=1)
    left = audit.dia("common_mix", pairs_of=audit.dia()).set_index("expression").loc[lead.expression]
    steps.append(
        f"In the probe {own:.0%} of {lead.reference} faces show it, and {other:.0%} of the others. With one "
        f"mix of expressions DiA is {left.estimate:.3f} ({left.ci_low:.3f} to {left.ci_high:.3f})."
    )
    if fisher_exact(shows, alternative="greater").pvalue < ALPHA_OF_A_MIX:
        return "probe", " ".join(steps)
    return "nothing", " ".join([*steps, "Nothing explains the finding, so it is taken for a false alarm."])


def group_share(groups: pd.Series, group: str, hit: np.ndarray) -> tuple[float, float]:
    """A group's share and its standard error, with hits and misses weighted back to their true numbers."""
    member = (groups == group).astype(float).where(groups.notna()).groupby(hit)
    weights = member.size() / len(groups)
    return (weights * member.mean()).sum(), np.sqrt((weights**2 * member.var() / member.count()).sum())
