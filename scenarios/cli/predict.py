"""`gamekit predict MODEL FILE`: a saved model's answer and certified radius for each row."""

import argparse
from pathlib import Path

from scenarios.cli import layout
from scenarios.cli.loading import preload


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("model", type=Path, help="a model.json, or the folder that holds it")
    parser.add_argument("file", type=Path, help=layout.FORMATS)
    parser.add_argument("--out", type=Path, metavar="FILE", help="write the CSV here, not print it")
    layout.add_arguments(parser)


def run(args: argparse.Namespace) -> int:
    preload("games.analysis.model")
    import numpy as np
    import pandas as pd

    from games.analysis.model import RobustModel, saved_file
    from scenarios.report.spreadsheet import csv_text
    from scenarios.run.folder import write

    model = RobustModel.load(saved := saved_file(args.model))
    X = model.features(args.file, **{name: getattr(args, name) for name in layout.OPTIONS})
    if args.out and args.out.exists() and any(map(args.out.samefile, (saved, args.file))):
        raise ValueError(f"--out would overwrite {args.out}, which this command reads")
    rule = model.classifier
    labels = rule.labels(scores := rule.scores(X))
    radii = rule.radii(X, model.unit, labels, scores)
    columns = {"row": np.arange(len(radii)) + 1, "predicted": labels, "radius": radii}
    columns["robust"] = radii > model.eps
    if model.loss == "logistic":
        names = (f"probability {label}" for label in model.classes)
        columns |= dict(zip(names, rule.probabilities(scores).T, strict=True))
    text = csv_text(pd.DataFrame(columns))
    if args.out is None:
        print(text, end="")
    else:
        write(args.out, text)
    return 0
