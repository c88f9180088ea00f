"""Checks of options, usable directly or as attrs validators through `rule`."""

import math
from collections.abc import Callable
from numbers import Integral, Real
from typing import TypeGuard

import attrs


def one_of(name: str, value: object, *choices: object) -> None:
    if not any(type(value) is type(choice) and value == choice for choice in choices):
        raise ValueError(f"{name} must be one of {', '.join(map(repr, choices))}, not {value!r}")


def flag(name: str, value: object) -> None:
    if value not in (True, False):
        raise ValueError(f"{name} must be True or False, not {value!r}")


def count(name: str, value: object, least: int = 1) -> None:
    if isinstance(value, bool) or not isinstance(value, Integral) or int(value) < least:
        raise ValueError(f"{name} must be a whole number of at least {least}, not {value!r}")


def positive(name: str, value: object) -> None:
    if not _finite(value) or value <= 0:
        raise ValueError(f"{name} must be a positive finite number, not {value!r}")


def non_negative(name: str, value: object) -> None:
    if not _finite(value) or value < 0:
        raise ValueError(f"{name} must be a non-negative finite number, not {value!r}")


def rule(
    check: Callable[..., None], *args: object, optional: bool = False
) -> Callable[[object, attrs.Attribute, object], None]:
    """The attrs validator that applies `check` to a field; `optional` lets None through."""

    def validator(_: object, field: attrs.Attribute, value: object) -> None:
        if not (optional and value is None):
            check(field.name, value, *args)

    return validator


def _finite(value: object) -> TypeGuard[float]:
    return isinstance(value, Real) and not isinstance(value, bool) and math.isfinite(value)
