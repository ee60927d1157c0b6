#!/usr/bin/env bash
# Build an environment under .envs/ that holds this checkout and one release of torch, and print
# the path of its python. An environment that is up to date is reused.
#
#   "$(scripts/env.sh torch-2.6)" -m collcheck run --tier smoke
set -euo pipefail

root=$(cd "$(dirname "$0")/.." && pwd)
name=${1:-}
conda_packages=() pip_packages=()
case $name in
    xla) conda_packages=('pytorch=2.9.*=cpu_generic*' numpy) pip_packages=(torch-xla==2.9.0) ;;
    torch-2.1) conda_packages=('pytorch=2.1.*=cpu_generic*' 'numpy=1.26.*' 'setuptools<80') ;;
    torch-2.[689]) conda_packages=("pytorch=${name#torch-}.*=cpu_generic*" numpy) ;;
    torch-2.13) pip_packages=(torch==2.13.0) ;;
    torch-2.14) pip_packages=(torch==2.14.1) ;;
    *)
        echo "usage: $0 xla|torch-2.1|torch-2.6|torch-2.8|torch-2.9|torch-2.13|torch-2.14" >&2
        exit 2
        ;;
esac

folder=$root/.envs/$name
recipe="$root ${conda_packages[*]} ${pip_packages[*]} $(cksum <"$root/pyproject.toml")"

create() {
    if ((${#conda_packages[@]} == 0)); then
        python3 -m venv "$folder"
        return
    fi
    local conda
    if ! conda=$(command -v micromamba || command -v mamba || command -v conda); then
        echo "$0: $name comes from conda-forge; install micromamba, mamba or conda" >&2
        exit 2
    fi
    "$conda" create --yes --quiet --prefix "$folder" --override-channels --channel conda-forge \
        python=3.11 pip "${conda_packages[@]}"
}

mkdir -p "$root/.envs"
exec 9>"$folder.lock"
flock 9
if [[ ! -f $folder/.recipe || $(<"$folder/.recipe") != "$recipe" ]]; then
    echo "Building $folder" >&2
    rm -rf "$folder"
    create >&2
    "$folder/bin/python" -m pip install --quiet "${pip_packages[@]}" --editable "$root" >&2
    echo "$recipe" >"$folder/.recipe"
fi
echo "$folder/bin/python"
