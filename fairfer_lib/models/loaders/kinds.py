"""From a model file to a network. Each kind's library is imported only when it is used."""

from pathlib import Path
from typing import TYPE_CHECKING, Any

from fairfer_lib._utils.errors import InputError
from fairfer_lib._utils.extras import import_extra
from fairfer_lib._utils.files import file_fingerprint, fingerprint
from fairfer_lib.models.spec import ModelSpec

if TYPE_CHECKING:
    import numpy as np

    from fairfer_lib.core.network import Network


def load_network(spec: ModelSpec) -> "Network":
    """The model, loaded and tried. Of a zero-shot model, it is the image encoder."""
    network = _module(spec.kind.loader, spec).load(spec)
    from fairfer_lib.models.outputs import ready

    return ready(network, spec.output)


def embed_prompts(spec: ModelSpec) -> "np.ndarray":
    """A unit vector for each of a zero-shot model's prompts."""
    return _module(spec.kind.loader, spec).embed_prompts(spec)


def downloads(spec: ModelSpec) -> list[str]:
    """The addresses of what loading the model fetches. Their publishers can change what they hold."""
    return [] if isinstance(spec.source, Path) else _module(spec.kind.loader, spec).downloads(spec)


def source_fingerprint(spec: ModelSpec) -> str:
    """A name for the model file, with the content of each local file in place of its path."""
    values = spec.model_dump(mode="json")
    content = _module(spec.kind.reader, spec).content_fingerprint if spec.kind.reader else file_fingerprint
    for key, path in spec.files().items():
        if not path.is_file():
            raise InputError(f"there is no file at {path}")
        values[key] = content(path)
    if "checkpoint" not in spec.kind.options and (folder := Path(spec.source)).is_dir():
        values[spec.kind.key] = {path.name: content(path) for path in folder.iterdir() if path.is_file()}
    return fingerprint(values)


def _module(name: str, spec: ModelSpec) -> Any:
    return import_extra(f"{__package__}.{name}", "this model", spec.kind.extra)
