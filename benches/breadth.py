"""Times `run` on backlogs of many kinds, each beside rdkafka reading the same backlog and discarding it."""

import argparse
import json
import subprocess
import tempfile
import time
import uuid
from collections import deque
from dataclasses import dataclass
from itertools import groupby, pairwise, repeat
from pathlib import Path

import contenders
from confluent_kafka import Producer
from measure import cpu_seconds, heading, metric, peak_mib, reader_rates, row, started
from servers import Kafka, Redis, free_port, wait_until
from workloads import SCHEMA_FILES, Backlog, Workload, workloads

SCALES = [1, 10]


@dataclass
class Bench:
    kafka: Kafka
    redis_port: int
    tls_port: int
    folder: Path


def produce(kafka: Kafka, topic: str, backlog: Backlog, numbers: range) -> None:
    sizes = {"batch.size": str(64 << 10), "message.max.bytes": str(8 << 20), "sticky.partitioning.linger.ms": "0"}
    producer = Producer(
        {"bootstrap.servers": kafka.brokers, "compression.type": backlog.compression, "linger.ms": "100"} | sizes
    )
    step = backlog.events // 10
    for start in numbers[::step]:
        some = range(start, min(start + step, numbers.stop))
        keys = map(backlog.key, some) if backlog.key else repeat(None)
        # `map` makes the calls with no bytecode between them, which is most of what a loop would cost.
        deque(map(producer.produce, repeat(topic), map(backlog.value, some), keys), maxlen=0)
        producer.flush()


def tls_options(folder: Path, port: int) -> list[str]:
    certificate, key = str(folder / "tls.crt"), str(folder / "tls.key")
    subject = ["-subj", "/CN=bench", "-addext", "subjectAltName=IP:127.0.0.1", "-addext", "basicConstraints=CA:FALSE"]
    create = ["openssl", "req", "-x509", "-newkey", "rsa:2048", "-nodes", "-out", certificate, "-keyout", key]
    subprocess.run([*create, *subject], check=True, capture_output=True)
    return ["--tls-port", str(port), "--tls-cert-file", certificate, "--tls-key-file", key, "--tls-auth-clients", "no"]


def time_worker(command: list[str], port: int, events: int, **addresses: object) -> tuple[float, float, float]:
    def mark() -> tuple[float, float, float]:
        return metric(port, "evictd_records_total"), time.monotonic(), cpu_seconds(process.pid)

    with started(command, **addresses) as process:
        wait_until(lambda: mark()[0] >= events // 5, 120, "a fifth of the backlog is read", step=0.01)
        first = last = mark()
        # A scrape costs the worker too, so each waits out half of what seems to be left.
        while last[0] < events:
            assert last[1] - first[1] < 120, "the backlog wasn't read"
            left = (events - last[0]) * (last[1] - first[1]) / (last[0] - first[0]) if last[0] > first[0] else 0.05
            time.sleep(min(max(left / 2, 0.005), 0.5))
            last = mark()
        read, seconds, cpu = (b - a for a, b in zip(first, last, strict=True))
        assert metric(port, "evictd_keys_requested_total") > 0, "the rules matched nothing"
        return read / seconds, read / cpu, peak_mib(process.pid)


def time_workload(bench: Bench, work: Workload, topic: str, events: int) -> tuple[float, float, float]:
    port, mappings, settings = free_port(), bench.folder / "mappings.yml", bench.folder / "settings.yml"
    rules = {f"rule-{n}": {"topic": topic} | rule for n, rule in enumerate(work.rules)}
    mappings.write_text(json.dumps({"namespaces": work.namespaces, "rules": rules}))
    other = {"other": {"url": f"redis://127.0.0.1:{bench.redis_port}/1"}} if work.caches > 1 else {}
    settings.write_text(json.dumps({"redis": {"ca_file": "tls.crt"} if work.tls else {}, "caches": other}))
    command = [*contenders.evictd(mappings, port), f"--config={settings}"]
    if work.tls:
        command = [word.replace("redis://", "rediss://") for word in command]
    addresses = {"brokers": bench.kafka.brokers, "redis_port": bench.tls_port if work.tls else bench.redis_port}
    # Each cache reads every record.
    rate, per_cpu, peak = time_worker(command, port, events * work.caches, **addresses)
    return rate / work.caches, per_cpu / work.caches, peak


def time_backlog(bench: Bench, backlog: Backlog, works: list[Workload], scales: list[int]) -> None:
    topic, kafka = f"topic-{uuid.uuid4()}", bench.kafka
    kafka.create_topic(topic, backlog.partitions)
    by_scale = []
    for produced, events in pairwise([0, *(scale * backlog.events for scale in scales)]):
        produce(kafka, topic, backlog, range(produced, events))
        by_scale.append([time_workload(bench, work, topic, events) for work in works])
    with started(contenders.ceiling(topic), brokers=kafka.brokers, events=events) as reader:
        _, bare = reader_rates(reader)
    for work, *runs in zip(works, *by_scale, strict=True):
        figures, per_cpu = [figure for rate, _, peak in runs for figure in (rate, peak)], runs[-1][1]
        row([work.name, len(backlog.value(backlog.events)), *figures, per_cpu, f"{bare / per_cpu:.1f}x"])
    kafka.admin.delete_topics([topic])[topic].result(30)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("only", nargs="*", help="run the workloads whose names hold one of these")
    parser.add_argument("--scales", type=int, nargs="+", default=SCALES, help="rising multiples of each backlog")
    options = parser.parse_args()
    by_scale = [f"{figure}, {scale}x" for scale in options.scales for figure in ["events/s", "peak MiB"]]
    heading("backlog", "bytes", *by_scale, "per CPU-second", "CPU against a bare read")
    with tempfile.TemporaryDirectory(prefix="evictd-bench-") as name:
        folder, tls_port = Path(name), free_port()
        for file, text in SCHEMA_FILES.items():
            (folder / file).write_text(text)
        with Kafka() as kafka, Redis(*tls_options(folder, tls_port)) as cache:
            bench = Bench(kafka, cache.port, tls_port, folder)
            chosen = (work for work in workloads() if any(part in work.name for part in options.only or [""]))
            for backlog, works in groupby(chosen, lambda work: work.backlog):
                time_backlog(bench, backlog, list(works), options.scales)


if __name__ == "__main__":
    main()
