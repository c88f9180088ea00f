import numpy as np
import pandas as pd
import pytest
import scipy.stats
from PIL import Image

from gamekit import ADVERSARY, DEFENDER, AlternatingBestResponse, NoRegret, play, plots
from games import LinearGame, rock_paper_scissors
from games.datasets import digits, synthetic
from players import BestResponse, ExactSVM, Hedge, WorstCase

FLAT = synthetic(rows=100, d=1, mu=0.25, sigma=0.15)


@pytest.fixture
def ax():
    return plots.panels()[1][0, 0]


def traced(game, rounds=8):
    trace = plots.Trace()
    parts = WorstCase(), ExactSVM(), AlternatingBestResponse()
    return play(game, *parts, rounds=rounds, callbacks=[trace]), trace


def test_overview_shows_each_metric_and_the_verdict():
    result, _ = traced(LinearGame([[0.25], [-0.25]], [1, -1], 0.5, 1, intercept=False), 30)
    figure, frame = result.plot(), result.to_frame()
    drawn = [line.get_ydata() for ax in figure.axes for line in ax.lines]
    for name in frame.columns.drop("round"):
        assert any(np.allclose(values, frame[name]) for values in drawn), name
    assert "cycle of period 2" in figure.get_suptitle()
    assert figure._repr_png_().startswith(b"\x89PNG")
    assert "cycle of period 2" in result._repr_html_()


def test_band_is_students_interval(ax):
    values = [1.0, 2.0, 4.0, 9.0]
    plots.curve(ax, pd.DataFrame({"round": [1] * 4 + [2] * 4, "gap": values * 2}), "gap")
    heights = ax.collections[0].get_paths()[0].vertices[:, 1]
    expected = scipy.stats.ttest_1samp(values, 0).confidence_interval()
    assert (heights.min(), heights.max()) == pytest.approx(tuple(expected))


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("gaps", [[0.0, 0.0], [1e-30, 0.0], [np.nan, np.nan]])
def test_a_gap_of_zero_or_none_can_be_drawn(ax, gaps):
    plots.gap(ax, pd.DataFrame({"round": [1, 2], "gap": gaps}))
    assert plots.png(ax.figure)
    assert not (ax.lines[0].get_ydata() <= 0).any()


def test_names_stay_text(ax):
    names = ["$\\frac{$", "_hidden", "two\nlines"]
    plots.gap(ax, pd.DataFrame({"round": 1, "gap": 1.0, "method": names}), by="method")
    plots.png(ax.figure)  # Read as mathematics, the first name would raise.
    shown = [text.get_text().strip() for text in ax.get_legend().get_texts()]
    assert shown == ["\\$\\frac{\\$", "_hidden", "two lines"]


def test_a_missing_column_is_named(ax):
    with pytest.raises(ValueError, match="no column 'adversary_regret'"):
        plots.regret(ax, pd.DataFrame({"round": [1]}))


def test_simplex_maps_strategies_to_the_triangle(ax):
    trace, first = plots.Trace(), Hedge(opening=[0.5, 0.25, 0.25])
    result = play(rock_paper_scissors(), first, Hedge(), NoRegret(), rounds=20, callbacks=[trace])
    plots.simplex(ax, trace, ADVERSARY)
    _, b, c = result.last.adversary
    assert ax.lines[0].get_xydata()[-1] == pytest.approx([b + c / 2, c * 3**0.5 / 2], abs=1e-6)


def drawn_path(player, rounds):
    trace, ax = plots.Trace(), plots.panels()[1][0, 0]
    game, dynamics = rock_paper_scissors(), AlternatingBestResponse()
    play(game, player, player, dynamics, rounds=rounds, measure_every=rounds, callbacks=[trace])
    return trace, plots.simplex(ax, trace).lines[0].get_xydata()


@pytest.mark.parametrize("rounds", [1000, 25_000])
def test_a_long_cycle_is_drawn_as_its_triangle(rounds):
    trace, line = drawn_path(BestResponse(), rounds)
    steps = np.linalg.norm(np.diff(line, axis=0), axis=1)
    assert steps[~np.isnan(steps)] == pytest.approx(1)
    assert (trace.rounds[0], trace.rounds[-1]) == (1, rounds) and len(trace.rounds) <= 20_000
    plots.png(plots.weights(plots.panels()[1][0, 0], trace).figure, dpi=20)


def test_a_long_spiral_has_no_chords():
    _, line = drawn_path(Hedge(rate=0.05, opening=[0.5, 0.25, 0.25]), 25_000)
    assert np.nanmax(np.linalg.norm(np.diff(line, axis=0), axis=1)) < 0.02


def test_weights_and_images_hold_the_models(ax):
    data = digits(rows=60)
    result, trace = traced(data.game(0.1), 3)
    w = result.last.defender.weights.numpy(force=True)
    image = plots.weight_images(ax, trace, data.image_shape).images[-1].get_array()
    np.testing.assert_allclose(image.ravel(), w / np.abs(w).max(), atol=1e-6)
    mesh = plots.weights(plots.panels()[1][0, 0], trace).collections[0].get_array()
    np.testing.assert_allclose(mesh[:, -1], w[:60], atol=1e-6)
    with pytest.raises(ValueError, match="3 actions"):
        plots.simplex(ax, trace, DEFENDER)


def test_boundary_lies_where_the_model_scores_zero_and_moves_in_the_animation(ax, tmp_path):
    result, trace = traced(FLAT.game(0.3))
    line = plots.boundary(ax, trace, FLAT.X, FLAT.y).collections[-2].get_paths()[0].vertices
    np.testing.assert_allclose(result.last.defender.decision_function(line), 0, atol=1e-5)
    plots.animate(ax, trace, FLAT.X, FLAT.y, 3).save(tmp_path / "flip.gif", writer="pillow")
    with Image.open(tmp_path / "flip.gif") as gif:
        assert gif.n_frames == 3
