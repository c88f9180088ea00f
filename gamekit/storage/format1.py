"""The migration from format 1, which named gamekit's classes and their fields as they then were."""

from __future__ import annotations

from collections.abc import Mapping

import attrs
import numpy as np

from gamekit.base.origin import PACKAGES
from gamekit.storage.codec import build_stored
from gamekit.storage.identity import Json, fields_of
from gamekit.view import State

#: The values that a match could hold, by their class's name then and their name in files now.
VALUES = {
    "Mixture": "mixture",
    "Profile": "profile",
    "Equilibrium": "equilibrium",
    "Simplex": "simplex",
    "Box": "box",
    "Trace": "trace",
    "Shift": "shift",
    "LinearModel": "linear model",
    "WarmStarts": "warm starts",
    "Solution": "solution",
    "Perturbation": "perturbation",
    "NeuralModel": "neural model",
}
#: A learner's state now, by the first of these keys that it had, and its fields by their keys.
LEARNERS = {
    "losses": ("hedge", {"first": "log_prior", "losses": "losses"}),
    "regrets": ("regret matching", {"regrets": "regrets"}),
    "base": ("gradient descent", {"base": "base"}),
    "pull": ("dual averaging", {"first": "centre", "pull": "descent"}),
    "slopes": ("perturbed leader", {"slopes": "slopes"}),
    "scale": ("smoothed response", {"scale": "scale", "met": "count"}),
}


def public_name(name: str) -> str:
    """A class's name without the module that held it."""
    package, *modules = name.split(".")
    return f"{package}.{modules[-1]}" if package in PACKAGES and modules else name


def upgrade_record(value: Json) -> Json:
    """run.json, or any part of it, with public names for classes."""
    if isinstance(value, list):
        return [upgrade_record(item) for item in value]
    if not isinstance(value, dict):
        return value
    return {
        key: public_name(item) if key == "class" else upgrade_record(item)
        for key, item in value.items()
    }


def given(game: object, definition: Mapping[str, object]) -> dict[str, object]:
    """The parts of the game that its moves could share, by the names that they had."""
    parts = {**fields_of(game), **definition}
    found = {f"game.{name}": part for name, part in parts.items()}
    for name, part in parts.items():
        inner = fields_of(part) if attrs.has(type(part)) else {}
        found |= {f"game.{name}.{key}": value for key, value in inner.items()}
    return found


def build(name: str, fields: State) -> object:
    """A value as it is now. Any other of gamekit's objects gives its fields, for `upgrade`."""
    kind = VALUES.get(name.rpartition(".")[2])
    return build_stored(kind, fields) if kind else fields


def upgrade(root: tuple[State, object]) -> State:
    """The root of state.json, as format 2 has it."""
    result, extra = root
    match = result["match"]
    state = {
        "rounds": match["played"],
        "players": tuple(map(_player, match["states"])),
        "ledger": _ledger(match["ledger"]),
        "orbit": build_stored("orbit", {"latest": match["signatures"]}),
        **{key: match[key] for key in ("row", "rngs")},
    }
    return {"match": state, "outcome": result["outcome"], "extra": extra}


def _ledger(old: State) -> State:
    """One object held every meter's fields. Each meter now takes those that it knows."""
    rows, columns = old["histories"]
    new = {"adversary": rows, "defender": columns, "notes": old["notes"], "regret": old}
    if "sums" in rows:
        for tally in rows, columns:
            tally["least"] = float(tally["sums"].min())
        paid = columns["costs"], rows["costs"]
        new["payoffs"] = {"latest": (columns["cost"], rows["cost"]), "paid": paid}
        new["regret"] = {"paid": list(paid), "slopes": [columns["sums"], rows["sums"]]}
    if "felt" in old:
        new["certificate"] = new["linear regret"] = old
        new["duals"] = {"sums": old["duals"], "attack": old["felt"], "alpha_bars": old["leaning"]}
    return new


def _player(state: State) -> State:
    """A learner's loose keys become one record, also where a plug-in keeps a learner inside it."""
    if type(state) is not dict:
        return state
    state.update({key: _player(value) for key, value in state.items()})
    if "space" not in state or not {"first", "met"} <= state.keys():
        return state
    key = next((key for key in LEARNERS if key in state), None)
    steps = {"count": state["met"], "root": state.get("root", 0.0)}
    steps["expected"] = state.get("expected", 0.0)
    if key is not None:
        name, keys = LEARNERS[key]
        fields = {new: state[old] for old, new in keys.items()}
        if "log_prior" in fields:
            with np.errstate(divide="ignore"):
                fields["log_prior"] = np.log(fields["log_prior"])
        state["learner"] = build_stored(name, fields | {"steps": build_stored("steps", steps)})
    for old in "space", "first", "met", "root", "expected", key or "":
        state.pop(old, None)
    return state
