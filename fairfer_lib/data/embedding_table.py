"""Embedding tables on disk: our Parquet format, other people's Parquet, and .npy beside a label table."""

import json
import os
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from fairfer_lib._utils.containers import as_matrix, check_same_order
from fairfer_lib._utils.errors import InputError
from fairfer_lib._utils.files import atomic_path
from fairfer_lib._utils.outputs import staged_output
from fairfer_lib._utils.wording import counted, some_of
from fairfer_lib.data.columns import labelled_rows
from fairfer_lib.data.layouts.common import find_tables
from fairfer_lib.data.manifest import EmbeddingTable
from fairfer_lib.data.roles import Roles, known_columns
from fairfer_lib.data.tables import TABLE_SUFFIXES, from_columns, parquet_schema, read_table

# Version 1 stored absolute paths.
FORMAT_VERSION = 2
_METADATA_KEY = b"fairfer"


class Staged(NamedTuple):
    """Where a table is written, and the folder that it then moves to, which its paths start from."""

    path: Path
    folder: Path


def write_embedding_table(table: EmbeddingTable, path: str | Path | Staged) -> None:
    """Write ``table`` as Parquet, whole or not at all."""
    path, folder = (
        path if isinstance(path, Staged) else (Path(path).expanduser(), Path(path).expanduser().parent)
    )
    rows = table.table
    if "path" in rows:
        rows = rows.assign(path=_portable(rows["path"], folder))
    embeddings = np.ascontiguousarray(table.embeddings, dtype=np.float32)
    vectors = pa.FixedSizeListArray.from_arrays(pa.array(embeddings.reshape(-1)), embeddings.shape[1])
    columns = {name: pa.Array.from_pandas(column) for name, column in rows.items()}
    about = {"format_version": FORMAT_VERSION, "provenance": table.provenance, "notes": table.notes}
    stored = pa.table({**columns, "embedding": vectors}, metadata={_METADATA_KEY: json.dumps(about)})
    with atomic_path(path) as partial:
        # Floats seldom repeat, so a dictionary of them costs time and saves nothing.
        pq.write_table(stored, partial, use_dictionary=list(columns), row_group_size=16_384)


def _portable(paths: pd.Series, folder: Path) -> pd.Series:
    """Paths that survive moving the table with its images, and that do not spell out the user's home."""
    folder, home = Path(os.path.normpath(folder.absolute())), Path.home()

    @cache
    def prefix(parent: Path) -> Path:
        shared = next((each for each in (folder, *folder.parents) if parent.is_relative_to(each)), None)
        if shared and shared != shared.parent and shared not in home.parents:
            return Path(os.path.relpath(parent, folder))
        return "~" / parent.relative_to(home) if parent.is_relative_to(home) else parent

    return paths.map(
        lambda path: (prefix(Path(path).parent) / Path(path).name).as_posix(), na_action="ignore"
    )


@contextmanager
def table_output(path: Path) -> Iterator[Staged]:
    """Where to write the table that a user asked for at ``path``. A clash is refused before the work."""
    path = path.expanduser()
    if path.suffix.lower() != ".parquet":
        raise InputError(f"{path}: an embedding table's name must end in .parquet")
    with staged_output(path.parent, path.name, [path.name]) as folder:
        yield Staged(folder / path.name, path.parent)


def is_embedding_table(path: str | Path) -> bool:
    """Whether ``path`` is a .npy file, a label table beside one, or Parquet with an embedding column."""
    path = Path(path).expanduser()
    if path.suffix.lower() == ".npy":
        return True
    if not path.is_file() or path.suffix.lower() not in (*TABLE_SUFFIXES, ".jsonl"):
        return False
    return _holds_embeddings(path) or path.with_suffix(".npy").is_file()


def _holds_embeddings(path: Path) -> bool:
    return path.suffix.lower() == ".parquet" and "embedding" in parquet_schema(path).names


def read_embedding_table(path: str | Path, roles: Roles | None = None) -> EmbeddingTable:
    """Read stored embeddings with their labels. The images need not exist."""
    path = Path(path).expanduser().absolute()
    if not path.is_file():
        raise InputError(f"{path}: no such file.")
    if not is_embedding_table(path):
        raise InputError(
            f"{path} holds no embeddings: expected Parquet with an 'embedding' column, "
            "or a .npy file beside a label table of the same name."
        )
    return _usable(_read_parquet(path, roles) if _holds_embeddings(path) else _read_npy(path, roles), path)


def from_arrays(
    embeddings: Any, labels: pd.DataFrame | Mapping[str, Any], roles: Roles | None = None
) -> EmbeddingTable:
    """Embeddings in hand, with columns of labels that are tidied as those of a file would be."""
    if not isinstance(labels, pd.DataFrame | Mapping):
        raise InputError(f"labels must be a DataFrame or a dict of columns, not a {type(labels).__name__}.")
    check_same_order(embeddings=embeddings, **{f"labels[{name!r}]": each for name, each in labels.items()})
    matrix = np.ascontiguousarray(as_matrix(embeddings, "embeddings"), dtype=np.float32)
    table = from_columns(labels, Path("labels"))
    if len(table.cells) != len(matrix):
        raise InputError(f"There are {len(matrix):,} embeddings, and {len(table.cells):,} rows of labels.")
    rows = labelled_rows(table, Path.cwd(), roles)
    return _usable(
        EmbeddingTable(rows, tuple(table.notes), roles=table.roles or {}, embeddings=matrix), "The array"
    )


def _usable(table: EmbeddingTable, path: object) -> EmbeddingTable:
    faults = {
        "hold NaN or infinity": ~np.isfinite(table.embeddings).all(axis=1),
        "are all zero, so they have no direction": ~table.embeddings.any(axis=1),
    }
    if found := [f"those of {_rows(rows)} {cause}" for cause, rows in faults.items() if rows.any()]:
        raise InputError(f"{path} has embeddings that cannot be used: {'; '.join(found)}.")
    return table


def _rows(mask: np.ndarray) -> str:
    return f"row {some_of(np.flatnonzero(mask) + 1, 20)} (counting from 1)"


def _read_parquet(path: Path, roles: Roles | None) -> EmbeddingTable:
    try:
        stored = pq.read_table(path)
        about = json.loads((stored.schema.metadata or {}).get(_METADATA_KEY, b"{}"))
    except (OSError, ValueError, pa.ArrowException) as error:
        raise InputError(f"{path} cannot be opened as Parquet: {error}") from None
    if about.get("format_version", 0) > FORMAT_VERSION:
        raise InputError(
            f"{path} has format version {about['format_version']}, and this release reads up to version "
            f"{FORMAT_VERSION}. Upgrade fairfer-lib."
        )
    embeddings = _matrix(stored["embedding"], path)
    if not about:
        return _beside_labels(embeddings, path, path, roles)
    # Columns may have been added or edited since, so they are tidied like anyone's.
    labels = read_table(path, known_columns(roles))
    rows = labelled_rows(labels, path.parent, roles)
    if "prediction" in stored.column_names and (labels.roles or {}).get("prediction") == "prediction":
        predicted = stored["prediction"].to_pandas()
        # These must go on matching the model's classes, however those are spelt.
        if predicted.isin(about["provenance"].get("classes") or []).all():
            rows["prediction"] = predicted
    notes = (*about["notes"], *labels.notes)
    return EmbeddingTable(
        rows, notes, roles=labels.roles or {}, embeddings=embeddings, provenance=about["provenance"]
    )


def _matrix(vectors: pa.ChunkedArray, path: Path) -> np.ndarray:
    if not len(vectors):
        raise InputError(f"{path} has no rows.")
    try:
        widths = pc.list_value_length(vectors).fill_null(0).to_numpy()
        values = pc.list_flatten(vectors).cast(pa.float32(), safe=False).to_numpy()
    except pa.ArrowException:
        raise InputError(f"{path}: 'embedding' must hold lists of numbers, not {vectors.type}.") from None
    width = int(np.bincount(widths).argmax())
    if (widths != width).any():
        raise InputError(f"{path}: most embeddings have {width} values, but not {_rows(widths != width)}.")
    return np.require(values.reshape(len(vectors), width), requirements="W")


def _read_npy(path: Path, roles: Roles | None) -> EmbeddingTable:
    array_path = path if path.suffix.lower() == ".npy" else path.with_suffix(".npy")
    tables = find_tables(path.parent, [path.stem.lower()]) if path == array_path else [path]
    if len(tables) != 1:
        raise InputError(
            f"{path} needs one label table of the same name beside it, such as {path.stem}.csv; "
            f"found {some_of(table.name for table in tables) or 'none'}."
        )
    try:
        with array_path.open("rb") as stream:
            array = np.lib.format.read_array(stream, allow_pickle=False)
    except (OSError, ValueError, EOFError) as error:
        raise InputError(f"{array_path} is not a plain array saved by numpy.save: {error}") from None
    if array.ndim != 2 or array.dtype.kind not in "fiu":
        raise InputError(
            f"{array_path} must hold one row of numbers per image, not {array.dtype} of shape {array.shape}."
        )
    return _beside_labels(np.ascontiguousarray(array, dtype=np.float32), array_path, tables[0], roles)


def _beside_labels(
    embeddings: np.ndarray, source: Path, labels_path: Path, roles: Roles | None
) -> EmbeddingTable:
    labels = read_table(labels_path, known_columns(roles), n_rows=len(embeddings))
    if len(labels.cells) != len(embeddings):
        raise InputError(
            f"{source} has {counted(len(embeddings), 'embedding')}, "
            f"but {labels_path} has {counted(len(labels.cells), 'row')} of labels. "
            "It needs a header, and then one row per image; write NA for an image with no labels."
        )
    rows = labelled_rows(labels, labels_path.parent, roles)
    note = f"{source.name} does not record its model, so it cannot be checked against other embeddings."
    return EmbeddingTable(rows, (*labels.notes, note), roles=labels.roles or {}, embeddings=embeddings)


def check_comparable(test: EmbeddingTable, probe: EmbeddingTable) -> None:
    """Refuse two tables whose embeddings do not lie in the same space."""
    advice = "Embed both sets with the same weights and preprocessing."
    widths = test.embeddings.shape[1], probe.embeddings.shape[1]
    if widths[0] != widths[1]:
        raise InputError(f"The test embeddings have width {widths[0]}, and the probe's {widths[1]}. {advice}")
    models = test.provenance.get("model"), probe.provenance.get("model")
    if all(models) and models[0] != models[1]:
        raise InputError(
            f"The test and probe embeddings come from different models ({models[0]}, {models[1]}). {advice}"
        )
