"""From a study to a static site."""

import os
import shutil
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import nbformat

from fairfer_lib._utils.errors import InputError
from fairfer_lib._utils.outputs import staged_output
from fairfer_lib._utils.startup import QUICKLY
from fairfer_lib.audit.report.markup import chart_script
from fairfer_lib.companion import SOURCES, slides
from fairfer_lib.companion.book import kit, reuse
from fairfer_lib.companion.book.chapters import chapter_names, find_chapter, read_chapter
from fairfer_lib.companion.book.exercises import for_students, without_solutions
from fairfer_lib.companion.book.layout import as_page, not_run
from fairfer_lib.companion.book.running import Host, how_to_run
from fairfer_lib.companion.book.status import status_page
from fairfer_lib.companion.study.file import Parameters
from fairfer_lib.companion.study.recorded import data_summary
from fairfer_lib.companion.study.run import Study

INSTRUCTORS_PAGE = "book/instructors.md"


def build_book(
    parameters: Parameters, out: Path, *, only: str | None = None, student: bool = False, fresh: bool = False
) -> None:
    """Execute the chapters and build the site. On any failure ``out`` keeps what it had.

    Unless ``fresh``, a chapter is not run again if nothing that its outputs came from has changed.
    """
    to_run = [find_chapter(only)] if only else chapter_names()
    study = Study(parameters)
    expected = [
        "index.html",
        *([] if student else [slides.FILE]),
        *(f"notebooks/{name}.{kind}" for name in chapter_names() for kind in ("html", "ipynb")),
        *([] if only else [f"{kit.NAME}.zip"]),
    ]
    with staged_output(out, "book", expected) as site, tempfile.TemporaryDirectory() as temporary:
        study.check_architectures()
        study.check()
        source = _copy_sources(Path(temporary, "source"), student)
        notebooks = {name: read_chapter(name) for name in chapter_names()}
        data = data_summary(study)
        executed = reuse.executed({name: notebooks[name] for name in to_run}, study, data, fresh=fresh)
        if student:
            executed = {name: without_solutions(notebook) for name, notebook in executed.items()}

        (site / "notebooks").mkdir()
        host = Host.find()
        for name, notebook in notebooks.items():
            download = for_students(notebook, parameters, host and host.site)
            running = "" if name.endswith("_index") else how_to_run(name, parameters, download, host)
            page = as_page(name, executed[name], download, running) if name in executed else not_run(notebook)
            nbformat.write(page, source / "notebooks" / f"{name}.ipynb")
            nbformat.write(download, site / "notebooks" / f"{name}.ipynb")
        if not student:
            slides.write_slides(executed, site)
        (source / "book" / "status.md").write_text(status_page(study, data, executed), encoding="utf-8")
        print("Building the site", flush=True)
        with ThreadPoolExecutor(1) as beside:
            pages = beside.submit(run_sphinx, source)
            if not only:
                kit.write_kit(notebooks, study, site, host and host.site, fresh=fresh)
        shutil.copytree(pages.result(), site, dirs_exist_ok=True)


def _copy_sources(source: Path, student: bool) -> Path:
    shutil.copytree(SOURCES / "book", source / "book", copy_function=shutil.copyfile)
    for name in "_config.yml", "_toc.yml":
        shutil.copyfile(SOURCES / name, source / name)
    (source / "notebooks").mkdir()
    (source / "book" / "static" / "charts.js").write_text(chart_script(), encoding="utf-8")
    if student:  # Other pages link to this one, so it stays, empty.
        (source / INSTRUCTORS_PAGE).write_text(
            "# For instructors\n\nThe student edition leaves this page out.\n"
        )
    return source


def run_sphinx(source: Path) -> Path:
    """Build the pages in ``source``, and return the site's folder. Any warning is a failure."""
    jupyter_book = [sys.executable, "-c", f"{QUICKLY}; from jupyter_book.cli.main import main; main()"]
    result = subprocess.run(
        [*jupyter_book, "build", str(source), "--warningiserror", "--keep-going", "--nitpick", "--quiet"],
        capture_output=True,
        text=True,
        env=os.environ | {"NO_COLOR": "1"},
    )
    if result.returncode:
        causes = result.stderr.split("Traceback (most recent call last)")[0].strip() or result.stderr
        raise InputError(f"the site did not build:\n{causes.replace(f'{source}/', '')}")
    return source / "_build" / "html"
