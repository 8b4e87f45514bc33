{{- range $role := list "search" "embedding" "clustering" }}
{{- $own := get $.Values $role }}
{{- $part := list $ $role }}
{{- $needs := ternary (list "data" "write-key") (list "read-only-data") (eq $role "search") }}
{{- $hasHttp := and (eq $role "search") ($.Values.http).enabled }}
{{- $scrape := dict "prometheus.io/scrape" "true" "prometheus.io/port" "9090" }}
{{- $pod := dict "root" $ "component" $role "own" $own "needs" (concat $needs (list "read-key" "tls")) "annotations" (ternary dict $scrape $.Values.monitoring.operator) }}
{{ include "lookalike.account" $part }}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  {{- include "lookalike.metadata" $part | nindent 2 }}
spec:
  {{- if not $own.autoscaling.enabled }}
  replicas: {{ $own.replicas }}
  {{- end }}
  minReadySeconds: 5
  progressDeadlineSeconds: 3600
  strategy:
    rollingUpdate: { maxUnavailable: 0, maxSurge: 1 }
  selector:
    matchLabels:
      {{- include "lookalike.selector" $part | nindent 6 }}
  template:
    {{- include "lookalike.pod" $pod | nindent 4 }}
      terminationGracePeriodSeconds: {{ add $.Values.shutdown.noticeSeconds $.Values.shutdown.drainSeconds 10 }}
      topologySpreadConstraints:
        {{- range list "kubernetes.io/hostname" "topology.kubernetes.io/zone" }}
        - topologyKey: {{ . }}
          maxSkew: 1
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels:
              {{- include "lookalike.selector" $part | nindent 14 }}
        {{- end }}
      containers:
        - name: {{ $role }}
          {{- include "lookalike.image" (list $ (ternary "cpu" "gpu" (empty $own.gpus))) | nindent 10 }}
          args: {{ include "lookalike.serverArgs" $pod }}
          env:
            {{- include "lookalike.serverEnv" $pod | nindent 12 }}
          {{- include "lookalike.bucketCredentials" $ | nindent 10 }}
          ports:
            - { name: grpc, containerPort: 50051 }
            {{- if $hasHttp }}
            - { name: http, containerPort: 8080 }
            {{- end }}
            - { name: probes, containerPort: 50052 }
            {{- range until (int $own.processes) }}
            - { name: metrics-{{ . }}, containerPort: {{ add 9090 . }} }
            {{- end }}
          # `liveness` holds while a model or a catalog loads, so only Python's start is timed.
          startupProbe:
            grpc: { port: 50052, service: liveness }
            periodSeconds: 2
            timeoutSeconds: 2
            failureThreshold: 90
          livenessProbe:
            grpc: { port: 50052, service: liveness }
            periodSeconds: 10
            timeoutSeconds: 5
            failureThreshold: 12 # search does not answer while it compiles its kernels
          readinessProbe:
            grpc: { port: 50052 }
            periodSeconds: 5
            timeoutSeconds: 4
          {{- with $.Values.shutdown.noticeSeconds }}
          # Callers look the name up again when a connection ends, and must then find new pods.
          lifecycle:
            preStop:
              sleep: { seconds: {{ . }} }
          {{- end }}
          {{- include "lookalike.container" $own | nindent 10 }}
          volumeMounts:
            {{- include "lookalike.mounts" $pod | trim | nindent 12 }}
      volumes:
        {{- include "lookalike.volumes" $pod | nindent 8 }}
---
apiVersion: v1
kind: Service
metadata:
  {{- include "lookalike.metadata" $part | nindent 2 }}
spec:
  {{- $isMesh := eq $.Values.security.mode "mesh" }}
  {{- if not $isMesh }}
  # Behind one address, all of a channel's calls would go to one pod.
  clusterIP: None
  {{- end }}
  selector:
    {{- include "lookalike.selector" $part | nindent 4 }}
  ports:
    - { name: api, port: 50051, targetPort: grpc, appProtocol: {{ ternary "grpc" "tls" $isMesh }} }
    {{- if $hasHttp }}
    - { name: json, port: 8080, targetPort: http, appProtocol: {{ ternary "http" "https" $isMesh }} }
    {{- end }}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  {{- include "lookalike.metadata" $part | nindent 2 }}
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels:
      {{- include "lookalike.selector" $part | nindent 6 }}
{{- if $own.autoscaling.enabled }}
---
apiVersion: autoscaling/v2
kind: HorizontalPodAutoscaler
metadata:
  {{- include "lookalike.metadata" $part | nindent 2 }}
spec:
  scaleTargetRef: { apiVersion: apps/v1, kind: Deployment, name: {{ include "lookalike.name" $ }}-{{ $role }} }
  minReplicas: {{ $own.replicas }}
  maxReplicas: {{ $own.autoscaling.maxReplicas }}
  metrics:
    - type: Resource
      resource:
        name: cpu
        target: { type: Utilization, averageUtilization: {{ $own.autoscaling.cpuPercent }} }
    {{- range $own.autoscaling.metrics }}
    - {{ toJson . }}
    {{- end }}
  behavior:
    # Callers find a new pod only when a connection is renewed, which takes up to five minutes.
    scaleUp:
      policies: [{ type: Percent, value: 100, periodSeconds: 300 }]
    scaleDown:
      stabilizationWindowSeconds: 600
{{- end }}
{{- end }}
