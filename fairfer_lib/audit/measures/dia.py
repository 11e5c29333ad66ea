"""DiA's rows, plain and under the controls."""

from collections import defaultdict
from collections.abc import Collection
from dataclasses import replace
from functools import cache, cached_property, partial
from typing import NamedTuple

import numpy as np
import pandas as pd

from fairfer_lib._utils.errors import InputError, UnavailableError
from fairfer_lib._utils.wording import some_of
from fairfer_lib.audit.measures.controls import CONTROLS, Pairing, Reembedding
from fairfer_lib.audit.measures.inputs import Inputs
from fairfer_lib.audit.measures.rows import KEYS, NO_CONTROL, family, shaped
from fairfer_lib.core.association import compare
from fairfer_lib.core.inputs import Options

# A probe, an attribute and an expression, and the reference group to keep for them.
References = tuple[tuple[str, str, str, str], ...]


class Measured(NamedTuple):
    """DiA's rows, if there are any, and why it did not run elsewhere, by probe and attribute."""

    rows: pd.DataFrame | None
    not_run: dict[tuple[str, str], str]


class DiaRows:
    """One model's DiA. Each table is computed once."""

    def __init__(self, inputs: Inputs) -> None:
        self.inputs = inputs
        self._measured = cache(partial(_measured, Reembedding(inputs)))

    def under(
        self, controls: Collection[str] = (), probe: str | None = None, pairs_of: pd.DataFrame | None = None
    ) -> pd.DataFrame:
        """DiA under ``controls`` together, wherever they can run."""
        if unknown := [name for name in controls if name not in CONTROLS]:
            raise InputError(
                f"There is no control {some_of(unknown)}. The controls are {', '.join(CONTROLS)}."
            )
        if {"untrained", "imagenet"} <= set(controls):
            raise InputError(
                "untrained and imagenet each replace the model's weights, so ask for one at a time."
            )
        probes = tuple(self.inputs.sets.probes) if probe is None else (probe,)
        rows, reasons = self._measured(frozenset(controls), probes, _references(pairs_of))
        if rows is None:
            raise UnavailableError(next(iter(reasons.values()), "it needs a probe with two groups or more"))
        return rows

    @cached_property
    def controlled(self) -> dict[str, Measured]:
        """Each control's rows, for plain DiA's pairs of groups. Empty if there is no DiA."""
        try:
            plain = self.under()
        except UnavailableError:
            return {}
        return {name: self._control(name, plain) for name in CONTROLS}

    def _control(self, name: str, plain: pd.DataFrame) -> Measured:
        probes = tuple(self.inputs.sets.probes)
        if not self.inputs.options.controls:
            reason = "the controls were turned off"
        elif CONTROLS[name].embeds and not plain["significant"].any():
            reason = "DiA has no finding for it to check"
        else:
            return self._measured(frozenset([name]), probes, _references(plain))
        return Measured(
            None, {(probe, each): reason for probe in probes for each in self.inputs.compared(probe)}
        )


def _references(rows: pd.DataFrame | None) -> References:
    if rows is None:
        return ()
    named = rows.dropna(subset="estimate")[["probe", "attribute", "expression", "reference"]]
    return tuple(named.drop_duplicates().itertuples(index=False, name=None))


def _measured(
    source: Reembedding, controls: frozenset[str], probes: tuple[str, ...], references: References
) -> Measured:
    """Each variant of a control is a family of its own."""
    inputs, applied, reasons = source.inputs, [name for name in CONTROLS if name in controls], {}
    families: dict[str, dict[tuple, pd.DataFrame]] = defaultdict(dict)
    for probe in probes:
        for attribute in inputs.compared(probe):
            try:
                pairings = [Pairing.of(source, probe, attribute)]
                for name in applied:
                    pairings = [variant for each in pairings for variant in CONTROLS[name].variants(each)]
            except UnavailableError as error:
                reasons[probe, attribute] = str(error)
                continue
            held = {
                expression: group for *where, expression, group in references if where == [probe, attribute]
            }
            for each in pairings:
                families[each.variant][each.probe_labels, probe, attribute] = _compare(
                    each, inputs.options, held
                )
    if not families:
        return Measured(None, reasons)
    under = f" ({', '.join(CONTROLS[name].title for name in applied)})" if applied else ""
    tables = [
        family(tables, KEYS[3:], f"DiA{under}", inputs).assign(variant=variant)
        for variant, tables in families.items()
    ]
    label = ", ".join(applied) or NO_CONTROL
    return Measured(shaped(pd.concat(tables, ignore_index=True), measure="dia", control=label), reasons)


def _compare(pairing: Pairing, options: Options, references: dict[str, str]) -> pd.DataFrame:
    # A biased model calls more of one group happy, and a control built on its own labels takes that for
    # the probe's mix. The estimate then runs against the truth, so it is given no interval and no test.
    circular = pairing.probe_labels == "own"
    table = compare(
        pairing.test,
        pairing.groups,
        replace(options, n_permutations=1) if circular else options,
        centred=pairing.centred,
        allowed=pairing.allowed,
        references=references,
    )
    untested = dict.fromkeys(["ci_low", "ci_high", "p_paper", "p_corrected"], np.nan)
    return table.assign(**untested) if circular else table
