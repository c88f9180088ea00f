"""`gamekit solve FILE`: its options, and what it does with them."""

from __future__ import annotations

import argparse
from functools import partial
from itertools import compress
from pathlib import Path
from typing import TYPE_CHECKING

from scenarios.cli import layout
from scenarios.cli.loading import preload

if TYPE_CHECKING:
    from games.budget import Budget
    from games.datasets import Dataset
    from games.files.table import Label

#: The options that go to `read_dataset` as they are.
READING = (
    *("label", "drop", "keep", "weight", "classes", "test", "split", "seed", "standardize"),
    *("categorical", "missing", *layout.OPTIONS),
)


def number(text: str) -> float:
    """A number, or a fraction such as 8/255."""
    top, slash, bottom = text.partition("/")
    try:
        return float(top) / float(bottom) if slash else float(top)
    except ZeroDivisionError as cause:
        raise ValueError(text) from cause


def sized(text: str) -> tuple[str, float]:
    """NAME=E, or E alone with an empty name."""
    name, _, size = text.rpartition("=")
    return name.strip(), number(size)


def budget(text: str) -> tuple[str, float]:
    if not text.rpartition("=")[0]:
        raise argparse.ArgumentTypeError(f"{text!r} is not of the form NAME=NUMBER")
    return sized(text)


def class_weight(text: str) -> tuple[str, float]:
    return ("", 1.0) if text == "balanced" else budget(text)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("file", type=Path, nargs="?", help=layout.FORMATS)

    add = parser.add_argument_group("the game").add_argument
    add("--eps", type=number, metavar="E", help="the budget: 0.1, 8/255")
    add("--lam", type=number, default=0.01, metavar="L", help="the penalty λ (default 0.01)")
    add("--norm", choices=("inf", "2", "1"), default="inf", help="the ball (default inf)")
    add("--loss", choices=("hinge", "logistic"), default="hinge", help="(default hinge)")
    add("--no-intercept", dest="intercept", action="store_false", help="fit no intercept")
    add("--bounds", type=number, nargs=2, metavar=("LOW", "HIGH"), help="the features' range")
    repeated = partial(add, action="append", default=[])
    repeated(
        "--budget",
        type=budget,
        metavar="FEATURE=E",
        help="one feature's own budget, where 0 fixes it; may be repeated",
    )
    for side, verb in ("down", "fall"), ("up", "rise"):
        about = f"how far all features, or one, may {verb} (default: --eps); may be repeated"
        repeated(f"--{side}", type=sized, metavar="[FEATURE=]E", help=about)
    repeated("--moves", metavar="CLASS", help="only this class may move; may be repeated")
    repeated(
        "--class-weight",
        type=class_weight,
        metavar="CLASS=W",
        help="a class's weight, or 'balanced' to give all classes the same total",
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
    columns("--categorical", help="give each value of this column an indicator")
    add(
        "--missing",
        choices=("refuse", "drop", "fill"),
        default="refuse",
        help="refuse missing cells (the default), drop their rows, or fill them",
    )
    add("--weight", metavar="COLUMN", help="the sample weights")
    add("--classes", nargs="+", metavar="CLASS", help="the classes to use (default: all)")
    add("--test", type=Path, metavar="FILE", help="a file of test rows")
    add("--split", type=number, metavar="SHARE", help="hold out this share of rows for testing")
    add("--seed", type=int, default=0, help="the seed of the split (default 0)")
    add("--standardize", "--standardise", action="store_true", help="E is in standard deviations")
    layout.add_arguments(parser)

    add = parser.add_argument_group("the output").add_argument
    add("--out", type=Path, metavar="DIR", help="write the model, features, radii and path here")
    add("--path", action="store_true", help="also solve for a range of budgets")
    add("--path-points", type=int, metavar="N", help="how many budgets (default 20)")
    add("--path-max", type=number, metavar="E", help="the largest (default: where w becomes 0)")
    add("--json", action="store_true", help="print only JSON")


def run(args: argparse.Namespace) -> int:
    """The exit status is 1 if the solver stopped short of its tolerance."""
    if args.file is None and args.classes:  # The list of classes has taken the file too.
        args.file = Path(args.classes.pop())
    if args.file is None:
        raise ValueError("solve needs a data file")
    if args.eps is None and not (args.down or args.up):
        raise ValueError("solve needs a budget: give --eps, or --down or --up")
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
    threat, weights = _threat(data, args), _class_weights(data, args.class_weight)
    game = data.game(threat, class_weight=weights, device=args.device, **rules)
    settings = {"eps": args.eps or 0.0, **rules, "budgets": dict(args.budget)}
    shares = weights if isinstance(weights, str) else dict(args.class_weight)
    extras = {
        "down": dict(args.down),
        "up": dict(args.up),
        "moves": threat.classes,
        "class_weight": shares,
    }
    settings |= {name: value for name, value in extras.items() if value}
    path = None
    if args.path or args.path_points is not None or args.path_max is not None:
        points = 20 if args.path_points is None else args.path_points
        path = eps_path(game, points=points, largest=args.path_max, tolerance=args.tolerance)
    found = game.solve(tolerance=args.tolerance)
    plain = game.replace(eps=0).solve(tolerance=args.tolerance, start=found)
    report = SolveReport(data, game, settings, found, plain.defender, path, args.tolerance)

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
    return 0 if report.converged else 1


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
        outside[:, [] if data.fixed is None else data.fixed] = False
        if low <= high and outside.any():
            i, j = divmod(int(outside.argmax()), X.shape[1])
            raise ValueError(
                f"{data.name}: {name} {numbers[i]} has {(X[i] * spread + centre)[j]:.6g} for "
                f"{(data.feature_names or ())[j]!r}, outside the bounds [{low:g}, {high:g}]"
            )


def _threat(data: Dataset, args: argparse.Namespace) -> Budget:
    from gamekit.base import validate
    from games.budget import Budget

    validate.non_negative("eps", args.eps or 0)
    eps = _per_feature(data, args.budget, args.eps or 0.0)
    down, up = (_per_feature(data, side, eps) if side else None for side in (args.down, args.up))
    return Budget(eps, down=down, up=up, classes=[_label(data, x) for x in args.moves] or None)


def _per_feature(
    data: Dataset, given: list[tuple[str, float]], default: float | list[float]
) -> float | list[float]:
    """The size for each feature: its own, or else the one given without a name, or the default."""
    from scenarios.spec.errors import require_known

    names, sizes = data.feature_names or (), dict(given)
    rest = sizes.pop("", default)
    if not sizes:
        return rest
    texts = {*data.coding.levels, *compress(names, data.coding.indicators)} if data.coding else ()
    if named := [name for name in sizes if name in texts and sizes[name]]:
        raise ValueError(f"{named[0]!r} is a text column, which the adversary cannot change")
    require_known("feature", sorted(set(sizes).difference(names, texts)), names[:100])
    others = rest if isinstance(rest, list) else [rest] * len(names)
    return [sizes.get(name, other) for name, other in zip(names, others, strict=True)]


def _class_weights(
    data: Dataset, given: list[tuple[str, float]]
) -> str | dict[Label, float] | None:
    if "" not in dict(given):
        return {_label(data, name): weight for name, weight in given} or None
    if len(given) > 1:
        raise ValueError("--class-weight is either 'balanced' or a weight for some classes")
    return "balanced"


def _label(data: Dataset, text: str) -> Label:
    from games.files.prepare import spelled_label

    return spelled_label(text, data.y)
