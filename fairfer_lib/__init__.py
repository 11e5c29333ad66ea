"""Measure demographic bias in facial expression recognition from a model's embeddings."""

import importlib
import os
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from fairfer_lib.audit.front import Audit
    from fairfer_lib.audit.report.export import save_chart
    from fairfer_lib.audit.stats.budget import choose_labels
    from fairfer_lib.audit.stats.estimation import deo, estimate_deo
    from fairfer_lib.audit.stats.guesses import guess_groups
    from fairfer_lib.core.association import dia, ieat
    from fairfer_lib.models.modules import embed_module as embed

__version__ = "0.4.0"
__all__ = [
    "Audit",
    "choose_labels",
    "deo",
    "dia",
    "embed",
    "estimate_deo",
    "guess_groups",
    "ieat",
    "save_chart",
]

# By default the idle threads of torch and MKL spin for 200 ms, on cores that could be decoding or shuffling.
os.environ.setdefault("KMP_BLOCKTIME", "1")

# Imported on first use, so that the command line starts at once and the statistics never load torch.
_HOMES = {
    "Audit": ("audit.front", "Audit"),
    "dia": ("core.association", "dia"),
    "deo": ("audit.stats.estimation", "deo"),
    "ieat": ("core.association", "ieat"),
    "guess_groups": ("audit.stats.guesses", "guess_groups"),
    "choose_labels": ("audit.stats.budget", "choose_labels"),
    "estimate_deo": ("audit.stats.estimation", "estimate_deo"),
    "save_chart": ("audit.report.export", "save_chart"),
    "embed": ("models.modules", "embed_module"),
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    module, function = _HOMES[name]
    return getattr(importlib.import_module(f"{__name__}.{module}"), function)


def __dir__() -> list[str]:
    return sorted([*globals(), *__all__])
