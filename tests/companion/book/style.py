"""How much of a chapter's code a reader sees, and which of the library's names are in it."""

import ast
import re
from functools import cache
from pathlib import Path

import numpy as np
import pandas as pd
from pandas.api.typing import DataFrameGroupBy
from sklearn.pipeline import Pipeline

import fairfer_lib
from fairfer_lib.companion.book.chapters import tagged
from fairfer_lib.companion.book.layout import is_folded
from fairfer_lib.companion.page import marker_in

OTHER_TYPES = (
    np.ndarray,
    np.random.Generator,
    pd.DataFrame,
    pd.Series,
    pd.Index,
    DataFrameGroupBy,
    Pipeline,
    str,
    dict,
    list,
    set,
)


def code_on_page(notebook):
    return [
        cell
        for cell in notebook.cells
        if cell.cell_type == "code" and not tagged(cell, "parameters") and not marker_in(cell.source)
    ]


def lengths(notebook):
    """The lines in each folded cell, and in each visible one. Solutions are neither."""
    folded, visible = [], []
    for cell in code_on_page(notebook):
        if not tagged(cell, "answer"):
            (folded if is_folded(cell) else visible).append(len(cell.source.splitlines()))
    return folded, visible


@cache
def _members_of_our_classes():
    names = set()
    for path in Path(fairfer_lib.__file__).parent.rglob("*.py"):
        for found in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
            if not isinstance(found, ast.ClassDef):
                continue
            names |= {node.name for node in found.body if isinstance(node, ast.FunctionDef)}
            names |= {node.target.id for node in found.body if isinstance(node, ast.AnnAssign)}
            names |= set(re.findall(r"\bself\.(\w+)", ast.unparse(found)))
    return names - {name for kind in OTHER_TYPES for name in dir(kind)}


def _root(node):
    while isinstance(node, ast.Attribute | ast.Subscript | ast.Call):
        node = node.func if isinstance(node, ast.Call) else node.value
    return getattr(node, "id", None)


def visible_names(notebook):
    """Our names in the visible cells and the solutions: imports, and members of what the library returns."""
    cells = code_on_page(notebook)
    ours, theirs = {}, set()
    for node in ast.walk(ast.parse("\n".join(cell.source for cell in cells))):
        for alias in node.names if isinstance(node, ast.Import | ast.ImportFrom) else ():
            if getattr(node, "module", alias.name).startswith("fairfer_lib"):
                ours[alias.asname or alias.name] = alias.name
            else:
                theirs.add(alias.asname or alias.name)
    shown = ast.parse("\n".join(cell.source for cell in cells if not is_folded(cell)))
    names = set()
    for node in ast.walk(shown):
        if isinstance(node, ast.Name) and node.id in ours:
            names.add(ours[node.id])
        elif isinstance(node, ast.Attribute):
            of_ours = getattr(node.value, "id", None) in {"run", "audit", *ours}
            if of_ours or (node.attr in _members_of_our_classes() and _root(node) not in theirs):
                names.add(node.attr)
    return names


def documented(text):
    """The names that a page of the manual has as code, or includes with their docstrings."""
    code = re.findall(r"`([^`\n]+)`", text) + re.findall(
        r"^(?:\.\. auto\w+:| +:members): (.*)", text, re.MULTILINE
    )
    return set(re.findall(r"\w+", " ".join(code)))
