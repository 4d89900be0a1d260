# One node beside your PACS. Enter the PACS in cadnode.toml, then:
#   docker compose -f deploy/compose/node.yaml up --detach
name: cadnode
services:
  cadnode:
    extends: {file: common.yaml, service: cadnode}
    ports:
      - "11112:11112"
      - "127.0.0.1:8080:8080" # give [console] a tls table before opening it to others
      - "127.0.0.1:9464:9464"
    volumes:
      - data:/data
      - ./cadnode.toml:/etc/cadnode/cadnode.toml:ro
volumes:
  data:
