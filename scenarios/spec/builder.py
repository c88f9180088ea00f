"""Turns the names and options of a scenario into data, games, players and dynamics."""

import inspect
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from functools import cache, partial
from pathlib import Path
from types import ModuleType, NoneType
from typing import Any, get_args, get_origin, get_type_hints

import torch
from attrs import define, frozen

import gamekit
import games
import players
from gamekit import Dynamics, Game, Player, plugins
from gamekit.storage import fingerprint
from games import datasets
from games.datasets import Dataset
from scenarios.spec.errors import at, require_known
from scenarios.spec.identity import identity
from scenarios.spec.scenario import Part, or_none

#: What a game's class is handed of a data set, if it has a parameter of that name.
FROM_DATA = ("data", "X", "y", "test", "sample_weight")

#: The built-in values that an option may name: their kind, the options that take one, and them.
VALUES: list[tuple[str, tuple[str, ...], list[type]]] = [
    ("schedule", ("rate", "temperature", "lr"), [gamekit.Decay]),
    ("space", ("x_space", "y_space"), [gamekit.Ball, gamekit.Box, gamekit.Simplex]),
    ("budget", ("eps",), [games.Budget]),
]
#: The options of SGD that it builds for itself, once it has parameters to give them.
RECIPES = ("optimizer", "scheduler")

#: What must travel to the workers: the data, or a game from a file or from Python.
Source = Dataset | Game | None


@frozen(eq=False)
class GameSpec:
    """How a worker makes a game of its source."""

    maker: Callable[..., Game] | None
    options: Part
    key: str
    #: It is no part of the key, so that work may begin on one device and end on another.
    device: str | None = None

    def make(self, source: Source) -> Game:
        if self.maker is None:
            assert isinstance(source, Game)
            return _replace(source)(**self.options) if self.options else source
        options, parameters = self.options, inspect.signature(self.maker).parameters
        if self.device and ("device" in parameters or _takes_any_option(self.maker)):
            options = options | {"device": self.device}
        if not isinstance(source, Dataset):
            return self.maker(**options)
        if self.maker is games.LinearGame:
            return source.game(**options)
        wanted = [name for name in FROM_DATA if name in parameters]
        if not wanted:
            raise ValueError("this game takes no data: it has no parameter X or data")
        given = {name: getattr(source, name, source) for name in wanted}
        if "eps" in options:
            options = options | {"eps": source.budget(options["eps"])}  # No game may move text.
        return self.maker(**given | options)


@define
class Builder:
    """Builds parts from what the user wrote."""

    folder: Path
    #: Where data is looked for in place of `folder`.
    data_folder: Path | None = None
    device: str | None = None
    #: What made the latest data set.
    data_maker: object = None
    reads_files: bool = False

    def side(self, side: str, spec: Part) -> Any:
        """A player or a dynamics."""
        kind, home = (Dynamics, gamekit) if side == "dynamics" else (Player, players)
        if "name" not in spec:
            raise ValueError(f'it needs a name, such as {side} = "{_EXAMPLES[side]}"')
        return self._build(self._find(spec["name"], kind, home), spec)

    def source(self, data: Part, game: Part) -> Source:
        self.data_maker = None
        ready = isinstance(game.get("name"), Game) or "file" in game
        if ready and data:
            raise ValueError("this game is complete, and takes no data")
        if ready:
            return game["name"] if "name" in game else games.read_nfg(self._path(game["file"]))
        if not data:
            return None
        spec = dict(data)
        if "file" in spec:
            spec = {"name": games.read_dataset, **spec}
            spec["path"] = self._path(spec.pop("file"))
        elif "name" not in spec:
            raise ValueError('it needs a name, such as "digits", or a file')
        maker = self.data_maker = self._find(spec["name"], Dataset, datasets)
        if "file" in data and "path" not in inspect.signature(maker).parameters:
            raise ValueError(f'{spec["name"]} reads no file: write data = "{data["file"]}" alone')
        if self.data_folder and callable(maker) and "folder" in inspect.signature(maker).parameters:
            spec["folder"], self.reads_files = self.data_folder, True
        for key in ("test", "folder"):
            if isinstance(spec.get(key), str):
                spec[key] = self._path(spec[key])
        built = self._build(maker, spec)
        if not isinstance(built, Dataset | tuple):
            raise ValueError(f"data is a Dataset or a pair (X, y), not a {type(built).__name__}")
        return Dataset(*built) if isinstance(built, tuple) else built

    def game(self, game: Part, source: Source, source_key: str) -> GameSpec:
        maker = None
        if isinstance(source, Game):
            options = {key: value for key, value in game.items() if key not in ("name", "file")}
            options = self._options(_replace(source), options)
        else:
            if not game:
                raise ValueError("it is missing: give its `eps`, or a `name` or a `file`")
            default = next((_GAMES[key] for key in _GAMES if key in game), "LinearGame")
            maker = self._find(game.get("name", default), Game, games)
            if source is None and "X" in inspect.signature(maker).parameters and "X" not in game:
                raise ValueError(f'a {maker.__name__} needs data, such as data = "digits"')
            options = self._options(maker, game)
        key = fingerprint(identity([source_key, maker, options | {"device": None}]))
        return GameSpec(maker, options, key, self.device)

    def _find(self, name: Any, kind: type, home: ModuleType) -> Any:
        """A class, a function or an object, from its name if that is what was given."""
        found = plugins.look_up(name, kind, home, self.folder) if isinstance(name, str) else name
        if not (plugins.may_give(found, kind) or (kind is Dataset and isinstance(found, tuple))):
            shown = (
                repr(name)
                if isinstance(name, str) or callable(name)
                else f"a {type(name).__name__}"
            )
            raise ValueError(f"{shown:.80} is not a {kind.__name__}{_FORMS.get(kind, '')}")
        return found

    def _find_option(self, key: str, name: Any) -> Any:
        """A built-in name is one of VALUES, or a player such as OAT's trainer."""
        if not isinstance(name, str) or ":" in name:
            return self._find(name, object, players)
        for kind, options, classes in VALUES:
            known = {made.__name__: made for made in classes}
            if name in known or key in options:
                require_known(kind, [name], known)
                return known[name]
        return self._find(name, Player, players)

    def _functions(self, names: Any) -> Any:
        """The user's functions, in place of names such as "file.py:payoff"."""
        if isinstance(names, list):
            return list(map(self._functions, names))
        named = isinstance(names, str) and ":" in names
        return self._find(names, object, players) if named else names

    def _build(self, maker: Any, spec: Part) -> Any:
        if _is_maker(maker):
            return maker(**self._options(maker, spec))
        require_known("option of a ready-made object", spec.keys() - {"name"}, ())
        return maker

    def _options(self, maker: Any, spec: Part) -> Part:
        parameters = inspect.signature(maker).parameters
        options = {key: value for key, value in spec.items() if key != "name"}
        if not _takes_any_option(maker):
            require_known("option", options, parameters)
        for key, value in options.items():
            if key in RECIPES and maker is players.SGD and or_none(value) is not None:
                table = value if isinstance(value, dict) else {"name": value}
                with at(key):
                    options[key] = table | {"name": self._functions(table.get("name"))}
            elif maker is players.ExternalAttack and isinstance(value, dict):
                with at(key):  # A library's attack is built later, for each model.
                    given = {option: x for option, x in value.items() if option != "name"}
                    options[key] = partial(self._functions(value.get("name")), **given)
            elif isinstance(value, dict) and "name" in value:
                with at(key), _fixed_weights() if key == "module" else nullcontext():
                    options[key] = self._build(self._find_option(key, value["name"]), value)
            elif or_none(value) is None and key in parameters and _allows_none(maker, key):
                options[key] = None
            elif isinstance(value, str | list) and _takes_function(maker, key):
                with at(key):
                    options[key] = self._functions(value)
        return options

    def _path(self, path: Any) -> Path:
        path, self.reads_files = Path(path).expanduser(), True
        beside = (self.data_folder or self.folder) / path
        return beside if beside.exists() or not path.exists() else path


_FORMS = {
    Dataset: ": give a Dataset, a tuple (X, y), a name or a file. A torch Dataset goes in game.X",
    Game: ": a matrix goes in game.A, and several games go in the grid",
}
#: The game that an option stands for, where no name is given.
_GAMES = {"A": "MatrixGame", "f": "DifferentiableGame"}
_EXAMPLES = {"adversary": "WorstCase", "defender": "ExactSVM", "dynamics": "NoRegret"}


def _is_maker(thing: object) -> bool:
    return inspect.isclass(thing) or inspect.isfunction(thing)


def _fixed_weights() -> AbstractContextManager[None]:
    """A new module draws its weights, which must be the same whenever the scenario is played."""
    from games.neural.network.state import seeded

    return seeded(0, torch.device("cpu"))


def _takes_any_option(maker: Callable[..., object]) -> bool:
    return any(p.kind is p.VAR_KEYWORD for p in inspect.signature(maker).parameters.values())


@cache
def _hints(maker: Callable[..., object]) -> dict[str, object] | None:
    try:
        return get_type_hints(maker.__init__ if inspect.isclass(maker) else maker)
    except NameError:
        return None


def _allows_none(maker: Callable[..., object], option: str) -> bool:
    """Elsewhere "none" is text, as in reduction="none"."""
    hints, default = _hints(maker), inspect.signature(maker).parameters[option].default
    return hints is None or default is None or NoneType in get_args(hints.get(option))


def _takes_function(maker: Callable[..., object], option: str) -> bool:
    hint = (_hints(maker) or {}).get(option)
    return Callable in map(get_origin, (hint, *get_args(hint)))


def _replace(game: Game) -> Callable[..., Game]:
    """What gives a ready game other options. Most games take none."""
    return getattr(game, "replace", lambda: game)
