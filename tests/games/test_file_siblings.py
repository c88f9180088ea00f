"""Files as people and their tools really save them give the clean file's rows."""

import bz2
import csv
import gzip
import io
import uuid
from decimal import Decimal

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from games.files import read_dataset, read_features

N = 24
X = np.random.default_rng(0).normal(size=(N, 2)).round(4)
Y = ["no", "yes"] * (N // 2)
FRAME = pd.DataFrame(X, columns=["a", "b"]).assign(sick=Y)
CLEAN = FRAME.to_csv(index=False, lineterminator="\n")
ROWS = np.arange(N)


@pytest.fixture
def write(tmp_path):
    def write(content, name="data.csv"):
        (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
        return tmp_path / name

    return write


def assert_clean(data):
    assert data.X.tolist() == X.tolist()
    assert data.y.tolist() == Y


def parquet(**columns):
    table = pa.table({"a": X[:, 0], "b": X[:, 1], "sick": Y} | columns)
    pq.write_table(table, buffer := io.BytesIO())
    return buffer.getvalue()


def table(cells, separator=",", others=None):
    """A CSV file whose first column holds these cells."""
    columns = {"v": cells, "w": others or [7] * len(cells), "y": Y[: len(cells)]}
    return pd.DataFrame(columns).to_csv(index=False, sep=separator)


INDEXES = {
    "repeated": pd.Index(ROWS % 12),
    "two values": pd.Index(ROWS % 2),
    "shuffled": pd.Index(ROWS * 7 % N),
    "range": pd.RangeIndex(5, 5 + 2 * N, 2),
    "fractions": pd.Index(ROWS / 4),
    "text": pd.Index([f"r{i % 5}" for i in ROWS]),
    "dates": pd.date_range("2020", periods=N, tz="UTC"),
    "periods": pd.period_range("2020", periods=N, freq="M"),
    "intervals": pd.interval_range(0, N),
    "levels": pd.MultiIndex.from_arrays([ROWS // 12, ROWS % 12]),
}


@pytest.mark.parametrize("index", INDEXES.values(), ids=INDEXES)
def test_an_index_is_never_a_feature(write, index):
    frame = FRAME.set_axis(index)
    named = frame.rename_axis(["ward", "bed"][: index.nlevels])
    assert_clean(read_dataset(path := write(frame.to_csv())))
    assert_clean(read_dataset(write(pd.read_csv(path).to_csv(index=False))))
    for saved in frame, named:
        path = write(saved.to_parquet(), "data.parquet")
        assert_clean(read_dataset(path))
        assert_clean(read_dataset(path, label=-1))


def test_an_index_is_stated_and_can_be_asked_for(write):
    path = write(FRAME.set_axis(pd.Index(ROWS % 3, name="ward")).to_parquet(), "data.parquet")
    assert "left out as an index: column 4 ('ward')" in read_dataset(path).describe()
    assert read_dataset(path, keep="ward").X[:, 2].tolist() == list(ROWS % 3)
    bare = write(FRAME.to_csv(index=False, header=False))
    assert read_dataset(path, test=bare).test[0].tolist() == X.tolist()
    assert_clean(read_dataset(write(FRAME.set_index("sick").to_parquet(), "a.pq"), label="sick"))


SAVED = {
    "reset-index.csv": FRAME.set_axis(ROWS % 12).reset_index().to_csv(index=False),
    "saved-twice.csv": pd.read_csv(io.StringIO(FRAME.set_axis(ROWS % 12).to_csv())).to_csv(),
    "numbered.csv": FRAME.set_axis(range(3), axis=1).to_csv(),
    "r-write-csv.csv": FRAME.rename(index=str).to_csv(quoting=csv.QUOTE_NONNUMERIC),
    "r-write-table.txt": FRAME.rename(index=str).to_csv(sep=" ", quoting=2, index_label=False),
    "r-row-names.tsv": FRAME.rename(index="car {}".format).to_csv(sep="\t", index_label=False),
    "aligned.data": FRAME.to_string(index=False),
    "spaced-quotes.csv": "id, a, b, sick\n"
    + "".join(f'"p, {i}", "{a}", {b}, "{y}"\n' for i, a, b, y in FRAME.itertuples()),
    "percent-names.csv": CLEAN.replace("a,b,", "25%,75%,"),
    "T.CSV.GZ": gzip.compress(CLEAN.encode()),
    "T.Txt.BZ2": bz2.compress(CLEAN.encode()),
    "T.ZST": pa.compress(CLEAN.encode(), "zstd", asbytes=True),
    "T.PARQUET": parquet(),
    "t.parquet.gzip": FRAME.to_parquet(compression="gzip"),
}


@pytest.mark.parametrize("name", SAVED)
def test_another_way_of_saving_gives_the_same_rows(write, name):
    assert_clean(read_dataset(write(SAVED[name], name)))


NOTES = ["Action|Comedy", "a;b;c;d;e", "x\ty", "red, green", "one\ntwo\nthree", 'say, "hi"\r', '5"']


@pytest.mark.parametrize("separator", ",;\t|")
@pytest.mark.parametrize("quoting", [csv.QUOTE_MINIMAL, csv.QUOTE_ALL, csv.QUOTE_NONNUMERIC])
def test_a_valid_csv_file_is_read_whatever_its_text_holds(write, separator, quoting):
    for note in NOTES:
        for at, header in (0, True), (1, False), (3, True), (3, False):
            (frame := FRAME.copy()).insert(at, "note", note)
            options = {"sep": separator, "quoting": quoting, "lineterminator": "\r\n"}
            saved = frame.to_csv(index=False, header=header, **options)
            assert_clean(read_dataset(write(saved), drop=at + 1))


def test_long_cells_and_lists_of_numbers_are_cells(write):
    for note in "x" * 200_000, "0.123456;0.234567;0.345678;0.456789":
        saved = FRAME.assign(note=[note, note[:35]] * 12).to_csv(index=False)
        assert_clean(read_dataset(write(saved), drop="note"))


def test_two_open_quotes_do_not_swallow_rows(write):
    rows = 'a\tnote\ty\n1.5\t"So\tno\n2.5\tb\tyes\n3.5\t"And\tyes\n4.5\tb\tno'
    with pytest.raises(ValueError, match="line 2: an open quote"):
        read_dataset(write(rows, "data.tsv"), drop="note")


def test_classes_are_asked_for_as_the_file_spells_them(write):
    path = write("a,y\n1.5,10%\n2.5,20%\n3.5,30%\n")
    assert read_dataset(path, label="y", classes=("10%", "30%")).X.tolist() == [[1.5], [3.5]]


def test_names_keep_their_quotes_and_line_breaks(write):
    names = ['size 5"', "mass\n(kg)"]
    path = write(FRAME.set_axis([*names, "sick"], axis=1).to_csv(index=False))
    assert list(read_dataset(path).feature_names) == names
    # As the first release stored the one, and as a data frame may hold the other.
    assert read_features(path, ["size 5", "mass\r\n(kg)"]).tolist() == X.tolist()


@pytest.mark.parametrize(
    ("cells", "values"),
    [
        (["1,219.9", "1,219", "12,345,678"], [1219.9, 1219, 12345678]),
        (["1.219,9", "1.219", "12.345.678"], [1219.9, 1219, 12345678]),
        (["1 219,9", "1\xa0219", "12\u202f345\u202f678"], [1219.9, 1219, 12345678]),
        (["1 219.9", "1\u2009219"], [1219.9, 1219]),
        (["1'219.9", "1’219"], [1219.9, 1219]),
        (["12,19,000.5", "1,219"], [1219000.5, 1219]),
        (["12.3%", "-0.7 %", "(5%)", "0"], [0.123, -0.007, -0.05, 0]),
        (["12,3\xa0%", "100%"], [0.123, 1]),
        (["$1,219", "-$5", "$-6", "($7)", "$ (8)", "$ -", "9"], [1219, -5, -6, -7, -8, 0, 9]),
        (["1.219,90 €", "-5,00 €", "- €"], [1219.9, -5, 0]),
        (["R$ 1.219,90", "R$ 3,00"], [1219.9, 3]),
        (["1.219,50 kr.", "2 kr."], [1219.5, 2]),
        (["CHF 1'219.50", "CHF-2.00"], [1219.5, -2]),
        (["EUR 1.5", "2 EUR"], [1.5, 2]),
        (["(1,219.9)", "−0.5", "7.5-", "+2", "−1.5e−3"], [-1219.9, -0.5, -7.5, 2, -0.0015]),
    ],
)
def test_numbers_as_spreadsheets_save_them(write, cells, values):
    for separator in ",;\t":
        assert read_dataset(write(table(cells, separator))).X[:, 0].tolist() == values
    texts = pd.DataFrame({"v": cells, "y": Y[: len(cells)]}).to_parquet()
    assert read_dataset(write(texts, "data.parquet")).X[:, 0].tolist() == values


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (table(["987", "1,219"]), r"line 3, column 1.*'1,219'.*--decimal ,.*--decimal \."),
        (table(["987", "1.219"], ";"), r"line 3, column 1.*'1\.219'.*--decimal"),
        (table(["987", "1.219"], "\t"), r"line 3, column 1.*'1\.219'.*--decimal"),
        (table(["1.219 €", "5 €"]), r"line 2, column 1.*'1\.219 €'.*--decimal"),
        (table([f"{i}.250" for i in range(1, 20)] + ["1,5"]), "line 2, column 1.*--decimal"),
        (table(["0.5", "0.7", "1,5"]), "line 4, column 1.*'1,5'.*--decimal ,"),
        (table(["5%", "7"]), "line 3, column 1.*'7'.*same unit"),
        (table(["$5", "€7"]), "line 3, column 1.*'€7'.*same unit"),
        *[
            (table(["0.5", cell]), "line 3, column 1.*not a finite number")
            for cell in ("1,21.9", "1 2", "(-5)", "(5", "5-7", "-", "1,219 000.5")
        ],
    ],
    ids=range(15),
)
def test_a_doubtful_number_is_refused_with_its_place(write, content, message):
    with pytest.raises(ValueError, match=message):
        read_dataset(write(content))


def test_the_rest_of_the_file_or_an_option_settles_a_doubt(write):
    doubtful = ["1,219", "987"]
    assert read_dataset(write(table(doubtful, ",", ["0.5", "1"]))).X[0, 0] == 1219
    assert read_dataset(write(table(doubtful, ",", ["0,5", "1"]))).X[0, 0] == 1.219
    path = write(table(doubtful))
    assert read_dataset(path, decimal=".").X[0, 0] == 1219
    assert read_dataset(path, decimal=",").X[0, 0] == 1.219
    assert read_dataset(path, drop="v").X.tolist() == [[7], [7]]


def test_the_last_rows_have_a_say_in_the_decimal_mark(write):
    start = "v;y\n" + "1;no\n2;yes\n" * 15_000
    assert read_dataset(write(start + "1,219;no\n0,5;no\n")).X[-2, 0] == 1.219
    with pytest.raises(ValueError, match=r"line 30002.*--decimal"):
        read_dataset(write(start + "1,219;no\n"))


def test_libsvm_as_other_tools_write_it(write):
    rows = "# ranked\n+1 qid:3 2:0.5 1:3 # first\r\n\n-1\tqid:3\t10:1e-1\t2:4\n-1 qid:4\n"
    data = read_dataset(write(gzip.compress(rows.encode()), "ROWS.SVM.GZ"), dense=True)
    assert data.X[:, [0, 1, 9]].tolist() == [[3, 0.5, 0], [0, 4, 0.1], [0, 0, 0]]
    assert data.y.tolist() == [1, -1, -1]


IDS = [uuid.uuid5(uuid.NAMESPACE_OID, str(i)) for i in ROWS]
NOT_NUMBERS = {
    "fixed bytes": pa.array([one.bytes for one in IDS], pa.binary(16)),
    "bytes": pa.array([None] + [one.bytes for one in IDS[1:]]),
    "large bytes": pa.array([one.bytes for one in IDS], pa.large_binary()),
    "coded bytes": pa.array([one.bytes for one in IDS]).dictionary_encode(),
    "list": pa.array([[0.5, 1.5]] * N),
    "struct": pa.array([{"p": b"\xff", "q": 2}] * N),
    "map": pa.array([[("p", 1)]] * N, pa.map_(pa.string(), pa.int8())),
    "tensor": pa.FixedShapeTensorArray.from_numpy_ndarray(np.ones((N, 2, 2))),
    "null": pa.nulls(N),
    "time": pa.array(pd.date_range("2020", periods=N, tz="Europe/Paris")),
} | ({"uuid": pa.array([one.bytes for one in IDS], pa.uuid())} if hasattr(pa, "uuid") else {})


@pytest.mark.parametrize("kind", NOT_NUMBERS)
def test_a_parquet_column_of_any_type_can_be_left_out(write, kind):
    path = write(parquet(other=NOT_NUMBERS[kind]), "data.parquet")
    assert_clean(read_dataset(path, drop="other"))
    assert read_features(path, ["a", "b"]).tolist() == X.tolist()
    with pytest.raises(ValueError, match=r"column 4 \('other'\).*--drop"):
        read_dataset(path)
    if "bytes" in kind or kind == "uuid":
        assert_clean(read_dataset(write(parquet(user_id=NOT_NUMBERS[kind]), "data.parquet")))


@pytest.mark.parametrize(
    "columns",
    [
        {"a": pa.array([Decimal(str(value)) for value in X[:, 0]], pa.decimal128(38, 18))},
        {"a": pa.array(map(str, X[:, 0].tolist()), pa.large_string()).dictionary_encode()},
        {"sick": pa.array(Y).cast(pa.binary())},
        {"sick": pa.array(Y).cast(pa.binary()).dictionary_encode()},
    ],
)
def test_parquet_types_that_hold_numbers_or_labels(write, columns):
    assert_clean(read_dataset(write(parquet(**columns), "data.parquet")))


def test_npz_with_byte_strings(tmp_path):
    np.savez(tmp_path / "a.npz", X=X, y=np.array(Y, "S"), feature_names=[b"p", b"q"])
    assert_clean(data := read_dataset((tmp_path / "a.npz").rename(tmp_path / "A.NPZ")))
    assert data.feature_names == ("p", "q")


def test_one_row_or_one_column_can_be_predicted(write):
    assert read_features(write("0.5,2\n"), ["a", "b"]).tolist() == [[0.5, 2]]
    assert read_features(write("a\n0.5\n2\n"), ["a"]).tolist() == [[0.5], [2]]
