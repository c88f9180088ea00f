"""An epoch of PGD training and of TRADES, against ART's trainers and a loop in plain torch.

All start from the same network, and take the same steps of Adam against attacks of at most ten
steps. The same judge then measures each result. Building the game, which a training run does once,
is not timed. ART's PGD trainer attacks 32 rows at a time, so it is also timed with whole batches.
Last comes the peak memory of a streamed match.
"""

from __future__ import annotations

import io
from collections.abc import Iterator
from contextlib import redirect_stderr
from functools import partial

import torch
from torch import Tensor, nn
from torch.nn.functional import cross_entropy, kl_div
from torch.utils.data import DataLoader, Dataset

from benchmarks import data, memory
from benchmarks.harness import Case, Comparison, Measurement, amount, in_turns
from gamekit import ADVERSARY, DEFENDER, AlternatingBestResponse, play, respond
from games import NeuralGame, datasets
from games.neural import Judge, convolutional
from players import OAT, SGD, TRADES, FastAT, NoAttack

ROWS, BATCH, LR = 1536, 128, 1e-3
EPS, STEPS, STEP, BETA = 0.1, 10, 0.025, 6.0
RULES = {"eps": EPS, "bounds": (0, 1), "attack_steps": STEPS}


def cases() -> Iterator[Case]:
    mnist = datasets.mnist(data.mnist_folder, None, ROWS, 500)
    torch.manual_seed(0)
    dense = nn.Sequential(nn.Linear(784, 256), nn.ReLU(), nn.Linear(256, 10))
    for name, network in ("MLP", dense), ("CNN", convolutional()):
        game = NeuralGame(network, mnist.X, mnist.y, **RULES, test=mnist.test)
        warm_up = SGD(lr=LR, epochs=10, batch_size=BATCH)
        for past, defender in ("plain", warm_up), ("robust", FastAT(warm_up)):
            start = game.module(respond(game, defender, game.opening(ADVERSARY)))
            again = NeuralGame(start, mnist.X, mnist.y, **RULES, test=mnist.test, judge=Judge(20))
            for method in "PGD training", "TRADES":
                yield from _epoch(f"An epoch of {method}, {past} {name}", again, "TRADES" in method)
    small, large = (memory._apart(_streamed, rows) for rows in (5000, 50_000))
    note = f"{amount(small, 'MB')} with 5,000 rows; the 50,000 would take 157 MB"
    yield Measurement("Peak memory of a streamed match, 50,000 rows", large, note, "MB")


def _epoch(work: str, game: NeuralGame, trades: bool) -> Iterator[Case]:
    X, y, opening = game.train.x, game.train.target, game.opening(DEFENDER)
    trainer, trained = SGD(lr=LR, epochs=1, batch_size=BATCH), {}
    defender = TRADES(trainer, BETA) if trades else OAT(trainer)
    peers = {"ART": _art, "a torch loop": _by_hand}
    if not trades:
        peers["ART, attacking whole batches"] = partial(_art, whole=True)

    def ours() -> None:
        trained["gamekit"] = respond(game, defender, game.opening(ADVERSARY))

    def theirs(peer: str) -> None:
        with redirect_stderr(io.StringIO()):  # ART's trainers have no option for their bars.
            trained[peer] = peers[peer](game.module(opening), X, y, trades)

    seconds, *others = in_turns([ours, *(partial(theirs, peer) for peer in peers)], 2)
    robust = {who: game.evaluate(m)["estimated_robust_accuracy"] for who, m in trained.items()}
    for peer, other in zip(peers, others, strict=True):
        note = f"robust accuracy {robust['gamekit']:.3f} v {robust[peer]:.3f}"
        yield Comparison(work, peer, seconds, other, note)


def _art(module: nn.Module, X: Tensor, y: Tensor, trades: bool, whole: bool = False) -> nn.Module:
    from art.attacks.evasion import ProjectedGradientDescent
    from art.defences import trainer as trainers
    from art.estimators.classification import PyTorchClassifier

    optimizer = torch.optim.Adam(module.parameters(), LR)
    model = PyTorchClassifier(
        module, nn.CrossEntropyLoss(), (784,), 10, optimizer, clip_values=(0, 1)
    )
    sizes = {"eps": EPS, "eps_step": STEP, "max_iter": STEPS, "batch_size": BATCH}
    attack = ProjectedGradientDescent(model, **sizes, num_random_init=1, verbose=False)
    if trades:
        trainer = trainers.AdversarialTrainerTRADESPyTorch(model, attack, BETA)
    elif whole:
        trainer = trainers.AdversarialTrainer(model, attack, ratio=1.0)
    else:
        trainer = trainers.AdversarialTrainerMadryPGD(model, **sizes)
    labels = nn.functional.one_hot(y, 10).float()
    trainer.fit(X.numpy(force=True), labels.numpy(force=True), batch_size=BATCH, nb_epochs=1)
    return module


def _by_hand(module: nn.Module, X: Tensor, y: Tensor, trades: bool) -> nn.Module:
    def divergence(clean: Tensor, logits: Tensor) -> Tensor:
        return kl_div(logits.log_softmax(1), clean.softmax(1), reduction="batchmean")

    optimizer = torch.optim.Adam(module.parameters(), LR)
    for batch in torch.randperm(len(X)).split(BATCH):
        x, target = X[batch], y[batch]
        low, high = (x - EPS).clamp_(min=0), (x + EPS).clamp_(max=1)
        module.eval()
        if trades:
            with torch.no_grad():
                loss, moved = partial(divergence, module(x)), x + 0.001 * torch.randn_like(x)
        else:
            loss = partial(cross_entropy, target=target)
            moved = torch.empty_like(x).uniform_(-EPS, EPS).add_(x).clamp_(0, 1)
        for _ in range(STEPS):
            (slope,) = torch.autograd.grad(loss(module(moved.requires_grad_())), moved)
            moved = moved.detach().add_(slope.sign_(), alpha=STEP).clamp_(low, high)
        module.train()
        optimizer.zero_grad()
        if trades:
            clean = module(x)
            (cross_entropy(clean, target) + BETA * divergence(clean, module(moved))).backward()
        else:
            loss(module(moved)).backward()
        optimizer.step()
    return module


class _Drawn(Dataset):
    """Rows that exist only while they are used."""

    def __init__(self, rows: int) -> None:
        self.rows = rows

    def __len__(self) -> int:
        return self.rows

    def __getitem__(self, row: int) -> tuple[Tensor, int]:
        return torch.full((784,), row % 997 / 997), int(row % 997 > 498)


def _streamed(rows: int) -> float:
    """A round of PGD training on every row, with its gap and its robust accuracy."""

    def match(rows: int) -> None:
        loader, quick = DataLoader(_Drawn(rows), BATCH, shuffle=True), Judge(5, 100)
        options = {"judge": quick, "fit_steps": 1, "attack_steps": 2, "device": "cpu"}
        game = NeuralGame(nn.Linear(784, 2), loader, eps=EPS, **options)
        play(game, NoAttack(), OAT(SGD(epochs=1)), AlternatingBestResponse(), rounds=1)

    match(300)  # So that the libraries' own code and buffers are not counted.
    return memory._peak(partial(match, rows)) / 1e6
