"""The measurements that a chapter makes, and that the verdict and the recorded runs make again."""

from collections.abc import Mapping, Sequence

import numpy as np
import pandas as pd

from fairfer_lib._utils.limits import MAX_SHUFFLES
from fairfer_lib.audit.audit import Audit, labels_of, sample_of
from fairfer_lib.models.train import parameter_count
from fairfer_lib.stats import agreement, controls
from fairfer_lib.stats.association import associations
from fairfer_lib.stats.encoding import linear_probe
from fairfer_lib.stats.table import decide, join
from fairfer_lib.study.run import Study

TIGHTER_CROP = 0.75


def stack(tables: Mapping[str, pd.DataFrame], name: str) -> pd.DataFrame:
    """Tables on top of each other, with their keys in a first column."""
    return pd.concat(tables, names=[name]).reset_index(level=0).reset_index(drop=True)


def enough_shuffles(alpha: float, tables: int = 1) -> int:
    """Few shuffles, for a step that repeats an audit often: the smallest p-value is a tenth of alpha."""
    return min(round(10 * tables / alpha) - 1, MAX_SHUFFLES)


def quick(audit: Audit) -> Audit:
    enough = enough_shuffles(audit.options.alpha, len(audit.attributes))
    return audit.with_options(n_permutations=min(enough, audit.options.n_permutations))


def largest(table: pd.DataFrame) -> pd.Series:
    """The first attribute's largest estimate: the comparison that chapters follow as their example."""
    rows = table.dropna(subset="estimate")
    rows = rows[rows["attribute"] == rows["attribute"].iloc[0]]
    return rows.iloc[rows["estimate"].argmax()]


def accuracy(audit: Audit) -> float:
    return float((audit.test.table["prediction"] == audit.test.table["expression"]).mean())


def rivals(study: Study, audit: Audit) -> dict[str, pd.DataFrame]:
    """The paper's methods: DiA with each probe and, where the study can train them, pseudo-labels."""
    methods = {f"DiA, {probe}": audit.dia(probe) for probe in audit.probes}
    if study.labelled and study.file.attribute_classifier:
        methods |= {
            f"pseudo-labels, {probe}": audit.deo(study.pseudo_labels(probe)) for probe in audit.probes
        }
    return methods


def l1_scores(
    methods: Mapping[str, pd.DataFrame], truth: pd.DataFrame, rule: str, alpha: float
) -> pd.DataFrame:
    """Each method's mean L1, the cases that the mean skips, and what silence scores on the others."""
    truth, rows = decide(truth, rule, alpha), []
    silence = agreement.l1(agreement.no_bias(truth), truth)
    for name, table in methods.items():
        cases = agreement.l1(decide(table, rule, alpha), truth)
        wrong = cases["wrong_reference"].sum()
        rows.append(
            {
                "method": name,
                "rule": rule,
                "L1": cases["l1"].mean(),
                "silence, same cases": silence["l1"][cases["l1"].notna()].mean(),
                "wrong references": wrong,
                "cases": len(cases),
                "wrong where significant": (cases["wrong_reference"] & cases["true_gap"]).sum(),
                "significant cases": cases["true_gap"].sum(),
            }
        )
    return pd.DataFrame(rows)


def encoding(study: Study, probe: str) -> pd.DataFrame:
    """How well each attribute can be read from the audited model, and from an untrained one."""
    encoders = {"audited model": study.model} | dict(list(study.encoders().items())[:1])
    rows = []
    for name, model in encoders.items():
        images = study.audit(model, probe).probes[probe]
        for attribute in study.attributes:
            scores = linear_probe(
                images.embeddings, labels_of(images.table[attribute]).codes, study.options.seed
            )
            rows.append({"probe": probe, "attribute": attribute, "encoder": name, **scores})
    return pd.DataFrame(rows)


def architectures(study: Study) -> pd.DataFrame:
    """DiA with the first probe, and DEO, for every backbone and seed. Each measure is one family."""
    about, tables = {}, {"DiA": {}, "ground truth": {}}  # type: ignore[var-annotated]
    for backbone, repeat in study.jobs():
        model = study.backbone_model(backbone, repeat)
        audit = study.audit(model, study.probes[0])
        key = backbone.architecture, repeat
        about[key] = {
            "kind": backbone.kind,
            "series": backbone.family,
            "weights": parameter_count(model),
            "accuracy": accuracy(audit),
        }
        tables["DiA"][key] = audit.dia()
        if study.labelled:
            tables["ground truth"][key] = audit.deo()
    keys = ["architecture", "repeat"]
    joined = {
        measure: join(
            runs, keys, f"{measure}: all backbones, seeds, attributes and expressions", study.options
        )
        for measure, runs in tables.items()
        if runs
    }
    return stack(joined, "measure").join(pd.DataFrame(about).T.infer_objects(), on=keys)


def expression_mix(audit: Audit, probe: str, attribute: str, column: str = "prediction") -> pd.DataFrame:
    """Probe images by group (rows) and expression (columns)."""
    images = audit.probes[probe]
    return controls.cell_counts(sample_of(images, attribute), labels_of(images.table[column]))


def probe_sweep(audit: Audit, row: pd.Series) -> pd.DataFrame:
    """One comparison's association with each of its two groups, split by whether a face shows the expression.

    ``shown`` is the predicted class that lies nearest the test expression. DiA at any mix is linear in
    these four values.
    """
    images, test = audit.probes[row["probe"]], sample_of(audit.test, "expression")
    shown = associations(test, sample_of(images, "prediction")).loc[row["expression"]].idxmax()
    probe, predicted = sample_of(images, row["attribute"]), labels_of(images.table["prediction"])
    counts, pair = controls.cell_counts(probe, predicted), [row["reference"], row["group"]]

    def at(share: float) -> pd.Series:
        mixed = controls.reweighted(
            probe, predicted, controls.mix_with(counts, shown, dict.fromkeys(pair, share))
        )
        return associations(test, mixed).loc[row["expression"], pair]

    ends = pd.DataFrame({"share": controls.shares(counts).loc[pair, shown], "none": at(0), "all": at(1)})
    return (
        ends.rename_axis("group")
        .reset_index()
        .assign(shown=shown, **row[["probe", "attribute", "expression"]])
    )


def dia_at(sweep: pd.DataFrame, shares: Sequence[float] | np.ndarray) -> float:
    """The swept comparison's DiA when its two groups show the expression at these rates."""
    levels = sweep["none"].to_numpy() + np.asarray(shares) * (sweep["all"] - sweep["none"]).to_numpy()
    return float(levels[0] - levels[1])


def sweep_line(sweep: pd.DataFrame) -> pd.DataFrame:
    """DiA as the difference between the two groups' rates moves, about their observed average."""
    centre = sweep["share"].mean()
    differences = np.linspace(-1, 1, 5) * min(0.4, 2 * centre, 2 * (1 - centre))
    values = [dia_at(sweep, [centre + gap / 2, centre - gap / 2]) for gap in differences]
    return pd.DataFrame({"difference": differences, "DiA": values})


def composition_sweep(audit: Audit, row: pd.Series) -> pd.DataFrame:
    """One comparison's DiA when the test set holds only one of its two groups, beside that group's rate."""
    test, ends = audit.test.table, []
    for group in row["reference"], row["group"]:
        members = test[row["attribute"]].isin([group]) & (test["expression"] == row["expression"])
        if members.any():
            levels = (
                audit.with_rows(test=members.to_numpy()).associations(row["probe"], row["attribute"]).iloc[0]
            )
            rate = (test.loc[members, "prediction"] == row["expression"]).mean()
            ends.append(
                {
                    "group": group,
                    "images": members.sum(),
                    "rate": rate,
                    "DiA": levels[row["reference"]] - levels[row["group"]],
                }
            )
    return pd.DataFrame(ends).assign(**row[["probe", "attribute", "expression"]])


def smaller_probes(audit: Audit, full: pd.DataFrame, sizes: Sequence[int], repeats: int = 4) -> pd.DataFrame:
    """How many of a probe's significant findings a random part of it points the same way, and finds."""
    probe, findings = full["probe"].iloc[0], full[full["significant"]]
    rng, rows = np.random.default_rng(audit.options.seed), []
    for size in np.repeat(sizes, repeats):
        part = (
            quick(audit)
            .with_rows(probes={probe: rng.permutation(len(audit.probes[probe]))[:size]})
            .dia(probe, pairs_of=full)
        )
        outcome = agreement.confirmed(findings, part, audit.options.alpha, audit.options.rule)
        same_sign, found = outcome["controlled"] > 0, outcome["survives"].fillna(False)
        rows.append(
            {"probe images": size, "same sign": same_sign.mean(), "found again": found.astype(float).mean()}
        )
    return (
        pd.DataFrame(rows)
        .groupby("probe images", as_index=False)
        .mean()
        .assign(probe=probe, findings=len(findings))
    )
