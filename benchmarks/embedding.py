"""Embedding on the CPU: speed beside the bare forward pass, and memory beside the number of images."""

import argparse
import io
import multiprocessing
import os
import resource
import sys
import tempfile
import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ProcessPoolExecutor
from contextlib import contextmanager
from pathlib import Path

# Torch's default. The library would shorten it, which slows the bare passes by a few percent.
os.environ["KMP_BLOCKTIME"] = "200"

import numpy as np
import pandas as pd
import timm
import torch
from PIL import Image

from fairfer_lib.data.manifest import Manifest
from fairfer_lib.models.embed import embed
from fairfer_lib.models.inference import Inference
from fairfer_lib.models.kinds import load_network
from fairfer_lib.models.spec import Input, ModelSpec
from fairfer_lib.models.threads import one_core_each

OURS = "files to table"


def make_jpegs(folder: Path, count: int) -> Manifest:
    """JPEGs of 200 px with about the detail of a photograph. All differ, so the cache skips none."""
    random, encoded = np.random.default_rng(0), []
    for _ in range(min(count, 512)):
        coarse = Image.fromarray(random.integers(20, 236, (8, 8, 3), np.uint8))
        pixels = np.asarray(coarse.resize((200, 200))) + random.normal(0, 3, (200, 200, 1))
        stream = io.BytesIO()
        Image.fromarray(pixels.clip(0, 255).astype(np.uint8)).save(stream, "JPEG")
        encoded.append(stream.getvalue())
    paths = [folder / f"{number}.jpg" for number in range(count)]
    for number, path in enumerate(paths):
        content = encoded[number % len(encoded)]
        comment = b"\xff\xfe\x00\x0a%08d" % number
        path.write_bytes(content[:2] + comment + content[2:])
    return Manifest(pd.DataFrame({"path": list(map(str, paths))}))


def seconds(work: Callable[[], object]) -> float:
    started = time.perf_counter()
    work()
    return time.perf_counter() - started


@contextmanager
def empty_cache() -> Iterator[None]:
    with tempfile.TemporaryDirectory() as cache:
        os.environ["FAIRFER_CACHE"] = cache
        yield


def embed_uncached(images: Manifest, spec: ModelSpec, **options: object) -> np.ndarray:
    with empty_cache():
        return embed(images, spec, progress=False, **options).embeddings


def resnet18(size: int) -> ModelSpec:
    return ModelSpec(architecture="resnet18", seed=0, input=Input(size=size))


def passes(size: int, batch_size: int, layout: torch.memory_format, count: int) -> Callable[[], object]:
    """Timm's ResNet-18 on ``count`` images that are already one tensor in memory, warmed up."""
    model = timm.create_model("resnet18", num_classes=0).eval().to(memory_format=layout)
    batch = torch.randn(batch_size, 3, size, size).contiguous(memory_format=layout)
    run = torch.inference_mode()(model)
    run(batch)
    return lambda: [run(batch) for _ in range(count // batch_size)]


def own_passes(size: int, count: int) -> Callable[[], object]:
    """The library's way of running the model, with no loading, files or cache."""
    inference = Inference(load_network(resnet18(size)), "cpu", None, fast_gpu=False)
    batch = torch.randint(256, (inference.batch_size, size, size, 3), dtype=torch.uint8).permute(0, 3, 1, 2)

    def run() -> object:
        with one_core_each() as pool:
            return list(pool.map(inference, [batch] * (count // len(batch))))

    return run


def throughput(images: Manifest, size: int, batch_sizes: Sequence[int], rounds: int) -> pd.DataFrame:
    """Images a second, a row for each round. The contenders take turns, so a busy spell slows them all."""
    count = len(images)
    contenders = {
        "bare, batch 64": passes(size, 64, torch.contiguous_format, count),
        **{
            f"bare, channels last, batch {batch_size}": passes(size, batch_size, torch.channels_last, count)
            for batch_size in batch_sizes
        },
        OURS: lambda: embed_uncached(images, resnet18(size), device="cpu"),
        "the library's own pass": own_passes(size, count),
    }
    times = [{name: seconds(work) for name, work in contenders.items()} for _ in range(rounds)]
    return count / pd.DataFrame(times)


def peak_megabytes(images: Manifest) -> tuple[float, float]:
    """The peak memory of this process after embedding, and the size of the embeddings."""
    embeddings = embed_uncached(images, resnet18(32), device="cpu")
    unit = 1 if sys.platform == "darwin" else 1024
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * unit / 1e6, embeddings.nbytes / 1e6


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--brief", action="store_true", help="a quarter of the images, and one round")
    scale, rounds = (1, 1) if parser.parse_args().brief else (4, 5)
    with tempfile.TemporaryDirectory() as folder:
        table = make_jpegs(Path(folder), 4096 * scale).table
        # First, and each in a new process: a child's peak starts from its parent's.
        for count in (512 * scale, 4096 * scale):
            with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process:
                peak, held = process.submit(peak_megabytes, Manifest(table[:count])).result()
            print(f"{count:,} images: peak memory {peak:.0f} MB, of which embeddings {held:.0f} MB")

        print(f"ResNet-18 on 200 px JPEGs, {torch.get_num_threads()} threads. Target: 90% of the bare pass.")
        for size, count, batch_sizes in ((224, 128 * scale, (4, 8, 16)), (64, 1024 * scale, (32, 64, 128))):
            rates = throughput(Manifest(table[:count]), size, batch_sizes, rounds)
            ours = rates.pop(OURS)
            print(f"{size} px: {OURS}, {ours.median():.0f} images/s")
            for name, rate in rates.items():
                share = ours / rate
                spread = f"{share.min():.0%} to {share.max():.0%} over the rounds"
                print(f"  {share.median():.0%} of {name} ({rate.median():.0f} images/s; {spread})")


if __name__ == "__main__":
    main()
