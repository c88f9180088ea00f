"""Writes findings to a folder: tables, figures, and one page that holds them all."""

import base64
from collections.abc import Callable, Iterable
from pathlib import Path

import jinja2
from attrs import Factory, frozen
from matplotlib.figure import Figure
from pandas import DataFrame

from gamekit import plots
from gamekit.storage import atomic, versions
from scenarios.report import tables
from scenarios.report.spreadsheet import csv_text
from scenarios.run.folder import slug, write

#: A longer table is cut short on the page.
MAX_ROWS = 200

_PAGES = jinja2.Environment(loader=jinja2.PackageLoader(__package__, ""), autoescape=True)


@frozen(eq=False)
class Findings:
    """What an analysis makes of the runs. Each table, figure and animation is written by name."""

    #: Sentences that go with the first table.
    remarks: list[str]
    tables: dict[str, DataFrame]
    figures: dict[str, Figure]
    #: GIF files.
    animations: dict[str, bytes] = Factory(dict)
    #: Tables too long for the page, or for memory: each is a function that gives it in pieces.
    appendices: dict[str, Callable[[], Iterable[DataFrame]]] = Factory(dict)
    #: The exact configuration, and whatever else a reader needs to repeat the work.
    facts: dict[str, str] = Factory(dict)

    def __str__(self) -> str:
        return tables.as_text(next(iter(self.tables.values())), self.remarks)


def publish(findings: Findings, folder: Path, name: str, about: str) -> None:
    shown, images = [], []
    for title, pieces in findings.appendices.items():
        with atomic(folder / f"{slug(title)}.csv") as file:
            file.writelines(csv_text(rows, not i).encode() for i, rows in enumerate(pieces()))
    for title, table in findings.tables.items():
        write(folder / f"{slug(title)}.csv", csv_text(table))
        shown.append((title, slug(title), tables.brief(table.head(MAX_ROWS)), len(table)))
    for title, figure in findings.figures.items():
        write(folder / f"{slug(title)}.png", png := plots.png(figure))
        figure.set_layout_engine("none")  # The layout is done, and is slow to do again.
        with atomic(folder / f"{slug(title)}.pdf") as file:
            figure.savefig(file, format="pdf")
        images.append((title, "png", base64.b64encode(png).decode()))
    for title, gif in findings.animations.items():
        write(folder / f"{slug(title)}.gif", gif)
        images.append((f"{title}, round by round", "gif", base64.b64encode(gif).decode()))
    facts = findings.facts | {"Versions": "\n".join(map(" ".join, versions().items()))}
    page = _PAGES.get_template("page.html.jinja").render(
        name=name, about=about, remarks=findings.remarks, tables=shown, images=images, facts=facts
    )
    write(folder / "report.html", page)
