"""Embedding on the CPU: the feed alone, then files to table beside tuned forward passes.

Networks are timed at 224 px from JPEG files to the table, with an empty cache and loading included. A tuned
pass has its batch in memory already: channels last, at its best batch size and, in half precision, the
quicker of autocast and bfloat16 weights. ONNX Runtime also has its batch in memory, in float32. Rivals take
turns, and a ratio is the median round's, with the lowest and highest. The manual's are from two rounds.

The feed is timed from files to 224 px batches, beside a DataLoader with timm's transform, and beside Pillow's
decoding and resizing alone, on the same cores. Nearly all its time is Pillow's. Decoding large files at a
reduced size would be quicker, but would change the pixels. The whole time for a picture of 8 px bounds the
part that cannot run in parallel.

Targets: 0.9 times a tuned pass in each precision, and half precision twice as fast as full.
Weights are random, which costs the same as trained ones and needs no download.
"""

import argparse
import copy
import io
import os
import tempfile
import time
import warnings
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import partial
from pathlib import Path

# Torch's default. The library would shorten it, which slows the bare passes by a few percent.
os.environ["KMP_BLOCKTIME"] = "200"

import numpy as np
import onnxruntime
import pandas as pd
import timm
import torch
from PIL import Image

from fairfer_lib.core.devices import has_bfloat16
from fairfer_lib.core.feed import Feed, in_groups
from fairfer_lib.core.pictures import pictures_in
from fairfer_lib.core.preprocessing import Preprocessing
from fairfer_lib.data.manifest import Manifest
from fairfer_lib.models.cache.embed import embed
from fairfer_lib.models.spec import Input, ModelSpec

MODELS = ("resnet50", "swin_tiny_patch4_window7_224", "vit_small_patch16_224")
SHAPE = 3, 224, 224

Work = Callable[[], object]
clock = time.perf_counter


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
    started = clock()
    work()
    return clock() - started


def race(runs: dict[str, tuple[int, Work]], ratios: Sequence[tuple[str, str]], rounds: int) -> None:
    """Print each run's images a second, and the ratios of these pairs' speeds.

    A run is a number of images and the work on them. Runs take turns, so that a busy spell slows them all.
    """
    rates = pd.DataFrame(
        {name: count / seconds(work) for name, (count, work) in runs.items()} for _ in range(rounds)
    )
    print("  Images a second:", ", ".join(f"{name} {rate:,.1f}" for name, rate in rates.median().items()))
    for one, other in ratios:
        ratio = rates[one] / rates[other]
        print(f"  {one} over {other}: {ratio.median():.2f} ({ratio.min():.2f} to {ratio.max():.2f})")


def race_ours(count: int, rounds: int, ours: Work, others: dict[str, Work]) -> None:
    """Our speed over that of each other, on the same number of images."""
    runs = {name: (count, work) for name, work in {"ours": ours, **others}.items()}
    race(runs, [("ours", name) for name in others], rounds)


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
        race_ours(count, rounds, partial(run_feed, images), others)
        sample = Manifest(images.table[:128])
        each = one_core_microseconds(partial(run_pillow, sample), len(sample))
        print(f"  Pillow takes {each:,.0f} µs an image")
    # With next to no pixels, what remains is Python's work under its lock, and system calls outside it.
    tiny = make_jpegs(folder, 2048, 8)
    serial = min(one_core_microseconds(partial(run_feed, tiny, 8), len(tiny)) for _ in range(rounds))
    print(f"At most {serial:.0f} µs an image is serial. Target: 100, or a tenth of Pillow's time.")


def tuned(forms: dict[str, Callable[[int], Work]], batch_sizes: Sequence[int], count: int) -> Work:
    """``count`` images through the quickest of the forms, at its best batch size.

    Each form takes a batch size, and gives one pass over a batch of that size that is already in memory.
    """
    passes = {(name, size): form(size) for name, form in forms.items() for size in batch_sizes}
    # The first pass at each size prepares its kernels.
    each = {key: min(seconds(work), seconds(work)) / key[1] for key, work in passes.items()}
    name, size = min(each, key=each.get)
    print(f"  Tuned: {name}, in batches of {size}")
    return lambda: [passes[name, size]() for _ in range(count // size)]


def torch_pass(model: torch.nn.Module, autocast: bool, size: int) -> Work:
    batch = torch.randn(size, *SHAPE).to(next(model.parameters()).dtype, memory_format=torch.channels_last)
    return partial(torch.inference_mode()(torch.autocast("cpu", torch.bfloat16, autocast)(model)), batch)


def onnx_session(model: torch.nn.Module) -> onnxruntime.InferenceSession:
    with warnings.catch_warnings(action="ignore"):
        free = {"input_names": ["x"], "dynamic_axes": {"x": {0: "n"}}}
        torch.onnx.export(model, torch.randn(2, *SHAPE), graph := io.BytesIO(), dynamo=False, **free)
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = torch.get_num_threads()
    return onnxruntime.InferenceSession(graph.getvalue(), options, ["CPUExecutionProvider"])


def onnx_pass(session: onnxruntime.InferenceSession, size: int) -> Work:
    return partial(session.run, None, {"x": torch.randn(size, *SHAPE).numpy()})


def files_to_table(architecture: str, images: Manifest, batch_sizes: Sequence[int], rounds: int) -> None:
    """Half precision gets more images, so that loading the model is about the same share of both jobs."""
    print(f"{architecture}, from 200 px JPEG files to the table, with an empty cache and loading included")
    spec = ModelSpec(architecture=architecture, seed=0, input=Input(size=SHAPE[1:]))
    ours = partial(embed_uncached, spec=spec, device="cpu")
    model = timm.create_model(architecture, num_classes=0).eval()
    session = onnx_session(model)
    model.to(memory_format=torch.channels_last)
    fewer, bare = Manifest(images.table[: len(images) // 3]), 4 * max(batch_sizes)
    runs = {
        "full": (len(fewer), partial(ours, fewer, fast_gpu=False)),
        "tuned full": (bare, tuned({"float32": partial(torch_pass, model, False)}, batch_sizes, bare)),
        "ONNX Runtime": (bare, tuned({"ONNX Runtime": partial(onnx_pass, session)}, batch_sizes, bare)),
    }
    ratios = [("full", "tuned full"), ("full", "ONNX Runtime")]
    if has_bfloat16(torch.device("cpu")):
        forms = {
            "autocast": partial(torch_pass, model, True),
            "bfloat16 weights": partial(torch_pass, copy.deepcopy(model).bfloat16(), False),
        }
        runs["half"] = len(images), partial(ours, images, fast_gpu=True)
        runs["tuned half"] = 3 * bare, tuned(forms, batch_sizes, 3 * bare)
        ratios += [("half", "tuned half"), ("half", "full"), ("half", "ONNX Runtime")]
    race(runs, ratios, rounds)
    print(f"  A job of one image takes {seconds(partial(ours, Manifest(images.table[:1]))):.1f} s")


def main() -> None:
    global clock
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--brief", action="store_true", help="only enough to see that it works")
    parser.add_argument("--only", nargs="+", default=["feed", *MODELS], choices=["feed", *MODELS])
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--images", type=int, default=480, help="for each core, in half precision")
    parser.add_argument("--processor-time", action="store_true", help="for the models, on a busy machine")
    arguments, cores = parser.parse_args(), torch.get_num_threads()
    if arguments.processor_time and cores > 1:
        parser.error("threads that wait use processor time too: set OMP_NUM_THREADS=1")
    print(f"{cores} threads")
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        if arguments.brief:
            feed_alone(folder, 1, rounds=1)
            files_to_table("resnet18", make_jpegs(folder, 24), [2, 4], rounds=1)
            return
        if "feed" in arguments.only:
            feed_alone(folder, 4 * cores, arguments.rounds)
        if arguments.processor_time:
            clock = time.process_time
        images = make_jpegs(folder, arguments.images * cores)
        for architecture in (each for each in MODELS if each in arguments.only):
            files_to_table(architecture, images, [cores * each for each in (2, 4, 8)], arguments.rounds)


if __name__ == "__main__":
    main()
