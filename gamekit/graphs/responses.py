"""Builds response graphs, and finds their cycles and sinks."""

from __future__ import annotations

from collections.abc import Iterable
from itertools import islice
from typing import cast

import networkx as nx
import numpy as np

from gamekit.abilities import Finite
from gamekit.base import validate
from gamekit.game import Game
from gamekit.match import Round
from gamekit.record import Record
from gamekit.runner import stream
from gamekit.strategies import Move, Role, least
from gamekit.verdicts.motion import REPEAT

#: ("adversary" or "defender", the name of a move).
Node = tuple[str, str]


def response_graph(
    source: Game | Record, rounds: Iterable[Round] | None = None, *, most: int = 20
) -> nx.DiGraph:
    """A node for each move, with an edge to each of the other side's best answers to it.

    source: a game with finitely many actions, for the graph of all of them; a game and some
        `rounds` of it, for the graph of the moves seen; or a result, whose match is replayed.
    most: how many distinct moves of a run to keep on each side. The latest are kept.

    A node is (side, name), and holds its `move`. Two nodes that point at each other are a pure
    equilibrium of the game restricted to the graph's moves.
    """
    if isinstance(source, Record):
        match, played = source.match, source.rounds
        setup = match.game, *match.players, match.dynamics
        rounds = stream(*setup, rounds=played, seed=match.seed, measure_every=played + 1)
    game = source.match.game if isinstance(source, Record) else source
    if rounds is None:
        for role in Role:
            game.require(role, "a response graph without rounds", Finite)
        sides = [
            {name: game.admit(role, name) for name in cast(Finite, game).actions(role)}
            for role in Role
        ]
    else:
        sides = _seen(game, rounds, most)
    graph = nx.DiGraph(side_names=game.side_names)
    for role in Role:
        graph.add_nodes_from(((str(role), name), {"move": m}) for name, m in sides[role].items())
    for role in Role:
        names, answers = list(sides[role]), list(sides[role].values())
        for name, move in sides[role.other].items():
            if rounds is None:
                losses = cast(Finite, game).gradient(role, answers[0], move)
            else:
                losses = np.array([game.loss(role, answer, move) for answer in answers])
            for best in least(losses):
                graph.add_edge((str(role.other), name), (str(role), names[best]))
    return graph


def cycles(graph: nx.DiGraph, most: int = 100) -> list[list[Node]]:
    """Up to `most` cycles, each from an adversary's move. Two nodes make one round of play."""
    place = {node: i for i, node in enumerate(graph)}
    found = []
    for cycle in islice(nx.simple_cycles(graph), most):
        first = cycle.index(min(cycle, key=place.__getitem__))
        found.append(cycle[first:] + cycle[:first])
    return sorted(found, key=lambda cycle: (len(cycle), [place[node] for node in cycle]))


def sinks(graph: nx.DiGraph) -> list[set[Node]]:
    """The sink components: the smallest sets of moves that best responses never leave."""
    return sorted(nx.attracting_components(graph), key=lambda sink: (len(sink), min(sink)))


def _seen(game: Game, rounds: Iterable[Round], most: int) -> list[dict[str, Move]]:
    """Each side's distinct moves, in order of first appearance."""
    validate.count("most", most)
    # From the round of a move's first appearance to its signature and itself, stalest first.
    sides: list[dict[int, tuple[np.ndarray, Move]]] = [{}, {}]
    for latest in rounds:
        for role, move in zip(Role, (latest.adversary, latest.defender), strict=True):
            side, signature = sides[role], game.signature(role, move)
            radius = REPEAT * np.linalg.norm(signature)
            same = (t for t, (old, _) in side.items() if np.linalg.norm(old - signature) <= radius)
            first = next(same, latest.number)
            side[first] = side.pop(first, (signature, move))
            if len(side) > most:
                del side[next(iter(side))]
    return [
        {_name(game, role, move, t): move for t, (_, move) in sorted(sides[role].items())}
        for role in Role
    ]


def _name(game: Game, role: Role, move: Move, round: int) -> str:
    if game.offers(role, "actions") and move.max() == 1:
        return cast(Finite, game).actions(role)[move.argmax()]
    return f"round {round}"
