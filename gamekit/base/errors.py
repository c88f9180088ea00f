"""What gamekit raises and warns of, beyond ValueError and TypeError."""


class IllegalMove(ValueError):
    """A move that the game's rules forbid."""


class Unsupported(ValueError):
    """A player or dynamics needs something that the game lacks."""


class ConvergenceWarning(UserWarning):
    """An exact solver stopped short of its tolerance. The gap it reports is still true."""


class BrokenPlayer(AssertionError):
    """What `check_player` found wrong with a player, and how to fix it."""
