"""The files that the command writes, and its exit status."""

import json
import re
import shlex
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from bs4 import BeautifulSoup
from PIL import Image

from fairfer_lib import Audit
from fairfer_lib.audit.measures.inputs import Inputs
from fairfer_lib.audit.report import markup, report
from fairfer_lib.cli import main
from fairfer_lib.data.manifest import EmbeddingTable


@pytest.fixture
def run(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(markup, "chart_script", lambda: "")

    def audit(test, flags=""):
        test.to_csv("test.csv", index=False)
        return main(shlex.split(f"audit --test test.csv --out 'my audit' {flags}"))

    return audit


def page(folder="my audit"):
    return BeautifulSoup(Path(folder, "report.html").read_text("utf-8"), "html.parser")


@pytest.mark.parametrize(
    ("tolerance", "status", "decision"),
    [(None, 0, None), (60, 0, "pass"), (10, 3, "fail"), (40, 4, "undecided")],
)
def test_the_decision_is_in_the_exit_status_and_the_json(run, smiles, tolerance, status, decision):
    test = smiles(female=(10, 10), male=(90, 10))
    assert run(test, f"--tolerance {tolerance}" if tolerance else "") == status
    stored = json.loads(Path("my audit/conclusion.json").read_text(), parse_constant=pytest.fail)
    assert stored == {"format_version": 1, "conclusions": Audit(test, tolerance=tolerance).conclusions}
    assert stored["conclusions"][0]["decision"] == decision
    assert not page().select("#dia, img") and "DiA" not in page().nav.text


def test_one_failure_outweighs_what_is_undecided_and_unmeasured_is_valid_json(run, smiles):
    test = smiles(female=(10, 10), male=(90, 10)).assign(scarf="yes")
    assert run(test, "--tolerance 10 --attribute gender --attribute scarf") == 3
    scarf = json.loads(Path("my audit/conclusion.json").read_text(), parse_constant=pytest.fail)[
        "conclusions"
    ][1]
    assert (scarf["status"], scarf["decision"], scarf["largest_possible"]) == (
        "not measured",
        "undecided",
        None,
    )


def test_the_advice_keeps_to_the_users_folders(run, smiles, capsys):
    test = smiles(female=(10, 10), male=(40, 10))
    run(test.assign(gender=test["gender"].where(test.index % 20 == 0)), "--random-labels --tolerance 3")
    command = page().pre.text
    assert command in capsys.readouterr().out
    assert shlex.split(command)[-2:] == ["--out", str(Path("my audit/labels"))]


def test_faces_are_shown_only_when_asked_for_and_in_the_models_own_classes(run, table, capsys):
    test = table(
        female={"smile>happy": 50, "no_smile>sad": 50},
        male={"smile>happy": 20, "smile>fear": 25, "smile>sad": 5, "no_smile>sad": 50},
    )
    flags = "--predictions happy=smile,otherwise=no_smile"
    assert run(test, f"{flags} --faces") == 1 and "gives no paths" in capsys.readouterr().err
    test["path"] = [f"{number}.png" for number in test.index]
    # Only the men's misread smiles have a file.
    for path in test["path"][120:150]:
        Image.effect_noise((8, 8), 64).save(path)
    assert run(test, flags) == 0 and not page()("img")
    assert "reading “smile” as “fear”. That happens to 50.0% of male faces" in page().text
    assert run(test, f"{flags} --faces") == 0
    assert len(page().select(".gallery")[0]("img")) == 16
    assert {each.text for each in page()("figcaption")} <= {"smile, read as fear", "smile, read as sadness"}
    for path in Path().glob("*.png"):
        path.unlink()
    assert run(test, f"{flags} --faces") == 0 and "cannot be read" in page().text


def test_the_report_links_to_nothing_outside_itself_and_names_a_chapter_that_exists(run, smiles):
    run(smiles(female=(10, 10), male=(90, 10)))
    assert all(page().select(link["href"]) for link in page()("a"))
    title = re.search("chapter “(.*?)”", page().text)[1]
    chapters = (Path(__file__).parents[3] / "notebooks").glob("*.py")
    assert any(f"# # {title}\n" in path.read_text("utf-8") for path in chapters)


def test_only_a_group_model_gives_a_lead_and_it_has_its_counts(smiles, tmp_path, monkeypatch):
    def embedded(rows):
        vectors = np.random.default_rng(len(rows)).normal(0, 0.1, (len(rows), 4)).astype("float32")
        vectors[:, 0] += np.where(rows["gender"] == "male", 1, -1)
        return EmbeddingTable(rows.assign(path=rows.index.astype(str)), embeddings=vectors)

    test, probe = (
        embedded(smiles(female=(10, 10), male=(90, 10))),
        embedded(smiles(20, female=(0, 0), male=(0, 0))),
    )
    monkeypatch.setattr(markup, "chart_script", lambda: "")
    own = Audit(
        replace(test, table=test.table.drop(columns="gender")), probe, controls=False, n_permutations=99
    )
    own.save(tmp_path / "own")
    assert own.measure("guessed_deo")["significant"].any() and "conclusion" not in own.charts()
    assert "40 points" not in page(tmp_path / "own").text + own.summary()

    class Same:
        def embed(self, images):
            return images

    Audit.of({"model": Inputs.of(own.inputs.sets, own.options, group_encoder=Same())}).save(
        tmp_path / "other"
    )
    assert (
        "40 points less often in faces guessed to be “male” than in faces guessed to be “female”. "
        "That rests on 200 and 200 faces"
    ) in page(tmp_path / "other").text


@pytest.mark.parametrize("column", ["expression", "prediction"])
def test_too_many_classes_are_refused_at_once(run, column, capsys):
    test = pd.DataFrame({"expression": ["p", "q"] * 61, "prediction": "p", "coat": ["a"] * 61 + ["b"] * 61})
    assert run(test.assign(**{column: [f"c{number}" for number in range(61)] * 2})) == 1
    assert f"'{column}' has 61 classes, and the limit is 60" in capsys.readouterr().err


def test_a_chart_that_fails_costs_nothing_else(run, smiles, monkeypatch, caplog):
    monkeypatch.setattr(report, "report_charts", lambda _: 1 / 0)
    assert run(smiles(female=(10, 10), male=(90, 10)), "--tolerance 10") == 3
    assert {path.name for path in Path("my audit").glob("[!.]*")} == set(report.FILES)
    assert "no charts" in page().select_one(".warnings").text and "no charts" in caplog.text


@pytest.mark.slow
@pytest.mark.skipif(sys.platform != "linux", reason="it needs ulimit -v")
def test_an_audit_under_a_limit_on_memory_is_written(smiles, tmp_path, empty_cache):
    smiles(female=(10, 10), male=(90, 10)).to_csv(tmp_path / "test.csv", index=False)
    program = "import sys; from fairfer_lib.cli import main; sys.exit(main())"
    command = [sys.executable, "-c", program, "audit", "--test", "test.csv", "--out", "out"]
    limited = f"ulimit -v 8000000 -c 0; {shlex.join(command)}"
    done = subprocess.run(["bash", "-c", limited], cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode == 0 and "ulimit -v" in done.stderr
    assert "This model is biased" in page(tmp_path / "out").text


@pytest.mark.parametrize("kept", [0, 0.5])
def test_a_truncated_script_in_the_cache_is_made_again(empty_cache, monkeypatch, kept):
    calls = []
    monkeypatch.setattr(markup, "converted", lambda _: calls.append(1) or bytes(range(32, 127)))
    whole = markup.chart_script()
    assert markup.chart_script() == whole and len(calls) == 1
    (file,) = empty_cache.glob("scripts/*")
    file.write_bytes(file.read_bytes()[: int(kept * file.stat().st_size)])
    assert markup.chart_script() == whole and len(calls) == 2
