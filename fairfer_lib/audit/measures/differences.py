"""Paired differences between models on one test set."""

from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import replace

import numpy as np
import pandas as pd

from fairfer_lib._utils.errors import UnavailableError
from fairfer_lib.audit.measures.gaps import Gaps
from fairfer_lib.audit.measures.groups import score
from fairfer_lib.audit.stats.decision import share_of_alpha
from fairfer_lib.audit.stats.gaps import paired_difference
from fairfer_lib.audit.stats.group_rates import AVERAGE, LabelledSet
from fairfer_lib.core.inputs import Labels

_GAP = ["measure", "attribute", "expression", "reference", "group"]
_MEASURED = ["estimate", "ci_low", "ci_high", "simultaneous_low", "simultaneous_high"]


def differences(models: Mapping[str, Gaps]) -> pd.DataFrame:
    """Each later model's accuracy and gaps, less the first's, with paired intervals.

    The gaps are the first model's rows, and those confirmed in any model. These last also get an interval
    that holds for all of them and all later models at once. Guessed groups and DiA are left out: guesses
    err with a model, and each network's cosines have a scale of their own.
    """
    (baseline, first), *others = models.items()
    tables, confirmed = [], _confirmed_in_any(models.values()) if others else set()
    for name, other in others:
        with suppress(UnavailableError):
            tables += [
                rows.assign(model=name, baseline=baseline) for rows in _differences(first, other, confirmed)
            ]
    table = pd.concat(tables, ignore_index=True) if tables else pd.DataFrame()
    return table.reindex(columns=["model", "baseline", *_GAP, *_MEASURED])


def _confirmed_in_any(models: Iterable[Gaps]) -> set[tuple]:
    found = [gaps[name].leading_pairs for gaps in models for name in gaps.measurable]
    return {tuple(gap) for rows in found for gap in rows.loc[rows["significant"], _GAP].to_numpy()}


def _differences(first: Gaps, other: Gaps, confirmed: set[tuple]) -> Iterator[pd.DataFrame]:
    alpha, (scored, cells) = first.inputs.options.alpha, score(first.inputs, other.inputs)
    # Accuracy is the recall of one expression in one group that hold every image.
    one = Labels(np.zeros(len(cells.rows), int), pd.Index([AVERAGE]))
    everyone = LabelledSet.of(replace(cells, expressions=one), one)
    change = paired_difference(
        everyone, cells.hits[0], cells.hits[1], np.ones(1, bool), np.ones((1, 1)), alpha
    )
    yield pd.DataFrame(change, columns=_MEASURED[:3]).assign(measure="accuracy")

    tests = max(len(confirmed), 1) * (len(first.inputs.family) - 1)
    for attribute in first.measurable:
        sample, own = first[attribute].groups.sample_of(scored, cells), first[attribute].pairs
        wanted = [*map(tuple, own.loc[own["listed"], _GAP].to_numpy()), *sorted(confirmed)]
        wanted_rows = pd.DataFrame(dict.fromkeys(wanted).keys(), columns=_GAP).query(
            "attribute == @attribute"
        )
        strict = alpha * share_of_alpha(first[attribute].groups.looks) / tests
        for (measure, name), rows in wanted_rows.groupby(["measure", "expression"], sort=False):
            terms, names = sample.terms(measure, name), sample.groups.names.to_numpy()
            signs = (rows[["reference"]].to_numpy() == names) * 1.0 - (rows[["group"]].to_numpy() == names)
            outcomes = sample.outcome(0, measure, name), sample.outcome(1, measure, name)
            values = np.full((len(rows), len(_MEASURED)), np.nan)
            values[:, :3] = paired_difference(sample, *outcomes, terms, signs, alpha)
            if (picked := np.array([tuple(gap) in confirmed for gap in rows.to_numpy()])).any():
                values[picked, 3:] = paired_difference(sample, *outcomes, terms, signs[picked], strict)[:, 1:]
            values[np.abs(signs) @ sample.enough(terms) < 2] = np.nan
            yield rows.assign(**dict(zip(_MEASURED, values.T, strict=True)))
