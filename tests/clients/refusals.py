"""Asserts what the generated `cache.py` refuses, and what it stores."""

import asyncio
import importlib
import os
from collections.abc import Callable
from datetime import datetime, timedelta
from decimal import Decimal
from unittest import TestCase
from unittest.mock import AsyncMock

from redis.asyncio import Redis

cache = importlib.import_module("cache")
case = TestCase()


def refuses(function: Callable[..., object], *arguments: object) -> None:
    with case.assertRaises((TypeError, ValueError), msg=repr(arguments)) as caught:
        function(*arguments)
    assert "hunter2" not in str(caught.exception)


for part in [object(), None, 1.5, b"hunter2", "", ["hunter2"], {"a": 1}, Decimal("NaN"), datetime(2026, 3, 7)]:
    refuses(cache.users_key, part)
for parts in [
    ("hunter2", "2026-03-07", ["a"]),
    (True, "2026-03-07", ["a"]),
    (7, "hunter2", ["a"]),
    (7, "2026-02-30", ["a"]),
    (7, "2026-03-07", [object()]),
    (7, "2026-03-07", {"a": 1}),
]:
    refuses(cache.reports_key, *parts)
assert cache.reports_key(7, "None", {"b", "a"}) == "reports:7:None:a,b"

for spelling in ["0", "-5", "0s", "forever", "1.5", "P1M", "1y", "5 parsecs", "m"]:
    os.environ["CACHE_TTL_USERS"] = spelling
    refuses(cache.CacheSettings)
os.environ["CACHE_TTL_USERS"] = ""
assert cache.CacheSettings().ttl_users == timedelta(minutes=5)


async def main() -> None:
    spy = AsyncMock()
    for value, ttl in [(1, None), (1, 0), (1, -1), (1, timedelta(0)), (1, True), (object(), 5), (float("nan"), 5)]:
        with case.assertRaises((TypeError, ValueError)):
            await cache.RedisCache(spy).set("users:1", value, ttl)
    spy.set.assert_not_called()
    await cache.RedisCache(spy).set("users:1", 1, timedelta(microseconds=1))
    spy.set.assert_awaited_once_with("users:1", "1", px=1)

    async with Redis.from_url(cache.CacheSettings().redis_url) as client:
        port = cache.RedisCache(client)
        await port.set("users:1", {"name": "Zoë"}, timedelta(minutes=5))
        assert await client.get("users:1") == b'{"name":"Zo\\u00eb"}'
        assert await port.get("users:1") == {"name": "Zoë"}
        await port.delete("users:1")
        assert await port.get("users:1") is None


asyncio.run(main())
