"""A recipe carried out: its network, its epochs, its augmentation, and going on after an interruption."""

import io
import math
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch.nn import functional
from tqdm import tqdm

from fairfer_lib._utils.errors import InputError
from fairfer_lib._utils.files import atomic_path
from fairfer_lib._utils.progress import progress as progress_bar
from fairfer_lib.core.devices import choose_device, has_bfloat16, use_fastest_layout, working_on
from fairfer_lib.core.feed import Feed, in_groups
from fairfer_lib.core.network import seeded
from fairfer_lib.core.preprocessing import Preprocessing
from fairfer_lib.core.trial import made_up_batch
from fairfer_lib.models.frozen import FrozenStages
from fairfer_lib.models.loaders import timm_models
from fairfer_lib.models.spec import ModelSpec
from fairfer_lib.models.stages import after, last_frozen_stage, up_to
from fairfer_lib.models.training.learner import Learner
from fairfer_lib.models.training.recipe import Examples, Recipe

MEMORY_BUDGET = 2 << 30  # Bytes of decoded pixels. Larger sets are read from their files in every epoch.
# The largest changes that augmentation makes at strength 1.
ROTATION, ZOOM, SHIFT, BRIGHTNESS = math.radians(12), 0.12, 0.06, 0.2


class TrainingRun:
    def __init__(self, examples: Examples, recipe: Recipe, device: str | None) -> None:
        self.examples, self.recipe = examples, recipe
        self.device = choose_device(device)
        self.learn_rows, self.held_rows = examples.split(recipe.validation, recipe.seed)
        self.labels = torch.tensor(examples.labels)

        own = timm_models.configuration(recipe.architecture)
        defaults = {
            "size": tuple(own["input_size"][1:]),
            "mean": tuple(own["mean"]),
            "std": tuple(own["std"]),
        }
        self.input = recipe.input.model_copy(
            update={name: value for name, value in defaults.items() if getattr(recipe.input, name) is None}
        )
        self.preprocessing = Preprocessing(self.input)
        self.feed = Feed(examples.pictures, self.preprocessing, self.device)
        self.pixels: torch.Tensor | None = None

        with seeded(recipe.seed), working_on(self.device):
            self.model = timm_models.create(
                recipe.architecture,
                self.input.shape,
                pretrained=recipe.pretrained,
                num_classes=len(examples.classes),
                in_chans=3,
            ).to(self.device)
            inputs = made_up_batch(self.preprocessing)[:2].to(self.device)
            self.layout = use_fastest_layout(self.model.eval(), inputs)
        self.parameter_count = sum(map(torch.numel, self.model.parameters()))
        self.frozen_up_to: str | None = None
        module = self.model
        if recipe.last_stages is not None:
            self.frozen_up_to = last_frozen_stage(self.model, recipe.last_stages)
            stage = self.model.get_submodule(self.frozen_up_to)
            # An augmented picture is never seen twice, so there is no use in storing its output.
            frozen = FrozenStages(up_to(self.model, stage), self.preprocessing, store=not recipe.augmentation)
            module = torch.nn.Sequential(frozen, after(self.model, stage))

        # Every class counts equally in the loss, and every image is still seen once in an epoch.
        counts = self.labels[self.learn_rows].bincount()
        with working_on(self.device):
            self.learner = Learner(
                module,
                self.device,
                learning_rate=recipe.learning_rate,
                weight_decay=recipe.weight_decay,
                batch_size=recipe.batch_size,
                prepare=self._network_input,
                class_weights=counts.sum() / (len(counts) * counts),
                precision=_precision(self.device, self.parameter_count),
            )
        self.history: list[dict[str, Any]] = []

    def run(self, progress_file: Path, progress: bool) -> None:
        """Train the epochs that ``progress_file`` does not hold yet."""
        if progress_file.exists():
            saved = torch.load(progress_file, map_location="cpu", weights_only=True)
            self.history = saved["history"]
            with working_on(self.device):
                self.learner.resume(saved)
        self._read_all()
        with (
            working_on(self.device),
            _repeatable_convolutions(),
            progress_bar(
                total=self.recipe.epochs * len(self.learn_rows),
                initial=len(self.history) * len(self.learn_rows),
                desc=f"Training {self.recipe.architecture} for {self.examples.target}",
                unit=" images",
                disable=not progress,
            ) as bar,
        ):
            for epoch in range(len(self.history), self.recipe.epochs):
                self.history.append({"epoch": epoch + 1, "loss": self._epoch(epoch, bar), **self._validate()})
                bar.set_postfix(loss=self.history[-1]["loss"], refresh=False)
                # Through memory, because torch's own writer hides a full disk behind an obscure error.
                state = io.BytesIO()
                torch.save(self.learner.state() | {"history": self.history}, state)
                with atomic_path(progress_file) as partial:
                    partial.write_bytes(state.getbuffer())

    def _read_all(self) -> None:
        """Find every damaged image before the first step, and keep the pixels if they fit in memory."""
        shape = (len(self.labels), 1 if self.input.greyscale else 3, *self.preprocessing.shape)
        if math.prod(shape) <= MEMORY_BUDGET:
            self.pixels = torch.empty(shape, dtype=torch.uint8)
        with working_on(self.device):
            for rows, pixels in self.feed.batches(in_groups(range(len(self.labels)), 256)):
                if self.pixels is not None:
                    self.pixels[rows] = pixels[:, :3]
        self.feed.refuse_faults()

    def _batches(self, groups: Sequence[Any]) -> Iterator[tuple[torch.Tensor, torch.Tensor]]:
        if self.pixels is not None:
            yield from ((self.pixels[rows], self.labels[rows]) for rows in groups)
            return
        for rows, pixels in self.feed.batches(groups):
            self.feed.refuse_faults()
            yield pixels, self.labels[rows]

    def _epoch(self, epoch: int, bar: tqdm) -> float:
        # Each epoch has random numbers of its own, so a resumed run draws what an unbroken one would.
        random = np.random.default_rng([self.recipe.seed, epoch])
        # Batches of nearly equal size: batch norm cannot learn from a last batch of one image.
        steps = math.ceil(len(self.learn_rows) / self.recipe.batch_size)
        groups = np.array_split(random.permutation(self.learn_rows), steps)
        total = torch.zeros((), device=self.device)
        with seeded(int(random.integers(2**32)), self.device):
            for step, (pixels, labels) in enumerate(self._batches(groups)):
                done = (epoch + (step + 0.5) / steps) / self.recipe.epochs
                total += self.learner.step(pixels, labels, done)
                bar.update(len(labels))
        if not total.isfinite():
            raise InputError(f"the loss is not finite in epoch {epoch + 1}: lower 'learning_rate'")
        return total.item() / steps

    def _network_input(self, pixels: torch.Tensor) -> torch.Tensor:
        pixels = augment(pixels[:, :3], self.recipe.augmentation if self.learner.module.training else 0)
        return self.preprocessing.normalise(pixels, self.layout)

    def _validate(self) -> dict[str, float]:
        if not len(self.held_rows):
            return {}
        batches = self._batches(in_groups(self.held_rows.tolist(), self.recipe.batch_size))
        predicted = torch.cat([self.learner.predict(pixels) for pixels, _ in batches]).cpu().numpy()
        labels = self.examples.labels[self.held_rows]
        correct = predicted == labels
        return {
            "validation_accuracy": float(correct.mean()),
            "validation_balanced_accuracy": float(
                np.mean([correct[labels == one].mean() for one in set(labels)])
            ),
        }

    def weights(self) -> dict[str, torch.Tensor]:
        return {name: tensor.cpu().contiguous().clone() for name, tensor in self.model.state_dict().items()}

    def spec(self, checkpoint: Path) -> ModelSpec:
        return ModelSpec(
            architecture=self.recipe.architecture,
            checkpoint=checkpoint,
            classes=tuple(self.examples.classes),
            target=self.examples.target,
            input=self.input,
        )

    def record(self) -> dict[str, Any]:
        notes = [
            f"Trained on {len(self.learn_rows):,} images, with {len(self.held_rows):,} more for validation."
        ]
        if self.frozen_up_to:
            notes.append(f"Only the layers after {self.frozen_up_to} were trained.")
        if self.examples.unlabelled:
            notes.append(
                f"Images left out for having no {self.examples.target} label: {self.examples.unlabelled:,}."
            )
        return {
            "recipe": self.recipe.model_dump(mode="json"),
            "parameters": self.parameter_count,
            "frozen_up_to": self.frozen_up_to,
            "history": self.history,
            "notes": notes,
        }


def augment(pixels: torch.Tensor, strength: float) -> torch.Tensor:
    """Mirror, rotate, zoom, shift and brighten each image of an (n, channels, height, width) batch.

    Hue is left alone, since colour may be the label.
    """
    if strength == 0:
        return pixels
    height, width = pixels.shape[2:]
    mirror, angle, zoom, x, y, gain = strength * (2 * torch.rand(6, len(pixels), device=pixels.device) - 1)
    mirror = torch.where(mirror < 0, -1, 1)
    cos, sin = torch.exp(ZOOM * zoom) * torch.stack([(ROTATION * angle).cos(), (ROTATION * angle).sin()])
    # The grid runs from -1 to 1 along both sides, whatever their lengths.
    aspect = height / width
    matrices = torch.stack(
        [mirror * cos, -sin * aspect, 2 * SHIFT * x, mirror * sin / aspect, cos, 2 * SHIFT * y], dim=1
    )
    grid = functional.affine_grid(matrices.view(-1, 2, 3), list(pixels.shape), align_corners=False)
    moved = functional.grid_sample(pixels.float(), grid, padding_mode="reflection", align_corners=False)
    # No clipping at white, which would change the ratios between channels.
    return moved * torch.exp(BRIGHTNESS * gain).view(-1, 1, 1, 1)


@contextmanager
def _repeatable_convolutions() -> Iterator[None]:
    # Not by cudnn.flags(), which raises once a program has used PyTorch's newer precision settings.
    cudnn = torch.backends.cudnn
    before = cudnn.deterministic, cudnn.benchmark
    cudnn.deterministic, cudnn.benchmark = True, False
    try:
        yield
    finally:
        cudnn.deterministic, cudnn.benchmark = before


def _precision(device: torch.device, parameter_count: int) -> torch.dtype | None:
    """The type for mixed precision, or None where it would not be faster."""
    if device.type == "cuda":
        return torch.bfloat16 if has_bfloat16(device) else torch.float16
    # In a tiny network, converting to bfloat16 costs as much as the faster products save.
    if has_bfloat16(device) and parameter_count > 5e6:
        return torch.bfloat16
    return None
