#!/usr/bin/env bash
# Run on every node, with the same arguments:
#   NODES=2 NODE_RANK=0 MASTER_ADDR=node0 launchers/torchrun.sh train --config ... --out ...
set -euo pipefail
# The seconds that ranks get to save after SIGTERM. torchrun's own 30 can be too few.
export TORCH_ELASTIC_SHUTDOWN_TIMEOUT=${TORCH_ELASTIC_SHUTDOWN_TIMEOUT:-600}
exec torchrun --nnodes "${NODES:-1}" --node-rank "${NODE_RANK:-0}" --nproc-per-node "${NPROC:-gpu}" \
    --master-addr "${MASTER_ADDR:-127.0.0.1}" --master-port "${MASTER_PORT:-29500}" -m scnet "$@"
