"""How one chance of a false alarm is shared among measures, strata, attributes, models and rounds.

Each look at the labels is another chance of a false alarm. If a share t_k of the images has a label at look
k, the share of alpha that is left after it is::

    (L6)  R_k = 0.15 (1 - t_k^2) / k,    R_0 = 1

and the look gets R_(k-1) - R_k. The other shares are those of (G4), in ``gaps``.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from fairfer_lib.audit.stats.group_rates import CONFUSION, FALSE_POSITIVE, MEAN_RECALL, RECALL

# The measures share alpha in these proportions.
SHARES = {RECALL: 3, MEAN_RECALL: 1, FALSE_POSITIVE: 1, CONFUSION: 1}
# Where there are covariates, the standardised gaps get this share of it, and so do the intersections.
STRATIFIED_SHARE = 0.1
# What the first round of labels leaves for all later ones.
LATER_ROUNDS = 0.15


class Plan(NamedTuple):
    """How one table of gaps is tested.

    Attributes
    ----------
    alpha : float
        The chance that any corrected test of the audit is significant where there is no gap.
    families : int
        F in (G4): how many attributes and models share alpha equally.
    look : float
        l in (G4): this look's share, if labels come in rounds.
    part : float
        A in (G4): this table's share of its attribute's: the plain, standardised or intersections' table.
    decide_on : str or None
        The one measure that decides, and has all of alpha.
    """

    alpha: float
    families: int = 1
    look: float = 1.0
    part: float = 1.0
    decide_on: str | None = None

    def decides(self, measures: np.ndarray) -> np.ndarray:
        """Which of these are the measure that decides, if one does."""
        return np.ones(len(measures), bool) if self.decide_on is None else measures == self.decide_on

    def factors(self, measures: np.ndarray, tests: np.ndarray) -> np.ndarray:
        """Mu in (G4), for rates with these ``measures`` and numbers of one-sided ``tests``, all (rates,).

        A measure that does not decide keeps the factor that it has when all do.
        """
        total = {name: tests[measures == name].sum() for name in SHARES}
        all_shares = sum(SHARES[name] for name in SHARES if total[name])
        factor = np.empty(len(measures))
        for name, parts in SHARES.items():
            factor[measures == name] = max(
                total[name] * (1 if name == self.decide_on else all_shares / parts), 2
            )
        return factor * self.families / (self.look * self.part)


def share_of_alpha(labelled: Sequence[float]) -> float:
    """(L6): the share of alpha for the latest look. The shares of any number of looks sum to at most 1.

    Parameters
    ----------
    labelled : sequence of float
        The share of the images that had a label at each look so far.

    Returns
    -------
    float
        Most of it for the first. A look at every label takes all that is left.

    Examples
    --------
    >>> [round(share_of_alpha(looks), 2) for looks in ([1], [0.1], [0.1, 0.2], [0.1, 0.2, 1])]
    [1.0, 0.85, 0.08, 0.07]
    """
    left = [1.0, *(LATER_ROUNDS * (1 - share**2) / look for look, share in enumerate(labelled, 1))]
    return left[-2] - left[-1] if labelled else 1.0
