"""Unfolds a scenario's methods and grid into the rows of its table."""

import itertools
import math
from collections import ChainMap
from numbers import Real
from typing import Any

from attrs import frozen

from gamekit import Dynamics, Player
from scenarios.spec.errors import ScenarioError, at, require_known
from scenarios.spec.scenario import MAX_RUNS, METHOD_KEYS, PARTS, SIDES, Part, Scenario, part, put

EQUILIBRIUM = "equilibrium"
#: Tight enough for the seven digits of an equilibrium's value that tables show.
TOLERANCE = 1e-8
#: As the `seed` of the data or the game, this stands for each run's own seed.
EACH = "each"

Label = int | float | str
Labels = dict[str, Label]


@frozen(eq=False)
class Setting:
    """One method at one point of the grid."""

    #: The method, and the value of each key of the grid that applies to it.
    labels: Labels
    #: The parts, the rounds and the rest of what a match needs.
    keys: Part
    #: Where in the scenario each key was set.
    places: dict[str, str]
    seeds: tuple[int, ...]
    #: Whether this is the exact equilibrium, which is measured and saved like any other method.
    solved: bool
    #: Which of "data" and "game" each seed draws anew.
    drawn: tuple[str, ...]

    @property
    def method(self) -> str:
        return str(self.labels["method"])


def unfold(scenario: Scenario) -> list[Setting]:
    if scenario.options and not (scenario.game or scenario.data):
        return []  # An experiment may be all analysis.
    grid, methods = scenario.grid, scenario.methods or {_unnamed(scenario): {}}
    axes = _axes(scenario)
    require_size(math.prod(map(len, axes)) * len(methods) * len(scenario.seeds))
    if scenario.equilibrium and EQUILIBRIUM in methods:
        raise ScenarioError(f"methods.{EQUILIBRIUM}: `equilibrium = true` takes this name")
    for key in grid:
        with at(f"grid.{key}"):
            _check_key(scenario, key)
    if scenario.equilibrium:
        solved = {side: {"name": "Nash", "tolerance": TOLERANCE} for side in SIDES[:2]}
        once = {"dynamics": part("AlternatingBestResponse"), "rounds": 1, "stop_at_gap": None}
        methods = {**methods, EQUILIBRIUM: solved | once}
    # The data and the game vary slowest, so that the methods on one game stand together.
    keys = sorted(grid, key=lambda key: not sets_game(key))
    found: dict[str, list[Setting]] = {}
    seen = set()
    for chosen in itertools.product(*axes):
        values = ChainMap(*chosen)
        point = {key: values[key] for key in keys}
        game = repr([label(value) for key, value in point.items() if sets_game(key)])
        for name, method in methods.items():
            setting = _setting(scenario, name, method, point)
            if repr(setting.labels) not in seen:
                seen.add(repr(setting.labels))
                found.setdefault(game, []).append(setting)
    order = {name: place for place, name in enumerate(methods)}
    return [s for same in found.values() for s in sorted(same, key=lambda s: order[s.method])]


def require_size(runs: int) -> None:
    if runs > MAX_RUNS:
        raise ScenarioError(f"this scenario has {runs:,} runs; the limit is {MAX_RUNS:,}")


def sets_game(key: str) -> bool:
    return key.partition(".")[0] in ("data", "game")


def label(value: Any) -> Label:
    """A value as it appears in a table: a number, or text such as "SGD(lr=0.1)"."""
    if isinstance(value, dict):
        name = value.get("name", "")
        if isinstance(name, Player | Dynamics):  # A ready-made one is told by its attributes.
            own = getattr(name, "__dict__", {}).items()
            value = {
                key: v for key, v in own if key[0] != "_" and isinstance(v, Real | str)
            } | value
        if not isinstance(name, str):
            name = getattr(name, "__name__", type(name).__name__)
        options = ", ".join(f"{key}={label(v)}" for key, v in value.items() if key != "name")
        name = name.rpartition(":")[2]
        return f"{name}({options})" if name and options else name or options
    return value if isinstance(value, int | float | str) else str(value)


def title(labels: Labels) -> str:
    """Labels on one line, as in a legend."""
    return ", ".join(
        str(value) if key in ("method", *PARTS) else f"{key} = {short(value)}"
        for key, value in labels.items()
    )


def short(value: object) -> str:
    return f"{value:.6g}" if isinstance(value, float) else str(value)


def _unnamed(scenario: Scenario) -> str:
    sides = [side for side in SIDES[:2] if side not in scenario.grid]
    parts = [own if "name" in (own := getattr(scenario, s)) else scenario.player for s in sides]
    return " v ".join(str(label(one)) for one in parts if one) or "play"


def _axes(scenario: Scenario) -> list[list[Part]]:
    """The steps along each axis of the grid. Paired keys share an axis."""
    grid, paired = scenario.grid, [key for group in scenario.paired for key in group]
    with at("paired"):
        require_known("key of the grid", paired, grid)
        if len(set(paired)) < len(paired):
            raise ValueError("a key is named twice: put all that advance together in one list")
        for group in scenario.paired:
            if len({len(grid[key]) for key in group}) > 1:
                found = ", ".join(f"{key} has {len(grid[key])}" for key in group)
                raise ValueError(f"these keys need equally many values, and {found}")
    groups = {key: tuple(group) for group in scenario.paired for key in group}
    keys, axes = sorted(grid, key=lambda key: not sets_game(key)), []
    for axis in dict.fromkeys(groups.get(key, (key,)) for key in keys):
        steps = list(zip(*(grid[key] for key in axis), strict=True))
        if len({tuple(map(label, step)) for step in steps}) < len(steps):
            raise ScenarioError(
                f"grid.{' with '.join(axis)}: "
                "two of its values are the same, or would have the same label"
            )
        axes.append([dict(zip(axis, step, strict=True)) for step in steps])
    return axes


def _check_key(scenario: Scenario, key: str) -> None:
    if key.startswith("methods"):
        name, _, inner = key.partition(".")[2].partition(".")
        require_known("method", [name], scenario.methods)
        require_known("key", inner.split(".")[:1], METHOD_KEYS)
    elif owners := [name for name, method in scenario.methods.items() if key in method]:
        raise ValueError(f"methods.{owners[0]} sets it too")
    if scenario.resample and key in ("data.seed", "game.seed"):
        raise ValueError("`resample` sets it too")


def _setting(scenario: Scenario, name: str, method: Part, point: Part) -> Setting:
    solved = scenario.equilibrium and name == EQUILIBRIUM
    keys = {key: getattr(scenario, key) for key in ("data", "game", *METHOD_KEYS)}
    if "player" in method or f"methods.{name}.player" in point:
        keys |= {side: {} for side in SIDES[:2] if "name" in keys[side]}
    keys |= method
    own = f"methods.{name}."
    places = {key: key for key in keys} | {key: name if solved else own + key for key in method}
    point = {
        key: value
        for key, value in point.items()
        if sets_game(key)
        or (not solved and (key.startswith(own) or not key.startswith("methods.")))
    }
    # A whole part goes in before any of its options.
    for key in sorted(point, key=lambda key: key.removeprefix(own).count(".")):
        inner, value = key.removeprefix(own), point[key]
        with at(f"grid.{key}"):
            keys = put(keys, inner, value)
        head = inner.partition(".")[0]
        places[head] = f"grid.{key}" if inner == head else f"{places[head]} (with grid.{key})"
    labels: Labels = {"method": name} | {key: label(value) for key, value in point.items()}
    unnamed = [side for side in SIDES[:2] if "name" not in keys[side]]
    for side in unnamed if keys["player"] else ():
        places[side] = places["player"] + (f" (with {places[side]})" if keys[side] else "")
        keys[side] = keys["player"] | keys[side]
    # A method may put its own two sides in the place of the scenario's player.
    if keys["player"] and not unnamed and ("player" in method or not method.keys() & SIDES[:2]):
        raise ScenarioError(f"{places['player']}: the adversary and the defender leave it no side")
    drawn = [key for key in ("data", "game") if _is_each(keys[key].get("seed"))]
    if scenario.resample:
        drawn.append("data" if keys["data"] else "game")
    seeds = scenario.seeds[:1] if solved and not drawn else scenario.seeds
    return Setting(labels, keys, places, seeds, solved, tuple(drawn))


def _is_each(seed: object) -> bool:
    return isinstance(seed, str) and seed == EACH
