"""Game dynamics with pluggable players and certified verdicts."""

from gamekit.check import check_player
from gamekit.double_oracle import DoubleOracle
from gamekit.dynamics import AlternatingBestResponse, Dynamics, FictitiousPlay, NoRegret
from gamekit.errors import BrokenPlayer, ConvergenceWarning, IllegalMove, Unsupported
from gamekit.game import Game
from gamekit.ledger import History, Ledger
from gamekit.match import Round
from gamekit.player import Adversary, Defender, Player, respond
from gamekit.result import Result
from gamekit.runner import play, resume, stream
from gamekit.spaces import Box, Simplex, Space
from gamekit.strategies import ADVERSARY, DEFENDER, Equilibrium, Mixture, Profile, Role
from gamekit.verdict import Verdict
from gamekit.view import View

__all__ = [
    "ADVERSARY",
    "DEFENDER",
    "Adversary",
    "AlternatingBestResponse",
    "Box",
    "BrokenPlayer",
    "ConvergenceWarning",
    "Defender",
    "DoubleOracle",
    "Dynamics",
    "Equilibrium",
    "FictitiousPlay",
    "Game",
    "History",
    "IllegalMove",
    "Ledger",
    "Mixture",
    "NoRegret",
    "Player",
    "Profile",
    "Result",
    "Role",
    "Round",
    "Simplex",
    "Space",
    "Unsupported",
    "Verdict",
    "View",
    "check_player",
    "play",
    "respond",
    "resume",
    "stream",
]
