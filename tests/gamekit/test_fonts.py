import warnings

import matplotlib
import networkx as nx
import pandas as pd
import pytest
from fontTools.fontBuilder import FontBuilder
from fontTools.pens.ttGlyphPen import TTGlyphPen
from matplotlib import font_manager
from matplotlib.figure import Figure

from gamekit import plots
from gamekit.graphs import draw


@pytest.fixture(autouse=True)
def only_dejavu(monkeypatch):
    """The same fonts on every machine, and a missing glyph is an error."""
    plots.text("\U00030000")  # Looks for new fonts, once.
    fonts = font_manager.fontManager.ttflist
    kept = [font for font in fonts if font.name.startswith(("DejaVu", "Last Resort"))]
    monkeypatch.setattr(font_manager.fontManager, "ttflist", kept)
    with matplotlib.rc_context({"font.family": ["sans-serif"]}), warnings.catch_warnings():
        warnings.filterwarnings("error", "Glyph")
        yield


def install_font(path, letters):
    glyphs = {}
    for k, name in enumerate([".notdef", *(f"uni{ord(letter):X}" for letter in letters)]):
        (pen := TTGlyphPen(None)).moveTo((0, 0))
        pen.lineTo((300 * k, 700))
        pen.lineTo((900, 0))
        pen.closePath()
        glyphs[name] = pen.glyph()
    font = FontBuilder(1000)
    font.setupGlyphOrder(list(glyphs))
    font.setupCharacterMap({ord(letter): f"uni{ord(letter):X}" for letter in letters})
    font.setupGlyf(glyphs)
    font.setupHorizontalMetrics(dict.fromkeys(glyphs, (1000, 0)))
    font.setupHorizontalHeader(ascent=800, descent=-200)
    font.setupNameTable({"familyName": "Triangles", "styleName": "Regular"})
    font.setupOS2()
    font.setupPost()
    font.save(path)
    font_manager.fontManager.addfont(path)


def picture(name):
    """A name as a tick and a title."""
    ax = plots.panels()[1][0, 0]
    plots.heat_map(ax, pd.DataFrame([[1]], [name], ["x"])).set_title(plots.text(name))
    return plots.png(ax.figure, dpi=50), ax.get_title()


def graph_texts():
    rock, paper = ("adversary", "石"), ("defender", "布")
    ax = draw(nx.DiGraph([(rock, paper), (paper, rock)]))
    plots.png(ax.figure, dpi=50)
    return {text.get_text() for text in ax.texts}


def test_an_installed_font_draws_the_letters_that_it_has(tmp_path):
    install_font(tmp_path / "triangles.ttf", "石布")
    (rock, title), (paper, _) = picture("石"), picture("布")
    assert title == "石" and rock != paper
    assert picture("é石剪")[1] == r"é石\u526a"
    assert matplotlib.rcParams["font.family"] == ["sans-serif"]
    assert {"石", "布"} <= graph_texts()


def test_without_a_font_names_stay_apart_and_nothing_warns():
    assert [picture(name)[1] for name in ("石", "布")] == [r"\u77f3", r"\u5e03"]
    assert {r"\u77f3", r"\u5e03"} <= graph_texts()


def test_a_user_s_own_axes_get_the_font_too(tmp_path):
    install_font(tmp_path / "triangles.ttf", "石")
    ax = plots.heat_map(Figure().subplots(), pd.DataFrame([[1]], ["石"], ["x"]))
    plots.png(ax.figure, dpi=50)
    assert ax.get_yticklabels()[0].get_fontfamily() == ["sans-serif", "Triangles"]
