# One rule serves binary and structured CloudEvents. `data` is the event's data in both.
namespaces:
  user-profiles: { key: "user-profiles:{id}", ttl: 15m, class: profile }

rules:
  user-updated:
    topic: users
    envelope: cloudevents
    when: { type: shop.user.updated }
    evict:
      - user-profiles: { id: data.id }

  # This event has no data. Its subject is a header in binary mode, and a field in structured mode.
  user-deleted:
    topic: users
    envelope: cloudevents
    when: { type: shop.user.deleted }
    evict:
      - user-profiles: { id: [header.ce_subject, value.subject] }

tests:
  - name: binary mode
    topic: users
    headers: { ce_specversion: "1.0", ce_type: shop.user.updated }
    value: { id: 42 }
    evicts: [user-profiles:42]
  - name: structured mode, where the envelope's id is not the user's
    topic: users
    headers: { content-type: application/cloudevents+json }
    value: { specversion: "1.0", id: event-1, type: shop.user.updated, data: { id: 42 } }
    evicts: [user-profiles:42]
  - name: structured mode with encoded data
    topic: users
    headers: { Content-Type: Application/CloudEvents+JSON }
    value: { specversion: "1.0", type: shop.user.updated, data_base64: eyJpZCI6NDJ9 }
    evicts: [user-profiles:42]
  - name: a binary event with no data is not a tombstone
    topic: users
    headers: { ce_specversion: "1.0", ce_type: shop.user.deleted, ce_subject: 42 }
    value: null
    evicts: [user-profiles:42]
  - name: a bare event is not a CloudEvent
    topic: users
    value: { id: 42 }
    evicts: []
    rejected: true
