"""Cross-play is real play for players who react."""

import pytest

from gamekit import NoRegret, Player
from players import Fixed, Hedge
from scenarios import Scenario, tournament


class TitForTat(Player):
    def start(self, view):
        return "cooperate"

    def move(self, view):
        return view.opponent


def crossed(*players):
    methods = {type(p).__name__: {"adversary": p, "defender": d} for p, d in players}
    scenario = Scenario(game="prisoners_dilemma", methods=methods, dynamics=NoRegret(), rounds=10)
    return tournament(scenario).meta_game


def test_tit_for_tat_cooperates_with_itself_whomever_it_met_before():
    game = crossed((TitForTat(), Fixed("defect")), (Fixed("defect"), TitForTat()))
    assert game.A.ravel() == pytest.approx([0.9, 3, 1, 1.4])
    assert game.B.ravel() == pytest.approx([1.4, 3, 1, 0.9])


def test_a_plug_in_that_trains_a_strategy_says_so():
    class Copying(TitForTat):
        reacts = False

    game = crossed((Copying(), Fixed("defect")), (Hedge(), Fixed("cooperate")))
    assert game.A[0, 1] == pytest.approx(0.1 * 3 + 0.9 * 5)
