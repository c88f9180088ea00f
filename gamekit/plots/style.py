"""What all figures share."""

from __future__ import annotations

import io
import textwrap
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.backend_bases import RendererBase
from matplotlib.figure import Figure

from gamekit.plots.fonts import add_fonts, drawable

#: After Okabe and Ito: colours that stay apart under colour blindness.
COLOURS = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#000000", "#999999")
DASHES = ("-", "--", "-.", ":")


class Sheet(Figure):
    """A figure that a notebook shows although pyplot does not know of it."""

    def draw(self, renderer: RendererBase) -> None:
        add_fonts(self)
        super().draw(renderer)

    def _repr_png_(self) -> bytes:
        return png(self, dpi=100)


def panels(
    rows: int = 1, columns: int = 1, size: tuple[float, float] = (4.2, 3.0), **shared: Any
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


def label(ax: Axes, x: str, y: str) -> None:
    ax.set(xlabel=text(x.replace("_", " ")), ylabel=text(y.replace("_", " ")))
    ax.spines[["top", "right"]].set_visible(False)
