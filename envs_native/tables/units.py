"""Finding the unit that a column's name, a title or a comment states."""

import re
import unicodedata
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

from envs_native.settings import InputError
from envs_native.tables.rows import Row

UnitSize = Callable[[str, bool], float | None]
"""The size of a unit that stands alone, or None for other text. The flag says that a unit is expected in that place:
elsewhere, such short words as G or m are none."""

LONGEST_UNIT = 5  # words, as in "bytes per 5 minutes"
WORDS = re.compile(r"[x×*']?\d+(?:[.,:^-]\d+)*[^\s,;:=_()\[\]/.-]*|[,;:=()\[\]/]|[^\s,;:=_()\[\]/]+")
STOPS = ("", ",", ";", ":", "=", "(", ")", "[", "]")
ANNOUNCERS = ("(", "[", "in", "unit", "units", "x", "×")
NUMBER = re.compile(r"[x×*']?\d[\d.,^]*(e\d+)?")
YEAR = re.compile(r"(19|20)\d\d")
POWER_OF_TEN = re.compile(r"[x×*]?(?:1(?P<zeros>0*)|(?:1e|10\^)(?P<exponent>\d\d?))")
SCALE = re.compile(
    r"\b(hundred|thousand|[mb]illion|trillion)s?\b|\b10+'?s of|\b1?000'?s\b|'000|10\^"
    r"|(?<!\d )(?<!\w)[x×*/] ?1(0+|e\d+)\b"
)
PERIOD = re.compile(r"\b(hourly|daily|weekly|monthly|yearly|annual|per|volumes?)\b")
FILLERS = re.compile(r"in|all|are|is|given|and|the|[x×]|")
ANY_QUANTITY = re.compile(r"units?|values|numbers|figures|everything")


class Measure(NamedTuple):
    """What a table's numbers measure."""

    size_of: UnitSize
    subjects: re.Pattern[str]  # words that name it
    others: re.Pattern[str]  # words for what else has such units
    example: str  # of a title that states the unit
    default: float | None = None  # if there is one, a title has to name the subject to overrule it
    has_multiples: bool = False  # as "in 100 kbit/s"
    terse: re.Pattern[str] | None = None  # words that are units only just after the subject, as in "Traffic GB"


class Mention(NamedTuple):
    """A unit among the words of a text."""

    before: list[str]
    unit: str
    after: list[str]
    expected: bool


def unit_in_name(name: str, measure: Measure) -> float | None:
    """As in `capacity (Gbit/s)`, `capacity_gbps`, `capacityGbps` and `capacitygbps`."""
    by_case = re.sub(r"(?<=[a-z]{2})(?=[A-Z])", " ", name, count=1)
    by_subject = re.sub(rf"(?i)({measure.subjects.pattern})(?=[a-z]{{4}})", r"\1 ", name, count=1)
    by_number = re.sub(rf"(?i)((?:{measure.subjects.pattern})[\W_]*(?:in[\W_]+)?x?)(\d+)(?=[a-z])", r"\1 \2 ", name)
    for spelled in (name, by_case, by_subject, by_number):
        for mention in _mentions(spelled, measure):
            if not _is_quantity(mention):
                return _size(mention, measure, repr(name[:60]), announcers=ANNOUNCERS)
    return None


def units_in_notes(notes: Sequence[Row], measure: Measure) -> dict[int, float]:
    """The size of the unit that each title or comment states, by its line."""
    stated: dict[int, float] = {}
    for note in notes:
        place = f"line {note.line}" if note.line else "its name"
        mentions = [found for found in _mentions(" , ".join(note.filled), measure) if not _is_aside(found, measure)]
        sizes = {_size(mention, measure, place, announcers=ANNOUNCERS[2:]) for mention in mentions}
        if len(sizes) > 1:
            raise InputError(f"{place} states several units. Keep the one that the numbers are in.")
        if any(_is_statement(mention, measure) for mention in mentions):
            stated[note.line] = sizes.pop()
        elif sizes - {measure.default}:
            raise InputError(
                f"{place} mentions {mentions[0].unit!r}, which may or may not be the unit of the numbers. State their "
                f"unit in the header, or reword the line, as in {measure.example!r}."
            )
    return stated


def unit_for_line(stated: dict[int, float], first_line: int) -> float | None:
    """For one of a file's tables: the only unit that is `stated`, or else the nearest above it."""
    if len(set(stated.values())) <= 1:
        return next(iter(stated.values()), None)
    earlier = [line for line in stated if line <= first_line]
    if not earlier:
        raise InputError(f"the table on line {first_line} states no unit, and later lines state several.")
    return stated[max(earlier)]


def _mentions(text: str, measure: Measure) -> Iterator[Mention]:
    text = re.sub(r"\bunits of\b", "in", unicodedata.normalize("NFKC", text[:500]), flags=re.IGNORECASE)
    text = re.sub(r"(?<=[^\W\d]{2})[.-]+(?=[^\W\d])", " ", text)
    words = ["", "", *filter(None, (word.strip(".#-") for word in WORDS.findall(text))), ""]
    lowered = [word.lower() for word in words]
    at = 2
    has_unit = False
    while at < len(words) - 1:
        announced = lowered[at - 2 if NUMBER.fullmatch(lowered[at - 1]) else at - 1] in ANNOUNCERS
        expected = announced or (lowered[at + 1] in ("/", "per") and len(words[at]) > 1)
        for length in range(min(LONGEST_UNIT, len(words) - 1 - at), 0, -1):
            unit = " ".join(words[at : at + length]).replace(" / ", "/")
            if _is_unit(unit, expected, measure):
                yield Mention(lowered[:at], unit, lowered[at + length :], expected)
                has_unit = True
                break
        at += length
    if has_unit or not measure.terse:
        return
    for at in range(2, len(words) - 1):
        is_placed = measure.subjects.fullmatch(lowered[at - 1]) and lowered[at + 1] in STOPS
        if is_placed and measure.terse.fullmatch(lowered[at]):
            yield Mention(lowered[:at], words[at], lowered[at + 1 :], True)


def _is_unit(text: str, expected: bool, measure: Measure) -> bool:
    """True also for a unit that cannot be used, which is an error only if it turns out to be the table's."""
    try:
        return measure.size_of(text, expected) is not None
    except InputError:
        return True


def _is_quantity(mention: Mention) -> bool:
    """Whether the unit belongs to one quantity, as in "the 10 Gbit/s ring" and "links of 10 Gbit/s"."""
    leader, number = mention.before[-2:]
    if not NUMBER.fullmatch(number) or leader in ANNOUNCERS[2:] or number[0] in "x×*'":
        return False
    return mention.after[0] not in STOPS or leader in ("of", "at", "to", "by", "than", "within", "over", "under")


def _context(mention: Mention) -> list[str]:
    """The words of its clause, and of those before as far as they are needed to say what it is about."""
    words = mention.after[: next(at for at, word in enumerate(mention.after) if word in STOPS)]
    said = False
    for word in reversed(mention.before):
        if word in STOPS and said:
            break
        if word not in STOPS and not FILLERS.fullmatch(word) and not NUMBER.fullmatch(word):
            words = [word, *words]
            said = True
    return words


def _names_subject(words: list[str], measure: Measure) -> bool:
    return any(measure.subjects.fullmatch(word) or ANY_QUANTITY.fullmatch(word) for word in words)


def _is_aside(mention: Mention, measure: Measure) -> bool:
    """Whether the unit is plainly about something other than the table's numbers."""
    words = _context(mention)
    leader, last = mention.before[-2:]
    if _is_quantity(mention) or last in ("from", "not", "than"):
        return True
    is_subject = _names_subject(words, measure)
    if NUMBER.fullmatch(last) and not YEAR.fullmatch(last) and last[0].isdigit() and leader not in ANNOUNCERS[2:]:
        is_bracketed = leader in ANNOUNCERS  # so the number may be a multiple
        return not (is_bracketed or is_subject) if measure.has_multiples else not (is_bracketed and is_subject)
    return any(map(measure.others.fullmatch, words)) and not is_subject


def _is_statement(mention: Mention, measure: Measure) -> bool:
    words = _context(mention)
    last = mention.before[-1]
    if any(map(measure.others.fullmatch, words)) or last == "to":
        return False
    is_title = measure.default is None and (last in ANNOUNCERS or mention.after[0] in STOPS)
    return is_title or not words or _names_subject(words, measure)


def _size(mention: Mention, measure: Measure, place: str, announcers: Sequence[str]) -> float:
    """The unit's size, times any power of ten after one of `announcers`. One understood only in part is refused."""
    size = measure.size_of(mention.unit, mention.expected)
    assert size is not None
    *earlier, number = mention.before
    has_number = bool(NUMBER.fullmatch(number)) and (earlier[-1] in ANNOUNCERS or not YEAR.fullmatch(number))
    power = POWER_OF_TEN.fullmatch(number) if earlier[-1] in announcers or number.startswith(("x", "×")) else None
    if power and measure.has_multiples:
        size = size * 10 ** int(power["exponent"] or len(power["zeros"]))
        has_number = False
    rest = " ".join([*(earlier if power else mention.before), "|", *mention.after])
    lacks_time = _is_unit(f"{mention.unit}/s", True, measure) or measure.default is not None
    is_divided = mention.after[0] in ("/", "per") or (measure.default is None and PERIOD.search(rest))
    if has_number or SCALE.search(rest) or (lacks_time and is_divided):
        raise InputError(
            f"in {place}, a number or a word beside {mention.unit!r} may change that unit. State the unit by itself, "
            f"as in {measure.example!r}."
        )
    return size
