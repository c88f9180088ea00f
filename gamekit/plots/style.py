"""What all figures share."""

from __future__ import annotations

import io
import textwrap
from collections.abc import Sequence
from typing import Literal, TypedDict

import numpy as np
from matplotlib.axes import Axes
from matplotlib.backend_bases import RendererBase
from matplotlib.figure import Figure
from matplotlib.transforms import ScaledTranslation
from typing_extensions import Unpack

from gamekit.base.sides import UNNAMED, SideNames
from gamekit.plots.fonts import add_fonts, drawable

#: After Okabe and Ito: colours that stay apart under colour blindness.
COLOURS = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#000000", "#999999")
DASHES = ("-", "--", "-.", ":")
#: The letters of small print that fit under a panel, and those that a legend's key takes up.
LINE, KEY = 58, 5


class Layout(TypedDict, total=False):
    """The keywords of `Figure.subplots`."""

    sharex: bool | Literal["none", "all", "row", "col"]
    sharey: bool | Literal["none", "all", "row", "col"]
    width_ratios: Sequence[float]
    height_ratios: Sequence[float]
    subplot_kw: dict[str, object]
    gridspec_kw: dict[str, object]


class Sheet(Figure):
    """A figure that a notebook shows although pyplot does not know of it."""

    def draw(self, renderer: RendererBase) -> None:
        add_fonts(self)
        super().draw(renderer)

    def _repr_png_(self) -> bytes:
        return png(self, dpi=100)


def panels(
    rows: int = 1,
    columns: int = 1,
    size: tuple[float, float] = (4.2, 3.0),
    **shared: Unpack[Layout],
) -> tuple[Figure, np.ndarray]:
    """A figure, and its (rows, columns) Axes of `size` inches each."""
    figure = Sheet(figsize=(size[0] * columns, size[1] * rows), layout="constrained")
    return figure, figure.subplots(rows, columns, squeeze=False, **shared)


def png(figure: Figure, dpi: int = 130) -> bytes:
    buffer = io.BytesIO()
    figure.savefig(buffer, format="png", dpi=dpi)
    return buffer.getvalue()


def text(name: object, width: int = 48) -> str:
    """A name as matplotlib must be given it to show it as it is, on up to three lines."""
    shown = "".join(letter if letter.isprintable() else " " for letter in str(name))
    shown = textwrap.fill(shown, width, max_lines=3, placeholder="…")
    shown = drawable(shown).replace("$", r"\$")
    # A legend leaves out labels that start with an underscore.
    return f" {shown}" if shown.startswith("_") else shown


def label(ax: Axes, x: str, y: str, side_names: SideNames = UNNAMED) -> None:
    ax.set(xlabel=text(side_names.heading(x)), ylabel=text(side_names.heading(y)))
    ax.spines[["top", "right"]].set_visible(False)


def legend_below(ax: Axes, title: str | None = None) -> None:
    """A legend under the Axes and its label, where it covers no data."""
    if not (widths := [len(name) + KEY for name in ax.get_legend_handles_labels()[1]]):
        return
    fitting = (
        count
        for count in (3, 2)
        if sum(column.max(initial=0) for column in np.array_split(widths, count)) <= LINE
    )
    # In inches: room for ticks and a label or, under a simplex, for names of several lines.
    extra = max(label.get_text().count("\n") for label in (ax.xaxis.label, *ax.texts))
    drop = 0.45 * ax.axison + 0.17 * extra
    ax.legend(
        loc="upper center",
        bbox_to_anchor=(0.5, 0),
        bbox_transform=ax.transAxes + ScaledTranslation(0, -drop, ax.figure.dpi_scale_trans),
        ncols=next(fitting, 1),
        frameon=False,
        fontsize="small",
        columnspacing=1.2,
        title=title,
        title_fontsize="small",
    )
