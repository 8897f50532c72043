"""Backlogs of many kinds, for breadth.py."""

import base64
import json
import random
import struct
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field, replace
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


USUAL = 400_000


@dataclass(frozen=True)
class Backlog:
    """A topic's contents. Workloads that follow one another with equal backlogs share a topic."""

    value: Callable[[int], bytes]
    events: int = USUAL
    key: Callable[[int], bytes] | None = None
    compression: str = "lz4"
    partitions: int = 6


@dataclass
class Workload:
    name: str
    backlog: Backlog
    rules: list[dict[str, Any]] = field(default_factory=lambda: [{"evict": BY_ID}])
    namespaces: Mapping[str, Mapping[str, object]] = field(default_factory=NAMESPACES.copy)
    tls: bool = False
    caches: int = 1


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
    return lambda number: (b"%d" % number).join(pieces)


def avro_long(number: int) -> bytes:
    number, encoded = number << 1, bytearray()
    while number > 0x7F:
        encoded.append(number & 0x7F | 0x80)
        number >>= 7
    return bytes([*encoded, number])


def things(**fields: object) -> dict[str, dict[str, object]]:
    return {"things": {"key": "things:{id}", "ttl": "15m"} | fields}


def evicting(**bindings: object) -> list[dict[str, Any]]:
    return [{"evict": [{"things": bindings}]}]


def workloads() -> Iterator[Workload]:
    usual = Backlog(numbered(f'{{{filler(450)},"id":#}}'))
    yield from shapes(usual)
    yield from formats()
    yield from values()
    yield from many_rules()
    yield from places(usual)


def shapes(usual: Backlog) -> Iterator[Workload]:
    some = filler(450)
    yield Workload("100 B", Backlog(numbered(f'{{"id":#,{filler(70)}}}'), 2 * USUAL))
    yield Workload("500 B, field first", Backlog(numbered(f'{{"id":#,{some}}}')))
    nested = Backlog(numbered(f'{{"a":{{{some},"b":[0,{{"id":#}}]}}}}'))
    yield Workload("500 B, nested", nested, evicting(id="data.a.b[1].id"))
    yield Workload("500 B, escaped", Backlog(numbered(f'{{{some},"\\u0069d":"caf\\u00e9\\/#"}}')))
    yield Workload("4 KB", Backlog(numbered(f'{{{filler(4000)},"id":#}}'), USUAL // 4))
    yield Workload("1 MB", Backlog(numbered(f'{{{filler(1_000_000)},"id":#}}'), 300))
    for codec in ["zstd", "snappy", "gzip", "none"]:
        yield Workload(f"500 B, {codec}", replace(usual, compression=codec))
    yield Workload("1 partition", replace(usual, partitions=1))
    yield Workload("500 partitions", replace(usual, partitions=500))
    yield Workload("a hot key", Backlog(numbered(f'{{{some},"at":#,"id":7}}')))


def formats() -> Iterator[Workload]:
    row, schema = f'{{"id":#,{filler(150)}}}', f'{{"type":"struct",{filler(3000)}}}'
    change = f'{{"before":{row},"after":{row},"source":{{"table":"things"}},"op":"u"}}'
    for name, template in {
        "CloudEvents": f'{{"specversion":"1.0","id":"#","source":"/s","type":"t","data":{row}}}',
        "Debezium": change,
        "Maxwell": f'{{"database":"d","table":"things","type":"update","data":{row},"old":{{"field0":1}}}}',
        "Canal": f'{{"table":"things","type":"UPDATE","isDdl":false,"data":[{row}],"old":[{{"field0":"1"}}]}}',
    }.items():
        yield Workload(name, Backlog(numbered(template)), [{"envelope": name.lower(), "evict": BY_ID}])
    wrapped = Backlog(numbered(f'{{"schema":{schema},"payload":{change}}}'), USUAL // 2)
    yield Workload("Debezium, wrapped", wrapped, [{"envelope": "debezium", "evict": BY_ID}])

    price = '{"field":"price","name":"org.apache.kafka.connect.data.Decimal","parameters":{"scale":"2"}}'
    connect = f'{{"schema":{{"fields":[{price}],{filler(300)}}},"payload":{{"price":"BBo=","id":#,{filler(100)}}}}}'
    yield Workload(
        "Connect's wrapper, Struct key",
        Backlog(numbered(connect), key=numbered("Struct{region=eu-west,id=#}")),
        evicting(id="key.id", price="data.price"),
        things(key="things:{id}:{price}"),
    )

    text = b"some twenty more byte"
    avro_rest = (avro_long(len(text)) + text) * 10
    proto_rest = b"".join(bytes([(n + 2) << 3 | 2, len(text)]) + text for n in range(10))
    avro = [{"format": "avro", "schema": "thing.avsc", "evict": BY_ID}]
    proto = [{"format": "protobuf", "schema": "thing.proto", "message": "Thing", "evict": BY_ID}]
    yield Workload("Avro", Backlog(lambda n: avro_long(n) + avro_rest), avro)
    yield Workload("Protobuf", Backlog(lambda n: b"\x09" + struct.pack("<Q", n) + proto_rest), proto)


def values() -> Iterator[Workload]:
    """Keys whose parts are worked out from the event, not copied from it."""
    dice, some = random.Random(0), filler(280)

    def order() -> Callable[[int], bytes]:
        at = f"2026-{dice.randint(1, 12):02}-{dice.randint(1, 28):02}T{dice.randrange(24):02}:30:00.250-08:00"
        price = base64.b64encode(dice.randrange(1 << 23).to_bytes(3)).decode()
        return numbered(
            f'{{{some},"id":#,"email":"User#@Example.com","slug":"A Lamp, No. #","at":"{at}","price":"{price}",'
            f'"owner":"{dice.getrandbits(128):032X}"}}'
        )

    orders = [order() for _ in range(997)]
    backlog = Backlog(lambda n: orders[n % len(orders)](n))
    yield Workload("hashed part", backlog, [{"evict": [{"by-email": {"email": "data.email"}}]}])
    yield Workload(
        "`date` in a zone, `uuid`",
        backlog,
        evicting(id="data.id", day="data.at", owner="data.owner"),
        things(key="things:{id}:{day|date:Asia/Tokyo}:{owner|uuid}"),
    )
    slug = {"text": "{data.id}-{data.slug}", "replace": ["[^A-Za-z0-9]+", "-"]}
    yield Workload(
        "`text`, `replace`, `decimal`",
        backlog,
        evicting(slug=slug, price={"path": "data.price", "decimal": 2}),
        things(key="things:{slug}:{price}"),
    )
    versioned = [{"evict": [BY_ID[0] | {"version": "data.at"}]}]
    yield Workload("`version`, an instant", backlog, versioned, things(version="cached.at"))
    items = numbered('{"items":[' + ",".join(f'{{"id":"#-{n}","count":1}}' for n in range(500)) + "]}")
    yield Workload("500-item fan-out", Backlog(items, 3000), evicting(id="data.items[*].id"))


def many_rules() -> Iterator[Workload]:
    some = filler(420)
    kinds = [numbered(f'{{"type":"kind{kind}",{some},"stale":"kind{kind}:#","id":#}}') for kind in range(1000)]
    backlog = Backlog(lambda n: kinds[n % 1000](n))
    rules = [{"when": {"data.type": f"kind{kind}"}, "evict": BY_ID} for kind in range(1000)]
    yield Workload("1,000 rules", backlog, rules)
    spread = [rule | {"evict": [{f"kind{kind}": {"id": "data.id"}}]} for kind, rule in enumerate(rules)]
    yield Workload("1,000 rules, a namespace each", backlog, spread, MANY_NAMESPACES)
    yield Workload("whole keys of 1,000 namespaces", backlog, [{"keys": "data.stale"}], MANY_NAMESPACES)
    yield Workload("99% ignored", backlog, [{"when": {"data.type": [f"kind{n}" for n in range(10)]}, "evict": BY_ID}])


def places(usual: Backlog) -> Iterator[Workload]:
    """One backlog, and the ways in which its keys can reach Redis."""
    yield Workload("500 B, field last", usual)
    yield Workload("Redis over TLS", usual, tls=True)
    yield Workload("a shadow rule too", usual, [{"evict": BY_ID}, {"evict": BY_ID, "shadow": True}])
    yield Workload("`field`, `announce`", usual, namespaces=things(key="things", field="{id}", announce="evictions"))
    yield Workload("`at_most_every`", usual, namespaces=things(at_most_every="5s"))
    yield Workload("two caches", usual, namespaces=things(cache=["default", "other"]), caches=2)
