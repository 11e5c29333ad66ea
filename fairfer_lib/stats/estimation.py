"""Gaps in recall from a test set that is labelled in full or in part."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from scipy.stats import hypergeom

from fairfer_lib._utils.errors import InputError
from fairfer_lib.stats.cells import Cells, sum_by
from fairfer_lib.stats.guesses import read_guesses
from fairfer_lib.stats.inputs import Labels, Options, as_column, check_groups, encode
from fairfer_lib.stats.recalls import Recalls, Sums
from fairfer_lib.stats.table import Comparisons

CANNOT_TELL = "cannot tell"
# Stands in the expression column of a row about recall averaged over expressions.
AVERAGE = "average"
GAP = np.array([1.0, -1.0])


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
    error of both the labels and the test set, and hold however wrong the guesses are. Intervals allow for the
    choice of the reference. ``p_corrected`` is Bonferroni's over every pair of groups and every expression.
    ``p_paper`` is Fisher's one-sided exact test on the labelled images alone.

    Parameters
    ----------
    expressions, predictions : one label per test image
    groups : one label per test image
        Missing where unlabelled. The answer ``"cannot tell"`` is a label, and puts its image in no group.
    guesses : DataFrame, optional
        From :func:`guess_groups`, or one guessed group per image. Good guesses narrow the intervals, and
        estimates are shrunk towards them.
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
    if isinstance(predictions, pd.DataFrame):
        raise InputError("predictions must hold one label per image: estimate one model at a time")
    given = {"guesses": guesses, "subjects": subjects, "strata": strata}
    return Estimates.of(expressions, predictions, groups, **given).gaps(options)


@dataclass(frozen=True)
class Estimates:
    """One attribute's recalls under one or more models, and the tables that follow from them.

    ``model`` is a position among the columns of the predictions.
    """

    expressions: Labels
    groups: Labels
    recalls: Recalls
    labelled_hits: np.ndarray
    complete: np.ndarray

    @classmethod
    def of(
        cls,
        expressions: Any,
        predictions: Any,
        groups: Any,
        *,
        guesses: Any = None,
        subjects: Any = None,
        strata: Any = None,
    ) -> "Estimates":
        """The arguments of :func:`estimate_deo`, but ``predictions`` may have a column per model."""
        cells = Cells.of(expressions, predictions, subjects, strata)
        guessed = None if guesses is None else read_guesses(guesses, cells.length)
        answered, answers = _answers(groups, cells.length, guessed)
        labelled = answered[cells.rows]
        members = (answers.codes[cells.rows, None] == np.arange(len(answers))).astype(float)
        chances = None if guessed is None else _by_group(guessed, answers.names)[cells.rows]
        truth = cells.expressions
        return cls(
            truth,
            answers,
            Recalls.of(cells, labelled, members, chances),
            np.array([sum_by(truth.codes, members * hit[:, None], len(truth)) for hit in cells.hits]),
            np.bincount(truth.codes, ~labelled, len(truth)) == 0,
        )

    @property
    def averaged(self) -> np.ndarray:
        """The expressions that the average is over: those in which two groups can be compared."""
        return np.flatnonzero(self.recalls.estimable.sum(axis=1) > 1)

    def gaps(self, options: Options, model: int = 0) -> pd.DataFrame:
        """The table of :func:`estimate_deo`."""
        recalls = self.recalls
        rows = Comparisons(recalls.estimate[model], recalls.estimable, recalls.labelled)
        sums = Sums(recalls, np.column_stack(rows.sides(recalls.places[model])), GAP)
        hits, counts = rows.sides(self.labelled_hits[model]), rows.sides(recalls.labelled)
        return rows.table(
            self.expressions,
            self.groups,
            options,
            **sums.interval(_after_selection(options.alpha, recalls.estimable)[rows.expression]),
            p_paper=hypergeom.sf(hits[0] - 1, sum(counts), sum(hits), counts[0]),
            p_corrected=_corrected(sums.p_above_zero(), recalls.estimable),
        )

    def average_gaps(self, options: Options, model: int = 0) -> pd.DataFrame:
        """The same for recall averaged over expressions: a family of its own. ``p_paper`` is one-sided."""
        places, weights, estimable, counts = self._average(model)
        rows = Comparisons(
            (self.recalls.estimate.ravel()[places] @ weights)[None], estimable[None], counts[None]
        )
        sums = Sums(
            self.recalls, np.hstack([places[rows.reference], places[rows.group]]), np.kron(GAP, weights)
        )
        p_value = sums.p_above_zero()
        return rows.table(
            Labels(np.zeros(1, int), pd.Index([AVERAGE])),
            self.groups,
            options,
            **sums.interval(_after_selection(options.alpha, estimable)),
            p_paper=p_value,
            p_corrected=_corrected(p_value, estimable),
        )

    def by_group(self, options: Options, model: int = 0) -> pd.DataFrame:
        """Each group's recall of each expression and on average, with its labelled and estimated images."""
        recalls = self.recalls
        images = recalls.images[model]
        each = (
            recalls.places[model].reshape(-1, 1),
            np.ones(1),
            recalls.estimable.ravel(),
            recalls.labelled.ravel(),
        )
        tables = []
        for names, (places, weights, estimable, counts), total in (
            (self.expressions.names, each, images.ravel()),
            ([AVERAGE], self._average(model), images[self.averaged].sum(axis=0)),
        ):
            index = pd.MultiIndex.from_product([names, self.groups.names], names=["expression", "group"])
            table = _measured(Sums(recalls, places, weights), options.alpha, estimable).set_index(index)
            tables.append(table.assign(n_labelled=counts, n_images=np.rint(total).astype(int)).reset_index())
        return pd.concat(tables, ignore_index=True)

    def differences(
        self, rows: pd.DataFrame, options: Options, first: int = 0, second: int = 1
    ) -> pd.DataFrame:
        """For each ``expression``, ``reference`` and ``group``: one model's gap less another's, paired."""
        keys = rows[["expression", "reference", "group"]].reset_index(drop=True)
        measured = []
        for expression, *pair in keys.itertuples(index=False):
            sides = self.groups.names.get_indexer(pair)
            if (sides < 0).any() or (expression != AVERAGE and expression not in self.expressions.names):
                raise InputError(f"there is no comparison of {pair[0]!r} with {pair[1]!r} for {expression!r}")
            if expression in self.expressions.names:
                row = self.expressions.names.get_loc(expression)
                places = self.recalls.places[[first, second], row][:, sides]
                weights, estimable = np.ones(1), self.recalls.estimable[row]
            else:
                places = np.array([self._average(model)[0][sides] for model in (first, second)])
                _, weights, estimable, _ = self._average(first)
            sums = Sums(self.recalls, places.reshape(1, -1), np.kron(np.kron(GAP, GAP), weights))
            alpha = _after_selection(options.alpha, estimable)
            measured.append(_measured(sums, alpha, estimable[sides].all(keepdims=True)).iloc[0].tolist())
        return keys.join(pd.DataFrame(measured, columns=["estimate", "ci_low", "ci_high"], dtype=float))

    def _average(self, model: int) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
        """Per group: the places of the recalls to average, their weights, whether estimable, its labels."""
        recalls, averaged = self.recalls, self.averaged
        # A recall with too few labels enters with its wide interval, unless there are no such images at all.
        absent = (recalls.labelled == 0) & self.complete[:, None]
        estimable = (recalls.estimable[averaged].sum(axis=0) > len(averaged) / 2) & ~absent[averaged].any(
            axis=0
        )
        terms = averaged if len(averaged) else np.arange(len(self.expressions))
        weights = np.full(len(terms), 1 / len(terms))
        return recalls.places[model, terms].T, weights, estimable, recalls.labelled[terms].sum(axis=0)


def accuracy_difference(
    expressions: Any, first: Any, second: Any, *, subjects: Any = None, alpha: float = 0.05
) -> dict[str, float]:
    """The first predictions' accuracy less the second's, with a paired interval. It needs no group labels."""
    Options(alpha=alpha)
    length = len(as_column(expressions, "expressions"))
    both = pd.concat([as_column(each, "predictions", length) for each in (first, second)], axis=1)
    cells = Cells.of(expressions, both, subjects)
    # Accuracy is the recall of one expression in one group that hold every image.
    everyone = np.ones(len(cells.rows), bool)
    pooled = Labels(np.zeros(len(everyone), int), pd.Index([AVERAGE]))
    cells = Cells(cells.length, cells.rows, pooled, cells.hits, cells.subjects, cells.codes)
    recalls = Recalls.of(cells, everyone, everyone[:, None].astype(float))
    table = _measured(Sums(recalls, recalls.places.reshape(1, 2), GAP), alpha, recalls.estimable[0])
    return {name: float(table[name].iloc[0]) for name in table}


def _measured(sums: Sums, alpha: float | np.ndarray, estimable: np.ndarray) -> pd.DataFrame:
    columns = {"estimate": sums.estimate, **sums.interval(alpha)}
    return pd.DataFrame({name: np.where(estimable, values, np.nan) for name, values in columns.items()})


def _after_selection(alpha: float, estimable: np.ndarray) -> np.ndarray:
    """Of all pairs of k groups, the share 2/k that hold the highest is reported, and they miss most often."""
    return alpha * 2 / np.maximum(estimable.sum(axis=-1), 2)


def _corrected(one_sided: np.ndarray, estimable: np.ndarray) -> np.ndarray:
    groups = estimable.sum(axis=-1)
    return np.minimum(one_sided * np.sum(groups * (groups - 1)), 1)


def _answers(groups: Any, length: int, guesses: pd.DataFrame | None) -> tuple[np.ndarray, Labels]:
    """Which images have an answer, and their groups: -1 for no answer and for "cannot tell"."""
    column = as_column(groups, "groups", length)
    answered = column.notna().to_numpy()
    if not answered.any():
        raise InputError("groups holds no labels")
    given = encode(column[answered], "groups")
    unsure = [isinstance(name, str) and name.strip().lower() == CANNOT_TELL for name in given.names]
    names = given.names[~np.array(unsure)]
    if len(names) < 2 and guesses is not None:
        # A handful of labels can miss a group that the guesses know of.
        names = names.append(guesses.columns.difference(names))
    if not len(names):
        raise InputError(f"every label in groups is {CANNOT_TELL!r}")
    codes = np.full(length, -1)
    codes[answered] = names.get_indexer(given.names)[given.codes]
    answers = Labels(codes, names)
    check_groups(answers)
    return answered, answers


def _by_group(guesses: pd.DataFrame, names: pd.Index) -> np.ndarray:
    """The guesses' columns in the order of the groups. A group that has none gets an even chance."""
    if not names.isin(guesses.columns).any():
        raise InputError(
            f"no column of guesses is one of the groups: the columns are {list(guesses.columns[:10])} "
            f"and the groups are {list(names)}"
        )
    return guesses.reindex(columns=names, fill_value=0.5).to_numpy()
