"""The models that are audited together. They share alpha, and one choice of faces to label."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from fairfer_lib.audit.measures.model import AuditedModel
from fairfer_lib.data.face_names import chosen_for_others


@dataclass(frozen=True, eq=False)
class Family:
    models: tuple[AuditedModel, ...]

    def __len__(self) -> int:
        return len(self.models)

    @cached_property
    def strata(self) -> np.ndarray:
        """Each test image's pattern of hits and blanks. Chosen labels are random only within a pattern."""
        strata = np.zeros(len(self.models[0].hits), int)
        for model in self.models:
            strata = pd.factorize(strata * 3 + np.where(model.blanks, 2, model.hits), sort=True)[0]
        return strata

    @cached_property
    def chosen_for_others(self) -> bool:
        """Whether the answered faces were chosen with other predictions, or from other faces, than these."""
        return chosen_for_others(self.models[0].sets.chosen_for, (model.test for model in self.models))
