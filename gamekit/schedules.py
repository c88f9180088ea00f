"""Step sizes that change as play goes on."""

from __future__ import annotations

from collections.abc import Callable
from numbers import Real
from typing import TypeAlias

from attrs import field, frozen

from gamekit.base import validate
from gamekit.base.arrays import Scalar

#: A step size: a number, or a function of the step's number, which counts from 1.
Schedule: TypeAlias = float | Callable[[int], float]


def number_as_float(value: object) -> object:
    """So that a rate of 1 and a rate of 0.5 can be played in one batch."""
    return float(value) if isinstance(value, Real) and not isinstance(value, bool) else value


@frozen
class Decay:
    """Step t has the size `start` / t ** `power`."""

    start: float = field(converter=number_as_float, validator=validate.rule(validate.positive))
    power: float = field(
        default=0.5, converter=number_as_float, validator=validate.rule(validate.non_negative)
    )

    def __call__(self, step: int) -> float:
        return self.start / step**self.power


def check(name: str, value: object) -> None:
    if not callable(value):
        validate.positive(name, value)


def size(schedule: Schedule, step: int) -> Scalar:
    """The size of this step. In a batch of matches it may have the batch's leading axes."""
    if not callable(schedule):
        return schedule
    found = schedule(step)
    if not getattr(found, "ndim", 0):
        validate.non_negative(f"the schedule's size for step {step}", float(found))
    return found
