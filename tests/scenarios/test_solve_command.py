import argparse
import json

import numpy as np
import pandas as pd
import pytest
from sklearn.svm import SVC

from games.analysis import RobustModel
from scenarios.cli import solve as solve_command

RNG = np.random.default_rng(0)
Y = RNG.choice([-1, 1], 80)
X = (Y[:, None] * [0.6, 0.3, 0.01] + 0.4 * RNG.normal(size=(80, 3))).clip(-1, 1)
NAMES = ["strong", "=1+1", "noise\x1b[2J"]


@pytest.fixture
def solve(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    pd.DataFrame(X, columns=NAMES).assign(y=Y).to_csv("rows.csv", index=False)

    def solve(options, file="rows.csv"):
        solve_command.add_arguments(parser := argparse.ArgumentParser())
        assert solve_command.run(parser.parse_args([file, *options.split()])) == 0
        printed = capsys.readouterr().out
        return json.loads(printed) if "--json" in options else printed

    return solve


def test_a_game_with_a_closed_form(solve, tmp_path):
    (tmp_path / "t.csv").write_text("x,label\n1,yes\n-1,no\n")
    record = solve("--eps 1/4 --lam 1 --no-intercept --json", "t.csv")
    assert record["value"] == pytest.approx(0.71875)
    assert 0 <= record["gap"] < 1e-6
    assert record["kept"] == {"x": pytest.approx(0.75, abs=1e-3)}
    assert record["radii"] == pytest.approx([1, 1])


def test_the_text_and_the_json_agree_with_libsvm(solve):
    record, text = solve("--eps 0.2 --json"), solve("--eps 0.2")
    svm = SVC(kernel="linear", C=1 / (0.01 * 80), tol=1e-9).fit(X, Y)
    robust = np.mean(Y * svm.decision_function(X) > 0.2 * abs(svm.coef_).sum())
    assert record["plain"] == pytest.approx(
        {"accuracy": svm.score(X, Y), "robust_accuracy": robust}
    )
    assert (list(record["kept"]), record["dropped"]) == (NAMES[:2], NAMES[2:])
    for stated in "80 rows, 3 features", "label: column 4 ('y')", f"{record['value']:.7g}":
        assert stated in text
    assert "\x1b" not in text + solve("--eps 0 --path-points 3")


def test_the_files(solve):
    record = solve("--eps 0.3 --standardize --split 0.25 --path-points 5 --out out --json")
    model, radii = RobustModel.load("out/model.json"), pd.read_csv("out/radii.csv")
    assert radii["radius"].to_numpy() == pytest.approx(model.radius(X, Y)[radii["row"] - 1])
    held = radii[radii["set"] == "test"]
    assert held["robust"].mean() == pytest.approx(record["robust_accuracy"])
    assert held["radius"].tolist() == pytest.approx(record["radii"])
    assert "'=1+1" in pd.read_csv("out/features.csv")["feature"].tolist()
    assert len(pd.read_csv("out/path.csv")) == len(record["path"]) == 5
    assert record["dropout_order"] == NAMES[::-1]


@pytest.mark.parametrize("bounds", ["", "--bounds -1 1"])
def test_no_model_beats_the_value_against_the_saved_attack(solve, bounds):
    value = solve(f"--eps 0.2 --budget strong=0.4 {bounds} --out out --json")["value"]
    if bounds:
        shift = np.load("out/attack.npy")
        assert abs(X - Y[:, None] * shift).max() <= 1 + 1e-12
    else:
        features = pd.read_csv("out/features.csv")
        shift = features.set_index(features["feature"].str.lstrip("'"))["shift"][NAMES].to_numpy()
    assert (abs(shift) <= np.array([0.4, 0.2, 0.2]) + 1e-12).all()
    moved = X - Y[:, None] * shift
    svm = SVC(kernel="linear", C=1 / (0.01 * 80), tol=1e-10).fit(moved, Y)
    best = (1 - Y * svm.decision_function(moved)).clip(0).mean() + 0.005 * (svm.coef_**2).sum()
    assert best == pytest.approx(value, abs=1e-6)


def test_a_budget_that_leaves_nothing(solve):
    assert "Kept no feature" in solve("--eps 9")
    assert set(solve("--eps 9 --json")["radii"]) == {0, None}


def test_an_infinite_bound_is_valid_json(solve):
    assert solve("--eps 0.1 --bounds -1 inf --json")["settings"]["bounds"] == [-1, None]


def test_other_work_is_never_overwritten(solve, tmp_path):
    solve("--eps 0.1 --out out")
    solve("--eps 0.1 --out out")
    before = (tmp_path / "out/model.json").read_bytes()
    for options in "--eps 0.2 --out out", "--eps 0.1 --out .":
        with pytest.raises(ValueError, match="holds"):
            solve(options)
    assert (tmp_path / "out/model.json").read_bytes() == before


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("--eps -1", "eps must be"),
        ("--eps nan", "eps must be"),
        ("--eps 1 --lam 0", "lam must be"),
        ("--eps 1 --budget strnog=0", "did you mean 'strong'"),
        ("--eps 1 --norm 2 --bounds -1 1", "bounds go with"),
        ("--eps 1 --bounds 0 1", r"row 2 has -0\.\d+ for 'noise.*', outside the bounds"),
        ("--eps 1 --bounds 0 1 --standardize", r"row 2 has -0\.\d+ for 'noise.*'"),
        ("--eps 1 --path-points 99999", "limit"),
    ],
)
def test_refusals(solve, options, message):
    with pytest.raises(ValueError, match=message):
        solve(options)
