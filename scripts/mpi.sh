#!/usr/bin/env bash
# Qualify torch's MPI backend on Debian 13's build, in a chroot under .envs/. Needs root,
# debootstrap and iproute2. Takes `collcheck run`'s options; paths mean the same as outside.
set -euo pipefail

root=$(cd "$(dirname "$0")/.." && pwd)
debian=$root/.envs/mpi
venv=/usr/local/collcheck
inside=(chroot "$debian" env --chdir="$PWD" PATH=/usr/bin:/usr/sbin)
recipe="$root $(cksum <"$root/pyproject.toml")"

refuse() {
    echo "$0: $1" >&2
    exit 2
}

bootstrap() {
    command -v debootstrap >/dev/null || refuse "install debootstrap"
    echo "Building $debian" >&2
    rm -rf --one-file-system "$debian" "$debian.partial"
    debootstrap --variant=minbase --include=python3-torch,openmpi-bin,python3-venv,ca-certificates \
        trixie "$debian.partial" >&2
    mv "$debian.partial" "$debian"
}

# Debian 13's programs and settings, and this host's everything else.
share_the_host() {
    local folder
    for folder in /*/; do
        [[ -L ${folder%/} || $folder =~ ^/(usr|etc|bin|sbin|lib.*)/$ ]] && continue
        mkdir -p "$debian$folder"
        mount --rbind "$folder" "$debian$folder"
    done
    mount --bind /etc/ssl/certs "$debian/etc/ssl/certs"
    cp /etc/hosts /etc/resolv.conf "$debian/etc/"
}

((EUID == 0)) || refuse "a chroot needs root"
command -v ip >/dev/null || refuse "install iproute2"
if [[ ${1:-} != --own-mounts ]]; then
    # The mounts live in a namespace of their own, and so end with the run.
    exec unshare --mount --propagation private "$0" --own-mounts "$@"
fi
shift

mkdir -p "$root/.envs"
exec 9>"$debian.lock"
flock 9
[[ -d $debian ]] || bootstrap
share_the_host
if [[ ! -f $debian/.recipe || $(<"$debian/.recipe") != "$recipe" ]]; then
    "${inside[@]}" python3 -m venv --clear --system-site-packages "$venv"
    "${inside[@]}" "$venv/bin/pip" install --quiet --editable "$root" >&2
    echo "$recipe" >"$debian/.recipe"
fi
exec 9>&-

# Shared memory between more ranks than there are cores.
export OMPI_ALLOW_RUN_AS_ROOT=1 OMPI_ALLOW_RUN_AS_ROOT_CONFIRM=1
export OMPI_MCA_pml=ob1 OMPI_MCA_btl=self,sm OMPI_MCA_mpi_yield_when_idle=1
export PRTE_MCA_rmaps_default_mapping_policy=:oversubscribe
export PRTE_MCA_hwloc_default_binding_policy=none
# mpirun listens on every interface, so the run gets a network that has only loopback.
exec unshare --net sh -c 'ip link set lo up && exec "$@"' sh \
    "${inside[@]}" "$venv/bin/python" -m collcheck run --target mpi "$@"
