"""Gaps at one common mix of a covariate, such as another attribute, and gaps within each of its levels.

These are direct standardisation and domain estimation. Both are the one estimator, with each expression e
divided into post-strata by the covariate's levels v. At a common mix, a rate is (R1) with the weights::

    (S1)  m_ev = m_e N_ev / sum_(v' in V_e) N_ev'    for v in V_e

where N_ev is over all groups, and V_e is the ``common_support``. A group is *present* in a level if it has
two labelled subjects there, or five if the labels are a sample. An expression with no level in V_e leaves the
averages. This is done for each covariate, and for all together.

An intersection is the plain rate among the faces of one level, over the expressions in which two groups are
present there. It is tested for recall and its average, or for the measure of ``--decide-on``.

Either needs 10 subjects of each group. In (G4), each of the two kinds has A = 0.1, with T summed over the
covariates, and the plain gaps have A = 0.8. A labelled face has its expansion weight and guesses are not
used, since an unlabelled face's level may not be known. A face that lacks its level is of unknown group in
every level. ``measures.covariates.levels_of`` cuts numbers into bands of equal size: half the cube root of
the number of faces, from 5 to 20.
"""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pandas as pd

from fairfer_lib._utils.wording import listed
from fairfer_lib.audit.stats.alpha import STRATIFIED_SHARE, Plan
from fairfer_lib.audit.stats.gaps import ENOUGH_SUBJECTS, count_tests, describe, lower_limits
from fairfer_lib.audit.stats.group_rates import GroupRates, RateNames, compared_in, equal_mix
from fairfer_lib.audit.stats.limits import Pairs
from fairfer_lib.audit.stats.sample import LabelledSet
from fairfer_lib.audit.stats.weights import OUTSIDE, UNLABELLED, UNSURE
from fairfer_lib.core.inputs import Labels

# A further group joins a standardisation if this share of the two largest groups' common support is left.
SUPPORT_KEPT = 0.8
# A ratio of a few weighted labels is biased, and over many post-strata that does not average out.
SAMPLED_SUBJECTS = 5
# Several covariates are also adjusted for together, unless they have more combinations than this.
MAX_COMBINATIONS = 100


class Covariate(NamedTuple):
    """``levels`` has codes as for ``weights.weigh``. ``non_random`` is as for a ``LabelledSet``."""

    name: str
    levels: Labels
    non_random: np.ndarray


class Stratified(NamedTuple):
    """Rates under one covariate. ``within``, (rates,), names each one's level, or is empty for a common mix.

    ``coverage``, (rates,), is the share of an expression's images that are in the levels compared, averaged
    over all the expressions that the plain rate should have.
    """

    covariate: str
    within: np.ndarray
    coverage: np.ndarray
    rates: GroupRates


def compare_stratified(rates: GroupRates, covariates: Sequence[Covariate], plan: Plan) -> pd.DataFrame | None:
    """The gaps of the plain ``rates`` that decide, at a common mix of each covariate and of all together, and
    within each level of each. None if no two groups can be compared in that way.

    Returns
    -------
    DataFrame
        The columns of ``gaps.describe``, for the pairs that are estimable, and ``eligible``, ``significant``
        and ``if_random`` as for ``compare_groups``. ``adjusted_for``, ``within`` and ``coverage`` are from
        ``Stratified``. ``overall`` is the same pair's plain estimate.
    """
    deciding = np.flatnonzero(plan.decides(rates.names.measure))
    if not (covariates and len(deciding)):
        return None
    # Intersections are many and small, so by default they are tested on recall alone.
    within = deciding if plan.decide_on else np.flatnonzero(~rates.names.is_error)
    samples = {each.name: post_stratified(rates.sample, each) for each in covariates}
    jointly = {each.name: post_stratified(rates.sample, each) for each in combined(covariates)}
    at_common_mix = [standardised(*each, rates.names.take(deciding)) for each in (samples | jointly).items()]
    in_levels = [intersections(*each, rates.names.take(within)) for each in samples.items()]

    overall = np.where(rates.estimable, rates.at_random.central.estimate, np.nan)
    plan = plan._replace(part=STRATIFIED_SHARE)
    tables = [*_family(at_common_mix, overall[deciding], plan), *_family(in_levels, overall[within], plan)]
    tables = [table for table in tables if len(table)]
    return pd.concat(tables, ignore_index=True) if tables else None


def _family(members: Sequence[Stratified], overall: np.ndarray, plan: Plan) -> Iterator[pd.DataFrame]:
    """Each one's gaps, corrected over them all. Their rates repeat the plain ``overall``, (rates, groups)."""
    measures = [each.rates.names.measure for each in members]
    tests = np.concatenate([count_tests(each.rates.estimable) for each in members])
    factors = np.split(
        plan.factors(np.concatenate(measures), tests), np.cumsum(list(map(len, measures)))[:-1]
    )
    for each, factor in zip(members, factors, strict=True):
        repeated = np.tile(overall, (len(factor) // len(overall), 1))
        yield _gaps(each, repeated, plan.alpha, plan.alpha / factor)


def _gaps(stratified: Stratified, overall: np.ndarray, alpha: float, tail: np.ndarray) -> pd.DataFrame:
    """``overall`` is the plain estimates, (rates, groups), and ``tail`` is (rates,)."""
    rates = stratified.rates
    pairs = Pairs.every(*rates.estimable.shape)
    pairs = pairs.where(pairs.both(rates.estimable))
    limits = lower_limits(rates, pairs, alpha, tail[pairs.rate])
    return pd.DataFrame(
        {
            **describe(rates, pairs, limits),
            "eligible": True,
            "significant": limits.simultaneous > 0,
            "if_random": limits.if_random > 0,
            "adjusted_for": stratified.covariate,
            "within": stratified.within[pairs.rate],
            "coverage": stratified.coverage[pairs.rate],
            "overall": pairs.gap(overall),
        }
    )


def _joint_state(codes: np.ndarray) -> np.ndarray:
    """From (labels, images) to (images,): the code of an image that lacks one of its labels, or else 0."""
    lacks = [(codes == state).any(axis=0) for state in (UNLABELLED, OUTSIDE, UNSURE)]
    return np.select(lacks, [UNLABELLED, OUTSIDE, UNSURE], 0)


def post_stratified(sample: LabelledSet, covariate: Covariate) -> LabelledSet:
    """The sample, in which an image now needs both labels. Without its level, its group counts as unknown."""
    state = _joint_state(np.array([sample.groups.codes, covariate.levels.codes]))
    non_random = (
        covariate.non_random if sample.non_random is None else covariate.non_random | sample.non_random
    )
    return replace(
        sample,
        groups=Labels(np.where(state < 0, state, sample.groups.codes), sample.groups.names),
        non_random=non_random & (state != UNLABELLED),
        covariate=covariate.levels,
    )


def combined(covariates: Sequence[Covariate]) -> list[Covariate]:
    """One whose levels are the combinations of these; or none, if there is only one or they have too many."""
    if len(covariates) < 2:
        return []
    state = _joint_state(np.array([each.levels.codes for each in covariates]))
    known = state == 0
    combination = np.zeros(known.sum(), int)
    for each in covariates:
        combination, found = pd.factorize(combination * len(each.levels) + each.levels.codes[known])
    if not 0 < len(found) <= MAX_COMBINATIONS:
        return []
    state[known] = combination
    non_random = np.any([each.non_random for each in covariates], axis=0)
    name = listed([each.name for each in covariates])
    return [Covariate(name, Labels(state, pd.RangeIndex(len(found))), non_random)]


def _by_level(sample: LabelledSet, values: np.ndarray) -> np.ndarray:
    """From (post-strata, groups) to (expressions, levels + 1, groups)."""
    return values.reshape(sample.categories.n_expressions, sample.categories.n_levels, -1)


def _present(sample: LabelledSet) -> np.ndarray:
    """(expressions, levels + 1, groups): where a group has labels enough to be in a standardisation."""
    enough = sample.subjects >= SAMPLED_SUBJECTS if sample.at_random.is_sample else True
    return _by_level(sample, sample.estimable & enough)


def common_support(present: np.ndarray, images: np.ndarray) -> np.ndarray:
    """(levels + 1,): those of one expression that a standardisation is over. Both arrays are by groups too.

    They are the levels that its two largest groups both have. Each further group, from the largest, takes
    away those that it lacks, unless that would leave too little. It is then not estimable.
    """
    largest, second, *others = np.argsort(-images.sum(axis=0), kind="stable")
    support, size = present[:, largest] & present[:, second], images.sum(axis=1)
    needed = SUPPORT_KEPT * size[support].sum()
    for group in others:
        if size[support & present[:, group]].sum() >= needed:
            support = support & present[:, group]
    return support


def standardised(covariate: str, sample: LabelledSet, names: RateNames) -> Stratified:
    """(S1): direct standardisation, within each expression, to the mix of all groups together."""
    present, images = _present(sample), _by_level(sample, sample.images)
    support = np.array([common_support(*each) for each in zip(present, images, strict=True)])
    pooled = support * images.sum(axis=2)  # (expressions, levels + 1)
    compared = support.any(axis=1)
    level_share = equal_mix(support).T
    level_share[compared] = pooled[compared] / pooled[compared].sum(axis=1, keepdims=True)

    expressions = names.terms(sample.cells, compared)  # (rates, expressions)
    mix = (equal_mix(expressions)[:, None] * level_share[..., None]).reshape(support.size, -1)
    terms = (expressions[..., None] & support).reshape(-1, support.size)
    has_all = terms.any(axis=1, keepdims=True) & ~(terms @ ~present.reshape(support.size, -1))
    estimable = has_all & (terms @ sample.subjects >= ENOUGH_SUBJECTS)
    every_expression = equal_mix(names.terms(sample.cells, np.ones_like(compared)))  # (expressions, rates)
    coverage = pooled.sum(axis=1) / np.maximum(images.sum(axis=(1, 2)), 1) @ every_expression
    rates = GroupRates.of(sample, names, terms, mix, estimable)
    return Stratified(covariate, np.full(len(terms), "", object), coverage, rates)


def intersections(covariate: str, sample: LabelledSet, names: RateNames) -> Stratified:
    """The plain rates, among the images of each level in turn."""
    assert sample.covariate is not None
    n_levels, present = len(sample.covariate), _present(sample)
    terms = np.zeros((n_levels, len(names.measure), *present.shape[:2]), bool)
    for level in range(n_levels):
        terms[level, :, :, level] = names.terms(sample.cells, compared_in(present[:, level]))
    terms = terms.reshape(-1, sample.categories.n_post_strata)

    estimable = sample.has_rate(terms) & (terms @ sample.subjects >= ENOUGH_SUBJECTS)
    each_level = names.take(np.tile(np.arange(len(names.measure)), n_levels))
    rates = GroupRates.of(sample, each_level, terms, equal_mix(terms), estimable)
    within = sample.covariate.names.to_numpy(object).repeat(len(names.measure))
    return Stratified(covariate, within, np.ones(len(terms)), rates)
