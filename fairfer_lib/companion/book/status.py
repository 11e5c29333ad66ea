"""The page that says how this copy of the book was made."""

import os
import platform
from datetime import UTC, datetime
from typing import Any

import pandas as pd
from nbformat import NotebookNode

from fairfer_lib._utils.files import fingerprint
from fairfer_lib.audit.report.markup import table_html
from fairfer_lib.companion.book.chapters import title_of
from fairfer_lib.companion.study.recorded import versions
from fairfer_lib.companion.study.run import Study


def results_fingerprint(executed: NotebookNode) -> str:
    """A name for every table, chart and computed sentence of a chapter."""
    return fingerprint(
        [output.data for cell in executed.cells for output in cell.get("outputs", ()) if "data" in output]
    )


def status_page(study: Study, data: list[dict[str, Any]], executed: dict[str, NotebookNode]) -> str:
    chapters = pd.DataFrame(
        {
            "chapter": title_of(notebook),
            "seconds": round(notebook.metadata.papermill.duration),
            "reused": "reused" in notebook.metadata,
            "results": results_fingerprint(notebook),
        }
        for notebook in executed.values()
    )

    def block(rows: pd.DataFrame) -> str:
        return "```{raw} html\n" + " ".join(table_html(rows).split()) + "\n```"

    def pairs(values: dict[str, Any], *columns: str) -> str:
        return block(
            pd.DataFrame({name: str(value) for name, value in values.items()}.items(), columns=columns)
        )

    return "\n\n".join(
        [
            "# Status of this build",
            f"Built on {datetime.now(UTC):%Y-%m-%d} with {os.cpu_count()} cores ({platform.machine()}).",
            "## Parameters",
            "The seed fixes the drawn faces, training, subsamples and shuffles.",
            pairs(study.parameters.shown(), "parameter", "value"),
            "## Chapters",
            "Times include any training and embedding that the cache lacked. `results` is a fingerprint of a "
            "chapter's tables, charts and computed sentences: two builds agree if it is the same in both. "
            "A reused chapter has the outputs and time of an earlier run of the same code and inputs.",
            block(chapters),
            "## Data",
            "A fingerprint covers a set's image files and labels.",
            block(pd.DataFrame(data)),
            "## Versions",
            pairs(versions(), "package", "version"),
        ]
    )
