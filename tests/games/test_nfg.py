import numpy as np
import pytest

from games import MatrixGame, read_nfg, write_nfg
from tests.mangling import mangled

HEAD = 'NFG 1 R "A \\"toy\\" {game}" { "Ann" "Bob" }\n'
PAYOFFS = HEAD + "{ 2 3 }\n\n1 -1 2 0.5 3/2 0 0 0 1 -1 1e1 -7\n"
OUTCOMES = (
    HEAD + '{ { "up" "down" } { "x" "x" "" } }\n"a comment,\nwith } in it"\n'
    '{ { "" 2, .5 } { "a" 1 -1 } { "" 3/2,0 } { "" 10, -7 } }\n2 1 3 0 2 4'
)
VALUES = {
    "oneill": -1 / 5,
    "mixdom": 4,
    "csg3": 2,
    "2x2const": 2 / 3,
    "e07": 44 / 5,
    "zero": 0,
    "const_sum_game": 1,
}


@pytest.fixture
def read(tmp_path):
    def read(text, encoding="utf-8"):
        (tmp_path / "game.nfg").write_bytes(text.encode(encoding))
        return read_nfg(tmp_path / "game.nfg")

    return read


@pytest.mark.parametrize("text", [PAYOFFS, OUTCOMES], ids=["payoffs", "outcomes"])
@pytest.mark.parametrize(
    "saved",
    [str, lambda text: "\ufeff\n" + text.replace("\n", "\r\n"), lambda t: t.replace("NFG", "nfg")],
)
def test_both_forms_give_the_same_game(read, text, saved):
    game = read(saved(text))
    assert game.A.tolist() == [[1, 1.5, 1], [2, 0, 10]]
    assert game.B.tolist() == [[-1, 0, -1], [0.5, 0, -7]]
    assert game.title == 'A "toy" {game}'


def test_names(read):
    assert read(OUTCOMES.replace("up", "café 上")).rows[0] == "café 上"
    assert read(PAYOFFS).rows == ("1", "2")
    assert (read(OUTCOMES).rows, read(OUTCOMES).columns) == (("up", "down"), ("1 x", "2 x", "3"))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "not a Gambit normal-form file"),
        ('EFG 2 R "tree" { "a" "b" }', "not a Gambit normal-form file"),
        (HEAD, "must come"),
        (PAYOFFS.replace('"Bob"', '"Bob" "Cy"'), "3 players"),
        (PAYOFFS.replace("2 3 }", "2 3 4 }"), "strategies for 3 players"),
        (PAYOFFS + "note", "the payoff note is not a finite number"),
        (PAYOFFS + "1", "12 payoffs, and it has 13"),
        (PAYOFFS.replace("0.5", "0,5"), "12 payoffs, and it has 13"),
        (PAYOFFS.replace("2 3 }", "9999999 9999999 }"), "payoffs, and it has 12"),
        (PAYOFFS.replace("2 3 }", "2 -3 }"), "whole number"),
        (PAYOFFS.replace("3/2", "3/0"), "3/0 is not a finite number"),
        (PAYOFFS.replace("1e1", "1e999999999"), "not a finite number"),
        (PAYOFFS + '"', "never closed"),
        (PAYOFFS + "{", "never closed"),
        (PAYOFFS + "}", "out of place"),
        (PAYOFFS + "{" * 5000 + "}" * 5000, "out of place"),
        (HEAD + "{ 0 2 }", "no strategies"),
        (HEAD + "{ 0 99999999999 }", "no strategies"),
        (HEAD + '{ { { "a" } } { "b" } } 1 1', "out of place"),
        (OUTCOMES[:-1] + "5", "outcome 5, and lists only 4"),
        (OUTCOMES.replace("10, -7", "10"), "outcome 4 must be"),
    ],
    ids=lambda value: value[-20:],
)
def test_bad_files_name_the_file_and_the_cause(read, text, message):
    with pytest.raises(ValueError, match=f"game.nfg: .*{message}"):
        read(text)


@pytest.mark.parametrize("text", [PAYOFFS, OUTCOMES], ids=["payoffs", "outcomes"])
def test_a_mangled_file_gives_a_game_or_an_error_that_names_it(tmp_path, text, rounds=500):
    pieces = [b"{", b"}", b"{ }", b"\\", b"/0", "²".encode(), b"{" * 5000, b"9" * 5000]
    for content in mangled(text.encode(), rounds, pieces):
        (path := tmp_path / "game.nfg").write_bytes(content)
        try:
            game = read_nfg(path)
        except ValueError as error:
            assert str(error).startswith(str(path)), content
        else:
            assert np.isfinite([game.A, game.B]).all()
            assert game.shape == (len(game.rows), len(game.columns))


def test_other_encodings_are_named(read):
    with pytest.raises(ValueError, match="not UTF-8"):
        read(PAYOFFS, "utf-16")


def test_a_written_game_is_read_back_as_it_was(tmp_path):
    A = [[1 / 3, -0.1, 1e150], [5e-324, np.pi, 0]]
    names = {"rows": ['say "hi" \\', "{ 石, }"], "columns": "abc", "title": 'the "game"'}
    game = MatrixGame(A, np.arange(6).reshape(2, 3), **names).named("firm 1", 'firm "2"')
    write_nfg(game, path := tmp_path / "game.nfg")
    read = read_nfg(path)
    assert (read.A.tolist(), read.B.tolist()) == (A, game.B.tolist())
    for name in *names, "side_names":
        assert getattr(read, name) == getattr(game, name)
    assert "\n1/3 0 0.000" in path.read_text(encoding="utf-8")


def test_gambits_own_files(shared_data):
    games = {}
    for path in (shared_data / "nfg").glob("*.nfg"):
        if path.stem.startswith("2x2x2"):
            with pytest.raises(ValueError, match="3 players"):
                read_nfg(path)
        else:
            games[path.stem] = read_nfg(path)
    assert len(games) == 16
    values = {name: game.solve().value for name, game in games.items() if game.zero_sum}
    assert values == pytest.approx(VALUES)
    assert games["winkels"].shape == (6, 2)
    assert games["pd"].A.tolist() == [[9, 0], [10, 1]]
    for form in "outcome", "payoff":
        np.testing.assert_array_equal(games[f"coordination_4x4_{form}"].B, np.eye(4))
