"""Runs benchmark suites, prints their tables, and writes results.md, .csv and .png."""

from __future__ import annotations

import argparse
import importlib
import itertools
import platform
from collections.abc import Iterable, Iterator
from pathlib import Path

import attrs
import pandas as pd
import torch
from matplotlib.figure import Figure

from benchmarks import data
from benchmarks.harness import Case, Comparison

SUITES = [
    *("linear", "shapes", "classes", "threats", "scaling", "memory"),
    *("matrix", "equilibria", "differentiable", "batches"),
    *("neural", "training", "audit", "sweeps", "commands", "cuda"),
]


def tables(cases: Iterable[Case]) -> Iterator[str]:
    """The lines of a Markdown table for each stretch of cases of one kind."""
    for kind, group in itertools.groupby(cases, type):
        yield ""
        heading = kind.COLUMNS, ["---"] * len(kind.COLUMNS)
        for cells in itertools.chain(heading, (case.cells() for case in group)):
            yield f"| {' | '.join(cells)} |"


def chart(cases: list[Comparison]) -> Figure:
    figure = Figure(figsize=(10, 1 + 0.26 * len(cases)), layout="constrained")
    axes, places = figure.add_subplot(), range(len(cases))
    colours = ["tab:blue" if case.ratio >= 1 else "tab:red" for case in cases]
    bars = axes.barh(places, [case.ratio - 1 for case in cases], left=1, color=colours)
    axes.bar_label(bars, ["" if case.finished else " and more" for case in cases], fontsize=8)
    axes.set_yticks(places, [f"{c.work} · {c.peer}".replace("`", "") for c in cases], fontsize=8)
    axes.set(xscale="log", xlabel="peer ÷ gamekit", ylim=(len(cases) - 0.5, -0.5))
    axes.axvline(1, color="black", linewidth=0.8)
    return figure


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    parser.add_argument("suites", nargs="*", help=f"any of {', '.join(SUITES)}; all by default")
    parser.add_argument("--data", type=Path, help="a folder of MNIST's idx files")
    parser.add_argument("--out", type=Path, default=Path("runs/benchmarks"))
    args = parser.parse_args()
    if unknown := set(args.suites) - set(SUITES):
        parser.error(f"no such suite: {', '.join(sorted(unknown))}")
    data.mnist_folder = args.data
    card = f", {torch.cuda.get_device_name()}" if torch.cuda.is_available() else ""
    lines: list[str] = []
    cases: list[Case] = []

    def say(line: str) -> None:
        print(line, flush=True)
        lines.append(line)

    say(f"{platform.machine()}, {torch.get_num_threads()} threads{card}, torch {torch.__version__}")
    args.out.mkdir(parents=True, exist_ok=True)
    for suite in args.suites or SUITES:
        say(f"\n## {suite}")
        # Each row is printed as soon as it is measured, and kept for the files.
        shown, kept = itertools.tee(importlib.import_module(f"benchmarks.{suite}").cases())
        for line in tables(shown):
            say(line)
        cases += kept
    (args.out / "results.md").write_text("\n".join(lines) + "\n", encoding="utf-8")
    pd.DataFrame(map(attrs.asdict, cases)).to_csv(args.out / "results.csv", index=False)
    if comparisons := [case for case in cases if isinstance(case, Comparison)]:
        chart(comparisons).savefig(args.out / "results.png", dpi=110)


if __name__ == "__main__":
    main()
