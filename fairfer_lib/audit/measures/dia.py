"""DiA's rows, plain and under the controls."""

from collections import defaultdict
from collections.abc import Collection
from contextlib import suppress
from dataclasses import replace

import numpy as np
import pandas as pd

from fairfer_lib._utils.errors import InputError, UnavailableError
from fairfer_lib._utils.wording import some_of
from fairfer_lib.audit.measures.controls import CONTROLS, Pairing
from fairfer_lib.audit.measures.inputs import Inputs, remembered
from fairfer_lib.audit.measures.rows import KEYS, NO_CONTROL, family, shaped
from fairfer_lib.core.association import compare
from fairfer_lib.core.inputs import Options

# A probe, an attribute and an expression, and the reference group to keep for them.
References = tuple[tuple[str, str, str, str], ...]
# Why a control did not run, by probe and attribute.
Reasons = dict[tuple[str, str], str]


def dia_rows(
    inputs: Inputs,
    controls: Collection[str] = (),
    probe: str | None = None,
    pairs_of: pd.DataFrame | None = None,
) -> pd.DataFrame:
    """DiA under ``controls``, wherever they can run."""
    if unknown := [name for name in controls if name not in CONTROLS]:
        raise InputError(f"There is no control {some_of(unknown)}. The controls are {', '.join(CONTROLS)}.")
    probes = tuple(inputs.sets.probes) if probe is None else (probe,)
    rows, reasons = _measured(inputs, frozenset(controls), probes, _references(pairs_of))
    if rows is None:
        raise UnavailableError(next(iter(reasons.values()), "it needs a probe with two groups or more"))
    return rows


@remembered
def controlled(inputs: Inputs) -> tuple[list[pd.DataFrame], dict[str, Reasons]]:
    """Each control's rows, for plain DiA's pairs of groups, and where each did not run."""
    tables, not_run = [], {}
    with suppress(UnavailableError):
        plain = dia_rows(inputs)
        for name, control in CONTROLS.items():
            if not inputs.controls:
                reason = "the controls were turned off"
            elif control.embeds and not plain["significant"].any():
                reason = "DiA has no finding for it to check"
            else:
                rows, not_run[name] = _measured(
                    inputs, frozenset([name]), (*inputs.probes,), _references(plain)
                )
                tables += [] if rows is None else [rows]
                continue
            not_run[name] = {
                (probe, each): reason for probe in inputs.probes for each in inputs.compared(probe)
            }
    return tables, not_run


def _references(rows: pd.DataFrame | None) -> References:
    if rows is None:
        return ()
    named = rows.dropna(subset="estimate")[["probe", "attribute", "expression", "reference"]]
    return tuple(named.drop_duplicates().itertuples(index=False, name=None))


@remembered
def _measured(
    inputs: Inputs, controls: frozenset[str], probes: tuple[str, ...], references: References
) -> tuple[pd.DataFrame | None, Reasons]:
    """Each variant of a control is a family of its own."""
    applied, reasons = [name for name in CONTROLS if name in controls], {}
    families: dict[str, dict[tuple, pd.DataFrame]] = defaultdict(dict)
    for probe in probes:
        for attribute in inputs.compared(probe):
            try:
                pairings = [Pairing.of(inputs, probe, attribute)]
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
        return None, reasons
    under = f" ({', '.join(CONTROLS[name].title for name in applied)})" if applied else ""
    tables = [
        family(tables, KEYS[3:], f"DiA{under}", inputs).assign(variant=variant)
        for variant, tables in families.items()
    ]
    label = ", ".join(applied) or NO_CONTROL
    return shaped(pd.concat(tables, ignore_index=True), measure="dia", control=label), reasons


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
