"""Settings that users write: checked strictly, with every fault named at once."""

import difflib
from collections.abc import Mapping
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
    def check(cls, values: Mapping[str, Any], source: object) -> Self:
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
            near = difflib.get_close_matches(key, cls.model_fields, n=1)
            return f"{key}: unknown name" + (f" (did you mean {near[0]}?)" if near else "")
        message = fault["msg"].removeprefix("Value error, ")
        if fault["type"] not in ("missing", "value_error"):
            message += f", not {fault['input']!r}"
        return f"{key}: {message}" if key else message


def read_yaml(path: Path) -> dict[str, Any]:
    """Read a YAML file of keys and values."""
    try:
        values = yaml.safe_load(path.read_bytes())
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}") from None
    except yaml.YAMLError as error:
        raise InputError(f"{path} is not valid YAML: {error}") from None
    if not isinstance(values, dict):
        raise InputError(f"{path} must hold lines of the form 'key: value'")
    return values
