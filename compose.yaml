# Copy deploy/mailward.env to .env, edit it, and run `docker compose up --detach --build`.
name: mailward

x-mailward: &mailward
  build: .
  env_file: .env
  environment:
    DATABASE_URL: postgres://mailward@postgres/mailward
    PGPASSWORD: ${POSTGRES_PASSWORD:?set it in .env}
    STOP_GRACE_SECONDS: "45"
  volumes:
    - data:/data
  depends_on:
    postgres:
      condition: service_healthy
  restart: unless-stopped
  stop_grace_period: 60s
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]
  logging: &logging
    driver: local  # which rotates

services:
  web:
    <<: *mailward
    command: [serve, --only, web, --bind, "0.0.0.0:8000"]
    ports:
      - 127.0.0.1:8000:8000  # for an HTTPS proxy on this host

  sync:
    <<: *mailward
    command: [serve, --only, sync]

  mail:
    <<: *mailward
    command: [serve, --only, mail]

  postgres:
    image: postgres:17
    environment:
      POSTGRES_USER: mailward
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:?set it in .env}
    volumes:
      - postgres:/var/lib/postgresql/data
    healthcheck:
      # Over TCP, as the server that sets up a new database listens only on its socket.
      test: [CMD, pg_isready, --host=127.0.0.1, --username=mailward]
      interval: 5s
      start_period: 120s
    restart: unless-stopped
    stop_grace_period: 60s
    shm_size: 256mb
    logging: *logging

volumes:
  data:
  postgres:
