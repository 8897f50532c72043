"""Reads calls of the generated `cache.py` from stdin, and prints the keys and the TTLs that it gives."""

import importlib
import json
import sys
from collections.abc import Callable
from datetime import date, datetime, timedelta
from decimal import Decimal
from enum import Enum
from uuid import UUID


def member(value: str) -> object:
    class Status(str, Enum):  # noqa: UP042 (this is the kind whose str() isn't its value)
        ONLY = value

    return Status.ONLY


KINDS: dict[str, Callable[[str], object]] = {
    "str": str,
    "int": int,
    "bool": json.loads,
    "decimal": Decimal,
    "uuid": UUID,
    "date": date.fromisoformat,
    "datetime": datetime.fromisoformat,
    "enum": member,
    "list": lambda text: [held(*item) for item in json.loads(text)],
}


def held(kind: str, text: str) -> object:
    """The value as a service would hold it."""
    return KINDS[kind](text)


cache = importlib.import_module("cache")
keys = [
    getattr(cache, function)(**{name: held(*value) for name, value in parts.items()})
    for function, parts in json.load(sys.stdin)
]
ttls = {name: ttl / timedelta(seconds=1) for name, ttl in cache.CacheSettings() if name.startswith("ttl_")}
json.dump({"keys": keys, "ttls": ttls}, sys.stdout)
