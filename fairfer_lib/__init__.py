"""Measure demographic bias in facial expression recognition from a model's embeddings."""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from fairfer_lib.stats.association import dia
    from fairfer_lib.stats.ieat import ieat
    from fairfer_lib.stats.opportunity import deo

__all__ = ["deo", "dia", "ieat"]

# Imported on first use, so that the command line starts at once and the statistics never load torch.
_HOMES = {"dia": "stats.association", "deo": "stats.opportunity", "ieat": "stats.ieat"}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(importlib.import_module(f"{__name__}.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return sorted([*globals(), *__all__])
