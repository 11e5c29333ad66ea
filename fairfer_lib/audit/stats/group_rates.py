"""Each group's recall, average recall and false positives, from a test set and its labels."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pandas as pd

from fairfer_lib.audit.stats.cells import Cells, tally
from fairfer_lib.audit.stats.rates import (
    UNLABELLED,
    Members,
    Rate,
    Rates,
    count_members,
    estimate_rates,
    wilson_margin,
)
from fairfer_lib.core.inputs import MIN_SUBJECTS, Labels

RECALL, MEAN_RECALL, FALSE_POSITIVE = "deo", "mean_recall", "false_positive"
# Stands in the expression column of a row about recall averaged over expressions.
AVERAGE = "average"


@dataclass(frozen=True)
class LabelledSet:
    """A test set with its group labels. ``counts`` and ``subjects`` are labelled, by expression and group.

    ``at_random`` takes every label as random, and ``known`` only those that are known to be.
    """

    cells: Cells
    groups: Labels
    at_random: Members
    known: Members
    counts: np.ndarray
    subjects: np.ndarray

    @classmethod
    def of(
        cls,
        cells: Cells,
        groups: Labels,
        guesses: np.ndarray | None = None,
        non_random: np.ndarray | None = None,
    ) -> "LabelledSet":
        """``groups`` has the codes of ``rates``. ``non_random`` marks labels not drawn at random."""
        at_random = known = count_members(cells, groups.codes, len(groups), guesses)
        if non_random is not None and non_random.any() and (groups.codes == UNLABELLED).any():
            # In cells of their own, these labels stand for no other image.
            apart = replace(cells, strata=cells.strata * 2 + non_random)
            known = count_members(apart, groups.codes, len(groups), guesses)
            if (known.stands_for > 1).any():
                at_random = known
        shape, named = (len(cells.expressions), len(groups)), groups.codes >= 0
        pair = cells.expressions.codes[named] * len(groups) + groups.codes[named]
        people = pd.unique(cells.subjects[named] * np.prod(shape) + pair) % np.prod(shape)
        counts, subjects = (np.bincount(each, None, np.prod(shape)).reshape(shape) for each in (pair, people))
        return cls(cells, groups, at_random, known, counts, subjects)

    @property
    def estimator(self) -> str:
        """Its name in the table."""
        sampled, unknown = (self.known.stands_for > 1).any(), (self.known.group == len(self.groups)).any()
        return ", ".join(["weighted sample"] * int(sampled) + ["worst case"] * int(unknown)) or "full count"

    @cached_property
    def estimable(self) -> np.ndarray:
        """Expressions by groups: two labelled subjects, and two labels each of the hits and of the misses."""
        outcomes = self.cells.outcomes[0]
        seen = outcomes @ self.cells.count(self.groups.codes != UNLABELLED)
        sampled = (seen >= np.minimum(outcomes @ self.cells.sizes, MIN_SUBJECTS)).all(axis=1)
        return (self.subjects >= MIN_SUBJECTS) & sampled[:, None]

    def rates(self, outcomes: Sequence[np.ndarray], terms: np.ndarray) -> tuple[Rates, Rates]:
        """From ``at_random`` and from ``known``, with equal weights for the expressions in ``terms``."""
        mix = terms / terms.sum() if terms.any() else np.full(len(terms), 1 / len(terms))
        first = estimate_rates(self.at_random, outcomes, mix)
        return first, first if self.known is self.at_random else estimate_rates(self.known, outcomes, mix)

    def outcome(self, model: int, measure: str, name: object) -> np.ndarray:
        """Whether the model did well on each image: a hit, or for false positives, not the named class."""
        said = self.cells.predictions[model]
        return (
            said.codes != said.names.get_indexer([name])
            if measure == FALSE_POSITIVE
            else self.cells.hits[model]
        )

    def terms(self, measure: str, name: object) -> np.ndarray:
        """The expressions that a rate is over. An average takes those in which two groups can be compared."""
        named = np.array([each == name for each in self.cells.expressions.names])
        compared = self.estimable.sum(axis=1) > 1
        return {RECALL: named, MEAN_RECALL: compared, FALSE_POSITIVE: compared & ~named}[measure]

    def enough(self, terms: np.ndarray) -> np.ndarray:
        """The groups that have such a rate: a label for each expression, and two subjects for most."""
        return (self.counts[terms] > 0).all(axis=0) & (2 * self.estimable[terms].sum(axis=0) > terms.sum())


@dataclass(frozen=True)
class GroupRates:
    """The first model's rates. Arrays are rates by groups, but for ``terms``, which is rates by expressions.

    A higher rate is better, so a false-positive rate is held as its opposite.
    """

    sample: LabelledSet
    measures: np.ndarray
    expressions: pd.Index
    terms: np.ndarray
    at_random: Rates
    known: Rates
    estimable: np.ndarray
    labelled_successes: np.ndarray


def group_rates(sample: LabelledSet, *, only_recall: bool = False) -> GroupRates:
    """Each group's recall of each expression, its average, and each class's false positives."""
    cells, said = sample.cells, sample.cells.predictions[0]
    wanted = [(RECALL, name) for name in cells.expressions.names]
    if not only_recall:
        # With two classes, one's false positives are the other's misses.
        classes = said.names[np.flatnonzero(np.bincount(said.codes))] if len(said) > 2 else []
        wanted += [(MEAN_RECALL, AVERAGE)]
        wanted += [(FALSE_POSITIVE, name) for name in classes if sample.terms(FALSE_POSITIVE, name).any()]
    terms, both, successes = np.array([sample.terms(*each) for each in wanted]), [], []
    named = np.flatnonzero(sample.groups.codes >= 0)
    at = cells.expressions.codes[named], sample.groups.codes[named]
    for each, used in zip(wanted, terms, strict=True):
        outcome = sample.outcome(0, *each)
        both.append(sample.rates([outcome], used))
        successes.append(used @ tally(sample.counts.shape, *at, weights=outcome[named]))
    measures, names = zip(*wanted, strict=True)
    at_random, known = (_stacked(each) for each in zip(*both, strict=True))
    return GroupRates(
        sample,
        np.array(measures),
        cells.expressions.names if only_recall else pd.Index(names, object, tupleize_cols=False),
        terms,
        at_random,
        known,
        np.array([sample.enough(used) for used in terms]),
        np.array(successes, int),
    )


def rate_table(rates: GroupRates, alpha: float) -> pd.DataFrame:
    """A row for each rate and group, with its interval, and its labelled and its estimated images."""
    sample, (_, lowest, highest, _) = rates.sample, rates.known
    low, high = (
        lowest.estimate - wilson_margin(lowest, alpha / 2),
        highest.estimate + wilson_margin(highest.opposite(), alpha / 2),
    )
    values = np.array([rates.at_random.central.estimate, low, high])
    values = np.where((rates.measures == FALSE_POSITIVE)[:, None], 1 - values[[0, 2, 1]], values)
    members, n_groups = sample.at_random, len(sample.groups)
    images = tally(
        members.alike.shape,
        sample.cells.expressions.codes[members.image],
        members.group,
        weights=members.weight,
    )
    return pd.DataFrame(
        {
            "measure": rates.measures.repeat(n_groups),
            "expression": rates.expressions.repeat(n_groups),
            "group": np.tile(sample.groups.names, len(rates.measures)),
            **dict(
                zip(
                    ("estimate", "ci_low", "ci_high"),
                    np.where(rates.estimable, values, np.nan).reshape(3, -1),
                    strict=True,
                )
            ),
            "n_labelled": (rates.terms @ sample.counts).ravel(),
            "n_images": np.rint(rates.terms @ images[:, :-1]).astype(int).ravel(),
        }
    )


def _stacked(rates: Sequence[Rates]) -> Rates:
    *three, correlations = zip(*rates, strict=True)
    central, lowest, highest = (Rate(*np.stack(each, axis=1)) for each in three)
    return Rates(central, lowest, highest, np.array(correlations))
