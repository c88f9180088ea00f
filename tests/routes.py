"""Shrinks the solver's limits, so that small data takes the routes of large data."""

from gamekit.solver import problems, selection, working_set
from gamekit.solver.inner import ascent, newton_system, subproblem

ROUTES = ["working sets", "in place", "factorised", "iterative"]


def take_route(route, monkeypatch):
    monkeypatch.setattr(selection, "FEWEST", 10)
    monkeypatch.setattr(selection, "CHEAP", 0)
    monkeypatch.setattr(working_set, "LITTLE", 0)
    if route == "in place":
        monkeypatch.setattr(problems, "SMALL", 0)
        monkeypatch.setattr(selection, "SHORT", 0)
        monkeypatch.setattr(subproblem, "SHARED", 1)
    if route in ("factorised", "iterative"):
        monkeypatch.setattr(ascent, "MOST_WORK", 1)  # Newton's method follows a single epoch.
        monkeypatch.setattr(ascent, "PATIENCE", 0)
        monkeypatch.setattr(newton_system, "BLOCK", 1)
        monkeypatch.setattr(newton_system, "FEW_WEIGHTS", 0)
    if route == "iterative":
        monkeypatch.setattr(newton_system, "MAX_DIRECT", 0)
