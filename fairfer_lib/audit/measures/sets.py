"""The sets and groups of an audit, read and checked before any image is embedded."""

import os
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from fairfer_lib._utils.containers import as_sequence
from fairfer_lib._utils.errors import InputError
from fairfer_lib._utils.limits import MAX_CLASSES
from fairfer_lib._utils.wording import counted, some_of
from fairfer_lib.audit.measures.attributes import attribute_parts, choices_of, grouped, with_two_groups
from fairfer_lib.audit.measures.face_labels import FaceLabels
from fairfer_lib.data.answers import open_sheets, read_answers
from fairfer_lib.data.labels import (
    Grouping,
    canonical_expression,
    has_attribute,
)
from fairfer_lib.data.manifest import Manifest
from fairfer_lib.data.opening import name_of, named, one_split, open_set, with_expressions
from fairfer_lib.data.predictions import is_prediction_table, read_predictions
from fairfer_lib.data.subjects import with_subjects
from fairfer_lib.models.encoders import Encoder, training_images


@dataclass(frozen=True)
class Sets:
    """In an attribute's column, a face that belongs to no group is missing, like one that has no label.

    ``labels`` tells them apart, for each attribute. ``attributes`` gives the columns that each is made of,
    and ``choices`` the groups that an answer may name, for each of those columns. ``chosen_for`` names the
    models for which the labelled faces were chosen. ``guessed`` has the attributes whose groups are a
    model's guesses. ``subjects_known`` is false if the user's table did not say who is shown.
    """

    test_name: str
    test: Manifest
    probes: Mapping[str, Manifest]
    attributes: Mapping[str, list[str]]
    predictions: Mapping[str, str]
    labels: Mapping[str, FaceLabels]
    chosen_for: Sequence[str] = ()
    choices: Mapping[str, list[str]] = field(default_factory=dict)
    guessed: Collection[str] = ()
    subjects_known: bool = True

    @property
    def uncounted(self) -> Mapping[str, int]:
        """How many rows of the user's test set are not in ``test``, for each reason."""
        return self.test.uncounted

    @property
    def caveats(self) -> Sequence[str]:
        """Sentences that must stand beside the answer."""
        return self.test.caveats

    def with_rows(self, test: Any, probes: Mapping[str, Any]) -> "Sets":
        rows = np.arange(len(self.test)) if test is None else np.asarray(test)
        return replace(
            self,
            test=self.test if test is None else self.test.select(rows),
            probes={
                name: each.select(probes[name]) if name in probes else each
                for name, each in self.probes.items()
            },
            labels={name: each.select(rows) for name, each in self.labels.items()},
        )

    def unseen_by(self, *encoders: Encoder | None) -> "Sets":
        """Without the test images that the models were trained on, where their errors would say nothing."""
        if not (learnt := training_images(self.test, encoders)).any():
            return self
        note = f"Left out {counted(int(learnt.sum()), 'test image')} that the model was trained on."
        test = self.test.without(learnt, "the model was trained on them").noted(note)
        return replace(self.with_rows(~learnt, {}), test=test)


def read_sets(
    test: Any,
    probes: Any,
    *,
    attributes: Sequence[str],
    groupings: Mapping[str, Grouping],
    predictions: Mapping[str, str],
    answers: Any = (),
    ask: Mapping[str, list[str]] | None = None,
    images: bool = True,
    split: str | None = None,
    format: str | None = None,
    labels: str | Path | None = None,
    exclude: str | Path | None = None,
    classes: Sequence[str] | None = None,
) -> Sets:
    """Without ``images``, no network will see the test set, so a table of predictions needs no pictures.

    ``ask`` is given when a round of labels is planned, and has the groups of attributes that no set has.
    """
    attributes = as_sequence(attributes, "attributes", ordered=False)
    test_name, excluded = name_of(test, "test set"), Path(exclude) if exclude else None
    is_path = isinstance(test, str | os.PathLike)
    if isinstance(test, pd.DataFrame) or (is_path and not (images or format) and is_prediction_table(test)):
        test = read_predictions(test, classes=classes)
    test_set = open_set(test, test_name, classes, excluded, split, format, labels)
    test_set = with_expressions(one_split(test_set, test_name, split), test_name)
    # A network's own classes are bounded by its head. A table's column may hold anything.
    for column in ["expression", *([] if hasattr(test_set, "embeddings") else test_set.prediction_columns)]:
        if (count := test_set.table[column].nunique()) > MAX_CLASSES:
            raise InputError(
                f"{test_name}: '{column}' has {count:,} classes, and the limit is {MAX_CLASSES}."
            )
    sources = {} if probes is None else named(probes, "probe")
    probe_sets = {name: open_set(source, name, classes, excluded) for name, source in sources.items()}
    asked = [*groupings, *"+".join(attributes).split("+")]
    asked += [name for grouping in groupings.values() for name in grouping.column]
    subjects_known = "subject" in test_set.table and bool(test_set.table["subject"].notna().any())
    test_set = with_subjects(test_set, test_name, asked)
    probe_sets = {name: with_subjects(each, name, asked, pixels=False) for name, each in probe_sets.items()}
    sets = [test_set, *probe_sets.values()]
    sheets = open_sheets(as_sequence(answers or None, "answers", ordered=False))
    # An attribute needs no column if it has answers, or is about to be asked about.
    asked = [*(name for sheet in sheets for name in sheet.choices or sheet.answers), *(ask or ())]
    if ask is not None and not probe_sets:
        wanted = "+".join(attributes).lower().split("+") if attributes else groupings
        asked += [name for name, to in groupings.items() if to.names() and name in wanted]
    if unknown := [
        name
        for name, to in groupings.items()
        if name not in asked and not any(has_attribute(s, name, to) for s in sets)
    ]:
        raise InputError(f"The grouping names {some_of(unknown)}, which no set has as an attribute.")
    expressions = set(test_set.table["expression"])
    if unknown := sorted(set(map(canonical_expression, predictions.values())) - expressions):
        raise InputError(
            f"--predictions leads to {some_of(unknown)}, "
            f"but the test set's expressions are {some_of(sorted(expressions), 20)}."
        )

    parts = attribute_parts(attributes, test_set, probe_sets, groupings, asked)
    probe_sets = {name: grouped(images, name, parts, groupings)[0] for name, images in probe_sets.items()}
    for name, probe in probe_sets.items():
        if not with_two_groups(probe.table, list(parts)):
            raise InputError(f"The probe {name} needs two groups of at least one of: {some_of(parts, 20)}.")
    columns = dict.fromkeys(column for each in parts.values() for column in each)
    choices = {name: choices_of(name, probe_sets, groupings, ask or {}, sheets) for name in columns}
    given = read_answers(sheets, test_set, choices)
    test_set, states = grouped(test_set.noted(*given.notes), test_name, parts, groupings, given)
    return Sets(
        test_name,
        test_set,
        probe_sets,
        parts,
        predictions,
        states,
        given.chosen_for,
        choices,
        subjects_known=subjects_known,
    )


def by_model(sets: Sets) -> dict[str, Sets]:
    """The sets once for each of the test table's columns of predictions, by the model's name."""
    table, columns = sets.test.table, sets.test.prediction_columns
    return {
        name.removeprefix("prediction_"): replace(
            sets, test=replace(sets.test, table=table.drop(columns=columns).assign(prediction=table[name]))
        )
        for name in columns
        if columns != ["prediction"]
    } or {"model": sets}
