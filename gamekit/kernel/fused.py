"""The Triton kernel: risk, duals and Σ aᵢzᵢ in one read of the data."""

from __future__ import annotations

import torch
import triton
import triton.language as tl
from torch import Tensor

#: By the bytes in a padded row: the bytes in a tile, the warps in a program, and the programs on
#: a multiprocessor. Tuned on Hopper. A wider row than these does not fit in registers between its
#: two uses, so it is read again if its α is not zero.
TILES = {
    2**8: (2**12, 1, 32),
    2**10: (2**13, 1, 12),
    2**12: (2**14, 4, 4),
    2**14: (2**15, 4, 2),
    2**15: (2**16, 8, 1),
    2**16: (2**16, 16, 1),
}


@triton.jit
def _loss(margin, LOSS: tl.constexpr):  # type: ignore[no-untyped-def]
    """ℓ(m) and α = -ℓ'(m)."""
    if LOSS == "hinge":
        return tl.maximum(1 - margin, 0), (margin < 1).to(margin.dtype)
    else:  # noqa: RET505 (Triton prunes by branch)
        tl.static_assert(LOSS == "logistic")
        small = tl.exp(-tl.abs(margin))
        # log(1 + x), corrected for the rounding of 1 + x.
        total = 1 + small
        log1p = tl.log(total) + (small - (total - 1)) / total
        return tl.maximum(-margin, 0) + log1p, tl.where(margin > 0, small, 1) / total


@triton.jit
def _sweep(  # type: ignore[no-untyped-def]
    z,
    w,
    offsets,
    masses,
    duals,
    totals,
    n,
    d,
    row_stride,
    column_stride,
    offset_stride,
    LOSS: tl.constexpr,
    HEIGHT: tl.constexpr,
    WIDTH: tl.constexpr,
    WHOLE: tl.constexpr,
):
    """Each program takes every so-many-th tile of rows, and writes its sums to a row of `totals`.

    WHOLE says that WIDTH covers a row. All offsets are 64-bit.
    """
    dtype = totals.dtype.element_ty
    program = tl.program_id(0).to(tl.int64)
    totals += program * (d + 1)
    columns = tl.arange(0, WIDTH).to(tl.int64)
    risk = tl.zeros([HEIGHT], dtype)
    if WHOLE:
        weights = tl.load(w + columns, columns < d, other=0)
        row_sum = tl.zeros([HEIGHT, WIDTH], dtype)
    for first in range(program * HEIGHT, n, tl.num_programs(0) * HEIGHT):
        rows = first + tl.arange(0, HEIGHT).to(tl.int64)
        real = rows < n
        starts = z + rows[:, None] * row_stride
        margin = tl.load(offsets + rows * offset_stride, real, other=0)
        mass = tl.load(masses + rows, real, other=0)
        if WHOLE:
            inside = real[:, None] & (columns < d)[None, :]
            tile = tl.load(starts + columns[None, :] * column_stride, inside, other=0).to(dtype)
            margin += tl.sum(tile * weights[None, :], 1)
        else:
            products = tl.zeros([HEIGHT, WIDTH], dtype)
            for left in range(0, d, WIDTH):
                span = left + columns
                inside = real[:, None] & (span < d)[None, :]
                part = tl.load(starts + span[None, :] * column_stride, inside, other=0).to(dtype)
                products += part * tl.load(w + span, span < d, other=0)[None, :]
            margin += tl.sum(products, 1)
        value, alpha = _loss(margin, LOSS)
        risk += value * mass
        a = alpha * mass
        tl.store(duals + rows, a, real)
        if WHOLE:
            row_sum += tile * a[:, None]
        else:
            for left in range(0, d, WIDTH):
                span = left + columns
                inside = (a != 0)[:, None] & (span < d)[None, :]
                part = tl.load(starts + span[None, :] * column_stride, inside, other=0).to(dtype)
                so_far = tl.load(totals + span, span < d)
                tl.store(totals + span, so_far + tl.sum(part * a[:, None], 0), span < d)
            tl.debug_barrier()  # The next tile reads what this one stored.
    if WHOLE:
        tl.store(totals + columns, tl.sum(row_sum, 0), columns < d)
    tl.store(totals + d, tl.sum(risk, 0))


def plan(width: int, itemsize: int) -> tuple[dict[str, int], int, int]:
    """The tile's shape, the warps in a program, and the programs on each multiprocessor."""
    padded = triton.next_power_of_2(width)
    for most, (tile, warps, resident) in TILES.items():
        if padded * itemsize <= most:
            height = min(tile // itemsize // padded, 128)
            return {"HEIGHT": height, "WIDTH": padded, "WHOLE": True}, warps, resident
    return {"HEIGHT": 16, "WIDTH": 2**12 // itemsize, "WHOLE": False}, 16, 1


def sweep(
    z: Tensor, w: Tensor, offsets: Tensor, masses: Tensor, loss: str
) -> tuple[Tensor, Tensor, Tensor]:
    """Σ massᵢ ℓ(mᵢ), aᵢ = massᵢ αᵢ and Σ aᵢzᵢ, for the margins m = zw + offsets.

    z is (n, d) with any strides. w is (d,), masses (n,), offsets (n,) or (1,): all in the dtype
    of the arithmetic. Sums are added in a fixed order, so a result repeats exactly.
    """
    n, d = z.shape
    shape, warps, resident = plan(d, w.element_size())
    processors = (
        torch.cuda.get_device_properties(z.device).multi_processor_count if z.is_cuda else 1
    )
    programs = min(triton.cdiv(n, shape["HEIGHT"]), processors * resident)
    duals = w.new_empty(n)
    totals = (w.new_empty if shape["WHOLE"] else w.new_zeros)((programs, d + 1))
    offsets = offsets.expand(n)
    with torch.cuda.device_of(z):
        _sweep[(programs,)](
            *(z, w.contiguous(), offsets, masses.contiguous(), duals, totals),
            *(n, d, *z.stride(), offsets.stride(0), loss),
            **shape,
            num_warps=warps,
        )
    total = totals.sum(0)
    return total[d], duals, total[:d]
