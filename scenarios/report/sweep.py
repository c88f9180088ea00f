"""What `compare` returns: the results, with their figures, cross-play and findings."""

from collections.abc import Callable
from functools import cached_property
from tempfile import TemporaryDirectory

from attrs import frozen
from matplotlib.figure import Figure

from scenarios.report import figures, glossary, phases, strategies
from scenarios.report.page import Findings
from scenarios.report.results import Results
from scenarios.report.tournament import Tournament
from scenarios.spec.errors import require_known

#: The most data sets that a report describes.
DATA_SETS = 20

Analysis = Callable[[Results], Findings]


@frozen(eq=False, repr=False, slots=False)
class Sweep(Results):
    analysis: Analysis | None = None
    #: A temporary folder, which lasts as long as this object.
    _temporary: TemporaryDirectory[str] | None = None

    @cached_property
    def tournament(self) -> Tournament:
        """The cross-play of the strategies that these runs trained."""
        return Tournament.of(self)

    def summary(self) -> list[str]:
        return super().summary() + phases.sentences(self._paths)

    def plot(self, name: str = "gap") -> Figure:
        """One of the report's curves, such as "gap", "regret", "accuracy" or "by-game.eps"."""
        drawn = figures.curves(self)
        require_known("figure", [name], drawn)
        return drawn[name].content

    @cached_property
    def findings(self) -> Findings:
        """What the report shows. An analysis needs every run, so failures get the usual tables."""
        if self.analysis and not self.failures:
            return self.analysis(self)
        scenario, summary, shown = self.plan.scenario, self.summary(), {"results": self.table}
        meanings = glossary.of_scenario(scenario, self.keys)
        traces, animations = strategies.traces(self)
        drawn = phases.figures(self._paths) | figures.curves(self) | traces
        if scenario.tournament and self.finished:
            cross = self.tournament.findings()
            shown, drawn = shown | cross.tables, cross.figures | drawn
            summary, meanings = summary + cross.summary, cross.meanings | meanings
        data = [f"{about}\nsha256: {key}" for key, about in self.plan.data.items()][:DATA_SETS]
        appendices = {"runs": lambda: [self.runs], "rounds": self.rounds_in_pieces}
        facts = {"Configuration": scenario.to_toml(), "Data": "\n\n".join(data)}
        rest = self.remarks(), animations, appendices, facts, self.plan.side_names
        return Findings(summary, shown, drawn, meanings, *rest)

    @cached_property
    def _paths(self) -> list[phases.Paths]:
        return phases.read(self)
