"""Dense rows."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import AbstractContextManager, nullcontext
from functools import cached_property

import numpy as np
import torch
from attrs import frozen
from torch import Tensor
from torch.nn.functional import linear

import gamekit.kernel.copies as copies
import gamekit.kernel.cpu as cpu
import gamekit.kernel.sharing as sharing
from gamekit.base.threads import LONG, serially
from gamekit.kernel.loops import Rows
from gamekit.kernel.matrices import Matrix, allocate, blocks

#: Below this many dense entries, torch's product is as quick as a compiled one, and needs no wait.
SMALL = 2**16
#: With more vectors than this, a library's matrix product beats the compiled loops.
FEW_VECTORS = 16
#: To read only the rows that count beats a shared pass while they are fewer than this share.
FEW_ROWS = 1 / 6


@frozen(eq=False)
class Dense(Matrix):
    """float32 or float64, with any strides."""

    @classmethod
    def copy_of(
        cls, data: Tensor, signs: Tensor | None, dtype: torch.dtype, device: torch.device
    ) -> Dense:
        """A row-major copy with the signs multiplied in."""
        z = cls(allocate(data.shape, dtype, device))
        if data.is_cpu and z.data.is_cpu:
            factors = None if signs is None else signs.to(dtype).numpy()
            squares = cpu.copy(data.numpy(), factors, z.data.numpy())
            object.__setattr__(z, "row_squares", torch.from_numpy(squares))
        elif signs is None:
            z.data.copy_(data)
        elif data.device == z.data.device and data.dtype == dtype:
            torch.mul(data, signs.to(dtype)[:, None], out=z.data)
        else:
            z.data.copy_(data).mul_(signs.to(dtype)[:, None])
        return z

    @property
    def arrays(self) -> Rows:
        return (self.data.numpy(),)

    @property
    def compilable(self) -> bool:
        return self.data.is_cpu and self.data.is_contiguous()

    @cached_property
    def row_squares(self) -> Tensor:
        if self.data.is_cpu:
            return torch.from_numpy(cpu.row_squares(self.data.numpy()))
        return torch.linalg.vector_norm(self.data, dim=1).square_()

    def tensor(self) -> Tensor:
        return self.data if self.signs is None else self.data * self.signs.to(self.dtype)[:, None]

    def rows(self, index: Tensor | slice) -> Dense:
        if isinstance(index, slice):
            return Dense(self.data[index], signs=self._signs_of(index))
        out = allocate((index.shape[0], self.shape[1]), self.dtype, self.data.device)
        return Dense(torch.index_select(self.data, 0, index, out=out), signs=self._signs_of(index))

    def columns(self, index: Tensor) -> Dense:
        if self.compilable:
            every = np.arange(self.shape[0])
            some = copies.gather(self.data.numpy(), every, index.numpy())
            return Dense(torch.from_numpy(some), signs=self.signs)
        return Dense(self.data.gather(1, index.expand(self.shape[0], -1)), signs=self.signs)

    def block(self, rows: Tensor, columns: Tensor | None) -> Tensor:
        if columns is None:
            block = self.rows(rows).data
        elif self.compilable:
            block = torch.from_numpy(
                copies.gather(self.data.numpy(), rows.numpy(), columns.numpy())
            )
        else:
            block = self.data[rows[:, None], columns].contiguous()
        return self._signed(block.double(), rows)

    def column_squares(self, a: Tensor) -> Tensor:
        parts = blocks(len(a), self.shape[1], a.device, 4)
        return torch.stack([a[rows] @ self.data[rows].to(a).square() for rows in parts]).sum(0)

    def column_sizes(self, a: Tensor) -> Tensor:
        parts = blocks(len(a), self.shape[1], a.device, 4)
        return torch.stack([a[rows] @ self.data[rows].to(a).abs() for rows in parts]).sum(0)

    def absolute(self, w: Tensor) -> Tensor:
        parts = blocks(self.shape[0], len(w), w.device, 4)
        return torch.cat([self.data[rows].abs().to(w.dtype) @ w.abs() for rows in parts])

    def less_outer(self, y: Tensor, centre: Tensor) -> Dense:
        y = y if self.signs is None else y * self.signs
        copy = Dense.copy_of(self.data, None, centre.dtype, centre.device).data
        return Dense(copy.addr_(y, centre, alpha=-1), signs=self.signs)

    def scaled(self, factors: Tensor) -> Dense:
        return Dense(self.data * factors, signs=self.signs)

    def _products(self, w: Tensor) -> Tensor:
        if 0 < w.numel() <= 2 * w.shape[-1] and sharing.shared(self.data):
            return sharing.ask(_matvec, self.data, w)
        if self._suits_loops(w):
            return self._compiled_products(w)
        with self._threads():
            if w.dtype == self.dtype:
                return linear(w, self.data)
            return torch.cat([linear(w, block) for _, block in self._cast(w.dtype)], -1)

    def _row_sums(self, a: Tensor) -> Tensor:
        shared = a.ndim == 1 and sharing.shared(self.data)
        if shared and (a.is_cuda or a.count_nonzero() > FEW_ROWS * len(a)):
            return sharing.ask(_rmatvec, self.data, a)
        if self._suits_loops(a):
            return self._compiled_row_sums(a)
        with self._threads():
            if a.dtype == self.dtype:
                return a @ self.data
            return torch.stack([a[..., i] @ block for i, block in self._cast(a.dtype)]).sum(0)

    def _threads(self) -> AbstractContextManager[None]:
        """A long product gets all of torch's threads, even in the midst of short calls."""
        return serially(LONG) if self.data.numel() >= LONG else nullcontext()

    def _suits_loops(self, vectors: Tensor) -> bool:
        # Rows go four at a time, so a threat's one or two would be read in vain.
        large = self.data.numel() > SMALL and self.shape[0] >= 4
        few = 0 < vectors.numel() <= FEW_VECTORS * vectors.shape[-1]
        return large and few and self.compilable and not vectors.requires_grad

    def _cast(self, dtype: torch.dtype) -> Iterator[tuple[slice, Tensor]]:
        """The rows in another dtype, a block at a time through one buffer."""
        buffer = None
        for rows in blocks(self.shape[0], self.shape[1], self.data.device, 2):
            source = self.data[rows]
            if buffer is None:
                buffer = torch.empty_like(source, dtype=dtype)
            yield rows, buffer[: len(source)].copy_(source)


def _matvec(data: Tensor, w: Tensor) -> Tensor:
    return Dense(data).matvec(w)


def _rmatvec(data: Tensor, a: Tensor) -> Tensor:
    return Dense(data).rmatvec(a)
