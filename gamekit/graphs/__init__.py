"""Best-response graphs in networkx: who answers what, and where that leads."""

from gamekit.graphs.drawing import draw
from gamekit.graphs.responses import cycles, response_graph, sinks

__all__ = ["cycles", "draw", "response_graph", "sinks"]
