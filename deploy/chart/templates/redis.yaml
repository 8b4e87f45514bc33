{{- if and .Values.redis.enabled (not .Values.redis.urlSecret) }}
{{- $own := .Values.redis }}
{{- $part := list . "redis" }}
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
    {{- include "lookalike.pod" (dict "root" . "component" "redis" "own" $own "user" 999) | nindent 4 }}
      containers:
        - name: redis
          image: {{ quote $own.image }}
          # Only a cache, so it keeps nothing on disk.
          command: [redis-server]
          args:
            [--port, "6379", --requirepass, $(PASSWORD), --save, "",
             --maxmemory, {{ quote $own.maxMemory }}, --maxmemory-policy, allkeys-lru]
          env:
            - name: PASSWORD
              valueFrom: { secretKeyRef: { name: {{ include "lookalike.name" . }}-redis, key: password } }
            {{- include "lookalike.ownEnv" $own | nindent 12 }}
          ports: [{ name: redis, containerPort: 6379 }]
          readinessProbe:
            tcpSocket: { port: redis }
          {{- include "lookalike.container" $own | nindent 10 }}
---
apiVersion: v1
kind: Service
metadata:
  {{- include "lookalike.metadata" $part | nindent 2 }}
spec:
  selector:
    {{- include "lookalike.selector" $part | nindent 4 }}
  ports: [{ name: redis, port: 6379, appProtocol: tcp }]
{{- end }}
