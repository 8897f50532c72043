apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ include "evictd.name" . }}-settings
  labels: {{- include "evictd.labels" . | nindent 4 }}
data:
  evictd.yaml: | {{- include "evictd.settings" . | nindent 4 }}
