"""Optimisers and schedulers as options of a player.

Torch's own are held by name, so that a saved run can make them again without being given any code.
"""

from __future__ import annotations

import inspect
from collections.abc import Callable, Mapping
from functools import partial
from typing import Any, TypeAlias

from attrs import frozen
from torch import optim

from gamekit.base.names import unknown

#: A name, a function that makes the part, or {"name": either of those, option: value, ...}.
Recipe: TypeAlias = str | Callable[..., object] | dict[str, Any]


@frozen
class Catalogue:
    """The classes of one kind in torch.optim."""

    option: str
    classes: dict[str, type]

    @classmethod
    def of(cls, option: str, module: object, base: type) -> Catalogue:
        found = {name: x for name, x in vars(module).items() if inspect.isclass(x)}
        kinds = {n: x for n, x in found.items() if base in x.__mro__[1:] and n[0] != "_"}
        return cls(option, kinds)

    def read(self, given: Any) -> Recipe:
        """The checked recipe for what a user gave."""
        if isinstance(given, partial) and not given.args:
            given = {"name": given.func, **given.keywords}
        name, options = _split(given)
        maker = self._maker(name)
        try:
            inspect.signature(maker).bind_partial(**options)
        except TypeError as cause:
            raise ValueError(f"the {self.option} {_name(maker)} {cause}") from None
        if "schedulers" in options:  # SequentialLR and ChainedScheduler
            options["schedulers"] = tuple(map(self.read, options["schedulers"]))
        if maker in self.classes.values() and not isinstance(name, str):
            name = _name(maker)
        return {"name": name, **options} if options else name

    def make(self, recipe: Recipe, first: object, **defaults: object) -> Any:
        """The part, given its first argument. It gets those `defaults` that it takes."""
        name, options = _split(recipe)
        maker = self._maker(name)
        takes = inspect.signature(maker).parameters
        if not any(parameter.kind is parameter.VAR_KEYWORD for parameter in takes.values()):
            defaults = {key: value for key, value in defaults.items() if key in takes}
        if "schedulers" in options:
            options["schedulers"] = [self.make(one, first) for one in options["schedulers"]]
        if maker is optim.lr_scheduler.ChainedScheduler:
            return maker(**options)
        return maker(first, **defaults | options)

    def _maker(self, name: Any) -> Callable[..., object]:
        if isinstance(name, str):
            if found := [x for key, x in self.classes.items() if key.lower() == name.lower()]:
                return found[0]
            cause = unknown("name", name, self.classes)
            raise ValueError(f"{self.option} must be one of torch.optim's: {cause}")
        if not callable(name):
            raise ValueError(
                f"{self.option} must be a name, a class, or a function that makes one, such as "
                f"partial(the class, option=...), not a {type(name).__name__}: each match makes "
                "its own"
            )
        return name


def _split(recipe: Any) -> tuple[Any, dict[str, Any]]:
    options = dict(recipe) if isinstance(recipe, Mapping) else {"name": recipe}
    return options.pop("name", None), options


def _name(maker: object) -> str:
    return getattr(maker, "__name__", repr(maker))


OPTIMIZERS = Catalogue.of("optimizer", optim, optim.Optimizer)
SCHEDULERS = Catalogue.of("scheduler", optim.lr_scheduler, optim.lr_scheduler.LRScheduler)


def read_optimizer(given: Any) -> Recipe:
    return OPTIMIZERS.read(given)


def read_scheduler(given: Any) -> Recipe | None:
    return None if given is None else SCHEDULERS.read(given)
