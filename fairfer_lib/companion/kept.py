"""The tables that a chapter keeps, as they travel in an executed notebook."""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import pandas as pd

from fairfer_lib._utils.errors import InputError
from fairfer_lib._utils.wording import some_of

KEY, VERSION = "fairfer_kept", 1


class Results(dict[str, pd.DataFrame]):
    """A chapter's tables by name. ``parameters`` has the values that it ran with."""

    parameters: dict[str, Any]

    def __missing__(self, name: str) -> pd.DataFrame:
        raise KeyError(f"this run kept no table {name!r}. It has: {some_of(self, 20) or 'none'}")


def as_metadata(
    tables: Mapping[str, pd.DataFrame], parameters: dict[str, Any] | None = None
) -> dict[str, Any]:
    """For an output of a notebook, where front ends keep it and do not show it."""
    stored = {
        name: table.astype(object).where(table.notna(), None).to_dict("split", index=False)
        for name, table in tables.items()
    }
    return {KEY: {"version": VERSION, "tables": stored, "parameters": parameters}}


def results(notebook: str | Path | Mapping[str, Any]) -> Results:
    """The tables that an executed chapter computed for its study. Recorded results are not among them.

    Parameters
    ----------
    notebook : path
        A chapter as papermill wrote it, or as Jupyter saved it after running it.

    Returns
    -------
    dict of DataFrame
        The tables by name. Its attribute ``parameters`` has the values that the chapter ran with.
    """
    name = "the notebook" if isinstance(notebook, Mapping) else str(notebook)
    try:
        content = (
            notebook
            if isinstance(notebook, Mapping)
            else json.loads(Path(notebook).expanduser().read_bytes())
        )
        outputs = [output for cell in content["cells"] for output in cell.get("outputs", ())]
        # A run that was killed has no error, but papermill has marked the cells that it did not finish.
        states = {cell["metadata"].get("papermill", {}).get("status") for cell in content["cells"]}
        stopped = states - {None, "completed"} or any(each["output_type"] == "error" for each in outputs)
    except (ValueError, KeyError, TypeError):
        raise InputError(f"{name} is not a Jupyter notebook (.ipynb)") from None
    if stopped:
        raise InputError(f"{name} stopped before its end, so its tables may be unfinished. Run it again.")
    parts = [output["metadata"][KEY] for output in outputs if KEY in output.get("metadata", {})]
    if any(part["version"] > VERSION for part in parts):
        raise InputError(f"{name} was run by a newer release of fairfer_lib. Upgrade to read it.")
    if not (parameters := [part["parameters"] for part in parts if part["parameters"]]):
        raise InputError(f"{name} holds no results. Run the chapter with this release, and give its output.")
    found = Results({name: pd.DataFrame(**table) for part in parts for name, table in part["tables"].items()})
    found.parameters = parameters[-1]
    return found
