"""Races invalidators over one backlog on real Kafka and Redis."""

import argparse
import itertools
import random
import statistics
import time
import uuid
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import astuple, dataclass
from pathlib import Path

import contenders
from chart import draw
from confluent_kafka import Producer
from measure import cpu_seconds, heading, peak_mib, row, started
from servers import Kafka, Proxy, Redis, free_port, primaries, wait_until

TOPIC = "order.confirmed"
BYSTANDERS = 200_000
CACHED_SHARE = 0.1
SECONDS_FOR_THE_SLOW = 8
# Skewed traffic is drawn from this many orders and customers, and one event in so many marks the progress.
POPULATION = 1_000_000
MARKER_EVERY = 50
SHAPES = {
    "order": (
        '{"event_id":"%(event)s","event_type":"order.confirmed","occurred_at":"2027-01-02T09:%(minute)02d:07.%(milli)03dZ",'
        '"version":3,"order_id":"%(order)s","status":"CONFIRMED","currency":"EUR","total":%(milli)d.%(minute)02d,'
        '"items":[{"sku":"SKU-%(sku)d","quantity":%(minute)d,"price":19.99},{"sku":"SKU-%(other)d","quantity":1,'
        '"price":4.5}],"shipping":{"country":"NL","city":"Rotterdam","postcode":"1%(milli)03d AB","express":false},'
        '"customer_id":%(customer)d,"trace_id":"%(trace)032x"}'
    ),
    # Spaced out, with escapes, text outside ASCII and many numbers.
    "ledger": (
        '{"customer_id": %(customer)d, "note": "R\\u00e9glement \\"%(sku)d\\" reçu, merci", "lines": [[%(sku)d, 2, 0.21],'
        ' [%(other)d, 1, 0.09], [%(milli)d, 12, 0.0]], "flags": {"gift": false, "retry": null, "tags": ["a", "b"]},'
        ' "at": 17988%(sku)05d%(milli)03d, "order_id": "%(order)s"}'
    ),
    "small": (
        '{"type":"order.confirmed","order_id":"%(order)s","customer_id":%(customer)d,'
        '"amount":%(milli)d.%(minute)02d,"ts":17988%(sku)05d%(milli)03d}'
    ),
}


@dataclass
class Result:
    events_per_second: float
    events_per_cpu_second: float
    peak_mib: float
    redis_busy: float
    redis_microseconds: float
    delay_ms: float = float("nan")


@dataclass
class Track:
    kafka: Kafka
    caches: list[Redis]
    shape: str
    events: int
    cached: list[str]
    # Where contenders connect, which may be a proxy.
    addresses: dict[str, object]


def order(shape: str, dice: random.Random, customer: int, known_id: str | None = None) -> tuple[str, str]:
    order_id, small = known_id or str(uuid.UUID(int=dice.getrandbits(128))), dice.getrandbits(40)
    fields = {"event": uuid.UUID(int=dice.getrandbits(128)), "order": order_id, "trace": dice.getrandbits(128)}
    numbers = {"minute": small % 60, "milli": small % 997, "sku": small % 99991, "other": small % 99989}
    return order_id, SHAPES[shape] % (fields | numbers | {"customer": customer})


def produce_orders(
    kafka: Kafka, events: int, shape: str = "order", compression: str = "lz4", skew: float = 0
) -> list[str]:
    """Returns the keys that are to be cached."""
    kafka.create_topic(TOPIC, partitions=6)
    settings = {"bootstrap.servers": kafka.brokers, "compression.type": compression, "batch.size": str(64 << 10)}
    producer, dice, cached = Producer(settings), random.Random(1), []
    popular_ids = [str(uuid.UUID(int=dice.getrandbits(128))) for _ in range(POPULATION if skew else 0)]
    weights = list(itertools.accumulate(1 / (rank + 1) ** skew for rank in range(len(popular_ids))))
    for number in range(events):
        if skew and number % MARKER_EVERY:
            which_order, which_customer = dice.choices(range(POPULATION), cum_weights=weights, k=2)
            _, event = order(shape, dice, 90_000_000 + which_customer, popular_ids[which_order])
            producer.produce(TOPIC, event, str(number))
            continue
        customer = 10_000_000 + number * 7919 % events
        order_id, event = order(shape, dice, customer)
        producer.produce(TOPIC, event, order_id)
        keys = (f"order-summaries:{order_id}", f"customer-profiles:{customer}")
        cached += [key for key in keys if skew or dice.random() < CACHED_SHARE]
        if number % 50_000 == 0:
            producer.flush()
    producer.flush()
    return cached


@contextmanager
def prepared_track(options: argparse.Namespace) -> Iterator[Track]:
    with ExitStack() as stack:
        far_port, proxy_port = free_port(), free_port()
        kafka, caches = (
            stack.enter_context(Kafka({far_port: proxy_port})),
            stack.enter_context(primaries(options.shards)),
        )
        addresses = {"brokers": kafka.brokers, "redis_port": caches[0].port}
        if options.distance_ms:
            proxy = contenders.go_program("proxy")
            stack.enter_context(Proxy(proxy, far_port, options.distance_ms, proxy_port))
            far_cache = stack.enter_context(Proxy(proxy, caches[0].port, options.distance_ms))
            addresses |= {"brokers": f"127.0.0.1:{proxy_port}", "redis_port": far_cache.port}
        cached = produce_orders(kafka, options.events, options.shape, options.compression, options.skew)
        yield Track(kafka, caches, options.shape, options.events, cached, addresses)


def race_invalidator(command: list[str], track: Track) -> Result:
    """Times the stretch from a tenth of the cached keys gone to all gone, so start-up and JIT warm-up are free."""
    total, bystanders = len(track.cached), [f"order-summaries:kept-{number}" for number in range(BYSTANDERS)]
    for cache in track.caches:
        cache.client.flushall()
        cache.fill(bystanders + track.cached)

    def stale() -> int:
        return sum(int(cache.client.dbsize()) for cache in track.caches) - BYSTANDERS

    def mark_at(share: float) -> tuple[float, ...]:
        deadline = time.monotonic() + SECONDS_FOR_THE_SLOW
        while (done := 1 - stale() / total) < share and time.monotonic() < deadline:
            time.sleep(0.005)
        redis_cpu = sum(cpu_seconds(cache.process.pid) for cache in track.caches)
        return done, time.monotonic(), cpu_seconds(process.pid), redis_cpu

    assert stale() == total
    with started(command, **track.addresses) as process:
        wait_until(lambda: stale() < total, 60, "the first delete")
        start, end = mark_at(0.1), mark_at(0.999)
        share, seconds, cpu, redis_cpu = (b - a for a, b in zip(start, end, strict=True))
        events = share * track.events
        result = Result(
            events / seconds, events / cpu, peak_mib(process.pid), redis_cpu / seconds, 1e6 * redis_cpu / events
        )
        if end[0] >= 0.999:
            # Each primary may hold a witness.
            wait_until(lambda: stale() <= len(track.caches), 20, "every stale key is gone")
            if len(track.caches) == 1:
                result.delay_ms = median_delay_ms(track.kafka, track.caches[0], TOPIC, lone_order(track.shape))
        left = sum(1 for cache in track.caches for _ in cache.client.scan_iter("*:kept-*", count=10_000))
        assert left == BYSTANDERS, "a key that no event names was deleted"
        return result


def lone_order(shape: str) -> Callable[[int], tuple[str, str]]:
    def key_and_event(_: int) -> tuple[str, str]:
        order_id, event = order(shape, random.Random(), 1)
        return f"order-summaries:{order_id}", event

    return key_and_event


def median_delay_ms(kafka: Kafka, cache: Redis, topic: str, make: Callable[[int], tuple[str, str]]) -> float:
    """From producing one event to the deletion of the key that `make` gives with it."""
    producer = Producer({"bootstrap.servers": kafka.brokers, "linger.ms": "0", "acks": "1"})
    cache.client.config_set("notify-keyspace-events", "Kg")
    deletions, delays = cache.client.pubsub(), []
    for number in range(200):
        key, event = make(number)
        deletions.subscribe(f"__keyspace@0__:{key}")
        deletions.get_message(timeout=5)
        cache.client.set(key, "v")
        time.sleep(0.01)
        sent = time.monotonic()
        producer.produce(topic, event, key)
        assert deletions.get_message(timeout=30), "a live event's key was not deleted"
        delays.append(time.monotonic() - sent)
    producer.flush()
    deletions.close()
    cache.client.config_set("notify-keyspace-events", "")
    return 1000 * statistics.median(delays)


def race(commands: dict[str, list[str]], track: Track, rounds: int) -> dict[str, Result]:
    """Interleaves the contenders and keeps each figure's median."""
    runs: dict[str, list[Result]] = {name: [] for name in commands}
    for _ in range(rounds):
        for name, command in commands.items():
            runs[name].append(race_invalidator(command, track))
    return {
        name: Result(*map(statistics.median, zip(*map(astuple, results), strict=True)))
        for name, results in runs.items()
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("contenders", nargs="+", choices=["evictd", "go", "java"])
    parser.add_argument("--events", type=int, default=3_000_000)
    parser.add_argument("--shape", choices=SHAPES, default="order")
    parser.add_argument("--compression", default="lz4")
    parser.add_argument("--skew", type=float, default=0, help="the exponent in Zipf's law; 0 names no key twice")
    parser.add_argument("--against", help="another evictd binary, to race as `before`")
    parser.add_argument("--shards", type=int, default=1, help="more than one makes a Redis Cluster")
    parser.add_argument("--distance-ms", type=int, default=0, help="the round trip to both Kafka and Redis")
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--chart", type=Path, help="an SVG file to draw the result in")
    options = parser.parse_args()
    commands = {name: getattr(contenders, name)() for name in options.contenders}
    if options.against:
        commands["before"] = [options.against, *contenders.evictd()[1:]]
    if options.shards > 1 and "go" in commands:
        commands["go"].append("cluster")
    with prepared_track(options) as track:
        results = race(commands, track, options.rounds)
    heading("contender", "events/s", "per CPU-second", "peak MiB", "Redis busy", "Redis µs", "delay ms")
    for name, r in results.items():
        row([name, *astuple(r)[:3], f"{r.redis_busy:.0%}", r.redis_microseconds, r.delay_ms])
    if options.chart:
        figures = {name: astuple(result)[:3] for name, result in results.items()}
        options.chart.write_text(draw(["Events a second", "Events per CPU-second", "Peak memory, MiB"], figures))


if __name__ == "__main__":
    main()
