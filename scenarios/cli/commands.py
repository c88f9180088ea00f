"""The command line. Anything slow to import is imported by the command that needs it."""

from __future__ import annotations

import argparse
import io
import sys
import tomllib
import warnings
from collections.abc import Callable, Sequence
from contextlib import nullcontext
from fractions import Fraction
from pathlib import Path
from typing import TYPE_CHECKING

from scenarios.builtin import EXPERIMENTS, FILES
from scenarios.cli import listing, predict, solve
from scenarios.cli.compiling import compiling_ahead
from scenarios.cli.loading import preload, skip_last_collections
from scenarios.cli.memory import out_of_memory

if TYPE_CHECKING:
    from scenarios.papers.experiment import Experiment
    from scenarios.report.sweep import Analysis
    from scenarios.spec.scenario import Scenario

Action = Callable[[argparse.Namespace], int]

FAILED_RUNS, BAD_INPUT, INTERRUPTED = 1, 2, 130
_PLAYING = {
    "run": "play a scenario or one of the papers' experiments, and write a report",
    "compare": "compare a scenario's methods over its grid and seeds, and write a report",
    "tournament": "play every adversary against every defender, then cross-play them",
}


def main(argv: Sequence[str] | None = None) -> int:
    for stream in sys.stdout, sys.stderr:
        # Windows would write a pipe or a file in its code page, and scenarios are read as UTF-8.
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(encoding="utf-8", errors="backslashreplace")
    args = _parser().parse_args(argv)
    try:
        with warnings.catch_warnings():
            warnings.showwarning = lambda message, *_: _say(f"warning: {message}")
            status = args.action(args)
        if _all_ours(args):
            skip_last_collections()
        return status
    except (ValueError, OSError, ImportError, MemoryError, RuntimeError) as error:
        shortage = out_of_memory(f"{type(error).__name__}: {error}")
        if isinstance(error, RuntimeError) and not shortage:
            raise
        _say(shortage or str(error) or type(error).__name__)
        return BAD_INPUT
    except KeyboardInterrupt:
        _say(f"interrupted{'; the same command resumes' * (args.action is _play)}")
        return INTERRUPTED


def _all_ours(args: argparse.Namespace) -> bool:
    """Whether this process is the `gamekit` program, and has run no code of a user's."""
    built_in = "scenario" not in args or (args.scenario in FILES and not args.set)
    return built_in and Path(sys.argv[0]).stem == "gamekit"


def _say(message: str) -> None:
    print(f"gamekit: {message}", file=sys.stderr)


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="gamekit",
        description="Game dynamics with pluggable players and certified verdicts.",
        epilog="Start with: gamekit run paper-synthetic",
    )
    parser.add_argument("--version", action="store_true", help="show the version and exit")
    parser.set_defaults(action=lambda args: _about(parser, args))
    commands = parser.add_subparsers(dest="command", metavar="COMMAND")

    def command(name: str, about: str, action: Action) -> argparse.ArgumentParser:
        added = commands.add_parser(name, help=about, description=about)
        added.set_defaults(action=action)
        return added

    command("list", "list the built-in scenarios, players, games and dynamics", listing.run)
    _add_scenario(command("show", "print a scenario as a file to start from", _show))
    for name, about in _PLAYING.items():
        play = command(name, about, _play)
        _add_scenario(play)
        play.add_argument(
            "--out", type=Path, metavar="DIR", help="where to write (default: runs/NAME-HASH)"
        )
        play.add_argument(
            "--data",
            type=Path,
            metavar="DIR",
            help="the folder that holds the scenario's data files",
        )
        play.add_argument("--device", help="auto, cpu or cuda (default: the scenario's, or auto)")
        engine = play.add_mutually_exclusive_group()
        engine.add_argument("--jobs", type=int, default=1, metavar="N", help="processes to use")
        engine.add_argument("--cluster", metavar="ADDRESS", help="a Dask scheduler to use")
    solve.add_arguments(command("solve", "find the exact equilibrium of a data file", solve.run))
    predict.add_arguments(command("predict", "apply a saved model to a data file", predict.run))
    return parser


def _add_scenario(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "scenario", metavar="SCENARIO", help="a built-in name, a TOML file, or file.py:NAME"
    )
    parser.add_argument(
        "--set",
        action="append",
        default=[],
        type=_change,
        metavar="KEY=VALUE",
        help="override a value, such as game.eps=8/255; may be repeated",
    )


def _change(text: str) -> tuple[str, object]:
    """The value is TOML if it can be, else a fraction, else text."""
    key, equals, value = (piece.strip() for piece in text.partition("="))
    if not (key and equals):
        raise argparse.ArgumentTypeError(f"expected KEY=VALUE, not {text!r}")
    try:
        return key, tomllib.loads(f"value = {value}")["value"]
    except (ValueError, RecursionError) as cause:
        if value.startswith(("[", "{")):
            raise argparse.ArgumentTypeError(f"{key} is not TOML (text needs quotes)") from cause
    try:
        return key, float(Fraction(value) if "/" in value else value)
    except (ValueError, ArithmeticError):
        return key, value


def _about(parser: argparse.ArgumentParser, args: argparse.Namespace) -> int:
    """With no command there is only the version to give, or help."""
    from importlib.metadata import version

    print(f"gamekit {version('gamekit-dynamics')}" if args.version else parser.format_help())
    return 0 if args.version else BAD_INPUT


def _read(args: argparse.Namespace) -> Scenario | Experiment:
    if args.scenario in EXPERIMENTS and args.command != "tournament":
        preload("scenarios.papers.experiment")
        from scenarios.papers.experiment import Experiment

        return Experiment.read(args.scenario, dict(args.set))
    from scenarios.spec.scenario import Scenario

    return Scenario.read(args.scenario).override(dict(args.set))


def _show(args: argparse.Namespace) -> int:
    as_written = args.scenario in FILES and not args.set
    text = FILES[args.scenario].read_text(encoding="utf-8") if as_written else _read(args).to_toml()
    print(text, end="")
    return 0


def _play(args: argparse.Namespace) -> int:
    from scenarios.spec.scenario import Scenario

    read = _read(args)
    if isinstance(read, Scenario):
        scenario, analysis = read, None
    else:
        scenario, analysis = read.scenario(args.jobs == 1 and not args.cluster), read.findings
    if args.command == "tournament":
        scenario = scenario.override({"tournament": True})
    linear = "eps" in scenario.game and scenario.game.get("name", "LinearGame") == "LinearGame"
    with compiling_ahead() if linear else nullcontext():
        return _compare(scenario, analysis, args)


def _compare(scenario: Scenario, analysis: Analysis | None, args: argparse.Namespace) -> int:
    preload("scenarios.comparing")
    from scenarios.comparing import FailedRuns, compare

    where = {name: getattr(args, name) for name in ("jobs", "cluster", "data", "device")}
    with warnings.catch_warnings(action="ignore", category=FailedRuns):
        sweep = compare(scenario, out=args.out or ..., analysis=analysis, **where)
    if "file" in scenario.data:
        print(next(iter(sweep.plan.data.values())), end="\n\n")
    print(sweep.findings if analysis else sweep)
    if scenario.tournament and sweep.finished:
        print(f"\n{sweep.tournament}")
    print(f"\nWrote {sweep.folder / 'report.html'}, with CSV files and figures beside it.")
    if sweep.failures:
        failed = f"{len(sweep.failures)} of {len(sweep.plan.runs)} runs failed"
        _say(f"{failed}; tracebacks are in {sweep.folder / 'runs'}")
        if shortage := next(filter(None, map(out_of_memory, sweep.failures.values())), None):
            _say(shortage)
    return FAILED_RUNS if sweep.failures else 0
