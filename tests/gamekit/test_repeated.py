"""Joint play, swap regret, mean payoffs and round robins."""

from itertools import count, product
from pathlib import Path

import numpy as np
import pytest

from gamekit import (
    FictitiousPlay,
    Game,
    NoRegret,
    Player,
    Unsupported,
    load,
    play,
    play_many,
    resume,
    round_robin,
)
from gamekit.plugins import find
from games import MatrixGame, prisoners_dilemma, random_zero_sum
from players import BestResponse, Fixed, Hedge, SwapRegret
from scenarios import Scenario, compare, tournament

EXAMPLE = Path(__file__).parents[2] / "examples" / "repeated_play.py"
TitForTat, QLearning = (find(f"{EXAMPLE}:{name}") for name in ("TitForTat", "QLearning"))
A, B = np.random.default_rng(0).normal(size=(2, 3, 4))
GAME = MatrixGame(A + 100, B)


class Drawing(Player):
    def move(self, view):
        size = len(view.last)
        return view.rng.integers(size) if view.round % 2 else view.rng.dirichlet(np.ones(size))


def swap_regret(joint, payoffs):
    """By trying every function from actions to actions."""
    swaps = product(range(len(payoffs)), repeat=len(payoffs))
    return max((joint * (payoffs[list(swap)] - payoffs)).sum() for swap in swaps)


@pytest.mark.parametrize("record", [False, True])
@pytest.mark.parametrize("dynamics", [NoRegret(recency=1), FictitiousPlay()])
def test_joint_play_and_its_figures_agree_with_brute_force(dynamics, record):
    rounds = []
    options = {"rounds": 20, "record": record, "callbacks": [rounds.append], "measure_every": 7}
    result = play(GAME, Drawing(), Drawing(), dynamics, **options)
    joint = sum(r.number**dynamics.recency * np.outer(r.adversary, r.defender) for r in rounds)
    joint /= joint.sum()
    regrets, row = (swap_regret(joint, A), swap_regret(joint.T, B.T)), result.rows[-1]
    assert result.joint == pytest.approx(joint)
    assert result.mean_payoffs == pytest.approx(((joint * A).sum() + 100, (joint * B).sum()))
    assert GAME.swap_gap(joint) == pytest.approx(sum(regrets))
    assert ("swap_gap" in row) == record
    if record:
        columns = [row[n] for n in ("adversary_swap_regret", "defender_swap_regret", "swap_gap")]
        assert columns == pytest.approx([*regrets, sum(regrets)])


@pytest.mark.parametrize("game", [GAME, random_zero_sum(3, 4)])
def test_swap_regret_is_measured_alike_in_a_stack_and_after_saving(game, device, tmp_path):
    sides = SwapRegret(), Hedge(), NoRegret()
    whole = play(game, *sides, rounds=12)
    play_many([game] * 8, *sides, rounds=5, device=device)[3].save(tmp_path / "run.zip")
    again = resume(load(tmp_path / "run.zip", game), rounds=7)
    np.testing.assert_allclose(again.to_frame().swap_gap, whole.to_frame().swap_gap, atol=1e-12)
    assert again.joint == pytest.approx(whole.joint)
    assert again.rows[-1]["swap_gap"] == pytest.approx(game.swap_gap(whole.joint))


def test_joint_play_is_refused_if_the_match_does_not_repeat():
    calls = count()

    class Outside(Player):
        def move(self, view):
            return int(next(calls) > 3)

    result = play(GAME, Outside(), BestResponse(), NoRegret(), rounds=4)
    with pytest.raises(Unsupported, match="adversary did not repeat"):
        _ = result.joint


def test_any_game_has_mean_payoffs_and_only_a_finite_one_has_joint_play():
    class Product(Game):
        def opening(self, role):
            return 0.0

        def admit(self, role, move):
            return float(move)

        def utility(self, adversary, defender):
            return adversary * defender

    class Counting(Player):
        def move(self, view):
            return view.round

    result = play(Product(), Counting(), Fixed(2), NoRegret(), rounds=4)
    assert result.mean_payoffs == (5, -5)
    with pytest.raises(Unsupported, match="joint play needs `actions`"):
        _ = result.joint
    with pytest.raises(ValueError, match="this game has no exact solver"):
        compare(Scenario(game=Product(), player=Fixed(2), equilibrium=True))


def test_a_round_robin_has_the_payoffs_of_the_closed_form_also_in_a_scenario():
    players = {"nice": Fixed("cooperate"), "nasty": Fixed("defect"), "mirror": TitForTat()}
    found = round_robin(prisoners_dilemma(), players, rounds=10)
    wanted = np.array([[3, 0, 3], [5, 1, 1.4], [3, 0.9, 3]])
    np.testing.assert_allclose([found.adversary, found.defender.T], [wanted, wanted])
    assert list(found.table.index) == ["nasty", "mirror", "nice"]
    assert found.table.mean_payoff.tolist() == pytest.approx([7.4 / 3, 2.3, 2])
    methods = {name: {"player": player} for name, player in players.items()}
    scenario = Scenario(game="prisoners_dilemma", methods=methods, dynamics="NoRegret", rounds=10)
    crossed = tournament(scenario)
    np.testing.assert_allclose(crossed.round_robin.table, found.table)
    assert "2.3 for “mirror”" in str(crossed)


def test_a_round_robin_keeps_the_sides_apart_and_numbers_players_of_one_class():
    found = round_robin(GAME, [Fixed(0), Fixed(2)], rounds=2, seeds=range(3))
    assert list(found.adversary) == ["Fixed 1", "Fixed 2"]
    np.testing.assert_allclose([found.adversary - 100, found.defender], [A[::2, ::2], B[::2, ::2]])
    with pytest.raises(ValueError, match="number of players"):
        round_robin(GAME, [])


def test_q_learning_cooperates_with_tit_for_tat_and_exploits_a_pushover():
    for opponent, best in (TitForTat(), 3), (Fixed("cooperate"), 5):
        result = play(prisoners_dilemma(), QLearning(), opponent, NoRegret(), rounds=2000)
        assert result.to_frame().utility[-200:].mean() == pytest.approx(best, abs=0.15)


def test_only_swap_regret_learners_near_a_correlated_equilibrium_of_shapleys_game():
    sweep = compare(Scenario.read("swap-regret").override({"rounds": 1000, "measure_every": 100}))
    table = sweep.table
    swapping = table.method.str.startswith("swap")
    assert table.correlated_gap.max() < 0.02
    assert table.swap_gap[swapping].max() < 0.03 and table.swap_gap[~swapping].min() > 0.2
    assert "“swap regret around Hedge” has the smallest final swap gap" in str(sweep)
