# docs/operations.md explains this file. Put your settings in docker/.env, starting with POSTGRES_PASSWORD.

x-observe: &observe
  build:
    context: ..
    dockerfile: docker/Dockerfile
  restart: unless-stopped
  environment:
    DATABASE_URL: postgresql://observe@postgres:5432/observe
    PGPASSWORD: &password ${POSTGRES_PASSWORD:?set POSTGRES_PASSWORD in docker/.env}
    REDIS_URL: redis://redis:6379/0
    EMAIL_URL: ${EMAIL_URL:-smtp://mail:1025}
    OBSERVE_BASE_URL: ${OBSERVE_BASE_URL:-http://localhost:8000}
    OBSERVE_ALERT_EMAILS: ${OBSERVE_ALERT_EMAILS:-}
  env_file: .env
  depends_on:
    postgres:
      condition: service_healthy
    redis:
      condition: service_started

services:
  web:
    <<: *observe
    command: ["observe", "serve", "--host", "0.0.0.0", "--workers", "2"]
    ports: ["127.0.0.1:8000:8000"]

  worker:
    <<: *observe
    command: ["observe", "worker"]
    stop_grace_period: 30s
    healthcheck:
      disable: true  # The image's check is for the web server. /readyz reports on the worker and beat.

  beat:
    <<: *observe
    command: ["observe", "beat"]
    healthcheck:
      disable: true

  postgres:
    image: postgres:17
    restart: unless-stopped
    shm_size: 256m
    environment:
      POSTGRES_USER: observe
      POSTGRES_PASSWORD: *password
    volumes: ["lineage-observe-postgres:/var/lib/postgresql/data"]
    healthcheck:
      test: ["CMD", "pg_isready", "--host", "127.0.0.1", "--username", "observe"]
      interval: 2s
      retries: 60

  redis:
    image: redis:7
    restart: unless-stopped
    # Redis only wakes the workers. The queue is in PostgreSQL, so nothing here needs to be saved.
    command: ["redis-server", "--save", "", "--maxmemory", "128mb", "--maxmemory-policy", "allkeys-lru"]

  # This mail server is for trials. It catches every email, and shows it at http://localhost:8025.
  mail:
    image: axllent/mailpit
    restart: unless-stopped
    environment:
      MP_DISABLE_VERSION_CHECK: "true"
    ports: ["127.0.0.1:8025:8025"]

volumes:
  lineage-observe-postgres:
