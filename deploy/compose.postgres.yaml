# Two replicas on PostgreSQL. Add POSTGRES_PASSWORD to .env at the top of the checkout, then:
#   APP=mybot docker compose --env-file .env -f deploy/compose.postgres.yaml up --build --detach
name: hellig-replicas

x-password: &password ${POSTGRES_PASSWORD:?add it to .env and pass --env-file .env}

# Two services rather than `replicas: 2`, so that they can be replaced one at a time.
x-replica: &replica
  build:
    context: ..
    dockerfile: deploy/Dockerfile
    args:
      APP: ${APP:-examples}
  env_file:
    - path: ../.env
      required: false
  environment:
    HELLIG_HTTP: 0.0.0.0:8080
    HELLIG_STORE: postgresql://hellig@postgres/hellig
    PGPASSWORD: *password
  depends_on:
    postgres:
      condition: service_healthy
  restart: unless-stopped
  stop_grace_period: 2m # Longer than your slowest tool.
  init: true
  read_only: true
  tmpfs: [/tmp]
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]

services:
  bot-a:
    <<: *replica
    ports: ["127.0.0.1:8080:8080"]
  bot-b:
    <<: *replica
    ports: ["127.0.0.1:8081:8080"]
  postgres:
    image: postgres:17
    environment:
      POSTGRES_USER: hellig
      POSTGRES_PASSWORD: *password
    volumes:
      - postgres:/var/lib/postgresql/data
    healthcheck:
      # By TCP: the first start has a temporary server that listens on its socket only.
      test: [CMD, pg_isready, --host=127.0.0.1, --username=hellig]
      interval: 5s
      retries: 12
    restart: unless-stopped

volumes:
  postgres:
