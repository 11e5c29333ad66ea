"""Gaps in one model's errors between labelled groups of test faces."""

from functools import cached_property

import numpy as np
import pandas as pd

from fairfer_lib._utils.errors import UnavailableError
from fairfer_lib.audit import rules
from fairfer_lib.audit.conclusion import NO_GAPS
from fairfer_lib.audit.measures.covariates import further_covariates
from fairfer_lib.audit.measures.groups import Groups, Scored, score
from fairfer_lib.audit.measures.inputs import Inputs
from fairfer_lib.audit.stats.alpha import STRATIFIED_SHARE, Plan, share_of_alpha
from fairfer_lib.audit.stats.gaps import compare_groups
from fairfer_lib.audit.stats.group_rates import CONFUSION, FALSE_POSITIVE, RECALL
from fairfer_lib.audit.stats.stratified import Covariate, compare_stratified
from fairfer_lib.core.inputs import Labels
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

    @cached_property
    def decide_on(self) -> str | None:
        """With two classes, false positives and confusions are the same gaps as those in recall."""
        chosen = self.inputs.options.decide_on
        of_errors = chosen in (FALSE_POSITIVE, CONFUSION) and self.measurable
        return RECALL if of_errors and len(self.scored.cells.predictions[0]) <= 2 else chosen

    @cached_property
    def further_covariates(self) -> list[Covariate]:
        """The columns to adjust for that are not audited themselves."""
        rows = self.scored.rows
        return [
            Covariate(name, Labels(levels.codes[rows], levels.names), np.zeros(len(rows), bool))
            for name, levels in further_covariates(self.inputs.sets, self.inputs.options.adjust_for).items()
        ]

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
        about = "The measure that decides" if self.decide_on == measure else "Recall and errors"
        name = f"{about}: all expressions and groups of {', '.join(self.measurable)}{models}"
        if self.decide_on not in (None, measure):
            name += f", apart from the decision on {self.decide_on}"
        return decide(table.infer_objects().assign(family=name), options.rule, options.alpha)


class AttributeGaps:
    """One model's gaps between the groups of one attribute."""

    def __init__(self, model: Gaps, attribute: str) -> None:
        self._model = model
        self.groups = Groups(model.inputs, attribute, lambda: model.scored)

    @property
    def measurable(self) -> bool:
        return self.groups.attribute in self._model.measurable

    @cached_property
    def _other_attributes(self) -> list[Groups]:
        """Those that are labelled, and share no column with this one."""
        columns = self._model.inputs.sets.attributes
        own = set(columns[self.groups.attribute])
        return [self._model[name].groups for name in self._model.measurable if own.isdisjoint(columns[name])]

    @cached_property
    def covariates(self) -> list[Covariate]:
        if not self.measurable:
            return []
        return [each.as_covariate for each in self._other_attributes] + self._model.further_covariates

    @cached_property
    def _whole_plan(self) -> Plan:
        model, look = self._model, share_of_alpha(self.groups.looks)
        return Plan(model.inputs.options.alpha, model.families, look, decide_on=model.decide_on)

    @cached_property
    def _stratified(self) -> pd.DataFrame | None:
        if not self.covariates:
            return None
        # A round that labels only another attribute is a further look at these gaps too.
        look = min(share_of_alpha(each.looks) for each in (self.groups, *self._other_attributes))
        return compare_stratified(self.groups.rates, self.covariates, self._whole_plan._replace(look=look))

    @property
    def plan(self) -> Plan:
        """How the plain gaps are tested. They have the alpha that the two stratified kinds leave."""
        return self._whole_plan._replace(part=1 if self._stratified is None else 1 - 2 * STRATIFIED_SHARE)

    @cached_property
    def _tables(self) -> tuple[pd.DataFrame, pd.DataFrame]:
        if not self.measurable:
            return NO_GAPS, NO_GAPS
        pairs, tolerance = compare_groups(self.groups.rates, self.plan), self._model.inputs.options.tolerance
        stratified = NO_GAPS if self._stratified is None else self._stratified
        plain, adjusted = rules.deciding(pairs, stratified, tolerance / 100) if tolerance else (None, None)
        about = {"attribute": self.groups.attribute, "estimator": self.groups.sample.estimator}
        if len(stratified):
            change = rules.changes(pairs, stratified)
            stratified = stratified.assign(**about, deciding=stratified.index == adjusted, change=change)
        return pairs.assign(**about, deciding=pairs.index == plain, adjusted_for="", within=""), stratified

    @property
    def pairs(self) -> pd.DataFrame:
        """Every ordered pair of labelled groups, as ``compare_groups`` gives them, by the corrected rule.

        ``deciding`` marks the one that decides against the tolerance, unless one of ``stratified`` does.
        """
        return self._tables[0]

    @property
    def stratified(self) -> pd.DataFrame:
        """The gaps at a common mix of the covariates and within their levels, from ``compare_stratified``."""
        return self._tables[1]

    @cached_property
    def leading_pairs(self) -> pd.DataFrame:
        """One of ``pairs`` for each rate and group: confirmed gaps first, and the largest first in each kind.

        A group is compared with the reference, unless only its gap with another group is confirmed. A small
        group that came out on top by chance would otherwise hide a clear gap between two large ones.
        The gap that decides is there too.
        """
        table = self.pairs
        confirmed, size = table["significant"].to_numpy(), table["estimate"].to_numpy()
        suggested = table["if_random"].to_numpy() | table["secondary"].to_numpy()
        order = np.lexsort([-size, ~suggested, ~confirmed])
        order = order[(table["listed"].to_numpy() | confirmed | suggested)[order]]
        keys = [table[name].to_numpy() for name in ("measure", "expression", "read_as", "group")]
        first: dict[tuple, int] = {}
        for row in order:
            first.setdefault(tuple(key[row] for key in keys), row)
        rows = np.array(list(dict.fromkeys([*first.values(), *np.flatnonzero(table["deciding"])])), int)
        return table.take(rows[np.lexsort([-size[rows], ~confirmed[rows]])]).reset_index(drop=True)
