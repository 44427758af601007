// Least squares that ignores samples far above the fit. gpu_dr/background/robust_fit.py has the rule.
// variants: real=float32,float64 MOST_VECTORS=4,16 TEAM=1,256
//
// TEAM threads share a column. Short columns have one each, and are stored side by side, so that a
// warp reads consecutive addresses. A long column has a block, and is stored in one piece.
// The coefficients stay in registers, and residuals are recomputed rather than stored. `basis` is
// padded with zeros to MOST_VECTORS columns.

using Vector = Packed<real, MOST_VECTORS>;

// Each thread of the team gets the same totals, added in the same order in every run.
template <int COUNT>
__device__ inline void sum_over_team(real (&values)[COUNT]) {
    if constexpr (TEAM > 1) {
        __shared__ real of_warps[(TEAM + 31) / 32][COUNT];
#pragma unroll
        for (int k = 0; k < COUNT; ++k) {
            for (int gap = 16; gap > 0; gap /= 2)
                values[k] += __shfl_xor_sync(0xffffffffu, values[k], gap);
            if (threadIdx.x % 32 == 0) of_warps[threadIdx.x / 32][k] = values[k];
            values[k] = 0;
        }
        __syncthreads();
#pragma unroll 1
        for (int warp = 0; warp < TEAM / 32; ++warp)
#pragma unroll
            for (int k = 0; k < COUNT; ++k) values[k] += of_warps[warp][k];
        __syncthreads();
    }
}

__device__ inline real residual_of(real sample, const Vector& basis_row, const real* fit) {
#pragma unroll
    for (int k = 0; k < MOST_VECTORS; ++k) sample -= basis_row.at[k] * fit[k];
    return sample;
}

extern "C" __global__ void __launch_bounds__(256, 1)
robust_fit(const real* samples, const real* guess, const real* basis, const real* ceilings,
           real* coefficients, real* noise, int n_rows, int64 n_columns, int n_vectors,
           real noise_per_depth, real least_noise, real cutoff, real fade, real longest_step,
           real tolerance, real saturated_tolerance, int most_steps) {
    const int64 column = ((int64)blockIdx.x * blockDim.x + threadIdx.x) / TEAM;
    if (column >= n_columns) return;
    const int first_row = threadIdx.x % TEAM;
    const int64 pitch = TEAM > 1 ? 1 : n_columns, start = TEAM > 1 ? column * n_rows : column;
    const Vector* basis_rows = (const Vector*)basis;
    samples += start, guess += start;

    real fit[MOST_VECTORS] = {};
    for (int row = first_row; row < n_rows; row += TEAM) {
        const real value = guess[row * pitch];
        const Vector vectors = basis_rows[row];
#pragma unroll
        for (int k = 0; k < MOST_VECTORS; ++k) fit[k] += vectors.at[k] * value;
    }
    sum_over_team(fit);

    real level = 0;
    for (int steps = 0; steps < most_steps; ++steps) {
        real under[2] = {};
        real &depth = under[0], &below = under[1];
        for (int row = first_row; row < n_rows; row += TEAM) {
            const real sample = samples[row * pitch], ceiling = ceilings[row];
            const Vector vectors = basis_rows[row];
            const real residual = residual_of(sample, vectors, fit);
            if (residual < 0 && sample < ceiling) {
                depth -= residual;
                below += 1;
            }
        }
        sum_over_team(under);
        level = noise_per_depth * depth / (below > 1 ? below : 1) + least_noise;

        const real top = cutoff / fade, slope = 1 / (level * fade);
        real step[MOST_VECTORS] = {}, counts[2] = {};
        real &trusted = counts[0], &hidden = counts[1];
        for (int row = first_row; row < n_rows; row += TEAM) {
            const real sample = samples[row * pitch], ceiling = ceilings[row];
            const Vector vectors = basis_rows[row];
            const real residual = residual_of(sample, vectors, fit);
            real weight = top - residual * slope;
            weight = weight > 1 ? 1 : (weight > 0 ? weight : 0);
            if (residual < 0 && sample >= ceiling) weight = 0, hidden = 1;
            trusted += weight;
            const real pull = weight * residual;
#pragma unroll
            for (int k = 0; k < MOST_VECTORS; ++k) step[k] += vectors.at[k] * pull;
        }
        sum_over_team(step);
        sum_over_team(counts);

        const real length = trusted * longest_step > n_rows ? n_rows / trusted : longest_step;
        const real enough = hidden ? saturated_tolerance : tolerance;
        real moved = 0;
#pragma unroll
        for (int k = 0; k < MOST_VECTORS; ++k) {
            fit[k] += length * step[k];
            const real in_noise_levels = length * step[k] / level;
            moved += in_noise_levels * in_noise_levels;
        }
        if (moved <= enough * enough) break;
    }

    if (first_row) return;
    noise[column] = level;
#pragma unroll
    for (int k = 0; k < MOST_VECTORS; ++k)
        if (k < n_vectors) coefficients[k * n_columns + column] = fit[k];
}
