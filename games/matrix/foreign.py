"""Reads the games of Nashpy, QuantEcon and OpenSpiel, without importing those packages."""

from __future__ import annotations

from typing import Any, NamedTuple

PACKAGES = "nashpy", "quantecon", "pyspiel"


class Parts(NamedTuple):
    """As `MatrixGame` takes them."""

    A: Any
    B: Any
    rows: list[str] | None = None
    columns: list[str] | None = None
    title: str = ""


def package(game: object) -> str | None:
    """The one of `PACKAGES` that this object comes from, if any."""
    homes = (kind.__module__.partition(".")[0] for kind in type(game).__mro__)
    return next((home for home in homes if home in PACKAGES), None)


def parts(game: Any) -> Parts:
    if hasattr(game, "payoff_matrices"):
        return Parts(*game.payoff_matrices)
    if hasattr(game, "payoff_arrays"):
        if game.N != 2:
            raise ValueError(f"the game has {game.N} players, and a MatrixGame has two")
        A, B = game.payoff_arrays
        return Parts(A, B.T)  # QuantEcon puts each player's own actions first.
    if hasattr(game, "row_utilities"):
        rows = distinct([game.row_action_name(i) for i in range(game.num_rows())])
        columns = distinct([game.col_action_name(j) for j in range(game.num_cols())])
        title = game.get_type().long_name
        return Parts(game.row_utilities(), game.col_utilities(), rows, columns, title)
    advice = ": try pyspiel.extensive_to_matrix_game" * (package(game) == "pyspiel")
    raise ValueError(f"this {type(game).__name__} is not a matrix game of two players{advice}")


def distinct(names: list[str]) -> list[str]:
    """Other software lets names be blank or repeat. They are then numbered from 1."""
    if all(names) and len(set(names)) == len(names):
        return names
    return [f"{number} {name}".strip() for number, name in enumerate(names, 1)]
