"""Measures pattern evictions through the live index, against the SCAN that each would otherwise cost."""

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


def scans(cache: Redis) -> int:
    return int(cache.client.info("commandstats")["cmdstat_scan"]["calls"])


def measure(kafka: Kafka, cache: Redis, mappings: Path) -> dict[str, object]:
    port, producer = free_port(), Producer({"bootstrap.servers": kafka.brokers, "compression.type": "lz4"})
    scan_seconds, _ = to_completion(contenders.go_program("scanttl"), cache.port, "searches:*:7:*")
    untracked = microseconds_per_set(cache)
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
    columns = []
    with tempfile.NamedTemporaryFile("w", suffix=".yaml") as mappings:
        Path(mappings.name).write_text(MAPPINGS)
        for total in [IN_NAMESPACE, 3_000_000]:
            with Kafka() as kafka, Redis() as cache:
                kafka.create_topic("patterns", 3)
                kafka.create_topic("keys", 3)
                cache.generate(IN_NAMESPACE, SEARCH_KEY)
                cache.generate(total - IN_NAMESPACE, "'sessions:' .. n")
                columns.append(measure(kafka, cache, Path(mappings.name)))
    heading("keys in Redis", "300,000", "3,000,000")
    for name in columns[0]:
        row([name, *(column[name] for column in columns)])


if __name__ == "__main__":
    main()
