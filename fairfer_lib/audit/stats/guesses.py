"""Guess each test image's group from its embedding.

A ridge classifier is fitted to the probe's standardised unit embeddings. A logistic regression, with a
penalty of 0.1, turns its scores for held-out subjects into probabilities.
"""

from typing import Any

import numpy as np
import pandas as pd

from fairfer_lib._utils.containers import check_same_order
from fairfer_lib._utils.errors import InputError
from fairfer_lib.core.inputs import Options, check_groups, encode, subject_codes
from fairfer_lib.core.vectors import Vectors, check_widths

FOLDS = 3
# The penalty on standardised features, for each probe image.
RIDGE = 0.3
# Each held-out image's weight against the penalty, where the confidence is set.
CONFIDENCE_WEIGHT = 10.0


def guess_groups(
    test_embeddings: Any, probe_embeddings: Any, groups: Any, *, subjects: Any = None, seed: int = 0
) -> pd.DataFrame:
    """The probability of each group for each test image, from a linear classifier trained on the probe.

    The classifier is scikit-learn's ridge classifier, whose confidence is set on held-out probe images.
    A guess is a lead for an audit, and never a fact about a person.

    Parameters
    ----------
    test_embeddings, probe_embeddings : one row per image, from one model
    groups : one label per probe image
        An image whose group is missing is left out, with a warning that counts them.
    subjects : one id per probe image, optional
        A subject's images are held out together.
    seed : int
        Decides the three folds.

    Returns
    -------
    DataFrame
        One row per test image and one column per group. ``attrs["accuracy"]`` is the held-out accuracy on the
        probe, and ``attrs["majority"]`` that of always naming the probe's largest group. Accuracy on the test
        set can be far lower.

    Examples
    --------
    >>> probe = [[1, 0.1], [1, 0.2], [1, 0.3], [1, 0], [0.1, 1], [0.2, 1], [0.3, 1], [0, 1]]
    >>> guess_groups([[1, 0], [0, 1]], probe, ["a"] * 4 + ["b"] * 4).idxmax(axis=1).tolist()
    ['a', 'b']
    """
    # Imported here because it takes a second, and an audit with every label guesses nothing.
    from sklearn.linear_model import LogisticRegression, Ridge
    from sklearn.model_selection import PredefinedSplit, cross_val_predict
    from sklearn.preprocessing import StandardScaler

    Options(seed=seed)
    check_same_order(probe_embeddings=probe_embeddings, groups=groups, subjects=subjects)
    test = Vectors.unit(test_embeddings, "test_embeddings")
    probe = Vectors.unit(probe_embeddings, "probe_embeddings")
    check_widths(test_embeddings=test, probe_embeddings=probe)
    members = encode(groups, "groups", len(probe))
    check_groups(members)
    rows = np.flatnonzero(members.codes >= 0)
    people = np.unique(subject_codes(subjects, "subjects", len(probe))[rows], return_inverse=True)[1]
    if people.max() + 1 < FOLDS:
        raise InputError(f"guessing groups needs a probe of at least {FOLDS} subjects")
    codes = members.codes[rows]

    scaler = StandardScaler(copy=False)
    features = scaler.fit_transform(_unit(probe)[rows])
    # Subjects are dealt by where they lie along a random line, so the order of the rows does not matter.
    along = features @ np.random.default_rng(seed).standard_normal(features.shape[1], np.float32)
    folds = PredefinedSplit(np.bincount(people, along).argsort().argsort()[people] % FOLDS)
    present = np.unique(codes)
    ridge, targets = Ridge(RIDGE * len(rows)), (codes[:, None] == present).astype(np.float32)
    guesses = pd.DataFrame(0.0, range(len(test)), members.names)
    if len(present) < 2:
        raise InputError(
            f"guessing needs two groups, and every probe image is in {members.names[codes[0]]!r}"
        )
    held_out = cross_val_predict(ridge, features, targets, cv=folds)
    # The weights weaken the penalty, whose own parameter is C before scikit-learn 1.10 and alpha after.
    confidence = LogisticRegression(max_iter=500).fit(held_out, codes, np.full(len(codes), CONFIDENCE_WEIGHT))
    scores = ridge.fit(features, targets).predict(scaler.transform(_unit(test)))
    guesses.iloc[:, present] = confidence.predict_proba(scores).astype(float)
    if isinstance(test_embeddings, pd.Series | pd.DataFrame):
        guesses.index = test_embeddings.index
    majority = np.bincount(codes).max() / len(codes)
    guesses.attrs = {"accuracy": float(confidence.score(held_out, codes)), "majority": float(majority)}
    return guesses


def _unit(vectors: Vectors) -> np.ndarray:
    return (vectors.values * vectors.scale[:, None]).astype(np.float32)


def read_guesses(guesses: Any, length: int) -> pd.DataFrame:
    """A column of probabilities per group, from such a table or from one guessed label per image."""
    if np.ndim(guesses) == 1:
        labels = encode(guesses, "guesses", length)
        check_groups(labels)
        return pd.DataFrame(
            labels.codes[:, None] == np.arange(len(labels)), columns=labels.names, dtype=float
        )
    try:
        table = pd.DataFrame(guesses).astype(float)
    except (TypeError, ValueError) as error:
        raise InputError(
            f"guesses must be a table with a column of probabilities per group: {error}"
        ) from None
    if len(table) != length:
        raise InputError(f"guesses has {len(table):,} rows for {length:,} images")
    values = table.to_numpy()
    if not values.size or not table.columns.is_unique or not ((values >= 0) & (values <= 1)).all():
        raise InputError(
            "guesses must have one column per group, of probabilities from 0 to 1 with none missing"
        )
    return table
