"""Playing and solving matrix games, against QuantEcon, Nashpy, OpenSpiel, noregret and HiGHS."""

from __future__ import annotations

import itertools
import time
from collections import deque
from collections.abc import Iterator
from functools import partial

import nashpy
import numpy as np
import pyspiel
from noregret import regret_minimizers as minimizers
from open_spiel.python.algorithms import regret_matching
from quantecon import game_theory
from scipy.optimize import linprog

from benchmarks.harness import Comparison, in_turns, timed
from gamekit import FictitiousPlay, NoRegret, play, stream
from games import MatrixGame, random_zero_sum
from players import BestResponse, RegretMatchingPlus

GAP, FINE_GAP = 1e-4, 1e-6
#: The seconds that each peer is given to reach a gap.
CAP = 10.0
#: Stretches of a peer's play: the seconds that each took, and the average strategies after it.
Progress = Iterator[tuple[float, tuple[np.ndarray, ...]]]


def cases() -> Iterator[Comparison]:
    yield from fictitious_play(3, 10_000)
    yield from fictitious_play(1000, 2000)
    yield from time_to_gap(random_zero_sum(500, 500))
    yield from solving(random_zero_sum(1000, 1000))
    yield late_rounds(random_zero_sum(100, 100))


def fictitious_play(size: int, rounds: int) -> Iterator[Comparison]:
    """`play` measures the gap and both regrets in every round. The peers measure nothing."""
    game = random_zero_sum(size, size)
    ours, _ = timed(
        lambda: play(game, BestResponse(), BestResponse(), FictitiousPlay(), rounds=rounds)
    )
    quantecon, nash = _quantecon(game), nashpy.Game(game.A)
    peers = {
        "QuantEcon": lambda: quantecon.play(num_reps=rounds, random_state=0),
        "Nashpy": lambda: deque(nash.fictitious_play(rounds), maxlen=1),
    }
    for peer, work in peers.items():
        title = f"Fictitious play, {size} × {size}, {rounds:,} rounds"
        yield Comparison(title, peer, ours, timed(work)[0])


def time_to_gap(game: MatrixGame) -> Iterator[Comparison]:
    """Peers are not charged for building their game, nor for the checks of their gap."""
    learner, dynamics = RegretMatchingPlus(), NoRegret(second="defender", recency=2)
    ours, result = timed(
        lambda: play(MatrixGame(game.A), learner, learner, dynamics, rounds=10**5, stop_at_gap=GAP)
    )
    assert _gap(game, result.average.adversary, result.average.defender) <= GAP
    peers = {
        "OpenSpiel CFR+": _cfr_plus,
        "OpenSpiel regret matching": _regret_matching,
        "QuantEcon fictitious play": _quantecon_play,
        "Nashpy fictitious play": _nashpy_play,
    }
    title = f"Learning to a gap of {GAP:g}, {game.shape[0]} × {game.shape[1]}"
    for peer, run in peers.items():
        yield _race(title, peer, ours, game, run(game), GAP)


def solving(game: MatrixGame) -> Iterator[Comparison]:
    """The learners alternate and average quadratically, which suits them best."""
    ours, found = timed(lambda: MatrixGame(game.A).solve())
    assert _gap(game, found.adversary, found.defender) <= FINE_GAP
    title = f"Solving to a gap of {FINE_GAP:g}, {game.shape[0]} × {game.shape[1]}"
    peers = {
        "HiGHS, interior point": _highs,
        "noregret RM+": partial(_noregret, minimizers.RegretMatchingPlus),
        "noregret predictive RM+": partial(_noregret, minimizers.RegretMatchingPlus, predict=True),
        "noregret discounted RM": partial(
            _noregret, partial(minimizers.DiscountedRegretMatching, alpha=1.5)
        ),
    }
    for peer, run in peers.items():
        yield _race(title, peer, ours, game, run(game), FINE_GAP)


def _race(
    title: str, peer: str, ours: float, game: MatrixGame, progress: Progress, target: float
) -> Comparison:
    spent = 0.0
    for seconds, strategies in progress:
        spent += seconds
        if (gap := _gap(game, *strategies)) <= target or spent > CAP:
            break
    note = "" if gap <= target else f"the peer was stopped at a gap of {gap:.2g}"
    return Comparison(title, peer, ours, spent, note, finished=gap <= target)


def late_rounds(game: MatrixGame, stretch: int = 10_000) -> Comparison:
    """A ratio of one means that a round costs no more late in a match than early."""
    start = partial(stream, game, BestResponse(), BestResponse(), FictitiousPlay())
    rounds = start(rounds=30 * stretch)
    deque(itertools.islice(rounds, 17 * stretch), 0)
    late, early = in_turns(
        [
            lambda: deque(itertools.islice(rounds, stretch), 0),
            lambda: deque(start(rounds=stretch), 0),
        ],
        5,
    )
    title = f"Fictitious play, {stretch:,} rounds near round {20 * stretch:,}"
    return Comparison(title, "the same at the start", late, early)


def _gap(game: MatrixGame, x: np.ndarray, y: np.ndarray) -> float:
    return float((game.A @ y).max() / y.sum() - (x @ game.A).min() / x.sum())


def _clock(work, *args, **options):
    start = time.perf_counter()
    result = work(*args, **options)
    return time.perf_counter() - start, result


def _quantecon(game: MatrixGame) -> game_theory.FictitiousPlay:
    sides = [game_theory.Player(np.array(table, order="C")) for table in (game.A, game.B.T)]
    return game_theory.FictitiousPlay(game_theory.NormalFormGame(sides))


def _cfr_plus(game: MatrixGame) -> Progress:
    tree = pyspiel.convert_to_turn_based(
        pyspiel.create_matrix_game(game.A.tolist(), game.B.tolist())
    )
    solver, root = pyspiel.CFRPlusSolver(tree), tree.new_initial_state()
    while True:
        seconds, _ = _clock(solver.evaluate_and_update_policy)
        policy = solver.average_policy()
        sides = [policy.action_probabilities(state) for state in (root, root.child(0))]
        yield seconds, tuple(np.array([side[i] for i in range(len(side))]) for side in sides)


def _regret_matching(game: MatrixGame) -> Progress:
    # Its own step, called directly so that the gap can be watched. Later rounds count for more.
    strategies = [np.full(size, 1 / size) for size in game.shape]
    regrets, sums = [x * 1e-6 for x in strategies], [x * 0 for x in strategies]

    def stretch(start: int) -> None:
        for t in range(start, start + 100):
            step = regret_matching._regret_matching_step([game.A, game.B], strategies, regrets, 0)
            strategies[:] = step
            for total, x in zip(sums, step, strict=True):
                total += t * x

    for start in itertools.count(1, 100):
        yield _clock(stretch, start)[0], tuple(sums)


def _quantecon_play(game: MatrixGame) -> Progress:
    model, beliefs = _quantecon(game), None
    for start in itertools.count(0, 1000):
        seconds, beliefs = _clock(model.play, beliefs, 1000, start, random_state=0)
        yield seconds, beliefs


def _nashpy_play(game: MatrixGame) -> Progress:
    rounds = nashpy.Game(game.A).fictitious_play(10**9)
    while True:
        seconds, (counts,) = _clock(deque, itertools.islice(rounds, 1000), 1)
        yield seconds, counts


def _highs(game: MatrixGame) -> Progress:
    """The textbook programme: maximise Σy with Ay ≤ 1, for payoffs that were made positive."""
    (m, n), table = game.shape, game.A - game.A.min() + 1
    seconds, found = _clock(linprog, -np.ones(n), table, np.ones(m), method="highs-ipm")
    yield seconds, (-found.ineqlin.marginals, found.x)


def _noregret(kind, game: MatrixGame, predict: bool = False) -> Progress:
    rows, columns = (kind(size, gamma=2, is_time_symmetric=True) for size in game.shape)
    rows.next_strategy(predict)

    def stretch() -> None:
        for _ in range(50):
            rows.observe_utility(game.A @ columns.next_strategy(predict))
            columns.observe_utility(-(rows.next_strategy(predict) @ game.A))

    while True:
        yield _clock(stretch)[0], (rows.average_strategy, columns.average_strategy)
