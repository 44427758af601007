// The k smallest of factor * matrix[i, j] + offsets[j] in each row, in one pass, a warp to a row.
// Scores under the current k-th go to a buffer of SLOTS >= 2 k, which is sorted when it fills.
// variants: real=float32 score=float32,float64 SLOTS=64,512 WARPS=4
// variants: real=float64 score=float64 SLOTS=64 WARPS=4
// variants: real=float64 score=float64 SLOTS=2048 WARPS=1

constexpr unsigned WARP = 0xffffffffu;
constexpr unsigned NO_COLUMN = 0xffffffffu;
constexpr int LOADS_IN_FLIGHT = 8;

// A bitonic sort by score, then column, of the first `size` slots.
__device__ __noinline__ void sort_slots(score* scores, unsigned* columns, int size) {
    const int lane = threadIdx.x;
    for (int slot = size + lane; slot < SLOTS; slot += 32) {
        scores[slot] = infinity<score>();
        columns[slot] = NO_COLUMN;
    }
    __syncwarp();
    // Half of the lanes start from the upper slot of their pair, so that no two share a bank.
    const bool from_above = ((lane >> 3) ^ (lane >> 4)) & 1;
    for (int run = 2; run <= SLOTS; run *= 2) {
        for (int gap = run / 2; gap > 0; gap /= 2) {
            for (int pair = lane; pair < SLOTS / 2; pair += 32) {
                int a = 2 * pair - (pair & (gap - 1)) + (from_above ? gap : 0), b = a ^ gap;
                score score_a = scores[a], score_b = scores[b];
                unsigned column_a = columns[a], column_b = columns[b];
                bool b_first = score_b < score_a || (score_b == score_a && column_b < column_a);
                if (b_first == (((a & run) == 0) != from_above)) {
                    scores[a] = score_b, columns[a] = column_b;
                    scores[b] = score_a, columns[b] = column_a;
                }
            }
            __syncwarp();
        }
    }
}

extern "C" __global__ void __launch_bounds__(32 * WARPS)
smallest_k(const real* __restrict__ matrix, const score* __restrict__ offsets, score factor,
           const int64* __restrict__ exclude, score* __restrict__ values,
           int64* __restrict__ indices, int64 n_rows, int n_columns, int k) {
    __shared__ score all_scores[WARPS][SLOTS];
    __shared__ unsigned all_columns[WARPS][SLOTS];
    const int64 row = (int64)blockIdx.x * WARPS + threadIdx.y;
    if (row >= n_rows) return;
    score* scores = all_scores[threadIdx.y];
    unsigned* columns = all_columns[threadIdx.y];
    const unsigned lane = threadIdx.x, n = n_columns, skipped = exclude[row];
    matrix += row * n_columns;

    int size = 0;
    bool bounded = false;
    score bound = 0;
    for (unsigned start = 0; start < n; start += 32 * LOADS_IN_FLIGHT) {
        score loaded[LOADS_IN_FLIGHT];
#pragma unroll
        for (int i = 0; i < LOADS_IN_FLIGHT; ++i) {
            unsigned column = start + 32 * i + lane;
            loaded[i] = column < n ? factor * matrix[column] + offsets[column] : 0;
        }
#pragma unroll
        for (int i = 0; i < LOADS_IN_FLIGHT; ++i) {
            unsigned column = start + 32 * i + lane;
            // Columns come in rising order, so a tie with the bound loses.
            bool wanted = column < n && column != skipped && (!bounded || loaded[i] < bound);
            unsigned votes = __ballot_sync(WARP, wanted);
            if (votes == 0) continue;
            if (size + __popc(votes) > SLOTS) {
                sort_slots(scores, columns, size);
                size = k, bound = scores[k - 1], bounded = true;
            }
            if (wanted) {
                int slot = size + __popc(votes & ((1u << lane) - 1));
                scores[slot] = fmin(loaded[i], infinity<score>());
                columns[slot] = column;
            }
            size += __popc(votes);
        }
    }
    sort_slots(scores, columns, size);
    for (int slot = lane; slot < k; slot += 32) {
        values[row * k + slot] = scores[slot];
        indices[row * k + slot] = columns[slot];
    }
}
