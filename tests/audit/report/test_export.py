import shutil
import subprocess

import numpy as np
import pandas as pd
import pytest
from bs4 import BeautifulSoup
from markdown_it import MarkdownIt
from PIL import Image

from fairfer_lib import Audit
from fairfer_lib._utils.errors import InputError
from fairfer_lib.audit.report import charts
from fairfer_lib.audit.report.export import as_latex, as_markdown, paper_table, save_chart

LONG = "happiness: <b>Southeast Asian</b> − Middle Eastern, and more words than an axis usually has"


def test_a_chart_is_saved_in_each_format_with_its_labels_whole(tmp_path):
    chart = charts.dots(pd.DataFrame({"row": [LONG, "b"], "gap": [0.1, 0.2]}), "gap", "row")
    for kind in ("svg", "PNG", "pdf"):
        save_chart(chart, tmp_path / "new" / f"chart.{kind}")
    svg = (tmp_path / "new" / "chart.svg").read_text(encoding="utf-8")
    assert LONG.replace("<", "&lt;").replace(">", "&gt;") in svg and "currentColor" not in svg
    assert (tmp_path / "new" / "chart.pdf").read_bytes().startswith(b"%PDF")
    with Image.open(tmp_path / "new" / "chart.PNG") as picture:
        assert picture.convert("L").getextrema() == (0, 255)
    with pytest.raises(InputError, match=r"\.pdf, \.svg or \.png"):
        save_chart(chart, tmp_path / "chart.jpg")


def test_markdown_reads_back_as_the_text_that_went_in():
    cells = ["a | b", "*x* _y_ `z` ~~w~~", "<b>&amp;</b>", r"[link](to) \ $5$", "−7.1 (−9 to −5)"]
    rows = [["a|b", "gap"], *([cell, "two\nlines"] for cell in cells), ["a *heading"]]
    html = MarkdownIt().enable(["table", "strikethrough"]).render(as_markdown(rows, "*A note*"))
    page = BeautifulSoup(html, "html.parser")
    read = [[cell.text for cell in row.select("th, td")] for row in page("tr")]
    assert read == [["a|b", "gap"], *([cell, "two lines"] for cell in cells), ["a *heading", ""]]
    assert page.p.text == "*A note*"


def test_latex_escapes_what_it_would_read_as_markup():
    text = as_latex([["", "n", "a_b"], [r"[a] 95% & \input{x}", "<$1 #2 ~^", "−7"]], "")
    assert r"{[}a{]} 95\% \& \textbackslash{}input\{x\} & " in text and r"a\_" in text
    assert r"\textless{}\$1 \#2 \textasciitilde{}\textasciicircum{} & $-$7 \\" in text


def several(n_models):
    """Model 0 is worst for group a, and each later one for b or for a again."""
    table = pd.DataFrame({"expression": ["calm", "not_calm"] * 600, "coat": np.repeat(["a", "b", "c"], 400)})
    for model in range(n_models):
        missed = (table.index % 400 < 120) & (table["coat"] == "ab"[model % 2]) | (table.index % 400 < 10)
        table[f"prediction_a_long_model_name_{model}"] = table["expression"].mask(missed, "not_calm")
    return Audit(table, attributes=["coat"]).result


def test_the_paper_table_has_counts_recalls_accuracy_and_one_reference():
    rows, _ = paper_table(several(2))
    assert rows[1:6] == [
        ["Accuracy", "1,200", "94.2", "94.2"],
        ["Coat: recall of “calm”"],
        ["a", "200", "70.0 (27.5*)", "97.5 (0.0)"],
        ["b", "200", "97.5 (0.0)", "70.0 (27.5*)"],
        ["c", "200", "97.5 (ref.)", "97.5 (ref.)"],
    ]


@pytest.mark.skipif(not shutil.which("pdflatex"), reason="pdflatex is not on PATH")
@pytest.mark.parametrize("n_models", [1, 4])
def test_the_latex_fits_a_column(tmp_path, n_models):
    (tmp_path / "paper.tex").write_text(
        r"\documentclass[twocolumn]{article}\usepackage{booktabs}\begin{document}\begin{table}"
        + as_latex(*paper_table(several(n_models)))
        + r"\end{table}\end{document}",
        encoding="utf-8",
    )
    done = subprocess.run(["pdflatex", "-halt-on-error", "paper"], cwd=tmp_path, capture_output=True)
    assert done.returncode == 0 and b"Overfull" not in done.stdout


def test_the_paper_table_ends_with_each_models_dia_for_the_first_ones_pairs():
    test = [[1, 0], [4, 3], [0, 1], [3, 4]], {"expression": ["calm", "calm", "fear", "fear"]}
    embeddings, coats = [[1, 0], [4, 3], [12, 5], [0, 1], [3, 4], [5, 12]], {"coat": list("aaabbb")}
    one, other = (
        Audit(test, {"zoo": (each, coats)}, rule="paper") for each in (embeddings, embeddings[::-1])
    )
    rows, note = paper_table(one.result)
    assert rows[-3] == ["Coat: DiA with the probe zoo"] and "hundredths of a cosine" in note
    assert rows[-2][:3] == ["calm: a − b", "3", ""] and rows[-2][3].startswith("34.77** (")
    rows, _ = paper_table(Audit.compare({"one": one, "other": other}).result)
    assert rows[-2] == ["calm: a − b", "3", "34.77**", "−34.77**"]
    assert "DiA" not in paper_table(several(1))[1]
