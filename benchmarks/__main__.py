"""Runs benchmark suites, prints their tables, and writes results.md, .csv and .png."""

from __future__ import annotations

import argparse
import importlib
import platform
from pathlib import Path

import attrs
import pandas as pd
import torch
from matplotlib.figure import Figure

from benchmarks import data
from benchmarks.harness import Comparison

SUITES = ["linear", "shapes", "threats", "scaling", "memory", "matrix", "neural", "sweeps", "cuda"]
HEADER = "| Work | Beside | gamekit | Peer | Ratio | Target | Note |\n" + "| --- " * 7 + "|"


def amount(value: float, unit: str) -> str:
    if unit == "s" and value < 1:
        value, unit = (value * 1e3, "ms") if value >= 1e-3 else (value * 1e6, "µs")
    return f"{float(f'{value:.3g}'):g} {unit}"


def row(case: Comparison) -> str:
    missed = case.target is not None and case.ratio < case.target
    target = "" if case.target is None else f"{case.target:g}x" + ", **missed**" * missed
    times = amount(case.ours, case.unit), amount(case.theirs, case.unit)
    ratio = f"{float(f'{case.ratio:.3g}'):g}x"
    return "| " + " | ".join([case.work, case.peer, *times, ratio, target, case.note]) + " |"


def chart(cases: list[Comparison]) -> Figure:
    figure = Figure(figsize=(10, 1 + 0.26 * len(cases)), layout="constrained")
    axes, places = figure.add_subplot(), range(len(cases))
    colours = ["tab:blue" if case.ratio >= (case.target or 1) else "tab:red" for case in cases]
    axes.barh(places, [case.ratio - 1 for case in cases], left=1, color=colours)
    axes.plot([case.target or float("nan") for case in cases], places, "k|", ms=12, label="target")
    axes.set_yticks(places, [f"{c.work} · {c.peer}".replace("`", "") for c in cases], fontsize=8)
    axes.set(xscale="log", xlabel="peer ÷ gamekit", ylim=(len(cases) - 0.5, -0.5))
    axes.axvline(1, color="black", linewidth=0.8)
    axes.legend()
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
    cases: list[Comparison] = []

    def say(line: str) -> None:
        print(line, flush=True)
        lines.append(line)

    say(f"{platform.machine()}, {torch.get_num_threads()} threads{card}, torch {torch.__version__}")
    args.out.mkdir(parents=True, exist_ok=True)
    for suite in args.suites or SUITES:
        say(f"\n## {suite}\n\n{HEADER}")
        for case in importlib.import_module(f"benchmarks.{suite}").cases():
            say(row(case))
            cases.append(case)
    (args.out / "results.md").write_text("\n".join(lines) + "\n", encoding="utf-8")
    table = pd.DataFrame([{**attrs.asdict(case), "ratio": case.ratio} for case in cases])
    table.to_csv(args.out / "results.csv", index=False)
    if cases:
        chart(cases).savefig(args.out / "results.png", dpi=110)


if __name__ == "__main__":
    main()
