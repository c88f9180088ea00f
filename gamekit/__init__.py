"""Game dynamics with pluggable players and certified verdicts."""

from gamekit.dynamics import AlternatingBestResponse, Dynamics, FictitiousPlay, NoRegret
from gamekit.errors import ConvergenceWarning, IllegalMove, Unsupported
from gamekit.game import Game
from gamekit.ledger import History, Ledger
from gamekit.match import Round
from gamekit.player import Adversary, Defender, Player, View, respond
from gamekit.result import Result
from gamekit.runner import play, resume, stream
from gamekit.strategies import ADVERSARY, DEFENDER, Equilibrium, Mixture, Profile, Role
from gamekit.verdict import Verdict

__all__ = [
    "ADVERSARY",
    "DEFENDER",
    "Adversary",
    "AlternatingBestResponse",
    "ConvergenceWarning",
    "Defender",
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
    "Unsupported",
    "Verdict",
    "View",
    "play",
    "respond",
    "resume",
    "stream",
]
