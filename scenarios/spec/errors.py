"""Errors in a scenario, each with its place."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager

from gamekit.base.names import unknown


class ScenarioError(ValueError):
    """A scenario that cannot be run. The message starts with the place of the error."""


@contextmanager
def at(place: object) -> Iterator[None]:
    """Report whatever goes wrong inside as an error at this place."""
    try:
        yield
    except (ValueError, TypeError, OSError) as cause:
        raise ScenarioError(f"{place}: {cause}") from cause
    except Exception as cause:
        raise ScenarioError(f"{place}: {type(cause).__name__}: {cause}") from cause


def require_known(
    kind: str, names: Iterable[object], known: Iterable[str], advice: str = ""
) -> None:
    """Refuse the first name that is not known, and offer the nearest that is."""
    choices = list(known)
    for name in names:
        if name not in choices:
            raise ScenarioError(unknown(kind, name, choices, advice))
