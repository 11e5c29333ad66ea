"""Images to an embedding table. Torch is imported only when the cache lacks something."""

import os
from collections.abc import Iterable
from contextlib import closing
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from fairfer_lib import __version__
from fairfer_lib._utils.errors import InputError
from fairfer_lib._utils.files import fingerprint
from fairfer_lib.core.pictures import pictures_in
from fairfer_lib.data.labels import canonical_expression
from fairfer_lib.data.manifest import EmbeddingTable, Manifest
from fairfer_lib.models.cache.cards import installed_versions, load_with_card, prompt_embeddings, stored_card
from fairfer_lib.models.cache.store import Store, embeddings_root
from fairfer_lib.models.spec import ModelSpec

if TYPE_CHECKING:
    from fairfer_lib.core.network import Network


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

    Parameters
    ----------
    manifest, spec
        The images, and the model.
    crop
        Keep this central fraction of each side, after any face box.
    device
        ``"cuda"``, ``"cuda:N"``, ``"mps"`` or ``"cpu"``. By default, the first that works.
    batch_size
        The most images in one pass. It changes no result.
    progress
        Show a bar while images are embedded.
    fast_gpu
        Half precision, under CUDA or on a processor that has bfloat16.
        By default, ``$FAIRFER_FAST_GPU`` says.

    Returns
    -------
    EmbeddingTable
        The manifest's rows, each with its embedding and any prediction.
    """
    job = _Job(manifest, crop, device, batch_size, fast_gpu)
    # The prompts come first, so that a faulty one is refused before any image is embedded.
    head = prompt_embeddings(spec) if spec.prompts else None
    encoder = spec.image_encoder() if spec.prompts else spec
    card = stored_card(encoder)
    if not card or not job.look_up(card):
        network, card = load_with_card(encoder)
        if not job.look_up(card):
            from fairfer_lib.models.frozen import sharing_frozen_stages

            job.compute(sharing_frozen_stages(network, encoder), spec.describe() if progress else None)
    table = job.table(card, spec.describe(), spec.target)
    return table if head is None else _with_nearest_prompts(table, spec, head)


def _with_nearest_prompts(encoded: EmbeddingTable, spec: ModelSpec, head: np.ndarray) -> EmbeddingTable:
    """The encoder's table, with zero-shot predictions. Its ``model`` still names the encoder alone."""
    classes = _standard_names(spec.classes or (), spec.target)
    # An embedding's length, and the model's temperature and bias, are the same for all its classes.
    nearest = (encoded.embeddings @ head.T).argmax(axis=1)
    prompts = dict(zip(spec.classes or (), spec.prompts, strict=True))
    quoted = "; ".join(f"{name} is “{text}”" for name, text in prompts.items())
    return replace(
        encoded,
        table=encoded.table.assign(prediction=_named(nearest, classes)),
        notes=(*encoded.notes, f"Each prediction is the class with the nearest prompt: {quoted}."),
        provenance=encoded.provenance | {"classes": classes, "prompts": prompts},
    )


def _standard_names(classes: Iterable[str], target: str) -> list[str]:
    """Expressions get their one spelling, as happiness for happy. Other labels stay as written."""
    return [canonical_expression(name) if target == "expression" else name for name in classes]


def _named(numbers: np.ndarray, classes: list[str]) -> Any:
    return pd.array(np.array(classes, object)[numbers], dtype="string")


def half_precision_asked() -> bool:
    return os.environ.get("FAIRFER_FAST_GPU", "") not in ("", "0")


class _Job:
    """The images of one manifest on their way through the cache and a network."""

    def __init__(
        self, manifest: Manifest, crop: float, device: str | None, batch_size: int | None, fast: bool | None
    ) -> None:
        if batch_size is not None and batch_size < 1:
            raise InputError(f"the batch size must be at least 1, not {batch_size}")
        if not len(manifest):
            raise InputError("there are no images to embed")
        self.manifest, self.crop, self.device, self.batch_size = manifest, float(crop), device, batch_size
        self.fast = half_precision_asked() if fast is None else fast
        self.pictures = pictures_in(manifest.table, crop)
        self.keys = [""] * len(self.pictures)

    def look_up(self, card: dict[str, Any]) -> bool:
        """Whether the cache holds every image. Files are read only up to the first that it lacks.

        An embedding is found by the file's content, face box and crop; by the weights, preprocessing,
        precision and number of classes; and by the versions of fairfer and of the libraries.
        """
        # Predictions are stored as numbers: classes may be renamed, but not added or dropped.
        model = card["model"], len(card["classes"]), card["versions"], installed_versions()
        self.folder = embeddings_root() / fingerprint(model, self.crop)
        # Full precision serves either request; half precision serves only those who asked for it.
        self.store = Store([self.folder, self.folder / "half"] if self.fast else [self.folder], self.keys)
        for row, picture in enumerate(self.pictures):
            try:
                self.keys[row] = self.keys[row] or picture.key(picture.read())
            except InputError:  # The feed lists it with every other fault.
                return False
            if self.keys[row] not in self.store.stored:
                return False
        return not self.store.read()

    def compute(self, network: "Network", label: str | None) -> None:
        """Embed, and add to the cache, whatever it lacks."""
        from fairfer_lib.core.devices import choose_device
        from fairfer_lib.core.feed import Feed
        from fairfer_lib.core.inference import Inference

        device = choose_device(self.device)
        inference = Inference(network, device, self.batch_size, self.fast)
        feed = Feed(self.pictures, network.preprocessing, device, self._is_new)
        rows = [row for row, key in enumerate(self.keys) if key not in self.store.stored]
        while rows:  # A second time only for the images of a shard that turns out to be damaged.
            with closing(inference.answers(feed, rows, label)) as answers:
                folder = self.folder / "half" if inference.half else self.folder
                self.store.add(answers, folder)
            feed.refuse_faults()
            rows = self.store.read()

    def _is_new(self, row: int, content: bytes) -> bool:
        self.keys[row] = self.pictures[row].key(content)
        return self.keys[row] not in self.store.stored

    def table(self, card: dict[str, Any], description: str, target: str) -> EmbeddingTable:
        half = self.folder / "half" in self.store.folders_used
        return embedding_table(
            self.manifest, self.keys, *self.store.results(), card, description, target, self.crop, half
        )


def embedding_table(
    manifest: Manifest,
    keys: list[str],
    embeddings: np.ndarray,
    predicted: np.ndarray,
    card: dict[str, Any],
    description: str,
    target: str,
    crop: float,
    half: bool,
) -> EmbeddingTable:
    """The manifest with its rows' embeddings and predictions, and a record of what made them."""
    classes = _standard_names(card["classes"], target)
    table = manifest.table.drop(columns="prediction", errors="ignore")
    if classes:
        table["prediction"] = _named(predicted, classes)
    provenance = {
        "model": card["model"],
        "description": description,
        "classes": classes,
        "target": target,
        "crop": crop,
        **({"half_precision": True} if half else {}),
        "images": fingerprint(keys),
        "versions": card["versions"] | {"fairfer": __version__},
    }
    notes = (*manifest.notes, *card["notes"])
    return EmbeddingTable(table, notes, embeddings=embeddings, provenance=provenance)
