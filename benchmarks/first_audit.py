"""Time a first audit of lfw_smile against UTKFace, to its first line and its end, beside one embedding.

Each run has an empty cache. The first line is the answer, which needs only the test set. Most of what the
whole audit adds to the embedding goes on the controls that embed a sample again: 3,960 images, beside the
sets' 9,868. The manual's peak memory is the process's ru_maxrss, measured apart from this script.
"""

import argparse
import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--data", type=Path, required=True, help="holds lfw_smile, utkface and the model file")
parser.add_argument("--model", default="fer2013_resnet18.yml", help="a model file in that folder")
parser.add_argument("--rounds", type=int, default=3)
arguments = parser.parse_args()
test, probe, model = (str(arguments.data / name) for name in ("lfw_smile", "utkface", arguments.model))


def cold(code: str) -> tuple[float, float]:
    """Seconds to the first line and to the end, for a new process with an empty cache."""
    with tempfile.TemporaryDirectory() as folder:
        start, environment = time.perf_counter(), os.environ | {"FAIRFER_CACHE": f"{folder}/cache"}
        command = [sys.executable, "-c", f"from fairfer_lib.cli import main\n{code.replace('OUT', folder)}"]
        with subprocess.Popen(command, env=environment, stdout=subprocess.PIPE) as child:
            assert child.stdout and child.stdout.readline()
            first_line = time.perf_counter() - start
            child.stdout.read()
        assert child.returncode == 0
        return first_line, time.perf_counter() - start


embeds = [
    ["embed", each, "--model", model, "--out", f"OUT/{n}.parquet"] for n, each in enumerate((test, probe))
]
audit = ["audit", "--test", test, "--probe", probe, "--model", model, "--out", "OUT/audit"]
audit += ["--predictions", "happy=smile,otherwise=no_smile"]
# The two take turns, so a busy spell slows both.
rounds = [
    (cold(f"assert not any(map(main, {embeds}))")[1], *cold(f"assert not main({audit})"))
    for _ in range(arguments.rounds)
]
embedding, *auditing = zip(*rounds, strict=True)
print(f"Embedding: {statistics.median(embedding):.0f} s")
for name, seconds in zip(("The audit's first line", "The whole audit"), auditing, strict=True):
    ratios = [part / base for part, base in zip(seconds, embedding, strict=True)]
    print(
        f"{name}: {statistics.median(seconds):.0f} s, {statistics.median(ratios):.2f} times "
        f"({min(ratios):.2f} to {max(ratios):.2f} over the rounds)"
    )
