// Shortest paths from groups of LANES sources, a block to a group; see ops/paths/relaxation.py.
// A warp relaxes one node: a lane is one source on one of 32 / LANES edges. A group's whole
// search runs in one launch. The result does not depend on the order of the threads.
// variants: real=float32,float64 LANES=8,32

constexpr unsigned WARP = 0xffffffffu;
constexpr int EDGES_ABREAST = 32 / LANES;
constexpr int LOADS_IN_FLIGHT = LANES == 32 ? 4 : 2;
constexpr int TILE = 128;
constexpr int TILE_PADDING = (128 / sizeof(real) + LANES - 1) / LANES;  // against bank conflicts

// Floats from 0 up sort as their bits do.
__device__ inline void lower(float* at, float to) { atomicMin((int*)at, __float_as_int(to)); }
__device__ inline void lower(double* at, double to) {
    atomicMin((int64*)at, __double_as_longlong(to));
}

struct Round {
    unsigned number, size, n_following, n_due;
    float total_slowness;
    real horizon, step, nearest;
};

struct Walk {
    const int64* starts;
    const unsigned* neighbours;
    const real* lengths;
    real* state;  // n x LANES
    unsigned* queued_in;  // the last round in which each node joined the following queue
    unsigned* following;
    Round& round;

    // Volatile, as other warps lower it meanwhile.
    __device__ real length_to(unsigned node) const {
        return *(volatile real*)(state + (int64)node * LANES + threadIdx.x % LANES);
    }

    __device__ void enqueue(unsigned node) const {
        if (atomicExch(queued_in + node, round.number) != round.number)
            following[atomicAdd(&round.n_following, 1u)] = node;
    }

    __device__ void relax_edges(unsigned node, real here) const {
        const int lane = threadIdx.x % 32;
        const int64 end = starts[node + 1];
        for (int64 first = starts[node]; first < end; first += 32) {
            const bool has_edge = first + lane < end;
            const unsigned my_other = has_edge ? neighbours[first + lane] : node;
            const real my_length = has_edge ? lengths[first + lane] : infinity<real>();
            const int count = min(end - first, (int64)32);
            unsigned fell = 0;  // a bit for each edge
            for (int edge = 0; edge < count; edge += LOADS_IN_FLIGHT * EDGES_ABREAST) {
                unsigned other[LOADS_IN_FLIGHT];
                real known[LOADS_IN_FLIGHT];
#pragma unroll
                for (int i = 0; i < LOADS_IN_FLIGHT; ++i) {
                    other[i] = __shfl_sync(WARP, my_other, edge + i * EDGES_ABREAST + lane / LANES);
                    known[i] = length_to(other[i]);
                }
#pragma unroll
                for (int i = 0; i < LOADS_IN_FLIGHT; ++i) {
                    const int mine = edge + i * EDGES_ABREAST + lane / LANES;
                    const real offered = here + __shfl_sync(WARP, my_length, mine);
                    if (offered < known[i]) {
                        lower(state + (int64)other[i] * LANES + lane % LANES, offered);
                        fell |= 1u << mine;
                    }
                }
            }
            for (int gap = 16; gap > 0; gap /= 2) fell |= __shfl_xor_sync(WARP, fell, gap);
            if (fell >> lane & 1) enqueue(my_other);
        }
    }

    __device__ void run_round(const unsigned* current, const float* slowness) const {
        const bool leads = threadIdx.x % 32 == 0;
        for (unsigned i = threadIdx.x / 32; i < round.size; i += blockDim.x / 32) {
            const unsigned node = current[i];
            const real here = length_to(node);
            real distance = here;
            for (int gap = 16; gap > 0; gap /= 2)
                distance = min(distance, __shfl_xor_sync(WARP, distance, gap));
            if (distance <= round.horizon) {
                if (leads) atomicAdd(&round.n_due, 1u);
                if (leads) atomicAdd(&round.total_slowness, slowness[node]);
                relax_edges(node, here);
            } else if (leads) {
                lower(&round.nearest, distance);
                enqueue(node);
            }
        }
    }
};

__device__ inline void advance(Round& round) {
    real horizon = round.nearest, step = round.step;
    if (round.n_due) {
        const bool held_up = 16 * round.n_due < round.size;  // by a few very short edges
        step = max((real)(round.n_due / round.total_slowness), held_up ? 2 * step : 0);
        horizon = round.horizon + step;
    }
    round = {round.number + 1, round.n_following, 0, 0, 0, horizon, step, infinity<real>()};
}

extern "C" __global__ void __launch_bounds__(1024, 1)
relax(const int64* __restrict__ starts, const unsigned* __restrict__ neighbours,
      const real* __restrict__ lengths, const float* __restrict__ slowness,
      const unsigned* __restrict__ places, const unsigned* __restrict__ sources,
      const int64* __restrict__ rows, int n_sources, bool squared, real* __restrict__ out, int n,
      real* states, unsigned* lists) {
    __shared__ Round round;
    __shared__ real tile[LANES][TILE + TILE_PADDING];
    real* state = states + (int64)blockIdx.x * n * LANES;
    unsigned* queued_in = lists + (int64)blockIdx.x * n * 3;
    unsigned* queues = queued_in + n;

    for (int first = blockIdx.x * LANES; first < n_sources; first += gridDim.x * LANES) {
        const unsigned size = min(LANES, n_sources - first);
        for (int64 i = threadIdx.x; i < (int64)n * LANES; i += blockDim.x)
            state[i] = infinity<real>();
        for (int i = threadIdx.x; i < n; i += blockDim.x) queued_in[i] = 0;
        __syncthreads();
        if (threadIdx.x < size) {
            const unsigned source = queues[n + threadIdx.x] = sources[first + threadIdx.x];
            state[(int64)source * LANES + threadIdx.x] = 0;
        }
        if (threadIdx.x == 0) round = {1, size, 0, 0, 0, 0, 0, infinity<real>()};
        __syncthreads();

        while (round.size) {
            const bool odd = round.number & 1;
            Walk walk = {starts, neighbours, lengths, state, queued_in, queues + (odd ? 0 : n), round};
            walk.run_round(queues + (odd ? n : 0), slowness);
            __syncthreads();
            if (threadIdx.x == 0) advance(round);
            __syncthreads();
        }

        for (int start = 0; start < n; start += TILE) {
            const int width = min(TILE, n - start), lane = threadIdx.x % LANES;
            for (int j = threadIdx.x / LANES; j < width; j += blockDim.x / LANES)
                tile[lane][j] = state[(int64)places[start + j] * LANES + lane];
            __syncthreads();
            for (unsigned i = threadIdx.x; i < size * TILE; i += blockDim.x) {
                if (i % TILE >= width) continue;
                const real length = tile[i / TILE][i % TILE];
                out[rows[first + i / TILE] * n + start + i % TILE] =
                    squared ? length * length : length;
            }
            __syncthreads();
        }
    }
}
