"""One run's evidence as aggregate tables: what the verdict reads, and what is recorded of real faces."""

import pandas as pd

from fairfer_lib.audit import Audit
from fairfer_lib.study import experiments
from fairfer_lib.study.experiments import stack
from fairfer_lib.study.run import Study

TRUTH = "ground truth"
NO_CONTROL = "none"
MODEST_PROBE = 1000

Evidence = dict[str, pd.DataFrame]


def gather(study: Study, *, every_control: bool = False) -> Evidence:
    """Without ``every_control``, only the controls on which the verdict rests."""
    audit = study.audit()
    methods = experiments.rivals(study, audit) | ({TRUTH: audit.deo()} if study.labelled else {})
    comparisons = [stack(methods, "method").assign(control=NO_CONTROL)]
    parts: dict[str, list[pd.DataFrame]] = {
        "encoding": [],
        "probe_size": [],
        "probe_sweep": [],
        "test_sweep": [],
        "probe_mix": [],
    }
    for probe in study.probes:
        method = f"DiA, {probe}"
        comparisons.append(
            stack(_controls(study, audit, probe, every_control), "control").assign(method=method)
        )
        parts["encoding"].append(experiments.encoding(study, probe))
        modest = min(MODEST_PROBE, len(audit.probes[probe]) // 2)
        parts["probe_size"].append(experiments.smaller_probes(audit, methods[method], [modest]))
        example = experiments.largest(methods[method])
        parts["probe_sweep"].append(experiments.probe_sweep(audit, example))
        if example["attribute"] in study.labelled:
            parts["test_sweep"].append(experiments.composition_sweep(audit, example))
        for attribute in study.attributes:
            counts = experiments.expression_mix(audit, probe, attribute).rename_axis(
                index="group", columns="shown"
            )
            parts["probe_mix"].append(
                counts.stack().rename("images").reset_index().assign(probe=probe, attribute=attribute)
            )
    summary = {
        "accuracy": experiments.accuracy(audit),
        "test images": len(audit.test),
        "affectnet": "affectnet" in str(study.file.test.path).lower(),
        "alpha": study.options.alpha,
        "rule": study.options.rule,
    }
    evidence = {name: pd.concat(tables, ignore_index=True) for name, tables in parts.items() if tables}
    evidence |= {"comparisons": pd.concat(comparisons, ignore_index=True), "summary": pd.DataFrame([summary])}
    return evidence | (
        {"architectures": experiments.architectures(study)} if study.file.architectures else {}
    )


def _controls(study: Study, audit: Audit, probe: str, every_control: bool) -> dict[str, pd.DataFrame]:
    tables = {"common mix": audit.dia(probe, probe_mix="common")}
    if study.labelled:
        tables["balanced test set"] = audit.dia(probe, balanced=True)
    if not every_control:
        return tables
    if study.file.second_model:
        second = study.second_opinion(audit)
        tables["common mix, second model"] = second.dia(
            probe, probe_mix="common", probe_labels="second_opinion"
        )
    tables["neutral only"] = audit.dia(probe, probe_mix="neutral")
    tables["centred"] = audit.dia(probe, centred=True)
    tables["tighter crop"] = study.audit(None, probe, crop=experiments.TIGHTER_CROP).dia()
    for name, encoder in study.encoders().items():
        other = study.audit(encoder, probe)
        tables |= {name: other.dia(), f"{name}, centred": other.dia(centred=True)}
    return tables
