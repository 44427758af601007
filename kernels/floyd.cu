// The two steps of blocked Floyd-Warshall; see ops/paths/floyd.py.
// variants: real=float32 PIVOTS=64 TILE=128
// variants: real=float64 PIVOTS=64 TILE=64

// Plain Floyd-Warshall on a symmetric matrix of up to PIVOTS rows, in one block PIVOTS wide.
// A step never lowers its pivot's row, so others can read that without a second barrier.
extern "C" __global__ void close_paths(real* among, int n) {
    __shared__ real tile[PIVOTS][PIVOTS];
    const int j = threadIdx.x, n_rows = j < n ? n : 0;
    for (int i = threadIdx.y; i < n_rows; i += blockDim.y) tile[i][j] = among[i * n + j];
    for (int pivot = 0; pivot < n; ++pivot) {
        __syncthreads();
        for (int i = threadIdx.y; i < n_rows; i += blockDim.y) {
            const real offered = tile[pivot][i] + tile[pivot][j];
            if (offered < tile[i][j]) tile[i][j] = offered;
        }
    }
    for (int i = threadIdx.y; i < n_rows; i += blockDim.y) among[i * n + j] = tile[i][j];
}

constexpr int SIDE = 16;  // threads
constexpr int EACH = TILE / SIDE;  // rows, and columns, that a thread holds in registers
constexpr int DEPTH = 32;
constexpr int PACK = 16 / sizeof(real);

struct __align__(16) Pack {
    real value[PACK];
};

// out[i, j] = min(out[i, j], min_k left[k, i] + right[k, j]), a block to a tile.
// A thread's rows and columns are SIDE apart, so that global access is coalesced. In shared
// memory they are stored side by side, so that it reads them 16 bytes at a time.
extern "C" __global__ void __launch_bounds__(SIDE * SIDE, 2)
min_plus(real* __restrict__ out, const real* __restrict__ left, const real* __restrict__ right,
         int n_rows, int n_columns, int depth, bool upper_only) {
    __shared__ Pack lefts[DEPTH][EACH / PACK][SIDE], rights[DEPTH][EACH / PACK][SIDE];
    if (upper_only && blockIdx.x < blockIdx.y) return;
    const int x = threadIdx.x, y = threadIdx.y;
    const int top = blockIdx.y * TILE, first_column = blockIdx.x * TILE + x;

    real best[EACH][EACH];
#pragma unroll
    for (int i = 0; i < EACH; ++i)
#pragma unroll
        for (int j = 0; j < EACH; ++j) best[i][j] = infinity<real>();

    auto fetch = [=](const real* matrix, int width, int k, int first) {
        Pack pack;
#pragma unroll
        for (int i = 0; i < PACK; ++i) {
            const bool inside = k < depth && first + i * SIDE < width;
            pack.value[i] = inside ? matrix[(int64)k * width + first + i * SIDE] : infinity<real>();
        }
        return pack;
    };
    for (int start = 0; start < depth; start += DEPTH) {
#pragma unroll 1
        for (int k = y; k < DEPTH; k += SIDE)
#pragma unroll
            for (int p = 0; p < EACH / PACK; ++p) {
                lefts[k][p][x] = fetch(left, n_rows, start + k, top + x + p * PACK * SIDE);
                rights[k][p][x] = fetch(right, n_columns, start + k, first_column + p * PACK * SIDE);
            }
        __syncthreads();
#pragma unroll 4
        for (int k = 0; k < DEPTH; ++k) {
            Pack a[EACH / PACK], b[EACH / PACK];
#pragma unroll
            for (int p = 0; p < EACH / PACK; ++p) a[p] = lefts[k][p][y], b[p] = rights[k][p][x];
#pragma unroll
            for (int i = 0; i < EACH; ++i)
#pragma unroll
                for (int j = 0; j < EACH; ++j) {
                    const real offered = a[i / PACK].value[i % PACK] + b[j / PACK].value[j % PACK];
                    best[i][j] = min(best[i][j], offered);
                }
        }
        __syncthreads();
    }

#pragma unroll
    for (int i = 0; i < EACH; ++i) {
        if (top + y + i * SIDE >= n_rows) break;
        real* row = out + (int64)(top + y + i * SIDE) * n_columns + first_column;
        real known[EACH];
#pragma unroll
        for (int j = 0; j < EACH; ++j)
            known[j] = first_column + j * SIDE < n_columns ? row[j * SIDE] : 0;
#pragma unroll
        for (int j = 0; j < EACH; ++j)
            if (best[i][j] < known[j]) row[j * SIDE] = best[i][j];
    }
}
