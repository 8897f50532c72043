# Avro from a Schema Registry, and Protobuf from a schema file. Tests give the decoded value, and run offline.
namespaces:
  invoices: { key: "invoices:{id}", ttl: 5m }
  shipments: { key: "shipments:{id}", ttl: 5m }

rules:
  invoice-issued:
    topic: invoice.issued
    format: avro
    evict:
      - invoices: { id: data.invoice_id }

  shipment-delivered:
    topic: shipments
    format: protobuf
    schema: shipment.proto
    message: ShipmentChanged
    when: { data.state: DELIVERED }
    evict:
      - shipments: { id: data.shipment_id }

tests:
  - name: an invoice
    topic: invoice.issued
    value: { invoice_id: 12 }
    evicts: [invoices:12]
  - name: a delivery
    topic: shipments
    value: { shipment_id: 3, state: DELIVERED }
    evicts: [shipments:3]
