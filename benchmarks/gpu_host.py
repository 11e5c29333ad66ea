"""The host's share of the fast GPU path, beside an earlier release's. It needs no GPU.

Files go to a table as under CUDA, on the same threads, but the decoder and the network answer at once.
What is left is reading, hashing, headers, batching and the cache.
"""

import argparse
import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from release import CHECKOUT, add_release, unpacked

WIDTH, CLASSES, BATCH = 2048, 7, 256  # As for ResNet-50.
TARGET = 3


class PretendGpu(str):
    """The CPU to torch, and another device to the code that decides whether to use threads."""

    type = "gpu"


def serve(folder: Path) -> None:
    """Embed the folder once for each line of input, with whichever release is on the path."""
    import pandas as pd
    import torch
    import torchvision.io

    pixels = torch.zeros(3, 2, 2, dtype=torch.uint8)
    torchvision.io.decode_jpeg = lambda encoded, *_: [pixels] * len(encoded)

    from fairfer_lib.data.manifest import Manifest
    from fairfer_lib.models import embed, gpu_decoding, inference
    from fairfer_lib.models.network import Network
    from fairfer_lib.models.preprocessing import Preprocessing
    from fairfer_lib.models.spec import Input, ModelSpec

    class Instant(torch.nn.Module):
        answers = torch.rand(BATCH, WIDTH), torch.rand(BATCH, CLASSES)

        def forward(self, batch: torch.Tensor) -> list[torch.Tensor]:
            return [answer[: len(batch)] for answer in self.answers]

    def after_init(kind: type, **values: object) -> None:
        start = kind.__init__
        kind.__init__ = lambda self, *arguments: start(self, *arguments) or vars(self).update(values)

    after_init(inference.Inference, fast=True)
    after_init(gpu_decoding.DeviceDecoder, device=PretendGpu("cpu"))
    spec = ModelSpec(architecture="none", seed=0, input=Input(size=2))
    network = Network(Instant(), Preprocessing(spec.input), tuple(map(str, range(CLASSES))), "none", {})
    embed.load_network = lambda _: network
    images = Manifest(pd.DataFrame({"path": sorted(map(str, folder.iterdir()))}))
    for _ in sys.stdin:
        with tempfile.TemporaryDirectory() as cache:
            os.environ["FAIRFER_CACHE"] = cache
            started = time.perf_counter(), time.process_time()
            embed.embed(images, spec, device="cpu", batch_size=BATCH, progress=False, fast_gpu=True)
            spent = {
                "elapsed": time.perf_counter() - started[0],
                "processor": time.process_time() - started[1],
            }
        print(json.dumps(spent), flush=True)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    add_release(parser)
    parser.add_argument("--images", type=int, default=20_000)
    parser.add_argument("--rounds", type=int, default=15)
    parser.add_argument("--serve", type=Path, help=argparse.SUPPRESS)
    arguments = parser.parse_args()
    if arguments.serve:
        serve(arguments.serve)
        return 0
    from embedding import make_jpegs

    with tempfile.TemporaryDirectory() as images, tempfile.TemporaryDirectory() as code:
        roots = unpacked(arguments.release, Path(code)), CHECKOUT
        make_jpegs(Path(images), arguments.images)
        servers = [
            subprocess.Popen(
                [sys.executable, __file__, "--serve", images],
                env=os.environ | {"PYTHONPATH": str(root), "OMP_NUM_THREADS": "1"},
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                text=True,
            )
            for root in roots
        ]

        def once(server: subprocess.Popen) -> dict[str, float]:
            print(file=server.stdin, flush=True)
            return json.loads(server.stdout.readline())

        # The two take turns, so a busy spell slows both. The first round only warms up.
        rounds = [list(map(once, servers)) for _ in range(arguments.rounds + 1)][1:]
        for server in servers:
            server.communicate()

    print(f"The host's work on {arguments.images:,} JPEGs of 200 px. Target: {TARGET} times as fast.")
    medians = {}
    for clock in ("elapsed", "processor"):
        ratios = [before[clock] / now[clock] for before, now in rounds]
        before, now = (
            statistics.median(one[clock] for one in side) / arguments.images * 1e6
            for side in zip(*rounds, strict=True)
        )
        medians[clock] = statistics.median(ratios)
        print(
            f"  {clock} time: {now:.0f} µs an image, against {before:.0f} at {arguments.release}: "
            f"{medians[clock]:.1f} times as fast ({min(ratios):.1f} to {max(ratios):.1f} over the rounds)"
        )
    return 0 if medians["elapsed"] >= TARGET else 1


if __name__ == "__main__":
    sys.exit(main())
