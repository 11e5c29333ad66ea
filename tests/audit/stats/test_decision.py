import numpy as np
import pytest

from fairfer_lib.audit.stats.decision import share_of_alpha


@pytest.mark.parametrize("rounds", [1, 2, 5, 50])
def test_any_number_of_looks_spends_alpha_once(rounds):
    looks = [*np.sort(np.random.default_rng(rounds).random(rounds - 1)), 1]
    shares = [share_of_alpha(looks[: look + 1]) for look in range(rounds)]
    assert min(shares) > 0 and sum(shares) == pytest.approx(1)
