"""The kernel against autograd on rows that are really perturbed."""

import itertools
from functools import partial

import numpy as np
import pytest
import scipy.sparse
import torch
from attrs import evolve

from gamekit import Mixture
from gamekit.kernel import LOSSES, NORMS, cpu, dense, matrices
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


FORMS = {
    "rows": np.ascontiguousarray,
    "columns": np.asfortranarray,
    "sliced": lambda X: X.repeat(2, 1)[:, ::2],
    "sparse": scipy.sparse.csr_array,
}


@pytest.fixture
def small_parts(monkeypatch):
    """Little data takes the compiled loops, in several parts."""
    monkeypatch.setattr(dense, "SMALL", 1)
    monkeypatch.setattr(cpu, "PART", 50)
    monkeypatch.setitem(matrices.BLOCK, "cpu", 100)


@pytest.mark.parametrize("form", FORMS.values(), ids=FORMS)
@pytest.mark.parametrize("copy", [True, False])
def test_every_pass_over_float32_rows(form, copy, small_parts, device):
    rng, X, y = data(n=101)
    X = X.float().relu()
    clean = LinearGame(form(X.numpy()), y, 0.1, LAM, copy=copy, device=device).clean
    z, Z = clean.z, X.double() * y[:, None]
    W, A = torch.tensor(rng.normal(size=(20, 6))), torch.tensor(rng.normal(size=(20, 101))).relu()
    w, a, some, few = W[0], A[0], torch.tensor([100, 3, 4]), torch.tensor([5, 2])
    for k in 0, slice(2), slice(20):
        found = z.matvec(W[k].to(device)), z.rmatvec(A[k].to(device))
        assert_matches(found, (W[k] @ Z.T, A[k] @ Z))
    pairs = [
        (z.tensor().to_dense(), Z),
        (z.column_squares(a.to(device)), a @ Z.square()),
        (z.column_sizes(a.to(device)), a @ Z.abs()),
        (z.absolute(w.to(device)), Z.abs() @ w.abs()),
        (z.block(some.to(device), few.to(device)), Z[some][:, few]),
        (z.rows(slice(7, 9)).tensor().to_dense(), Z[7:9]),
        (z.columns(few.to(device)).rmatvec(a.to(device)), a @ Z[:, few]),
        (z.scaled(w.to(device)).tensor().to_dense(), Z * w),
        (z.less_outer(clean.y, w.to(device)).tensor().to_dense(), Z - y.outer(w)),
    ]
    assert_matches(*zip(*pairs, strict=True))
    assert z.longest == pytest.approx(float(Z.norm(dim=1).max()))

    def risk(w, b):
        return PLAIN["hinge"](Z @ w + y * b).mean()

    theta = torch.tensor(rng.normal(size=7), device=device)
    assert_matches(clean.value_and_gradient(theta), autograd(risk, theta))


def test_no_digit_depends_on_the_threads_or_on_a_copy(small_parts, request):
    request.addfinalizer(partial(torch.set_num_threads, torch.get_num_threads()))
    rng, X, y = data(n=401)
    theta, found = torch.tensor(rng.normal(size=7)), []
    for threads, copy in (1, True), (3, True), (3, False):
        torch.set_num_threads(threads)
        robust = LinearGame(X, y, 0.1, loss="logistic", copy=copy, device="cpu").robust
        parts = robust.gradient(theta), robust.scores(theta), robust.row_sum(robust.mass)
        found.append(torch.cat(parts))
    assert found[0].equal(found[1]) and found[0].equal(found[2])


@pytest.mark.parametrize("copy", [True, False])
def test_sparse_rows_with_repeats_or_bad_entries(copy):
    X = scipy.sparse.csr_array(([1.0, 2, 4, 3], [1, 0, 1, 1], [0, 3, 3, 4]), (3, 2))
    z = LinearGame(X, [1, 1, 0], 0.1, copy=copy, device="cpu").clean.z
    assert z.row_squares.tolist() == [29, 0, 9] and X.data.tolist() == [1, 2, 4, 3]
    X.data[3] = np.inf
    with pytest.raises(ValueError, match="inf at row 2, column 1"):
        LinearGame(X, [1, 1, 0], 0.1, copy=copy)
    X.indices[0] = 7
    with pytest.raises(ValueError, match="indices must be < 2"):
        LinearGame(X, [1, 1, 0], 0.1, copy=copy)


@pytest.mark.parametrize("form", [np.asarray, scipy.sparse.csr_array])
def test_the_loops_get_no_bad_index_and_autograd_still_works(form, small_parts):
    rng, X, y = data()
    clean = LinearGame(form(X.numpy()), y, 0, device="cpu").clean
    theta = torch.tensor(rng.normal(size=7))
    for call in clean.value, clean.gradient:
        with pytest.raises(ValueError, match="a vector of length"):
            call(theta.repeat(2))
    for row in -1, 37:
        with pytest.raises(IndexError, match="from 0 to 36"):
            clean.gradient(theta, torch.tensor([0, row]))
    followed = theta.clone().requires_grad_()
    assert_matches(torch.autograd.grad(clean.value(followed), followed), [clean.gradient(theta)])


def test_a_loss_that_overrides_a_built_in_one_is_not_fused():
    class Doubled(type(LOSSES["hinge"])):
        def dual(self, margins):
            return 2 * super().dual(margins)

    clean, theta = LinearGame(*data()[1:], 0, device="cpu").clean, torch.zeros(7).double()
    assert_matches([evolve(clean, loss=Doubled()).gradient(theta)], [2 * clean.gradient(theta)])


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
