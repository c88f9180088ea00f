"""Double oracle (McMahan, Gordon and Blum)."""

from __future__ import annotations

import numpy as np
from attrs import frozen

from gamekit.base.errors import Unsupported
from gamekit.dynamics.base import Dynamics, Turns
from gamekit.equilibria.minimax import minimax
from gamekit.game import Game
from gamekit.measure.ledger import Ledger
from gamekit.strategies import ADVERSARY, DEFENDER, Mixture, Profile, Role, Strategy


@frozen
class DoubleOracle(Dynamics):
    """Each side answers the equilibrium of the game restricted to the moves played so far.

    That equilibrium is the outcome. The players are the oracles: with best responders, a finite
    game is solved exactly within as many rounds as it has actions.
    """

    outcome = "restricted equilibrium"

    def check(self, game: Game) -> None:
        if not game.zero_sum:
            raise Unsupported("DoubleOracle needs a zero-sum game, and this one is general-sum")

    def turns(self, round: int) -> Turns:
        return ((ADVERSARY, DEFENDER),)

    def show(self, ledger: Ledger, role: Role) -> Strategy:
        if "strategies" not in ledger.notes:
            return super().show(ledger, role)
        return ledger.notes["strategies"][role.other]

    def update(self, ledger: Ledger) -> None:
        game, notes = ledger.game, ledger.notes
        pools = attacks, defences = notes.setdefault("pools", ([], []))
        seen = notes.setdefault("signatures", ([], []))
        known = notes.get("utilities", np.empty((0, 0)))
        for role in Role:
            move = ledger.histories[role].last
            signature = game.signature(role, move)
            if not any(np.array_equal(signature, other) for other in seen[role]):
                pools[role].append(move)
                seen[role].append(signature)
        table = np.full((len(attacks), len(defences)), np.nan)
        if table.shape == known.shape:
            return
        table[: known.shape[0], : known.shape[1]] = known
        for i, j in np.argwhere(np.isnan(table)):
            table[i, j] = game.utility(attacks[i], defences[j])
        notes["utilities"], notes["strategies"] = table, []
        for role, shares in zip(Role, minimax(table), strict=True):
            support = Mixture([pools[role][i] for i in shares.nonzero()[0]], shares[shares > 0])
            notes["strategies"].append(game.simplify(role, support))

    def judge(self, ledger: Ledger) -> Profile:
        return ledger.certify(*ledger.notes["strategies"])
