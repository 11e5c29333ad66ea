"""One run's evidence as aggregate tables: what the verdict reads, and what is recorded of real faces."""

from collections import defaultdict

import pandas as pd

from fairfer_lib.audit.audit import Audit
from fairfer_lib.study import experiments
from fairfer_lib.study.experiments import stack
from fairfer_lib.study.run import Study

TRUTH = "ground truth"
NO_CONTROL = "none"
MODEST_PROBE = 1000

Evidence = dict[str, pd.DataFrame]


def gather(study: Study, *, every_control: bool = False) -> Evidence:
    """Without ``every_control``, only what the verdict reads."""
    audit = study.audit()
    methods = experiments.rivals(study, audit) | ({TRUTH: audit.deo()} if study.labelled else {})
    comparisons = [stack(methods, "method").assign(control=NO_CONTROL)]
    parts = defaultdict(list)
    for probe in study.probes:
        method = f"DiA, {probe}"
        plain = methods[method]
        controls = _controls(study, audit, probe, plain, every_control)
        comparisons.append(stack(controls, "control").assign(method=method))
        parts["encoding"].append(experiments.encoding(study, probe))
        modest = min(MODEST_PROBE, len(audit.probes[probe]) // 2)
        parts["probe_size"].append(experiments.smaller_probes(audit, plain, [modest]))
        if every_control:
            example = experiments.largest(plain)
            parts["probe_sweep"].append(experiments.probe_sweep(audit, example))
            if example["attribute"] in study.labelled:
                parts["test_sweep"].append(experiments.composition_sweep(audit, example))
            parts["probe_mix"] += [_mix(audit, probe, attribute) for attribute in study.attributes]
    summary = {
        "accuracy": experiments.accuracy(audit),
        "test images": len(audit.test),
        "affectnet": "affectnet" in str(study.file.test.path).lower(),
        "alpha": study.options.alpha,
        "rule": study.options.rule,
    }
    evidence = {name: pd.concat(tables, ignore_index=True) for name, tables in parts.items()}
    evidence |= {"comparisons": pd.concat(comparisons, ignore_index=True), "summary": pd.DataFrame([summary])}
    return evidence | (
        {"architectures": experiments.architectures(study)} if study.file.architectures else {}
    )


def _mix(audit: Audit, probe: str, attribute: str) -> pd.DataFrame:
    counts = experiments.expression_mix(audit, probe, attribute).rename_axis(index="group", columns="shown")
    return counts.stack().rename("images").reset_index().assign(probe=probe, attribute=attribute)


def _controls(
    study: Study, audit: Audit, probe: str, plain: pd.DataFrame, every_control: bool
) -> dict[str, pd.DataFrame]:
    """The audited model's controls keep the pairs of ``plain``. Other encoders choose their own."""
    tables = {"common mix": audit.dia(probe, probe_mix="common", pairs_of=plain)}
    if study.labelled:
        tables["balanced test set"] = audit.dia(probe, balanced=True, pairs_of=plain)
    if not every_control:
        return tables
    if study.file.second_model:
        second = study.second_opinion(audit)
        tables["common mix, second model"] = second.dia(
            probe, probe_mix="common", probe_labels="second_opinion", pairs_of=plain
        )
    tables["neutral only"] = audit.dia(probe, probe_mix="neutral", pairs_of=plain)
    tables["centred"] = audit.dia(probe, centred=True, pairs_of=plain)
    tables["tighter crop"] = study.audit(None, probe, crop=experiments.TIGHTER_CROP).dia(pairs_of=plain)
    for name, encoder in study.encoders().items():
        other = study.audit(encoder, probe)
        tables |= {name: other.dia(), f"{name}, centred": other.dia(centred=True)}
    return tables
