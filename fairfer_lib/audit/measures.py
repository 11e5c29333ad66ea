"""The measures: each turns an audit into rows of the result table, corrected as one family."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import asdict, dataclass, replace
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from fairfer_lib._utils.errors import InputError, UnavailableError
from fairfer_lib._utils.wording import some_of
from fairfer_lib.audit.columns import ordered
from fairfer_lib.audit.controls import CONTROLS, Pairing
from fairfer_lib.stats.association import compare
from fairfer_lib.stats.opportunity import deo
from fairfer_lib.stats.table import COLUMNS, join

if TYPE_CHECKING:
    from fairfer_lib.audit.audit import Audit

NO_CONTROL = "none"
KEYS = ["measure", "control", "variant", "probe_labels", "probe", "attribute"]


@dataclass(frozen=True)
class Measure:
    """``compute`` raises ``UnavailableError``, with the reason, where the inputs lack what it needs."""

    title: str
    unit: str
    description: str
    compute: Callable[["Audit"], pd.DataFrame]


def shaped(table: pd.DataFrame, **keys: str) -> pd.DataFrame:
    """The rows with every column of the result table, in order."""
    defaults = dict.fromkeys(KEYS, "") | {"control": NO_CONTROL}
    missing = {name: value for name, value in defaults.items() if name not in table}
    return table.assign(**missing | keys)[[*KEYS, *COLUMNS, "family"]]


def dia_table(
    audit: "Audit", controls: Sequence[str], probes: Sequence[str], pairs_of: pd.DataFrame | None
) -> pd.DataFrame:
    """DiA under ``controls``, wherever they can run. Each variant of a control is a family of its own."""
    if unknown := [name for name in controls if name not in CONTROLS]:
        raise InputError(f"There is no control {some_of(unknown)}. The controls are {', '.join(CONTROLS)}.")
    applied = [name for name in CONTROLS if name in controls]
    label = ", ".join(applied) or NO_CONTROL
    families: dict[str, dict[tuple, pd.DataFrame]] = defaultdict(dict)
    for probe in probes:
        for attribute in audit.compared(probe):
            try:
                pairings = [Pairing.of(audit, probe, attribute)]
                for name in applied:
                    pairings = [variant for each in pairings for variant in CONTROLS[name].variants(each)]
            except UnavailableError as error:
                audit.not_run[label, probe, attribute] = reason = str(error)
                continue
            for each in pairings:
                families[each.variant][each.probe_labels, probe, attribute] = _compare(each, audit, pairs_of)
    if not families:
        raise UnavailableError(reason)
    under = f" ({', '.join(CONTROLS[name].title for name in applied)})" if applied else ""
    tables = [
        _family(tables, KEYS[3:], f"DiA{under}", audit).assign(variant=variant)
        for variant, tables in families.items()
    ]
    return shaped(pd.concat(tables, ignore_index=True), measure="dia", control=label)


def _compare(pairing: Pairing, audit: "Audit", pairs_of: pd.DataFrame | None) -> pd.DataFrame:
    references = {}
    if pairs_of is not None:
        same = (pairs_of["probe"] == pairing.probe) & (pairs_of["attribute"] == pairing.attribute)
        rows = pairs_of[same].dropna(subset="estimate")
        references = dict(zip(rows["expression"], rows["reference"], strict=True))
    # A biased model calls more of one group happy, and a control built on its own labels takes that for
    # the probe's mix. The estimate then runs against the truth, so it is given no interval and no test.
    circular = pairing.probe_labels == "own"
    table = compare(
        pairing.test,
        pairing.groups,
        replace(audit.options, n_permutations=1) if circular else audit.options,
        centred=pairing.centred,
        allowed=pairing.allowed,
        references=references,
    )
    return (
        table.assign(ci_low=np.nan, ci_high=np.nan, p_paper=np.nan, p_corrected=np.nan) if circular else table
    )


def _family(
    tables: Mapping[tuple, pd.DataFrame], keys: list[str], title: str, audit: "Audit"
) -> pd.DataFrame:
    def listed(key: str) -> Iterable[str]:
        return dict.fromkeys(each[keys.index(key)] for each in tables)

    probes = f", with {' and '.join(listed('probe'))}" if "probe" in keys else ""
    name = f"{title}: all expressions and groups of {', '.join(listed('attribute'))}{probes}"
    return join(tables, keys, name, audit.options)


def _scored(audit: "Audit") -> pd.DataFrame:
    """The test images that the model could get right."""
    rows = audit.test.table[audit.accuracy.scored]
    if rows.empty:
        raise UnavailableError("no test image has both an expression that the model knows and a prediction")
    return rows


def _deo(audit: "Audit", groups: Mapping[tuple, pd.Series], keys: list[str], title: str) -> pd.DataFrame:
    rows, tables = _scored(audit), {}
    for key, column in groups.items():
        known = rows.assign(expression=ordered(rows["expression"]), group=ordered(column)[rows.index])
        known = known.dropna(subset="group")
        if known["group"].nunique() > 1 and known["prediction"].isin(known["expression"]).any():
            tables[key] = deo(
                *(known[name] for name in ("expression", "prediction", "group")),
                subjects=known.get("subject"),
                **asdict(audit.options),
            )
    if not tables:
        raise UnavailableError(
            "it needs test images of two groups or more, some of them predicted to be one of the expressions"
        )
    return _family(tables, keys, title, audit)


def _true_deo(audit: "Audit") -> pd.DataFrame:
    return _deo(audit, {(name,): audit.test.table[name] for name in audit.labelled}, ["attribute"], "DEO")


def _pseudo_deo(audit: "Audit") -> pd.DataFrame:
    if not (labels := audit.inputs.pseudo_labels):
        raise UnavailableError(
            "it needs a study with an attribute_classifier and group labels to check it by"
        )
    groups = {
        (probe, name): column for probe in audit.inputs.probes for name, column in labels(probe).items()
    }
    return _deo(audit, groups, ["probe", "attribute"], "DEO from pseudo-labels")


RECALL = "recall"
MEASURES = {
    "dia": Measure(
        "DiA",
        "cosine similarity",
        "How much nearer an expression's test images lie to one group of probe faces than to another.",
        lambda audit: audit.dia(),
    ),
    "deo": Measure(
        "DEO",
        RECALL,
        "How much more often an expression is recognised in one group than in another.",
        _true_deo,
    ),
    "pseudo_deo": Measure(
        "DEO from pseudo-labels",
        RECALL,
        "DEO with groups that are model-labelled, by a separate network trained on the probe.",
        _pseudo_deo,
    ),
}
