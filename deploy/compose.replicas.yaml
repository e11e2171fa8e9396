# Two replicas of the hub on one PostgreSQL, behind haproxy.
x-replica: &replica
  build: { context: .., dockerfile: deploy/Dockerfile, target: hub }
  command: [hubrun, serve, --host, 0.0.0.0, --url, "${HUB_URL:-http://localhost:7878}"]
  init: true
  restart: unless-stopped
  stop_grace_period: 20s
  volumes: ["${HUB:-../hubs/ops-desk}:/hub"]
  depends_on:
    postgres: { condition: service_healthy }
  environment:
    HUBRUN_KEY: ${HUBRUN_KEY:?set it to a long random text, and keep it}
    HUBRUN_DATABASE_URL: postgres://hubrun:${POSTGRES_PASSWORD:?set it to random letters and digits}@postgres/hubrun

services:
  hub-1: *replica
  hub-2: *replica
  postgres:
    image: postgres:17
    restart: unless-stopped
    volumes: ["postgres:/var/lib/postgresql/data"]
    environment:
      POSTGRES_USER: hubrun
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD}
    healthcheck:
      # While it sets itself up, the server answers only on its socket.
      test: [CMD, pg_isready, --host, 127.0.0.1, --username, hubrun]
      interval: 2s
      retries: 30
  proxy:
    image: haproxy:3.2
    restart: unless-stopped
    ports: ["127.0.0.1:7878:7878"]
    volumes: ["./haproxy.cfg:/usr/local/etc/haproxy/haproxy.cfg:ro"]

volumes:
  postgres:
