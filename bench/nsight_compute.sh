#!/usr/bin/env bash
# The counters of the first kernels in one stage, with Nsight Compute.
#   bench/nsight_compute.sh "shortest paths" gpu-dr embed wake.npy --method isomap -o out --overwrite
set -euo pipefail
: "${2:?give the name of a stage, and then the command to profile}"
stage="$1"
shift
report="${REPORT:-gpu-dr-$(date +%Y%m%d-%H%M%S)}"

# A first run checks the GPU, whose small kernels would otherwise be the ones that are measured.
"$@"
# The closing slash marks a push-pop range, which is what a stage is.
ncu --nvtx --nvtx-include "gpu_dr@$stage/" --launch-count "${LAUNCHES:-20}" --set full \
  --export "$report" "$@"
ncu --import "$report.ncu-rep" --page details
