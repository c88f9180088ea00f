"""Writes findings to a folder: tables, figures, and one page that holds them all."""

import base64
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Generic, TypeVar

import jinja2
from attrs import Factory, frozen
from matplotlib import rc_context
from matplotlib.figure import Figure
from pandas import DataFrame

from gamekit import plots
from gamekit.base.sides import UNNAMED, SideNames
from gamekit.storage import atomic, versions
from scenarios.report import glossary, tables
from scenarios.report.spreadsheet import csv_pieces, csv_text
from scenarios.run.folder import slug, write

#: A longer table is cut short on the page.
MAX_ROWS = 200
#: A longer table scrolls in a box and, unless it is the first, comes after the figures.
SHORT_ROWS = 20
#: Pixels of the page for each inch of a figure, at which its text is as large as a table's.
PIXELS = 100

T = TypeVar("T")

_PAGES = jinja2.Environment(loader=jinja2.PackageLoader(__package__, ""), autoescape=True)


@frozen(eq=False)
class Captioned(Generic[T]):
    content: T
    #: What is drawn, and how to read it.
    caption: str


@frozen(eq=False)
class Findings:
    """What an analysis makes of the runs. Each table, figure and animation is written by name."""

    #: The sentences that open the report.
    summary: list[str]
    tables: dict[str, DataFrame]
    figures: dict[str, Captioned[Figure]]
    #: What the columns mean that the glossary lacks, or that mean something else here.
    meanings: dict[str, str] = Factory(dict)
    #: Sentences that go with the first table.
    remarks: list[str] = Factory(list)
    #: GIF files.
    animations: dict[str, Captioned[bytes]] = Factory(dict)
    #: Tables too long for the page, or for memory: each is a function that gives it in pieces.
    appendices: dict[str, Callable[[], Iterable[DataFrame]]] = Factory(dict)
    #: The exact configuration, and whatever else a reader needs to repeat the work.
    facts: dict[str, str] = Factory(dict)
    #: What the page calls the two sides.
    side_names: SideNames = UNNAMED

    def __str__(self) -> str:
        first = next(iter(self.tables.values()))
        return tables.as_text(first, self.summary + self.remarks, side_names=self.side_names)


def publish(findings: Findings, folder: Path, name: str, about: str) -> None:
    shown, images = [], []
    for title, pieces in findings.appendices.items():
        with atomic(folder / f"{slug(title)}.csv") as file:
            file.writelines(csv_pieces(pieces()))
    for title, table in findings.tables.items():
        write(folder / f"{slug(title)}.csv", csv_text(table))
        cells = tables.brief(table.head(MAX_ROWS))
        terms = glossary.explain(cells.columns, findings.meanings)
        shown.append((title, slug(title), cells, len(table), terms))
    for title, drawn in findings.figures.items():
        figure = drawn.content
        write(folder / f"{slug(title)}.png", png := plots.png(figure))
        # The layout is done. With any engine, even "none", saving would draw the figure twice.
        with rc_context({"figure.autolayout": False, "figure.constrained_layout.use": False}):
            figure.set_layout_engine(None)
        with atomic(folder / f"{slug(title)}.pdf") as file:
            figure.savefig(file, format="pdf")
        width = round(PIXELS * figure.get_figwidth())
        images.append((title, "png", base64.b64encode(png).decode(), width, drawn.caption))
    for title, gif in findings.animations.items():
        write(folder / f"{slug(title)}.gif", gif.content)
        data = base64.b64encode(gif.content).decode()
        images.append((f"{title}, round by round", "gif", data, 0, gif.caption))
    facts = findings.facts | {"Versions": "\n".join(map(" ".join, versions().items()))}
    page = _PAGES.get_template("page.html.jinja").render(
        name=name,
        about=about,
        findings=findings,
        named=lambda column: findings.side_names.heading(str(column)),
        tables=shown,
        short=SHORT_ROWS,
        images=images,
        facts=facts,
    )
    write(folder / "report.html", page)
