"""The rules of the linear game."""

from __future__ import annotations

import copy
import math
from collections.abc import Callable, Hashable, Sequence
from contextlib import AbstractContextManager
from functools import cached_property, partial
from typing import TYPE_CHECKING, Any, TypeVar

import numpy as np
import torch
from attrs import evolve
from torch import Tensor

from gamekit import ADVERSARY, DEFENDER, Equilibrium, Game, Ledger, Mixture, Role, Space, solver
from gamekit.abilities import overrides
from gamekit.base import validate
from gamekit.base.errors import Unsupported
from gamekit.base.threads import serially
from gamekit.kernel import LOSSES, Dense, JointLoss, sharing
from gamekit.measure.meters import Metrics, WeightChange
from gamekit.solver.problems import Problem
from gamekit.strategies import Move, Strategy
from gamekit.view import State
from games.arguments import alignment
from games.ascent import Ascent
from games.budget import Region
from games.compute import devices
from games.compute.sketch import sketch
from games.linear import exact, footprint, meters, spaces
from games.linear.admit import Admission
from games.linear.certificate import split
from games.linear.classes.formulation import Formulation
from games.linear.data import Data
from games.linear.evaluation import Evaluation
from games.linear.ledger import measures
from games.linear.moves import LinearModel, Shift
from games.linear.sample import Sample
from games.linear.upper_bound import UpperBound

if TYPE_CHECKING:
    import pandas as pd

T = TypeVar("T")

#: The most entries of data that count as small.
SMALL = 2**16


class LinearGame(Game):
    """The adversary moves each row by δᵢ within a budget, and the defender fits w and b:

        U(δ, w, b) = meanᵢ ℓ(yᵢ(w·(xᵢ + δᵢ) + b)) + λ/2 ‖w‖²

    With more than two classes, each has its own w and b, ℓ takes the row's margins against all its
    rivals, and the penalty is λ ‖W‖².

    X: (n, d) NumPy, torch, pandas or SciPy sparse. It is never changed.
    y: any labels. Of two, the later in sort order is +1.
    eps: the budget, one number, one per feature, or a `Budget`. Zero fixes a feature.
    lam: λ > 0.
    norm: "inf", 2 or 1. With a budget per feature, the ball is ‖δ / eps‖ ≤ 1.
    loss: "hinge" or "logistic".
    intercept: whether to fit b, which is never penalised.
    bounds: (low, high), each one number or one per feature, that no feature may leave.
    test: (X, y) on which to report accuracies. By default they are on the training rows.
    sample_weight: a non-negative weight for each row.
    class_weight: "balanced", or a weight for each label. It weighs the loss, and not accuracies.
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
    copy: False borrows X where it can, which must then not change while the game is in use. A
        read-only memory map is always borrowed.
    """

    @serially()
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
        class_weight: Any = None,
        fixed: Any = None,
        nonrobust: Any = None,
        feature_names: Sequence[str] | None = None,
        gap_slack: float = 0.03,
        device: str | torch.device = "auto",
        dtype: Any = None,
        copy: bool = True,
    ) -> None:
        validate.positive("lam", lam)
        validate.one_of("loss", loss, *LOSSES)
        validate.flag("intercept", intercept)
        validate.non_negative("gap_slack", gap_slack)
        validate.flag("copy", copy)
        self.lam, self.gap_slack = float(lam), gap_slack
        self.device = device = devices.choose_device(device)
        data = Data.of(X, y, "X", device, dtype, bounds is not None, copy)
        self.shape, self.dtype, self.classes = data.shape, data.dtype, data.classes
        d = self.shape[1]
        names = alignment.names_of(X) if feature_names is None else tuple(map(str, feature_names))
        if names is not None and len(names) != d:
            raise ValueError(f"there are {len(names)} feature names, and X has {d} features")
        self.feature_names = names
        budget = Region.of(eps, norm, bounds, d, device, names, fixed)
        weights, held = alignment.weights(sample_weight, X, self.shape[0]), None
        if test is not None:
            held = data.held_out(test, alignment.names_of(X) or names, bounds is not None)
        terms = self.lam, LOSSES[loss], bool(intercept)
        self._sample = Sample.of(data, held, weights, class_weight, terms)
        #: The kernel on the clean training rows.
        self.clean: Problem = self._sample.rows
        self._marked = None
        if nonrobust is not None:
            self._marked = alignment.mask(nonrobust, names, d, "nonrobust").to(device)
        self._adopt(
            self._sample.kind(self.clean, self._admission_under(budget), self._sample.roundoff)
        )

    @serially()
    def replace(self, *, eps: Any = None, lam: float | None = None) -> LinearGame:
        """The game with another budget or λ. It shares this game's data."""
        game = copy.copy(self)
        if lam is not None:
            validate.positive("lam", lam)
            game.lam, game.clean = float(lam), evolve(self.clean, lam=float(lam))
        budget = self.budget if eps is None else self.budget.resized(eps, self.feature_names)
        game._adopt(self._form.under(game.clean, self._admission_under(budget)))
        return game

    def __repr__(self) -> str:
        low, high = self.budget.eps.aminmax()
        eps = f"{low:.4g}" if low == high else f"{low:.4g}..{high:.4g}"
        eps += " (one-sided)" * (not self.budget.even)
        classes = f"{len(self.classes)} classes, " * (len(self.classes) > 2)
        return (
            f"LinearGame({self.shape[0]} × {self.shape[1]}, {classes}eps={eps}, lam={self.lam:g}, "
            f"norm={self.budget.norm.name}, loss={self.clean.loss.name}, device={self.device})"
        )

    def definition(self) -> dict[str, object]:
        rows, budget = self.clean, self.budget
        return self._sample.definition() | {
            "classes": self.classes,
            "feature_names": self.feature_names,
            "eps": budget.eps,
            "down_and_up": budget.sides,
            "moving_classes": budget.moving(self.classes),
            "norm": budget.norm.name,
            "bounds": budget.bounds,
            "lam": rows.lam,
            "loss": rows.loss.name,
            "intercept": rows.intercept,
            "nonrobust": self._marked,
        }

    # The rules

    @serially()
    def opening(self, role: Role) -> Shift | LinearModel:
        shape = self.shape[1:] if role is ADVERSARY else self._admission.model_shape
        return self.admit(role, self.budget.eps.new_zeros(shape))

    def admit(self, role: Role, move: Move) -> Move:
        """A bare array is taken as the shift u, or as the weights followed by any intercept."""
        with self._serially():
            return self._form.admit(move) if role is ADVERSARY else self._admission.model(move)

    def utility(self, adversary: Strategy, defender: Strategy) -> float:
        """U of two moves, or its mean over mixtures."""
        thetas, shares = self._admission.models(defender)
        return float(self.objective(adversary).value(thetas) @ shares)

    def loss(self, role: Role, move: Strategy, opponent: Strategy) -> float:
        return -self.utility(move, opponent) if role is ADVERSARY else self.utility(opponent, move)

    def gradient(self, role: Role, move: Strategy, opponent: Strategy) -> Tensor:
        """In the defender's θ, or in a shift that rows share."""
        if role is DEFENDER:
            return self.objective(opponent).gradient(self._admission.known_model(move).vector)
        return -self._form.shift_gradient(move, self.objective(move), opponent)

    def best_response(self, role: Role, opponent: Strategy) -> Move:
        """Exact, except for the adversary's answer to a mixture of models: a hard problem."""
        if role is DEFENDER:
            return self.fit(opponent)
        with serially():
            if isinstance(opponent, Mixture):
                return self._form.answer(opponent, self.objective)
            return self._form.best_shift(self._admission.known_model(opponent).vector)

    def _offers(self, role: Role, name: str) -> bool:
        # An attack on each row separately would be as large as sparse data made dense.
        if name == "ascent":
            return isinstance(self._sample.matrices[0], Dense)
        return hasattr(self, name) and name not in self._form.lacks

    @serially()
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

    @serially()
    def blend(self, role: Role, mean: Move, move: Move, share: float) -> Shift | LinearModel:
        if role is ADVERSARY:
            with self._serially():
                return self._form.blend(mean, move, share)
        intercept = mean.intercept + share * (move.intercept - mean.intercept)
        return self._admission.legal_model(mean.weights.lerp(move.weights, share), intercept)

    @serially()
    def signature(self, role: Role, move: Strategy) -> np.ndarray:
        if isinstance(move, Mixture):
            return move.weights @ np.stack([self.signature(role, part) for part in move.moves])
        if role is ADVERSARY:
            with self._serially():
                return sketch(self._form.summary(self._admission.known_shift(move)))
        return sketch((move if isinstance(move, LinearModel) else self.admit(role, move)).vector)

    def ledger(self, keeps_moves: bool, averaged: bool) -> Ledger:
        if overrides(self, LinearGame, "utility", "loss", "gains", "gap"):
            ledger = super().ledger(keeps_moves, averaged)
            ledger.meters.append(WeightChange(ledger.histories, meters.distance))
            return ledger
        histories, slack = self._histories(keeps_moves), 0.0 if self.small else self.gap_slack
        rules = self.objective, self.profile, partial(self.signature, ADVERSARY)
        certificate, columns = measures(self._form, histories, averaged, slack, self.dtype, *rules)
        own = overrides(self, LinearGame, "metrics", "evaluate")
        columns.append(Metrics(self.metrics) if own else meters.Accuracy(self.evaluate))
        return Ledger(self, histories, certificate, columns)

    # Playing many at once

    def batch_key(self) -> Hashable:
        """Games on data that may be the same. On little data, a pass is not worth waiting for."""
        z = self._sample.matrices[0]
        alone = self.small or not isinstance(z, Dense) or "share" in self._form.lacks
        return None if alone else (z.shape, z.longest, self.device)

    def share(self, games: Sequence[LinearGame], jobs: Sequence[Callable[[], T]]) -> list[T]:
        found: list[T] = []
        step = footprint.matches_at_once(self.shape, self.dtype, self.device)
        for some in (slice(start, start + step) for start in range(0, len(jobs), step)):
            matrices = (z for game in games[some] for z in game._sample.matrices)
            dense = [z.data for z in matrices if isinstance(z, Dense)]
            found += sharing.together(jobs[some], dense)
        return found

    # What players use

    def objective(self, attack: Strategy) -> Problem:
        """The defender's loss against an attack or a mixture of attacks."""
        with self._serially():
            return self._form.objective(attack)

    def robust_objective(self) -> Problem:
        """The defender's loss against the worst case: the objective of OAT."""
        return self.robust

    def ascent(self, defender: Strategy) -> Ascent:
        """The problem of attacking this model, or the mean of a mixture."""
        footprint.require_attack_by_row(self.shape[0], self.budget, self.dtype)
        thetas, shares = self._admission.models(defender)
        return self._form.ascent(shares @ thetas, self.dtype)

    def space(self, role: Role) -> Space:
        """The set of moves, as general learners see it."""
        if role is ADVERSARY:
            return spaces.Shifts(self.budget, self._admission.shift_shape)
        return self._models

    def random_model(self, rng: np.random.Generator) -> np.ndarray:
        """Weights uniform in ±1/√d."""
        return rng.uniform(-1, 1, self._admission.model_shape) / math.sqrt(self.shape[1])

    def parameters(self, role: Role, theta: Tensor) -> list[Tensor]:
        """Views of θ as the weights and any intercepts of an `nn.Linear`."""
        rows = theta.view(-1, self.shape[1] + 1)
        return [rows[:, :-1], rows[:, -1]][: 1 + self.clean.intercept]

    @serially()
    def scaling(self) -> tuple[Tensor, Tensor] | None:
        """The centre and spread, each (d,), that bring any large features to unit size."""
        return self._form.scaling(self.dtype)

    def alpha_bar(self, attack: Move, defender: Move) -> float:
        """ᾱ: the solver's, or for any other model the mean slope of its loss under the attack."""
        model = self._admission.known_model(defender)
        if (dual := model.dual) is None:
            dual = self.clean.loss.dual(self.objective(attack).margins(model.vector)[0])
        return float(dual @ self.clean.p)

    def class_mean(self) -> Tensor:
        """μ: half the difference of the class means, (d,), or (K, K, d) for each pair."""
        return self._form.class_mean()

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
        if shares is None:
            return self._admission.of_vector(found.theta, found.dual[0])
        # A model keeps one α for each row, or for each row and class: the mean over the terms.
        dual = torch.einsum("tn,tn...->n...", shares.view(len(shares), -1), found.dual)
        return self._admission.of_vector(found.theta, dual.clamp_(max=1))

    # What users ask

    def solve(
        self,
        *,
        tolerance: float = solver.TOLERANCE,
        max_steps: int = solver.MAX_STEPS,
        start: Equilibrium | LinearModel | None = None,
    ) -> Equilibrium:
        """The exact equilibrium, with a gap of at most `tolerance` times its value.

        With many classes the adversary mixes. If the game is not `exact`, this is an `UpperBound`.
        `start` is a model, or a similar game's equilibrium. If `max_steps` steps
        are too few, this warns, `converged` is False, and `gap` is the gap that was reached.
        """
        guess = None
        if start is not None:
            model = self._admission.model(
                start.defender if isinstance(start, Equilibrium) else start
            )
            guess = solver.Start(model.vector, model.dual)
        found = exact.minimise(self.robust, guess, tolerance, max_steps, self.small)
        with self._serially():
            attack = self._form.equilibrium(found)
            model = self._admission.of_vector(found.theta, found.dual[0])
        own = overrides(self, LinearGame, "utility", "loss")
        if own and not math.isclose(self.loss(DEFENDER, model, attack), found.upper, rel_tol=1e-4):
            raise Unsupported(
                f"solve() knows only the built-in loss, and {type(self).__name__} has its own"
            )
        converged = found.within(tolerance) and (not own or bool(self.certified))
        solved = Equilibrium(attack, model, found.gap, found.upper, converged)
        return solved if self.exact else UpperBound.of(solved, self.objective(attack), tolerance)

    @serially()
    def worst_case_loss(self, defender: Strategy) -> float:
        """max over δ of U(δ, defender), or an upper bound on it if the game is not `exact`."""
        theta = self._admission.known_model(defender).vector
        return solver.upper_bound(self.robust, theta, float(self.robust.value(theta)))[0]

    @serially()
    def evaluate(self, defender: Strategy, scores: Tensor | None = None) -> dict[str, float]:
        """Clean and certified robust accuracy, and the share of ‖w‖² on non-robust features.

        A margin of exactly zero counts as an error. Known `scores` of the training rows save a
        pass over them.
        """
        model = self._admission.known_model(defender)
        return self._evaluation.figures(model, scores, self.nonrobust)

    def class_report(self, defender: Strategy) -> pd.DataFrame:
        """For each class, its `rows`, and their `accuracy` and `certified_recall`."""
        return self._evaluation.by_class(self._admission.known_model(defender))

    @property
    def exact(self) -> bool:
        """Whether the worst case has a closed form, as all but softmax under attack do."""
        return not isinstance(self.robust, JointLoss) or self.robust.exact

    @property
    def small(self) -> bool:
        """Whether the data is so small that extra precision costs next to nothing."""
        return math.prod(self.shape) <= SMALL

    @cached_property
    def nonrobust(self) -> Tensor:
        """(d,) mask of the non-robust features."""
        return self._form.nonrobust() if self._marked is None else self._marked

    # Internals

    def _serially(self) -> AbstractContextManager[None]:
        """For work on attacks. On dense rows one may be as large as the data, and need threads."""
        return serially(self._sample.entries)

    @cached_property
    def _models(self) -> Space:
        return self._form.models()

    def _admission_under(self, budget: Region) -> Admission:
        budget.moving(self.classes)  # It refuses a class that y lacks.
        terms = self.shape, self.clean.intercept, budget, self.classes, self.feature_names
        return Admission(*terms, self.device)

    def _adopt(self, form: Formulation) -> None:
        self._form, self._admission, self.budget = form, form.admission, form.budget
        #: The kernel on the training rows under the worst case.
        self.robust: Problem = form.robust
        self._evaluation = Evaluation(form, self._sample.shares, self._sample.test).under(form)
        for cached in "nonrobust", "_models", "minimax_value":
            self.__dict__.pop(cached, None)
