#!/usr/bin/env bash
# A timeline of kernels, copies and library calls under gpu_dr's stages, with Nsight Systems.
#   bench/nsight_systems.sh gpu-dr embed wake.npy --method isomap -o out --overwrite
set -euo pipefail
: "${1:?give the command to profile}"
report="${REPORT:-gpu-dr-$(date +%Y%m%d-%H%M%S)}"

# A first run compiles the kernels and checks the GPU, which would otherwise fill the timeline.
"$@"
nsys profile --trace=cuda,nvtx,cublas,cusolver,cusparse --cuda-memory-usage=true \
  --output="$report" "$@"
nsys stats --report nvtx_sum,cuda_gpu_kern_sum,cuda_gpu_mem_time_sum "$report.nsys-rep"
