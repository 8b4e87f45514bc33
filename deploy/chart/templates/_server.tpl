{{/* A server's settings. Takes root, component and own. */}}
{{- define "lookalike.serverEnv" -}}
{{- $root := .root -}}
{{- $values := $root.Values -}}
{{- $name := include "lookalike.name" $root -}}
- { name: LOOKALIKE_HOST, value: 0.0.0.0 }
- { name: LOOKALIKE_PORT, value: "50051" }
- { name: LOOKALIKE_PROBE_PORT, value: "50052" }
- { name: LOOKALIKE_METRICS_PORT, value: "9090" }
- { name: LOOKALIKE_PROCESSES, value: "{{ .own.processes }}" }
- { name: LOOKALIKE_DRAIN_SECONDS, value: "{{ $values.shutdown.drainSeconds }}" }
{{- $resources := .own.resources | default dict }}
{{- with dig "limits" "cpu" "" $resources | default (dig "requests" "cpu" "" $resources) }}
{{- $cores := toString . | replace "m" "e-3" | float64 }}
# With no limit to go by, it would start a thread for each of the node's cores.
- { name: LOOKALIKE_THREADS, value: "{{ divf $cores $.own.processes | ceil }}" }
{{- end }}
{{- if .own.gpus }}
- { name: LOOKALIKE_DEVICE, value: cuda }
{{- end }}
- { name: LOOKALIKE_HOME, value: /scratch/home }
- { name: LOOKALIKE_SCRATCH, value: /scratch }
- { name: LOOKALIKE_MODELS, value: {{ include "lookalike.place" (list $root "models") | quote }} }
- { name: LOOKALIKE_READ_KEYS, value: /secrets/read-key/keys }
{{- if eq $values.security.mode "mesh" }}
- { name: LOOKALIKE_BEHIND_MESH, value: "true" }
{{- else }}
- { name: LOOKALIKE_TLS_CERT, value: /secrets/tls/tls.crt }
- { name: LOOKALIKE_TLS_KEY, value: /secrets/tls/tls.key }
- { name: LOOKALIKE_TLS_CA, value: /secrets/tls/ca.crt }
{{- end }}
{{- if eq $values.security.mode "mutual-tls" }}
- { name: LOOKALIKE_TLS_CLIENT_CA, value: /secrets/tls/ca.crt }
{{- end }}
{{- with $values.monitoring.otlpEndpoint }}
- { name: LOOKALIKE_OTLP_ENDPOINT, value: {{ quote . }} }
- { name: OTEL_TRACES_SAMPLER, value: parentbased_traceidratio }
- { name: OTEL_TRACES_SAMPLER_ARG, value: "{{ $values.monitoring.traceShare }}" }
{{- end }}
{{- if eq .component "search" }}
{{- if ($values.http).enabled }}
- { name: LOOKALIKE_HTTP_PORT, value: "8080" }
{{- end }}
- { name: LOOKALIKE_WRITE_KEYS, value: /secrets/write-key/keys }
- { name: LOOKALIKE_IMAGE_STORE, value: {{ include "lookalike.place" (list $root "images") | quote }} }
- { name: LOOKALIKE_SNAPSHOTS, value: {{ include "lookalike.place" (list $root "snapshots") | quote }} }
{{ include "lookalike.peerEnv" $root }}
- { name: LOOKALIKE_PEER_CONNECTIONS, value: "{{ max 4 (mul 2 $values.embedding.processes) }}" }
- name: LOOKALIKE_DATABASE
  valueFrom:
    secretKeyRef: { name: {{ $values.postgresql.urlSecret | default (printf "%s-postgresql" $name) | quote }}, key: url }
{{- else if and (eq .component "embedding") $values.redis.enabled }}
- name: LOOKALIKE_REDIS
  valueFrom:
    secretKeyRef: { name: {{ $values.redis.urlSecret | default (printf "%s-redis" $name) | quote }}, key: url }
{{- end }}
{{- include "lookalike.ownEnv" .own }}
{{- end -}}

{{/* `settings` as options, since a misspelt option is an error and a misspelt variable is not. */}}
{{- define "lookalike.serverArgs" -}}
{{- $args := list "serve" .component -}}
{{- range $key, $value := mergeOverwrite (deepCopy .root.Values.settings) (.own.settings | default dict) -}}
{{- $text := ternary $value (toJson $value) (kindIs "string" $value) -}}
{{- $args = append $args (printf "--%s=%s" (replace "_" "-" $key) $text) -}}
{{- end -}}
{{- toJson $args -}}
{{- end -}}
