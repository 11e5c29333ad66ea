"""The rubric, read from the book's page so that it stands once."""

from dataclasses import dataclass

from fairfer_lib.companion import SOURCES

TOP_LEVEL = 2


@dataclass(frozen=True)
class Criterion:
    name: str
    weight: int
    levels: dict[int, str]


def rubric_text() -> str:
    return (SOURCES / "book" / "rubric.md").read_text(encoding="utf-8")


def criteria() -> list[Criterion]:
    _header, _rule, *rows = (line for line in rubric_text().splitlines() if line.startswith("|"))
    cells = ([cell.strip() for cell in row.strip("|").split("|")] for row in rows)
    return [
        Criterion(name, int(weight), dict(zip(range(TOP_LEVEL, -1, -1), levels, strict=True)))
        for name, weight, *levels in cells
    ]


def full_marks() -> int:
    return TOP_LEVEL * sum(criterion.weight for criterion in criteria())
