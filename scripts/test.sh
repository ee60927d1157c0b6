#!/usr/bin/env bash
# Runs the project's own tests. Arguments go to pytest.
set -eo pipefail
. "$(dirname "$0")/venv.sh"
exec pytest tests -n logical --dist loadfile "$@"
