"""Times the eviction of fields and of a tag's members, and announcing, for one entry and for many."""

import argparse
import statistics
import tempfile
import time
from pathlib import Path

import contenders
from confluent_kafka import Producer
from measure import heading, metric, row, started, to_completion
from servers import Kafka, Redis, free_port, wait_until

MAPPINGS = """
namespaces:
  keys: { key: "keys:{id}", ttl: 5m, again_after: off }
  announced: { key: "announced:{id}", ttl: 5m, again_after: off, announce: evictions }
  fields: { key: fields, field: "{id}", ttl: 5m, again_after: off }
  open-fields: { key: open-fields, field: "{id}:{page}", ttl: 5m, again_after: off }
  tags: { key: "tags:{id}", members: keys, ttl: 5m, again_after: off }
rules:
  keys: { topic: keys, evict: [keys: { id: data.id }] }
  announced: { topic: announced, evict: [announced: { id: data.id }] }
  fields: { topic: fields, evict: [fields: { id: data.id }] }
  open-fields: { topic: open-fields, evict: [open-fields: { id: data.id, page: "*" }] }
  tags: { topic: tags, evict: [tags: { id: data.id }] }
"""
LIVE_EVENTS = 100
SET_KEY = "redis.call('SET', 'keys:' .. n, 'v')"
# For each: its topic, the Lua that caches entry `n`, and whether one event evicts them all.
CASES = {
    "a key for each event": ("keys", SET_KEY, False),
    "... announced": ("announced", "redis.call('SET', 'announced:' .. n, 'v')", False),
    "a field for each event": ("fields", "redis.call('HSET', 'fields', n, 'v')", False),
    "a pattern of fields for each event": ("open-fields", "redis.call('HSET', 'open-fields', n .. ':1', 'v')", False),
    "one pattern for all fields": ("open-fields", "redis.call('HSET', 'open-fields', '0:' .. n, 'v')", True),
    "a tag for each event": ("tags", f"{SET_KEY} redis.call('SADD', 'tags:' .. n, 'keys:' .. n)", False),
    "one tag for all keys": ("tags", f"{SET_KEY} redis.call('SADD', 'tags:0', 'keys:' .. n)", True),
}


def fill(cache: Redis, lua: str, count: int) -> None:
    for start in range(0, count, 100_000):
        cache.client.eval(f"for n = tonumber(ARGV[1]), ARGV[2] - 1 do {lua} end", 0, start, min(start + 100_000, count))


def left(cache: Redis) -> int:
    count = "return #redis.call('KEYS', '[ka][en]*') + redis.call('HLEN', 'fields') + redis.call('HLEN', 'open-fields')"
    return int(cache.client.eval(count, 0))


def live_delay_ms(producer: Producer, cache: Redis, topic: str, lua: str) -> float:
    """From producing one event until its entry is gone."""
    delays = []
    for _ in range(LIVE_EVENTS):
        fill(cache, lua, 1)
        time.sleep(0.005)
        sent = time.monotonic()
        producer.produce(topic, '{"id":0}')
        wait_until(lambda: left(cache) == 0, 30, "the entry is gone", step=0.0001)
        delays.append(time.monotonic() - sent)
    producer.flush()
    return 1000 * statistics.median(delays)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--entries", type=int, nargs="+", default=[100_000, 1_000_000], help="two columns for each")
    sizes = parser.parse_args().entries
    with tempfile.NamedTemporaryFile("w", suffix=".yaml") as mappings, Kafka() as kafka, Redis() as cache:
        Path(mappings.name).write_text(MAPPINGS)
        topics, port = {topic for topic, _, _ in CASES.values()}, free_port()
        for topic in topics:
            kafka.create_topic(topic)
        with started(contenders.evictd(Path(mappings.name), port), brokers=kafka.brokers, redis_port=cache.port):
            wait_until(lambda: metric(port, "evictd_ready"), 60, "the worker is ready")
            prompt = Producer({"bootstrap.servers": kafka.brokers, "linger.ms": "0", "acks": "1"})
            delays = {name: live_delay_ms(prompt, cache, topic, lua) for name, (topic, lua, _) in CASES.items()}

        producer = Producer({"bootstrap.servers": kafka.brokers, "compression.type": "lz4"})
        for topic in topics:
            for number in range(max(sizes)):
                producer.produce(topic, f'{{"id":{number}}}')
                if number % 50_000 == 0:
                    producer.flush()
        producer.flush()
        replay = [
            contenders.EVICTD,
            "replay",
            "--mappings",
            mappings.name,
            "--brokers",
            kafka.brokers,
            "--redis",
            cache.url,
        ]

        heading("", "1 entry, median ms", *(title for size in sizes for title in [f"{size:,} entries, s", "peak MiB"]))
        for name, (topic, lua, is_one_event) in CASES.items():
            # Each topic starts with the live events, which all name entry 0.
            live, figures = LIVE_EVENTS * sum(case[0] == topic for case in CASES.values()), list[float]()
            for entries in sizes:
                cache.client.flushall()
                fill(cache, lua, entries)
                end = 1 if is_one_event else live + entries
                figures.extend(to_completion(*replay, topic, "--from", "earliest", "--to", f"0:{end}"))
                assert left(cache) == 0, name
            row([name, delays[name], *figures])


if __name__ == "__main__":
    main()
