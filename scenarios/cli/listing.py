"""`gamekit list`: what can be named, found without importing anything heavy."""

import argparse
import ast
import textwrap
import tomllib
from importlib.resources import files

from scenarios.builtin import EXPERIMENTS, FILES

#: Public names that stand among the players, games and dynamics, and are none.
OTHERS = {"RobustClassifier", "robust_scorer", "read_nfg", "write_nfg", "Dynamics"}


def run(args: argparse.Namespace) -> int:
    scenarios = {
        name: tomllib.loads(path.read_text(encoding="utf-8")) for name, path in FILES.items()
    }
    print(
        "Scenarios",
        *(f"  {n:<20} {keys['description']}" for n, keys in scenarios.items()),
        sep="\n",
    )
    print("\nExperiments", *(f"  {n:<20} {x}" for n, (_, x) in EXPERIMENTS.items()), "", sep="\n")
    for heading, known in parts().items():
        print(heading, textwrap.indent(textwrap.fill(", ".join(known), 96), "  "), "", sep="\n")
    print("Name your own as module:Class or file.py:Class.")
    return 0


def parts() -> dict[str, list[str]]:
    """The names of players, games and dynamics."""
    import gamekit
    from gamekit.plugins import installed

    games = [name for name in _exported("games") if name.endswith("Game")]
    names = {
        "Players": (gamekit.Player, _exported("players")),
        "Games": (gamekit.Game, games + _exported("games", ("matrix", "differentiable"))),
        "Dynamics": (gamekit.Dynamics, _exported("gamekit", ("dynamics",))),
    }
    return {
        heading: [*sorted(set(own) - OTHERS), *installed(kind)]
        for heading, (kind, own) in names.items()
    }


def _exported(package: str, folders: tuple[str, ...] = ("",)) -> list[str]:
    """A package's public names from these folders. Its stub tells them, where most need torch."""
    stub = ast.parse((files(package) / "__init__.pyi").read_bytes())
    imports = (line for line in stub.body if isinstance(line, ast.ImportFrom))
    return [line.names[0].name for line in imports if (line.module or "").startswith(folders)]
