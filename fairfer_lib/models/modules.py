"""A torch module from Python, which may have its classifier on. Its embeddings are never kept on disk."""

import warnings
from dataclasses import replace
from typing import Any

import torch

from fairfer_lib._utils.errors import InputWarning
from fairfer_lib._utils.files import fingerprint
from fairfer_lib.core.devices import choose_device
from fairfer_lib.core.embedding import SCORES, Known, embed_pictures, gives_scores, network_of
from fairfer_lib.core.inference import half_precision
from fairfer_lib.core.network import weights_fingerprint
from fairfer_lib.core.pictures import pictures_in
from fairfer_lib.data.manifest import EmbeddingTable, Manifest
from fairfer_lib.models.cache.embed import embedding_table, half_precision_asked
from fairfer_lib.models.heads import Tapped, tapped
from fairfer_lib.models.outputs import ready
from fairfer_lib.models.spec import Output, class_names


def embed_with_module(
    images: Manifest,
    module: torch.nn.Module,
    crop: float,
    earlier: dict[str, Known],
    *,
    classes: Any = None,
    classifier: str | None = None,
    output: Any = None,
    device: str | None = None,
    **takes: Any,
) -> EmbeddingTable:
    """The options are those of ``fairfer_lib.embed``. ``earlier`` holds, and gains, this module's results."""
    network, names, chosen = network_of(module, **takes), class_names(classes), choose_device(device)
    network = replace(
        network,
        identity=fingerprint(weights_fingerprint(network.module), bool(names), classifier),
        module=tapped(network.module, classifier) if names or classifier else _Untapped(network.module),
        classes=names,
    )
    network = ready(network, Output.check(output, "output"), chosen)
    card, half = network.card(), half_precision_asked() and half_precision(network, chosen) is not None
    known = earlier.setdefault(fingerprint(card["model"], crop, half), {})
    description = f"PyTorch module {type(module).__name__}"
    found = embed_pictures(pictures_in(images.table, crop), network, chosen, half, description, known)
    table = embedding_table(images, *found, card, description, "expression", float(crop), half)
    if not (names or classifier) and gives_scores(module, table.embeddings.shape[1]):
        note = f"{SCORES} Give 'classes' or 'classifier' to take the input of its last layer."
        warnings.warn(note, InputWarning, stacklevel=3)
        return table.noted(note)
    return table


class _Untapped(Tapped):
    """A module whose chosen output is itself the embedding."""

    def forward(self, pixels: torch.Tensor) -> Any:
        return self.outputs(pixels)[self.output], None
