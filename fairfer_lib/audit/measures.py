"""The measures: each turns an audit into rows of the result table, corrected as one family."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import asdict, dataclass, replace
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from fairfer_lib._utils.errors import InputError, UnavailableError
from fairfer_lib._utils.wording import some_of
from fairfer_lib.audit import groups
from fairfer_lib.audit.columns import ordered
from fairfer_lib.audit.controls import CONTROLS, Pairing
from fairfer_lib.audit.inputs import with_two_groups
from fairfer_lib.stats.association import compare
from fairfer_lib.stats.opportunity import deo
from fairfer_lib.stats.table import COLUMNS, join

if TYPE_CHECKING:
    from fairfer_lib.audit.audit import Audit

NO_CONTROL = "none"
KEYS = ["measure", "control", "variant", "probe_labels", "probe", "attribute"]
# A conclusion looks at the same images twice, expression by expression and then on average. The second
# look's p-values are multiplied by this, so that it adds few false alarms to the first.
SECOND_LOOK = 3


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
    return table.assign(**missing | keys).reindex(columns=[*KEYS, *COLUMNS, "guess_accuracy", "family"])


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
    untested = dict.fromkeys(["ci_low", "ci_high", "p_paper", "p_corrected"], np.nan)
    return table.assign(**untested) if circular else table


def _family(
    tables: Mapping[tuple, pd.DataFrame], keys: list[str], title: str, audit: "Audit", looks: int = 1
) -> pd.DataFrame:
    def listed(key: str) -> Iterable[str]:
        return dict.fromkeys(each[keys.index(key)] for each in tables)

    probes = f", with {' and '.join(listed('probe'))}" if "probe" in keys else ""
    name = f"{title}: all expressions and groups of {', '.join(listed('attribute'))}{probes}"
    if (models := len(audit.compared_with)) > 1:
        name += f", for all {models} models"
    tables = {key: rows.assign(p_corrected=rows["p_corrected"] * models * looks) for key, rows in tables.items()}
    return join(tables, keys, name, audit.options)


def _deo(audit: "Audit", column: pd.Series) -> pd.DataFrame | None:
    known = groups.scored([audit])[0]
    known = known.assign(group=ordered(column)[known.index]).dropna(subset="group")
    if known["group"].nunique() < 2 or not known["prediction"].isin(known["expression"]).any():
        return None
    columns = (known[name] for name in ("expression", "prediction", "group"))
    return deo(*columns, subjects=known.get("subject"), **asdict(audit.options))


def _gaps(
    audit: "Audit", tables: Mapping[tuple, pd.DataFrame | None], title: str, looks: int = 1
) -> pd.DataFrame:
    found = {key: rows for key, rows in tables.items() if rows is not None}
    if not found:
        raise UnavailableError("it needs test images of two groups or more")
    keys = ["probe", "attribute"][-len(next(iter(found))) :]
    return _family(found, keys, title, audit, looks)


def _measurable(audit: "Audit") -> list[str]:
    return with_two_groups(groups.scored([audit])[0], audit.labelled)


def _true_deo(audit: "Audit") -> pd.DataFrame:
    tables = {
        (name,): _deo(audit, audit.test.table[name])
        if groups.answered(audit, name)[audit.accuracy.scored].all()
        else groups.estimates([audit], name).gaps(audit.options)
        for name in _measurable(audit)
    }
    return _gaps(audit, tables, "DEO")


def _mean_recall(audit: "Audit") -> pd.DataFrame:
    tables = {(name,): groups.estimates([audit], name).average_gaps(audit.options) for name in _measurable(audit)}
    return _gaps(audit, tables, "Average recall", looks=SECOND_LOOK)


def _guessed_deo(audit: "Audit") -> pd.DataFrame:
    tables = {}
    for probe in audit.inputs.probes:
        for name in audit.compared(probe):
            with suppress(UnavailableError):
                guessed = groups.guesses(audit, probe, name)
                if (rows := _deo(audit, guessed.idxmax(axis=1).astype(object))) is not None:
                    tables[probe, name] = rows.assign(guess_accuracy=guessed.attrs["accuracy"])
    return _gaps(audit, tables, "DEO with guessed groups")


def _pseudo_deo(audit: "Audit") -> pd.DataFrame:
    if not (labels := audit.inputs.pseudo_labels):
        raise UnavailableError(
            "it needs a study with an attribute_classifier and group labels to check it by"
        )
    tables = {
        (probe, name): _deo(audit, column)
        for probe in audit.inputs.probes
        for name, column in labels(probe).items()
    }
    return _gaps(audit, tables, "DEO from pseudo-labels")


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
    "mean_recall": Measure(
        "average recall",
        RECALL,
        "The gap between groups in recall averaged over expressions, which a few labels can still resolve.",
        _mean_recall,
    ),
    "guessed_deo": Measure(
        "DEO with guessed groups",
        RECALL,
        "DEO with groups that are model-labelled, by a linear classifier on the same embeddings trained on "
        "the probe. It is a lead, and never a confirmation.",
        _guessed_deo,
    ),
    "pseudo_deo": Measure(
        "DEO from pseudo-labels",
        RECALL,
        "DEO with groups that are model-labelled, by a separate network trained on the probe.",
        _pseudo_deo,
    ),
}
