"""What training wrote into a weights file. Reading it does not import torch."""

import json
from pathlib import Path
from typing import Any

from fairfer_lib._utils.extras import import_extra


def training_record(weights: Path | None) -> dict[str, Any]:
    """The recipe, the history and the images of weights that were trained here; empty for any others."""
    if weights is None or not weights.is_file():
        return {}
    safetensors = import_extra("safetensors", "this model")
    try:
        with safetensors.safe_open(weights, "numpy") as stream:
            return json.loads((stream.metadata() or {}).get("fairfer", "{}"))
    except safetensors.SafetensorError:
        return {}
