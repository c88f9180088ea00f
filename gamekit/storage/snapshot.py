"""Looks inside any object, to tell whether it has changed and whether it is plain data."""

from __future__ import annotations

import hashlib
from collections import deque
from collections.abc import Callable, Iterator, Mapping
from enum import Enum
from types import ModuleType
from typing import Protocol, TypeGuard

import attrs
import numpy as np

from gamekit.copying import is_tensor

SCALARS = type(None), bool, int, float, complex, str, bytes, np.generic, Enum
SEQUENCES = list, tuple, deque, set, frozenset


class Trained(Protocol):
    """A torch module, optimiser or scheduler."""

    def state_dict(self) -> Mapping[str, object]: ...

    def load_state_dict(self, state: Mapping[str, object], /) -> object: ...


def has_state_dict(value: object) -> TypeGuard[Trained]:
    return hasattr(type(value), "load_state_dict")


def snapshot(value: object, name: str) -> dict[str, object]:
    """A digest of each part of `value`, by its path from `name`."""
    return {path: _digest(part) for path, part in walk(value, name)}


def changes(before: dict[str, object], after: dict[str, object], new: bool = True) -> str | None:
    """The path of a part that differs between two snapshots. `new` counts added parts.

    Of several, it is the one with the fewest private names, which a user is likeliest to know.
    """
    paths = before | after if new else before
    changed = (path for path in paths if before.get(path) != after.get(path))
    return min(changed, key=lambda path: path.count("._"), default=None)


def opaque(value: object, name: str) -> str | None:
    """Describes a part of `value` that is not plain data, if there is one."""
    for path, part in walk(value, name, enter=lambda part: not has_state_dict(part)):
        plain = isinstance(part, (*SCALARS, *SEQUENCES, dict, np.ndarray, np.random.Generator))
        if not (plain or is_tensor(part) or attrs.has(type(part)) or has_state_dict(part)):
            return f"a {type(part).__name__} in {path}"
    return None


def walk(
    value: object,
    path: str,
    enter: Callable[[object], bool] = lambda part: True,
    above: frozenset[int] = frozenset(),
) -> Iterator[tuple[str, object]]:
    """`value` and all its parts, by their paths. It looks inside those that it may `enter`."""
    if id(value) not in above:
        yield path, value
        for step, part in _parts(value).items() if enter(value) else ():
            yield from walk(part, path + step, enter, above | {id(value)})


def _parts(value: object) -> dict[str, object]:
    if isinstance(value, dict):
        return {f"[{key!r}]": part for key, part in value.items()}
    if isinstance(value, SEQUENCES):
        return {f"[{i}]": part for i, part in enumerate(value)}
    if isinstance(value, (*SCALARS, type, ModuleType)) or is_tensor(value):
        return {}
    kind = type(value)
    fields = [field.name for field in attrs.fields(kind)] if attrs.has(kind) else []
    names = [*fields, *getattr(value, "__dict__", ())]
    return {f".{name}": getattr(value, name, None) for name in names}


def _digest(value: object) -> object:
    if is_tensor(value):
        entries = value.values() if "sparse" in str(value.layout) else value
        value = entries.double().numpy(force=True)
    if isinstance(value, np.ndarray):
        return value.shape, hashlib.blake2b(value.tobytes()).digest()
    if isinstance(value, np.random.Generator):
        return repr(value.bit_generator.state)
    return repr(value) if isinstance(value, SCALARS) else type(value)
