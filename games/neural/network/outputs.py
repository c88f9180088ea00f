"""Reads logits from whatever a classifier returns."""

from __future__ import annotations

import dataclasses
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from functools import partial
from typing import Any

import numpy as np
import torch
from attrs import evolve, frozen
from torch import Tensor, nn

from games.arguments.inputs import Classes
from games.neural.network.state import differentiable, ensure_seeded, seeded

#: A classifier as a user writes it: any function of a batch of inputs.
Forward = Callable[[Tensor], object]
#: The keys and attributes that lead from a classifier's output to its scores.
Path = tuple[int | str, ...]

#: How far past 0 or 1 rounding may take a probability, even in half precision.
ROUNDING = 4e-3
#: An output that comes this near to both 0 and 1, and never passes them, has saturated there.
SATURATED = 0.02
#: A lead that float32 can still add to the logit of a saturated probability.
TIE_LEAD = 1e-4
#: A score that is never negative stops at zero if it falls to this share of its top on the data.
VANISHED = 1e-4
#: An output is taken for the scores if its top class is one of the labels on this share of rows.
ANSWERED = 0.75
#: How far the probes lie from the data, in units of its largest entry.
DISTANCES = 0.3, 3.0, 100.0, 1e4
#: The standard deviations of the random parameters with which a module is probed.
PARAMETER_SCALES = 1.0, -1.0, 10.0, -10.0


@frozen
class Reading:
    """How to call one architecture, and how to turn its output into (rows, width) logits."""

    path: Path
    #: What the scores are: a key of `_LOGITS`.
    kind: str
    width: int
    #: Whether it writes to its input, and so needs a copy.
    overwrites: bool
    #: Whether it fails on an input that requires grad, or in its backward pass.
    detaches: bool

    def scores(self, forward: Forward, x: Tensor) -> Tensor:
        if len(x) == 1:  # Some modules squeeze the batch, or normalise over it.
            return self.scores(forward, torch.cat([x, x]))[:1]
        given = x.detach() if self.detaches else x
        # In training mode, a first layer such as Dropout(inplace=True) starts to write too.
        copies = self.overwrites or getattr(forward, "training", False)
        found = _follow(forward(given.clone() if copies else given), self.path)
        found = torch.as_tensor(found, dtype=x.dtype, device=x.device)
        return found if found.ndim == 2 else found.reshape(len(x), -1)


@frozen(eq=False)
class Classifier:
    """A function from a batch of inputs to its logits. It never draws from unseeded generators."""

    forward: Forward
    reading: Reading

    def __call__(self, x: Tensor) -> Tensor:
        with ensure_seeded(0, x.device):
            scores = self.reading.scores(self.forward, x)
        return _LOGITS[self.reading.kind](scores, self.reading.width)


@differentiable()
def read(forward: Forward, x: Tensor, labels: Classes, name: str) -> Reading:
    """Find out how to read a classifier by running it on a few inputs x. It may be left changed.

    labels: the distinct labels, which tell the scores from other outputs such as features.
    """
    with seeded(0, x.device):
        x = torch.cat([x, x]) if len(x) == 1 else x
        given = x.clone()
        try:
            with torch.no_grad():
                output = forward(given)
        except RuntimeError as cause:
            if isinstance(cause, torch.OutOfMemoryError):
                raise
            shape = tuple(x.shape[1:])
            raise ValueError(f"{name} cannot take inputs of shape {shape}: {cause}") from cause
        found = _candidates(output, x, labels, name)
        path = max(_last_layers(forward, x, list(found)), key=lambda p: _fit(found[p], labels))
        width = found[path][0].numel()
        overwrites = bool(given._version) or not given.equal(x)
        reading = Reading(path, "logit", width, overwrites, detaches=False)
        reading = evolve(reading, detaches=not _passes_autograd(reading, forward, x))
        with torch.no_grad():
            integers = not found[path].is_floating_point()
            if classes := _count_classes(reading, forward, x, labels, integers):
                return evolve(reading, kind="class number", width=classes)
            reading = _interpret(reading, forward, x)
            if reading.kind == "logit" and width == 1 and _stops_at_zero(reading, forward, x):
                raise ValueError(
                    f"{name} returns one score that is never negative, such as a percentage or "
                    "odds, so it has no threshold: return a logit or a probability"
                )
            return reading


@torch.no_grad()
def far_and_near(function: Callable[[Tensor], Tensor], x: Tensor) -> Tensor:
    """The function's rows at x and at fixed points ever further from it, where it takes them."""
    rng, size = np.random.default_rng(0), float(x.abs().max()) or 1.0
    found = [function(x)]
    for distance in DISTANCES:
        for step in (torch.from_numpy(rng.normal(size=x.shape)).to(x), torch.ones_like(x)):
            for sign in (1, -1):
                with suppress(Exception):  # A module may refuse inputs that are out of its range.
                    found.append(function(x + sign * distance * size * step))
    return torch.cat(found)


def _candidates(output: object, x: Tensor, labels: Classes, name: str) -> dict[Path, Tensor]:
    """The parts of the output that look most like scores for these labels."""
    # Axes of length one, as a last convolution leaves them, do not count.
    found = {
        path: part
        for path, part in _arrays(output, ())
        if part.shape[:1] == x.shape[:1] and part[0].squeeze().ndim < 2
    }
    if not found:
        raise ValueError(f"{name} must return logits of shape (rows,) or (rows, classes)")

    def merit(path: Path) -> tuple[bool, ...]:
        width, classes = max(found[path][0].numel(), 2), max(len(labels), 2)
        named = any(str(key).lower() in ("logits", "logit") for key in path)
        # A wider output may have classes that these rows lack, unless it reconstructs the input.
        fits = width == classes or (_numbered(labels, width) and width != x[0].numel())
        return named, width >= classes, found[path].is_floating_point(), fits

    best = max(map(merit, found))
    return {path: part for path, part in found.items() if merit(path) == best}


def _numbered(labels: Classes, width: int) -> bool:
    return all(label in range(width) for label in labels)


def _fit(scores: Tensor, labels: Classes) -> tuple[bool, bool]:
    """Whether an output has spare classes but answers with the labels, and whether it has none."""
    width, classes = max(scores[0].numel(), 2), max(len(labels), 2)
    answers = scores.reshape(len(scores), -1).float().argmax(1).tolist()
    known = [answer for answer in answers if answer in labels]
    answered = len(known) >= ANSWERED * len(answers) and len({*known}) >= min(len(labels), 2)
    return width > classes and answered, width == classes


def _last_layers(forward: Forward, x: Tensor, paths: list[Path]) -> list[Path]:
    """Those of these outputs that are not the features from which another is computed."""
    if len(paths) == 1 or not isinstance(forward, nn.Module):
        return paths
    parameters = [p.requires_grad_() for p in forward.parameters() if p.is_floating_point()]
    output, used = forward(x.clone()), {path: set[int]() for path in paths}
    for path in paths:
        if getattr(part := _follow(output, path), "requires_grad", False):
            slopes = torch.autograd.grad(
                part.sum(), parameters, retain_graph=True, allow_unused=True
            )
            used[path] = {i for i, slope in enumerate(slopes) if slope is not None}
    return [path for path in paths if not any(used[path] < other for other in used.values())]


def _follow(output: Any, path: Path) -> Any:
    for key in path:
        indexed = isinstance(output, Mapping | list | tuple)
        output = output[key] if indexed else getattr(output, str(key))
    return output


def _arrays(output: Any, path: Path) -> Iterator[tuple[Path, Tensor]]:
    parts: Mapping[Any, Any] = {}
    if isinstance(output, Tensor | np.ndarray):
        yield path, torch.as_tensor(output)
    elif isinstance(output, Mapping):
        parts = output
    elif isinstance(output, list | tuple):
        parts = dict(enumerate(output))
        if "logits" in (fields := getattr(output, "_fields", ())):
            parts = {fields.index("logits"): output[fields.index("logits")]}
    elif hasattr(output, "logits"):
        parts = {"logits": output.logits}
    elif dataclasses.is_dataclass(output):
        parts = {field.name: getattr(output, field.name) for field in dataclasses.fields(output)}
    for key, part in parts.items():
        yield from _arrays(part, (*path, key))


def _passes_autograd(reading: Reading, forward: Forward, x: Tensor) -> bool:
    given = x.clone().requires_grad_()
    try:
        scores = reading.scores(forward, given)
        if scores.requires_grad:
            torch.autograd.grad(scores.sum(), given, allow_unused=True)
    except RuntimeError as cause:
        if isinstance(cause, torch.OutOfMemoryError):
            raise
        return False
    return True


def _count_classes(
    reading: Reading, forward: Forward, x: Tensor, labels: Classes, integers: bool
) -> int:
    """How many classes a module has that returns the number of one among three or more. Else 0.

    The labels may be only some of its classes.
    """
    if reading.width > 1 or not (near := reading.scores(forward, x)).equal(near.round().abs()):
        return 0
    scores = far_and_near(partial(reading.scores, forward), x)
    scores = scores[~scores.isnan()]
    if not scores.equal(scores.round().abs()):
        return 0
    count = max(len(labels), int(scores.max()) + 1)
    # For two labels, whole floats may also be a rounded score, such as a percentage.
    if count < 3 or not (len(labels) > 2 or integers or {*labels} <= {*near[:, 0].tolist()}):
        return 0
    numeric = all(isinstance(label, int | float) for label in labels)
    numbered = numeric and (0 in labels or count > len(labels))
    return max(count, int(max(labels)) + 1) if numbered else count


def _interpret(reading: Reading, forward: Forward, x: Tensor) -> Reading:
    """What the scores are, by the range that they cannot leave.

    Logits may lie in [0, 1] on the data, and those of an untrained network on every input. Only a
    probability stays there whatever the inputs and the parameters.
    """
    if _kind(reading.scores(forward, x)) == "logit":
        return reading
    scores = far_and_near(partial(reading.scores, forward), x)
    scores = scores[~scores.isnan().any(1)]
    if (kind := _kind(scores)) == "logit":
        return reading
    if kind == "probability":
        # An ensemble's learnt weights do not survive random parameters, so these signs suffice.
        if reading.width > 1 and ((scores.sum(1) - 1).abs() < ROUNDING * reading.width).all():
            return evolve(reading, kind="distribution")
        if scores.min() < SATURATED and scores.max() > 1 - SATURATED:
            return evolve(reading, kind=kind)
    scores = torch.cat([scores, *_with_random_parameters(reading, forward, x)])
    return evolve(reading, kind=_kind(scores))


def _stops_at_zero(reading: Reading, forward: Forward, x: Tensor) -> bool:
    """A logit may be positive wherever it is tried, but it does not level off at zero."""
    if (near := reading.scores(forward, x)).min() < 0:
        return False
    scores = far_and_near(partial(reading.scores, forward), x)
    scores = torch.cat([scores, *_with_random_parameters(reading, forward, x)])
    known = scores[~scores.isnan()]
    return bool(len(known) and 0 <= known.min() <= VANISHED * near.max() and known.any())


def _kind(scores: Tensor) -> str:
    known = scores[~scores.isnan()]
    if not len(known):
        return "logit"
    low, high = known.aminmax()
    if low >= -ROUNDING * high and high <= 1 + ROUNDING:
        return "probability"
    # Several log-probabilities are logits as they stand.
    return (
        "log-probability"
        if scores.shape[1] == 1 and high <= -ROUNDING * low.clamp(min=-1)
        else "logit"
    )


def _with_random_parameters(reading: Reading, forward: Forward, x: Tensor) -> Iterator[Tensor]:
    if not isinstance(forward, nn.Module):
        return
    for scale in PARAMETER_SCALES:
        rng = np.random.default_rng(int(abs(scale)))
        for parameter in forward.parameters():
            parameter.copy_(torch.as_tensor(rng.normal(size=parameter.shape) * scale))
        with suppress(Exception):
            yield far_and_near(partial(reading.scores, forward), x)


def _log(p: Tensor) -> Tensor:
    return p.clamp(min=torch.finfo(p.dtype).tiny ** 0.5).log()


def _from_probability(p: Tensor, width: int) -> Tensor:
    logits = _log(p) - _log(1 - p)
    if width == 1:
        return logits
    # Several sigmoids may saturate together. The class that `argmax` picks then leads by a little.
    tied = (logits == logits.amax(1, keepdim=True)).sum(1, keepdim=True) > 1
    return logits.scatter_add(1, p.argmax(1, keepdim=True), TIE_LEAD * tied.to(p.dtype))


def _from_log_probability(log_p: Tensor, width: int) -> Tensor:
    return log_p - _log(-log_p.expm1())


def _from_class_number(number: Tensor, width: int) -> Tensor:
    logits = _log((number == torch.arange(width, device=number.device)).to(number.dtype))
    return logits + 0 * number  # NaN stays NaN.


_LOGITS: dict[str, Callable[[Tensor, int], Tensor]] = {
    "logit": lambda scores, width: scores,
    "probability": _from_probability,
    "distribution": lambda p, width: _log(p),
    "log-probability": _from_log_probability,
    "class number": _from_class_number,
}
