"""`gamekit list`: what can be named, found without importing anything heavy."""

import argparse
import textwrap
import tomllib

from scenarios.builtin import EXPERIMENTS, FILES


def run(args: argparse.Namespace) -> int:
    files = {name: tomllib.loads(path.read_text(encoding="utf-8")) for name, path in FILES.items()}
    print("Scenarios", *(f"  {n:<20} {keys['description']}" for n, keys in files.items()), sep="\n")
    print("\nExperiments", *(f"  {n:<20} {x}" for n, (_, x) in EXPERIMENTS.items()), "", sep="\n")
    for heading, known in parts().items():
        print(heading, textwrap.indent(textwrap.fill(", ".join(known), 96), "  "), "", sep="\n")
    print("Name your own as module:Class or file.py:Class.")
    return 0


def parts() -> dict[str, list[str]]:
    """The names of players, games and dynamics. Most are told by name, as they need torch."""
    import gamekit
    import games.matrix
    import players
    from gamekit.plugins import installed

    classes = [getattr(gamekit, name) for name in gamekit.__all__ if name[0].isupper()]
    dynamics = [kind for kind in classes if gamekit.Dynamics in getattr(kind, "__mro__", ())[1:]]
    others = ("RobustClassifier", "robust_scorer", "read_nfg")
    names = {
        gamekit.Player: players.__all__,
        gamekit.Game: [n for n in games.__all__ if n.endswith("Game") or n in games.matrix.__all__],
        gamekit.Dynamics: [kind.__name__ for kind in dynamics],
    }
    return {
        heading: [*sorted(set(own).difference(others)), *installed(kind)]
        for heading, (kind, own) in zip(
            ("Players", "Games", "Dynamics"), names.items(), strict=True
        )
    }
