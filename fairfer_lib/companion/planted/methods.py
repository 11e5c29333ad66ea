"""Every method's answer for one model: the gap between two groups, and the paper's table of all groups."""

import warnings
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import ndtri

from fairfer_lib import Audit, choose_labels, deo, dia, guess_groups
from fairfer_lib._utils.errors import InputWarning
from fairfer_lib.audit.stats import agreement
from fairfer_lib.audit.stats.group_rates import RECALL
from fairfer_lib.companion.planted.design import Design
from fairfer_lib.companion.planted.population import Model, pseudo_labels, weak_pseudo_labels

ALPHA, SHUFFLES, RESAMPLES, LABELS = 0.05, 399, 200, 300
TRUTH, FEW, DIA, PSEUDO, GUESSED = "all labels", f"{LABELS} labels", "DiA", "pseudo-labels", "guessed groups"
COMMON_MIX, CENTRED = "DiA, common mix", "DiA, centred"
THROUGH_HEAD, ON_PROBE = "through the head", "on the probe"
Pair = tuple[str, str]


def weakened(per_group: int) -> str:
    return f"{PSEUDO} from {per_group} a group"


def answers(design: Design, model: Model) -> tuple[pd.DataFrame, pd.DataFrame]:
    """A row for each method, pair and expression; and one for each method, scored as the paper does.

    The family of each test is the expressions of one pair.
    """
    case, faces = model.case, model.faces
    guesses = guess_groups(
        model.test.embeddings, model.probe.embeddings, case.probe["group"], seed=model.seed
    )
    groups = {
        TRUTH: faces["group"].to_numpy(),
        GUESSED: guesses.idxmax(axis=1).to_numpy(),
        PSEUDO: pseudo_labels(design, case)[faces.index],
        **{weakened(count): weak_pseudo_labels(design, model, count) for count in design.weaker},
    }
    audited = _from_a_few_labels(model, guesses)
    tables = [
        table.assign(method=method, group=pair[0], than=pair[1])
        for pair in case.pairs
        for method, table in _gaps(model, pair, groups, audited)
    ]
    rows = pd.concat(tables, ignore_index=True)
    if case.pair:
        rows = rows[rows["expression"] == case.expression]
    rows = rows[["expression", "group", "than", "method", "gap", "ci_low", "ci_high", "significant"]]
    accuracy = np.mean(model.predictions == faces["expression"])
    return (
        pd.DataFrame(model.about | {"accuracy": accuracy} | dict(rows.items())),
        pd.DataFrame([model.about | row for row in _as_the_paper_scores(model, groups)]),
    )


def _gaps(
    model: Model, pair: Pair, groups: dict[str, np.ndarray], audited: pd.DataFrame
) -> Iterator[tuple[str, pd.DataFrame]]:
    case, faces = model.case, model.faces
    for method, guessed in groups.items():
        if (table := _recall_gaps(faces, model.predictions, guessed, list(pair))) is not None:
            yield method, _towards(table, pair)

    other, in_pair = case.probe_labels[model.about["encoder"]], case.probe["group"].isin(pair).to_numpy()
    probe = model.probe.at(in_pair)
    audit = Audit(
        (model.test.embeddings, faces.filter(["expression", "subject"])),
        (probe.embeddings, case.probe[["group"]].assign(expression=other)[in_pair]),
        n_permutations=SHUFFLES,
    )
    for method, controls in (DIA, ()), (CENTRED, ("centred",)), (COMMON_MIX, ("common_mix",)):
        yield method, _towards(audit.dia(*controls), pair)

    labelled = case.probe[["group"]].assign(expression=case.counted_as(other))
    yield THROUGH_HEAD, through_the_head(replace(model, probe=probe), labelled[in_pair], pair)
    predicted = model.classes[model.probe.scores.argmax(axis=1)]
    if (table := _recall_gaps(labelled, predicted, labelled["group"].to_numpy(), list(pair))) is not None:
        yield ON_PROBE, _towards(table, pair)
    yield FEW, _confirmed(audited, pair)


def through_the_head(model: Model, probe: pd.DataFrame, pair: Pair) -> pd.DataFrame:
    """Recall with every test embedding moved half-way towards one probe group, less that towards the other.

    The head is linear, so moving an embedding by the difference of two means moves its scores by the
    difference of their mean scores. The interval is from a Bayesian bootstrap of the probe's faces and the
    test's subjects.
    """
    faces, rng = model.faces, np.random.default_rng(model.seed)

    def weights(units: np.ndarray) -> np.ndarray:
        return np.vstack([np.ones(len(units)), rng.exponential(size=(RESAMPLES, units.max() + 1))[:, units]])

    def mean(values: np.ndarray, weight: np.ndarray) -> np.ndarray:
        return weight @ values / weight.sum(axis=1, keepdims=True)

    of_probe = weights(np.arange(len(probe)))
    counts = pd.crosstab(probe["expression"], probe["group"])
    mix = counts[counts.all(axis=1)].sum(axis=1)
    shift = np.zeros((RESAMPLES + 1, len(model.classes)))
    for expression, share in (mix / mix.sum()).items():
        for group, sign in zip(pair, (1, -1), strict=True):
            cell = ((probe["expression"] == expression) & (probe["group"] == group)).to_numpy()
            shift += sign * share * mean(model.probe.scores[cell], of_probe[:, cell])

    of_test, rows = weights(pd.factorize(faces.get("subject", faces.index))[0]), []
    for expression in (expressions := model.case.expressions):
        shows, right = (faces["expression"] == expression).to_numpy(), model.classes == expression
        up, down = (right[(model.test.scores[shows] + way * shift[:, None]).argmax(2)] for way in (0.5, -0.5))
        gap, *resampled = np.average(1.0 * up - down, axis=1, weights=of_test[:, shows])
        error = np.std(resampled, ddof=1)
        margin, threshold = error * ndtri(1 - ALPHA / 2 / np.array([1, len(expressions)]))
        rows.append([expression, gap, gap - margin, gap + margin, float(abs(gap) > threshold)])
    return pd.DataFrame(rows, columns=["expression", "gap", "ci_low", "ci_high", "significant"])


def _from_a_few_labels(model: Model, guesses: pd.DataFrame) -> pd.DataFrame:
    """The pairs of an audit's conclusion. Its labels are spent on all groups, and its tests share alpha."""
    faces = model.faces.filter(["expression", "subject", "group"]).reset_index(drop=True)
    faces["prediction"], aids = model.predictions, {"guesses": guesses, "subjects": faces.get("subject")}
    asked = choose_labels(faces["expression"], faces["prediction"], LABELS, **aids, seed=model.seed)
    audit = Audit(
        (model.test.embeddings, faces.assign(group=faces["group"].where(faces.index.isin(asked)))),
        (model.probe.embeddings, model.case.probe[["group"]]),
        random_labels=True,
        seed=model.seed,
    )
    pairs = audit.result.conclusions[0].pairs
    return pairs[pairs["measure"] == RECALL]


def _confirmed(pairs: pd.DataFrame, pair: Pair) -> pd.DataFrame:
    rows, turned = (
        pairs[(pairs["reference"] == first) & (pairs["group"] == second)].set_index("expression")
        for first, second in (pair, pair[::-1])
    )
    return rows.assign(
        gap=rows["estimate"], significant=1.0 * (rows["significant"] | turned["significant"])
    ).reset_index()


def _recall_gaps(
    faces: pd.DataFrame,
    predictions: np.ndarray,
    groups: np.ndarray,
    among: list[str],
    rule: str = "corrected",
) -> pd.DataFrame | None:
    """DEO among some groups, or None if the faces are of only one of them."""
    kept = np.isin(groups, among)
    if len(set(groups[kept])) < 2:
        return None
    faces = faces[kept]
    return deo(faces["expression"], predictions[kept], groups[kept], subjects=faces.get("subject"), rule=rule)


def _towards(table: pd.DataFrame, pair: Pair) -> pd.DataFrame:
    tested = table["significant"].astype(float).where(table["p_corrected"].notna())
    return agreement.towards(table, pair[0]).assign(significant=tested)


def _as_the_paper_scores(model: Model, groups: dict[str, np.ndarray]) -> Iterator[dict[str, Any]]:
    """Over all groups and expressions, by the paper's rule: references found, and L1 where they are."""
    faces, probe, among = model.faces, model.case.probe, sorted(set(model.faces["group"]))
    tables: dict[str, Any] = {
        method: _recall_gaps(faces, model.predictions, guessed, among, "paper")
        for method, guessed in groups.items()
    }
    known = probe["group"].isin(among).to_numpy()
    sets = model.test.embeddings, faces["expression"], model.probe.embeddings[known], probe["group"][known]
    with warnings.catch_warnings(action="ignore", category=InputWarning):  # UTKFace repeats a few faces.
        tables[DIA] = dia(*sets, rule="paper", n_permutations=SHUFFLES)
    # Each method stands in for an attribute, so that one call scores them all.
    own, truths = (
        pd.concat(each, names=["attribute"]).reset_index("attribute").reset_index(drop=True)
        for each in (tables, dict.fromkeys(tables, tables[TRUTH]))
    )
    true_bias = tables[TRUTH].groupby("expression")["validated"].mean()
    for method, cases in agreement.l1(own, truths).groupby("attribute", sort=False):
        found = cases.dropna(subset="l1")
        yield {
            "method": method,
            "groups right": np.mean(groups[method] == groups[TRUTH]) if method in groups else np.nan,
            "average bias": own.loc[own["attribute"] == method, "validated"].mean(),
            "expressions": len(cases),
            "references found": len(found),
            "L1": found["l1"].mean(),
            "L1 of no bias": true_bias[found["expression"]].mean(),
        }
