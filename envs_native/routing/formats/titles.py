"""What the title, the sheet's name or the corner of a matrix says about it."""

import re
from collections.abc import Sequence

from envs_native.settings import InputError
from envs_native.tables.columns import words
from envs_native.tables.matrices import MatrixCells
from envs_native.tables.rows import Row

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
# A title is spelled in these letters, with x for any other word.
LETTERS = {
    "rows?": "R",
    "col(umn)?s?": "C",
    "from": "f",
    "to": "t",
    f"{SOURCES}|senders?|sending": "S",
    f"{TARGETS}|receivers?|receiving": "T",
    "are|is|the|an?|in|on|as|by|per|each|one|nodes?|(show|hold|list|give|represent)s?": "",
    "[,;.(]": ",",
}
STATEMENT = re.compile(r"[RC],?[ST]|[ST],?[RC](?!x)|[RC][ft](?![^,RC])|fRtC|fCtR")


def refuse_other_title(title: str) -> None:
    """Refuse one of several matrices if its title suggests that it is their sum, or no traffic at all."""
    named = set(words(title))
    every = re.findall(r"[a-z]+|%", title.lower())
    is_summary = named & SUMMARIES and named <= SUMMARIES | FILLERS
    is_other = len(every) <= LONGEST_TITLE and not named & TRAFFIC and any(map(OTHER_QUANTITY.fullmatch, every))
    if is_summary or is_other:
        raise InputError(
            f"{title[:40]!r} does not seem to be one more traffic matrix. Remove or hide it, or rename it if it is."
        )


def refuse_other_titles(blocks: Sequence[MatrixCells], notes: Sequence[Row]) -> None:
    last = max(blocks[-1].lines)
    for note in notes if len(blocks) > 1 else ():
        if len(note.filled) == 1 and 0 < note.line < last:
            refuse_other_title(note.filled[0])


def by_source(blocks: Sequence[MatrixCells], notes: Sequence[Row]) -> list[MatrixCells]:
    """Transpose the matrices whose rows are destinations. A title's statement holds until the next one."""
    stated = {note.line: turned for note in notes if (turned := _title_transposes(note)) is not None}
    result = []
    for block in blocks:
        above = [line for line in stated if line <= min(block.lines)]
        claims = {stated[max(above)]} if above else set(stated.values())
        by_corner = _corner_transposes(block, is_titled=bool(claims))
        if by_corner is not None:
            claims = {by_corner, *(claims if above or len(blocks) == 1 else ())}
        elif not above and len(blocks) > 1:
            claims.add(False)
        if len(claims) > 1:
            raise InputError(
                f"its titles and corners leave in doubt whether the rows from line {min(block.lines)} are sources or "
                "destinations. Say it one way, above each matrix."
            )
        turned_cells = [list(column) for column in zip(*block.cells, strict=True)] if True in claims else None
        result.append(block._replace(cells=turned_cells or block.cells))
    return result


def _title_transposes(note: Row) -> bool | None:
    """Whether it says that the rows are destinations, or None if it says nothing of them."""
    text = " ".join(note.filled)[:500].lower()
    text = re.sub(r"\b(source|origin|src)\W+(to\W+)?(destination|target|dst)\W+(pair|matri)\w*", "pair", text)
    text = re.sub(rf"\bdata source|\b(to|from) (each|every|all) ({SOURCES}|{TARGETS})\b", "other", text)
    if re.search(r"\b(totals?|sums?) (row|col)|\b(last|first) (row|col)", text):
        return None
    spelled = "".join(
        next((letter for names, letter in LETTERS.items() if re.fullmatch(names, word)), "x")
        for word in re.findall(r"[a-z]+|[,;.(]", text)
    )
    spelled = re.sub("([RC])x([RC])([ST])x([ST])", r"\1\3,\2\4", spelled)  # rows and columns are ... and ...
    found = [statement.upper().replace("F", "S").replace(",", "")[:2] for statement in STATEMENT.findall(spelled)]
    claims = {("R" in statement) == ("T" in statement) for statement in found}
    hints = (set(clause) & set("RCST") for clause in spelled.removeprefix("S").split(","))  # less `Source: NOC`
    if len(claims) > 1 or (not claims and any(hint in ({"R", "T"}, {"C", "S"}) for hint in hints)):
        raise InputError(
            f"{' '.join(note.filled)[:60]!r} may mean that the rows are destinations. Write just 'Rows are sources' or "
            "'Rows are destinations'."
        )
    return claims.pop() if claims else None


def _corner_transposes(block: MatrixCells, is_titled: bool) -> bool | None:
    """A corner such as `to \\ from` names the rows, then the columns."""
    corner = re.sub(r"\s|nodes?|_", "", re.sub(r"\(.*\)", "", block.corner.lower()))
    if re.fullmatch(rf"{TARGETS}\\({SOURCES})?", corner):
        return True
    if re.fullmatch(rf"{TARGETS}(\W+{SOURCES})?", corner) and not is_titled:
        raise InputError(
            f"the corner {block.corner!r} above line {min(block.lines)} could name the rows or the columns. Write "
            "from\\to there if the rows are sources, and to\\from if they are destinations."
        )
    return False if re.fullmatch(rf"{SOURCES}\\({TARGETS})?", corner) else None
