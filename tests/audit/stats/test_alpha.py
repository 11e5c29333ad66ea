import numpy as np
import pytest

from fairfer_lib.audit.stats.alpha import SHARES, Plan, share_of_alpha


@pytest.mark.parametrize("rounds", [1, 2, 5, 50])
def test_any_number_of_looks_spends_alpha_once_and_the_first_has_most(rounds):
    looks = [*np.sort(np.random.default_rng(rounds).random(rounds - 1)), 1]
    shares = [share_of_alpha(looks[: look + 1]) for look in range(rounds)]
    assert min(shares) > 0 and sum(shares) == pytest.approx(1) and shares[0] > 0.8


@pytest.mark.parametrize("earlier", [1, 2, 4])
def test_rounds_that_an_earlier_release_audited_leave_enough_for_further_ones(earlier):
    looks = [0.05, 0.1, 0.3, 0.6, 0.8, 1]
    spent_then = 1 - (1 - looks[earlier - 1] ** 2) / (earlier + 1)
    assert spent_then + sum(share_of_alpha(looks[: look + 1]) for look in range(earlier, len(looks))) <= 1


@pytest.mark.parametrize("decide_on", [None, *SHARES])
def test_the_tests_that_decide_spend_alpha_once(decide_on):
    measures, tests = np.repeat(list(SHARES), [3, 1, 3, 6]), np.resize([6, 2, 6, 6], 13)
    plan = Plan(0.05, decide_on=decide_on)
    assert (tests / plan.factors(measures, tests))[plan.decides(measures)].sum() == pytest.approx(1)
