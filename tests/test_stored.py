"""Files written by earlier releases still open whole. A new format adds a folder to stored/."""

import json
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch

from gamekit import load, resume
from gamekit.storage import Saved
from games import LinearGame, MatrixGame, RobustModel
from scenarios import compare
from scenarios.cli import main
from tests.stored_matches import Counting, Echo, X, Y, matches

STORED = Path(__file__).parent / "stored"
RUNS = sorted(STORED.glob("*/*.zip"))
#: Where a later release plays or estimates in another way, the columns that it still repeats.
STILL_REPEATED = {
    "linear-learners": ["round"],  # The defender's default steps now suit any units.
    "neural": ["round"],  # PGD now searches where dead units leave no gradient.
    **dict.fromkeys(
        ["neural-mixture", "neural-plain", "risk"], ("round", "utility", "weight_change")
    ),
}


def opened(file, game):
    own = {"defender": Echo(), "dynamics": Counting()} if file.stem == "plug-ins" else {}
    return load(file, game, **own)


@pytest.fixture(params=[1, 2])
def threads(request):
    before = torch.get_num_threads()
    torch.set_num_threads(request.param)
    yield
    torch.set_num_threads(before)


@pytest.mark.parametrize("file", RUNS, ids=lambda file: f"{file.parent.name}-{file.stem}")
def test_a_stored_run_opens_whole_and_goes_on_as_it_did(file, threads, tmp_path):
    game, *sides = matches()[file.stem]
    result, saved = opened(file, game), Saved.read(file)
    assert [type(part) for part in (*result.match.players, result.match.dynamics)] == [
        type(part) for part in sides
    ]
    assert result.to_frame().to_dict("list") == {k: list(v) for k, v in saved.columns.items()}
    assert result.verdict.gap == saved.record["verdict"]["gap"]
    assert np.isfinite([result.last.gap, result.average.gap]).all()

    result.save(again := tmp_path / file.name)
    wanted = json.loads((file.parent / "later.json").read_text())[file.stem]
    for start in result, opened(again, game):
        for row, old in zip(resume(start, rounds=2).rows[3:], wanted, strict=True):
            names = STILL_REPEATED.get(file.stem, old) if file.parent.name == "format-1" else old
            assert np.isfinite(list(row.values())).all()
            assert [row[n] for n in names] == pytest.approx([old[n] for n in names], abs=1e-5)


@pytest.mark.parametrize("folder", sorted(STORED.iterdir()), ids=lambda folder: folder.name)
@pytest.mark.parametrize(
    ("name", "other"),
    [
        ("exact", lambda: LinearGame(X, Y, 0.3)),
        ("exact", lambda: LinearGame(X, Y, 0.2)),
        ("exact", lambda: LinearGame(X, Y, 0.25, lam=0.02)),
        ("exact", lambda: LinearGame(X[::-1], Y, 0.25)),
        ("exact", lambda: MatrixGame(X)),
        ("bounded", lambda: LinearGame(X.astype("f4"), Y, 0.25, bounds=(-1, 1), test=(-X, Y))),
        ("matrix", lambda: MatrixGame(2 * X)),
    ],
)
def test_a_stored_run_refuses_another_game(folder, name, other):
    with pytest.raises(ValueError, match="another game"):
        opened(folder / f"{name}.zip", other())


@pytest.mark.parametrize("file", sorted(STORED.glob("*/model.json")), ids=lambda f: f.parent.name)
def test_a_stored_model_loads(file):
    model = RobustModel.load(file)
    assert model.feature_names == ("height", "weight")
    assert model.predict([[1, 0], [0, 1]]).tolist() == ["yes", "no"]
    assert model.decision_function([[1, 1]]) == pytest.approx([1.5])
    assert (model.eps, *model.unit.eps, *model.unit.bounds[0]) == (0.25, 1, 0.5, 0, -np.inf)


@pytest.fixture
def folders(tmp_path, monkeypatch):
    shutil.copytree(STORED / "format-1" / "folders", tmp_path, dirs_exist_ok=True)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("scenarios.report.figures.curves", lambda sweep: {})


def contents(folder):
    return {path.name: path.read_bytes() for path in Path(folder).rglob("*.*")}


def test_a_finished_sweep_opens_whole_and_is_not_played_again(folders):
    before = contents("finished/runs")
    tables = {name: pd.read_csv(f"finished/{name}.csv") for name in ("results", "runs", "rounds")}
    for _ in range(2):
        sweep = compare("linear.toml", out="finished")
        assert contents("finished/runs") == before
    for name, table in tables.items():
        pd.testing.assert_frame_equal(pd.read_csv(f"finished/{name}.csv")[table.columns], table)
    assert [resume(sweep.result(n), rounds=1).rounds for n in range(5)] == [5, 5, 5, 5, 2]


def test_an_interrupted_sweep_is_found_by_the_same_command_and_ends_as_it_did(folders):
    Path("runs").mkdir()
    folder = Path("interrupted").rename("runs/matrix-3461bdbb")
    before, wanted = Saved.read(folder / "runs/00001.zip").columns, pd.read_csv("interrupted.csv")
    wanted = wanted.drop(columns="seconds", errors="ignore")
    for _ in range(2):
        assert main(["compare", "matrix.toml"]) == 0
        assert list(Path("runs").iterdir()) == [folder]
    rounds = pd.read_csv(folder / "rounds.csv")
    pd.testing.assert_frame_equal(rounds[wanted.columns], wanted)
    assert rounds.seconds[6:9].tolist() == pytest.approx(before["seconds"])


def test_a_bad_file_in_an_old_folder_costs_one_run(folders):
    shutil.copy("finished/runs/00000.zip", "finished/runs/00001.zip")
    Path("finished/runs/00002.zip").write_bytes(b"")
    before = contents("finished/runs")
    compare("linear.toml", out="finished")
    changed = {name for name, now in contents("finished/runs").items() if now != before[name]}
    assert changed == {"00001.zip", "00002.zip"}


@pytest.mark.parametrize(
    ("command", "status"),
    [
        ("run suggala-theorems --out experiment", 0),
        ("run suggala-theorems --out experiment --set side=5", 2),
        ("solve rows.csv --eps 0.25 --out solved", 0),
        ("solve rows.csv --eps 0.2 --out solved", 2),
        ("run linear.toml --out finished --set game.eps=0.2", 2),
        ("run linear.toml --out finished --set seeds=3", 2),
        ("run linear.toml --out finished --set data.file=other.csv", 2),
        ("run matrix.toml --out interrupted --set defender.rate=1", 2),
        ("run matrix.toml --out finished", 2),
        ("run matrix.toml --out solved", 2),
    ],
)
def test_an_old_folder_takes_the_same_work_and_no_other(command, status, folders, capsys):
    other = pd.read_csv("rows.csv")
    other.assign(a=2 * other.a).to_csv("other.csv", index=False)
    before = contents(".")
    assert main(command.split()) == status
    if status:
        assert "different work" in capsys.readouterr().err
        assert contents(".") == before


def test_an_experiment_that_has_since_gained_a_device_knows_its_old_folder(folders):
    manifest = Path("experiment/work.json")
    work = "5c4a3e1ef0f45debb169219d127468b1d7ebadaccf0673ee4d20a8a5aff6e073"  # As 0.1.0 wrote it.
    manifest.write_text(json.dumps(json.loads(manifest.read_text()) | {"work": work}))
    command = "run balcan-correlation --out experiment --set correlations="
    assert [main(f"{command}{rho}".split()) for rho in (0.4, 0.5)] == [2, 0]
