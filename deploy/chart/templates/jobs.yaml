{{- range $job := ternary (list "load") (list "train" "ingest" "load") (empty (include "lookalike.hasCatalog" .)) }}
{{- $own := get $.Values.jobs $job }}
{{- $part := list $ $job }}
{{- $spec := include (printf "lookalike.job.%s" $job) $ }}
{{ include "lookalike.account" $part }}
---
apiVersion: batch/v1
kind: CronJob
metadata:
  {{- include "lookalike.metadata" $part | nindent 2 }}
spec:
  schedule: {{ $own.schedule | default "@yearly" | quote }}
  suspend: {{ empty $own.schedule }}
  concurrencyPolicy: Forbid
  startingDeadlineSeconds: 3600
  jobTemplate:
    spec:
      ttlSecondsAfterFinished: 604800
      {{- $spec | nindent 6 }}
{{- if and $own.atInstall $.Release.IsInstall }}
---
{{- /* A Job cannot be changed, so one that an earlier installation left must not share the name. */}}
{{- $metadata := include "lookalike.metadata" $part | fromYaml }}
apiVersion: batch/v1
kind: Job
metadata:
  {{- set $metadata "name" (printf "%s-%s" $metadata.name (sha256sum $spec | trunc 6)) | toYaml | nindent 2 }}
  annotations:
    # Or an upgrade would end it.
    helm.sh/resource-policy: keep
spec:
  ttlSecondsAfterFinished: 604800
  {{- $spec | nindent 2 }}
{{- end }}
{{- end }}
