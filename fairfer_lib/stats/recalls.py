"""Each group's recall from a labelled sample of each cell, and intervals for any weighted sum of recalls."""

from dataclasses import dataclass

import numpy as np
from scipy import sparse
from scipy.special import expit, stdtr, stdtrit

from fairfer_lib.stats.cells import Cells, sum_by
from fairfer_lib.stats.guesses import recalibrate
from fairfer_lib.stats.inputs import MIN_SUBJECTS

# Haldane's half a label, added to each group's hits and misses, keeps an interval wide where none was seen.
PSEUDO_LABELS = 0.5
# Guesses that were right on every label may be wrong on the next. Allow for this many unseen mistakes, and
# for fewer as real ones are seen.
UNSEEN_MISTAKES = 1.0
# In an estimate, and never in an interval, a cell's guesses weigh as much as this many labels...
GUESSES_WORTH = 30
# ...and move a recall by at most this many standard errors, so that they cannot hide a clear gap.
FURTHEST_PULL = 1.5


@dataclass(frozen=True)
class Recalls:
    """Arrays of models by expressions by groups, but for ``labelled`` and ``estimable``, which models share.

    ``plain`` is the design-based recall, and ``estimate`` is that shrunk to the guesses. ``log_odds`` and
    ``error`` are the centre and standard error of its interval. ``correlation`` is between flattened recalls.
    """

    estimate: np.ndarray
    plain: np.ndarray
    log_odds: np.ndarray
    error: np.ndarray
    freedom: np.ndarray
    correlation: np.ndarray
    images: np.ndarray
    labelled: np.ndarray
    estimable: np.ndarray

    @classmethod
    def of(
        cls, cells: Cells, labelled: np.ndarray, members: np.ndarray, guesses: np.ndarray | None = None
    ) -> "Recalls":
        """``members`` is images by groups, with no one where an image is unlabelled or in no group."""
        expression, sides = cells.expressions.codes, cells.sides
        sizes, seen = cells.sizes, cells.count(labelled)
        left, weight = sizes - seen, sizes / np.maximum(seen, 1)
        guessed = guesses is not None and left.any()
        if guesses is not None and guessed:
            fitted = recalibrate(guesses, expression, labelled, members)
        else:
            fitted = np.broadcast_to(members.sum(axis=0) / max(labelled.sum(), 1), members.shape)

        # The difference estimator: count the guesses, and correct them by their mean error on the labels.
        errors = (members - fitted) * labelled[:, None]
        bias = sum_by(cells.codes, errors) / np.maximum(seen, 1)[:, None]
        known, expected = sum_by(cells.codes, members), sum_by(cells.codes, fitted * ~labelled[:, None])
        totals, shrunk = (
            sides @ (known + np.clip(expected + (left * trust)[:, None] * bias, 0, left[:, None]))
            for trust in (1, seen / (seen + GUESSES_WORTH) if guessed else 1)
        )

        unit, _, unit_expression = units = cells.units()
        n_expressions = len(cells.expressions)
        in_side = sides @ sizes
        stands_for = np.maximum(sides @ (sizes * weight) / np.maximum(in_side, 1), 1)
        repeats = in_side[0].sum(axis=1) / np.maximum(
            np.bincount(unit_expression, minlength=n_expressions), 1
        )
        pseudo = (stands_for + np.maximum(repeats - 1, 0)[:, None])[..., None]
        padded = totals + PSEUDO_LABELS * pseudo
        mistakes = guessed * UNSEEN_MISTAKES / (1 + sides @ sum_by(cells.codes, errors**2))
        unseen = PSEUDO_LABELS * pseudo**2 + mistakes * (stands_for[..., None] - 1) ** 2
        # A cell with under two labels shows no spread, and is given the largest possible.
        unseen = unseen + (sides @ np.where(seen < 2, left**2 / 4, 0))[..., None]

        # What each image adds to its cell's totals. Its square holds both kinds of sampling error.
        filled = fitted + bias[cells.codes]
        stretch = 1 + (weight - 1) * np.sqrt(seen / np.maximum(seen - 1, 1))
        parts = filled + (stretch[cells.codes] * labelled)[:, None] * (members - filled)
        slopes = np.array([-1, 1])[:, None] / padded
        influence = [
            parts * slopes[model, expression, hit.astype(int)] for model, hit in enumerate(cells.hits)
        ]
        presence = np.where(labelled[:, None], members, np.clip(filled, 0, 1))
        covariance, freedom = _covariance(influence, presence, units, (unseen / padded**2).sum(axis=2))
        error = np.sqrt(np.diag(covariance))

        log_odds = np.log(padded[:, :, 1] / padded[:, :, 0])
        plain, estimate = (
            np.divide(each[:, :, 1], each.sum(axis=2), out=expit(log_odds), where=each.sum(axis=2) > 1e-9)
            for each in (totals, shrunk)
        )
        below, above = _arms(plain, log_odds, FURTHEST_PULL * error.reshape(plain.shape))
        sampled = (sides @ seen >= np.minimum(in_side, MIN_SUBJECTS)).all(axis=(0, 2))
        people = sum_by(unit_expression, sum_by(unit, members) > 0, n_expressions)
        return cls(
            estimate=np.clip(estimate, plain - below, plain + above),
            plain=plain,
            log_odds=log_odds,
            error=error.reshape(plain.shape),
            freedom=freedom,
            correlation=covariance / np.outer(error, error),
            images=shrunk.sum(axis=2),
            labelled=sum_by(expression, members, n_expressions).astype(int),
            estimable=(people >= MIN_SUBJECTS) & sampled[:, None],
        )

    @property
    def places(self) -> np.ndarray:
        """Each recall's place among the flattened ones, from which a ``Sums`` is put together."""
        return np.arange(self.plain.size).reshape(self.plain.shape)


def _covariance(
    influence: list[np.ndarray], presence: np.ndarray, units: tuple[np.ndarray, ...], unseen: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The covariance of the log odds with subjects as independent units, and its degrees of freedom."""
    unit, subject, expression = units
    n_expressions = unseen.shape[1]
    sizes = sum_by(unit, presence)
    shares = sizes / np.maximum(sum_by(expression, sizes, n_expressions), 1)[expression]
    # A large subject pulls the recall towards itself, so its residual is too small by its share (CR2).
    by_unit = np.hstack([sum_by(unit, each) / np.sqrt(np.maximum(1 - shares, 0.05)) for each in influence])
    columns = np.arange(unseen.size).reshape(unseen.shape).transpose(1, 0, 2)[expression]
    by_subject = sparse.csr_array(
        (by_unit.ravel(), (np.repeat(subject, by_unit.shape[1]), columns.ravel())),
        shape=(subject.max() + 1, unseen.size),
    )
    covariance = (by_subject.T @ by_subject).toarray()
    clustered = np.diag(covariance).reshape(unseen.shape)
    independent = np.array([sum_by(expression[unit], each**2, n_expressions) for each in influence])
    variance = np.maximum(clustered, independent) + unseen
    np.fill_diagonal(covariance, variance.ravel())
    # Satterthwaite's count, for the part of the variance that repeated subjects add.
    squares, fourths = (
        sum_by(expression, (shares * np.sqrt(1 - shares)) ** n, n_expressions) for n in (2, 4)
    )
    subjects = np.maximum(squares**2 / np.maximum(fourths, 1e-300), 1)
    return covariance, subjects / np.maximum((clustered - independent) / variance, 1e-3) ** 2


def _arms(rate: np.ndarray, log_odds: np.ndarray, reach: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    return np.maximum(rate - expit(log_odds - reach), 0), np.maximum(expit(log_odds + reach) - rate, 0)


class Sums:
    """Weighted sums of recalls: row ``i`` is ``weights`` times the recalls at ``places[i]``.

    Each recall's interval is found on the log-odds scale, and their arms are combined as Newcombe combines
    two, with correlations (Zou and Donner's method of variance estimates recovery).
    """

    def __init__(self, recalls: Recalls, places: np.ndarray, weights: np.ndarray) -> None:
        self._weights = weights
        self._plain, self._log_odds, self._error, freedom, estimate = (
            each.ravel()[places]
            for each in (recalls.plain, recalls.log_odds, recalls.error, recalls.freedom, recalls.estimate)
        )
        self._correlation = recalls.correlation[places[:, :, None], places[:, None, :]]
        self.estimate = estimate @ weights
        variances = (weights * self._error * expit(self._log_odds) * expit(-self._log_odds)) ** 2
        # The same subjects stand behind several recalls, so their variances are taken to err together.
        self._freedom = (variances.sum(axis=1) / (variances / np.sqrt(freedom)).sum(axis=1)) ** 2

    def _bound(self, errors: np.ndarray, side: int) -> np.ndarray:
        below, above = _arms(self._plain, self._log_odds, errors[:, None] * self._error)
        arms = self._weights * np.where(side * self._weights > 0, above, below)
        reach = np.sqrt(np.maximum(np.einsum("ri,rij,rj->r", arms, self._correlation, arms), 0))
        return self._plain @ self._weights + side * reach

    def interval(self, alpha: float | np.ndarray) -> dict[str, np.ndarray]:
        """The design-based interval, widened where it would leave out the estimate."""
        errors = -stdtrit(self._freedom, alpha / 2)
        least, most = np.minimum(self._weights, 0).sum(), np.maximum(self._weights, 0).sum()
        return {
            "ci_low": np.minimum(np.maximum(self._bound(errors, -1), least), self.estimate),
            "ci_high": np.maximum(np.minimum(self._bound(errors, 1), most), self.estimate),
        }

    def p_above_zero(self) -> np.ndarray:
        """The one-sided p-value: the level at which the interval's lower end reaches zero."""
        errors = np.zeros(len(self.estimate))
        for step in 32 / 2 ** np.arange(20):
            errors += step * (self._bound(errors + step, -1) > 0)
        return np.where(self.estimate > 0, stdtr(self._freedom, -errors), 0.5)
