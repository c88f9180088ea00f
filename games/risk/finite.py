"""The three risks on a finite domain, and their exact minimum over all classifiers."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Iterable, Sequence
from fractions import Fraction
from typing import Any

import networkx as nx
import numpy as np
from attrs import frozen
from scipy.spatial import KDTree

from gamekit.base import validate
from games.arguments import inputs
from games.risk.game import RISKS

#: The two ends of the cut. A point on the side of +1 is classified +1.
ENDS = {1: "positive", -1: "negative"}

#: (cost, label, points): the cost is paid unless the classifier gives all the points that label.
Term = tuple[Fraction, int, tuple[int, ...]]


@frozen
class Minimum:
    """A minimiser of R + weight · risk. Of all minimisers it has the greatest standard risk."""

    classifier: tuple[int, ...]
    value: Fraction
    standard_risk: Fraction
    bayes_risk: Fraction

    @property
    def trade_off(self) -> bool:
        """Whether some minimiser fails to minimise the standard risk."""
        return self.standard_risk > self.bayes_risk


class FiniteDomain:
    """A distribution on finitely many points, under the 0-1 loss, in exact arithmetic.

    points: (n,) or (n, d). An attack moves a point to any other within `eps` in `norm`.
    mass: how likely each point is. It is scaled to sum to one, and may be zero.
    positive: P(y = +1) at each point.
    base: g, as ±1 at each point. By default it is the Bayes classifier, with -1 on a tie.
    """

    def __init__(
        self,
        points: Any,
        mass: Iterable[Any],
        positive: Iterable[Any],
        eps: float,
        *,
        norm: str | float = "inf",
        base: Sequence[int] | None = None,
    ) -> None:
        validate.non_negative("eps", eps)
        validate.one_of("norm", norm, "inf", 2, 1)
        places = inputs.numbers(points, "points").double()
        inputs.require_finite(places, "points")
        self.points = places.numpy(force=True).reshape(len(places), -1)
        weights, self.positive = (
            self._fractions(mass, "mass"),
            self._fractions(positive, "positive"),
        )
        if not (total := sum(weights)) or max(self.positive) > 1:
            raise ValueError("mass must not be all zero, and positive must be at most 1")
        self.mass = [weight / total for weight in weights]
        bayes = tuple(1 if 2 * chance > 1 else -1 for chance in self.positive)
        self.bayes_risk = self.risk(bayes, "R")
        self.base = bayes if base is None else self._classifier(base)
        # The allowance keeps points such as 0.2 and 0.3 within 0.1 of each other.
        near = KDTree(self.points).query_ball_point(self.points, eps * (1 + 1e-9), p=float(norm))
        self.reach = [tuple(ball) for ball in near]

    @property
    def has_margin(self) -> bool:
        """Whether some Bayes classifier is constant on the ball around every point with mass."""
        # G_adv ≥ R, with equality exactly for a classifier that is constant on those balls.
        return self.minimise("G_adv", 1).value == 2 * self.bayes_risk

    def risk(self, classifier: Sequence[int], risk: str) -> Fraction:
        """The risk "R", "G_adv" or "R_adv" of a classifier given as ±1 at each point."""
        validate.one_of("risk", risk, "R", *RISKS)
        f, (constant, terms) = self._classifier(classifier), self._terms(risk)
        return constant + sum(cost for cost, label, at in terms if any(f[i] != label for i in at))

    def minimise(self, risk: str, weight: Any = 1) -> Minimum:
        """The least R + weight · risk over all 2ⁿ classifiers, by one minimum cut."""
        validate.one_of("risk", risk, *RISKS)
        validate.non_negative("weight", weight)
        weight = Fraction(str(weight))
        standard = self._terms("R")[1]
        attacked = [(weight * cost, label, at) for cost, label, at in self._terms(risk)[1]]
        # Two values of the objective differ by at least `grain`, and R is at most 1, so taking
        # half a grain of R away changes nothing but which of the minimisers wins.
        grain = Fraction(1, math.lcm(*(cost.denominator for cost, _, _ in standard + attacked)))
        tilted = [((1 - grain / 2) * cost, label, at) for cost, label, at in standard]
        f = _cut(len(self.points), tilted + attacked)
        plain = self.risk(f, "R")
        return Minimum(f, plain + weight * self.risk(f, risk), plain, self.bayes_risk)

    def _terms(self, risk: str) -> tuple[Fraction, list[Term]]:
        """The risk as a constant plus terms of non-negative cost."""
        terms: list[Term] = []
        for i, (mass, chance) in enumerate(zip(self.mass, self.positive, strict=True)):
            if risk == "R_adv":
                g = self.base[i]
                # -[f(x) ≠ g(x)] is [f(x) ≠ -g(x)] - 1.
                alike = tuple(j for j in self.reach[i] if self.base[j] == g)
                terms += [(mass, g, alike), (mass, -g, (i,))]
            else:
                at = (i,) if risk == "R" else self.reach[i]
                terms += [(mass * chance, 1, at), (mass * (1 - chance), -1, at)]
        return Fraction(-1 if risk == "R_adv" else 0), [term for term in terms if term[0]]

    def _fractions(self, values: Iterable[Any], name: str) -> list[Fraction]:
        """Read through text, so that 0.1 is a tenth and ties are ties."""
        numbers = list(values)
        if len(numbers) != len(self.points):
            raise ValueError(f"{name} has {len(numbers)} entries for {len(self.points)} points")
        numbers = [int(x) if isinstance(x, bool | np.bool_) else x for x in numbers]
        for number in numbers:
            validate.non_negative(f"each entry of {name}", number)
        return [Fraction(str(number)) for number in numbers]

    def _classifier(self, labels: Sequence[int]) -> tuple[int, ...]:
        if len(labels) != len(self.points) or any(label not in ENDS for label in labels):
            raise ValueError(f"a classifier is -1 or +1 at each of the {len(self.points)} points")
        return tuple(map(int, labels))


def _cut(size: int, terms: list[Term]) -> tuple[int, ...]:
    """The classifier of least total cost.

    Each term is a node, joined to its label's end by an edge of its cost and to its points by
    edges that cannot be cut: so the cost is paid as soon as one point lies on the other side.
    """
    unit = math.lcm(*(cost.denominator for cost, _, _ in terms))
    costs: Counter[tuple[int, tuple[int, ...]]] = Counter()
    for cost, label, at in terms:
        costs[label, at] += int(cost * unit)  # Flows in floating point can miss the minimum.
    graph = nx.DiGraph()
    graph.add_nodes_from([*ENDS.values(), *range(size)])
    for term, capacity in costs.items():
        label, at = term
        graph.add_edge(*(ENDS[label], term)[::label], capacity=capacity)
        graph.add_edges_from((term, i)[::label] for i in at)
    positive = nx.minimum_cut(graph, ENDS[1], ENDS[-1])[1][0]
    return tuple(1 if i in positive else -1 for i in range(size))
