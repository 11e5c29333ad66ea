"""The sets and groups of an audit, read and checked before any image is embedded."""

import os
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from fairfer_lib._utils.errors import InputError
from fairfer_lib._utils.wording import counted, some_of
from fairfer_lib.data.answers import read_answers
from fairfer_lib.data.columns import canonical_split, name_codes
from fairfer_lib.data.embedding_table import from_arrays, is_embedding_table, read_embedding_table
from fairfer_lib.data.labels import (
    CANNOT_TELL,
    Grouping,
    canonical_expression,
    column_of,
    harmonise,
    has_attribute,
    in_order,
)
from fairfer_lib.data.layouts.common import require_split
from fairfer_lib.data.manifest import EmbeddingTable, Manifest
from fairfer_lib.data.readers import read_dataset, without_excluded


@dataclass(frozen=True)
class Inputs:
    """In an attribute's column, a face that belongs to no group is missing, like one that has no label.

    ``no_group`` tells them apart for the test set: it marks "cannot tell", and the groups that were
    dropped. ``attributes`` gives the columns that each is made of, and ``chosen_for`` the models for which
    the answered faces were chosen. The two functions take a probe's name.
    """

    test_name: str
    test: Manifest
    probes: Mapping[str, Manifest]
    attributes: Mapping[str, list[str]]
    no_group: pd.DataFrame
    predictions: Mapping[str, str]
    chosen_for: Sequence[str] = ()
    second_opinion: Callable[[str], EmbeddingTable] | None = None
    pseudo_labels: Callable[[str], pd.DataFrame] | None = None
    imagenet: bool = False

    def with_rows(self, test: Any, probes: Mapping[str, Any]) -> "Inputs":
        def picked(images: Any, name: str) -> Any:
            return images.select(probes[name]) if name in probes else images

        def tested(table: pd.DataFrame) -> pd.DataFrame:
            return table if test is None else table.iloc[np.asarray(test)].reset_index(drop=True)

        opinion, pseudo = self.second_opinion, self.pseudo_labels
        return replace(
            self,
            test=self.test if test is None else self.test.select(test),
            probes={name: picked(images, name) for name, images in self.probes.items()},
            no_group=tested(self.no_group),
            second_opinion=(lambda name: picked(opinion(name), name)) if opinion else None,
            pseudo_labels=(lambda name: tested(pseudo(name))) if pseudo else None,
        )


def with_two_groups(table: pd.DataFrame, attributes: Sequence[str]) -> list[str]:
    return [name for name in attributes if name in table and table[name].nunique() > 1]


def read_inputs(
    test: Any,
    probes: Any,
    *,
    attributes: Sequence[str],
    groupings: Mapping[str, Grouping],
    predictions: Mapping[str, str],
    answers: Any = (),
    split: str | None = None,
    format: str | None = None,
    labels: str | Path | None = None,
    exclude: str | Path | None = None,
    classes: Sequence[str] | None = None,
) -> Inputs:
    test_name, excluded = _name(test, "test set"), Path(exclude) if exclude else None
    test_set = _read_set(test, test_name, classes, excluded, split, format, labels)
    # A manifest in hand is already the images that are meant.
    if split or not isinstance(test, Manifest):
        test_set = _one_split(test_set, test_name, split)
    test_set = with_expressions(test_set, test_name)
    probe_sets = {name: _read_set(source, name, classes, excluded) for name, source in _named(probes).items()}
    sets = [test_set, *probe_sets.values()]
    if unknown := [
        name for name, to in groupings.items() if not any(has_attribute(s, name, to) for s in sets)
    ]:
        raise InputError(f"The grouping names {some_of(unknown)}, which no set has as an attribute.")
    expressions = set(test_set.table["expression"])
    if unknown := sorted(set(map(canonical_expression, predictions.values())) - expressions):
        raise InputError(
            f"--predictions leads to {some_of(unknown)}, "
            f"but the test set's expressions are {some_of(sorted(expressions), 20)}."
        )

    parts = _attribute_parts(attributes, probe_sets, groupings)
    probe_sets = {name: _grouped(images, name, parts, groupings)[0] for name, images in probe_sets.items()}
    for name, images in probe_sets.items():
        if not with_two_groups(images.table, list(parts)):
            raise InputError(f"The probe {name} needs two groups of at least one of: {some_of(parts, 20)}.")
    columns = dict.fromkeys(column for each in parts.values() for column in each)
    choices = {name: groups_in(probe_sets.values(), name) for name in columns}
    given = read_answers(answers or (), test_set.table, groups=choices)
    if unasked := [name for name in given if name not in choices]:
        raise InputError(f"The answers give {some_of(unasked)}, but the audit is of {some_of(choices, 20)}.")
    test_set, no_group = _grouped(test_set.noted(*given.attrs["notes"]), test_name, parts, groupings, given)
    chosen_for = given.attrs.get("chosen_for", ())
    return Inputs(test_name, test_set, probe_sets, parts, no_group, predictions, chosen_for)


def groups_in(sets: Iterable[Manifest], column: str) -> list[str]:
    return in_order(pd.concat([images.table[column] for images in sets if column in images.table]))


def _name(source: Any, otherwise: str) -> str:
    if not isinstance(source, str | os.PathLike):
        return otherwise
    path = Path(source).resolve()
    return path.name if path.is_dir() else path.parent.name if path.stem == "labels" else path.stem


def _named(probes: Any) -> dict[str, Any]:
    if not isinstance(probes, Mapping | list):
        probes = [probes]
    if not probes:
        raise InputError("An audit needs a probe: a set of faces that are labelled with groups.")
    if isinstance(probes, Mapping):
        return {str(name): source for name, source in probes.items()}
    paths = [Path(source).resolve() for source in probes if isinstance(source, str | os.PathLike)]
    if len(set(paths)) < len(paths):
        raise InputError("The same --probe is given twice.")
    names = [_name(source, "probe") for source in probes]
    return {
        f"{name} ({position})" if names.count(name) > 1 else name: source
        for position, (name, source) in enumerate(zip(names, probes, strict=True), 1)
    }


def _read_set(
    source: Any,
    name: str,
    classes: Sequence[str] | None,
    exclude: Path | None,
    split: str | None = None,
    format: str | None = None,
    labels: str | Path | None = None,
) -> Manifest:
    if isinstance(source, str | os.PathLike) and not is_embedding_table(Path(source)):
        return read_dataset(
            Path(source), format=format, split=split, classes=classes, labels=labels, exclude=exclude
        )
    if format or labels:
        raise InputError(f"{name} has its own labels: drop --format and --labels.")
    if isinstance(source, str | os.PathLike):
        images: Manifest = read_embedding_table(Path(source))
    elif isinstance(source, tuple) and len(source) == 2:
        images = from_arrays(*source)
    elif isinstance(source, Manifest):
        images = source
    else:
        raise InputError(
            f"{name} must be a path, what embed returns, or a tuple (embeddings, labels), "
            f"not a {type(source).__name__}."
        )
    if (target := getattr(images, "provenance", {}).get("target", "expression")) != "expression":
        raise InputError(f"{name} comes from a model of {target}, and an audit is of a model of expressions.")
    columns = images.table.columns.intersection(["expression", "prediction"])
    found = {label for column in columns for label in images.table[column].dropna().unique()}
    names, notes = name_codes(found, classes, Path(name))
    if exclude:
        if "path" not in images.table or images.table["path"].isna().any():
            raise InputError(f"{name} does not give every image's path, so --exclude cannot be applied.")
        images = images.select(images.table.index.isin(without_excluded(images.table, exclude, notes).index))
        if not len(images):
            raise InputError(f"{name}: {exclude.name} leaves none of its images.")
    table = images.table.replace(dict.fromkeys(columns, names)) if names else images.table
    return replace(images, table=table).noted(*notes)


def _one_split(images: Manifest, name: str, split: str | None) -> Manifest:
    splits = images.table.get("split", pd.Series())
    found = set(splits.dropna())
    if split is None and splits.nunique(dropna=False) > 1:
        split = next((each for each in ("test", "valid") if each in found), None)
        if split is None:
            raise InputError(
                f"{name} has no test or valid split. Choose with --split: {some_of(sorted(found))}."
            )
    if split is None:
        return images
    split = canonical_split(split)
    require_split(split, found, Path(name))
    return _keep(images, splits.isin([split]), f"outside the {split} split (see --split)")


def with_expressions(images: Manifest, name: str, wanted: Sequence[str] | None = None) -> Manifest:
    """The images that have an expression, or one of those ``wanted``."""
    shown = images.table.get("expression", pd.Series(index=images.table.index))
    kept = shown.isin([canonical_expression(each) for each in wanted]) if wanted else shown.notna()
    if shown[kept].nunique() < 2:
        found = some_of(sorted(shown.dropna().unique()), 10) or "none"
        raise InputError(f"{name} needs images labelled with at least two expressions, and has {found}.")
    others = some_of(sorted(shown[~kept].dropna().unique()), 10)
    return _keep(
        images, kept, f"whose expression is {others} or missing" if others else "with no expression label"
    )


def _keep(images: Manifest, kept: pd.Series, others: str) -> Manifest:
    if kept.all():
        return images
    return images.select(kept).noted(f"Left out {counted((~kept).sum(), 'image')} {others}.")


def _attribute_parts(
    wanted: Sequence[str], probes: Mapping[str, Manifest], groupings: Mapping[str, Grouping]
) -> dict[str, list[str]]:
    """Each attribute to audit, with the columns that it is made of."""
    renamed = [harmonised_names(images, groupings) for images in probes.values()]
    known = list(dict.fromkeys(name for names in renamed for name in names))
    if not known:
        raise InputError("A probe needs a column of groups, such as gender, and none was found.")
    parts = {}
    for name in wanted or known:
        columns = [name] if name in known else [part.strip().lower() for part in name.split("+")]
        if not any(set(columns) <= set(names) for names in renamed):
            raise InputError(f"No probe has the attribute '{name}'. They have: {some_of(known, 20)}.")
        parts["+".join(columns)] = columns
    return parts


def harmonised_names(images: Manifest, groupings: Mapping[str, Grouping]) -> list[str]:
    """The set's attributes, under the names that the groupings give them."""
    renamed = {column_of(images, name, grouping): name for name, grouping in groupings.items()}
    return list(dict.fromkeys(renamed.get(name, name) for name in images.attributes))


def _grouped(
    images: Manifest,
    name: str,
    parts: Mapping[str, list[str]],
    groupings: Mapping[str, Grouping],
    answers: Any = (),
) -> tuple[Manifest, pd.DataFrame]:
    """The set with harmonised groups and their intersections, and its faces that are of no group."""
    names = harmonised_names(images, groupings)
    present = {key: columns for key, columns in parts.items() if set(columns) <= {*names, *answers}}
    used = dict.fromkeys(column for columns in present.values() for column in columns)
    if unused := [column for column in names if column not in used]:
        images = images.noted(f"Columns that were not audited: {some_of(unused, 20)}.")
    no_group = pd.DataFrame(index=images.table.index)
    try:
        for column in used:
            answered = pd.Series(False, images.table.index)
            if column in names:
                answered = images.table[column_of(images, column, groupings.get(column))].notna()
                images = harmonise(images, column, groupings.get(column))
            if column in answers:
                images, answered = _with_answers(images, answers[column]), answered | answers[column].notna()
            if (unsure := images.table[column].isin([CANNOT_TELL])).any():
                table = images.table.assign(**{column: images.table[column].mask(unsure)})
                note = (
                    f"{column}: “{CANNOT_TELL}” for {counted(unsure.sum(), 'image')}, which are in no group."
                )
                images = replace(images, table=table).noted(note)
            no_group[column] = answered & images.table[column].isna()
        for attribute, columns in present.items():
            if len(columns) > 1:
                first, *others = (images.table[column].astype("string") for column in columns)
                table = images.table.assign(**{attribute: first.str.cat(others, sep=" × ")})
                images = harmonise(replace(images, table=table), attribute, Grouping())
                no_group[attribute] = no_group[columns].any(axis=1)
    except InputError as error:
        raise InputError(f"{name}: {error} Regroup with --groups, or choose with --attribute.") from None
    return images, no_group


def _with_answers(images: Manifest, answers: pd.Series) -> Manifest:
    """Answers name groups as they are after merging, so they go in after it. Earlier labels stay."""
    labels = images.table.get(answers.name, answers).astype(object)
    if differ := (labels.notna() & answers.notna() & (labels != answers)).sum():
        images = images.noted(f"{answers.name}: kept the set's own label against {counted(differ, 'answer')}.")
    return replace(images, table=images.table.assign(**{answers.name: labels.fillna(answers).astype("string")}))
