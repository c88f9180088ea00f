"""Fonts for names in any script."""

from __future__ import annotations

from contextlib import suppress
from functools import cache

import numpy as np
from matplotlib import font_manager
from matplotlib.artist import Artist
from matplotlib.text import Text


def drawable(name: str) -> str:
    """The name, with a code such as \\u7236 for each letter that no installed font has."""
    return "".join(
        letter if letter.isascii() or _family_with(letter) else ascii(letter)[1:-1]
        for letter in name
    )


def add_fonts(artist: Artist) -> None:
    """Give each text in a figure or Axes installed fonts for the letters that its own lacks."""
    for text in artist.findobj(Text):
        if not (letters := text.get_text()).isascii():
            own = _codes(font_manager.findfont(text.get_fontproperties()))
            needed = (
                _family_with(letter)
                for letter in letters
                if letter != "\n" and ord(letter) not in own
            )
            text.set_fontfamily([*dict.fromkeys([*text.get_fontfamily(), *filter(None, needed)])])


def _family_with(letter: str) -> str | None:
    default = font_manager.FontProperties()
    if ord(letter) in _codes(font_manager.findfont(default)):
        return default.get_name()
    _list_new_fonts()
    fonts = font_manager.fontManager.ttflist
    for font in sorted(fonts, key=lambda font: (font.weight != 400, font.name)):
        # A last-resort font has every letter, as one box for each script.
        real = "lastresort" not in font.name.lower().replace(" ", "")
        if real and ord(letter) in _codes(font.fname):
            # A family is drawn in its regular face, which may lack what its italic has.
            regular = font_manager.findfont(font_manager.FontProperties(family=[font.name]))
            if ord(letter) in _codes(regular):
                return font.name
    return None


@cache
def _codes(file: str) -> np.ndarray:
    """The code points that a font has. A font that was removed or is damaged has none."""
    try:
        return np.fromiter(font_manager.get_font(file).get_charmap(), np.int32)
    except (OSError, RuntimeError):
        return np.empty(0, np.int32)


@cache
def _list_new_fonts() -> None:
    """matplotlib lists the fonts at its first use, and never sees those installed later."""
    known = {font.fname for font in font_manager.fontManager.ttflist}
    for file in sorted(set(font_manager.findSystemFonts()) - known):
        with suppress(OSError, RuntimeError, ValueError):
            font_manager.fontManager.addfont(file)
