"""Files written by earlier releases still open whole. A new format adds a folder to stored/."""

import json
from pathlib import Path

import numpy as np
import pytest
import torch

from gamekit import load, resume
from gamekit.storage import Saved
from games import LinearGame, MatrixGame, RobustModel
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
