"""Looks inside any object, to tell whether it has changed and whether it is plain data."""

from __future__ import annotations

import hashlib
import sys
from collections import deque
from collections.abc import Iterator
from enum import Enum
from types import ModuleType
from typing import Any

import attrs
import numpy as np

SCALARS = type(None), bool, int, float, complex, str, bytes, np.generic, Enum
SEQUENCES = list, tuple, deque, set, frozenset


def snapshot(value: Any, name: str) -> dict[str, Any]:
    """A digest of each part of `value`, by its path from `name`."""
    return {path: _digest(part) for path, part in _walk(value, name, frozenset())}


def changes(before: dict[str, Any], after: dict[str, Any], new: bool = True) -> str | None:
    """The path of a part that differs between two snapshots. `new` counts added parts."""
    paths = before | after if new else before
    return next((path for path in paths if before.get(path) != after.get(path)), None)


def opaque(value: Any, name: str) -> str | None:
    """Describes a part of `value` that is not plain data, if there is one."""
    for path, part in _walk(value, name, frozenset()):
        plain = isinstance(part, (*SCALARS, *SEQUENCES, dict, np.ndarray, np.random.Generator))
        if not (plain or _is_tensor(part) or attrs.has(type(part))):
            return f"a {type(part).__name__} in {path}"
    return None


def _walk(value: Any, path: str, above: frozenset[int]) -> Iterator[tuple[str, Any]]:
    if id(value) not in above:
        yield path, value
        for step, part in _parts(value).items():
            yield from _walk(part, path + step, above | {id(value)})


def _parts(value: Any) -> dict[str, Any]:
    if isinstance(value, dict):
        return {f"[{key!r}]": part for key, part in value.items()}
    if isinstance(value, SEQUENCES):
        return {f"[{i}]": part for i, part in enumerate(value)}
    if isinstance(value, (*SCALARS, type, ModuleType)) or _is_tensor(value):
        return {}
    fields = [field.name for field in attrs.fields(type(value))] if attrs.has(type(value)) else []
    names = [*fields, *getattr(value, "__dict__", ())]
    return {f".{name}": getattr(value, name, None) for name in names}


def _digest(value: Any) -> Any:
    if _is_tensor(value):
        entries = value.values() if "sparse" in str(value.layout) else value
        value = entries.double().numpy(force=True)
    if isinstance(value, np.ndarray):
        return value.shape, hashlib.blake2b(value.tobytes()).digest()
    if isinstance(value, np.random.Generator):
        return repr(value.bit_generator.state)
    return repr(value) if isinstance(value, SCALARS) else type(value)


def _is_tensor(value: Any) -> bool:
    return "torch" in sys.modules and isinstance(value, sys.modules["torch"].Tensor)
