"""The names under which the parts of a match are saved. They outlive classes and attributes."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import TypeVar

C = TypeVar("C", bound=type)

#: Each stored class that has been imported, by its name in files.
CLASSES: dict[str, type] = {}


def stored(name: str, /, *same: str, **renamed: str) -> Callable[[C], C]:
    """Give a class its name in files, and list the attributes that are saved.

    Attributes in `same` are saved under their own names. When one is renamed, it moves to
    `renamed`, as new_attribute="name in files". A subclass adds to the list of its base.
    """

    def register(kind: C) -> C:
        inherited = getattr(kind, "_saved", {})
        saved = inherited | {key: key for key in same} | {k: a for a, k in renamed.items()}
        setattr(kind, "_stored_as", name)  # noqa: B010 (mypy knows no such attribute)
        setattr(kind, "_saved", saved)  # noqa: B010
        CLASSES[name] = kind
        return kind

    return register


def name_in_files(kind: type) -> str | None:
    """The name of a stored class. A subclass does not inherit it."""
    return vars(kind).get("_stored_as")


def state(thing: object) -> dict[str, object]:
    """The saved attributes, by their names in files."""
    return {key: getattr(thing, name) for key, name in getattr(thing, "_saved", {}).items()}


def restore(thing: object, saved: Mapping[str, object]) -> None:
    """The inverse of `state`. An attribute that is newer than the file is left as it is."""
    for key, name in getattr(thing, "_saved", {}).items():
        if key in saved:
            object.__setattr__(thing, name, saved[key])
