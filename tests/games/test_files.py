import bz2
import gzip
import io

import numpy as np
import pandas as pd
import pytest
import scipy.sparse
from sklearn.datasets import dump_svmlight_file

from games.files import formats, read_dataset, read_features
from tests.mangling import mangled

RNG = np.random.default_rng(0)
X = RNG.normal(size=(24, 3)).round(4)
Y = np.array(["no", "yes"] * 12)
FRAME = pd.DataFrame(X, columns=["a", "b", "größe"]).assign(sick=Y)
CLEAN = FRAME.to_csv(index=False, lineterminator="\n")
HEADER, BODY = CLEAN.split("\n", 1)
EUROPEAN = FRAME.to_csv(index=False, sep=";", decimal=",")


@pytest.fixture
def write(tmp_path):
    def write(content, name="data.csv"):
        if isinstance(content, pd.DataFrame):
            content = content.to_csv(index=False)
        (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
        return tmp_path / name

    return write


def npz(**arrays):
    np.savez(buffer := io.BytesIO(), **arrays)
    return buffer.getvalue()


def with_cell(text, line, column, cell):
    rows = [row.split(",") for row in text.split("\n")]
    rows[line - 1][column - 1] = cell
    return "\n".join(map(",".join, rows))


SAVED = {
    "clean.csv": CLEAN,
    "no-header.data": BODY,
    "tabs.tsv": CLEAN.replace(",", "\t"),
    "bars.txt": CLEAN.replace(",", "|"),
    "semicolons.csv": CLEAN.replace(",", ";"),
    "decimal-commas.csv": EUROPEAN,
    "quoted-decimal-commas.csv": FRAME.to_csv(index=False, decimal=","),
    "excel.CSV": "\ufeffsep=;\r\n" + EUROPEAN.replace("\n", "\r\n"),
    "mark-before-data.csv": "\ufeff" + BODY,
    "old-mac.csv": CLEAN.replace("\n", "\r"),
    "blank-rows.csv": "\n" + CLEAN.replace("\n", "\n\n  \n,,,\n"),
    "title.csv": "Patients, spring\n\nWard 3,,,\n" + CLEAN,
    "title-alone.csv": "# Patients\n" + BODY,
    "spaces.csv": CLEAN.replace(",", " , "),
    "quotes.csv": FRAME.to_csv(index=False, quoting=1),
    "trailing-commas.csv": CLEAN.replace("\n", ",\n"),
    "trailing-commas-below.csv": HEADER + "\n" + BODY.replace("\n", ",\n"),
    "pandas-index.csv": FRAME.to_csv(),
    "counting-header.csv": "0,1,2,3\n" + BODY,
    "numbered-features.csv": "0,1,2,sick\n" + BODY,
    "label-first.csv": FRAME[["sick", "a", "b", "größe"]],
    "ids.csv": FRAME.assign(PatientId=[f'"p;{i}",\nx' for i in range(24)]),
    "packed.csv.gz": gzip.compress(CLEAN.encode()),
    "packed.csv.bz2": bz2.compress(CLEAN.encode()),
    "table.parquet": FRAME.to_parquet(),
    "categories.parquet": FRAME.astype({"sick": "category"})
    .set_axis(range(48, 0, -2))
    .to_parquet(),
    "arrays.npz": npz(X=X, y=Y),
    "images.npz": npz(x_train=X[:, None], y_train=Y[:, None]),
}


@pytest.mark.parametrize("name", SAVED)
def test_every_way_of_saving_gives_the_same_rows(write, name):
    data = read_dataset(write(SAVED[name], name))
    assert np.array_equal(data.X, X)
    assert data.y.tolist() == Y.tolist()


def test_the_description_states_each_choice(write):
    path = write("Ward 3\n" + FRAME.assign(id=range(24)).to_csv(index=False, sep=";", decimal=","))
    assert read_dataset(path, drop="B").describe().splitlines() == [
        f"{path}: 24 rows, 2 features",
        "classes: 'no' (12 rows) is -1, 'yes' (12 rows) is +1",
        "layout: separated by semicolons, decimal commas, header on line 2, "
        "the title above line 2 skipped",
        "label: column 4 ('sick'), the last column",
        "left out as an ID: column 5 ('id'); --keep trains on it",
        "left out as asked: column 2 ('b')",
        "units: eps is in the units of the file",
    ]


@pytest.mark.parametrize(
    ("content", "options", "message"),
    [
        (with_cell(CLEAN, 5, 2, ""), {}, r"line 5, column 2 \('b'\): the value is missing"),
        (with_cell(BODY, 1, 2, "?"), {}, "line 1, column 2: the value is missing"),
        (",,,no\n" + BODY, {}, "line 1, column 1: the value is missing"),
        ("T\n\n" + with_cell(CLEAN, 5, 1, "1O").replace("\n", "\n\n"), {}, "line 11, column 1.*1O"),
        (with_cell(CLEAN, 3, 3, "1e999"), {}, "line 3, column 3.*not a finite number"),
        (with_cell(CLEAN, 4, 4, "NA"), {}, "line 4, column 4.*is missing; use --missing drop"),
        (with_cell(CLEAN, 4, 4, "No"), {}, "3 classes.*first met at line 4.*--classes"),
        (with_cell(CLEAN, 7, 1, "1,5"), {}, "line 7 has 5 cells, and most have 4"),
        (with_cell(CLEAN, 7, 4, '"no'), {}, "line 7: an open quote"),
        (with_cell(BODY, 1, 2, "abc"), {}, "line 1 may be a header or data.*--no-header"),
        ("1,2,3\n2,5,4\n3,2,3\n1,7,4\n", {}, "counts from 1 to 3"),
        ("a,b,sick\n" + BODY, {}, "the header has 3 cells"),
        (EUROPEAN + "1.5;2;3;no\n", {}, "line 26, column 1.*'1.5'"),
        ("a;y\n1,250;0\n3,500;1\n", {}, "line 2.*thousands.*--decimal ,"),
        ("a;y\n1.250;0\n3.500;1\n", {}, r"line 2.*thousands.*--decimal \."),
        (CLEAN.encode("cp1252"), {}, "line 1 is not utf-8.*--encoding"),
        ((CLEAN * 300).encode() + b"\xff", {}, f"line {300 * CLEAN.count(chr(10)) + 1} is not"),
        (CLEAN, {"encoding": "klingon"}, "not known"),
        (CLEAN.replace(",", ":"), {}, "--separator"),
        ("", {}, "empty"),
        (HEADER, {}, "fewer than two rows"),
        (CLEAN.replace("yes", "no"), {"label": "sick"}, "only one class"),
        (CLEAN, {"label": "sikc"}, "did you mean 'sick'"),
        (CLEAN, {"label": 0}, "count from 1 to 4"),
        (CLEAN, {"label": 4, "drop": "sick"}, "more than one"),
        (CLEAN, {"drop": [1, 2, 3]}, "no column is left"),
        (CLEAN, {"classes": ("no", "maybe")}, "no row has the label 'maybe'"),
        (CLEAN, {"classes": ("no", "no")}, "different"),
        (CLEAN, {"weight": "a"}, "the weight is negative"),
        (CLEAN, {"split": 1}, "below 1"),
        (CLEAN, {"split": 0.01}, "too few"),
        (FRAME.drop(columns="sick"), {}, "no column holds classes"),
        (FRAME.assign(sick=[0, 1] * 12, male=[0, 0, 1] * 8), {}, "'sick'.*'male'.*--label"),
        (FRAME.assign(sick=[0, 1] * 12, grade=[0, 1, 2] * 8), {}, "'sick'.*'grade'.*--label"),
        (FRAME.assign(target=Y, label=Y), {}, "'target'.*'label'.*--label"),
        (FRAME.assign(a=RNG.permutation(999)[:24]), {}, "an ID.*--drop 'a'.*--keep 'a'"),
        ("".join(f"{i % 290 * 7},0.5,{i % 2}\n" for i in range(300)), {}, "an ID.*--drop 1"),
        (FRAME.assign(b=range(24)), {}, "column 2.*an ID"),
        (FRAME.assign(b=[f"x{i}" for i in range(24)]), {}, "column 2.*24 distinct.*--drop"),
    ],
    ids=lambda value: value[:40] if isinstance(value, str) and "\n" not in value else "",
)
def test_a_fault_is_named(write, content, options, message):
    with pytest.raises(ValueError, match=message):
        read_dataset(write(content), **options)


def test_options_settle_what_is_ambiguous(write):
    assert read_dataset(write("a;y\n1,250;0\n3,500;1\n"), decimal=",").X.tolist() == [[1.25], [3.5]]
    counting = write("1,2,3\n2,5,4\n3,2,3\n1,7,4\n")
    assert len(read_dataset(counting, header=False, label=-1).y) == 4
    assert len(read_dataset(counting, header=True, label=-1).y) == 3
    assert np.array_equal(read_dataset(write(CLEAN.replace(",", " ")), separator=" ").X, X)
    assert read_dataset(write(CLEAN.encode("utf-16")), encoding="utf-16").X.shape == (24, 3)
    assert read_dataset(write(FRAME.assign(id=range(24))), keep="id").feature_names[-1] == "id"


def test_names_that_only_resemble_an_id_are_features(write):
    frame = FRAME.assign(acid=[1, 2, 3] * 8, index=[4, 5, 6] * 8, drain_id=X[:, 0])
    assert read_dataset(write(frame), label="sick").X.shape == (24, 6)


def test_truth_values_and_spellings_of_a_number(write):
    data = read_dataset(write("a,b,y\nTRUE,1,+1\nfalse,2,1.0\nTrue,3,-1\n"))
    assert (data.X[:, 0].tolist(), data.y.tolist()) == ([1, 0, 1], [1, 1, -1])
    assert read_dataset(write("a,y\n1,true\n2,FALSE\n")).y.tolist() == [True, False]


def test_two_classes_out_of_many(write):
    path = write(FRAME.assign(sick=[3, 5, 7] * 8, w=np.arange(24) / 2))
    data = read_dataset(path, classes=("7", 3.0), weight="w", test=path)
    chosen = np.arange(24) % 3 != 1
    assert np.array_equal(data.X, X[chosen])
    assert np.array_equal(data.test[0], X[chosen])
    assert np.array_equal(data.sample_weight, (data.row_numbers - 1) / 2)


def test_a_test_file_is_matched_by_name_or_else_by_position(write):
    train = write(CLEAN)
    for content in (FRAME.iloc[:, ::-1].rename(columns=str.upper).assign(note="x"), BODY):
        held, labels = read_dataset(train, test=write(content, "test.csv")).test
        assert np.array_equal(held, X)
        assert labels.tolist() == Y.tolist()
    for content, message in [
        (FRAME.drop(columns="b"), "lacks the columns 'b'"),
        (with_cell(CLEAN, 3, 4, "maybe"), "test.csv, line 3: the label is 'maybe'"),
        (FRAME.assign(sick=[0, 1] * 12), "the label is 0"),
        (BODY.replace("\n", ",1\n"), "5 columns"),
    ]:
        with pytest.raises(ValueError, match=message):
            read_dataset(train, test=write(content, "test.csv"))
    with pytest.raises(ValueError, match="split cannot go with"):
        read_dataset(train, test=train, split=0.5)


def test_a_split_is_standardised_by_its_training_rows(write):
    data = read_dataset(write(FRAME.assign(b=7.0)), split=0.25, standardize=True)
    train, test = data.row_numbers - 1, data.test_row_numbers - 1
    assert sorted([*train, *test]) == list(range(24))
    assert data.test[1].tolist().count("yes") == 3 == len(test) / 2
    mean, spread = X[train, 0].mean(), X[train, 0].std()
    assert data.X[:, 0] == pytest.approx((X[train, 0] - mean) / spread)
    assert data.test[0][:, 0] == pytest.approx((X[test, 0] - mean) / spread)
    assert not data.X[:, 1].any()
    assert "standard deviations" in data.describe()


@pytest.mark.parametrize("zero_based", [False, True])
def test_libsvm_stays_sparse_and_fits_its_test_file(tmp_path, zero_based):
    wide = scipy.sparse.random_array((24, 40), density=0.2, random_state=0).toarray()
    wide[0, [0, 29, 39]] = 1
    for name, width in ("train", 30), ("wider", 40), ("narrower", 9):
        rows = wide[:, :width]
        dump_svmlight_file(rows, Y == "yes", str(tmp_path / name), zero_based=zero_based)
    data = read_dataset(tmp_path / "train", test=tmp_path / "wider", drop="3", standardize=True)
    expected = np.delete(wide[:, :30], 3 if zero_based else 2, axis=1)
    for part in data.X, data.test[0]:
        assert part.toarray() * data.scaling[1] == pytest.approx(expected)
    held = read_dataset(tmp_path / "train", test=tmp_path / "narrower", dense=True).test[0]
    assert held == pytest.approx(np.pad(wide[:, :9], ((0, 0), (0, 21))))


@pytest.mark.parametrize(
    ("row", "message"),
    [
        ("1 2:abc", "'2:abc'"),
        ("1 2:1 3:nan", "'3:nan'"),
        ("1 2", "'2'"),
        ("1 3:1 2:1 3:2", "'3:2'.*already"),
        ("spam 2:1", "the label 'spam'"),
        ("nan 2:1", "the label is missing"),
        ("1 900000000:1", "limit"),
        ("1 99999999999999999999:1", "limit"),
    ],
)
def test_a_libsvm_fault_gets_its_line(write, row, message):
    with pytest.raises(ValueError, match=f"line 5: .*{message}"):
        read_dataset(write(f"# two rows\n1 1:1\n\n0 2:1 # one\n{row}\n1 1:2\n", "rows"))


def test_npz_holds_test_rows_and_names(write):
    arrays = npz(X=X, y=Y, X_test=X[:2], y_test=Y[:2], feature_names=["p", "q", "r"])
    data = read_dataset(write(arrays, "a.npz"), drop="q")
    assert data.feature_names == ("p", "r")
    assert np.array_equal(data.test[0], X[:2, ::2])


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.npz", npz(X=X, y=Y.astype(object)), "allow_pickle"),
        ("a.npz", npz(data=X), "named X and y; it has 'data'"),
        ("a.npz", npz(X=X), "no labels"),
        ("a.npz", npz(X=X, y=Y[1:]), "each of the 24 rows"),
        ("a.npz", npz(X=np.where(X[4, 1] == X, np.nan, X), y=Y), "row 5 of X, column 2"),
        ("a.npz", CLEAN, "cannot be read as .npz"),
        ("a.parquet", FRAME.assign(b=FRAME.b.shift()).to_parquet(), "row 1, column 2.*missing"),
        ("a.parquet", FRAME.assign(b=[[1]] * 24).to_parquet(), "column 2.*list"),
        ("a.parquet", FRAME.assign(b=pd.Timestamp(0)).to_parquet(), "column 2.*1970"),
        ("a.parquet", CLEAN, "cannot be read as Parquet"),
        ("a.pkl", "PK", "use CSV"),
    ],
    ids=range(11),
)
def test_a_fault_in_a_binary_file_is_named(write, name, content, message):
    with pytest.raises(ValueError, match=message):
        read_dataset(write(content, name))


def test_limits(write, monkeypatch):
    with pytest.raises(ValueError, match="100,000 columns"):
        read_dataset(write(("1," * 100_000 + "1\n") * 2))
    with pytest.raises(ValueError, match="dense cells"):
        read_dataset(write("1 500000:1\n0 1:1\n" * 300, "rows"), dense=True)
    monkeypatch.setattr(formats, "MAX_BYTES", 1000)
    with pytest.raises(ValueError, match="1,000 bytes"):
        read_dataset(write(gzip.compress(b"1,2\n" * 1000), "a.csv.gz"))


def test_features_of_rows_without_labels(write):
    assert np.array_equal(read_features(write(FRAME[["b", "a"]]), ["a", "b"]), X[:, :2])
    bare = write(FRAME[["a", "b"]].to_csv(index=False, header=False))
    assert np.array_equal(read_features(bare, ["a", "b"]), X[:, :2])


SAMPLES = {**SAVED, "rows": "".join(f"{i % 2} 1:{i} 7:0.5\n" for i in range(9))}


@pytest.mark.parametrize(
    "name",
    [
        "clean.csv",
        "no-header.data",
        "excel.CSV",
        "quotes.csv",
        "rows",
        "table.parquet",
        "arrays.npz",
    ],
)
def test_a_mangled_file_gives_sound_rows_or_an_error_that_names_it(write, name, rounds=150):
    for content in mangled(write(SAMPLES[name], name).read_bytes(), rounds):
        try:
            data = read_dataset(path := write(content, name))
        except ValueError as error:
            assert str(error).startswith(str(path)), content
        else:
            assert np.isfinite(scipy.sparse.csr_array(data.X).data).all()
            assert data.X.shape == (len(data.y), len(data.feature_names))
            assert len(set(data.y)) == 2


def test_a_split_does_not_depend_on_how_the_labels_are_spelled(write):
    held = [
        read_dataset(write(FRAME[["a", "b"]].assign(label=labels * 12)), split=0.25)
        for labels in (["no", "yes"], ["well", "ill"])
    ]
    assert held[0].test_row_numbers.tolist() == held[1].test_row_numbers.tolist()
