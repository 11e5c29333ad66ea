"""The long table's columns, and the family that its p-values are corrected over."""

from collections.abc import Mapping

import pandas as pd

from fairfer_lib.audit.measures.inputs import Inputs
from fairfer_lib.core.table import COLUMNS, join

NO_CONTROL = "none"
KEYS = ["measure", "control", "variant", "probe_labels", "probe", "attribute"]
ADDED = ["simultaneous_low", "simultaneous_high", "estimator", "read_as"]


def shaped(table: pd.DataFrame, **keys: str) -> pd.DataFrame:
    """The rows with every column of the long table, in order."""
    defaults = dict.fromkeys([*KEYS, "read_as"], "") | {"control": NO_CONTROL}
    missing = {name: value for name, value in defaults.items() if name not in table}
    return table.assign(**missing | keys).reindex(
        columns=[*KEYS, *COLUMNS, "guess_accuracy", "family", *ADDED]
    )


def family(tables: Mapping[tuple, pd.DataFrame], keys: list[str], title: str, inputs: Inputs) -> pd.DataFrame:
    """Stack tables under ``keys``, with ``p_corrected`` extended to all of them and to the rival models."""
    names = {key: dict.fromkeys(each[position] for each in tables) for position, key in enumerate(keys)}
    probes = f", with {' and '.join(names['probe'])}" if "probe" in keys else ""
    name = f"{title}: all expressions and groups of {', '.join(names['attribute'])}{probes}"
    if (models := len(inputs.family)) > 1:
        name += f", for all {models} models"
    tables = {key: rows.assign(p_corrected=rows["p_corrected"] * models) for key, rows in tables.items()}
    return join(tables, keys, name, inputs.options)


def stacked(tables: Mapping[str, pd.DataFrame]) -> pd.DataFrame:
    """Each model's table, under a first column ``model`` if there are several."""
    if len(tables) == 1:
        return next(iter(tables.values())).copy()
    return pd.concat(tables, names=["model"]).reset_index(level=0).reset_index(drop=True)
