// Placed in front of every kernel. NVRTC has no stdint.h, math.h or INFINITY.

typedef long long int64;  // for every index into an array that can pass 2^31 entries
typedef unsigned long long uint64;

template <typename Number>
__device__ inline Number infinity() {
    return (Number)__int_as_float(0x7f800000);
}

// For kernels launched by ops/matrix_launch.py: this thread's column and the first of its
// ROWS_A_THREAD rows, which lie blockDim.y apart. The grid is flat, as its y stops at 65,535.
constexpr int ROWS_A_THREAD = 8;

__device__ inline void matrix_place(int64 n_columns, int64& first_row, int64& column) {
    unsigned across = (n_columns + blockDim.x - 1) >> (__ffs(blockDim.x) - 1);
    first_row = (int64)(blockIdx.x / across) * (blockDim.y * ROWS_A_THREAD) + threadIdx.y;
    column = (int64)(blockIdx.x % across) * blockDim.x + threadIdx.x;
}
