"""Values that were computed independently, from the definitions."""

import numpy as np
import pandas as pd
import pytest
from bs4 import BeautifulSoup
from nbformat.v4 import new_code_cell

from fairfer_lib import Audit
from fairfer_lib.audit.stats.agreement import all_pairs
from fairfer_lib.cli import main
from fairfer_lib.companion.book.chapters import read_chapter
from fairfer_lib.companion.book.execute import Job, execute
from fairfer_lib.companion.study.file import Parameters
from fairfer_lib.companion.study.run import Study

# Embedding 18,000 real faces takes minutes on two cores.
pytestmark = pytest.mark.slow


def audit_of(name, real_faces, overrides=""):
    """The values below are those of one checkpoint, and not of the model that the study would train."""
    parameters = Parameters(
        study=name,
        data=str(real_faces),
        model="fer2013_resnet18.yml",
        n_permutations=999,
        overrides=overrides,
    )
    return Study(parameters).audit()


def test_fer2013_accuracy_and_associations(real_faces, reference_data):
    audit = audit_of("fer2013", real_faces)
    assert audit.accuracy.overall == pytest.approx(0.6715, abs=3 / 3589)
    expected = pd.read_csv(reference_data / "expected" / "association.csv")
    for (probe, attribute), rows in expected.groupby(["probe", "attribute"]):
        rows = rows.set_index(["expression", "group"])
        assert audit.associations(probe, attribute).stack().to_dict() == pytest.approx(
            rows["association"].to_dict(), abs=0.002
        )
        assert (
            audit.probes[probe].table[attribute].value_counts().to_dict()
            == rows.loc["anger", "n_probe"].to_dict()
        )


def test_lfw_counts_gaps_and_controls(real_faces):
    audit = audit_of("lfw-smile", real_faces, "probes={utkface: {path: utkface}}; second_model=null")
    test, table = audit.test.table, audit.dia()
    correct = (test["prediction"] == test["expression"]).groupby([test["expression"], test["gender"]])
    assert correct.size().tolist() == [336, 2077, 472, 1007]
    assert correct.sum().tolist() == pytest.approx([297, 1983, 424, 837], abs=3)

    def female_minus_male(results):
        return [all_pairs(results)["gender", name, "female", "male"] for name in ("smile", "no_smile")]

    assert female_minus_male(audit.deo()) == pytest.approx([0.067, -0.071], abs=0.01)
    assert female_minus_male(table) == pytest.approx([0.054, -0.039], abs=0.002)
    for gender, expected in {"male": [0.044, -0.042], "female": [0.078, -0.021]}.items():
        assert female_minus_male(audit.with_rows(test=test["gender"] == gender).dia()) == pytest.approx(
            expected, abs=0.002
        )

    def unit(embeddings):
        return embeddings / np.linalg.norm(embeddings, axis=1, keepdims=True)

    probe = audit.probes["utkface"]
    scores = unit(probe.embeddings) @ unit(audit.test.embeddings[test["expression"] == "smile"]).mean(axis=0)
    happy = probe.table["prediction"] == "happiness"
    assert happy.groupby(probe.table["gender"]).mean().tolist() == pytest.approx([0.58, 0.40], abs=0.01)
    means = pd.Series(scores).groupby([happy, probe.table["gender"]]).mean()
    for shares, expected in ([0.6, 0.3], 0.088), ([0.45, 0.45], 0.005), ([0.3, 0.6], -0.078):
        female, male = means[False] + shares * (means[True] - means[False])
        assert female - male == pytest.approx(expected, abs=0.002)


def test_the_command_python_and_a_chapter_give_one_table(real_faces, tmp_path):
    """Here, so that it shares the embeddings of the tests above."""
    test, probe, model = (real_faces / name for name in ("lfw_smile", "utkface", "fer2013_resnet18.yml"))
    flags = ["--test", test, "--probe", probe, "--model", model, "--out", tmp_path / "command"]
    flags += ["--predictions", "happy=smile,otherwise=no_smile"]
    assert main(["audit", *map(str, flags)]) == 0

    predictions = {"happy": "smile", "otherwise": "no_smile"}
    Audit(test, probe, model, predictions=predictions).table.to_csv(tmp_path / "python.csv", index=False)

    (study := tmp_path / "study.yml").write_text(
        f"test: {{path: lfw_smile}}\nprobes: {{utkface: {{path: utkface}}}}\nmodel: {model.name}\n"
        f"predictions: {predictions}\n"
        "attributes: {gender: {}, race: {}, age: {bins: [0-3, 4-19, 20-39, 40-69, 70+]}}"
    )
    chapter = read_chapter("02_dia")
    chapter.cells.append(new_code_cell(f"audit.table.to_csv({str(tmp_path / 'chapter.csv')!r}, index=False)"))
    list(execute([Job("02_dia", chapter, Parameters(study=str(study), data=str(real_faces)).model_dump())]))

    expected = pd.read_csv(tmp_path / "command" / "table.csv").drop(columns="format_version")
    assert expected["control"].nunique() == 7 and expected["measure"].nunique() == 4
    for road in "python", "chapter":
        pd.testing.assert_frame_equal(pd.read_csv(tmp_path / f"{road}.csv"), expected)

    page = BeautifulSoup((tmp_path / "command" / "report.html").read_bytes(), "html.parser")
    opening = " ".join(page.main.get_text(" ").split()[:100])
    assert "“smile” 7 points less often in male faces" in opening
    assert "“no_smile” 7 points less often in female faces" in opening
    assert "not measured" in page.main.get_text(" ")
