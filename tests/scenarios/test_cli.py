import subprocess
import sys
from pathlib import Path

import cloudpickle
import pandas as pd
import pytest

from scenarios import Scenario
from scenarios.builtin import EXPERIMENTS, FILES
from scenarios.cli import main
from scenarios.spec.plan import Plan

OWN_FILES = {
    "players.py": """
from gamekit import Player

class Halfway(Player):
    def move(self, view):
        return (view.last + view.best_response()) / 2
""",
    "games.py": """
from gamekit import ADVERSARY, Game

class Saddle(Game):
    certified = True
    def __init__(self, pull=1.0):
        self.pull = pull
    def opening(self, role):
        return 1.0
    def admit(self, role, move):
        return float(move)
    def utility(self, a, d):
        return 1 + self.pull * a * d - a * a + d * d
    def best_response(self, role, other):
        return self.pull * other / (2 if role is ADVERSARY else -2)
""",
    "scenarios.py": """
from gamekit import Dynamics

class DefenderFirst(Dynamics):
    def turns(self, round):
        return tuple(reversed(super().turns(round)))
""",
    "own.toml": """
game = { name = "games.py:Saddle", pull = 0.5 }
adversary = "players.py:Halfway"
defender = "players.py:Halfway"
dynamics = "scenarios.py:DefenderFirst"
""",
}


@pytest.fixture(autouse=True)
def in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def results(folder="out"):
    return pd.read_csv(Path(folder, "results.csv"))


def test_help_and_list_import_nothing_heavy():
    code = (
        "import sys, scenarios.cli as c; c.main(['list']); c.main(['--version']); "
        "c.main(['show', 'dynamics', '--set=rounds=2']); print(*sys.modules, file=sys.stderr)"
    )
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True)
    assert not {"torch", "pandas", "matplotlib", "scipy"} & set(done.stderr.split())
    for name in *FILES, *EXPERIMENTS, "WorstCase", "MatrixGame", "FictitiousPlay":
        assert name in done.stdout


def test_paper_synthetic():
    # Of the paper's size. A gap costs most of a round, so few are measured.
    assert (
        main(["run", "paper-synthetic", "--out=out", "--set=rounds=14", "--set=measure_every=7"])
        == 0
    )
    exact, adam, oat, equilibrium = results().itertuples()
    assert (exact.verdict, exact.robust_accuracy, adam.robust_accuracy) == ("cycle of 2", 0, 0)
    changes = [exact.weight_change, adam.weight_change, oat.weight_change]
    assert changes == pytest.approx([3.1, 11, 0.2], rel=0.15)
    assert [oat.accuracy, oat.robust_accuracy] == pytest.approx([0.7, 0.7], abs=0.03)
    assert (equilibrium.verdict, equilibrium.nonrobust_weight) == ("converged", pytest.approx(0))
    assert pd.read_csv("out/rounds.csv").accuracy[:2].tolist() == pytest.approx([1, 0])


def test_paper_mnist(shared_data, capsys):
    assert main(["run", "paper-mnist", "--data", str(shared_data / "mnist"), "--out", "out"]) == 0
    assert "0.2858773" in capsys.readouterr().out
    table = results()
    # The published figures come from another draw of the starting weights.
    assert table.robust_at_round_10[:2].tolist() == pytest.approx([0.21, 0.81], abs=0.02)
    assert table.robust_in_last_10[3:5].tolist() == pytest.approx([0.13, 0.53], abs=0.02)
    assert table.robust_accuracy[[2, 5]].tolist() == pytest.approx([0.891, 0.527], abs=5e-4)
    assert Path("out/weight-images.png").is_file()


def test_a_printed_scenario_runs_with_overrides_in_a_folder_of_its_own(capsys):
    main(["show", "dynamics"])
    Path("mine.toml").write_text(capsys.readouterr().out, encoding="utf-8")
    changes = ["--set", "seeds=[1, 2]", "--set", "rounds=30", "--set", "game.eps=1/8"]
    assert main(["compare", "mine.toml", *changes]) == 0
    (folder,) = Path("runs").glob("mine-*")
    best, fictitious, no_regret, _ = results(folder).itertuples()
    assert best.verdict == "cycle of 2"
    assert max(fictitious.gap, no_regret.gap) < best.gap / 10
    assert "eps = 0.125" in (folder / "scenario.toml").read_text()


def test_own_files_named_like_the_packages(tmp_path):
    for name, text in OWN_FILES.items():
        Path(name).write_text(text)
    command = [Path(sys.executable).with_name("gamekit"), "run", "own.toml", "--out", "out"]
    done = subprocess.run([*command, "--jobs=2", "--set=seeds=2"], capture_output=True, text=True)
    assert (done.returncode, done.stderr) == (0, "")
    assert results().verdict.tolist() == ["converged"]


def test_a_scenario_in_python_and_a_plug_in_that_imports_its_neighbour():
    Path("pace.py").write_text("SHARE = 2")
    Path("players.py").write_text(
        "import pace" + OWN_FILES["players.py"].replace("/ 2", "/ pace.SHARE")
    )
    Path("scenarios.py").write_text(
        "from scenarios import Scenario\n"
        "duel = Scenario(game='shapley', adversary='players:Halfway', defender='Hedge', rounds=2)"
    )
    assert main(["run", "scenarios.py:duel", "--out", "out"]) == 0
    assert 'name = "duel"' in Path("out/scenario.toml").read_text()
    # A worker without these files gets both from the pickle.
    (run,) = Plan(Scenario.read("scenarios.py:duel")).runs
    Path("out/move").write_bytes(cloudpickle.dumps(run.sides["adversary"].move))
    code = "import pickle; print(pickle.load(open('move', 'rb')).__globals__['pace'].SHARE)"
    assert subprocess.check_output([sys.executable, "-c", code], cwd="out").strip() == b"2"


def test_one_number_serves_as_an_experiments_list(capsys):
    command = ["run", "balcan-correlation", "--set=correlations=0.5", "--out=out", "--data=."]
    assert main(command) == 0
    assert "gamekit: warning: . is not used" in capsys.readouterr().err
    assert pd.read_csv("out/gaps.csv").correlation.tolist() == [0.5, 0.5]


def test_an_experiment_takes_jobs_and_resumes():
    command = ["run", "balcan-correlation", "--set=correlations=[0, 0.5]", "--out=out"]
    assert main([*command, "--jobs=2"]) == 0
    table, first = pd.read_csv("out/gaps.csv"), Path("out/runs/00000.zip").read_bytes()
    Path("out/runs/00002.zip").unlink()
    assert main(command) == 0
    assert Path("out/runs/00000.zip").read_bytes() == first
    pd.testing.assert_frame_equal(pd.read_csv("out/gaps.csv"), table, atol=1e-6)
    assert main([*command, "--set=eps=0.1"]) == 2


def test_an_analysis_that_fails_leaves_its_folder_free():
    command = ["run", "suggala-theorems", "--set=weights=1", "--out=out"]
    assert [main([*command, f"--set=side={side}"]) for side in (0, 7)] == [2, 0]


def test_data_files_are_found_beside_the_scenario(capsys, monkeypatch):
    Path("work").mkdir()
    Path("work/t.csv").write_text("x,label\n1,yes\n-1,no\n")
    Path("work/t.toml").write_text(
        'data = { file = "t.csv", label = "label" }\ngame = { eps = 0.25, lam = 1 }\n'
        'adversary = "WorstCase"\ndefender = "ExactSVM"\nrounds = 2\nequilibrium = true'
    )
    assert main(["run", "work/t.toml", "--out", "out"]) == 0
    assert "Equilibrium value: 0.7187500" in capsys.readouterr().out
    monkeypatch.chdir("work")
    monkeypatch.setattr("scenarios.comparing.publish", lambda *args: None)
    assert main(["run", "t.toml", "--out", "../out"]) == 0


def test_a_gambit_file_with_a_failing_player(capsys):
    Path("g.nfg").write_text('NFG 1 R "g" { "a" "b" } { 2 2 }\n2 -2 -1 1 -1 1 1 -1')
    Path("bad.py").write_text("import gamekit\nclass Bad(gamekit.Player):\n def move(s, v): 1 / 0")
    Path("g.toml").write_text(
        'game.file = "g.nfg"\nadversary = "bad.py:Bad"\ndefender = "Hedge"\nequilibrium = true'
    )
    assert main(["run", "g.toml", "--out", "out"]) == 1
    assert "ZeroDivisionError" in capsys.readouterr().out
    assert results().verdict.tolist() == ["failed", "converged"]
    assert results().utility[1] == pytest.approx(0.2)


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("run paper-mnsit", "did you mean 'paper-mnist'?"),
        ("run dynamics --set round=3", "did you mean 'rounds'?"),
        ("run dynamics --set rounds=many", "rounds must be a whole number"),
        ("run dynamics --set rounds.x=1", "not a table"),
        ("run dynamics --set game.eps=1/0", "eps"),
        ("run dynamics --jobs 0", "jobs must be"),
        ("run paper-mnist --data absent", "absent does not exist"),
        ("run paper-mnist --data .", "train-images"),
        ("run absent.toml", "there is no file absent.toml"),
        ("run balcan-correlation --set correlations=[]", "correlations needs at least one value"),
        ("run balcan-correlation --set correlations=[2]", "a correlation is at most 1"),
        ("run balcan-geometry --set rounds=x", "rounds must be a whole number"),
        ("show balcan-geometry --set zzz=1", "unknown option 'zzz'"),
        (f"run {next(iter(EXPERIMENTS))} --set zzz=1", "unknown option 'zzz'"),
    ],
)
def test_bad_input_gets_one_line_and_writes_nothing(command, message, capsys):
    assert main(command.split()) == 2
    (line,) = capsys.readouterr().err.splitlines()
    assert message in line
    assert not list(Path().iterdir())
