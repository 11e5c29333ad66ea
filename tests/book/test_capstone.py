import pandas as pd
import pytest

from fairfer_lib._utils.errors import InputError
from fairfer_lib.book.capstone.model_answer import diagnose
from fairfer_lib.book.capstone.mystery import BUDGET, STORIES, Case, mystery
from fairfer_lib.cli import main


@pytest.fixture(scope="module")
def handouts(tmp_path_factory):
    out = tmp_path_factory.mktemp("capstone")
    assert main(["capstone", "--students", "20", "--seed", "0", "--out", str(out)]) == 0
    return out


def test_the_model_answer_diagnoses_18_of_20_from_the_students_files(handouts):
    key = pd.read_csv(handouts / "instructor" / "key.csv")
    diagnoses = [diagnose(Case.open(handouts / "cases" / name))[0] for name in key["case"]]
    assert set(key["story"]) == set(STORIES)
    assert (key["story"] == diagnoses).sum() >= 18
    assert key["model_answer"].tolist() == diagnoses


def test_a_students_tables_hold_neither_test_groups_nor_probe_expressions(handouts):
    case = Case.open(handouts / "cases" / "case-001")
    assert list(case.test.table) == ["expression", "prediction"]
    assert list(case.probe.table) == ["prediction", "ears"]
    assert not case.audit().labelled


def test_the_budget_is_kept_and_a_label_is_paid_for_once():
    case, _ = mystery(0)
    case.buy_labels(range(BUDGET))
    case.buy_labels([0, 1])
    with pytest.raises(InputError, match="budget"):
        case.buy_labels([BUDGET])
    assert case.audit().test.table["ears"].count() == BUDGET
