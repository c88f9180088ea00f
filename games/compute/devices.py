"""Chooses where a game computes: on the CPU, or on a CUDA card that works."""

import re
import warnings

import torch

NAME = re.compile(r"auto|(cpu|cuda)(:(0|[1-9]\d*))?")
CPU = torch.device("cpu")


def choose_device(device: str | torch.device) -> torch.device:
    """The device of this name. "auto" is the current card if it works, and otherwise the CPU."""
    name = str(device)
    if not NAME.fullmatch(name):
        raise ValueError(f"device must be 'auto', 'cpu' or 'cuda', not {device!r}")
    if name.startswith("cpu") or (name == "auto" and not torch.cuda.is_available()):
        return CPU
    if not torch.cuda.is_available():
        raise ValueError(f"device is {device!r}, but torch finds no CUDA card")
    try:
        return _working_card("cuda" if name == "auto" else name)
    except (RuntimeError, torch.cuda.DeferredCudaCallError) as cause:
        reason = "torch cannot compute on the card: " + str(cause).strip().partition("\n")[0]
        if name != "auto":
            raise ValueError(f"device is {device!r}, but {reason}") from cause
        warnings.warn(f"using the CPU, because {reason}", stacklevel=2)
        return CPU


def _working_card(name: str) -> torch.device:
    """The card with its index, once it has run one of torch's own kernels and one of cuBLAS.

    `is_available` only counts cards. It is true of one that is too old or too new for this build
    of torch, and of one that another process has filled or holds alone.
    """
    ones = torch.ones(2, 2, device=name, dtype=torch.float32)
    (ones @ ones).cpu()
    return ones.device
