"""The rules by which gaps pass or fail, and by which a covariate changes their story.

The tables are a ``Conclusion``'s ``pairs`` and ``stratified``. Gaps and the tolerance are shares.
``stats.gaps`` says which gaps are confirmed, which groups are too small to judge, and what ``bound`` (G6) is.

A pass needs every deciding pair to be estimable, with its ``bound`` within the tolerance, and two groups that
can be compared in every expression. No gap at a common mix or in an intersection may have an estimate above
the tolerance that is confirmed, or would be were the missing labels random. A pass does not bound those gaps.
Each part that ``settle`` passes has its own chance of error, of about alpha / 2.
"""

import numpy as np
import pandas as pd

from fairfer_lib.audit.stats.group_rates import AVERAGE, FALSE_POSITIVE, MEAN_RECALL, RECALL

PASS, FAIL, UNDECIDED = "pass", "fail", "undecided"
# How a covariate changes a gap.
EXPLAINED, LARGER = "explained", "larger"
# A gap could lie in the faces that a standardisation leaves out, so to explain one it needs this share.
ENOUGH_COVERAGE = 0.95
PAIR = ["measure", "expression", "read_as", "reference", "group"]
SETTLED = ["measure", "expression", "decision", "largest_possible", "decides"]


def decide(pairs: pd.DataFrame, stratified: pd.DataFrame, tolerance: float) -> str:
    """The decision on the gaps of the measures that decide."""
    decides = pairs["decides"].to_numpy()
    if fails(pairs, tolerance)[decides].any() or fails(stratified, tolerance).any():
        return FAIL
    # A pass is a claim about every group, so those that are too small for the bound count here.
    within = decides.any() and (pairs["bound"].to_numpy()[decides] <= tolerance).all()
    passes = within and over_every_expression(pairs) and not blocks_pass(stratified, tolerance).any()
    return PASS if passes else UNDECIDED


def deciding(
    pairs: pd.DataFrame, stratified: pd.DataFrame, tolerance: float
) -> tuple[int | None, int | None]:
    """The position of the gap on which the decision turns: in ``pairs``, or else in ``stratified``.

    It is the one that is shown to lie furthest beyond the tolerance, or else one that keeps the rest from
    passing, or else the one that could be largest.
    """
    decides, estimate, low, high = (
        pairs[name].to_numpy() for name in ("decides", "estimate", "simultaneous_low", "simultaneous_high")
    )
    if (beyond := decides & fails(pairs, tolerance)).any():
        return int(np.where(beyond, low, -np.inf).argmax()), None
    if (beyond := blocks_pass(stratified, tolerance)).any():
        return None, int(np.where(beyond, stratified["simultaneous_low"], -np.inf).argmax())
    # The other direction of a pair has the same interval, turned round.
    candidates = np.flatnonzero(decides & (estimate >= 0))
    keys = np.array([pairs["listed"], pairs["ci_high"], np.maximum(high, -low)])[:, candidates]
    return (int(candidates[np.lexsort(keys)[-1]]) if len(candidates) else None), None


def fails(gaps: pd.DataFrame, tolerance: float) -> np.ndarray:
    """Which gaps' simultaneous intervals lie wholly above the tolerance."""
    return gaps["eligible"].to_numpy() & (gaps["simultaneous_low"].to_numpy() > tolerance)


def blocks_pass(stratified: pd.DataFrame, tolerance: float) -> np.ndarray:
    """Which gaps, at a common mix or in an intersection, the labels show, and put beyond the tolerance."""
    shown = stratified["significant"].to_numpy() | stratified["if_random"].to_numpy()
    return shown & (stratified["estimate"].to_numpy() > tolerance)


def over_every_expression(pairs: pd.DataFrame) -> bool:
    """Whether two groups can be compared in each expression. Otherwise the averages leave some out."""
    recalls = pairs["measure"].to_numpy() == RECALL
    expressions = pairs["expression"].to_numpy()
    return set(expressions[recalls]) == set(expressions[recalls & pairs["estimate"].notna().to_numpy()])


def settle(pairs: pd.DataFrame, stratified: pd.DataFrame, tolerance: float) -> pd.DataFrame:
    """The decision on each part: average recall, each expression's recall and confusions, false positives."""
    own_part, stratified_part = _parts(pairs), _parts(stratified)
    bound, decides = pairs["bound"].to_numpy(), pairs["decides"].to_numpy()
    beyond, failed = fails(pairs, tolerance), set(stratified_part[fails(stratified, tolerance)])
    blocked = set(stratified_part[blocks_pass(stratified, tolerance)])
    averages_complete = over_every_expression(pairs)
    rows = []
    for part in sorted(dict.fromkeys(own_part), key=lambda part: part[0] != MEAN_RECALL):
        own = np.array([each == part for each in own_part])
        # Where only a part's recall decides, or only its confusions, the rest is left out of it.
        own = own & decides if decides[own].any() else own
        can_pass = (part[0] == RECALL or averages_complete) and part not in blocked
        decision = (
            FAIL
            if part in failed or beyond[own].any()
            else PASS
            if can_pass and bound[own].max() <= tolerance
            else UNDECIDED
        )
        rows.append((*part, decision, bound[own].max(), decides[own].any()))
    return pd.DataFrame(rows, columns=SETTLED)


def _parts(gaps: pd.DataFrame) -> np.ndarray:
    """Each gap's part, as its ``measure`` and ``expression`` in the table of what is settled."""
    pooled = {MEAN_RECALL: (MEAN_RECALL, AVERAGE), FALSE_POSITIVE: (FALSE_POSITIVE, "")}
    names = zip(gaps["measure"].to_numpy(), gaps["expression"].to_numpy(), strict=True)
    return np.fromiter((pooled.get(measure, (RECALL, expression)) for measure, expression in names), object)


def changes(pairs: pd.DataFrame, stratified: pd.DataFrame) -> np.ndarray:
    """How each stratified gap changes the story that the plain ones tell, if it does."""
    confirmed = pairs["significant"].to_numpy()
    keys = set(zip(*(pairs[name].to_numpy()[confirmed] for name in PAIR), strict=True))
    stratified_keys = zip(*(stratified[name].to_numpy() for name in PAIR), strict=True)
    confirmed_overall = np.array([key in keys for key in stratified_keys], bool)
    estimate, low, high, overall = (
        stratified[name].to_numpy()
        for name in ("estimate", "simultaneous_low", "simultaneous_high", "overall")
    )
    at_common_mix = stratified["within"].to_numpy() == ""
    at_common_mix &= stratified["coverage"].to_numpy() >= ENOUGH_COVERAGE
    explained = at_common_mix & confirmed_overall & (estimate < overall / 2) & (high < overall)
    larger = stratified["significant"].to_numpy() & (~confirmed_overall | (low > overall))
    return np.select([explained, larger], [EXPLAINED, LARGER], "")
