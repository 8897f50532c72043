"""Measures pattern evictions through the live index, against the SCAN that each would otherwise cost."""

import argparse
import signal
import statistics
import subprocess
import tempfile
import time
from pathlib import Path

import contenders
from confluent_kafka import Producer
from measure import cpu_seconds, heading, metric, row, started, to_completion
from race import median_delay_ms
from servers import Kafka, Redis, free_port, wait_until

IN_NAMESPACE, CUSTOMERS, BURST = 300_000, 100_000, 300_000
MAPPINGS = """
namespaces:
  searches: { key: "searches:{status}:{customer}:{page}", ttl: 5m, again_after: 1s }
  orders: { key: "orders:{id}", ttl: 5m }
rules:
  by-pattern: { topic: patterns, evict: [{ searches: { customer: data.id, rest: "*" } }] }
  by-key: { topic: keys, evict: [{ orders: { id: data.id } }] }
"""
SEARCH_KEY = f"'searches:CONFIRMED:' .. (10000000 + n % {CUSTOMERS}) .. ':' .. math.floor(n / {CUSTOMERS})"


def microseconds_per_set(cache: Redis) -> float:
    """Redis's own CPU time, for pipelined writes in the tracked namespace."""
    command = (
        f"redis-benchmark -h 127.0.0.1 -p {cache.port} -n 500000 -P 16 -c 8 -r 1000 SET searches:NEW:__rand_int__:0 v"
    )
    costs = []
    for _ in range(3):
        before = cpu_seconds(cache.process.pid)
        subprocess.run(command.split(), check=True, capture_output=True)
        costs.append((cpu_seconds(cache.process.pid) - before) / 0.5)
    return statistics.median(costs)


def scan_stats(cache: Redis) -> dict[str, int]:
    return dict(cache.client.info("commandstats")["cmdstat_scan"])


def scans(cache: Redis) -> int:
    return scan_stats(cache)["calls"]


def pass_seconds(cache: Redis) -> float:
    """An unthrottled SCAN pass, for a pattern that matches nothing."""
    return to_completion(contenders.go_program("scanttl"), cache.port, "searches:*:7:*")[0]


def first_pattern(kafka: Kafka, cache: Redis, mappings: Path) -> dict[str, object]:
    """The event waits in Kafka, and the clock runs from the worker's launch. The passes are timed before and after."""
    passes, producer = [pass_seconds(cache) for _ in range(3)], Producer({"bootstrap.servers": kafka.brokers})
    keys = [f"searches:CONFIRMED:10000007:{page}" for page in range(IN_NAMESPACE // CUSTOMERS)]
    assert cache.client.exists(*keys) == len(keys)
    producer.produce("patterns", '{"id":10000007}')
    producer.flush()
    begun, cpu, in_scans = time.monotonic(), cpu_seconds(cache.process.pid), scan_stats(cache)["usec"]
    with started(contenders.evictd(mappings), brokers=kafka.brokers, redis_port=cache.port):
        wait_until(lambda: not cache.client.exists(*keys), 120, "the first pattern")
        seconds, cpu = time.monotonic() - begun, cpu_seconds(cache.process.pid) - cpu
    in_scans = scan_stats(cache)["usec"] - in_scans
    scan_seconds = statistics.median(passes + [pass_seconds(cache) for _ in range(3)])
    return {
        "one unthrottled SCAN pass, s": scan_seconds,
        "from a start until the first pattern's keys are gone, s": seconds,
        "... in such passes": seconds / scan_seconds,
        "share of that time that Redis spent in SCAN": in_scans / 1e6 / seconds,
        "... and on anything at all": cpu / seconds,
    }


def measure(kafka: Kafka, cache: Redis, mappings: Path) -> dict[str, object]:
    port, producer = free_port(), Producer({"bootstrap.servers": kafka.brokers, "compression.type": "lz4"})
    scan_seconds, untracked = pass_seconds(cache), microseconds_per_set(cache)
    with started(contenders.evictd(mappings, port), brokers=kafka.brokers, redis_port=cache.port) as worker:
        wait_until(lambda: metric(port, "evictd_index_ready") and metric(port, "evictd_ready"), 120, "the index")
        bytes_per_key, seeded = metric(port, "evictd_index_bytes") / metric(port, "evictd_index_keys"), scans(cache)
        tracked = microseconds_per_set(cache)
        delay = median_delay_ms(kafka, cache, "patterns", lambda n: (f"searches:NEW:{n}:1", f'{{"id":{n}}}'))
        quiet = median_delay_ms(kafka, cache, "keys", lambda n: (f"orders:{n}", f'{{"id":{n}}}'))

        # The burst waits in Kafka, so that the producer's speed doesn't count.
        worker.send_signal(signal.SIGSTOP)
        for number in range(BURST):
            producer.produce("patterns", f'{{"id":{10_000_000 + number}}}')
            if number % 50_000 == 0:
                producer.flush()
        producer.flush()
        worker.send_signal(signal.SIGCONT)
        begun = time.monotonic()
        wait_until(lambda: metric(port, "evictd_invalidation_delay_seconds_count") >= BURST + 400, 120, "the burst")
        rate = BURST / (time.monotonic() - begun)
        assert metric(port, "evictd_keys_removed_total") >= IN_NAMESPACE

        def beside_patterns(number: int) -> tuple[str, str]:
            for customer in range(number * 100, number * 100 + 100):
                producer.produce("patterns", f'{{"id":{10_000_000 + customer}}}')
            return f"orders:busy-{number}", f'{{"id":"busy-{number}"}}'

        busy = median_delay_ms(kafka, cache, "keys", beside_patterns)
        producer.flush()
        return {
            "one unthrottled SCAN pass, ms": 1000 * scan_seconds,
            "median delay of a pattern event, ms": delay,
            "... as a share of that pass": f"1/{1000 * scan_seconds / delay:.0f}",
            "pattern events a second": rate,
            "... against one SCAN pass for each": f"{rate * scan_seconds:,.0f}x",
            "SCANs after seeding": scans(cache) - seeded,
            "median delay of an exact key, ms": quiet,
            "... beside 100 pattern events every 10 ms": busy,
            "index bytes per 29-byte key": bytes_per_key,
            "Redis CPU per SET, untracked, µs": untracked,
            "... tracked": tracked,
        }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--keys", type=int, nargs="+", default=[IN_NAMESPACE, 3_000_000], help="a column for each")
    parser.add_argument("--start", action="store_true", help="only the first pattern after a start")
    arguments, columns = parser.parse_args(), []
    with tempfile.NamedTemporaryFile("w", suffix=".yaml") as mappings:
        Path(mappings.name).write_text(MAPPINGS)
        for total in arguments.keys:
            with Kafka() as kafka, Redis() as cache:
                kafka.create_topic("patterns", 3)
                kafka.create_topic("keys", 3)
                cache.generate(IN_NAMESPACE, SEARCH_KEY)
                cache.generate(total - IN_NAMESPACE, "'sessions:' .. n")
                columns.append((first_pattern if arguments.start else measure)(kafka, cache, Path(mappings.name)))
    heading("keys in Redis", *(f"{total:,}" for total in arguments.keys))
    for name in columns[0]:
        row([name, *(column[name] for column in columns)])


if __name__ == "__main__":
    main()
