"""Settings that users write: checked strictly, with every fault named at once."""

import difflib
import re
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any, Self

import pydantic
import yaml

from fairfer_lib._utils.errors import InputError


class Settings(pydantic.BaseModel):
    """Base of model files, recipes, studies and parameters. An unknown key is an error."""

    model_config = pydantic.ConfigDict(
        extra="forbid", frozen=True, coerce_numbers_to_str=True, allow_inf_nan=False
    )

    @classmethod
    def check(cls, values: Any, source: object) -> Self:
        """Validate ``values``, or raise one error that lists the faults found in ``source``."""
        try:
            return cls.model_validate(values)
        except pydantic.ValidationError as error:
            faults = "\n".join(f"  - {cls._describe(fault)}" for fault in error.errors())
            raise InputError(f"{source}:\n{faults}") from None

    @classmethod
    def _describe(cls, fault: Mapping[str, Any]) -> str:
        key = ".".join(map(str, fault["loc"]))
        if fault["type"] == "extra_forbidden":
            return f"{key}: unknown name{suggestion(key, cls.model_fields)}"
        message = fault["msg"].removeprefix("Value error, ")
        if fault["type"] not in ("missing", "value_error"):
            message += f", not {fault['input']!r}"
        return f"{key}: {message}" if key else message


def suggestion(name: str, known: Iterable[str]) -> str:
    return "".join(f" (did you mean {near}?)" for near in difflib.get_close_matches(name, list(known), n=1))


class _Loader(yaml.SafeLoader):
    """YAML as people mean it: yes, no and 010 stay as written, and a key is given once.

    A setting that wants a truth value or a number still makes one of such text.
    """

    def compose_mapping_node(self, anchor: Any) -> Any:
        node = super().compose_mapping_node(anchor)
        keys = [key.value for key, _ in node.value if key.value != "<<"]
        for position, key in enumerate(keys):
            if key in keys[:position]:
                raise yaml.YAMLError(f"{key} is given twice, from line {node.start_mark.line + 1} on")
        return node

    def resolve(self, kind: Any, value: Any, implicit: Any) -> str:
        if kind is yaml.ScalarNode and re.fullmatch(r"(?i:yes|no|on|off)|0\d+", value):
            return self.DEFAULT_SCALAR_TAG
        return super().resolve(kind, value, implicit)


def read_yaml(path: Path) -> dict[str, Any]:
    """Read a YAML file of keys and values."""
    try:
        values = yaml.load(path.read_bytes(), _Loader)
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}") from None
    except yaml.YAMLError as error:
        copied = "\N{NO-BREAK SPACE}".encode() in path.read_bytes()
        cause = "\nIt has a no-break space, as text copied from a web page may." * copied
        raise InputError(f"{path} is not valid YAML: {error}{cause}") from None
    if not isinstance(values, dict):
        raise InputError(f"{path} must hold lines of the form 'key: value'")
    return values
