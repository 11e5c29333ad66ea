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
from fairfer_lib._utils.limits import MAX_CLASSES, MAX_MODELS
from fairfer_lib._utils.wording import counted, some_of
from fairfer_lib.audit.measures.attributes import (
    attribute_parts,
    choices_of,
    grouped,
    guessed_attributes,
    with_overlooked_named,
    with_two_groups,
)
from fairfer_lib.audit.measures.face_labels import FaceLabels
from fairfer_lib.data.answers import open_sheets, read_answers
from fairfer_lib.data.embedding_table import is_embedding_table
from fairfer_lib.data.labels import (
    OTHERWISE,
    Grouping,
    canonical_expression,
    has_attribute,
    map_classes,
)
from fairfer_lib.data.manifest import Manifest
from fairfer_lib.data.opening import name_of, named, one_split, open_set, with_expressions
from fairfer_lib.data.predictions import read_predictions, without_placeholders
from fairfer_lib.data.roles import is_demographic, read_roles
from fairfer_lib.data.rows import one_row_each
from fairfer_lib.data.subjects import with_subjects
from fairfer_lib.data.tables import column_name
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
    columns: Mapping[str, str | None] | None = None,
) -> Sets:
    """Without ``images``, no network will see the test set, so a table of predictions needs no pictures.

    ``ask`` is given when a round of labels is planned, and has the groups of attributes that no set has.
    ``columns`` gives the test table's column for each role.
    """
    attributes = as_sequence(attributes, "attributes", ordered=False)
    test_name, excluded = name_of(test, "test set"), Path(exclude).expanduser() if exclude else None
    roles = read_roles(columns)
    if isinstance(test, pd.DataFrame) or (not (images or labels) and _is_table(test, format)):
        test = read_predictions(test, classes=classes, roles=roles, mapped=predictions)
        roles, format = None, None if format == "table" else format
    test_set = open_set(test, test_name, classes, excluded, split, format, labels, roles)
    test_set = with_expressions(one_split(test_set, test_name, split), test_name)
    test_set = without_placeholders(test_set, test_name, predictions)
    _check_classes(test_set, test_name, predictions, images)
    sources = {} if probes is None else named(probes, "probe")
    probe_sets = {name: open_set(source, name, classes, excluded) for name, source in sources.items()}
    named_columns = [*groupings, *"+".join(attributes).split("+")]
    named_columns += [name for grouping in groupings.values() for name in grouping.column]
    named_columns = list(map(column_name, named_columns))
    groups = [name for name in test_set.attributes if name in named_columns or is_demographic(name)]
    test_set = one_row_each(test_set, test_name, groups)
    subjects_known = "subject" in test_set.table and bool(test_set.table["subject"].notna().any())
    test_set = with_subjects(test_set, test_name, named_columns)
    probe_sets = {
        name: with_subjects(each, name, named_columns, is_test=False) for name, each in probe_sets.items()
    }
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

    parts = attribute_parts(attributes, test_set, probe_sets, groupings, asked)
    probe_sets = {name: grouped(images, name, parts, groupings)[0] for name, images in probe_sets.items()}
    for name, probe in probe_sets.items():
        if not with_two_groups(probe.table, list(parts)):
            raise InputError(f"The probe {name} needs two groups of at least one of: {some_of(parts, 20)}.")
    audited = dict.fromkeys(column for each in parts.values() for column in each)
    choices = {name: choices_of(name, probe_sets, groupings, ask or {}, sheets) for name in audited}
    given = read_answers(sheets, test_set, choices)
    guessed = guessed_attributes(test_set, parts, groupings)
    test_set, states = grouped(test_set.noted(*given.notes), test_name, parts, groupings, given)
    if not attributes and not probe_sets:
        test_set = with_overlooked_named(test_set, parts)
    return Sets(
        test_name,
        test_set,
        probe_sets,
        parts,
        predictions,
        states,
        given.chosen_for,
        choices,
        guessed,
        subjects_known,
    )


def _is_table(source: Any, format: str | None) -> bool:
    """Whether the source is one file of labels, with no embeddings."""
    if not isinstance(source, str | os.PathLike) or format not in (None, "table"):
        return False
    return Path(source).expanduser().is_file() and not is_embedding_table(Path(source))


def _check_classes(test: Manifest, name: str, mapping: Mapping[str, str], images: bool) -> None:
    """Refuse too many models or classes, and a mapping between classes or expressions that are not there."""
    if (count := len(test.prediction_columns)) > MAX_MODELS:
        raise InputError(
            f"{name} has {count:,} columns of predictions, and the limit is {MAX_MODELS} models. "
            "Choose some with --columns expression=COLUMN,prediction_NAME=COLUMN,..."
        )
    # A network's own classes are bounded by its head. A table's column may hold anything.
    predicted = [] if hasattr(test, "embeddings") else test.prediction_columns
    for column in ["expression", *predicted]:
        if (count := test.table[column].nunique()) > MAX_CLASSES:
            raise InputError(
                f"{name}: '{test.roles.get(column, column)}' has {count:,} classes, and the limit is "
                f"{MAX_CLASSES}. If it does not hold expressions, name the columns that do with --columns."
            )
    expressions = set(test.table["expression"].unique())
    if unknown := sorted(set(map(canonical_expression, mapping.values())) - expressions):
        raise InputError(
            f"--predictions leads to {some_of(unknown)}, "
            f"but the test set's expressions are {some_of(sorted(expressions), 20)}."
        )
    if mapping and not images and (predicted or test.prediction_columns[1:]):
        given = {each for column in test.prediction_columns for each in test.table[column].dropna().unique()}
        map_classes(sorted(given), mapping)


def by_model(sets: Sets) -> dict[str, Sets]:
    """The sets once for each of the test table's columns of predictions, by the model's name.

    Among several models, each takes the part of the mapping that names its own classes.
    """
    table, columns = sets.test.table, sets.test.prediction_columns
    if columns in ([], ["prediction"]):
        return {"model": sets}
    models, labels = {}, table.drop(columns=columns)
    for column in columns:
        own = {OTHERWISE, *table[column].dropna().unique()}
        mapping = {key: to for key, to in sets.predictions.items() if canonical_expression(key) in own}
        models[column.removeprefix("prediction_")] = replace(
            sets,
            test=replace(sets.test, table=labels.assign(prediction=table[column])),
            predictions=mapping if columns[1:] else sets.predictions,
        )
    return models
