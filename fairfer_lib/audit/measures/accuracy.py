"""How well the model recognises the test set, and the signs that it was set up wrongly."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.optimize import linear_sum_assignment

from fairfer_lib._utils.wording import are, counted, quoted, some_of
from fairfer_lib.core.sample import shares
from fairfer_lib.data.labels import map_classes, model_classes
from fairfer_lib.data.manifest import Manifest

# A difference in accuracy that is too large to put down to the model being a little weak.
MARGIN = 0.1
# Heads the confusion matrix's column of blank predictions.
NO_PREDICTION = "(no prediction)"


class Fault(NamedTuple):
    """A sign that equal rates would say nothing of the model, in a clause and as a full warning."""

    reason: str
    warning: str


@dataclass(frozen=True)
class Accuracy:
    """``confusion`` counts every test image, or none if no prediction is one of the expressions.

    A blank prediction is a miss, as is every image of an expression that is never predicted.
    Nothing passes while there are ``faults``.
    """

    confusion: pd.DataFrame
    faults: tuple[Fault, ...] = ()

    @property
    def images(self) -> int:
        return int(self.confusion.to_numpy().sum())

    @property
    def blanks(self) -> int:
        return int(self.confusion[NO_PREDICTION].sum()) if NO_PREDICTION in self.confusion else 0

    @property
    def overall(self) -> float:
        return np.trace(self.confusion) / self.images if self.images else np.nan

    @property
    def mean_recall(self) -> float:
        return float(np.mean(np.diag(self.confusion) / self.confusion.sum(axis=1)))

    @property
    def warnings(self) -> list[str]:
        blanks = f"{counted(self.blanks, 'image')} with no prediction {are(self.blanks)} counted as missed."
        return [*(fault.warning for fault in self.faults), *[blanks] * bool(self.blanks)]


def measure_accuracy(test: Manifest, mapping: Mapping[str, str], *, from_table: bool) -> Accuracy:
    """Score the model's own predictions, after ``mapping`` its classes onto the test set's expressions."""
    truth = test.table["expression"]
    if "prediction" not in test.table or test.table["prediction"].isna().all():
        warning = (
            "Accuracy and DEO were not computed, because the test set has no predictions. Name the "
            "'classes' in the model file, or give the embedding table a 'prediction' column."
        )
        return Accuracy(pd.DataFrame(), (Fault("the test set has no predictions", warning),))
    classes = map_classes(model_classes(test), mapping)
    predicted = test.table["prediction"].map(classes).astype("string").fillna(NO_PREDICTION)
    confusion = truth.groupby([truth, predicted]).size().unstack(fill_value=0)
    never = list(confusion.index.difference(confusion.columns))
    # The true expressions come first and in the order of the rows, so that the diagonal holds the hits.
    others = sorted(confusion.columns.difference(confusion.index), key=lambda name: name == NO_PREDICTION)
    confusion = confusion.reindex(columns=[*confusion.index, *others], fill_value=0)
    accuracy, faults = Accuracy(confusion.rename_axis(columns="prediction")), []
    foreign, none_match = sorted(set(classes.values()) - set(confusion.index)), len(never) == len(confusion)
    if never:
        missed = f"{counted(int(confusion.loc[never].to_numpy().sum()), 'image')} can only count as missed"
        faults.append(
            _unmatched(never, foreign, "Accuracy and DEO were not computed" if none_match else missed)
        )
    # Which foreign name stands for which expression is for the user to say, and not for the answers.
    may_be_renamed = bool(foreign) and not set(never) <= set(classes.values())
    if not may_be_renamed and (
        fault := _wrong_order(accuracy, from_table) or _near_chance(accuracy, from_table)
    ):
        faults.append(fault)
    return Accuracy(pd.DataFrame() if none_match else accuracy.confusion, tuple(faults))


def _unmatched(never: list[str], foreign: list[str], effect: str) -> Fault:
    names = some_of(never, 20)
    reason = f"{quoted(never)} {are(len(never))} never predicted"
    warning = f"{effect}. Expressions that are never predicted: {names}."
    if foreign:
        warning += (
            f" Classes of the model that are no expression: {some_of(foreign, 20)}. If some are other names "
            "for the same thing, say so with --predictions CLASS=EXPRESSION,CLASS=EXPRESSION."
        )
    return Fault(reason, warning)


def _wrong_order(accuracy: Accuracy, from_table: bool) -> Fault | None:
    answered = accuracy.confusion.drop(columns=NO_PREDICTION, errors="ignore")
    rows, columns = linear_sum_assignment(answered, maximize=True)
    best = answered.to_numpy()[rows, columns].sum() / accuracy.images
    best_recall = shares(accuracy.confusion).to_numpy()[rows, columns].mean()
    # Renaming also helps a model that always gives one answer, but never beyond chance.
    if best < accuracy.overall + MARGIN or best_recall < 1 / len(answered) + MARGIN:
        return None
    swaps = [
        f"{answered.columns[column]} as {answered.index[row]}"
        for row, column in zip(rows, columns, strict=True)
        if row != column
    ]
    source = "how the predictions were named" if from_table else "'classes' in the model file"
    return Fault(
        "the classes may be in the wrong order",
        f"The class order may be wrong: accuracy is {accuracy.overall:.1%}, and would be {best:.1%} on "
        f"reading the model's {', '.join(swaps)}. Check {source}, and the test labels.",
    )


def _near_chance(accuracy: Accuracy, from_table: bool) -> Fault | None:
    n_expressions = len(accuracy.confusion)
    if n_expressions == 1 or accuracy.mean_recall >= 1 / n_expressions + MARGIN:
        return None
    cause = (
        "that the predictions are in the same order of rows as the expressions"
        if from_table
        else "the model's normalisation (mean and std), input size and colour order"
    )
    return Fault(
        "accuracy is near chance",
        f"Accuracy is near or below chance: {accuracy.mean_recall:.1%} averaged over expressions, where "
        f"guessing among {n_expressions} gives {1 / n_expressions:.1%}. Check {cause} before trusting any "
        "finding.",
    )
