"""Draws what the first seed of a few settings played, in the ways that suit the game."""

import tempfile
from collections.abc import Iterator
from functools import partial
from pathlib import Path

from matplotlib.axes import Axes
from matplotlib.figure import Figure

from gamekit import Game, Role, plots
from gamekit.measure.trace import Trace
from gamekit.plots.pairs import pair_path
from games import DifferentiableGame, LinearGame, MatrixGame
from games.datasets import Dataset
from scenarios.report import layout
from scenarios.report.page import Captioned
from scenarios.report.results import Results
from scenarios.spec.builder import Source
from scenarios.spec.settings import title

#: With no more numbers in a move than this, the first of them says something of the whole.
PLANAR = 3

#: What each way of drawing shows.
_CAPTIONS = {
    "pair_path": (
        "The path of both sides' first coordinates, from the ring to the dot. A path that winds "
        "inwards settles, and one that winds outwards diverges. Each panel has its own scale."
    ),
    "simplex": (
        "The path of the {role}'s strategy, from the ring to the dot. Each corner is an action, "
        "and a point nearer to it plays it more often. A path that winds inwards settles, and one "
        "that keeps circling does not."
    ),
    "weights": (
        "The first entries of the {role}'s strategy, one in each row, by round. Red is positive "
        "and blue negative. A steady colour along a row is an entry that has settled, and stripes "
        "are one that swings."
    ),
    "probabilities": (
        "The probability of each of the {role}'s actions, one in each row, by round. Darker is "
        "likelier. A steady colour along a row is an action whose share has settled, and stripes "
        "are one whose share swings."
    ),
    "weight_images": (
        "The model's weights as images, in the first rounds and the last. Red is positive and blue "
        "negative, each image on its own scale. Images that differ from one round to the next "
        "show a model that has not settled. With many classes, they are the weights of the first."
    ),
    "boundary": (
        "The training rows, coloured by class, and the model's last decision boundary. The dashed "
        "line is the boundary one round earlier, so two lines far apart show a model that swings."
    ),
}
_JUDGED = (
    " Each panel is one run. It shows the strategies that are judged: the averages under "
    "fictitious play, for example."
)
_MOVING = "The decision boundary of “{}” in its first rounds, with the one before it dashed."


def traces(sweep: Results) -> tuple[dict[str, Captioned[Figure]], dict[str, Captioned[bytes]]]:
    """The figures and the animations. One path says little of a grid of openings, so has none."""
    runs = [run for run in sweep.finished if run.traced and not sweep.is_equilibrium(run)]
    if sweep.plan.scenario.openings and sweep.plan.scenario.record:
        return {}, {}
    drawings: dict[str, list[tuple[str, partial[Axes]]]] = {}
    for run in layout.spread(runs, layout.PANELS):
        result, trace = sweep.restore(run.number)
        if trace is not None and trace.rounds:
            for name, draw in _drawings(result.match.game, sweep.plan.source(run), trace):
                drawings.setdefault(name, []).append((title(sweep.labels(run)), draw))
    figures = {
        name: Captioned(
            layout.panels(some, (9, 1.9), 1)
            if name == "weight-images"
            else layout.panels(some, (4.2, 3.6 if name == "boundary" else 3.2)),
            sweep.plan.side_names.prose(" ".join(dict.fromkeys(_caption(d) for _, d in some)))
            + _JUDGED,
        )
        for name, some in drawings.items()
    }
    return figures, {"boundary": _gif(*drawings["boundary"][0])} if "boundary" in drawings else {}


def _drawings(game: Game, data: Source, trace: Trace) -> Iterator[tuple[str, partial[Axes]]]:
    """The ways to draw a trace that suit this game."""
    if isinstance(game, MatrixGame):
        for role in Role:
            draw = partial(plots.simplex) if game.shape[role] == 3 else partial(plots.weights)
            names = {"names": game.actions(role), "side_names": game.side_names}
            yield f"{role}-strategy", partial(draw, trace=trace, role=role, **names)
    elif isinstance(game, DifferentiableGame):
        if all(0 < vector.size <= PLANAR for vector in trace.vectors[0]):
            yield "path", partial(pair_path, trace=trace, side_names=game.side_names)
    elif isinstance(game, LinearGame) and isinstance(data, Dataset) and data.image_shape:
        yield "weight-images", partial(plots.weight_images, trace=trace, shape=data.image_shape)
    elif isinstance(game, LinearGame) and isinstance(data, Dataset) and _in_a_plane(game):
        rows = data.X.toarray() if hasattr(data.X, "toarray") else data.X
        yield "boundary", partial(plots.boundary, trace=trace, X=rows, y=data.y)
    elif len(sizes := {pair[1].size for pair in trace.vectors}) == 1 and sizes != {0}:
        yield "weights", partial(plots.weights, trace=trace, side_names=game.side_names)


def _in_a_plane(game: LinearGame) -> bool:
    """Whether the model's boundary is one line in two dimensions."""
    return game.shape[1] == len(game.classes) == 2


def _caption(draw: partial[Axes]) -> str:
    kind = draw.func.__name__
    kind = "probabilities" if kind == "weights" and "names" in draw.keywords else kind
    return _CAPTIONS[kind].format(role=draw.keywords.get("role", Role.DEFENDER))


def _gif(name: str, boundary: partial[Axes]) -> Captioned[bytes]:
    _, ((ax,),) = plots.panels(size=(4.8, 4.2))
    ax.set_title(plots.text(name), fontsize="medium")
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "boundary.gif")
        plots.animate(ax, **boundary.keywords).save(path, writer="pillow", dpi=90)
        return Captioned(path.read_bytes(), _MOVING.format(name))
