"""Run each shell block of the README and the manual, on replicas of the data sets made from drawn faces."""

import os
import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import pandas as pd
import pytest

from fairfer_lib.cli import main
from fairfer_lib.companion import SOURCES
from fairfer_lib.companion.book import build
from fairfer_lib.companion.book.chapters import chapter_names, find_chapter, read_chapter, tagged
from fairfer_lib.companion.book.execute import Job, execute
from fairfer_lib.companion.book.layout import as_page
from fairfer_lib.companion.study.drawn import drawn_set
from fairfer_lib.companion.study.file import Parameters, read_study_file
from fairfer_lib.companion.study.run import Study
from tests import light, replicas
from tests.small import FEW_SEEDS, ONE_EPOCH, SMALL_DRAWN

pytestmark = pytest.mark.slow

DOCUMENTS = [SOURCES / "README.md", *sorted((SOURCES / "book" / "manual").glob("*.md"))]
# The commands are run as written, with parameters added that make them small and keep them offline.
# One book is built, by the installed package. The other book commands are noted, and taken as far as that.
SMALL = ["-p", "backbone", "test_resnet", "-p", "n_permutations", "199"]
SMALL += ["-p", "overrides", f"{ONE_EPOCH}; {FEW_SEEDS}"]
SHRINK = f"""
set -euo pipefail
fairfer() {{
  case "$*" in
    book*) echo "${{*@Q}}" >> books.txt ;;
    *--study*) command fairfer "$@" {shlex.join(SMALL)} ;;
    train*) command fairfer "$@" --architecture test_resnet --no-pretrained --epochs 1 ;;
    record*|planted*|'get '*) ;;  # They need the real faces or the network. Their own tests use stand-ins.
    *) command fairfer "$@" ;;
  esac
}}
papermill() {{ command papermill "$@" -p overrides "{SMALL_DRAWN}"; }}
"""


def blocks(document):
    return re.findall(r"^```bash\n(.*?)^```", document.read_text(), re.MULTILINE | re.DOTALL)


def faces(name, size):
    drawn = drawn_set(name, size).table
    codes = {
        new: pd.factorize(drawn[old], sort=True)[0]
        for new, old in (("gender", "ears"), ("race", "coat"), ("age", "crest"))
    }
    return drawn[["path", "expression"]].assign(
        **codes, split=["train", "test", "train", "test", "valid"] * (size // 5)
    )


def run(script, folder, program=sys.executable):
    environment = os.environ | {
        "PATH": f"{Path(program).parent}{os.pathsep}{os.environ['PATH']}",
        "HF_HUB_OFFLINE": "1",
        "SLURM_ARRAY_TASK_ID": "0",
        "SLURM_SUBMIT_DIR": str(folder),
    }
    result = subprocess.run(
        ["bash", "-c", SHRINK + script], cwd=folder, env=environment, capture_output=True, text=True
    )
    assert result.returncode == 0, f"{script}\n{result.stderr[-3000:]}"


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    """A folder in which the manual's commands have been run."""
    folder, people = tmp_path_factory.mktemp("manual"), faces("people", 560)
    data = folder / "data"
    replicas.write_affectnet(people, data / "affectnet")
    replicas.write_hu_affectnet(people, data / "hu" / "affectnet")
    replicas.write_rafdb(people, data / "rafdb")
    replicas.write_hu_rafdb(people, data / "hu" / "rafdb")
    replicas.write_fer2013_csv(people, data / "fer2013")
    replicas.write_utkface(faces("first probe", 200), data / "utkface")
    replicas.write_fairface(faces("second probe", 300), data / "fairface")
    (data / "lfw_smile").mkdir()
    pd.DataFrame(
        {
            "path": people["path"],
            "expression": people["expression"].map(
                lambda name: "smile" if name == "happiness" else "no_smile"
            ),
            "gender": people["gender"].map({0: "male", 1: "female"}),
            "subject": people.index // 2,
        }
    ).to_csv(data / "lfw_smile" / "labels.csv", index=False)
    shutil.copytree(SOURCES / "notebooks", folder / "notebooks")
    for document in DOCUMENTS[1:]:
        for block in blocks(document):
            run(block, folder)
    return folder


@pytest.fixture(scope="module")
def installed(folder, tmp_path_factory):
    """The student edition of the paper's own study, as the installed wheel builds it."""
    target = tmp_path_factory.mktemp("installed")
    light.pip("wheel", "--wheel-dir", wheels := tmp_path_factory.mktemp("wheels"), SOURCES)
    light.pip("install", "--target", target, *wheels.iterdir())
    # The kit is of the drawn study, which takes minutes to train at its full size.
    drawn = read_study_file(Parameters(backbone="test_resnet", overrides=SMALL_DRAWN))
    studies = target / "fairfer_lib" / "_sources" / "notebooks" / "studies"
    (studies / "drawn.yml").write_text(drawn.model_dump_json(exclude_unset=True))
    script = f"""
    export PYTHONPATH={target}
    {sys.executable} -c 'import fairfer_lib; assert "/installed" in fairfer_lib.__file__'
    command fairfer book --study affectnet --student {shlex.join(SMALL)}
    fairfer audit --test data/fer2013 --probe utkface.parquet --model my-model/model.yml --out by-installed
    """
    run(script, folder, target / "bin" / "fairfer")
    return folder / "_build" / "student"


def test_the_installed_package_audits_and_runs_every_experiment_of_the_paper(folder, installed):
    pages = {name: (installed / "notebooks" / f"{name}.html").read_text() for name in chapter_names()}
    for name in chapter_names()[1:13]:
        lacking = re.findall(r"Not run on this study: this section needs ([^.]*)", pages[name])
        # A model that is trained for one epoch on replicas may have no finding to follow up.
        one_seed = "group labels on the test set, and two seeds or more"
        assert set(lacking) <= {"a finding of the audited model", one_seed}
    for attribute in "gender", "race", "age":
        assert f"validated gaps for {attribute}" in pages["05_validation"]
    assert "Recorded, not computed by this build" in pages["05_validation"]
    assert "fairfer-chart" in (folder / "by-installed" / "report.html").read_text()


def test_the_student_edition_holds_no_solution(installed):
    text = " ".join(
        path.read_text() for path in installed.rglob("*") if path.suffix in (".html", ".ipynb", ".md")
    )
    solutions = [
        cell for name in chapter_names() for cell in read_chapter(name).cells if tagged(cell, "solution")
    ]
    assert len(solutions) == text.count('class="exercise admonition"') > 0
    assert [cell.source for cell in solutions if cell.source[:45] in text] == []
    assert 'class="solution' not in text and "Common misconceptions" not in text


def test_each_documented_book_has_its_data_and_its_chapter(folder, monkeypatch):
    def begin(parameters, out, *, only, **_):
        assert not only or find_chapter(only)
        (study := Study(parameters)).check_architectures()
        if not study.file.dials:
            study.check()

    monkeypatch.chdir(folder)
    monkeypatch.setattr(build, "build_book", begin)
    commands = (folder / "books.txt").read_text().splitlines()
    assert len(commands) > 4 and [each for each in commands if main(shlex.split(each))] == []


def test_a_study_without_labels_says_what_it_lacks_and_the_manuals_study_file_runs(folder, monkeypatch):
    manual = (SOURCES / "book" / "manual" / "studies.md").read_text()
    (folder / "mine.yml").write_text(re.findall(r"```yaml\n(.*?)```", manual, re.DOTALL)[0])
    shutil.copytree(folder / "my-model", folder / "data" / "my-model")
    monkeypatch.chdir(folder)
    unlabelled = Parameters(study="fer2013", backbone="test_resnet", overrides=ONE_EPOCH, n_permutations=199)
    studies = {"unlabelled": unlabelled, "mine": Parameters(study="mine.yml", n_permutations=199)}
    chapters = {
        "unlabelled": [name for name in chapter_names() if '"labels")' in str(read_chapter(name).cells)],
        "mine": ["05_validation", "10_probes"],
    }
    pairs = [(study, name) for study in studies for name in [*chapters[study], "18_verdict"]]
    jobs = [Job(name, read_chapter(name), studies[study].model_dump()) for study, name in pairs]
    pages = {
        pair: str(as_page(pair[1], done, done, "").cells)
        for pair, done in zip(pairs, execute(jobs), strict=True)
    }
    validation = pages["unlabelled", "05_validation"]
    assert "needs demographic labels on the test set" in validation and "## Scoring the methods" in validation
    assert "What to see" not in pages["unlabelled", "08_composition"]
    assert "gender: not measured" in pages["unlabelled", "18_verdict"]
    assert "Study: My model" in pages["mine", "18_verdict"]


def test_the_readme_audits_a_model(folder):
    shutil.copytree(folder / "my-model", folder / "readme")
    for name in "data", ".venv":
        (folder / "readme" / name).symlink_to(folder / "data" if name == "data" else sys.prefix)
    for block in blocks(DOCUMENTS[0]):
        if not block.startswith("make "):
            run(block, folder / "readme")
    assert set(pd.read_csv(folder / "readme" / "audit" / "results.csv")["measure"]) == {"dia", "deo"}


def test_ci_runs_every_documented_make_target():
    documented = {
        target
        for document in DOCUMENTS
        for target in re.findall(r"(?:`|^)make ([\w-]+)", document.read_text(), re.MULTILINE)
    }
    assert documented == set(
        re.findall(r"^(?:time )?make ([\w-]+)", (SOURCES / ".ci" / "run").read_text(), re.MULTILINE)
    )
