"""From a real table to a saved model and its answers, through the command line."""

import io
import json

import numpy as np
import pandas as pd
import pytest

from games import Budget, LinearGame, RobustModel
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


def bare(name, *columns):
    pd.DataFrame(dict(enumerate(columns))).to_csv(name, header=False, index=False)
    return name


@pytest.mark.parametrize("rows", [1, 5, 90])
@pytest.mark.parametrize("y", [KIND == 1, KIND, TWO], ids=["truths", "numbers", "text"])
def test_a_label_or_an_id_in_front_is_noticed(gamekit, y, rows):
    gamekit(f"solve {bare('train.csv', *X.T, y)} --label -1 --eps 0.1 --out found")
    a, b, y, ids = *X[:rows].T, y[:rows], np.arange(rows) + 1
    expected = gamekit(f"predict found {bare('new.csv', a, b)}")
    for last in y, ["?"] * rows:
        assert gamekit(f"predict found {bare('new.csv', a, b, last)}") == expected
    for first in y, ids:
        refusal = gamekit(f"predict found {bare('new.csv', first, a, b)}", status=2)
        assert "column 3: the columns seem to be in other places" in refusal


def test_other_orders_are_noticed(gamekit):
    ids, big, y = np.arange(90) + 500, 1000 + X[:, 0], KIND % 2
    train = bare("train.csv", ids, big, *X.T, y)
    gamekit(f"solve {train} --drop 1 --eps 0.1 --out found")
    for columns in (big, *X.T, y), (ids, *X.T[::-1], big, y), (*X.T, big), (ids, big, X[:, 0]):
        assert "other places" in gamekit(f"predict found {bare('new.csv', *columns)}", status=2)
    test = bare("test.csv", ids, *X.T, big, y)
    assert "other places" in gamekit(f"solve {train} --drop 1 --eps 0.1 --test {test}", status=2)
    # Values that have drifted, or are all of one class, are no reason to stop.
    for columns in (big + 100, *X.T), (big, X[:, 0], 0 * y), (big[y > 0], *X[y > 0].T):
        gamekit(f"predict found {bare('new.csv', *columns)}")


def test_a_shift_among_columns_of_zeros_and_ones_is_noticed(gamekit):
    bits = (np.random.default_rng(0).random((300, 9)) < np.resize([0.1, 0.9, 0.5], 9)).astype(int)
    gamekit(f"solve {bare('train.csv', *bits.T)} --label -1 --eps 0.1 --out found")
    gamekit("predict found train.csv")
    assert "other places" in gamekit(f"predict found {bare('new.csv', *np.roll(bits.T, 1, 0))}", 2)


@pytest.mark.filterwarnings("ignore:.*which suits the training rows")
@pytest.mark.parametrize("trained", ["{}%", "{}"])
def test_a_percent_sign_that_comes_or_goes(gamekit, trained):
    rates = np.arange(90) % 7 + 10 * (KIND == 1)

    def save(name, form, values=rates):
        cells = [form.format(value) for value in values]
        pd.DataFrame({"rate": cells, "label": TWO[: len(cells)]}).to_csv(name, index=False)
        return name

    def answers(*args):
        return pd.read_csv(io.StringIO(gamekit(f"predict found {save('new.csv', *args)}")))

    gamekit(f"solve {save('train.csv', trained)} --eps 0.01 --standardize --out found")
    expected = answers(trained)
    assert expected["predicted"].tolist() == TWO.tolist()
    for form in "{}%", "{}":
        pd.testing.assert_frame_equal(answers(form), expected)
    if trained == "{}%":
        pd.testing.assert_frame_equal(answers("{}", rates / 100), expected)
        pd.testing.assert_frame_equal(answers("{}", rates[:2]), expected[:2])
        assert "it is in $" in gamekit(f"predict found {save('new.csv', '${}')}", status=2)
    doubtful = save("new.csv", "{}" if trained == "{}%" else "{}%", [0.1])
    assert "whether 5% stands for 5 or 0.05" in gamekit(f"predict found {doubtful}", status=2)


@pytest.mark.parametrize("rows", [1, 90])
@pytest.mark.parametrize("empty", [0, 1])
def test_an_empty_column_keeps_its_place(gamekit, empty, rows):
    train = bare("train.csv", *X.T, KIND)
    gamekit(f"solve {train} --label -1 --missing fill --eps 0.1 --out found")
    gaps, filled = X[:rows].copy(), X[:rows].copy()
    gaps[:, empty], filled[:, empty] = np.nan, np.median(X[:, empty])
    expected = gamekit(f"predict found {bare('new.csv', *filled.T)}")
    for labels in [], [KIND[:rows]], [[np.nan] * rows]:
        assert gamekit(f"predict found {bare('new.csv', *gaps.T, *labels)}") == expected


@pytest.mark.parametrize("rows", [1, 90])
@pytest.mark.parametrize("empty", [0, 1, 2])
def test_a_column_that_training_had_empty_too_is_passed_over(gamekit, empty, rows):
    columns = [*X.T]
    columns.insert(empty, np.full(90, np.nan))
    gamekit(f"solve {bare('train.csv', KIND, *columns)} --label 1 --eps 0.1 --out found")
    expected = gamekit(f"predict found {bare('new.csv', *X[:rows].T)}")
    assert gamekit(f"predict found {bare('new.csv', *(c[:rows] for c in columns))}") == expected


def test_a_flag_that_training_never_set_may_be_set_later(gamekit):
    train = bare("train.csv", np.zeros(90), KIND % 2, X[:, 1], KIND)
    gamekit(f"solve {train} --label -1 --eps 0.1 --out found")
    unset, flagged = (gamekit(f"predict found {bare('new.csv', [k], [0], [3.1])}") for k in (0, 1))
    assert flagged == unset


def test_a_model_of_percentages_takes_a_frame_of_its_own_features(gamekit):
    rates = np.linspace(0.5, 60, 90).round(1)
    pd.DataFrame({"rate": [f"{x}%" for x in rates], "y": rates > 30}).to_csv("t.csv", index=False)
    gamekit("solve t.csv --eps 0.001 --out found")
    model, few = RobustModel.load("found/model.json"), pd.DataFrame({"rate": rates[[0, -1]] / 100})
    assert np.array_equal(model.features(few), few)
