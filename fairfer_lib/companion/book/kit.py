"""The student kit: notebooks without answers, the library, and drawn embeddings that need no torch."""

import re
import shutil
import tempfile
from dataclasses import replace
from pathlib import Path

import nbformat
import yaml
from nbformat import NotebookNode

from fairfer_lib import __version__
from fairfer_lib.companion import NOTEBOOKS, RECORDED, SOURCES, STUDIES
from fairfer_lib.companion.book.exercises import for_students
from fairfer_lib.companion.checks import KEY_CELL
from fairfer_lib.companion.study.file import Parameters
from fairfer_lib.companion.study.run import Study
from fairfer_lib.data.embedding_table import write_embedding_table

NAME = "fairfer-kit"
PACKAGES = (
    "altair filelock jinja2 jupyterlab numba pandas pillow pyarrow pydantic pyyaml safetensors scikit-learn "
    "tqdm"
)
PROJECT = """\
[build-system]
requires = ["hatchling"]
build-backend = "hatchling.build"

[project]
name = "fairfer-lib"
version = "{version}"
requires-python = ">=3.11"
dependencies = {packages}
"""
# The model answer solves any capstone case, and the commands need what the kit leaves out.
LEFT_OUT = shutil.ignore_patterns("__pycache__", "_sources", "cli", "model_answer.py")


def write_kit(notebooks: dict[str, NotebookNode], study: Study, site: Path, address: str | None) -> None:
    """The embeddings are the study's if it is of drawn faces. Those of real ones are personal data."""
    if not study.file.dials:
        study = Study(Parameters(backbone=study.parameters.backbone))
    with tempfile.TemporaryDirectory() as temporary:
        kit = Path(temporary, NAME)
        library = shutil.copytree(Path(__file__).parents[2], kit / "fairfer_lib", ignore=LEFT_OUT)
        for folder in RECORDED, STUDIES:
            shutil.copytree(folder, library / "_sources" / folder.relative_to(SOURCES))
        for chapter in NOTEBOOKS.glob("*.py"):  # Of each source, only what the self-checks read.
            key = "".join(chapter.read_text(encoding="utf-8").partition(KEY_CELL)[1:])
            (library / "_sources" / "notebooks" / chapter.name).write_text(key, encoding="utf-8")
        project = PROJECT.format(version=__version__, packages=PACKAGES.split())
        (kit / "pyproject.toml").write_text(project)
        readme = (SOURCES / "book" / "kit.md").read_text(encoding="utf-8")
        (kit / "README.md").write_text(re.sub(r"<p><a .*\n\n", "", readme), encoding="utf-8")
        _store(study, kit / "data")
        stored = Parameters(study="data/study.yml", data="data")
        for name, notebook in notebooks.items():
            nbformat.write(for_students(notebook, stored, address, alone=False), kit / f"{name}.ipynb")
        shutil.make_archive(str(site / NAME), "zip", temporary, NAME)


def _store(study: Study, folder: Path) -> None:
    audit = study.audit()
    for name, images in {"test": audit.test, **audit.probes}.items():
        stored = replace(images, table=images.table.drop(columns="path"))
        write_embedding_table(stored, folder / f"{name}.parquet")
    file = study.file.model_dump(include={"version", "title", "about"}) | {
        "test": {"embeddings": "test.parquet"},
        "probes": {name: {"embeddings": f"{name}.parquet"} for name in study.probes},
        "attributes": {name: {} for name in study.attributes},
    }
    (folder / "study.yml").write_text(yaml.safe_dump(file, sort_keys=False), encoding="utf-8")
