"""The theorems of Balcan et al., as checks to run on any distribution."""

from games.theory.checks import Check, check_theorems
from games.theory.distribution import Distribution

__all__ = ["Check", "Distribution", "check_theorems"]
