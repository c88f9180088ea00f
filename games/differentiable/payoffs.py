"""Calls the user's functions, and differentiates them. Points are (d,), or (runs, d) in a stack."""

from __future__ import annotations

import random
import threading
from collections import deque
from collections.abc import Callable
from contextlib import nullcontext, suppress
from functools import partial

import numpy as np
import torch
from attrs import Factory, evolve, frozen
from torch import Tensor, nn

from gamekit.base.arrays import Scalar
from gamekit.strategies import ADVERSARY, Role
from games.differentiable.variables import Variable
from games.neural.network.state import differentiable, seeded

Function = Callable[..., Tensor]
#: A side's loss, and its gradient in the side's own move.
Tangent = tuple[Scalar, np.ndarray]

#: A round asks again about the last moves, their averages and one pair between, for each side.
REMEMBERED = 6
#: A call lends its numbers to a module that every match on the game shares.
_MODULES = threading.RLock()


@frozen(eq=False)
class Payoffs:
    #: One that the adversary maximises and the defender minimises, or one for each to maximise.
    functions: tuple[Function, ...]
    variables: tuple[Variable, Variable]
    #: The source of a random function's draws. A whole number gives the same draws in every call.
    seed: np.random.Generator | int | None = None
    _latest: deque[tuple[tuple[object, ...], dict[Role, Tangent]]] = Factory(
        lambda: deque(maxlen=0)
    )

    @property
    def rounding(self) -> float:
        return max(torch.finfo(variable.dtype).eps for variable in self.variables)

    def remembering(self) -> Payoffs:
        """The same for one match, in which players and meters ask about the same points."""
        return evolve(self, latest=deque(maxlen=REMEMBERED))

    def drawing(self, rng: np.random.Generator) -> Payoffs:
        """The same with fresh draws in every call."""
        return Payoffs(self.functions, self.variables, rng)

    def tangent(self, role: Role, x: np.ndarray, y: np.ndarray) -> Tangent:
        # In a zero-sum game one pass serves both sides.
        roles = tuple(Role) if len(self.functions) == 1 and self._latest.maxlen else (role,)
        key = roles, x.tobytes(), y.tobytes()
        found = next((tangents for known, tangents in self._latest if known == key), None)
        if found is None:
            self._latest.appendleft((key, found := self._tangents(roles, x, y)))
        return found[role]

    def tried(self, x: np.ndarray, y: np.ndarray) -> Payoffs:
        """The same, as a first call shows that they must be run. It raises if they cannot be."""
        try:
            return evolve(self, seed=0) if self._are_random(x, y) else self
        except RuntimeError:
            # A product with a float32 matrix, or a float32 module, refuses float64.
            narrow = [
                evolve(v, dtype=torch.float32, untyped=False) if v.untyped else v
                for v in self.variables
            ]
            if tuple(narrow) != self.variables:
                with suppress(RuntimeError):
                    return Payoffs(self.functions, (narrow[0], narrow[1])).tried(x, y)
            raise

    @differentiable()
    def _are_random(self, x: np.ndarray, y: np.ndarray) -> bool:
        def draws() -> list[float]:
            ours = (float(torch.rand((), device=d)) for d in ("cpu", self.device))
            return [*ours, np.random.random(), random.random()]  # noqa: NPY002

        with seeded(0, self.device):
            untouched = draws()
        with seeded(0, self.device):
            values = [self._payoff(f, *self._leaves(x, y)) for f in self.functions]
            drew = draws() != untouched
            again = [self._payoff(f, *self._leaves(x, y)) for f in self.functions]
        if any(value.isnan() for value in values):
            raise ValueError("the payoff at x0 and y0 is NaN")
        if not any(value.requires_grad for value in values):
            raise ValueError(
                "no gradient leads from the payoff to x or y: compute it from the function's own "
                "arguments by torch operations, without .item(), .numpy() or torch.tensor(...)"
            )
        return drew or not all(map(torch.equal, values, again))

    def stacked_bytes(self, x: np.ndarray, y: np.ndarray) -> float:
        """What autograd keeps of each run in a stack. Infinite if `torch.vmap` refuses."""

        def saved(runs: int) -> int:
            sizes: list[int] = []

            def count(tensor: Tensor) -> Tensor:
                sizes.append(tensor.numel() * tensor.itemsize)
                return tensor.detach()

            with torch.autograd.graph.saved_tensors_hooks(count, lambda tensor: tensor):
                for role in Role:
                    self.tangent(role, np.stack([x] * runs), np.stack([y] * runs))
            return sum(sizes)

        try:
            return saved(3) - saved(2)
        except Exception:  # It refuses an `if` on a move, say, and a user's code may in any way.
            return np.inf

    @property
    def device(self) -> torch.device:
        return max((v.device for v in self.variables), key=lambda device: device.type != "cpu")

    def _leaves(self, *points: np.ndarray) -> list[Tensor]:
        return [v.tensor(p).requires_grad_() for v, p in zip(self.variables, points, strict=True)]

    @differentiable()
    def _tangents(
        self, roles: tuple[Role, ...], x: np.ndarray, y: np.ndarray
    ) -> dict[Role, Tangent]:
        leaves, zero_sum = self._leaves(x, y), len(self.functions) == 1
        payoff = partial(self._payoff, self.functions[0 if zero_sum else roles[0]])
        with nullcontext() if self.seed is None else seeded(self.seed, self.device):
            value = (payoff if x.ndim == 1 else torch.vmap(payoff))(*leaves)
            total = (
                value if x.ndim == 1 else value.sum()
            ).requires_grad_()  # It may be a constant here.
            slopes = torch.autograd.grad(total, [leaves[r] for r in roles], materialize_grads=True)
        values = value.item() if x.ndim == 1 else _on_host(value)[:, None]
        found = {}
        for role, slope in zip(roles, slopes, strict=True):
            sign = 1 if zero_sum and role != ADVERSARY else -1
            found[role] = sign * values, sign * _on_host(slope)
            found[role][1].setflags(write=False)
        return found

    def _payoff(self, function: Function, *vectors: Tensor) -> Tensor:
        pairs = list(zip(self.variables, vectors, strict=True))
        arguments = [v.template.module if v.template else v.shaped(x) for v, x in pairs]
        tensors = {
            f"sides.{side}.{name}": tensor
            for side, (v, x) in enumerate(pairs)
            for name, tensor in (v.template.tensors(x) if v.template else {}).items()
        }
        if tensors:
            with _MODULES:
                value = torch.func.functional_call(_Caller(arguments), tensors, (function,))
        else:
            value = function(*arguments)
        if isinstance(value, int | float):  # Such as a branch that returns 0.
            return vectors[0].new_tensor(value).detach()
        if not isinstance(value, Tensor) or value.numel() != 1:
            what = f"shape {tuple(value.shape)}" if isinstance(value, Tensor) else f"{value!r:.60}"
            raise ValueError(f"a payoff must be a torch tensor of one number, not {what}")
        return value.reshape(()) if value.ndim else value


class _Caller(nn.Module):
    """Holds both sides' modules, so that one `functional_call` gives them their numbers."""

    def __init__(self, arguments: list[Tensor | nn.Module]) -> None:
        super().__init__()
        self.arguments = arguments
        self.sides = nn.ModuleDict(
            {str(side): x for side, x in enumerate(arguments) if isinstance(x, nn.Module)}
        )

    def forward(self, function: Function) -> Tensor:
        return function(*self.arguments)


def _on_host(tensor: Tensor) -> np.ndarray:
    return tensor.double().numpy(force=True)
