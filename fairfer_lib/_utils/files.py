"""Fingerprints, the cache folder, and writes that are whole or absent."""

import hashlib
import json
import os
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path


def cache_root() -> Path:
    """The cache that every command and chapter shares: ``$FAIRFER_CACHE``, or ``~/.cache/fairfer``."""
    return Path(os.environ.get("FAIRFER_CACHE") or "~/.cache/fairfer").expanduser().absolute()


def fingerprint(*parts: object) -> str:
    """A short, stable name for JSON-like values."""
    return hashlib.sha256(json.dumps(parts, sort_keys=True).encode()).hexdigest()[:20]


def file_fingerprint(path: str | Path) -> str:
    """A short name for a file's content, whatever its path or age."""
    with Path(path).open("rb", buffering=0) as stream:
        content = hashlib.sha256()
        while block := stream.read(1 << 16):
            content.update(block)
    return content.hexdigest()[:20]


@contextmanager
def atomic_path(target: Path) -> Iterator[Path]:
    """Yield a temporary path that replaces ``target`` only once it has been written in full."""
    target.parent.mkdir(parents=True, exist_ok=True)
    partial = target.with_name(f".{target.name}.{uuid.uuid4().hex}.partial")
    try:
        yield partial
        with partial.open("r+b") as stream:
            os.fsync(stream.fileno())
        partial.replace(target)
    finally:
        partial.unlink(missing_ok=True)
