#!/bin/sh
# Writes the database's password and URL for cluster.yaml, once. The folder's mode guards them,
# since the files must be readable by the containers' users.
set -eu
cd "$(dirname "$0")"
mkdir -m 700 secrets
password=$(od -An -N24 -tx1 /dev/urandom | tr -d ' \n')
echo "$password" > secrets/database_password
echo "postgresql://cadnode:$password@postgres/cadnode" > secrets/database_url
chmod 644 secrets/*
