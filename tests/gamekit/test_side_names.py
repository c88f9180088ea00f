"""Each side's own name reaches tables and figures as text, and changes nothing else."""

import html
import pickle
import re

import numpy as np
import pytest
from matplotlib.text import Text

from gamekit import AlternatingBestResponse, Game, NoRegret, graphs, load, play, play_many, plots
from games import LinearGame, MatrixGame, prisoners_dilemma
from players import ExactSVM, Fixed, Hedge, WorstCase
from scenarios import Scenario, compare

NAMES = r"firm_1 $\frac$", "<b>defender {0}"


class Own(Game):
    def __init__(self):
        self.sides = 6

    def opening(self, role):
        return 0.0

    def admit(self, role, move):
        return float(move)

    def utility(self, adversary, defender):
        return self.sides * adversary - defender


def texts(figure):
    plots.png(figure, dpi=20)  # A name that was read as a formula would raise here.
    return " ".join(text.get_text().replace(r"\$", "$") for text in figure.findobj(Text))


@pytest.mark.parametrize(
    "match",
    [
        (prisoners_dilemma(), Hedge(), Hedge(), NoRegret()),
        (LinearGame(np.eye(2), [0, 1], 0.1), WorstCase(), ExactSVM(), AlternatingBestResponse()),
        (Own(), Fixed(1), Fixed(2), NoRegret()),
    ],
    ids=["matrix", "linear", "plug-in"],
)
def test_names_change_no_number_and_a_saved_run_opens_under_any(match, tmp_path):
    game, *sides = match
    plain, named = (play(one, *sides, rounds=2) for one in (game, game.named(*NAMES)))
    assert named.to_frame().equals(plain.to_frame())
    assert f"{NAMES[0]} utility" in named.summary() and "firm" not in plain.summary()
    assert "<b>" not in named._repr_html_()
    named.save(tmp_path / "run.zip")
    assert "buyer utility" in load(tmp_path / "run.zip", game.named("buyer", "seller")).summary()


def test_figures_take_the_names_from_the_game():
    game = pickle.loads(pickle.dumps(prisoners_dilemma().named(*NAMES)))
    results = play_many([game] * 8, Hedge(), Hedge(), NoRegret(), rounds=3, record=True)
    figure, ((first, second, third),) = plots.panels(1, 3)
    plots.regret(first, results[0])
    plots.portrait(second, results)
    graphs.draw(graphs.response_graph(game), third)
    shown = texts(figure)
    assert f"{NAMES[1]} regret" in shown and f"P({NAMES[0]} plays" in shown
    assert shown.count(NAMES[1]) == 3 and "adversary" not in shown


def test_a_report_uses_the_names_of_a_scenario_file_and_does_not_play_again(tmp_path, monkeypatch):
    monkeypatch.setattr("scenarios.report.figures._BY_ROUND", {})
    file, out = tmp_path / "firms.toml", tmp_path / "out"
    file.write_text('game = "prisoners_dilemma"\nplayer = "Hedge"\nrounds = 3\ntournament = true\n')
    work = compare(file).plan.work
    file.write_text(f"{file.read_text()}side_names = ['{NAMES[0]}', '{NAMES[1]}']")
    sweep = compare(file, out=out)
    assert sweep.plan.work == work
    assert Scenario.read(out / "scenario.toml").side_names == NAMES
    assert NAMES[0] in str(sweep) and NAMES[0] in sweep.result(0).summary()
    page = (out / "report.html").read_text(encoding="utf-8").partition("<h2>Configuration")[0]
    assert "<b>" not in page
    words = html.unescape(re.sub("<[^>]*>", " ", page))
    words += " ".join(texts(drawn.content) for drawn in sweep.findings.figures.values())
    assert f"{NAMES[1]} mean payoff" in words and f"{NAMES[0]}'s action" in words
    assert not re.search("adversar|defender", words.replace(NAMES[1], ""))


@pytest.mark.parametrize("names", ["ab", ["a"], ["a", "a"], ["a", " "], ["a", 2], ["a", "\x1b[2J"]])
def test_bad_names_are_refused(names):
    with pytest.raises(ValueError, match=r"side_names: .*name"):
        Scenario(side_names=names)


def test_probabilities_are_coloured_from_zero_and_weights_around_it():
    trace = plots.Trace()
    play(MatrixGame(np.eye(5)), Hedge(), Hedge(), NoRegret(), rounds=3, callbacks=[trace])
    signed = plots.Trace(rounds=[1, 2], vectors=[(np.zeros(1), np.array([2.0, -2]))] * 2)
    _, ((left, right),) = plots.panels(1, 2)
    assert plots.weights(left, trace).collections[0].get_clim() == pytest.approx((0, 0.2))
    assert plots.weights(right, signed).collections[0].get_clim() == (-2, 2)
