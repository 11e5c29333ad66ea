"""Made-up audits whose truth is known, for measuring false alarms, power and coverage."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cache, cached_property
from typing import Any

import numpy as np
import pandas as pd

from fairfer_lib import Audit, choose_labels
from fairfer_lib._utils.missing import CANNOT_TELL
from fairfer_lib.audit.measures.accuracy import Accuracy
from fairfer_lib.audit.measures.face_labels import FaceLabels
from fairfer_lib.audit.measures.inputs import Inputs
from fairfer_lib.audit.measures.options import AuditOptions
from fairfer_lib.audit.stats.cells import tally
from fairfer_lib.data.manifest import Manifest

NAMES = ["anger", "happiness", "neutral", "disgust", "fear", "sadness", "surprise"]
GROUPS = [*"abcde"]


def _people(size: int, repeats: float, rng: np.random.Generator) -> np.ndarray:
    """A subject for each of ``size`` images: ``repeats`` images each on average, unevenly."""
    return np.repeat(np.arange(size), rng.geometric(1 / repeats, size))[:size]


def dia_inputs(
    rng: np.random.Generator,
    sizes: Sequence[int],
    *,
    spreads: Sequence[float] | None = None,
    repeats: float = 1,
    effect: float = 0,
    n_expressions: int = 7,
    n_test: int = 40,
    width: int = 24,
) -> dict[str, Any]:
    """Arguments for ``dia``. Group 0's true DiA on expression 0 is ``effect``, and every other is 0.

    Embeddings are built at unit length, with the slack in a coordinate that the other set does not use.
    Normalising them instead would shrink the mean of a group with more spread, and plant a real effect.
    """

    def embeddings(centre: np.ndarray, size: int, spread: float, slack: int) -> tuple[np.ndarray, np.ndarray]:
        people = _people(size, repeats, rng)
        noise = rng.uniform(-1, 1, (size, width))[people] + rng.uniform(-1, 1, (size, width))
        body = centre + noise * spread * 0.3 / np.sqrt(width)
        rest = np.zeros((size, 2))
        rest[:, slack] = np.sqrt(1 - (body**2).sum(axis=1))
        return np.hstack([body, rest]), people

    axes = np.eye(width) * 0.4
    spreads = [1] * len(sizes) if spreads is None else spreads
    tests = [embeddings(axes[expression], n_test, 1, 0) for expression in range(n_expressions)]
    probes = [
        embeddings(axes[0] * effect / 0.4**2 * (group == 0), size, spread / max(spreads), 1)
        for group, (size, spread) in enumerate(zip(sizes, spreads, strict=True))
    ]
    expressions, groups = np.repeat(range(n_expressions), n_test), np.repeat(range(len(sizes)), sizes)
    return {
        "test_embeddings": np.vstack([vectors for vectors, _ in tests]),
        "expressions": expressions,
        "probe_embeddings": np.vstack([vectors for vectors, _ in probes]),
        "groups": groups,
        "test_subjects": np.concatenate([people for _, people in tests]) + expressions * n_test,
        "probe_subjects": np.concatenate([people for _, people in probes]) + groups * max(sizes),
    }


def deo_inputs(
    rng: np.random.Generator,
    sizes: Sequence[int],
    *,
    spreads: Sequence[float] | None = None,
    repeats: float = 1,
    effect: float = 0,
    n_expressions: int = 7,
) -> dict[str, Any]:
    """Arguments for ``deo``. Group 0's true gap on expression 0 is ``effect``, and every other is 0.

    ``spreads``, from 0 to 1, is how often a subject's images in that group share one outcome.
    """
    groups = np.repeat(range(len(sizes)), sizes)
    subjects = np.concatenate([_people(size, repeats, rng) for size in sizes]) + groups * max(sizes)
    n_subjects, n_images = subjects.max() + 1, len(groups)
    usual = rng.integers(n_expressions, size=n_subjects)[subjects]
    expressions = np.where(rng.random(n_images) < 0.6, usual, rng.integers(n_expressions, size=n_images))
    shared = rng.random(n_images) < (0.5 if spreads is None else np.asarray(spreads)[groups])
    draw = np.where(shared, rng.random(n_subjects)[subjects], rng.random(n_images))
    rate = np.linspace(0.55, 0.85, n_expressions)[expressions] + effect * (groups == 0) * (expressions == 0)
    predictions = np.where(draw < rate, expressions, (expressions + 1) % n_expressions)
    return {"expressions": expressions, "predictions": predictions, "groups": groups, "subjects": subjects}


@dataclass(frozen=True)
class World:
    """Embeddings that show the expression and the group. The groups are alike but for what is asked here.

    ``test_shares`` and ``minority`` (images of the last group in each expression) skew the test set.
    ``probe_tie`` makes group 0 show expression 0 more often in the probe, and ``spread`` makes its faces
    more varied. Only ``bias`` is bias: it moves all of group 0 towards expression 0.
    """

    groups: int = 2
    test: int = 700
    probe: int = 600
    expressions: int = 7
    repeats: float = 1
    copies: int = 1
    test_shares: tuple[float, ...] | None = None
    probe_shares: tuple[float, ...] | None = None
    minority: int | None = None
    probe_tie: float = 0
    spread: float = 1
    bias: float = 0

    def draw(self, rng: np.random.Generator) -> list[tuple[np.ndarray, dict[str, np.ndarray]]]:
        """A test set and a probe, as ``Audit`` takes them."""
        return [self._faces(rng, self.test, True), self._faces(rng, self.probe, False)]

    def _faces(self, rng: np.random.Generator, size: int, is_test: bool) -> tuple[np.ndarray, dict]:
        people, axes = _people(size, self.repeats, rng), np.eye(16)
        group = rng.choice(self.groups, size, p=self.test_shares if is_test else self.probe_shares)[people]
        shown = rng.integers(self.expressions, size=size)
        if not is_test:
            shown[(group == 0) & (rng.random(size) < self.probe_tie)] = 0
        elif self.minority:
            shown = np.arange(size) % self.expressions
            group = (np.arange(size) < self.minority * self.expressions).astype(int)
        noise = (rng.normal(size=(size, 16))[people] + rng.normal(size=(size, 16))) / np.sqrt(2)
        noise[group == 0] *= 1 if is_test else self.spread
        embeddings = 2.2 * axes[shown] + 1.7 * axes[7 + group] + 2 * axes[-1] + noise
        embeddings[group == 0, 0] += self.bias
        names = np.array(["happiness", "neutral", "anger", "disgust", "fear", "sadness", "surprise"])
        said = embeddings[:, : self.expressions].argmax(axis=1)
        labels = {"expression": names[shown], "prediction": names[said], "group": np.array([*"abcde"])[group]}
        labels |= {"subject": people} if self.repeats > 1 else {}
        rows = np.arange(size).repeat(self.copies)
        return embeddings[rows], {name: column[rows] for name, column in labels.items()}


@dataclass(frozen=True)
class Population:
    """Faces and a model, whose last group may be treated worse.

    Its recall is lower by ``gap`` for the first ``affected`` expressions, and a share ``angry`` of its misses
    are read as the first class. Other misses are spread evenly. ``hard`` makes a quarter of the faces hard to
    read, and gives the chance that one is answered "cannot tell", by group. ``mix`` is the expressions'
    sizes, if they are not equal. ``old`` gives each group's share of old faces, in a column ``age``. Their
    recall is lower by ``age_gap``.
    """

    recalls: tuple[float, ...] = (0.85, 0.7)
    shares: tuple[float, ...] = (0.7, 0.3)
    gap: float = 0.0
    affected: int = 1
    angry: float = 0.0
    images: int = 3000
    subjects: int = 0
    skewed: bool = False
    hard: tuple[float, ...] = ()
    mix: tuple[int, ...] = ()
    old: tuple[float, ...] = ()
    age_gap: float = 0.0

    @cached_property
    def confusion(self) -> np.ndarray:
        """The chance of each prediction: expressions by groups by classes."""
        n, last = len(self.recalls), np.arange(len(self.shares)) == len(self.shares) - 1
        recall = np.array(self.recalls)[:, None] - self.gap * np.outer(np.arange(n) < self.affected, last)
        wrong = np.tile((1 - np.eye(n)[:, None]) / (n - 1), (1, len(last), 1))
        if self.angry:
            wrong[1:, -1] *= (1 - self.angry) * (n - 1) / (n - 2)
            wrong[1:, -1, 0] = self.angry
        return recall[..., None] * np.eye(n)[:, None] + (1 - recall[..., None]) * wrong

    def truth(self, measure: str, expression: str, read_as: str = "") -> dict[str, float]:
        """Each group's rate, turned so that higher is better. With an ``age_gap``, that of the young."""
        confusion, at = self.confusion, NAMES.index(expression) if expression in NAMES else 0
        if measure == "confusion":
            rates = 1 - confusion[at, :, NAMES.index(read_as)]
        elif measure == "false_positive":
            rates = 1 - np.delete(confusion[:, :, at], at, axis=0).mean(axis=0)
        elif measure == "deo":
            rates = confusion[at, :, at]
        else:
            rates = np.einsum("ege->g", confusion) / len(confusion)
        return dict(zip(GROUPS, rates, strict=False))

    def draw(self, rng: np.random.Generator) -> pd.DataFrame:
        """``group`` is the truth, and ``answer`` what a labeller would say."""
        n, people = self.images, np.arange(self.images)
        if self.subjects:
            # As in LFW, a few subjects have many images: the largest has about a twentieth of them.
            fame = np.arange(1, self.subjects + 1) ** -0.75
            people = rng.choice(self.subjects, n, p=fame / fame.sum())
        group, shown = (
            rng.choice(len(self.shares), n, p=self.shares)[people],
            rng.integers(len(self.recalls), size=n),
        )
        if self.mix:
            shown = rng.choice(len(self.mix), n, p=np.divide(self.mix, sum(self.mix)))
        if self.skewed:  # The last group shows the second expression far more often than the others do.
            shown[(group == len(self.shares) - 1) & (rng.random(n) < 0.6)] = 1
        # A subject's images share one random number half of the time, which leaves each rate as it was.
        draw = np.where(rng.random(n) < 0.5, rng.random(n)[people], rng.random(n))
        chances = self.confusion[shown, group]
        recall = chances[np.arange(n), shown]
        wrong = (chances * (np.arange(chances.shape[1]) != shown[:, None])).cumsum(axis=1)
        said = np.where(draw < recall, shown, (wrong > (draw - recall)[:, None]).argmax(axis=1))
        ages = {}
        if self.old:
            is_old = rng.random(n)[people] < np.array(self.old)[group]
            said = np.where(
                is_old & (recall - self.age_gap < draw) & (said == shown),
                (shown + 1) % len(self.recalls),
                said,
            )
            ages = {"age": _texts(["20-39", "60+"], is_old * 1)}
        truth = _texts(GROUPS, group)
        table = pd.DataFrame(
            {
                "expression": _texts(NAMES, shown),
                "prediction": _texts(NAMES, said),
                "group": truth,
                "answer": truth.copy(),
                **ages,
            }
        )
        if self.hard:  # Their recall is 45% where the whole set's is 79%, and the other faces' is 90%.
            is_hard = rng.random(n) < np.where(said == shown, 0.25 * 0.45 / 0.7875, 0.25 * 0.55 / 0.2125)
            table.loc[is_hard & (rng.random(n) < np.array(self.hard)[group]), "answer"] = CANNOT_TELL
        return table.assign(subject=people) if self.subjects else table


def _texts(names: Sequence[str], codes: np.ndarray) -> Any:
    return pd.array(names, "str").take(codes)


def looks(
    table: pd.DataFrame, rng: np.random.Generator, *, misleading: bool = False, shift: float = 2
) -> np.ndarray:
    """An embedding that shows each face's group. If ``misleading``, half the misses look like the first."""
    seems = pd.Index(GROUPS).get_indexer(table["group"])
    if misleading:
        seems = np.where(
            (table["expression"] != table["prediction"]) & (rng.random(len(table)) < 0.5), 0, seems
        )
    return shift * np.eye(len(GROUPS))[seems] + rng.normal(size=(len(table), len(GROUPS)))


def asked(table: pd.DataFrame, rounds: np.ndarray, budget: int, seed: int) -> np.ndarray:
    """The round that asks about each face, or 0, after one more round of ``budget`` faces."""
    outcomes = table["expression"], table["prediction"]
    rows = choose_labels(*outcomes, budget, subjects=table.get("subject"), labelled=rounds > 0, seed=seed)
    return np.where(np.isin(np.arange(len(table)), rows), rounds.max() + 1, rounds)


@cache
def _template() -> Inputs:
    return Audit(
        Population().draw(np.random.default_rng(0)).drop(columns="answer"), attributes=["group"]
    ).inputs


def audited(table: pd.DataFrame, rounds: np.ndarray | None = None, **options: Any) -> Audit:
    """``Audit(table)`` with the answers that were given in these ``rounds`` of ``fairfer label``.

    It skips only the reading of the table and the sheets, and the checks of the model's accuracy, which would
    take most of a benchmark's time.
    """
    answers = table["answer"] if rounds is None else table["answer"].where(rounds > 0)
    unsure = answers == CANNOT_TELL
    test = Manifest(table.assign(group=answers.mask(unsure)).drop(columns="answer"))
    chosen_in = 0 if rounds is None else rounds
    labels = {"group": FaceLabels.of(test.table["group"].notna(), cannot_tell=unsure, rounds=chosen_in)}
    if "age" in table:
        test.table["age"] = table["age"].where(answers.notna())
        labels["age"] = FaceLabels.of(answers.notna(), rounds=chosen_in)
    sets = replace(_template().sets, test=test, labels=labels, attributes={name: [name] for name in labels})
    inputs = Inputs.of(sets, AuditOptions(**options))
    shown, said = (pd.Index(NAMES).get_indexer(table[name]) for name in ("expression", "prediction"))
    names = NAMES[: max(shown.max(), said.max()) + 1]
    confusion = pd.DataFrame(tally((len(names),) * 2, shown, said), names, names)
    vars(inputs.model).update(accuracy=Accuracy(confusion), hits=shown == said)
    return Audit.of({"model": inputs})
