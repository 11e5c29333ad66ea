"""Trained models, kept in the cache by images, labels and recipe. A hit does not import torch."""

import json
import shutil
from pathlib import Path
from typing import Any

import pandas as pd
import yaml
from filelock import FileLock

from fairfer_lib._utils.files import atomic_path, cache_root, fingerprint
from fairfer_lib._utils.outputs import staged_output
from fairfer_lib.data.manifest import Manifest
from fairfer_lib.models.cache.cards import card_of
from fairfer_lib.models.loaders.kinds import load_network
from fairfer_lib.models.record import training_record
from fairfer_lib.models.spec import ModelSpec, read_model_file
from fairfer_lib.models.training.recipe import Examples, Recipe, training_split
from fairfer_lib.models.training.seen import record_of

VERSION = 3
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
    """A model that predicts the column ``target``: from the cache, or trained now, or resumed.

    It is found by the images' content, labels and subjects, the recipe, and any weights that it starts from.
    """
    manifest, notes = training_split(manifest)
    examples = Examples.of(manifest, target)
    settings = {name: value for name, value in recipe.model_dump(mode="json").items() if value is not None}
    key = fingerprint(examples.fingerprint(), settings, notes, *_published_weights(recipe))
    folder = cache_root() / "models" / f"v{VERSION}" / key
    if not (folder / MODEL_FILE).exists():
        folder.mkdir(parents=True, exist_ok=True)
        with FileLock(folder / "lock"):
            if not (folder / MODEL_FILE).exists():  # Another process may have finished it meanwhile.
                from fairfer_lib.models.training.fitting import TrainingRun

                progress_file = folder / "unfinished.pt"
                training = TrainingRun(examples, recipe, device)
                training.run(progress_file, progress)
                record = training.record() | record_of(examples.pictures)
                record["notes"] += notes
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
    return pd.DataFrame(training_record(spec.weights).get("history", []), columns=columns)


def training_notes(spec: ModelSpec) -> tuple[str, ...]:
    """What training left out or held out, in sentences."""
    return tuple(training_record(spec.weights).get("notes", ()))


def parameter_count(spec: ModelSpec) -> int:
    """The number of weights. Only a model that was trained elsewhere has to be loaded for this."""
    return training_record(spec.weights).get("parameters") or load_network(spec).parameter_count()


def _published_weights(recipe: Recipe) -> list[str]:
    """The name of any weights that the recipe starts from. Their publisher may replace them."""
    if not recipe.pretrained:
        return []
    return [card_of(ModelSpec(architecture=recipe.architecture, pretrained=True, classes=()))["model"]]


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
