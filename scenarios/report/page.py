"""Writes findings to a folder: tables, figures, and one page that holds them all."""

from __future__ import annotations

import base64
from pathlib import Path

import jinja2

from gamekit import plots
from gamekit.storage import atomic, versions
from scenarios.report import tables
from scenarios.report.findings import Findings
from scenarios.report.spreadsheet import csv_text
from scenarios.run.folder import slug, write

#: A longer table is cut short on the page.
MAX_ROWS = 200

_PAGES = jinja2.Environment(loader=jinja2.PackageLoader("scenarios.report", ""), autoescape=True)


def publish(
    findings: Findings,
    folder: Path,
    *,
    name: str,
    about: str,
    remarks: list[str],
    facts: dict[str, str],
) -> None:
    """`facts` are the exact configuration and whatever else a reader needs to repeat the work."""
    shown, images = [], []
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
    facts = facts | {"Versions": "\n".join(f"{key} {value}" for key, value in versions().items())}
    page = _PAGES.get_template("page.html.jinja").render(
        name=name, about=about, remarks=remarks, tables=shown, images=images, facts=facts
    )
    write(folder / "report.html", page)
