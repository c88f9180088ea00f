"""A scenario's runs, with every part built and checked before any is played."""

from __future__ import annotations

import json
from pathlib import Path
from typing import Any

from attrs import evolve, frozen

from gamekit import Dynamics, Game, Role, validate
from gamekit.match import MAX_ROUNDS
from gamekit.player import seat
from gamekit.runner import require_gap
from gamekit.storage import describe, fingerprint, versions
from games.datasets import Dataset
from scenarios.spec.builder import Recipe, Workshop
from scenarios.spec.errors import ScenarioError, at
from scenarios.spec.hardware import require_device
from scenarios.spec.scenario import SIDES, Part, Scenario, or_none
from scenarios.spec.settings import Setting, unfold


@frozen(eq=False)
class Run:
    """One setting under one seed: all that a worker needs, except the data."""

    number: int
    #: The index of its setting.
    setting: int
    #: The hash of its data.
    source: str
    game: Recipe
    #: The adversary, the defender and the dynamics.
    sides: dict[str, Any]
    seed: int
    rounds: int
    measure_every: int
    stop_at_gap: float | None
    #: Whether its strategies are kept for figures, as they are for a setting's first seed.
    traced: bool
    #: What its file records beside the match.
    notes: dict[str, Any]


class Plan:
    """It holds one data set and one game at a time, and builds others again when asked."""

    def __init__(
        self, scenario: Scenario, data_folder: Path | None = None, device: str | None = None
    ) -> None:
        self.scenario = scenario
        self.settings = unfold(scenario)
        self.runs: list[Run] = []
        #: What each data set says of itself, by its hash.
        self.data: dict[str, str] = {}
        self._shop = Workshop(scenario.folder, data_folder, device)
        self._specs: dict[str, tuple[Part, Part]] = {}
        self._source: tuple[str, Any] = ("", None)
        self._game: tuple[str, Any] = ("", None)
        sides = [self._sides(setting) for setting in self.settings]
        wanted = [(i, seed) for i, setting in enumerate(self.settings) for seed in setting.seeds]
        parts = [self._parts(self.settings[i], seed) for i, seed in wanted]
        keys = [
            (_key([data, game.get("name"), game.get("file")]), _key(game)) for data, game in parts
        ]
        seeded = " (to which `resample` adds a seed)" if scenario.resample else ""
        built: tuple[Any, ...] = (None, None)
        for number in sorted(range(len(wanted)), key=keys.__getitem__):
            (index, seed), (data, game) = wanted[number], parts[number]
            places = self.settings[index].places
            if keys[number][0] != built[0]:
                with at(places["data" if data else "game"] + seeded):
                    source = self._load(data, game)
            with at(places["game"] + ("" if data else seeded)):
                if keys[number] != built:
                    recipe = self._shop.recipe(game, self._source[1], source)
            built = keys[number]
            self.runs.append(self._run(number, index, seed, source, recipe, sides[index]))
        self.runs.sort(key=lambda run: run.number)
        self.reads_files = self._shop.reads_files
        #: A hash of all that decides the numbers, and of nothing that only changes their display.
        self.work = fingerprint(
            [
                [versions()["gamekit"], scenario.threads, sorted(self._shop.code.values())],
                [fingerprint([run.game.key, run.sides, run.seed, run.notes]) for run in self.runs],
            ]
        )

    def source(self, run: Run) -> Any:
        """The data of a run."""
        if self._source[0] != run.source and self._load(*self._specs[run.source]) != run.source:
            raise ScenarioError("data: it is different each time that it is made or read")
        return self._source[1]

    def game(self, run: Run) -> Game:
        if self._game[0] != run.game.key:
            self.release()
            self._game = run.game.key, run.game.make(self.source(run))
        return self._game[1]

    def release(self) -> None:
        """Free the game, which is as large as the data."""
        self._game = "", None

    def _load(self, data: Part, game: Part) -> str:
        self._source = "", None
        source = self._shop.source(data, game)
        # Where the rows came from does not matter, so the same file may be reached by any path.
        key = fingerprint(
            evolve(source, name="", notes=()) if isinstance(source, Dataset) else source
        )
        self._source, self._specs[key] = (key, source), (data, game)
        if source is not None:
            self.data[key] = repr(source) if isinstance(source, Game) else source.describe()
        return key

    def _sides(self, setting: Setting) -> dict[str, Any]:
        sides = {}
        for side in SIDES:
            with at(setting.places[side]):
                sides[side] = self._shop.side(side, setting.keys[side])
                if side == "dynamics" and not isinstance(sides[side], Dynamics):
                    raise ValueError(f"{sides[side]!r} is not a Dynamics")
        for key in ("rounds", "measure_every"):
            with at(setting.places[key]):
                validate.count(key, setting.keys[key])
                if setting.keys[key] > MAX_ROUNDS:
                    raise ValueError(f"the limit is {MAX_ROUNDS:,}")
        with at(setting.places["stop_at_gap"]):
            if (gap := or_none(setting.keys["stop_at_gap"])) is not None:
                validate.non_negative("stop_at_gap", gap)
        return sides

    def _parts(self, setting: Setting, seed: int) -> tuple[Part, Part]:
        data, game = setting.keys["data"], setting.keys["game"]
        if not self.scenario.resample:
            return data, game
        return (data | {"seed": seed}, game) if data else (data, game | {"seed": seed})

    def _run(
        self, number: int, index: int, seed: int, source: str, recipe: Recipe, sides: dict[str, Any]
    ) -> Run:
        setting = self.settings[index]
        limits = {
            key: or_none(setting.keys[key]) for key in ("rounds", "measure_every", "stop_at_gap")
        }
        notes = describe(
            {"labels": setting.labels, "data": source, "game": recipe.options, **limits}
        )
        first = seed == setting.seeds[0]
        run = Run(number, index, source, recipe, sides, seed, traced=first, notes=notes, **limits)
        with at(setting.places["game"]):
            game = self.game(run)
            if not isinstance(game, Game):
                raise ValueError(f"{game!r:.80} is not a Game")
            require_device(getattr(game, "device", None), recipe.device)
        if run.stop_at_gap is not None:
            with at(setting.places["stop_at_gap"]):
                require_gap(game, "stop_at_gap", run.stop_at_gap)
        if setting.solved and not game.offers(Role.DEFENDER, "solve"):
            raise ScenarioError("equilibrium: this game has no exact solver, so set it to false")
        for role in Role:
            with at(setting.places[str(role)]):
                seat(game, sides[str(role)], role)
        with at(setting.places["dynamics"]):
            sides["dynamics"].check(game)
        return run


def _key(spec: Any) -> str:
    """Equal for equal parts. An object stands for itself, so that no data is read."""
    return json.dumps(spec, sort_keys=True, default=id)
