"""A mystery case as a student holds it: two embedding tables, and a budget for labels."""

from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Literal, Self

import numpy as np
import pandas as pd
import yaml
from pydantic import Field, NonNegativeInt

from fairfer_lib._utils.errors import InputError
from fairfer_lib._utils.files import atomic_path
from fairfer_lib._utils.settings import Settings, read_yaml
from fairfer_lib.audit.front import Audit
from fairfer_lib.companion.study.drawn_face import EXPRESSIONS, GROUPS
from fairfer_lib.data.embedding_table import read_embedding_table, write_embedding_table
from fairfer_lib.data.manifest import EmbeddingTable

ATTRIBUTE = "ears"
BUDGET = 300
# With fewer labels a diagnosis is unconfirmed, as the rubric says.
LABELS_NEEDED = 50
ANSWER_FILE = "answer.yml"


class HandIn(Settings):
    """What a student hands in. ``fingerprint`` tells the case from one of the same name in another class."""

    version: Literal[1] = 1
    case: str
    fingerprint: str
    student: str | None = None
    story: Literal["bias", "composition", "probe", "nothing"] | None = None
    expression: str | None = None
    favoured: str | None = None
    labels_bought: list[NonNegativeInt] = Field(default_factory=list)

    @classmethod
    def read(cls, path: Path) -> Self:
        return cls.check(read_yaml(path), path.name)

    def write(self, path: Path) -> None:
        text = yaml.safe_dump(self.model_dump(), sort_keys=False, default_flow_style=None, allow_unicode=True)
        with atomic_path(path) as partial:
            partial.write_text(text, encoding="utf-8")


@dataclass(eq=False)
class Case:
    """A test set without group labels, a probe set with them, and a budget for labelling test images.

    A case that was opened from a folder keeps its purchases in that folder's answer file.
    """

    test: EmbeddingTable
    probe: EmbeddingTable
    _sealed: np.ndarray = field(repr=False)
    _answer: HandIn = field(repr=False)
    _file: Path | None = None

    @classmethod
    def new(cls, name: str, test: EmbeddingTable, probe: EmbeddingTable, sealed: np.ndarray) -> "Case":
        return cls(test, probe, sealed, HandIn(case=name, fingerprint=test.provenance["model"]))

    @classmethod
    def open(cls, folder: str | Path) -> "Case":
        folder = Path(folder).expanduser().resolve()
        test, probe = (read_embedding_table(folder / f"{name}.parquet") for name in ("test", "probe"))
        case = cls.new(folder.name, test, probe, np.load(folder / "sealed-labels.npy"))
        case._file = folder / ANSWER_FILE
        case._catch_up()
        return case

    def named(self, name: str, student: str) -> "Case":
        return replace(self, _answer=self._answer.model_copy(update={"case": name, "student": student}))

    def save(self, folder: Path) -> None:
        write_embedding_table(self.test, folder / "test.parquet")
        write_embedding_table(self.probe, folder / "probe.parquet")
        np.save(folder / "sealed-labels.npy", self._sealed)
        self._answer.write(folder / ANSWER_FILE)

    @property
    def groups(self) -> pd.Series:
        """The group of each test image, missing unless its label was bought."""
        groups = pd.Series(np.array(GROUPS[ATTRIBUTE])[self._sealed], name=ATTRIBUTE)
        return groups.where(groups.index.isin(self._answer.labels_bought))

    def audit(self) -> Audit:
        """The audit as it stands, with the labels bought so far."""
        test = replace(self.test, table=self.test.table.assign(**{ATTRIBUTE: self.groups}))
        return Audit(test, self.probe, n_permutations=1999)

    def buy_labels(self, rows: Any) -> None:
        """Reveal the groups of the test images at these positions. Each is paid for once."""
        try:
            positions = np.arange(len(self.test))[np.asarray(rows)].ravel()
        except IndexError:
            raise InputError(
                f"rows must be positions from 0 to {len(self.test) - 1}, or one boolean per test image"
            ) from None
        self._catch_up()
        wanted = sorted({*self._answer.labels_bought, *positions.tolist()})
        if len(wanted) > BUDGET:
            raise InputError(
                f"that would make {len(wanted)} labels, and the budget is {BUDGET}. "
                f"You have {BUDGET - len(self._answer.labels_bought)} left, and none was spent on this"
            )
        self._record(labels_bought=wanted)

    def answer(
        self, story: str, expression: str | None = None, favoured: str | None = None, *, student: str = ""
    ) -> None:
        """Record the diagnosis. It can be changed until it is handed in."""
        where = {"expression": (expression, EXPRESSIONS), "favoured": (favoured, GROUPS[ATTRIBUTE])}
        for name, (given, choices) in where.items():
            if given not in choices and (given or story != "nothing"):
                raise InputError(f"{name} must be one of {', '.join(choices)}, not {given!r}")
        self._catch_up()
        student = student or self._answer.student or ""
        self._record(story=story, expression=expression, favoured=favoured, student=student)
        print(
            f"Saved in {self._file}" if self._file else "A practice case has no file, so nothing was saved."
        )

    def _catch_up(self) -> None:
        """Another notebook, or an earlier run of this one, may have bought labels."""
        if self._file and self._file.exists():
            stored = HandIn.read(self._file)
            if stored.fingerprint != self._answer.fingerprint:
                raise InputError(f"{self._file} belongs to another case, {stored.case}")
            self._answer = stored

    def _record(self, **changes: Any) -> None:
        answer = HandIn.check(self._answer.model_dump() | changes, "the answer")
        if self._file:
            answer.write(self._file)
        self._answer = answer
