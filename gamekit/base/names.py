"""What to say of a name that is not known."""

from __future__ import annotations

import difflib
import importlib.util
from collections.abc import Callable, Iterable
from pathlib import Path

#: gamekit's packages whose names a user's own file is likely to have.
PACKAGES = ("games", "players", "scenarios")


def unknown(kind: str, name: object, known: Iterable[str], advice: str = "") -> str:
    """A message that offers the nearest known name or else lists them all, with any `advice`."""
    choices = {choice.lower(): choice for choice in known}
    if near := difflib.get_close_matches(str(name).lower(), choices, 1, 0.5):
        return f"unknown {kind} {name!r}; did you mean {choices[near[0]]!r}?"
    listed = f"choose from {', '.join(choices.values())}" if choices else "there are none"
    return f"unknown {kind} {name!r}; {listed}{advice}"


def hidden(package: str) -> str | None:
    """What to say if a user's file is imported in place of this package of gamekit's."""
    spec = importlib.util.find_spec(package) if package in PACKAGES else None
    ours = Path(__file__).resolve().parents[2] / package / "__init__.py"
    if spec is None or spec.origin is None or Path(spec.origin).resolve() == ours:
        return None
    return f"{spec.origin} hides gamekit's package {package!r}: rename yours, as in my_{package}.py"


def blaming_hidden(load: Callable[[str], object]) -> Callable[[str], object]:
    """A package's lazy `__getattr__`, with the cause of an import that a user's file broke."""

    def attribute(name: str) -> object:
        try:
            return load(name)
        except (ImportError, AttributeError) as error:
            cause = next(filter(None, map(hidden, PACKAGES)), None)
            # An AttributeError about this very name says only that the package lacks it.
            if cause is None or str(error).endswith(f"attribute {name}"):
                raise
            raise ImportError(f"{name} cannot be imported, because {cause}") from error

    return attribute
