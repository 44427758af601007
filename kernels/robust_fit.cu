// Least squares that ignores samples far above the fit. gpu_dr/ops/fitting/robust_fit.py has the rule.
// variants: real=float32,float64 MOST_VECTORS=4,16
//
// One thread to a column, so that a warp reads consecutive addresses. The coefficients stay in
// registers, and residuals are recomputed rather than stored. `basis` is padded with zeros to
// MOST_VECTORS columns.

__device__ inline real residual_of(real sample, const real* basis_row, const real* fit) {
#pragma unroll
    for (int k = 0; k < MOST_VECTORS; ++k) sample -= basis_row[k] * fit[k];
    return sample;
}

extern "C" __global__ void robust_fit(const real* samples, const real* guess, const real* basis,
                                      const real* ceilings, real* coefficients, real* noise,
                                      int64 n_rows, int64 n_columns, int n_vectors,
                                      real noise_per_depth, real least_noise, real cutoff,
                                      real fade, real longest_step, real tolerance,
                                      real saturated_tolerance, int most_steps) {
    const int64 column = (int64)blockIdx.x * blockDim.x + threadIdx.x;
    if (column >= n_columns) return;

    real fit[MOST_VECTORS] = {};
    for (int64 row = 0; row < n_rows; ++row) {
        const real value = guess[row * n_columns + column];
#pragma unroll
        for (int k = 0; k < MOST_VECTORS; ++k) fit[k] += basis[row * MOST_VECTORS + k] * value;
    }

    real level = 0;
    for (int steps = 0; steps < most_steps; ++steps) {
        real depth = 0, below = 0;
        for (int64 row = 0; row < n_rows; ++row) {
            const real sample = samples[row * n_columns + column];
            const real residual = residual_of(sample, basis + row * MOST_VECTORS, fit);
            if (residual < 0 && sample < ceilings[row]) {
                depth -= residual;
                below += 1;
            }
        }
        level = noise_per_depth * depth / (below > 1 ? below : 1) + least_noise;

        const real top = cutoff / fade, slope = 1 / (level * fade);
        real step[MOST_VECTORS] = {}, trusted = 0, enough = tolerance;
        for (int64 row = 0; row < n_rows; ++row) {
            const real sample = samples[row * n_columns + column];
            const real residual = residual_of(sample, basis + row * MOST_VECTORS, fit);
            real weight = top - residual * slope;
            weight = weight > 1 ? 1 : (weight > 0 ? weight : 0);
            if (residual < 0 && sample >= ceilings[row]) {
                weight = 0;
                enough = saturated_tolerance;
            }
            trusted += weight;
            const real pull = weight * residual;
#pragma unroll
            for (int k = 0; k < MOST_VECTORS; ++k) step[k] += basis[row * MOST_VECTORS + k] * pull;
        }

        const real length = trusted * longest_step > n_rows ? n_rows / trusted : longest_step;
        real moved = 0;
#pragma unroll
        for (int k = 0; k < MOST_VECTORS; ++k) {
            fit[k] += length * step[k];
            const real in_noise_levels = length * step[k] / level;
            moved += in_noise_levels * in_noise_levels;
        }
        if (moved <= enough * enough) break;
    }

    noise[column] = level;
#pragma unroll
    for (int k = 0; k < MOST_VECTORS; ++k)
        if (k < n_vectors) coefficients[k * n_columns + column] = fit[k];
}
