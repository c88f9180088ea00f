"""Copies of a match's state in which arrays that shared memory still do, as a slice of another."""

from __future__ import annotations

import copy
import sys
from collections.abc import Iterable, Iterator
from typing import TYPE_CHECKING, NamedTuple, TypeGuard

import numpy as np
from numpy.lib.array_utils import byte_bounds

from gamekit.strategies import Move
from gamekit.view import State

if TYPE_CHECKING:
    from torch import Tensor

#: Blocks begin and end at a multiple of the widest number's bytes, so that any dtype fits.
ALIGNMENT = 16


class Place(NamedTuple):
    """Where an array lies in a block of memory that it shares. All lengths are in bytes."""

    block: int
    size: int
    offset: int
    strides: tuple[int, ...]


def is_tensor(value: object) -> TypeGuard[Tensor]:
    return "torch" in sys.modules and isinstance(value, sys.modules["torch"].Tensor)


def places(things: Iterable[object]) -> dict[int, Place]:
    """The place of each array or tensor that overlaps another, by its position in `things`."""
    groups: list[list[_Extent]] = []
    reach = "", 0
    for extent in sorted(_extents(things)):
        if (extent.device, extent.low) >= reach:
            groups.append([])
        groups[-1].append(extent)
        reach = max(reach, (extent.device, extent.high))
    found: dict[int, Place] = {}
    for block, group in enumerate(group for group in groups if len(group) > 1):
        low = group[0].low - group[0].low % ALIGNMENT
        size = max(extent.high for extent in group) - low
        size += -size % ALIGNMENT
        found |= {x.position: Place(block, size, x.start - low, x.strides) for x in group}
    return found


class Blocks:
    """New blocks of memory, into which arrays and tensors are copied."""

    def __init__(self) -> None:
        self._host: dict[int, np.ndarray] = {}
        self._card: dict[int, Tensor] = {}

    def array(self, array: np.ndarray, place: Place) -> np.ndarray:
        memory = self._memory(place)
        placed = np.ndarray(array.shape, array.dtype, memory, place.offset, place.strides)
        placed[...] = array
        placed.flags.writeable = array.flags.writeable
        return placed

    def tensor(self, tensor: Tensor, place: Place) -> Tensor:
        import torch

        if not tensor.is_cpu and place.block not in self._card:
            self._card[place.block] = tensor.new_empty(place.size, dtype=torch.uint8)
        memory = torch.from_numpy(self._memory(place)) if tensor.is_cpu else self._card[place.block]
        offset, *strides = (n // tensor.itemsize for n in (place.offset, *place.strides))
        placed = memory.view(tensor.dtype).as_strided(tensor.shape, strides, offset).data
        once = tuple(slice(None if stride else 1) for stride in strides)  # It may be expanded.
        placed[once] = tensor.detach()[once]
        return placed

    def _memory(self, place: Place) -> np.ndarray:
        if place.block not in self._host:
            self._host[place.block] = np.empty(place.size, np.uint8)
        return self._host[place.block]


def copied(state: State, kept: Iterable[object]) -> State:
    """A deep copy of all but the objects in `kept`."""
    known = {id(thing): thing for thing in kept}
    twin, pairs = _deep_copy(state, dict(known))
    if not (shared := places(part for part, _ in pairs)):
        return twin
    blocks = Blocks()
    # A tensor can be moved where it is, but the holders of an array must be copied again.
    known |= {id(part): new for part, new in pairs if is_tensor(part)}
    for position, place in shared.items():
        part, new = pairs[position]
        if is_tensor(new):
            new.data = blocks.tensor(new, place)
        elif isinstance(part, np.ndarray):
            known[id(part)] = blocks.array(part, place)
    return _deep_copy(state, known)[0]


def _deep_copy(state: State, memo: dict[int, Move]) -> tuple[State, list[tuple[object, object]]]:
    """The copy, with what torch leaves out of its own copies, and each part with its copy."""
    twin, torch = copy.deepcopy(state, memo), sys.modules.get("torch")
    parts = memo[id(memo)]  # It grows as the loop copies more.
    for part in parts if torch else ():
        if torch and isinstance(part, torch.optim.Optimizer):
            # A scheduler replaces `step` with a function that is tied to the old optimiser.
            own = {name: value for name, value in vars(part).items() if name != "step"}
            memo[id(part)].__dict__.update(copy.deepcopy(own, memo))
        elif is_tensor(part) and part.grad is not None:
            grad = part.grad if part.grad.is_leaf else part.grad.detach()
            memo[id(part)].grad = copy.deepcopy(grad, memo)
    return twin, [(part, memo[id(part)]) for part in parts]


class _Extent(NamedTuple):
    device: str
    low: int
    high: int
    position: int
    #: The address of the first entry, which is not the lowest if a stride is negative.
    start: int
    strides: tuple[int, ...]


def _is_dense(x: Tensor) -> bool:
    lazy = sys.modules["torch"].nn.parameter.is_lazy(x)
    return not lazy and str(x.layout) == "torch.strided" and bool(x.numel() and x.data_ptr())


def _extents(things: Iterable[object]) -> Iterator[_Extent]:
    for position, x in enumerate(things):
        if type(x) is np.ndarray and x.size and not x.dtype.hasobject:
            yield _Extent("cpu", *byte_bounds(x), position, x.ctypes.data, x.strides)
        elif is_tensor(x) and _is_dense(x):
            low, strides = x.data_ptr(), tuple(n * x.itemsize for n in x.stride())
            span = sum((n - 1) * stride for n, stride in zip(x.shape, strides, strict=True))
            yield _Extent(str(x.device), low, low + span + x.itemsize, position, low, strides)
