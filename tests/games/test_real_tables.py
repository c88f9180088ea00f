"""Text columns, missing cells, many classes and workbooks, against pandas and scikit-learn."""

import numpy as np
import openpyxl
import pandas as pd
import pytest

from games import Budget, RobustModel, read_dataset

RNG = np.random.default_rng(0)
ROWS = 60
FRAME = pd.DataFrame(
    {
        "age": RNG.normal(40, 9, ROWS).round(2),
        "colour": RNG.choice(["red", "green", "blue"], ROWS),
        "income": RNG.normal(5, 2, ROWS).round(3),
    }
)
FRAME["label"] = np.where((FRAME.colour == "red") ^ (FRAME.age > 52), "yes", "no")
NAMES = "age", "colour=blue", "colour=green", "colour=red", "income"
X = pd.get_dummies(FRAME.drop(columns="label"), prefix_sep="=")[list(NAMES)].to_numpy(float)


def changed(column, rows, value):
    frame = FRAME.astype({column: object})
    frame.loc[rows, column] = value
    return frame


@pytest.fixture(params=["csv", "xlsx", "frame"])
def source(request, tmp_path):
    def save(frame, name="data"):
        if request.param == "frame":
            return frame
        path = tmp_path / f"{name}.{request.param}"
        (frame.to_csv if request.param == "csv" else frame.to_excel)(path, index=False)
        return path

    return save


def test_text_becomes_indicators_and_the_notes_say_so(source):
    data = read_dataset(source(FRAME))
    assert data.feature_names == NAMES
    assert np.array_equal(data.X, X)
    assert "indicators that the adversary cannot change: 'colour' (3)" in data.describe()


def test_letter_case_and_padding_make_no_new_level(source):
    red = FRAME.index[FRAME.colour == "red"]
    assert np.array_equal(read_dataset(source(changed("colour", red[1::2], " RED"))).X, X)


@pytest.mark.parametrize("standardize", [False, True])
@pytest.mark.parametrize("norm", ["inf", 2, 1])
def test_no_budget_moves_an_indicator(norm, standardize):
    data = read_dataset(FRAME, standardize=standardize)
    assert np.array_equal(data.X[:, 1:4], X[:, 1:4])
    for game in data.game(0.7, norm=norm), data.game(0, norm=norm).replace(eps=0.7):
        assert game.budget.eps.tolist() == [0.7, 0, 0, 0, 0.7]
        assert not game.solve().adversary.u[1:4].any()


def test_bounds_and_named_budgets_pass_over_indicators():
    game = read_dataset(FRAME).game({"age": 1, "income": 2}, bounds=(-1, 99))
    assert game.budget.eps.tolist() == [1, 0, 0, 0, 2]
    assert read_dataset(FRAME.drop(columns="income")).game(1, bounds=(5, 99)).solve().converged


def test_a_saved_model_applies_the_same_coding(source, tmp_path):
    data = read_dataset(FRAME, standardize=True)
    found = (game := data.game(0.1)).solve()
    RobustModel.of(game, found, data).save(tmp_path / "model.json")
    model, expected = (
        RobustModel.load(tmp_path / "model.json"),
        found.defender.decision_function(data.X),
    )
    # Other columns in another order, and not every level.
    some = FRAME.colour != "blue"
    rows = source(FRAME[some].iloc[:, ::-1].assign(colour=FRAME.colour.str.upper()))
    assert model.decision_function(rows) == pytest.approx(expected[some])
    with pytest.warns(UserWarning, match="'colour' that training never had.*'teal', in 1 of"):
        score = model.decision_function(source(changed("colour", 0, "teal")))[0]
    assert score == pytest.approx(model.weights[[0, 4]] @ X[0, [0, 4]] + model.intercept)


def test_levels_and_medians_come_from_the_training_rows(source):
    test = changed("age", 0, np.nan).assign(colour="teal", income=100)[:4]
    data = read_dataset(source(FRAME), test=source(test, "test"), missing="fill")
    assert data.test[0][0].tolist() == [FRAME.age.median(), 0, 0, 0, 100]
    split = read_dataset(source(changed("age", range(0, 60, 3), np.nan)), split=0.5, missing="fill")
    kept = [row - 1 for row in split.row_numbers if (row - 1) % 3]
    assert split.coding.fills["age"] == FRAME.age[kept].median()


def test_numbers_may_be_categories(source):
    frame = FRAME.assign(colour=FRAME.colour.map({"blue": 1, "green": 20, "red": 300}))
    data = read_dataset(source(frame), categorical="colour")
    assert np.array_equal(data.X, X)
    assert data.feature_names[1:4] == ("colour=1", "colour=20", "colour=300")


@pytest.mark.parametrize(
    ("frame", "message"),
    [
        (changed("age", 7, "forty"), "column 1.*'forty' is not a finite number"),
        (changed("age", range(40), "-"), "column 1.*'-' is not a finite number"),
        (FRAME.assign(age=[0, 1] * 28 + [*"abcd"]), "column 1.*'a' is not a finite number"),
        (FRAME.assign(age=[f"{i % 15} kg" for i in range(ROWS)]), "numbers with a unit"),
        (FRAME.assign(age=["2024-01-03", "2024-02-03"] * 30), "dates or times.*--drop"),
        (changed("age", 7, np.nan), "column 1.*--missing drop.*--missing fill"),
        (changed("colour", 7, "?"), "column 2.*--missing drop.*--missing fill"),
        (changed("label", 7, "yse"), "3 classes.*a single row.*--classes"),
        (changed("label", [7, 8], "Yes"), "3 classes.*letter case"),
    ],
    ids=range(9),
)
def test_what_is_in_doubt_is_refused(source, frame, message):
    with pytest.raises(ValueError, match=message):
        read_dataset(source(frame))


def test_missing_cells_are_dropped_or_filled_when_asked(source):
    frame = changed("age", [3, 9], np.nan)
    frame.loc[5, "colour"], frame.loc[6, "label"] = None, None
    dropped = read_dataset(source(frame), missing="drop")
    rest = frame.dropna().index
    assert np.array_equal(dropped.X, X[rest])
    assert dropped.row_numbers.tolist() == (rest + 1).tolist()
    assert "left out for missing cells: 4 rows" in dropped.describe()

    filled = read_dataset(source(frame), missing="fill")
    assert len(filled.y) == ROWS - 1
    assert filled.X[[3, 8], 0] == pytest.approx(frame.age.drop(6).astype(float).median())
    assert filled.X[:, filled.feature_names.index("colour=(missing)")].nonzero()[0].tolist() == [5]
    assert "filled: 3 missing cells" in filled.describe()


def test_a_gap_changes_no_column_s_kind(tmp_path):
    (path := tmp_path / "a.csv").write_text("x,ok,y\n1,true,0\n2,,1\n3,false,?\n4,false,1\n")
    data = read_dataset(path, missing="drop")
    assert (data.X.tolist(), data.y.tolist(), data.fixed) == ([[1, 1], [4, 0]], [0, 1], None)


def test_a_table_of_text_without_a_header_keeps_its_first_row(tmp_path):
    frame = pd.DataFrame(RNG.choice([*"abc"], (30, 3))).assign(y=["e", "p"] * 15)
    frame.to_csv(path := tmp_path / "a.csv", header=False, index=False)
    assert read_dataset(path).y.tolist() == frame.y.tolist()


def test_any_number_of_classes(source):
    path = source(FRAME.drop(columns="label")[["age", "income", "colour"]])
    assert read_dataset(path).y.tolist() == FRAME.colour.tolist()
    path = source(FRAME.assign(label=[1, 2, 3, 4] * 15))
    assert read_dataset(path, classes=[4, 1, "2"]).y.tolist() == [1, 2, 4] * 15


def test_a_second_column_that_could_be_the_label_is_asked_about(source):
    with pytest.raises(ValueError, match=r"'sick'.*'colour'.*--label"):
        read_dataset(source(FRAME.rename(columns={"label": "sick"}).iloc[:, [3, 0, 2, 1]]))


def test_a_workbook_as_people_lay_it_out(tmp_path):
    book = openpyxl.Workbook()
    book.active.title, sheet = "Empty", book.create_sheet("Data")
    sheet["B1"] = None
    sheet["B2"] = "Survey of\n2026"
    for i, row in enumerate([FRAME.columns, *FRAME.itertuples(index=False)]):
        for j, cell in enumerate(row):
            sheet.cell(4 + i + (i > 9), 2 + j, cell)
    book.save(path := tmp_path / "A.XLSX")
    assert np.array_equal(read_dataset(path).X, X)

    sheet["B6"] = "forty"
    book.create_sheet("Notes")["A1"] = "Read me"
    book.save(path)
    with pytest.raises(ValueError, match="'Data', 'Notes'; choose one with --sheet"):
        read_dataset(path)
    with pytest.raises(ValueError, match=r"line 6, column 1.*'forty'"):
        read_dataset(path, sheet="data")
    with pytest.raises(ValueError, match="no sheet 'x'; it has 'Empty'"):
        read_dataset(path, sheet="x")


def test_numbers_that_a_workbook_holds_as_text(tmp_path):
    FRAME.map(lambda cell: str(cell).replace(".", ",")).to_excel(tmp_path / "a.xlsx")
    assert np.array_equal(read_dataset(tmp_path / "a.xlsx").X, X)


def test_a_vast_or_broken_workbook_is_refused(tmp_path):
    book = openpyxl.Workbook()
    book.active["A1"] = book.active["XFD1048576"] = 1
    book.save(path := tmp_path / "a.xlsx")
    with pytest.raises(ValueError, match="limit"):
        read_dataset(path)
    path.write_bytes(path.read_bytes()[:900])
    with pytest.raises(ValueError, match="cannot be read as a workbook"):
        read_dataset(path)


def drawn(*values):
    return RNG.permutation(np.resize(values, ROWS))


@pytest.mark.parametrize(
    "columns",
    [
        {"Survived": drawn(0, 1), "age": FRAME.age, "sex": drawn("f", "m")},
        {"age": FRAME.age, "late": drawn(0, 1), "region": FRAME.colour},
        {"age": FRAME.age, "Class": FRAME.colour, "satisfied": drawn("no", "yes")},
        {"letter": drawn(*"abcdefghijklmnopqrstuvwxyz"), "age": FRAME.age, "ink": drawn(1, 2, 3)},
        {"stars": drawn(1, 2, 3), "region": FRAME.colour, "age": FRAME.age},
    ],
    ids=range(5),
)
def test_a_feature_does_not_pass_for_the_label(columns):
    with pytest.raises(ValueError, match=r"the labels could be in .*--label"):
        read_dataset(pd.DataFrame(columns))


def test_codes_keep_their_spelling(source):
    codes = drawn("007", "7", "12E3", "12000", "2.1", "2.10", *(str(2**53 + k) for k in (0, 1)))
    data = read_dataset(source(FRAME.assign(colour=codes)[1:]), categorical="colour", split=0.1)
    spelt = np.array(data.coding.levels["colour"])[data.X[:, data.fixed].argmax(1)]
    assert spelt.tolist() == codes[data.row_numbers].tolist()


def test_a_later_file_may_have_lost_the_spelling_of_a_code(source):
    train = FRAME.assign(colour=drawn("007", "08", "true", "false", "other", None))
    for cells, levels in ([7.0, 8.0], ["007", "08"]), ([True, None], ["true", "(missing)"]):
        test = source(FRAME[:2].assign(colour=cells), "test")
        data = read_dataset(source(train), test=test, categorical="colour", missing="fill")
        found = data.test[0][:, data.fixed].nonzero()[1]
        assert [data.coding.levels["colour"][k] for k in found] == levels


def test_labels_that_are_text_in_only_one_of_two_files(source):
    words, numbers = FRAME.assign(label=drawn("1", "2", "x")), FRAME.assign(label=drawn(1, 2))
    data = read_dataset(source(words), test=source(numbers, "test"))
    assert data.test[1].tolist() == numbers.label.astype(str).tolist()
    data = read_dataset(source(numbers), test=source(words, "test"), classes=[1, 2])
    assert data.test[1].tolist() == [int(label) for label in words.label if label != "x"]


def test_a_short_later_file_of_text_keeps_its_first_row(tmp_path):
    frame = pd.DataFrame(RNG.choice([*"abcdefg"], (ROWS, 4))).assign(y=drawn("e", "p"))
    frame.to_csv(train := tmp_path / "a.csv", header=False, index=False)
    frame[:2].to_csv(later := tmp_path / "b.csv", header=False, index=False)
    data = read_dataset(train, test=later)
    assert np.array_equal(data.test[0], data.X[:2])
    game = data.game(0.1)
    assert np.array_equal(RobustModel.of(game, game.solve(), data).features(later), data.X[:2])


@pytest.mark.parametrize(
    ("cells", "message"),
    [
        (drawn("03-Jan-2020", "4 February 2021"), "dates or times"),
        (drawn("Jan 3, 2020", "Dec-11", "2020-01"), "dates or times"),
        (drawn("0", "1", "2", "3+"), r"'3\+' is not a finite number.*--categorical"),
        ([None, *FRAME.age[2:], "oops"], "'oops' is not a finite number$"),
    ],
    ids=range(4),
)
def test_the_message_names_the_cause(source, cells, message):
    with pytest.raises(ValueError, match=message):
        read_dataset(source(FRAME.assign(age=cells)), missing="fill")


@pytest.mark.parametrize(
    "cells",
    [pd.cut(FRAME.age, 3), pd.Categorical(drawn(10, 20, 30)), pd.Categorical([1, "a", "b"] * 20)],
    ids=range(3),
)
def test_the_categories_of_a_frame_are_text(cells):
    data = read_dataset(FRAME.assign(colour=cells, age=pd.arrays.SparseArray(FRAME.age)))
    spelt = np.array(data.coding.levels["colour"])[data.X[:, data.fixed].argmax(1)]
    assert spelt.tolist() == [*map(str, cells)]
    assert np.array_equal(data.X[:, ~data.fixed], X[:, [0, 4]])


def test_the_training_sheet_is_no_test_set(tmp_path):
    FRAME.to_excel(path := tmp_path / "a.xlsx", sheet_name="train")
    with pytest.raises(ValueError, match="would be the training sheet"):
        read_dataset(path, sheet="train", test=path)


@pytest.mark.parametrize("eps", [0.5, [0.5] * 5, {"age": 0.5, "income": 0.5}, Budget(0.5)])
def test_a_budget_for_any_game_moves_no_text(eps):
    assert read_dataset(FRAME).budget(eps).tolist() == [0.5, 0, 0, 0, 0.5]
