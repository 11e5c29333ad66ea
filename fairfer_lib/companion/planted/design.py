"""A study's models and faces, as the benchmark's families."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import combinations

import numpy as np
import pandas as pd
from sklearn.linear_model import Ridge
from sklearn.preprocessing import StandardScaler

from fairfer_lib._utils.errors import InputError
from fairfer_lib._utils.files import atomic_path, cache_root, file_fingerprint, fingerprint
from fairfer_lib.audit.stats.guesses import RIDGE, guess_groups
from fairfer_lib.companion.planted.family import Family, Head
from fairfer_lib.companion.study.drawn import drawn_set
from fairfer_lib.companion.study.run import Study
from fairfer_lib.core.pictures import content_keys, pictures_in
from fairfer_lib.data.labels import canonical_expression, in_order, map_classes
from fairfer_lib.data.manifest import Manifest
from fairfer_lib.models.cache.embed import embed, half_precision_asked
from fairfer_lib.models.spec import ModelSpec

VERSION = 4
HAPPY = "happiness"
PAIRS = {
    "gender": ("female", "male"),
    "race": ("black", "white"),
    "age": ("40+", "20-39"),
    "ears": ("round", "pointed"),
}
SKEW, BATCH = 0.9, 32
# The networks of drawn faces are tiny, and learn more slowly than pretrained ones.
STEPS, DRAWN_STEPS = 40, 100
# A network that was trained whole has this many stages trained again.
LAST_STAGES = 2
Pair = tuple[str, str]


@dataclass(frozen=True, eq=False)
class Setting:
    """The faces that are audited, with the study that gives their probe, their rivals and their labellers.

    The study's first probe is the audits', and its last supplies the faces that a bias is learnt from.
    A single probe is cut in two.
    """

    study: Study
    population: Manifest
    steps: int = STEPS

    def probe(self, which: int) -> Manifest:
        """The first or the last, with its model-labelled expressions."""
        study, name = self.study, self.study.probes[which]
        if not study.second_opinion:
            raise InputError("the benchmark needs the study's 'probe_model' or 'second_model'")
        faces, shown = study.images(name), study.second_opinion(name).table["prediction"]
        faces = replace(faces, table=faces.table.assign(shows=(shown == HAPPY).to_numpy(bool)))
        return faces if len(study.probes) > 1 else faces.select(np.arange(len(faces))[which % 2 :: 2])

    def family(self, name: str, model: ModelSpec, attribute: str, pair: Pair) -> Family:
        """The model as it is, with nothing to steer it by."""
        from fairfer_lib.models.training.variants import last_layer

        faces, probe = (_of_pair(each, attribute, pair) for each in (self.population, self.probe(0)))
        expression = map_classes([HAPPY], _happy_only(self.study.file.predictions))[HAPPY]
        counts = np.array([canonical_expression(each) == HAPPY for each in model.classes or ()])
        guessed = self._rivals[attribute][faces.table["path"]].to_numpy(object)
        return Family(
            self.study.file.title,
            attribute,
            " less ".join(pair),
            name,
            *Head(*last_layer(model), counts),
            embeddings=embed(faces, model).embeddings,
            shows=(faces.table["expression"] == expression).to_numpy(bool),
            in_a=faces.table["in_a"].to_numpy(),
            pseudo_labels=1 * (guessed == pair[0]) - (guessed == pair[1]),
            strong_guesses=self._strong_guesses(faces, probe),
            probe_embeddings=embed(probe, model).embeddings,
            probe_shows=probe.table["shows"].to_numpy(),
            probe_in_a=probe.table["in_a"].to_numpy(),
            **dict.fromkeys(("cue", "shifts", "probe_shifts"), np.empty(0)),
        )

    def planted(self, models: Mapping[str, ModelSpec]) -> Iterator[Family]:
        """A family for each model, and each attribute that has a pair."""
        for name, model in models.items():
            for attribute in self._attributes:
                pair = PAIRS[attribute]
                family = self.family(name, model, attribute, pair)
                sets = (self.probe(-1), self.population, self.probe(0))
                taught, *moved = (_of_pair(each, attribute, pair) for each in sets)
                shifts = _shifts(model, family.head, taught, moved, self.steps, self.study.options.seed)
                cue = _cue(embed(taught, model).embeddings, taught.table, family.head)
                yield replace(family, cue=cue, shifts=shifts[0], probe_shifts=shifts[1])

    def unplanted(self, models: Mapping[str, ModelSpec]) -> Iterator[Family]:
        """Each model as it is, for every pair of groups, on happy faces and on the others."""
        for name, model in models.items():
            for attribute in self._attributes:
                for pair in combinations(in_order(self.population.table[attribute]), 2):
                    yield (family := self.family(name, model, attribute, pair))
                    yield family.for_other_faces()

    @property
    def _attributes(self) -> list[str]:
        return [name for name in self.study.attributes if name in PAIRS]

    @cached_property
    def _rivals(self) -> dict[str, pd.Series]:
        """For each attribute, each face's pseudo-label by its path."""
        study = self.study
        if not (recipe := study.file.attribute_classifier):
            raise InputError("the benchmark needs the study's 'attribute_classifier'")
        classifiers = {name: study.train(recipe, study.probes[0], name) for name in self._attributes}
        tables = {name: embed(self.population, each).table for name, each in classifiers.items()}
        return {name: table.set_index("path")["prediction"] for name, table in tables.items()}

    def _strong_guesses(self, faces: Manifest, probe: Manifest) -> np.ndarray:
        """From the labeller's network, which here sees the faces as they are."""
        if not (labeller := self.study.file.labeller):
            return np.empty(0)
        test, known = (embed(each, self.study.spec(labeller.model)).embeddings for each in (faces, probe))
        return guess_groups(test, known, np.where(probe.table["in_a"], "A", "B"))["A"].to_numpy()


def drawn_families(study: Study) -> list[Family]:
    """Happiness and ears, on a population of drawn faces, for each of the study's training seeds."""
    file, seed = study.file, study.options.seed
    assert file.dials and file.training
    faces = drawn_set("planted", file.benchmark_pool, lean=file.dials.test_mix, seed=seed)
    recipe = file.training.recipe
    # From the last, since a chapter that runs beside this one is training the first.
    repeats = reversed(range(file.training_seeds))
    models = {f"seed {seed + each}": study.train(recipe, offset=each) for each in repeats}
    return list(Setting(study, faces, DRAWN_STEPS).planted(models))


def _happy_only(predictions: Mapping[str, str]) -> dict[str, str]:
    return {name: to for name, to in predictions.items() if canonical_expression(name) == HAPPY}


def _of_pair(faces: Manifest, attribute: str, pair: Pair) -> Manifest:
    faces = faces.select(faces.table[attribute].isin(pair))
    return replace(faces, table=faces.table.assign(in_a=(faces.table[attribute] == pair[0]).to_numpy(bool)))


def _cue(embeddings: np.ndarray, taught: pd.DataFrame, head: Head) -> np.ndarray:
    """A ridge direction from B to A, scaled to the spread of the head's own margin.

    It predicts the group less its mean in the face's expression, so that it is no cue to the expression.
    """
    in_a, scaler = taught["in_a"].astype(float), StandardScaler().fit(embeddings)
    surprise = in_a - in_a.groupby(taught["shows"]).transform("mean")
    direction = Ridge(RIDGE * len(in_a)).fit(scaler.transform(embeddings), surprise).coef_ / scaler.scale_
    scores, likeness = head.scores(embeddings), embeddings @ direction
    margin = scores[:, head.counts].max(axis=1) - scores[:, ~head.counts].max(axis=1)
    return np.append(direction, -likeness.mean()) * margin.std() / likeness.std()


def skewed_draws(
    shows: np.ndarray, in_a: np.ndarray, skew: float, steps: int, rng: np.random.Generator
) -> np.ndarray:
    """A batch of rows for each step.

    Each of the four cells is drawn alike, times 1 + skew for A's faces with the expression and B's without,
    and times 1 - skew for the other two.
    """
    cells = 2 * shows + in_a
    chances = np.where(shows == in_a, 1 + skew, 1 - skew) / np.bincount(cells)[cells]
    return rng.choice(len(cells), (steps, BATCH), p=chances / chances.sum())


def _shifts(
    model: ModelSpec, head: Head, taught: Manifest, moved: list[Manifest], steps: int, seed: int
) -> list[np.ndarray]:
    """Half the difference between two encoders that were trained on with opposite skews, under one head."""
    assert model.checkpoint
    shows, in_a = taught.table["shows"].to_numpy(), taught.table["in_a"].to_numpy()
    draws = [skewed_draws(shows, in_a, skew, steps, np.random.default_rng(seed)) for skew in (SKEW, -SKEW)]
    examples, wanted = (
        pictures_in(taught.table),
        [each for faces in moved for each in pictures_in(faces.table)],
    )
    faces = content_keys(examples), content_keys(wanted)
    training = shows.tolist(), np.array(draws).tolist(), seed, LAST_STAGES, half_precision_asked()
    key = fingerprint(file_fingerprint(model.checkpoint), faces, *training)
    path = cache_root() / "planted" / f"v{VERSION}" / f"{key}.npy"
    if not path.exists():
        from fairfer_lib.models.training.variants import Variants

        variants = Variants(model, examples, wanted, head.counts, LAST_STAGES)
        towards_a, towards_b = (variants.embeddings_after(rows, shows[rows], seed) for rows in draws)
        with atomic_path(path) as partial, partial.open("wb") as stream:
            np.save(stream, (towards_a - towards_b) / 2)
    return np.split(np.load(path), np.cumsum(list(map(len, moved)))[:-1])
