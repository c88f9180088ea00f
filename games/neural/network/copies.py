"""Private copies of users' modules, and whether two modules are written alike."""

from __future__ import annotations

import copy
from collections import OrderedDict
from collections.abc import Callable
from types import MethodType
from typing import Any

import torch
from torch import Tensor, nn
from torch.overrides import TorchFunctionMode

_HOOKS = "_forward_hooks", "_forward_pre_hooks", "_backward_hooks", "_backward_pre_hooks"


@torch.no_grad()
def frozen_copy(module: nn.Module, device: torch.device, dtype: torch.dtype | None) -> nn.Module:
    """A copy in evaluation mode, whose parameters neither have nor need gradients.

    Without a `dtype`, each tensor keeps its own.
    """
    with _Detaching():
        twin = _direct(copy.deepcopy(module)).to(device, dtype).eval()
    for parameter in twin.parameters():
        parameter.requires_grad, parameter.grad = False, None
    return twin


def duplicate(module: nn.Module) -> nn.Module:
    """A quicker `deepcopy`."""
    held = (value for layer in module.modules() for value in vars(layer).values())
    return copy.deepcopy(module, {id(value): value.copy() for value in held if _empty(value)})


def has_hooks(layer: nn.Module) -> bool:
    """Whether anything but its class's `forward` runs when the layer is called."""
    shared = (getattr(nn.modules.module, f"_global{name}") for name in _HOOKS)
    return any(getattr(layer, name) for name in _HOOKS) or any(shared) or "forward" in vars(layer)


def alike(first: nn.Module, second: nn.Module) -> bool:
    """True only if two modules differ in nothing but their mode, parameters and buffers."""
    seen: set[tuple[int, int]] = set()

    def same(a: Any, b: Any) -> bool:
        if a is b:
            return True
        if type(a) is not type(b):
            return False
        if isinstance(a, nn.Module):
            if (id(a), id(b)) in seen:
                return True
            seen.add((id(a), id(b)))
            return same(_settings(a), _settings(b))
        if isinstance(a, dict):
            return list(a) == list(b) and all(map(same, a.values(), b.values()))
        if isinstance(a, list | tuple):
            return len(a) == len(b) and all(map(same, a, b))
        if isinstance(a, MethodType):
            return a.__func__ is b.__func__ and same(a.__self__, b.__self__)
        return isinstance(a, int | float | str | set) and a == b

    # A tied tensor is listed under only one of its names.
    return same(first, second) and list(tensors_of(first)) == list(tensors_of(second))


def tensors_of(module: nn.Module) -> dict[str, Tensor]:
    return dict(module.named_parameters()) | dict(module.named_buffers())


def _settings(layer: nn.Module) -> dict[str, object]:
    tensors = (layer._parameters, layer._buffers)
    # Those that hold infinities are fixed masks, and so part of how the layer is written.
    masks = [
        t.tolist() for t in layer._buffers.values() if t is not None and not t.isfinite().all()
    ]
    shapes = [{name: getattr(t, "shape", None) for name, t in part.items()} for part in tensors]
    held = {name: x for name, x in vars(layer).items() if not _empty(x)}
    return held | {"training": None, "_parameters": shapes, "_buffers": masks}


def _empty(value: object) -> bool:
    """Most of a layer's attributes are empty tables of hooks, which are slow to go through."""
    return type(value) in (OrderedDict, dict, set) and not value


def _direct(module: nn.Module) -> nn.Module:
    """The module without what would compile each copy anew, or spread it over other devices."""
    if isinstance(module, nn.DataParallel):
        module.device_ids = []
    for name, child in module.named_children():
        if (direct := _direct(child)) is not child:
            setattr(module, name, direct)
    # Importing the class of torch.compile's wrapper takes a second.
    compiled = type(module).__name__ == "OptimizedModule"
    if compiled and not any(vars(module)[name] for name in _HOOKS):
        return module.get_submodule("_orig_mod")
    return module


class _Detaching(TorchFunctionMode):
    """Lets `deepcopy` pass a lazy buffer, and a tensor that autograd made, as a kept activation."""

    def __torch_function__(
        self, func: Callable, types: object, args: tuple = (), kwargs: dict | None = None
    ) -> object:
        if func is Tensor.__deepcopy__ and nn.parameter.is_lazy(args[0]):
            return nn.UninitializedBuffer()
        if func is Tensor.__deepcopy__ and not args[0].is_leaf:
            return args[0].detach().clone()
        return func(*args, **kwargs or {})
