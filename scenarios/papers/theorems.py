"""The theorems of both papers, computed exactly."""

from collections.abc import Iterator, Sequence
from itertools import product

import numpy as np
import pandas as pd
from attrs import asdict, frozen
from matplotlib.colors import ListedColormap
from tqdm import tqdm

from gamekit.plots.style import panels
from games.datasets import Dataset, synthetic
from games.risk import FiniteDomain
from games.theory import Distribution, check_theorems
from scenarios.papers.common import bands, captioned, linear_game
from scenarios.papers.experiment import Experiment
from scenarios.report.page import Captioned, Findings
from scenarios.report.results import Results
from scenarios.report.summary import listed
from scenarios.spec.scenario import Part

SHADES = {
    "holds": "#9ad9c4",
    "violated": "#f0a878",
    "inconclusive": "#f5df99",
    "not applicable": "#eeeeee",
}
_STATUS = (
    "A status says whether the claim holds. It is “not applicable” if its assumptions fail. A "
    "sample cannot refute a claim about its population, so a miss on a sample is “inconclusive”."
)
_CHECKS = {
    "distribution": "The data on which the claim is checked: a whole population, or a sample.",
    "name": "The claim's name in the paper.",
    "claim": "What it says, as an inequality.",
    "status": _STATUS,
    **dict.fromkeys(["left", "right"], "The two sides of left ≤ right, where it is tightest."),
    "reason": "Why the claim does not apply, or cannot be decided.",
}


@frozen
class Balcan(Experiment):
    """Every check of Balcan et al., on populations and on samples of `rows`.

    `d` is the number of weak features in the paper's own distribution.
    """

    rows: int = 10_000
    d: int = 2000

    def analyse(self, results: Results) -> Findings:
        cases = tqdm(list(_distributions(self.rows, self.d)), leave=False, disable=None)
        frame = pd.DataFrame(
            {"distribution": name, **asdict(check)}
            for name, distribution, eps, lam in cases
            for check in check_theorems(distribution, eps, lam).values()
        )
        grid = frame.pivot_table("status", "name", "distribution", aggfunc="first", sort=False)
        figure, ((ax,),) = panels(size=(10, 6))
        codes = grid.map(list(SHADES).index).to_numpy(int)
        ax.pcolormesh(
            codes, cmap=ListedColormap(list(SHADES.values())), vmin=-0.5, vmax=3.5, ec="w"
        )
        for (i, j), status in np.ndenumerate(grid):
            ax.text(j + 0.5, i + 0.5, status, ha="center", va="center", size=9)
        ax.set_xticks(np.arange(grid.shape[1]) + 0.5, grid.columns.str.replace(", ", ",\n"))
        ax.set_yticks(np.arange(len(grid)) + 0.5, grid.index)
        ax.invert_yaxis()
        tally = listed([f"“{status}” for {n}" for status, n in frame.status.value_counts().items()])
        broken = "; ".join(frame.name[frame.status == "violated"].unique())
        tables = {"statuses": grid.reset_index(), "checks": frame}
        summary = [
            f"Of {len(frame)} checks, the result is {tally}.",
            f"These claims are violated: {broken}." if broken else "No claim is violated.",
        ]
        caption = (
            "Each claim of the paper (a row), checked on each distribution (a column). Green "
            "holds, orange is violated, yellow is inconclusive, and grey does not apply."
        )
        meanings = _CHECKS | dict.fromkeys(grid.columns, "The claim's status on this distribution.")
        return Findings(
            summary, tables, {"checks": Captioned(figure, caption)}, meanings, [_STATUS]
        )


def _distributions(rows: int, d: int) -> Iterator[tuple[str, Distribution, float, float]]:
    strong = [{1.0: 0.7, -1.0: 0.3}]
    yield "population, small", Distribution.product(strong + [{0.4: 0.5, -0.2: 0.5}] * 6), 0.25, 0.1
    # Condition (2) takes thousands of features. Those without noise add no rows.
    weak = [{0.49: 0.5, -0.11: 0.5}] * 4 + [{0.19: 1.0}] * 2400
    yield "population, wide", Distribution.product(strong + weak), 0.39, 23
    for noise in ("normal", "laplace"):
        data = synthetic(rows, 0, 400, mu=0.15, sigma=0.15, distribution=noise)
        yield f"sample, {noise}", Distribution(data.X, data.y), 0.35, 3
    data = synthetic(rows, 0, d)
    yield "sample, the paper's", Distribution(data.X, data.y), 0.02, 0.01


def _correlated(rho: float) -> Dataset:
    """One robust and five non-robust features, each μ ± 0.8, as a whole population.

    With chance ρ one coin gives every feature its sign. So every pair has correlation ρ, while
    each feature's own distribution, and with it the mean shift, stays as it was.
    """
    apart = Distribution.product([{mu + 0.8: 0.5, mu - 0.8: 0.5} for mu in [0.7] + [0.1] * 5])
    together = np.ptp(np.sign(apart.z - apart.mean), axis=1) == 0
    chances = (1 - rho) * apart.p + rho * together / together.sum()
    return Dataset(apart.z * apart.y[:, None], apart.y, sample_weight=chances)


@frozen
class Correlation(Experiment):
    """The mean shift beside the exact equilibrium, as the features grow more correlated."""

    correlations: Sequence[float] = (0, 0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9, 0.95)
    eps: float = 0.2
    lam: float = 0.01
    device: str = "cpu"

    def matches(self) -> Part:
        if max(self.correlations) > 1:
            raise ValueError(f"a correlation is at most 1, not {max(self.correlations)}")
        return {
            "data": _correlated,
            "game": {"eps": self.eps, "lam": self.lam, "intercept": False},
            "grid": {"data.rho": self.correlations},
            "methods": {
                "mean shift": {"adversary": "MeanShift", "defender": "ExactSVM"},
                "exact equilibrium": {"adversary": "Nash", "defender": "Nash"},
            },
        }

    def analyse(self, results: Results) -> Findings:
        rows, cases = [], product(self.correlations, results.plan.scenario.methods)
        for number, (rho, name) in enumerate(cases):
            pair, game = results.result(number).outcome, linear_game(results, number)
            rows.append(
                {"correlation": rho, "pair": name, "gap": game.gap(pair.adversary, pair.defender)}
                | {"worst_case_loss": game.worst_case_loss(pair.defender)}
                | game.evaluate(pair.defender)
            )
        frame = pd.DataFrame(rows)
        figure, axes = panels(1, 3)
        for ax, column in zip(axes[0], ("gap", "worst_case_loss", "nonrobust_weight"), strict=True):
            bands(ax, frame, "correlation", column, "pair")
        gaps = frame.groupby("pair").gap
        summary = (
            f"As the correlation goes from {self.correlations[0]:g} to {self.correlations[-1]:g}, "
            f"the mean shift's certified gap goes from {gaps.first()['mean shift']:.2g} to "
            f"{gaps.last()['mean shift']:.2g}. The exact equilibrium's is at most "
            f"{gaps.max()['exact equilibrium']:.2g}."
        )
        caption = (
            "The gap, the model's loss under the worst attack, and its share of weight on "
            "non-robust features, as the features grow more correlated. Lower is better in each. "
            "Where the two lines part, the mean shift is no longer an equilibrium."
        )
        meanings = {
            "correlation": "The correlation between any two features, within a class.",
            "pair": (
                "The strategies: the paper's attack, which shifts each feature against its mean, "
                "with the best model against it, or else the exact equilibrium."
            ),
        }
        figures = {"correlation": captioned(figure, caption)}
        return Findings([summary], {"gaps": frame}, figures, meanings)


@frozen
class Suggala(Experiment):
    """Theorems 1 and 2 of Suggala et al., on points in a row and on a noisy disc in a grid."""

    weights: Sequence[float] = (0, 0.25, 0.5, 1, 2, 4, 8)
    side: int = 15
    eps: float = 1

    def analyse(self, results: Results) -> Findings:
        side, eps = self.side, self.eps
        grid = np.array(list(product(range(side), repeat=2)))
        inside = np.linalg.norm(grid - (side - 1) / 2, axis=1) < side / 4
        chance = np.where(inside, 0.9, 0.1)
        touching = FiniteDomain(grid, np.ones(len(grid)), chance, eps)
        clear = [len(set(inside[list(ball)])) == 1 for ball in touching.reach]
        domains = {
            "row, no margin": FiniteDomain(range(7), [1] * 7, [0, 0, 0, 1, 0, 0, 0], 1),
            "row, margin": FiniteDomain(range(7), [1, 0, 0, 1, 0, 0, 1], [0, 0, 1, 1, 1, 0, 0], 1),
            "disc, no margin": touching,
            "disc, margin": FiniteDomain(grid, clear, chance, eps),
            "shared neighbour": FiniteDomain(range(3), [1, 0, 1], [0, 0, 1], 1),
        }
        rows = []
        for name, domain in domains.items():
            margin = domain.has_margin
            for risk, weight in product(("R_adv", "G_adv"), self.weights):
                found = domain.minimise(risk, weight)
                rows.append(
                    {"domain": name, "margin": margin, "risk": risk, "weight": weight}
                    | {"minimum": float(found.value), "R": float(found.standard_risk)}
                    | {"excess": float(found.standard_risk - found.bayes_risk)}
                )
        frame = pd.DataFrame(rows)
        figure, axes = panels(1, len(domains), (2.8, 2.8), sharey=True)
        names = {"xlabel": "λ", "ylabel": "R - Bayes risk"}
        for ax, (name, part) in zip(axes[0], frame.groupby("domain", sort=False), strict=True):
            bands(ax, part, "weight", "excess", "risk", title=name, **names)
        table = frame.groupby(["domain", "margin", "risk"], sort=False, as_index=False).excess.max()
        costly = [f"{r.risk} on “{r.domain}”" for r in table.itertuples() if r.excess]
        tables = {"summary": table, "minima": frame}
        where = f"only with {listed(costly, len(costly))}" if costly else "nowhere"
        summary = f"Robustness costs accuracy {where}."
        caption = (
            "How much standard risk the best of all classifiers gives up, when it minimises R plus "
            "λ times an adversarial risk. Each panel is a domain. A line that stays at zero has no "
            "trade-off between robustness and accuracy."
        )
        meanings = {
            "domain": "The finite set of points, with their labels, that is classified.",
            "minimum": "The least value of R plus λ times the risk, over all classifiers.",
            "excess": (
                "The standard risk of that best classifier, less the least possible (the Bayes "
                "risk). The summary has the largest over λ."
            ),
        }
        return Findings([summary], tables, {"trade-off": captioned(figure, caption)}, meanings)
