"""The data matrix, dense or sparse, behind the few products that the kernel needs."""

from __future__ import annotations

import warnings
from abc import ABC, abstractmethod
from collections.abc import Iterator
from contextlib import AbstractContextManager, nullcontext
from functools import cached_property
from typing import Self

import numpy as np
import scipy.sparse
import torch
from attrs import field, frozen
from torch import Tensor
from torch.nn.functional import linear

import gamekit.kernel.copies as copies
import gamekit.kernel.cpu as cpu
import gamekit.kernel.sharing as sharing
from gamekit.base.threads import LONG, serially
from gamekit.kernel.loops import Rows

#: Elements in a block of rows: small enough for a CPU's cache, large enough to keep a GPU busy.
BLOCK = {"cpu": 2**20, "cuda": 2**26}
#: Below this many dense entries, torch's product is as quick as a compiled one, and needs no wait.
SMALL = 2**16
#: With more vectors than this, a library's matrix product beats the compiled loops.
FEW_VECTORS = {"dense": 16, "sparse": 2}
#: To read only the rows that count beats a shared pass while they are fewer than this share.
FEW_ROWS = 1 / 6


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
            block = torch.from_numpy(copies.gather(*self.arrays, rows.numpy(), columns.numpy()))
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
        few = 0 < vectors.numel() <= FEW_VECTORS["dense"] * vectors.shape[-1]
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


def _stacked(vectors: Tensor, length: int) -> np.ndarray:
    """(..., length) as a row-major (k, length) array."""
    cpu.require_length(vectors.shape[-1], length)
    return np.ascontiguousarray(vectors.numpy().reshape(-1, vectors.shape[-1]))


@frozen(eq=False)
class Sparse(Matrix):
    """In CSR form, with no entry repeated. Its arithmetic is always in float64."""

    #: On a card, the product with the transpose is quick only if that is held too.
    transposed: Tensor | None = None

    @classmethod
    def copy_of(cls, data: Tensor, signs: Tensor | None, device: torch.device) -> Sparse:
        """A float64 copy of a CSR tensor. The signs are kept apart."""
        starts, columns = (
            x.to(device, copy=True) for x in (data.crow_indices(), data.col_indices())
        )
        values = data.values().to(device, torch.float64, copy=True)
        return cls(csr_tensor(starts, columns, values, data.shape[1]), signs=signs).paired()

    @property
    def dtype(self) -> torch.dtype:
        return torch.float64

    @cached_property
    def arrays(self) -> Rows:
        data = self.data
        return data.crow_indices().numpy(), data.col_indices().numpy(), data.values().numpy()

    @property
    def compilable(self) -> bool:
        return self.data.is_cpu

    @cached_property
    def row_squares(self) -> Tensor:
        if not self.compilable:
            return self._with(self._values().square()).matvec(
                self._values().new_ones(self.shape[1])
            )
        (starts, _, values), out = self.arrays, np.empty(self.shape[0])
        copies.sparse_squares(starts, values, out)
        return torch.from_numpy(out)

    def tensor(self) -> Tensor:
        if self.signs is None and self.data.dtype == self.dtype:
            return self.data
        lengths = self.data.crow_indices().diff()
        signs = 1 if self.signs is None else self.signs.repeat_interleave(lengths)
        return self._with(self._values() * signs).data

    def rows(self, index: Tensor | slice) -> Sparse:
        starts = self.data.crow_indices()
        first, lengths = starts[:-1][index], starts[1:][index] - starts[:-1][index]
        starts = torch.nn.functional.pad(lengths.cumsum(0), (1, 0))
        entries = (first - starts[:-1]).repeat_interleave(lengths)
        entries += torch.arange(len(entries), device=entries.device)
        columns, values = self.data.col_indices()[entries], self.data.values()[entries]
        return Sparse(
            csr_tensor(starts, columns, values, self.shape[1]), signs=self._signs_of(index)
        )

    def columns(self, index: Tensor) -> Sparse:
        places = index.new_full((self.shape[1],), -1)
        places[index] = torch.arange(len(index), device=index.device)
        columns = places[self.data.col_indices()]
        kept = columns >= 0
        starts = torch.nn.functional.pad(kept.cumsum(0), (1, 0))[self.data.crow_indices()]
        data = csr_tensor(starts, columns[kept], self.data.values()[kept], len(index))
        return Sparse(data, signs=self.signs).paired()

    def paired(self) -> Sparse:
        """The matrix with its transpose, for one that will be multiplied often on a card."""
        if self.compilable:
            return self
        rows = torch.repeat_interleave(self.data.crow_indices().diff())
        columns, order = self.data.col_indices().sort(stable=True)
        counts = columns.bincount(minlength=self.shape[1])
        starts = torch.nn.functional.pad(counts.cumsum(0), (1, 0))
        transposed = csr_tensor(starts, rows[order], self.data.values()[order], self.shape[0])
        return Sparse(self.data, transposed, signs=self.signs)

    def block(self, rows: Tensor, columns: Tensor | None) -> Tensor:
        some = self.rows(rows) if columns is None else self.rows(rows).columns(columns)
        return self._signed(some.data.to_dense().double(), rows)

    def column_squares(self, a: Tensor) -> Tensor:
        return self._with(self._values().square()).rmatvec(a)

    def column_sizes(self, a: Tensor) -> Tensor:
        return self._with(self._values().abs()).rmatvec(a)

    def absolute(self, w: Tensor) -> Tensor:
        return self._with(self._values().abs()).matvec(w.abs())

    def less_outer(self, y: Tensor, centre: Tensor) -> Sparse:
        rows, columns = torch.arange(len(y), device=y.device), centre.nonzero()[:, 0]
        places = torch.cartesian_prod(rows, columns).T
        outer = sparse_tensor(places, torch.outer(y, centre[columns]).view(-1), self.shape)
        return as_matrix((self.tensor().to_sparse_coo() - outer).coalesce()).paired()

    def scaled(self, factors: Tensor) -> Sparse:
        data = self._with(self._values() * factors[self.data.col_indices()]).data
        return Sparse(data, signs=self.signs).paired()

    def _products(self, w: Tensor) -> Tensor:
        if w.requires_grad:
            return _product(self._with(self._values()).data, w)
        if self._suits_loops(w):
            return self._compiled_products(w.double()).to(w.dtype)
        return _product(self._scipy if self.compilable else self.data, w)

    def _row_sums(self, a: Tensor) -> Tensor:
        if self._suits_loops(a):
            return self._compiled_row_sums(a.double()).to(a.dtype)
        if self.compilable:
            return _product(self._scipy.T, a)
        return _product(self.data.t() if self.transposed is None else self.transposed, a)

    def _suits_loops(self, vectors: Tensor) -> bool:
        few = 0 < vectors.numel() <= FEW_VECTORS["sparse"] * vectors.shape[-1]
        return few and self.compilable

    @cached_property
    def _scipy(self) -> scipy.sparse.csr_array:
        return scipy.sparse.csr_array(self.arrays[::-1], self.shape)

    def _values(self) -> Tensor:
        return self.data.values().double()

    def _with(self, values: Tensor) -> Sparse:
        """Other values in the same places, without signs."""
        starts, columns = self.data.crow_indices(), self.data.col_indices()
        return Sparse(csr_tensor(starts, columns, values, self.shape[1]))


def csr_tensor(starts: Tensor, columns: Tensor, values: Tensor, width: int) -> Tensor:
    """A CSR tensor that shares these arrays. The caller vouches for them."""
    shape, starts = (len(starts) - 1, width), starts.to(columns.dtype)
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Sparse (CSR tensor support|invariant checks)")
        return torch.sparse_csr_tensor(
            starts, columns, values, shape, device=values.device, check_invariants=False
        )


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


def _product(matrix: Tensor | scipy.sparse.sparray, x: Tensor) -> Tensor:
    """A library's product of a sparse matrix with (..., m) vectors."""
    columns = x.double().contiguous() if x.ndim == 1 else x.double().flatten(0, -2).T
    if isinstance(matrix, Tensor):
        out = matrix @ columns
    else:
        out = torch.from_numpy(matrix @ columns.numpy())
    return (out if x.ndim == 1 else out.T.unflatten(0, x.shape[:-1])).to(x.dtype)
