"""The chapters show their working, in short cells of documented names."""

import ast

import numpy as np
import pytest

import fairfer_lib
from fairfer_lib.companion import SOURCES, page
from fairfer_lib.companion.book.chapters import chapter_names, read_chapter, tagged
from tests.companion.book import style

CHAPTERS = {name: read_chapter(name) for name in chapter_names()}


def test_most_code_is_visible_and_cells_are_short():
    folded, visible = (
        np.concatenate(each) for each in zip(*map(style.lengths, CHAPTERS.values()), strict=True)
    )
    assert folded.sum() / (folded.sum() + visible.sum()) < 0.4
    assert np.median(visible) <= 12


@pytest.mark.parametrize("name", CHAPTERS)
def test_visible_cells_use_only_documented_names(name):
    manual = (SOURCES / "book" / "manual" / "api.md").read_text(encoding="utf-8")
    assert style.visible_names(CHAPTERS[name]) - style.documented(manual) == set()


@pytest.mark.parametrize("name", CHAPTERS)
def test_a_chapter_reaches_the_library_by_its_public_names_and_the_page_helper(name):
    allowed = {f"fairfer_lib.{each}" for each in fairfer_lib.__all__} | {"fairfer_lib.companion.page"}
    allowed |= {f"fairfer_lib.companion.page.{each}" for each in page.__all__}
    code = "\n".join(cell.source for cell in CHAPTERS[name].cells if cell.cell_type == "code")
    imported = {
        f"{node.module}.{alias.name}" if isinstance(node, ast.ImportFrom) else alias.name
        for node in ast.walk(ast.parse(code))
        if isinstance(node, ast.Import | ast.ImportFrom)
        for alias in node.names
    }
    assert {each for each in imported if each.startswith("fairfer_lib")} <= allowed
    assert "audit.inputs" not in code


@pytest.mark.parametrize("name", [name for name in CHAPTERS if not name.endswith(("_index", "_verdict"))])
def test_a_chapter_ends_with_what_real_faces_showed_and_then_its_own_answer(name):
    cells = CHAPTERS[name].cells
    (last,) = [number for number, cell in enumerate(cells) if cell.source.endswith("## What we found")]
    ending = cells[last + 1 : [cell.source for cell in cells].index("## Exercises")]
    kinds = [
        "real" if tagged(cell, "finding") else "page.answer(" in cell.source and "own" for cell in ending
    ]
    assert kinds == {"14_real": ["real"], "19_capstone": ["own"]}.get(name, ["real", "own"])
