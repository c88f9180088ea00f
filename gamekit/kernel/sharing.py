"""Lets several matches on the same data share each pass over it.

A product with one vector is bound by reading the matrix, so one with thirty costs little more.
Each match runs as a coroutine, with its code unchanged, and pauses when it asks for a product.
When all have paused, those that ask for the same one are answered by a single matrix product.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple, TypeVar

import torch
from greenlet import getcurrent, greenlet
from torch import Tensor

from gamekit.base import threads

T = TypeVar("T")
#: A product of the data with (k, ...) vectors.
Product = Callable[[Tensor, Tensor], Tensor]


class _Request(NamedTuple):
    product: Product
    data: Tensor
    vectors: Tensor  # (k, m)


class _Job(greenlet):
    #: From the address of a game's matrix to the equal one that is read in its place.
    matrices: Mapping[int, Tensor]


def shared(data: Tensor) -> bool:
    """Whether the caller is one of several jobs that read this matrix."""
    job = getcurrent()
    if not isinstance(job, _Job):
        return False
    whole = job.matrices.get(data.data_ptr())
    return whole is not None and whole.shape == data.shape


def ask(product: Product, data: Tensor, vectors: Tensor) -> Tensor:
    """Wait for the other jobs, and return this one's part of the product: (..., m) -> (..., n)."""
    job = getcurrent()
    assert isinstance(job, _Job) and job.parent is not None
    # Torch keeps its modes for the thread, so this job's are put aside while others run.
    with torch.inference_mode(False), threads.serially(threads.LONG):
        stacked = vectors.reshape(-1, vectors.shape[-1])
        answer = job.parent.switch(_Request(product, job.matrices[data.data_ptr()], stacked))
    return answer.view(*vectors.shape[:-1], -1)


def together(jobs: Sequence[Callable[[], T]], matrices: Sequence[Tensor]) -> list[T]:
    """The jobs' results. Their products with these matrices, or with equal ones, are shared."""
    firsts: list[Tensor] = []
    places = {}
    for address, data in {data.data_ptr(): data for data in matrices}.items():
        places[address] = next((first for first in firsts if first.equal(data)), data)
        firsts += [data] * (places[address].data_ptr() == address)
    running = [_Job(job) for job in jobs]
    try:
        for job in running:
            job.matrices = places
        states = [job.switch() for job in running]
        while group := _largest_group(states):
            product, data, _ = states[group[0]]
            asked = [states[i].vectors for i in group]
            answers = product(data, torch.cat(asked)).split([*map(len, asked)])
            for i, answer in zip(group, answers, strict=True):
                states[i] = running[i].switch(answer.clone(memory_format=torch.contiguous_format))
        return states
    finally:
        for job in running:
            job.throw()  # After an error, the others end too.


def _largest_group(states: Sequence[object]) -> list[int]:
    """The most jobs that wait for one product. Any that fall behind so gather into groups again."""
    groups: dict[object, list[int]] = {}
    for i, state in enumerate(states):
        if isinstance(state, _Request):
            key = state.product, state.data.data_ptr(), state.vectors.dtype
            groups.setdefault(key, []).append(i)
    return max(groups.values(), key=len, default=[])
