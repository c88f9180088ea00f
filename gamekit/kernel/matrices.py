"""The data matrix, dense or sparse, behind the few products that the kernel needs."""

from __future__ import annotations

import warnings
from collections.abc import Iterator
from functools import cached_property
from typing import TypeAlias

import numpy as np
import torch
from attrs import frozen
from torch import Tensor

import gamekit.kernel.sharing as sharing

#: Elements in a block of rows: small enough for a CPU's cache, large enough to keep a GPU busy.
BLOCK = {"cpu": 2**20, "cuda": 2**26}
#: Below this many elements, a product is not worth sharing among threads.
SERIAL = 2**17


def allocate(shape: tuple[int, ...], dtype: torch.dtype, device: torch.device) -> Tensor:
    """An uninitialised tensor. NumPy asks for huge pages, which fill about five times faster."""
    if device.type != "cpu":
        return torch.empty(shape, dtype=dtype, device=device)
    return torch.from_numpy(np.empty(shape, np.float32 if dtype == torch.float32 else np.float64))


def blocks(rows: int, width: int, device: torch.device, share: float = 1) -> Iterator[slice]:
    """Slices that cover the rows, each of at most a `share`-th of a block."""
    threads = torch.get_num_threads()
    height = max(1, int(BLOCK[device.type] / share) // width)
    height -= height % threads if height > threads else 0
    return (slice(start, min(start + height, rows)) for start in range(0, rows, height))


@frozen(eq=False)
class Dense:
    """An (n, d) matrix. A product has the dtype of the vector that it is given."""

    data: Tensor

    @property
    def shape(self) -> torch.Size:
        return self.data.shape

    @property
    def dtype(self) -> torch.dtype:
        return self.data.dtype

    def matvec(self, w: Tensor) -> Tensor:
        """(..., d) -> (..., n)."""
        if w.ndim == 2 and w.shape[0] == 1:
            return self.matvec(w[0])[None]
        if w.ndim == 1 and sharing.shared(self.data):
            return sharing.ask(_matvec, self.data, w)
        if w.dtype != self.dtype:
            return torch.cat([block.matvec(w) for _, block in self._cast(w.dtype)], -1)
        slabs = self._slabs() if w.ndim == 1 else None
        if slabs is None:
            return torch.nn.functional.linear(w, self.data)
        head = torch.bmm(w.expand(len(slabs), 1, -1), slabs.mT).view(-1)
        if len(head) == len(self.data):
            return head
        return torch.cat([head, self.data[len(head) :] @ w])

    def rmatvec(self, a: Tensor) -> Tensor:
        """(..., n) -> (..., d)."""
        if a.ndim == 1 and sharing.shared(self.data):
            return sharing.ask(_rmatvec, self.data, a)
        if a.dtype != self.dtype:
            parts = [block.rmatvec(a[..., rows]) for rows, block in self._cast(a.dtype)]
            return torch.stack(parts).sum(0)
        slabs = self._slabs() if a.ndim == 1 else None
        if slabs is None:
            return a @ self.data
        split = slabs.shape[0] * slabs.shape[1]
        total = torch.bmm(a[:split].view(len(slabs), 1, -1), slabs).sum((0, 1))
        return total if split == len(a) else total.addmv_(self.data[split:].T, a[split:])

    def rows(self, index: Tensor | slice) -> Dense:
        if isinstance(index, slice):
            return Dense(self.data[index])
        out = allocate((index.shape[0], self.shape[1]), self.dtype, self.data.device)
        return Dense(torch.index_select(self.data, 0, index, out=out))

    def columns(self, index: Tensor) -> Dense:
        return Dense(self.data.gather(1, index.expand(self.shape[0], -1)))

    def block(self, rows: Tensor, columns: Tensor | None) -> Tensor:
        """A fresh float64 copy of some rows and columns (None for all)."""
        if columns is None:
            return self.rows(rows).data.double()
        places = (rows[:, None] * self.shape[1] + columns).view(-1)
        return self.data.reshape(-1).index_select(0, places).view(len(rows), -1).double()

    def column_squares(self, a: Tensor) -> Tensor:
        """Σᵢ aᵢ zᵢⱼ²: (n,) -> (d,)."""
        parts = blocks(len(a), self.shape[1], a.device, 4)
        return torch.stack([a[rows] @ self.data[rows].to(a).square() for rows in parts]).sum(0)

    def column_sizes(self, a: Tensor) -> Tensor:
        """Σᵢ aᵢ |zᵢⱼ|: (n,) -> (d,)."""
        parts = blocks(len(a), self.shape[1], a.device, 4)
        return torch.stack([a[rows] @ self.data[rows].to(a).abs() for rows in parts]).sum(0)

    @cached_property
    def longest(self) -> float:
        """The length of the longest row."""
        return float(torch.linalg.vector_norm(self.data, dim=1).max())

    def absolute(self, w: Tensor) -> Tensor:
        """Σⱼ |zᵢⱼ wⱼ|: (d,) -> (n,)."""
        parts = blocks(self.shape[0], len(w), w.device, 4)
        return torch.cat([self.data[rows].abs().to(w.dtype) @ w.abs() for rows in parts])

    def less_outer(self, y: Tensor, centre: Tensor) -> Dense:
        """A float64 copy less yᵢ centreⱼ: (n,), (d,)."""
        return Dense(self.data.to(centre.dtype, copy=True).addr_(y, centre, alpha=-1))

    def scaled(self, factors: Tensor) -> Dense:
        """A float64 copy with each column multiplied by its factor: (d,)."""
        return Dense(self.data * factors)

    def _slabs(self) -> Tensor | None:
        """The leading rows as one slab per thread.

        MKL keeps a matrix-vector product on one core of some CPUs; a batched product uses all.
        """
        data = self.data
        if data.numel() < SERIAL or data.is_cuda:
            return None
        threads = torch.get_num_threads()
        height = data.shape[0] // threads
        if threads == 1 or height == 0:
            return None
        return data[: threads * height].unflatten(0, (threads, height))

    def _cast(self, dtype: torch.dtype) -> Iterator[tuple[slice, Dense]]:
        """The rows in another dtype, a block at a time through one buffer."""
        buffer = None
        for rows in blocks(self.shape[0], self.shape[1], self.data.device, 2):
            source = self.data[rows]
            if buffer is None:
                buffer = torch.empty_like(source, dtype=dtype)
            yield rows, Dense(buffer[: len(source)].copy_(source))


def _matvec(data: Tensor, w: Tensor) -> Tensor:
    return Dense(data).matvec(w)


def _rmatvec(data: Tensor, a: Tensor) -> Tensor:
    return Dense(data).rmatvec(a[0])[None] if len(a) == 1 else Dense(data).rmatvec(a)


@frozen(eq=False)
class Sparse:
    """An (n, d) float64 matrix in CSR form, with its transpose where both products must be fast."""

    data: Tensor
    transposed: Tensor | None = None

    @property
    def shape(self) -> torch.Size:
        return self.data.shape

    @property
    def dtype(self) -> torch.dtype:
        return self.data.dtype

    def matvec(self, w: Tensor) -> Tensor:
        return _product(self.data, w)

    def rmatvec(self, a: Tensor) -> Tensor:
        return _product(self.data.t() if self.transposed is None else self.transposed, a)

    def rows(self, index: Tensor | slice) -> Sparse:
        if isinstance(index, slice):
            index = torch.arange(self.shape[0], device=self.data.device)[index]
        places, values = self._entries(index)
        shape = len(index), self.shape[1]
        return as_matrix(sparse_tensor(places, values, shape))

    def columns(self, index: Tensor) -> Sparse:
        assert self.transposed is not None
        across = Sparse(self.transposed).rows(index)
        return Sparse(across._transpose(), across.data)

    def paired(self) -> Sparse:
        """The matrix with its transpose, for one that will be multiplied often."""
        return Sparse(self.data, self._transpose())

    def block(self, rows: Tensor, columns: Tensor | None) -> Tensor:
        (row, column), values = self._entries(rows)
        width = self.shape[1]
        if columns is not None:
            # The columns that are left out all land in one spare column.
            place = row.new_full((width,), width := len(columns))
            place[columns] = torch.arange(width, device=row.device)
            column = place[column]
        out = values.new_zeros(len(rows), width + 1)
        return out.index_put_((row, column), values)[:, :width].contiguous()

    def column_squares(self, a: Tensor) -> Tensor:
        weights = a.repeat_interleave(self.data.crow_indices().diff())
        squares = weights * self.data.values().square()
        return a.new_zeros(self.shape[1]).index_add_(0, self.data.col_indices(), squares)

    def column_sizes(self, a: Tensor) -> Tensor:
        return Sparse(self.data.abs()).rmatvec(a)

    @cached_property
    def longest(self) -> float:
        totals = torch.nn.functional.pad(self.data.values().square().cumsum(0), (1, 0))
        return float(totals[self.data.crow_indices()].diff().max().sqrt())

    def absolute(self, w: Tensor) -> Tensor:
        return _product(self.data.abs(), w.abs())

    def less_outer(self, y: Tensor, centre: Tensor) -> Sparse:
        rows, columns = torch.arange(len(y), device=y.device), centre.nonzero()[:, 0]
        places = torch.cartesian_prod(rows, columns).T
        outer = sparse_tensor(places, torch.outer(y, centre[columns]).view(-1), self.shape)
        return as_matrix((self.data.to_sparse_coo() - outer).coalesce()).paired()

    def scaled(self, factors: Tensor) -> Sparse:
        places, values = self._entries(torch.arange(self.shape[0], device=factors.device))
        return as_matrix(sparse_tensor(places, values * factors[places[1]], self.shape)).paired()

    def _transpose(self) -> Tensor:
        rows = torch.repeat_interleave(self.data.crow_indices().diff())
        columns, order = self.data.col_indices().sort(stable=True)
        places, shape = torch.stack([columns, rows[order]]), (self.shape[1], self.shape[0])
        return as_matrix(sparse_tensor(places, self.data.values()[order], shape)).data

    def _entries(self, rows: Tensor) -> tuple[Tensor, Tensor]:
        """The (2, k) places and (k,) values of these rows' entries, the rows renumbered."""
        starts = self.data.crow_indices()[rows]
        lengths = self.data.crow_indices()[rows + 1] - starts
        row = torch.repeat_interleave(lengths)
        entry = torch.arange(len(row), device=row.device)
        entry += (starts - lengths.cumsum(0) + lengths)[row]
        return torch.stack([row, self.data.col_indices()[entry]]), self.data.values()[entry]


def sparse_tensor(places: Tensor, values: Tensor, shape: tuple[int, ...]) -> Tensor:
    """A COO tensor from (2, k) places that lie inside the shape, in order and without repeats."""
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Sparse invariant checks")  # torch 2.11 warns anyway.
        return torch.sparse_coo_tensor(
            places, values, shape, device=values.device, is_coalesced=True, check_invariants=False
        )


def as_matrix(coo: Tensor) -> Sparse:
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Sparse CSR tensor support is in beta")
        return Sparse(coo.double().to_sparse_csr())


def _product(matrix: Tensor, x: Tensor) -> Tensor:
    if x.ndim == 1:
        return (matrix @ x.double().contiguous()).to(x.dtype)
    return (matrix @ x.double().flatten(0, -2).T).T.unflatten(0, x.shape[:-1]).to(x.dtype)


Matrix: TypeAlias = Dense | Sparse
