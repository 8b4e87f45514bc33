# docs/deployment.md explains the choices. Only image.repository has no default.

image:
  # Holds TAG-cpu, TAG-train and, for GPUs, TAG-gpu, built from deploy/Dockerfile.
  repository: ""
  tag: "" # the chart's appVersion if empty
  pullPolicy: IfNotPresent
  pullSecrets: [] # names

security:
  # tls: TLS and keys. mutual-tls: callers need a certificate as well.
  # mesh: keys in plaintext, for a service mesh to encrypt and balance.
  mode: tls
  # Your own Secrets. Those left empty are generated once, and kept through upgrades.
  keysSecret: "" # read-keys, write-keys
  tlsSecret: "" # tls.crt, tls.key, ca.crt
  clientSecret: "" # the same three, for Jobs and the console; tlsSecret if that is given
  extraNames: [] # more host names for the generated certificate

# Images, models and index snapshots, which all replicas share.
storage:
  s3:
    url: "" # s3://BUCKET/PREFIX?region=REGION, in place of the volume
    secret: "" # AWS_ACCESS_KEY_ID, AWS_SECRET_ACCESS_KEY; or use serviceAccountAnnotations
  volume:
    existingClaim: ""
    storageClass: ""
    accessMode: ReadWriteMany # ReadWriteOnce does for a cluster of one node
    size: 50Gi

postgresql:
  urlSecret: "" # its key `url` names your own database, in place of the bundled one
  image: postgres:17
  storageClass: ""
  size: 20Gi
  resources:
    requests: { cpu: 500m, memory: 1Gi }
    limits: { memory: 2Gi }

redis:
  enabled: true # if not, each embedding process has its own cache in memory
  urlSecret: "" # its key `url` names your own Redis, in place of the bundled one
  image: redis:7.4
  maxMemory: 256mb
  resources:
    requests: { cpu: 100m, memory: 384Mi }
    limits: { memory: 512Mi }

# Options of `lookalike serve` for all three services, such as `max-depth: 500`.
settings: {}

search:
  replicas: 2
  processes: 1
  autoscaling: { enabled: false, maxReplicas: 8, cpuPercent: 70, metrics: [] }
  resources:
    requests: { cpu: 1, memory: 1Gi }
    limits: { memory: 6Gi }
  # As for each service, Job and bundled server, these may be added:
  #   env, nodeSelector, tolerations, affinity, priorityClassName, runtimeClassName,
  #   podAnnotations, podLabels
  # The three services also take `settings`.

embedding:
  replicas: 2
  processes: 1
  gpus: 0 # 1 takes the gpu image, --device cuda, nvidia.com/gpu and its toleration
  # With a GPU on k3s, or wherever NVIDIA's is not the default runtime, add `runtimeClassName: nvidia`.
  autoscaling: { enabled: false, maxReplicas: 8, cpuPercent: 70, metrics: [] }
  resources:
    requests: { cpu: 2, memory: 1Gi }
    limits: { memory: 4Gi }

clustering:
  replicas: 2
  processes: 1
  gpus: 0
  autoscaling: { enabled: false, maxReplicas: 4, cpuPercent: 70, metrics: [] }
  resources:
    requests: { cpu: 100m, memory: 256Mi }
    limits: { memory: 1Gi }

# Listens on its pod's loopback only, for `kubectl port-forward`.
console:
  enabled: false
  resources:
    requests: { cpu: 50m, memory: 128Mi }
    limits: { memory: 1Gi }

shutdown:
  # A pod serves for this long after it has left DNS. Keep it at or above the DNS cache's TTL.
  noticeSeconds: 30
  drainSeconds: 25

# What the train and ingest Jobs read. Give one of volume, url and sample.
catalog:
  volume: {} # any volume source, such as `persistentVolumeClaim: {claimName: photos}`
  url: "" # a table or feed to download, whose images are URLs too
  sample: false # drawn products, to try things out
  path: "" # within the volume

# Each is a CronJob, suspended unless it has a schedule, for `kubectl create job --from`.
# `args` are added to its command.
jobs:
  train:
    atInstall: true
    schedule: ""
    args: []
    gpus: 0
    resources:
      requests: { cpu: 2, memory: 4Gi }
      limits: { memory: 12Gi }
  ingest:
    atInstall: true
    schedule: ""
    args: [] # such as [--sync]
    shards: 2
    waitSeconds: 7200 # for search, which has no model until training ends
    resources:
      requests: { cpu: 500m, memory: 512Mi }
      limits: { memory: 2Gi }
  load:
    schedule: ""
    args: [id, --seconds=30]
    service: search # or embedding, for `embed`
    writes: false # gives it the write key, for `mixed`
    resources:
      requests: { cpu: 1, memory: 256Mi }
      limits: { memory: 2Gi }

# Search also answers JSON over HTTP, on port 8080, with the same keys and TLS.
http:
  enabled: true

networkPolicy:
  enabled: true
  # Who may reach search, besides this release's pods. The default is the release's namespace.
  callers:
    - podSelector: {}
  # Who may read metrics.
  scrapers:
    - namespaceSelector:
        matchLabels: { kubernetes.io/metadata.name: monitoring }

monitoring:
  operator: false # adds a PodMonitor and a PrometheusRule
  labels: {} # that your Prometheus selects them by
  dashboard: false # adds a ConfigMap for Grafana's sidecar
  otlpEndpoint: "" # such as http://collector.monitoring:4317
  traceShare: 0.01 # of the calls whose caller has not decided

serviceAccountAnnotations: {} # for a cloud's workload identity
clusterDomain: cluster.local
user: 10001 # null lets the platform choose, as OpenShift does
