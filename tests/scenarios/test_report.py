"""What a report says, held against games whose results are known."""

import html
import re

import numpy as np
import pytest
from attrs import evolve

from gamekit import Player
from games import MatrixGame
from players import BestResponse, Fixed, Hedge
from scenarios import Scenario, compare
from scenarios.builtin import FILES
from tests.explained import assert_explained

#: Against Fixed(0), the defender's actions leave gaps of 0, 1, 3 and 3.
LADDER = Scenario(game=MatrixGame([[0, 1, 3, 3]]), adversary=Fixed(0), rounds=6)
#: What makes each built-in scenario quick.
SMALL = {
    "bilinear": {},
    "cournot": {"rounds": 10},
    "gan": {"rounds": 20, "seeds": 2},
    "all-digits": {"data.rows": 30, "rounds": 2},
    "bandit": {"seeds": 2, "rounds": 100},
    "basins": {"openings": 3, "rounds": 10},
    "boundary": {"rounds": 2},
    "dynamics": {"seeds": 2, "rounds": 10},
    "neural-training": {
        "data": {"name": "digits", "classes": None, "rows": 40, "test_rows": 10},
        "game.module": {"name": "games.neural:convolutional", "shape": [1, 8, 8]},
        "game.judge": {"name": "games.neural:Judge", "steps": 3, "queries": 10},
        "grid.game.eps": [0.1, 0.2],
        "rounds": 1,
        "seeds": 1,
    },
    "paper-mnist": {"data": {"name": "digits", "classes": [0, 1], "rows": 40}, "rounds": 10},
    "paper-synthetic": {"data.rows": 200, "data.d": 20, "rounds": 3},
    "rates": {"seeds": 2, "rounds": 100},
    "rock-paper-scissors": {"rounds": 120},
    "swap-regret": {"rounds": 100},
    "tournament": {"data.rows": 40, "rounds": 2},
}


class Broken(Player):
    def start(self, view):
        raise RuntimeError("<b>no move</b>")

    move = start


def ladder(**defenders):
    methods = {name: {"defender": player} for name, player in defenders.items()}
    return evolve(LADDER, methods=methods)


def said(scenario):
    return " ".join(compare(scenario).summary())


@pytest.mark.parametrize("name", FILES)
def test_every_built_in_column_and_figure_is_explained(name):
    assert_explained(compare(Scenario.read(name).override(SMALL[name])).findings)


def test_the_best_method_is_named_with_its_lead():
    text = said(ladder(far=Fixed(2), near=Fixed(1)))
    assert "“far” and “near” stood still without being shown to converge." in text
    assert "“near” has the smallest final gap, 1. The next is “far”, with 3, which is 3 t" in text


def test_many_settings_are_told_by_player():
    keys = {"game": "matching_pennies", "dynamics": {"name": "NoRegret", "outcome": "last"}}
    grid = {"player.rate": [0.2 + i / 100 for i in range(7)]}
    sides = {"player": ["Hedge", "OptimisticHedge"], "adversary": {"opening": [0.6, 0.4]}}
    sweep = compare(Scenario(**keys, **sides, grid=grid, rounds=300))
    hedge, optimistic, *_ = sweep.summary()
    assert (sweep.runs.gap[sweep.runs.player == "OptimisticHedge"] < 1e-4).sum() == 4
    assert hedge.startswith("“Hedge” oscillated")
    assert optimistic == "“OptimisticHedge” converged in 4 of 7 runs and remained undecided in 3."


def test_a_tie_has_no_winner():
    assert "“a” and “b” tie for the smallest final gap" in said(ladder(a=Fixed(2), b=Fixed(3)))


def test_a_gap_of_zero_is_no_divisor():
    text = said(ladder(a=Fixed(1), b=Fixed(0)))
    assert "“b” converged." in text and text.endswith("The next is “a”, with 1.")


def test_methods_are_compared_only_within_a_game():
    games = {"game.A": [[[0, 1]], [[5, 0]]]}
    scenario = evolve(ladder(a=Fixed(0), b=Fixed(1)), game={"name": "MatrixGame"}, grid=games)
    assert re.findall(r"“(\w)” has the smallest", said(scenario)) == ["a", "b"]
    more = {"game.A": [[[0, 1]], [[0, 2]], [[0, 3]], [[5, 0]]]}
    assert "“a” has the smallest final gap, alone or jointly, in 3 of 4" in said(
        evolve(scenario, grid=more)
    )


@pytest.mark.filterwarnings("ignore:.*runs failed")
def test_failures_are_told_and_never_ranked(tmp_path):
    text = said(ladder(bad=Broken(), a=Fixed(1), b=Fixed(2)))
    assert "“bad” failed." in text and "“a” has the smallest" in text
    assert text.endswith("1 of 3 runs failed. The error was “RuntimeError: <b>no move</b>”.")
    compare(ladder(**{"<i>\x1b": Broken()}), out=tmp_path)
    page = (tmp_path / "report.html").read_text(encoding="utf-8")
    assert "<li>“&lt;i&gt; ” failed.</li>" in page and "<b>" not in page


def test_cycles_oscillations_and_rates_are_told():
    scenario = Scenario.read("rock-paper-scissors")
    chase = {"adversary": BestResponse(), "defender": BestResponse()}
    sweep = compare(evolve(scenario, methods=scenario.methods | {"chase": chase}))
    text = " ".join(sweep.summary())
    assert "“chase” went round a cycle of period 3." in text
    assert "“Hedge, last move” oscillated" in text and "oscillating, period" in str(sweep)
    assert "“optimistic Hedge, last move” converged." in text
    assert re.search(r"as t\^-0\.[45]\d for “fictitious play”", text)
    assert re.search(r"% a round for “optimistic Hedge, last move”", text)


def test_adam_oscillates_and_oat_is_all_but_optimal():
    scenario = Scenario.read("paper-synthetic")
    adam = {name: method for name, method in scenario.methods.items() if "Adam" in name}
    sweep = compare(evolve(scenario, methods=adam, rounds=24))
    assert re.search(r"AT, Adam +oscillating, period 2 ", str(sweep))
    above = re.search(r"“OAT, Adam” has the smallest defender excess.* ([\d.]+)% above", str(sweep))
    *_, oat, best = sweep.table.worst_case_loss
    assert float(above[1]) == pytest.approx(100 * (oat / best - 1), abs=0.06)
    assert oat < 1.1 * best


def test_a_key_of_the_grid_is_never_hidden():
    sweep = compare(evolve(ladder(a=Fixed(1)), grid={"rounds": [2, 3]}))
    assert re.search(r"^rounds +verdict", str(sweep), re.MULTILINE)


def test_the_page_explains_just_the_columns_that_it_shows(tmp_path):
    sweep = compare(ladder(a=Fixed(1)), out=tmp_path)
    page = (tmp_path / "report.html").read_text(encoding="utf-8")
    headings = re.findall(r'<th scope="col">(.*?)</th>', page)
    assert headings == re.findall(r"<dt>(.*?)</dt>", page)
    assert {"defender excess", "adversary gain"} <= set(headings)
    assert "worst case loss" not in headings and "worst_case_loss" in sweep.table
    captions = map(html.unescape, re.findall(r">([^<>]*)</figcaption>", page))
    assert list(captions) == [drawn.caption for drawn in sweep.findings.figures.values()]


def test_a_stag_hunt_ends_at_hare_from_most_openings():
    sweep = compare(Scenario.read("basins").override({"openings": 9}))
    x, y = (sweep.trajectory(side)[..., 0] for side in ("adversary", "defender"))
    stag = x[:, -1] > 0.5
    np.testing.assert_allclose([x[:, -1], y[:, -1]], [stag, stag], atol=1e-3)
    # Stag is the better reply to a partner who hunts it more than two times in three.
    assert stag[(x[:, 0] > 2 / 3) & (y[:, 0] > 2 / 3)].all()
    assert not stag[(x[:, 0] < 2 / 3) & (y[:, 0] < 2 / 3)].any()
    assert 0.1 < stag.mean() < 0.4
    assert sweep.summary()[-1] == (
        f"“Hedge” ends at hare v hare from {(~stag).sum()} of 81 openings "
        f"and ends at stag v stag from {stag.sum()}."
    )
    (ax,) = sweep.findings.figures["basins"].content.axes
    regions = {region.get_label(): len(region.get_paths()) for region in ax.collections}
    assert regions == {"stag v stag": stag.sum(), "hare v hare": (~stag).sum()}


def test_optimism_doubles_the_rate():
    sweep = compare(Scenario.read("rates").override({"seeds": 5, "rounds": 400}))
    rates = sweep.runs.groupby("method").rate.median()
    optimistic = rates.index.str.startswith("optimistic")
    assert rates[optimistic].tolist() == pytest.approx([-1] * 2, abs=0.15)
    assert rates[~optimistic].tolist() == pytest.approx([-0.55] * 4, abs=0.2)
    assert sweep.plot("rates").axes[0].get_xscale() == "log"


@pytest.mark.parametrize(
    "changes, expected",
    [
        ({"openings": 4}, {"basins", "phase-portrait"}),
        ({"openings": 4, "stop_at_gap": 0.5}, {"basins", "phase-portrait"}),
        ({"openings": 4, "measure_every": 5}, {"phase-portrait"}),
        ({"openings": 1, "rounds": 1}, {"phase-portrait"}),
        (
            {"openings": 3, "player": BestResponse(), "dynamics": "FictitiousPlay"},
            {"basins", "phase-portrait"},
        ),
        ({"game": "matching_pennies"}, {"phase-portrait"}),
        ({"game": MatrixGame(np.eye(4))}, set()),
        ({"record": False}, set()),
    ],
)
def test_small_recorded_games_get_phase_figures(changes, expected):
    keys = {"game": "rock_paper_scissors", "player": Hedge(), "dynamics": "NoRegret", "rounds": 12}
    drawn = compare(Scenario(**keys | {"record": True} | changes)).findings.figures
    assert drawn.keys() & {"basins", "phase-portrait"} == expected
