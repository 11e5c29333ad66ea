"""Which column has which role: as the user says with ``columns``, or else as the names make plain."""

import re
from collections.abc import Mapping, Sequence

import pandas as pd

from fairfer_lib._utils.errors import InputError
from fairfer_lib._utils.wording import listed, some_of
from fairfer_lib.data.manifest import RESERVED_COLUMNS, is_prediction
from fairfer_lib.data.tables import ROW_NAMES, Table, column_name

Roles = Mapping[str, str]

ROLES = ("expression", "prediction", "subject", "path", "split")
# What ``subject`` may name besides a column: the folder of each path.
FOLDER = "folder"

_PATHS = "image_path img_path file_path filepath file filename file_name image img image_name image_file"
_PEOPLE = (
    r"(subject|subj|person|actor|participant|speaker)(s|_?(id|name|no|number|code))?"
    r"|(patient|identity)_?id|identity"
)
_WHAT = "expression|emotion|label|class|y"
_TRUTH = rf"(({_WHAT})_)?(true|truth|actual|gt|ground_?truth|gold)(_({_WHAT}))?"
_PREDICTED = "pred(s|ict|icted|ictions?)?|y_?(pred|hat)"
_GUESSED = f"{_PREDICTED}|guess(ed)?|estimated?|inferred|detected|dominant"
_DEMOGRAPHIC = (
    "gender|sex|race|ethnic(ity)?|age|skin_?(tone|type|colou?r)|fitzpatrick"
    "|nationality|ancestry|religion|disability"
)
# Words that leave an attribute what it is. Any other, as in gender_confidence, may make it something else.
_QUALIFIER = (
    "group|range|bin|band|bracket|category|class|label|type|scale|years|identity"
    "|true|actual|gt|perceived|apparent|self|reported|subject|person|actor|participant|speaker"
)
_KNOWN_COLUMNS = {*RESERVED_COLUMNS, *_PATHS.split(), "emotion", "label", "subject_id", "y_true", "y_pred"}
_KNOWN_COLUMNS |= {"gender", "sex", "race", "ethnicity", "age", "predicted", "pred", "person_id", "identity"}


def known_columns(roles: Roles | None = None) -> set[str]:
    """The names by which a header is told from a title."""
    return _KNOWN_COLUMNS | {*(roles or {}).values()} - {""}


def _words(column: str) -> list[str]:
    return re.findall(r"y_hat|[^\W_]+", column)


def is_demographic(column: str) -> bool:
    """Whether a column's name says that it holds a demographic attribute, and says nothing else.

    >>> [is_demographic(name) for name in ("race/ethnicity", "age_group", "gender_score", "correct")]
    [True, True, False, False]
    """
    pattern = rf"(({_QUALIFIER})_?)*({_DEMOGRAPHIC})(_?({_DEMOGRAPHIC}|{_QUALIFIER}))*"
    return bool(re.fullmatch(pattern, "_".join(_words(column))))


def mentions_demographic(column: str) -> bool:
    """Whether a column's name has a word for a demographic attribute or a place of origin."""
    pattern = rf"(^|_)({_GUESSED})?({_DEMOGRAPHIC}|skin|country|nation|origin|region)($|_)"
    return is_demographic(column) or bool(re.search(pattern, "_".join(_words(column))))


def is_guess(column: str) -> bool:
    """Whether a column's name says that a model filled it in, as ``pred_gender`` does."""
    return any(re.fullmatch(f"({_GUESSED})({_DEMOGRAPHIC})?", word) for word in _words(column))


def read_roles(columns: Mapping[str, str | None] | None) -> Roles | None:
    """The option ``columns``, checked. A role whose column is empty is one that the table does not have."""
    if columns is None:
        return None
    if not isinstance(columns, Mapping):
        raise InputError(f'columns maps roles to columns, as in {{"expression": "truth"}}, not {columns!r}.')
    roles = {
        column_name(str(role)): "" if column is None else column_name(str(column))
        for role, column in columns.items()
    }
    if unknown := [role for role in roles if role not in ROLES and not is_prediction(role)]:
        raise InputError(
            f"--columns has no role {some_of(unknown)}. Write ROLE=COLUMN, with the roles "
            f"{', '.join(ROLES)} and prediction_NAME. Groups are chosen with --attribute."
        )
    truth = roles.get("expression")
    if len(roles) < len(columns) or (truth and list(roles.values()).count(truth) > 1):
        raise InputError("--columns must name each role once, and give the expressions' column no other.")
    return roles or None


def as_option(roles: Roles, **changes: str) -> str:
    """The option that gives these roles, to be pasted."""
    pairs = ",".join(f"{role}={column}" for role, column in {**roles, **changes}.items())
    return f"--columns {pairs}" if re.fullmatch(r"[\w=,./-]+", pairs) else f'--columns "{pairs}"'


def name_columns(table: Table, roles: Roles | None = None) -> None:
    """Rename each column that has a role after it, in place. ``table.roles`` keeps the former names."""
    if table.roles is not None:
        return
    if roles is None:
        roles = _roles_by_name(table)
        for role, column in roles.items():
            if role != column:
                table.note(f"the column '{column}' was read as '{role}'.")
    else:
        _check_given(table, roles)
    cells, named = table.cells, {role: column for role, column in roles.items() if column}
    # A column that has a role's name and no role would be taken for that role further on.
    displaced = [
        name for name in cells if name not in named.values() and (name in ROLES or is_prediction(name))
    ]
    if displaced:
        table.note(f"left out {some_of(displaced, 20)}, which --columns does not name.")
    role_of = {column: role for role, column in reversed(named.items())}
    second_roles = {role: cells[column] for role, column in named.items() if role_of[column] != role}
    table.cells = cells.drop(columns=displaced).rename(columns=role_of).assign(**second_roles)
    table.roles = dict(roles)


def _check_given(table: Table, roles: Roles) -> None:
    """Add the columns that ``roles`` may name without the table having them, and refuse what it overlooks."""
    cells = table.cells
    if ROW_NAMES in roles.values() and ROW_NAMES not in cells and table.row_names is not None:
        cells[ROW_NAMES], table.row_names = table.row_names, None
    if roles.get("subject") == FOLDER and FOLDER not in cells and roles.get("path") in cells:
        cells[FOLDER] = folders_of(cells[roles["path"]]).astype(object)
    table.require(*filter(None, roles.values()))
    for role in ("subject", "path", "split"):
        if role in cells and role not in (*roles, *roles.values()):
            values = cells[role].dropna()
            # To ignore these would count training images, or one face many times.
            if values.nunique() > 1 if role == "split" else not values.is_unique:
                raise InputError(
                    f"{table.path} has a column '{role}', which --columns does not name. "
                    f"Add {role}={role} to use it, or {role}= to do without."
                )


def folders_of(paths: pd.Series) -> pd.Series:
    """The folder that holds each path, or NA for a bare name."""
    folders = paths.astype("string[pyarrow]").str.replace(r"[/\\]?[^/\\]*$", "", regex=True)
    return folders.mask(folders == "")


def _roles_by_name(table: Table) -> dict[str, str]:
    roles = _models_by_name(table)
    patterns = {
        "expression": [_TRUTH, "emotion|label", *(["target|labels|class"] if roles else [])],
        "subject": [_PEOPLE],
        "path": _PATHS.split(),
        "split": [],
    }
    found = {}
    for role, others in patterns.items():
        matches = ([name for name in table.cells if re.fullmatch(each, name)] for each in (role, *others))
        if candidates := next(filter(None, matches), None):
            found[role] = _only_one(table, role, candidates)
    return found | roles


def _only_one(table: Table, role: str, candidates: Sequence[str]) -> str:
    """Columns that sort the rows alike, as names and their numbers do, leave nothing to choose."""
    first, *others = (pd.factorize(table.cells[name])[0] for name in candidates)
    if any((first != other).any() for other in others):
        raise InputError(
            f"{table.path}: {listed(candidates, 'or')} could be the {role}, and they differ. "
            f"Name the right one '{role}' or, for an audit's test set, give --columns {role}=COLUMN,..."
        )
    return min(candidates, key=lambda name: _are_numbers(table.cells[name]))


def _models_by_name(table: Table) -> dict[str, str]:
    """``prediction`` for y_pred, and ``prediction_vit`` for vit_pred."""
    roles = {"prediction": "prediction"} if "prediction" in table.cells else {}
    for column in table.cells.columns.drop("prediction", errors="ignore"):
        words = re.findall(r"y_hat|[^_.()\[\]:]+", column)
        if not any(re.fullmatch(_PREDICTED, word) for word in words):
            continue
        model = "_".join(word for word in words if not re.fullmatch(f"{_PREDICTED}|{_WHAT}", word))
        if model and holds_scores(table.cells[column]):
            table.cells = table.cells.rename(columns={column: re.sub("^prediction_", "score_", column)})
        elif is_prediction(column) or not is_demographic(model):
            role = f"prediction_{model}".removesuffix("_")
            if role != column and (role in roles or role in table.cells):
                role = column if is_prediction(column) else f"prediction_{column}"
            roles[role] = column
    return roles


def numbers_in(column: pd.Series) -> pd.Series:
    """Some of a column's distinct values as numbers, with NaN for those that are none."""
    values = pd.Series(column.dropna().unique()[:1000], dtype=object)
    return pd.to_numeric(values.str.replace(",", ".").str.removesuffix("%"), errors="coerce")


def _are_numbers(column: pd.Series) -> bool:
    return bool(numbers_in(column).notna().all())


def holds_scores(column: pd.Series) -> bool:
    """Whether a column holds numbers alone, and not only whole ones."""
    numbers = numbers_in(column)
    return bool(numbers.notna().all() and (numbers % 1 != 0).any())
