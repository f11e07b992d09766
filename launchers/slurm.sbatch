#!/usr/bin/env bash
# One task for each GPU, from a shell that has `scnet` on its PATH:
#   sbatch --nodes 2 --ntasks-per-node 8 --gpus-per-node 8 --cpus-per-task 6 --time 4:00:00 \
#       launchers/slurm.sbatch train --config ... --out ...
#SBATCH --job-name=scnet
#SBATCH --signal=USR1@180
#SBATCH --requeue
#SBATCH --open-mode=append
set -uo pipefail

MASTER_ADDR=$(scontrol show hostnames "$SLURM_JOB_NODELIST" | head -n 1)
export MASTER_ADDR MASTER_PORT=$((20000 + SLURM_JOB_ID % 10000))
export SRUN_CPUS_PER_TASK=${SLURM_CPUS_PER_TASK:-1} OMP_NUM_THREADS=${SLURM_CPUS_PER_TASK:-1}

# Where the cluster sets KillOnBadExit, the first task to exit with 75 would have the rest killed.
srun --kill-on-bad-exit=0 scnet "$@"
status=$?
# 75: the warning signal came, and the run has saved.
if ((status == 75)); then scontrol requeue "$SLURM_JOB_ID"; fi
exit "$status"
