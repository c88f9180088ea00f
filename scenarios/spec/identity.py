"""What decides a run's numbers: the values in it, and the user's own code."""

import inspect
import io
import pickle
import sys
from collections.abc import Iterable, Mapping
from contextlib import suppress
from pathlib import Path
from types import FunctionType, ModuleType

import attrs
import cloudpickle
import numpy as np
import torch

from gamekit import Game
from gamekit.base.origin import PACKAGES
from gamekit.storage import describe, fingerprint
from gamekit.storage.identity import Json, fields_of
from games.differentiable import DifferentiableGame

#: Packages that are not the user's to edit.
LIBRARIES = {*PACKAGES, "scenarios", *sys.stdlib_module_names}
LIBRARIES |= {"attr", "numpy", "pandas", "pyarrow", "scipy", "torch"}

Code = type | FunctionType


def identity(thing: object) -> Json:
    """As `describe`, but the same after a release has added options or rewritten a function."""
    if isinstance(thing, DifferentiableGame):  # Its definition leaves the functions out.
        return describe(thing) | {"functions": describe(thing.functions)}
    if isinstance(thing, Game):
        return {name: value for name, value in describe(thing).items() if value is not None}
    if isinstance(thing, Mapping):
        return {str(key): identity(value) for key, value in thing.items()}
    if isinstance(thing, list | tuple):
        return [identity(item) for item in thing]
    if inspect.isfunction(thing) and not _is_users(thing):
        return thing.__qualname__
    if not attrs.has(kind := type(thing)):
        return describe(thing)
    defaults = {field.name: describe(field.default) for field in attrs.fields(kind)}
    found = {"class": kind.__qualname__, **identity(fields_of(thing))}
    return {k: value for k, value in found.items() if k not in defaults or value != defaults[k]}


def user_code(thing: object) -> set[Code]:
    """The user's classes and functions anywhere within `thing`. They will travel to workers."""
    finder = _Pickler(np.ndarray, torch.Tensor)
    if finder.dumps(thing) is None:
        finder.found.add(object)  # What cannot be searched may hold anything.
    for code in finder.found:
        _send_by_value(sys.modules.get(code.__module__))
    return finder.found


def snapshot(thing: object) -> bytes | None:
    """Unlike a description, this shows all that an object holds, such as a generator's state."""
    return _Pickler().dumps(thing)


def version(codes: Iterable[Code]) -> str:
    """A hash of this code as far as it can be seen, which leaves out all that it imports."""
    seen = set()
    for code in codes:
        for member in vars(code).values() if isinstance(code, type) else [code]:
            if inspect.isfunction(member) and "<attrs" not in member.__code__.co_filename:
                seen.add(fingerprint(member.__code__))
        # The rest of a script or notebook changes without changing the work.
        if code.__module__ != "__main__" and (path := _own_file(sys.modules.get(code.__module__))):
            with suppress(OSError):
                seen.add(fingerprint(path.read_bytes()))
    return fingerprint(seen)


class _Pickler(pickle.Pickler):
    """Visits every part of an object, and notes the user's code. It enters no code or `skipped`."""

    def __init__(self, *skipped: type) -> None:
        self._file, self._skipped = io.BytesIO(), (type, FunctionType, ModuleType, *skipped)
        self.found: set[Code] = set()
        super().__init__(self._file)

    def dumps(self, thing: object) -> bytes | None:
        with suppress(Exception):  # A user's object may refuse in any way.
            self.dump(thing)
            return self._file.getvalue()
        return None

    def persistent_id(self, thing: object) -> str | None:
        if isinstance(thing, Code) and _is_users(thing):
            self.found.add(thing)
        return "" if isinstance(thing, self._skipped) else None


def _is_users(code: Code) -> bool:
    return (code.__module__ or "").partition(".")[0] not in LIBRARIES


def _own_file(module: ModuleType | None) -> Path | None:
    """The source of a module, unless it is installed."""
    path = Path(getattr(module, "__file__", None) or "")
    installed = {"site-packages", "dist-packages"} & set(path.parts)
    return path if path.suffix == ".py" and not installed else None


def _send_by_value(module: ModuleType | None) -> None:
    """Workers may not have a user's file, or the files beside it that it imports."""
    if module is None or module.__name__ == "__main__" or not (path := _own_file(module)):
        return
    if module.__name__ not in cloudpickle.list_registry_pickle_by_value():
        cloudpickle.register_pickle_by_value(module)
        for other in map(inspect.getmodule, list(vars(module).values())):
            if (beside := _own_file(other)) and beside.parent == path.parent:
                _send_by_value(other)
