"""Tells what is built in from what is a plug-in."""

PACKAGES = ("gamekit", "games", "players")


def is_ours(thing: object) -> bool:
    """Whether a class or function is built in, as opposed to a plug-in."""
    package, _, module = (thing.__module__ or "").partition(".")
    return package in PACKAGES and bool(module)
