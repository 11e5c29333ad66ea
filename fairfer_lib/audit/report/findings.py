"""DiA's findings, and what each control makes of them: in words, and as ``results.csv``."""

import math
from collections import defaultdict
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from statistics import fmean
from typing import Any

import pandas as pd

from fairfer_lib._utils.wording import counted
from fairfer_lib.audit.measures.controls import CONTROLS
from fairfer_lib.audit.measures.rows import NO_CONTROL
from fairfer_lib.audit.report.phrases import by_how_much
from fairfer_lib.audit.stats import agreement
from fairfer_lib.core.inputs import Options
from fairfer_lib.core.table import COLUMNS

FORMAT_VERSION = 1
COMPARISON = ["probe", "attribute", "expression", "reference", "group"]
VERDICTS = {
    "survives_common_mix": "boolean",
    "untrained_seeds_showing": "Int64",
    "survives_balancing": "boolean",
}


@dataclass(frozen=True)
class Finding:
    """``evidence`` has a sentence for each control that ran, under the control's title."""

    claim: str
    evidence: dict[str, str]


@dataclass(frozen=True)
class Topic:
    """DiA for one attribute and probe, under every control. ``findings`` start with the largest."""

    title: str
    rows: pd.DataFrame
    findings: list[Finding]

    @property
    def plain(self) -> pd.DataFrame:
        return self.rows[self.rows["control"] == NO_CONTROL]

    @property
    def tally(self) -> str:
        tested, total = self.plain["estimate"].count(), len(self.plain)
        unknown = f"; {total - tested:,} not estimable" if tested < total else ""
        return f"{counted(len(self.findings), 'finding')} in {counted(tested, 'comparison')}{unknown}"


def topics(table: pd.DataFrame, options: Options) -> list[Topic]:
    found = []
    for (probe, attribute), rows in table.query("measure == 'dia'").groupby(COMPARISON[:2], sort=False):
        significant = rows[(rows["control"] == NO_CONTROL) & rows["significant"]]
        controls = rows[rows["control"] != NO_CONTROL]
        by_comparison = dict(list(controls.groupby(COMPARISON[2:])))
        findings = [
            _finding(
                row, by_comparison.get((row.expression, row.reference, row.group), controls[:0]), options
            )
            for row in significant.sort_values("estimate", ascending=False).itertuples()
        ]
        found.append(Topic(f"{attribute}: DiA with {probe}", rows, findings))
    return found


def _finding(row: Any, controls: pd.DataFrame, options: Options) -> Finding:
    # A finding's numbers share their decimals: enough for two digits of the gap itself.
    decimals = max(3, 1 - math.floor(math.log10(max(row.estimate, 1e-9))))

    def gap(each: Any) -> str:
        interval = f" (interval {each.ci_low:z.{decimals}f} to {each.ci_high:z.{decimals}f})"
        return f"{each.estimate:z.{decimals}f}{interval if pd.notna(each.ci_low) else ''}".replace("-", "−")

    def outcome(runs: pd.DataFrame) -> str:
        first = runs.iloc[0]
        if len(runs) > 1:
            return f"{shown_again(runs, options).sum()} of {len(runs)} show it too."
        if pd.isna(first.estimate):
            return "not estimable."
        if first.probe_labels == "own":
            return f"{gap(first)}, from which nothing follows: the labels are the audited model's own."
        if first[f"p_{options.rule}"] > options.alpha:
            return f"{gap(first)}, which is not significant{_despite_interval(first, options)}."
        return f"{gap(first)}, so it {'holds' if first.significant else 'reverses'}."

    doubt = " Although it is significant, its interval includes zero." if row.ci_low <= 0 else ""
    evidence = {CONTROLS[name].title: outcome(runs) for name, runs in controls.groupby("control", sort=False)}
    return Finding(f"The model {by_how_much(row, gap(row))}.{doubt}", evidence)


def _despite_interval(row: Any, options: Options) -> str:
    """Why a gap is not significant, if its interval excludes zero."""
    if not (row.ci_low > 0 or row.ci_high < 0):
        return ""
    if options.rule == "corrected":
        return " once the test allows for the many comparisons, which the interval does not"
    return " by the paper's permutation test, which is not the interval's method"


def probes_agree(rows: pd.DataFrame, found: pd.DataFrame, kind: str) -> Iterator[str]:
    """How many of the findings among one measure's rows point the same way with every probe."""
    found = found.drop_duplicates(agreement.PAIR)
    if found.empty:
        return
    gaps = pd.concat([agreement.along(each, found) for _, each in rows.groupby("probe")], axis=1)
    if len(gaps := gaps[gaps.count(axis=1) > 1]):
        same = (gaps.min(axis=1) > 0).sum()
        yield f"The probes agree in direction on {same} of {counted(len(gaps), kind)} that several can test."
    else:
        yield f"Each {kind} rests on one probe, so nothing shows whether another would agree."


def shown_again(rows: pd.DataFrame, options: Options) -> pd.Series:
    """Whether a control on a sample shows each gap in the same direction.

    The audited model has named the pair in advance, so its own interval decides, with no correction.
    """
    return rows["ci_low"] > 0 if options.rule == "corrected" else rows["significant"]


def wide(table: pd.DataFrame, options: Options) -> pd.DataFrame:
    """Plain DiA and DEO from the long table, with the controls as columns beside DiA."""
    results = table[(table["control"] == NO_CONTROL) & table["measure"].isin(["dia", "deo"])]
    controls = table.dropna(subset="estimate")
    controls = controls.assign(
        holds=controls["significant"].astype(float).where(controls["p_corrected"].notna()),
        shown=shown_again(controls, options),
    )

    runs = defaultdict(list)
    for row in controls.to_dict("records"):
        runs[row["control"], *map(row.get, COMPARISON)].append(row)
    comparisons = list(results[COMPARISON].itertuples(index=False))

    def under(control: str, column: str, how: Callable[[list], float] = fmean) -> pd.Series:
        found = ([row[column] for row in runs[control, *each]] for each in comparisons)
        return pd.Series([how(values) if values else None for values in found], results.index, float)

    results = results.assign(
        common_mix=under("common_mix", "estimate"),
        survives_common_mix=under("common_mix", "holds"),
        untrained=under("untrained", "estimate"),
        untrained_seeds_showing=under("untrained", "shown", sum),
        centred=under("centred", "estimate"),
        balanced=under("balanced", "estimate"),
        composition=lambda rows: rows["estimate"] - rows["balanced"],
        survives_balancing=under("balanced", "holds"),
        format_version=FORMAT_VERSION,
    ).astype(VERDICTS)
    # Only a finding can survive a control or fail it.
    results.loc[~results["significant"], list(VERDICTS)] = pd.NA
    added = results.columns.difference(table.columns, sort=False)
    return results[["measure", "attribute", "probe", *COLUMNS, "family", *added]].reset_index(drop=True)
