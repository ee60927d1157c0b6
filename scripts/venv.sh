# Sourced by the other scripts: enters the checkout and its virtual environment, made if need be.
cd "$(dirname "${BASH_SOURCE[0]}")/.."
[ -x .venv/bin/python ] || "${PYTHON:-python3}" -m venv .venv
. .venv/bin/activate
if ! cmp -s pyproject.toml .venv/installed-from.toml; then
    python -m pip install --quiet torch==2.13.0 --editable '.[dev]'
    cp pyproject.toml .venv/installed-from.toml
fi
