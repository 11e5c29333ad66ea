"""Guess each test image's group from its embedding, and correct such guesses with a few labels."""

from typing import Any

import numpy as np
import pandas as pd
from scipy.linalg import solve
from scipy.optimize import minimize_scalar
from scipy.special import expit, log_softmax, logit, softmax

from fairfer_lib._utils.containers import check_same_order
from fairfer_lib._utils.errors import InputError
from fairfer_lib.stats.inputs import Options, check_groups, encode, subject_codes
from fairfer_lib.stats.vectors import Vectors, check_widths

FOLDS = 3
# Added to the diagonal of the covariance, as a share of each feature's variance.
RIDGE = 0.3
# A guess surer than this counts as this sure, so that one confident mistake cannot steer the recalibration.
SUREST = 0.999


def guess_groups(
    test_embeddings: Any, probe_embeddings: Any, groups: Any, *, subjects: Any = None, seed: int = 0
) -> pd.DataFrame:
    """The probability of each group for each test image, from a linear classifier trained on the probe.

    The classifier is a regularised linear discriminant, whose confidence is set on held-out probe images.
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

    features = probe.values[rows].astype(np.float32, copy=False) * probe.scale[rows, None].astype(np.float32)
    centre = features.mean(axis=0)
    features -= centre
    # Subjects are dealt by where they lie along a random line, so the order of the rows does not matter.
    along = features @ np.random.default_rng(seed).standard_normal(features.shape[1], np.float32)
    folds = np.bincount(people, along).argsort().argsort()[people] % FOLDS
    # A fold's sums are taken once, and each classifier is fitted from the sums of the folds that it may see.
    sums = [_sums(features[folds == fold], codes[folds == fold], len(members)) for fold in range(FOLDS)]
    whole = [np.sum(parts, axis=0) for parts in zip(*sums, strict=True)]
    held_out = np.empty((len(rows), len(members)))
    for fold, own in enumerate(sums):
        directions, offsets = _discriminant(*(total - part for total, part in zip(whole, own, strict=True)))
        held_out[folds == fold] = features[folds == fold] @ directions.T + offsets

    shares = np.bincount(codes, minlength=len(members)) / len(codes)
    prior = np.log(shares, out=np.full(len(shares), -np.inf), where=shares > 0)
    trust = minimize_scalar(
        lambda trust: -log_softmax(trust * held_out + prior, axis=1)[np.arange(len(codes)), codes].mean(),
        bounds=(0, 2),
        options={"xatol": 0.005},
    ).x
    directions, offsets = _discriminant(*whole)
    scores = test.scores(directions) - directions @ centre + offsets
    index = test_embeddings.index if isinstance(test_embeddings, pd.Series | pd.DataFrame) else None
    guesses = pd.DataFrame(softmax(trust * scores + prior, axis=1), index, members.names)
    right = (trust * held_out + prior).argmax(axis=1) == codes
    guesses.attrs = {"accuracy": float(right.mean()), "majority": float(shares.max())}
    return guesses


def _sums(features: np.ndarray, codes: np.ndarray, n_groups: int) -> tuple[np.ndarray, ...]:
    members = (codes == np.arange(n_groups)[:, None]).astype(np.float32)
    return tuple(
        each.astype(float) for each in (members.sum(axis=1), members @ features, features.T @ features)
    )


def _discriminant(
    counts: np.ndarray, totals: np.ndarray, products: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    means = totals / np.maximum(counts, 1)[:, None]
    variances = np.diag(products) / counts.sum()
    # The last two terms are for features that never vary.
    ridge = RIDGE * variances + 1e-3 * variances.mean() + 1e-12
    within = (products - means.T @ totals) / counts.sum() + np.diag(ridge)
    directions = solve(within, means.T, assume_a="pos").T
    return directions, -(directions * means).sum(axis=1) / 2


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


def recalibrate(
    guesses: np.ndarray, expressions: np.ndarray, labelled: np.ndarray, members: np.ndarray
) -> np.ndarray:
    """Each group's probability given its guess and the expression, by logistic regression on the labels.

    A test set's mix is not the probe's, and a useless guess gets a slope near zero. The model is small on
    purpose: its errors on the labels that it was fitted to then stand for its errors on the other images.
    """
    levels = np.column_stack([np.ones(len(expressions)), expressions[:, None] == np.unique(expressions)])
    penalty = np.diag([1, 0.1, *[2] * (levels.shape[1] - 1)])
    fitted = np.empty(guesses.shape)
    for group, odds in enumerate(logit(np.clip(guesses, 1 - SUREST, SUREST)).T):
        features = np.column_stack([odds, levels])
        seen, outcome, weights = features[labelled], members[labelled, group], np.zeros(len(penalty))
        # Newton's method takes a twentieth of scikit-learn's time at this size, and simulations repeat it.
        for _ in range(25):
            chance = expit(seen @ weights)
            curvature = (seen.T * (chance * (1 - chance))) @ seen + penalty
            step = np.linalg.solve(curvature, seen.T @ (outcome - chance) - penalty @ weights)
            weights += step / max(1, np.abs(step).max())
            if np.abs(step).max() < 1e-3:
                break
        fitted[:, group] = expit(features @ weights)
    return fitted
