#!/usr/bin/env bash
# Runs a command in a Debian 13 chroot, which is built in FOLDER if it is not there yet.
# Usage: in_debian_13.sh FOLDER PYTHON COMMAND...
# The current folder and the host's PYTHON keep their paths inside: Debian 13's own is too new for TFX.
set -euo pipefail
PATH=$PATH:/usr/sbin:/sbin
if [ "$(id -u)" != 0 ] || ! command -v debootstrap >/dev/null; then
    echo "TFX 1.21 needs glibc 2.39, or else root and debootstrap to build a chroot." >&2
    exit 1
fi
# Every mount, debootstrap's too, ends with this process and is never visible outside it. So deleting
# FOLDER cannot reach the host's files.
if [ "$1" != --unshared ]; then exec unshare --mount --propagation private "$0" --unshared "$@"; fi
root=$(realpath -m "$2") python=$3 project=$PWD
shift 3

if [ ! -e "$root/.built" ]; then
    echo "Building Debian 13 in $root." >&2
    # The libraries are those that Python's standard modules load.
    packages=ca-certificates,g++,iproute2,make,procps,valkey-server
    packages+=,libexpat1,libffi8,libreadline8t64,libsqlite3-0
    mirror=$(apt-get indextargets --format '$(REPO_URI)' 'Label: Debian' | sed -n 1p) || true
    debootstrap --variant=minbase --include=$packages trixie "$root" $mirror >/dev/null
    touch "$root/.built"
fi

# share OPTIONS PATH...: shows each path that the host has at the same place inside.
share() {
    for path in "${@:2}"; do
        if [ -d "$path" ]; then
            mkdir -p "$root$path"
        elif [ -f "$path" ]; then
            [ -e "$root$path" ] || install -D /dev/null "$root$path"
        else
            continue
        fi
        mount -o "$1" "$path" "$root$path"
    done
}
mapfile -t interpreter < <("$python" -c '
import glob, sys
name = "python%d.%d" % sys.version_info[:2]
parts = ["/usr/bin/python3", *glob.glob(f"/usr/*/{name}"), *glob.glob(f"/usr/include/*/{name}")]
print(*(parts if sys.base_prefix == "/usr" else [sys.base_prefix]), sep="\n")')
cache=${UV_CACHE_DIR:-${XDG_CACHE_HOME:-$HOME/.cache}/uv}
mkdir -p "$cache"

mount --bind "$root" "$root"
share rbind /dev /proc /sys
share bind,ro "${interpreter[@]}" /etc/{hosts,resolv.conf,ssl/certs/ca-certificates.crt} \
    /etc/{pip.conf,xdg/pip,uv} "${XDG_CONFIG_HOME:-$HOME/.config}"/{pip,uv} "${A2DCDR_DATA:-}"
share bind "$cache" "$project"

# After a plain chroot, the kernel would refuse the user namespace that on_loopback.sh needs.
cd "$root"
pivot_root . mnt
hash -r
umount --lazy /mnt
cd "$project"
exec "$@"
