# Daybook on one machine. .env.example lists the settings, and docs/deploy.md is the manual.
#
#   docker compose up --detach --wait
#   docker compose exec gateway daybook run --no-workspace hello

name: daybook

x-build: &build
  context: .
  dockerfile: deploy/Dockerfile
  args:
    PREBUILT: ${DAYBOOK_PREBUILT:-}
    AGENTS: ${DAYBOOK_AGENTS-claude codex gemini opencode qwen}
    RUST_IMAGE: ${DAYBOOK_RUST_IMAGE:-rust:1.95-bookworm}
    BASE_IMAGE: ${DAYBOOK_BASE_IMAGE:-debian:bookworm-slim}
    NODE_IMAGE: ${DAYBOOK_NODE_IMAGE:-node:22-bookworm-slim}

x-lasting: &lasting
  restart: unless-stopped
  security_opt: ["no-new-privileges:true"]
  logging: {driver: json-file, options: {max-size: 20m, max-file: "3"}}

x-health: &health {interval: 3s, timeout: 5s, retries: 5, start_period: 1m}

x-daybook: &daybook
  <<: *lasting
  cap_drop: [ALL]
  healthcheck:
    <<: *health
    test: [CMD, daybook, admin, probe, "http://127.0.0.1:7410"]

x-environment: &environment
  DAYBOOK_CONFIG: /etc/daybook/daybook.toml
  DAYBOOK_NATS_URL_FILE: /run/daybook/nats-url
  # Set only if .env or the shell sets it.
  OTEL_EXPORTER_OTLP_ENDPOINT:

x-trusted-environment: &trusted-environment
  <<: *environment
  DAYBOOK_DATABASE_URL_FILE: /run/daybook/database-url
  DAYBOOK_SECRET_KEY_FILE: /run/daybook/secret-key

x-trusted: &trusted
  <<: *daybook
  build: {<<: *build, target: services}
  # DAYBOOK_OBJECT_STORE_URL and AWS_*, to keep checkpoints in S3. They are not in .env, which runners get.
  env_file: [&object-store {path: object-store.env, required: false}]
  read_only: true
  tmpfs: [/tmp]
  networks: [services, database]
  volumes:
    - ./deploy/compose/daybook.toml:/etc/daybook/daybook.toml:ro
    - services-credentials:/run/daybook:ro
  depends_on:
    postgres: {condition: service_healthy}
    nats: {condition: service_healthy}

services:
  # Generates credentials, each into the volume of those who need it, and exits.
  credentials:
    build: {<<: *build, target: services}
    entrypoint: [sh, /generate-credentials]
    user: "0:0"
    cap_drop: [ALL]
    cap_add: [CHOWN, DAC_OVERRIDE, FOWNER]
    network_mode: none
    environment: &subscribers
      SUBSCRIBERS: ${DAYBOOK_SUBSCRIBERS:-default}
    volumes:
      - ./deploy/compose/generate-credentials:/generate-credentials:ro
      - postgres-credentials:/volumes/postgres
      - nats-credentials:/volumes/nats
      - services-credentials:/volumes/services
      - runner-credentials:/volumes/runner
      - nats-data:/volumes/nats-data

  postgres:
    <<: *lasting
    image: ${DAYBOOK_POSTGRES_IMAGE:-postgres:17-bookworm}
    # Small WAL files, since commits wait while each new one is filled. The total stays as usual.
    command: [postgres, -c, max_wal_size=1GB]
    environment:
      POSTGRES_INITDB_ARGS: --wal-segsize=1
      POSTGRES_USER: daybook
      POSTGRES_PASSWORD_FILE: /run/daybook/password
    shm_size: 256m
    networks: [database]
    volumes:
      - postgres-credentials:/run/daybook:ro
      - postgres-data:/var/lib/postgresql/data
    healthcheck:
      <<: *health
      # Over TCP, which is closed while a new database is being set up.
      test: [CMD, pg_isready, --host, 127.0.0.1, --username, daybook]
    depends_on: &after-credentials
      credentials: {condition: service_completed_successfully}

  nats:
    <<: *lasting
    image: ${DAYBOOK_NATS_IMAGE:-nats:2.15.1-alpine}
    entrypoint: [nats-server, --config, /etc/nats/nats.conf]
    user: "10001:10001"
    cap_drop: [ALL]
    read_only: true
    # Unused by the server, but a change makes Compose start it again with the new users.
    environment: *subscribers
    networks: [services, agents]
    ports: ["127.0.0.1:${DAYBOOK_NATS_PORT:-4222}:4222"]
    volumes:
      - ./deploy/compose/nats.conf:/etc/nats/nats.conf:ro
      - nats-credentials:/etc/nats/generated:ro
      - nats-data:/data
    healthcheck:
      <<: *health
      test: [CMD, wget, -q, -O, /dev/null, "http://127.0.0.1:8222/healthz"]
    depends_on: *after-credentials

  gateway:
    <<: *trusted
    command: [gateway]
    # oidc.env has DAYBOOK_OIDC_CLIENT_SECRET, for [oidc] in daybook.toml.
    env_file: [*object-store, {path: oidc.env, required: false}]
    environment:
      <<: *trusted-environment
      DAYBOOK_RPC_TOKEN_FILE: /run/daybook/rpc-token
      DAYBOOK_METRICS_LISTEN: 0.0.0.0:7411
      # For `docker compose exec gateway daybook ...`.
      DAYBOOK_URL: http://127.0.0.1:7410
      DAYBOOK_TOKEN_FILE: /run/daybook/rpc-token
    ports: ["127.0.0.1:${DAYBOOK_PORT:-7410}:7410"]

  projector:
    <<: *trusted
    command: [projector]
    environment:
      <<: *trusted-environment
      # For forges and webhooks. Set only if .env or the shell sets them.
      HTTPS_PROXY:
      NO_PROXY:

  # Each holds one run at a time, so its limits are the run's. Sessions' folders are in the container itself, so that
  # replicas share none. Checkpoints are in Postgres or S3.
  runner:
    <<: *daybook
    build: {<<: *build, target: runner}
    env_file: [{path: .env, required: false}]
    environment: *environment
    networks: [agents]
    deploy: {replicas: "${DAYBOOK_RUNNERS:-4}"}
    mem_limit: &memory ${DAYBOOK_RUNNER_MEMORY:-6g}
    # The same, so that it has no swap.
    memswap_limit: *memory
    # Docker's 64 MB is too little for Chromium. What is used counts as memory.
    shm_size: 1g
    # Above runner.max_processes, at which the runner stops a run and says why.
    pids_limit: 8192
    volumes:
      - ./deploy/compose/daybook.toml:/etc/daybook/daybook.toml:ro
      - runner-credentials:/run/daybook:ro
    # drain_timeout in daybook.toml, 30 s to save checkpoints, and a margin.
    stop_grace_period: 2m40s
    # It needs all three to hand its sessions over. With `restart`, it stops before `up` replaces any of them.
    depends_on:
      postgres: &needed {condition: service_healthy, restart: true}
      nats: *needed
      projector: *needed

  collector:
    <<: *lasting
    profiles: [telemetry]
    image: ${DAYBOOK_COLLECTOR_IMAGE:-otel/opentelemetry-collector:0.135.0}
    command: [--config, /etc/collector.yaml]
    cap_drop: [ALL]
    networks: [services, agents]
    volumes: ["./deploy/compose/collector.yaml:/etc/collector.yaml:ro"]

  jaeger:
    <<: *lasting
    profiles: [telemetry]
    image: ${DAYBOOK_JAEGER_IMAGE:-jaegertracing/jaeger:2.10.0}
    cap_drop: [ALL]
    environment: {JAEGER_LISTEN_HOST: 0.0.0.0}
    networks: [services]
    ports: ["127.0.0.1:${DAYBOOK_JAEGER_PORT:-16686}:16686"]

networks:
  # Agents share a network with NATS and the collector, and with nothing else.
  agents:
  services:
  database: {internal: true}

volumes:
  postgres-data:
  nats-data:
  postgres-credentials:
  nats-credentials:
  services-credentials:
  runner-credentials:
