# A node, Orthanc and OHIF on this machine. Orthanc asks for no password: use no real patient's data.
#   docker compose -f deploy/compose/try-out.yaml up --detach
# Orthanc is at http://localhost:8042, OHIF at http://localhost:3000, the console at http://localhost:8080.
name: cadnode-try-out
x-build: &build
  context: try-out
  dockerfile: Containerfile
  args:
    BASE: ${BASE:-docker.io/library/debian:12-slim}
services:
  cadnode:
    extends: {file: common.yaml, service: cadnode}
    ports: ["127.0.0.1:8080:8080"]
    volumes:
      - data:/data
      - ./try-out/cadnode.toml:/etc/cadnode/cadnode.toml:ro
  orthanc:
    image: cadnode-try-out-orthanc
    restart: unless-stopped
    build: {<<: *build, target: orthanc}
    ports: ["127.0.0.1:8042:8042", "127.0.0.1:4242:4242"]
    volumes: ["orthanc:/var/lib/orthanc"]
  ohif:
    image: cadnode-try-out-ohif
    restart: unless-stopped
    build: {<<: *build, target: ohif}
    depends_on: [orthanc]
    ports: ["127.0.0.1:3000:3000"]
volumes:
  data:
  orthanc:
