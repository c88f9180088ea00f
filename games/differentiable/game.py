"""The game of any torch function."""

from __future__ import annotations

import math
from collections.abc import Hashable, Sequence
from functools import cached_property
from numbers import Integral
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from gamekit.base import validate
from gamekit.spaces import Space
from gamekit.storage.identity import fields_of
from gamekit.strategies import ADVERSARY, DEFENDER, Move, Role
from games.differentiable.payoffs import Function, Payoffs
from games.differentiable.rules import SmoothGame
from games.differentiable.stack import DifferentiableStack
from games.differentiable.variables import Variable, space_key

#: The most entries in a stack's moves, and the most bytes that autograd may keep of a stack.
MOVE_ENTRIES, SAVED_BYTES = 2**16, 2**27
#: A saved run knows its functions by their values at about these distances from the openings.
PROBED = 0.0, 0.1, 0.3, 1.0, 1.0, 3.0, 10.0


class DifferentiableGame(SmoothGame):
    """The adversary picks x and maximises f(x, y). The defender picks y and minimises it.

    A move is a flat float64 array, and `unflatten` gives it back in the form that f takes.

    f: a torch function that returns one number. With a pair (f, g) the game is general-sum, and
        the defender maximises g(x, y). Random numbers that it draws follow the match's seed.
    x0, y0: the openings, in the form that f takes: numbers, a tensor or a module. They are copied.
    x_space, y_space: a `Box`, a `Ball` or a `Simplex`. By default a side is unconstrained.
    convex_concave: declares that each side's payoff is concave in its own move. On bounded sets
        that gives the game a certified gap, and best responses.
    """

    def __init__(
        self,
        f: Function | Sequence[Function],
        x0: Any,
        y0: Any,
        *,
        x_space: Space | None = None,
        y_space: Space | None = None,
        convex_concave: bool = False,
    ) -> None:
        functions = tuple(f) if isinstance(f, tuple | list) else (f,)
        if len(functions) not in (1, 2) or not all(map(callable, functions)):
            raise TypeError(f"f must be a function f(x, y) or a pair of them, not {f!r:.80}")
        validate.flag("convex_concave", convex_concave)
        x, y = Variable.of(x0, "x0"), Variable.of(y0, "y0")
        self._given, self.convex_concave = Payoffs(functions, (x, y)), bool(convex_concave)
        self._spaces = x.fitted(x_space, "x_space"), y.fitted(y_space, "y_space")
        if convex_concave and any(space.diameter == math.inf for space in self._spaces):
            raise ValueError("convex_concave needs a bounded x_space and y_space to bound the gap")
        starts = x.flat(x0, "x0"), y.flat(y0, "y0")
        if not all(np.isfinite(start).all() for start in starts):
            raise ValueError("x0 and y0 must be finite")
        self._openings = self._inside(ADVERSARY, starts[0]), self._inside(DEFENDER, starts[1])

    def __repr__(self) -> str:
        sizes = " × ".join(str(variable.size) for variable in self._given.variables)
        names = ", ".join(getattr(f, "__name__", type(f).__name__) for f in self.functions)
        return f"{type(self).__name__}({names}, {sizes})"

    @property
    def zero_sum(self) -> bool:
        return len(self.functions) == 1

    @property
    def functions(self) -> tuple[Function, ...]:
        return self._given.functions

    @property
    def device(self) -> torch.device:
        return self._given.device

    def admit(self, role: Role, move: Move) -> np.ndarray:
        """A move is numbers, a tensor or a module. On a simplex it may be a corner's number."""
        variable = self._given.variables[role]
        if isinstance(move, Integral) and self.offers(role, "actions"):
            move = np.arange(variable.size) == move
        return self._inside(role, variable.flat(move, "the move"))

    def unflatten(self, role: Role, move: Move) -> Tensor | nn.Module:
        """A move as a new tensor or module, in the form of x0 or y0."""
        return self._payoffs.variables[role].value(self.admit(role, move))

    # Saving

    def definition(self) -> dict[str, object]:
        """The functions are known by their `probes`, so that they may be renamed or rewritten."""
        x, y = ([v.shape, v.template and v.template.module] for v in self._given.variables)
        return {
            "x0": [self._openings[ADVERSARY], x],
            "y0": [self._openings[DEFENDER], y],
            "x_space": fields_of(self._spaces[ADVERSARY]),
            "y_space": fields_of(self._spaces[DEFENDER]),
            "zero_sum": self.zero_sum,
            "convex_concave": self.convex_concave,
        }

    def probes(self, defender: Move) -> dict[str, np.ndarray]:
        """Payoffs and gradients at some fixed points, by which a saved run notices a change."""
        rng, found = np.random.default_rng(0), {}
        # Another device or version of torch may draw other numbers from the same seed.
        draws = "" if self._payoffs.seed is None else f" ({self.device.type}, {torch.__version__})"
        for number, distance in enumerate(PROBED):
            steps = [rng.normal(size=len(start)) / len(start) ** 0.5 for start in self._openings]
            x = [self._spaces[r].project(self._openings[r] + distance * steps[r]) for r in Role]
            for role in Role:
                try:
                    loss, slope = self._payoffs.tangent(role, *x)
                except Exception:  # A function need not be defined where play never went.
                    continue
                numbers = np.append(self.signature(role, slope), loss)
                precision = np.float32 if self.device.type == "cuda" else np.float64
                name = f"{role}'s payoff function, at test point {number}{draws},"
                found[name] = np.nan_to_num(numbers, posinf=0, neginf=0).astype(precision)
        return found

    # Playing many at once

    def batch_key(self) -> Hashable:
        spaces = tuple(map(space_key, self._spaces))
        if None in spaces or type(self) is not DifferentiableGame:
            return None
        functions = tuple(f if isinstance(f, Hashable) else object() for f in self.functions)
        return functions, self._given.variables, spaces, self.convex_concave

    def stack(self, games: Sequence[DifferentiableGame], device: str | None) -> DifferentiableStack:
        return DifferentiableStack(games)

    def stack_size(self, device: str | None) -> int:
        """One if the functions are random, since each run draws its own numbers."""
        if self._payoffs.seed is not None:
            return 1
        fitting = SAVED_BYTES / max(self._payoffs.stacked_bytes(*self._openings), 1)
        return max(int(min(fitting, MOVE_ENTRIES / max(map(len, self._openings)))), 1)

    @cached_property
    def _payoffs(self) -> Payoffs:  # type: ignore[override]
        """The first call waits until here, so that a thousand starts are quick to set up."""
        return self._given.tried(*self._openings)
