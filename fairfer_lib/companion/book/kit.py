"""The student kit: notebooks without answers, and the light distribution with a stored study in it."""

import re
import shutil
import tempfile
import tomllib
from importlib.metadata import distributions
from pathlib import Path

import nbformat
from nbformat import NotebookNode

from fairfer_lib.companion import NOTEBOOKS, RECORDED, SOURCES, STUDIES
from fairfer_lib.companion.book.exercises import for_students
from fairfer_lib.companion.book.reuse import KeptOutputs
from fairfer_lib.companion.checks import KEY_CELL
from fairfer_lib.companion.planted.design import drawn_families
from fairfer_lib.companion.study.file import Parameters
from fairfer_lib.companion.study.recorded import data_summary
from fairfer_lib.companion.study.run import Study
from fairfer_lib.companion.study.stored import store_study

NAME = "fairfer-kit"
LIGHT_PROJECT = Path("light", "pyproject.toml")
JUPYTER = ("jupyterlab", "ipykernel", "ipython")
CELLS_THAT_THE_LIBRARY_READS = (KEY_CELL, '# %% tags=["rule"]\n')
# These solve the hand-ins and the capstone.
SOLUTIONS = ("assignments", "model_answer.py", "example_report.*")
LEFT_OUT = shutil.ignore_patterns("__pycache__", "_sources", *SOLUTIONS)


def write_kit(
    notebooks: dict[str, NotebookNode], study: Study, site: Path, address: str | None, *, fresh: bool = False
) -> None:
    """Write the kit's archive into ``site``. ``address`` is where the book is served, if that is known."""
    with tempfile.TemporaryDirectory() as temporary:
        kit = Path(temporary, NAME)
        _copy_library(library := kit / "library")
        _store(study, library / STUDIES.relative_to(SOURCES), fresh)
        (kit / "requirements.txt").write_text(_requirements())
        readme = (SOURCES / "book" / "kit.md").read_text(encoding="utf-8")
        (kit / "README.md").write_text(re.sub(r"<p><a .*\n\n", "", readme), encoding="utf-8")
        for name, notebook in notebooks.items():
            nbformat.write(for_students(notebook, None, address, alone=False), kit / f"{name}.ipynb")
        shutil.make_archive(str(site / NAME), "zip", temporary, NAME)


def _store(study: Study, studies: Path, fresh: bool) -> None:
    """The study if it draws its faces and trains its models, and otherwise the default one.

    Embeddings of real faces are personal data.
    """
    if not study.file.dials or study.file.model_files():
        study = Study(Parameters())

    def write(folder: Path) -> None:
        print("Storing the drawn study for the kit", flush=True)
        store_study(study, [family.arrays() for family in drawn_families(study)], folder)

    KeptOutputs(study, data_summary(study)).copy_files("kit", write, studies, fresh=fresh)


def _copy_library(library: Path) -> None:
    """What the light distribution is built from, laid out as in a clone, without the solutions."""
    shutil.copytree(Path(__file__).parents[2], library / "fairfer_lib", ignore=LEFT_OUT)
    for folder in RECORDED, STUDIES:
        shutil.copytree(folder, library / folder.relative_to(SOURCES))
    (library / LIGHT_PROJECT).parent.mkdir()
    for name in LIGHT_PROJECT, "LICENSE", "_config.yml", "_toc.yml", "book/rubric.md":
        shutil.copyfile(SOURCES / name, library / name)
    for chapter in NOTEBOOKS.glob("*.py"):
        cells = re.split(r"(?m)^(?=# %%)", chapter.read_text(encoding="utf-8"))
        kept = "".join(cell for cell in cells if cell.startswith(CELLS_THAT_THE_LIBRARY_READS))
        (library / "notebooks" / chapter.name).write_text(kept, encoding="utf-8")


def _requirements() -> str:
    """No release newer than those that ran the chapters in this build. An older Python needs older ones."""
    project = tomllib.loads((SOURCES / LIGHT_PROJECT).read_text(encoding="utf-8"))["project"]
    lines = ["# Up to the versions that this book was built with.", f"./library/{LIGHT_PROJECT.parent}"]
    for name in *JUPYTER, *(each.partition(">=")[0] for each in project["dependencies"]):
        if installed := next(iter(distributions(name=name)), None):
            major, minor = re.findall(r"\d+", f"{installed.version}.0")[:2]
            lines.append(f"{name}<{major}.{int(minor) + 1}")
        else:
            lines.append(name)
    return "\n".join(lines) + "\n"
