"""The adversaries and defenders of the linear game, against closed forms and torch.optim."""

import contextlib

import numpy as np
import pytest
import torch

from gamekit import AlternatingBestResponse, Defender, play, respond
from games import LinearGame, LinearModel
from players import OAT, PGD, SGD, ExactSVM, MeanShift, WorstCase
from tests.reference import blobs

X, Y = blobs(40, 3)


def delta(adversary, w, x=None, **options):
    """How the adversary moves a row of class +1."""
    rows = np.array([x or [0.0] * len(w)] * 2)
    game = LinearGame(rows, [1, -1], intercept=False, **options)
    return (respond(game, adversary, LinearModel(w)).apply(rows, [1, -1]) - rows)[0].tolist()


@pytest.mark.parametrize("mode", [contextlib.nullcontext, torch.no_grad, torch.inference_mode])
@pytest.mark.parametrize("adversary", [WorstCase(), PGD(), PGD(step=3.0, restarts=2)], ids=str)
def test_attacks_reach_the_closed_form(adversary, mode, device):
    with mode():
        assert delta(adversary, [1, -2], eps=0.1, device=device) == pytest.approx([-0.1, 0.1])
        round_ball = delta(adversary, [3, 4], eps=1, norm=2, device=device)
        assert round_ball == pytest.approx([-0.6, -0.8], abs=1e-5)
        assert delta(adversary, [3, -4], eps=1, norm=1, device=device) == pytest.approx([0, 1])


def test_pgd_projects_a_step_longer_than_the_budget():
    assert delta(PGD(step=0.3), [1, -2], eps=0.1) == pytest.approx([-0.1, 0.1])


def test_pgd_takes_the_steps_it_is_given():
    short = PGD(steps=3, step=0.01, random_start=False)
    assert delta(short, [1, -2], eps=0.1) == pytest.approx([-0.03, 0.03])


def test_pgd_leaves_a_flat_hinge():
    assert delta(PGD(random_start=False), [2], x=[1.0], eps=0.75) == [-0.75]


@pytest.mark.parametrize("norm", ["inf", 2, 1])
def test_pgd_at_zero_weights_stays_in_the_ball(norm):
    assert 0 < np.linalg.norm(delta(PGD(), [0, 0], eps=1, norm=norm), float(norm)) <= 1


@pytest.mark.parametrize(("tie", "expected"), [("zero", [-0.1, 0]), ("keep", [-0.1, 0.1])])
def test_worst_case_on_a_tie(tie, expected):
    class Drops(Defender):
        def move(self, view):
            return [1.0, 1.0] if view.round == 1 else [-1.0, 0.0]

    game = LinearGame(X[:, :2], Y, eps=0.1)
    result = play(game, WorstCase(tie), Drops(), AlternatingBestResponse(), rounds=3)
    assert result.last.adversary.u.tolist() == expected


def test_mean_shift_on_imbalanced_classes():
    rows, labels = X[:25], np.arange(25) < 4
    game, model = LinearGame(rows, labels, eps=0.3), LinearModel([0, 0, 0])
    mu = (rows[labels].mean(0) - rows[~labels].mean(0)) / 2
    assert respond(game, MeanShift(), model).u.tolist() == pytest.approx(mu.clip(-0.3, 0.3))
    assert respond(game, MeanShift([1, -0.1, -1]), model).u.tolist() == [0.3, -0.1, -0.3]


@pytest.mark.parametrize("robust", [False, True])
@pytest.mark.parametrize(
    ("optimizer", "peer", "decay"),
    [("adam", torch.optim.Adam, 0), ("sgd", torch.optim.SGD, 0), ("sgd", torch.optim.SGD, 0.5)],
)
def test_training_follows_torch_optim(optimizer, peer, decay, robust, device):
    x, y = torch.tensor(X), torch.tensor(Y)
    w, b = (torch.zeros(size, dtype=torch.float64, requires_grad=True) for size in (3, 1))
    y[:3] = 1  # On balanced classes the first gradient in b is zero, and Adam amplifies rounding.
    stepper = peer([w, b], lr=0.1)
    schedule = torch.optim.lr_scheduler.LambdaLR(stepper, lambda t: (t + 1) ** -decay)
    for _ in range(4):
        attacked = x - 0.2 * y[:, None] * w.detach().sign()
        for _ in range(3):
            margins = y * (x @ w + b) - 0.2 * w.abs().sum() if robust else y * (attacked @ w + b)
            stepper.zero_grad()
            ((1 - margins).relu().mean() + 0.005 * w @ w).backward()
            stepper.step()
            schedule.step()
    trainer, game = (
        SGD(optimizer, lr=0.1, steps=3, decay=decay),
        LinearGame(x, y, 0.2, device=device),
    )
    result = play(
        game, WorstCase(), OAT(trainer) if robust else trainer, AlternatingBestResponse(), rounds=4
    )
    torch.testing.assert_close(result.last.defender.vector.cpu(), torch.cat([w, b]).detach())


def test_an_epoch_of_mini_batches_sees_each_row_once():
    """Steps this small keep every row inside the hinge, so their gradients just add up."""
    game = LinearGame(X, Y, eps=0, lam=1e-12, intercept=False)
    model = respond(game, SGD("sgd", lr=1e-3, steps=5, batch_size=8), np.zeros(3))
    assert model.weights.tolist() == pytest.approx(5e-3 * Y @ X / 40)


def test_mini_batch_oat_approaches_the_exact_one(device):
    game = LinearGame(X.astype(np.float32), Y, eps=0.2, lam=0.1, device=device)
    trainer = SGD("sgd", lr=1, steps=1000, batch_size=10, decay=0.7)
    exact, trained = (respond(game, OAT(how), np.zeros(3)) for how in (None, trainer))
    assert game.worst_case_loss(trained) == pytest.approx(game.worst_case_loss(exact), rel=0.01)


@pytest.mark.cuda(real=True)
@pytest.mark.parametrize("batch_size", [None, 8])
def test_training_steps_never_wait_for_the_card(batch_size):
    game = LinearGame(X, Y, eps=0.2, device="cuda")

    def waits(steps):
        trainer = OAT(SGD(steps=steps, batch_size=batch_size))
        torch.cuda.set_sync_debug_mode("warn")
        with pytest.warns(UserWarning, match="synchroniz") as caught:
            respond(game, trainer, np.zeros(3))
        torch.cuda.set_sync_debug_mode("default")
        return len(caught)

    waits(1)
    assert waits(40) == waits(1)


@pytest.mark.parametrize(
    ("make", "cause"),
    [
        (lambda: SGD(optimizer="lion"), "optimizer must be one of"),
        (lambda: SGD(lr=0), "lr must be a positive"),
        (lambda: SGD(batch_size=0), "batch_size must be a whole number"),
        (lambda: PGD(steps=2.5), "steps must be a whole number"),
        (lambda: WorstCase(tie="coin"), "tie must be one of"),
        (lambda: MeanShift([np.nan]), "means has NaN"),
        (lambda: ExactSVM(tolerance=-1), "tolerance must be a positive"),
    ],
)
def test_bad_options(make, cause):
    with pytest.raises(ValueError, match=cause):
        make()
