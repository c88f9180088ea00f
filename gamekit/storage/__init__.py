"""Saved runs: a zip of JSON and raw arrays, which holds no code and is written atomically."""

from gamekit.storage.archive import FORMAT, Saved, load, save, versions
from gamekit.storage.files import atomic
from gamekit.storage.identity import describe, fingerprint

__all__ = ["FORMAT", "Saved", "atomic", "describe", "fingerprint", "load", "save", "versions"]
