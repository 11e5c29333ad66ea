"""Gaps in one model's errors between labelled groups of test faces."""

from functools import cached_property

import numpy as np
import pandas as pd

from fairfer_lib._utils.errors import UnavailableError
from fairfer_lib.audit.measures.groups import Groups, Scored, score
from fairfer_lib.audit.measures.inputs import Inputs
from fairfer_lib.audit.stats.decision import share_of_alpha
from fairfer_lib.audit.stats.gaps import compare_groups
from fairfer_lib.core.table import decide


class Gaps:
    """One model's gaps, among all test faces or only those that have a prediction. Index it by attribute."""

    def __init__(self, inputs: Inputs, *, only_predicted: bool = False) -> None:
        self.inputs, self._only_predicted = inputs, only_predicted
        self._by_attribute = {name: AttributeGaps(self, name) for name in inputs.attributes}

    def __getitem__(self, attribute: str) -> "AttributeGaps":
        return self._by_attribute[attribute]

    @cached_property
    def scored(self) -> Scored:
        """An ``UnavailableError`` says why no face can be scored."""
        return score(self.inputs, only_predicted=self._only_predicted)

    @cached_property
    def among_predicted(self) -> "Gaps":
        return Gaps(self.inputs, only_predicted=True)

    @cached_property
    def measurable(self) -> list[str]:
        """The attributes with two labelled groups among the faces that the model can be scored on."""
        try:
            rows = self.scored.rows
        except UnavailableError:
            return []
        table = self.inputs.model.test.table
        return [name for name in self.inputs.labelled if table[name].take(rows).nunique() > 1]

    @property
    def families(self) -> int:
        """How many conclusions share alpha."""
        return max(len(self.measurable), 1) * len(self.inputs.family)

    def rows(self, measure: str) -> pd.DataFrame:
        """One measure's rows of the long table: each group against the reference, and the deciding gap."""
        if not (len(self.scored.rows) and self.measurable):
            raise UnavailableError("it needs test images of two groups or more")
        table = pd.concat([self[name].pairs for name in self.measurable])
        table = table[(table["listed"] | table["deciding"]) & (table["measure"] == measure)].reset_index(
            drop=True
        )
        if table.empty:
            raise UnavailableError("it needs three classes or more, and labels for two groups")
        n_models, options = len(self.inputs.family), self.inputs.options
        models = f", for all {n_models} models" if n_models > 1 else ""
        name = (
            f"Recall and false positives: all expressions and groups of {', '.join(self.measurable)}{models}"
        )
        return decide(table.infer_objects().assign(family=name), options.rule, options.alpha)


class AttributeGaps:
    """One model's gaps between the groups of one attribute."""

    def __init__(self, model: Gaps, attribute: str) -> None:
        self._model = model
        self.groups = Groups(model.inputs, attribute, lambda: model.scored)

    @cached_property
    def pairs(self) -> pd.DataFrame:
        """Every ordered pair of labelled groups, as ``compare_groups`` gives them, by the corrected rule.

        ``if_random`` marks the gaps that would be significant if the missing labels were missing at random.
        ``deciding`` marks the one that decides against the tolerance, if there is one.
        """
        alpha, groups = self._model.inputs.options.alpha, self.groups
        share = share_of_alpha(groups.looks)
        table = compare_groups(groups.rates, alpha, families=self._model.families, share=share)
        table = table.assign(
            attribute=groups.attribute,
            significant=(table["p_corrected"] <= alpha) & table["eligible"],
            if_random=(table["low_if_random"] > 0) & table["eligible"],
            estimator=groups.sample.estimator,
        )
        return table.assign(deciding=table.index == _deciding(table, self._model.inputs.options.tolerance))

    @cached_property
    def leading_pairs(self) -> pd.DataFrame:
        """One of ``pairs`` for each rate and group: confirmed gaps first, and the largest first in each kind.

        A group is compared with the reference, unless only its gap with another group is confirmed. A small
        group that came out on top by chance would otherwise hide a clear gap between two large ones.
        The gap that decides is there too.
        """
        table = self.pairs
        confirmed, if_random, size = (
            table[name].to_numpy() for name in ("significant", "if_random", "estimate")
        )
        order = np.lexsort([-size, ~if_random, ~confirmed])
        rows = table.take(order[(table["listed"].to_numpy() | confirmed | if_random)[order]])
        rows = rows.drop_duplicates(["measure", "expression", "group"])
        rows = table.loc[rows.index.union(table.index[table["deciding"]], sort=False)]
        return rows.take(np.lexsort([-rows["estimate"], ~rows["significant"]])).reset_index(drop=True)


def _deciding(pairs: pd.DataFrame, tolerance: float | None) -> int | None:
    """The gap that is shown to lie furthest beyond the tolerance, or else the one that could be largest."""
    estimated = pairs[pairs["estimate"].notna()]
    if not tolerance or estimated.empty:
        return None
    beyond = estimated[estimated["significant"] & (estimated["simultaneous_low"] > tolerance / 100)]
    if len(beyond):
        return beyond["simultaneous_low"].idxmax()
    # The other direction of a pair has the same interval, turned round.
    estimated = estimated[estimated["estimate"] >= 0]
    reach = np.maximum(estimated["simultaneous_high"], -estimated["simultaneous_low"])
    return estimated.index[np.lexsort([estimated["listed"], estimated["ci_high"], reach])[-1]]
