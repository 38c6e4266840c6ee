#!/usr/bin/env bash
# Trains a plan under Slurm, through as many allocations as that takes. Fit the lines below to the
# site and to the plan's ranks, or give them to sbatch as flags:
#
#   sbatch tools/slurm/train.sh job.plan RUN [FLAG...]
#
#SBATCH --nodes=2
#SBATCH --ntasks-per-node=8
#SBATCH --gpus-per-node=8
#SBATCH --cpus-per-task=8
#SBATCH --time=24:00:00
#SBATCH --requeue
#SBATCH --open-mode=append
# The ranks get five minutes to finish a step and save. With "B:" only this script would hear.
#SBATCH --signal=USR1@300
set -uo pipefail

if (($# < 2)); then
  echo "usage: sbatch $0 PLAN RUN [FLAG...]" >&2
  exit 2
fi
readonly plan=$1 run=$2
shift 2
readonly most_failures=${MAX_FAILURES:-3}
# A count that outlives the allocation, and is not shared with another job.
readonly failures=$run/failures-of-job-$SLURM_JOB_ID

# scancel and preemption send SIGTERM to this script and to the ranks. It must outlive them while
# they save. What becomes of the job is then for Slurm to say.
terminated=false
trap 'terminated=true' TERM

summary_time() { stat --format=%y "$run/summary.json" 2>/dev/null; }
summary_before=$(summary_time)

srun --mpi="${SLURM_MPI_TYPE:-pmix}" --cpus-per-task="${SLURM_CPUS_PER_TASK:-1}" \
  --kill-on-bad-exit dtc-run "$plan" --out "$run" --resume "$@"
status=$?

if ((status == 0 || status == 2)) || $terminated; then
  exit "$status"
fi
# Once a rank has exited with 3, Slurm may kill another that is about to, and srun reports that. A
# new summary shows that the run stopped in good order all the same.
if ((status != 3)) && [[ $(summary_time) == "$summary_before" || -z $(summary_time) ]]; then
  mkdir -p "$run"
  echo "$(date --iso-8601=seconds): exit status $status" >>"$failures"
  (($(wc -l <"$failures") <= most_failures)) || exit "$status"
fi
scontrol requeue "$SLURM_JOB_ID"
