"""Run the chapters on real faces, and store the aggregates that they keep.

A chapter's first cell that shows recorded results names, in its metadata ``recorded``, the runs that it
wants. All the code above that cell is run, so a recorded chart cannot differ in method from the live one.
"""

import shlex
from collections import defaultdict
from fnmatch import fnmatch
from pathlib import Path

import pandas as pd
from nbformat import NotebookNode

from fairfer_lib._utils.errors import InputError
from fairfer_lib._utils.outputs import staged_output
from fairfer_lib.companion.book.chapters import chapter_names, read_chapter
from fairfer_lib.companion.book.reuse import executed
from fairfer_lib.companion.kept import results
from fairfer_lib.companion.study import recorded
from fairfer_lib.companion.study.file import Parameters
from fairfer_lib.companion.study.run import Study

RELABELLED = ", relabelled"
WITH_GROUPS = {
    "LFW": "paper-lfw",
    "London": "paper-london",
    "OMI (generated)": "paper-omi",
    "UTKFace": "paper-utkface",
}
RUNS = {
    "FER2013": {"study": "paper"},
    **{data: {"study": study} for data, study in WITH_GROUPS.items()},
    **{
        data + RELABELLED: {"study": study, "overrides": "labeller.relabel=true"}
        for data, study in WITH_GROUPS.items()
    },
}
SMALL_RUNS = {"LFW": {"study": "paper-small"}}


def live_parts(run: str) -> dict[str, NotebookNode]:
    """The chapters that want this run, each up to its recorded results."""
    parts = {}
    for name in chapter_names():
        notebook = read_chapter(name)
        for position, cell in enumerate(notebook.cells):
            if any(fnmatch(run, pattern) for pattern in cell.metadata.get("recorded", ())):
                del notebook.cells[position:]
                parts[name] = notebook
    return parts


def record(data: str, out: Path, *, overrides: str = "", small: bool = False) -> None:
    """Models, embeddings and finished chapters stay in the cache, so a second run resumes the first."""
    runs = {
        run: own | {"overrides": f"{own.get('overrides', '')}; {overrides}".strip("; ")}
        for run, own in (SMALL_RUNS if small else RUNS).items()
    }
    studies = {run: Study(Parameters.check({"data": data, **values}, run)) for run, values in runs.items()}
    options = ["--small"] * small + (["--overrides", overrides] if overrides else [])
    about = recorded.origin(shlex.join(["fairfer", "record", "--data", "DIR", "--out", "DIR", *options]))
    with staged_output(out, "record", [recorded.PROVENANCE]) as folder:
        for study in studies.values():
            study.check()
        tables, about["tables"], about["runs"] = defaultdict(list), {}, {}
        for run, study in studies.items():
            print(f"Recording {run}", flush=True)
            sets, names = recorded.data_summary(study), {"data": run.removesuffix(RELABELLED)}
            for chapter, notebook in executed(live_parts(run), study, sets).items():
                for name, table in results(notebook).items():
                    if about["tables"].setdefault(name, chapter) != chapter:
                        raise InputError(
                            f"{chapter} and {about['tables'][name]} both keep a table named {name}"
                        )
                    tables[name].append(table.assign(**names, relabelled=run.endswith(RELABELLED)))
            parameters = {name: value for name, value in runs[run].items() if value != ""}
            about["runs"][run] = {"parameters": parameters | {"data": "DIR"}, "data": sets}
        for name, parts in tables.items():
            recorded.write_table(pd.concat(parts), folder / f"{name}.csv")
        recorded.describe(folder, about)
