"""Times `run` on backlogs of many kinds, each beside rdkafka reading the same backlog and discarding it."""

import argparse
import json
import subprocess
import tempfile
import time
import uuid
from itertools import pairwise
from pathlib import Path

import contenders
from confluent_kafka import Producer
from measure import cpu_seconds, heading, metric, peak_mib, reader_rates, row, started
from servers import Kafka, Redis, free_port, wait_until
from workloads import SCHEMA_FILES, Workload, workloads

SCALES = [1, 10]


def produce(kafka: Kafka, topic: str, work: Workload, numbers: range) -> None:
    sizes = {"batch.size": str(64 << 10), "message.max.bytes": str(8 << 20), "sticky.partitioning.linger.ms": "0"}
    producer = Producer(
        {"bootstrap.servers": kafka.brokers, "compression.type": work.compression, "linger.ms": "100"} | sizes
    )
    for start in numbers[:: work.events // 40]:
        for number in range(start, min(start + work.events // 40, numbers.stop)):
            producer.produce(topic, work.value(number))
        producer.flush()


def tls_options(folder: Path, port: int) -> list[str]:
    certificate, key = str(folder / "tls.crt"), str(folder / "tls.key")
    subject = ["-subj", "/CN=bench", "-addext", "subjectAltName=IP:127.0.0.1", "-addext", "basicConstraints=CA:FALSE"]
    create = ["openssl", "req", "-x509", "-newkey", "rsa:2048", "-nodes", "-out", certificate, "-keyout", key]
    subprocess.run([*create, *subject], check=True, capture_output=True)
    (folder / "tls.yaml").write_text("redis: { ca_file: tls.crt }")
    return ["--tls-port", str(port), "--tls-cert-file", certificate, "--tls-key-file", key, "--tls-auth-clients", "no"]


def time_worker(command: list[str], port: int, events: int, **addresses: object) -> tuple[float, float, float]:
    def mark() -> tuple[float, float, float]:
        return metric(port, "evictd_records_total"), time.monotonic(), cpu_seconds(process.pid)

    with started(command, **addresses) as process:
        wait_until(lambda: mark()[0] >= events // 5, 120, "a fifth of the backlog is read", step=0.03)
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


def time_workload(work: Workload, kafka: Kafka, redis_port: int, folder: Path, scales: list[int]) -> None:
    topic, port, mappings = f"topic-{uuid.uuid4()}", free_port(), folder / "mappings.yml"
    rules = {f"rule-{n}": {"topic": topic} | rule for n, rule in enumerate(work.rules)}
    mappings.write_text(json.dumps({"namespaces": work.namespaces, "rules": rules}))
    command = contenders.evictd(mappings, port)
    if work.tls:
        command = [word.replace("redis://", "rediss://") for word in command] + [f"--config={folder}/tls.yaml"]
    kafka.create_topic(topic, work.partitions)
    cells: list[object] = [work.name, len(work.value(work.events))]
    for produced, events in pairwise([0, *(scale * work.events for scale in scales)]):
        produce(kafka, topic, work, range(produced, events))
        rate, per_cpu, peak = time_worker(command, port, events, brokers=kafka.brokers, redis_port=redis_port)
        cells += [rate, peak]
    with started(contenders.ceiling(topic), brokers=kafka.brokers, events=events) as reader:
        _, bare = reader_rates(reader)
    row([*cells, per_cpu, f"{bare / per_cpu:.1f}x"])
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
            for work in workloads():
                if not options.only or any(part in work.name for part in options.only):
                    time_workload(work, kafka, tls_port if work.tls else cache.port, folder, options.scales)


if __name__ == "__main__":
    main()
