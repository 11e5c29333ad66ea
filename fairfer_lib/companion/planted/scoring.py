"""How well a method follows a known truth over a population of models.

Each model has its own random half of the faces and its own training draws. Given the data sets and the probe,
models are therefore independent, and the 95% intervals take them so.
"""

import numpy as np
import pandas as pd
from scipy import stats

from fairfer_lib.companion.planted.design import IMAGENET
from fairfer_lib.companion.planted.methods import TRUTH
from fairfer_lib.companion.planted.population import NOWHERE

FAIR_GAP, SMALL_GAP = 0.05, 0.10
FAMILY = ["data", "attribute", "encoder", "planted in"]
MODEL = [*FAMILY, "skew", "split"]
RANK, WITHIN = "rank correlation", "rank within a family"
RIGHT, DETECTED, WRONG, ALARMS = "right sign", "detection", "wrong way", "false alarms"
ALL, SMALL, UNPLANTED = "all", "true gap under 10 points", "unplanted"
# Fisher's transform of a perfect correlation is infinite.
LARGEST_RANK = 0.999


def beside_truth(answers: pd.DataFrame) -> pd.DataFrame:
    """The other methods' rows, each with its ``true gap`` and ``true finding``."""
    is_truth, keys = answers["method"] == TRUTH, [*MODEL, "expression", "group", "than"]
    truth = answers.loc[is_truth, [*keys, "gap", "significant"]]
    return answers[~is_truth].merge(truth.rename(columns={"gap": "true gap", "significant": "true finding"}))


def score(rows: pd.DataFrame) -> pd.DataFrame:
    """Each method's scores over rows of ``beside_truth``. ``of`` counts those behind a score."""
    scores = []
    for method, own in rows.dropna(subset=["gap", "true gap"]).groupby("method", sort=False):
        biased = own["true finding"] == 1
        fair, signs = ~biased & (own["true gap"].abs() < FAIR_GAP), own["gap"] * own["true gap"]
        gaps, families = own[["gap", "true gap"]], own.groupby(FAMILY).ngroup()
        scores.append([method, RANK, *rank_correlation(gaps, 0 * families), len(own)])
        scores.append([method, WITHIN, *rank_correlation(gaps, families), len(own)])
        for name, values in {
            RIGHT: (signs > 0)[biased],
            DETECTED: (own["significant"] * (signs > 0))[biased],
            WRONG: (own["significant"] * (signs < 0))[biased],
            ALARMS: own["significant"][fair],
        }.items():
            scores.append([method, name, *_rate(values.dropna()), values.count()])
    return pd.DataFrame(scores, columns=["method", "score", "value", "ci_low", "ci_high", "of"])


def populations(rows: pd.DataFrame) -> dict[tuple[str, str], pd.DataFrame]:
    """The parts of a table that are scored, by the models that they hold and by attribute.

    All but the last two are of planted models whose encoder was trained on expressions.
    """
    rows = rows.assign(attribute=rows["attribute"].mask(rows["data"] == "lfw_smile", "gender (LFW)"))
    unplanted, imagenet = rows["planted in"] == NOWHERE, rows["encoder"] == IMAGENET
    main = rows[~unplanted & ~imagenet]
    parts = {ALL: main}
    if "true gap" in main:
        parts[SMALL] = main[main["true gap"].abs() < SMALL_GAP]
    parts |= {f"planted in the {layer}": own for layer, own in main.groupby("planted in")}
    parts |= {str(encoder): own for encoder, own in main.groupby("encoder")}
    parts |= {IMAGENET: rows[imagenet], UNPLANTED: rows[unplanted].replace({"gender (LFW)": "gender"})}
    return {
        (name, attribute): own
        for name, part in parts.items()
        for attribute, own in [(ALL, part), *part.groupby("attribute", sort=False)]
        if len(own)
    }


def all_scores(answers: pd.DataFrame) -> pd.DataFrame:
    """``score`` for each of ``populations``."""
    parts = {key: score(rows) for key, rows in populations(beside_truth(answers)).items()}
    table = pd.concat(parts, names=["models", "attribute"]).reset_index(["models", "attribute"])
    # Their comparisons share models and faces, so they are counted, and given no interval.
    table.loc[table["models"] == UNPLANTED, ["ci_low", "ci_high"]] = np.nan
    return table.reset_index(drop=True)


def paper_scores(rows: pd.DataFrame) -> pd.DataFrame:
    """Each method's share of reference groups found, and its mean L1 over the expressions where it was."""
    distances = ["L1", "L1 of no bias"]
    by_method = rows.assign(**rows[distances].mul(rows["references found"], axis=0)).groupby(
        "method", sort=False
    )
    found = by_method["references found"].sum()
    shares = {"groups right": by_method["groups right"].mean()}
    shares["reference found"] = found / by_method["expressions"].sum()
    return pd.DataFrame(shares).join(by_method[distances].sum().div(found, axis=0))


def rank_correlation(gaps: pd.DataFrame, families: pd.Series) -> tuple[float, float, float]:
    """Spearman's correlation, with ranks taken within each family, and Bonett and Wright's interval."""
    by_family = gaps.groupby(families)
    ranks = by_family.rank().div(by_family["gap"].transform("size") + 1, axis=0)
    if (ranks.nunique() < 2).any():
        return np.nan, np.nan, np.nan
    value, freedom = ranks.corr().iloc[0, 1], len(gaps) - families.nunique() - 2
    if freedom < 1:
        return value, np.nan, np.nan
    centre = np.arctanh(np.clip(value, -LARGEST_RANK, LARGEST_RANK))
    margin = stats.norm.ppf(0.975) * np.sqrt((1 + value**2 / 2) / freedom)
    return value, min(np.tanh(centre - margin), value), max(np.tanh(centre + margin), value)


def _rate(values: pd.Series) -> tuple[float, float, float]:
    """A share, with Wilson's interval."""
    if values.empty:
        return np.nan, np.nan, np.nan
    return values.mean(), *stats.binomtest(int(values.sum()), len(values)).proportion_ci(method="wilson")
