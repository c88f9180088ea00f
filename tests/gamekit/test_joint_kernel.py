"""The kernel for many classes, and threats by class, against autograd on rows that really move."""

import itertools

import numpy as np
import pytest
import scipy.sparse
import torch
from attrs import evolve

from gamekit.kernel import LOSSES, NORMS, JointLoss, JointThreat, LinearLoss, Threat
from games.linear import rows

N, D, K, LAM = 23, 3, 4, 0.03
RNG = np.random.default_rng(0)
X, Y = torch.tensor(RNG.normal(size=(N, D)).clip(min=-0.2) + 0.2), torch.arange(N) % K
P, THETAS = torch.tensor(RNG.dirichlet(np.ones(N))), torch.tensor(RNG.normal(size=(2, K * D + K)))
BATCH = torch.tensor([20, 2, 17, 5, 4])
CORNERS = torch.tensor(list(itertools.product([-1.0, 1.0], repeat=D)), dtype=torch.float64)
losses = pytest.mark.parametrize("loss", LOSSES)
forms = pytest.mark.parametrize("form", [np.asarray, scipy.sparse.csr_array])


def random(*shape):
    return torch.tensor(np.random.default_rng(shape).uniform(0, 0.4, shape))


def joint(loss, device, form=np.asarray):
    y = Y.to(device)
    x = rows.signed(rows.read(form(X.numpy())), None, X.dtype, y.device, "X", copy=True)
    return JointLoss(x, y, P.to(device), LAM, LOSSES[loss], True, K)


def plain(loss, scores):
    """Each row's loss, by torch's own cross-entropy or as Crammer and Singer wrote it."""
    if loss == "logistic":
        return torch.nn.functional.cross_entropy(scores, Y, reduction="none")
    return (1 - torch.eye(K)[Y] + scores - scores[range(N), Y, None]).amax(1)


def assert_agrees(problem, row_losses, device):
    """For one model, a batch of models, a batch of rows, and float32."""

    def expected(theta, batch=slice(None)):
        theta = theta.clone().requires_grad_()
        W, b = theta.view(K, -1)[:, :-1], theta.view(K, -1)[:, -1]
        risk = (P * row_losses(W, b))[batch].mean() * N + LAM * W.square().sum()
        return risk.detach(), torch.autograd.grad(risk, theta)[0]

    def close(found, wanted, tolerance=1e-12):
        found = [part.cpu().double() for part in found]
        torch.testing.assert_close(found, list(wanted), rtol=tolerance, atol=tolerance)

    thetas, wanted = THETAS.to(device), expected(THETAS[1])
    close([problem.value(thetas[1]), problem.gradient(thetas[1])], wanted)
    close([part[1] for part in problem.value_and_gradient(thetas)], wanted)
    close(problem.value_and_gradient(thetas[1], BATCH.to(device)), expected(THETAS[1], BATCH))
    close(problem.to(torch.float32).value_and_gradient(thetas[1].float()), wanted, 1e-5)


@losses
@forms
def test_a_mixture_of_a_mixed_attack_and_one_on_each_row(loss, form, device):
    shifts, each = random(K, K, D), random(N, D)
    chances = random(N, K).scatter(1, Y[:, None], 0)
    chances /= chances.sum(1, keepdim=True)
    pairs = JointThreat.of_pairs(shifts.to(device), chances.to(device), Y.to(device))
    threat = JointThreat.mixture([pairs, JointThreat.of_rows(each.to(device))], [0.7, 0.3])
    assert len(threat.picks) == K

    def row_losses(W, b):
        mixed = sum(chances[:, k] * plain(loss, (X - shifts[Y, k]) @ W.T + b) for k in range(K))
        return 0.7 * mixed + 0.3 * plain(loss, (X - each) @ W.T + b)

    assert_agrees(joint(loss, device, form).under(threat), row_losses, device)


@losses
@pytest.mark.parametrize("norm", NORMS.values(), ids=NORMS)
@pytest.mark.parametrize("radii", [1, K])
def test_worst_case_in_each_norm(loss, norm, radii, device):
    radius = random(radii, D).index_fill(0, torch.arange(2, max(radii, 2)), 0)
    problem = joint(loss, device).under(JointThreat(radius=radius.to(device), norm=norm))
    assert problem.exact == (loss == "hinge")

    def row_losses(W, b):
        stretched = radius.expand(K, D)[Y, None] * (W[Y, None] - W)
        drops = torch.linalg.vector_norm(stretched, norm.dual_order, dim=-1)
        return plain(loss, X @ W.T + b + drops)

    assert_agrees(problem, row_losses, device)


@pytest.mark.parametrize("by_entry", [False, True])
def test_worst_case_in_boxes_is_the_worst_corner(by_entry, device):
    picks = torch.arange(N) if by_entry else Y
    middle, radius = random(2, N if by_entry else K, D)
    parts = middle.to(device), picks[None].to(device), None, radius.to(device)
    threat = JointThreat(*parts, by_entry=by_entry)

    def worst(loss, W, b):
        moved = (X - middle[picks] + corner * radius[picks] for corner in CORNERS)
        return torch.stack([plain(loss, x @ W.T + b) for x in moved]).amax(0)

    assert_agrees(joint("hinge", device).under(threat), lambda W, b: worst("hinge", W, b), device)
    W, b = THETAS[0].view(K, -1)[:, :-1], THETAS[0].view(K, -1)[:, -1]
    softmax = joint("logistic", device).under(threat)
    bound = softmax.losses(softmax.margins(THETAS[0].to(device)))[0].cpu()
    assert (bound >= worst("logistic", W, b) - 1e-12).all()


@losses
def test_the_dual_form_attains_the_loss(loss, device):
    shifts, chances = random(K, K, D).to(device), P.new_full((N, K), 1 / K).to(device)
    problem = joint(loss, device).under(JointThreat.of_pairs(shifts, chances, Y.to(device)))
    theta = 30 * THETAS[0].to(device)
    alpha = problem.alpha(problem.margins(theta))
    a = alpha * problem.mass[..., None]
    linear = (problem.dual_term(alpha) * problem.mass).sum() - problem.row_sum(a).flatten() @ theta
    torch.testing.assert_close(linear + problem.penalty(theta), problem.value(theta))
    terms = a[..., None] * problem.threat.shifts[problem.threat.picks][:, :, None]
    by_pair = torch.stack([terms.cpu()[:, c == Y].sum((0, 1)) for c in range(K)])
    torch.testing.assert_close(problem.shift_sums(a).cpu(), by_pair)


@losses
@forms
@pytest.mark.parametrize("norm", NORMS.values(), ids=NORMS)
def test_two_classes_with_a_threat_for_each_are_the_joint_game(loss, form, norm, device):
    y, p, middle = (Y % 2).to(device), P.to(device), random(2, D).to(device)
    radius = random(2, D) if norm.separable else random(1, D) * torch.tensor([[0], [1]])
    sign, radius = (2 * y - 1).double(), radius.to(device)
    z = rows.signed(rows.read(form(X.numpy())), sign, X.dtype, y.device, "X", copy=False)
    threat = Threat((middle * sign[:2, None])[None], None, radius, norm, groups=y)
    two = LinearLoss(z, sign, p, LAM, LOSSES[loss], True, threat)
    threat = JointThreat(middle, y[None], None, radius, norm)
    many = evolve(joint(loss, device), y=y, classes=2, threat=threat)
    theta = THETAS[0, : D + 1].to(device)
    for batch in None, BATCH.to(device):
        value, gradient = many.value_and_gradient(torch.cat([-theta, theta]) / 2, batch)
        found = two.value_and_gradient(theta, batch)
        torch.testing.assert_close(found, (value, gradient[D + 1 :]), rtol=1e-12, atol=1e-12)
    torch.testing.assert_close(two.value(theta), two.value_and_gradient(theta)[0])
