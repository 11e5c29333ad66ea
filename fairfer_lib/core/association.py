"""Differential association (DiA), and the iEAT that it reformulates, through means instead of all pairs.

Embeddings are scaled to length 1, and every image has the same weight. Let m_e be the mean test embedding of
expression e, and v_j that of the probe's group j. The mean of 1 + cos over all pairs of images is
A(e, j) = 1 + m_e . v_j, so DiA is D = A(e, j) - A(e, k) = m_e . (v_j - v_k). ``sampling_error`` has its
interval and its corrected test.

The iEAT scores each target w as s(w) = w . (v_A - v_B). Its effect size is (mean_X s - mean_Y s) / sd(s),
with the sample deviation over X and Y together. Its p-value is the paper's test, shuffling X and Y.
"""

import warnings
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from fairfer_lib._utils.containers import check_same_order
from fairfer_lib._utils.errors import InputWarning
from fairfer_lib._utils.wording import are
from fairfer_lib.core.inputs import Options, check_groups, encode, subject_codes
from fairfer_lib.core.permutation import ROUNDING, pair_p_values
from fairfer_lib.core.sample import Sample
from fairfer_lib.core.sampling_error import SamplingError
from fairfer_lib.core.subjects import join_copies
from fairfer_lib.core.table import Comparisons
from fairfer_lib.core.vectors import Vectors, check_widths


def dia(
    test_embeddings: Any,
    expressions: Any,
    probe_embeddings: Any,
    groups: Any,
    *,
    test_subjects: Any = None,
    probe_subjects: Any = None,
    rule: str = "corrected",
    alpha: float = 0.05,
    n_permutations: int = 10_000,
    seed: int = 0,
) -> pd.DataFrame:
    """Differential association: how much nearer an expression lies to one probe group than to another.

    ``p_paper`` shuffles images between the reference and the compared group, one-sided, and tries every
    split when there are at most ``n_permutations``. It holds the test set fixed. ``p_corrected`` and the
    interval carry the sampling error of both sets. The family of ``p_corrected`` is every pair of groups
    and every expression of this call. The interval is for that one pair: it is not corrected.

    Parameters
    ----------
    test_embeddings, probe_embeddings : array of shape (images, width)
        From one model. Their length does not matter.
    expressions, groups : one label per test image, and per probe image
        An image whose label is missing is left out, with a warning that counts them.
    test_subjects, probe_subjects : one id per image, optional
        A subject's images within an expression, or within a group, count as one unit. So do images
        whose embeddings are exactly equal, with a warning that counts these copies.
    rule : "corrected" or "paper"
        The p-value that decides ``significant`` and ``validated``.
    alpha : float
        The significance level. Intervals have the level ``1 - alpha``.
    n_permutations, seed : int
        The number of shuffles, and their seed.

    Returns
    -------
    DataFrame
        One row per expression and non-reference group; ``n_reference`` and ``n_group`` count probe
        images. A row whose group or expression has fewer than two subjects is not estimable: its
        numbers are NaN.

    Examples
    --------
    >>> test = [[1, 0], [4, 3], [0, 1], [3, 4]]
    >>> probe = [[1, 0], [4, 3], [12, 5], [0, 1], [3, 4], [5, 12]]
    >>> table = dia(test, ["joy", "joy", "fear", "fear"], probe, ["a", "a", "a", "b", "b", "b"])
    >>> table[["expression", "reference", "group", "estimate", "p_paper"]].round(3)
      expression reference group  estimate  p_paper
    0       fear         b     a     0.348     0.05
    1        joy         a     b     0.348     0.05
    """
    options = Options(rule, alpha, n_permutations, seed)
    check_same_order(test_embeddings=test_embeddings, expressions=expressions, test_subjects=test_subjects)
    check_same_order(probe_embeddings=probe_embeddings, groups=groups, probe_subjects=probe_subjects)
    test = _sample("test", test_embeddings, "expressions", expressions, test_subjects)
    return compare(test, _sample("probe", probe_embeddings, "groups", groups, probe_subjects), options)


def _sample(role: str, embeddings: Any, name: str, labels: Any, subjects: Any) -> Sample:
    vectors = Vectors.unit(embeddings, f"{role}_embeddings")
    people, copies = join_copies(vectors.values, subject_codes(subjects, f"{role}_subjects", len(vectors)))
    if copies:
        warnings.warn(
            f"{role}_embeddings: exact copies count as one subject, and there {are(copies)} {copies:,}",
            InputWarning,
            stacklevel=3,
        )
    return Sample(vectors, encode(labels, name, len(vectors)), people)


def associations(test: Sample, probe: Sample) -> pd.DataFrame:
    """A(e, s), with expressions as rows and groups as columns; NaN where either has no image."""
    check_widths(test=test.vectors, probe=probe.vectors)
    present = np.outer(test.units.images, probe.units.images) > 0
    return pd.DataFrame(
        np.where(present, 1 + test.means @ probe.means.T, np.nan),
        index=test.labels.names.rename("expression"),
        columns=probe.labels.names.rename("group"),
    )


def compare(
    test: Sample,
    probe: Sample,
    options: Options,
    *,
    centred: bool = False,
    allowed: np.ndarray | bool = True,
    references: Mapping[Any, Any] | None = None,
) -> pd.DataFrame:
    """The DiA table; ``centred`` first takes each group's mean over expressions off its associations.

    ``allowed`` (expressions by groups) says which cells may be compared. ``references`` holds each
    expression's reference group fixed, whichever group is on top here.
    """
    check_widths(test=test.vectors, probe=probe.vectors)
    check_groups(probe.labels)
    mixing = np.diag(test.estimable * 1.0)
    if centred:
        mixing -= np.outer(test.estimable, test.estimable) / max(test.estimable.sum(), 1)
    directions = mixing @ test.means
    estimable = np.outer(test.estimable, probe.estimable) & allowed
    held = (
        probe.labels.names.get_indexer(list(map(references.get, test.labels.names))) if references else None
    )
    rows = Comparisons(
        directions @ probe.means.T, estimable, np.broadcast_to(probe.units.images, estimable.shape), held
    )
    residuals = probe.residuals(directions)
    scores = probe.weighted_scores(residuals, directions)

    p_paper = np.full(len(rows.estimate), np.nan)
    low, high = np.minimum(rows.reference, rows.group), np.maximum(rows.reference, rows.group)
    for j, k in set(zip(low[rows.estimable], high[rows.estimable], strict=True)):
        # One pair's shuffles serve all of its expressions; a change of sign turns a comparison round.
        shared = rows.estimable & (low == j) & (high == k)
        oriented = scores[:, rows.expression[shared]] * np.where(rows.reference[shared] == j, 1, -1)
        p_paper[shared] = pair_p_values(
            oriented[probe.codes == j], oriented[probe.codes == k], options.n_permutations, options.seed
        )

    error = SamplingError(test, probe, mixing, residuals)
    margin = error.margins(rows, options.alpha)
    return rows.table(
        test.labels,
        probe.labels,
        options,
        ci_low=rows.estimate - margin,
        ci_high=rows.estimate + margin,
        p_paper=p_paper,
        p_corrected=error.corrected_p_values(rows, scores, estimable, options),
    )


@dataclass(frozen=True)
class IeatResult:
    effect_size: float
    p_value: float


def ieat(x: Any, y: Any, a: Any, b: Any, *, n_permutations: int = 10_000, seed: int = 0) -> IeatResult:
    """Test whether targets ``x`` lean towards attribute ``a``, against ``b``, more than targets ``y`` do.

    Parameters
    ----------
    x, y, a, b : array of shape (images, width)
        The embeddings of the two target sets and the two attribute sets.
    n_permutations, seed : int
        The number of shuffles of ``x`` and ``y``, and their seed. If there are no more splits than
        that, all are tried.

    Returns
    -------
    IeatResult
        ``effect_size`` is the difference in mean score over the standard deviation of all target scores
        (0 if all are equal), and ``p_value`` is one-sided.

    Examples
    --------
    >>> result = ieat([[1, 0], [4, 3]], [[0, 1], [3, 4]], a=[[1, 0]], b=[[0, 1]])
    >>> round(result.effect_size, 3), round(result.p_value, 3)
    (1.441, 0.167)
    """
    Options(n_permutations=n_permutations, seed=seed)
    sets = {name: Vectors.unit(values, name) for name, values in zip("xyab", (x, y, a, b), strict=True)}
    check_widths(**sets)
    direction = np.subtract(*(sets[name].means(np.zeros(len(sets[name]), int), 1) for name in "ab"))
    first, second = sets["x"].scores(direction), sets["y"].scores(direction)
    spread = np.concatenate([first, second]).std(ddof=1)
    return IeatResult(
        effect_size=float((first.mean() - second.mean()) / spread) if spread > ROUNDING else 0.0,
        p_value=float(pair_p_values(first, second, n_permutations, seed)[0]),
    )
