"""Sparse rows."""

from __future__ import annotations

import warnings
from functools import cached_property

import numpy as np
import scipy.sparse
import torch
from attrs import frozen
from torch import Tensor

import gamekit.kernel.copies as copies
from gamekit.kernel.loops import Rows
from gamekit.kernel.matrices import Matrix

#: With more vectors than this, SciPy's product beats the compiled loops.
FEW_VECTORS = 2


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
        few = 0 < vectors.numel() <= FEW_VECTORS * vectors.shape[-1]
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
