"""Where an embedding table may be written."""

from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq

from fairfer_lib.errors import InputError


def check_table_path(path: Path) -> None:
    """Refuse a name that is not Parquet's, and any existing file but one of our embedding tables."""
    if path.suffix.lower() != ".parquet":
        raise InputError(f"{path}: an embedding table's name must end in .parquet")
    if not path.exists():
        return
    try:
        ours = b"fairfer" in (pq.read_schema(path).metadata or {})
    except (OSError, pa.ArrowException):
        ours = False
    if not ours:
        raise InputError(f"{path} exists and was not written by fairfer. Move it, or choose another name")
