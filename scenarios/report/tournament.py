"""Cross-play: how each trained strategy fares against opponents that it never met."""

from __future__ import annotations

import itertools
from functools import cached_property

import networkx as nx
import numpy as np
import pandas as pd
from attrs import frozen
from matplotlib.figure import Figure

from gamekit import Equilibrium, graphs, plots
from gamekit.repeated import RoundRobin
from gamekit.storage import describe
from games import MatrixGame
from scenarios.report import cross_play, tables
from scenarios.report.page import Captioned, Findings
from scenarios.report.results import Results
from scenarios.report.summary import listed
from scenarios.spec.errors import ScenarioError
from scenarios.spec.plan import Plan
from scenarios.spec.settings import Labels, sets_game, title

MAX_ENTRIES = 64

_MEANINGS = {
    "match": "The match in which a strategy for each side was trained.",
    "adversary_worst_payoff": "The least that the adversary earns with this match's strategy.",
    "defender_worst_loss": "The most that the defender loses with this match's strategy.",
    "adversary_share": (
        "How often the adversary chooses this match's strategy in an equilibrium of the meta-game, "
        "in which each side chooses among the trained strategies."
    ),
    "defender_share": "How often the defender chooses it in that equilibrium.",
    "adversary trained in": "The match that trained the adversary in this row.",
    "player": "The player, which meets every player once on each side, itself included.",
    "mean_payoff": "What the player earned in a round, on average over all its matches.",
}
_PAIRING = "What the adversary earns against the strategy that the defender trained in this match."
_HEAT_MAP = (
    "What the adversary earns with each trained strategy (a row) when the defender plays each of "
    "its own (a column). The diagonal pairs those that were trained together. A strategy whose "
    "whole column is low gives little away even to opponents that it never met."
)
_GRAPH = (
    "Each box is a trained strategy, and its arrows lead to the other side's best responses to it. "
    "The bold boxes form sets that best responses never leave, such as an equilibrium or a cycle."
)


@frozen(eq=False, repr=False, slots=False)
class Tournament:
    """Each match trains one strategy for each side. The meta-game is the choice among them."""

    sweep: Results
    #: Row i is the adversary trained in match i, and column j the defender trained in match j.
    meta_game: MatrixGame

    @staticmethod
    def check(plan: Plan) -> None:
        if varied := [key for key in plan.scenario.grid if sets_game(key)]:
            raise ScenarioError(f"grid.{varied[0]}: a tournament is played on one game")
        if plan.scenario.openings:
            raise ScenarioError("openings: a tournament takes one strategy from each match")
        if len(plan.settings) > MAX_ENTRIES:
            raise ScenarioError(f"a tournament has at most {MAX_ENTRIES} matches")

    @classmethod
    def of(cls, sweep: Results) -> Tournament:
        """Cross-play within each seed, averaged over seeds. A match that failed is left out."""
        cls.check(plan := sweep.plan)
        failed = {plan.runs[number].setting for number in sweep.failures}
        runs = {(r.setting, r.seed): r for r in plan.runs if r.setting not in failed}
        firsts = [run for run in runs.values() if run.traced]
        if not firsts:
            raise ValueError(f"every match failed:\n{next(iter(sweep.failures.values()))}")
        # A stack is played again for its strategies, so its runs are taken together.
        played = itertools.chain(*sweep.store.by_file(runs.values()))
        results = ((run, sweep.result(run.number)) for run in played if sweep.store.stacked(run))
        outcomes = {run: result.outcome for run, result in results}
        rounds = {run: int(sweep.runs["rounds"][run.number]) for run in runs.values()}
        payoffs = []
        for seed in plan.scenario.seeds:
            chosen = [runs.get((first.setting, seed), first) for first in firsts]
            entries = [
                (run, outcomes.get(run) or sweep.result(run.number).outcome) for run in chosen
            ]
            game, pairs = plan.game(chosen[0]), itertools.product(entries, entries)
            payoffs.append([cross_play.payoffs(game, pair, rounds) for pair in pairs])
        A, B = np.mean(payoffs, axis=0).T.reshape(2, len(firsts), len(firsts))
        names = [_name(sweep.labels(run)) for run in firsts]
        meta_game = MatrixGame(A, B, rows=names, columns=names, title=plan.scenario.name)
        return cls(sweep, meta_game.named(*plan.side_names))

    @property
    def round_robin(self) -> RoundRobin | None:
        """The players' ranking by mean payoff, if each match had one player on both sides."""
        game, runs = self.meta_game, (run for run in self.sweep.plan.runs if run.traced)
        if any(describe(r.sides["adversary"]) != describe(r.sides["defender"]) for r in runs):
            return None
        first, second = (pd.DataFrame(x, game.rows, game.columns) for x in (game.A, game.B))
        return RoundRobin(first, second, game.side_names)

    @property
    def cross_play(self) -> pd.DataFrame:
        """The adversary's payoff in each pairing. The diagonal holds the matches as played."""
        game = self.meta_game
        return pd.DataFrame(game.A, list(game.rows), list(game.columns))

    @cached_property
    def equilibrium(self) -> Equilibrium:
        """An equilibrium of the meta-game. A general-sum one may have others."""
        return self.meta_game.solve()

    @cached_property
    def graph(self) -> nx.DiGraph:
        """The response graph of the meta-game."""
        return graphs.response_graph(self.meta_game)

    @property
    def table(self) -> pd.DataFrame:
        """For each match, its strategies' worst cases and their shares in the equilibrium."""
        game = self.meta_game
        return pd.DataFrame(
            {
                "match": game.rows,
                "adversary_worst_payoff": game.A.min(axis=1),
                "defender_worst_loss": -game.B.min(axis=0),
                "adversary_share": self.equilibrium.adversary,
                "defender_share": self.equilibrium.defender,
            }
        )

    def plot(self) -> Figure:
        """The heat map of cross-play."""
        side = 4 + 0.3 * len(self.cross_play)
        figure, ((ax,),) = plots.panels(size=(side + 2, side))
        names = self.meta_game.side_names
        axes = [f"{name} trained in" for name in names]
        plots.heat_map(ax, self.cross_play, names.heading("utility"), axes)
        return figure

    def findings(self) -> Findings:
        graph, ((ax,),) = plots.panels(size=(10, 7))
        graphs.draw(self.graph, ax)
        crossed = self.cross_play.rename_axis("adversary trained in").reset_index()
        summary, names = [self._safest(), self._remark()], self.meta_game.side_names
        shown = {"meta-game": self.table, "cross-play": crossed}
        if ranking := self.round_robin:
            shown = {"round-robin": ranking.table.reset_index()} | shown
        return Findings(
            self._ranked() + summary,
            shown,
            {
                "cross-play": Captioned(self.plot(), names.prose(_HEAT_MAP)),
                "response-graph": Captioned(graph, _GRAPH),
            },
            dict.fromkeys(self.meta_game.columns, _PAIRING) | _MEANINGS,
            side_names=names,
        )

    def __repr__(self) -> str:
        return tables.as_text(
            self.table, [self._remark(), *self._ranked()], side_names=self.meta_game.side_names
        )

    def _repr_html_(self) -> str:
        return tables.as_html(
            self.table, [self._remark(), *self._ranked()], self.meta_game.side_names
        )

    def _ranked(self) -> list[str]:
        if (ranking := self.round_robin) is None:
            return []
        means = [f"{mean:.3g} for “{name}”" for name, mean in ranking.table.mean_payoff.items()]
        return [tables.printable(f"In the round robin, the mean payoff is {listed(means)}.")]

    def _safest(self) -> str:
        losses = self.table.set_index("match").defender_worst_loss
        return tables.printable(
            self.meta_game.side_names.prose("In cross-play, the defender's worst loss runs from ")
            + f"{losses.min():.3g}, for the strategy "
            f"trained in “{losses.idxmin()}”, to {losses.max():.3g}."
        )

    def _remark(self) -> str:
        if not self.meta_game.zero_sum:
            return (
                "The meta-game is general-sum. The shares are one of its equilibria "
                f"(gap {self.equilibrium.gap:.1e}), and there may be others."
            )
        return f"Value of the meta-game: {self.equilibrium.value:#.7g}"


def _name(labels: Labels) -> str:
    if {"adversary", "defender"} <= labels.keys():
        pair = f"{labels.pop('adversary')} v {labels.pop('defender')}"
        return title({"adversary": pair, **{k: v for k, v in labels.items() if k != "method"}})
    return title(labels)
