"""What to play, as an object that a TOML file mirrors key for key."""

from __future__ import annotations

import inspect
import re
import tomllib
from collections.abc import Iterator, Mapping
from pathlib import Path, PurePath
from typing import Any

import attrs
import numpy as np
import tomli_w
from attrs import field, frozen

from gamekit import Decay, Dynamics, Player, plugins, storage
from gamekit.base.names import unknown
from gamekit.base.origin import is_ours
from gamekit.base.sides import SideNames
from gamekit.base.validate import count, flag, non_negative, rule
from games.matrix import MatrixGame, foreign
from scenarios.builtin import EXPERIMENTS, FILES
from scenarios.spec.errors import ScenarioError, at, require_known

#: Data, a game, a player or a dynamics: its "name", and its options.
Part = dict[str, Any]

SIDES = ("adversary", "defender", "dynamics")
#: The keys that hold a player or a dynamics. A "player" takes each side that has no name.
ACTORS = ("player", *SIDES)
PARTS = ("data", "game", *ACTORS)
#: What a method may set. The grid may also vary the data and the game.
METHOD_KEYS = (*ACTORS, "rounds", "measure_every", "stop_at_gap")
MAX_RUNS = 100_000
MAX_FILE_BYTES = 2**24
_DOTTED = ". An option goes under its part, as in game.eps"


def part(value: Any) -> Part:
    """The one form of a part, however it was written."""
    if value is None:
        return {}
    if isinstance(value, Mapping):
        return {key: v if key == "name" else _option(v) for key, v in value.items()}
    kind: Any = type(value)
    if inspect.isclass(value) and is_ours(value):
        return {"name": value.__name__}
    if not (isinstance(value, Player | Dynamics) and attrs.has(kind)):
        return {"name": value}
    chosen = {
        f.alias: getattr(value, f.name)
        for f in attrs.fields(kind)
        if f.init and storage.describe(getattr(value, f.name)) != storage.describe(f.default)
    }
    return part(kind) | part(chosen)


def _source(value: Any) -> Part:
    """Data or a game, which may also be the path of a file."""
    options = dict(value) if isinstance(value, Mapping) else {"A": value}
    if foreign.package(options.get("A")):  # It may hide its payoffs, which must make the hash.
        return part(MatrixGame(**{key: v for key, v in options.items() if key != "name"}))
    if isinstance(value, str) and re.search(r"[./]", value) and not re.search(r":|\.py$", value):
        return {"file": value}
    return {"file": str(value)} if isinstance(value, PurePath) else part(value)


def _option(value: Any) -> Any:
    if type(value) is Decay:
        return {"name": "Decay", **attrs.asdict(value)}
    if isinstance(value, Player | Mapping):
        return part(value)
    return value.item() if isinstance(value, np.generic) else value


def _side(value: Any) -> Any:
    return [part(one) for one in value] if isinstance(value, list | tuple) else part(value)


def _table(place: str, value: Any) -> dict[str, Any]:
    if not isinstance(value, Mapping) or not all(isinstance(key, str) for key in value):
        raise ScenarioError(f"{place} must be a table with names as keys, not {value!r}")
    return dict(value)


def _methods(methods: Any) -> dict[str, dict[str, Any]]:
    found = {}
    for name, given in _table("methods", methods).items():
        method = _table(f"methods.{name}", given)
        with at(f"methods.{name}"):
            require_known("key", method, METHOD_KEYS)
        found[name] = {key: part(v) if key in ACTORS else v for key, v in method.items()}
    return found


def _grid(grid: Any) -> dict[str, list[Any]]:
    found = {}
    for key, values in _leaves(_table("grid", grid)):
        if not isinstance(values, list | tuple | range | np.ndarray) or not len(values):
            raise ScenarioError(f"grid.{key} must be a list of values, not {values!r}")
        if len(values) > MAX_RUNS:
            raise ScenarioError(f"grid.{key} has more values than the limit of {MAX_RUNS:,} runs")
        with at("grid"):
            require_known(
                "key", key.split(".")[:1], ("data", "game", "methods", *METHOD_KEYS), _DOTTED
            )
        leaf = key.rpartition(".")[2]
        convert = part if leaf in ACTORS else _source if leaf in PARTS else _option
        found[key] = [convert(value) for value in values]
    return found


def _leaves(table: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    """TOML reads an unquoted `game.eps` as a table within a table."""
    for key, value in table.items():
        if isinstance(value, Mapping):
            yield from _leaves(value, f"{prefix}{key}.")
        else:
            yield prefix + key, value


def _paired(paired: Any) -> list[list[str]]:
    """One list of keys stands for a list of one such list."""
    flat = isinstance(paired, list | tuple) and all(isinstance(key, str) for key in paired)
    groups = [paired] * bool(paired) if flat else paired
    if not isinstance(groups, list | tuple) or not all(
        isinstance(keys, list | tuple) and len(keys) > 1 for keys in groups
    ):
        raise ScenarioError(
            f'paired must list two or more keys of the grid, as in ["game.eps", "defender.lr"], '
            f"not {paired!r}"
        )
    return [list(keys) for keys in groups]


def _seeds(seeds: Any) -> tuple[int, ...]:
    if not isinstance(seeds, list | tuple | range | np.ndarray):
        count("seeds", seeds)
        seeds = range(min(seeds, MAX_RUNS + 1))
    if not 0 < len(seeds) <= MAX_RUNS:
        raise ScenarioError(f"seeds must number from 1 to the limit of {MAX_RUNS:,} runs")
    for seed in seeds:
        count("a seed", seed, 0)
    if len(set(seeds)) < len(seeds):
        raise ScenarioError("seeds holds a seed twice, which would narrow the intervals falsely")
    return tuple(map(int, seeds))


def _columns(columns: Any) -> dict[str, dict[str, Any]]:
    for name, column in _table("columns", columns).items():
        with at(f"columns.{name}"):
            require_known("key", _table("it", column), ("metric", "at", "last"))
            if not isinstance(column.get("metric"), str) or len(column) != 2:
                raise ValueError("give a `metric`, and either `at` a round or its `last` rounds")
            count("the round", column.get("at", column.get("last")))
    return dict(columns)


def or_none(value: Any) -> Any:
    """TOML has no None, so it is written "none"."""
    return None if isinstance(value, str) and value.lower() == "none" else value


def _side_names(names: Any) -> SideNames | None:
    with at("side_names"):
        return None if or_none(names) is None else SideNames.of(names)


def _text(name: str, value: Any) -> None:
    if not isinstance(value, str):
        raise ScenarioError(f"{name} must be text, not {value!r}")


_gap = rule(non_negative, optional=True)


@frozen(kw_only=True)
class Scenario:
    """Matches to compare: each method, at each point of the grid, under each seed.

    A part (data, game, adversary, defender or dynamics) is a name, a table of a "name" and its
    options, a class or function, or the object itself. Data or a game may be a file's path.
    A list of players or dynamics is a grid.
    """

    name: str = field(default="scenario", validator=rule(_text))
    description: str = field(default="", validator=rule(_text))
    rounds: int = field(default=50, validator=rule(count))
    #: A count, or the seeds themselves.
    seeds: tuple[int, ...] = field(default=1, converter=_seeds)
    #: Whether each seed also draws the data or, without data, the game.
    resample: bool = field(default=False, validator=rule(flag))
    #: Play each seed from a grid of openings, with this many along each edge.
    openings: int | None = field(
        default=None, converter=or_none, validator=rule(count, optional=True)
    )
    #: Whether to keep the strategies of each measured round.
    record: bool = field(default=False, validator=rule(flag))
    measure_every: int = field(default=1, validator=rule(count))
    stop_at_gap: float | None = field(default=None, converter=or_none, validator=_gap)
    #: The gap to which rounds and seconds are counted. By default, that of the verdict.
    target_gap: float | None = field(default=None, converter=or_none, validator=_gap)
    #: Whether to add each game's exact equilibrium as a method.
    equilibrium: bool = field(default=False, validator=rule(flag))
    #: Whether to play the trained strategies against each other.
    tournament: bool = field(default=False, validator=rule(flag))
    #: Threads in each run. Rounding depends on it, so it is not left to the machine.
    threads: int = field(default=1, validator=rule(count))
    data: Part = field(default=None, converter=_source)
    game: Part = field(default=None, converter=_source)
    #: What tables and figures call the adversary and the defender. By default the game says.
    side_names: SideNames | None = field(default=None, converter=_side_names)
    #: For self-play: it takes each side that has no name of its own.
    player: Any = field(default=None, converter=_side)
    adversary: Any = field(default=None, converter=_side)
    defender: Any = field(default=None, converter=_side)
    dynamics: Any = field(default="AlternatingBestResponse", converter=_side)
    #: By name, what each method plays in place of the values above.
    methods: dict[str, dict[str, Any]] = field(factory=dict, converter=_methods)
    #: Values for dotted keys, such as "game.eps". Every combination is played.
    grid: dict[str, list[Any]] = field(factory=dict, converter=_grid)
    #: Keys of the grid that advance together, instead of being combined.
    paired: list[list[str]] = field(factory=list, converter=_paired)
    #: Further columns of the table: a metric `at` a round, or its mean over the `last` rounds.
    columns: dict[str, dict[str, Any]] = field(factory=dict, converter=_columns)
    #: Where relative paths are looked for first. It is no key: a file's own folder is used.
    folder: Path = field(default=Path(), converter=Path, eq=False, repr=False)
    #: The options of the experiment that it was made for. It is no key either.
    options: attrs.AttrsInstance | None = field(default=None, repr=False)

    def __attrs_post_init__(self) -> None:
        listed = {side: many for side in ACTORS if isinstance(many := getattr(self, side), list)}
        if twice := set(listed) & set(self.grid):
            raise ScenarioError(f"{twice.pop()} is a list, and is in the grid as well")
        object.__setattr__(self, "grid", _grid(listed) | self.grid)
        for side in listed:
            object.__setattr__(self, side, part(_DEFAULTS[side]))

    @classmethod
    def read(cls, name: str | Path) -> Scenario:
        """A built-in scenario, a TOML file, or "file.py:name" for a Scenario made in Python."""
        _, colon, attribute = str(name).rpartition(":")
        if colon and attribute.isidentifier() and not Path(name).is_file():
            with at(name):
                found = plugins.look_up(str(name), cls, None, ".")
                found = found() if inspect.isfunction(found) else found
                if not isinstance(found, cls):
                    raise ValueError(f"it is a {type(found).__name__}, not a Scenario")
            named = found.name != _DEFAULTS["name"]
            return found if named else attrs.evolve(found, name=attribute)
        path = _locate(name)
        with at(name):
            if path.stat().st_size > MAX_FILE_BYTES:
                raise ValueError(f"a scenario file is at most {MAX_FILE_BYTES:,} bytes")
            keys = tomllib.loads(path.read_text(encoding="utf-8-sig"))
            require_known("key", keys, _DEFAULTS, _DOTTED)
            return cls(**{"name": path.stem, **keys}, folder=path.parent)

    def to_dict(self) -> dict[str, Any]:
        return {key: getattr(self, key) for key in _DEFAULTS}

    def to_toml(self) -> str:
        """The scenario as a file. An object that has no name appears as its description."""
        keys = {key: v for key, v in self.to_dict().items() if v not in (None, {}, [], "")}
        if not self.record:
            del keys["record"]
        if self.seeds == tuple(range(len(self.seeds))):
            keys["seeds"] = len(self.seeds)
        return to_toml(keys)

    def override(self, changes: Mapping[str, Any]) -> Scenario:
        """The scenario with new values for dotted keys, such as {"defender.lr": 0.1}.

        A value reaches the methods and the grid too, so that nothing quietly outranks it.
        """
        scenario = self
        for key, value in changes.items():
            with at(key):
                scenario = attrs.evolve(scenario, **_overridden(scenario, key, value))
        return scenario


_DEFAULTS = {f.name: f.default for f in attrs.fields(Scenario) if f.repr}


def _locate(name: str | Path) -> Path:
    """The file of a built-in scenario, or the path that was given."""
    if name in EXPERIMENTS:
        raise ValueError(f"{name} is an experiment in Python, with no file: use `gamekit run`")
    path = FILES[str(name)] if name in FILES else Path(name)
    if not path.is_file():
        beside = [str(other) for other in path.parent.glob("*.toml")]
        if path.suffix and not beside:
            raise ScenarioError(f"there is no file {path}")
        known = beside if path.suffix else [*FILES, *EXPERIMENTS, *beside]
        raise ScenarioError(unknown("scenario", str(name), known))
    if path.suffix == ".py":
        raise ScenarioError(f"say which Scenario in {path} to play, as in {path}:NAME")
    if path.suffix.lower() in (".csv", ".tsv", ".npz", ".parquet"):
        raise ScenarioError(
            f"{path} is data, not a scenario: try `gamekit solve {path} --eps 0.1`, "
            f"or `gamekit run tournament --set data={path}`"
        )
    return path


def _overridden(scenario: Scenario, key: str, value: Any) -> dict[str, Any]:
    keys, (head, _, rest) = scenario.to_dict(), key.partition(".")
    require_known("key", [head], keys, _DOTTED)
    if head == "grid":
        return keys | {"grid": scenario.grid | {rest: value} if rest else value}
    if head == "methods" and "." in rest:
        require_known("method", rest.split(".")[:1], scenario.methods)
    grid = keys["grid"] = {name: values for name, values in scenario.grid.items() if name != key}
    groups = [[name for name in group if name != key] for group in scenario.paired]
    keys["paired"] = [group for group in groups if len(group) > 1]
    if key == "player":  # It is asked to take both sides, so their own players give way.
        scenario = attrs.evolve(
            scenario, methods={name: _without_sides(m) for name, m in scenario.methods.items()}
        )
        grid = _without_sides(grid)
        keys = _without_sides(keys) | {"grid": grid, "adversary": None, "defender": None}
    if rest and head in grid:
        grid[head] = [put(one, rest, value) for one in grid[head]]
    keys["methods"] = {
        name: put(method, key, value)
        if rest and head in method
        else {own: v for own, v in method.items() if own != key}
        for name, method in scenario.methods.items()
    }
    return put(keys, key, value)


def _without_sides(table: Mapping[str, Any]) -> dict[str, Any]:
    return {key: value for key, value in table.items() if key not in SIDES[:2]}


def put(table: Any, key: str, value: Any) -> dict[str, Any]:
    """A copy of the nested tables with `value` at a dotted key."""
    head, _, rest = key.partition(".")
    if not isinstance(table, Mapping):
        raise ScenarioError(f"{table!r} is not a table, so it has no {head!r}")
    return {**table, head: put(table.get(head, {}), rest, value) if rest else value}


def to_toml(keys: Mapping[str, Any]) -> str:
    return tomli_w.dumps(_plain(keys))


def _plain(value: Any) -> Any:
    if isinstance(value, Mapping):
        return {str(key): _plain(item) for key, item in value.items()}
    if isinstance(value, np.ndarray) and value.size <= 10_000:
        return _plain(value.tolist())
    if isinstance(value, list | tuple):
        return [_plain(item) for item in value]
    if inspect.isclass(value) or inspect.isfunction(value):
        return f"{value.__module__}:{value.__qualname__}"
    if isinstance(value, bool | int | float | str):
        return value
    return "none" if value is None else _plain(storage.describe(value))
