"""Embedding on the CPU: speed beside the bare forward pass, and memory beside the number of images."""

import argparse
import io
import multiprocessing
import os
import resource
import statistics
import sys
import tempfile
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import numpy as np
import pandas as pd
import timm
import torch
from PIL import Image

from fairfer_lib.data.manifest import Manifest
from fairfer_lib.models.embed import embed
from fairfer_lib.models.spec import Input, ModelSpec

BATCH = 64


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


def embed_uncached(images: Manifest, spec: ModelSpec, **options: object) -> np.ndarray:
    with tempfile.TemporaryDirectory() as cache:
        os.environ["FAIRFER_CACHE"] = cache
        return embed(images, spec, progress=False, **options).embeddings


def resnet18(size: int) -> ModelSpec:
    return ModelSpec(architecture="resnet18", seed=0, input=Input(size=size))


def throughput(images: Manifest, size: int, rounds: int) -> dict[str, float]:
    """Images a second. The contenders take turns, so that a busy moment does not favour one."""

    def bare(layout: torch.memory_format) -> Callable[[], object]:
        model = timm.create_model("resnet18", num_classes=0).eval().to(memory_format=layout)
        batch = torch.randn(BATCH, 3, size, size).contiguous(memory_format=layout)
        run = torch.inference_mode()(model)
        run(batch)
        return lambda: [run(batch) for _ in range(len(images) // BATCH)]

    contenders = {
        "files to table": lambda: embed_uncached(images, resnet18(size), device="cpu", batch_size=BATCH),
        "bare": bare(torch.contiguous_format),
        "bare, channels last": bare(torch.channels_last),
    }
    times = [{name: seconds(work) for name, work in contenders.items()} for _ in range(rounds)]
    return {name: len(images) / statistics.median(each[name] for each in times) for name in contenders}


def peak_megabytes(images: Manifest) -> tuple[float, float]:
    """The peak memory of this process after embedding, and the size of the embeddings."""
    embeddings = embed_uncached(images, resnet18(32), device="cpu")
    unit = 1 if sys.platform == "darwin" else 1024
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * unit / 1e6, embeddings.nbytes / 1e6


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--brief", action="store_true", help="a quarter of the images, and one round")
    scale, rounds = (1, 1) if parser.parse_args().brief else (4, 3)
    with tempfile.TemporaryDirectory() as folder:
        table = make_jpegs(Path(folder), 4096 * scale).table
        # First, and each in a new process: a child's peak starts from its parent's.
        for count in (512 * scale, 4096 * scale):
            with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process:
                peak, held = process.submit(peak_megabytes, Manifest(table[:count])).result()
            print(f"{count:,} images: peak memory {peak:.0f} MB, of which embeddings {held:.0f} MB")

        print(f"ResNet-18 on 200 px JPEGs, {torch.get_num_threads()} threads. Target: 90% of the bare pass.")
        for size, count in ((224, 128 * scale), (64, 1024 * scale)):
            rates = throughput(Manifest(table[:count]), size, rounds)
            ours = rates.pop("files to table")
            print(f"{size} px: files to table, {ours:.0f} images/s")
            for name, rate in rates.items():
                print(f"  {ours / rate:.0%} of {name} ({rate:.0f} images/s)")


if __name__ == "__main__":
    main()
