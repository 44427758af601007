// out = images - clip(strengths @ modes), or that light itself where `images` is null.
// Integers are rounded and stop at `low` and `high`, and NaN becomes 0; see ops/fitting/mode_sums.py.
// variants: sample=uint8,uint16 real=float32 wide=float32 stored=uint8,float32 ROWS=8
// variants: sample=float64 real=float64 wide=float64 stored=float64 ROWS=8

extern "C" __global__ void store_less_modes(int64 n_rows, int64 n_columns, unsigned across,
                                            stored* __restrict__ out,
                                            const sample* __restrict__ images,
                                            const real* __restrict__ strengths,
                                            const real* __restrict__ modes, int n_modes,
                                            wide least_light, wide most_light, wide low,
                                            wide high) {
    const int64 first_row = (int64)(blockIdx.x / across) * ROWS * blockDim.y + threadIdx.y;
    const int64 column = (int64)(blockIdx.x % across) * blockDim.x + threadIdx.x;
    if (column >= n_columns) return;
    sample samples[ROWS];
    real light[ROWS] = {};
#pragma unroll
    for (int i = 0; i < ROWS; ++i) {
        const int64 row = first_row + i * blockDim.y;
        samples[i] = images && row < n_rows ? images[row * n_columns + column] : 0;
    }
    for (int k = 0; k < n_modes; ++k) {
        const real mode = modes[k * n_columns + column];
#pragma unroll
        for (int i = 0; i < ROWS; ++i) {
            const int64 row = first_row + i * blockDim.y;
            if (row < n_rows) light[i] += strengths[row * n_modes + k] * mode;
        }
    }
#pragma unroll
    for (int i = 0; i < ROWS; ++i) {
        const int64 row = first_row + i * blockDim.y;
        wide value = light[i];
        value = value < least_light ? least_light : value > most_light ? most_light : value;
        if (images) value = (wide)samples[i] - value;
        constexpr bool is_integer = (stored)0.5 == 0;
        if (is_integer) value = value == value ? rint(min(max(value, low), high)) : 0;
        if (row < n_rows) out[row * n_columns + column] = (stored)value;
    }
}
