"""A fingerprint of a module's code, and of the values that the code can reach."""

import hashlib
import site
import sys
import sysconfig
from collections import deque
from functools import partial
from types import CellType, CodeType, FunctionType, MethodType, ModuleType
from typing import Any

import numpy as np

INSTALLED = (sysconfig.get_path("stdlib"), *site.getsitepackages(), site.getusersitepackages())
PLAIN = (type(None), bool, int, float, complex, str, bytes, slice, range)


def code_fingerprint(module: object) -> str:
    """Follow a module's attributes, its classes' methods, and the globals that those name.

    An installed package stands for itself by its version. The user's own code is taken as Python runs it,
    so that an edit in a notebook counts as much as one in a file, and a comment does not.
    """
    digest, waiting = hashlib.sha256(), deque([module])
    seen: dict[int, tuple[int, object]] = {}
    while waiting:
        value = waiting.popleft()
        if isinstance(value, PLAIN):
            digest.update(repr(value).encode())
        elif id(value) in seen:
            digest.update(b"again %d" % seen[id(value)][0])
        else:
            seen[id(value)] = len(seen), value  # Holding the value keeps its id from being reused.
            parts = _parts(value)
            digest.update(b"(%d)" % len(parts))
            waiting += parts
    return digest.hexdigest()[:20]


def _parts(value: Any) -> list[Any]:
    import torch

    match value:
        case torch.Tensor() if value.layout == torch.strided and not value.is_quantized:
            content = value.detach().cpu().contiguous().reshape(-1).view(torch.uint8).numpy()
            return [hashlib.sha256(content.data).digest(), *value.shape]
        case np.ndarray() | np.generic():
            return [hashlib.sha256(value.tobytes()).digest(), *value.shape]
        case torch.dtype():
            return [str(value)]
        case torch.jit.ScriptModule():
            return [str(value.inlined_graph) if hasattr(value, "forward") else ""]
        case dict():
            # A hook is kept under a number that counts every hook of the process.
            return [*(key for key in value if isinstance(key, str)), *value.values()]
        case list() | tuple():
            return list(value)
        case set() | frozenset():
            return sorted(map(repr, value))
        case CodeType():
            return [value.co_code, *value.co_names, *value.co_consts]
        case CellType() if value != CellType():  # A variable of an enclosing function.
            return [value.cell_contents]
        case MethodType() | staticmethod() | classmethod():
            return [value.__func__, getattr(value, "__self__", None)]
        case partial():
            return [value.func, value.args, value.keywords]
        case property():
            return [value.fget]
        case FunctionType():
            if value.__code__.co_filename.startswith(INSTALLED):
                return [*_release(value), value.__code__, getattr(value, "__wrapped__", None)]
            names = _names(value.__code__)
            named = [value.__globals__[name] for name in names if name in value.__globals__]
            # Of the user's other files, only what this function names: "helpers.scale", not all of "helpers".
            files = [each for each in named if isinstance(each, ModuleType) and not _is_installed(each)]
            named += [vars(file)[name] for file in files for name in names if name in vars(file)]
            return [value.__code__, value.__defaults__, value.__kwdefaults__, value.__closure__, *named]
        case type() if not _is_installed(sys.modules.get(value.__module__)):
            return [value.__bases__, dict(vars(value))]
        case type():
            return [*_release(value), value.__bases__, vars(value).get("forward")]
        case ModuleType():
            return _release(value)
    return [type(value), getattr(value, "__name__", None), getattr(value, "__dict__", None)]


def _names(code: CodeType) -> list[str]:
    inner = (name for each in code.co_consts if isinstance(each, CodeType) for name in _names(each))
    return [*code.co_names, *inner]


def _is_installed(file: ModuleType | None) -> bool:
    built_in = getattr(file, "__name__", "") in sys.stdlib_module_names
    return built_in or str(getattr(file, "__file__", "")).startswith(INSTALLED)


def _release(value: Any) -> list[str]:
    home = getattr(value, "__module__", None) or value.__name__
    return [home, value.__name__, str(getattr(sys.modules.get(home.partition(".")[0]), "__version__", ""))]
