"""One question of a hand-in, and the random numbers that go into it."""

import ast
import random
from collections.abc import Sequence
from dataclasses import dataclass, field
from textwrap import dedent
from typing import Any

import numpy as np
import pandas as pd

IMPORTS = (
    "from statistics import NormalDist\n\nimport numpy as np\nimport pandas as pd\nfrom numpy import nan"
)
# Three significant figures are always within half a percent.
TOLERANCE = 0.006


class Draw(random.Random):
    """Numbers that are short enough to print in a question."""

    def share(self, low: float, high: float) -> float:
        """A number with two decimals, from ``low`` to ``high``."""
        return self.randint(round(100 * low), round(100 * high)) / 100

    def shares(self, count: int, low: float, high: float) -> list[float]:
        return [self.share(low, high) for _ in range(count)]

    def whole_numbers(self, count: int, low: int, high: int) -> list[int]:
        return [self.randint(low, high) for _ in range(count)]

    def shuffled(self, values: Sequence[Any]) -> list[Any]:
        return self.sample(values, len(values))


@dataclass
class Question:
    """``solution`` is one assignment, or one function that is tried on each of the ``trials`` of arguments.

    ``given`` is code that the student may use. A ``written`` answer follows, for the instructor to mark.
    """

    title: str
    text: str
    solution: str
    trials: list[tuple[Any, ...]] = field(default_factory=list)
    given: str = ""
    written: "Written | None" = None

    def __post_init__(self) -> None:
        self.solution = dedent(self.solution).strip()

    @property
    def name(self) -> str:
        """The variable or function that holds the answer."""
        (statement,) = ast.parse(self.solution).body
        return statement.name if isinstance(statement, ast.FunctionDef) else self.solution.split(" = ")[0]

    def expressions(self) -> list[str]:
        """The code whose values are marked."""
        arguments = ("".join(f"\n    {_as_code(each)}," for each in trial) for trial in self.trials)
        return [f"{self.name}({each}\n)" for each in arguments] or [self.name]

    def answers(self) -> list[Any]:
        """The value of each of the ``expressions``, by the solution."""
        names: dict[str, Any] = {}
        exec(f"{IMPORTS}\n{self.given}\n{self.solution}", names)
        return [np.asarray(eval(expression, names)).tolist() for expression in self.expressions()]


@dataclass
class Written:
    text: str
    model_answer: str
    points: int


def markdown_table(rows: pd.DataFrame) -> str:
    lines = [list(rows.columns), ["---"] * rows.shape[1], *rows.astype(str).to_numpy().tolist()]
    return "\n".join(f"| {' | '.join(line)} |" for line in lines)


def _as_code(argument: Any) -> str:
    return f"np.array({argument!r})" if isinstance(argument, list) else repr(argument)
