// Matrix products in which each entry is one running sum, as a GPU may compute them.
// BLAS on a CPU sums in blocks, which hides how rounding errors grow with the length.

// `out += left @ right` for a batch of C-contiguous (m, k) and (k, n) matrices.
template <class real>
static void multiply(const real* left, const real* right, real* __restrict__ out, long batch,
                     long m, long n, long k) {
    constexpr long PANEL = 128;  // rows of `right`, which stay in cache
    for (; batch--; left += m * k, right += k * n, out += m * n)
        for (long start = 0; start < k; start += PANEL)
            for (long row = 0; row < m; ++row)
                for (long term = start; term < k && term < start + PANEL; ++term)
                    for (long column = 0; column < n; ++column)
                        out[row * n + column] += left[row * k + term] * right[term * n + column];
}

extern "C" {
void float32(float* left, float* right, float* out, long batch, long m, long n, long k) {
    multiply(left, right, out, batch, m, n, k);
}
void float64(double* left, double* right, double* out, long batch, long m, long n, long k) {
    multiply(left, right, out, batch, m, n, k);
}
}
