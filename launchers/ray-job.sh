#!/usr/bin/env bash
# A sweep as a Ray job, which goes on when you disconnect. Every node needs scnet installed, and
# the store and --out on a shared file system, under absolute paths.
#   RAY_ADDRESS=http://head:8265 launchers/ray-job.sh losses --config ltcc --data.store ... --out ...
set -euo pipefail
exec ray job submit -- scnet sweep "$@" --address auto
