"""Measure the GPU paths against their targets, on JPEGs made here. Exits with 1 if one is missed."""

import argparse
import sys
import tempfile
import time
import warnings
from pathlib import Path
from unittest.mock import patch

import numpy as np
import timm
import torch
from embedding import embed_uncached, empty_cache, make_jpegs, seconds
from PIL import Image
from torchvision import transforms

from fairfer_lib import dia
from fairfer_lib.data.manifest import Manifest
from fairfer_lib.data.readers import read_dataset
from fairfer_lib.models import inference
from fairfer_lib.models.embed import embed
from fairfer_lib.models.recipe import Recipe
from fairfer_lib.models.spec import Input, ModelSpec, read_model_file
from fairfer_lib.models.train import trained

SWIN_B, RESNET_50 = "swin_base_patch4_window7_224", "resnet50"


class Files(torch.utils.data.Dataset):
    """The usual way to feed a model: Pillow and torchvision's transforms, in worker processes."""

    def __init__(self, paths: list[str]) -> None:
        self.paths = paths
        steps = [transforms.Resize((224, 224)), transforms.ToTensor(), transforms.Normalize(0.5, 0.5)]
        self.transform = transforms.Compose(steps)

    def __len__(self) -> int:
        return len(self.paths)

    def __getitem__(self, row: int) -> torch.Tensor:
        return self.transform(Image.open(self.paths[row]).convert("RGB"))


@torch.inference_mode()
def ceiling(architecture: str, device: str, batch_size: int, batches: int) -> float:
    """Images a second in half precision, uncompiled, from tensors that are already on the device."""
    model = (
        timm.create_model(architecture, num_classes=0).eval().to(device, memory_format=torch.channels_last)
    )
    batch = torch.randn(batch_size, 3, 224, 224, device=device).contiguous(memory_format=torch.channels_last)
    with torch.autocast(device, torch.float16, enabled=device == "cuda"):
        model(batch).cpu()  # Copying a result back waits for the device.
        return batch_size * batches / seconds(lambda: [model(batch) for _ in range(batches)][-1].cpu())


@torch.inference_mode()
def plain_loader(architecture: str, device: str, batch_size: int, paths: list[str]) -> float:
    """Images a second through a DataLoader in full precision."""
    model = timm.create_model(architecture, num_classes=0).eval().to(device)
    workers = min(14, torch.get_num_threads())
    loader = torch.utils.data.DataLoader(Files(paths), batch_size, num_workers=workers)
    return len(paths) / seconds(lambda: [model(batch.to(device)).cpu() for batch in loader])


def estimates(embeddings: np.ndarray) -> np.ndarray:
    """DiA, with the first half as the test set and the second as the probe, under arbitrary labels."""
    test, probe = np.array_split(embeddings, 2)
    table = dia(test, np.arange(len(test)) % 2, probe, np.arange(len(probe)) % 2, n_permutations=100)
    return table.sort_values("expression")["estimate"].to_numpy()


def compiled_embeddings(images: Manifest, spec: ModelSpec, device: str) -> np.ndarray:
    """Compile although the job is too short to repay it, and stop if that fails."""
    with patch.object(inference, "COMPILE_SECONDS", 0), warnings.catch_warnings():
        warnings.filterwarnings("error", "compiling failed")
        return embed_uncached(
            images, spec, device=device, fast_gpu=True, batch_size=max(len(images) // 16, 1)
        )


def learnt_accuracy(images: Manifest, device: str, fast_gpu: bool) -> float:
    """Train a model to tell whether an image is more red than blue, and score it on those images."""
    means = np.array([np.mean(Image.open(path), axis=(0, 1)) for path in images.table["path"]])
    labelled = Manifest(images.table.assign(hue=np.where(means[:, 0] > means[:, 2], "red", "blue")))
    recipe = Recipe(pretrained=False, input=Input(size=32), batch_size=32, validation=0)
    with empty_cache():
        model = trained(labelled, recipe, target="hue", progress=False, device=device, fast_gpu=fast_gpu)
        table = embed(labelled, model, device=device, progress=False).table
    return (table["prediction"] == table["hue"]).mean()


def resident_steps(device: str, batch_size: int, steps: int) -> float:
    """Images a second for Swin-B's training step in mixed precision, on a batch that is on the device."""
    model = timm.create_model(SWIN_B, num_classes=2).to(device, memory_format=torch.channels_last)
    optimiser = torch.optim.AdamW(model.parameters(), fused=True)
    batch = torch.randn(batch_size, 3, 224, 224, device=device).contiguous(memory_format=torch.channels_last)

    def step() -> torch.Tensor:
        optimiser.zero_grad()
        with torch.autocast(device, torch.bfloat16, enabled=device == "cuda"):
            loss = model(batch).logsumexp(1).mean()
        loss.backward()
        optimiser.step()
        return loss.detach()

    step().item()
    return batch_size * steps / seconds(lambda: [step() for _ in range(steps)][-1].item())


def training_rate(images: Manifest, device: str, batch_size: int) -> float:
    """Images a second for one epoch of Swin-B, from files to stored weights."""
    labelled = Manifest(images.table.assign(side=np.resize(["left", "right"], len(images))))
    recipe = Recipe(architecture=SWIN_B, pretrained=False, input=Input(size=224), epochs=1, validation=0)
    recipe = recipe.model_copy(update={"batch_size": batch_size})
    options = {"target": "side", "progress": False, "device": device, "fast_gpu": True}
    with empty_cache():
        return len(images) / seconds(lambda: trained(labelled, recipe, **options))


def agreement(faces: Path, model: Path, device: str) -> tuple[float, float]:
    """On real faces: the lowest cosine to the CPU's embeddings, and the share of equal predictions."""
    images, spec = read_dataset(faces), read_model_file(model)
    with empty_cache():
        fast = embed(images, spec, device=device, fast_gpu=True)
    with empty_cache():
        exact = embed(images, spec, device="cpu")
    cosines = torch.cosine_similarity(torch.tensor(fast.embeddings), torch.tensor(exact.embeddings))
    return cosines.min().item(), (fast.table["prediction"] == exact.table["prediction"]).mean()


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--images", type=int, default=100_000)
    parser.add_argument(
        "--pretrained", action="store_true", help="download weights: a harder test of precision"
    )
    parser.add_argument("--device", default="cuda", choices=["cuda", "cpu"], help="cpu only tries the script")
    parser.add_argument("--real", nargs=2, type=Path, metavar=("SET", "MODEL"), help="also compare on these")
    arguments = parser.parse_args()
    device, count = arguments.device, arguments.images
    if device == "cuda" and not torch.cuda.is_available():
        sys.exit("This check needs a CUDA GPU.")
    print(torch.cuda.get_device_name() if device == "cuda" else "CPU", f"with torch {torch.__version__}")
    batch_size, met = min(256, count), []

    def report(text: str, success: bool) -> None:
        met.append(success)
        print(f"  {text}: {'met' if success else 'MISSED'}")

    with tempfile.TemporaryDirectory() as folder:
        images = make_jpegs(Path(folder), count)
        sample = Manifest(images.table[:512])
        for architecture in (SWIN_B, RESNET_50):
            spec = ModelSpec(architecture=architecture, seed=0, input=Input(size=224))
            spec = spec.imagenet() if arguments.pretrained else spec
            exact = embed_uncached(sample, spec, device="cpu")
            started = time.perf_counter()
            fast = embed_uncached(images, spec, device=device, fast_gpu=True)
            rate = count / (time.perf_counter() - started)
            print(f"{architecture}: files to table, {rate:,.0f} images/s")

            if architecture == SWIN_B:
                peer = ceiling(architecture, device, batch_size, min(40, count // batch_size))
                report(f"{rate / peer:.0%} of the ceiling of {peer:,.0f} (target 90%)", rate >= 0.9 * peer)
            else:
                peer = plain_loader(architecture, device, batch_size, images.table["path"][:30_000].tolist())
                report(
                    f"{rate / peer:.1f} times a plain DataLoader's {peer:,.0f} (target 6)", rate >= 6 * peer
                )

            paths = {
                "fast": fast[: len(sample)],
                "compiled": compiled_embeddings(sample, spec, device),
                "default": embed_uncached(sample, spec, device=device, fast_gpu=False),
            }
            for name, found in paths.items():
                cosine = torch.cosine_similarity(torch.tensor(found), torch.tensor(exact)).min().item()
                report(f"{name}: lowest cosine to the CPU's {cosine:.5f} (target 0.999)", cosine >= 0.999)
                change = np.abs(estimates(found) - estimates(exact)).max()
                report(f"{name}: largest change in DiA {change:.6f} (target 0.001)", change <= 0.001)

        print("Training")
        for name, fast_gpu in (("default", False), ("fast", True)):
            accuracy = learnt_accuracy(sample, device, fast_gpu)
            report(f"{name}: {accuracy:.0%} on a task where chance is 50% (target 75%)", accuracy >= 0.75)
        step_size = min(64, max(count // 4, 1))
        rate = training_rate(images, device, step_size)
        peer = resident_steps(device, step_size, min(40, count // step_size))
        report(
            f"Swin-B at {rate / peer:.0%} of a resident step's {peer:,.0f} (target 80%)", rate >= 0.8 * peer
        )
    if arguments.real:
        cosine, same = agreement(*arguments.real, device)
        report(f"real faces: lowest cosine {cosine:.5f}, {same:.2%} equal predictions", cosine >= 0.999)
    return 0 if all(met) else 1


if __name__ == "__main__":
    sys.exit(main())
