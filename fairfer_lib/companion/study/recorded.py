"""Recorded results: aggregates from real faces, and what they were made from."""

import hashlib
import json
import platform
import shlex
import shutil
import subprocess
from datetime import UTC, datetime
from importlib.metadata import version
from pathlib import Path
from typing import Any

import pandas as pd

from fairfer_lib import __version__
from fairfer_lib._utils.files import fingerprint
from fairfer_lib.companion import RECORDED, SOURCES
from fairfer_lib.companion.study.run import Study
from fairfer_lib.core.pictures import content_keys, pictures_in
from fairfer_lib.data.manifest import EmbeddingTable, Manifest
from fairfer_lib.models.cache.embed import half_precision_asked

VERSION = 3
PROVENANCE = "provenance.json"
PACKAGES = "numpy scipy pandas numba scikit-learn torch timm pillow altair papermill jupyter-book"


def recorded_table(name: str) -> pd.DataFrame:
    return pd.read_csv(RECORDED / f"{name}.csv")


def provenance(folder: str = "") -> dict[str, Any]:
    return json.loads((RECORDED / folder / PROVENANCE).read_bytes())


def write_table(table: pd.DataFrame, path: Path) -> None:
    table.to_csv(path, index=False, float_format="%.5g")


def describe(folder: Path, about: dict[str, Any]) -> None:
    (folder / PROVENANCE).write_text(json.dumps({"version": VERSION} | about, indent=1) + "\n")


def book_command(chapter: str, parameters: dict[str, Any]) -> str:
    """The command that runs one chapter with these parameters."""
    name = chapter.partition("_")[2]
    words = ["fairfer", "book", "--only", name, "--out", f"_build/{name}"]
    for key, value in parameters.items():
        words += [f"--{key}", value] if key in ("study", "data") else ["-p", key, str(value)]
    return shlex.join(words)


def git(*arguments: str) -> str:
    """What git says of the checkout. An installed package has none, though it may lie in someone's."""
    if not (program := shutil.which("git")) or not (SOURCES / ".git").exists():
        return ""
    return subprocess.run([program, *arguments], cwd=SOURCES, capture_output=True, text=True).stdout.strip()


def versions() -> dict[str, str]:
    own = {"python": platform.python_version(), "fairfer-lib": __version__}
    return own | {name: version(name) for name in PACKAGES.split()}


def origin(command: str) -> dict[str, Any]:
    """When, and by what code, a result is being recorded."""
    return {
        "command": f"FAIRFER_FAST_GPU=1 {command}" if half_precision_asked() else command,
        "commit": git("describe", "--always", "--dirty") or "unknown",
        "date": f"{datetime.now(UTC):%Y-%m-%d}",
        "versions": versions(),
    }


def set_summary(name: str, images: Manifest) -> dict[str, Any]:
    labels = images.table.drop(columns="path", errors="ignore").to_csv()
    if isinstance(images, EmbeddingTable):
        keys: Any = hashlib.sha256(images.embeddings.tobytes()).hexdigest()
    else:
        keys = content_keys(pictures_in(images.table))
    return {"set": name, "images": len(images), "fingerprint": fingerprint(keys, labels)}


def data_summary(study: Study) -> list[dict[str, Any]]:
    return [set_summary(name, study.images(name)) for name in study.file.sources()]
