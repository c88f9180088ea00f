"""The rules of the linear game."""

from __future__ import annotations

import copy
import math
import warnings
from functools import cached_property
from typing import Any

import numpy as np
import torch
from attrs import evolve
from torch import Tensor

from gamekit import (
    ADVERSARY,
    DEFENDER,
    ConvergenceWarning,
    Equilibrium,
    Game,
    Mixture,
    Role,
    Unsupported,
    solver,
    validate,
)
from gamekit.kernel import LOSSES, Dense, LinearLoss, Threat
from games import inputs
from games.linear import rows, spaces
from games.linear.ascent import LinearAscent
from games.linear.bounds import Moments
from games.linear.budget import Budget
from games.linear.ledger import LinearLedger
from games.linear.moves import LinearModel, Shift
from games.linear.warm import WarmStarts

#: The most entries that a mixture of attacks may take to hold.
MAX_MIXTURE = 2**28
#: The most entries of data that count as small.
SMALL = 2**16
#: The length of a move's signature.
SKETCH = 128


class LinearGame(Game):
    """The adversary moves each row by δᵢ within a budget, and the defender fits w and b:

        U(δ, w, b) = meanᵢ ℓ(yᵢ(w·(xᵢ + δᵢ) + b)) + λ/2 ‖w‖²

    X: (n, d) NumPy, torch, pandas or SciPy sparse. It is copied once, and never changed.
    y: any two labels; the later in sort order is +1.
    eps: the budget, one number or one per feature. Zero fixes a feature.
    lam: λ > 0.
    norm: "inf", 2 or 1. With a budget per feature, the ball is ‖δ / eps‖ ≤ 1.
    loss: "hinge" or "logistic".
    intercept: whether to fit b, which is never penalised.
    bounds: (low, high), each one number or one per feature, that no feature may leave.
    test: (X, y) on which to report accuracies. By default they are on the training rows.
    sample_weight: a non-negative weight for each row.
    nonrobust: a (d,) mask of the non-robust features. By default, those whose class means are
        at most 2 eps apart (Balcan et al., Definition 1).
    gap_slack: how far above the true gap, as a share of it, a round's certified gap may be.
        It applies to data of over 65,536 entries, and never to the end of a match.
    device: "auto", "cpu" or "cuda".
    dtype: "float32" or "float64", for the data and for training. By default float32 data stays
        float32. The solver always computes in float64.
    """

    def __init__(
        self,
        X: Any,
        y: Any,
        eps: Any,
        lam: float = 0.01,
        *,
        norm: str | float = "inf",
        loss: str = "hinge",
        intercept: bool = True,
        bounds: tuple[Any, Any] | None = None,
        test: tuple[Any, Any] | None = None,
        sample_weight: Any = None,
        nonrobust: Any = None,
        gap_slack: float = 0.03,
        device: str | torch.device = "auto",
        dtype: Any = None,
    ) -> None:
        validate.positive("lam", lam)
        validate.one_of("loss", loss, *LOSSES)
        validate.flag("intercept", intercept)
        validate.non_negative("gap_slack", gap_slack)
        self.gap_slack = gap_slack
        data = inputs.features(X)
        self.device = inputs.choose_device(device)
        self.shape = n, d = data.shape[0], data.shape[1]
        self.feature_names = rows.column_names(X)
        budget = Budget.of(eps, norm, bounds, d, self.device)
        labels = inputs.labels(y, n)
        self.classes = inputs.two_classes(labels)
        sign = inputs.signs(labels, self.classes).to(self.device)
        shares = rows.shares(sample_weight, sign)
        z = rows.signed(data, sign, inputs.choose_dtype(dtype, data), "X")
        self.dtype = z.dtype
        #: The kernel on the clean training rows.
        self.clean = LinearLoss(z, sign, shares, float(lam), LOSSES[loss], bool(intercept))
        self._test = None if test is None else self._test_rows(test)
        self._marked = None
        if nonrobust is not None:
            self._marked = inputs.vector(nonrobust, d, "nonrobust", "feature").to(self.device) != 0
        self._set_budget(budget)

    def replace(self, *, eps: Any = None, lam: float | None = None) -> LinearGame:
        """The game with another ε or λ. It shares this game's data."""
        game, budget = copy.copy(self), self.budget
        if lam is not None:
            validate.positive("lam", lam)
            game.clean = evolve(self.clean, lam=float(lam))
        if eps is not None:
            budget = Budget.of(eps, budget.norm.name, budget.bounds, self.shape[1], self.device)
        game.classes = (*self.classes,)  # A new tuple: moves legal here are checked again there.
        game._set_budget(budget)
        return game

    def __repr__(self) -> str:
        low, high = self.budget.eps.aminmax()
        eps = f"{low:.4g}" if low == high else f"{low:.4g}..{high:.4g}"
        return (
            f"LinearGame({self.shape[0]} × {self.shape[1]}, eps={eps}, lam={self.clean.lam:g}, "
            f"norm={self.budget.norm.name}, loss={self.clean.loss.name}, device={self.device})"
        )

    # The rules

    def opening(self, role: Role) -> Shift | LinearModel:
        return self.admit(role, self.budget.eps.new_zeros(self.shape[1]))

    def admit(self, role: Role, move: Any) -> Any:
        """A bare array is taken as the shift u, or as the weights followed by any intercept."""
        return self._admit_shift(move) if role is ADVERSARY else self._admit_model(move)

    def utility(self, adversary: Any, defender: Any) -> float:
        """U of two moves, or its mean over mixtures."""
        thetas, shares = self._models(defender)
        return float(self.objective(adversary).value(thetas) @ shares)

    def loss(self, role: Role, move: Any, opponent: Any) -> float:
        return -self.utility(move, opponent) if role is ADVERSARY else self.utility(opponent, move)

    def gradient(self, role: Role, move: Any, opponent: Any) -> Tensor:
        """(d + 1,) in the defender's θ, or (d,) in a shift that all rows share."""
        if role is DEFENDER:
            return self.objective(opponent).gradient(self._own(move).vector)
        return -self._leverage(self.objective(move), *self._models(opponent))[1]

    def best_response(self, role: Role, opponent: Any) -> Any:
        """Exact, except for the adversary's answer to a mixture of models.

        That is a hard problem. The answer is the best shift met by climbing from the worst case
        of the mean model and from that of the latest.
        """
        if role is DEFENDER:
            return self.fit(opponent)
        if not isinstance(opponent, Mixture):
            return self._admit_shift(self.budget.worst(self._own(opponent).weights))
        thetas, shares = self._models(opponent)
        scores, met = self.clean.scores(thetas), []
        for w in (shares @ thetas[:, :-1], thetas[-1, :-1]):
            for _ in range(3):
                shift = self._admit_shift(self.budget.worst(w))
                value, w = self._leverage(self.objective(shift), thetas, shares, scores)
                met.append((value, shift))
        return max(met, key=lambda candidate: candidate[0])[1]

    def offers(self, role: Role, ability: str) -> bool:
        # An attack on each row separately would be as large as sparse data made dense.
        dense = isinstance(self.clean.z, Dense)
        return super().offers(role, ability) and (dense or ability != "ascent")

    def gap(self, adversary: Any, defender: Any) -> float:
        """A certified upper bound on the gap, within 1e-6 of the value of the true gap."""
        thetas, shares = self._models(defender)
        upper = float(self.robust.value(thetas) @ shares)
        return max(upper - solver.solve(self.objective(adversary)).lower, 0.0)

    def scale(self, adversary: Any, defender: Any) -> float:
        return self.worst_case_loss(defender)

    def metrics(self, adversary: Any, defender: Any) -> dict[str, float]:
        return self.evaluate(defender)

    def blend(self, role: Role, mean: Any, move: Any, share: float) -> Any:
        if role is ADVERSARY:
            dtype = (move if move.u.ndim >= mean.u.ndim else mean).u.dtype
            return evolve(move, u=mean.u.to(dtype).lerp(move.u.to(dtype), share))
        intercept = mean.intercept + share * (move.intercept - mean.intercept)
        return LinearModel(mean.weights.lerp(move.weights, share), intercept, classes=self.classes)

    def signature(self, role: Role, move: Any) -> np.ndarray:
        if isinstance(move, Mixture):
            return sum(share * self.signature(role, part) for part, share in move)
        vector = move.vector
        if len(vector) > SKETCH:
            scrambled = vector * self._scramble[: len(vector)]
            vector = torch.nn.functional.pad(scrambled, (0, -len(vector) % SKETCH))
            vector = vector.view(-1, SKETCH).sum(0)
        return vector.numpy(force=True)

    def ledger(self, keep_moves: bool) -> LinearLedger:
        return LinearLedger(self, keep_moves, slack=0.0 if self.small else self.gap_slack)

    # What players use

    def objective(self, attack: Any) -> LinearLoss:
        """The defender's loss against an attack or a mixture of attacks."""
        if not isinstance(attack, Mixture):
            return self.clean.under(Threat(self._displacement(attack)[None]))
        by_row = self.budget.bounds is not None or any(
            np.ndim(getattr(move, "u", move)) > 1 for move in attack.moves
        )
        n, d = self.shape
        if len(attack.moves) * (n * d if by_row else n + d) > MAX_MIXTURE:
            raise Unsupported(
                f"a mixture of {len(attack.moves)} attacks on {n} × {d} data passes the limit of "
                f"{MAX_MIXTURE:,} entries: play fewer rounds, or use belief='mean'"
            )
        shifts = torch.broadcast_tensors(*map(self._displacement, attack.moves))
        shares = torch.tensor(attack.weights, device=self.device)
        return self.clean.under(Threat(torch.stack(shifts), shares))

    def robust_objective(self) -> LinearLoss:
        """The defender's loss against the worst case: the objective of OAT."""
        return self.robust

    def ascent(self, defender: Any) -> LinearAscent:
        """What a gradient attack on this model, or on the mean of a mixture, climbs."""
        thetas, shares = self._models(defender)
        slope = self.budget.eps * (shares @ thetas[:, :-1])
        # Only the direction matters, and scaling keeps it from underflowing in float32.
        slope /= slope.abs().max().clamp(min=1e-300)
        return LinearAscent(self.clean, self.budget, slope.to(self.dtype)[None])

    def space(self, role: Role) -> Any:
        """The set of moves, as general learners see it."""
        return spaces.space(self, role)

    def random_model(self, rng: np.random.Generator) -> np.ndarray:
        """Weights uniform in ±1/√d."""
        return rng.uniform(-1, 1, self.shape[1]) / math.sqrt(self.shape[1])

    def class_mean(self) -> Tensor:
        """μ, (d,): half the difference of the class means."""
        return (self.moments.sums / self.moments.classes.sum(1, keepdim=True)).mean(0)

    def fit(
        self,
        attack: Any,
        *,
        memory: dict[str, Any] | None = None,
        tolerance: float = solver.TOLERANCE,
        max_steps: int = solver.MAX_STEPS,
    ) -> LinearModel:
        """The exact best model against an attack or mixture. `memory` keeps warm starts."""
        problem = self.objective(attack)
        if memory is None:
            return self._model(problem, self._minimise(problem, None, tolerance, max_steps))
        signature, starts = self.signature(ADVERSARY, attack), memory.get("starts", WarmStarts())
        solution = self._minimise(problem, starts.nearest(signature), tolerance, max_steps)
        memory["starts"] = starts.plus(signature, solution)
        return self._model(problem, solution)

    # What users ask

    def solve(
        self,
        *,
        tolerance: float = solver.TOLERANCE,
        max_steps: int = solver.MAX_STEPS,
        start: Equilibrium | None = None,
    ) -> Equilibrium:
        """The exact pure equilibrium, with a gap of at most `tolerance` times its value.

        `start` is the equilibrium of a similar game on the same rows. If `max_steps` Newton steps
        are too few, this warns, `converged` is False, and `gap` is the gap that was reached.
        """
        begin = None
        if start is not None:
            model = self._own(start.defender)
            begin = solver.Start(model.vector, model.dual)
        solution = self._minimise(self.robust, begin, tolerance, max_steps)
        threat, u = self.robust.threat, self.opening(ADVERSARY).u
        if threat.reach is not None and solution.direction is not None:
            u = threat.reach * solution.direction
            u = u[0] if threat.shifts is None else u.add_(threat.shifts[0])
        defender = self._model(self.robust, solution)
        converged = solution.within(tolerance)
        return Equilibrium(self._admit_shift(u), defender, solution.gap, solution.upper, converged)

    def worst_case_loss(self, defender: Any) -> float:
        """max over δ of U(δ, defender)."""
        return float(self.robust.value(self._own(defender).vector))

    def evaluate(self, defender: Any, scores: Tensor | None = None) -> dict[str, float]:
        """Clean and certified robust accuracy, and the share of ‖w‖² on non-robust features.

        A margin of exactly zero counts as an error. Known `scores` of the training rows save a
        pass over them.
        """
        theta = self._own(defender).vector
        judged = self.robust if self._test is None else self._test
        if scores is None or self._test is not None:
            scores = judged.scores(theta)
        squares = theta[:-1].square()
        right = torch.stack([scores, judged.margins(theta, scores)[0]]) > 0
        figures = torch.cat(
            [
                (right * judged.p).sum(1) / judged.p.sum(),
                (squares * self.nonrobust).sum(0, keepdim=True) / squares.sum().clamp(min=1e-300),
            ]
        ).clamp(max=1)
        names = "accuracy", "robust_accuracy", "nonrobust_weight"
        return dict(zip(names, figures.tolist(), strict=True))

    @property
    def small(self) -> bool:
        """Whether the data is so small that extra precision costs next to nothing."""
        return math.prod(self.shape) <= SMALL

    @cached_property
    def moments(self) -> Moments:
        return Moments.of(self.clean)

    @cached_property
    def nonrobust(self) -> Tensor:
        """(d,) mask of the non-robust features."""
        return self.class_mean().abs() <= self.budget.eps if self._marked is None else self._marked

    # Internals

    def _set_budget(self, budget: Budget) -> None:
        self.budget = budget
        #: The kernel on the training rows under the worst case.
        self.robust = self.clean.under(budget.threat(self.clean, "X"))
        if self._test is not None:
            self._test = self._test.under(budget.threat(self._test, "the test X"))
        self.__dict__.pop("nonrobust", None)

    def _test_rows(self, test: Any) -> LinearLoss:
        if not isinstance(test, tuple | list) or len(test) != 2:
            raise ValueError("test must be a pair (X, y)")
        data, names = inputs.features(test[0], "the test X"), rows.column_names(test[0])
        if data.shape[1] != self.shape[1]:
            raise ValueError(f"the test X has {data.shape[1]} features, and X has {self.shape[1]}")
        if names and self.feature_names and names != self.feature_names:
            raise ValueError("the test X must have the columns of X, in the same order")
        labels = inputs.labels(test[1], len(data), "the test y")
        sign = inputs.signs(labels, self.classes, "the test y").to(self.device)
        z = rows.signed(data, sign, self.dtype, "the test X")
        return evolve(self.clean, z=z, y=sign, p=rows.shares(None, sign))

    def _admit_shift(self, move: Any) -> Shift:
        if isinstance(move, LinearModel | Mixture):
            raise ValueError(f"the adversary plays a Shift, not a {type(move).__name__}")
        u = (move if isinstance(move, Shift) else Shift(move)).u.to(self.device)
        if u.shape not in (self.shape, self.shape[1:]):
            raise ValueError(
                f"a shift has shape {self.shape[1:]} or {self.shape}, not {tuple(u.shape)}"
            )
        self.budget.check(u)
        if u.ndim == 1:
            u = self.budget.project(u)
        elif not isinstance(move, Shift):
            u = u.clone()  # The player may write to its array again.
        return Shift(u, classes=self.classes, bounds=self.budget.bounds)

    def _admit_model(self, move: Any) -> LinearModel:
        if isinstance(move, Shift | Mixture):
            raise ValueError(f"the defender plays a LinearModel, not a {type(move).__name__}")
        d = self.shape[1]
        if not isinstance(move, LinearModel):
            theta = inputs.numbers(move, "the weights")
            move = (
                LinearModel(theta[:-1], theta[-1])
                if theta.shape == (d + 1,)
                else LinearModel(theta)
            )
        if move.weights.shape != (d,):
            raise ValueError(f"a model has {d} weights, not shape {tuple(move.weights.shape)}")
        inputs.require_finite(move.weights, "the weights vector")
        if not math.isfinite(move.intercept):
            raise ValueError(f"the intercept is {move.intercept}")
        if move.intercept and not self.clean.intercept:
            raise ValueError(f"the intercept is {move.intercept:g} in a game that has none")
        dual = None
        if move.dual is not None and move.dual.shape == self.shape[:1]:
            dual = move.dual.to(self.clean.p).nan_to_num().clamp_(0, 1)
        weights = move.weights.to(self.device)
        return LinearModel(weights, move.intercept, classes=self.classes, dual=dual)

    def _own(self, model: Any) -> LinearModel:
        """The model, checked unless this game has already admitted it."""
        known = isinstance(model, LinearModel) and model.classes is self.classes
        return model if known else self._admit_model(model)

    def _models(self, defender: Any) -> tuple[Tensor, Tensor]:
        """A model or a mixture as (m, d + 1) θ and (m,) shares."""
        mixture = defender if isinstance(defender, Mixture) else Mixture([defender], [1])
        thetas = torch.stack([self._own(move).vector for move in mixture.moves])
        return thetas, torch.tensor(mixture.weights, device=self.device)

    def _displacement(self, attack: Any) -> Tensor:
        """(1 or n, d): how far each signed row really moves."""
        if not (isinstance(attack, Shift) and attack.classes is self.classes):
            attack = self._admit_shift(attack)
        u, worst = torch.atleast_2d(attack.u), self.robust.threat
        if worst.shifts is None or worst.reach is None:
            return u
        return (u - worst.shifts[0]).clamp_(-worst.reach, worst.reach).add_(worst.shifts[0])

    def _leverage(
        self, problem: LinearLoss, thetas: Tensor, shares: Tensor, scores: Tensor | None = None
    ) -> tuple[float, Tensor]:
        """U against a mixture of models, and its gradient Σ share ᾱ w in a shared shift."""
        margins = problem.margins(thetas, scores)
        leaning = (problem.loss.dual(margins) * problem.mass).sum((1, 2))
        return float(problem.value(thetas, margins) @ shares), (shares * leaning) @ thetas[:, :-1]

    def _minimise(
        self,
        problem: LinearLoss,
        start: solver.Start | solver.Solution | None,
        tolerance: float,
        max_steps: int,
    ) -> solver.Solution:
        validate.positive("tolerance", tolerance)
        validate.count("max_steps", max_steps, 0)
        solution = solver.solve(problem, start, tolerance=tolerance, max_steps=max_steps)
        if solution.within(tolerance):
            # The gap is second order in w. Where a few more steps are cheap, or a warm start has
            # passed unchanged, they make the weights as good as the value.
            if self.small or (start is not None and solution.theta is start.theta):
                finer = tolerance / 1e3
                return solver.solve(
                    problem, solution, tolerance=finer, max_steps=min(max_steps, 10)
                )
        else:
            warnings.warn(
                f"the solver did not converge within {max_steps} steps: its gap is "
                f"{solution.gap:.3g}, and the tolerance asks for {tolerance * solution.upper:.3g}",
                ConvergenceWarning,
                stacklevel=3,
            )
        return solution

    def _model(self, problem: LinearLoss, solution: solver.Solution) -> LinearModel:
        shares = problem.threat.shares
        dual = solution.dual[0] if shares is None else (shares @ solution.dual).clamp_(max=1)
        return LinearModel(solution.theta[:-1], solution.theta[-1], classes=self.classes, dual=dual)

    @cached_property
    def _scramble(self) -> Tensor:
        return torch.tensor(np.random.default_rng(0).normal(size=self.shape[1] + 1)).to(self.device)
