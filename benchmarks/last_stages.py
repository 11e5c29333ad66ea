"""Train Swin-T's last stage on FER2013 with two seeds, from an empty cache, and score each on its test set.

It trains on 9,000 faces for two epochs, in bfloat16, and then embeds the test set. The manual's times are
processor time on one thread, for both steps. The second seed starts from the first one's frozen outputs.

The recipe was fixed before it was run. One trial came before it: 5,000 faces for three epochs, which was 58%
right on 700 test faces.
"""

import argparse
import os
import resource
import subprocess
import sys
import time
from pathlib import Path

from fairfer_lib.data.embedding_table import read_embedding_table
from fairfer_lib.data.readers import read_dataset
from fairfer_lib.models.training.seen import was_trained_on

FACES = 9000
RECIPE = """\
architecture: swin_tiny_patch4_window7_224.ms_in1k
last_stages: 1
input: {greyscale: true, interpolation: bicubic}
epochs: 2
learning_rate: 0.001
validation: 0
"""

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--fer2013", type=Path, required=True, help="the data set's folder")
parser.add_argument("--out", type=Path, required=True, help="a new folder, for the models and 2 GB of cache")
arguments = parser.parse_args()
out = arguments.out
out.mkdir(parents=True)


def timed(*command: object) -> tuple[float, float]:
    """Minutes of processor time (user and system) and by the clock, for a fairfer command."""

    def now() -> tuple[float, float]:
        used = resource.getrusage(resource.RUSAGE_CHILDREN)
        return used.ru_utime + used.ru_stime, time.perf_counter()

    before, environment = now(), os.environ | {"FAIRFER_CACHE": str(out / "cache")}
    program = "import sys; from fairfer_lib.cli import main; sys.exit(main(sys.argv[1:]))"
    subprocess.run([sys.executable, "-c", program, *map(str, command)], env=environment, check=True)
    processor, clock = ((end - start) / 60 for start, end in zip(before, now(), strict=True))
    print(f"{command[0]}: {processor:.1f} minutes of processor time, {clock:.1f} by the clock", flush=True)
    return processor, clock


faces = read_dataset(arguments.fer2013.absolute(), split="train").table
faces.sample(FACES, random_state=0)[["path", "expression"]].to_csv(out / "train.csv", index=False)
(out / "recipe.yml").write_text(RECIPE)
costs = []
for seed in 0, 1:
    model, table = out / f"seed{seed}", out / f"seed{seed}.parquet"
    steps = [
        ("train", out / "train.csv", "--recipe", out / "recipe.yml", "--seed", seed, "--out", model),
        (
            "embed",
            arguments.fer2013,
            "--split=test",
            "--model",
            model / "model.yml",
            "--fast-gpu",
            "--out",
            table,
        ),
    ]
    costs.append([sum(each) for each in zip(*(timed(*step) for step in steps), strict=True)])
    test = read_embedding_table(table)
    right, unseen = test.table["prediction"] == test.table["expression"], ~was_trained_on(test, None)
    print(f"Seed {seed} is {right.mean():.1%} right on all {len(right):,} test faces. Target: 58%")
    print(f"It is {right[unseen].mean():.1%} right on the {unseen.sum():,} that copy no training face")
    processor, clock = costs[-1]
    print(f"In all, {processor:.1f} minutes of processor time, {clock:.1f} by the clock", flush=True)
stored = sum(path.stat().st_size for path in (out / "cache" / "frozen").rglob("*.npz"))
memory = resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss * (1 if sys.platform == "darwin" else 1024)
print(
    f"The second seed took {costs[1][0] / costs[0][0]:.0%} of the first's processor time. Target: under 50%"
)
print(f"Frozen outputs: {stored / 1e9:.1f} GB on disk. Peak memory: {memory / 1e9:.1f} GB")
