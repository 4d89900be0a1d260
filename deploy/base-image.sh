#!/bin/sh
# Makes localhost/debian-base with debootstrap and buildah, for a site that can reach no image registry.
# Run as root. An argument names a Debian mirror. Then build with --build-arg BASE=localhost/debian-base.
set -eu
root=$(mktemp -d)
trap 'rm -rf --one-file-system "$root"' EXIT
chmod 755 "$root"
debootstrap --variant=minbase bookworm "$root" "$@"
rm -rf "$root"/var/cache/apt/archives/*.deb "$root"/var/lib/apt/lists/* "$root"/usr/share/man "$root"/usr/share/locale/*
container=$(buildah from scratch)
buildah add "$container" "$root" /
buildah config --env PATH=/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin "$container"
buildah commit --rm "$container" localhost/debian-base
