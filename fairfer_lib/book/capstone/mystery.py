"""Mystery cases: made-up embedding tables that hide one of four stories."""

from dataclasses import dataclass, field
from itertools import count
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from fairfer_lib._utils.errors import InputError
from fairfer_lib._utils.files import fingerprint
from fairfer_lib.audit.audit import Audit
from fairfer_lib.data.drawn_face import EXPRESSIONS, GROUPS
from fairfer_lib.data.embedding_table import read_embedding_table, write_embedding_table
from fairfer_lib.data.manifest import EmbeddingTable

STORIES = ("bias", "composition", "probe", "nothing")
ATTRIBUTE = "ears"
BUDGET = 300
N_TEST, N_PROBE, WIDTH = 4200, 3000, 32


class CaseAudit(Audit):
    """Also takes the controls as keywords, which is how the first handouts spell them."""

    def dia(
        self,
        *controls: str,
        balanced: bool = False,
        centred: bool = False,
        probe_mix: str = "",
        **options: Any,
    ) -> pd.DataFrame:
        mix = {"common": "common_mix", "neutral": "neutral_only"}.get(probe_mix, probe_mix)
        named = {"balanced": balanced, "centred": centred, mix: probe_mix}
        return super().dia(*controls, *(name for name, wanted in named.items() if wanted), **options)


@dataclass(eq=False)
class Case:
    """A test set without group labels, a probe set with them, and a budget for labelling test images."""

    test: EmbeddingTable
    probe: EmbeddingTable
    _sealed: np.ndarray = field(repr=False)
    _bought: set[int] = field(default_factory=set, repr=False)

    def audit(self) -> Audit:
        """The audit as it stands, with the labels bought so far."""
        groups = pd.Series(np.array(GROUPS[ATTRIBUTE])[self._sealed])
        known = self.test.table.assign(**{ATTRIBUTE: groups.where(groups.index.isin(self._bought))})
        test = EmbeddingTable(known, embeddings=self.test.embeddings, provenance=self.test.provenance)
        return CaseAudit(test, self.probe, n_permutations=1999)

    def buy_labels(self, rows: Any) -> None:
        """Reveal the groups of the test images at these positions. Each is paid for once."""
        wanted = self._bought | set(np.arange(len(self.test))[np.asarray(rows)].tolist())
        if len(wanted) > BUDGET:
            raise InputError(f"that would make {len(wanted)} labels, and the budget is {BUDGET}")
        self._bought = wanted

    def save(self, folder: Path) -> None:
        write_embedding_table(self.test, folder / "test.parquet")
        write_embedding_table(self.probe, folder / "probe.parquet")
        np.save(folder / "sealed-labels.npy", self._sealed)

    @classmethod
    def open(cls, folder: str | Path) -> "Case":
        test, probe = (read_embedding_table(Path(folder, f"{name}.parquet")) for name in ("test", "probe"))
        return cls(test, probe, np.load(Path(folder, "sealed-labels.npy")))


def mystery(seed: int, number: int = 0) -> tuple[Case, dict[str, str]]:
    """Case ``number`` of a class, and its key. The four stories are equally likely."""
    rng = np.random.default_rng([seed, number])
    story, target, favoured = STORIES[rng.integers(4)], rng.integers(len(EXPRESSIONS)), rng.integers(2)
    axes = np.linalg.qr(rng.normal(size=(WIDTH, WIDTH)))[0]
    expression_axes, group_axis, common = axes[: len(EXPRESSIONS)], axes[-1], axes[-2]

    def faces(size: int, *, skewed: bool) -> tuple[pd.DataFrame, np.ndarray, np.ndarray]:
        expressions = rng.integers(len(EXPRESSIONS), size=size)
        favoured_share = np.where(skewed & (expressions == target), rng.uniform(0.75, 0.85), 0.5)
        side = np.where(rng.random(size) < favoured_share, 1, -1)
        embeddings = 2.2 * expression_axes[expressions] + 1.2 * np.outer(side, group_axis) + 2 * common
        embeddings += rng.normal(size=(size, WIDTH))
        if story == "bias":  # The model sees a little of the expression in every face of one group.
            embeddings += 0.5 * np.outer(side, expression_axes[target])
        names = np.array(EXPRESSIONS)
        table = pd.DataFrame(
            {
                "expression": names[expressions],
                "prediction": names[(embeddings @ expression_axes.T).argmax(axis=1)],
            }
        )
        return table, embeddings.astype(np.float32), np.where(side == 1, favoured, 1 - favoured)

    provenance = {"model": fingerprint(axes[0].tolist()), "description": "made-up embeddings"}
    table, embeddings, sealed = faces(N_TEST, skewed=story == "composition")
    test = EmbeddingTable(table, embeddings=embeddings, provenance=provenance)
    table, embeddings, groups = faces(N_PROBE, skewed=story == "probe")
    table = table.drop(columns="expression").assign(**{ATTRIBUTE: np.array(GROUPS[ATTRIBUTE])[groups]})
    probe = EmbeddingTable(table, embeddings=embeddings, provenance=provenance)
    where = {"expression": EXPRESSIONS[target], "favoured": GROUPS[ATTRIBUTE][favoured]}
    return Case(test, probe, sealed.astype(np.int8)), {"story": story} | (where if story != "nothing" else {})


def practice_case(seed: int) -> Case:
    """The first case of a seed in which there is something to find."""
    cases = (mystery(seed, number) for number in count())
    return next(case for case, key in cases if key["story"] != "nothing")
