# What every cadnode container has. The other files extend it.
services:
  cadnode:
    image: cadnode
    build:
      context: ../..
      dockerfile: deploy/Containerfile
      args:
        BASE: ${BASE:-docker.io/library/debian:12-slim}
    init: true
    read_only: true
    tmpfs: [/tmp]
    cap_drop: [ALL]
    security_opt: ["no-new-privileges:true"]
    restart: unless-stopped
    stop_grace_period: 30s
    environment:
      CADNODE_CONFIG: /etc/cadnode/cadnode.toml
