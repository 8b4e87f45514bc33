{{- $metadata := include "lookalike.metadata" (list . "") | fromYaml }}
{{- if .Values.monitoring.operator }}
{{- $labelled := merge (deepCopy $metadata) (dict "labels" .Values.monitoring.labels) }}
apiVersion: monitoring.coreos.com/v1
kind: PodMonitor
metadata:
  {{- toYaml $labelled | nindent 2 }}
spec:
  jobLabel: app
  selector:
    matchLabels:
      {{- include "lookalike.selector" (list . "") | nindent 6 }}
  podMetricsEndpoints:
    {{- range until (int (max .Values.search.processes .Values.embedding.processes .Values.clustering.processes)) }}
    - port: metrics-{{ . }}
    {{- end }}
---
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  {{- toYaml $labelled | nindent 2 }}
spec:
  {{- .Files.Get "files/alerts.yaml" | nindent 2 }}
{{- end }}
{{- if .Values.monitoring.dashboard }}
---
apiVersion: v1
kind: ConfigMap
metadata:
  {{- merge $metadata (dict "labels" (dict "grafana_dashboard" "1")) | toYaml | nindent 2 }}
data:
  lookalike.json: {{ .Files.Get "files/dashboard.json" | toJson }}
{{- end }}
