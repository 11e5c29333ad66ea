"""Association and differential association (DiA), through class means instead of all pairs."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import stdtrit

from fairfer_lib.stats.inputs import Labels, Options, check_groups, encode, subject_codes
from fairfer_lib.stats.permutation import Contrasts, corrected_p_values, pair_p_values
from fairfer_lib.stats.subjects import Units
from fairfer_lib.stats.table import Comparisons
from fairfer_lib.stats.vectors import Vectors, check_widths


class Sample:
    """Vectors sorted into classes: a test set by expression, or a probe set by group."""

    def __init__(self, vectors: Vectors, labels: Labels, subjects: np.ndarray | None = None) -> None:
        self.vectors, self.labels = vectors, labels
        self.subjects = np.arange(len(vectors)) if subjects is None else subjects
        self.units = Units.of(labels.codes, len(labels), self.subjects)
        self.means = vectors.means(labels.codes, len(labels))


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
    split when there are at most ``n_permutations``. ``p_corrected`` shuffles subjects among all groups and
    takes the largest studentised difference: its family is every pair of groups and every expression of
    this call. Both hold the test set fixed. The interval carries the sampling error of both sets, and is
    for that one pair: it is not corrected.

    Parameters
    ----------
    test_embeddings, probe_embeddings : array of shape (images, width)
        From one model. Their length does not matter.
    expressions, groups : one label per test image, and per probe image
        An image whose label is missing is left out, with a warning that counts them.
    test_subjects, probe_subjects : one id per image, optional
        A subject's images within an expression, or within a group, count as one unit.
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
    test = Vectors.unit(test_embeddings, "test_embeddings")
    probe = Vectors.unit(probe_embeddings, "probe_embeddings")
    return compare(
        Sample(
            test,
            encode(expressions, "expressions", len(test)),
            subject_codes(test_subjects, "test_subjects", len(test)),
        ),
        Sample(
            probe,
            encode(groups, "groups", len(probe)),
            subject_codes(probe_subjects, "probe_subjects", len(probe)),
        ),
        options,
    )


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
    references: Mapping[Any, Any] | None = None,
) -> pd.DataFrame:
    """The DiA table; ``centred`` first takes each group's mean over expressions off its associations.

    ``references`` holds each expression's reference group fixed, whichever group is on top here.
    """
    check_widths(test=test.vectors, probe=probe.vectors)
    check_groups(probe.labels)
    mixing = np.eye(len(test.labels))
    if centred:
        mixing -= test.units.estimable / max(test.units.estimable.sum(), 1)
    scores = probe.vectors.scores(mixing @ test.means) * test.units.estimable
    estimable = np.outer(test.units.estimable, probe.units.estimable)
    held = (
        probe.labels.names.get_indexer(list(map(references.get, test.labels.names))) if references else None
    )
    rows = Comparisons(
        probe.units.means(scores).T, estimable, np.broadcast_to(probe.units.images, estimable.shape), held
    )

    p_paper, statistic = np.full((2, len(rows.estimate)), np.nan)
    family = [Contrasts(scores, probe.units)] if rows.estimable.any() else []
    if family:
        statistic = family[0].observed()[rows.reference, rows.group, rows.expression]
    low, high = np.minimum(rows.reference, rows.group), np.maximum(rows.reference, rows.group)
    for j, k in set(zip(low[rows.estimable], high[rows.estimable], strict=True)):
        # One pair's shuffles serve all of its expressions; a change of sign turns a comparison round.
        shared = rows.estimable & (low == j) & (high == k)
        facing = scores[:, rows.expression[shared]] * np.where(rows.reference[shared] == j, 1, -1)
        p_paper[shared] = pair_p_values(
            facing[probe.labels.codes == j],
            facing[probe.labels.codes == k],
            options.n_permutations,
            options.seed,
        )

    margin = _margins(test, probe, rows, scores, mixing, options.alpha)
    return rows.table(
        test.labels,
        probe.labels,
        options,
        ci_low=rows.estimate - margin,
        ci_high=rows.estimate + margin,
        p_paper=p_paper,
        p_corrected=corrected_p_values(statistic, family, options.n_permutations, options.seed),
    )


def _margins(
    test: Sample, probe: Sample, rows: Comparisons, scores: np.ndarray, mixing: np.ndarray, alpha: float
) -> np.ndarray:
    """Half-widths for m . (v_j - v_k), where all three means are estimates (Welch-Satterthwaite)."""
    shares = mixing[rows.expression].T ** 2
    towards_groups = test.vectors.scores(probe.means)
    from_test = (
        test.units.variances(towards_groups[:, rows.reference] - towards_groups[:, rows.group]) * shares
    )
    from_probe = np.array(rows.sides(probe.units.variances(scores).T))
    parts = np.vstack([from_test, from_probe])
    test_freedom, probe_freedom = test.units.degrees_of_freedom(), probe.units.degrees_of_freedom()
    freedom = np.vstack(
        [np.ones_like(shares) * test_freedom[:, None], probe_freedom[[rows.reference, rows.group]]]
    )

    # Each part uses the other set's estimated mean, so both contain the product of the two sets' errors.
    # In wide embeddings with little signal that product is most of the variance: count it once.
    test_errors = test.units.sketches(test.vectors, test.means)
    probe_errors = probe.units.sketches(probe.vectors, probe.means)
    product = (np.tensordot(test_errors, probe_errors, axes=(2, 2)) ** 2).sum(axis=(1, 3))
    twice = np.minimum.reduce(
        [np.add(*rows.sides(mixing**2 @ product)), from_test.sum(axis=0), from_probe.sum(axis=0)]
    )
    total = parts.sum(axis=0)
    welch = np.maximum(total**2 / np.maximum((parts**2 / freedom).sum(axis=0), np.finfo(float).tiny), 1)
    return stdtrit(welch, 1 - alpha / 2) * np.sqrt(total - twice)
