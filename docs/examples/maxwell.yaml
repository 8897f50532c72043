# Maxwell sends every table to one topic, so each rule names its own.
namespaces:
  order-lists: { key: "order-lists:{customer_id}:{status}", ttl: 5m }

rules:
  orders:
    topic: maxwell
    envelope: maxwell
    when: { table: orders }
    changed: [customer_id, status]
    evict:
      - order-lists: { customer_id: data.customer_id, status: data.status }

tests:
  - name: an order leaves one list and joins another
    topic: maxwell
    value: { table: orders, type: update, data: { id: 7, customer_id: 42, status: PAID }, old: { status: NEW } }
    evicts: [order-lists:42:NEW, order-lists:42:PAID]
  - name: an update to another column
    topic: maxwell
    value: { table: orders, type: update, data: { customer_id: 42, status: PAID, note: gift }, old: { note: null } }
    evicts: []
  - name: another table
    topic: maxwell
    value: { table: carts, type: insert, data: { customer_id: 42, status: NEW } }
    evicts: []
