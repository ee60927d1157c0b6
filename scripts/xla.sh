#!/usr/bin/env bash
# Qualify torch_xla on XLA:CPU, in an environment of its own. Takes `collcheck run`'s options.
set -euo pipefail

python=$("$(dirname "$0")/env.sh" xla)
export PJRT_DEVICE=CPU TPU_SKIP_MDS_QUERY=1
exec "$python" -m collcheck run --target xla "$@"
