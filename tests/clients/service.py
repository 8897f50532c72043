"""A service that reads through the generated `cache.py`. It takes a user id, and the name that the database has."""

import asyncio
import importlib
import sys

from redis.asyncio import Redis

cache = importlib.import_module("cache")


async def name_of(user_id: int, in_database: str) -> object:
    settings = cache.CacheSettings()
    async with Redis.from_url(settings.redis_url) as client:
        port, key = cache.RedisCache(client), cache.user_profiles_key(user_id=user_id)
        cached = await port.get(key)
        if cached is None:
            await port.set(key, in_database, settings.ttl_user_profiles)
        return cached or in_database


print(asyncio.run(name_of(int(sys.argv[1]), sys.argv[2])), end="")
