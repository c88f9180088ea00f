"""The data matrix, dense or sparse, behind the few products that the kernel needs."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Iterator
from functools import cached_property
from typing import Self

import numpy as np
import torch
from attrs import field, frozen
from torch import Tensor

import gamekit.kernel.cpu as cpu
from gamekit.kernel.loops import Rows

#: Elements in a block of rows: small enough for a CPU's cache, large enough to keep a GPU busy.
BLOCK = {"cpu": 2**20, "cuda": 2**26}


def allocate(shape: tuple[int, ...], dtype: torch.dtype, device: torch.device) -> Tensor:
    """An uninitialised tensor. NumPy asks for huge pages, which fill about five times faster."""
    if device.type != "cpu":
        return torch.empty(shape, dtype=dtype, device=device)
    return torch.from_numpy(np.empty(shape, np.float32 if dtype == torch.float32 else np.float64))


def blocks(rows: int, width: int, device: torch.device, share: float = 1) -> Iterator[slice]:
    """Slices that cover the rows, each of at most a `share`-th of a block."""
    height = max(1, int(BLOCK[device.type] / share) // width)
    return (slice(start, min(start + height, rows)) for start in range(0, rows, height))


@frozen(eq=False)
class Matrix(ABC):
    """The (n, d) matrix whose row i is signs[i] data[i]. Nothing writes to `data`.

    Signs that are kept apart let a game use a caller's array or a mapped file in place.
    A product has the dtype of the vector that it is given.
    """

    data: Tensor
    signs: Tensor | None = field(default=None, kw_only=True)  # (n,), float64 ±1

    @property
    def shape(self) -> torch.Size:
        return self.data.shape

    @property
    def dtype(self) -> torch.dtype:
        return self.data.dtype

    @property
    def entries(self) -> int:
        """How many numbers are stored."""
        return (self.data if self.data.layout == torch.strided else self.data.values()).numel()

    @cached_property
    def longest(self) -> float:
        """The length of the longest row."""
        return float(self.row_squares.max()) ** 0.5

    def matvec(self, w: Tensor) -> Tensor:
        """(..., d) -> (..., n)."""
        out = self._products(w)
        return out if self.signs is None else out.mul_(self.signs)

    def rmatvec(self, a: Tensor) -> Tensor:
        """(..., n) -> (..., d)."""
        return self._row_sums(a if self.signs is None else a * self.signs.to(a.dtype))

    @property
    @abstractmethod
    def arrays(self) -> Rows:
        """`data` on the CPU as compiled loops read it, without a copy."""

    @property
    @abstractmethod
    def compilable(self) -> bool:
        """Whether the compiled loops can read the data where it is."""

    @property
    @abstractmethod
    def row_squares(self) -> Tensor:
        """‖zᵢ‖², (n,), in the data's dtype."""

    @abstractmethod
    def tensor(self) -> Tensor:
        """The matrix itself. It is a copy if the signs are kept apart."""

    @abstractmethod
    def rows(self, index: Tensor | slice) -> Self:
        """Some of the rows."""

    @abstractmethod
    def columns(self, index: Tensor) -> Self:
        """A copy of some of the columns."""

    @abstractmethod
    def block(self, rows: Tensor, columns: Tensor | None) -> Tensor:
        """A fresh, dense float64 copy of some rows and columns (None for all)."""

    @abstractmethod
    def column_squares(self, a: Tensor) -> Tensor:
        """Σᵢ aᵢ zᵢⱼ²: (n,) -> (d,)."""

    @abstractmethod
    def column_sizes(self, a: Tensor) -> Tensor:
        """Σᵢ aᵢ |zᵢⱼ|: (n,) -> (d,)."""

    @abstractmethod
    def absolute(self, w: Tensor) -> Tensor:
        """Σⱼ |zᵢⱼ wⱼ|: (d,) -> (n,)."""

    @abstractmethod
    def less_outer(self, y: Tensor, centre: Tensor) -> Self:
        """A float64 copy less yᵢ centreⱼ: (n,), (d,)."""

    @abstractmethod
    def scaled(self, factors: Tensor) -> Self:
        """A float64 copy with each column multiplied by its factor: (d,)."""

    @abstractmethod
    def _products(self, w: Tensor) -> Tensor:
        """`matvec` without the signs."""

    @abstractmethod
    def _row_sums(self, a: Tensor) -> Tensor:
        """`rmatvec` without the signs."""

    def _signs_of(self, index: Tensor | slice) -> Tensor | None:
        return None if self.signs is None else self.signs[index]

    def _signed(self, block: Tensor, rows: Tensor) -> Tensor:
        return block if self.signs is None else block.mul_(self.signs[rows, None])

    def _compiled_products(self, w: Tensor) -> Tensor:
        out = cpu.products(self.arrays, self.shape[0], _stacked(w, self.shape[1]))
        return torch.from_numpy(out.reshape(*w.shape[:-1], -1))

    def _compiled_row_sums(self, a: Tensor) -> Tensor:
        out = cpu.row_sums(self.arrays, self.shape[1], _stacked(a, self.shape[0]))
        return torch.from_numpy(out.reshape(*a.shape[:-1], -1))


def _stacked(vectors: Tensor, length: int) -> np.ndarray:
    """(..., length) as a row-major (k, length) array."""
    cpu.require_length(vectors.shape[-1], length)
    return np.ascontiguousarray(vectors.numpy().reshape(-1, vectors.shape[-1]))
