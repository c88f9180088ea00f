"""What a side chooses, a tensor or a module's parameters, and the flat vector that holds it."""

from __future__ import annotations

import math
from collections.abc import Hashable
from typing import Any

import numpy as np
import torch
from attrs import field, frozen
from torch import Tensor, nn

from gamekit.spaces import WEIGHT_TRAVEL, Ball, Box, Simplex, Space
from games.neural.network.copies import alike, duplicate, frozen_copy, tensors_of


class _Vectors(Space):
    """A move is its own point, and so keeps any leading axis of runs."""

    def point(self, move: np.ndarray) -> np.ndarray:
        return move


class _Box(_Vectors, Box): ...


class _Ball(_Vectors, Ball): ...


class _Everywhere(_Box):
    diameter = math.inf

    def project(self, x: np.ndarray) -> np.ndarray:
        return x

    def projected_slope(self, x: np.ndarray, slope: np.ndarray) -> np.ndarray:
        return slope


class _Weights(_Everywhere):
    travel = WEIGHT_TRAVEL


_EVERYWHERE, _WEIGHTS = (kind(-math.inf, math.inf) for kind in (_Everywhere, _Weights))
_CPU = torch.device("cpu")


def space_key(space: Space) -> Hashable:
    """Equal for sets that one can stand for in a stack. None for a set of the user's own."""
    if isinstance(space, _Box):
        return space.travel, space.low.tobytes(), space.high.tobytes()
    if isinstance(space, _Ball):
        return space.radius, space.centre.tobytes()
    return Simplex if type(space) is Simplex else None


@frozen(eq=False)
class _Template:
    """A private copy of a module. Two are equal if they differ only in what is learnt."""

    module: nn.Module
    learnt: dict[str, nn.Parameter]

    @classmethod
    def of(cls, module: nn.Module, like: Tensor) -> _Template:
        twin, modes = frozen_copy(module, like.device, None), dict(module.named_modules())
        for name, layer in twin.named_modules():
            layer.training = modes.get(name, module).training
        pairs = zip(twin.named_parameters(), module.parameters(), strict=True)
        return cls(twin, {name: own for (name, own), given in pairs if given.requires_grad})

    def __hash__(self) -> int:
        return hash((*self.learnt, *(layer.training for layer in self.module.modules())))

    def __eq__(self, other: object) -> bool:
        if not (isinstance(other, _Template) and hash(self) == hash(other)):
            return False
        ours, theirs = tensors_of(self.module), tensors_of(other.module)
        fixed = ours.keys() - self.learnt.keys()
        return alike(self.module, other.module) and all(ours[n].equal(theirs[n]) for n in fixed)

    def split(self, vector: Tensor) -> list[Tensor]:
        parts = vector.split([p.numel() for p in self.learnt.values()])
        return [part.view(p.shape) for part, p in zip(parts, self.learnt.values(), strict=True)]

    def tensors(self, vector: Tensor) -> dict[str, Tensor]:
        """What stands in for the module's own in one call. A layer may write to its buffers."""
        buffers = {name: buffer.clone() for name, buffer in self.module.named_buffers()}
        parts = zip(self.learnt.items(), self.split(vector), strict=True)
        return buffers | {name: part.to(own.dtype) for (name, own), part in parts}


@frozen
class Variable:
    """The form in which the user's function takes one side's move, whatever its numbers are."""

    shape: tuple[int, ...]
    dtype: torch.dtype
    device: torch.device
    template: _Template | None = field(default=None, repr=False)
    #: Whether it was given as plain numbers, so that the user chose no dtype.
    untyped: bool = False

    @classmethod
    def of(cls, start: Any, name: str) -> Variable:
        """A tensor or a module keeps its dtype and device. Other numbers are float64."""
        if isinstance(start, nn.Module):
            learnt = [p for p in start.parameters() if p.requires_grad]
            if not learnt or any(map(nn.parameter.is_lazy, learnt)):
                raise ValueError(f"{name} needs parameters that are initialised and require grad")
            widest = max(learnt, key=lambda p: p.itemsize)
            size = sum(p.numel() for p in learnt)
            return cls((size,), widest.dtype, widest.device, _Template.of(start, widest))
        if isinstance(start, Tensor):
            whole = not start.is_floating_point()
            dtype = torch.float64 if whole else start.dtype
            return cls(tuple(start.shape), dtype, start.device, untyped=whole)
        return cls(numbers(start, name).shape, torch.float64, _CPU, untyped=True)

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    def tensor(self, point: np.ndarray) -> Tensor:
        return torch.from_numpy(point.copy()).to(self.device, self.dtype)

    def shaped(self, vector: Tensor) -> Tensor:
        return vector if len(self.shape) == 1 else vector.view(self.shape)

    def split(self, vector: Tensor) -> list[Tensor]:
        """Views of the vector, in the shapes of the tensors that it holds."""
        return self.template.split(vector) if self.template else [vector.view(self.shape)]

    def flat(self, move: Any, name: str) -> np.ndarray:
        """(size,), in float64."""
        if isinstance(move, nn.Module) and self.template:
            given, names = dict(move.named_parameters()), self.template.learnt
            if not names.keys() <= given.keys():  # As in a compiled or a parallel module.
                given = dict(frozen_copy(move, self.device, None).named_parameters())
            move = np.concatenate([numbers(given.get(n, ()), name).ravel() for n in names])
        point = numbers(move, name).ravel()
        if not len(point):
            raise ValueError(f"{name} holds no numbers")
        if len(point) != self.size:
            raise ValueError(f"{name} must have the size {self.size}, not {len(point)}")
        return point

    def value(self, point: np.ndarray) -> Tensor | nn.Module:
        """A new tensor or module that holds this point."""
        if self.template is None:
            return self.tensor(point).view(self.shape)
        module = duplicate(self.template.module)
        tensors = self.template.tensors(self.tensor(point))
        for name in self.template.learnt:
            module.get_parameter(name).copy_(tensors[name]).requires_grad_()
        return module

    def fitted(self, space: Any, name: str) -> Space:
        """The user's set, with a bound or a centre for each coordinate."""
        if not isinstance(space, Space | None):
            raise TypeError(f"{name} must be a Box, a Ball, a Simplex or None, not {space!r}")

        def each(values: np.ndarray) -> np.ndarray:
            try:
                fits = values.shape == (self.size,)
                return values if fits else np.broadcast_to(values, self.shape or 1).ravel()
            except ValueError:
                raise ValueError(f"{name} has shape {values.shape}, not {self.shape}") from None

        if type(space) is Box:
            return _Box(each(space.low), each(space.high))
        if type(space) is Ball:
            return _Ball(space.radius, each(space.centre))
        return space or (_WEIGHTS if self.template else _EVERYWHERE)


def numbers(values: Any, name: str) -> np.ndarray:
    if isinstance(values, Tensor) and not values.is_complex():
        return values.detach().cpu().double().numpy()
    try:
        return np.asarray(values).astype(float, casting="same_kind", copy=False)
    except (TypeError, ValueError, RuntimeError) as cause:
        kinds = "real numbers, one tensor or one module"
        raise TypeError(f"{name} must be {kinds}, not {values!r:.60}") from cause
