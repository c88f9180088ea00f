"""Experiments on the claims of Suggala et al. Their poster gives no settings: these are ours."""

from collections.abc import Sequence
from functools import lru_cache

import numpy as np
import pandas as pd
import torch
from attrs import frozen
from torch import Tensor, nn

from gamekit import DEFENDER, Player, stream
from gamekit.plots.style import COLOURS, label, legend_below, panels
from games.datasets import digits
from games.neural import NeuralGame
from games.risk import RiskGame
from players import OAT, SGD, NoAttack
from scenarios.papers.common import BANDS, bands, by_seed, captioned, history, network, over_seeds
from scenarios.papers.experiment import Experiment, Unjudged
from scenarios.report.page import Captioned, Findings
from scenarios.report.results import Results
from scenarios.spec.scenario import Part

RISKS, TRAININGS = ("R_adv", "G_adv"), ("standard", "adversarial")
#: g is the first feature, and one step of the attack is exact, since f is linear too.
LINEAR: Part = {"loss": "hinge", "attack_steps": 1, "batch_size": 4096}
SUBSPACE_TRAINER = OAT(SGD(lr=0.02, steps=10, ramp=0))
#: Columns that the risks repeat.
ACCURACIES = ["accuracy", "estimated_robust_accuracy"]


@frozen
class Training(Experiment):
    """A linear f minimises R + λ·risk under the hinge loss. g is the sign of the first feature.

    A fifth of the rows are positive. The classes touch, or stand 2ε apart for a margin. Each run
    starts from standard training, because R + λ·R_adv is not convex for λ > 1.
    """

    weights: Sequence[float] = (0, 0.25, 0.5, 1, 2, 4)
    eps: float = 0.3
    rows: int = 500
    steps: int = 300
    seeds: int = 3
    device: str = "auto"

    def matches(self) -> Part:
        options = {key: getattr(self, key) for key in ("eps", "rows", "steps")}
        return {
            "game": {"name": _training_game, **options},
            "grid": {"game.gap": (0, self.eps), "game.risk": RISKS, "game.weight": self.weights},
            "adversary": NoAttack,
            "defender": OAT(SGD(lr=1.0, steps=self.steps, ramp=0)),
            "resample": True,
        }

    def analyse(self, results: Results) -> Findings:
        weights, seeds = self.weights, range(self.seeds)
        frame = history(results, margin=(False, True), risk=RISKS, weight=weights, seed=seeds)
        frame = by_seed(frame).drop(columns=[*ACCURACIES, "round", "weight_change"])
        figure, axes = panels(1, 2, sharey=True)
        for ax, (margin, part) in zip(axes[0], frame.groupby("margin"), strict=True):
            title = "margin" if margin else "no margin"
            bands(ax, part, "weight", "R", "risk", title=title, xlabel="λ")
        table = over_seeds(frame, "margin", "risk", "weight")
        nearest = min(weights, key=lambda weight: abs(weight - 1))
        ours, usual = table[~table.margin & (table.weight == nearest)].R
        summary = (
            f"With no margin and λ = {nearest:g}, standard risk is {ours:.1%} after training on "
            f"R_adv and {usual:.1%} after training on G_adv. With a margin it is at most "
            f"{table[table.margin].R.max():.1%}."
        )
        caption = (
            "The standard risk R of a model that is trained on R plus λ times an adversarial risk. "
            "A line that rises with λ pays for robustness with accuracy. The classes touch on the "
            "left, and have a margin between them on the right." + BANDS
        )
        figures = {"training": captioned(figure, caption)}
        return Findings([summary], {"summary": table, "runs": frame}, figures)


def _training_game(
    eps: float, rows: int, steps: int, gap: float, risk: str, weight: float, seed: int, device: str
) -> RiskGame:
    rng = np.random.default_rng(seed)
    (X, y), test = (_slabs(rng, n, 2, gap, positive=0.2) for n in (rows, 4 * rows))
    start = _standard_training(eps, rows, steps, gap, seed, device)
    rules: Part = {"risk": risk, "weight": weight, "test": test, "device": device}
    return RiskGame(start, X, y, eps, base=_first_feature(2), **LINEAR | rules)


@lru_cache  # Every risk and weight starts from it.
def _standard_training(
    eps: float, rows: int, steps: int, gap: float, seed: int, device: str
) -> nn.Module:
    X, y = _slabs(np.random.default_rng(seed), rows, 2, gap, positive=0.2)
    base = _first_feature(2)
    game = RiskGame(network(2, 1), X, y, eps, base=base, weight=0, device=device, **LINEAR)
    return _trained(game, SGD(lr=1.0, steps=steps), 1, 0)


@frozen
class Subspace(Experiment):
    """Separable rows on one axis of ℝᵈ. No gradient of R reaches the weights off that axis, so
    they keep their random start until `rounds` of adversarial training follow as many of plain.
    """

    d: int = 200
    eps: float = 0.3
    rows: int = 200
    rounds: int = 20
    seeds: int = 3
    device: str = "auto"

    def matches(self) -> Part:
        options = {key: getattr(self, key) for key in ("d", "eps", "rows", "rounds")}
        return {
            "game": {"name": _subspace_game, **options},
            "grid": {"game.weight": (0, 1)},
            "adversary": NoAttack,
            "defender": SUBSPACE_TRAINER,
            "resample": True,
        }

    def analyse(self, results: Results) -> Findings:
        rounds, eps = self.rounds, self.eps
        frame = by_seed(history(results, training=TRAININGS, seed=range(self.seeds)))
        frame = frame.drop(columns=ACCURACIES)
        frame["round"] += rounds * (frame.training == "adversarial")
        X, y = _on_axis(self.rows, self.d, self.seeds - 1)
        figure, ((curves, plane),) = panels(1, 2)
        long = frame.melt(["round", "seed"], ["R", "estimated_R_adv"], "name", "risk")
        bands(curves, long.replace("estimated_R_adv", "R_adv"), "round", "risk", "name")
        curves.axvline(rounds + 0.5, color="k", lw=0.5)
        curves.set_title("standard, then adversarial training")
        off = np.array([-eps, eps])
        plane.scatter(X[:, 0], X[:, 1], s=6, c=np.where(y, COLOURS[1], COLOURS[0]))
        for place, (name, dash) in enumerate(zip(TRAININGS, ("--", "-"), strict=True), 1):
            theta = results.result(place * self.seeds - 1).outcome.defender.vector.numpy(force=True)
            crossing = -(theta[-1] + off * np.abs(theta[1:-1]).sum()) / theta[0]
            plane.plot(crossing, off, dash, color="k", label=name)
        label(plane, "x₁", "step off the axis, along sign(w)")
        plane.set_title("decision boundaries")
        for ax in curves, plane:
            legend_below(ax)
        table = over_seeds(frame[frame["round"] % rounds == 0], "training")
        before, after = table.itertuples()
        summary = (
            f"Standard training ends with R = {before.R:.1%} and R_adv = "
            f"{before.estimated_R_adv:.1%}. Adversarial training takes them to {after.R:.1%} and "
            f"{after.estimated_R_adv:.1%}."
        )
        caption = (
            "Left: the standard risk R and the adversarial risk R_adv by round. Adversarial "
            f"training begins at the vertical line.{BANDS} Right: the rows, which all lie on one "
            "axis, and each model's boundary. The flatter a boundary is, the smaller the step off "
            "the axis that crosses it."
        )
        figures = {"subspace": Captioned(figure, caption)}
        return Findings([summary], {"summary": table, "rounds": frame}, figures)


def _subspace_game(
    d: int, eps: float, rows: int, rounds: int, weight: int, seed: int, device: str
) -> RiskGame:
    """Standard training starts from a random model, and adversarial training where that ends."""
    X, y = _on_axis(rows, d, seed)
    rules: Part = {"base": _first_feature(d), "weight": weight, "device": device, **LINEAR}
    if weight:
        module = _standard_on_axis(d, eps, rows, rounds, seed, device)
    else:
        blank = RiskGame(network(d, 1), X, y, eps, **rules)
        module = blank.module(blank.random_model(np.random.default_rng(seed).spawn(2)[DEFENDER]))
    return RiskGame(module, X, y, eps, **rules)


@lru_cache  # A game is built to plan, to play and to analyse.
def _standard_on_axis(
    d: int, eps: float, rows: int, rounds: int, seed: int, device: str
) -> nn.Module:
    game = _subspace_game(d, eps, rows, rounds, 0, seed, device)
    return _trained(game, SUBSPACE_TRAINER, rounds, seed)


@frozen
class Width(Experiment):
    """One hidden layer of each width, trained plainly and adversarially, on two problems:
    rings with a margin and a known g, and the ten classes of 8 × 8 digits.
    """

    widths: Sequence[int] = (2, 4, 8, 16, 64, 256)
    steps: int = 600
    seeds: int = 3
    device: str = "auto"

    def matches(self) -> Part:
        trainer = SGD(lr=0.03, steps=self.steps, batch_size=128, init="uniform", ramp=0)
        return {
            "game": {"name": _width_game},
            "grid": {"game.width": self.widths, "game.problem": ("rings", "digits")},
            "adversary": NoAttack,
            "defender": [trainer, OAT(trainer)],
        }

    def analyse(self, results: Results) -> Findings:
        widths, problems, seeds = self.widths, ("rings", "digits"), range(self.seeds)
        frame = history(results, width=widths, problem=problems, training=TRAININGS, seed=seeds)
        frame = pd.concat(by_seed(x) for _, x in frame.groupby(["width", "problem"], sort=False))
        frame = frame[["problem", "training", "width", "seed", *ACCURACIES, "estimated_R_adv"]]
        figure, axes = panels(2, 2)
        for (robust, clean), (problem, part) in zip(axes, frame.groupby("problem"), strict=True):
            for ax, column in (robust, "estimated_robust_accuracy"), (clean, "accuracy"):
                bands(ax, part, "width", column, "training", title=problem, xscale="log")
        table = over_seeds(frame, "problem", "training", "width")
        table = table.sort_values(["problem", "training"], kind="stable")
        lines = []
        for (problem, name), part in table.groupby(["problem", "training"]):
            column = "accuracy" if name == "adversarial" else "estimated_robust_accuracy"
            first, last = part[column].iloc[[0, -1]]
            lines.append(
                f"On {problem} with {name} training, {column.replace('_', ' ')} goes from "
                f"{first:.1%} at width {widths[0]} to {last:.1%} at width {widths[-1]}."
            )
        caption = (
            "Accuracy under attack (left) and with no attack (right), as the hidden layer widens. "
            "Each row is a problem. A rising line is a gain from width alone." + BANDS
        )
        meanings = {
            "problem": "The data: three rings in the plane, or 8 × 8 images of the ten digits.",
            "width": "The number of units in the network's hidden layer.",
        }
        figures = {"width": captioned(figure, caption)}
        return Findings(lines, {"summary": table, "runs": frame}, figures, meanings)


def _width_game(problem: str, width: int, device: str) -> NeuralGame:
    rules: Part = {"attack_steps": 3, "device": device}
    if problem == "rings":
        rng = np.random.default_rng(0)
        (X, y), test = _rings(rng, 1000), _rings(rng, 1000)
        return RiskGame(network(2, width, 1), X, y, 0.08, base=_ring, test=test, **rules)
    data, module = digits(None), network(64, width, 10)
    return NeuralGame(module, data.X, data.y, 0.1, bounds=(0, 1), test=data.test, **rules)


def _trained(game: RiskGame, trainer: Player, rounds: int, seed: int) -> nn.Module:
    options = {"rounds": rounds, "seed": seed, "measure_every": rounds + 1}
    *_, last = stream(game, NoAttack(), trainer, Unjudged(), **options)
    return game.module(last.defender)


def _first_feature(d: int) -> nn.Module:
    base = network(d, 1)
    base.load_state_dict({"weight": torch.eye(1, d), "bias": torch.zeros(1)})
    return base


def _on_axis(rows: int, d: int, seed: int) -> tuple[np.ndarray, np.ndarray]:
    X, y = _slabs(np.random.default_rng(seed), rows, d, 0.5)
    X[:, 1:] = 0
    return X, y


def _slabs(
    rng: np.random.Generator, rows: int, d: int, gap: float, positive: float = 0.5
) -> tuple[np.ndarray, np.ndarray]:
    """Uniform rows whose first feature is at least `gap` from zero, on the side of their label."""
    X, y = rng.uniform(-1, 1, (rows, d)), rng.random(rows) < positive
    X[:, 0] = np.where(y, 1, -1) * rng.uniform(gap, 1, rows)
    return X, y


def _ring(x: Tensor) -> Tensor:
    return torch.cos(2 * torch.pi * x.norm(dim=1))


def _rings(rng: np.random.Generator, rows: int) -> tuple[np.ndarray, np.ndarray]:
    """Three bands, at radii 0.5, 1 and 1.5, each 0.13 from where `_ring` changes sign."""
    band, angle = rng.integers(1, 4, rows), rng.uniform(0, 2 * np.pi, rows)
    radius = band / 2 + rng.uniform(-0.12, 0.12, rows)
    return radius[:, None] * np.c_[np.cos(angle), np.sin(angle)], band == 2
