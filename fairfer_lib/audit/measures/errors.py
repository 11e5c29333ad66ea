"""What each group's misread faces were read as."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pandas as pd

from fairfer_lib.audit.measures.accuracy import NO_PREDICTION
from fairfer_lib.audit.measures.groups import Groups
from fairfer_lib.audit.measures.registry import MEASURES
from fairfer_lib.core.pictures import pictures_in

EXAMPLES = 16
KIND = ["group", "expression", "prediction", "own"]


@dataclass(frozen=True)
class Errors:
    """Misread faces by ``group``, true ``expression``, ``prediction`` and the model's ``own`` class.

    ``own`` is the class before ``predictions`` merges it with others.
    ``counts`` has the labelled ``faces`` of each kind, and their ``share`` of the group's faces of that
    expression. Shares have the estimator's weights, so that they add up to what its recall leaves.
    ``labelled`` counts the faces by group and expression. ``examples`` has the ``picture`` of a few, in
    random order, if the set gives paths.
    """

    counts: pd.DataFrame
    labelled: pd.Series
    examples: pd.DataFrame

    @classmethod
    def of(cls, groups: Groups) -> Self:
        model, sample, test = groups.inputs.model, groups.sample, groups.inputs.model.test.table
        read = test[KIND[1:3]].assign(own=model.unmapped.table["prediction"])
        read = read.astype("string").fillna(NO_PREDICTION)
        faces = read.assign(group=test[groups.attribute]).dropna()

        weights = sample.at_random
        known = weights.group < weights.n_groups
        weighted = read.iloc[weights.image[known]].assign(
            group=sample.groups.names[weights.group[known]], weight=weights.weight[known]
        )
        totals = weighted.groupby(KIND)["weight"].sum()
        shares = totals / totals.groupby(KIND[:2]).transform("sum")
        counts = pd.DataFrame({"faces": faces.groupby(KIND).size(), "share": shares.clip(0, 1)})
        counts = counts.fillna(0).astype({"faces": int}).reset_index()

        examples = faces[:0].assign(picture=None)
        if "path" in test:
            wrong = faces[(faces["expression"] != faces["prediction"]) & test["path"].notna()[faces.index]]
            shuffled = wrong.sample(frac=1, random_state=np.random.default_rng(groups.inputs.options.seed))
            few = shuffled.groupby(KIND).head(EXAMPLES)
            examples = few.assign(picture=pd.Series(pictures_in(test.loc[few.index]), few.index, object))
        labelled = counts.groupby(KIND[:2])["faces"].sum()
        return cls(counts[counts["expression"] != counts["prediction"]], labelled, examples)

    def behind(self, gap: Any, *groups: str, examples: bool = False) -> pd.DataFrame:
        """Those of these groups' errors that a gap is made of."""
        rows, column = self.examples if examples else self.counts, MEASURES[gap.measure].errors_by
        if examples and gap.read_as:
            rows = rows[rows["prediction"] == gap.read_as]
        return rows[rows["group"].isin(groups) & (rows[column] == gap.expression if column else True)]
