"""The linear game at the sizes of the paper, on the CPU. Our times include building the game."""

from __future__ import annotations

from collections.abc import Iterator
from functools import partial

import numpy as np
import torch

from benchmarks import data, peers
from benchmarks.harness import Case, Comparison, Measurement, in_turns, timed
from benchmarks.solvers import against_cvxpy, against_svc, excess
from gamekit import AlternatingBestResponse, Defender, Result, play, respond
from games import LinearGame
from players import OAT, PGD, SGD, ExactSVM, WorstCase

LAM = 0.01


def cases() -> Iterator[Case]:
    mnist, paper = data.mnist(), data.paper()
    yield against_cvxpy("`solve()`, MNIST, ε = 64/255", mnist, eps=64 / 255)
    yield against_svc("One SVM, paper", paper)
    yield against_svc("One SVM, MNIST", mnist)
    yield best_responses("paper", paper, 0.02)
    yield best_responses("MNIST", mnist, 64 / 255)
    single = paper[0].astype(np.float32), paper[1]
    yield from training(single, "cpu")
    yield attack(single)
    yield from gradient(single)
    yield joint_gradient()
    times = {k: timed(lambda k=k: game(mnist, k / 255).solve(), 0.5)[0] for k in range(8, 137, 8)}
    worst = max(times, key=times.__getitem__)
    yield Measurement("`solve()`, MNIST, slowest ε from 8/255 up", times[worst], f"ε = {worst}/255")


def game(rows: data.Data, eps: float, device: str = "cpu") -> LinearGame:
    return LinearGame(*rows, eps, LAM, intercept=False, device=device)


def match(rows: data.Data, eps: float, defender: Defender, device: str = "cpu") -> Result:
    return play(
        game(rows, eps, device), WorstCase(), defender, AlternatingBestResponse(), progress=False
    )


def best_responses(name: str, rows: data.Data, eps: float) -> Comparison:
    ours, result = timed(lambda: match(rows, eps, ExactSVM()))
    theirs, _ = timed(lambda: peers.svc_loop(*rows, eps, LAM, 50))
    last = result.last.adversary
    answer, _ = peers.linear_svc(last.apply(*rows), rows[1], LAM)
    note = excess(result.rows[-1]["utility"], game(rows, eps).utility(last, answer))
    work = f"50 rounds of WorstCase v ExactSVM, {name}"
    return Comparison(work, "LinearSVC loop", ours, theirs, note)


def training(rows: data.Data, device: str) -> Iterator[Comparison]:
    X, y = (torch.tensor(part, dtype=torch.float32, device=device) for part in rows)
    epoch = SGD(steps=50, batch_size=200)
    for name, defender in ("AT", epoch), ("OAT", OAT(epoch)):
        own = partial(match, (X, y), 0.02, defender, device)
        script = partial(peers.autograd_training, X, y, 0.02, LAM, optimal=name == "OAT")
        ours, theirs = in_turns([own, script], 5)
        losses = map(game(rows, 0.02).worst_case_loss, (own().last.defender, script()))
        note = "final worst-case loss {:.3g} v {:.3g}".format(*losses)
        work = f"50 epochs of {name} by Adam, paper"
        yield Comparison(work, "autograd script", ours, theirs, note)


def attack(rows: data.Data) -> Comparison:
    model = game(rows, 0).solve().defender
    ours, shift = timed(lambda: respond(game(rows, 0.02), PGD(), model))
    attacks = peers.pgd_attacks(*rows, model.weights.numpy(), 0.02)
    results = {name: timed(run, 6) for name, run in attacks.items()}
    fastest = min(results, key=lambda name: results[name][0])
    theirs, moved = results[fastest]
    reached = game((moved, rows[1]), 0).worst_case_loss(model)
    note = excess(1 / game(rows, 0.02).utility(shift, model), 1 / reached).replace(
        "higher", "lower"
    )
    return Comparison("10-step PGD, paper", fastest, ours, theirs, note)


def gradient(rows: data.Data) -> Iterator[Comparison]:
    objective = game(rows, 0.02).robust_objective().to(torch.float32)
    z, theta = objective.z.data, torch.linspace(0, 0.01, 2002)
    own = partial(objective.value_and_gradient, theta)
    script = partial(peers.autograd_closed_form, z, theta[:-1], 0.02, LAM)
    ours, theirs, read = in_turns([own, script, z.sum], 200)
    (value, slope), expected = own(), script()
    exact = peers.autograd_closed_form(z.double(), theta[:-1].double(), 0.02, LAM)
    for found, peer, truth in zip((value, slope[:-1]), expected, exact, strict=True):
        assert (found - truth).norm() <= (peer - truth).norm() + 1e-6 * truth.norm()
    yield Comparison("Loss and gradient, paper", "autograd, closed form", ours, theirs)
    yield Comparison("Loss and gradient, paper", "one read of the data", ours, read)


def joint_gradient() -> Comparison:
    rows, classes, eps = 10_000, 10, 0.1
    X, y = torch.from_numpy(data.gaussian(rows, 784)[0]).float(), torch.arange(rows) % classes
    objective = LinearGame(X, y, eps, LAM, intercept=False, device="cpu").robust_objective()
    model = torch.randn(classes, 785, generator=torch.Generator().manual_seed(0)) / 100
    own = partial(objective.to(torch.float32).value_and_gradient, model.flatten())

    def script() -> tuple[torch.Tensor, torch.Tensor]:
        W = model[:, :-1].clone().requires_grad_()
        scores = X @ W.T + eps * torch.cdist(W, W, 1)[y]
        violations = scores - scores.gather(1, y[:, None]) + (torch.arange(classes) != y[:, None])
        value = violations.amax(1).mean() + LAM * W.square().sum()
        return value.detach(), torch.autograd.grad(value, W)[0]

    (value, slope), expected = own(), script()
    torch.testing.assert_close(
        (value, slope.view(classes, -1)[:, :-1]), expected, atol=1e-3, rtol=0
    )
    work = "Loss and gradient, ten classes, 10,000 × 784"
    return Comparison(work, "autograd, closed form", *in_turns([own, script], 100))
