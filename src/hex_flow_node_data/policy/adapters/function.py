"""A policy that is a callable in a Python file or module."""

import sys
from collections.abc import Callable
from importlib import import_module
from importlib.util import module_from_spec, spec_from_file_location
from pathlib import Path
from types import ModuleType
from typing import Any

from ...errors import DataError, suggest


def load_function(home: str, name: str) -> Callable[[Any], Any]:
    module = _run_file(Path(home).expanduser()) if home.endswith(".py") else _import(home)
    if not hasattr(module, name):
        known = [known for known, value in vars(module).items() if callable(value) and not known.startswith("_")]
        raise DataError(f"{home} has no {name!r}; {suggest(name, known)}")
    function: Callable[[Any], Any] = getattr(module, name)
    if isinstance(function, type) or not callable(function):
        raise DataError(f"{home}:{name} must be a function, or an object that can be called with an observation")
    return function


def _run_file(path: Path) -> ModuleType:
    """It can import the files beside it, as a script can."""
    if not path.is_file():
        raise DataError(f"the policy's file {path} does not exist")
    if (folder := str(path.resolve().parent)) not in sys.path:
        sys.path.insert(0, folder)
    name = f"policy_{path.stem}" if path.stem in sys.modules else path.stem
    spec = spec_from_file_location(name, path)
    assert spec and spec.loader
    sys.modules[name] = module = module_from_spec(spec)  # dataclasses and pickle look it up there
    spec.loader.exec_module(module)
    return module


def _import(name: str) -> ModuleType:
    if not all(part.isidentifier() for part in name.split(".")):
        raise DataError(f"{name!r} is neither a module nor a file that ends in .py")
    try:
        return import_module(name)
    except ModuleNotFoundError as error:
        if not f"{name}.".startswith(f"{error.name}."):
            raise  # the module is there, and lacks another
        raise DataError(f"the policy's module {name} is not installed; a file is named as FILE.py:NAME") from None
