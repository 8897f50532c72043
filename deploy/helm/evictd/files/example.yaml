# What the chart runs until you give it mappings. It names none of your topics or keys, and serves as a smoke test:
# publish {"id": 7} to evictd-example, and the key evictd-example:7 goes.
namespaces:
  evictd-example:
    key: "evictd-example:{id}"
    ttl: 5m

rules:
  example:
    topic: evictd-example
    evict:
      - evictd-example: { id: data.id }

tests:
  - name: an event evicts its key
    topic: evictd-example
    value: { id: 7 }
    evicts: ["evictd-example:7"]
