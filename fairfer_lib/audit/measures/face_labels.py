"""What is known of each test face's label, for one attribute."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from enum import IntEnum
from typing import Any, Self

import numpy as np


class LabelState(IntEnum):
    """Only a ``LABELLED`` face is in a group. ``DROPPED`` is in one that the user's grouping left out."""

    UNLABELLED = 0
    LABELLED = 1
    CANNOT_TELL = 2
    DROPPED = 3


@dataclass(frozen=True, eq=False)
class FaceLabels:
    """One attribute's labels. The arrays have one value for each test face.

    ``round`` is the round of ``fairfer label`` that chose the face at random, or 0. ``dropped`` gives the
    number of faces in each group that the grouping dropped, in the whole test set as it was read.
    """

    state: np.ndarray
    round: np.ndarray
    dropped: Mapping[str, int] = field(default_factory=dict)

    @classmethod
    def of(
        cls,
        labelled: Any,
        *,
        cannot_tell: Any = False,
        answered: Any = False,
        rounds: Any = 0,
        dropped: Mapping[str, int] | None = None,
    ) -> Self:
        """From masks. A face that is ``answered``, and neither of the others, is in a dropped group."""
        labelled = np.asarray(labelled, bool)
        state = np.select(
            [labelled, np.asarray(cannot_tell, bool), np.asarray(answered, bool)],
            [LabelState.LABELLED, LabelState.CANNOT_TELL, LabelState.DROPPED],
            LabelState.UNLABELLED,
        )
        return cls(state, np.zeros(len(state), int) + np.asarray(rounds, int), dropped or {})

    @classmethod
    def of_intersection(cls, parts: Sequence[Self], random: np.ndarray) -> Self:
        """A face needs every part's label. It keeps its round only where all of them are ``random``."""
        states = np.stack([part.state for part in parts])
        return cls.of(
            (states == LabelState.LABELLED).all(axis=0),
            cannot_tell=(states == LabelState.CANNOT_TELL).any(axis=0),
            answered=(states == LabelState.DROPPED).any(axis=0),
            rounds=np.max([part.round for part in parts], axis=0) * random,
            dropped={name: count for part in parts for name, count in part.dropped.items()},
        )

    @property
    def answered(self) -> np.ndarray:
        """Which faces have a label, counting "cannot tell" and groups that were dropped."""
        return self.state != LabelState.UNLABELLED

    def select(self, rows: Any) -> Self:
        """The faces picked by a mask or by positions."""
        rows = np.asarray(rows)
        return replace(self, state=self.state[rows], round=self.round[rows])
