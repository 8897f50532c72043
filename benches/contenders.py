"""How each program is built and started. A command holds {brokers}, {redis_port}, {group} and {events}."""

import importlib
import json
import os
import subprocess
import sys
from functools import cache
from pathlib import Path
from types import ModuleType

from servers import CACHE, HERE, free_port

PEERS = HERE / "peers"
ARGUMENTS = ["{brokers}", "{redis_port}", "{group}"]
EVICTD = os.environ.get("EVICTD", str(HERE.parent / "target/release/evictd"))


def run(*command: object, cwd: Path = HERE) -> None:
    subprocess.run([str(word) for word in command], cwd=cwd, check=True, stdout=sys.stderr)


@cache
def go_program(name: str) -> str:
    run("go", "build", "-buildvcs=false", "-o", CACHE / name, f"./{name}", cwd=PEERS / "go")
    return str(CACHE / name)


def evictd(mappings: Path = HERE / "mappings.yaml", http_port: int | None = None) -> list[str]:
    servers = ["--brokers", "{brokers}", "--redis", "redis://127.0.0.1:{redis_port}", "--group", "{group}"]
    return [EVICTD, "run", "--mappings", str(mappings), "--listen", f"127.0.0.1:{http_port or free_port()}", *servers]


def generate_client(mappings: Path, language: str, target: Path, *options: str) -> Path:
    command = [EVICTD, "schema", "--mappings", str(mappings), "--format", language, *options]
    target.write_bytes(subprocess.run(command, check=True, stdout=subprocess.PIPE).stdout)
    return target


def python_client(mappings: Path) -> ModuleType:
    """Generates the client beside the mappings, and imports it."""
    generate_client(mappings, "python", mappings.with_name("generated_cache.py"))
    sys.path.append(str(mappings.parent))
    return importlib.import_module("generated_cache")


def java() -> list[str]:
    built = CACHE / "java"
    if not (built / "BatchListener.class").exists():
        run("mvn", "-q", "-B", "dependency:copy-dependencies", f"-DoutputDirectory={built}", cwd=PEERS / "java")
        run("javac", "-cp", f"{built}/*", "-d", built, PEERS / "java" / "BatchListener.java")
    return ["java", "-Xmx512m", "-XX:+UseParallelGC", "-cp", f"{built}:{built}/*", "BatchListener", *ARGUMENTS]


def go() -> list[str]:
    return [go_program("consumer"), *ARGUMENTS]


def ceiling(topic: str) -> list[str]:
    return [ceiling_program(), "{brokers}", "{group}", "{events}", topic]


@cache
def ceiling_program() -> str:
    build = ["cargo", "build", "-q", "--release", "--locked", "--bench", "ceiling", "--message-format", "json"]
    lines = subprocess.run(build, cwd=HERE.parent, check=True, stdout=subprocess.PIPE).stdout.splitlines()
    return str(next(a["executable"] for a in map(json.loads, lines) if a.get("target", {}).get("name") == "ceiling"))
