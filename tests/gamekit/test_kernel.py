"""The torch kernel against autograd on rows that are really perturbed."""

import itertools

import numpy as np
import pytest
import scipy.sparse
import torch

from gamekit import Mixture
from gamekit.kernel import LOSSES, NORMS, Dense, matrices
from games import LinearGame, Shift

LAM = 0.03
PLAIN = {"hinge": lambda m: (1 - m).relu(), "logistic": lambda m: (-m).exp().log1p()}


def data(n=37, d=6, seed=0):
    rng = np.random.default_rng(seed)
    y = np.resize([1.0, -1.0, 1.0], n)
    return rng, torch.tensor(rng.normal(size=(n, d))), torch.tensor(y)


def autograd(function, theta):
    theta = theta.detach().cpu().double().requires_grad_()
    value = function(theta[:-1], theta[-1]) + LAM / 2 * theta[:-1].square().sum()
    return value.detach(), torch.autograd.grad(value, theta)[0]


def assert_matches(found, expected, tolerance=1e-12):
    for ours, theirs in zip(found, expected, strict=True):
        torch.testing.assert_close(ours.cpu().double(), theirs, rtol=tolerance, atol=tolerance)


@pytest.mark.parametrize("loss", PLAIN)
@pytest.mark.parametrize("shapes", [[(6,)], [(37, 6)], [(6,)] * 3, [(6,), (37, 6)]])
@pytest.mark.parametrize(("dtype", "tolerance"), [(torch.float64, 1e-12), (torch.float32, 1e-5)])
def test_shifts_and_mixtures(loss, shapes, dtype, tolerance, device):
    rng, X, y = data()
    weights = torch.tensor(rng.uniform(size=37))
    game = LinearGame(X, y, 0.3, LAM, loss=loss, sample_weight=weights, dtype=dtype, device=device)
    shifts = [torch.tensor(rng.uniform(-0.3, 0.3, shape)) for shape in shapes]
    mixture = Mixture(map(Shift, shifts), rng.uniform(size=len(shifts)))

    def risk(w, b):
        losses = (PLAIN[loss](y * ((X - y[:, None] * u) @ w + b)) for u in shifts)
        return (
            sum(s * (x @ weights) for s, x in zip(mixture.weights, losses, strict=True))
            / weights.sum()
        )

    theta = torch.tensor(rng.normal(size=7), device=device, dtype=dtype)
    objective = game.objective(mixture if len(shifts) > 1 else shifts[0])
    assert_matches(objective.value_and_gradient(theta), autograd(risk, theta), tolerance)
    assert_matches([objective.value(theta)], autograd(risk, theta)[:1], tolerance)


@pytest.mark.parametrize("loss", PLAIN)
@pytest.mark.parametrize(("norm", "dual"), [("inf", 1), (2, 2), (1, np.inf)])
def test_worst_case_of_a_batch_of_models(loss, norm, dual, device):
    rng, X, y = data()
    eps = torch.tensor([0.1, 0.0, 0.3, 0.2, 0.5, 0.05], dtype=torch.float64)
    robust = LinearGame(X, y, eps, LAM, norm=norm, loss=loss, device=device).robust_objective()

    def risk(w, b):
        return PLAIN[loss](y * (X @ w + b) - torch.linalg.vector_norm(eps * w, dual)).mean()

    thetas = torch.tensor(rng.normal(size=(4, 7)), device=device)
    values, gradients = robust.value_and_gradient(thetas)
    for theta, value, gradient in zip(thetas, values, gradients, strict=True):
        assert_matches((value, gradient), autograd(risk, theta))
        assert_matches(robust.value_and_gradient(theta), autograd(risk, theta))


def test_worst_case_within_bounds_is_the_worst_corner(device):
    rng, X, y = data(d=3)
    X = X.clamp(-1, 1)
    robust = LinearGame(X, y, 0.4, LAM, bounds=(-1, 1), device=device).robust_objective()
    corners = torch.tensor(list(itertools.product([-0.4, 0.4], repeat=3)), dtype=torch.float64)

    def risk(w, b):
        return PLAIN["hinge"](y * ((X + corners[:, None]).clamp(-1, 1) @ w + b)).amax(0).mean()

    theta = torch.tensor(rng.normal(size=4), device=device)
    assert_matches(robust.value_and_gradient(theta), autograd(risk, theta))


@pytest.mark.parametrize("form", [np.asarray, scipy.sparse.csr_array])
def test_mini_batch(form, device):
    rng, X, y = data()
    X[X.abs() < 0.5] = 0
    robust = LinearGame(form(X.numpy()), y, 0.1, LAM, device=device).robust_objective()
    batch, theta = torch.tensor([30, 2, 17, 5]), torch.tensor(rng.normal(size=7), device=device)

    def risk(w, b):
        return PLAIN["hinge"](y[batch] * (X[batch] @ w + b) - 0.1 * w.abs().sum()).mean()

    assert_matches(robust.value_and_gradient(theta, batch.to(device)), autograd(risk, theta))


@pytest.mark.parametrize("threads", [1, 3])
def test_blocks_and_threads_leave_no_row_out(threads, monkeypatch):
    monkeypatch.setattr(matrices, "SERIAL", 1)
    monkeypatch.setitem(matrices.BLOCK, "cpu", 100)
    monkeypatch.setattr(torch, "get_num_threads", lambda: threads)
    rng, X, y = data(n=101)
    X = X.float()
    robust = LinearGame(X, y, 0.1, LAM, device="cpu").robust_objective()
    theta = torch.tensor(rng.normal(size=7))

    def risk(w, b):
        return PLAIN["hinge"](y * (X.double() @ w + b) - 0.1 * w.abs().sum()).mean()

    assert_matches(robust.value_and_gradient(theta), autograd(risk, theta))
    assert_matches([Dense(X).column_squares(y)], [y @ X.double().square()])


@pytest.mark.parametrize("norm", NORMS.values(), ids=NORMS)
@pytest.mark.parametrize("scale", [0.05, 1.0, 30.0])
def test_projection_is_nearest_and_has_its_jacobian(norm, scale):
    x = torch.tensor(np.random.default_rng(1).normal(size=6)) * scale
    nearest = norm.project(x)
    assert norm.size(nearest) <= 1 + 1e-12
    # Π(x) is nearest exactly when no point of the ball lies further along x - Π(x).
    assert abs((x - nearest).norm(norm.dual_order) - (x - nearest) @ nearest) < 1e-12
    flat, bend = norm.jacobian(x)
    jacobian = flat.diag() - (0 if bend is None else bend.outer(bend))
    moved = norm.project(x + 1e-7 * torch.eye(6, dtype=x.dtype))
    torch.testing.assert_close(jacobian, (moved - nearest) / 1e-7, atol=1e-5, rtol=0)


@pytest.mark.parametrize("norm", NORMS.values(), ids=NORMS)
def test_random_points_fill_the_ball_uniformly(norm, device):
    points = norm.fill(torch.empty(20_000, 3, device=device), np.random.default_rng(0))
    sizes = norm.size(points)
    assert sizes.max() <= 1 + 1e-6
    assert (sizes < 0.5).float().mean().item() == pytest.approx(1 / 8, abs=0.01)
    assert points.mean(0).abs().max() < 0.02


@pytest.mark.parametrize("loss", LOSSES.values(), ids=LOSSES)
def test_dual_form_attains_the_loss(loss):
    margins = torch.tensor([-800, -3, 0, 0.5, 1, 2, 800], dtype=torch.float64)
    alpha = loss.dual(margins)
    torch.testing.assert_close(loss.dual_term(alpha) - alpha * margins, loss.value(margins))
