# See docs/how-to/production.md. The API listens only once a key exists.
name: prebrief

x-prebrief: &prebrief
  build:
    context: ..
    dockerfile: deploy/Dockerfile
  environment:
    PREBRIEF_CONFIG: /etc/prebrief/prebrief.toml
    PREBRIEF_DATABASE_URL: postgresql://prebrief@postgres:5432/prebrief
    PREBRIEF_REDIS_URL: redis://redis:6379/0
    PGPASSWORD: ${POSTGRES_PASSWORD:?set it in deploy/.env}
    OPENAI_API_KEY:
    ANTHROPIC_API_KEY:
  # Compose reads this file for its own ${...} only, unless it is named here. It holds the channels' secrets.
  env_file: [.env]
  volumes:
    - ./prebrief.toml:/etc/prebrief/prebrief.toml:ro
  depends_on:
    postgres:
      condition: service_healthy
    redis:
      condition: service_healthy
  restart: unless-stopped
  # Longer than drain_seconds.
  stop_grace_period: 35s
  read_only: true
  tmpfs: [/tmp]
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]

services:
  api:
    <<: *prebrief
    command: [serve, --host, 0.0.0.0, --port, "8000"]
    ports: ["127.0.0.1:8000:8000"]
    healthcheck:
      test: [CMD, python, -c, "import urllib.request as u; u.urlopen('http://127.0.0.1:8000/healthz', timeout=4)"]
      interval: 10s
      timeout: 5s
      start_period: 30s

  worker:
    <<: *prebrief
    command: [worker]
    deploy:
      replicas: 2
    healthcheck:
      # A node's name begins with its host's, and it is listed only while its dispatcher runs.
      test: [CMD-SHELL, 'prebrief status --json | grep -q "$$(hostname)-"']
      interval: 60s
      timeout: 20s
      start_period: 60s

  postgres:
    image: postgres:15-bookworm
    # Each prebrief process opens up to 20.
    command: [postgres, -c, max_connections=300]
    environment:
      POSTGRES_USER: prebrief
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:?set it in deploy/.env}
    volumes: ["database:/var/lib/postgresql/data"]
    restart: unless-stopped
    healthcheck:
      # Over TCP, since the server that makes a new database listens only on its socket.
      test: [CMD, pg_isready, -h, 127.0.0.1, -p, "5432", -U, prebrief]
      interval: 5s
      start_period: 30s

  redis:
    image: redis:7.4-alpine
    # It holds nothing that lasts, and a snapshot would keep what was erased.
    command: [redis-server, --save, "", --appendonly, "no"]
    restart: unless-stopped
    healthcheck:
      test: [CMD, redis-cli, -p, "6379", ping]
      interval: 5s

  prometheus:
    profiles: [monitoring]
    image: prom/prometheus:v3.5.0
    volumes:
      - ./prometheus.yml:/etc/prometheus/prometheus.yml:ro
      - ./alerts.yml:/etc/prometheus/alerts.yml:ro
      - metrics:/prometheus
    secrets: [prebrief_metrics_key]
    ports: ["127.0.0.1:9090:9090"]
    restart: unless-stopped

volumes:
  database:
  metrics:

secrets:
  prebrief_metrics_key:
    file: ./metrics.key
