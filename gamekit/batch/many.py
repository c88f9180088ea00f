"""Sorts runs into those that can be played at once, and plays them."""

from __future__ import annotations

import math
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from functools import partial
from typing import TypeVar, cast

from tqdm import tqdm

from gamekit.base import validate
from gamekit.base.memory import require
from gamekit.base.origin import is_ours
from gamekit.batch import stacking
from gamekit.batch.abilities import Sharing, Stackable
from gamekit.batch.results import Results, Source
from gamekit.batch.stack import Played, Run
from gamekit.dynamics.base import Dynamics
from gamekit.game import Game
from gamekit.match import Match
from gamekit.player import Player
from gamekit.runner import play
from gamekit.strategies import ADVERSARY

T = TypeVar("T")

#: A stack of fewer runs than this is no quicker than a loop over them.
FEWEST = 8
#: About the bytes that a run in a stack keeps of a measured round, at their peak.
ROW_BYTES = 100


def play_many(
    games: Game | Iterable[Game],
    adversaries: Player | Iterable[Player],
    defenders: Player | Iterable[Player],
    dynamics: Dynamics | Iterable[Dynamics],
    *,
    rounds: int = 50,
    seeds: int | Iterable[int] = 0,
    measure_every: int = 1,
    record: bool = False,
    device: str | None = None,
    progress: bool | None = None,
) -> Results:
    """Play many matches, at once where that is possible. Each equals its `play` up to rounding.

    Each of the first four arguments, and `seeds`, is one thing or a list. Lists have one length,
    and run i takes entry i of each. The other options are those of `play`.

    device: "cuda" plays stacks of matrix games on the card. Other games have their own device.
    """
    validate.count("rounds", rounds)
    validate.count("measure_every", measure_every)
    validate.one_of("device", device, None, "cpu", "cuda")
    runs = zipped(
        games=games, adversaries=adversaries, defenders=defenders, dynamics=dynamics, seeds=seeds
    )
    for seed in {run.seed for run in runs}:
        validate.count("seed", seed, 0)
    size = ROW_BYTES * len(runs) * math.ceil(rounds / measure_every)
    require(size, f"the metrics of {len(runs):,} runs", "raise measure_every")
    batches = _batches(runs, device)
    for numbers in batches:  # So that a mistake in the last run costs no computing.
        Match(*runs[numbers[0]])
    sources: dict[int, Source] = {}
    hidden = None if progress is None else not progress
    with tqdm(total=len(runs), unit="run", leave=False, delay=0.5, disable=hidden) as bar:
        for numbers in batches:
            found = _play([runs[n] for n in numbers], rounds, measure_every, record, device)
            sources.update(zip(numbers, found, strict=True))
            bar.update(len(numbers))
    return Results([sources[number] for number in range(len(runs))])


def zipped(**given: object) -> list[Run]:
    lists = {
        n: list(x) for n, x in given.items() if isinstance(x, Iterable) and not isinstance(x, str)
    }
    if len(lengths := set(map(len, lists.values())) or {1}) > 1 or 0 in lengths:
        found = ", ".join(f"{len(some)} {name}" for name, some in lists.items())
        raise ValueError(f"the lists must have one length, of at least 1, and there are {found}")
    count = lengths.pop()
    columns = [lists.get(name) or [one] * count for name, one in given.items()]
    return list(map(Run._make, zip(*columns, strict=True)))


def batch_key(run: Run) -> Hashable:
    """Equal for runs that can be played at once. None for one that is played alone."""
    return next(_keys([run]))


def _keys(runs: Sequence[Run]) -> Iterator[Hashable]:
    """One at a time: thousands of keys that live at once set off Python's garbage collector."""
    players, dynamics = _once(_part_key), _once(partial(_part_key, floats_vary=False))
    for run in runs:
        game = _game_key(run.game)
        if game and game[0] == Sharing:
            # Runs take turns within a move, which a plug-in with global state would notice.
            yield game if all(is_ours(type(x)) or stacking.batched(x) for x in run[:4]) else None
        else:
            key = game, players(run.adversary), players(run.defender), dynamics(run.dynamics)
            yield None if None in key else key


def _once(key: Callable[[object], Hashable]) -> Callable[[object], Hashable]:
    """A thing that fills many places is looked at once."""
    known: dict[int, Hashable] = {}
    return lambda x: known[id(x)] if id(x) in known else known.setdefault(id(x), key(x))


def _game_key(game: Game) -> tuple[type, Hashable] | None:
    if not isinstance(game, Game) or (key := game.batch_key()) is None:
        return None
    return Stackable if hasattr(game, "stack") else Sharing, key


def _part_key(part: object, floats_vary: bool = True) -> Hashable:
    return stacking.key(part, floats_vary) if stacking.batched(part) else None


def _batches(runs: Sequence[Run], device: str | None) -> list[Sequence[int]]:
    """The numbers of the runs that are played at once."""
    groups: dict[Hashable, list[int]] = {}
    for number, key in enumerate(_keys(runs)):
        groups.setdefault(number if key is None else key, []).append(number)
    batches = []
    for numbers in groups.values():
        game, most = runs[numbers[0]].game, len(numbers)
        if len(numbers) > 1 and game.offers(ADVERSARY, Stackable):
            most = cast(Stackable, game).stack_size(device) if len(numbers) >= FEWEST else 1
        batches += pieces(numbers, most)
    return batches


def pieces(things: Sequence[T], most: int) -> list[Sequence[T]]:
    """The fewest pieces of at most this size, about equally long."""
    size = math.ceil(len(things) / math.ceil(len(things) / max(most, 1)))
    return [things[start : start + size] for start in range(0, len(things), size)]


def _play(
    runs: list[Run], rounds: int, every: int, record: bool, device: str | None
) -> Sequence[Source]:
    game = runs[0].game
    if len(runs) > 1 and game.offers(ADVERSARY, Stackable):
        played = Played(runs, rounds, every, record, device)
        return [(played, number) for number in range(len(runs))]
    alone = partial(play, rounds=rounds, measure_every=every, record=record, progress=False)
    jobs = [partial(alone, *run[:4], seed=run.seed) for run in runs]
    games = [cast(Sharing, run.game) for run in runs]
    return games[0].share(games, jobs) if len(runs) > 1 else [jobs[0]()]
