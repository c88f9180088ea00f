"""Puts players on a leading axis of runs, and takes one run's values off it."""

from __future__ import annotations

import copy
from collections import deque
from collections.abc import Hashable, Sequence
from functools import partial
from typing import TypeVar

import attrs
import numpy as np

from gamekit.base import arrays
from gamekit.base.errors import Unsupported
from gamekit.copying import is_tensor
from gamekit.match import generators
from gamekit.schedules import Decay
from gamekit.strategies import Move, PerRun, Role

P = TypeVar("P")

#: The options that hold a move. They may differ between the runs of a batch, as floats may.
MOVES = "opening", "strategy"


def batched(part: object) -> bool:
    """Whether its own class says so. A subclass may have changed a rule, so it inherits nothing."""
    return "batched" in vars(type(part)) and bool(getattr(part, "batched", False))


def _nested(option: object) -> bool:
    """Whether an option has options of its own that may differ, as SwapRegret's learner has."""
    return type(option) is Decay or batched(option)


def _declared(thing: object) -> list[str]:
    return [field.name for field in getattr(type(thing), "__attrs_attrs__", ())]


def _options(part: object) -> dict[str, Move]:
    return {name: getattr(part, name) for name in _declared(part)} | getattr(part, "__dict__", {})


def key(part: object, floats_vary: bool = True) -> Hashable:
    """Equal for players, or dynamics, that one object can stand for.

    A player whose rule cannot take a float for each run says `floats_vary = False`.
    """
    found: list[Hashable] = [type(part)]
    floats_vary = floats_vary and getattr(part, "floats_vary", True)
    for name, value in _options(part).items():
        if floats_vary and (isinstance(value, float) or (name in MOVES and value is not None)):
            found.append(float)
        elif _nested(value):
            found.append(key(value, floats_vary))
        else:
            # An array among the options cannot be hashed, so only its owner is like it.
            found.append(value if isinstance(value, int | float | str | None) else _Same(value))
    return tuple(found)


@attrs.frozen
class _Same:
    thing: object = attrs.field(eq=id)


def stacked(parts: Sequence[P], like: arrays.Array) -> P:
    """One player for all: a float that differs becomes (runs, 1), and a move a `PerRun`."""
    if len(set(map(id, parts))) == 1:
        return parts[0]
    one = copy.copy(parts[0])
    for name, first in _options(one).items():
        values = [getattr(part, name) for part in parts]
        if name in MOVES and first is not None:
            object.__setattr__(one, name, PerRun(values))
        elif _nested(first):
            object.__setattr__(one, name, stacked(values, like))
        elif isinstance(first, float) and len(set(values)) > 1:
            object.__setattr__(one, name, arrays.like(like, np.array(values)[:, None]))
    return one


def taken(value: Move, run: int, runs: int, scalars: bool = True) -> Move:
    """One run's part of a batch's state. An array of two or more axes has the runs on its first.

    scalars: whether a part with one entry becomes a float.
    """
    take = partial(taken, run=run, runs=runs, scalars=scalars)
    if hasattr(value, "ndim") and value.ndim > 1 and len(value) == runs:
        if is_tensor(value) and value.is_cpu:  # Only on a card does a tensor stand for an array.
            return value[run].clone()
        own = np.array(arrays.on_host(value[run]))
        return own.item() if scalars and own.shape == (1,) else own
    if isinstance(value, dict):
        return {name: take(part) for name, part in value.items()}
    if isinstance(value, deque):
        return deque(map(take, value), value.maxlen)
    if type(value) in (list, tuple):
        return type(value)(map(take, value))
    one = copy.copy(value)
    for name in _declared(value):
        object.__setattr__(one, name, take(getattr(value, name)))
    return one


class Generators:
    """Stands in for `view.rng`. Each run draws from the generator that it would have alone.

    A draw must be given a `size` that starts with the number of runs, such as a move's shape.
    """

    def __init__(self, seeds: Sequence[int], role: Role) -> None:
        self._seeds, self._role = seeds, role
        self._made: dict[int, np.random.Generator] = {}

    def of(self, seed: int) -> np.random.Generator:
        """Runs with one seed draw alike, so they share a generator."""
        if seed not in self._made:
            self._made[seed] = generators(seed)[self._role]
        return self._made[seed]

    def __getattr__(self, method: str) -> object:
        getattr(np.random.Generator, method)
        return partial(self._draw, method)

    def _draw(self, method: str, *given: object, size: object = None, **options: object) -> object:
        if size is None and given:
            given, size = given[:-1], given[-1]
        if not (isinstance(size, tuple) and size[:1] == (len(self._seeds),)):
            raise Unsupported(
                f"in a batch, rng.{method} needs a size with the runs as its first axis"
            )
        draws = {
            seed: getattr(self.of(seed), method)(*given, size=tuple(size[1:]), **options)
            for seed in dict.fromkeys(self._seeds)
        }
        return np.array([draws[seed] for seed in self._seeds])
