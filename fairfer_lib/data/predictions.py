"""A table of true expressions, predictions and groups: all that an audit of recalls needs."""

import re
from collections.abc import Collection, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import pandas as pd

from fairfer_lib._utils.containers import as_sequence
from fairfer_lib._utils.errors import InputError
from fairfer_lib._utils.missing import placeholders
from fairfer_lib._utils.wording import counted, some_of
from fairfer_lib.data.boxes import read_boxes
from fairfer_lib.data.columns import labelled_rows, name_codes
from fairfer_lib.data.labels import AnyManifest, canonical_expression
from fairfer_lib.data.manifest import Manifest, is_prediction
from fairfer_lib.data.roles import Roles, as_option, known_columns, name_columns, numbers_in
from fairfer_lib.data.tables import ROW_NAMES, Table, from_columns, read_table


def read_predictions(
    source: str | Path | pd.DataFrame,
    *,
    classes: Sequence[str] | None = None,
    roles: Roles | None = None,
    mapped: Collection[str] = (),
) -> Manifest:
    """Read true expressions beside one or more models' predictions. No image need exist.

    Parameters
    ----------
    source
        A label table, or a DataFrame of the same columns.
    classes
        Names for numbered expressions, in order. Without them, numbers are kept as they are if the
        expressions and the predictions are all numbers.
    roles
        The column of each role, from ``read_roles``. Without them, the columns' names must say.
    mapped
        The models' classes that the user has said how to count.

    Returns
    -------
    Manifest
        With ``expression``, and ``prediction`` or several of ``prediction_NAME``: see its
        ``prediction_columns``. It has ``path`` only if the table has, and ``row_names`` only if they repeat.
        Where a model gave no answer, its prediction is missing.

    Examples
    --------
    >>> faces = read_predictions(pd.DataFrame({"y_true": ["Happy"], "vit_pred": ["sad"], "Sex": ["F"]}))
    >>> faces.table.iloc[0].to_dict(), faces.attributes
    ({'expression': 'happiness', 'prediction_vit': 'sadness', 'sex': 'f'}, ['sex'])
    """
    if isinstance(source, pd.DataFrame):
        table = from_columns(source, Path("The DataFrame"))
    else:
        table = read_table(Path(source).expanduser().absolute(), known_columns(roles))
    headers = list(table.cells)
    name_columns(table, roles)
    predicted = _require_roles(table, headers)
    # Boxes only say which face to show a labeller.
    with suppress(InputError):
        table.require("path")
        read_boxes(table)
    rows = labelled_rows(table, table.path.absolute().parent)
    mapped = set(map(canonical_expression, mapped))
    answered = without_placeholders(Manifest(rows), table.path.name, mapped)
    rows, table.notes = answered.table, [*table.notes, *answered.notes]
    if empty := [name for name in predicted if rows[name].isna().all()]:
        raise InputError(f"{table.path} has no predictions in {some_of(empty)}.")
    numbered = bool(as_sequence(classes, "classes"))
    if roles is None:
        _refuse_other_outputs(table, rows, predicted, mapped, numbered)
    if table.row_names is not None and not table.row_names.dropna().is_unique and ROW_NAMES not in rows:
        rows[ROW_NAMES] = table.row_names[table.cells.index].to_numpy()
    columns = ["expression", *predicted]
    labels = {label for name in columns for label in rows[name].dropna().unique()}
    if not numbered and all(map(str.isdecimal, labels)):
        table.note("the expressions are numbers, and keep them as names. 'classes' would name them.")
        labels = set()
    names, notes = name_codes(labels, classes, table.path)
    faces = Manifest(rows, (*table.notes, *notes), roles=table.roles or {})
    faces = replace(faces, table=rows.replace(dict.fromkeys(columns, names))) if names else faces
    _refuse_missing_scores(table, faces)
    return faces


def _require_roles(table: Table, headers: Sequence[str]) -> list[str]:
    """The columns of predictions, of which there must be one, beside one of expressions."""
    predicted, roles = list(filter(is_prediction, table.cells)), table.roles or {}
    if not predicted or "expression" not in table.cells:
        wanted = {
            "expression": roles.get("expression") or "COLUMN",
            **({} if predicted else {"prediction": "COLUMN"}),
        }
        raise InputError(
            f"No column of {'true expressions' if predicted else 'predictions'} was found in {table.path}. "
            f"Its columns: {some_of(headers, 20)}. Say which is which with {as_option(roles, **wanted)}"
            + ("" if predicted else " or, if it lists images for a model to read, give --model.")
        )
    return predicted


def without_placeholders(faces: AnyManifest, name: str, mapped: Collection[str]) -> AnyManifest:
    """The set with predictions such as "unknown" missing, so that ``otherwise`` cannot make hits of them.

    Those stay that are expressions, or classes that the user has ``mapped`` or that the model lists.
    """
    classes = {*faces.table["expression"].dropna().unique(), *map(canonical_expression, mapped)}
    classes |= set(getattr(faces, "provenance", {}).get("classes") or ())
    for column in faces.prediction_columns:
        said = faces.table[column]
        if found := sorted(set(placeholders(said.value_counts().index[:1000], "expression")) - classes):
            count = counted(int(said.isin(found).sum()), "row")
            faces = replace(faces, table=faces.table.assign(**{column: said.mask(said.isin(found))}))
            faces = faces.noted(f"{name}: in '{column}', read {some_of(found)} as no prediction ({count}).")
    return faces


def _refuse_other_outputs(
    table: Table, rows: pd.DataFrame, predicted: Sequence[str], mapped: set[str], numbered: bool
) -> None:
    """Beside a model's answers, a column with none of the expressions is raw output, or is unmapped."""
    known = {*rows["expression"].dropna().unique(), *mapped}
    others = [
        name
        for name in predicted
        if not any(each in known or (numbered and each.isdecimal()) for each in rows[name].dropna().unique())
    ]
    if others and len(others) < len(predicted):
        roles: Mapping[str, str] = table.roles or {}
        kept = {role: column for role, column in roles.items() if role not in others}
        example = str(rows[others[0]].dropna().iloc[0])[:40]
        raise InputError(
            f"{table.path}: {some_of(roles[name] for name in others)} is named like a model's predictions, "
            f"but holds none of the expressions (it has '{example}'). If it is a model, match its classes "
            f"with --predictions or --classes. If not, leave it out with {as_option(kept)}"
        )


def _refuse_missing_scores(table: Table, faces: Manifest) -> None:
    """The largest of scores that are NaN is the first class, which then looks like an answer."""
    rows, expressions = faces.table, set(faces.table["expression"].dropna().unique())
    scores = {
        name: named
        for name in faces.attributes
        if (named := expressions & {*map(canonical_expression, [name, *re.findall(r"[^\W\d_]+", name)])})
        and numbers_in(rows[name]).notna().all()
    }
    if len(set().union(*scores.values())) < 2:
        return
    answered = rows[faces.prediction_columns].isin(expressions).all(axis=1)
    for name in scores:
        table.refuse(
            (answered & rows[name].isna()).set_axis(table.cells.index),
            name,
            "these rows have a prediction, but their class scores are NaN or blank, so it means nothing. "
            "Mend the model, or blank those predictions. If these columns are not its scores, remove them",
        )
