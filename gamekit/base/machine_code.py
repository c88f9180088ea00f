"""Keeps compiled code on disk, in place of Numba's own cache.

That one goes stale when a callee in another file changes, and two workers that compile one
function for different types can swap their entries. Here each entry is one file, named by a digest
of all that decides its contents.
"""

from __future__ import annotations

import hashlib
import inspect
import logging
import os
import pickle
import sys
import uuid
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from pathlib import Path
from types import ModuleType

import numba
from numba.core.base import BaseContext
from numba.core.caching import NullCache
from numba.core.compiler import CompileResult
from numba.core.runtime import rtsys
from numba.core.serialize import dumps

#: The module of the decorator, whose options are part of every digest.
DECORATOR = "gamekit.base.compiled"


class DiskCache(NullCache):
    """The machine code of one function, for each set of argument types."""

    def __init__(self, function: Callable[..., object], folder: Path) -> None:
        self.function, self.folder = function, folder

    def load_overload(self, signature: object, context: BaseContext) -> CompileResult | None:
        for path in self._paths(signature, context):
            with suppress(OSError, EOFError, pickle.UnpicklingError):
                parts = pickle.loads(path.read_bytes())
                rtsys.initialize(context)
                return CompileResult._rebuild(context, *parts)
        _announce()
        return None

    def save_overload(self, signature: object, result: CompileResult) -> None:
        if result.library.has_dynamic_globals:  # type: ignore[attr-defined]
            return  # It holds addresses in this process.
        for path in self._paths(signature, result.target_context):  # type: ignore[attr-defined]
            with suppress(OSError):
                path.parent.mkdir(parents=True, exist_ok=True)
                draft = path.with_suffix(f".{uuid.uuid4().hex}")
                draft.write_bytes(dumps(result._reduce()))
                draft.replace(path)
                return

    def _paths(self, signature: object, context: BaseContext) -> list[Path]:
        """Where the entry may be: in the user's cache, or else beside the source."""
        function = self.function
        machine = context.codegen().magic_tuple()  # type: ignore[attr-defined]
        source = _digest(function.__module__), function.__module__, function.__qualname__
        versions = sys.implementation.cache_tag, numba.__version__, os.getenv("NUMBA_BOUNDSCHECK")
        digest = hashlib.sha256(repr((source, signature, machine, versions)).encode())
        name = f"{function.__name__}-{digest.hexdigest()[:32]}.nbc"
        beside = Path(inspect.getfile(function)).with_name("__pycache__")
        return [self.folder / name, beside / name]


@cache
def _digest(name: str) -> str:
    """Of a module's source, the constants and records that it imports, and what it may call."""
    module = sys.modules[name]
    digest = hashlib.sha256(Path(inspect.getfile(module)).read_bytes())
    for key, value in vars(module).items():
        if key.isupper() and isinstance(value, int | float | str):
            digest.update(repr(value).encode())
        elif isinstance(value, type) and issubclass(value, tuple):
            digest.update(repr(getattr(value, "_fields", ())).encode())
        elif (source := _source(value)) not in (None, name):
            digest.update(_digest(source).encode())
    return digest.hexdigest()


def _source(value: object) -> str | None:
    """The module that a global comes from, if it is the decorator's or has compiled code."""
    if isinstance(value, ModuleType):
        return value.__name__ if value.__name__ in map(_home, vars(value).values()) else None
    return (
        DECORATOR if inspect.isfunction(value) and value.__module__ == DECORATOR else _home(value)
    )


def _home(value: object) -> str | None:
    """The module of a compiled function."""
    return value.__module__ if type(value).__module__ == DECORATOR else None


@cache
def _announce() -> None:
    logging.getLogger("gamekit").warning("gamekit is compiling its loops for this machine, once.")
