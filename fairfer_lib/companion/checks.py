"""Self-checks that tell a student what is wrong.

A chapter's last cell, tagged ``answer-key``, has an entry for each exercise: a ``hint``, and either an
``answer`` or the ``cases`` on which a function is tried. ``mistakes`` maps a likely wrong value to advice.
"""

import re
from collections import Counter
from functools import cache
from typing import Any

import numpy as np
import yaml

from fairfer_lib.companion import NOTEBOOKS
from fairfer_lib.companion.capstone.mystery import mystery

PRACTICE_SEED = 1
KEY_CELL = '# %% [raw] tags=["answer-key"]\n'


class NotYet(AssertionError):
    """An answer that is blank or wrong."""

    def _render_traceback_(self) -> list[str]:
        return [f"Not yet. {self}"]  # Jupyter shows this in place of a traceback.


@cache
def answer_key() -> dict[str, Any]:
    keys = (path.read_text(encoding="utf-8").partition(KEY_CELL)[2] for path in NOTEBOOKS.glob("*.py"))
    return yaml.safe_load(re.sub(r"(?m)^# ", "", "".join(keys)))


def check(exercise: str, answer: Any) -> None:
    """Check a number, a choice, or a function, which is tried on a few cases."""
    key = answer_key()[exercise]
    if "answer" not in key and not callable(answer):
        raise NotYet("Pass the function itself, without calling it.")
    if "mysteries" in key:
        _check_diagnoses(answer, key)
    for case in key.get("cases", [key] if "answer" in key else []):
        given, context = answer, ""
        if "arguments" in case:
            given = answer(
                *(np.array(value) if isinstance(value, list) else value for value in case["arguments"])
            )
            arguments = ", ".join(map(str, case["arguments"])) or "no arguments"
            context = f"Called with {arguments}, your function returned {given}. "
        _refuse_blank(given, key)
        if not _matches(given, case["answer"]):
            advice = [
                advice for mistake, advice in case.get("mistakes", {}).items() if _matches(given, mistake)
            ]
            raise NotYet(context + (advice[0] if advice else f"That is not it. {key['hint']}"))
    print("Correct." if callable(answer) else f"Correct: {_worded(answer)}.")


def _worded(answer: Any) -> str:
    if isinstance(answer, str):
        return answer
    return ", ".join(f"{value:.4g}" for value in np.asarray(answer, float).ravel())


def _refuse_blank(given: Any, key: dict[str, Any]) -> None:
    if given is ... or given is None:
        raise NotYet(f"Replace the ... with your answer. {key['hint']}")


def _check_diagnoses(diagnose: Any, key: dict[str, Any]) -> None:
    mistakes = []
    for number in range(key["mysteries"]):
        case, truth = mystery(PRACTICE_SEED, number)
        _refuse_blank(given := diagnose(case), key)
        if given != truth["story"]:
            mistakes.append(f"{truth['story']} for {given}")
    if key["mysteries"] - len(mistakes) < key["needed"]:
        counted = ", ".join(f"{mistake} ({count})" for mistake, count in Counter(mistakes).items())
        raise NotYet(f"{len(mistakes)} of {key['mysteries']} are wrong. You mistook {counted}. {key['hint']}")


def _matches(given: Any, expected: Any) -> bool:
    if isinstance(expected, str):
        return str(given).strip("() ").lower() == expected
    try:
        values = np.asarray(given, float)
    except (TypeError, ValueError):
        return False
    return values.shape == np.shape(expected) and np.allclose(
        values, expected, rtol=0.015, atol=1e-6, equal_nan=True
    )
