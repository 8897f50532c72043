"""Backlogs of many kinds, for breadth.py."""

import json
import random
import struct
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import Any

BY_ID = [{"things": {"id": "data.id"}}]
AVRO = {
    "type": "record",
    "name": "Thing",
    "fields": [{"name": "id", "type": "long"}, *({"name": f"text{n}", "type": "string"} for n in range(10))],
}
PROTO = (
    'syntax = "proto3"; message Thing { fixed64 id = 1; '
    + "".join(f"string text{n} = {n + 2}; " for n in range(10))
    + "}"
)
NAMESPACES = {
    "things": {"key": "things:{id}", "ttl": "15m"},
    "by-email": {"key": "by-email:{email|lower|sha256:16}", "ttl": "15m"},
}
MANY_NAMESPACES = {f"kind{kind}": {"key": f"kind{kind}:{{id}}", "ttl": "15m"} for kind in range(1000)}
SCHEMA_FILES = {"thing.avsc": json.dumps(AVRO), "thing.proto": PROTO}


@dataclass
class Workload:
    name: str
    events: int
    value: Callable[[int], bytes]
    rules: list[dict[str, Any]] = field(default_factory=lambda: [{"evict": BY_ID}])
    namespaces: dict[str, dict[str, str]] = field(default_factory=NAMESPACES.copy)
    compression: str = "lz4"
    partitions: int = 6
    tls: bool = False


def filler(size: int) -> str:
    """JSON members of about this many bytes, of mixed types."""
    dice, members = random.Random(size), list[str]()
    while sum(map(len, members[:50])) * max(1, len(members) / 50) < size:
        value = dice.choice([f"{dice.getrandbits(96):x}", dice.getrandbits(20), [1.5, None, True], {"x": "some words"}])
        members.append(f'"field{len(members)}":{json.dumps(value, separators=(",", ":"))}')
    return ",".join(members)


def numbered(template: str) -> Callable[[int], bytes]:
    """Each `#` becomes the event's number."""
    pieces = template.encode().split(b"#")
    return lambda number: str(number).encode().join(pieces)


def avro_long(number: int) -> bytes:
    number, encoded = number << 1, bytearray()
    while number > 0x7F:
        encoded.append(number & 0x7F | 0x80)
        number >>= 7
    return bytes([*encoded, number])


def workloads() -> Iterator[Workload]:
    some, usual, million = filler(450), numbered(f'{{{filler(450)},"id":#}}'), 1_000_000
    yield Workload("100 B", 2 * million, numbered(f'{{"id":#,{filler(70)}}}'))
    yield Workload("500 B, field first", million, numbered(f'{{"id":#,{some}}}'))
    yield Workload("500 B, field last", million, usual)
    nested = [{"evict": [{"things": {"id": "data.a.b[1].id"}}]}]
    yield Workload("500 B, nested", million, numbered(f'{{"a":{{{some},"b":[0,{{"id":#}}]}}}}'), nested)
    yield Workload("500 B, escaped", million, numbered(f'{{{some},"\\u0069d":"caf\\u00e9\\/#"}}'))
    yield Workload("4 KB", 300_000, numbered(f'{{{filler(4000)},"id":#}}'))
    yield Workload("1 MB", 1500, numbered(f'{{{filler(million)},"id":#}}'))
    for codec in ["zstd", "snappy", "gzip", "none"]:
        yield Workload(f"500 B, {codec}", million, usual, compression=codec)

    row, schema = f'{{"id":#,{filler(150)}}}', f'{{"type":"struct",{filler(3000)}}}'
    change = f'{{"before":{row},"after":{row},"source":{{"table":"things"}},"op":"u"}}'
    for name, envelope, events, template in [
        (
            "CloudEvents",
            "cloudevents",
            million,
            f'{{"specversion":"1.0","id":"#","source":"/s","type":"t","data":{row}}}',
        ),
        ("Debezium", "debezium", million, change),
        ("Debezium, wrapped", "debezium", 300_000, f'{{"schema":{schema},"payload":{change}}}'),
        (
            "Maxwell",
            "maxwell",
            million,
            f'{{"database":"d","table":"things","type":"update","data":{row},"old":{{"field0":1}}}}',
        ),
        (
            "Canal",
            "canal",
            million,
            f'{{"table":"things","type":"UPDATE","isDdl":false,"data":[{row}],"old":[{{"field0":"1"}}]}}',
        ),
    ]:
        yield Workload(name, events, numbered(template), [{"envelope": envelope, "evict": BY_ID}])
    text = b"some twenty more byte"
    avro_rest = (avro_long(len(text)) + text) * 10
    proto_rest = b"".join(bytes([(n + 2) << 3 | 2, len(text)]) + text for n in range(10))
    avro, proto = (
        {"format": "avro", "schema": "thing.avsc"},
        {"format": "protobuf", "schema": "thing.proto", "message": "Thing"},
    )
    yield Workload("Avro", million, lambda n: avro_long(n) + avro_rest, [avro | {"evict": BY_ID}])
    yield Workload(
        "Protobuf", million, lambda n: b"\x09" + struct.pack("<Q", n) + proto_rest, [proto | {"evict": BY_ID}]
    )

    hashed = [{"evict": [{"by-email": {"email": "data.email"}}]}]
    yield Workload("hashed part", million, numbered(f'{{{some},"email":"User#@Example.com"}}'), hashed)
    items = numbered('{"items":[' + ",".join(f'{{"id":"#-{n}","count":1}}' for n in range(500)) + "]}")
    yield Workload("500-item fan-out", 10_000, items, [{"evict": [{"things": {"id": "data.items[*].id"}}]}])
    typed = [numbered(f'{{"type":"kind{kind}",{some},"id":#}}') for kind in range(1000)]
    rules = [{"when": {"data.type": f"kind{kind}"}, "evict": BY_ID} for kind in range(1000)]
    yield Workload("1,000 rules", million, lambda n: typed[n % 1000](n), rules)
    spread = [rule | {"evict": [{f"kind{kind}": {"id": "data.id"}}]} for kind, rule in enumerate(rules)]
    yield Workload("1,000 rules, a namespace each", million, lambda n: typed[n % 1000](n), spread, MANY_NAMESPACES)
    carrying = [numbered(f'{{{some},"stale":"kind{kind}:#"}}') for kind in range(1000)]
    whole = [{"keys": "data.stale"}]
    yield Workload("whole keys of 1,000 namespaces", million, lambda n: carrying[n % 1000](n), whole, MANY_NAMESPACES)
    yield Workload("99% ignored", 3 * million, lambda n: typed[n % 100](n), rules[:1])
    yield Workload("1 partition", million, usual, partitions=1)
    yield Workload("500 partitions", million, usual, partitions=500)
    yield Workload("a hot key", million, numbered(f'{{{some},"at":#,"id":7}}'))
    yield Workload("Redis over TLS", million, usual, tls=True)
