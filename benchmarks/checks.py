"""The share of a first audit of lfw_smile against UTKFace that goes on checking the sets and the model.

Nearly all of that goes on trying the model. A test set that names no subjects is also searched for copies, at
about half a millisecond a picture.
"""

import argparse
import os
import tempfile
import time
from collections import Counter
from pathlib import Path
from pkgutil import resolve_name
from typing import Any

from fairfer_lib.cli import main

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--data", type=Path, required=True, help="holds lfw_smile, utkface and the model file")
parser.add_argument("--model", default="fer2013_resnet18.yml", help="a model file in that folder")
arguments = parser.parse_args()
seconds = Counter[str]()


def watch(module: str, name: str) -> None:
    check = getattr(resolve_name(module), name)

    def timed(*values: Any, **options: Any) -> Any:
        start = time.process_time()
        result = check(*values, **options)
        seconds.update({name: time.process_time() - start})
        return result

    setattr(resolve_name(module), name, timed)


watch("fairfer_lib.audit.measures.sets", "with_subjects")
watch("fairfer_lib.data.layouts.label_table", "read_boxes")
watch("fairfer_lib.core.pictures", "shared_depths")
watch("fairfer_lib.models.outputs", "ready")
with tempfile.TemporaryDirectory() as folder:
    os.environ["FAIRFER_CACHE"] = f"{folder}/cache"
    inputs = {"test": "lfw_smile", "probe": "utkface", "model": arguments.model}
    options = [f"--{option}={arguments.data / name}" for option, name in inputs.items()]
    assert not main(
        ["audit", *options, f"--out={folder}/out", "--predictions=happy=smile,otherwise=no_smile"]
    )
assert len(seconds) == 4, f"only these checks ran: {list(seconds)}"
whole = time.process_time()
print(", ".join(f"{name} {spent:.2f} s" for name, spent in seconds.items()))
print(f"The checks take {seconds.total() / whole:.1%} of {whole:.0f} s of processor time. Target: under 5%")
