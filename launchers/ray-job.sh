#!/usr/bin/env bash
# A sweep as a Ray job, which goes on when you disconnect. Every node needs scnet installed, and
# the store and --out on a shared file system, under absolute paths.
#   RAY_ADDRESS=http://head:8265 launchers/ray-job.sh losses --config ltcc --data.store ... --out ...
set -euo pipefail
# A job inherits nothing from this shell, so MLflow's address and login go along with it.
settings='import json, os
print(json.dumps({"env_vars": {k: v for k, v in os.environ.items() if k.startswith("MLFLOW_")}}))'
exec ray job submit --runtime-env <(python3 -c "$settings") -- scnet sweep "$@" --address auto
