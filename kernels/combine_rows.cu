// out[i] = sum_j weights[i, j] * rows[indices[i, j]]. Neighbouring outputs mostly mix the same
// rows, which a thread then finds in L1.
// variants: sample=uint8,float32 real=float32 ROWS=8
// variants: sample=float64 real=float64 ROWS=8

extern "C" __global__ void combine_rows(int64 n_rows, int64 n_columns, unsigned across,
                                        const sample* __restrict__ rows,
                                        const int64* __restrict__ indices,
                                        const real* __restrict__ weights, real* __restrict__ out,
                                        int k) {
    int64 row = (int64)(blockIdx.x / across) * ROWS * blockDim.y + threadIdx.y;
    const int64 column = (int64)(blockIdx.x % across) * blockDim.x + threadIdx.x;
    if (column >= n_columns) return;
    for (int i = 0; i < ROWS && row < n_rows; ++i, row += blockDim.y) {
        real total = 0;
#pragma unroll 5
        for (int j = 0; j < k; ++j)
            total += weights[row * k + j] * (real)rows[indices[row * k + j] * n_columns + column];
        out[row * n_columns + column] = total;
    }
}
