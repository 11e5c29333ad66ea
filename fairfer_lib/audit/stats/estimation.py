"""The gap in recall between groups (DEO), from group labels for every test image or for some."""

from typing import Any

import numpy as np
import pandas as pd

from fairfer_lib._utils.containers import check_same_order
from fairfer_lib._utils.errors import InputError
from fairfer_lib._utils.missing import CANNOT_TELL, is_cannot_tell
from fairfer_lib.audit.stats.alpha import Plan
from fairfer_lib.audit.stats.cells import Cells
from fairfer_lib.audit.stats.gaps import compare_groups
from fairfer_lib.audit.stats.group_rates import group_rates
from fairfer_lib.audit.stats.guesses import read_guesses
from fairfer_lib.audit.stats.sample import LabelledSet
from fairfer_lib.audit.stats.weights import UNLABELLED, UNSURE
from fairfer_lib.core.inputs import Labels, Options, as_column, check_groups, encode
from fairfer_lib.core.table import COLUMNS, decide


def deo(
    expressions: Any,
    predictions: Any,
    groups: Any,
    *,
    subjects: Any = None,
    rule: str = "corrected",
    alpha: float = 0.05,
    n_permutations: int = 10_000,
    seed: int = 0,
) -> pd.DataFrame:
    """Difference in equal opportunity: how much more often an expression is recognised in one group.

    ``p_paper`` is Fisher's one-sided exact test, which is what shuffling images between the two groups
    converges to. ``p_corrected`` is Bonferroni's over every pair of groups and every expression of this call.
    The interval is Newcombe's, on sample sizes reduced for repeated subjects, and is not corrected.

    Parameters
    ----------
    expressions, predictions, groups : one label per test image
        An image whose expression or group is missing is left out, with a warning that counts them.
    subjects : one id per image, optional
        A subject's images of one expression within one group count as one unit.
    rule, alpha
        As for :func:`dia`.
    n_permutations, seed
        Change nothing, as nothing is shuffled.

    Returns
    -------
    DataFrame
        The columns of :func:`dia`; ``n_reference`` and ``n_group`` count that expression's test images.
        A row whose group has fewer than two subjects with the expression is not estimable.

    Examples
    --------
    >>> predicted = ["joy"] * 6 + ["fear"] * 4
    >>> table = deo(["joy"] * 10, predicted, ["a"] * 5 + ["b"] * 5)
    >>> table[["expression", "reference", "group", "estimate", "p_paper"]].round(3)
      expression reference group  estimate  p_paper
    0        joy         a     b       0.8    0.024
    """
    options = Options(rule, alpha, n_permutations, seed)
    check_same_order(expressions=expressions, predictions=predictions, subjects=subjects, groups=groups)
    expressions = as_column(expressions, "expressions")  # Once: it may be a generator.
    members = encode(groups, "groups", len(expressions))
    check_groups(members)
    cells = Cells.of(expressions.array, predictions, subjects, needed=members.codes >= 0)
    return _table(LabelledSet(cells, Labels(members.codes[cells.rows], members.names)), options)


def estimate_deo(
    expressions: Any,
    predictions: Any,
    groups: Any,
    *,
    guesses: Any = None,
    subjects: Any = None,
    strata: Any = None,
    rule: str = "corrected",
    alpha: float = 0.05,
    seed: int = 0,
) -> pd.DataFrame:
    """Estimate :func:`deo`'s gaps when only some test images have a group label.

    The labelled images must be a random sample of each expression's hits and of its misses, as those of
    :func:`choose_labels` and a plain random sample are. Intervals and ``p_corrected`` carry the sampling
    error of both the labels and the test set, and hold however wrong the guesses are.
    ``p_paper`` is Fisher's one-sided exact test on the labelled images alone. Where they were chosen for
    other models too, it is the one-sided test that ``p_corrected`` corrects.

    Parameters
    ----------
    expressions, predictions : one label per test image
    groups : one label per test image
        Missing where unlabelled. The answer ``"cannot tell"`` puts its image in no group, and intervals and
        ``p_corrected`` then hold whichever groups those images are really in.
    guesses : DataFrame, optional
        From :func:`guess_groups`, or one guessed group per image. Good guesses narrow the intervals, and
        bad ones do not bias the estimates.
    subjects : one id per image, optional
        A subject's images count as one unit. Do not copy a label to the subject's other images: that
        favours subjects with many.
    strata : one label per image, optional
        Needed when the images were chosen for other or further models: the sample is then random only among
        images on which those models' hits agree, and this names those sets.
    rule, alpha
        As for :func:`deo`.
    seed
        Changes nothing, as nothing is shuffled.

    Returns
    -------
    DataFrame
        The columns of :func:`deo`; ``n_reference`` and ``n_group`` count labelled images. A row is not
        estimable if a group has under two labelled subjects, or the hits or misses have under two labels.

    Examples
    --------
    Group a has 3 of 4 labelled hits and 1 of 4 labelled misses, so about 12 of 16 hits and 1 of 4 misses.

    >>> groups = [*"aaab", *[None] * 12, *"abbb"]
    >>> table = estimate_deo(["joy"] * 20, ["joy"] * 16 + ["fear"] * 4, groups)
    >>> table[["reference", "group", "estimate"]].round(3)  # 12/13 - 4/7
      reference group  estimate
    0         a     b     0.352
    """
    options = Options(rule, alpha, seed=seed)
    cells = Cells.of(expressions, predictions, subjects, strata, groups=groups, guesses=guesses)
    guessed = None if guesses is None else read_guesses(guesses, cells.length)
    answers = _answers(groups, cells.length, guessed)
    chances = None if guessed is None else _by_group(guessed, answers.names)[cells.rows]
    return _table(LabelledSet(cells, Labels(answers.codes[cells.rows], answers.names), chances), options)


def _table(sample: LabelledSet, options: Options) -> pd.DataFrame:
    if len(sample.cells.predictions) > 1:
        raise InputError("predictions must hold one label per image: estimate one model at a time")
    pairs = compare_groups(group_rates(sample, only_recall=True), Plan(options.alpha), small_reference=True)
    # The expressions keep the type that the caller gave them.
    pairs["expression"] = sample.cells.expressions.names.repeat(len(pairs) // len(sample.cells.expressions))
    return decide(pairs[pairs["listed"]], options.rule, options.alpha)[COLUMNS].reset_index(drop=True)


def _answers(groups: Any, length: int, guesses: pd.DataFrame | None) -> Labels:
    column = as_column(groups, "groups", length)
    answered = column.notna().to_numpy()
    if not answered.any():
        raise InputError("groups holds no labels")
    given = encode(column[answered], "groups")
    names = given.names[[not is_cannot_tell(name) for name in given.names]]
    if len(names) < 2 and guesses is not None:
        # A handful of labels can miss a group that the guesses know of.
        names = names.append(guesses.columns.difference(names))
    if not len(names):
        raise InputError(f"every label in groups is {CANNOT_TELL!r}")
    codes = np.full(length, UNLABELLED)
    # A placeholder such as "unknown" has the code -1, and so takes the position that is added last.
    positions = np.append(names.get_indexer(given.names), -1)[given.codes]
    codes[answered] = np.where(positions < 0, UNSURE, positions)
    answers = Labels(codes, names)
    check_groups(answers)
    return answers


def _by_group(guesses: pd.DataFrame, names: pd.Index) -> np.ndarray:
    """The guesses' columns in the order of the groups. A group that has none gets no help."""
    if not names.isin(guesses.columns).any():
        raise InputError(
            f"no column of guesses is one of the groups: the columns are {list(guesses.columns[:10])} "
            f"and the groups are {list(names)}"
        )
    return guesses.reindex(columns=names, fill_value=0.0).to_numpy()
