"""Modules, optimisers and schedulers in a player's state.

They hold code, which no file may bring. So their numbers are saved, and on loading those go into
the objects that the player makes when it starts.
"""

from __future__ import annotations

from collections.abc import Sequence

import torch
from torch import Tensor, nn

from gamekit.match import Match
from gamekit.storage.snapshot import has_state_dict, walk


def objects(match: Match) -> list[object]:
    """Those in the players' states and then their parameters, which the states may also hold."""
    parts = (part for _, part in walk(match.states, "", enter=lambda x: not has_state_dict(x)))
    holders = list(dict.fromkeys(filter(has_state_dict, parts)))
    return [*holders, *dict.fromkeys(p for holder in holders for p in _parameters(holder))]


def outline(things: Sequence[object]) -> list[str]:
    return [str(list(x.shape)) if isinstance(x, Tensor) else type(x).__name__ for x in things]


def remade(match: Match, wanted: list[str]) -> list[object] | None:
    """Objects of this outline, if the players have made them by the end of round one."""
    fresh = match.unplayed().begin()
    if outline(objects(fresh)) != wanted:
        next(fresh.rounds(1, measure_every=2))
    found = objects(fresh)
    return found if outline(found) == wanted else None


def numbers(thing: object) -> object:
    if has_state_dict(thing):
        return thing.state_dict()
    assert isinstance(thing, Tensor)
    return {"value": thing.detach(), "grad": thing.grad}


@torch.no_grad()
def fill(thing: object, saved: dict[str, Tensor]) -> None:
    if has_state_dict(thing):
        thing.load_state_dict(saved)
    elif isinstance(thing, Tensor):
        thing.copy_(saved["value"]).grad = saved["grad"]


def _parameters(holder: object) -> list[Tensor]:
    if isinstance(holder, torch.optim.Optimizer):
        return [parameter for group in holder.param_groups for parameter in group["params"]]
    return list(holder.parameters()) if isinstance(holder, nn.Module) else []
