"""Turns the state of a match into a list of JSON nodes and array bytes, and back.

A node refers only to earlier nodes, so an object held in two places comes back as one object.
"""

from __future__ import annotations

import io
import math
from collections import Counter, OrderedDict, deque
from collections.abc import Callable, Mapping
from typing import IO

import attrs
import numpy as np
import torch

from gamekit.base import schema
from gamekit.base.origin import is_ours
from gamekit.copying import Blocks, Place, places
from gamekit.dynamics.base import Dynamics
from gamekit.player import Player
from gamekit.schedules import Decay
from gamekit.storage.identity import Json, fields_of, name_of, raw_bytes
from gamekit.strategies import Move, Role
from gamekit.view import State

#: The classes whose fields are public options, and so are their own schema.
Configuration = Player | Dynamics | Decay

_SCALARS = (type(None), bool, int, float, str)
_SEQUENCES = {kind.__name__: kind for kind in (list, tuple, set, frozenset, torch.Size)}
_MAPPINGS = {kind.__name__: kind for kind in (dict, OrderedDict, Counter)}
_DTYPES = {str(dtype): dtype for dtype in vars(torch).values() if isinstance(dtype, torch.dtype)}


class Unsaveable(ValueError):
    """A match holds something that is not data."""


class NotAllowed(ValueError):
    """A saved run does not go with the game, the players or the classes that it was given."""


class Encoder:
    """Writes arrays to `blob` as it meets them. Objects in `given` are saved by name only."""

    def __init__(self, blob: IO[bytes], given: Mapping[str, object], home: torch.device) -> None:
        self.nodes: list[Json] = []
        self._blob, self._home = blob, home
        self._given = {id(thing): name for name, thing in given.items()}
        # Each object is kept alive, so that its id is not reused.
        self._seen: dict[int, tuple[int, object]] = {}

    def __call__(self, thing: object) -> Json:
        """A scalar as it is, and anything else as [the index of its node]."""
        if type(thing) in _SCALARS:
            return thing
        if id(thing) not in self._seen:
            self.nodes.append(self._node(thing))
            self._seen[id(thing)] = len(self.nodes) - 1, thing
        return [self._seen[id(thing)][0]]

    def finish(self) -> list[Json]:
        """The nodes, in which arrays that share memory now say where they lie."""
        written = [(self.nodes[i], x) for i, x in self._seen.values() if id(x) not in self._given]
        for position, place in places(thing for _, thing in written).items():
            written[position][0]["place"] = place
        return self.nodes

    def _node(self, thing: Move) -> Json:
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
            bits: Json = thing.bit_generator
            return {"kind": "rng", "state": bits.state, "seeds": self(bits.seed_seq.state)}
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
        if name := schema.name_in_files(kind):
            fields = {key: self(value) for key, value in schema.state(thing).items()}
            return {"kind": "record", "name": name, "fields": fields}
        if attrs.has(kind) and (isinstance(thing, Configuration) or not is_ours(kind)):
            fields = {name: self(value) for name, value in fields_of(thing).items()}
            return {"kind": "object", "class": name_of(kind), "fields": fields}
        raise Unsaveable(
            f"this match holds a {kind.__qualname__}, which cannot be saved: moves and state must "
            "be numbers, strings, arrays, tensors, containers of them, or attrs classes of those"
        )


def is_data(thing: object) -> bool:
    """Whether it can be saved on its own."""
    try:
        Encoder(io.BytesIO(), {}, torch.device("cpu"))(thing)
    except (Unsaveable, RecursionError):
        return False
    return True


@attrs.define
class Decoder:
    """Builds gamekit's stored values, and whatever `build` makes of a class's name and fields."""

    blob: IO[bytes]
    given: Mapping[str, object]
    #: The game's device. A match may be saved on one kind and resumed on another.
    home: torch.device
    build: Callable[[str, State], object]
    built: list[Json] = attrs.Factory(list)
    blocks: Blocks = attrs.Factory(Blocks)

    def __call__(self, value: Json) -> Json:
        return self.built[value[0]] if isinstance(value, list) else value

    def add(self, node: Json) -> None:
        self.built.append(self._build(node))

    def _build(self, node: Json) -> object:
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
                if "place" in node:
                    return self.blocks.array(array.reshape(node["shape"]), Place(*node["place"]))
                return array.reshape(node["shape"]) if kind == "array" else array[0]
            case "tensor":
                tensor_type = _DTYPES[node["dtype"]]
                data = np.frombuffer(self._read(node, tensor_type.itemsize), np.uint8)
                tensor = torch.empty(node["shape"], dtype=tensor_type, device="cpu")
                raw_bytes(tensor)[:] = data
                device = self.home if node["device"] == "game" else node["device"]
                tensor = tensor.to(device)
                if "place" in node:
                    tensor = self.blocks.tensor(tensor, Place(*node["place"]))
                return tensor.requires_grad_(node["grad"])
            case "record" | "object":
                fields = {key: self(value) for key, value in node["fields"].items()}
                if kind == "record":
                    return build_stored(node["name"], fields)
                return self.build(node["class"], fields)
        if kind in _MAPPINGS:
            return _MAPPINGS[kind]({self(key): self(value) for key, value in node["items"]})
        return _SEQUENCES[kind](map(self, node["items"]))

    def _read(self, node: Json, itemsize: int) -> bytearray:
        size = math.prod(map(int, node["shape"])) * itemsize
        data = bytearray(self.blob.read(size))
        if len(data) != size:
            raise EOFError("an array is cut short")
        return data


def build_stored(name: str, fields: State) -> object:
    """One of gamekit's values. A field that is newer than the file takes its default."""
    kind = schema.CLASSES[name]
    thing: object = object.__new__(kind)
    for field in attrs.fields(kind):
        if field.default is not attrs.NOTHING:
            factory = getattr(field.default, "factory", None)
            object.__setattr__(thing, field.name, factory() if factory else field.default)
    schema.restore(thing, fields)
    return thing


def build_object(kind: type, fields: State) -> object:
    """An object of a plug-in's attrs class, made without running any of its code."""
    thing: object = object.__new__(kind)
    for name, value in fields.items():
        if name.startswith("__") or callable(getattr(kind, name, None)):
            raise KeyError(name)
        object.__setattr__(thing, name, value)
    return thing


def allowed(classes: Mapping[str, type], name: str) -> type:
    if name not in classes:
        raise NotAllowed(
            f"this run uses {name!r}, which is not built in, and loading imports nothing: "
            "pass the object as adversary=, defender= or dynamics=, or its class in classes="
        )
    return classes[name]
