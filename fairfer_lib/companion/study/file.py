"""The study file, and the parameters that alter it."""

from pathlib import Path
from typing import Annotated, Any, Literal, Self

import yaml
from pydantic import Field, PositiveFloat, PositiveInt, field_validator, model_validator

from fairfer_lib._utils.errors import InputError
from fairfer_lib._utils.limits import MAX_SHUFFLES
from fairfer_lib._utils.settings import Settings, read_yaml
from fairfer_lib.companion import STUDIES
from fairfer_lib.companion.study.drawn_face import GROUPS
from fairfer_lib.core.inputs import Options
from fairfer_lib.data.labels import Grouping
from fairfer_lib.models.training.recipe import Recipe

TRAINED = "trained"
STAND_IN_SIZE = 48
Dial = Annotated[float, Field(ge=-1, le=1)]


class Parameters(Settings):
    """What every chapter takes."""

    study: str = "drawn"
    data: str = "data"
    model: str = ""
    backbone: str = ""
    overrides: str = ""
    rule: Literal["corrected", "paper"] = "corrected"
    alpha: Annotated[float, Field(gt=0, lt=1)] = 0.05
    n_permutations: Annotated[int, Field(ge=1, le=MAX_SHUFFLES)] = 10_000
    seed: Annotated[int, Field(ge=0, lt=2**31)] = 0
    comparison: str = ""
    perplexity: Annotated[float, Field(ge=2, le=500)] = 30

    @field_validator("*", mode="before")
    @classmethod
    def _not_a_switch(cls, value: Any) -> Any:
        if isinstance(value, bool):
            raise ValueError(f"{value} is neither a number nor a name")
        return value

    @property
    def options(self) -> Options:
        return Options(self.rule, self.alpha, self.n_permutations, self.seed)

    def shown(self) -> dict[str, Any]:
        """The values for a public page: those in use, with paths cut to their last part."""
        values = self.model_dump() | {
            name: Path(getattr(self, name)).name for name in ("study", "data", "model")
        }
        return {name: value for name, value in values.items() if value != ""}


class SetSource(Settings):
    """Images on disk (``path``, with the reader's options), a table of ``embeddings``, or ``drawn`` faces.

    Of images on disk, ``only`` keeps those that a file lists by checksum. ``first`` then keeps that many, in
    all or ``per`` expression or subject. An image with no subject is a subject of its own.
    """

    path: str | None = None
    embeddings: str | None = None
    format: str | None = None
    split: str | None = None
    classes: list[str] | None = None
    labels: str | None = None
    exclude: str | None = None
    only: str | None = None
    first: PositiveInt | None = None
    per: Literal["expression", "subject"] | None = None
    drawn: Annotated[int, Field(ge=50, le=1_000_000)] | None = None
    shares: dict[str, list[PositiveFloat]] = Field(default_factory=dict)

    @model_validator(mode="after")
    def _one_origin(self) -> Self:
        if (self.path, self.embeddings, self.drawn).count(None) != 2:
            raise ValueError("give exactly one of 'path', 'embeddings' and 'drawn'")
        if self.embeddings and self.model_dump(exclude_defaults=True).keys() != {"embeddings"}:
            raise ValueError("'embeddings' takes no other key")
        if self.drawn and (self.only or self.first):
            raise ValueError("'only' and 'first' choose among images on disk")
        if self.per and not self.first:
            raise ValueError(f"'per' needs 'first': the number of images to keep for each {self.per}")
        for attribute, shares in self.shares.items():
            if self.path or len(shares) != len(GROUPS.get(attribute, ())):
                raise ValueError(f"'shares' takes one number per group of drawn faces: {GROUPS}")
        return self


class Dials(Settings):
    """How strongly expressions are tied to groups in the training set, the test set and the probes."""

    bias: Dial = 0
    test_mix: Dial = 0
    probe_mix: Dial = 0


class StudyTraining(Settings):
    data: SetSource
    recipe: Recipe


class Backbone(Settings):
    architecture: str
    family: str
    kind: Literal["cnn", "transformer"]
    learning_rate: PositiveFloat | None = None
    name: str = ""

    @property
    def label(self) -> str:
        return self.name or self.architecture


class Labeller(Settings):
    """A group model, and the probe that it learns from. It sees each face in grey at ``size``, if given.

    It labels the attributes that the test set lacks. With ``relabel``, it replaces the set's own groups too.
    """

    model: str
    probe: str
    size: PositiveInt | None = None
    relabel: bool = False


class ZeroShot(Settings):
    """A model file of a SigLIP or a CLIP, and the sets of prompts to audit it with."""

    model: str
    prompts: Annotated[list[dict[str, str]], Field(min_length=1)]


class StudyFile(Settings):
    version: Literal[1] = 1
    title: str = "A study"
    about: str = ""
    test: SetSource
    probes: Annotated[dict[str, SetSource], Field(min_length=1)]
    attributes: Annotated[dict[str, Grouping], Field(min_length=1)]
    expressions: list[str] | None = None
    predictions: dict[str, str] = Field(default_factory=dict)
    model: str | None = None
    probe_model: str | None = None
    expression_model: str | None = None
    labeller: Labeller | None = None
    zero_shot: ZeroShot | None = None
    training: StudyTraining | None = None
    second_model: Recipe | None = None
    attribute_classifier: Recipe | None = None
    imagenet: bool = False
    comparison: str = ""
    architectures: list[Backbone] = Field(default_factory=list)
    architecture_seeds: PositiveInt = 3
    training_seeds: PositiveInt = 1
    dials: Dials | None = None
    benchmark_pool: Annotated[int, Field(ge=280, le=1_000_000)] = 8400

    @model_validator(mode="after")
    def _is_complete(self) -> Self:
        stored = {source.embeddings is not None for source in self.sources().values()}
        if True in stored:
            recipes = self.training, self.attribute_classifier, self.second_model, self.architectures
            if False in stored or any(recipes) or self.model_files():
                raise ValueError("with embedding tables, give every set as one, and name no model or recipe")
        elif not self.training and (self.model is None or self.second_model or self.architectures):
            raise ValueError("without 'training', give a 'model', and no 'second_model' or 'architectures'")
        if {"test", "training"} & set(self.probes):
            raise ValueError("a probe cannot be named 'test' or 'training'")
        if self.labeller and self.labeller.probe not in self.probes:
            raise ValueError(f"the labeller learns from {self.labeller.probe!r}, which is not a probe")
        if self.dials and not all(source.drawn for source in self.sources().values()):
            raise ValueError("'dials' need every set to be drawn")
        return self

    def model_files(self) -> dict[str, str]:
        """The model files that it names, by their keys."""
        files = {
            "model": self.model,
            "probe_model": self.probe_model,
            "expression_model": self.expression_model,
            "labeller": self.labeller and self.labeller.model,
            "zero_shot": self.zero_shot and self.zero_shot.model,
        }
        return {key: name for key, name in files.items() if name}

    def sources(self) -> dict[str, SetSource]:
        return {
            "test": self.test,
            **self.probes,
            **({"training": self.training.data} if self.training else {}),
        }


def read_study_file(parameters: Parameters) -> StudyFile:
    """The named study, or the study file at that path, as the parameters alter it."""
    built_in = {path.stem: path for path in sorted(STUDIES.glob("*.yml"))}
    path = built_in.get(parameters.study, Path(parameters.study))
    if not path.is_file():
        raise InputError(f"study: {parameters.study!r} is not a file, nor one of {', '.join(built_in)}")
    values = read_yaml(path)
    while (base := values.pop("extends", None)) is not None:
        if str(base) not in built_in:
            raise InputError(f"{path.name}: 'extends' must be one of {', '.join(built_in)}, not {base!r}")
        values = read_yaml(built_in[base]) | {"title": path.stem, "about": ""} | values
    for override in filter(str.strip, parameters.overrides.split(";")):
        _override(values, override)
    if parameters.model:
        values["model"] = None if parameters.model == TRAINED else _locate(parameters.model)
    study = StudyFile.check(values, path.name)
    return _with_stand_in(study, parameters.backbone) if parameters.backbone else study


def _locate(model: str) -> str:
    """A model file named on the command line is looked for here first, and then under ``data``."""
    return str(Path(model).absolute()) if Path(model).exists() else model


def _override(values: dict[str, Any], override: str) -> None:
    name, equals, text = override.partition("=")
    *parents, key = name.strip().split(".")
    fault = InputError(f"overrides: write {override.strip()!r} as KEY=VALUE, like training.recipe.epochs=2")
    for parent in parents:
        # A copy, because YAML anchors let several keys share one mapping.
        inner = values.get(parent) or {}
        if not isinstance(inner, dict):
            raise fault
        values[parent] = dict(inner)
        values = values[parent]
    if not equals:
        raise fault
    try:
        values[key] = yaml.safe_load(text)
    except yaml.YAMLError:
        raise fault from None


def _with_stand_in(study: StudyFile, backbone: str) -> StudyFile:
    """The study with one small network, trained from scratch, in place of all the others."""
    if not study.training:
        raise InputError("backbone: this study has no 'training', so there is nothing to train it on")

    def swapped(recipe: Recipe | None) -> Recipe | None:
        if recipe is None:
            return None
        changes = {"architecture": backbone, "pretrained": False, "last_stages": None}
        small = recipe.input.model_copy(update={"size": STAND_IN_SIZE})
        return recipe.model_copy(update=changes | {"learning_rate": Recipe().learning_rate, "input": small})

    kind: Any = (
        "transformer" if any(part in backbone for part in ("vit", "swin", "deit", "former")) else "cnn"
    )
    return study.model_copy(
        update={
            "model": None,
            "imagenet": False,
            "training": study.training.model_copy(update={"recipe": swapped(study.training.recipe)}),
            "second_model": swapped(study.second_model),
            "attribute_classifier": swapped(study.attribute_classifier),
            "architectures": [Backbone(architecture=backbone, family=backbone, kind=kind)][
                : len(study.architectures)
            ],
        }
    )
