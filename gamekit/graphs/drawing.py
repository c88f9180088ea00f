"""Draws a response graph."""

from __future__ import annotations

from typing import TYPE_CHECKING

import networkx as nx
import numpy as np

from gamekit.base.sides import UNNAMED
from gamekit.graphs.responses import Node, sinks

if TYPE_CHECKING:
    from matplotlib.axes import Axes

#: The fill and the outline of each side's moves.
STYLES = {"adversary": ("#f9d9c4", "square"), "defender": ("#cfe4f5", "round")}
MAX_NODES = 200


def draw(graph: nx.DiGraph, ax: Axes | None = None) -> Axes:
    """Draw the moves on a ring, with the sink components in bold. Returns the axes."""
    from matplotlib.figure import Figure
    from matplotlib.patches import Patch

    from gamekit.plots.fonts import add_fonts, drawable
    from gamekit.plots.style import text

    if len(graph) > MAX_NODES:
        raise ValueError(
            f"the graph has {len(graph)} moves, and at most {MAX_NODES} can be drawn: "
            "draw a part, such as graph.subgraph(sinks(graph)[0])"
        )
    ax = ax or Figure(figsize=(6, 5), layout="constrained").subplots()
    ends = sinks(graph)
    inside, places = set().union(*ends), _ring(graph, ends)
    boxes = {}
    for node, (x, y) in places.items():
        fill, shape = STYLES[node[0]]
        edge = "0.1" if node in inside else "0.7"
        box = {"boxstyle": f"{shape},pad=0.4", "facecolor": fill, "edgecolor": edge}
        size = 10 if len(graph) <= 16 else 7
        boxes[node] = ax.text(
            x,
            y,
            drawable(str(node[1])),
            ha="center",
            va="center",
            size=size,
            bbox=box,
            parse_math=False,
        ).get_bbox_patch()
    for tail, head in graph.edges:
        arrow = {
            "arrowstyle": "-|>",
            "color": "0.1" if tail in inside else "0.65",
            "linewidth": 2 if tail in inside else 1,
            "connectionstyle": "arc3,rad=-0.15",
            "patchA": boxes[tail],
            "patchB": boxes[head],
        }
        ax.annotate("", places[head], places[tail], arrowprops=arrow, size=14)
    sides = zip(graph.graph.get("side_names", UNNAMED), STYLES.values(), strict=True)
    key = [Patch(facecolor=fill, edgecolor="0.4", label=text(side)) for side, (fill, _) in sides]
    ax.legend(handles=key, loc="lower center", ncols=2, frameon=False, borderaxespad=0)
    kinds = dict.fromkeys(_describe(graph.subgraph(sink)) for sink in ends)
    ax.set_title(f"Best responses end in {' or '.join(kinds)}", wrap=True)
    ax.set(xlim=(-1.35, 1.35), ylim=(-1.35, 1.2))
    ax.set_axis_off()
    add_fonts(ax)
    return ax


def _ring(graph: nx.DiGraph, ends: list[set[Node]]) -> dict[Node, tuple[float, float]]:
    """Clockwise: each sink in the order of play, after the moves that lead to it."""
    order: dict[Node, None] = {}
    for sink in ends:
        entry = min(sink)
        outside = graph.subgraph(set(graph) - sink - set(order) | {entry})
        order |= dict.fromkeys(nx.dfs_postorder_nodes(outside.reverse(copy=False), entry))
        order |= dict.fromkeys(nx.dfs_preorder_nodes(graph, entry))
    order |= dict.fromkeys(graph)
    angles = np.linspace(0, 2 * np.pi, len(order), endpoint=False)
    return dict(zip(order, zip(np.sin(angles), np.cos(angles), strict=True), strict=True))


def _describe(sink: nx.DiGraph) -> str:
    if len(sink) == 2:
        return "a pure equilibrium"
    if sink.number_of_edges() == len(sink):
        return f"a cycle of {len(sink) // 2} rounds"
    return f"a set of {len(sink)} moves"
