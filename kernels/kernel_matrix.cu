// Inner products to squared distances, and squared distances to an RBF kernel, both in place.
// variants: real=float32,float64 ROWS=8

// All loads go out before the first store, which the compiler must take to alias them.
template <typename Function>
__device__ inline void overwrite(int64 n_rows, int64 n_columns, unsigned across, real* matrix,
                                 Function function) {
    const int64 first_row = (int64)(blockIdx.x / across) * ROWS * blockDim.y + threadIdx.y;
    const int64 column = (int64)(blockIdx.x % across) * blockDim.x + threadIdx.x;
    if (column >= n_columns) return;
    real values[ROWS];
#pragma unroll
    for (int i = 0; i < ROWS; ++i) {
        int64 row = first_row + i * blockDim.y;
        values[i] = row < n_rows ? matrix[row * n_columns + column] : 0;
    }
#pragma unroll
    for (int i = 0; i < ROWS; ++i) {
        int64 row = first_row + i * blockDim.y;
        if (row < n_rows) matrix[row * n_columns + column] = function(values[i], row, column);
    }
}

extern "C" __global__ void gram_to_distances(int64 n_rows, int64 n_columns, unsigned across,
                                             real* gram, const double* __restrict__ row_norms,
                                             const double* __restrict__ column_norms) {
    overwrite(n_rows, n_columns, across, gram, [=](real product, int64 row, int64 column) {
        double squared = __ldg(column_norms + column) - 2.0 * product + __ldg(row_norms + row);
        return squared < 0 ? 0 : squared;
    });
}

extern "C" __global__ void distances_to_kernel(int64 n_rows, int64 n_columns, unsigned across,
                                               real* squared, real gamma) {
    overwrite(n_rows, n_columns, across, squared,
              [=](real value, int64, int64) { return exp(-gamma * value); });
}
