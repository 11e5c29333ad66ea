"""Paired differences between models on one test set."""

from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import replace

import numpy as np
import pandas as pd

from fairfer_lib._utils.errors import UnavailableError
from fairfer_lib.audit.measures.gaps import Gaps
from fairfer_lib.audit.measures.groups import score
from fairfer_lib.audit.stats.alpha import share_of_alpha
from fairfer_lib.audit.stats.cells import Cells
from fairfer_lib.audit.stats.group_rates import AVERAGE, CONFUSION, RECALL, RateNames
from fairfer_lib.audit.stats.paired import Changes
from fairfer_lib.audit.stats.sample import LabelledSet
from fairfer_lib.core.inputs import Labels

_GAP = ["measure", "attribute", "expression", "reference", "group", "read_as"]
_MEASURED = ["estimate", "ci_low", "ci_high", "simultaneous_low", "simultaneous_high"]


def differences(models: Mapping[str, Gaps]) -> pd.DataFrame:
    """Each later model's accuracy and gaps, less the first's, with paired intervals.

    The gaps are the first model's rows but for its confusions, and those confirmed in any model. These last
    also get an interval that holds for all of them and all later models at once. Guessed groups and DiA are
    left out: guesses err with a model, and each network's cosines have a scale of their own.
    """
    (baseline, first), *others = models.items()
    tables, confirmed = [], _confirmed_in_any(models.values()) if others else set()
    for name, other in others:
        with suppress(UnavailableError):
            tables += [
                rows.assign(model=name, baseline=baseline) for rows in _differences(first, other, confirmed)
            ]
    table = pd.concat(tables, ignore_index=True) if tables else pd.DataFrame()
    return table.reindex(columns=["model", "baseline", *_GAP[:-1], *_MEASURED, _GAP[-1]])


def _confirmed_in_any(models: Iterable[Gaps]) -> set[tuple]:
    found = [gaps[name].leading_pairs for gaps in models for name in gaps.measurable]
    return {tuple(gap) for rows in found for gap in rows.loc[rows["significant"], _GAP].to_numpy()}


def _differences(first: Gaps, other: Gaps, confirmed: set[tuple]) -> Iterator[pd.DataFrame]:
    alpha, (scored, cells) = first.inputs.options.alpha, score(first.inputs, other.inputs)
    yield pd.DataFrame(_accuracy_change(cells, alpha), columns=_MEASURED[:3]).assign(measure="accuracy")

    tests = max(len(confirmed), 1) * (len(first.inputs.family) - 1)
    for attribute in first.measurable:
        sample, own = first[attribute].groups.sample_of(scored, cells), first[attribute].pairs
        listed = own.loc[own["listed"] & (own["measure"] != CONFUSION), _GAP].to_numpy()
        wanted = [
            gap for gap in dict.fromkeys([*map(tuple, listed), *sorted(confirmed)]) if gap[1] == attribute
        ]
        rows = pd.DataFrame(wanted, columns=_GAP)
        rate, names = pd.MultiIndex.from_frame(rows[list(RateNames._fields)]).factorize()
        changes, groups = Changes.of(sample, RateNames.of(names)), sample.groups.names.to_numpy()
        signs = (rows[["reference"]].to_numpy() == groups) * 1.0 - (rows[["group"]].to_numpy() == groups)

        strict = alpha * share_of_alpha(first[attribute].groups.looks) / tests
        values = np.hstack(
            [changes.interval(rate, signs, alpha / 2), changes.interval(rate, signs, strict / 2)[:, 1:]]
        )
        values[[gap not in confirmed for gap in wanted], 3:] = np.nan
        values[(np.abs(signs) * changes.estimable[rate]).sum(axis=1) < 2] = np.nan
        yield rows.assign(**dict(zip(_MEASURED, values.T, strict=True)))


def _accuracy_change(cells: Cells, alpha: float) -> np.ndarray:
    """Accuracy is the recall of one expression in one group, which hold every image."""
    one = Labels(np.zeros(len(cells.rows), int), pd.Index([AVERAGE]))
    right_or_not = [Labels(np.where(hit, 0, -1), one.names) for hit in cells.hits]
    everyone = LabelledSet(replace(cells, expressions=one, predictions=right_or_not), one)
    changes = Changes.of(everyone, RateNames.of([(RECALL, AVERAGE, "")]))
    return changes.interval(np.zeros(1, int), np.ones((1, 1)), alpha / 2)
