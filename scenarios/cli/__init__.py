"""The command line."""

from scenarios.cli.commands import main

__all__ = ["main"]
