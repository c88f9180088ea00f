"""From a real table to a saved model and its answers, through the command line."""

import io
import json

import numpy as np
import pandas as pd
import pytest

from games import Budget, LinearGame
from scenarios import Scenario, compare
from scenarios.cli import main

RNG = np.random.default_rng(0)
KIND = np.arange(90) % 3
X = RNG.normal(size=(90, 2)) + np.array([[0, 0], [3, 0], [0, 3]])[KIND]
SITE = RNG.choice(["north", "south"], 90)
FRAME = pd.DataFrame({"a": X[:, 0], "site": SITE, "b": X[:, 1]})
CODED = np.column_stack([X[:, 0], SITE == "north", SITE == "south", X[:, 1]])
MOVING = np.array([1, 0, 0, 1])
THREE, TWO = np.array(["@cat", "dog", "eel"])[KIND], np.where(KIND == 1, "spam", "ham")


@pytest.fixture
def gamekit(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    FRAME.assign(label=THREE).to_excel("three.xlsx", index=False)
    FRAME.assign(label=TWO).to_csv("two.csv", index=False)
    FRAME.iloc[:, ::-1].to_csv("new.csv", index=False, sep=";")

    def run(command, status=0):
        assert main(command.split()) == status, capsys.readouterr().err
        printed = capsys.readouterr()
        return printed.err if status else printed.out

    return run


@pytest.mark.parametrize(("file", "y"), [("two.csv", TWO), ("three.xlsx", THREE)], ids=["2", "3"])
def test_solve_and_then_predict(gamekit, file, y):
    text = gamekit(f"solve {file} --eps 0.3 --out found --path-points 3")
    assert "indicators that the adversary cannot change: 'site' (2)" in text
    expected = LinearGame(CODED, y, 0.3 * MOVING).solve()
    with open("found/summary.json") as summary:
        record = json.load(summary)
    assert record["value"] == pytest.approx(expected.value, rel=1e-5)
    assert [own["label"] for own in record["by_class"]] == sorted(set(y))

    answers = pd.read_csv(io.StringIO(gamekit("predict found/model.json new.csv")))
    assert (
        answers["predicted"].str.lstrip("'").tolist() == expected.defender.predict(CODED).tolist()
    )
    assert not answers["predicted"].str.startswith("@").any()
    right = answers["predicted"].str.lstrip("'") == y
    assert (right & answers["robust"]).mean() == pytest.approx(record["robust_accuracy"])


def test_the_saved_attack_on_many_classes_holds_every_model_to_the_value(gamekit):
    record = json.loads(gamekit("solve three.xlsx --eps 0.3 --drop site --json --out found"))
    with np.load("found/attack.npz") as attack:
        moved, chances = X[:, None] - attack["shifts"][KIND], attack["chances"]
    against = LinearGame(moved.reshape(-1, 2), KIND.repeat(3), 0, sample_weight=chances.ravel())
    assert against.solve().value == pytest.approx(record["value"], rel=1e-5)


def test_a_one_sided_threat_with_class_weights(gamekit):
    options = "--down 0.5 --down b=0.1 --up a=0.2 --moves spam --class-weight balanced"
    record = json.loads(gamekit(f"solve two.csv {options} --out found --json"))
    threat = Budget(down=[0.5, 0, 0, 0.1], up=[0.2, 0, 0, 0], classes=["spam"])
    game = LinearGame(CODED, TWO, threat, sample_weight=np.where(TWO == "spam", 2, 1))
    assert record["value"] == pytest.approx(game.solve().value, rel=1e-5)
    answers = pd.read_csv(io.StringIO(gamekit("predict found new.csv")))
    assert np.isinf(answers["radius"]).tolist() == (answers["predicted"] == "ham").tolist()
    assert "down 0.5, down 0.1 for 'b', up 0.2 for 'a', only class 'spam'" in gamekit(
        f"solve two.csv {options}"
    )


def test_the_logistic_loss_of_many_classes_is_called_an_upper_bound(gamekit):
    assert "(an upper bound" in gamekit("solve three.xlsx --eps 0.3 --loss logistic --out found")
    with open("found/summary.json") as summary:
        record = json.load(summary)
    assert record["bound_gap"] < 1e-7 < record["gap"]


def test_probabilities_and_filled_cells(gamekit):
    gamekit("solve --classes dog eel three.xlsx --eps 0 --loss logistic --missing fill --out found")
    middle = FRAME[KIND > 0].a.median()
    FRAME[:2].assign(a=[np.nan, middle], b=1, site="north").to_csv("gaps.csv", index=False)
    gamekit("predict found gaps.csv --out answers.csv")
    chances = pd.read_csv("answers.csv")[["probability dog", "probability eel"]].to_numpy()
    assert chances[0] == pytest.approx(chances[1])
    assert chances.sum(1) == pytest.approx(1)


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("solve two.csv", "needs a budget"),
        ("solve --eps 1", "needs a data file"),
        ("solve two.csv --eps 1 --budget site=1", "'site' is a text column"),
        ("solve two.csv --eps 1 --budget site=north=1", "cannot change"),
        ("solve two.csv --eps 1 --moves spma", "no row has the label 'spma'"),
        ("predict found gaps.csv", "line 3, column 1 ('a'): the value is missing"),
        ("predict found short.csv", "lacks the columns 'site'"),
        ("predict found new.csv --out new.csv", "would overwrite"),
        ("predict new.csv found", "not a saved model"),
    ],
)
def test_mistakes(gamekit, command, message):
    gamekit("solve two.csv --eps 0.1 --out found")
    FRAME[:2].assign(a=[1, np.nan]).to_csv("gaps.csv", index=False)
    FRAME[["a", "b"]].to_csv("short.csv", index=False)
    assert message in gamekit(command, status=2)


def test_a_scenario_states_a_budget_and_moves_no_text(gamekit, tmp_path):
    (path := tmp_path / "spam.toml").write_text(
        'data = "two.csv"\nadversary = "WorstCase"\ndefender = "OAT"\nrounds = 2\n'
        'dynamics = "AlternatingBestResponse"\n'
        'game.eps = {name = "Budget", down = 0.5, classes = ["spam"]}\n'
    )
    sweep = compare(Scenario.read(path), out=tmp_path / "out")
    expected = LinearGame(CODED, TWO, Budget(down=0.5 * MOVING, classes=["spam"])).solve()
    assert sweep.rounds()["utility"].iloc[-1] == pytest.approx(expected.value, rel=1e-4)


def test_a_file_without_a_header_cannot_shift_its_columns(gamekit):
    numbers = pd.DataFrame(X).assign(label=TWO, extra=X.sum(1))

    def save(name, columns):
        numbers[columns].to_csv(name, header=False, index=False)
        return name

    gamekit(f"solve {save('bare.csv', ['label', 0, 1, 'extra'])} --drop 4 --eps 0.1 --out found")
    assert gamekit(f"predict found {save('a.csv', [0, 1])}") == gamekit("predict found bare.csv")
    refusal = gamekit(f"predict found {save('b.csv', [0, 1, 'extra'])}", status=2)
    assert "it has 3 columns and no header" in refusal
