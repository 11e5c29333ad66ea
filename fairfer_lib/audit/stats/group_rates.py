"""The measures: which images are successes, and over which expressions. Each group's rates follow.

In (R1), y is 1 if the prediction is as below, and m is equal over the expressions below:

- ``deo``: right, over one expression.
- ``mean_recall``: right, over all in which two groups can be compared.
- ``false_positive``: not the class k, over those but for k.
- ``confusion``: not the class k, over one expression other than k.

So higher is always better, and tables show 1 - p for the last two. False positives are measured for every
class that the model predicts, also one that no test face shows. A blank prediction is a miss, and of no
class. Equal weights keep a group's own mix of expressions from passing for bias. ``sample.LabelledSet`` says
which rates have labels enough.
"""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pandas as pd

from fairfer_lib.audit.stats.cells import Cells
from fairfer_lib.audit.stats.limits import wilson_margin
from fairfer_lib.audit.stats.rates import Rates
from fairfer_lib.audit.stats.ratios import Definitions
from fairfer_lib.audit.stats.sample import LabelledSet

RECALL, MEAN_RECALL, FALSE_POSITIVE, CONFUSION = "deo", "mean_recall", "false_positive", "confusion"
# Stands in the expression column of a row about recall averaged over expressions.
AVERAGE = "average"


class RateNames(NamedTuple):
    """What each rate is, in three (rates,) arrays.

    For false positives, ``expression`` is the class that is wrongly predicted. For a confusion it is the true
    expression, and ``read_as``, which is otherwise empty, is the predicted class.
    """

    measure: np.ndarray
    expression: np.ndarray
    read_as: np.ndarray

    @classmethod
    def of(cls, rates: Iterable[tuple]) -> "RateNames":
        return cls(*(np.fromiter(column, object) for column in zip(*rates, strict=True)))

    def take(self, rates: np.ndarray) -> "RateNames":
        return RateNames(*(column[rates] for column in self))

    @property
    def is_error(self) -> np.ndarray:
        """(rates,). A higher rate is always better, so a rate of errors is held as its opposite."""
        return (self.measure == FALSE_POSITIVE) | (self.measure == CONFUSION)

    def successes(self, cells: Cells, images: np.ndarray, model: int = 0) -> np.ndarray:
        """y in (R1), as (images, rates): a hit, or for a rate of errors, any class but the wrong one."""
        predicted = cells.predictions[model]
        wrong = np.where(self.measure == CONFUSION, self.read_as, self.expression)
        is_wrong = np.vstack([predicted.names.to_numpy(object)[:, None] == wrong, np.zeros(len(wrong), bool)])
        return np.where(self.is_error, ~is_wrong[predicted.codes[images]], cells.hits[model][images, None])

    def terms(self, cells: Cells, compared: np.ndarray) -> np.ndarray:
        """(rates, expressions): those that each is over. Averages take the ``compared``, (expressions,)."""
        named, measure = (
            self.expression[:, None] == cells.expressions.names.to_numpy(object),
            self.measure[:, None],
        )
        return np.select(
            [measure == MEAN_RECALL, measure == FALSE_POSITIVE], [compared, compared & ~named], named
        )


def compared_in(estimable: np.ndarray) -> np.ndarray:
    """From (expressions, groups) to (expressions,): those in which two groups can be compared."""
    return estimable.sum(axis=1) > 1


def equal_mix(terms: np.ndarray) -> np.ndarray:
    """m in (R1), from (rates, terms) to (terms, rates). A rate over none is never estimable."""
    terms = terms | ~terms.any(axis=1, keepdims=True)
    return terms.T / terms.sum(axis=1)


def every_rate(sample: LabelledSet) -> RateNames:
    """Each recall, their average, each predicted class's false positives, and each confusion that occurs."""
    cells, predicted, example = sample.cells, sample.cells.predictions[0], sample.categories.example
    rates = [(RECALL, name, "") for name in cells.expressions.names] + [(MEAN_RECALL, AVERAGE, "")]
    # With two classes, one's false positives are the other's misses, and so is its one confusion.
    if len(classes := list(predicted.names)) > 2:
        seen = sorted(zip(cells.expressions.codes[example], predicted.codes[example], strict=True))
        rates += [(FALSE_POSITIVE, classes[said], "") for said in sorted({said for _, said in seen} - {-1})]
        for shown in range(len(cells.expressions)):
            wrong = [said for each, said in seen if each == shown and said not in (shown, -1)]
            # An expression that is never misread keeps one confusion, whose limits are those of any other.
            rates += [(CONFUSION, classes[shown], classes[said]) for said in wrong or [int(shown == 0)]]
    names = RateNames.of(rates)
    has_terms = names.terms(cells, compared_in(sample.estimable)).any(axis=1)
    return names.take(has_terms | (names.measure != FALSE_POSITIVE))


@dataclass(frozen=True)
class GroupRates:
    """The first model's rates.

    Attributes
    ----------
    sample : LabelledSet
    names : RateNames
    definitions : Definitions
    terms : (rates, post-strata)
        Those that each rate is over.
    estimable : (rates, groups)
    at_random, known : Rates
        From the sample's two sets of weights.
    """

    sample: LabelledSet
    names: RateNames
    definitions: Definitions
    terms: np.ndarray
    estimable: np.ndarray
    at_random: Rates
    known: Rates

    @classmethod
    def of(
        cls, sample: LabelledSet, names: RateNames, terms: np.ndarray, mix: np.ndarray, estimable: np.ndarray
    ) -> "GroupRates":
        definitions = Definitions(names.successes(sample.cells, sample.categories.example), mix)
        return cls(sample, names, definitions, terms, estimable, *sample.rates(definitions))

    @property
    def shown(self) -> np.ndarray:
        """(rates, groups): the estimates as a reader expects them, with errors counted as errors."""
        estimate = self.at_random.central.estimate
        return np.where(self.names.is_error[:, None], 1 - estimate, estimate)

    @property
    def labelled(self) -> np.ndarray:
        """(rates, groups): the labelled images."""
        return self.terms @ self.sample.counts

    @property
    def labelled_successes(self) -> np.ndarray:
        """(rates, groups)."""
        in_rate = self.terms[:, self.sample.categories.post_stratum]
        return (self.definitions.success.T & in_rate) @ self.sample.labelled

    @property
    def subjects(self) -> np.ndarray:
        """(rates, groups): the labelled subjects, counted once in each post-stratum."""
        return self.terms @ self.sample.subjects


def group_rates(sample: LabelledSet, *, only_recall: bool = False) -> GroupRates:
    """Each group's rates, with equal weights for the expressions that each is over."""
    recalls = ((RECALL, name, "") for name in sample.cells.expressions.names)
    names = RateNames.of(recalls) if only_recall else every_rate(sample)
    terms = names.terms(sample.cells, compared_in(sample.estimable))
    return GroupRates.of(sample, names, terms, equal_mix(terms), sample.has_rate(terms))


def recall_table(rates: GroupRates, alpha: float) -> pd.DataFrame:
    """Each group's recalls and their average, with intervals (R7), and its labelled and estimated images."""
    sample, lowest, highest = rates.sample, rates.known.lowest, rates.known.highest
    measured = {
        "estimate": rates.at_random.central.estimate,
        "ci_low": lowest.estimate - wilson_margin(lowest, alpha / 2),
        "ci_high": highest.estimate + wilson_margin(highest.opposite(), alpha / 2),
    }
    recalls = ~rates.names.is_error
    return pd.DataFrame(
        {
            "expression": pd.Series(rates.names.expression[recalls].repeat(len(sample.groups)), dtype=object),
            "group": np.tile(sample.groups.names, recalls.sum()),
            **{
                name: np.where(rates.estimable, each, np.nan)[recalls].ravel()
                for name, each in measured.items()
            },
            "n_labelled": rates.labelled[recalls].ravel(),
            "n_images": np.rint(rates.terms[recalls] @ sample.images).astype(int).ravel(),
        }
    )
