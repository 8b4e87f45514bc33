{{- if .Values.console.enabled }}
{{- $own := .Values.console }}
{{- $part := list . "console" }}
{{- $pod := dict "root" . "component" "console" "own" $own "needs" (list "read-key" "client") }}
{{ include "lookalike.account" $part }}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  {{- include "lookalike.metadata" $part | nindent 2 }}
spec:
  replicas: 1
  selector:
    matchLabels:
      {{- include "lookalike.selector" $part | nindent 6 }}
  template:
    {{- include "lookalike.pod" $pod | nindent 4 }}
      containers:
        - name: console
          {{- include "lookalike.image" (list . "cpu") | nindent 10 }}
          args: [console]
          env:
            - { name: LOOKALIKE_CONSOLE_PORT, value: "8051" }
            # To know its visitors by. It passes on their key, and never one of its own.
            - { name: LOOKALIKE_READ_KEYS, value: /secrets/read-key/keys }
            {{- include "lookalike.clientEnv" (list . "search") | nindent 12 }}
            {{- include "lookalike.peerEnv" . | nindent 12 }}
            {{- include "lookalike.ownEnv" $own | nindent 12 }}
          {{- include "lookalike.container" $own | nindent 10 }}
          volumeMounts:
            {{- include "lookalike.mounts" $pod | trim | nindent 12 }}
      volumes:
        {{- include "lookalike.volumes" $pod | nindent 8 }}
{{- end }}
