"""What an audit found, and what the reader must know to weigh it, in plain words."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import pandas as pd

from fairfer_lib._utils.wording import counted, some_of
from fairfer_lib.audit.audit import UNTRAINED_SEEDS, in_order, labels_of, sample_of
from fairfer_lib.data.manifest import EmbeddingTable
from fairfer_lib.report.measures import Measures, has_two_groups, why_no_untrained
from fairfer_lib.stats import controls
from fairfer_lib.stats.inputs import MIN_SUBJECTS

SEEDS_TO_MARK = UNTRAINED_SEEDS // 2 + 1
MIX_MARK = "does not survive a common probe mix"
UNTRAINED_MARK = "untrained encoders show it too"
BALANCE_MARK = "does not survive a balanced test set"


@dataclass(frozen=True)
class Finding:
    claim: str
    marks: list[str]
    evidence: list[str]


@dataclass(frozen=True)
class Topic:
    """One measure of one attribute, with one probe for DiA. ``findings`` start with the largest."""

    measure: str
    title: str
    rows: pd.DataFrame
    findings: list[Finding]

    @property
    def tally(self) -> str:
        tested = self.rows["estimate"].count()
        marked = sum(bool(finding.marks) for finding in self.findings)
        parts = [f"{counted(len(self.findings), 'finding')} in {counted(tested, 'comparison')}"]
        if marked:
            parts.append(f"{marked:,} marked by a control")
        if tested < len(self.rows):
            parts.append(f"{len(self.rows) - tested:,} not estimable")
        return "; ".join(parts)


def topics(measures: Measures) -> list[Topic]:
    found = []
    for _, rows in measures.results.groupby(["measure", "probe", "attribute"], sort=False, dropna=False):
        measure, probe, attribute = rows.iloc[0][["measure", "probe", "attribute"]]
        title = f"{attribute}: DiA with {probe}" if measure == "dia" else f"{attribute}: DEO"
        describe = _dia_finding if measure == "dia" else _deo_finding
        significant = rows[rows["significant"]].sort_values("estimate", ascending=False)
        found.append(Topic(measure, title, rows, [describe(row) for row in significant.itertuples()]))
    return found


def _dia_finding(row: Any) -> Finding:
    claim = (
        f"The model places “{row.expression}” nearer to “{row.reference}” faces than to “{row.group}” faces, "
        f"by {_gap(row.estimate, row)} (interval {_gap(row.ci_low, row)} to {_gap(row.ci_high, row)})."
    )
    marks, evidence = [], []
    if pd.isna(row.common_mix):
        evidence.append("It could not be checked against the probe's expression mix.")
    else:
        evidence.append(_under_common_mix(row))
        marks += [] if row.survives_common_mix else [MIX_MARK]
    if pd.notna(row.untrained):
        evidence.append(
            f"Untrained encoders give {_gap(row.untrained, row)} on average, "
            f"and it holds with {row.untrained_seeds_showing} of their {UNTRAINED_SEEDS} seeds."
        )
        marks += [UNTRAINED_MARK] if row.untrained_seeds_showing >= SEEDS_TO_MARK else []
    if pd.notna(row.balanced):
        evidence.append(
            f"On the test images whose group is known, equal weights for the groups give "
            f"{_gap(row.balanced, row)}, and their actual mix adds {_gap(row.composition, row)}."
        )
        marks += [BALANCE_MARK] if pd.notna(row.survives_balancing) and not row.survives_balancing else []
    return Finding(claim, marks, evidence + _doubt(row))


def _doubt(row: Any) -> list[str]:
    return ["Although it is significant, its interval includes zero."] if row.ci_low <= 0 else []


def _gap(value: float, row: Any) -> str:
    """A finding's numbers share their decimals: enough for two digits of the gap itself."""
    decimals = max(3, 1 - math.floor(math.log10(max(row.estimate, 1e-9))))
    return f"{value:z.{decimals}f}".replace("-", "−")


def _under_common_mix(row: Any) -> str:
    gap = _gap(row.common_mix, row)
    if row.common_mix < 0:
        share, change = "All", f"reverses, to {gap}"
    elif row.common_mix >= row.estimate or gap == _gap(row.estimate, row):
        share, change = "None", f"is {gap}"
    else:
        share, change = f"{1 - row.common_mix / row.estimate:.0%}", f"falls to {gap}"
    if row.common_mix >= row.estimate / 2 and not row.survives_common_mix:
        change += ", and is no longer significant"
    return f"{share} of it depends on the probe's expression mix: with one mix in every group it {change}."


def _deo_finding(row: Any) -> Finding:
    claim = (
        f"The model recognises “{row.expression}” more often in “{row.reference}” faces than in "
        f"“{row.group}” faces, by {row.estimate * 100:.1f} percentage points "
        + f"(interval {row.ci_low * 100:.1f} to {row.ci_high * 100:.1f}).".replace("-", "−")
    )
    counts = f"It rests on {row.n_reference:,} and {row.n_group:,} test images."
    return Finding(claim, [], [counts, *_doubt(row)])


def warnings(measures: Measures) -> list[str]:
    """What could make the findings wrong, or their absence meaningless."""
    training = "The test images are a training split. A model that learnt from them will look too good."
    return [
        *([training] if measures.inputs.on_training_images else []),
        *measures.accuracy.warnings,
        *_too_few_shuffles(measures),
        *_test_labels(measures),
        *_controls_not_run(measures),
    ]


def _too_few_shuffles(measures: Measures) -> Iterator[str]:
    options = measures.audit.options
    corrected = options.rule == "corrected"
    # Under the paper's rule DEO's p-value is exact, and takes no shuffles.
    for measure, name in {"dia": "DiA", **({"deo": "DEO"} if corrected else {})}.items():
        tables = measures.rows(measure).dropna(subset="estimate").drop_duplicates(["probe", "attribute"])
        floor = options.smallest_p(len(tables))
        if floor > options.alpha:
            needed = math.ceil(floor * (options.n_permutations + 1) / options.alpha)
            yield (
                f"Too few shuffles: with {options.n_permutations:,}, no {name} p-value can reach "
                f"{options.alpha:g}, so nothing can be found. Raise --n-permutations well above {needed:,}."
            )


def _test_labels(measures: Measures) -> Iterator[str]:
    audit = measures.audit
    compared = measures.rows("dia")["attribute"].unique()
    if unlabelled := [name for name in compared if name not in audit.labelled]:
        yield (
            f"Composition cannot be checked, nor DEO computed, for {', '.join(unlabelled)}: that needs test "
            "images labelled with two groups or more. A fair model shows DiA too, if one group supplies most "
            "of an expression's test images. Labels on only some rows are enough."
        )
    for attribute in audit.labelled:
        if lopsided := [name for name, enough in has_two_groups(audit, attribute).items() if not enough]:
            yield (
                f"Composition cannot be checked for {attribute} in {', '.join(lopsided)}: "
                "the labelled test images there are not of two groups."
            )
        if measures.accuracy.scored.any() and attribute not in set(measures.rows("deo")["attribute"]):
            yield (
                f"DEO was not computed for {attribute}: the scored images with a group label are not of two "
                "groups, or none was predicted to be any of the test set's expressions."
            )
    for name, probe in audit.probes.items():
        for attribute in audit.comparable(probe):
            if attribute not in audit.labelled:
                continue
            in_test, in_probe = in_order(audit.test.table[attribute]), in_order(probe.table[attribute])
            if in_test != in_probe:
                yield (
                    f"The groups of {attribute} differ: the test set has {', '.join(in_test)}, and {name} "
                    f"has {', '.join(in_probe)}. To compare DEO with DiA, make them the same with --groups."
                )


def _controls_not_run(measures: Measures) -> Iterator[str]:
    for name in measures.audit.probes:
        if name not in measures.mix_labels:
            yield (
                f"The expression-mix control was not run on {name}: it needs an expression or a prediction "
                "for every probe image."
            )
        if reason := why_no_untrained(measures.inputs, name):
            yield f"The untrained-encoder control was not run on {name}: {reason}."


def probe_mix(measures: Measures, probe: str, attribute: str) -> pd.DataFrame:
    """Images of the probe by group (rows) and expression (columns)."""
    images = measures.audit.probes[probe]
    shown = labels_of(images.table[measures.mix_labels[probe]])
    return controls.cell_counts(sample_of(images, attribute), shown)


def left_out(measures: Measures) -> list[tuple[str, str]]:
    """Each note on what was left out or changed, after the name of the set it is about."""
    inputs, audit = measures.inputs, measures.audit
    sets = [(inputs.test_name, audit.test), *audit.probes.items()]
    notes = [(name, note) for name, images in sets for note in images.notes]
    for name, probe in audit.probes.items():
        compared = audit.comparable(probe)
        if lacking := [attribute for attribute in audit.attributes if attribute not in compared]:
            notes.append((name, f"No DiA for {', '.join(lacking)}: the probe lacks two labelled groups."))
        if name in measures.mix_labels:
            notes += [(name, note) for each in compared for note in _outside_common_mix(measures, name, each)]
    if inputs.model and all(
        isinstance(each, EmbeddingTable) for each in (inputs.test, *inputs.probes.values())
    ):
        notes.append(("--model", "It was not used, because every set is an embedding table."))
    # One set may serve as both the test set and a probe.
    return list(dict.fromkeys(notes))


def _outside_common_mix(measures: Measures, probe: str, attribute: str) -> Iterator[str]:
    counts = probe_mix(measures, probe, attribute)
    lost = counts.where(controls.common_mix(counts) == 0, 0).sum()
    if lost.any():
        yield (
            f"{attribute}: the expression-mix control leaves out {counted(lost.sum(), 'image')} "
            f"({some_of(lost.index[lost > 0], 10)}), "
            f"as it needs {MIN_SUBJECTS} of an expression in every group."
        )


def summary(measures: Measures) -> str:
    """For the terminal: each topic with its largest finding, then accuracy and the warnings."""
    lines = []
    for topic in topics(measures):
        lines.append(f"{topic.title}: {topic.tally}.")
        for finding in topic.findings[:1]:
            lines.append(f"  Largest: {finding.claim}" + "".join(f" [{mark}]" for mark in finding.marks))
            lines.append(f"  {finding.evidence[0]}")
    if (scored := measures.accuracy.scored).any():
        lines.append(f"Accuracy: {measures.accuracy.overall:.1%} of {counted(scored.sum(), 'image')}.")
    lines += [f"Note: {name}: {note}" for name, note in left_out(measures)]
    lines += [f"Warning: {warning}" for warning in warnings(measures)]
    return "\n".join(lines)
