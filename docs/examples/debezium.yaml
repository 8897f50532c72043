# `data` is each row in turn, so an update evicts the old row's keys and the new row's.
# For the old e-mail address, PostgreSQL needs: ALTER TABLE customers REPLICA IDENTITY FULL;
namespaces:
  customers: { key: "customers:{id}", ttl: 15m, class: profile }
  customer-by-email: { key: "customer-by-email:{email|lower|sha256:16}", ttl: 15m, class: profile }
  articles: { key: "articles:{id}", ttl: 5m }

rules:
  postgres-customers:
    topic: shop.public.customers
    envelope: debezium
    evict:
      - customers: { id: data.id }
      - customer-by-email: { email: data.email }

  mongo-articles:
    topic: cms.site.articles
    envelope: debezium
    evict:
      - articles: { id: data._id }

tests:
  - name: a changed address
    topic: shop.public.customers
    key: { id: 42 }
    value: { op: u, before: { id: 42, email: old@example.test }, after: { id: 42, email: new@example.test } }
    evicts: [customers:42, customer-by-email:bb25da7bd33e4209, customer-by-email:15274aa2e9c43621]
  - name: under the default replica identity the old address is unknown, and that is reported
    topic: shop.public.customers
    key: { id: 42 }
    value: { op: u, before: null, after: { id: 42, email: new@example.test } }
    evicts: [customers:42, customer-by-email:15274aa2e9c43621]
    rejected: true
  - name: a tombstone evicts what its key names
    topic: shop.public.customers
    key: { id: 42 }
    value: null
    evicts: [customers:42]
  - name: a truncate empties both namespaces
    topic: shop.public.customers
    value: { op: t }
    evicts: ["customers:*", "customer-by-email:*"]
  - name: a MongoDB update needs no pre-image for its id
    topic: cms.site.articles
    key: { id: '{"$oid": "65aa00000000000000000001"}' }
    value: { op: u, before: null, after: '{"_id": {"$oid": "65aa00000000000000000001"}, "title": "Hello"}' }
    evicts: [articles:65aa00000000000000000001]
