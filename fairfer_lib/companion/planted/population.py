"""The models of a design, one at a time, each with what it makes of its test faces and of the probe."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property, lru_cache
from itertools import product
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import log_softmax
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from fairfer_lib.companion.planted.design import Design, Scenario
from fairfer_lib.companion.planted.networks import Outputs

BATCH = 32
HEAD_STEPS, HEAD_PENALTY = 100, 100
NOWHERE = "nowhere"


@dataclass(frozen=True, eq=False)
class Model:
    """``faces`` are the case's faces that it is tested on. ``classes`` gives each score's expression."""

    about: dict[str, Any]
    case: Scenario
    faces: pd.DataFrame
    test: Outputs
    probe: Outputs
    classes: np.ndarray
    seed: int

    @cached_property
    def predictions(self) -> np.ndarray:
        return self.classes[self.test.scores.argmax(axis=1)]


def held_out(faces: pd.DataFrame, rng: np.random.Generator) -> np.ndarray:
    """Which images belong to a random half of the subjects."""
    subjects = pd.factorize(faces.get("subject", faces.index))[0]
    return rng.permutation(subjects.max() + 1)[subjects] % 2 == 1


def draws(cells: Any, leans: Any, steps: int, rng: np.random.Generator) -> np.ndarray:
    """Rows to train on, a batch for each step. Every cell is drawn alike, times one plus its rows' lean."""
    codes = pd.factorize(cells)[0]
    chances = (1 + leans) / np.bincount(codes)[codes]
    return rng.choice(len(codes), (steps, BATCH), p=chances / chances.sum())


def skewed_draws(
    faces: pd.DataFrame, case: Scenario, skew: float, steps: int, rng: np.random.Generator
) -> np.ndarray:
    """The pair's first group shows the expression 1 + skew times as often as is even, and each other
    expression 1 - skew times. The second group is the other way round, and any others stay even."""
    first, second = ((faces["group"] == name).to_numpy(float) for name in case.pairs[0])
    leans = skew * (first - second) * np.where(faces["expression"] == case.expression, 1, -1)
    return draws(faces.groupby(["expression", "group"]).ngroup(), leans, steps, rng)


def linear_head(embeddings: np.ndarray, rows: np.ndarray, targets: np.ndarray) -> np.ndarray:
    """Every face's scores, from a logistic regression on these rows, each as often as it was drawn."""
    rows, first, times = np.unique(rows, return_index=True, return_counts=True)
    head = make_pipeline(StandardScaler(), LogisticRegression(max_iter=1000))
    head.fit(embeddings[rows], targets.ravel()[first], logisticregression__sample_weight=times / HEAD_PENALTY)
    scores = head.decision_function(embeddings)
    return log_softmax(scores if scores.ndim > 1 else np.column_stack([0 * scores, scores]), axis=1)


def planted(design: Design) -> list[tuple[Scenario, dict[str, Any]]]:
    """What is to be trained, with whole splits first, so that a run with more begins with one of fewer."""
    return [
        (case, {"encoder": encoder, "planted in": layer, "skew": skew, "split": split})
        for split, case in product(range(design.splits), design.planted)
        for encoder, layer, skew in product(case.probe_labels, design.layers, design.skews)
        if not (split and layer == "encoder" and design.encoders[encoder].costly)
    ]


def train(design: Design, case: Scenario, about: dict[str, Any]) -> Model:
    """Plant a bias with this model's own half of the subjects, and keep the others for the test."""
    about = {"data": case.data, "attribute": case.attribute} | about
    rng = np.random.default_rng([design.seed, *str(list(about.values())).encode()])
    encoder, networks, seed = design.encoders[about["encoder"]], design.networks, int(rng.integers(2**31))
    tested, in_head = held_out(case.faces, rng), about["planted in"] == "head"
    faces, probe = networks.numbers(case.faces), networks.numbers(case.probe)
    steps = HEAD_STEPS if in_head else encoder.steps
    rows = np.flatnonzero(~tested)[skewed_draws(case.faces[~tested], case, about["skew"], steps, rng)]
    targets = pd.Index(case.expressions).get_indexer(case.faces["expression"])[rows]
    if in_head:
        embeddings = networks.published(encoder.spec, np.r_[faces, probe]).embeddings
        outputs = Outputs(embeddings, linear_head(embeddings, rows, targets))
        outputs = outputs.at(np.r_[tested, np.ones(len(probe), bool)])
    else:
        outputs = networks.fine_tuned(encoder, faces[rows], targets, np.r_[faces[tested], probe], seed)
    test, rest = outputs.at(slice(tested.sum())), outputs.at(slice(tested.sum(), None))
    return Model(about, case, case.faces[tested], test, rest, np.array(case.expressions), seed)


def unplanted(design: Design) -> Iterator[Model]:
    """The published models as they are, on all the faces."""
    for case, (name, spec) in product(design.unplanted, design.published.items()):
        about = {"data": case.data, "attribute": case.attribute, "encoder": name, "planted in": NOWHERE}
        test, probe = (
            design.networks.published(spec, design.networks.numbers(each))
            for each in (case.faces, case.probe)
        )
        classes = case.counted_as(spec.classes or ())
        yield Model({**about, "skew": 0.0, "split": 0}, case, case.faces, test, probe, classes, design.seed)


@lru_cache(16)
def pseudo_labels(design: Design, case: Scenario) -> np.ndarray:
    """A group for each of the case's faces, from a second network that is fine-tuned on the probe.

    One network learns every combination of the attributes, and its chances are summed for each group.
    """
    networks, encoder = design.networks, design.pseudo_labeller
    probe = design.planted[0].probe
    attributes = sorted({each.attribute for each in design.planted + design.unplanted})
    kinds = probe.groupby(attributes, dropna=False)
    rows = np.random.default_rng(design.seed).integers(len(probe), size=(encoder.steps, BATCH))
    everyone, targets = np.arange(len(networks.pictures)), kinds.ngroup().to_numpy()[rows]
    scores = networks.fine_tuned(
        encoder, networks.numbers(probe)[rows], targets, everyone, design.seed
    ).scores
    chances = pd.DataFrame(np.exp(scores[networks.numbers(case.faces)]).T, kinds.size().index)
    # Divided by each group's size, so that a small group is not simply never guessed.
    return (
        (chances.groupby(case.attribute).sum().T / probe[case.attribute].value_counts())
        .idxmax(axis=1)
        .to_numpy()
    )


def weak_pseudo_labels(design: Design, model: Model, per_group: int) -> np.ndarray:
    """The same, with the second network frozen and its head fitted on a few probe faces of each group."""
    taught = model.case.probe.groupby("group").sample(per_group, replace=True, random_state=model.seed)
    numbers = np.concatenate([design.networks.numbers(each) for each in (taught, model.faces)])
    embeddings = design.networks.published(design.pseudo_labeller.spec, numbers).embeddings
    targets, groups = pd.factorize(taught["group"])
    return groups.to_numpy()[
        linear_head(embeddings, np.arange(len(taught)), targets)[len(taught) :].argmax(1)
    ]
