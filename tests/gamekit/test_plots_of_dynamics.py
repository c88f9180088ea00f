import numpy as np
import pandas as pd
import pytest
from matplotlib.collections import LineCollection
from matplotlib.quiver import Quiver

from gamekit import NoRegret, play, play_many, plots
from games.matrix import MatrixGame, matching_pennies, random_zero_sum, rock_paper_scissors
from players import Hedge, OnlineGradientDescent

CORNERS = np.array([[0, 0], [1, 0], [0.5, np.sqrt(3) / 2]])
STAG = np.array([[4.0, 0], [3, 2]])
HUNT = MatrixGame(STAG, STAG.T, rows=["stag", "hare"], columns=["stag", "hare"])
T = np.arange(1, 10_001)


@pytest.fixture
def ax():
    return plots.panels()[1][0, 0]


def from_openings(game, xs, ys, rounds, learner=Hedge, rate=0.1, **options):
    sides = ([learner(rate=rate, opening=p) for p in side] for side in (xs, ys))
    return play_many(game, *sides, NoRegret(), rounds=rounds, record=True, **options)


def curves(ax):
    return {line.get_label(): line.get_xydata() for line in ax.lines}


def arrows(ax):
    (quiver,) = (drawn for drawn in ax.collections if isinstance(drawn, Quiver))
    return quiver.get_offsets(), np.column_stack([quiver.U, quiver.V])


def legend(ax):
    return [entry.get_text() for entry in ax.get_legend().get_texts()]


def painted(ax, points):
    """The name of the region in which each point lies."""
    cells = [(path, c.get_label()) for c in ax.collections for path in c.get_paths()]
    inside = np.array([path.contains_points(points) for path, _ in cells])
    assert inside.any(0).all()
    return np.array([name for _, name in cells])[inside.argmax(0)]


def test_rates_draw_the_median_and_quantiles_of_runs_of_unequal_length(ax):
    rng = np.random.default_rng(0)
    frame = pd.DataFrame({"round": rng.integers(1, 30, 900), "gap": rng.uniform(1, 2, 900)})
    frame.loc[::7, "gap"] = np.nan
    frame["learner"] = rng.choice(["$a_{$", "_b"], 900)
    assert plots.rates(ax, frame, by="learner", band=(0.1, 0.9)) is ax
    plots.png(ax.figure, dpi=20)  # Read as mathematics, the first name would raise.
    for (name, part), band in zip(
        frame.groupby("learner", sort=False), ax.collections, strict=True
    ):
        gaps = part.groupby("round")["gap"]
        np.testing.assert_allclose(curves(ax)[plots.text(name)][:, 1], gaps.median())
        edges = np.unique(band.get_paths()[0].vertices[:, 1].round(9))
        np.testing.assert_allclose(edges, np.unique(gaps.quantile([0.1, 0.9]).round(9)))
    assert len(legend(ax)) == 2


def test_rates_read_results_as_they_read_frames(ax):
    games = [random_zero_sum(3, 3, seed=seed) for seed in range(9)]
    many = play_many(games, Hedge(), Hedge(), NoRegret(), rounds=20)
    plots.rates(ax, {"many": many, "frame": many.to_frame(), "one": many[0]})
    drawn = curves(ax)
    np.testing.assert_allclose(drawn["many"][:, 1], np.median(many.column("gap"), 0))
    np.testing.assert_allclose(drawn["frame"], drawn["many"])
    np.testing.assert_allclose(drawn["one"][:, 1], many.column("gap")[0])


def test_reference_lines_have_the_slopes_that_they_are_labelled_with(ax):
    plots.rates(ax, pd.DataFrame({"round": T, "gap": 1 / T}), slopes=(-0.5, -1, -0.3))
    slopes = [np.polyfit(*np.log(line.get_xydata()).T, 1)[0] for line in ax.lines[:3]]
    assert slopes == pytest.approx([-0.5, -1, -0.3])
    assert [label.get_text() for label in ax.texts] == ["$t^{-1/2}$", "$t^{-1}$", "$t^{-0.3}$"]
    assert ax.get_xscale() == ax.get_yscale() == "log"


@pytest.mark.parametrize("period", [2, 3, 7])
def test_thinning_keeps_the_mean_and_the_swing_of_a_cycle(ax, period):
    gaps = 1.0 + (T % period == 0)
    plots.rates(ax, pd.DataFrame({"round": T, "gap": gaps}), slopes=())
    rounds, line = ax.lines[0].get_xydata().T
    assert len(rounds) < 400 and rounds[0] == 1 and rounds[-1] == T[-1]
    np.testing.assert_allclose(line[(rounds > 1000) & (rounds < 9900)], gaps.mean(), atol=0.025)
    x, y = ax.collections[0].get_paths()[0].vertices.T
    assert set(y[(x > 1000) & (x < 9900)]) == {1, 2}


@pytest.mark.parametrize("end", [0, 1e-17, -1e-3, np.inf, np.nan])
def test_zeros_and_overflows_leave_the_axis_to_the_other_values(ax, end):
    plots.rates(ax, pd.DataFrame({"round": [1, 2, 3, 4], "gap": [1, 0.5, 0.1, end]}))
    low, high = ax.get_ylim()
    assert 0.01 < low < 0.1 and 1 < high < 10
    assert plots.png(ax.figure, dpi=20)


def test_a_gap_that_is_always_zero_lies_on_the_bottom_edge(ax):
    plots.rates(ax, {"exact": pd.DataFrame({"round": [1, 2], "gap": 0.0})})
    assert set(curves(ax)["exact"][:, 1]) == {ax.get_ylim()[0]}


def test_a_portrait_follows_each_run_and_points_the_way_that_it_goes(ax):
    runs = from_openings(matching_pennies(), [[0.8, 0.2]], [[0.5, 0.5]], 60)
    x, y = (runs.trajectory(side)[0, :, 0] for side in ("adversary", "defender"))
    plots.portrait(ax, runs)
    np.testing.assert_allclose(ax.collections[0].get_segments()[0], np.column_stack([x, y]))
    start, end = (line.get_xydata()[0] for line in ax.lines)
    np.testing.assert_allclose([start, end], [[0.8, 0.5], [x[-1], y[-1]]])
    (dx, dy), (u, v) = (arrows(ax)[0] - 0.5).T, arrows(ax)[1].T
    turn = np.sign((x[0] - 0.5) * (y[1] - y[0]))
    assert len(u) == 3 and (np.sign(dx * v - dy * u) == turn).all()
    assert ax.get_xlabel() == "P(adversary plays heads)"


def test_saved_arrays_draw_what_results_do():
    game = rock_paper_scissors()
    result = play(game, Hedge(opening=[0.6, 0.2, 0.2]), Hedge(), NoRegret(), record=True)
    pair = tuple(result.trajectory(side, "average") for side in ("adversary", "defender"))
    for runs, options in [
        (result, {"kind": "average", "side": "adversary"}),
        (pair, {"side": "adversary", "names": (game.rows, game.columns)}),
        (pair[0].round(3), {"names": game.rows}),
    ]:
        ax = plots.portrait(plots.panels()[1][0, 0], runs, **options)
        drawn = ax.collections[0].get_segments()[0]
        np.testing.assert_allclose(drawn, pair[0] @ CORNERS, atol=1e-3)
        assert [name.get_text() for name in ax.texts] == list(game.rows)


def test_portraits_of_numbers_share_axes_and_survive_runs_that_stand_or_overflow(ax):
    still, wild = np.ones((4, 1)), np.array([[1], [20], [np.inf], [np.nan]])
    plots.portrait(ax, (still, still), label="still")
    plots.portrait(ax, (wild, -wild), label="wild")
    plots.png(ax.figure, dpi=20)
    first, second = (c.get_color() for c in ax.collections if isinstance(c, LineCollection))
    assert (first != second).any() and legend(ax) == ["still", "wild"]
    assert 20 <= ax.get_xlim()[1] < 30 and ax.get_ylabel() == "defender's move"


@pytest.mark.parametrize("steps", [1, 3])
def test_the_field_of_hedge_is_the_replicator_equation_on_the_square(ax, steps):
    x, y = plots.square_grid(5)
    plots.field(ax, from_openings(HUNT, x, y, 4, rate=1e-5), steps=steps)
    p, q = x[:, 0], y[:, 0]
    places, velocities = arrows(ax)
    np.testing.assert_allclose(places, np.column_stack([p, q]))
    exact = np.column_stack([p * (1 - p) * (3 * q - 2), q * (1 - q) * (3 * p - 2)])
    np.testing.assert_allclose(velocities / 1e-5, exact, atol=1e-4)


@pytest.mark.parametrize("learner", [Hedge, OnlineGradientDescent])
def test_fields_on_the_simplex_are_the_replicator_and_the_projected_gradient(ax, learner):
    game, x = rock_paper_scissors(), plots.simplex_grid(5)
    plots.field(ax, from_openings(game, x, x, 2, learner, 1e-5))
    payoffs = x @ game.A.T
    if learner is Hedge:
        exact = x * (payoffs - (x * payoffs).sum(1, keepdims=True))
    else:
        exact = payoffs - payoffs.mean(1, keepdims=True)
    np.testing.assert_allclose(arrows(ax)[1] / 1e-5, exact @ CORNERS, atol=1e-4)


def test_grids_are_distinct_interior_strategies():
    square, simplex = np.hstack(plots.square_grid(4)) / 2, plots.simplex_grid(4)
    for grid, count in ((square, 16), (simplex, 10)):
        assert len(np.unique(grid, axis=0)) == count and grid.min() > 0
        np.testing.assert_allclose(grid.sum(1), 1)
        np.testing.assert_allclose(grid.mean(0), 1 / grid.shape[1])


def test_the_basins_of_a_stag_hunt_meet_at_the_separatrix(ax):
    plots.basins(ax, from_openings(HUNT, *plots.square_grid(20), 200))
    assert legend(ax) == ["hare v hare", "stag v stag"]
    # The replicator equation conserves h(p) / h(q), for h(p) = p²(1 - p), which peaks at 2/3.
    # So the boundary joins each p to the q on the other side of 2/3 that has the same h.
    points = np.random.default_rng(0).uniform(size=(500, 2))

    def side(p):
        return (np.sign(p - 2 / 3) * (4 / 27 - p**2 * (1 - p))).sum(1)

    names = painted(ax, points)
    assert set(names[side(points - 0.03) > 0]) == {"stag v stag"}
    assert set(names[side(points + 0.03) < 0]) == {"hare v hare"}


def test_on_the_simplex_pure_coordination_goes_to_the_best_opening_action(ax):
    A, x = np.diag([1.0, 2, 3]), plots.simplex_grid(10)  # No opening is on a boundary.
    plots.basins(ax, from_openings(MatrixGame(A, A), x, x, 150, rate=0.5), names=["a", "b", "c"])
    assert list(painted(ax, x @ CORNERS)) == ["abc"[best] for best in (x @ A).argmax(1)]


@pytest.mark.parametrize(
    ("game", "rate"), [(matching_pennies(), 0.1), (HUNT, 1e-4)], ids=["cycling", "creeping"]
)
def test_runs_that_still_move_have_not_settled(ax, game, rate):
    plots.basins(ax, from_openings(game, *plots.square_grid(4), 100, rate=rate))
    assert legend(ax) == ["not settled"]


def test_a_mixed_end_is_named_by_its_probabilities(ax):
    plots.basins(ax, [[[0.2, 0.3, 0.5], [0.25, 0.75, 0]]], names=["a", "b", "c"])
    assert legend(ax) == ["(25% a, 75% b)"]


def test_starts_and_ends_alone_give_basins_and_rare_ends_share_a_class(ax):
    ends = [*np.repeat(np.arange(6.0), 2), 8, 9, np.nan]
    x = np.column_stack([np.arange(15.0), ends])[..., None]
    plots.basins(ax, (x, 0 * x))
    expected = [*np.repeat([f"{n} v 0" for n in range(6)], 2), *["other ends"] * 2, "not settled"]
    assert list(painted(ax, np.column_stack([np.arange(15), np.zeros(15)]))) == expected


def test_mistakes_are_named(ax):
    grid, frame = plots.square_grid(3), pd.DataFrame({"round": [1], "gap": [np.nan]})
    for draw, message in [
        (lambda: plots.rates(ax, frame, by="method"), "no column 'method'"),
        (lambda: plots.rates(ax, frame), "nothing to draw"),
        (lambda: plots.rates(ax, frame, band=(10, 90)), "two quantiles"),
        (lambda: plots.portrait(ax, np.ones((2, 5, 4))), "have 4 entries"),
        (lambda: plots.portrait(ax, np.ones((2, 5, 3))), "not probabilities"),
        (lambda: plots.portrait(ax, np.eye(3), names=["a", "b"]), "3 actions and 2 names"),
        (lambda: plots.portrait(ax, (np.ones((4, 1)), np.ones((5, 1)))), "sides differ"),
        (lambda: plots.field(ax, from_openings(HUNT, *grid, 1)), "at least 2 rounds"),
        (lambda: plots.basins(ax, from_openings(HUNT, *grid, 9, measure_every=3)), "openings"),
    ]:
        with pytest.raises(ValueError, match=message):
            draw()
