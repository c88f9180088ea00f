"""Turns the state of a match into a list of JSON nodes and array bytes, and back.

A node refers only to earlier nodes, so an object held in two places comes back as one object.
"""

from __future__ import annotations

import math
from collections import OrderedDict, deque
from collections.abc import Mapping
from typing import IO, Any

import attrs
import numpy as np
import torch

from gamekit.storage.identity import fields_of, name_of, raw_bytes
from gamekit.strategies import Role

_SCALARS = (type(None), bool, int, float, str)
_SEQUENCES = {kind.__name__: kind for kind in (list, tuple, set, frozenset, torch.Size)}
_MAPPINGS = {kind.__name__: kind for kind in (dict, OrderedDict)}
_DTYPES = {str(dtype): dtype for dtype in vars(torch).values() if isinstance(dtype, torch.dtype)}


class Encoder:
    """Writes arrays to `blob` as it meets them. Objects in `given` are saved by name only."""

    def __init__(self, blob: IO[bytes], given: Mapping[str, Any]) -> None:
        self.nodes: list[dict[str, Any]] = []
        self._blob, self._home = blob, _home(given)
        self._given = {id(thing): name for name, thing in given.items()}
        # Each object is kept alive, so that its id is not reused.
        self._seen: dict[int, tuple[int, Any]] = {}

    def __call__(self, thing: Any) -> Any:
        """A scalar as it is, and anything else as [the index of its node]."""
        if type(thing) in _SCALARS:
            return thing
        if id(thing) not in self._seen:
            self.nodes.append(self._node(thing))
            self._seen[id(thing)] = len(self.nodes) - 1, thing
        return [self._seen[id(thing)][0]]

    def _node(self, thing: Any) -> dict[str, Any]:
        kind = type(thing)
        if id(thing) in self._given:
            return {"kind": "given", "name": self._given[id(thing)]}
        if kind in _SEQUENCES.values():
            return {"kind": kind.__name__, "items": [self(item) for item in thing]}
        if kind in _MAPPINGS.values():
            pairs = [[self(key), self(value)] for key, value in thing.items()]
            return {"kind": kind.__name__, "items": pairs}
        if kind is deque:
            return {"kind": "deque", "items": [self(item) for item in thing], "limit": thing.maxlen}
        if kind is Role:
            return {"kind": "role", "value": int(thing)}
        if kind is np.random.Generator and type(thing.bit_generator) is np.random.PCG64:
            seeds: Any = thing.bit_generator.seed_seq
            return {"kind": "rng", "state": thing.bit_generator.state, "seeds": self(seeds.state)}
        if isinstance(thing, np.ndarray | np.generic) and thing.dtype.kind in "biufcU":
            self._blob.write(raw_bytes(np.asarray(thing)).data)
            form = "array" if isinstance(thing, np.ndarray) else "number"
            layout = {"dtype": thing.dtype.str, "shape": thing.shape}
            return {"kind": form, **layout, "writeable": thing.flags.writeable}
        if isinstance(thing, torch.Tensor) and thing.layout == torch.strided:
            self._blob.write(raw_bytes(thing).data)
            device = "game" if thing.device.type == self._home.type else thing.device.type
            where = {"device": device, "grad": thing.requires_grad}
            return {"kind": "tensor", "dtype": str(thing.dtype), "shape": thing.shape, **where}
        if attrs.has(kind):
            fields = {name: self(value) for name, value in fields_of(thing).items()}
            return {"kind": "object", "class": name_of(kind), "fields": fields}
        raise ValueError(
            f"this match holds a {kind.__qualname__}, which cannot be saved: moves and state must "
            "be numbers, strings, arrays, tensors, containers of them, or attrs classes of those"
        )


@attrs.define
class Decoder:
    """Builds only the `classes` that it was handed, and calls none of their code."""

    blob: IO[bytes]
    given: Mapping[str, Any]
    classes: Mapping[str, type]
    built: list[Any] = attrs.Factory(list)

    def __call__(self, value: Any) -> Any:
        return self.built[value[0]] if isinstance(value, list) else value

    def add(self, node: dict[str, Any]) -> None:
        self.built.append(self._build(node))

    def _build(self, node: dict[str, Any]) -> Any:
        match kind := node["kind"]:
            case "given":
                return self.given[node["name"]]
            case "deque":
                return deque(map(self, node["items"]), node["limit"])
            case "role":
                return Role(node["value"])
            case "rng":
                seeds = {**self(node["seeds"]), "pool_size": 4}
                bits = np.random.PCG64(np.random.SeedSequence(**seeds))
                bits.state = node["state"]
                return np.random.Generator(bits)
            case "array" | "number":
                dtype = np.dtype(node["dtype"])
                array = np.frombuffer(self._read(node, dtype.itemsize), dtype)
                array.flags.writeable = node["writeable"]
                return array.reshape(node["shape"]) if kind == "array" else array[0]
            case "tensor":
                tensor_type = _DTYPES[node["dtype"]]
                data = np.frombuffer(self._read(node, tensor_type.itemsize), np.uint8)
                tensor = torch.empty(node["shape"], dtype=tensor_type)
                raw_bytes(tensor)[:] = data
                device = _home(self.given) if node["device"] == "game" else node["device"]
                return tensor.to(device).requires_grad_(node["grad"])
            case "object":
                thing: Any = object.__new__(allowed(self.classes, node["class"]))
                for name, value in node["fields"].items():
                    if name.startswith("__") or callable(getattr(type(thing), name, None)):
                        raise KeyError(name)
                    object.__setattr__(thing, name, self(value))
                return thing
        if kind in _MAPPINGS:
            return _MAPPINGS[kind]((self(key), self(value)) for key, value in node["items"])
        return _SEQUENCES[kind](map(self, node["items"]))

    def _read(self, node: dict[str, Any], itemsize: int) -> bytearray:
        size = math.prod(map(int, node["shape"])) * itemsize
        data = bytearray(self.blob.read(size))
        if len(data) != size:
            raise EOFError("an array is cut short")
        return data


def _home(given: Mapping[str, Any]) -> torch.device:
    """The game's device. A match may be saved on one kind and resumed on another."""
    return torch.device(getattr(given["game"], "device", "cpu"))


class NotAllowed(ValueError):
    """A saved run names a class that the caller did not vouch for."""


def allowed(classes: Mapping[str, type], name: str) -> type:
    if name not in classes:
        raise NotAllowed(
            f"this run uses {name!r}, which is not built in, and loading imports nothing: "
            "pass the object as adversary=, defender= or dynamics=, or its class in classes="
        )
    return classes[name]
