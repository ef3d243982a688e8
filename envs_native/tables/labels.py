"""Finding things by the names that a file gives them."""

import re
import unicodedata
from collections import Counter
from collections.abc import Sequence

from envs_native.tables.numbers import whole

PAIR_SIGN = re.compile(r"->|=>|→|[->_:/|]| to ")


class Labels:
    """The names of a network's nodes. Letter case and spacing matter only where they tell two apart."""

    def __init__(self, names: Sequence[str]) -> None:
        self.names = names
        self._exact = {name: at for at, name in enumerate(names)}
        folded = [_folded(name) for name in names]
        counts = Counter(folded)
        self._loose = {name: at for at, name in enumerate(folded) if counts[name] == 1}

    def __len__(self) -> int:
        return len(self.names)

    def find(self, cell: str) -> int | None:
        return self._exact[cell] if cell in self._exact else self._loose.get(_folded(whole(cell)))

    def find_pair(self, cell: str) -> tuple[int, int] | None:
        """The two nodes of a label such as `Oslo->Bern`."""
        for sign in PAIR_SIGN.finditer(cell[:200]):
            source = self.find(cell[: sign.start()])
            target = self.find(cell[sign.end() :])
            if source is not None and target is not None:
                return source, target
        return None

    def order(self, cells: list[str]) -> list[int] | None:
        """The node of each cell, if they name every node once, or count them: from 0, or among numbers from 1."""
        if len(cells) != len(self):
            return None
        found = [at for cell in cells if (at := self.find(cell)) is not None]
        if len(set(found)) == len(self):
            return found
        counted = counts_up(cells) and (cells[0] == "0" or self.find("0") == 0)
        return list(range(len(self))) if counted else None

    def unknown(self, cell: str) -> str:
        """Why `cell` names no node."""
        if namesakes := [name for name in self.names if _folded(name).startswith(f"{_folded(cell)} #")]:
            return f"{len(namesakes)} nodes are named {cell!r}, so write {' or '.join(map(repr, namesakes[:4]))}"
        return f"{cell[:40]!r} is not a node (the first are {', '.join(map(repr, self.names[:3]))})"

    def mismatch(self, cells: list[str]) -> str:
        """Why `cells` are in no `order`."""
        seen = set()
        for cell in cells:
            if (node := self.find(cell)) is None:
                return self.unknown(cell)
            if node in seen:
                return f"{cell[:40]!r} is there twice"
            seen.add(node)
        return f"there are {len(cells)} for {len(self)} nodes"


def counts_up(cells: list[str]) -> bool:
    """0, 1, 2, ... or 1, 2, 3, ..., as pandas and spreadsheets label what has no names."""
    return any(all(cell == str(number) for number, cell in enumerate(cells, first)) for first in (0, 1))


def _folded(name: str) -> str:
    return " ".join(unicodedata.normalize("NFKC", name).removeprefix("'").casefold().split())
