"""Times the commands that run once and exit, at a usual size and at ten times that."""

import argparse
import json
import os
import random
import tempfile
import time
from pathlib import Path

import contenders
from confluent_kafka import Producer
from contenders import EVICTD
from measure import heading, row, started, to_completion
from race import TOPIC, order
from servers import HERE, Kafka, Redis, wait_until

MAPPINGS = ["--mappings", HERE / "mappings.yaml"]
EVENTS = [order("order", random.Random(seed), seed) for seed in range(10_000)]


def check(folder: Path) -> None:
    for count in [1000, 10_000]:
        namespaces = {f"space-{n}": {"key": f"space-{n}:{{id}}:{{page}}", "ttl": "5m"} for n in range(count)}
        rules = {name: {"topic": name, "evict": [{name: {"id": "data.id", "rest": "*"}}]} for name in namespaces}
        tests = [{"name": name, "topic": name, "value": {"id": 1}, "evicts": [f"{name}:1:*"]} for name in namespaces]
        (folder / "many.yaml").write_text(
            json.dumps({"namespaces": namespaces, "rules": rules, "tests": tests}, indent=1)
        )
        row(
            [
                f"`check`, {count:,} namespaces, rules and tests",
                *to_completion(EVICTD, "check", "--mappings", folder / "many.yaml"),
            ]
        )


def explain(folder: Path) -> None:
    for count in [100_000, 1_000_000]:
        (folder / "events").write_text("".join(f"{event}\n" for _, event in EVENTS) * (count // len(EVENTS)))
        row(
            [
                f"`explain --json`, {count:,} events",
                *to_completion(EVICTD, "explain", *MAPPINGS, "--json", "--topic", TOPIC, folder / "events"),
            ]
        )


def replay(_: Path) -> None:
    with Kafka() as kafka, Redis() as cache:
        kafka.create_topic(TOPIC, partitions=6)
        producer = Producer(
            {
                "bootstrap.servers": kafka.brokers,
                "compression.type": "lz4",
                "batch.size": str(64 << 10),
                "log_level": "0",
            }
        )
        produced, servers = 0, {"brokers": kafka.brokers, "redis_port": cache.port}
        for count in [1_000_000, 10_000_000]:
            while produced < count:
                for order_id, event in EVENTS:
                    producer.produce(TOPIC, event, order_id)
                producer.flush()
                produced += len(EVENTS)
            command = [
                EVICTD,
                "replay",
                *MAPPINGS,
                "--from",
                "earliest",
                "--brokers",
                kafka.brokers,
                "--redis",
                cache.url,
            ]
            row([f"`replay`, {count:,} events", *to_completion(*command)])

        # Each partition's last record names a cached key, so their going marks the end.
        last = [f"order-summaries:last-{partition}" for partition in range(6)]
        for partition in range(6):
            producer.produce(TOPIC, f'{{"order_id":"last-{partition}","customer_id":1}}', partition=partition)
        producer.flush()
        cache.fill([f"order-summaries:{order_id}" for order_id, _event in EVENTS] + last)
        begun = time.monotonic()
        with started(contenders.evictd(), **servers):
            wait_until(lambda: cache.client.dbsize() < len(EVENTS), 60, "the first delete", step=0.002)
            first = time.monotonic() - begun
            wait_until(lambda: not cache.client.exists(*last), 120, "the backlog is read")
            row([f"`run`, the same {produced:,} events", time.monotonic() - begun, ""])
            row(["`run`, from start-up to the first delete", first, ""])


def replay_patterns(folder: Path) -> None:
    namespaces = {"searches": {"key": "searches:{customer}:{page}", "ttl": "5m"}}
    rules = {"r": {"topic": TOPIC, "evict": [{"searches": {"customer": "data.id", "page": "*"}}]}}
    (folder / "patterns.yaml").write_text(json.dumps({"namespaces": namespaces, "rules": rules}))
    with Kafka() as kafka, Redis() as cache:
        kafka.create_topic(TOPIC, partitions=6)
        producer = Producer({"bootstrap.servers": kafka.brokers, "log_level": "0"})
        for number in range(1_000_000):
            producer.produce(TOPIC, f'{{"id":{number}}}')
            if number % 50_000 == 0:
                producer.flush()
        producer.flush()
        cache.generate(300_000, "'searches:' .. n * 3 .. ':1'")
        where = ["--mappings", folder / "patterns.yaml", "--brokers", kafka.brokers, "--redis", cache.url]
        figures = to_completion(EVICTD, "replay", "--from", "earliest", *where)
        assert cache.client.dbsize() == 0
        # Each pass has a connection of its own. The others are ours, the deleter's and the topology's.
        passes = cache.client.info("stats")["total_connections_received"] - 3
        row([f"`replay`, 1,000,000 patterns over 300,000 keys ({passes} SCAN passes)", *figures])


def scans(_: Path) -> None:
    os.environ["EVICTD_PATTERNS__SCAN_SHARE"] = "1"
    for count in [500_000, 5_000_000]:
        with Redis() as cache:
            cache.generate(count - count // 10, "'order-summaries:' .. n")
            cache.generate(count // 10, "'customer-profiles:' .. n")
            bare, where = contenders.go_program("scanttl"), [*MAPPINGS, "--redis", cache.url]
            row([f"a bare SCAN and PTTL, {count:,} keys", to_completion(bare, cache.port)[0], ""])
            row([f"`audit`, {count:,} keys", *to_completion(EVICTD, "audit", *where)])
            row([f"a bare SCAN, {count:,} keys", to_completion(bare, cache.port, "customer-profiles:*")[0], ""])
            row(
                [
                    f"`evict --all`, a tenth of {count:,} keys",
                    *to_completion(EVICTD, "evict", "customer-profiles", "--all", *where),
                ]
            )
            assert cache.client.dbsize() == count - count // 10


def main() -> None:
    parts = {part.__name__: part for part in (check, explain, replay, replay_patterns, scans)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("only", nargs="*", default=list(parts), help=", ".join(parts))
    heading("command", "seconds", "peak MiB")
    with tempfile.TemporaryDirectory(prefix="evictd-bench-") as folder:
        for name in parser.parse_args().only:
            parts[name](Path(folder))


if __name__ == "__main__":
    main()
