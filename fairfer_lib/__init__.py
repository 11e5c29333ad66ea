"""Measure demographic bias in facial expression recognition from a model's embeddings."""

import os
from typing import TYPE_CHECKING, Any

from fairfer_lib._utils.extras import import_extra

if TYPE_CHECKING:
    from fairfer_lib.audit.front import Audit
    from fairfer_lib.audit.report.export import save_chart
    from fairfer_lib.audit.stats.budget import choose_labels
    from fairfer_lib.audit.stats.estimation import deo, estimate_deo
    from fairfer_lib.audit.stats.guesses import guess_groups
    from fairfer_lib.companion.kept import results
    from fairfer_lib.companion.planted.benchmark import Benchmark
    from fairfer_lib.core.association import dia, ieat
    from fairfer_lib.models.front import embed

__version__ = "0.4.0"
__all__ = [
    "Audit",
    "Benchmark",
    "choose_labels",
    "deo",
    "dia",
    "embed",
    "estimate_deo",
    "guess_groups",
    "ieat",
    "results",
    "save_chart",
]

# By default the idle threads of torch and MKL spin for 200 ms, on cores that could be decoding or shuffling.
os.environ.setdefault("KMP_BLOCKTIME", "1")

# Imported on first use, so that the command line starts at once and the statistics never load torch.
_MODULES = {
    "Audit": "audit.front",
    "dia": "core.association",
    "deo": "audit.stats.estimation",
    "ieat": "core.association",
    "guess_groups": "audit.stats.guesses",
    "choose_labels": "audit.stats.budget",
    "estimate_deo": "audit.stats.estimation",
    "save_chart": "audit.report.export",
    "embed": "models.front",
    "results": "companion.kept",
    "Benchmark": "companion.planted.benchmark",
}


def __getattr__(name: str) -> Any:
    if name not in _MODULES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_extra(f"{__name__}.{_MODULES[name]}", f"{__name__}.{name}"), name)


def __dir__() -> list[str]:
    return sorted([*globals(), *__all__])
