"""An experiment: options, the scenario that they give, and an analysis of its runs."""

import math
from abc import ABC, abstractmethod
from collections.abc import Mapping
from pkgutil import resolve_name
from typing import Any

import attrs
import torch

from gamekit import ADVERSARY, DEFENDER, Dynamics, Profile
from gamekit.measure.ledger import Ledger
from scenarios.builtin import EXPERIMENTS
from scenarios.papers.common import MEANINGS
from scenarios.report.page import Findings
from scenarios.report.results import Results
from scenarios.spec.errors import at
from scenarios.spec.options import read_options
from scenarios.spec.scenario import Part, Scenario, to_toml


@attrs.frozen
class Unjudged(Dynamics):
    """Alternating play whose gap is not measured, since a gap costs more than a round."""

    def judge(self, ledger: Ledger) -> Profile:
        return Profile(ledger.histories[ADVERSARY].last, ledger.histories[DEFENDER].last, math.nan)


@attrs.frozen
class Experiment(ABC):
    """The fields of a subclass are its options."""

    @staticmethod
    def read(name: str, changes: Mapping[str, Any]) -> "Experiment":
        with at(name):
            return read_options(resolve_name(f"{__package__}.{EXPERIMENTS[name][0]}"), changes)

    @property
    def name(self) -> str:
        kind = type(self).__name__
        return next(name for name, (place, _) in EXPERIMENTS.items() if place.endswith(f":{kind}"))

    def matches(self) -> Part:
        """Its scenario's keys, if it plays any match. `rounds`, `seeds` and `device` are added."""
        return {}

    @abstractmethod
    def analyse(self, results: Results) -> Findings: ...

    def scenario(self, alone: bool = True) -> Scenario:
        """alone: whether runs are played one at a time, and so each may use every core."""
        options = attrs.asdict(self)
        with at(self.name):
            scenario = Scenario(
                name=self.name,
                description=EXPERIMENTS[self.name][1],
                rounds=options.get("rounds", 1),
                seeds=options.get("seeds", 1),
                threads=torch.get_num_threads() if alone else 1,
                dynamics=Unjudged,
                options=self,
                **self.matches(),
            )
        return scenario.override({"game.device": options["device"]}) if scenario.game else scenario

    def findings(self, results: Results) -> Findings:
        with at(self.name):
            found = self.analyse(results)
        facts = {"Configuration": self.to_toml()}
        return attrs.evolve(found, meanings=MEANINGS | found.meanings, facts=facts)

    def to_toml(self) -> str:
        return f"# The options of this experiment, for --set.\n{to_toml(attrs.asdict(self))}"
