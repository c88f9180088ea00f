"""The Triton kernel, training and the solver on a CUDA card."""

from __future__ import annotations

from collections.abc import Iterator

import torch

from benchmarks import data, linear, peers
from benchmarks.harness import Comparison, timed
from games import LinearGame

SHAPES = [(1_000_000, 2001), (20_000_000, 50), (100_000, 16_000), (20_000, 100_000), (10_000, 2001)]
CALLS = 20


def cases() -> Iterator[Comparison]:
    if not torch.cuda.is_available():
        return
    for shape in SHAPES:
        yield from kernel(*shape)
    yield from linear.training(data.paper(), "cuda")
    for name, rows, eps in (
        ("paper", data.paper(), 0.0),
        ("ten times the paper's rows", data.paper(100_000), 0.0),
        ("1,000,000 × 50, ε = 0.1", data.gaussian(1_000_000, 50), 0.1),
    ):
        yield solver(name, rows, eps)


def kernel(n: int, d: int) -> Iterator[Comparison]:
    """Times calls queued back to back, as a training loop queues them."""
    generator = torch.Generator("cuda").manual_seed(0)
    X = torch.randn(n, d, device="cuda", generator=generator)
    objective = LinearGame(X, torch.arange(n) % 2, 1e-4, intercept=False).robust_objective()
    objective, z = objective.to(torch.float32), objective.z.data
    theta = torch.randn(d + 1, device="cuda", generator=generator) / d**0.5
    ours, found = timed(lambda: [objective.value_and_gradient(theta) for _ in range(CALLS)])
    eager, expected = timed(
        lambda: [peers.eager_closed_form(z, theta[:-1], 1e-4, 0.01) for _ in range(CALLS)]
    )
    copy, _ = timed(lambda: [X.copy_(z) for _ in range(CALLS)])
    torch.testing.assert_close((found[0][0], found[0][1][:-1]), expected[0], rtol=1e-3, atol=1e-3)
    # A copy reads and writes, so one read at the copy's bandwidth takes half as long.
    note = f"{z.nbytes * CALLS / ours / 1e12:.2f} TB/s, {copy / 2 / ours:.0%} of copy bandwidth"
    work = f"Loss and gradient, {n:,} × {d:,}"
    yield Comparison(work, "eager torch", ours / CALLS, eager / CALLS, note)


def solver(name: str, rows: data.Data, eps: float) -> Comparison:
    """Each device starts with the data in its own memory."""
    on_card = torch.tensor(rows[0], device="cuda"), rows[1]
    ours, found = timed(lambda: linear.game(on_card, eps, "cuda").solve(), 2)
    theirs, expected = timed(lambda: linear.game(rows, eps).solve(), 2)
    torch.testing.assert_close(found.value, expected.value, rtol=1e-6, atol=0)
    peer = f"gamekit on {torch.get_num_threads()} CPU threads"
    return Comparison(f"`solve()`, {name}", peer, ours, theirs)
