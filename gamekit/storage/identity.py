"""What a player, a game or a data set is, in a form that can be written down and compared."""

from __future__ import annotations

import dis
import hashlib
import inspect
import json
import re
from array import array as c_array
from collections import deque
from collections.abc import Iterable, Mapping, MappingView
from datetime import date, time, timedelta
from enum import Enum
from functools import cache, cached_property, partial
from numbers import Number
from pathlib import PurePath
from types import FunctionType, MemberDescriptorType
from typing import Any, TypeAlias, cast

import attrs
import numpy as np
import torch
from scipy import sparse

from gamekit.abilities import overrides
from gamekit.base.origin import is_ours
from gamekit.game import Game

#: What a file holds, which is checked as it is used.
Json: TypeAlias = Any

#: The key for what an object holds outside its attributes. Format 1 did not describe that.
CONTENTS = "(contents)"


def name_of(thing: type | FunctionType) -> str:
    """The public name, such as players.Hedge. A plug-in's module depends on how it was loaded."""
    package = (thing.__module__ or "").partition(".")[0]
    return f"{package}.{thing.__qualname__}" if is_ours(thing) else thing.__qualname__


def fields_of(thing: object) -> dict[str, object]:
    """An object's attributes, without those that it computes on demand."""
    kind = type(thing)
    declared = attrs.fields(kind) if attrs.has(kind) else ()
    found = {field.name: getattr(thing, field.name) for field in declared}
    for name, value in getattr(thing, "__dict__", {}).items():
        if not isinstance(getattr(kind, name, None), cached_property):
            found[name] = value
    return found


def definition(game: Game) -> dict[str, object]:
    """The game's `definition`, with the attributes of a plug-in that has written none."""
    base = next(kind for kind in type(game).__mro__ if is_ours(kind))
    if is_ours(type(game)) or overrides(game, base, "definition"):
        return game.definition()
    own, built_in = fields_of(game) | _slots(game), _attribute_names(base)
    return {name: x for name, x in own.items() if name not in built_in} | game.definition()


@cache
def _attribute_names(kind: type) -> set[str]:
    """The attributes that a built-in game sets itself, most of which are computed parts."""
    members = (member for base in kind.__mro__ for member in vars(base).values())
    methods = map(inspect.unwrap, filter(inspect.isfunction, members))
    steps = (step for method in methods for step in dis.get_instructions(method))
    declared = attrs.fields_dict(kind) if attrs.has(kind) else {}
    return {*declared, *(step.argval for step in steps if step.opname == "STORE_ATTR")}


def _slots(thing: object) -> dict[str, object]:
    """The attributes in hand-written `__slots__`."""
    bases = [k for k in type(thing).__mro__ if "__slots__" in vars(k) and not attrs.has(k)]
    names = [n for k in bases for n, x in vars(k).items() if isinstance(x, MemberDescriptorType)]
    return {name: getattr(thing, name, None) for name in names}


def _contents(thing: object) -> dict[str, object]:
    """What neither an object's attributes nor its entries show, such as a table's labels."""
    found: object
    if isinstance(thing, Number | date | time | timedelta | slice | re.Pattern):
        found = str(thing)
    elif isinstance(thing, deque | bytearray | c_array | MappingView):
        found = list(cast(Iterable[object], thing))
    elif hasattr(thing, "__array__"):
        found = [fingerprint(list(map(str, labels))) for labels in getattr(thing, "axes", ())]
    else:
        found = _slots(thing)
    return {CONTENTS: found} if found else {}


def module_definition(module: torch.nn.Module) -> dict[str, object]:
    """A module's layers, their options and its numbers, without torch's private attributes."""
    found: dict[str, object] = {"layers": [type(layer).__name__ for layer in module.modules()]}
    for place, layer in module.named_modules():
        for name, option in vars(layer).items():
            if name[0] != "_" and name != "training" and _is_option(option):
                found[f"{place}.{name}".lstrip(".")] = option
    return found | {"weights": [*module.parameters(), *module.buffers()]}


def _is_option(value: object) -> bool:
    return isinstance(value, int | float | str) or (
        isinstance(value, tuple) and all(map(_is_option, value))
    )


def raw_bytes(array: np.ndarray | torch.Tensor) -> np.ndarray:
    """The entries in row-major order, as bytes. It copies only if it must."""
    if isinstance(array, torch.Tensor):
        flat = array.detach().cpu().contiguous().view(-1)
        return flat.as_strided(flat.shape, (1,)).view(torch.uint8).numpy()
    return np.ascontiguousarray(array).reshape(-1).view(np.uint8)


def describe(thing: object, _within: tuple[int, ...] = ()) -> Json:
    """`thing` as JSON values, with a hash in place of each array. Devices are left out."""
    if isinstance(thing, Enum | PurePath | torch.dtype | np.dtype | bytes | complex):
        return str(thing)
    if isinstance(thing, np.generic):
        return describe(thing.item())
    if thing is None or isinstance(thing, bool | int | float | str):
        return thing
    if id(thing) in _within:
        return "..."
    inner = partial(describe, _within=(*_within, id(thing)))
    if isinstance(thing, Mapping):
        return {str(key): inner(value) for key, value in thing.items()}
    if isinstance(thing, list | tuple | range):
        return [inner(item) for item in thing]
    if isinstance(thing, set | frozenset):
        return sorted(map(inner, thing), key=str)
    if isinstance(thing, partial):
        return inner([thing.func, thing.args, thing.keywords])
    if inspect.iscode(thing):  # What it does, and not where in a file it stands.
        return fingerprint([thing.co_code, thing.co_names, thing.co_consts])
    if inspect.isfunction(thing) and not is_ours(thing):
        held = [cell.cell_contents for cell in thing.__closure__ or ()]
        return {
            "function": name_of(thing),
            "code": inner([thing.__code__, thing.__defaults__, held]),
        }
    if inspect.isclass(thing) or inspect.isroutine(thing):
        return {"function": thing.__qualname__}
    if inspect.ismodule(thing):
        return thing.__name__
    if isinstance(thing, Game):
        return {"class": name_of(type(thing)), **inner(definition(thing))}
    if isinstance(thing, torch.nn.Module):
        return inner(module_definition(thing))
    if isinstance(thing, sparse.sparray | sparse.spmatrix):
        entries = thing.tocoo()
        return inner([entries.shape, entries.coords, entries.data])
    if isinstance(thing, torch.Tensor) and thing.layout != torch.strided:
        entries = thing.to_sparse_coo().coalesce()
        return inner([entries.shape, entries.indices(), entries.values()])
    if hasattr(thing, "__array__"):
        array = thing if isinstance(thing, torch.Tensor) else np.asarray(thing)
        if isinstance(array, np.ndarray) and array.dtype.hasobject:
            return {"sha256": fingerprint(array.astype(str)), **_contents(thing)}
        digest = hashlib.sha256(raw_bytes(array).data).hexdigest()
        layout = {"shape": list(array.shape), "dtype": str(array.dtype)}
        return {**layout, "sha256": digest, **_contents(thing)}
    return {"class": name_of(type(thing)), **inner(fields_of(thing) | _contents(thing))}


def fingerprint(thing: object) -> str:
    """A SHA-256 of all that `describe` sees."""
    return hashlib.sha256(json.dumps(describe(thing), sort_keys=True).encode()).hexdigest()
