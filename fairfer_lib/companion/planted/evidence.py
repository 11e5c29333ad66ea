"""One audit of the benchmark: what every method is given, and what only some may look at."""

from typing import NamedTuple

import numpy as np

from fairfer_lib.companion.planted.family import Family, Head, Steered

# A set is drawn with replacement, and is smaller than its population, whose own chance features would
# otherwise outweigh the set's sampling error.
SHARE_DRAWN, MOST_DRAWN = 2 / 3, 1200
MISLABELLED = 0.2


class Evidence(NamedTuple):
    """All that a method gets. It is asked for group A's recall of one expression, minus group B's.

    The arrays are read-only, since methods take turns with them.

    Attributes
    ----------
    embeddings, shows, says : arrays, with a row for each test face
        Its embedding, whether it shows the expression, and whether the model says so.
    probe_embeddings, probe_shows, probe_in_a : arrays, with a row for each probe face
        Its embedding, whether another model says that it shows the expression, and whether it is in group A.
    head : Head
        ``head.scores(embeddings)`` gives class scores, and ``head.says(scores)`` the predictions.
    seed : int
        For any random numbers.
    """

    embeddings: np.ndarray
    shows: np.ndarray
    says: np.ndarray
    probe_embeddings: np.ndarray
    probe_shows: np.ndarray
    probe_in_a: np.ndarray
    head: Head
    seed: int


class Withheld(NamedTuple):
    """The truth, and each test face's group: as it is, as networks guess it, and with errors at random."""

    gap: float
    in_a: np.ndarray
    pseudo_labels: np.ndarray
    strong_guesses: np.ndarray
    mislabelled: np.ndarray


def drawn_audit(steered: Steered, rng: np.random.Generator) -> tuple[Evidence, Withheld]:
    """A test set and a probe of the audit's own."""

    def size(population: np.ndarray) -> int:
        return min(round(SHARE_DRAWN * len(population)), MOST_DRAWN)

    model = steered.model
    test = rng.choice(len(model.shows), size(model.shows), p=steered.chances)
    probe = rng.choice(len(model.probe_shows), size(model.probe_shows))
    return audit_of(model, steered.gap, test, probe, int(rng.integers(2**31)))


def audit_of(
    model: Family, gap: float, test: np.ndarray, probe: np.ndarray, seed: int
) -> tuple[Evidence, Withheld]:
    head, embeddings = Head(*map(np.copy, model.head)), model.embeddings[test]
    arrays = embeddings, model.shows[test], head.says(head.scores(embeddings))
    of_probe = model.probe_embeddings[probe], model.probe_shows[probe], model.probe_in_a[probe]
    for array in *arrays, *of_probe, *head:
        array.setflags(write=False)
    # A face is mislabelled in every audit of its family or in none, as it would be by a network.
    errors = np.random.default_rng(list(str(model.about).encode())).random(len(model.in_a)) < MISLABELLED
    strong = model.strong_guesses[test] if len(model.strong_guesses) else model.strong_guesses
    withheld = Withheld(gap, model.in_a[test], model.pseudo_labels[test], strong, (model.in_a ^ errors)[test])
    return Evidence(*arrays, *of_probe, head, seed), withheld
