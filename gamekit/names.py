"""What to say of a name that is not known."""

from __future__ import annotations

import difflib
from collections.abc import Iterable


def unknown(kind: str, name: object, known: Iterable[str], advice: str = "") -> str:
    """A message that offers the nearest known name or else lists them all, with any `advice`."""
    choices = {choice.lower(): choice for choice in known}
    if near := difflib.get_close_matches(str(name).lower(), choices, 1, 0.5):
        return f"unknown {kind} {name!r}; did you mean {choices[near[0]]!r}?"
    listed = f"choose from {', '.join(choices.values())}" if choices else "there are none"
    return f"unknown {kind} {name!r}; {listed}{advice}"
