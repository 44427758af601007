// How hard each sample pulls on a fit that ignores what stands far above it.
// variants: real=float32,float64
//
// One thread to a column, so that a warp reads consecutive addresses. `fit` comes back as the
// pulls. The rule is set out in gpu_dr/ops/robust_fit.py.

extern "C" __global__ void robust_pull(const real* samples, real* fit, const real* ceilings,
                                       real* noise, real* trusted, int64 n_rows, int64 n_columns,
                                       real noise_per_depth, real least_noise, real cutoff,
                                       real fade) {
    const int64 column = (int64)blockIdx.x * blockDim.x + threadIdx.x;
    if (column >= n_columns) return;

    real depth = 0, below = 0;
    for (int64 row = 0; row < n_rows; ++row) {
        const int64 at = row * n_columns + column;
        const real residual = samples[at] - fit[at];
        if (residual < 0 && samples[at] < ceilings[row]) {
            depth -= residual;
            below += 1;
        }
    }
    const real level = noise_per_depth * depth / (below > 1 ? below : 1) + least_noise;

    real total = 0;
    for (int64 row = 0; row < n_rows; ++row) {
        const int64 at = row * n_columns + column;
        const real residual = samples[at] - fit[at];
        real weight = (cutoff - residual / level) / fade;
        weight = weight > 1 ? 1 : (weight > 0 ? weight : 0);
        if (residual < 0 && samples[at] >= ceilings[row]) weight = 0;
        fit[at] = weight * residual;
        total += weight;
    }
    noise[column] = level;
    trusted[column] = total;
}
