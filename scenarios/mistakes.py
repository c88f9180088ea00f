"""Errors in a scenario, each with its place."""

from __future__ import annotations

import difflib
from collections.abc import Iterable, Iterator
from contextlib import contextmanager


class ScenarioError(ValueError):
    """A scenario that cannot be run. The message starts with the place of the mistake."""


@contextmanager
def at(place: object) -> Iterator[None]:
    """Report whatever goes wrong inside as a mistake at this place."""
    try:
        yield
    except (ValueError, TypeError, OSError) as cause:
        raise ScenarioError(f"{place}: {cause}") from cause
    except Exception as cause:
        raise ScenarioError(f"{place}: {type(cause).__name__}: {cause}") from cause


def require_known(kind: str, names: Iterable[object], known: Iterable[str]) -> None:
    """Refuse the first name that is not known, and offer the nearest that is."""
    choices = {choice.lower(): choice for choice in known}
    for name in names:
        if name not in choices.values():
            near = difflib.get_close_matches(str(name).lower(), choices, 1, 0.5)
            listed = f"choose from {', '.join(choices.values())}" if choices else "there are none"
            hint = f"did you mean {choices[near[0]]!r}?" if near else listed
            raise ScenarioError(f"unknown {kind} {name!r}; {hint}")
