#!/usr/bin/env bash
# Runs the project's own tests. Arguments go to pytest: `-m slow` runs those that are left out.
set -eo pipefail
. "$(dirname "$0")/venv.sh"
exec pytest tests -n logical --dist loadfile -m "not slow" "$@"
