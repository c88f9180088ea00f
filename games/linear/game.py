"""The rules of the linear game."""

from __future__ import annotations

import copy
import math
from collections.abc import Callable, Hashable, Sequence
from functools import cached_property, partial
from typing import Any, TypeVar

import numpy as np
import torch
from attrs import evolve
from torch import Tensor

from gamekit import ADVERSARY, DEFENDER, Equilibrium, Game, Ledger, Mixture, Role, Space, solver
from gamekit.abilities import overrides
from gamekit.base import validate
from gamekit.base.errors import Unsupported
from gamekit.kernel import LOSSES, Dense, LinearLoss, sharing
from gamekit.measure.meters import Meter, Metrics, WeightChange
from gamekit.strategies import Move, Strategy
from gamekit.view import State
from games.arguments import alignment, inputs
from games.budget import Region
from games.compute import devices
from games.compute.sketch import sketch
from games.linear import attacks, exact, footprint, meters, rows, spaces
from games.linear.admit import Admission
from games.linear.ascent import LinearAscent
from games.linear.bounds import Moments
from games.linear.certificate import LinearCertificate, split
from games.linear.moves import LinearModel, Shift

T = TypeVar("T")

#: The most entries of data that count as small.
SMALL = 2**16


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
    fixed: a (d,) mask, or the names, of features that never move, whatever the budget is.
    nonrobust: a (d,) mask of the non-robust features. By default, those whose class means are
        at most 2 eps apart (Balcan et al., Definition 1).
    feature_names: the names of X's columns. By default a DataFrame's own. Whatever comes with
        names, as a Series, a dict or a DataFrame does, is matched to them.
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
        bounds: Any = None,
        test: tuple[Any, Any] | None = None,
        sample_weight: Any = None,
        fixed: Any = None,
        nonrobust: Any = None,
        feature_names: Sequence[str] | None = None,
        gap_slack: float = 0.03,
        device: str | torch.device = "auto",
        dtype: Any = None,
    ) -> None:
        validate.positive("lam", lam)
        validate.one_of("loss", loss, *LOSSES)
        validate.flag("intercept", intercept)
        validate.non_negative("gap_slack", gap_slack)
        self.lam, self.gap_slack = float(lam), gap_slack
        data = inputs.features(X)
        self.device = devices.choose_device(device)
        self.dtype = inputs.choose_dtype(dtype, data)
        footprint.require_rows(data, "X", self.dtype, bounds is not None, self.device)
        self.shape = n, d = data.shape[0], data.shape[1]
        names = alignment.names_of(X) if feature_names is None else tuple(map(str, feature_names))
        if names is not None and len(names) != d:
            raise ValueError(f"there are {len(names)} feature names, and X has {d} features")
        self.feature_names = names
        self._roundoff = inputs.roundoff(X)
        budget = Region.of(eps, norm, bounds, d, self.device, names, fixed)
        labels = inputs.labels(alignment.per_row(y, X, "y"), n)
        self.classes = inputs.two_classes(labels)
        sign = inputs.signs(labels, self.classes).to(self.device)
        self._weights = None
        if sample_weight is not None:
            weights = alignment.per_row(sample_weight, X, "sample_weight")
            self._weights = inputs.vector(weights, n, "sample_weight", "row")
        shares = rows.shares(self._weights, sign)
        z = rows.signed(data, sign, self.dtype, "X")
        #: The kernel on the clean training rows.
        self.clean = LinearLoss(z, sign, shares, self.lam, LOSSES[loss], bool(intercept))
        headings = alignment.names_of(X) or names
        self._test = None if test is None else self._test_rows(test, headings, bounds is not None)
        self._marked = None
        if nonrobust is not None:
            self._marked = alignment.per_feature(nonrobust, names, d, "nonrobust").to(sign) != 0
        self._set_budget(budget)

    def replace(self, *, eps: Any = None, lam: float | None = None) -> LinearGame:
        """The game with another ε or λ. It shares this game's data."""
        game, budget = copy.copy(self), self.budget
        if lam is not None:
            validate.positive("lam", lam)
            game.lam, game.clean = float(lam), evolve(self.clean, lam=float(lam))
        if eps is not None:
            budget = budget.resized(eps, self.feature_names)
        game._set_budget(budget)
        return game

    def __repr__(self) -> str:
        low, high = self.budget.eps.aminmax()
        eps = f"{low:.4g}" if low == high else f"{low:.4g}..{high:.4g}"
        return (
            f"LinearGame({self.shape[0]} × {self.shape[1]}, eps={eps}, lam={self.lam:g}, "
            f"norm={self.budget.norm.name}, loss={self.clean.loss.name}, device={self.device})"
        )

    def definition(self) -> dict[str, object]:
        rows, test = self.clean, self._test
        return {
            "X": rows.z.data,
            "y": rows.y,
            "classes": self.classes,
            "feature_names": self.feature_names,
            "sample_weight": self._weights,
            "test": test and (test.z.data, test.y),
            "eps": self.budget.eps,
            "norm": self.budget.norm.name,
            "bounds": self.budget.bounds,
            "lam": rows.lam,
            "loss": rows.loss.name,
            "intercept": rows.intercept,
            "nonrobust": self._marked,
        }

    # The rules

    def opening(self, role: Role) -> Shift | LinearModel:
        return self.admit(role, self.budget.eps.new_zeros(self.shape[1]))

    def admit(self, role: Role, move: Move) -> Move:
        """A bare array is taken as the shift u, or as the weights followed by any intercept."""
        return self._admission.shift(move) if role is ADVERSARY else self._admission.model(move)

    def utility(self, adversary: Strategy, defender: Strategy) -> float:
        """U of two moves, or its mean over mixtures."""
        thetas, shares = self._admission.models(defender)
        return float(self.objective(adversary).value(thetas) @ shares)

    def loss(self, role: Role, move: Strategy, opponent: Strategy) -> float:
        return -self.utility(move, opponent) if role is ADVERSARY else self.utility(opponent, move)

    def gradient(self, role: Role, move: Strategy, opponent: Strategy) -> Tensor:
        """(d + 1,) in the defender's θ, or (d,) in a shift that all rows share."""
        if role is DEFENDER:
            return self.objective(opponent).gradient(self._admission.known_model(move).vector)
        return -attacks.shift_gradient(self.objective(move), *self._admission.models(opponent))[1]

    def best_response(self, role: Role, opponent: Strategy) -> Move:
        """Exact, except for the adversary's answer to a mixture of models: a hard problem."""
        if role is DEFENDER:
            return self.fit(opponent)
        if isinstance(opponent, Mixture):
            return attacks.answer(opponent, self._admission, self.clean, self.objective)
        return self._admission.shift(
            self.budget.worst(self._admission.known_model(opponent).weights)
        )

    def _offers(self, role: Role, name: str) -> bool:
        # An attack on each row separately would be as large as sparse data made dense.
        dense = isinstance(self.clean.z, Dense)
        return hasattr(self, name) and (dense or name != "ascent")

    def gains(self, adversary: Strategy, defender: Strategy) -> tuple[float, float]:
        """Their sum is a certified upper bound on the gap, too high by 1e-6 of U at most."""
        if overrides(self, LinearGame, "utility", "loss"):
            return super().gains(adversary, defender)
        thetas, shares = self._admission.models(defender)
        pairs = zip(thetas, self.robust.value(thetas).tolist(), strict=True)
        ceilings = shares.new_tensor([solver.upper_bound(self.robust, *pair) for pair in pairs])
        upper, error = (shares @ ceilings).tolist()
        problem = self.objective(adversary)
        gap = max(upper - solver.solve(problem).lower, 0.0) + error
        return split(gap, upper - float(problem.value(thetas) @ shares))

    def certifies(self, adversary: Strategy, defender: Strategy) -> bool:
        ours = not overrides(self, LinearGame, "utility", "loss", "gains", "gap", "objective")
        return ours if self.certified is None else self.certified

    def scale(self, adversary: Strategy, defender: Strategy) -> float:
        return self.worst_case_loss(defender)

    def metrics(self, adversary: Strategy, defender: Strategy) -> dict[str, float]:
        return self.evaluate(defender)

    def blend(self, role: Role, mean: Move, move: Move, share: float) -> Shift | LinearModel:
        if role is ADVERSARY:
            dtype = (move if move.u.ndim >= mean.u.ndim else mean).u.dtype
            u = mean.u.to(dtype).lerp(move.u.to(dtype), share)
            legal = move.stamp == self._admission.stamp
            return self._admission.legal_shift(u) if legal else evolve(move, u=u)
        intercept = mean.intercept + share * (move.intercept - mean.intercept)
        return self._admission.legal_model(mean.weights.lerp(move.weights, share), intercept)

    def signature(self, role: Role, move: Strategy) -> np.ndarray:
        if isinstance(move, Mixture):
            return move.weights @ np.stack([self.signature(role, part) for part in move.moves])
        known = isinstance(move, Shift | LinearModel)
        return sketch((move if known else self.admit(role, move)).vector)

    def ledger(self, keeps_moves: bool, averaged: bool) -> Ledger:
        if overrides(self, LinearGame, "utility", "loss", "gains", "gap"):
            ledger = super().ledger(keeps_moves, averaged)
            ledger.meters.append(WeightChange(ledger.histories, meters.distance))
            return ledger
        histories, slack = self._histories(keeps_moves), 0.0 if self.small else self.gap_slack
        latest = meters.LatestRound(
            histories, self.objective, self.dtype if slack else torch.float64
        )
        duals = meters.Duals(latest, torch.zeros_like(self.clean.p))
        certificate = LinearCertificate(
            histories,
            self.profile,
            duals=duals,
            robust=self.robust,
            moments=self.moments,
            model=self._admission.known_model,
            signature=partial(self.signature, ADVERSARY),
            slack=slack,
        )
        own = overrides(self, LinearGame, "metrics", "evaluate")
        columns: list[Meter] = [
            latest,
            duals,
            meters.LinearRegret(duals, self.clean, self.robust, self.moments.classes),
            meters.MixtureLimit(
                histories, partial(footprint.require_mixture, self.shape[0], self.budget)
            ),
            WeightChange(histories, meters.distance),
            Metrics(self.metrics) if own else meters.Accuracy(self.evaluate),
        ]
        return Ledger(self, histories, certificate, columns)

    # Playing many at once

    def batch_key(self) -> Hashable:
        """Games on data that may be the same. On little data, a pass is not worth waiting for."""
        z = self.clean.z
        return None if self.small or not isinstance(z, Dense) else (z.shape, z.longest, self.device)

    def share(self, games: Sequence[LinearGame], jobs: Sequence[Callable[[], T]]) -> list[T]:
        found: list[T] = []
        step = footprint.matches_at_once(self.shape, self.dtype, self.device)
        for some in (slice(start, start + step) for start in range(0, len(jobs), step)):
            sets = [rows for game in games[some] for rows in (game.clean, game._test) if rows]
            dense = [rows.z.data for rows in sets if isinstance(rows.z, Dense)]
            found += sharing.together(jobs[some], dense)
        return found

    # What players use

    def objective(self, attack: Strategy) -> LinearLoss:
        """The defender's loss against an attack or a mixture of attacks."""
        return self.clean.under(attacks.threat(attack, self._admission, self.robust.threat))

    def robust_objective(self) -> LinearLoss:
        """The defender's loss against the worst case: the objective of OAT."""
        return self.robust

    def ascent(self, defender: Strategy) -> LinearAscent:
        """The problem of attacking this model, or the mean of a mixture."""
        footprint.require_attack_by_row(self.shape[0], self.budget, self.dtype)
        thetas, shares = self._admission.models(defender)
        slope = self.budget.eps * (shares @ thetas[:, :-1])
        # Only the direction matters, and scaling keeps it from underflowing in float32.
        slope /= slope.abs().max().clamp(min=1e-300)
        return LinearAscent(self.clean, self.budget, slope.to(self.dtype)[None])

    def space(self, role: Role) -> Space:
        """The set of moves, as general learners see it."""
        return spaces.Shifts(self.budget) if role is ADVERSARY else self._models

    def random_model(self, rng: np.random.Generator) -> np.ndarray:
        """Weights uniform in ±1/√d."""
        return rng.uniform(-1, 1, self.shape[1]) / math.sqrt(self.shape[1])

    def scaling(self) -> tuple[Tensor, Tensor] | None:
        """The centre and spread, each (d,), that bring any large features to unit size."""
        return spaces.scaling(self.clean, self.budget.eps, self.moments.squares, self.dtype)

    def alpha_bar(self, attack: Move, defender: Move) -> float:
        """ᾱ: the solver's, or for any other model the mean slope of its loss under the attack."""
        model = self._admission.known_model(defender)
        if (dual := model.dual) is None:
            dual = self.clean.loss.dual(self.objective(attack).margins(model.vector)[0])
        return float(dual @ self.clean.p)

    def class_mean(self) -> Tensor:
        """μ, (d,): half the difference of the class means."""
        return (self.moments.sums / self.moments.classes.sum(1, keepdim=True)).mean(0)

    def fit(
        self,
        attack: Strategy,
        *,
        memory: State | None = None,
        tolerance: float = solver.TOLERANCE,
        max_steps: int = solver.MAX_STEPS,
    ) -> LinearModel:
        """The exact best model against an attack or mixture. `memory` keeps warm starts."""
        memory = {} if memory is None else memory
        problem, signature = self.objective(attack), self.signature(ADVERSARY, attack)
        starts = memory.get("starts", exact.WarmStarts())
        found = exact.minimise(problem, starts.nearest(signature), tolerance, max_steps, self.small)
        memory["starts"], shares = starts.plus(signature, found), problem.threat.shares
        dual = found.dual[0] if shares is None else (shares @ found.dual).clamp_(max=1)
        return self._admission.legal_model(found.theta[:-1], found.theta[-1], dual)

    # What users ask

    def solve(
        self,
        *,
        tolerance: float = solver.TOLERANCE,
        max_steps: int = solver.MAX_STEPS,
        start: Equilibrium | LinearModel | None = None,
    ) -> Equilibrium:
        """The exact pure equilibrium, with a gap of at most `tolerance` times its value.

        `start` is a model, or a similar game's equilibrium. If `max_steps` Newton steps
        are too few, this warns, `converged` is False, and `gap` is the gap that was reached.
        """
        guess = None
        if start is not None:
            model = self._admission.model(
                start.defender if isinstance(start, Equilibrium) else start
            )
            guess = solver.Start(model.vector, model.dual)
        found = exact.minimise(self.robust, guess, tolerance, max_steps, self.small)
        attack = self._admission.shift(exact.equilibrium_shift(self.robust.threat, found))
        model = self._admission.legal_model(found.theta[:-1], found.theta[-1], found.dual[0])
        own = overrides(self, LinearGame, "utility", "loss")
        if own and not math.isclose(self.loss(DEFENDER, model, attack), found.upper, rel_tol=1e-4):
            raise Unsupported(
                f"solve() knows only the built-in loss, and {type(self).__name__} has its own"
            )
        converged = found.within(tolerance) and (not own or bool(self.certified))
        return Equilibrium(attack, model, found.gap, found.upper, converged)

    def worst_case_loss(self, defender: Strategy) -> float:
        """max over δ of U(δ, defender)."""
        centred = solver.Centred.of(self.robust)
        return float(
            centred.problem.value(centred.to_centred(self._admission.known_model(defender).vector))
        )

    def evaluate(self, defender: Strategy, scores: Tensor | None = None) -> dict[str, float]:
        """Clean and certified robust accuracy, and the share of ‖w‖² on non-robust features.

        A margin of exactly zero counts as an error. Known `scores` of the training rows save a
        pass over them.
        """
        theta = self._admission.known_model(defender).vector
        judged = self.robust if self._test is None else self._test
        if scores is None or self._test is not None:
            scores = judged.scores(theta)
        squares = theta[:-1].square()
        right = torch.stack([scores, judged.margins(theta, scores)[0]]) > 0
        counts = judged.p / judged.p.max()  # Equal weights become ones, which sum exactly.
        figures = torch.cat(
            [
                (right * counts).sum(1) / counts.sum(),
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

    @cached_property
    def _models(self) -> Space:
        return spaces.Models.of(self.clean, self.budget.eps)

    def _set_budget(self, budget: Region) -> None:
        if not budget.even:
            raise NotImplementedError("a linear game's budget is the same for every class and side")
        self.budget = budget
        self._admission = Admission(
            self.shape, self.clean.intercept, budget, self.classes, self.feature_names, self.device
        )
        #: The kernel on the training rows under the worst case.
        self.robust = self.clean.under(attacks.worst_case(budget, self.clean, "X", self._roundoff))
        if self._test is not None:
            self._test = self._test.under(
                attacks.worst_case(budget, self._test, "the test X", self._roundoff)
            )
        for cached in "nonrobust", "_models", "minimax_value":
            self.__dict__.pop(cached, None)

    def _test_rows(self, test: Any, names: alignment.Names, bounded: bool) -> LinearLoss:
        if not isinstance(test, tuple | list) or len(test) != 2:
            raise ValueError("test must be a pair (X, y)")
        X = alignment.columns(test[0], names, "the test X")
        data = inputs.features(X, "the test X")
        self._roundoff = max(self._roundoff, inputs.roundoff(X))
        if data.shape[1] != self.shape[1]:
            raise ValueError(f"the test X has {data.shape[1]} features, and X has {self.shape[1]}")
        footprint.require_rows(data, "the test X", self.dtype, bounded, self.device)
        labels = inputs.labels(alignment.per_row(test[1], X, "y"), len(data), "the test y")
        sign = inputs.signs(labels, self.classes, "the test y").to(self.device)
        z = rows.signed(data, sign, self.dtype, "the test X")
        return evolve(self.clean, z=z, y=sign, p=rows.shares(None, sign))
