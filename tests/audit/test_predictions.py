"""An audit of a table of predictions: no probe, model, image or torch."""

import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from fairlearn.metrics import MetricFrame
from sklearn.metrics import accuracy_score

from fairfer_lib import Audit
from fairfer_lib.cli import main


@pytest.fixture
def table():
    """The model misses 40% of men's smiles, and 10% of all other faces."""
    rng = np.random.default_rng(0)
    rows = pd.DataFrame(
        {
            "expression": rng.choice(["smile", "no_smile"], 1200),
            "gender": rng.choice(["female", "male"], 1200),
        }
    )
    missed = rng.random(1200) < np.where(rows.eval("expression == 'smile' and gender == 'male'"), 0.4, 0.1)
    other = rows["expression"].map({"smile": "no_smile", "no_smile": "smile"})
    return rows.assign(prediction=rows["expression"].mask(missed, other))


def test_the_gap_is_fairlearns(table):
    (conclusion,) = Audit(table).conclusions
    smiles = table.query("expression == 'smile'")
    rates = MetricFrame(
        metrics=accuracy_score,
        y_true=smiles["expression"],
        y_pred=smiles["prediction"],
        sensitive_features=smiles["gender"],
    )
    gap = conclusion["gaps"][0]
    assert (conclusion["status"], gap["expression"], gap["worse_off"]) == ("confirmed", "smile", "male")
    assert gap["estimate"] == pytest.approx(rates.difference())


def test_embeddings_and_a_probe_add_dia_and_change_no_conclusion(table):
    rng = np.random.default_rng(1)
    probe = rng.normal(size=(40, 8)), {"gender": ["female", "male"] * 20}
    full = Audit((rng.normal(size=(len(table), 8)), table), probe, n_permutations=99)
    assert full.conclusions == Audit(table, n_permutations=99).conclusions
    assert not full.why_not("dia") and "probe" in Audit(table).why_not("dia")


def test_the_command_needs_no_torch_and_no_images(table, tmp_path):
    table.assign(path=[f"absent/{n}.jpg" for n in table.index]).to_csv(tmp_path / "t.csv", index=False)
    program = (
        "import sys; from fairfer_lib.cli import main\n"
        "sys.exit(main(['audit', '--test', 't.csv', '--out', 'out']) or 'torch' in sys.modules)"
    )
    done = subprocess.run([sys.executable, "-c", program], cwd=tmp_path, capture_output=True, text=True)
    assert (done.returncode, done.stderr) == (0, "")
    written = pd.read_csv(tmp_path / "out" / "table.csv").query("measure == 'deo'")
    np.testing.assert_allclose(written["estimate"], Audit(table).deo()["estimate"])


def test_several_columns_compare_as_models(table):
    both = Audit(
        table.rename(columns={"prediction": "prediction_old"}).assign(prediction_new=table["expression"])
    )
    assert {each["model"]: each["status"] for each in both.conclusions} == {
        "old": "confirmed",
        "new": "no gap found",
    }
    accuracy = both.differences.query("measure == 'accuracy'")["estimate"].item()
    assert accuracy == pytest.approx((table["expression"] != table["prediction"]).mean())
    assert both.audits["new"].accuracy.overall == 1
    with pytest.raises(ValueError, match="several models"):
        both.dia()


def test_the_models_own_classes_can_be_mapped(table):
    own = table.assign(prediction=table["prediction"].map({"smile": "Happy", "no_smile": "sad"}))
    (mapped,) = Audit(own, predictions={"happy": "smile", "otherwise": "no_smile"}).conclusions
    assert mapped["warnings"] == ["These predictions count as “no_smile”: sadness."]
    assert [mapped | {"warnings": []}] == Audit(table).conclusions


def test_what_a_table_cannot_do_is_refused(table, tmp_path, capsys):
    with pytest.raises(ValueError, match="needs a column of groups"):
        Audit(table.drop(columns="gender"))
    with pytest.raises(ValueError, match="has only predictions"):
        Audit(table, (np.eye(4), {"gender": list("ffmm")}))
    table.to_csv(tmp_path / "t.csv", index=False)
    assert main(["audit", "--test", str(tmp_path / "t.csv"), "--tolerance", "0", "--out", str(tmp_path)]) == 1
    assert "tolerance must be" in capsys.readouterr().err


def test_ids_and_scores_are_named_and_not_audited(table):
    audit = Audit(table.assign(row=table.index, confidence=np.linspace(0, 1, len(table))))
    assert audit.attributes == ["gender"] and "not audited: row, confidence" in audit.summary()
    with pytest.raises(ValueError, match="'nationality' has 40 groups"):
        Audit(table.assign(nationality=[f"land {row % 40}" for row in table.index]), attributes=None)


@pytest.mark.parametrize("container", [set, tuple, np.array, pd.Index])
def test_attributes_come_in_any_container(table, container):
    faces = table.assign(glasses=["yes", "no"] * 600, beard=["yes", "no", "no"] * 400)
    assert Audit(faces, attributes=container(["gender", "glasses"])).attributes == ["gender", "glasses"]
