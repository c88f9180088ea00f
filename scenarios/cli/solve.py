"""`gamekit solve FILE`: its options, and what it does with them."""

from __future__ import annotations

import argparse
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from scenarios.cli.loading import preload

if TYPE_CHECKING:
    from games.datasets import Dataset

#: The options that go to `read_dataset` as they are.
READING = (
    *("label", "drop", "keep", "weight", "classes", "test", "split", "seed", "standardize"),
    *("header", "separator", "decimal", "encoding"),
)


def number(text: str) -> float:
    """A number, or a fraction such as 8/255."""
    top, slash, bottom = text.partition("/")
    try:
        return float(top) / float(bottom) if slash else float(top)
    except ZeroDivisionError as cause:
        raise ValueError(text) from cause


def budget(text: str) -> tuple[str, float]:
    name, _, size = text.rpartition("=")
    if not name:
        raise argparse.ArgumentTypeError(f"{text!r} is not of the form FEATURE=E")
    return name.strip(), number(size)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("file", type=Path, help="a CSV, TSV, LIBSVM, .npz or Parquet file")

    add = parser.add_argument_group("the game").add_argument
    add("--eps", type=number, required=True, metavar="E", help="the budget: 0.1, 8/255")
    add("--lam", type=number, default=0.01, metavar="L", help="the penalty λ (default 0.01)")
    add("--norm", choices=("inf", "2", "1"), default="inf", help="the ball (default inf)")
    add("--loss", choices=("hinge", "logistic"), default="hinge", help="(default hinge)")
    add("--no-intercept", dest="intercept", action="store_false", help="fit no intercept")
    add("--bounds", type=number, nargs=2, metavar=("LOW", "HIGH"), help="the features' range")
    add(
        "--budget",
        type=budget,
        action="append",
        default=[],
        metavar="FEATURE=E",
        help="one feature's own budget, where 0 fixes it; may be repeated",
    )
    add("--tolerance", type=number, default=1e-7, help="the relative gap to reach (default 1e-7)")
    add("--device", default="auto", help="auto, cpu or cuda")

    add = parser.add_argument_group(
        "the data", "A COLUMN is a name, or a number from 1."
    ).add_argument
    columns = partial(add, action="append", default=[], metavar="COLUMN")
    add("--label", metavar="COLUMN", help="the labels (default: the only likely column)")
    columns("--drop", help="leave a column out; may be repeated")
    columns("--keep", help="train on a column that looks like an ID")
    add("--weight", metavar="COLUMN", help="the sample weights")
    add("--classes", nargs=2, metavar=("A", "B"), help="two classes out of many")
    add("--test", type=Path, metavar="FILE", help="a file of test rows")
    add("--split", type=number, metavar="SHARE", help="hold out this share of rows for testing")
    add("--seed", type=int, default=0, help="the seed of the split (default 0)")
    add("--standardize", "--standardise", action="store_true", help="E is in standard deviations")
    add("--header", action=argparse.BooleanOptionalAction, help="whether there is a header")
    add("--separator", metavar="CHARACTER", help="what stands between cells")
    add("--decimal", metavar="MARK", help="the decimal mark, a point or a comma")
    add("--encoding", default="utf-8", help="(default utf-8)")

    add = parser.add_argument_group("the output").add_argument
    add("--out", type=Path, metavar="DIR", help="write the model, features, radii and path here")
    add("--path", action="store_true", help="also solve for a range of budgets")
    add("--path-points", type=int, metavar="N", help="how many budgets (default 20)")
    add("--path-max", type=number, metavar="E", help="the largest (default: where w becomes 0)")
    add("--json", action="store_true", help="print only JSON")


def run(args: argparse.Namespace) -> int:
    """The exit status is 1 if the solver stopped short of its tolerance."""
    preload("scenarios.report.solution")
    from gamekit.storage import fingerprint
    from games.analysis import eps_path
    from games.files import read_dataset
    from scenarios.report.solution import SolveReport
    from scenarios.run.folder import Work, write

    reading = {option: getattr(args, option) for option in READING}
    data = read_dataset(args.file, dense=args.bounds is not None, **reading)
    rules = {
        option: getattr(args, option) for option in ("lam", "norm", "loss", "intercept", "bounds")
    }
    if args.bounds is not None:
        _require_within(data, *args.bounds)
    game = data.game(_budgets(data, args.eps, args.budget), device=args.device, **rules)
    settings = {"eps": args.eps, **rules, "budgets": dict(args.budget)}
    path = None
    if args.path or args.path_points is not None or args.path_max is not None:
        points = 20 if args.path_points is None else args.path_points
        path = eps_path(game, points=points, largest=args.path_max, tolerance=args.tolerance)
    found = game.solve(tolerance=args.tolerance)
    plain = game.replace(eps=0).solve(tolerance=args.tolerance, start=found)
    report = SolveReport(data, game, settings, found, plain.defender, path)

    footer = "Add --out DIR to save the model, the attack and each row's radius."
    if args.out is not None:
        files = report.files()
        rows = data.X, data.y, data.test, data.sample_weight, data.scaling
        with Work(fingerprint([rows, settings, str(data.feature_names)])).claim(args.out):
            for name, content in files.items():
                write(args.out / name, content)
        footer = f"Wrote {', '.join(files)} to {args.out}"
    if args.json:
        print(report.to_json())
    else:
        print(report.text(), footer, sep="\n\n")
    return 0 if found.converged else 1


def _require_within(data: Dataset, low: float, high: float) -> None:
    """The game checks this too, but cannot speak of the file's rows, names and units."""
    import torch

    from games.arguments import inputs
    from games.budget import with_rounding

    centre, spread = data.scaling or (0, 1)
    start, end = (
        torch.tensor((bound - centre) / spread, dtype=torch.float64, device="cpu")
        for bound in (low, high)
    )
    sets = [("row", data.X, data.row_numbers)]
    sets += [("test row", data.test[0], data.test_row_numbers)] if data.test else []
    for name, X, numbers in sets:
        least, most = with_rounding((start, end), inputs.roundoff(X))
        outside = (least.numpy() > X) | (most.numpy() < X)
        if low <= high and outside.any():
            i, j = divmod(int(outside.argmax()), X.shape[1])
            raise ValueError(
                f"{data.name}: {name} {numbers[i]} has {(X[i] * spread + centre)[j]:.6g} for "
                f"{(data.feature_names or ())[j]!r}, outside the bounds [{low:g}, {high:g}]"
            )


def _budgets(data: Dataset, eps: float, own: list[tuple[str, float]]) -> float | list[float]:
    from gamekit.base import validate
    from scenarios.spec.errors import require_known

    validate.non_negative("eps", eps)
    if not own:
        return eps
    names, sizes = data.feature_names or (), dict(own)
    if unknown := set(sizes) - set(names):
        require_known("feature", sorted(unknown), names[:100])
    return [sizes.get(name, eps) for name in names]
