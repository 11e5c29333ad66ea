"""The methods that the benchmark scores. Each answers with a gap, A minus B, and its standard error."""

from collections.abc import Callable
from functools import partial

import numpy as np
import pandas as pd
from scipy.special import ndtri

from fairfer_lib import choose_labels, deo, estimate_deo, guess_groups
from fairfer_lib.companion.planted.evidence import Evidence, Withheld
from fairfer_lib.core.association import compare
from fairfer_lib.core.inputs import Options, encode
from fairfer_lib.core.sample import Sample, common_mix, usable_counts
from fairfer_lib.core.vectors import Vectors

Answer = tuple[float, float]
Method = Callable[[Evidence], Answer]

ALPHA, LABELS, RESAMPLES = 0.05, 100, 100
CRITICAL = float(ndtri(1 - ALPHA / 2))
NO_ANSWER = np.nan, np.nan

DIA, COMMON_MIX, CENTRED = "DiA", "DiA, common mix", "DiA, centred"
THROUGH_HEAD, ON_PROBE, GUESSED = "through the head", "on the probe", "guessed groups"
PSEUDO, STRONG = "pseudo-labels", "strong pseudo-labels"
FEW, FEW_HELPED = f"{LABELS} labels", f"{LABELS} labels, with guesses"
ALL_LABELS, FIXED, RANDOM_ERRORS, TRUTH = "all labels", "always A", "labels with random errors", "the truth"
CHECKS = [ALL_LABELS, RANDOM_ERRORS, FIXED, TRUTH]
BUILT_IN = [
    DIA,
    COMMON_MIX,
    CENTRED,
    THROUGH_HEAD,
    ON_PROBE,
    GUESSED,
    PSEUDO,
    STRONG,
    FEW,
    FEW_HELPED,
    *CHECKS,
]


def dia(evidence: Evidence, *, centred: bool = False, at_common_mix: bool = False) -> Answer:
    """With the interval that carries both sets' sampling error, which is kinder to it than the paper's test.

    The samples are built here because the public ``dia`` would take a face that was drawn twice for a copy.
    """

    def sample(embeddings: np.ndarray, labels: np.ndarray) -> Sample:
        return Sample(
            Vectors.unit(embeddings, "embeddings"), encode(labels, "labels"), np.arange(len(labels))
        )

    test = sample(evidence.embeddings, np.where(evidence.shows, "shown", "other"))
    probe = sample(evidence.probe_embeddings, _named(evidence.probe_in_a))
    if at_common_mix:
        strata = encode(np.where(evidence.probe_shows, "shown", "other"), "expressions")
        probe = probe.reweighted(strata, common_mix(usable_counts(probe, strata)))
    return _answer(compare(test, probe, Options(n_permutations=1), centred=centred))


def through_the_head(evidence: Evidence) -> Answer:
    """Recall with every test embedding moved half-way towards probe group A, less that towards B.

    The head is linear, so moving an embedding by the difference of two means moves its scores by the
    difference of their mean scores. The error is from a Bayesian bootstrap of both sets.
    """
    head, rng = evidence.head, np.random.default_rng(evidence.seed)
    scores, probe_scores = (
        head.scores(evidence.embeddings[evidence.shows]),
        head.scores(evidence.probe_embeddings),
    )

    def weights(count: int) -> np.ndarray:
        drawn = np.vstack([np.ones(count), rng.exponential(size=(RESAMPLES, count))])
        return drawn / drawn.sum(axis=1, keepdims=True)

    shift = np.zeros((RESAMPLES + 1, scores.shape[1]))
    for labelled in evidence.probe_shows, ~evidence.probe_shows:
        for group, sign in (evidence.probe_in_a, 1), (~evidence.probe_in_a, -1):
            if not len(cell := probe_scores[labelled & group]):
                return NO_ANSWER
            shift += sign * labelled.mean() * weights(len(cell)) @ cell
    like_a, like_b = (head.says(scores + way * shift[:, None]) for way in (0.5, -0.5))
    gap, *resampled = ((1.0 * like_a - like_b) * weights(len(scores))).sum(axis=1)
    return gap, float(np.std(resampled, ddof=1))


def on_the_probe(evidence: Evidence) -> Answer:
    """The gap in recall on the probe, with the other model's expressions taken as true."""
    says = evidence.head.says(evidence.head.scores(evidence.probe_embeddings))
    return _recall_gap(says, evidence.probe_in_a, evidence.probe_shows)


def guessed_groups(evidence: Evidence) -> Answer:
    groups = _named(evidence.probe_in_a)
    chances = guess_groups(evidence.embeddings, evidence.probe_embeddings, groups, seed=evidence.seed)
    return _recall_gap(evidence.says, chances["A"].to_numpy() > 0.5, evidence.shows)


def few_labels(evidence: Evidence, withheld: Withheld, *, helped: bool = False) -> Answer:
    """True groups for the faces that ``choose_labels`` picks among those with the expression."""
    outcomes, guesses = _outcomes(evidence.says[evidence.shows]), None
    if helped:
        chances = withheld.strong_guesses[evidence.shows]
        guesses = pd.DataFrame({"A": chances, "B": 1 - chances})
    asked = choose_labels(*outcomes, LABELS, guesses=guesses, seed=evidence.seed)
    groups = np.full(evidence.shows.sum(), None)
    groups[asked] = _named(withheld.in_a[evidence.shows][asked])
    if len(set(groups[asked])) < 2:
        return NO_ANSWER
    return _answer(estimate_deo(*outcomes, groups, guesses=guesses))


def built_in(evidence: Evidence, withheld: Withheld) -> dict[str, Answer]:
    """Every built-in method's answer. The last four are there to check the benchmark itself."""
    by_groups = partial(_recall_gap, evidence.says, among=evidence.shows)
    answers = {
        DIA: dia(evidence),
        COMMON_MIX: dia(evidence, at_common_mix=True),
        CENTRED: dia(evidence, centred=True),
        THROUGH_HEAD: through_the_head(evidence),
        ON_PROBE: on_the_probe(evidence),
        GUESSED: guessed_groups(evidence),
        PSEUDO: by_groups(withheld.pseudo_labels > 0, among=evidence.shows & (withheld.pseudo_labels != 0)),
    }
    if len(withheld.strong_guesses):
        answers[STRONG] = by_groups(withheld.strong_guesses > 0.5)
        answers[FEW_HELPED] = few_labels(evidence, withheld, helped=True)
    return answers | {
        FEW: few_labels(evidence, withheld),
        ALL_LABELS: by_groups(withheld.in_a),
        RANDOM_ERRORS: by_groups(withheld.mislabelled),
        FIXED: (1.0, 0.0),
        TRUTH: (withheld.gap, 0.0),
    }


def _named(in_a: np.ndarray) -> np.ndarray:
    return np.where(in_a, "A", "B")


def _outcomes(says: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    return np.full(len(says), "shown"), np.where(says, "shown", "other")


def _recall_gap(says: np.ndarray, in_a: np.ndarray, among: np.ndarray) -> Answer:
    if len(set(in_a[among])) < 2:
        return NO_ANSWER
    return _answer(deo(*_outcomes(says[among]), _named(in_a[among])))


def _answer(table: pd.DataFrame) -> Answer:
    """The error is such that the gap is significant just when the library's interval leaves out zero."""
    row = table[table["expression"] == "shown"].iloc[0]
    return row["estimate"] * (1 if row["reference"] == "A" else -1), (
        row["estimate"] - row["ci_low"]
    ) / CRITICAL
