"""Turns the names and options of a scenario into data, games, players and dynamics."""

from __future__ import annotations

import ast
import inspect
import sys
import sysconfig
from collections.abc import Callable
from pathlib import Path
from types import ModuleType
from typing import Any

import cloudpickle
from attrs import Factory, define, frozen

import gamekit
import games
import players
from gamekit import Dynamics, Game, Player, plugins
from gamekit.storage import fingerprint, is_ours
from games import datasets
from games.datasets import Dataset
from scenarios.spec.errors import at, require_known
from scenarios.spec.scenario import Part, or_none

#: What a game's class is handed of a data set, if it has a parameter of that name.
FROM_DATA = ("data", "X", "y", "test", "sample_weight")


@frozen(eq=False)
class Recipe:
    """How a worker makes a game of its source, which is a data set, a game or nothing."""

    maker: Callable[..., Game] | None
    options: dict[str, Any]
    key: str
    #: It is no part of the key, so that work may begin on one device and end on another.
    device: str | None = None

    def make(self, source: Any) -> Game:
        if self.maker is None:
            return source.replace(**self.options) if self.options else source
        options, parameters = self.options, inspect.signature(self.maker).parameters
        if self.device and ("device" in parameters or _takes_any_option(self.maker)):
            options = options | {"device": self.device}
        if source is None:
            return self.maker(**options)
        if self.maker is games.LinearGame:
            return source.game(**options)
        wanted = [name for name in FROM_DATA if name in parameters]
        if not wanted:
            raise ValueError("this game takes no data: it has no parameter X or data")
        given = {name: getattr(source, name, source) for name in wanted}
        return self.maker(**given | options)


@define
class Workshop:
    """Builds parts, and notes the code of each plug-in that goes into them."""

    folder: Path
    #: Where data is looked for in place of `folder`.
    data_folder: Path | None = None
    device: str | None = None
    code: dict[Any, str] = Factory(dict)
    reads_files: bool = False

    def side(self, side: str, spec: Part) -> Any:
        """A player or a dynamics."""
        kind, home = (Dynamics, gamekit) if side == "dynamics" else (Player, players)
        if "name" not in spec:
            raise ValueError(f'it needs a name, such as {side} = "{_EXAMPLES[side]}"')
        return self._build(self._find(spec["name"], kind, home), spec)

    def source(self, data: Part, game: Part) -> Any:
        """What must travel to the workers: the data, or a game from a file or from Python."""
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
        maker = self._find(spec["name"], Dataset, datasets)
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

    def recipe(self, game: Part, source: Any, source_key: str) -> Recipe:
        maker = None
        if isinstance(source, Game):
            self._note(type(source))
            options = {key: value for key, value in game.items() if key not in ("name", "file")}
            replace = getattr(source, "replace", lambda: None)
            options = self._options(replace, options)
        else:
            if not game:
                raise ValueError("it is missing: give its `eps`, or a `name` or a `file`")
            default = "MatrixGame" if "A" in game else "LinearGame"
            maker = self._find(game.get("name", default), Game, games)
            if source is None and "X" in inspect.signature(maker).parameters and "X" not in game:
                raise ValueError(f'a {maker.__name__} needs data, such as data = "digits"')
            options = self._options(maker, game)
        return Recipe(maker, options, fingerprint([source_key, maker, options]), self.device)

    def _find(self, name: Any, kind: type, home: Any) -> Any:
        """A class, a function or an object, from its name if that is what was given."""
        found = plugins.look_up(name, kind, home, self.folder) if isinstance(name, str) else name
        if not (plugins.may_give(found, kind) or (kind is Dataset and isinstance(found, tuple))):
            shown = (
                repr(name)
                if isinstance(name, str) or callable(name)
                else f"a {type(name).__name__}"
            )
            raise ValueError(f"{shown:.80} is not a {kind.__name__}{_FORMS.get(kind, '')}")
        self._note(found if _is_maker(found) else type(found))
        return found

    def _build(self, maker: Any, spec: Part) -> Any:
        if _is_maker(maker):
            return maker(**self._options(maker, spec))
        require_known("option of a ready-made object", spec.keys() - {"name"}, ())
        return maker

    def _options(self, maker: Any, spec: Part) -> dict[str, Any]:
        parameters = inspect.signature(maker).parameters
        options = {key: value for key, value in spec.items() if key != "name"}
        if not _takes_any_option(maker):
            require_known("option", options, parameters)
        for key, value in options.items():
            parameter = parameters.get(key)
            if isinstance(value, dict) and "name" in value:
                with at(key):
                    # A built-in name is a player, such as OAT's trainer. Others may be anything.
                    built_in = isinstance(value["name"], str) and ":" not in value["name"]
                    kind = Player if built_in else object
                    options[key] = self._build(self._find(value["name"], kind, players), value)
            elif parameter and (parameter.default is None or "None" in str(parameter.annotation)):
                options[key] = or_none(value)
        return options

    def _path(self, path: Any) -> Path:
        path, self.reads_files = Path(path).expanduser(), True
        beside = (self.data_folder or self.folder) / path
        return beside if beside.exists() or not path.exists() else path

    def _note(self, thing: Any) -> None:
        """Keep a plug-in's source, and have it sent to workers, who may not have its file."""
        module = sys.modules.get(thing.__module__)
        if thing in self.code or is_ours(thing) or thing.__module__ == "builtins" or not module:
            return
        if module.__name__ != "__main__" and _path_of(module).suffix == ".py":
            self._note_file(module)
            return
        # The rest of a script or notebook changes without changing the work.
        members = vars(thing).values() if inspect.isclass(thing) else [thing]
        self.code[thing] = fingerprint([m for m in members if inspect.isfunction(m)])

    def _note_file(self, module: ModuleType) -> None:
        """With a file of the user's own go the files beside it that it imports."""
        if module in self.code:
            return
        path = _path_of(module)
        self.code[module] = path.read_text(encoding="utf-8", errors="replace")
        if path.is_relative_to(sysconfig.get_path("purelib")):
            return
        cloudpickle.register_pickle_by_value(module)
        for line in ast.walk(ast.parse(path.read_bytes())):
            names = [alias.name for alias in line.names] if isinstance(line, ast.Import) else []
            names += [line.module] if isinstance(line, ast.ImportFrom) and line.module else []
            for name in sys.modules.keys() & names:
                if _path_of(sys.modules[name]) == path.with_name(f"{name}.py"):
                    self._note_file(sys.modules[name])


_FORMS = {
    Dataset: ": give a Dataset, a tuple (X, y), a name or a file",
    Game: ": a matrix goes in game.A, and several games go in the grid",
}
_EXAMPLES = {"adversary": "WorstCase", "defender": "ExactSVM", "dynamics": "NoRegret"}


def _is_maker(thing: Any) -> bool:
    return inspect.isclass(thing) or inspect.isfunction(thing)


def _takes_any_option(maker: Callable[..., object]) -> bool:
    return any(p.kind is p.VAR_KEYWORD for p in inspect.signature(maker).parameters.values())


def _path_of(module: ModuleType) -> Path:
    return Path(getattr(module, "__file__", None) or "")
