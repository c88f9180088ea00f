"""Games to play, and the data to play them on."""

from games.linear import LinearGame, LinearModel, Shift

__all__ = ["LinearGame", "LinearModel", "Shift"]
