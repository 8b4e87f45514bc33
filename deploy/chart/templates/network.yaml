{{- if .Values.networkPolicy.enabled }}
{{- /* Traffic between a mesh's proxies uses ports of the mesh's own. */}}
{{- $byPort := ne .Values.security.mode "mesh" }}
# No pod of the release is reachable, except as the policies below allow.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  {{- include "lookalike.metadata" (list . "") | nindent 2 }}
spec:
  policyTypes: [Ingress]
  podSelector:
    matchLabels:
      {{- include "lookalike.selector" (list . "") | nindent 6 }}
{{- $callers := dict
  "search" (list "ingest" "load" "console")
  "embedding" (list "search" "load" "console")
  "clustering" (list "search" "console")
}}
{{- if not .Values.postgresql.urlSecret }}
{{- $_ := set $callers "postgresql" (list "search") }}
{{- end }}
{{- if and .Values.redis.enabled (not .Values.redis.urlSecret) }}
{{- $_ := set $callers "redis" (list "embedding") }}
{{- end }}
{{- range $component, $from := $callers }}
{{- $port := get (dict "postgresql" 5432 "redis" 6379) $component | default 50051 }}
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  {{- include "lookalike.metadata" (list $ $component) | nindent 2 }}
spec:
  policyTypes: [Ingress]
  podSelector:
    matchLabels:
      {{- include "lookalike.selector" (list $ $component) | nindent 6 }}
  ingress:
    - from:
        - podSelector:
            matchLabels:
              {{- include "lookalike.selector" (list $ "") | nindent 14 }}
            matchExpressions:
              - { key: app.kubernetes.io/component, operator: In, values: {{ toJson $from }} }
        {{- if eq $component "search" }}
        {{- range $.Values.networkPolicy.callers }}
        - {{ toJson . }}
        {{- end }}
        {{- end }}
      {{- if $byPort }}
      ports: [{ port: {{ $port }} }{{ if and (eq $component "search") ($.Values.http).enabled }}, { port: 8080 }{{ end }}]
      {{- end }}
    {{- /* An empty `from` would admit everyone. */}}
    {{- if and (eq $port 50051) $.Values.networkPolicy.scrapers }}
    - from: {{ toJson $.Values.networkPolicy.scrapers }}
      {{- if $byPort }}
      ports: [{ port: 9090, endPort: {{ add 9089 (get $.Values $component).processes }} }]
      {{- end }}
    {{- end }}
{{- end }}
{{- end }}
