"""Measures delay, CPU and memory under steady traffic, second deletes included, and on an idle worker."""

import random
import subprocess
import time

import contenders
from measure import cpu_seconds, heading, metric, peak_mib, row, started
from race import TOPIC, order
from servers import Kafka, Redis, free_port, wait_until

RATES = [1000, 50_000, 200_000]
SECONDS = 10


def main() -> None:
    order_id, event = order("order", random.Random(1), 123456789)
    template = event.replace(order_id, "%d").replace("123456789", "%d")
    heading("worker", "events/s", "p50 ms", "p99 ms", "p99.9 ms", "CPU", "peak MiB")
    with Kafka() as kafka, Redis("--notify-keyspace-events", "Eg") as cache:
        for rate, name in [(rate, name) for rate in RATES for name in ["go", "evictd"]]:
            kafka.create_topic(TOPIC, partitions=6)
            port = free_port()
            command = contenders.go() if name == "go" else contenders.evictd(http_port=port)
            with started(command, brokers=kafka.brokers, redis_port=cache.port) as worker:
                time.sleep(2)
                before = cpu_seconds(worker.pid)
                load = [
                    contenders.go_program("load"),
                    kafka.brokers,
                    str(cache.port),
                    str(rate),
                    str(SECONDS),
                    template,
                ]
                figures = map(float, subprocess.run(load, check=True, stdout=subprocess.PIPE).stdout.split())
                row([name, *figures, f"{(cpu_seconds(worker.pid) - before) / SECONDS:.0%}", peak_mib(worker.pid)])
            kafka.admin.delete_topics([TOPIC])[TOPIC].result(30)
            cache.client.flushall()

        kafka.create_topic(TOPIC, partitions=6)
        with started(contenders.evictd(http_port=port), brokers=kafka.brokers, redis_port=cache.port) as worker:
            wait_until(lambda: metric(port, "evictd_ready"), 30, "the worker is ready")
            before = cpu_seconds(worker.pid)
            time.sleep(2 * SECONDS)
            share = (cpu_seconds(worker.pid) - before) / (2 * SECONDS)
            row(["evictd", "idle", "", "", "", f"{share:.2%}", peak_mib(worker.pid)])


if __name__ == "__main__":
    main()
