"""What the two sides are called in tables and figures."""

from __future__ import annotations

import re
import unicodedata
from collections.abc import Iterable
from typing import NamedTuple

_ROLES = "adversary", "defender"
_IN_COLUMN = re.compile(r"(adversary|defender)([_. ].*|)", re.DOTALL)
_IN_PROSE = re.compile(r"\b(?:[Tt]he )?(adversary|defender)\b")


class SideNames(NamedTuple):
    """A role indexes it. The names are for people: a column's own name never changes."""

    adversary: str = "adversary"
    defender: str = "defender"

    @classmethod
    def of(cls, names: Iterable[str]) -> SideNames:
        given = list(names) if isinstance(names, Iterable) and not isinstance(names, str) else []
        texts = {name for name in given if isinstance(name, str) and name.strip()}
        if not len(given) == len(texts) == 2:
            raise ValueError(
                f"the sides need two different names, such as 'firm 1' and 'firm 2', not {names!r}"
            )
        if any(unicodedata.category(letter) == "Cc" for letter in "".join(given)):
            raise ValueError(f"a side's name is one line without control characters, not {names!r}")
        return cls(*given)

    def heading(self, column: str) -> str:
        """A column as people read it: "defender_regret" is "firm 2 regret"."""
        if self != _ROLES and column == "utility":
            column = "adversary_utility"
        if not (found := _IN_COLUMN.fullmatch(column)):
            return column.replace("_", " ")
        return self[_ROLES.index(found[1])] + found[2].replace("_", " ")

    def column(self, column: str) -> str:
        """The `heading` if the sides have names, and else the column's own name."""
        return column if self == _ROLES else self.heading(column)

    def prose(self, text: str) -> str:
        """One of gamekit's own sentences, with the names in place of the roles."""
        if self == _ROLES:
            return text
        return _IN_PROSE.sub(lambda found: self[_ROLES.index(found[1])], text)


UNNAMED = SideNames()
