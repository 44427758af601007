// Solves (gram / trace + ridge I) w = 1 and scales w to sum to 1, a block to a problem.
// Gauss-Jordan elimination, a thread to a row, needs one barrier a column and no substitution.
// The k x (k + 1) system lies by columns in shared memory, or in `scratch` unless that is null.

__device__ inline double warp_sum(double value) {
    for (int gap = 16; gap > 0; gap /= 2) value += __shfl_xor_sync(0xffffffffu, value, gap);
    return value;
}

extern "C" __global__ void __launch_bounds__(256)
barycentre_weights(const double* __restrict__ gram, double ridge, double* __restrict__ weights,
                   double* scratch, int k) {
    extern __shared__ double in_shared[];
    double* system = scratch ? scratch + (int64)blockIdx.x * k * (k + 1) : in_shared;
    double* solution = system + k * k;
    gram += (int64)blockIdx.x * k * k;
    const int lane = threadIdx.x % 32;

    double trace = 0;
    for (int i = lane; i < k; i += 32) trace += gram[i * (k + 1)];
    trace = warp_sum(trace);
    const double unit = trace > 0 ? trace : 1;
    for (int entry = threadIdx.x; entry < k * (k + 1); entry += blockDim.x)
        system[entry] = entry < k * k ? gram[entry] / unit : 1;
    __syncthreads();

    auto pivot = [=](int j) {
        double value = system[j * k + j] + ridge;
        return value != 0 ? value : ridge;
    };
    for (int j = 0; j < k; ++j) {
        const double inverse = 1 / pivot(j);
        for (int i = threadIdx.x; i < k; i += blockDim.x) {
            if (i == j) continue;
            const double factor = system[j * k + i] * inverse;
            for (int c = j + 1; c <= k; ++c) system[c * k + i] -= factor * system[c * k + j];
        }
        __syncthreads();
    }
    for (int i = threadIdx.x; i < k; i += blockDim.x) solution[i] /= pivot(i);
    __syncthreads();

    double total = 0;
    for (int i = lane; i < k; i += 32) total += solution[i];
    total = warp_sum(total);
    for (int i = threadIdx.x; i < k; i += blockDim.x)
        weights[(int64)blockIdx.x * k + i] = solution[i] / total;
}
