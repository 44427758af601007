// out = (block - reference) * scale, computed in `wide`. `scale` may be null.
// variants: sample=uint8,uint16,int16,float32 wide=float32 real=float32 ROWS=8 PACK=1,4
// variants: sample=uint8,int32,float64 wide=float64 real=float32,float64 ROWS=8 PACK=2

extern "C" __global__ void convert(int64 n_rows, int64 n_columns, unsigned across,
                                   const sample* __restrict__ block, int64 pitch,
                                   const wide* __restrict__ reference,
                                   const wide* __restrict__ scale, real* out) {
    const int64 first_row = (int64)(blockIdx.x / across) * ROWS * blockDim.y + threadIdx.y;
    const int64 column = ((int64)(blockIdx.x % across) * blockDim.x + threadIdx.x) * PACK;
    if (column >= n_columns) return;
    const auto offset = load_pack<PACK>(reference + column);
    const auto factor = load_pack<PACK>((scale ? scale : reference) + column);
    Packed<sample, PACK> values[ROWS] = {};
#pragma unroll
    for (int i = 0; i < ROWS; ++i) {
        const int64 row = first_row + i * blockDim.y;
        if (row < n_rows) values[i] = load_pack<PACK>(block + row * pitch + column);
    }
#pragma unroll
    for (int i = 0; i < ROWS; ++i) {
        const int64 row = first_row + i * blockDim.y;
        Packed<real, PACK> result;
#pragma unroll
        for (int j = 0; j < PACK; ++j)
            result.at[j] = ((wide)values[i].at[j] - offset.at[j]) * (scale ? factor.at[j] : 1);
        if (row < n_rows) store_pack(out + row * n_columns + column, result);
    }
}
