"""Times the commands that run once and exit, at a usual size and at ten times that."""

import argparse
import json
import os
import random
import tempfile
import time
from functools import partial
from pathlib import Path
from typing import Any

import contenders
from confluent_kafka import Producer
from contenders import EVICTD
from measure import heading, metric, row, started, to_completion
from race import TOPIC, order
from servers import HERE, Kafka, Redis, free_port, wait_until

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


def company(folder: Path, teams: int, topics: int) -> list[object]:
    """Writes ten namespaces and a rule for each team, and gives the flag that names the file."""
    namespaces: dict[str, Any] = {}
    rules: dict[str, Any] = {}
    by_id, typed = {"id": "data.id"}, {"parts": {"id": "int"}}
    kinds: dict[str, tuple[str, dict[str, Any], dict[str, str]]] = {
        "users": ("{id}", typed | {"version": "cached.revision"}, by_id),
        "carts": ("{id}", {"holds": {"sku": "cached.items[*].sku"}}, {"sku": "data.sku"}),
        "searches": ("{id}:{query}:{page}", {"parts": {"page": "int"}}, by_id | {"rest": "*"}),
        "orders": ("{id}:{status}", {"parts": {"status": ["NEW", "PAID", "SENT"]}}, by_id | {"status": "*"}),
        "logins": ("{email|trim|lower|sha256:16}", {}, {"email": "data.email"}),
        "reports": ("{id}:{day|date}", typed, by_id | {"day": "data.at"}),
        "prices": ("{id}", {"field": "{sku}"}, by_id | {"sku": "data.sku"}),
        "tags": ("{sku}", {"members": "keys"}, {"sku": "data.sku"}),
        "feeds": ("{id}:{page}", typed, by_id | {"page": "*"}),
        "badges": ("{id}", typed, by_id),
    }
    for team in range(teams):
        targets: list[dict[str, Any]] = []
        for kind, (parts, fields, bindings) in kinds.items():
            name = f"{kind}-{team}"
            namespaces[name] = {"key": f"{name}:{parts}", "ttl": "1h"} | fields
            targets.append({name: bindings} | ({"version": "data.revision"} if "version" in fields else {}))
        rules[f"team-{team}"] = {"topic": f"changes-{team % topics}", "evict": targets}
    (folder / "company.yaml").write_text(json.dumps({"namespaces": namespaces, "rules": rules}, indent=1))
    return ["--mappings", folder / "company.yaml"]


def publish_changes(kafka: Kafka, topic: str, numbers: range) -> None:
    """Events of the last half hour, about a third as many users, each event at a time of its own."""
    producer = Producer({"bootstrap.servers": kafka.brokers, "compression.type": "lz4", "log_level": "0"})
    dice, start = random.Random(numbers.start), int(time.time() * 1000) - 1_800_000
    for number in numbers:
        user, rest = dice.randrange(numbers.stop // 3), EVENTS[number % len(EVENTS)][1][1:]
        fields = f'"id":{user},"revision":2,"sku":{number % 9973},"email":"u{user}@example.test","at":{start}'
        producer.produce(topic, f"{{{fields},{rest}", str(user), timestamp=start + number)
        if number % 50_000 == 0:
            producer.flush()
    producer.flush()


def cache_users(cache: Redis, teams: int, count: int) -> None:
    """Three entries for each user, in one of the teams."""
    script = """for n = tonumber(ARGV[1]), ARGV[2] - 1 do
        local user = '-' .. n % ARGV[3] .. ':' .. n
        redis.call('SET', 'users' .. user, '{"revision":2,"name":"Ann"}', 'EX', 3600)
        redis.call('SET', 'carts' .. user, '{"items":[{"sku":' .. n % 9973 .. '}]}', 'EX', 3600)
        redis.call('SET', 'searches' .. user .. ':lamp:1', '[]', 'EX', 3600) end"""
    for start in range(0, count, 50_000):
        cache.client.eval(script, 0, start, min(start + 50_000, count), teams)


def clients(folder: Path) -> None:
    for teams in [100, 1000]:
        mappings = company(folder, teams, topics=teams)
        for language in ["python", "typescript", "java"]:
            figures = to_completion(EVICTD, "schema", *mappings, "--format", language)
            row([f"`schema --format {language}`, {teams * 10:,} namespaces", *figures])


def history(folder: Path) -> None:
    with Kafka() as kafka, Redis() as cache:
        kafka.create_topic("changes-0", partitions=6)
        where = [*company(folder, teams=1, topics=1), "--brokers", kafka.brokers, "--redis", cache.url]
        for numbers in [range(100_000), range(100_000, 1_000_000)]:
            publish_changes(kafka, "changes-0", numbers)
            cache_users(cache, teams=1, count=numbers.stop // 3)
            for what, command in {
                "`why`, a key that events name": ["why", "users-0:42"],
                "`why`, a key that patterns reach": ["why", "searches-0:42:lamp:1"],
                "`verify`": ["verify"],
            }.items():
                row([f"{what}, {numbers.stop:,} events", *to_completion(EVICTD, *command, *where)])


def live(folder: Path) -> None:
    with Kafka() as kafka:
        for topics, users in [(range(10), 30_000), (range(10, 100), 300_000)]:
            for topic in topics:
                kafka.create_topic(f"changes-{topic}", partitions=3)
                publish_changes(kafka, f"changes-{topic}", range(300))
            teams, port = topics.stop, free_port()
            size, mappings = f"{teams * 10:,} namespaces, {teams} topics", company(folder, teams, teams)
            with Redis() as cache:
                cache_users(cache, teams, users)
                where = [*mappings, "--brokers", kafka.brokers, "--redis", cache.url, "--group", "bench"]
                row([f"`check --live`, {size}, {users * 3:,} keys", *to_completion(EVICTD, "check", "--live", *where)])
                cache.client.flushall()
                worker = contenders.evictd(folder / "company.yaml", port)
                with started(worker, brokers=kafka.brokers, redis_port=cache.port):
                    wait_until(partial(has_caught_up, port, teams * 300), 60, "the worker catches up", step=0.2)
                    row([f"`status`, {size}", *to_completion(EVICTD, "status", f"127.0.0.1:{port}")])


def has_caught_up(port: int, records: int) -> bool:
    return metric(port, "evictd_records_total") >= records and metric(port, "evictd_ready") == 1


def main() -> None:
    parts = {part.__name__: part for part in (check, explain, clients, replay, replay_patterns, scans, history, live)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("only", nargs="*", default=list(parts), help=", ".join(parts))
    heading("command", "seconds", "peak MiB")
    with tempfile.TemporaryDirectory(prefix="evictd-bench-") as folder:
        for name in parser.parse_args().only:
            parts[name](Path(folder))


if __name__ == "__main__":
    main()
