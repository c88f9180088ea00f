"""The theorems of Balcan et al., as checks to run on any distribution."""

from games.theorems.checks import Check, check_theorems
from games.theorems.distribution import Distribution

__all__ = ["Check", "Distribution", "check_theorems"]
