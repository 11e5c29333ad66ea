"""The errors that a confirmed gap is made of. They describe it, and name no cause."""

from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import pandas as pd
from scipy.stats import hypergeom

from fairfer_lib._utils.errors import InputError
from fairfer_lib._utils.wording import counted
from fairfer_lib.audit.measures.errors import EXAMPLES
from fairfer_lib.audit.report import markup
from fairfer_lib.audit.report.phrases import faces
from fairfer_lib.audit.result import ModelResult

ROWS_SHOWN = 8
# An error is singled out only if this many faces of the worse-off group show it.
ENOUGH_FACES = 10
THUMBNAIL_SIDE = 128


@dataclass(frozen=True)
class Misreadings:
    """``rows`` are the clearest of the gap's ``kinds`` of error, by true ``expression`` and ``own`` class.

    For the ``worse`` and the ``better`` group, a row has the ``_share`` of its faces of that expression, the
    labelled ``_faces`` behind that, and how many labelled faces they are ``_of``.
    """

    chief: str
    rows: pd.DataFrame
    kinds: int


def behind(model: ModelResult, gap: Any) -> Misreadings:
    errors = model.errors[gap.attribute]

    def of_group(group: str, side: str) -> pd.DataFrame:
        rows = errors.behind(gap, group).set_index(["expression", "own"])
        return rows[["share", "faces"]].add_prefix(f"{side}_")

    rows = of_group(gap.group, "worse").join(of_group(gap.reference, "better"), how="outer")
    rows = rows.fillna(0).reset_index()
    for side, group in ("worse", gap.group), ("better", gap.reference):
        rows[f"{side}_of"] = rows["expression"].map(errors.labelled[group]).fillna(0)
    # By Fisher's test, and not by size: a rare expression's few faces make the largest differences by chance.
    labelled, misread = rows["worse_of"] + rows["better_of"], rows["worse_faces"] + rows["better_faces"]
    rows["p"] = hypergeom.sf(rows["worse_faces"] - 1, labelled, misread, rows["worse_of"])
    rows = rows.sort_values(["p", "worse_faces"], ascending=[True, False])
    clear = rows[
        (rows["worse_faces"] >= ENOUGH_FACES) & (rows["p"] * len(rows) <= model.inputs.options.alpha)
    ]
    chief = _in_words(next(clear.itertuples()), gap) if len(clear) else "No single error stands out."
    if len(clear) > 1:
        chief += f" There is also a clear difference in {counted(len(clear) - 1, 'other error')}."
    return Misreadings(chief, pd.concat([clear, rows.drop(clear.index)]).head(ROWS_SHOWN), len(rows))


def _in_words(error: Any, gap: Any) -> str:
    worse, better = (faces(gap.attribute, group) for group in (gap.group, gap.reference))
    return (
        f"The clearest difference is in reading “{error.expression}” as “{error.own}”. That happens to "
        f"{error.worse_share:.1%} of {worse} that show “{error.expression}”, and {error.better_share:.1%} of "
        f"{better}."
    )


def gallery(model: ModelResult, gap: Any) -> list[tuple[Any, str]]:
    """Some of the worse-off group's misread faces, each with its picture if the file can be read."""
    shown = []
    for face in model.errors[gap.attribute].behind(gap, gap.group, examples=True).head(EXAMPLES).itertuples():
        picture = ""
        with suppress(OSError, InputError):
            picture = markup.thumbnail(face.picture.load(), THUMBNAIL_SIDE)
        shown.append((face, picture))
    return shown
