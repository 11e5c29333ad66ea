"""An executed chapter hands over its tables and its parameters."""

import re

import nbformat
import numpy as np
import pandas as pd
import papermill
import pytest
from nbformat.v4 import new_code_cell, new_notebook, new_output

from fairfer_lib import results
from fairfer_lib._utils.errors import InputError
from fairfer_lib.companion import NOTEBOOKS, SOURCES, kept, page
from tests.small import SMALL_DRAWN


def written(path, *parts, **last_cell):
    outputs = [new_output("display_data", {"text/plain": ""}, metadata=part) for part in parts]
    nbformat.write(new_notebook(cells=[new_code_cell(outputs=outputs), new_code_cell(**last_cell)]), path)
    return path


def test_tables_come_back_as_they_were_and_the_last_of_a_name_counts(tmp_path):
    table = pd.DataFrame({"group": ["007", "NA"], "p": [1.23456789e-9, np.nan], "found": [True, False]})
    parts = kept.as_metadata({"gaps": table[:1]}, {"alpha": 0.01}), kept.as_metadata({"gaps": table})
    found = results(written(tmp_path / "out.ipynb", *parts))
    pd.testing.assert_frame_equal(found["gaps"], table, atol=0, rtol=1e-12)
    assert found.parameters == {"alpha": 0.01}
    with pytest.raises(KeyError, match="It has: gaps"):
        found["gap"]


def test_a_notebook_without_whole_results_is_refused_with_the_cause(tmp_path):
    part = kept.as_metadata({}, {"alpha": 0.01})
    newer = {kept.KEY: part[kept.KEY] | {"version": kept.VERSION + 1}}
    error = new_output("error", ename="KeyboardInterrupt", evalue="", traceback=[])
    for path, cause in (
        (NOTEBOOKS / "02_dia.ipynb", "holds no results"),
        (NOTEBOOKS / "02_dia.py", "not a Jupyter notebook"),
        (written(tmp_path / "jupyter.ipynb", part, outputs=[error]), "stopped before its end"),
        *(
            (written(tmp_path / state, part, metadata={"papermill": {"status": state}}), "stopped before")
            for state in ("failed", "running", "pending")
        ),
        (written(tmp_path / "b.ipynb", newer), "newer release"),
    ):
        with pytest.raises(InputError, match=cause):
            results(path)


def test_cells_get_the_checked_values(monkeypatch):
    monkeypatch.setattr(page, "display", lambda *_, **__: None)
    namespace = {"overrides": SMALL_DRAWN, "alpha": "1e-2", "seed": "0"}
    page.open_study(namespace)
    assert namespace == {"overrides": SMALL_DRAWN, "alpha": 0.01, "seed": 0}


@pytest.mark.slow
def test_the_manuals_sweep(tmp_path, monkeypatch):
    manual = (SOURCES / "book" / "manual" / "studies.md").read_text(encoding="utf-8")
    (sweep,) = re.findall(r"```python\n(.*?)```", manual, re.DOTALL)
    (tmp_path / "notebooks").symlink_to(NOTEBOOKS)
    monkeypatch.chdir(tmp_path)
    execute = papermill.execute_notebook

    def small(source, out, values):
        """With alpha as text, which is how a YAML file gives 1e-2."""
        return execute(
            source, out, {"alpha": f"{values['alpha']:e}", "overrides": SMALL_DRAWN}, progress_bar=False
        )

    monkeypatch.setattr(papermill, "execute_notebook", small)
    exec(sweep, names := {})
    assert len(sweep.strip().splitlines()) <= 10 and "paper" in (tmp_path / "sweep.svg").read_text()
    counts = names["counts"].query("name == 'DiA'").set_index("alpha")["paper"]
    p_values = results(names["out"])["dia"]["p_paper"]
    assert counts.to_dict() == {alpha: (p_values <= alpha).sum() for alpha in (0.01, 0.05, 0.1)}
