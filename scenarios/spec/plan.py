"""A scenario's runs, with every part built and checked before any is played."""

import copy
import json
import warnings
from collections.abc import Hashable
from pathlib import Path
from typing import TypedDict

from attrs import evolve, frozen

from gamekit import ADVERSARY, Dynamics, Game, Player, Role
from gamekit.base import validate
from gamekit.base.sides import UNNAMED, SideNames
from gamekit.batch.abilities import Stackable
from gamekit.batch.stack import Run as Match
from gamekit.match import MAX_ROUNDS
from gamekit.player import seat
from gamekit.runner import require_gap
from gamekit.storage import describe, fingerprint
from gamekit.storage.identity import Json
from games.compute.devices import choose_device
from games.datasets import Dataset
from scenarios.spec import openings
from scenarios.spec.builder import Builder, GameSpec, Source
from scenarios.spec.errors import ScenarioError, at
from scenarios.spec.grouping import Group, Grouping
from scenarios.spec.identity import Code, identity, user_code, version
from scenarios.spec.scenario import SIDES, Part, Scenario, or_none
from scenarios.spec.settings import Setting, require_size, unfold

LIMITS = "rounds", "measure_every", "stop_at_gap"


class Sides(TypedDict):
    adversary: Player
    defender: Player
    dynamics: Dynamics


@frozen(eq=False)
class Run:
    """One setting under one seed: all that a worker needs, except the data."""

    number: int
    #: The index of its setting.
    setting: int
    #: The hash of its data.
    source: str
    game: GameSpec
    sides: Sides
    seed: int
    #: The number of its place in the scenario's grid of `openings`, if there is one.
    opening: int | None
    record: bool
    rounds: int
    measure_every: int
    stop_at_gap: float | None
    #: Whether its strategies are kept for figures, as they are for a setting's first run.
    traced: bool
    #: A hash of the values that decide its numbers.
    key: str
    #: A hash of the user's code in it. None if all its parts are built in.
    code: str | None
    #: What its file records beside the match.
    notes: Json
    #: None if it can only be played alone.
    group: Group | None = None

    def fresh_sides(self) -> Sides:
        """Copies, as in another process, so that no run can reach the next."""
        try:
            return copy.deepcopy(self.sides)
        except (TypeError, RuntimeError):  # A player may hold an open file, for example.
            return self.sides


class Plan:
    """It holds one data set and one game at a time, and builds others again when asked."""

    def __init__(
        self, scenario: Scenario, data_folder: Path | None = None, device: str | None = None
    ) -> None:
        self.scenario, self.data_folder = scenario, data_folder
        self.settings = unfold(scenario)
        #: Whether each seed draws its own data or game.
        self.resampled = any(setting.drawn for setting in self.settings)
        self.runs: list[Run] = []
        #: What each data set says of itself, by its hash.
        self.data: dict[str, str] = {}
        #: What the report calls the sides: what all the games call them, if they agree.
        self.side_names = UNNAMED
        self._named: set[SideNames] = set()
        self._builder = Builder(scenario.folder, data_folder, device)
        self._specs: dict[str, tuple[Part, Part]] = {}
        self._source: tuple[str, Source] = "", None
        #: The game that was last made, by its key. After planning, only one that serves every run.
        self.games: dict[str, Game] = {}
        self._game: Game | None = None  # The same, with the scenario's names for its sides.
        self._grouping = Grouping(scenario.record)
        self._add_runs()
        # A user's code may keep state, so its runs get a game that no check has used.
        if any(run.code or run.game.key not in self.games for run in self.runs):
            self.release()
        if len(self._named) == 1:
            (self.side_names,) = self._named
        if not self.runs:
            _require_device(None, device)
        if data_folder is not None and not self._builder.reads_files:
            warnings.warn(f"{data_folder} is not used: no data files are read", stacklevel=3)
        options = identity(scenario.options) or {}
        chosen = {name: options[name] for name in options.keys() - {"class", "data", "device"}}
        #: A hash of all that decides the numbers, and of nothing that only changes their display.
        self.work = fingerprint([[run.key for run in self.runs] or scenario.name, chosen])

    def source(self, run: Run) -> Source:
        """The data of a run."""
        if self._source[0] != run.source and self._load(*self._specs[run.source]) != run.source:
            raise ScenarioError("data: it is different each time that it is made or read")
        return self._source[1]

    def game(self, run: Run) -> Game:
        if self._game is None or run.game.key not in self.games:
            self.release()
            game, names = run.game.make(self.source(run)), self.scenario.side_names
            named = game.named(*names) if names and isinstance(game, Game) else game
            self.games, self._game = {run.game.key: game}, named
        return self._game

    def release(self) -> None:
        """Free the game, which is as large as the data."""
        self.games, self._game = {}, None

    def _add_runs(self) -> None:
        """In the order of their data and games, so that each is built once."""
        sides = [self._sides(setting) for setting in self.settings]
        described = [(fingerprint(identity(three)), user_code(three)) for three in sides]
        wanted = [(i, seed) for i, setting in enumerate(self.settings) for seed in setting.seeds]
        parts = [self._parts(self.settings[i], seed) for i, seed in wanted]
        keys = [(_key([d, game.get("name"), game.get("file")]), _key(game)) for d, game in parts]
        seeded = " (to which `resample` adds a seed)" if self.scenario.resample else ""
        recorded = ["record"] * self.scenario.record
        built, versions = ("", ""), dict[frozenset[Code], str]()
        found: dict[int, tuple[list[Run], Group | None]] = {}
        groups: dict[Hashable, Group | None] = {}
        labels, total = [describe(setting.labels) for setting in self.settings], 0
        all_limits = [describe({n: or_none(s.keys[n]) for n in LIMITS}) for s in self.settings]
        for number in sorted(range(len(wanted)), key=keys.__getitem__):
            (index, seed), (data, game) = wanted[number], parts[number]
            setting, (sides_key, sides_code) = self.settings[index], described[index]
            if keys[number][0] != built[0]:
                with at(setting.places["data" if data else "game"] + seeded):
                    source = self._load(data, game)
                    data_code = user_code([self._source[1], self._builder.data_maker])
            if keys[number] != built:
                with at(setting.places["game"] + ("" if data else seeded)):
                    spec = self._builder.game(game, self._source[1], source)
                    game_code, options = data_code | user_code(spec), describe(spec.options)
            built, code = keys[number], frozenset(game_code | sides_code)
            if code and code not in versions:
                versions[code] = version(code)
            limits = all_limits[index]
            run = Run(
                *(number, index, source, spec, sides[index], seed, None, self.scenario.record),
                **limits,
                traced=seed == setting.seeds[0],
                key=fingerprint([spec.key, sides_key, seed, limits, *recorded]),
                code=versions.get(code),
                notes={"labels": labels[index], "data": source, "game": options, **limits},
            )
            with at(setting.places["game"]):
                built_game = self.game(run)
                stackable = isinstance(built_game, Game) and built_game.offers(ADVERSARY, Stackable)
                shape = built_game.batch_key() if stackable else None
            # Games that fit one stack take the same players, so only the first is checked.
            alike = (index, source, code, number if shape is None else shape)
            if alike not in groups:
                self._check(run, setting)
            self._named.add(built_game.side_names)
            runs = self._from_openings(run, setting)
            if alike not in groups:
                groups[alike] = None if setting.solved else self._group(runs[0])
            require_size(total := total + len(runs))
            found[number] = runs, groups[alike]
        for runs, group in map(found.__getitem__, sorted(found)):
            for run in runs:
                self.runs.append(evolve(run, number=len(self.runs), group=group))

    def _group(self, run: Run) -> Group | None:
        sides, alike = run.sides, (run.source, run.code)
        match = Match(self.game(run), sides["adversary"], sides["defender"], sides["dynamics"], 0)
        group = self._grouping.of(match, self.source(run), run.rounds, run.measure_every, alike)
        # A stack cannot stop one of its runs. Users' code may not be fit to take turns.
        unfit = group and (run.stop_at_gap is not None if group.stacked else run.code)
        return None if unfit else group

    def _from_openings(self, run: Run, setting: Setting) -> list[Run]:
        if self.scenario.openings is None or setting.solved:
            return [run]
        with at("openings"):
            pairs = openings.grid(self.game(run), self.scenario.openings)
            for side in SIDES[:2]:
                if "opening" in setting.keys[side]:
                    raise ValueError(f"{setting.places[side]} sets an opening too")
        runs = []
        for number, pair in enumerate(pairs):
            sides = run.sides.copy()
            for side, opening in zip(("adversary", "defender"), pair, strict=True):
                with at(f"{setting.places[side]} (to which `openings` adds an opening)"):
                    spec = setting.keys[side] | {"opening": opening}
                    sides[side] = self._builder.side(side, spec)  # type: ignore[literal-required]
            key, traced = fingerprint([run.key, pair]), run.traced and not number
            runs.append(evolve(run, sides=sides, opening=number, key=key, traced=traced))
        return runs

    def _load(self, data: Part, game: Part) -> str:
        self._source = "", None
        source = self._builder.source(data, game)
        # Where the rows came from does not matter, so the same file may be reached by any path.
        rows = evolve(source, name="", notes=()) if isinstance(source, Dataset) else source
        key = fingerprint(identity(rows))
        self._source, self._specs[key] = (key, source), (data, game)
        if source is not None:
            self.data[key] = repr(source) if isinstance(source, Game) else source.describe()
        return key

    def _sides(self, setting: Setting) -> Sides:
        sides = []
        for side in SIDES:
            with at(setting.places[side]):
                sides.append(self._builder.side(side, setting.keys[side]))
        for key in ("rounds", "measure_every"):
            with at(setting.places[key]):
                validate.count(key, setting.keys[key])
                if setting.keys[key] > MAX_ROUNDS:
                    raise ValueError(f"the limit is {MAX_ROUNDS:,}")
        return Sides(adversary=sides[0], defender=sides[1], dynamics=sides[2])

    def _parts(self, setting: Setting, seed: int) -> tuple[Part, Part]:
        parts = setting.keys | {key: setting.keys[key] | {"seed": seed} for key in setting.drawn}
        return parts["data"], parts["game"]

    def _check(self, run: Run, setting: Setting) -> None:
        with at(setting.places["game"]):
            game = self.game(run)
            if not isinstance(game, Game):
                raise ValueError(f"{game!r:.80} is not a Game")
            _require_device(getattr(game, "device", None), run.game.device)
        if run.stop_at_gap is not None:
            with at(setting.places["stop_at_gap"]):
                require_gap(game, "stop_at_gap", run.stop_at_gap)
        if setting.solved and not game.offers(Role.DEFENDER, "solve"):
            raise ScenarioError("equilibrium: this game has no exact solver, so set it to false")
        for role, player in zip(Role, (run.sides["adversary"], run.sides["defender"]), strict=True):
            with at(setting.places[str(role)]):
                seat(game, player, role)
        with at(setting.places["dynamics"]):
            if not isinstance(dynamics := run.sides["dynamics"], Dynamics):
                raise ValueError(f"{dynamics!r} is not a Dynamics")
            dynamics.check(game)


def _key(spec: object) -> str:
    """Equal for equal parts. An object stands for itself, so that no data is read."""
    return json.dumps(spec, sort_keys=True, default=id)


def _require_device(used: object, asked: str | None) -> None:
    """Check that work is where it was asked to be. `used` is None for work that has no device."""
    if asked is None or asked == "auto" or str(used) == asked:
        return
    wanted = choose_device(asked)
    if used is None and wanted.type != "cpu":
        warnings.warn(f"{asked} is not used: this work always runs on the CPU", stacklevel=1)
    elif used is not None and choose_device(str(used)) != wanted:
        raise ValueError(f"it is built on {used}, and cannot move: build it with device={asked!r}")
