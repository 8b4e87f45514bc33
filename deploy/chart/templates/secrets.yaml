{{- /*
Each Secret is generated once, and afterwards read back from the cluster. They outlive the release,
as the data that they guard does.
*/ -}}
{{- define "lookalike.existing" -}}
{{- $root := first . -}}
{{- lookup "v1" "Secret" $root.Release.Namespace (printf "%s-%s" (include "lookalike.name" $root) (last .)) | toJson -}}
{{- end -}}

{{- define "lookalike.secret" -}}
---
apiVersion: v1
kind: Secret
metadata:
  {{- include "lookalike.metadata" (list .root .name) | nindent 2 }}
  annotations:
    helm.sh/resource-policy: keep
    {{- with .issuedFor }}
    lookalike/issued-for: {{ quote . }}
    {{- end }}
data: {{ toJson .data }}
{{- end -}}

{{- if not .Values.security.keysSecret }}
{{- $old := include "lookalike.existing" (list . "keys") | fromJson }}
{{- $new := dict "read-keys" (randAlphaNum 48 | b64enc) "write-keys" (randAlphaNum 48 | b64enc) }}
{{ include "lookalike.secret" (dict "root" . "name" "keys" "data" ($old.data | default $new)) }}
{{- end }}

{{- $bundled := dict }}
{{- if not .Values.postgresql.urlSecret }}
{{- $_ := set $bundled "postgresql" "postgresql://lookalike:%s@%s:5432/lookalike" }}
{{- end }}
{{- if and .Values.redis.enabled (not .Values.redis.urlSecret) }}
{{- $_ := set $bundled "redis" "redis://:%s@%s:6379" }}
{{- end }}
{{- range $name, $format := $bundled }}
{{- $old := include "lookalike.existing" (list $ $name) | fromJson }}
{{- $password := dig "data" "password" (randAlphaNum 48 | b64enc) $old }}
{{- $url := printf $format (b64dec $password) (include "lookalike.host" (list $ $name)) }}
{{ include "lookalike.secret" (dict "root" $ "name" $name "data" (dict "password" $password "url" (b64enc $url))) }}
{{- end }}

{{- if and (ne .Values.security.mode "mesh") (not .Values.security.tlsSecret) }}
{{- /* Nothing in the cluster would renew them, so they last ten years. */}}
{{- $days := 3650 }}
{{- $authority := dict }}
{{- with (include "lookalike.existing" (list . "authority") | fromJson).data }}
{{- $authority = buildCustomCert (get . "tls.crt") (get . "tls.key") }}
{{- else }}
{{- $authority = genCA (printf "%s authority" (include "lookalike.name" $)) $days }}
{{- end }}
{{ include "lookalike.secret" (dict "root" . "name" "authority" "data" (dict "tls.crt" (b64enc $authority.Cert) "tls.key" (b64enc $authority.Key))) }}

{{- /* localhost is for `kubectl port-forward`. */}}
{{- $hosts := append .Values.security.extraNames "localhost" }}
{{- range list "search" "embedding" "clustering" }}
{{- $service := printf "%s-%s" (include "lookalike.name" $) . }}
{{- $short := printf "%s.%s" $service $.Release.Namespace }}
{{- $hosts = concat $hosts (list $service $short (printf "%s.svc" $short) (include "lookalike.host" (list $ .))) }}
{{- end }}

{{- range $name := list "tls" "client" }}
{{- $isServer := eq $name "tls" }}
{{- $names := ternary $hosts list $isServer }}
{{- $issuedFor := printf "%s%s" $authority.Cert (join "," $names) | sha256sum }}
{{- $old := include "lookalike.existing" (list $ $name) | fromJson }}
{{- $data := $old.data }}
{{- if ne $issuedFor (dig "metadata" "annotations" "lookalike/issued-for" "" $old) }}
{{- $subject := printf "%s %s" (include "lookalike.name" $) (ternary "server" "client" $isServer) }}
{{- $new := genSignedCert $subject (ternary (list "127.0.0.1") list $isServer) $names $days $authority }}
{{- $data = dict "tls.crt" (b64enc $new.Cert) "tls.key" (b64enc $new.Key) "ca.crt" (b64enc $authority.Cert) }}
{{- end }}
{{ include "lookalike.secret" (dict "root" $ "name" $name "data" $data "issuedFor" $issuedFor) }}
{{- end }}
{{- end }}
