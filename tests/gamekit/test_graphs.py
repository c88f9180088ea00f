import io

import numpy as np
import pytest

from gamekit import AlternatingBestResponse, NoRegret, Unsupported, play, stream
from gamekit.graphs import cycles, draw, response_graph, sinks
from games import LinearGame, MatrixGame, prisoners_dilemma, random_zero_sum, rock_paper_scissors
from players import BestResponse, ExactSVM, Hedge, WorstCase

CYCLING = LinearGame([[0.25], [-0.25]], [1, -1], eps=0.5, lam=1, intercept=False)


@pytest.mark.parametrize("seed", range(5))
def test_edges_are_all_best_responses_and_two_cycles_are_pure_equilibria(seed):
    A, B = np.random.default_rng(seed).integers(0, 3, (2, 4, 5))
    graph, pure = response_graph(MatrixGame(A, B)), []
    for i, j in np.ndindex(4, 5):
        row, column = ("adversary", str(i)), ("defender", str(j))
        best = A[i, j] == A[:, j].max(), B[i, j] == B[i].max()
        assert (graph.has_edge(column, row), graph.has_edge(row, column)) == best
        pure += [[row, column]] * all(best)
    assert [cycle for cycle in cycles(graph, 10_000) if len(cycle) == 2] == pure


def test_classics():
    (cycle,) = cycles(response_graph(rock_paper_scissors()))
    assert [name for _, name in cycle] == ["rock", "paper", "scissors"] * 2
    ends = sinks(response_graph(prisoners_dilemma()))
    assert ends == [{("adversary", "defect"), ("defender", "defect")}]


def test_adversarial_training_ends_in_a_cycle_of_two_rounds():
    graph = response_graph(play(CYCLING, WorstCase(), ExactSVM(), AlternatingBestResponse()))
    (sink,) = sinks(graph)
    moves = {side: [] for side in ("adversary", "defender")}
    for node in sink:
        moves[node[0]].append(float(graph.nodes[node]["move"].vector[0]))
    assert sorted(moves["adversary"]) == [-0.5, 0.5]
    assert sorted(moves["defender"]) == pytest.approx([-0.25, 0.75], abs=1e-4)
    assert len(graph) == 6  # The first round's moves lead into the cycle.
    assert draw(graph).get_title() == "Best responses end in a cycle of 2 rounds"


def test_a_run_names_pure_moves_and_keeps_the_latest():
    game, best = rock_paper_scissors(), BestResponse()
    graph = response_graph(game, stream(game, best, best, AlternatingBestResponse()))
    assert set(graph.edges) == set(response_graph(game).edges)
    rounds = stream(game, Hedge(opening=[0.6, 0.3, 0.1]), Hedge(), NoRegret(), rounds=9)
    assert {name for _, name in response_graph(game, rounds, most=2)} == {"round 8", "round 9"}


def test_names_are_drawn_as_text():
    ax = draw(response_graph(MatrixGame([[1]], rows=[r"$\oops{$"])))
    ax.figure.savefig(io.BytesIO())
    assert r"$\oops{$" in [text.get_text() for text in ax.texts]


def test_refusals():
    with pytest.raises(Unsupported, match="without rounds"):
        response_graph(CYCLING)
    with pytest.raises(ValueError, match="at most 200"):
        draw(response_graph(random_zero_sum(150, 150)))
