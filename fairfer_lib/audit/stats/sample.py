"""A test set with its group labels: their weights and totals, and where there are enough of them."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pandas as pd

from fairfer_lib.audit.stats.cells import Cells, tally
from fairfer_lib.audit.stats.rates import Rates, estimate_rates
from fairfer_lib.audit.stats.ratios import Definitions
from fairfer_lib.audit.stats.totals import Categories, Totals
from fairfer_lib.audit.stats.weights import UNLABELLED, Weights, weigh
from fairfer_lib.core.inputs import MIN_SUBJECTS, Labels


@dataclass(frozen=True)
class LabelledSet:
    """It has two sets of weights. ``known`` takes as random only the labels that are known to be, and gives
    the limits. ``at_random`` gives the estimates: it is the same, unless no label is known to be from a
    random sample, and then it takes them all as random.

    Attributes
    ----------
    cells : Cells
    groups : Labels
        Its codes are as for ``weigh``.
    guesses : (images, groups), optional
    non_random : (images,), optional
        The labels that were not drawn at random.
    unknown_odds : float
        As for ``rates.with_unknown``.
    covariate : Labels, optional
        Its levels divide each expression into post-strata.
    """

    cells: Cells
    groups: Labels
    guesses: np.ndarray | None = None
    non_random: np.ndarray | None = None
    unknown_odds: float = np.inf
    covariate: Labels | None = None

    @cached_property
    def weights(self) -> tuple[Weights, Weights]:
        """``at_random`` and ``known``."""

        def within(cells: Cells) -> Weights:
            labelled_only = self.covariate is not None
            return weigh(
                cells, self.groups.codes, len(self.groups), self.guesses, labelled_only=labelled_only
            )

        if self.non_random is None or not self.non_random.any() or (self.groups.codes != UNLABELLED).all():
            return (known := within(self.cells)), known
        # In cells of their own, these labels stand for no other image.
        known = within(replace(self.cells, strata=self.cells.strata * 2 + self.non_random))
        return known if known.is_sample else within(self.cells), known

    @property
    def at_random(self) -> Weights:
        return self.weights[0]

    @property
    def known(self) -> Weights:
        return self.weights[1]

    @property
    def estimator(self) -> str:
        """Its name in the table."""
        unknown = "worst case" if np.isinf(self.unknown_odds) else f"unknown odds {self.unknown_odds:g}"
        used = {"weighted sample": self.known.is_sample, unknown: self.known.has_unknown}
        return ", ".join(name for name, is_used in used.items() if is_used) or "full count"

    @cached_property
    def categories(self) -> Categories:
        return Categories.of(self.cells, self.covariate)

    @cached_property
    def totals(self) -> tuple[Totals, Totals]:
        """Of ``at_random`` and of ``known``."""
        first = Totals.of(self.at_random, self.categories)
        return first, first if self.known is self.at_random else Totals.of(self.known, self.categories)

    def rates(self, wanted: Definitions) -> tuple[Rates, Rates]:
        """From ``at_random`` and from ``known``."""
        first = estimate_rates(self.totals[0], wanted, self.unknown_odds)
        if self.known is self.at_random:
            return first, first
        return first, estimate_rates(self.totals[1], wanted, self.unknown_odds)

    @property
    def images(self) -> np.ndarray:
        """(post-strata, groups): the estimated images, labelled or not."""
        return self.categories.sum_by_post_stratum(self.totals[0].weights[:, :-1])

    @cached_property
    def labelled(self) -> np.ndarray:
        """(categories, groups): the labelled images."""
        named = self.groups.codes >= 0
        shape = len(self.categories), len(self.groups)
        return tally(shape, self.categories.codes[named], self.groups.codes[named])

    @cached_property
    def counts(self) -> np.ndarray:
        """(post-strata, groups): the labelled images."""
        return self.categories.sum_by_post_stratum(self.labelled).astype(int)

    @cached_property
    def subjects(self) -> np.ndarray:
        """(post-strata, groups): the labelled subjects."""
        if not self.cells.has_repeats:
            return self.counts
        named, n_domains = self.groups.codes >= 0, self.counts.size
        post_stratum = self.categories.post_stratum[self.categories.codes[named]]
        domain = post_stratum * len(self.groups) + self.groups.codes[named]
        units = pd.unique(self.cells.subjects[named] * n_domains + domain)
        return np.bincount(units % n_domains, minlength=n_domains).reshape(self.counts.shape)

    @cached_property
    def estimable(self) -> np.ndarray:
        """(post-strata, groups): two labelled subjects, and two labels each of the expression's hits and
        of its misses, or all that there are."""
        outcomes = self.cells.outcomes[0]
        n_labelled = outcomes @ self.cells.count(self.groups.codes != UNLABELLED)
        sampled = (n_labelled >= np.minimum(outcomes @ self.cells.sizes, MIN_SUBJECTS)).all(axis=1)
        return (self.subjects >= MIN_SUBJECTS) & sampled.repeat(self.categories.n_levels)[:, None]

    def has_rate(self, terms: np.ndarray) -> np.ndarray:
        """From (rates, post-strata) to (rates, groups): a label in each of a rate's post-strata, and enough
        of them in most."""
        in_most = 2 * (terms @ self.estimable.astype(int)) > terms.sum(axis=1, keepdims=True)
        return in_most & ~(terms @ (self.counts == 0))
