// out = images - clip(strengths @ modes), or that light itself where `images` is null.
// Integers are rounded and stop at `low` and `high`, and NaN becomes 0; see background/mode_sums.py.
// variants: sample=uint8,uint16 real=float32 wide=float32 stored=uint8,float32 ROWS=8 PACK=4
// variants: sample=float64 real=float64 wide=float64 stored=float64 ROWS=8 PACK=1

extern "C" __global__ void store_less_modes(int64 n_rows, int64 n_columns, unsigned across,
                                            stored* __restrict__ out,
                                            const sample* __restrict__ images,
                                            const real* __restrict__ strengths,
                                            const real* __restrict__ modes, int n_modes,
                                            wide least_light, wide most_light, wide low,
                                            wide high) {
    const int64 first_row = ((int64)(blockIdx.x / across) * blockDim.y + threadIdx.y) * ROWS;
    const int64 column = ((int64)(blockIdx.x % across) * blockDim.x + threadIdx.x) * PACK;
    if (column >= n_columns || first_row >= n_rows) return;
    const int rows = min(n_rows - first_row, (int64)ROWS);
    const int64 first = first_row * n_columns + column;

    Packed<sample, PACK> samples[ROWS] = {};
    if (images) {
#pragma unroll
        for (int i = 0; i < ROWS; ++i)
            if (i < rows) samples[i] = load_pack<PACK>(images + first + i * n_columns);
    }
    real light[ROWS][PACK] = {};
    strengths += first_row * n_modes, modes += column;
#pragma unroll 1
    for (int k = 0; k < n_modes; ++k, modes += n_columns) {
        const auto mode = load_pack<PACK>(modes);
#pragma unroll
        for (int i = 0; i < ROWS; ++i) {
            const real strength = strengths[min(i, rows - 1) * n_modes + k];
#pragma unroll
            for (int j = 0; j < PACK; ++j) light[i][j] += strength * mode.at[j];
        }
    }
    const wide sign = images ? -1 : 1;
#pragma unroll
    for (int i = 0; i < ROWS; ++i) {
        Packed<stored, PACK> result;
#pragma unroll
        for (int j = 0; j < PACK; ++j) {
            const wide unclipped = light[i][j], given = samples[i].at[j];
            wide value = given + sign * min(max(unclipped, least_light), most_light);
            // min and max pass over a NaN.
            const bool is_number = unclipped == unclipped && given == given;
            if ((stored)0.5 == 0) value = is_number ? rint(min(max(value, low), high)) : 0;
            else if (!is_number) value += unclipped;
            result.at[j] = (stored)value;
        }
        if (i < rows) store_pack(out + first + i * n_columns, result);
    }
}
