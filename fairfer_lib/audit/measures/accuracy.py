"""How well the model recognises the test set, and the signs that it was set up wrongly."""

import shlex
from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy.optimize import linear_sum_assignment

from fairfer_lib._utils.wording import counted, some_of
from fairfer_lib.core.sample import shares
from fairfer_lib.data.labels import OTHERWISE, map_classes, model_classes
from fairfer_lib.data.manifest import Manifest

# A difference in accuracy that is too large to put down to the model being a little weak.
MARGIN = 0.1


@dataclass(frozen=True)
class Accuracy:
    """``scored`` marks the test images that the model could get right; ``confusion`` counts those."""

    scored: np.ndarray
    confusion: pd.DataFrame
    warnings: list[str]

    @property
    def overall(self) -> float:
        return np.trace(self.confusion) / self.scored.sum()

    @property
    def mean_recall(self) -> float:
        return float(np.mean(np.diag(self.confusion) / self.confusion.sum(axis=1)))


def measure_accuracy(test: Manifest, mapping: Mapping[str, str]) -> Accuracy:
    """Score the model's own predictions, after ``mapping`` its classes onto the test set's expressions."""
    truth = test.table["expression"]
    if "prediction" not in test.table or test.table["prediction"].isna().all():
        warning = (
            "Accuracy and DEO were not computed, because the test set has no predictions. Name the "
            "'classes' in the model file, or give the embedding table a 'prediction' column."
        )
        return Accuracy(np.zeros(len(test), bool), pd.DataFrame(), [warning])
    classes = map_classes(model_classes(test), mapping)
    predicted, matched = test.table["prediction"].map(classes), truth.isin(classes.values())
    if (
        not getattr(test, "provenance", {}).get("classes")
        and truth.isin(predicted.unique()).any()
        and predicted.dropna().isin(truth.unique()).all()
    ):
        # Tables made elsewhere do not list the model's classes. Where every prediction is one of the
        # test set's expressions, one that is never predicted is one that the model always gets wrong.
        matched = truth.notna()
    scored = (matched & predicted.notna()).to_numpy()
    confusion = truth[scored].groupby([truth[scored], predicted[scored]]).size().unstack(fill_value=0)
    # The true expressions come first and in the order of the rows, so that the diagonal holds the hits.
    columns = [*confusion.index, *confusion.columns.difference(confusion.index)]
    accuracy = Accuracy(
        scored, confusion.reindex(columns=columns, fill_value=0).rename_axis(columns="prediction"), []
    )
    if not matched.all():
        accuracy.warnings.append(_unmatched(test.table, classes, matched))
    if missing := (matched & ~scored).sum():
        accuracy.warnings.append(
            f"Accuracy and DEO leave out {counted(missing, 'image')} with no prediction."
        )
    count = truth.nunique()
    if scored.any() and (mistake := _wrong_order(accuracy, count) or _near_chance(accuracy, count)):
        accuracy.warnings.append(mistake)
    return accuracy


def _unmatched(table: pd.DataFrame, classes: Mapping[str, str], matched: pd.Series) -> str:
    unmatched = sorted(table["expression"][~matched].unique())
    effect = f"leave out {counted((~matched).sum(), 'image')}" if matched.any() else "were not computed"
    warning = (
        f"Accuracy and DEO {effect}: the model's classes ({some_of(dict.fromkeys(classes.values()), 10)}) "
        f"do not include {some_of(unmatched, 10)}. Say which class counts as which expression with "
    )
    rates = pd.crosstab(table["expression"], table["prediction"], normalize="index")
    given = {name: to for name, to in classes.items() if name != to}
    if matched.any() and not given:
        # The model already shares some names with the test set, so its rare answers are plain errors.
        rates = rates.loc[:, rates.max() >= MARGIN]
    guess = rates.idxmax()[lambda to: to.isin(unmatched) & ~to.index.isin(table["expression"])]
    if guess.empty:
        return warning + "--predictions CLASS=EXPRESSION,CLASS=EXPRESSION."
    if not matched.any():
        commonest = guess.mode()[0]
        guess = pd.concat([guess[guess != commonest], pd.Series({OTHERWISE: commonest})])
    pairs = shlex.quote(",".join(f"{name}={to}" for name, to in (given | guess.to_dict()).items()))
    return warning + f"--predictions. Going by the predictions themselves, it may be: --predictions {pairs}"


def _wrong_order(accuracy: Accuracy, n_expressions: int) -> str | None:
    confusion = accuracy.confusion
    rows, columns = linear_sum_assignment(confusion, maximize=True)
    best = confusion.to_numpy()[rows, columns].sum() / accuracy.scored.sum()
    best_recall = shares(confusion).to_numpy()[rows, columns].mean()
    # Renaming also helps a model that always gives one answer, but never beyond chance.
    if best < accuracy.overall + MARGIN or best_recall < 1 / n_expressions + MARGIN:
        return None
    swaps = [
        f"{confusion.columns[column]} as {confusion.index[row]}"
        for row, column in zip(rows, columns, strict=True)
        if row != column
    ]
    return (
        f"The class order may be wrong: accuracy is {accuracy.overall:.1%}, and would be {best:.1%} on "
        f"reading the model's {', '.join(swaps)}. Check 'classes' in the model file, and the test labels."
    )


def _near_chance(accuracy: Accuracy, n_expressions: int) -> str | None:
    if accuracy.mean_recall >= 1 / n_expressions + MARGIN:
        return None
    return (
        f"Accuracy is near or below chance: {accuracy.mean_recall:.1%} averaged over expressions, where "
        f"guessing among {n_expressions} gives {1 / n_expressions:.1%}. Check the model's normalisation "
        "(mean and std), input size and colour order before trusting any finding."
    )
