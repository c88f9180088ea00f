"""The same work as users of other libraries would write it."""

from __future__ import annotations

import itertools
import warnings
from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from sklearn.exceptions import ConvergenceWarning
from sklearn.svm import LinearSVC

#: θ, and whether the solver says that it converged.
Answer = tuple[np.ndarray, bool]

#: The seconds after which Clarabel returns what it has.
PATIENCE = 120


def convex_program(X: np.ndarray, y: np.ndarray, **game: Any) -> Answer:
    """The equilibrium's θ by CVXPY and Clarabel. The dual norm gets a variable of its own, which
    keeps the constraint matrix as sparse as the data.
    """
    import cvxpy as cp

    w, toll = cp.Variable(X.shape[1]), cp.Variable()
    b = cp.Variable() if game["intercept"] else cp.Constant(0)
    if (bounds := game.get("bounds")) is None:
        dual = {"inf": 1, 2: 2, 1: np.inf}[game.get("norm", "inf")]
        margins = cp.multiply(y, X @ w + b) - toll
        constraints = [cp.norm(cp.multiply(game["eps"], w), dual) <= toll]
    else:
        ends = [y[:, None] * np.clip(X + sign * game["eps"], *bounds) for sign in (-1, 1)]
        up, down = cp.Variable(w.size, nonneg=True), cp.Variable(w.size, nonneg=True)
        margins = np.minimum(*ends) @ up - np.maximum(*ends) @ down + y * b
        constraints = [w == up - down]
    losses = cp.logistic(-margins) if game.get("loss") == "logistic" else cp.pos(1 - margins)
    p = game.get("sample_weight", np.ones(len(y)))
    objective = p / p.sum() @ losses + game["lam"] / 2 * cp.sum_squares(w)
    program = cp.Problem(cp.Minimize(objective), constraints)
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Solution may be inaccurate")  # The caller measures it.
        program.solve(cp.CLARABEL, time_limit=PATIENCE, accept_unknown=True)
    return np.append(w.value, b.value), program.status == cp.OPTIMAL


def linear_svc(X: np.ndarray, y: np.ndarray, lam: float, intercept: bool = False) -> Answer:
    """θ by liblinear, at the loosest tolerance that comes within 1e-6 on MNIST and the paper's
    data. Its intercept is penalised, a hundred times less than a weight.
    """
    svc = LinearSVC(
        loss="hinge",
        C=1 / (lam * len(y)),
        fit_intercept=intercept,
        intercept_scaling=10,
        tol=1e-5,
        max_iter=20_000,
        random_state=0,
    )
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", ConvergenceWarning)
        svc.fit(X, y)
    return np.append(svc.coef_[0], svc.intercept_), svc.n_iter_ < svc.max_iter


def joint_program(X: np.ndarray, y: np.ndarray, eps: float, lam: float) -> np.ndarray:
    """The θ of the game with many classes, by CVXPY and Clarabel."""
    import cvxpy as cp

    count = y.max() + 1
    W, b = cp.Variable((count, X.shape[1])), cp.Variable(count)
    losses, drops = cp.Variable(len(y), nonneg=True), cp.Variable((count, count), symmetric=True)
    constraints = []
    for c, k in itertools.permutations(range(count), 2):
        (own,) = np.nonzero(y == c)
        constraints.append(losses[own] >= 1 - X[own] @ (W[c] - W[k]) - b[c] + b[k] + drops[c, k])
        if c < k:
            constraints.append(eps * cp.norm1(W[c] - W[k]) <= drops[c, k])
    objective = cp.Minimize(cp.mean(losses) + lam * cp.sum_squares(W))
    cp.Problem(objective, constraints).solve(cp.CLARABEL, time_limit=PATIENCE, accept_unknown=True)
    return np.column_stack([W.value, b.value]).ravel()


def crammer_singer(X: np.ndarray, y: np.ndarray, eps: float, lam: float) -> np.ndarray:
    """The same without an adversary or an intercept, by liblinear at `linear_svc`'s tolerance."""
    assert eps == 0
    svc = LinearSVC(
        multi_class="crammer_singer",
        C=1 / (2 * lam * len(y)),
        fit_intercept=False,
        tol=1e-5,
        random_state=0,
    )
    return np.pad(svc.fit(X, y).coef_, ((0, 0), (0, 1))).ravel()


def joint_adam(X: np.ndarray, y: np.ndarray, eps: float, lam: float) -> np.ndarray:
    """The same by 6,000 Adam steps of 256 rows on the closed form, at a rate that falls to zero."""
    rows, labels, steps = torch.tensor(X, dtype=torch.float32), torch.tensor(y).long(), 6000
    theta = rows.new_zeros(y.max() + 1, X.shape[1] + 1, requires_grad=True)
    adam, generator = torch.optim.Adam([theta], lr=0.003), torch.Generator().manual_seed(0)
    schedule = torch.optim.lr_scheduler.CosineAnnealingLR(adam, steps)
    rivals = 1 - torch.eye(len(theta))
    for batch in torch.randint(len(y), (steps, 256), generator=generator):
        W, own = theta[:, :-1], labels[batch]
        scores = rows[batch] @ W.T + theta[:, -1]
        leads = scores - scores.gather(1, own[:, None]) + (rivals + eps * torch.cdist(W, W, 1))[own]
        adam.zero_grad()
        (leads.amax(1).mean() + lam * W.square().sum()).backward()
        adam.step()
        schedule.step()
    return theta.detach().double().numpy().ravel()


def svc_loop(X: np.ndarray, y: np.ndarray, eps: float, lam: float, rounds: int) -> np.ndarray:
    theta, attacked = np.zeros(X.shape[1] + 1), np.empty_like(X)
    for _ in range(rounds):
        np.multiply.outer(-y, eps * np.sign(theta[:-1]), out=attacked)
        attacked += X
        theta, _ = linear_svc(attacked, y, lam)
    return theta


def autograd_training(
    X: torch.Tensor, y: torch.Tensor, eps: float, lam: float, *, optimal: bool, epochs: int = 50
) -> torch.Tensor:
    """The paper's AT or OAT: Adam at 0.01 on shuffled batches of 200, measuring nothing."""
    w = X.new_zeros(X.shape[1], requires_grad=True)
    adam = torch.optim.Adam([w], lr=0.01)
    generator = torch.Generator(X.device).manual_seed(0)
    for _ in range(epochs):
        rows = X if optimal else X - eps * y[:, None] * w.detach().sign()
        for batch in torch.randperm(len(y), generator=generator, device=X.device).split(200):
            margins = y[batch] * (rows[batch] @ w)
            if optimal:
                margins = margins - eps * w.abs().sum()
            adam.zero_grad()
            ((1 - margins).relu().mean() + lam / 2 * w @ w).backward()
            adam.step()
    return w.detach()


def autograd_closed_form(
    z: torch.Tensor, w: torch.Tensor, eps: float, lam: float
) -> tuple[torch.Tensor, torch.Tensor]:
    w = w.detach().requires_grad_()
    loss = (1 - z @ w + eps * w.abs().sum()).relu().mean() + lam / 2 * w @ w
    return loss.detach(), torch.autograd.grad(loss, w)[0]


def eager_closed_form(
    z: torch.Tensor, w: torch.Tensor, eps: float, lam: float
) -> tuple[torch.Tensor, torch.Tensor]:
    """The same with the gradient written by hand: two matrix-vector products."""
    slack = 1 - z @ w + eps * w.abs().sum()
    a = (slack > 0).to(z.dtype) / len(z)
    return a @ slack + lam / 2 * w @ w, lam * w + eps * a.sum() * w.sign() - a @ z


def pgd_attacks(
    X: np.ndarray, y: np.ndarray, w: np.ndarray, eps: float
) -> dict[str, Callable[[], np.ndarray]]:
    """Ten steps from a random start, by each library."""
    import foolbox
    from art.attacks.evasion import ProjectedGradientDescentPyTorch
    from art.estimators.classification import PyTorchClassifier

    module = torch.nn.Linear(len(w), 2, bias=False).eval()
    module.weight.data = torch.tensor(np.stack([-w, w]) / 2, dtype=torch.float32)
    labels = (y > 0).astype(np.int64)
    classifier = PyTorchClassifier(
        module, torch.nn.CrossEntropyLoss(), (len(w),), 2, device_type="cpu"
    )
    art = ProjectedGradientDescentPyTorch(
        classifier,
        np.inf,
        eps,
        eps / 4,
        max_iter=10,
        num_random_init=1,
        batch_size=256,
        verbose=False,
    )
    model = foolbox.PyTorchModel(module, (-10, 10), device="cpu")
    fool = foolbox.attacks.LinfPGD(rel_stepsize=0.25, steps=10)
    batches = list(zip(torch.tensor(X).split(256), torch.tensor(labels).split(256), strict=True))
    return {
        "ART": lambda: art.generate(X, labels),
        "Foolbox": lambda: torch.cat(
            [fool.run(model, rows, kinds, epsilon=eps) for rows, kinds in batches]
        ).numpy(),
    }
