"""What a player, a game or a data set is, in a form that can be written down and compared."""

from __future__ import annotations

import hashlib
import inspect
import json
from collections.abc import Mapping
from enum import Enum
from functools import cached_property, partial
from pathlib import PurePath
from typing import Any

import attrs
import numpy as np
import torch
from scipy import sparse

PACKAGES = ("gamekit", "games", "players")


def is_ours(thing: Any) -> bool:
    """Whether a class or function is built in, as opposed to a plug-in."""
    package, _, module = (thing.__module__ or "").partition(".")
    return package in PACKAGES and bool(module)


def name_of(thing: Any) -> str:
    """A plug-in goes by its bare name, because its module depends on how it was loaded."""
    return f"{thing.__module__}.{thing.__qualname__}" if is_ours(thing) else thing.__qualname__


def fields_of(thing: Any) -> dict[str, Any]:
    """An object's attributes, without those that it computes on demand."""
    kind = type(thing)
    declared = attrs.fields(kind) if attrs.has(kind) else ()
    found = {field.name: getattr(thing, field.name) for field in declared}
    for name, value in getattr(thing, "__dict__", {}).items():
        if not isinstance(getattr(kind, name, None), cached_property):
            found[name] = value
    return found


def raw_bytes(array: np.ndarray | torch.Tensor) -> np.ndarray:
    """The entries in row-major order, as bytes. It copies only if it must."""
    if isinstance(array, torch.Tensor):
        flat = array.detach().cpu().contiguous().view(-1)
        return flat.as_strided(flat.shape, (1,)).view(torch.uint8).numpy()
    return np.ascontiguousarray(array).reshape(-1).view(np.uint8)


def describe(thing: Any, _within: tuple[int, ...] = ()) -> Any:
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
    if sparse.issparse(thing):
        entries = thing.tocoo()
        return inner([entries.shape, entries.coords, entries.data])
    if isinstance(thing, torch.Tensor) and thing.layout != torch.strided:
        entries = thing.to_sparse_coo().coalesce()
        return inner([entries.shape, entries.indices(), entries.values()])
    if hasattr(thing, "__array__"):
        array = thing if isinstance(thing, torch.Tensor) else np.asarray(thing)
        if isinstance(array, np.ndarray) and array.dtype.hasobject:
            return {"sha256": fingerprint(array.astype(str))}
        digest = hashlib.sha256(raw_bytes(array).data).hexdigest()
        return {"shape": list(array.shape), "dtype": str(array.dtype), "sha256": digest}
    return {"class": name_of(type(thing)), **inner(fields_of(thing))}


def fingerprint(thing: Any) -> str:
    """A SHA-256 of all that `describe` sees: for a game, its data and its settings."""
    return hashlib.sha256(json.dumps(describe(thing), sort_keys=True).encode()).hexdigest()
