"""The report as one HTML page that needs no other file and no network."""

from collections.abc import Iterator
from importlib.metadata import version
from typing import Any

import jinja2
import pandas as pd
from markupsafe import Markup

from fairfer_lib.audit.audit import UNTRAINED_SEEDS, in_order
from fairfer_lib.data.manifest import EmbeddingTable
from fairfer_lib.display import charts, markup
from fairfer_lib.report import findings
from fairfer_lib.report.measures import Measures
from fairfer_lib.stats.controls import shares
from fairfer_lib.stats.inputs import MIN_SUBJECTS

SERIES = {
    "estimate": "as measured",
    "common_mix": "common probe mix",
    "untrained": "untrained encoders",
    "balanced": "balanced test set",
}
EFFECT_COLUMNS = [
    *("expression", "reference", "group", "estimate", "ci_low", "ci_high", "p_paper", "p_corrected"),
    *("significant", "common_mix", "untrained", "centred", "balanced", "composition"),
]
CHART_WIDTH = 250


def render(measures: Measures) -> str:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader(__package__, "."),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {"table": _table, "effect_chart": _effect_chart, "effect_table": _effect_table}
    audit, results = measures.audit, measures.results
    return environment.get_template("report.html.jinja").render(
        measures=measures,
        options=audit.options,
        topics=findings.topics(measures),
        warnings=findings.warnings(measures),
        left_out=findings.left_out(measures),
        wording=findings,
        untrained_seeds=UNTRAINED_SEEDS,
        min_subjects=MIN_SUBJECTS,
        max_rows=charts.MAX_ROWS,
        families=results["family"].unique(),
        test_counts=_test_counts(measures),
        probe_counts=list(_probe_counts(measures)),
        not_estimable=_not_estimable(measures),
        confusion_chart=_confusion_chart(measures),
        provenance=[
            (f"Test set {measures.inputs.test_name}", _provenance(audit.test)),
            *((f"Probe {name}", _provenance(probe)) for name, probe in audit.probes.items()),
        ],
        version=version("fairfer-lib"),
        script=Markup(markup.chart_script()),
    )


def _table(table: pd.DataFrame, index: bool = False) -> Markup:
    return Markup(markup.table_html(table, digits=4, index=index))


def _chart(chart: Any, description: str) -> Markup:
    specification = charts.specification(chart, description)
    # Two columns of legend fit a phone, and lines between rows show which points belong together.
    specification["config"] = charts.THEME | {
        "legend": charts.THEME["legend"] | {"columns": 2},
        "axisYDiscrete": {"grid": True, "tickBand": "extent"},
    }
    return Markup(markup.chart_html(specification))


def _effect_table(topic: findings.Topic) -> Markup:
    return _table(topic.rows[EFFECT_COLUMNS].dropna(axis="columns", how="all"))


def _effect_chart(topic: findings.Topic) -> Markup:
    rows = topic.rows.dropna(subset="estimate").nlargest(charts.MAX_ROWS, "estimate").sort_index()
    rows = rows.assign(comparison=charts.comparison_names(rows))
    points = rows.melt("comparison", list(SERIES), "version", "gap", ignore_index=False).dropna()
    points = points.join(rows[["ci_low", "ci_high"]]).reset_index(drop=True)
    points.loc[points["version"] != "estimate", ["ci_low", "ci_high"]] = float("nan")
    points["version"] = points["version"].map(SERIES)
    is_dia = topic.measure == "dia"
    chart = charts.dots(
        points,
        "gap",
        "comparison",
        series="version" if is_dia else None,
        title="gap in cosine similarity" if is_dia else "gap in true-positive rate",
    )
    description = (
        f"{topic.title}. Gaps from {rows['estimate'].min():.3g} to {rows['estimate'].max():.3g}, with "
        f"intervals: {topic.tally}. The table that follows holds every value."
    )
    return _chart(chart.properties(width=CHART_WIDTH), description)


def _test_counts(measures: Measures) -> dict[str, pd.DataFrame]:
    test, labelled = measures.audit.test.table, measures.audit.labelled
    totals = test["expression"].value_counts().sort_index().to_frame("images")
    if "subject" in test:
        totals["named subjects"] = test.groupby("expression")["subject"].nunique()
    by_group = {
        f"by {attribute}": pd.crosstab(test[attribute], test["expression"])
        .reindex(index=in_order(test[attribute]), columns=totals.index, fill_value=0)
        .rename_axis(index=None, columns=None)
        for attribute in labelled
    }
    return {"by expression": totals.T.rename_axis(columns=None), **by_group}


def _probe_counts(measures: Measures) -> Iterator[dict[str, Any]]:
    for name, probe in measures.audit.probes.items():
        for attribute in measures.audit.comparable(probe):
            groups, chart = probe.table[attribute], None
            counts = groups.value_counts()[in_order(groups)].to_frame("all images").rename_axis(None)
            if name in measures.mix_labels:
                mix = findings.probe_mix(measures, name, attribute)
                counts = pd.concat([counts, mix], axis=1)
                # With more expressions than colours, the table alone can be read.
                chart = _mix_chart(mix, name, attribute) if mix.shape[1] <= len(charts.COLOURS) else None
            yield {"probe": name, "attribute": attribute, "counts": counts, "chart": chart}


def _mix_chart(mix: pd.DataFrame, probe: str, attribute: str) -> Markup:
    spread = shares(mix).max() - shares(mix).min()
    description = (
        f"The mix of expressions in each {attribute} group of {probe}. The groups differ most in "
        f"{spread.idxmax()}, by {spread.max() * 100:.0f} percentage points. "
        "The table that follows has the counts."
    )
    chart = charts.stacked_shares(mix, "share of the group's images")
    return _chart(chart.properties(width=CHART_WIDTH), description)


def _not_estimable(measures: Measures) -> pd.DataFrame:
    rows = measures.results[measures.results["estimate"].isna()]
    names = ["measure", "probe", "attribute", "expression", "reference", "group", "n_reference", "n_group"]
    test_images = measures.audit.test.table["expression"].value_counts()
    return rows[names].assign(**{"test images of the expression": rows["expression"].map(test_images)})


def _confusion_chart(measures: Measures) -> Markup | None:
    if not measures.accuracy.scored.any():
        return None
    description = (
        f"Test images by true expression and by prediction; {measures.accuracy.overall:.1%} are correct. "
        "The table that follows has the counts."
    )
    return _chart(charts.heatmap(measures.accuracy.confusion, number_format=",d"), description)


def _provenance(images: EmbeddingTable) -> dict[str, str]:
    about = images.provenance
    facts = {
        "Embeddings": f"{len(images):,}, of width {images.embeddings.shape[1]:,}",
        "Model": about.get("description", "not recorded"),
        "Model fingerprint": about.get("model"),
        "Images fingerprint": about.get("images"),
        "Embedded with": ", ".join(f"{name} {number}" for name, number in about.get("versions", {}).items()),
    }
    return {name: fact for name, fact in facts.items() if fact}
