"""The sets, groups and model of an audit, read and checked before any image is embedded."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import pandas as pd

from fairfer_lib._utils.errors import InputError
from fairfer_lib._utils.limits import MAX_GROUPS
from fairfer_lib._utils.settings import Settings, read_yaml
from fairfer_lib._utils.wording import counted, some_of
from fairfer_lib.audit.audit import with_two_groups
from fairfer_lib.data.ages import age_span
from fairfer_lib.data.columns import canonical_split, name_codes
from fairfer_lib.data.embedding_table import is_embedding_table, read_embedding_table
from fairfer_lib.data.labels import Grouping, canonical_expression, harmonise, map_classes
from fairfer_lib.data.layouts.common import require_split
from fairfer_lib.data.manifest import EmbeddingTable, Manifest
from fairfer_lib.data.readers import read_dataset, without_excluded
from fairfer_lib.models.spec import ModelSpec, read_model_file

USUAL_AGES = Grouping(bins=["0-3", "4-19", "20-39", "40-69", "70+"])


class GroupsFile(Settings):
    attributes: dict[str, Grouping]


@dataclass(frozen=True)
class Inputs:
    test_name: str
    test: Manifest
    probes: dict[str, Manifest]
    attributes: list[str]
    model: ModelSpec | None
    predictions: Mapping[str, str]
    on_training_images: bool


def read_inputs(
    test: Path,
    probes: Sequence[Path],
    *,
    model: Path | None,
    attributes: Sequence[str],
    split: str | None,
    format: str | None,
    labels: Path | None,
    exclude: Path | None,
    classes: Sequence[str] | None,
    groups: Path | None,
    predictions: Mapping[str, str],
) -> Inputs:
    spec = read_model_file(model) if model else None
    if spec and spec.target != "expression":
        raise InputError(f"{model} predicts {spec.target}, and an audit is of a model of expressions.")
    groupings = GroupsFile.check(read_yaml(groups), groups).attributes if groups else {}
    test_set = _test_rows(_read_set(test, classes, exclude, split, format, labels), test, split)
    probe_sets = {name: _read_set(path, classes, exclude) for name, path in _named(probes).items()}
    sets = [test_set, *probe_sets.values()]
    if not spec and not all(isinstance(images, EmbeddingTable) for images in sets):
        raise InputError("Images need a model to embed them: give --model, or give only embedding tables.")
    if unknown := groupings.keys() - {name for images in sets for name in images.attributes}:
        raise InputError(f"{groups} names {some_of(sorted(unknown))}, which no set has as an attribute.")
    _check_mapping(predictions, test_set, spec)

    parts = _attribute_parts(attributes, probe_sets)
    test_name = _name(test)
    test_set = _grouped(test_set, test_name, parts, groupings)
    probe_sets = {name: _grouped(images, name, parts, groupings) for name, images in probe_sets.items()}
    for name, images in probe_sets.items():
        if not with_two_groups(images.table, parts):
            raise InputError(f"The probe {name} needs two groups of at least one of: {some_of(parts, 20)}.")
    splits = {canonical_split(test_name), *test_set.table.get("split", pd.Series()).dropna()}
    return Inputs(test_name, test_set, probe_sets, list(parts), spec, predictions, "train" in splits)


def _name(path: Path) -> str:
    path = path.resolve()
    return path.name if path.is_dir() else path.parent.name if path.stem == "labels" else path.stem


def _named(probes: Sequence[Path]) -> dict[str, Path]:
    if len({path.resolve() for path in probes}) < len(probes):
        raise InputError("The same --probe is given twice.")
    names = [_name(path) for path in probes]
    return {
        f"{name} ({position})" if names.count(name) > 1 else name: path
        for position, (name, path) in enumerate(zip(names, probes, strict=True), 1)
    }


def _read_set(
    path: Path,
    classes: Sequence[str] | None,
    exclude: Path | None,
    split: str | None = None,
    format: str | None = None,
    labels: Path | None = None,
) -> Manifest:
    if not is_embedding_table(path):
        return read_dataset(path, format=format, split=split, classes=classes, labels=labels, exclude=exclude)
    if format or labels:
        raise InputError(f"{path} is an embedding table, with its own labels: drop --format and --labels.")
    return _read_embedded(path, classes, exclude)


def _read_embedded(path: Path, classes: Sequence[str] | None, exclude: Path | None) -> Manifest:
    images = read_embedding_table(path)
    if (target := images.provenance.get("target", "expression")) != "expression":
        raise InputError(f"{path} comes from a model of {target}, and an audit is of a model of expressions.")
    columns = images.table.columns.intersection(["expression", "prediction"])
    labels = {label for name in columns for label in images.table[name].dropna().unique()}
    names, notes = name_codes(labels, classes, path)
    if exclude:
        if "path" not in images.table or images.table["path"].isna().any():
            raise InputError(f"{path} does not give every image's path, so --exclude cannot be applied.")
        images = images.select(images.table.index.isin(without_excluded(images.table, exclude, notes).index))
        if not len(images):
            raise InputError(f"{path}: {exclude.name} leaves none of its images.")
    table = images.table.replace(dict.fromkeys(columns, names)) if names else images.table
    return _noted(replace(images, table=table), *notes)


def _test_rows(images: Manifest, path: Path, split: str | None) -> Manifest:
    splits = images.table.get("split", pd.Series())
    found = set(splits.dropna())
    if split is None and splits.nunique(dropna=False) > 1:
        split = next((name for name in ("test", "valid") if name in found), None)
        if split is None:
            raise InputError(
                f"{path} has no test or valid split. Choose with --split: {some_of(sorted(found))}."
            )
    if split is not None:
        split = canonical_split(split)
        require_split(split, found, path)
        images = _keep(images, splits.isin([split]), f"outside the {split} split (see --split)")
    if "expression" not in images.table or images.table["expression"].nunique() < 2:
        raise InputError(f"{path}: a test set needs images labelled with at least two expressions.")
    return _keep(images, images.table["expression"].notna(), "with no expression label")


def _keep(images: Manifest, kept: pd.Series, others: str) -> Manifest:
    if kept.all():
        return images
    if isinstance(images, EmbeddingTable):
        images = images.select(kept)
    else:
        images = replace(images, table=images.table[kept].reset_index(drop=True))
    return _noted(images, f"Left out {counted((~kept).sum(), 'image')} {others}.")


def _noted(images: Manifest, *notes: str) -> Manifest:
    return replace(images, notes=(*images.notes, *notes))


def _check_mapping(predictions: Mapping[str, str], test: Manifest, model: ModelSpec | None) -> None:
    expressions = set(test.table["expression"])
    if unknown := sorted(set(map(canonical_expression, predictions.values())) - expressions):
        raise InputError(
            f"--predictions leads to {some_of(unknown)}, "
            f"but the test set's expressions are {some_of(sorted(expressions), 20)}."
        )
    if model and model.classes and not isinstance(test, EmbeddingTable):
        map_classes([canonical_expression(name) for name in model.classes], predictions)


def _attribute_parts(wanted: Sequence[str], probes: Mapping[str, Manifest]) -> dict[str, list[str]]:
    """Each attribute to audit, with the columns that it is made of."""
    known = list(dict.fromkeys(name for images in probes.values() for name in images.attributes))
    if not known:
        raise InputError("A probe needs a column of groups, such as gender, and none was found.")
    parts = {}
    for name in wanted or known:
        columns = [name] if name in known else [part.strip().lower() for part in name.split("+")]
        if not any(set(columns) <= set(images.attributes) for images in probes.values()):
            raise InputError(f"No probe has the attribute '{name}'. They have: {some_of(known, 20)}.")
        parts["+".join(columns)] = columns
    return parts


def _grouped(
    images: Manifest, name: str, parts: Mapping[str, list[str]], groupings: Mapping[str, Grouping]
) -> Manifest:
    """The set with harmonised groups, and a column for each intersection of which it has every part."""
    present = {key: columns for key, columns in parts.items() if set(columns) <= set(images.attributes)}
    used = dict.fromkeys(column for columns in present.values() for column in columns)
    if unused := [column for column in images.attributes if column not in used]:
        images = _noted(images, f"Columns that were not audited: {some_of(unused, 20)}.")
    try:
        for column in used:
            usual = USUAL_AGES if column == "age" and _are_exact_ages(images.table[column]) else Grouping()
            images = harmonise(images, column, groupings.get(column, usual))
        for attribute, columns in present.items():
            if len(columns) > 1:
                first, *others = (images.table[column].astype("string") for column in columns)
                table = images.table.assign(**{attribute: first.str.cat(others, sep=" × ")})
                images = harmonise(replace(images, table=table), attribute, Grouping())
    except InputError as error:
        raise InputError(f"{name}: {error} Regroup with --groups, or choose with --attribute.") from None
    return images


def _are_exact_ages(column: pd.Series) -> bool:
    spans = [age_span(label) for label in column.dropna().unique()]
    ages = [span[0] for span in spans if span and span[0] == span[1]]
    # Small numbers alone may be the codes of bins.
    return len(ages) == len(spans) and max(ages, default=0) >= MAX_GROUPS
