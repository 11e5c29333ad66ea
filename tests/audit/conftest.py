from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property, partial
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
from bs4 import BeautifulSoup

from fairfer_lib.audit.report import markup, report
from fairfer_lib.cli import main
from fairfer_lib.data.embedding_table import write_embedding_table
from fairfer_lib.data.manifest import EmbeddingTable


@pytest.fixture
def faces():
    """Make embedding tables in which axis 0 says happy, axis 1 neutral and axis 2 female."""
    random = np.random.default_rng(0)

    def make(happy=(60, 60), neutral=(60, 60), lean=0.0):
        """Counts are of women and of men. ``lean`` moves every woman towards happy: a bias."""
        expression = np.repeat(["happiness", "happiness", "neutral", "neutral"], [*happy, *neutral])
        gender = np.repeat(["female", "male"] * 2, [*happy, *neutral])
        vectors = random.normal(0, 0.15, (len(gender), 8))
        vectors[:, 0] += (expression == "happiness") + lean * (gender == "female")
        vectors[:, 1] += expression == "neutral"
        vectors[:, 2] += np.where(gender == "female", 0.5, -0.5)
        table = pd.DataFrame({"expression": expression, "prediction": expression, "gender": gender})
        return EmbeddingTable(table, embeddings=vectors.astype("float32"), provenance={"model": "one"})

    return make


@dataclass
class Outcome:
    status: int
    printed: str
    error: str
    out: Path
    render: Callable[[], str]

    @property
    def results(self):
        assert self.status == 0, self.error
        return pd.read_csv(self.out / "results.csv")

    @cached_property
    def page(self):
        assert self.status == 0, self.error
        return BeautifulSoup(self.render(), "html.parser")

    @property
    def text(self):
        return " ".join(self.page.main.get_text(" ").split())

    def row(self, measure, expression):
        rows = self.results.query("measure == @measure and expression == @expression")
        (row,) = rows.itertuples()
        return row

    def under(self, control, expression):
        """What the report says that a control makes of the one DiA finding about this expression."""
        (item,) = [item for item in self.page.select("li") if f"places “{expression}”" in item.text]
        return next(title.next_sibling for title in item.select("b") if title.text == f"{control}:")


@pytest.fixture
def audit(tmp_path, capsys, monkeypatch, request):
    """Run the command. A set is a path, an embedding table, or one with columns to change (None drops).

    For speed it draws no chart, renders the page only if that is read, and runs ``controls`` only if asked.
    """
    template, pages = report.page_template(), []
    if not request.node.get_closest_marker("slow"):
        monkeypatch.setattr(markup, "chart_script", lambda: "")
        monkeypatch.setattr(report, "report_charts", lambda _: {})
        deferred = SimpleNamespace(render=lambda **values: pages.append(values) or "")
        monkeypatch.setattr(report, "page_template", lambda: deferred)

    def stored(images, name):
        if isinstance(images, Path):
            return images
        if isinstance(images, tuple):
            images, changes = images
            dropped = [column for column, values in changes.items() if values is None]
            images = replace(images, table=images.table.assign(**changes).drop(columns=dropped))
        write_embedding_table(images, tmp_path / f"{name}.parquet")
        return tmp_path / f"{name}.parquet"

    def run(test, probe, *flags, second=None, out="out", controls=False):
        arguments = ["audit", "--test", stored(test, "test"), "--probe", stored(probe, "probe")]
        arguments += ["--probe", stored(second, "second")] if second else []
        shuffles = [] if "--n-permutations" in flags else ["--n-permutations", 199]
        arguments += ["--out", tmp_path / out, *shuffles, *flags, *["--no-controls"] * (not controls)]
        status = main([str(argument) for argument in arguments])
        render = (
            partial(template.render, pages.pop()) if pages else (tmp_path / out / "report.html").read_text
        )
        return Outcome(status, *capsys.readouterr(), tmp_path / out, render)

    return run
