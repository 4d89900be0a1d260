# Two nodes on one PostgreSQL and one spool. Enter the PACS in cadnode.toml, then:
#   sh deploy/compose/make-secrets.sh
#   docker compose -f deploy/compose/cluster.yaml up --detach
name: cadnode-cluster
x-node: &node
  extends: {file: common.yaml, service: cadnode}
  depends_on:
    postgres: {condition: service_healthy}
  secrets: [database_url]
  volumes:
    - data:/data
    - ./cadnode.toml:/etc/cadnode/cadnode.toml:ro
services:
  a:
    <<: *node
    environment:
      CADNODE_NODE__NAME: a
      CADNODE_NODE__DATABASE_URL_FILE: /run/secrets/database_url
    ports: ["11112:11112", "127.0.0.1:8080:8080"]
  b:
    <<: *node
    environment:
      CADNODE_NODE__NAME: b
      CADNODE_NODE__DATABASE_URL_FILE: /run/secrets/database_url
    ports: ["11113:11112", "127.0.0.1:8081:8080"]
  postgres:
    image: docker.io/library/postgres:15
    restart: unless-stopped
    environment:
      POSTGRES_USER: cadnode
      POSTGRES_PASSWORD_FILE: /run/secrets/database_password
    secrets: [database_password]
    volumes: ["database:/var/lib/postgresql/data"]
    healthcheck:
      test: [CMD, pg_isready, --host=127.0.0.1, --username=cadnode]
      interval: 5s
secrets:
  database_password: {file: secrets/database_password}
  database_url: {file: secrets/database_url}
volumes:
  data:
  database:
