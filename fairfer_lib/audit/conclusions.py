"""For each attribute: is there a gap, against whom, and how sure is that? Only labels can confirm one."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

import pandas as pd

from fairfer_lib.audit import groups
from fairfer_lib.audit.measures import NO_CONTROL
from fairfer_lib.stats import agreement
from fairfer_lib.stats.table import decide

if TYPE_CHECKING:
    from fairfer_lib.audit.audit import Audit

CONFIRMED, NO_GAP, NOT_MEASURED = "confirmed", "no gap found", "not measured"


@dataclass(frozen=True)
class Conclusion:
    """Tables are rows of the audit's, decided by the corrected rule, with the surest gap first.

    ``measured`` rests on labels, and has rows that are not estimable too. ``guessed`` and ``dia`` do not.
    """

    attribute: str
    labels: int
    images: int
    measured: pd.DataFrame
    guessed: pd.DataFrame
    dia: pd.DataFrame

    @property
    def status(self) -> str:
        if len(self.confirmed):
            return CONFIRMED
        return NO_GAP if self.measured["estimate"].notna().any() else NOT_MEASURED

    @property
    def confirmed(self) -> pd.DataFrame:
        return self.measured[self.measured["significant"]]

    @property
    def leads(self) -> pd.DataFrame:
        """Significant gaps between guessed groups, each once."""
        return self.guessed[self.guessed["significant"]].drop_duplicates(agreement.PAIR)


def conclusions(audit: "Audit") -> list[Conclusion]:
    table = decide(audit.table[audit.table["control"] == NO_CONTROL], "corrected", audit.options.alpha)
    table = table.sort_values(["significant", "ci_low"], ascending=False, kind="stable")

    def rows(attribute: str, *measures: str) -> pd.DataFrame:
        return table[(table["attribute"] == attribute) & table["measure"].isin(measures)]

    scored = audit.accuracy.scored
    return [
        Conclusion(
            name,
            int(groups.answered(audit, name)[scored].sum()),
            int(scored.sum()),
            rows(name, "deo", "mean_recall"),
            rows(name, "guessed_deo"),
            rows(name, "dia"),
        )
        for name in audit.attributes
    ]


def probes_agree(rows: pd.DataFrame) -> tuple[int, int]:
    """Of one measure's findings that several probes can test: how many point one way in all, of how many."""
    findings = rows[rows["significant"]].drop_duplicates(agreement.PAIR)
    if findings.empty:
        return 0, 0
    gaps = pd.concat([agreement.along(each, findings) for _, each in rows.groupby("probe")], axis=1)
    gaps = gaps[gaps.count(axis=1) > 1]
    return int((gaps.min(axis=1) > 0).sum()), len(gaps)
