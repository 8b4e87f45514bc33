# The three services, PostgreSQL and Redis on one machine. docs/deployment.md has the commands.
name: lookalike

x-locked: &locked
  read_only: true
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]

x-lookalike: &lookalike
  <<: *locked
  build: { context: .., dockerfile: deploy/Dockerfile, target: cpu }
  volumes: ["data:/data", "/scratch", "/tmp"]

x-settings: &settings
  # Only this file's own network and the host's loopback reach the port, so it does without TLS.
  LOOKALIKE_HOST: 0.0.0.0
  LOOKALIKE_BEHIND_MESH: "true"
  LOOKALIKE_PORT: "50051"
  LOOKALIKE_READ_KEYS: /data/keys/read
  LOOKALIKE_WRITE_KEYS: /data/keys/write
  LOOKALIKE_MODELS: /data/models

x-server: &server
  <<: *lookalike
  environment: *settings
  restart: unless-stopped
  stop_grace_period: 30s
  depends_on:
    keys: { condition: service_completed_successfully }
  healthcheck:
    test:
      - CMD
      - python
      - -c
      - |
        import grpc, os
        from grpc_health.v1 import health_pb2 as h, health_pb2_grpc as g
        channel = grpc.insecure_channel("127.0.0.1:" + os.environ["LOOKALIKE_PORT"])
        answer = g.HealthStub(channel).Check(h.HealthCheckRequest(), timeout=3)
        exit(answer.status != answer.SERVING)
    interval: 10s
    start_period: 5m

x-job: &job
  <<: *lookalike
  profiles: [jobs]
  working_dir: /catalog
  volumes:
    - data:/data
    - /scratch
    - /tmp
    - ${CATALOG_FOLDER:?set it to the folder that holds the catalog}:/catalog:ro

services:
  search:
    <<: *server
    command: [serve, search]
    ports: ["127.0.0.1:50051:50051"]
    environment:
      <<: *settings
      LOOKALIKE_EMBEDDING_TARGET: embedding:50051
      LOOKALIKE_CLUSTERING_TARGET: clustering:50051
      LOOKALIKE_DATABASE: postgresql://lookalike@postgresql:5432/lookalike
      PGPASSWORD: &password ${POSTGRES_PASSWORD:?set it, as with openssl rand -hex 32}
    depends_on:
      keys: { condition: service_completed_successfully }
      postgresql: { condition: service_healthy }

  embedding:
    <<: *server
    command: [serve, embedding]
    environment:
      <<: *settings
      LOOKALIKE_REDIS: redis://redis:6379

  clustering:
    <<: *server
    command: [serve, clustering]

  # Makes a read key and a write key, the first time.
  keys:
    <<: *lookalike
    entrypoint: [python, -c]
    command:
      - |
        import pathlib, secrets
        for file in map(pathlib.Path, ["/data/keys/read", "/data/keys/write"]):
            file.parent.mkdir(0o700, exist_ok=True)
            if not file.exists():
                file.write_text(secrets.token_hex(32) + "\n")

  postgresql:
    <<: *locked
    image: postgres:17
    user: "999:999"
    restart: unless-stopped
    environment:
      POSTGRES_USER: lookalike
      POSTGRES_PASSWORD: *password
    volumes: ["database:/var/lib/postgresql/data"]
    tmpfs: ["/var/run/postgresql:uid=999,gid=999", "/tmp"]
    healthcheck:
      test: [CMD, pg_isready, --host=127.0.0.1, --username=lookalike]
      interval: 5s
      start_period: 1m

  redis:
    <<: *locked
    image: redis:7.4
    user: "999:999"
    restart: unless-stopped
    command: [redis-server, --save, "", --maxmemory, 256mb, --maxmemory-policy, allkeys-lru]

  # `docker compose run --rm train ARGUMENTS` runs `lookalike ARGUMENTS` with PyTorch at hand.
  train:
    <<: *job
    build: { context: .., dockerfile: deploy/Dockerfile, target: train }
    environment:
      HF_HOME: /data/cache/hub
      LOOKALIKE_TRAINING_CACHE: /data/cache/training

  # The same for any other command, with the write key.
  cli:
    <<: *job
    environment:
      LOOKALIKE_TARGET: search:50051
      LOOKALIKE_KEY_FILE: /data/keys/write

volumes:
  data:
  database:
