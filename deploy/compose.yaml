# One bot, with SQLite on a volume. Tokens come from .env at the top of the checkout.
#   APP=mybot docker compose -f deploy/compose.yaml up --build --detach
name: hellig

services:
  bot:
    build:
      context: ..
      dockerfile: deploy/Dockerfile
      args:
        APP: ${APP:-examples}
    env_file:
      - path: ../.env
        required: false
    environment:
      HELLIG_STORE: /data/hellig.db
      HELLIG_HTTP: 0.0.0.0:8080
    ports:
      - 127.0.0.1:8080:8080
    volumes:
      - data:/data
    restart: unless-stopped
    stop_grace_period: 2m # Longer than your slowest tool.
    init: true # Reaps what tools and MCP servers leave behind.
    read_only: true
    tmpfs: [/tmp]
    cap_drop: [ALL]
    security_opt: ["no-new-privileges:true"]

volumes:
  data:
