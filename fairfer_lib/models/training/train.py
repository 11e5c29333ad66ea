"""Trained models, kept in the cache by images, labels and recipe. A hit does not import torch."""

import hashlib
import json
import shutil
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import yaml
from filelock import FileLock

from fairfer_lib._utils.extras import import_extra
from fairfer_lib._utils.files import atomic_path, cache_root, file_fingerprint, fingerprint
from fairfer_lib._utils.outputs import staged_output
from fairfer_lib.data.manifest import EmbeddingTable, Manifest
from fairfer_lib.models.loaders.kinds import load_network
from fairfer_lib.models.spec import ModelSpec, read_model_file
from fairfer_lib.models.training.recipe import Examples, Recipe, training_split

VERSION = 2
MODEL_FILE = "model.yml"
WEIGHTS_FILE = "model.safetensors"


def trained(
    manifest: Manifest,
    recipe: Recipe,
    *,
    target: str = "expression",
    progress: bool = True,
    device: str | None = None,
) -> ModelSpec:
    """A model that predicts the column ``target``: from the cache, or trained now, or resumed."""
    manifest, notes = training_split(manifest)
    examples = Examples.of(manifest, target)
    key = fingerprint(examples.fingerprint(), recipe.model_dump(mode="json"), notes)
    folder = cache_root() / "models" / f"v{VERSION}" / key
    if not (folder / MODEL_FILE).exists():
        folder.mkdir(parents=True, exist_ok=True)
        with FileLock(folder / "lock"):
            if not (folder / MODEL_FILE).exists():  # Another process may have finished it meanwhile.
                from fairfer_lib.models.training.fitting import Training

                progress_file = folder / "unfinished.pt"
                training = Training(examples, recipe, device)
                training.run(progress_file, progress)
                record = training.record()
                record["notes"] += notes
                record["images"] = sorted({file_fingerprint(picture.path) for picture in examples.pictures})
                _save(training.weights(), training.spec(Path(WEIGHTS_FILE)), record, folder)
                for leftover in [progress_file, *folder.glob(".*.partial")]:  # A killed run leaves partials.
                    leftover.unlink()
    return read_model_file(folder / MODEL_FILE)


def train(
    manifest: Manifest, recipe: Recipe, out: str | Path, *, target: str = "expression", **options: Any
) -> ModelSpec:
    """As ``trained``, with a copy of the model file and its weights in the folder ``out``."""
    with staged_output(Path(out), "train", [MODEL_FILE, WEIGHTS_FILE]) as folder:
        weights = trained(manifest, recipe, target=target, **options).checkpoint
        assert weights is not None
        for name in MODEL_FILE, WEIGHTS_FILE:
            shutil.copyfile(weights.with_name(name), folder / name)
    return read_model_file(Path(out, MODEL_FILE))


def history(spec: ModelSpec) -> pd.DataFrame:
    """``epoch``, ``loss``, ``validation_accuracy`` and ``validation_balanced_accuracy``.

    It has no rows for a model that was trained elsewhere.
    """
    columns = ["epoch", "loss", "validation_accuracy", "validation_balanced_accuracy"]
    return pd.DataFrame(_record(spec.weights).get("history", []), columns=columns)


def training_notes(spec: ModelSpec) -> tuple[str, ...]:
    """What training left out or held out, in sentences."""
    return tuple(_record(spec.weights).get("notes", ()))


def parameter_count(spec: ModelSpec) -> int:
    """The number of weights. Only a model that was trained elsewhere has to be loaded for this."""
    return _record(spec.weights).get("parameters") or load_network(spec).parameter_count()


def was_trained_on(images: Manifest, spec: ModelSpec | None) -> np.ndarray:
    """Which images trained or validated the model, as far as it, or a table that it made, records."""
    if isinstance(images, EmbeddingTable):
        learnt = set(images.provenance.get("trained_on", ()))
        names = _embedding_fingerprints(images)
    else:
        learnt = set(_record(spec.weights if spec else None).get("images", ()))
        # A file that cannot be read is left for the embedding loop to report.
        names = (file_fingerprint(at) if Path(at).is_file() else "" for at in images.table.get("path", ()))
    return np.array([name in learnt for name in names]) if learnt else np.zeros(len(images), bool)


def with_training_marked(table: EmbeddingTable, spec: ModelSpec) -> EmbeddingTable:
    """A table travels without its images or model, so it names such images by their embeddings."""
    learnt = table.select(was_trained_on(Manifest(table.table), spec))
    marks = {"trained_on": sorted(set(_embedding_fingerprints(learnt)))} if len(learnt) else {}
    return replace(table, provenance=table.provenance | marks)


def _embedding_fingerprints(table: EmbeddingTable) -> Iterator[str]:
    return (hashlib.sha256(row.tobytes()).hexdigest()[:20] for row in table.embeddings)


def _save(weights: dict[str, Any], spec: ModelSpec, record: dict[str, Any], folder: Path) -> None:
    import safetensors.torch

    values = {"version": spec.version} | spec.model_dump(mode="json", exclude_defaults=True)
    text = yaml.safe_dump(values, sort_keys=False, default_flow_style=None, allow_unicode=True)
    metadata = {
        "fairfer": json.dumps(record | {"version": VERSION, "input": spec.input.model_dump(mode="json")})
    }
    with atomic_path(folder / WEIGHTS_FILE) as partial:
        partial.write_bytes(safetensors.torch.save(weights, metadata))
    with atomic_path(folder / MODEL_FILE) as partial:  # Written last: it marks the model as finished.
        partial.write_bytes(text.encode())


def _record(weights: Path | None) -> dict[str, Any]:
    """What training wrote into a weights file; empty for any other file."""
    if weights is None or not weights.is_file():
        return {}
    safetensors = import_extra("safetensors", "this model")
    try:
        with safetensors.safe_open(weights, "numpy") as stream:
            return json.loads((stream.metadata() or {}).get("fairfer", "{}"))
    except safetensors.SafetensorError:
        return {}
