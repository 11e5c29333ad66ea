"""Which attributes are audited, and the group that each face is in."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from fairfer_lib._utils.errors import InputError
from fairfer_lib._utils.limits import MAX_ATTRIBUTES, MAX_GROUPS
from fairfer_lib._utils.wording import counted, some_of
from fairfer_lib.audit.measures.face_labels import FaceLabels
from fairfer_lib.data.answers import Answers, Sheet
from fairfer_lib.data.labels import (
    CANNOT_TELL,
    Grouping,
    column_of,
    harmonise,
    in_order,
)
from fairfer_lib.data.manifest import Manifest
from fairfer_lib.data.roles import is_demographic, is_guess, mentions_demographic
from fairfer_lib.data.tables import column_name


def with_two_groups(table: pd.DataFrame, attributes: Sequence[str]) -> list[str]:
    return [name for name in attributes if name in table and table[name].nunique() > 1]


def groups_in(sets: Iterable[Manifest], column: str) -> list[str]:
    found = [images.table[column] for images in sets if column in images.table]
    return in_order(pd.concat(found)) if found else []


def attribute_parts(
    wanted: Sequence[str],
    test: Manifest,
    probes: Mapping[str, Manifest],
    groupings: Mapping[str, Grouping],
    asked: Sequence[str],
) -> dict[str, list[str]]:
    """Each attribute to audit, with the columns that it is made of.

    By default they are the probes' or, with no probe, the demographic ones and those that the user named.
    """
    *in_probes, in_test = (harmonised_names(images, groupings) for images in (*probes.values(), test))
    in_test += asked
    if probes:
        usual = [name for names in in_probes for name in names if name in groupings or not is_guess(name)]
    else:
        usual = [name for name in in_test if name in (*groupings, *asked) or is_demographic(name)]
    if not usual and probes and not (wanted and any(in_probes)):
        raise InputError("A probe needs a column of groups, such as gender, and none was found.")
    if not usual and not wanted:
        raise InputError(_which_attribute(in_test))
    known = list(dict.fromkeys([*(name for names in in_probes for name in names), *in_test]))
    parts = {}
    for name in wanted or usual:
        columns = [name] if name in known else [column_name(part) for part in name.split("+")]
        if not any(set(columns) <= set(names) for names in (*in_probes, in_test)):
            raise InputError(
                f"No set has the attribute '{name}'. They have: {some_of(known, 20) or 'none'}. "
                "To label faces with a new one, name its groups: fairfer label --ask NAME=GROUP,GROUP."
            )
        parts["+".join(columns)] = columns
    if len(parts) > MAX_ATTRIBUTES:
        raise InputError(
            f"There are {len(parts):,} attributes, and the limit is {MAX_ATTRIBUTES}. Give --attribute."
        )
    return parts


def _which_attribute(columns: Sequence[str]) -> str:
    question = "Without a probe, the test set needs a column of groups, and none has a name such as gender."
    guessed = [name for name in columns if is_guess(name) and mentions_demographic(name)]
    if guessed:
        question += f" A model's guesses ({some_of(guessed)}) err with its predictions, and confirm nothing."
    if others := [name for name in columns if name not in guessed]:
        question += f" Which of these is to be audited: {some_of(others, 20)}? Name it with --attribute."
    return f"{question} fairfer label --ask gender=female,male collects a few labels."


def guessed_attributes(
    test: Manifest, parts: Mapping[str, list[str]], groupings: Mapping[str, Grouping]
) -> list[str]:
    """The attributes that the test set has from a column of a model's guesses, in whole or in part."""
    return [
        name
        for name, columns in parts.items()
        if any(is_guess(column_of(test, each, groupings.get(each)) or "") for each in columns)
    ]


def with_overlooked_named(test: Manifest, parts: Mapping[str, list[str]]) -> Manifest:
    """The test set with a caveat, if columns that the default passed over may be demographic after all."""
    overlooked = [
        name
        for name in test.attributes
        if name not in parts and mentions_demographic(name) and not is_guess(name)
        if 1 < test.table[name].nunique() <= MAX_GROUPS
    ]
    caveat = f"Nothing is said about {some_of(overlooked, 20)}. To audit such a column, give --attribute."
    return replace(test, caveats=(*test.caveats, caveat)) if overlooked else test


def choices_of(
    column: str,
    probes: Mapping[str, Manifest],
    groupings: Mapping[str, Grouping],
    ask: Mapping[str, list[str]],
    sheets: Sequence[Sheet],
) -> list[str]:
    """The groups that an answer may name; none if only the test set's own labels could say.

    They come from the first that has them of the probes, the grouping, an earlier round and ``ask``.
    """
    earlier = dict.fromkeys(group for sheet in sheets for group in sheet.choices.get(column, ()))
    fixed = (
        groups_in(probes.values(), column)
        or groupings.get(column, Grouping()).names()
        or [group for group in earlier if group != CANNOT_TELL]
    )
    if fixed and set(ask.get(column, fixed)) != set(fixed):
        raise InputError(
            f"The probe, the grouping or an earlier round gives {column} the groups {some_of(fixed, 30)}, "
            "and --ask names others. Leave it out."
        )
    return fixed or ask.get(column, [])


def harmonised_names(images: Manifest, groupings: Mapping[str, Grouping]) -> list[str]:
    """The set's attributes, under the names that the groupings give them."""
    renamed = {column_of(images, name, grouping): name for name, grouping in groupings.items()}
    return list(dict.fromkeys(renamed.get(name, name) for name in images.attributes))


def grouped(
    images: Manifest,
    name: str,
    parts: Mapping[str, list[str]],
    groupings: Mapping[str, Grouping],
    given: Answers | None = None,
) -> tuple[Manifest, dict[str, FaceLabels]]:
    """The set with harmonised groups and their intersections, and the state of each attribute's labels."""
    names, answers = harmonised_names(images, groupings), given.labels if given else pd.DataFrame()
    present = {key: columns for key, columns in parts.items() if set(columns) <= {*names, *answers}}
    # The test set may have half of an intersection, and be about to get the other half from a labeller.
    wanted = (parts if given else present).values()
    used = dict.fromkeys(column for columns in wanted for column in columns if column in (*names, *answers))
    if unused := [column for column in names if column not in used]:
        images = images.noted(f"Columns that were not audited: {some_of(unused, 20)}.")
    labels, random = {}, {}
    try:
        for column in used:
            images, labels[column] = _labelled(images, column, column in names, groupings.get(column), given)
            chosen = given.rounds[column].to_numpy() > 0 if given and column in answers else False
            random[column] = np.full(len(images), labels[column].answered.all()) | chosen
        for attribute, columns in present.items():
            if len(columns) > 1:
                first, *others = (images.table[column].astype("string") for column in columns)
                table = images.table.assign(**{attribute: first.str.cat(others, sep=" × ")})
                images = harmonise(replace(images, table=table), attribute, Grouping())
                # A chosen face whose other label came with the set, for only some faces, is not a random one.
                all_random = np.all([random[column] for column in columns], axis=0)
                labels[attribute] = FaceLabels.of_intersection([labels[each] for each in columns], all_random)
    except InputError as error:
        raise InputError(f"{name}: {error} Regroup with --groups, or choose with --attribute.") from None
    unlabelled = FaceLabels.of(np.zeros(len(images), bool))
    names = [*parts, *(column for columns in parts.values() for column in columns)]
    return images, dict.fromkeys(names, unlabelled) | labels


def _labelled(
    images: Manifest, column: str, in_set: bool, grouping: Grouping | None, given: Answers | None
) -> tuple[Manifest, FaceLabels]:
    """The set with one column regrouped and filled in from the answers, and the state of its labels."""
    answered, rounds, dropped = pd.Series(False, images.table.index), pd.Series(0, images.table.index), {}
    if in_set:
        published = images.table[column_of(images, column, grouping)]
        images = harmonise(images, column, grouping)
        answered = published.notna()
        dropped = published[images.table[column].isna()].value_counts().sort_index().to_dict()
    if given and column in given.labels:
        rounds = given.rounds[column].mask(answered, 0)
        images = _with_answers(images, given.labels[column])
        answered |= given.labels[column].notna()
    if (unsure := images.table[column].isin([CANNOT_TELL])).any():
        table = images.table.assign(**{column: images.table[column].mask(unsure)})
        note = f"{column}: “{CANNOT_TELL}” for {counted(unsure.sum(), 'image')}, which are in no group."
        images = replace(images, table=table).noted(note)
    return images, FaceLabels.of(
        images.table[column].notna(), cannot_tell=unsure, answered=answered, rounds=rounds, dropped=dropped
    )


def _with_answers(images: Manifest, answers: pd.Series) -> Manifest:
    """Answers name groups as they are after merging, so they go in after it. Earlier labels stay."""
    labels = images.table.get(answers.name, answers).astype(object)
    if differ := (labels.notna() & answers.notna() & (labels != answers)).sum():
        images = images.noted(
            f"{answers.name}: kept the set's own label against {counted(differ, 'answer')}."
        )
    return replace(
        images, table=images.table.assign(**{answers.name: labels.fillna(answers).astype("string")})
    )
