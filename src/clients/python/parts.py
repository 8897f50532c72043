import hashlib
import os
import re
from collections.abc import Iterable
from contextlib import suppress
from datetime import UTC, date, datetime, timedelta
from decimal import Decimal
from enum import Enum
from uuid import UUID
from zoneinfo import ZoneInfo

# How a part that is unset is spelled. It suits any type of part.
_UNSET = "None"


def _prefix(default: str = "") -> str:
    return os.environ.get("CACHE_KEY_PREFIX", default)


def _optional(value: object) -> object:
    return _UNSET if value is None or value == "" else value


def _text(value: object) -> str:
    """Spell a part as an event does. Errors leave the value out: it may be personal."""
    if isinstance(value, Enum):
        return _text(value.value)
    if isinstance(value, bool):
        return "true" if value else "false"
    if isinstance(value, Decimal) and value.is_finite():
        return f"{value:f}"
    if isinstance(value, date) and not isinstance(value, datetime):
        return value.isoformat()
    if value is None:
        raise TypeError("only a part that the namespace calls optional can be None")
    if not isinstance(value, str | int | UUID):
        raise TypeError(f"this {type(value).__name__} has no one spelling in a key")
    if value == "":
        raise ValueError("a key part can't be empty")
    return str(value)


def _integer(text: str) -> str:
    if text.title() != _UNSET and not re.fullmatch(r"-?[0-9]+", text):
        raise ValueError("this key part must be an int")
    return text


def _uuid(text: str) -> str:
    layout = r"(?i)[0-9a-f]{32}|[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}"
    if text.title() != _UNSET and not re.fullmatch(layout, text):
        raise ValueError("this key part must be a UUID")
    return text


def _dashed(text: str) -> str:
    return text if text.title() == _UNSET else str(UUID(_uuid(text.strip())))


def _trim(text: str) -> str:
    if text.isspace():
        raise ValueError("a key part can't be blank")
    return text.strip()


def _sha256(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()


def _sha1(text: str) -> str:
    return hashlib.sha1(text.encode(), usedforsecurity=False).hexdigest()


def _md5(text: str) -> str:
    return hashlib.md5(text.encode(), usedforsecurity=False).hexdigest()


def _day(value: object, zone: str = "") -> str:
    """Spell a date. An instant's is the one in `zone`, or else in its own zone."""
    text = value.isoformat() if isinstance(value, datetime) else _text(value)
    if text.title() == _UNSET:
        return text
    with suppress(OverflowError, ValueError):
        if re.fullmatch(r"[+-]?[0-9]+", text):
            return _epoch_day(int(text), zone).isoformat()
        if re.match(r"[0-9]{4}-[0-9]{2}-[0-9]{2}([Tt ]|\Z)", text):
            moment = datetime.fromisoformat(text.upper() if zone else text[:10])
            if moment.tzinfo:
                moment = moment.astimezone(ZoneInfo(zone))
            return moment.date().isoformat()
    raise ValueError("this key part must be a date")


def _epoch_day(count: int, zone: str) -> date:
    """Read days since 1970, or the one finer unit that lands in 1980 to 2200."""
    if count < 100_000:
        return date(1970, 1, 1) + timedelta(days=count)
    for seconds in (count // 1000**finer for finer in range(4)):
        if 315_532_800 <= seconds < 7_289_654_400:
            moment = datetime.fromtimestamp(seconds, ZoneInfo(zone) if zone else UTC)
            return moment.date()
    raise ValueError


def _items(values: object) -> list[object]:
    if isinstance(values, str | bytes | dict) or not isinstance(values, Iterable):
        return [values]
    return [item.value if isinstance(item, Enum) else item for item in values]


def _sorted(items: list[object]) -> str:
    """Join numbers in order of value, and anything else in order of text."""
    texts = sorted(_text(item) for item in items)
    if any(isinstance(x, bool) or not isinstance(x, int | Decimal) for x in items):
        return ",".join(texts)
    texts.sort(key=lambda text: (abs(float(text)), len(text)))
    negative = [text for text in reversed(texts) if text.startswith("-")]
    return ",".join(negative + [text for text in texts if not text.startswith("-")])


def _fits(key: str, layout: str) -> bool:
    return re.fullmatch(layout, key) is not None
