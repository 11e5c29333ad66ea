"""The result table that DiA and DEO share: its columns, its rule, and its family."""

from collections.abc import Mapping

import numpy as np
import pandas as pd

from fairfer_lib.core.inputs import Labels, Options
from fairfer_lib.core.permutation import ROUNDING

MEASURED = ["estimate", "ci_low", "ci_high", "p_paper", "p_corrected"]
COLUMNS = [
    *("expression", "reference", "group"),
    *MEASURED,
    *("significant", "validated", "n_reference", "n_group"),
]


class Comparisons:
    """Each expression's reference group against each other group.

    ``levels``, ``estimable`` and ``counts`` are expressions by groups. The reference is the estimable
    group with the highest level, the first of them in a tie. ``held`` names another for each expression
    (-1 for none), and estimates can then be negative.
    """

    def __init__(
        self, levels: np.ndarray, estimable: np.ndarray, counts: np.ndarray, held: np.ndarray | None = None
    ) -> None:
        ranked = np.where(estimable, levels, -np.inf)
        references = (ranked >= ranked.max(axis=1, keepdims=True) - ROUNDING).argmax(axis=1)
        if held is not None:
            references = np.where(held >= 0, held, references)
        self.expression, self.group = np.nonzero(np.arange(levels.shape[1]) != references[:, None])
        self.reference = references[self.expression]
        self.estimable = np.logical_and(*self.of_pair(estimable))
        differences = np.subtract(*self.of_pair(levels))
        self.estimate = np.maximum(differences, 0) if held is None else differences
        self._counts = counts

    def of_pair(self, values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Each row's value for its reference and for its group, from expressions by groups."""
        return values[self.expression, self.reference], values[self.expression, self.group]

    def table(
        self, expressions: Labels, groups: Labels, options: Options, **measured: np.ndarray
    ) -> pd.DataFrame:
        measured["estimate"] = self.estimate
        measured = {name: np.where(self.estimable, values, np.nan) for name, values in measured.items()}
        n_reference, n_group = self.of_pair(self._counts)
        columns = {
            "expression": expressions.names[self.expression],
            "reference": groups.names[self.reference],
            "group": groups.names[self.group],
            **measured,
            **_decision(measured["estimate"], measured[f"p_{options.rule}"], options.alpha),
            "n_reference": n_reference,
            "n_group": n_group,
        }
        return pd.DataFrame({name: columns[name] for name in COLUMNS})


def _decision(estimate: np.ndarray, p_value: np.ndarray, alpha: float) -> dict[str, np.ndarray]:
    # The corrected test is two-sided, but a gap that a control has turned round is no finding for its row.
    significant = (p_value <= alpha) & (estimate >= 0)
    untested = np.isnan(estimate) | np.isnan(p_value)
    return {"significant": significant, "validated": np.select([untested, significant], [np.nan, estimate])}


def decide(table: pd.DataFrame, rule: str, alpha: float) -> pd.DataFrame:
    """The same table with ``significant`` and ``validated`` redone from its stored p-values."""
    Options(rule, alpha)
    return table.assign(**_decision(table["estimate"].to_numpy(), table[f"p_{rule}"].to_numpy(), alpha))


def join(
    tables: Mapping[tuple, pd.DataFrame], keys: list[str], family: str, options: Options
) -> pd.DataFrame:
    """Stack tables under ``keys`` as one named family, extending ``p_corrected`` to it (Bonferroni)."""
    if not tables:
        return pd.DataFrame(columns=[*keys, *COLUMNS, "family"])
    stacked = pd.concat(
        [table.assign(**dict(zip(keys, key, strict=True))) for key, table in tables.items()],
        ignore_index=True,
    )
    tested = sum(table["estimate"].notna().any() for table in tables.values())
    stacked["p_corrected"] = np.minimum(stacked["p_corrected"] * tested, 1)
    stacked = stacked[[*keys, *(name for name in stacked if name not in keys)]]
    return decide(stacked, options.rule, options.alpha).assign(family=family)
