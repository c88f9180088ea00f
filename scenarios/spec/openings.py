"""The grid of openings that `openings = n` stands for."""

from gamekit import Game, Role
from gamekit.plots.planes import simplex_grid, square_grid
from scenarios.spec.settings import require_size


def grid(game: Game, n: int) -> list[tuple[list[float], list[float]]]:
    """Pairs of the adversary's and the defender's openings, with n along each edge."""
    shape = [len(game.actions(role)) for role in Role if game.offers(role, "actions")]  # type: ignore[attr-defined]
    if shape not in ([2, 2], [3, 3]):
        raise ValueError(
            f"a grid of openings needs a 2 × 2 or a 3 × 3 matrix game, not {game!r:.80}: "
            'list your own under grid."adversary.opening"'
        )
    require_size(n * n if shape == [2, 2] else n * (n + 1) // 2)
    x, y = square_grid(n) if shape == [2, 2] else (simplex_grid(n),) * 2
    return list(zip(x.tolist(), y.tolist(), strict=True))
