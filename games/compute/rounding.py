"""Moving rows in floating point without leaving the budget."""

import torch
from torch import Tensor


def no_further(start: Tensor, end: Tensor, delta: Tensor) -> Tensor:
    """`end`, one float nearer to `start` wherever rounding has put it more than |delta| away.

    `start` and `end` have one dtype, and `end` is overwritten.
    """
    excess = (end.double() - start).abs_().sub_(delta.abs())
    # The target is `start` where there is an excess, and elsewhere `end`, which then stays.
    return end.nextafter_(torch.lerp(end, start, excess.sign_().relu_().to(end.dtype)))
