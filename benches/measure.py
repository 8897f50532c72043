"""Starts a program and watches what it costs."""

import os
import subprocess
import tempfile
import time
import urllib.request
import uuid
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

Process = subprocess.Popen[bytes]


def cpu_seconds(pid: int) -> float:
    user, system = Path(f"/proc/{pid}/stat").read_text().rsplit(")")[1].split()[11:13]
    return (int(user) + int(system)) / os.sysconf("SC_CLK_TCK")


def peak_mib(pid: int) -> float:
    return int(Path(f"/proc/{pid}/status").read_text().split("VmHWM:")[1].split()[0]) / 1024


@contextmanager
def started(command: list[str], **values: object) -> Iterator[Process]:
    words = [word.format(group=f"bench-{uuid.uuid4()}", **values) for word in command]
    with tempfile.TemporaryFile("w+") as log:
        process = subprocess.Popen(words, stdout=subprocess.PIPE, stderr=log)
        try:
            yield process
        except Exception:
            log.seek(0)
            print(log.read()[-2000:])
            raise
        finally:
            process.kill()
            process.wait()


def to_completion(*command: object, exits: int = 0) -> tuple[float, float]:
    """Seconds and peak MiB."""
    begun, peak = time.monotonic(), 0.0
    with tempfile.TemporaryFile("w+") as log:
        process = subprocess.Popen([str(word) for word in command], stdout=subprocess.DEVNULL, stderr=log)
        while process.poll() is None:
            # The last look may find it gone.
            peak = max(peak, _peak_if_alive(process.pid))
            time.sleep((time.monotonic() - begun) / 200)
        log.seek(0)
        assert process.returncode == exits, log.read()[-2000:]
    return time.monotonic() - begun, peak


def _peak_if_alive(pid: int) -> float:
    try:
        return peak_mib(pid)
    except (IndexError, OSError):
        return 0


def reader_rates(process: Process) -> tuple[float, float]:
    """Events a second and per CPU-second of the ceiling, which prints its count twice."""
    assert process.stdout
    marks = [(int(process.stdout.readline()), time.monotonic(), cpu_seconds(process.pid)) for _ in range(2)]
    events, seconds, cpu = (end - start for start, end in zip(*marks, strict=True))
    return events / seconds, events / cpu


def metric(port: int, name: str) -> float:
    """The sum of a worker's series that start with `name`; 0 until it listens."""
    try:
        with urllib.request.urlopen(f"http://127.0.0.1:{port}/metrics") as page:
            lines = page.read().decode().splitlines()
    except OSError:
        return 0
    return sum(float(line.rsplit(" ", 1)[1]) for line in lines if line.startswith(name))


def row(cells: Sequence[object]) -> None:
    """Prints a row of a Markdown table."""

    def text(cell: object) -> str:
        if isinstance(cell, float):
            return f"{float(f'{cell:.3g}'):,.0f}" if cell >= 100 else f"{cell:.3g}"
        return f"{cell:,}" if isinstance(cell, int) else str(cell)

    print(f"| {' | '.join(map(text, cells))} |", flush=True)


def heading(*cells: str) -> None:
    print()
    row(cells)
    print("|---" + "|--:" * (len(cells) - 1) + "|")
