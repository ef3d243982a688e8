"""What the title, the sheet's name or the corner of a matrix says about it."""

import re
from collections.abc import Sequence

from envs_native.settings import InputError
from envs_native.tables.columns import words
from envs_native.tables.rows import Row
from envs_native.tables.squares import Square

TRAFFIC = {"traffic", "demand", "demands"}
SUMMARIES = {"total", "totals", "sum", "summary", "average", "mean", "difference"}
FILLERS = {*TRAFFIC, "grand", "overall", "matrix", "of", "the", "all", "in", "mbps", "gbps", "mbit", "gbit", "s"}
OTHER_QUANTITY = re.compile(
    r"(delay|distance|length|cost|weight|metric|hop|price)s?|latenc(y|ies)|capacit(y|ies)|rtt|jitter|loss|km|ms"
    r"|utili[sz]ation|%"
)
LONGEST_TITLE = 5  # words; more are a remark
SOURCES = r"(from|source|src|origin|ingress)s?"
TARGETS = r"(to|target|dst|dest|destination|egress)s?"


def refuse_other_title(title: str) -> None:
    """Of one among several matrices, which could be their sum or no traffic at all."""
    named, every = set(words(title)), re.findall(r"[a-z]+|%", title.lower())
    is_summary = named & SUMMARIES and named <= SUMMARIES | FILLERS
    is_other = len(every) <= LONGEST_TITLE and not named & TRAFFIC and any(map(OTHER_QUANTITY.fullmatch, every))
    if is_summary or is_other:
        raise InputError(
            f"{title[:40]!r} does not seem to be one more traffic matrix. Remove or hide it, or rename it if it is."
        )


def refuse_other_titles(squares: Sequence[Square], notes: Sequence[Row]) -> None:
    last = max(squares[-1].lines)
    for note in notes if len(squares) > 1 else ():
        if len(note.filled) == 1 and 0 < note.line < last:
            refuse_other_title(note.filled[0])


def by_source(square: Square) -> Square:
    """With sources for rows. A corner such as `to \\ from` names the rows, then the columns."""
    corner = re.sub(r"\s|nodes?|_", "", re.sub(r"\(.*\)", "", square.corner.lower()))
    if re.fullmatch(rf"{TARGETS}\\({SOURCES})?", corner):
        return square._replace(cells=[list(column) for column in zip(*square.cells, strict=True)])
    if re.fullmatch(rf"{TARGETS}(\W+{SOURCES})?", corner):
        raise InputError(
            f"the corner {square.corner!r} above line {min(square.lines)} could name the rows or the columns. Write "
            "from\\to there if the rows are sources, and to\\from if they are destinations."
        )
    return square
