#!/usr/bin/env bash
# Run once, on the first node of a hostfile with lines like `node0 slots=8`. It needs pdsh and ssh.
#   HOSTFILE=hosts launchers/deepspeed.sh train --train.engine deepspeed --config ... --out ...
# Without ssh, run it on every node, with NODE_RANK and MASTER_ADDR set too.
# Over ssh, variables such as HF_HOME reach the other nodes only from a file .deepspeed_env.
set -euo pipefail
exec deepspeed --hostfile "${HOSTFILE:?name a hostfile}" --master_port "${MASTER_PORT:-29500}" \
    ${NODE_RANK:+--no_ssh --node_rank "$NODE_RANK" --master_addr "$MASTER_ADDR"} --module scnet "$@"
