{{- if not .Values.postgresql.urlSecret }}
{{- $own := .Values.postgresql }}
{{- $part := list . "postgresql" }}
{{- $name := printf "%s-postgresql" (include "lookalike.name" .) }}
{{ include "lookalike.account" $part }}
---
apiVersion: apps/v1
kind: StatefulSet
metadata:
  {{- include "lookalike.metadata" $part | nindent 2 }}
spec:
  replicas: 1
  serviceName: {{ $name }}
  selector:
    matchLabels:
      {{- include "lookalike.selector" $part | nindent 6 }}
  template:
    {{- include "lookalike.pod" (dict "root" . "component" "postgresql" "own" $own "user" 999) | nindent 4 }}
      containers:
        - name: postgresql
          image: {{ quote $own.image }}
          args: [postgres, -c, max_connections=300, -c, shared_buffers=256MB]
          env:
            - { name: POSTGRES_USER, value: lookalike }
            - name: POSTGRES_PASSWORD
              valueFrom: { secretKeyRef: { name: {{ $name }}, key: password } }
            # Below the mount, whose top belongs to root and may hold lost+found.
            - { name: PGDATA, value: /var/lib/postgresql/data/cluster }
            {{- include "lookalike.ownEnv" $own | nindent 12 }}
          ports: [{ name: postgresql, containerPort: 5432 }]
          readinessProbe:
            exec: { command: [pg_isready, --host=127.0.0.1, --username=lookalike] }
            periodSeconds: 5
            timeoutSeconds: 4
          {{- include "lookalike.container" $own | nindent 10 }}
          volumeMounts:
            - { name: database, mountPath: /var/lib/postgresql/data }
            - { name: socket, mountPath: /var/run/postgresql }
            - { name: tmp, mountPath: /tmp }
            - { name: memory, mountPath: /dev/shm }
      volumes:
        - { name: socket, emptyDir: {} }
        - { name: tmp, emptyDir: {} }
        - { name: memory, emptyDir: { medium: Memory } }
  volumeClaimTemplates:
    - metadata: { name: database }
      spec:
        accessModes: [ReadWriteOnce]
        {{- with $own.storageClass }}
        storageClassName: {{ quote . }}
        {{- end }}
        resources:
          requests: { storage: {{ quote $own.size }} }
---
apiVersion: v1
kind: Service
metadata:
  {{- include "lookalike.metadata" $part | nindent 2 }}
spec:
  selector:
    {{- include "lookalike.selector" $part | nindent 4 }}
  ports: [{ name: postgresql, port: 5432, appProtocol: tcp }]
{{- end }}
