"""Embedding tables on disk: our Parquet format, other people's Parquet, and .npy beside a label table."""

import json
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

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
from fairfer_lib.data.columns import as_labels, locate, read_label_table
from fairfer_lib.data.layouts.common import find_tables
from fairfer_lib.data.manifest import EmbeddingTable
from fairfer_lib.data.tables import TABLE_SUFFIXES, from_columns

FORMAT_VERSION = 1
_METADATA_KEY = b"fairfer"


def write_embedding_table(table: EmbeddingTable, path: str | Path) -> None:
    """Write ``table`` as Parquet, whole or not at all."""
    embeddings = np.ascontiguousarray(table.embeddings, dtype=np.float32)
    vectors = pa.FixedSizeListArray.from_arrays(pa.array(embeddings.reshape(-1)), embeddings.shape[1])
    columns = {name: pa.Array.from_pandas(column) for name, column in table.table.items()}
    about = {"format_version": FORMAT_VERSION, "provenance": table.provenance, "notes": table.notes}
    stored = pa.table({**columns, "embedding": vectors}, metadata={_METADATA_KEY: json.dumps(about)})
    with atomic_path(Path(path)) as partial:
        # Floats seldom repeat, so a dictionary of them costs time and saves nothing.
        pq.write_table(stored, partial, use_dictionary=list(columns), row_group_size=16_384)


@contextmanager
def table_output(path: Path) -> Iterator[Path]:
    """Where to write the table that a user asked for at ``path``. A clash is refused before the work."""
    if path.suffix.lower() != ".parquet":
        raise InputError(f"{path}: an embedding table's name must end in .parquet")
    with staged_output(path.parent, path.name, [path.name]) as folder:
        yield folder / path.name


def is_embedding_table(path: str | Path) -> bool:
    """Whether ``path`` is a .npy file, a label table beside one, or Parquet with an embedding column."""
    path = Path(path)
    if path.suffix.lower() == ".npy":
        return True
    if not path.is_file() or path.suffix.lower() not in TABLE_SUFFIXES:
        return False
    return _holds_embeddings(path) or path.with_suffix(".npy").is_file()


def _holds_embeddings(path: Path) -> bool:
    try:
        return path.suffix.lower() == ".parquet" and "embedding" in pq.read_schema(path).names
    except (OSError, pa.ArrowException) as error:
        raise InputError(f"{path} cannot be opened as Parquet: {error}") from None


def read_embedding_table(path: str | Path) -> EmbeddingTable:
    """Read stored embeddings with their labels. The images need not exist."""
    path = Path(path).expanduser().absolute()
    if not path.is_file():
        raise InputError(f"{path}: no such file.")
    if not is_embedding_table(path):
        raise InputError(
            f"{path} holds no embeddings: expected Parquet with an 'embedding' column, "
            "or a .npy file beside a label table of the same name."
        )
    return _usable(_read_parquet(path) if _holds_embeddings(path) else _read_npy(path), path)


def from_arrays(embeddings: Any, labels: pd.DataFrame | Mapping[str, Any]) -> EmbeddingTable:
    """Embeddings in hand, with columns of labels that are tidied as those of a file would be."""
    if not isinstance(labels, pd.DataFrame | Mapping):
        raise InputError(f"labels must be a DataFrame or a dict of columns, not a {type(labels).__name__}.")
    check_same_order(embeddings=embeddings, **{f"labels[{name!r}]": each for name, each in labels.items()})
    matrix = np.ascontiguousarray(as_matrix(embeddings, "embeddings"), dtype=np.float32)
    columns = {name: each for name, each in labels.items() if name != "embedding"}
    table = as_labels(from_columns(columns, Path("labels")))
    if len(table.cells) != len(matrix):
        raise InputError(f"There are {len(matrix):,} embeddings, and {len(table.cells):,} rows of labels.")
    rows = (
        locate(table, Path.cwd())
        if "path" in table.cells and table.cells["path"].notna().all()
        else table.cells
    )
    return _usable(
        EmbeddingTable(rows.reset_index(drop=True), tuple(table.notes), embeddings=matrix), "The array"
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


def _read_parquet(path: Path) -> EmbeddingTable:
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
        return _beside_labels(embeddings, path, path)
    labels = stored.drop_columns("embedding").to_pandas()
    return EmbeddingTable(
        labels, tuple(about["notes"]), embeddings=embeddings, provenance=about["provenance"]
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


def _read_npy(path: Path) -> EmbeddingTable:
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
    return _beside_labels(np.ascontiguousarray(array, dtype=np.float32), array_path, tables[0])


def _beside_labels(embeddings: np.ndarray, source: Path, labels_path: Path) -> EmbeddingTable:
    labels = read_label_table(labels_path)
    if len(labels.cells) != len(embeddings):
        raise InputError(
            f"{source} has {counted(len(embeddings), 'embedding')}, "
            f"but {labels_path} has {counted(len(labels.cells), 'row')} of labels. "
            "Empty rows do not count: write NA for an image with no labels."
        )
    rows = labels.cells
    if "path" in rows and rows["path"].notna().all():
        rows = locate(labels, labels_path.parent)
    note = f"{source.name} does not record its model, so it cannot be checked against other embeddings."
    return EmbeddingTable(rows.reset_index(drop=True), (*labels.notes, note), embeddings=embeddings)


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
