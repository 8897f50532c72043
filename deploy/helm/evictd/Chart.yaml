apiVersion: v2
name: evictd
description: Reads events from Kafka and deletes the Redis keys that they make stale.
type: application
version: 0.1.1
appVersion: 0.1.1
kubeVersion: ">=1.27.0-0"
keywords: [kafka, redis, cache, invalidation]
