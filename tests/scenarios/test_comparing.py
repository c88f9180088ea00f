import csv
import html.parser

import numpy as np
import pandas as pd
import pytest
import scipy.stats
import torch
from attrs import evolve

from gamekit import Adversary, AlternatingBestResponse, FictitiousPlay, NoRegret, play, resume
from games import LinearGame, MatrixGame, random_zero_sum
from games.datasets import synthetic
from players import PGD, SGD, BestResponse, ExactSVM, Fixed, Hedge, WorstCase
from scenarios import Scenario, compare, tournament
from scenarios.comparing import FailedRuns
from scenarios.run import playing
from scenarios.run.folder import Work

DATA = synthetic(rows=40, test_rows=20, d=4, mu=0.1, sigma=0.1)
NOISY = Scenario(
    data=DATA,
    game={"eps": 0.15},
    adversary=PGD(steps=1),
    defender=SGD(batch_size=8),
    rounds=6,
    seeds=3,
)
MATRIX = Scenario(game="random_zero_sum", adversary="Hedge", defender="Hedge", dynamics="NoRegret")


@pytest.fixture
def no_figures(monkeypatch):
    monkeypatch.setattr("scenarios.comparing.publish", lambda *args, **options: None)


class Brittle(Adversary):
    def move(self, view):
        if view.round == 3 and view.game.shape[0] == 3:
            raise RuntimeError("snapped")
        return 0


def test_table_agrees_with_plain_play_and_students_interval():
    sweep = compare(evolve(NOISY, columns={"late": {"metric": "gap", "last": 2}}))
    parts = DATA.game(0.15), PGD(steps=1), SGD(batch_size=8), AlternatingBestResponse()
    results = [play(*parts, rounds=6, seed=seed) for seed in range(3)]
    gaps = np.array([result.to_frame().gap for result in results])
    interval = scipy.stats.ttest_1samp(gaps[:, -1], 0).confidence_interval()
    (row,) = sweep.table.itertuples()
    assert (row.gap - row.gap_ci, row.gap + row.gap_ci) == pytest.approx(tuple(interval))
    assert row.late == pytest.approx(gaps[:, -2:].mean())
    np.testing.assert_allclose(sweep.rounds().gap, gaps.ravel())
    assert sweep.result(1).rows[-1] == pytest.approx(results[1].rows[-1])
    assert "±" in sweep._repr_html_()


def test_rounds_to_the_target_and_resampled_games():
    sweep = compare(evolve(MATRIX, seeds=[4, 9], resample=True, target_gap=0.2, rounds=80))
    for run in sweep.runs.itertuples():
        game = random_zero_sum(seed=run.seed)
        stopped = play(game, Hedge(), Hedge(), NoRegret(), rounds=80, stop_at_gap=0.2)
        assert run.rounds_to_gap == stopped.rounds < 80
        assert 0 < run.seconds_to_gap < run.seconds


@pytest.mark.parametrize("stop", [None, 0.35])
def test_saving_after_every_round_changes_nothing(stop, monkeypatch):
    monkeypatch.setattr(playing, "CHECKPOINT_SECONDS", 0)
    monkeypatch.setattr(playing, "OVERHEAD", np.inf)
    options = {"rounds": 33, "measure_every": 10, "stop_at_gap": stop}
    result = compare(evolve(MATRIX, **options)).result(0)
    whole = play(random_zero_sum(), Hedge(), Hedge(), NoRegret(), **options)
    assert (result.rows, result.verdict) == (whole.rows, whole.verdict)


def test_pauses_change_nothing_where_running_gaps_are_rough(monkeypatch):
    monkeypatch.setattr(playing, "CHECKPOINT_SECONDS", 0)
    monkeypatch.setattr(playing, "OVERHEAD", np.inf)
    game = synthetic(rows=400, d=200, mu=0.05, sigma=0.05).game(0.1)
    sides = {"adversary": WorstCase(), "defender": SGD(), "dynamics": FictitiousPlay()}
    scenario = Scenario(game=game, **sides, rounds=5, threads=torch.get_num_threads())
    assert compare(scenario).result(0).rows == play(game, **sides, rounds=5).rows


def test_a_ready_game_is_varied_and_solved():
    game = LinearGame([[1], [-1]], [1, -1], 0.5, 1, intercept=False)
    parts = {"adversary": WorstCase(), "defender": ExactSVM(), "dynamics": FictitiousPlay()}
    sweep = compare(Scenario(game=game, **parts, grid={"game.eps": [0, 0.25]}, equilibrium=True))
    solved = sweep.table[sweep.table.method == "equilibrium"]
    assert solved.utility.tolist() == pytest.approx([0.5, 0.71875])
    assert "game.eps = 0.25: 0.7187500" in str(sweep)


def test_a_neural_game_is_built_from_its_parts_and_labelled_an_estimate():
    def network(width):
        return torch.nn.utils.skip_init(torch.nn.Linear, width, 2).apply(flatten)

    def flatten(layer):
        for parameter in layer.parameters():
            torch.nn.init.constant_(parameter, 0.1)

    game = {"name": "NeuralGame", "module": {"name": network, "width": 5}, "eps": 0.1}
    sweep = compare(evolve(NOISY, game=game, seeds=1, rounds=2))
    assert "Gaps are estimates" in str(sweep)
    assert resume(sweep.result(0), rounds=1).rounds == 3


def test_threads_are_given_back():
    before = torch.get_num_threads()
    compare(evolve(MATRIX, threads=before + 1))
    assert torch.get_num_threads() == before


def test_a_failed_run_is_recorded_and_the_others_finish():
    with pytest.warns(FailedRuns, match="1 of 3"):
        sweep = compare(evolve(MATRIX, adversary=Brittle(), grid={"game.rows": [2, 3, 4]}))
    assert sweep.table.failed.tolist() == [0, 1, 0]
    assert sweep.runs.error[1] == "RuntimeError: snapped"
    assert sweep.rounds().run.unique().tolist() == [0, 2]


def test_finished_work_is_not_repeated_and_can_be_tabulated_anew(tmp_path, no_figures):
    first = compare(evolve(MATRIX, seeds=2), out=tmp_path).runs
    (tmp_path / "runs" / "00001.zip").unlink()
    second = compare(evolve(MATRIX, seeds=2, target_gap=9), out=tmp_path).runs
    assert (first.seconds == second.seconds).tolist() == [True, False]
    assert second.rounds_to_gap.tolist() == [1, 1]


@pytest.mark.parametrize(
    "change",
    [{"rounds": 7}, {"seeds": 2}, {"game.eps": 0.2}, {"data": evolve(DATA, X=DATA.X + 1e-6)}],
)
def test_a_folder_of_different_work_is_left_untouched(change, tmp_path, no_figures):
    compare(NOISY.override({"seeds": 1}), out=tmp_path)
    before = {path: path.read_bytes() for path in tmp_path.rglob("*.*")}
    with pytest.raises(ValueError, match="different work"):
        compare(NOISY.override({"seeds": 1} | change), out=tmp_path)
    assert {path: path.read_bytes() for path in tmp_path.rglob("*.*")} == before


def test_a_folder_of_other_files_or_in_use_is_refused(tmp_path):
    with Work("work").claim(tmp_path / "busy"), pytest.raises(ValueError, match="another gamekit"):
        Work("work").claim(tmp_path / "busy").__enter__()
    with pytest.raises(ValueError, match="holds other files"):
        compare(MATRIX, out=tmp_path)


def test_names_stay_text_and_the_report_stands_alone(tmp_path):
    names = ["=1+1", "<script>alert(1)</script>", "../$\\oops{$", 'a\rb,"c"']
    scenario = evolve(MATRIX, name="<b>../x", rounds=3, methods={name: {} for name in names})
    compare(scenario, out=tmp_path / "out")
    assert [path.name for path in tmp_path.iterdir()] == ["out"]
    for name in "results", "runs", "rounds":
        with (tmp_path / "out" / f"{name}.csv").open(newline="") as file:
            cells = {row["method"] for row in csv.DictReader(file)}
        assert cells == {"'=1+1", *names[1:]}
    page, tags, text = html.parser.HTMLParser(), [], []
    page.handle_starttag = lambda tag, attributes: tags.append((tag, dict(attributes)))
    page.handle_data = text.append
    page.feed((tmp_path / "out" / "report.html").read_text(encoding="utf-8"))
    assert not {"script", "b", "link", "a"} & {tag for tag, _ in tags}
    assert {given["src"][:15] for tag, given in tags if tag == "img"} == {"data:image/png;"}
    assert names[1] in text
    assert scenario.to_toml() in text


def test_cross_play_of_fixed_actions_recovers_the_matrix(tmp_path):
    A = np.array([[3, -1, 2], [-2, 1, 2]])
    sides = {"adversary": [Fixed(0), Fixed(1)], "defender": [Fixed(0), Fixed(1), Fixed(2)]}
    found = tournament(Scenario(game=MatrixGame(A), **sides, rounds=1), out=tmp_path)
    np.testing.assert_array_equal(found.cross_play, A[np.ix_([0, 0, 0, 1, 1, 1], [0, 1, 2] * 2)])
    assert found.equilibrium.value == pytest.approx(1 / 7)
    assert found.table.adversary_share[:3].sum() == pytest.approx(3 / 7)
    assert len(found.graph) == 12
    assert {"cross-play.png", "response-graph.pdf"} <= {path.name for path in tmp_path.iterdir()}
    written = pd.read_csv(tmp_path / "cross-play.csv", index_col=0)
    np.testing.assert_array_equal(written, found.cross_play)


def test_a_general_sum_tournament_keeps_both_payoffs():
    game = MatrixGame([[3, 0], [5, 1]], [[3, 5], [0, 1]])
    methods = {str(i): {"adversary": Fixed(i), "defender": Fixed(i)} for i in range(2)}
    found = tournament(Scenario(game=game, methods=methods, rounds=1, seeds=2))
    np.testing.assert_array_equal([found.meta_game.A, found.meta_game.B], [game.A, game.B])
    assert "general-sum" in str(found)
    assert found.table.adversary_share.tolist() == found.table.defender_share.tolist() == [0, 1]


def test_a_sweep_plots_its_accuracy_beside_the_equilibriums():
    keys = {"adversary": "WorstCase", "defender": "SGD", "rounds": 3, "equilibrium": True}
    data = {"name": "synthetic", "rows": 20, "d": 2}
    sweep = compare(Scenario(data=data, game={"eps": 0.1}, **keys))
    played, level = sweep.plot("accuracy").axes[0].lines
    assert played.get_ydata().tolist() == sweep.rounds([0]).robust_accuracy.tolist()
    assert level.get_ydata().tolist() == [sweep.table.robust_accuracy[1]] * 3
    with pytest.raises(ValueError, match="did you mean 'accuracy'"):
        sweep.plot("acuracy")


def test_a_tournament_needs_one_game():
    with pytest.raises(ValueError, match="one game"):
        tournament(evolve(MATRIX, adversary=BestResponse(), grid={"game.rows": [2, 3]}))
