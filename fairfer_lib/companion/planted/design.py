"""What is planted, in which faces and which encoders."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from itertools import combinations
from pathlib import Path

import numpy as np
import pandas as pd

from fairfer_lib._utils.errors import InputError
from fairfer_lib.companion.planted.networks import Networks, TunableNetwork
from fairfer_lib.companion.study.drawn import drawn_set
from fairfer_lib.companion.study.run import Study
from fairfer_lib.data.labels import Grouping, canonical_expression, harmonise, in_order
from fairfer_lib.data.readers import read_dataset
from fairfer_lib.models.spec import Input, ModelSpec, read_model_file

SKEWS = (-0.8, -0.4, 0.0, 0.4, 0.8)
DRAWN_SKEWS = (-1.0, -0.6, 0.0, 0.6, 1.0)
PROBE_FACES = 3000
# The probe faces of each group from which a weakened pseudo-labeller learns.
WEAKER = (100, 10, 1)
# A model-labelled test face is kept if the labeller gives its expression at least this probability.
SURE_ENOUGH = 0.6
RESNET, MINI, BIG, IMAGENET = "ResNet-18", "mini-Xception", "big Xception", "ImageNet ResNet-18"
MODEL_FILES = {RESNET: "fer2013_resnet18.yml", MINI: "mini_xception.yml", BIG: "big_xception.yml"}
NEEDED = {
    "lfw_smile": "lfw_smile",
    "fairface": "fairface",
    "mini-xception": MODEL_FILES[MINI],
    "big-xception": MODEL_FILES[BIG],
}
OPTIONAL = {
    "utkface": "bias planted by age and race, which needs UTKFace",
    MODEL_FILES[RESNET]: f"the {RESNET} trained on FER2013, and with it bias planted by age and race",
    "london": "unplanted models on london",
    "omi": "unplanted models on omi",
}
GROUPINGS = {
    "gender": Grouping(),
    "age": Grouping(bins=["0-19", "20-39", "40+"]),
    "race": Grouping(
        column=["ethnicity"],
        groups={
            "white": [],
            "black": [],
            "asian": ["east asian", "southeast asian", "east_asian"],
            "indian": [],
        },
        drop=["other", "latino_hispanic", "middle eastern", "west_asian", "east_asian/white"],
    ),
}
PAIRS = {"gender": ("female", "male"), "age": ("40+", "20-39"), "race": ("black", "white")}
HAPPY = {"lfw_smile": "smile", "utkface": "happiness", "london": "smiling", "omi": "happiness"}


@dataclass(frozen=True, eq=False)
class Scenario:
    """Test faces and a probe, which both have a ``group`` of one attribute.

    A bias is planted for ``expression`` between the two groups of ``pair``, and its gap is the first less the
    second. ``probe_labels`` has, for each model that is audited here, the class that another model gives to
    each probe face.
    """

    data: str
    attribute: str
    faces: pd.DataFrame
    probe: pd.DataFrame
    expression: str
    probe_labels: Mapping[str, np.ndarray]
    pair: tuple[str, str] | None = None

    @property
    def expressions(self) -> list[str]:
        return in_order(self.faces["expression"])

    @property
    def pairs(self) -> list[tuple[str, str]]:
        return [self.pair] if self.pair else list(combinations(in_order(self.faces["group"]), 2))

    def counted_as(self, classes: Iterable[str]) -> np.ndarray:
        """The expression of these faces that each of these classes stands for."""
        rest = [name for name in self.expressions if name != self.expression]
        same = {name: name for name in rest} | {"happiness": self.expression}
        return np.array([same.get(canonical_expression(name), rest[-1]) for name in classes])


@dataclass(frozen=True, eq=False)
class Design:
    """Each of ``planted`` gets a model for every encoder, layer, skew and split."""

    networks: Networks
    planted: list[Scenario]
    encoders: Mapping[str, TunableNetwork]
    pseudo_labeller: TunableNetwork
    splits: int
    skews: tuple[float, ...] = SKEWS
    layers: tuple[str, ...] = ("encoder", "head")
    unplanted: list[Scenario] = field(default_factory=list)
    published: Mapping[str, ModelSpec] = field(default_factory=dict)
    weaker: tuple[int, ...] = WEAKER
    seed: int = 0


def left_out(data: Path) -> list[str]:
    """The parts of the full experiment for which this folder lacks the inputs."""
    return [f"{part} (no {name})" for name, part in OPTIONAL.items() if not (data / name).exists()]


def real_design(data: Path, splits: int) -> Design:
    """As much of the experiment as the folder has inputs for."""
    if splits < 1:
        raise InputError(f"--splits must be 1 or more, not {splits}")
    if missing := [name for name, path in NEEDED.items() if not (data / path).exists()]:
        raise InputError(f"{data} lacks some inputs. Run: fairfer get {' '.join(missing)} --data {data}")
    models = {
        name: read_model_file(data / file) for name, file in MODEL_FILES.items() if (data / file).exists()
    }
    grey = Input(size=64, greyscale=True, mean=0.5, std=0.5)
    imagenet = ModelSpec(architecture="resnet18.a1_in1k", pretrained=True, classes=(), input=grey)
    encoders = {MINI: TunableNetwork(models[MINI]), IMAGENET: TunableNetwork(imagenet, 1, 60, costly=True)}
    if RESNET in models:
        encoders[RESNET] = TunableNetwork(models[RESNET], 1, 60, costly=True)
    sets = {name: _with_groups(data / name) for name in HAPPY if (data / name).exists()}
    probe = _with_groups(data / "fairface", split="valid")[:PROBE_FACES]
    networks = Networks([probe, *sets.values()])

    def scores(model: str, faces: pd.DataFrame) -> pd.DataFrame:
        classes = [canonical_expression(name) for name in models[model].classes or ()]
        return pd.DataFrame(
            networks.published(models[model], networks.numbers(faces)).scores, columns=classes
        )

    def cases(name: str, labellers: dict[str, str], *, plant: bool) -> Iterator[Scenario]:
        for attribute in sets[name].columns.intersection(list(GROUPINGS)):
            faces, known = _by(attribute, sets[name]), _by(attribute, probe)
            labels = {
                model: scores(other, known).idxmax(axis=1).to_numpy() for model, other in labellers.items()
            }
            yield Scenario(
                name, attribute, faces, known, HAPPY[name], labels, PAIRS[attribute] if plant else None
            )

    planted = list(cases("lfw_smile", dict.fromkeys(encoders, BIG), plant=True))
    if RESNET in models and "utkface" in sets:
        # Three models, three parts: one labels the test faces, one the probe, and the third is audited.
        sets["utkface"] = _model_labelled(sets["utkface"], scores(BIG, sets["utkface"]))
        planted += cases("utkface", {MINI: RESNET, RESNET: MINI}, plant=True)
    others = {name: MINI if name == BIG else BIG for name in models}
    unplanted = [case for name in sets if name != "utkface" for case in cases(name, others, plant=False)]
    pseudo_labeller = TunableNetwork(imagenet, 2, 400)
    return Design(networks, planted, encoders, pseudo_labeller, splits, unplanted=unplanted, published=models)


def drawn_design(study: Study) -> Design:
    """Happiness and ears on a pool of drawn faces, with the study's model, first probe and mix dials."""
    assert study.file.dials
    seed, name, opinion = study.options.seed, study.probes[0], study.second_opinion
    pool = drawn_set("planted", study.file.benchmark_pool, lean=study.file.dials.test_mix, seed=seed).table
    pool = pool.assign(expression=pool["expression"].where(pool["expression"] == "happiness", "other"))
    faces, probe = _by("ears", pool), _by("ears", study.images(name).table)
    labels = {"drawn": (opinion(name).table["prediction"] if opinion else probe["expression"]).to_numpy()}
    return Design(
        Networks([probe, faces]),
        [Scenario("drawn", "ears", faces, probe, "happiness", labels, ("round", "pointed"))],
        {"drawn": TunableNetwork(study.model)},
        TunableNetwork(study.model, 2, 300),
        splits=3,
        skews=DRAWN_SKEWS,
        layers=("encoder",),
        weaker=(),
        seed=seed,
    )


def _with_groups(folder: Path, split: str | None = None) -> pd.DataFrame:
    images = read_dataset(folder, split=split)
    for attribute, grouping in GROUPINGS.items():
        if {attribute, *grouping.column} & set(images.table):
            images = harmonise(images, attribute, grouping)
    return images.table


def _by(attribute: str, faces: pd.DataFrame) -> pd.DataFrame:
    """The faces that have a group of this attribute, with it in a column ``group``."""
    return faces.assign(group=faces[attribute]).dropna(subset="group").reset_index(drop=True)


def _model_labelled(faces: pd.DataFrame, scores: pd.DataFrame) -> pd.DataFrame:
    """The faces that a labeller with these scores is sure are happy, neutral or something else."""
    kinds = scores.columns.where(scores.columns.isin(["happiness", "neutral"]), "other")
    chances = np.exp(scores).T.groupby(kinds).sum().T
    return faces.assign(expression=chances.idxmax(axis=1))[chances.max(axis=1) >= SURE_ENOUGH]
