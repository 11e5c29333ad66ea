"""The rules by which the paper is judged. Each is a function in a chapter's visible cell, tagged ``rule``.

A chapter passes its own function along. Other pages that give the same verdict get it from here.
"""

import re
from collections.abc import Callable
from functools import cache
from typing import Any

from fairfer_lib.companion import NOTEBOOKS

Rule = Callable[..., Any]


def rule_cells() -> list[str]:
    """The code of each chapter's rule cells, in one text. It uses nothing from the chapter's other cells."""
    cell = re.compile(r'^# %% tags=\["rule"\]\n(.*?)(?=^# %%)', re.MULTILINE | re.DOTALL)
    chapters = (path.read_text(encoding="utf-8") for path in sorted(NOTEBOOKS.glob("*.py")))
    return ["\n".join(cells) for text in chapters if (cells := cell.findall(text))]


@cache
def stated_rule(name: str) -> Rule:
    """The function of this name, as its chapter states it."""
    (code,) = (code for code in rule_cells() if f"def {name}(" in code)
    defined: dict[str, Any] = {}
    exec(code, defined)  # The book's own source, which is installed with this package.
    return defined[name]
