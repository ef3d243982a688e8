"""Lists and mappings of free text, such as methods' labels. Hydra's grammar would refuse their `=` and `#`."""

import os
import re
from typing import Annotated

from pydantic import BeforeValidator, Field

OWN_GRAMMAR = "own grammar"
"""In a key's annotation: its text is read by its own validator."""
_PIECE = re.compile(r"""'[^']*'|"[^"]*"|.""", re.DOTALL)


def split_at(separator: str, text: str) -> list[str]:
    """Outside brackets and quotes."""
    parts = [""]
    depth = 0
    for piece in _PIECE.findall(text):
        depth += (piece in ("(", "[", "{")) - (piece in (")", "]", "}"))
        if piece == separator and not depth:
            parts.append("")
        else:
            parts[-1] += piece
    return [part.strip() for part in parts]


def unquoted(text: str) -> str:
    return text[1:-1] if len(text) > 1 and _PIECE.fullmatch(text) else text


def paths_in(text: str) -> list[str]:
    """One path, or [a,b]. They are taken literally, so a comma parts two only after the name of one that exists."""

    def exists(name: str) -> bool:
        return os.path.exists(os.path.expanduser(name))  # noqa: PTH110, PTH111 (these take any text)

    if exists(text) or not (text.startswith("[") and text.endswith("]")):
        return [text]
    pieces = text[1:-1].split(",")
    found = list[str]()
    while pieces:
        joined = (",".join(pieces[:count]) for count in range(1, len(pieces) + 1))
        options = (
            (count, name) for count, whole in enumerate(joined, 1) for name in (whole, whole.strip().strip("'\""))
        )
        count, name = next((option for option in options if exists(option[1])), (1, pieces[0].strip()))
        found = found + [name] * bool(name)
        pieces = pieces[count:]
    return found


def _as_list(value: object) -> object:
    if not isinstance(value, str):
        return value
    inner = value[1:-1] if value.startswith("[") and value.endswith("]") else value
    return [unquoted(part) for part in split_at(",", inner) if part]


def _as_mapping(value: object) -> object:
    if not isinstance(value, str):
        return value
    pairs = [split_at(":", part) for part in split_at(",", value[1:-1]) if part]
    if not (value.startswith("{") and value.endswith("}")) or any(len(pair) != 2 for pair in pairs):
        raise ValueError("should be as in {a:b,c:d}, with quotes round a text that has a comma or a colon")
    mapping = {unquoted(key): unquoted(text) for key, text in pairs}
    if len(mapping) < len(pairs):
        raise ValueError("has one key twice")
    return mapping


Label = Annotated[str, Field(min_length=1)]
LabelList = Annotated[tuple[Label, ...], BeforeValidator(_as_list), OWN_GRAMMAR]
Labels = Annotated[dict[Label, Label], BeforeValidator(_as_mapping), OWN_GRAMMAR]
