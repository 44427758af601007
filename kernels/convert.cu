// out = (block - reference) * scale, computed in `wide`. `scale` may be null.
// variants: sample=uint8,uint16,int16,float32 wide=float32 real=float32 ROWS=8
// variants: sample=uint8,int32,float64 wide=float64 real=float32,float64 ROWS=8

extern "C" __global__ void convert(int64 n_rows, int64 n_columns, unsigned across,
                                   const sample* __restrict__ block,
                                   const wide* __restrict__ reference,
                                   const wide* __restrict__ scale, real* out) {
    const int64 first_row = (int64)(blockIdx.x / across) * ROWS * blockDim.y + threadIdx.y;
    const int64 column = (int64)(blockIdx.x % across) * blockDim.x + threadIdx.x;
    if (column >= n_columns) return;
    const wide offset = reference[column], factor = scale ? scale[column] : 1;
    sample values[ROWS];
#pragma unroll
    for (int i = 0; i < ROWS; ++i) {
        int64 row = first_row + i * blockDim.y;
        values[i] = row < n_rows ? block[row * n_columns + column] : 0;
    }
#pragma unroll
    for (int i = 0; i < ROWS; ++i) {
        int64 row = first_row + i * blockDim.y;
        if (row < n_rows) out[row * n_columns + column] = ((wide)values[i] - offset) * factor;
    }
}
