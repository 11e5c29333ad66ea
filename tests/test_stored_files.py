"""What users stored with each release, and their next step with it.

Every file in ``stored_by_RELEASE`` was written by that release itself, and is never rewritten.

- 0dedfcf trained a model from the recipe on drawn faces, embedded them, and audited the two tables, whose
  paths were then replaced. It also wrote a capstone case and its key.
- 8fe7769 wrote made-up embeddings of the shaded faces, chose two rounds of labels, and audited them.
- a942cb0 chose labels for the shaded faces: as they are, with blank predictions, and with no paths. It
  audited them with every label, trained a model on faces 300 to 339, and embedded faces 290 to 379 with it.
  It also wrote a capstone key, and a student's answer.

A script filled in the sheets and the pages with the true groups.
"""

import json
import shlex
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch

import fairfer_lib
from fairfer_lib import Audit
from fairfer_lib.cli import main
from fairfer_lib.companion.capstone.case import Case
from fairfer_lib.companion.study.drawn import drawn_set
from fairfer_lib.companion.study.file import Parameters
from fairfer_lib.companion.study.run import Study
from tests.shaded_faces import TRUTH, WITH_BLANKS, write_faces

# The corrected rule, and all that rests on it, was wrong in 0dedfcf.
UNCHANGED = ["measure", "attribute", "probe", "expression", "reference", "group", "estimate"]
UNCHANGED += ["n_reference", "n_group", "centred", "balanced", "composition", "format_version"]


@pytest.fixture
def stored_by(tmp_path, monkeypatch):
    """Work in a copy of a release's files, beside the faces that they are about."""

    def enter(release):
        monkeypatch.chdir(shutil.copytree(Path(__file__).with_name(f"stored_by_{release}"), tmp_path / "s"))
        if release != "0dedfcf":
            return write_faces()
        for name in "test", "probe":
            drawn_set(name, 112).table[["path", "expression", "ears"]].to_csv(f"{name}.csv", index=False)

    return enter


@pytest.fixture
def another_round(capsys):
    """Choose more faces and answer for them. Give what was printed, and the files that it says to audit."""

    def label(options, budget):
        assert main(["label", *shlex.split(options), "--budget", str(budget)]) == 0
        printed = capsys.readouterr().out
        words = shlex.split(printed.splitlines()[-1])
        *earlier, new = (Path(words[at + 1]) for at, word in enumerate(words) if word == "--answers")
        sheet = pd.read_csv(new.with_name(new.name.replace("answers", "sheet")))
        rows = sheet["image"].str.extract(r"(\d+)")[0].astype(int) - sheet["image"].str.startswith("row")
        sheet.assign(gender=rows.map(TRUTH["gender"])).to_csv(new, index=False)
        return printed, [*earlier, new]

    return label


def embeddings(path):
    return np.stack(pd.read_parquet(path)["embedding"])


def points(answers, key):
    assert main(["mark", answers, "--key", key, "--out", "marks"]) == 0
    return pd.read_csv("marks/marks.csv")[["points", "labels_bought"]].to_numpy().tolist()


def assert_kept(then, now):
    """Every key and value that a program could read then. The intervals follow the statistics."""
    if isinstance(then, dict):
        for key in then:
            assert key in now
            if key not in ("low", "high", "largest_possible"):
                assert_kept(then[key], now[key])
    elif isinstance(then, list):
        for each in zip(then, now, strict=True):
            assert_kept(*each)
    else:
        assert now == pytest.approx(then)


def test_embedding_tables_give_the_same_results_and_columns(stored_by):
    stored_by("0dedfcf")
    sets = ["--test", "test.parquet", "--probe", "probe.parquet"]
    assert main(["audit", *sets, "--n-permutations", "199", "--out", "audit"]) == 0
    then, now = pd.read_csv("results.csv"), pd.read_csv("audit/results.csv")
    assert list(now) == list(then)
    pd.testing.assert_frame_equal(now[UNCHANGED], then[UNCHANGED], atol=1e-6)
    # Each release draws its own 199 shuffles: three standard errors of the difference, at its largest.
    np.testing.assert_allclose(now["p_paper"], then["p_paper"], atol=0.15)


def test_the_model_embeds_as_it_did(stored_by):
    stored_by("0dedfcf")
    assert main(["embed", "test.csv", "--model", "model/model.yml", "--out", "again.parquet"]) == 0
    # The faces are drawn again, and a few of their pixels depend on Pillow's version.
    np.testing.assert_allclose(embeddings("again.parquet"), embeddings("test.parquet"), atol=5e-3)


def test_the_recipe_trains(stored_by):
    stored_by("0dedfcf")
    assert main(["train", "test.csv", "--recipe", "recipe.yml", "--epochs", "1", "--out", "again"]) == 0
    assert Path("again/model.yml").read_text() == Path("model/model.yml").read_text()


def test_the_study_audits_the_model(stored_by):
    stored_by("0dedfcf")
    study = Study(Parameters(study="study.yml", data=".", n_permutations=9))
    study.check()
    then = pd.read_csv("results.csv").query("measure == 'dia'")
    np.testing.assert_allclose(study.audit().dia()["estimate"], then["estimate"], atol=3e-4)


def test_the_four_functions_take_their_documented_arguments(stored_by):
    stored_by("0dedfcf")
    test, probe = pd.read_parquet("test.parquet"), pd.read_parquet("probe.parquet")
    z, z_probe = embeddings("test.parquet"), embeddings("probe.parquet")
    options = {"rule": "paper", "alpha": 0.05, "n_permutations": 199, "seed": 0}
    subjects = {"test_subjects": None, "probe_subjects": None}
    now = pd.concat(
        [
            fairfer_lib.dia(z, test["expression"], z_probe, probe["ears"], **subjects, **options),
            fairfer_lib.deo(test["expression"], test["prediction"], test["ears"], subjects=None, **options),
        ]
    )
    numbers, then = ["estimate", "n_reference", "n_group"], pd.read_csv("results.csv")
    np.testing.assert_allclose(now[numbers], then[numbers], atol=1e-6)
    np.testing.assert_allclose(now["p_paper"], then["p_paper"], atol=0.15)  # Other shuffles, as above.
    assert fairfer_lib.ieat(z[:9], z[9:18], z[:9], z[9:18]).effect_size > 0
    result = fairfer_lib.embed("test.csv", torch.nn.Flatten(), size=4, mean=0.5, std=0.5, out="flat.parquet")
    assert result.embeddings.shape == (112, 48) and result.table["ears"].equals(
        test["ears"].astype(result.table["ears"].dtype)
    )


def test_a_case_of_the_first_release_is_answered_and_marked(stored_by):
    stored_by("0dedfcf")
    for first in 0, 5:
        case = Case.open(shutil.copytree("case", "class/case-001", dirs_exist_ok=True))
        case.buy_labels(range(first, first + 5))
    case.answer("probe", "surprise", "round")
    assert points("class", "key.csv") == [[2, 10]]


def test_an_answer_that_was_handed_in_is_marked(stored_by):
    stored_by("a942cb0")
    assert points("class", "class/key.csv") == [[2, 5]]


@pytest.mark.parametrize(
    ("release", "test", "probe", "sort", "earlier"),
    [
        ("8fe7769", "test.parquet", "probe.parquet", False, [50, 30]),
        ("a942cb0", "table.csv", None, False, [60, 30]),
        ("a942cb0", "table.csv", None, True, [60, 30]),
    ],
)
def test_rounds_of_labels_go_on(stored_by, another_round, release, test, probe, sort, earlier):
    stored_by(release)
    if sort:
        pd.read_csv(test).sort_values("prediction").to_csv(test, index=False)
    printed, answers = another_round(f"--test {test} {f'--probe {probe}' if probe else ''} --out labels", 40)
    assert f"on top of {sum(earlier)}" in printed and answers[-1].name == "answers-3.csv"
    audit = Audit(test, probe, answers=answers, n_permutations=199, controls=False)
    faces = audit.test.table.dropna(subset="gender")
    assert len(faces) == sum(earlier) + 40
    assert faces["gender"].tolist() == [TRUTH["gender"][int(Path(path).stem)] for path in faces["path"]]
    gap = audit.conclusions[0]["gaps"][0]
    assert gap["worse_off"] == "male" and gap["low"] < 0.55 < gap["high"]
    assert "chosen with other" not in audit.summary()


def test_labels_that_were_chosen_without_the_blanks_do_not_stand_for_them(stored_by, another_round):
    stored_by("a942cb0")
    WITH_BLANKS.drop(columns="gender").to_csv("blanks.csv", index=False)

    def conclusion(answers):
        return Audit("blanks.csv", answers=answers, tolerance=15).conclusions[0]

    before = conclusion("labels_with_blanks/sheet-1.csv")
    assert before["largest_possible"] > 0.4 and before["decision"] == "undecided"
    after = conclusion(another_round("--test blanks.csv --out labels_with_blanks", 150)[1])
    assert after["decision"] == "fail" and after["deciding_gap"]["worse_off"] == "female"


def test_labels_of_rows_that_have_no_paths_go_on(stored_by, another_round):
    stored_by("a942cb0")
    TRUTH[["expression", "prediction"]].to_csv("rows.csv", index=False)
    printed, answers = another_round("--test rows.csv --out labels_of_rows", 100)
    assert "on top of 20" in printed
    assert Audit("rows.csv", answers=answers, tolerance=10).conclusions[0]["decision"] == "fail"


def test_a_long_table_can_be_compared_with_todays(stored_by):
    stored_by("8fe7769")
    then = pd.read_csv("audit/table.csv")
    answers = ["labels/sheet-1.csv", "labels/answers-2.csv"]
    Audit("test.parquet", "probe.parquet", answers=answers, n_permutations=199).save("audit")
    now = pd.read_csv("audit/table.csv")
    assert [name for name in now if name in then] == list(then) and now["format_version"].eq(1).all()
    both = then.merge(now, "left", ["measure", "control", "probe", "attribute", "expression"], validate="1:1")
    assert both["estimate_y"].notna().all()
    # The changelog says that the estimators from guesses and from a sample of labels have changed since.
    dia = both.query("measure == 'dia' and control != 'balanced'")
    np.testing.assert_allclose(dia["estimate_y"], dia["estimate_x"], atol=1e-6)


def test_a_program_that_read_the_conclusion_reads_the_next_one(stored_by):
    stored_by("a942cb0")
    then = json.loads(Path("audit/conclusion.json").read_text())
    TRUTH.to_csv("truth.csv", index=False)
    assert main(["audit", "--test", "truth.csv", "--tolerance", "10", "--out", "audit"]) == 3
    assert_kept(then, json.loads(Path("audit/conclusion.json").read_text()))


@pytest.mark.parametrize(("test", "model"), [("test.csv", "model/model.yml"), ("test.parquet", None)])
def test_an_audit_leaves_out_the_images_that_the_weights_list(stored_by, test, model):
    stored_by("a942cb0")
    TRUTH[290:380].to_csv("test.csv", index=False)
    audited = Audit(test, model=model).test
    rows = [int(Path(path).stem) for path in audited.table["path"]]
    assert rows == [*range(290, 300), *range(340, 380)]
    np.testing.assert_allclose(
        audited.embeddings, embeddings("test.parquet")[np.array(rows) - 290], atol=1e-4
    )
