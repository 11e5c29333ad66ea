"""All that decides what training produces: the recipe, and the labelled images that it learns from."""

from dataclasses import dataclass
from typing import Annotated, Any, Literal, Self

import numpy as np
import pandas as pd
from pydantic import Field, NonNegativeFloat, NonNegativeInt, PositiveFloat, PositiveInt, model_validator

from fairfer_lib._utils.errors import InputError
from fairfer_lib._utils.files import fingerprint
from fairfer_lib._utils.limits import MAX_GROUPS
from fairfer_lib._utils.settings import Settings
from fairfer_lib._utils.wording import counted, some_of
from fairfer_lib.core.pictures import Picture, content_keys, pictures_in
from fairfer_lib.data.manifest import Manifest
from fairfer_lib.models.spec import Input, Seed


class Recipe(Settings):
    """How to train a timm architecture with AdamW, a short warm-up and a cosine decay.

    ``last_stages`` trains only that many of the last stages, and the head. The others stay as they start.
    ``augmentation`` scales random mirroring, rotation, zoom, shift and brightness; 0 turns them off.
    ``validation`` is the share of the images that is held out and scored after each epoch.
    """

    version: Literal[1] = 1
    architecture: str = "resnet18.a1_in1k"
    pretrained: bool = True
    last_stages: NonNegativeInt | None = None
    input: Input = Input()
    epochs: PositiveInt = 8
    batch_size: Annotated[int, Field(ge=4)] = 64
    learning_rate: PositiveFloat = 2e-3
    weight_decay: NonNegativeFloat = 0.05
    augmentation: Annotated[float, Field(ge=0, le=3)] = 1.0
    validation: Annotated[float, Field(ge=0, le=0.5)] = 0.1
    seed: Seed = 0

    @model_validator(mode="before")
    @classmethod
    def _frozen_stages_see_each_image_once(cls, given: Any) -> Any:
        """With ``last_stages``, augmentation is off unless it is asked for."""
        freezes = isinstance(given, dict) and given.get("last_stages") is not None
        return {"augmentation": 0} | given if freezes else given

    @model_validator(mode="after")
    def _frozen_stages_are_pretrained(self) -> Self:
        if self.last_stages is not None and not self.pretrained:
            raise ValueError("'last_stages' needs 'pretrained: true': little is learnt from random weights")
        return self


def training_split(manifest: Manifest) -> tuple[Manifest, list[str]]:
    """Of a set with several splits, the one that is there to learn from, with a note of the others."""
    splits = manifest.table.get("split", pd.Series())
    if splits.nunique(dropna=False) < 2:
        return manifest, []
    kept = splits.isin(["train"]) if splits.isin(["train"]).any() else splits.isna()
    others = some_of(sorted(splits[~kept].fillna("none").unique()))
    if not kept.any():
        raise InputError(
            f"none of the set's splits is train. Choose one to learn from with --split: {others}"
        )
    return manifest.select(kept), [f"Left out {counted((~kept).sum(), 'image')} of other splits: {others}."]


@dataclass(frozen=True, eq=False)
class Examples:
    """``labels`` index ``classes``. Images in one of ``clusters`` are all learnt from, or all held out."""

    target: str
    pictures: list[Picture]
    keys: list[str]
    classes: list[str]
    labels: np.ndarray
    clusters: np.ndarray
    unlabelled: int

    @classmethod
    def of(cls, manifest: Manifest, target: str) -> "Examples":
        columns = [name for name in ["expression", *manifest.attributes] if name in manifest.table]
        if target not in columns:
            raise InputError(
                f"there are no {target} labels to learn; there are: {', '.join(columns) or 'none'}"
            )
        table = manifest.table[manifest.table[target].notna()]
        labels, classes = pd.factorize(table[target].astype(str), sort=True)
        if not 2 <= len(classes) <= MAX_GROUPS:
            raise InputError(
                f"{target} has {len(classes)} different labels, and training needs 2 to {MAX_GROUPS}"
                + (". Put its values into bins" if len(classes) > MAX_GROUPS else "")
            )
        pictures = pictures_in(table)
        keys = content_keys(pictures)
        # Without a subject, copies of one file at least stay together.
        subjects = table["subject"].tolist() if "subject" in table else [None] * len(keys)
        names = [
            key if pd.isna(name) else f"subject {name}" for key, name in zip(keys, subjects, strict=True)
        ]
        clusters = np.unique(names, return_inverse=True)[1]
        order = np.lexsort((clusters, labels, np.array(keys)))
        return cls(
            target,
            [pictures[row] for row in order],
            [keys[row] for row in order],
            classes.tolist(),
            labels[order],
            clusters[order],
            len(manifest) - len(table),
        )

    def fingerprint(self) -> str:
        return fingerprint(
            self.target,
            self.keys,
            self.classes,
            self.labels.tolist(),
            self.clusters.tolist(),
            self.unlabelled,
        )

    def split(self, validation: float, seed: int) -> tuple[np.ndarray, np.ndarray]:
        """Training rows and validation rows: whole clusters, up to the share ``validation`` of the images."""
        sizes = np.bincount(self.clusters)
        shuffled = np.random.default_rng(seed).permutation(len(sizes))
        room, held_out = round(validation * len(self.clusters)), []
        for cluster in shuffled.tolist():
            if sizes[cluster] <= room:
                held_out.append(cluster)
                room -= sizes[cluster]
        held = np.isin(self.clusters, held_out)
        lost = [self.classes[label] for label in np.setdiff1d(self.labels, self.labels[~held])]
        if lost:
            raise InputError(
                f"every image of {', '.join(lost)} fell into the validation split: add images, "
                "or lower 'validation'"
            )
        return np.flatnonzero(~held), np.flatnonzero(held)
