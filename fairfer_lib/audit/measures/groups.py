"""What is known of the test faces' groups: labels for all of them, labels for some, or only guesses."""

import warnings
from collections.abc import Callable
from dataclasses import replace
from functools import cache, cached_property
from typing import NamedTuple

import numpy as np
import pandas as pd

from fairfer_lib._utils.errors import InputError, InputWarning, UnavailableError
from fairfer_lib.audit.measures.attributes import groups_in
from fairfer_lib.audit.measures.face_labels import LabelState
from fairfer_lib.audit.measures.inputs import Inputs
from fairfer_lib.audit.measures.views import labels_of, ordered
from fairfer_lib.audit.stats.cells import Cells
from fairfer_lib.audit.stats.group_rates import GroupRates, group_rates, recall_table
from fairfer_lib.audit.stats.guesses import guess_groups
from fairfer_lib.audit.stats.sample import LabelledSet
from fairfer_lib.audit.stats.stratified import Covariate
from fairfer_lib.audit.stats.weights import OUTSIDE, UNLABELLED, UNSURE
from fairfer_lib.core.inputs import Labels


class Scored(NamedTuple):
    """Some ``rows`` of the test set, usually all, sorted into the ``cells`` that labels are drawn from."""

    rows: np.ndarray
    cells: Cells


def score(*models: Inputs, only_predicted: bool = False) -> Scored:
    """The test images with these models' predictions. A blank is a miss, unless it is left out."""
    first = models[0]
    if not all(each.model.accuracy.images for each in models):
        raise UnavailableError("no test image is predicted to show one of the expressions")
    rows = np.flatnonzero(~first.model.blanks) if only_predicted else np.arange(len(first.sets.test))
    table = first.model.test.table.filter(["expression", "subject"]).take(rows)
    predictions = pd.concat([each.model.test.table["prediction"].take(rows) for each in models], axis=1)
    with warnings.catch_warnings():
        # The audit has its own warning of names that do not match.
        warnings.simplefilter("ignore", InputWarning)
        cells = Cells.of(
            ordered(table["expression"]), predictions, table.get("subject"), missing_is_miss=True
        )
    return Scored(rows, replace(cells, strata=first.family.strata[rows]))


class Groups:
    """One attribute's groups among the test faces, and each group's rates under one model."""

    def __init__(self, inputs: Inputs, attribute: str, scored: Callable[[], Scored]) -> None:
        self.inputs, self.attribute, self._scored = inputs, attribute, scored
        self.labels = inputs.sets.labels[attribute]
        self.guesses = cache(self._guesses)

    def _guesses(self, probe: str) -> pd.DataFrame:
        """By the group model, or else the audited one. Guesses about individuals belong in no output."""
        view = self.inputs.group_views.__getitem__ if self.inputs.group_views else self.inputs.model.view
        test, faces = view(None).images, view(probe).images
        faces = faces.select(faces.table[self.attribute].notna())
        try:
            return guess_groups(
                test.embeddings,
                faces.embeddings,
                ordered(faces.table[self.attribute]),
                subjects=faces.table.get("subject"),
                seed=self.inputs.options.seed,
            )
        except InputError as error:
            raise UnavailableError(str(error)) from None

    @cached_property
    def first_guesses(self) -> pd.DataFrame | None:
        """From the first probe that has the attribute, and a group in common with the test set's labels."""
        inputs, attribute = self.inputs, self.attribute
        labelled = inputs.sets.test.table.get(attribute, pd.Series()).dropna()
        for probe, faces in inputs.sets.probes.items():
            if attribute in inputs.compared(probe) and (
                labelled.empty or labelled.isin(faces.table[attribute]).any()
            ):
                try:
                    return self.guesses(probe)
                except UnavailableError:
                    continue
        return None

    @cached_property
    def non_random(self) -> np.ndarray:
        """The labels that are not known to be random: the set's own, and those chosen for another model."""
        inputs, answered = self.inputs, self.labels.answered
        if inputs.options.random_labels or answered.all():
            return np.zeros_like(answered)
        return answered if inputs.family.chosen_for_others else answered & (self.labels.round == 0)

    @cached_property
    def looks(self) -> list[float]:
        """The share of the faces that had a label at each look: after every round, and at a random sample."""
        if not (known := self.labels.answered).any():
            return []
        shares = np.bincount(self.labels.round[known]).cumsum() / len(known)
        return list(shares[0 if self.inputs.options.random_labels and shares[0] else 1 :])

    @property
    def unseen(self) -> list[str]:
        """Groups that labellers could choose and never did, which may be among the unlabelled faces."""
        probes = [each for each in self.inputs.sets.probes.values() if self.attribute in each.table]
        sampled = self.labels.round.any() and not self.labels.answered.all()
        offered = groups_in(probes, self.attribute) or self.inputs.sets.choices.get(self.attribute, [])
        return [name for name in offered if sampled and name not in self.sample.groups.names]

    def sample_of(self, rows: np.ndarray, cells: Cells) -> LabelledSet:
        """The labels of these rows, beside the predictions of one model or of several."""
        groups = labels_of(self.inputs.model.test.table[self.attribute].take(rows))
        state, answered, non_random = (
            self.labels.state[rows],
            self.labels.answered[rows],
            self.non_random[rows],
        )
        codes = np.select(
            [groups.codes >= 0, state == LabelState.CANNOT_TELL, answered],
            [groups.codes, UNSURE, OUTSIDE],
            UNLABELLED,
        )
        chances = None
        if (answered & ~non_random).any() and not answered.all() and self.first_guesses is not None:
            chances = self.first_guesses.reindex(columns=groups.names, fill_value=0.0).to_numpy()[rows]
        unknown_odds = self.inputs.options.unknown_odds or np.inf
        return LabelledSet(cells, Labels(codes, groups.names), chances, non_random, unknown_odds)

    @property
    def as_covariate(self) -> Covariate:
        return Covariate(self.attribute, self.sample.groups, self.non_random[self._scored().rows])

    @cached_property
    def sample(self) -> LabelledSet:
        return self.sample_of(*self._scored())

    @cached_property
    def rates(self) -> GroupRates:
        return group_rates(self.sample)

    @property
    def recalls(self) -> pd.DataFrame:
        """Each group's recall and average recall, with intervals and counts."""
        return recall_table(self.rates, self.inputs.options.alpha).infer_objects()
