"""Adversarial risk relative to a base classifier (Suggala et al.)."""

from games.risk.finite import FiniteDomain, Minimum
from games.risk.game import RiskGame

__all__ = ["FiniteDomain", "Minimum", "RiskGame"]
