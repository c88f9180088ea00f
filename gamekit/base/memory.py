"""Refuses work that cannot fit in memory, before any of it is allocated."""

import psutil

from gamekit.base.errors import Unsupported

#: Work of fewer bytes is not worth asking the system about.
NEGLIGIBLE = 2**26


def free() -> int:
    return psutil.virtual_memory().available


def require(size: float, what: str, advice: str, device: object = "cpu") -> None:
    """Raise unless `size` more bytes are free.

    The host may promise memory that it lacks and then kill the process. A CUDA card refuses at
    once by itself, so it is not asked.
    """
    if size <= NEGLIGIBLE or str(device) != "cpu":
        return
    if size > (left := free()):
        raise Unsupported(
            f"{what} needs about {size / 1e9:,.1f} GB of memory, and {left / 1e9:,.1f} GB is "
            f"free: {advice}"
        )
