"""Images to an embedding table. Torch is imported only when the cache lacks something."""

import json
import os
from collections.abc import Iterator
from importlib.metadata import version
from itertools import chain
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from fairfer_lib._utils.errors import InputError
from fairfer_lib._utils.files import atomic_path, fingerprint
from fairfer_lib.data.labels import canonical_expression
from fairfer_lib.data.manifest import EmbeddingTable, Manifest
from fairfer_lib.models.kinds import load_network, source_fingerprint
from fairfer_lib.models.pictures import File, content_key, pictures_in, read_files
from fairfer_lib.models.spec import ModelSpec
from fairfer_lib.models.store import Results, embeddings_root, stored_keys

if TYPE_CHECKING:
    from fairfer_lib.models.network import Network

# Raised when a model file may load differently. Embeddings are stored by what was loaded, and so stay.
CARD_VERSION = 2


def embed(
    manifest: Manifest,
    spec: ModelSpec,
    *,
    crop: float = 1.0,
    device: str | None = None,
    batch_size: int | None = None,
    progress: bool = True,
    fast_gpu: bool | None = None,
) -> EmbeddingTable:
    """Embed every image, and predict its class where the model has classes.

    ``crop`` keeps that central fraction of each side, after any face box. ``fast_gpu`` (by default,
    ``$FAIRFER_FAST_GPU``) turns on half precision, JPEG decoding on the GPU and compilation under CUDA.
    """
    job = Job(manifest, crop=crop, device=device, batch_size=batch_size, progress=progress, fast_gpu=fast_gpu)
    # Only torch can tell what a model file amounts to, so the answer is kept on a card for next time.
    card_path = embeddings_root() / f"cards-v{CARD_VERSION}" / f"{source_fingerprint(spec)}.json"
    card = _read_card(card_path)
    if card:
        job.look_up(card)
    if not card or job.lacking:
        network = load_network(spec)
        loaded = network.card()
        if loaded != card:
            with atomic_path(card_path) as partial:
                partial.write_text(json.dumps(loaded))
        card = loaded
        job.look_up(card)
        job.finish(network, spec.describe())
    return job.table(card, spec.describe(), spec.target)


class Job:
    """The images of one manifest on their way through the cache and a network."""

    def __init__(
        self,
        manifest: Manifest,
        *,
        crop: float = 1.0,
        device: str | None = None,
        batch_size: int | None = None,
        progress: bool = True,
        fast_gpu: bool | None = None,
    ) -> None:
        if not 0 < crop <= 1:
            raise InputError(f"crop must be above 0 and at most 1, not {crop}")
        if batch_size is not None and batch_size < 1:
            raise InputError(f"the batch size must be at least 1, not {batch_size}")
        if not len(manifest):
            raise InputError("there are no images to embed")
        self.manifest, self.crop = manifest, float(crop)
        self.device, self.batch_size, self.progress = device, batch_size, progress
        self.fast_gpu = fast_gpu_wanted(fast_gpu)
        self.pictures = pictures_in(manifest.table, crop)
        self.lacking: Iterator[File] | None = None
        self.model: list[object] = []

    def _folder(self, precision: str) -> Path:
        return embeddings_root() / fingerprint(self.model, self.crop, precision)

    def look_up(self, card: dict[str, Any]) -> None:
        """Read files up to the first that the cache lacks for this model. ``lacking`` goes on from there."""
        # Predictions are stored as numbers: classes may be renamed, but not added or dropped.
        model = [card["model"], len(card["classes"])]
        if model != self.model:
            self.model, self.results = model, Results(len(self.pictures))
            files = self._scan()
            first = next(files, None)
            self.lacking = chain([first], files) if first else None

    def _scan(self) -> Iterator[File]:
        """Read each file once, and yield those to embed. At the end, the cache has supplied the others."""
        # Full precision serves either request; half precision serves only those who asked for it.
        shards = stored_keys(map(self._folder, ["full", "half"] if self.fast_gpu else ["full"]))
        stored, cached = set(chain(*shards.values())), {}
        self.first_row: dict[str, int] = {}
        for row, content in read_files(self.pictures, range(len(self.pictures))):
            key = content_key(self.pictures[row], content)
            self.results.keys.append(key)
            if self.first_row.setdefault(key, row) != row:
                continue
            if key in stored:
                cached[key] = row
            else:
                yield row, content
        yield from read_files(self.pictures, self.results.read(shards, cached))

    def finish(self, network: "Network", label: str) -> None:
        """Compute, and add to the cache, whatever it lacked."""
        from fairfer_lib.models.inference import Inference

        if self.lacking:
            inference = Inference(network, self.device, self.batch_size, self.fast_gpu)
            folder = self._folder("half" if inference.fast else "full")
            inference.fill(
                self.results, self.pictures, self.lacking, folder, label if self.progress else None
            )
            self.lacking = None

    def table(self, card: dict[str, Any], description: str, target: str) -> EmbeddingTable:
        embeddings, predicted = self.results.embeddings, self.results.predicted
        if len(self.first_row) < len(self.pictures):
            originals = np.array([self.first_row[key] for key in self.results.keys])
            copies = np.flatnonzero(originals != np.arange(len(originals)))
            self.results.fill(copies, embeddings[originals[copies]], predicted[originals[copies]])
        classes = card["classes"]
        if target == "expression":
            classes = [canonical_expression(name) for name in classes]
        table = self.manifest.table.drop(columns="prediction", errors="ignore")
        if classes:
            table["prediction"] = pd.array(np.array(classes, object)[predicted], dtype="string")
        provenance = {
            "model": card["model"],
            "description": description,
            "classes": classes,
            "target": target,
            "crop": self.crop,
            "images": fingerprint(self.results.keys),
            "versions": card["versions"] | {"fairfer": version("fairfer-lib")},
        }
        notes = (*self.manifest.notes, *card["notes"])
        return EmbeddingTable(table, notes, embeddings=embeddings, provenance=provenance)


def fast_gpu_wanted(choice: bool | None = None) -> bool:
    return os.environ.get("FAIRFER_FAST_GPU", "") not in ("", "0") if choice is None else choice


def _read_card(path: Path) -> dict[str, Any] | None:
    try:
        return json.loads(path.read_bytes())
    except (FileNotFoundError, ValueError):
        return None
