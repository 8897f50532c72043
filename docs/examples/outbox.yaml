# Debezium's outbox router needs no envelope: a path reads on into a string that holds JSON.
namespaces:
  order-summaries: { key: "order-summaries:{order_id}", ttl: 30m }
  customer-orders: { key: "customer-orders:{customer_id}", ttl: 5m }

rules:
  order-events:
    topic: outbox.event.order
    key_format: json # the JSON converter quotes the aggregate's id; leave this out with the string converter
    evict:
      - order-summaries: { order_id: key }
      - customer-orders: { customer_id: data.customerId }

tests:
  - name: the payload as a string
    topic: outbox.event.order
    key: '"7"'
    raw: '"{\"customerId\": 42}"'
    evicts: [order-summaries:7, customer-orders:42]
  - name: the payload expanded
    topic: outbox.event.order
    key: '"7"'
    value: { customerId: 42 }
    evicts: [order-summaries:7, customer-orders:42]
