"""Modules that need the full distribution, or one of its extras."""

import importlib
from importlib.metadata import distributions
from types import ModuleType

from fairfer_lib._utils.errors import InputError

LIGHT = "fairfer-lib-light"


def import_extra(module: str, user: str, extra: str = "") -> ModuleType:
    """Import ``module``, or say what ``user``, such as "this model", needs installed."""
    try:
        return importlib.import_module(module)
    except ModuleNotFoundError as error:
        raise InputError(what_to_install(error.name or module, user, extra)) from None


def what_to_install(missing: str, user: str, extra: str = "") -> str:
    """The advice for a module that could not be imported."""
    extra = "opencv" if missing == "cv2" else extra
    needs, target = (f"the extra {extra}", f"'.[{extra}]'") if extra else (missing, ".")
    if any(distributions(name=LIGHT)):
        # The two distributions hold the same files, so removing either one later would break the other.
        return (
            f"{user} needs {needs}, which the light install leaves out. For the full one, "
            f"run 'pip uninstall {LIGHT}', and then, in a clone of the project: pip install {target}"
        )
    return f"{user} needs {needs}. In the project's folder, run: pip install {target}"
