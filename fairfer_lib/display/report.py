"""The report as one HTML page that needs no other file and no network."""

from collections.abc import Iterator
from importlib.metadata import version
from pathlib import Path
from typing import Any

import jinja2
import pandas as pd
from markupsafe import Markup

from fairfer_lib._utils.outputs import staged_output
from fairfer_lib.audit import cautions
from fairfer_lib.audit.audit import Audit
from fairfer_lib.audit.columns import ordered
from fairfer_lib.audit.controls import CONTROLS, PROBE_LABELS
from fairfer_lib.audit.measures import NO_CONTROL
from fairfer_lib.audit.results import FORMAT_VERSION, wide
from fairfer_lib.data.manifest import EmbeddingTable
from fairfer_lib.display import charts, findings, markup
from fairfer_lib.stats.controls import shares
from fairfer_lib.stats.inputs import MIN_SUBJECTS

# The controls that keep the audited model's scale and all of the images, and so can share its axis.
CHARTED = {NO_CONTROL: "as measured", **{name: CONTROLS[name].title for name in ("common_mix", "balanced")}}
SHOWN = ["expression", "reference", "group", "estimate", "ci_low", "ci_high", "p_paper", "p_corrected"]


def write_report(audit: Audit, out: Path) -> None:
    with staged_output(out, "audit", ["results.csv", "table.csv", "report.html"]) as folder:
        markup.write_csv(wide(audit.table, audit.options), folder / "results.csv")
        markup.write_csv(audit.table.assign(format_version=FORMAT_VERSION), folder / "table.csv")
        (folder / "report.html").write_text(render(audit), encoding="utf-8")


def render(audit: Audit) -> str:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader(__package__, "."),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {"table": _table, "effect_chart": _effect_chart, "effect_table": _effect_table}
    table = audit.table
    sources = table[table["probe_labels"] != ""].groupby("probe", sort=False)["probe_labels"].first()
    return environment.get_template("report.html.jinja").render(
        audit=audit,
        options=audit.options,
        topics=findings.topics(audit),
        warnings=cautions.warnings(audit),
        not_run=cautions.not_run(audit),
        left_out=cautions.left_out(audit),
        controls=[control for name, control in CONTROLS.items() if name in set(table["control"])],
        sources=sources.to_dict(),
        source_names=PROBE_LABELS,
        min_subjects=MIN_SUBJECTS,
        max_rows=charts.MAX_ROWS,
        families=table.loc[table["control"] == NO_CONTROL, "family"].unique(),
        test_counts=_test_counts(audit),
        probe_counts=list(_probe_counts(audit, list(sources.index))),
        not_estimable=_not_estimable(audit),
        confusion_chart=_confusion_chart(audit),
        provenance=[
            (f"Test set {audit.inputs.test_name}", _provenance(audit.test)),
            *((f"Probe {name}", _provenance(probe)) for name, probe in audit.probes.items()),
        ],
        version=version("fairfer-lib"),
        script=Markup(markup.chart_script()),
    )


def _table(table: pd.DataFrame, index: bool = False) -> Markup:
    return Markup(markup.table_html(table, digits=4, index=index))


def _chart(chart: Any, description: str) -> Markup:
    return Markup(markup.chart_html(charts.specification(chart, description)))


def _effect_table(topic: findings.Topic) -> Markup:
    return _table(topic.rows[["control", "variant", *SHOWN, "significant"]])


def _effect_chart(topic: findings.Topic) -> Markup:
    plain = topic.plain.dropna(subset="estimate").nlargest(charts.MAX_ROWS, "estimate").sort_index()
    points = plain[SHOWN[:3]].merge(topic.rows[topic.rows["control"].isin(CHARTED)]).dropna(subset="ci_low")
    points = points.assign(comparison=charts.comparison_names, version=points["control"].map(CHARTED))
    description = f"{topic.title}, with intervals: {topic.tally}. The table that follows holds every value."
    chart = charts.dots(points, "estimate", "comparison", series="version", title="gap in cosine similarity")
    return _chart(chart, description)


def _counts(rows: pd.Series, columns: pd.Series) -> pd.DataFrame:
    counts = pd.crosstab(ordered(rows), ordered(columns)).rename(index=str, columns=str)
    return pd.DataFrame(counts.to_numpy(), list(counts.index), list(counts.columns))


def _test_counts(audit: Audit) -> dict[str, pd.DataFrame]:
    test = audit.test.table
    totals = test["expression"].value_counts().sort_index().to_frame("images")
    if "subject" in test:
        totals["named subjects"] = test.groupby("expression")["subject"].nunique()
    by_group = {f"by {name}": _counts(test[name], test["expression"]) for name in audit.labelled}
    return {"by expression": totals.T.rename_axis(columns=None), **by_group}


def _probe_counts(audit: Audit, with_expressions: list[str]) -> Iterator[dict[str, Any]]:
    for name, probe in audit.probes.items():
        for attribute in audit.compared(name):
            groups, chart = probe.table[attribute], None
            counts = _counts(groups, pd.Series("all images", groups.index))
            if name in with_expressions:
                mix = _counts(groups, audit.probe_expressions(name)[1])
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
    return _chart(charts.stacked_shares(mix, "share of the group's images"), description)


def _not_estimable(audit: Audit) -> pd.DataFrame:
    rows = audit.table.query("control == @NO_CONTROL and estimate.isna()")
    names = ["measure", "probe", "attribute", "expression", "reference", "group", "n_reference", "n_group"]
    test_images = audit.test.table["expression"].value_counts()
    return rows[names].assign(**{"test images of the expression": rows["expression"].map(test_images)})


def _confusion_chart(audit: Audit) -> Markup | None:
    if not audit.accuracy.scored.any():
        return None
    description = (
        f"Test images by true expression and by prediction; {audit.accuracy.overall:.1%} are correct. "
        "The table that follows has the counts."
    )
    return _chart(charts.heatmap(audit.accuracy.confusion, number_format=",d"), description)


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
