#!/usr/bin/env bash
# Runs the conformance suites on gloo. Arguments go to pytest.
set -eo pipefail
. "$(dirname "$0")/venv.sh"
exec pytest -n auto --target gloo "$@"
