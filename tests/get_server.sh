#!/usr/bin/env bash
# Puts a Valkey or Redis server for the tests in FOLDER/bin, unless there is one on PATH.
# Nothing is installed system-wide, and no service is started.
set -euo pipefail
folder=$(realpath -m "$1")
for name in valkey-server redis-server; do
    if PATH="$PATH:$folder/bin" command -v "$name" >/dev/null; then exit; fi
done

for conda in micromamba mamba conda; do
    if command -v "$conda" >/dev/null &&
        "$conda" create --yes --quiet --prefix "$folder" --override-channels -c conda-forge valkey-server
    then exit; fi
done

if ! command -v apt-get >/dev/null; then
    echo "The tests need valkey-server or redis-server on PATH." >&2
    exit 1
fi
mkdir -p "$folder"/{bin,lists/partial}
cd "$folder"
apt=(apt-get -qq -o "Dir::State::Lists=$folder/lists" -o Dir::Cache::pkgcache= -o Dir::Cache::srcpkgcache=)
"${apt[@]}" update
"${apt[@]}" download redis-tools libjemalloc2 liblzf1 libatomic1
for package in *.deb; do dpkg --extract "$package" debian; done
# Debian has one program for several names, and it acts on the name that it is called by.
cp debian/usr/bin/redis-check-rdb debian/usr/bin/redis-server
cat >bin/redis-server <<SCRIPT
#!/bin/sh
LD_LIBRARY_PATH="$(echo "$folder"/debian/usr/lib/*-linux-gnu)" exec "$folder/debian/usr/bin/redis-server" "\$@"
SCRIPT
chmod +x bin/redis-server
