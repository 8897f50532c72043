# A Canal flat message holds many rows, and spells every value as a string.
namespaces:
  stock-levels: { key: "stock-levels:{warehouse}:{sku}", ttl: 1m }

rules:
  stock:
    topic: canal.shop
    envelope: canal
    when: { table: stock }
    evict:
      - stock-levels: { warehouse: data.warehouse, sku: data.sku }

tests:
  - name: each old row belongs to the new row beside it
    topic: canal.shop
    value:
      table: stock
      type: UPDATE
      isDdl: false
      data: [{ warehouse: ams, sku: A, count: "3" }, { warehouse: ber, sku: B, count: "9" }]
      old: [{ count: "4" }, { warehouse: osl }]
    evicts: [stock-levels:ams:A, stock-levels:ber:B, stock-levels:osl:B]
  - name: a truncate
    topic: canal.shop
    value: { table: stock, type: TRUNCATE, isDdl: true }
    evicts: ["stock-levels:*:*"]
