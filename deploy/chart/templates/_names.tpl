{{/* What begins each object's name. Short enough for a CronJob's, and for its Jobs'. */}}
{{- define "lookalike.name" -}}
{{- $name := ternary .Release.Name (printf "%s-lookalike" .Release.Name) (contains "lookalike" .Release.Name) -}}
{{- if gt (len $name) 40 -}}
{{- fail (printf "the release's name is too long: %q has over 40 characters" $name) -}}
{{- end -}}
{{- $name -}}
{{- end -}}

{{/* These take a list of the root and a component's name. */}}
{{- define "lookalike.selector" -}}
app.kubernetes.io/name: lookalike
app.kubernetes.io/instance: {{ (first .).Release.Name | quote }}
{{- with last . }}
app.kubernetes.io/component: {{ . }}
{{- end }}
{{- end -}}

{{- define "lookalike.metadata" -}}
{{- $root := first . -}}
name: {{ include "lookalike.name" $root }}{{ with last . }}-{{ . }}{{ end }}
namespace: {{ $root.Release.Namespace | quote }}
labels:
  {{- include "lookalike.selector" . | nindent 2 }}
  app.kubernetes.io/version: {{ $root.Chart.AppVersion | quote }}
  app.kubernetes.io/managed-by: {{ $root.Release.Service }}
{{- end -}}

{{- define "lookalike.host" -}}
{{- $root := first . -}}
{{ include "lookalike.name" $root }}-{{ last . }}.{{ $root.Release.Namespace }}.svc.{{ $root.Values.clusterDomain }}
{{- end -}}

{{/* Takes the root and a target of the Dockerfile. */}}
{{- define "lookalike.image" -}}
{{- $root := first . -}}
image: {{ printf "%s:%s-%s" $root.Values.image.repository ($root.Values.image.tag | default $root.Chart.AppVersion) (last .) | quote }}
imagePullPolicy: {{ $root.Values.image.pullPolicy }}
{{- end -}}

{{/* Takes the root and images, models or snapshots. */}}
{{- define "lookalike.place" -}}
{{- $part := last . -}}
{{- with (first .).Values.storage.s3.url -}}
{{- $url := splitn "?" 2 . -}}
{{ trimSuffix "/" $url._0 }}/{{ $part }}{{ with $url._1 }}?{{ . }}{{ end }}
{{- else -}}
/data/{{ $part }}
{{- end -}}
{{- end -}}

{{- define "lookalike.keysSecret" -}}
{{ .Values.security.keysSecret | default (printf "%s-keys" (include "lookalike.name" .)) }}
{{- end -}}

{{- define "lookalike.tlsSecret" -}}
{{ .Values.security.tlsSecret | default (printf "%s-tls" (include "lookalike.name" .)) }}
{{- end -}}

{{- define "lookalike.clientSecret" -}}
{{ coalesce .Values.security.clientSecret .Values.security.tlsSecret (printf "%s-client" (include "lookalike.name" .)) }}
{{- end -}}

{{- define "lookalike.hasCatalog" -}}
{{ if or .Values.catalog.volume .Values.catalog.url .Values.catalog.sample }}true{{ end }}
{{- end -}}
