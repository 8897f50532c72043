{{- if and .Values.mappings .Values.existingMappingsConfigMap }}
{{- fail "set mappings or existingMappingsConfigMap, not both" }}
{{- end }}
{{- if not .Values.existingMappingsConfigMap }}
apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ include "evictd.name" . }}-mappings
  labels: {{- include "evictd.labels" . | nindent 4 }}
data:
  {{- range $name, $text := .Values.mappings | default (dict "example.yaml" (.Files.Get "files/example.yaml")) }}
  {{- /* Helm would respell 007 and NO in a file written as values, and so change keys. */}}
  {{- if not (kindIs "string" $text) }}
  {{- fail (printf "mappings.%s must be a file's text: use --set-file (with \\. for the name's dot), or a | block" $name) }}
  {{- end }}
  {{- dict $name $text | toYaml | nindent 2 }}
  {{- end }}
{{- end }}
