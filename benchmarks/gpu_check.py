"""Embedding and training on a CUDA GPU, each beside its ceiling, and agreement with the CPU.

Targets: Swin-B at 0.9 times resident batches, and ResNet-50 at 4 times a DataLoader.
"""

import argparse
import sys
import tempfile
from functools import partial
from pathlib import Path

import numpy as np
import timm
import torch
from embedding import Work, data_loader, embed_uncached, empty_cache, make_jpegs, race_ours, seconds

from fairfer_lib.core.devices import full_precision
from fairfer_lib.data.manifest import Manifest
from fairfer_lib.data.readers import read_dataset
from fairfer_lib.models.cache.embed import embed
from fairfer_lib.models.spec import Input, ModelSpec, read_model_file
from fairfer_lib.models.training.recipe import Recipe
from fairfer_lib.models.training.train import trained

SWIN_B, RESNET_50 = "swin_base_patch4_window7_224", "resnet50"
BATCH, STEP = 256, 64


def on_gpu(architecture: str, batch_size: int) -> tuple[torch.nn.Module, torch.Tensor]:
    model = timm.create_model(architecture, num_classes=2).to("cuda", memory_format=torch.channels_last)
    return model, torch.randn(batch_size, 224, 224, 3, device="cuda").permute(0, 3, 1, 2)


def resident_passes(architecture: str, half: bool, count: int) -> Work:
    """Passes over a batch that is already in the GPU's memory, warmed up."""
    model, batch = on_gpu(architecture, BATCH)

    def run(passes: int) -> None:
        with torch.inference_mode(), full_precision(), torch.autocast("cuda", torch.float16, enabled=half):
            [model.eval()(batch) for _ in range(passes)][-1].cpu()  # The copy waits for the GPU.

    run(2)
    return partial(run, count // BATCH)


def loader_passes(architecture: str, images: Manifest) -> Work:
    """A DataLoader with a worker for each core, and PyTorch's own precision."""
    model, batch = on_gpu(architecture, BATCH)
    run = torch.inference_mode()(model.eval())
    run(batch)
    return lambda: [run(batch.cuda()).cpu() for batch in data_loader(images, BATCH)]


def files_to_table(images: Manifest, spec: ModelSpec, half: bool) -> None:
    architecture, precision = str(spec.architecture), "half" if half else "full"
    print(f"{architecture}, {len(images):,} files to table in {precision} precision, loading included")
    run = partial(embed_uncached, spec=spec, device="cuda", fast_gpu=half)
    others = {"resident batches": resident_passes(architecture, half, len(images))}
    if architecture == RESNET_50:
        others["a DataLoader"] = loader_passes(architecture, images)
    race_ours(len(images), 1, partial(run, images), others)
    print(f"  A job of one image takes {seconds(partial(run, Manifest(images.table[:1]))):.1f} s")


def resident_steps(count: int) -> Work:
    """Swin-B's training step in mixed precision, on a batch that is already in the GPU's memory."""
    model, batch = on_gpu(SWIN_B, STEP)
    optimiser = torch.optim.AdamW(model.parameters(), fused=True)

    def run(steps: int) -> None:
        for _ in range(steps):
            optimiser.zero_grad()
            with torch.autocast("cuda", torch.bfloat16):
                model(batch).logsumexp(1).mean().backward()
            optimiser.step()
        torch.cuda.synchronize()

    run(2)
    return partial(run, count // STEP)


def one_epoch(images: Manifest) -> None:
    labelled = Manifest(images.table.assign(expression=np.resize(["anger", "fear"], len(images))))
    recipe = Recipe(architecture=SWIN_B, pretrained=False, epochs=1, batch_size=STEP, validation=0)
    with empty_cache():
        trained(labelled, recipe, progress=False, device="cuda")


def agreement(images: Manifest, spec: ModelSpec) -> None:
    def table(**options: object) -> tuple[torch.Tensor, np.ndarray]:
        with empty_cache():
            found = embed(images, spec, progress=False, **options)
        return torch.tensor(found.embeddings).double(), np.asarray(found.table.get("prediction", ()))

    exact, classes = table(device="cpu")
    for half in (False, True):
        found, predicted = table(device="cuda", fast_gpu=half)
        distance = 1 - torch.cosine_similarity(found, exact).min()
        changed = f", and {(predicted != classes).sum()} of {len(classes):,} predictions differ" * bool(
            len(classes)
        )
        print(
            f"  {'half' if half else 'full'} precision: every cosine is within {distance:.0e} of 1{changed}"
        )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--images", type=int, default=102_400, help="in half precision; other runs take fewer"
    )
    parser.add_argument("--real", nargs=2, type=Path, metavar=("SET", "MODEL"), help="also compare on these")
    arguments = parser.parse_args()
    if not torch.cuda.is_available():
        sys.exit("This check needs a CUDA GPU.")
    print(f"{torch.cuda.get_device_name()}, {torch.get_num_threads()} threads, torch {torch.__version__}")
    if arguments.real:
        print(f"{arguments.real[0].name} against the CPU. Target: within 1e-04.")
        agreement(read_dataset(arguments.real[0]), read_model_file(arguments.real[1]))
    with tempfile.TemporaryDirectory() as folder:
        table = make_jpegs(Path(folder), arguments.images).table
        for architecture, fewer in ((SWIN_B, 4), (RESNET_50, 2)):
            spec = ModelSpec(architecture=architecture, seed=0, input=Input(size=224))
            print(f"{architecture} against the CPU")
            agreement(Manifest(table[: BATCH // 4]), spec)
            files_to_table(Manifest(table), spec, half=True)
            files_to_table(Manifest(table[: len(table) // fewer]), spec, half=False)
        images = Manifest(table[: len(table) // 5])
        print(f"One epoch of {SWIN_B}, from {len(images):,} files to stored weights")
        race_ours(
            len(images), 1, partial(one_epoch, images), {"resident batches": resident_steps(len(images))}
        )


if __name__ == "__main__":
    main()
