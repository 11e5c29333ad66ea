"""Each group's recall, average recall and false positives, from a test set and its labels.

Here the measures are defined: which images are successes, over which expressions, and for which groups there
are labels enough. That is the table under (R1) in the manual's ``statistics.md``.
"""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pandas as pd

from fairfer_lib.audit.stats.cells import Cells, tally
from fairfer_lib.audit.stats.limits import wilson_margin
from fairfer_lib.audit.stats.rates import Rates, estimate_rates
from fairfer_lib.audit.stats.ratios import Definitions
from fairfer_lib.audit.stats.totals import Categories, Totals
from fairfer_lib.audit.stats.weights import UNLABELLED, Weights, weigh
from fairfer_lib.core.inputs import MIN_SUBJECTS, Labels

RECALL, MEAN_RECALL, FALSE_POSITIVE = "deo", "mean_recall", "false_positive"
# Stands in the expression column of a row about recall averaged over expressions.
AVERAGE = "average"


@dataclass(frozen=True)
class LabelledSet:
    """A test set with its group labels.

    The weights ``at_random`` take every label as random, and give the estimates. ``known`` takes as random
    only those that are known to be, and gives the limits.
    """

    cells: Cells
    groups: Labels
    at_random: Weights
    known: Weights

    @classmethod
    def of(
        cls,
        cells: Cells,
        groups: Labels,
        guesses: np.ndarray | None = None,
        non_random: np.ndarray | None = None,
    ) -> "LabelledSet":
        """As for ``weigh``. ``non_random`` marks the labels that were not drawn at random."""
        at_random = known = weigh(cells, groups.codes, len(groups), guesses)
        if non_random is not None and non_random.any() and (groups.codes == UNLABELLED).any():
            # In cells of their own, these labels stand for no other image.
            apart = replace(cells, strata=cells.strata * 2 + non_random)
            known = weigh(apart, groups.codes, len(groups), guesses)
            if known.is_sample:
                at_random = known
        return cls(cells, groups, at_random, known)

    @property
    def estimator(self) -> str:
        """Its name in the table."""
        used = {"weighted sample": self.known.is_sample, "worst case": self.known.has_unknown}
        return ", ".join(name for name, is_used in used.items() if is_used) or "full count"

    @cached_property
    def categories(self) -> Categories:
        return Categories.of(self.cells)

    @cached_property
    def totals(self) -> tuple[Totals, Totals]:
        """Of ``at_random`` and of ``known``."""
        at_random = Totals.of(self.at_random, self.categories)
        return at_random, at_random if self.known is self.at_random else Totals.of(
            self.known, self.categories
        )

    def rates(self, wanted: Definitions) -> tuple[Rates, Rates]:
        """From ``at_random`` and from ``known``."""
        at_random = estimate_rates(self.totals[0], wanted)
        return at_random, at_random if self.known is self.at_random else estimate_rates(
            self.totals[1], wanted
        )

    @cached_property
    def labelled(self) -> np.ndarray:
        """(categories, groups): the labelled images."""
        named = self.groups.codes >= 0
        shape = len(self.categories), len(self.groups)
        return tally(shape, self.categories.codes[named], self.groups.codes[named])

    @cached_property
    def counts(self) -> np.ndarray:
        """(expressions, groups): the labelled images."""
        return self.categories.sum_by_post_stratum(self.labelled).astype(int)

    @cached_property
    def subjects(self) -> np.ndarray:
        """(expressions, groups): the labelled subjects."""
        named, n_domains = self.groups.codes >= 0, self.counts.size
        domain = self.cells.expressions.codes[named] * len(self.groups) + self.groups.codes[named]
        units = pd.unique(self.cells.subjects[named] * n_domains + domain)
        return np.bincount(units % n_domains, minlength=n_domains).reshape(self.counts.shape)

    @cached_property
    def estimable(self) -> np.ndarray:
        """(expressions, groups): two labelled subjects, and two labels each of the hits and of the misses."""
        outcomes = self.cells.outcomes[0]
        n_labelled = outcomes @ self.cells.count(self.groups.codes != UNLABELLED)
        sampled = (n_labelled >= np.minimum(outcomes @ self.cells.sizes, MIN_SUBJECTS)).all(axis=1)
        return (self.subjects >= MIN_SUBJECTS) & sampled[:, None]

    def outcome(
        self, model: int, measure: str, name: object, rows: np.ndarray | slice = slice(None)
    ) -> np.ndarray:
        """Whether each of these images is a success: a hit, or for false positives, not the named class."""
        predicted = self.cells.predictions[model]
        if measure == FALSE_POSITIVE:
            return ~np.append([each == name for each in predicted.names], False)[predicted.codes[rows]]
        return self.cells.hits[model][rows]

    def terms(self, measure: str, name: object) -> np.ndarray:
        """(expressions,): those that a rate is over. An average takes those in which two groups compare."""
        named = np.array([each == name for each in self.cells.expressions.names])
        compared = self.estimable.sum(axis=1) > 1
        return {RECALL: named, MEAN_RECALL: compared, FALSE_POSITIVE: compared & ~named}[measure]

    def enough(self, terms: np.ndarray) -> np.ndarray:
        """(groups,): those that have such a rate: a label for each expression, and two subjects for most."""
        return (self.counts[terms] > 0).all(axis=0) & (2 * self.estimable[terms].sum(axis=0) > terms.sum())


def equal_mix(terms: np.ndarray) -> np.ndarray:
    """m in (R1), from (rates, expressions) to (expressions, rates). A rate over none is never estimable."""
    terms = terms | ~terms.any(axis=1, keepdims=True)
    return terms.T / terms.sum(axis=1)


@dataclass(frozen=True)
class GroupRates:
    """The first model's rates. A higher rate is better, so a false-positive rate is held as its opposite.

    Attributes
    ----------
    sample : LabelledSet
    measures, expressions : (rates,)
        What each rate is.
    terms : (rates, expressions)
        The expressions that it is over.
    at_random, known : Rates
        From the sample's two sets of weights.
    estimable, labelled, labelled_successes, subjects : (rates, groups)
        Whether a group has the rate, and its labelled images, successes and subjects.
    """

    sample: LabelledSet
    measures: np.ndarray
    expressions: pd.Index
    terms: np.ndarray
    at_random: Rates
    known: Rates
    estimable: np.ndarray
    labelled: np.ndarray
    labelled_successes: np.ndarray
    subjects: np.ndarray


def group_rates(sample: LabelledSet, *, only_recall: bool = False) -> GroupRates:
    """Each group's recall of each expression, its average, and each class's false positives."""
    cells, predicted, categories = sample.cells, sample.cells.predictions[0], sample.categories
    wanted = [(RECALL, name) for name in cells.expressions.names]
    if not only_recall:
        # With two classes, one's false positives are the other's misses.
        said = np.unique(predicted.codes[categories.example])
        classes = predicted.names[said[said >= 0]] if len(predicted) > 2 else []
        wanted += [(MEAN_RECALL, AVERAGE)]
        wanted += [(FALSE_POSITIVE, name) for name in classes if sample.terms(FALSE_POSITIVE, name).any()]
    measures, names = zip(*wanted, strict=True)
    terms = np.array([sample.terms(*each) for each in wanted])
    success = np.column_stack([sample.outcome(0, *each, categories.example) for each in wanted])
    return GroupRates(
        sample,
        np.array(measures),
        cells.expressions.names if only_recall else pd.Index(names, object, tupleize_cols=False),
        terms,
        *sample.rates(Definitions(success, equal_mix(terms))),
        estimable=np.array([sample.enough(each) for each in terms]),
        labelled=terms @ sample.counts,
        labelled_successes=(success.T & terms[:, categories.post_stratum]) @ sample.labelled,
        subjects=terms @ sample.subjects,
    )


def rate_table(rates: GroupRates, alpha: float) -> pd.DataFrame:
    """A row for each rate and group, with its interval (R7), and its labelled and its estimated images."""
    sample, lowest, highest = rates.sample, rates.known.lowest, rates.known.highest
    low = lowest.estimate - wilson_margin(lowest, alpha / 2)
    high = highest.estimate + wilson_margin(highest.opposite(), alpha / 2)
    estimate, opposite = rates.at_random.central.estimate, (rates.measures == FALSE_POSITIVE)[:, None]
    measured = {
        "estimate": np.where(opposite, 1 - estimate, estimate),
        "ci_low": np.where(opposite, 1 - high, low),
        "ci_high": np.where(opposite, 1 - low, high),
    }
    images = sample.categories.sum_by_post_stratum(sample.totals[0].weights[:, :-1])
    return pd.DataFrame(
        {
            "measure": rates.measures.repeat(len(sample.groups)),
            "expression": rates.expressions.repeat(len(sample.groups)),
            "group": np.tile(sample.groups.names, len(rates.measures)),
            **{name: np.where(rates.estimable, values, np.nan).ravel() for name, values in measured.items()},
            "n_labelled": rates.labelled.ravel(),
            "n_images": np.rint(rates.terms @ images).astype(int).ravel(),
        }
    )
