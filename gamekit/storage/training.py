"""Modules, optimisers and schedulers in a player's state.

They hold code, which no file may bring. So their numbers and plain attributes are saved, and on
loading those go into the objects that the player makes when it starts.
"""

from __future__ import annotations

from collections.abc import Sequence

import torch
from torch import Tensor, nn

from gamekit.match import Match
from gamekit.storage.codec import Unsaveable, is_data
from gamekit.storage.identity import Json, describe
from gamekit.storage.snapshot import has_state_dict, walk
from gamekit.view import State

#: The attributes in which torch keeps hooks, and what `state_dict` gives.
_TORCHS = {*vars(nn.Module()), "state", "param_groups", "defaults", "step"} - {"training"}


def objects(match: Match) -> list[object]:
    """Those in the players' states and then their tensors, which the states may also hold."""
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


def require_remade(match: Match, things: list[object]) -> None:
    """Refuse objects that differ from those of a new match in more than a file can hold."""
    fresh = remade(match, outline(things))
    if fresh is None:
        raise Unsaveable(
            "this match holds torch modules or optimisers that its players have not made by the "
            "end of round one, and so could not be loaded"
        )
    now, then = _code(things), _code(fresh)
    for name, code in now.items():
        if code != then.get(name):
            raise Unsaveable(f"{name} has changed in play, and is not data that can be saved")


def numbers(thing: object) -> State:
    if isinstance(thing, Tensor):
        return {"value": thing.detach(), "grad": thing.grad, "learns": thing.requires_grad}
    assert has_state_dict(thing)
    plain = {
        place: {name: value for name, value in _attributes(layer).items() if is_data(value)}
        for place, layer in _layers(thing).items()
    }
    # A module's tensors are saved once, as objects of their own.
    state = thing.state_dict(keep_vars=True) if isinstance(thing, nn.Module) else thing.state_dict()
    return {"state": state, "attributes": plain}


@torch.no_grad()
def fill(thing: object, saved: State) -> None:
    if has_state_dict(thing):
        thing.load_state_dict(saved["state"])
        for place, layer in _layers(thing).items():
            vars(layer).update(saved["attributes"][place])
        if isinstance(thing, torch.optim.Optimizer):
            _restore_dtypes(thing, saved["state"]["state"])
    elif isinstance(thing, Tensor):
        value = saved["value"].to(thing)
        if (value.shape, value.stride()) == (thing.shape, thing.stride()):
            thing.data = value  # Other arrays of the state may share this memory.
        else:
            thing.copy_(value)
        thing.requires_grad_(saved["learns"]).grad = saved["grad"]


def _restore_dtypes(optimizer: torch.optim.Optimizer, saved: dict[int, State]) -> None:
    """Loading casts all state to the parameters' dtype, though NAdam keeps some in float32."""
    for number, parameter in enumerate(_parameters(optimizer)):
        for name, value in saved.get(number, {}).items():
            if isinstance(value, Tensor):
                optimizer.state[parameter][name] = optimizer.state[parameter][name].to(value.dtype)


def _layers(thing: object) -> dict[str, object]:
    """The objects whose attributes `state_dict` leaves out. A scheduler's has them all."""
    if isinstance(thing, nn.Module):
        return dict(thing.named_modules())
    return {"": thing} if isinstance(thing, torch.optim.Optimizer) else {}


def _attributes(layer: object) -> State:
    own = vars(layer).items()
    return {k: value for k, value in own if k not in _TORCHS and not k.startswith("_optimizer_")}


def _code(things: list[object]) -> dict[str, Json]:
    """A description of each layer's class and of its attributes that are not data."""
    layers = {
        f"{type(thing).__name__} {number} {place}".strip(): layer
        for number, thing in enumerate(things)
        for place, layer in _layers(thing).items()
    }
    saved = tuple(map(id, [*things, *layers.values()]))
    found = {f"the class of {place}": type(x).__name__ for place, x in layers.items()}
    for place, layer in layers.items():
        for name, value in _attributes(layer).items():
            if not is_data(value):
                found[f"`{name}` of {place}"] = describe(value, saved)
    return found


def _parameters(holder: object) -> list[Tensor]:
    if isinstance(holder, torch.optim.Optimizer):
        return [parameter for group in holder.param_groups for parameter in group["params"]]
    return [*holder.parameters(), *holder.buffers()] if isinstance(holder, nn.Module) else []
