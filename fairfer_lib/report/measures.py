"""DiA, DEO and every control that the inputs allow, gathered into the table of results."""

from contextlib import suppress
from dataclasses import dataclass, replace

import pandas as pd

from fairfer_lib._utils.errors import InputError
from fairfer_lib.audit.audit import UNTRAINED_SEEDS, Audit
from fairfer_lib.data.labels import map_predictions
from fairfer_lib.data.manifest import EmbeddingTable, Manifest
from fairfer_lib.models.embed import embed
from fairfer_lib.models.spec import ModelSpec
from fairfer_lib.report.accuracy import Accuracy, measure_accuracy
from fairfer_lib.report.inputs import Inputs
from fairfer_lib.stats.agreement import confirmed
from fairfer_lib.stats.inputs import Options
from fairfer_lib.stats.table import COLUMNS

FORMAT_VERSION = 1
CONTROL_COLUMNS = {
    "common_mix": "float64",
    "survives_common_mix": "boolean",
    "untrained": "float64",
    "untrained_seeds_showing": "Int64",
    "centred": "float64",
    "balanced": "float64",
    "composition": "float64",
    "survives_balancing": "boolean",
}


@dataclass(frozen=True)
class Measures:
    """``mix_labels`` names, for each probe that has one, the column that says what its faces express."""

    inputs: Inputs
    audit: Audit
    accuracy: Accuracy
    mix_labels: dict[str, str]
    results: pd.DataFrame

    def rows(self, measure: str) -> pd.DataFrame:
        return self.results[self.results["measure"] == measure]


def measure(inputs: Inputs, options: Options) -> Measures:
    test = _embedded(inputs.test, inputs.model)
    accuracy = measure_accuracy(test, inputs.predictions)
    probes = {name: _embedded(images, inputs.model) for name, images in inputs.probes.items()}
    audit = Audit(map_predictions(test, inputs.predictions), probes, inputs.attributes, options)
    mix_labels = {name: column for name, images in probes.items() if (column := _mix_labels(images))}

    dia = audit.dia()
    tables = [
        dia.assign(measure="dia").join(
            [
                _probe_mix(audit, dia, mix_labels),
                _untrained(inputs, audit, dia),
                _centred(audit, dia),
                _composition(audit, dia),
            ]
        )
    ]
    if accuracy.scored.any():
        # DEO refuses a model that predicts none of the expressions. The report says so, and DiA still stands.
        with suppress(InputError):
            tables.append(audit.with_rows(test=accuracy.scored).deo().assign(measure="deo"))
    results = pd.concat([table for table in tables if len(table)], ignore_index=True)
    results = results.reindex(columns=["measure", "attribute", "probe", *COLUMNS, "family", *CONTROL_COLUMNS])
    results = results.astype(CONTROL_COLUMNS).assign(format_version=FORMAT_VERSION)
    # Only a finding can survive a control or fail it.
    verdicts = ["survives_common_mix", "untrained_seeds_showing", "survives_balancing"]
    results.loc[~results["significant"], verdicts] = pd.NA
    return Measures(inputs, audit, accuracy, mix_labels, results)


def why_no_untrained(inputs: Inputs, probe: str) -> str | None:
    """What keeps the untrained encoders from being run on this probe, if anything does."""
    if isinstance(inputs.test, EmbeddingTable) or isinstance(inputs.probes[probe], EmbeddingTable):
        return "it needs the test set and the probe as images, not as embedding tables"
    if not (inputs.model and inputs.model.can_be_untrained):
        return "an ONNX model cannot be rebuilt with random weights"
    return None


def _embedded(images: Manifest, model: ModelSpec | None) -> EmbeddingTable:
    if isinstance(images, EmbeddingTable):
        return images
    assert model
    return embed(images, model)


def _mix_labels(probe: EmbeddingTable) -> str | None:
    complete = probe.table.notna().all()
    return next((column for column in ("expression", "prediction") if complete.get(column)), None)


def _probe_mix(audit: Audit, dia: pd.DataFrame, mix_labels: dict[str, str]) -> pd.DataFrame:
    probes = {
        name: replace(images, table=images.table.assign(expression=images.table[mix_labels[name]]))
        for name, images in audit.probes.items()
        if name in mix_labels
    }
    control = replace(audit, probes=probes).dia(probe_mix="common", probe_labels="expression", pairs_of=dia)
    outcome = confirmed(dia, control, audit.options.alpha, audit.options.rule)
    return outcome.set_axis(["common_mix", "survives_common_mix"], axis=1)


def _untrained(inputs: Inputs, audit: Audit, dia: pd.DataFrame) -> pd.DataFrame:
    names = [name for name in inputs.probes if not why_no_untrained(inputs, name)]
    if not (names and inputs.model):
        return dia[[]]
    runs = []
    for repeat in range(UNTRAINED_SEEDS):
        encoder = inputs.model.untrained((audit.options.seed + repeat) % 2**32)
        probes = {name: embed(inputs.probes[name], encoder) for name in names}
        control = replace(audit, test=embed(inputs.test, encoder), probes=probes).dia(pairs_of=dia)
        runs.append(confirmed(dia, control, audit.options.alpha, audit.options.rule))
    by_row = pd.concat(runs).groupby(level=0)
    return pd.DataFrame(
        {
            "untrained": by_row["controlled"].mean(),
            "untrained_seeds_showing": by_row["survives"].sum(min_count=1),
        }
    )


def _centred(audit: Audit, dia: pd.DataFrame) -> pd.DataFrame:
    # Only the estimates are kept, so shuffles would be wasted.
    control = audit.with_options(n_permutations=1).dia(centred=True, pairs_of=dia)
    return confirmed(dia, control, audit.options.alpha, audit.options.rule)["controlled"].to_frame("centred")


def _composition(audit: Audit, dia: pd.DataFrame) -> pd.DataFrame:
    control = audit.dia(balanced=True, pairs_of=dia)
    survives = confirmed(dia, control, audit.options.alpha, audit.options.rule)["survives"]
    parts = audit.split(dia).join(survives.rename("survives_balancing"))
    # An expression seen in one group alone has nothing to be balanced with, which is not a composition of 0.
    possible = {attribute: has_two_groups(audit, attribute) for attribute in audit.labelled}
    kept = [possible[row.attribute][row.expression] for row in parts.itertuples()]
    return parts.loc[kept, ["balanced", "composition", "survives_balancing"]]


def has_two_groups(audit: Audit, attribute: str) -> pd.Series:
    """For each expression, whether its test images come from two groups or more."""
    return audit.test.table.groupby("expression")[attribute].nunique() > 1
