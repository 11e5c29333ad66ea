"""One set, in whichever form a user gives it, cut to the images that are meant."""

import os
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import pandas as pd

from fairfer_lib._utils.containers import as_sequence
from fairfer_lib._utils.errors import InputError
from fairfer_lib._utils.wording import counted, some_of
from fairfer_lib.data.columns import canonical_split, name_codes
from fairfer_lib.data.embedding_table import from_arrays, is_embedding_table, read_embedding_table
from fairfer_lib.data.labels import (
    canonical_expression,
)
from fairfer_lib.data.layouts.common import require_split
from fairfer_lib.data.manifest import EXCLUDED, NO_EXPRESSION, NO_SPLIT, OTHER_SPLIT, Manifest
from fairfer_lib.data.readers import is_excluded, read_dataset
from fairfer_lib.data.roles import Roles


def name_of(source: Any, otherwise: str) -> str:
    if not isinstance(source, str | os.PathLike):
        return otherwise
    path = Path(source).expanduser().resolve()
    return path.name if path.is_dir() else path.parent.name if path.stem == "labels" else path.stem


def named(sources: Any, what: str) -> dict[str, Any]:
    """One source, a list or a dict of them, by distinct names."""
    if isinstance(sources, Mapping):
        return {str(name): source for name, source in sources.items()}
    several = isinstance(sources, list | set) or (isinstance(sources, tuple) and not _is_arrays(sources))
    sources = as_sequence(sources, what, ordered=False) if several else [sources]
    paths = [
        Path(source).expanduser().resolve() for source in sources if isinstance(source, str | os.PathLike)
    ]
    if len(set(paths)) < len(paths):
        raise InputError(f"The same --{what} is given twice.")
    names = [name_of(source, what) for source in sources]
    return {
        f"{name} ({position})" if names.count(name) > 1 else name: source
        for position, (name, source) in enumerate(zip(names, sources, strict=True), 1)
    }


def _is_arrays(source: Any) -> bool:
    return (
        isinstance(source, tuple)
        and len(source) == 2
        and not isinstance(source[0], str | os.PathLike | Manifest)
    )


def open_set(
    source: Any,
    name: str,
    classes: Sequence[str] | None,
    exclude: Path | None,
    split: str | None = None,
    format: str | None = None,
    labels: str | Path | None = None,
    roles: Roles | None = None,
) -> Manifest:
    if isinstance(source, str | os.PathLike) and not is_embedding_table(Path(source)):
        return read_dataset(
            Path(source),
            format=format,
            split=split,
            classes=classes,
            labels=labels,
            exclude=exclude,
            roles=roles,
        )
    if format or labels:
        raise InputError(f"{name} has its own labels: drop --format and --labels.")
    if isinstance(source, str | os.PathLike):
        images: Manifest = read_embedding_table(Path(source), roles)
    elif _is_arrays(source):
        images = from_arrays(source[0], source[1], roles)
    elif isinstance(source, Manifest):
        if roles:
            raise InputError(f"{name} has been read already, and its columns have their roles: drop columns.")
        images = source
    else:
        raise InputError(
            f"{name} must be a path, what embed returns, or a tuple (embeddings, labels), "
            f"not a {type(source).__name__}."
        )
    if (target := getattr(images, "provenance", {}).get("target", "expression")) != "expression":
        raise InputError(f"{name} comes from a model of {target}, and an audit is of a model of expressions.")
    # Other readers have named their numbered expressions already.
    columns = images.table.columns.intersection(
        ["expression", "prediction"] if hasattr(images, "embeddings") else []
    )
    found = {label for column in columns for label in images.table[column].dropna().unique()}
    names, notes = name_codes(found, classes, Path(name)) if found else ({}, [])
    if exclude:
        if "path" not in images.table or images.table["path"].isna().any():
            raise InputError(f"{name} does not give every image's path, so --exclude cannot be applied.")
        images = images.without(is_excluded(images.table["path"], exclude, notes), EXCLUDED)
        if not len(images):
            raise InputError(f"{name}: {exclude.name} leaves none of its images.")
    table = images.table.replace(dict.fromkeys(columns, names)) if names else images.table
    return replace(images, table=table).noted(*notes)


def one_split(images: Manifest, name: str, split: str | None) -> Manifest:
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
    reasons = splits.notna().map({True: OTHER_SPLIT, False: NO_SPLIT})
    return _keep(images, splits.isin([split]), reasons, f"outside the {split} split (see --split)")


def with_expressions(images: Manifest, name: str, wanted: Sequence[str] | None = None) -> Manifest:
    """The images that have an expression, or one of those ``wanted``."""
    shown = images.table.get("expression", pd.Series(index=images.table.index))
    kept = shown.isin([canonical_expression(each) for each in wanted]) if wanted else shown.notna()
    if shown[kept].nunique() < 2:
        found = some_of(sorted(shown.dropna().unique()), 10) or "none"
        raise InputError(f"{name} needs images labelled with at least two expressions, and has {found}.")
    others = some_of(sorted(shown[~kept].dropna().unique()), 10)
    reasons = shown.notna().map({True: "an expression that was not asked for", False: NO_EXPRESSION})
    which = f"whose expression is {others} or missing" if others else "with no expression label"
    return _keep(images, kept, reasons, which)


def _keep(images: Manifest, kept: pd.Series, reasons: pd.Series, others: str) -> Manifest:
    """The rows that are ``kept``. ``reasons`` has the one that each other row is counted under."""
    if kept.all():
        return images
    uncounted = Counter(images.uncounted) + Counter(reasons[~kept].value_counts().to_dict())
    note = f"Left out {counted((~kept).sum(), 'image')} {others}."
    return replace(images.select(kept), uncounted=dict(uncounted)).noted(note)
