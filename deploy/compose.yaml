# The centre behind Caddy, which obtains a TLS certificate for DOMAIN.
# Set DOMAIN and DATABASE_PASSWORD in a file .env beside this one; the portal reads its other settings there too.
name: commissure

x-commissure: &commissure
  build: { context: .., dockerfile: deploy/Dockerfile }
  restart: unless-stopped
  env_file: .env
  environment:
    COMMISSURE_URL: https://${DOMAIN:?set DOMAIN in .env}
    COMMISSURE_DATABASE_URL: postgresql://commissure:${DATABASE_PASSWORD:?set DATABASE_PASSWORD in .env}@database/commissure
    COMMISSURE_REDIS_URL: redis://redis/0
    # Only the proxy can reach the portal, so its word on the scheme and the client's address counts.
    FORWARDED_ALLOW_IPS: "*"
  volumes: [centre:/data]
  depends_on:
    database: { condition: service_healthy }
    redis: { condition: service_started }

services:
  proxy:
    image: caddy:2
    command: caddy reverse-proxy --from ${DOMAIN} --to portal:8000
    restart: unless-stopped
    ports: ["80:80", "443:443"]
    volumes: [certificates:/data]
  portal:
    <<: *commissure
    command: serve --host 0.0.0.0 --port 8000 --workers 2
    healthcheck:
      test: [CMD, python, -c, "import urllib.request as r; r.urlopen('http://127.0.0.1:8000/readyz')"]
  aggregator:
    <<: *commissure
    command: aggregator
  database:
    image: postgres:17
    restart: unless-stopped
    environment:
      POSTGRES_USER: commissure
      POSTGRES_PASSWORD: ${DATABASE_PASSWORD}
    volumes: [database:/var/lib/postgresql/data]
    healthcheck:
      test: [CMD, pg_isready, -h, 127.0.0.1, -U, commissure]
      interval: 3s
  redis:
    image: valkey/valkey:8
    # Shares pass through Redis, so it must write nothing to disk. Nothing in it is needed after a restart.
    command: [valkey-server, --save, "", --appendonly, "no"]
    restart: unless-stopped

volumes:
  centre:
  certificates:
  database:
