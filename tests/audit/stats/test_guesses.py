import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import LogisticRegression

from fairfer_lib import guess_groups
from fairfer_lib._utils.errors import InputError, InputWarning


def faces(rng, n, signal=1.0):
    groups = rng.choice(3, n, p=[0.5, 0.3, 0.2])
    return 3 + signal * np.eye(20)[groups] + rng.normal(size=(n, 20)), np.array(list("abc"))[groups]


def test_guesses_match_a_logistic_regression_and_know_their_accuracy():
    rng = np.random.default_rng(0)
    (probe, groups), (test, truth) = faces(rng, 3000, 1.5), faces(rng, 3000, 1.5)
    guesses = guess_groups(test, probe, groups)
    peer = LogisticRegression(max_iter=500).fit(probe - 3, groups).predict_proba(test - 3)
    assert list(guesses) == list("abc") and np.allclose(guesses.sum(axis=1), 1)
    assert np.abs(guesses - peer).to_numpy().mean() < 0.03
    assert guesses.attrs["accuracy"] == pytest.approx(np.mean(guesses.idxmax(axis=1) == truth), abs=0.03)
    assert guesses.attrs["majority"] == np.mean(groups == "a")


def test_a_subjects_images_are_held_out_together():
    rng = np.random.default_rng(0)
    subjects = np.repeat(np.arange(60), 10)
    probe = rng.normal(size=(60, 100))[subjects] + 0.1 * rng.normal(size=(600, 100))
    assert guess_groups(probe, probe, subjects % 2).attrs["accuracy"] > 0.95
    assert guess_groups(probe, probe, subjects % 2, subjects=subjects).attrs["accuracy"] < 0.7


def test_dead_features_empty_groups_and_missing_labels():
    probe, groups = faces(np.random.default_rng(0), 200)
    probe[:, 5] = 0
    with pytest.warns(InputWarning, match="1 of 200"):
        guesses = guess_groups(probe, probe, pd.Categorical([None, *groups[1:]], list("abcd")))
    assert np.allclose(guesses.sum(axis=1), 1) and (guesses["d"] == 0).all()
    alike = guess_groups(np.ones((1, 4)), np.ones((200, 4)), groups)
    assert np.allclose(alike.iloc[0], [np.mean(groups == name) for name in "abc"], atol=0.01)


def test_bad_input_is_named():
    probe, groups = faces(np.random.default_rng(0), 30)
    with pytest.raises(InputError, match="differ in width"):
        guess_groups(probe[:, :5], probe, groups)
    with pytest.raises(InputError, match="at least 3 subjects"):
        guess_groups(probe, probe, groups, subjects=np.arange(30) % 2)
