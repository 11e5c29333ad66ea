"""Only torch can tell what a model file amounts to, so the answer is kept on a card for next time.

A card holds while the model file, its local files, the libraries and any published weights are the same.
"""

import json
from functools import cache
from importlib.metadata import distributions
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from fairfer_lib import __version__
from fairfer_lib._utils.files import atomic_path, fingerprint
from fairfer_lib.models.cache.store import embeddings_root
from fairfer_lib.models.loaders import kinds
from fairfer_lib.models.loaders.downloads import current_version, local_version
from fairfer_lib.models.spec import ModelSpec

if TYPE_CHECKING:
    from fairfer_lib.core.network import Network

# What stands between a file and its embedding. After any of these changes, the cache starts afresh.
LIBRARIES = (
    *("pillow", "opencv-python", "opencv-python-headless", "torch", "torchvision", "timm"),
    *("transformers", "keras", "onnxruntime", "onnxruntime-gpu"),
)


def card_of(spec: ModelSpec) -> dict[str, Any]:
    """``Network.card`` of the model, which is loaded only if need be. Its ``model`` names the weights."""
    encoder = spec.image_encoder() if spec.prompts else spec
    return stored_card(encoder) or load_with_card(encoder)[1]


def stored_card(spec: ModelSpec) -> dict[str, Any] | None:
    return _read(_path("cards", spec))


def load_with_card(spec: ModelSpec) -> tuple["Network", dict[str, Any]]:
    path = _path("cards", spec)
    network = kinds.load_network(spec)
    card = network.card()
    _write(path, spec, card)
    return network, card


def prompt_embeddings(spec: ModelSpec) -> np.ndarray:
    """A zero-shot model's head: a unit vector for each class, of shape (classes, width)."""
    path = _path("prompts", spec)
    if (vectors := _read(path)) is None:
        vectors = kinds.embed_prompts(spec).tolist()
        _write(path, spec, vectors)
    return np.array(vectors, np.float32)


@cache
def installed_versions() -> dict[str, list[str]]:
    """The libraries' versions, without importing them. Read once: a process keeps the code that it loaded."""
    others = {name: [found.version for found in distributions(name=name)][:1] for name in LIBRARIES}
    return others | {"fairfer": [__version__]}


def _path(folder: str, spec: ModelSpec) -> Path:
    name = fingerprint(kinds.source_fingerprint(spec), installed_versions())
    return embeddings_root() / folder / f"{name}.json"


def _read(path: Path) -> Any:
    try:
        stored = json.loads(path.read_bytes())
        content, downloads = stored["content"], stored["downloads"]
    except (FileNotFoundError, ValueError, KeyError):
        return None
    unchanged = all(version and version == current_version(at) for at, version in downloads.items())
    return content if unchanged else None


def _write(path: Path, spec: ModelSpec, content: Any) -> None:
    """Keep what was learnt from a model that has just been loaded, with the versions that were loaded."""
    downloads = {address: local_version(address) for address in kinds.downloads(spec)}
    with atomic_path(path) as partial:
        partial.write_text(json.dumps({"content": content, "downloads": downloads}))
