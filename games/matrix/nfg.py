"""Gambit's .nfg format for games in normal form."""

from __future__ import annotations

import math
import re
from collections.abc import Iterable
from fractions import Fraction
from os import PathLike
from pathlib import Path
from typing import TypeAlias, TypeVar

import numpy as np

from gamekit.equilibria.tableau import DENOMINATOR
from games.matrix.foreign import distinct
from games.matrix.game import MatrixGame

#: The largest file. Its tokens take up to forty times as much memory.
MAX_BYTES = 2**26
#: A quoted text, a brace or a bare word. Commas only separate.
TOKEN = re.compile(r'"(?:[^"\\]|\\.)*+"|[{}"]|[^\s{}",]+', re.DOTALL)
#: What files call a player who has no name.
NAMELESS = re.compile(r"\s*(player)?\s*\d*\s*", re.IGNORECASE)

Token: TypeAlias = "str | list[Token]"
Item = TypeVar("Item")


def read_nfg(path: str | PathLike[str]) -> MatrixGame:
    """The two-player game in a Gambit file, in either its payoff or its outcome form.

    Player 1 is the adversary, and picks a row.
    """
    if Path(path).stat().st_size > MAX_BYTES:
        raise ValueError(f"{path} passes the limit of {MAX_BYTES:,} bytes")
    try:
        return _game(_nest(Path(path).read_text(encoding="utf-8-sig")))
    except UnicodeDecodeError as cause:
        raise ValueError(f"{path} is not UTF-8 text: save it as UTF-8") from cause
    except ValueError as cause:
        raise ValueError(f"{path}: {cause}") from cause


def write_nfg(game: MatrixGame, path: str | PathLike[str]) -> None:
    """Write a game as a Gambit file, from which `read_nfg` gets the same payoffs and names.

    Actions that are only numbered are written without names, which OpenSpiel cannot read.
    """
    if not isinstance(game, MatrixGame):
        raise TypeError(f"write_nfg takes a MatrixGame and then a path, not {type(game).__name__}")
    A, B = game.payoff_tables()
    players = _group(game.side_names)
    lines = [f"NFG 1 R {_quoted(game.title)} {players}"]
    sides = game.rows, game.columns
    numbered = any(all(names == _numbers(names, first) for names in sides) for first in (0, 1))
    lines += ["{{ {} {} }}".format(*(A.shape if numbered else map(_group, sides))), ""]
    lines += [" ".join(map(_written, column.flat)) for column in np.array([A, B]).T]
    Path(path).write_text("\n".join(lines) + "\n", encoding="utf-8")


def _numbers(names: tuple[str, ...], first: int) -> tuple[str, ...]:
    return tuple(map(str, range(first, first + len(names))))


def _group(names: Iterable[str]) -> str:
    return f"{{ {' '.join(map(_quoted, names))} }}"


def _quoted(text: str) -> str:
    return '"' + re.sub(r'(["\\])', r"\\\1", text) + '"'


def _written(payoff: float) -> str:
    """Gambit reads numbers exactly, so a third is written 1/3 and not 0.3333333333333333."""
    decimal = np.format_float_positional(payoff + 0.0, trim="-")
    simple = Fraction(payoff).limit_denominator(DENOMINATOR)
    return min(decimal, str(simple), key=len) if float(simple) == payoff else decimal


def _nest(text: str) -> list[Token]:
    """The tokens, with a list for each pair of braces."""
    stack: list[list[Token]] = [[]]
    for token in TOKEN.findall(text):
        if token == '"':
            raise ValueError("a quotation mark is never closed")
        if token == "{":
            stack.append([])
        elif token != "}":
            stack[-1].append(token)
        elif 1 < len(stack) <= 3:
            group = stack.pop()
            stack[-1].append(group)
        else:
            raise ValueError("a closing brace is out of place")
    if len(stack) > 1:
        raise ValueError("a brace is never closed")
    return stack[0]


def _game(tokens: list[Token]) -> MatrixGame:
    if " ".join(map(str, tokens[:3])).upper() not in ("NFG 1 R", "NFG 1 D"):
        raise ValueError("it is not a Gambit normal-form file, which begins with NFG 1 R")
    match tokens[3:]:
        case [str(title), list(players), list(strategies), *body]:
            pass
        case _:
            raise ValueError('after NFG 1 R must come "title" { players } { strategies }')
    if len(players) != 2:
        raise ValueError(f"the game has {len(players)} players, and a MatrixGame has two")
    if len(strategies) != 2:
        raise ValueError(f"it lists strategies for {len(strategies)} players, and has two")
    m, n = (len(side) if isinstance(side, list) else _whole(side) for side in strategies)
    if not (m and n):
        raise ValueError("a player has no strategies")
    if body and isinstance(body[0], str) and body[0].startswith('"'):
        body = body[1:]  # The comment.
    if body and isinstance(body[0], list):
        cells = _outcomes(body[0], _counted(list(map(_whole, body[1:])), m * n, "outcome numbers"))
    else:
        cells = _counted(list(map(_number, body)), 2 * m * n, "payoffs")
    # Player 1's strategy varies fastest.
    A, B = np.reshape(cells, (n, m, 2)).T
    rows, columns = map(_names, strategies, (m, n))
    game = MatrixGame(A, B, rows=rows, columns=columns, title=_text(title))
    first, second = (_text(str(player)) for player in players)
    nameless = first == second or NAMELESS.fullmatch(first) or NAMELESS.fullmatch(second)
    return game if nameless else game.named(first, second)


def _counted(tokens: list[Item], count: int, what: str) -> list[Item]:
    if len(tokens) != count:
        raise ValueError(f"its strategies call for {count} {what}, and it has {len(tokens)}")
    return tokens


def _outcomes(outcomes: list[Token], chosen: list[int]) -> list[float]:
    payoffs = [(0.0, 0.0)]  # Outcome 0 pays nothing.
    for outcome in outcomes:
        match outcome:
            case [str(name), first, second] if name.startswith('"'):
                payoffs.append((_number(first), _number(second)))
            case _:
                raise ValueError(f'outcome {len(payoffs)} must be {{ "name" payoff, payoff }}')
    if (highest := max(chosen, default=0)) > len(outcomes):
        raise ValueError(f"it uses outcome {highest}, and lists only {len(outcomes)}")
    return [payoff for number in chosen for payoff in payoffs[number]]


def _number(token: Token) -> float:
    numerator, slash, denominator = str(token).replace("−", "-").partition("/")
    try:
        value = int(numerator) / int(denominator) if slash else float(numerator)
    except (ValueError, ArithmeticError):
        value = math.nan
    if not math.isfinite(value):
        raise ValueError(f"the payoff {token} is not a finite number such as 2, -0.5 or 3/2")
    return value


def _whole(token: Token) -> int:
    if not str(token).isdecimal():
        raise ValueError(f"{token} stands where a whole number belongs")
    return int(str(token))


def _text(token: str) -> str:
    return re.sub(r'\\(["\\])', r"\1", token.removeprefix('"').removesuffix('"'))


def _names(side: Token, count: int) -> list[str]:
    """Gambit counts from 1, and lets names be blank or repeat."""
    names = [_text(str(name)) for name in side] if isinstance(side, list) else [""] * count
    return distinct(names)
