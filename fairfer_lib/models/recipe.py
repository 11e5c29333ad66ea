"""Recipes: everything, apart from the images, that decides what training produces."""

from typing import Annotated, Literal

from pydantic import Field, NonNegativeFloat, PositiveFloat, PositiveInt

from fairfer_lib._utils.settings import Settings
from fairfer_lib.models.spec import Input, Seed


class Recipe(Settings):
    """How to train a timm architecture with AdamW, a short warm-up and a cosine decay.

    ``augmentation`` scales random mirroring, rotation, zoom, shift and brightness; 0 turns them off.
    ``validation`` is the share of the images that is held out and scored after each epoch.
    """

    version: Literal[1] = 1
    architecture: str = "resnet18.a1_in1k"
    pretrained: bool = True
    input: Input = Input()
    epochs: PositiveInt = 8
    batch_size: Annotated[int, Field(ge=4)] = 64
    learning_rate: PositiveFloat = 2e-3
    weight_decay: NonNegativeFloat = 0.05
    augmentation: Annotated[float, Field(ge=0, le=3)] = 1.0
    validation: Annotated[float, Field(ge=0, le=0.5)] = 0.1
    seed: Seed = 0
