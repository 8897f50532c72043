"""Measures evictions by what an entry holds."""

import argparse
import json
import statistics
import tempfile
import time
from pathlib import Path

import contenders
from confluent_kafka import Producer
from measure import cpu_seconds, heading, metric, peak_mib, row, started, to_completion
from patterns import scans
from servers import Kafka, Redis, free_port, wait_until

HELD, VALUE_BYTES, WRITES_A_SECOND, WRITE_SECONDS = 5, 2048, 5000, 4
MAPPINGS = """
namespaces:
  summaries: { key: "summaries:{id}", ttl: 5m, holds: { product: "cached.items[*].product" } }
  orders: { key: "orders:{id}", ttl: 5m }
rules:
  by-value: { topic: products, evict: [{ summaries: { product: data.id } }] }
  by-key: { topic: keys, evict: [{ orders: { id: data.id } }] }
"""


def summary(number: int) -> str:
    """No two entries hold the same product, which is the most that the index has to keep."""
    products = range(number * HELD, (number + 1) * HELD)
    items = [{"product": product, "name": "n" * (VALUE_BYTES // HELD - 35)} for product in products]
    return json.dumps({"items": items})


def store(cache: Redis, numbers: range) -> None:
    pipeline = cache.client.pipeline(transaction=False)
    for number in numbers:
        pipeline.set(f"summaries:{number}", summary(number), ex=290)
    pipeline.execute()


def median_delay_ms(producer: Producer, cache: Redis, topic: str, namespace: str, first: int) -> float:
    """From producing an event to the deletion of a key that was written 10 ms before."""
    deletions, delays = cache.client.pubsub(), []
    for number in range(first, first + 200):
        deletions.subscribe(f"__keyspace@0__:{namespace}:{number}")
        deletions.get_message(timeout=5)
        cache.client.set(f"{namespace}:{number}", summary(number))
        time.sleep(0.01)
        sent = time.monotonic()
        producer.produce(topic, json.dumps({"id": number * HELD if topic == "products" else number}))
        assert deletions.get_message(timeout=30), "a live event's key was not deleted"
        delays.append(time.monotonic() - sent)
    deletions.close()
    return 1000 * statistics.median(delays)


def microseconds_per_write(cache: Redis, pids: list[int]) -> list[float]:
    """Each process's CPU time, while entries are rewritten at a steady rate."""
    before, begun, step = [cpu_seconds(pid) for pid in pids], time.monotonic(), WRITES_A_SECOND // 100
    for first in range(0, WRITES_A_SECOND * WRITE_SECONDS, step):
        time.sleep(max(0, begun + first / WRITES_A_SECOND - time.monotonic()))
        store(cache, range(first, first + step))
    spent = (cpu_seconds(pid) - earlier for pid, earlier in zip(pids, before, strict=True))
    return [1e6 * seconds / (WRITES_A_SECOND * WRITE_SECONDS) for seconds in spent]


def measure(kafka: Kafka, cache: Redis, mappings: Path, entries: int) -> dict[str, object]:
    producer = Producer({"bootstrap.servers": kafka.brokers, "linger.ms": "0", "acks": "1"})
    evict = [contenders.EVICTD, "evict", "summaries", "product=none", "--mappings", mappings, "--redis", cache.url]
    sweep_seconds, sweep_peak = to_completion(*evict)
    [alone] = microseconds_per_write(cache, [cache.process.pid])
    begun, port = time.monotonic(), free_port()
    with started(contenders.evictd(mappings, port), brokers=kafka.brokers, redis_port=cache.port) as worker:
        wait_until(lambda: metric(port, "evictd_index_ready") and metric(port, "evictd_ready"), 120, "the index", 0.2)
        seeding, size, seeded = time.monotonic() - begun, metric(port, "evictd_index_bytes"), scans(cache)
        tracked, own = microseconds_per_write(cache, [cache.process.pid, worker.pid])
        cache.client.config_set("notify-keyspace-events", "Kg")
        exact = median_delay_ms(producer, cache, "keys", "orders", entries)
        delay = median_delay_ms(producer, cache, "products", "summaries", entries)
        producer.flush()
        return {
            "median delay by what an entry holds, ms": delay,
            "median delay of an exact key, ms": exact,
            "one sweep that reads the values, s": sweep_seconds,
            "... its peak MiB": sweep_peak,
            "seeding, s": seeding,
            "SCANs after seeding": scans(cache) - seeded,
            "the worker's peak MiB": peak_mib(worker.pid),
            "the index, MiB; twice that while it is pruned": size / (1 << 20),
            "... bytes for each held value": size / (entries * HELD),
            "Redis CPU that a replica adds to a write, µs": tracked - alone,
            "the replica's own CPU for a write, µs": own,
        }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--entries", type=int, nargs="+", default=[30_000, 300_000], help="a column for each, among ten times the keys"
    )
    sizes, columns = parser.parse_args().entries, []
    with tempfile.NamedTemporaryFile("w", suffix=".yaml") as mappings:
        Path(mappings.name).write_text(MAPPINGS)
        for entries in sizes:
            with Kafka() as kafka, Redis() as cache:
                kafka.create_topic("products")
                kafka.create_topic("keys")
                for first in range(0, entries, 10_000):
                    store(cache, range(first, min(first + 10_000, entries)))
                cache.generate(9 * entries, "'sessions:' .. n")
                columns.append(measure(kafka, cache, Path(mappings.name), entries))
    heading(f"entries of 2 KB that hold {HELD} values each", *(f"{entries:,}" for entries in sizes))
    for name in columns[0]:
        row([name, *(column[name] for column in columns)])


if __name__ == "__main__":
    main()
