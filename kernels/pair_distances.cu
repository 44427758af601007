// out[i] = |queries[rows[i]] - points[columns[i]]|^2, summed in double, a block to a pair.
// Blocks that run together share their query through L2 when `rows` is sorted.
// variants: sample=uint8,uint16,int16,float32,float64

__device__ inline double warp_sum(double value) {
    for (int gap = 16; gap > 0; gap /= 2) value += __shfl_xor_sync(0xffffffffu, value, gap);
    return value;
}

extern "C" __global__ void __launch_bounds__(1024)
pair_distances(const sample* __restrict__ queries, const sample* __restrict__ points,
               const int64* __restrict__ rows, const int64* __restrict__ columns,
               double* __restrict__ out, int64 length) {
    __shared__ double warp_totals[32];
    const sample* query = queries + rows[blockIdx.x] * length;
    const sample* point = points + columns[blockIdx.x] * length;
    double total = 0;
#pragma unroll 8
    for (int64 j = threadIdx.x; j < length; j += blockDim.x) {
        // Subtracting first saves a conversion to double, the slowest step. Short integers
        // widen to int by themselves; longer ones could wrap.
        constexpr bool may_wrap = sizeof(sample) >= 4 && (sample)0.5 == 0;
        double difference = may_wrap ? (double)query[j] - (double)point[j] : query[j] - point[j];
        total += difference * difference;
    }
    total = warp_sum(total);
    if (threadIdx.x % 32 == 0) warp_totals[threadIdx.x / 32] = total;
    __syncthreads();
    if (threadIdx.x >= 32) return;
    total = warp_sum(threadIdx.x < blockDim.x / 32 ? warp_totals[threadIdx.x] : 0);
    if (threadIdx.x == 0) out[blockIdx.x] = total;
}
