// The two steps around exact products of 8- or 16-bit rows; see ops/products/byte_products.py.
// variants: sample=uint8,uint16,int16 real=float32,float64 ROWS=8 PACK=4
// variants: sample=int8,uint16 real=float64 ROWS=1 PACK=1

constexpr int PLANES = sizeof(sample);

// The reference and then the `m` rows, each as PLANES rows of signed bytes, lowest first. Making
// them signed shifts every sample alike, which cancels with the reference. The rest is 0.
extern "C" __global__ void split_bytes(int64 n_rows, int64 n_columns, unsigned across,
                                       const sample* __restrict__ rows, int64 pitch, int64 m,
                                       int64 length, const sample* __restrict__ reference,
                                       signed char* __restrict__ planes) {
    const int64 first_row = (int64)(blockIdx.x / across) * ROWS * blockDim.y + threadIdx.y;
    const int64 column = ((int64)(blockIdx.x % across) * blockDim.x + threadIdx.x) * PACK;
    if (column >= n_columns) return;
    constexpr unsigned SIGNS = (sample)-1 < 0 ? 0x8080 >> (24 - 8 * PLANES) : 0x8080;
    Packed<sample, PACK> values[ROWS];
#pragma unroll
    for (int i = 0; i < ROWS; ++i) {
        const int64 row = first_row + i * blockDim.y;
#pragma unroll
        for (int j = 0; j < PACK; ++j) values[i].at[j] = (sample)SIGNS;
        if (row <= m && column < length)
            values[i] = load_pack<PACK>((row ? rows + (row - 1) * pitch : reference) + column);
    }
#pragma unroll
    for (int i = 0; i < ROWS; ++i) {
        const int64 row = first_row + i * blockDim.y;
#pragma unroll
        for (int plane = 0; plane < PLANES; ++plane) {
            Packed<signed char, PACK> bytes;
#pragma unroll
            for (int j = 0; j < PACK; ++j) bytes.at[j] = (values[i].at[j] ^ SIGNS) >> 8 * plane;
            if (row < n_rows) store_pack(planes + (row * PLANES + plane) * n_columns + column, bytes);
        }
    }
}

// The product of two rows of samples, from those of their planes.
__device__ inline int64 joined(const int* products, int64 width, int64 row, int64 column) {
    int64 total = 0;
#pragma unroll
    for (int a = 0; a < PLANES; ++a) {
        const auto some = load_pack<PLANES>(products + (row * PLANES + a) * width + column * PLANES);
#pragma unroll
        for (int b = 0; b < PLANES; ++b) total += (int64)some.at[b] * (1 << 8 * (a + b));
    }
    return total;
}

// Adds the products of the rows less the reference. `pieces` is n_pieces x height x width.
extern "C" __global__ void add_products(int64 n_rows, int64 n_columns, unsigned across,
                                        real* __restrict__ total, int64 pitch,
                                        const int* __restrict__ pieces, int n_pieces, int64 height,
                                        int64 width) {
    int64 row = (int64)(blockIdx.x / across) * ROWS * blockDim.y + threadIdx.y;
    const int64 column = (int64)(blockIdx.x % across) * blockDim.x + threadIdx.x;
    if (column >= n_columns) return;
    for (int i = 0; i < ROWS && row < n_rows; ++i, row += blockDim.y) {
        int64 sum = 0;
#pragma unroll 4
        for (int piece = 0; piece < n_pieces; ++piece) {
            const int* products = pieces + piece * height * width;
            sum += joined(products, width, row + 1, column + 1) + joined(products, width, 0, 0);
            sum -= joined(products, width, row + 1, 0) + joined(products, width, 0, column + 1);
        }
        total[row * pitch + column] += (real)sum;
    }
}
