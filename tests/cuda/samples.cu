// Small kernels with known answers, for the tests of the simulator.

extern "C" __global__ void block_sum(const float* values, float* sums, int n) {
    __shared__ float partial[128];
    int index = blockIdx.x * blockDim.x + threadIdx.x;
    partial[threadIdx.x] = index >= n ? 0 : values[index];
    for (int half = 64; half > 0; half /= 2) {
        __syncthreads();  // between levels
        if (threadIdx.x < half) partial[threadIdx.x] += partial[threadIdx.x + half];
    }
    if (threadIdx.x == 0) sums[blockIdx.x] = partial[0];
}

extern "C" __global__ void poke(int* out, int where, int index) {
    extern __shared__ int dynamic[];
    __shared__ int fixed[5];
    int local[5] = {};
    int* target = where == 0 ? out : where == 1 ? dynamic : fixed;
    if (where < 3) target[index] = 1;
    else out[0] = local[index];
}

extern "C" __global__ void copy_vector(const float* from, float* to) {
    *(float4*)to = *(const float4*)from;
}

extern "C" __global__ void deadlock() {
    if (threadIdx.x < 16) __syncthreads();
    else __syncwarp();
}

extern "C" __global__ void collectives(int* out) {
    int thread = threadIdx.x + 8 * threadIdx.y + 32 * threadIdx.z;
    out += thread;
    out[0 * 64] = __shfl_sync(~0u, thread, 3, 8);
    out[1 * 64] = __shfl_down_sync(~0u, (double)thread, 2);
    out[2 * 64] = __shfl_up_sync(~0u, (float)thread, 3, 16);
    out[3 * 64] = __shfl_xor_sync(~0u, (long long)thread, 5);
    out[4 * 64] = __ballot_sync(~0u, thread % 4 == 0 && thread < 40);
    out[5 * 64] = __all_sync(~0u, thread < 40) + 2 * __any_sync(~0u, thread == 50);
    out[6 * 64] = __syncthreads_count(thread % 3 == 0);
    out[7 * 64] = __syncthreads_or(thread == 9) + 2 * __syncthreads_and(thread != 9) +
                  4 * __syncthreads_and(1) + 8 * __syncthreads_or(0);
    out[8 * 64] = __shfl_sync(thread & 16 ? 0xffff0000 : 0xffff, thread, 0, 16);
    if (thread >= 40) return;
    __syncwarp();
    out[9 * 64] = __syncthreads_count(1);
}

extern "C" __global__ void take_tickets(int* tickets, int* counter) {
    int block = blockIdx.y * gridDim.x + blockIdx.x;
    tickets[block * blockDim.x + threadIdx.x] = atomicAdd(counter, 1);
}

extern "C" __global__ void count_odd_and_even(int* out, int atomically) {
    __shared__ int counts[2];
    if (threadIdx.x < 2) counts[threadIdx.x] = 0;
    __syncthreads();
    if (atomically) atomicAdd(&counts[threadIdx.x % 2], 1);
    else counts[threadIdx.x % 2] += 1;
    __syncthreads();
    if (threadIdx.x < 2) atomicCAS(&out[threadIdx.x], 0, counts[threadIdx.x]);
}

extern "C" __global__ void read_unset(float* out, int index) {
    __shared__ float cells[2];
    out[blockIdx.x] = cells[index];
    cells[index] = 1;
}

extern "C" __global__ void strided(const float* values, int stride) {
    extern __shared__ float staged[];
    staged[threadIdx.x * stride] = values[threadIdx.x * stride];
}

extern "C" __global__ void last_of_row(int* out, int width) {
    __shared__ int tile[3][4];
    tile[threadIdx.y][threadIdx.x] = threadIdx.y;
    __syncthreads();
    out[threadIdx.y] = tile[0][width - 1] / width;
}

extern "C" __global__ void shift(int* out) {
    __shared__ int cells[65];
    cells[threadIdx.x + 1] = threadIdx.x;
    __syncthreads();
    out[threadIdx.x] = cells[threadIdx.x + 1];
    __syncthreads();  // before the cells are reused
    cells[threadIdx.x] = -1;
    __syncthreads();
    out[threadIdx.x] += cells[63 - threadIdx.x];
}
