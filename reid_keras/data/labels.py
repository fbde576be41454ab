"""Names and times, as users write them."""

import datetime
import functools
import numbers
import re
import unicodedata
from collections.abc import Iterable

from reid_keras.errors import ReidError, listing

Time = datetime.datetime | datetime.date | float | str

_INVISIBLE = re.compile("[\u200b\u200e\u200f\u2060\ufeff]")
_YEAR_FIRST = re.compile(r"(?P<year>\d{4})[-/.](?P<month>\d\d?)[-/.](?P<day>\d\d?)(?:[ T_]+(?P<clock>.+))?")
_DAY_FIRST = re.compile(r"(?P<day>\d\d?)\.(?P<month>\d\d?)\.(?P<year>\d{4})(?:,? +(?P<clock>.+))?")
_CLOCK = re.compile(r"(?P<hour>\d\d?)(?P<rest>:[\d:.,]+) ?(?P<half>[AP]M)? ?(?P<zone>Z|UTC|[-+][\d:]+)?")
_COMPACT_DATE = re.compile(r"(19|20)\d{6}([T_-]\d{4,6}.*)?")
_NUMBER = re.compile(r"\d+([.,]\d+)?")
# About the year 5000. More is a count of milliseconds, or a date without its separators.
_MAX_SECONDS = 1e11


def clean_name(name: object) -> str:
    """One spelling of all that look alike: composed letters, and single plain spaces. Whole numbers become text."""
    if isinstance(name, str):
        return _cleaned(name)
    if name is None or (isinstance(name, numbers.Integral) and not isinstance(name, bool)):
        return "" if name is None else str(name)
    raise ReidError(f"Got {type(name).__name__} as a person, camera or track. Give text or a whole number.")


@functools.lru_cache(4096)
def _cleaned(name: str) -> str:
    return " ".join(unicodedata.normalize("NFC", _INVISIBLE.sub("", name)).split())


def check_letter_case(names: Iterable[str], kind: str) -> None:
    """Names that differ only in letter case may be one `kind` or two, and neither is guessed."""
    spellings: dict[str, str] = {}
    pairs = [
        f"{first} and {name}"
        for name in dict.fromkeys(names)
        if (first := spellings.setdefault(name.casefold(), name)) != name
    ]
    if pairs:
        raise ReidError(
            f"These names differ only in letter case. Spell them alike if they are one {kind}, "
            f"or else rename one.{listing(pairs, 5)}"
        )


def parse_time(time: Time | None) -> datetime.datetime | None:
    """A time with its zone. A number is seconds since 1970, and a time without a zone is this machine's.

    Example:
        parse_time("2027-01-04 16:30") == parse_time("4.1.2027 4:30 PM")
    """
    if time is None or time == "":
        return None
    try:
        if isinstance(time, datetime.datetime):
            return time if time.tzinfo else time.astimezone()
        text = str(time).strip().upper()
        if isinstance(time, numbers.Real) or (_NUMBER.fullmatch(text) and not _COMPACT_DATE.fullmatch(text)):
            return _from_seconds(float(text.replace(",", ".")))
        return parse_time(datetime.datetime.fromisoformat(_in_iso_form(text)))
    except (ValueError, OverflowError, OSError) as error:
        raise ReidError(
            f"{time!r} is no time that can be read in only one way. Write the year first, as in 2027-01-04 16:30:00, "
            "or give seconds since 1970."
        ) from error


def _from_seconds(seconds: float) -> datetime.datetime:
    if not abs(seconds) < _MAX_SECONDS:
        raise ValueError
    return datetime.datetime.fromtimestamp(seconds, datetime.UTC)


def _in_iso_form(text: str) -> str:
    date = _YEAR_FIRST.fullmatch(text) or _DAY_FIRST.fullmatch(text)
    if not date:
        return text
    day = f"{date['year']}-{date['month']:0>2}-{date['day']:0>2}"
    clock = _CLOCK.fullmatch(date["clock"] or "0:00")
    if not clock:
        return f"{day}T{date['clock']}"
    hour = int(clock["hour"])
    if clock["half"]:
        hour = hour % 12 + 12 * (clock["half"] == "PM")
    return f"{day}T{hour:02}{clock['rest']}{(clock['zone'] or '').replace('UTC', 'Z')}"
