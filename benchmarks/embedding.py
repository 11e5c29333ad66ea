"""Embedding on the CPU: the feed alone, then files to table beside the bare forward pass."""

import argparse
import io
import os
import tempfile
import time
import warnings
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import partial
from pathlib import Path

# Torch's default. The library would shorten it, which slows the bare passes by a few percent.
os.environ["KMP_BLOCKTIME"] = "200"

import numpy as np
import pandas as pd
import timm
import torch
from PIL import Image

from fairfer_lib.core.feed import Feed, in_groups
from fairfer_lib.core.pictures import pictures_in
from fairfer_lib.core.preprocessing import Preprocessing
from fairfer_lib.data.manifest import Manifest
from fairfer_lib.models.cache.embed import embed
from fairfer_lib.models.spec import Input, ModelSpec

Work = Callable[[], object]


def make_jpegs(folder: Path, count: int, side: int = 200) -> Manifest:
    """JPEGs with about the detail of a photograph. All differ, so the cache skips none."""
    random, encoded = np.random.default_rng(0), []
    for _ in range(min(count, 2**23 // side**2)):
        coarse = Image.fromarray(random.integers(20, 236, (8, 8, 3), np.uint8))
        pixels = np.asarray(coarse.resize((side, side))) + random.normal(0, 3, (side, side, 1))
        Image.fromarray(pixels.clip(0, 255).astype(np.uint8)).save(stream := io.BytesIO(), "JPEG")
        encoded.append(stream.getvalue())
    paths = [folder / f"{side}-{number}.jpg" for number in range(count)]
    for number, path in enumerate(paths):
        path.write_bytes(encoded[number % len(encoded)] + b"%08d" % number)
    return Manifest(pd.DataFrame({"path": list(map(str, paths))}))


class Files(torch.utils.data.Dataset):
    """The usual way to feed a model: Pillow and timm's transform."""

    def __init__(self, images: Manifest) -> None:
        self.paths = images.table["path"].tolist()
        self.transform = timm.data.create_transform(224, interpolation="bicubic")

    def __len__(self) -> int:
        return len(self.paths)

    def __getitem__(self, row: int) -> torch.Tensor:
        return self.transform(Image.open(self.paths[row]).convert("RGB"))


def data_loader(images: Manifest, batch_size: int, **options: bool) -> torch.utils.data.DataLoader:
    warnings.filterwarnings("ignore", "This DataLoader will create")
    return torch.utils.data.DataLoader(
        Files(images), batch_size, num_workers=torch.get_num_threads(), **options
    )


def seconds(work: Work) -> float:
    started = time.perf_counter()
    work()
    return time.perf_counter() - started


def race(count: int, rounds: int, ours: Work, others: dict[str, Work]) -> None:
    """Print our speed over that of each other. They take turns, so that a busy spell slows them all."""
    turns = [{name: seconds(work) for name, work in {"": ours, **others}.items()} for _ in range(rounds)]
    rates = count / pd.DataFrame(turns)
    print(f"  {rates[''].median():,.0f} images/s")
    for name in others:
        ratio = rates[""] / rates[name]
        spread = f"{ratio.min():.2f} to {ratio.max():.2f}"
        print(f"  {ratio.median():.2f} ({spread}) times {name}, at {rates[name].median():,.0f}")


@contextmanager
def empty_cache() -> Iterator[None]:
    with tempfile.TemporaryDirectory() as cache:
        os.environ["FAIRFER_CACHE"] = cache
        yield


def embed_uncached(images: Manifest, spec: ModelSpec, **options: object) -> np.ndarray:
    with empty_cache():
        return embed(images, spec, progress=False, **options).embeddings


def run_feed(images: Manifest, side: int = 224, batch_size: int = 64) -> None:
    """The feed as embedding uses it, with each file's fingerprint."""
    pictures = pictures_in(images.table)
    preprocessing, cpu = Preprocessing(Input(size=side)), torch.device("cpu")
    feed = Feed(pictures, preprocessing, cpu, lambda row, content: bool(pictures[row].key(content)))
    batches = feed.batches(in_groups(range(len(images)), batch_size), openmp=False)
    assert sum(len(batch.rows) for batch in batches) == len(images)


def run_pillow(images: Manifest) -> None:
    def resize(paths: list[str]) -> None:
        for path in paths:
            Image.open(path).resize((224, 224), Image.Resampling.BILINEAR)

    with ThreadPoolExecutor(torch.get_num_threads()) as pool:
        list(pool.map(resize, in_groups(images.table["path"].tolist(), 8)))


def one_core_microseconds(work: Work, count: int) -> float:
    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    started = time.process_time()
    work()
    used = time.process_time() - started
    torch.set_num_threads(threads)
    return 1e6 * used / count


def feed_alone(folder: Path, scale: int, rounds: int) -> None:
    for side, count in ((200, 256 * scale), (1024, 64 * scale)):
        images = make_jpegs(folder, count, side)
        print(f"The feed, from {side} px to 224 px. Targets: twice the DataLoader, and 0.85 of Pillow.")
        others = {
            "a DataLoader": partial(lambda images: sum(map(len, data_loader(images, 32))), images),
            "Pillow alone": partial(run_pillow, images),
        }
        race(count, rounds, partial(run_feed, images), others)
        sample = Manifest(images.table[:128])
        each = one_core_microseconds(partial(run_pillow, sample), len(sample))
        print(f"  Pillow takes {each:,.0f} µs an image")
    # With next to no pixels, what remains is Python's work under its lock, and system calls outside it.
    tiny = make_jpegs(folder, 2048, 8)
    serial = min(one_core_microseconds(partial(run_feed, tiny, 8), len(tiny)) for _ in range(rounds))
    print(f"At most {serial:.0f} µs an image is serial. Target: 100, or a tenth of Pillow's time.")


def passes(side: int, batch_size: int, layout: torch.memory_format, count: int) -> Work:
    """Timm's ResNet-18 on ``count`` images that are already one tensor in memory, warmed up."""
    model = timm.create_model("resnet18", num_classes=0).eval().to(memory_format=layout)
    batch = torch.randn(batch_size, 3, side, side).contiguous(memory_format=layout)
    run = torch.inference_mode()(model)
    run(batch)
    return lambda: [run(batch) for _ in range(count // batch_size)]


def files_to_table(folder: Path, scale: int, rounds: int) -> None:
    for side, count, tuned in ((224, 32 * scale, 8), (64, 256 * scale, 64)):
        print(f"ResNet-18 at {side} px, from 200 px JPEG files to the table, loading included.")
        spec = ModelSpec(architecture="resnet18", seed=0, input=Input(size=side))
        others = {
            "the bare pass": passes(side, min(64, count), torch.contiguous_format, count),
            "the tuned bare pass": passes(side, tuned, torch.channels_last, count),
        }
        race(count, rounds, partial(embed_uncached, make_jpegs(folder, count), spec, device="cpu"), others)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--brief", action="store_true", help="only enough to see that it works")
    scale, rounds = (1, 1) if parser.parse_args().brief else (8, 9)
    print(f"{torch.get_num_threads()} threads")
    with tempfile.TemporaryDirectory() as folder:
        feed_alone(Path(folder), scale * torch.get_num_threads() // 2 or 1, rounds)
        files_to_table(Path(folder), scale, rounds)


if __name__ == "__main__":
    main()
