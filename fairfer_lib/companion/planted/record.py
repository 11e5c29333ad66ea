"""The files of ``fairfer planted``."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from fairfer_lib.audit.report.export import save_chart
from fairfer_lib.companion.planted import pages, scoring
from fairfer_lib.companion.planted.benchmark import Benchmark, by_name
from fairfer_lib.companion.planted.methods import Method
from fairfer_lib.companion.study.recorded import PROVENANCE, describe, write_table

FILES = ("answers.parquet", "scores.csv", "models.csv", "unplanted.csv", "chart.svg", PROVENANCE)


def write_record(benchmark: Benchmark, own: Sequence[Method], about: dict[str, Any], folder: Path) -> str:
    """Write ``FILES``, and return the main table as text."""
    answers = benchmark.answers(*own).astype({"gap": "float32", "error": "float32"})
    answers.to_parquet(folder / "answers.parquet", compression="zstd", index=False)
    write_table(scores := scoring.scores(answers), folder / "scores.csv")
    write_table(benchmark.models, folder / "models.csv")
    write_table(benchmark.unplanted_answers(*own), folder / "unplanted.csv")
    shown = [*pages.PICTURED, *by_name(own)]
    save_chart(pages.against_truth(answers, shown), folder / "chart.svg")
    sizes = [
        each.about | {"faces": len(each.shows), "probe faces": len(each.probe_shows)}
        for each in benchmark.families
    ]
    describe(folder, about | {"families": sizes})
    return pages.summary(scores).to_string(float_format="{:.0%}".format)
