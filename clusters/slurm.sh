#!/usr/bin/env bash
# With the environment active:  sbatch --nodes 8 clusters/slurm.sh run /shared/crawl --home /shared/home
# Whole nodes, since `ray stop` ends every Ray process that the user has on one.
#SBATCH --job-name=curate
#SBATCH --exclusive
#SBATCH --mem=0
#SBATCH --ntasks-per-node=1
set -euo pipefail

# Without a token, anyone who can reach a node could run code on it.
RAY_AUTH_TOKEN=$(python -c "import secrets; print(secrets.token_hex(32))")
export RAY_AUTH_TOKEN RAY_AUTH_MODE=token RAY_USAGE_STATS_ENABLED=0
export CURATE_ENGINE=ray RAY_SYMMETRIC_RUN_CLUSTER_WAIT_TIMEOUT=600

# The launcher exits with 0 even if Ray does not start. This script runs on the head, as the command does.
unfinished=$(mktemp)
trap 'rm -f "$unfinished"' EXIT
head=$(scontrol show hostnames "$SLURM_JOB_NODELIST" | sed -n 1p):6379
srun --cpu-bind=none ray symmetric-run --address "$head" --min-nodes "$SLURM_JOB_NUM_NODES" \
    -- sh -c 'curate "$@" && rm "$0"' "$unfinished" "$@"
test ! -e "$unfinished"
