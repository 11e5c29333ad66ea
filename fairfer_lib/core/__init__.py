"""The thin helper: the paper's method, and nothing else.

``embed`` takes image files and a torch module, and gives embeddings, on any device. ``dia`` and ``ieat`` take
embeddings, and give the associations and their permutation tests. Only ``embed`` imports torch.

To read the embedding, start at embedding.py, which leads to feed.py and inference.py. To read the statistics,
start at association.py, which leads to permutation.py and sampling_error.py.
"""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from fairfer_lib.core.association import dia, ieat
    from fairfer_lib.core.embedding import embed

__all__ = ["dia", "embed", "ieat"]
_MODULES = {"dia": "association", "ieat": "association", "embed": "embedding"}


def __getattr__(name: str) -> Any:
    if name not in _MODULES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(importlib.import_module(f"{__name__}.{_MODULES[name]}"), name)
