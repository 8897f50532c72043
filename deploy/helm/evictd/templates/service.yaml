apiVersion: v1
kind: Service
metadata:
  name: {{ include "evictd.name" . }}
  labels: {{- include "evictd.labels" . | nindent 4 }}
spec:
  clusterIP: None
  # It serves only metrics, which matter most when a worker isn't ready.
  publishNotReadyAddresses: true
  selector: {{- include "evictd.workers" . | nindent 4 }}
  ports:
    - { name: http, port: 9464, targetPort: http }
