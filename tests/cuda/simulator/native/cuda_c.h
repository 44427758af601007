// CUDA C as plain C++, for the one check that PTX no longer allows: of each index into a declared
// array. It includes no system header, as NVRTC has none and they compile slowly.
#include "runtime.h"

#define __global__
#define __device__
#define __host__
#define __constant__ const
#define __shared__ static
#define __forceinline__ inline
#define __noinline__
#define __restrict__  // other threads write between two barriers, which g++ would rule out
#define __launch_bounds__(...)
#define __align__(bytes) __attribute__((aligned(bytes)))
#define threadIdx simulator::thread_index()
#define blockIdx simulator::block_index()
#define blockDim simulator::block_size()
#define gridDim simulator::grid_size()

typedef __SIZE_TYPE__ size_t;
constexpr int warpSize = 32;

#define VECTORS(name, T)                                                            \
    struct alignas(2 * sizeof(T)) name##2 { T x, y; };                              \
    struct alignas(sizeof(T) < 4 ? 4 * sizeof(T) : 16) name##4 { T x, y, z, w; };   \
    inline name##2 make_##name##2(T x, T y) { return {x, y}; }                      \
    inline name##4 make_##name##4(T x, T y, T z, T w) { return {x, y, z, w}; }
VECTORS(float, float) VECTORS(double, double) VECTORS(int, int) VECTORS(uint, unsigned)
VECTORS(short, short) VECTORS(ushort, unsigned short) VECTORS(char, signed char)
VECTORS(uchar, unsigned char) VECTORS(longlong, long long)
#undef VECTORS

namespace simulator {

template <class T>
T shuffle(unsigned mask, T value, int source, int width) {
    static_assert(sizeof(T) <= sizeof(Bits));
    Bits bits = 0;
    __builtin_memcpy(&bits, &value, sizeof(T));
    bool in_range = source >= 0 && source < (lane() / width + 1) * width;
    bits = exchange(mask, bits, in_range ? source : lane()).value;
    __builtin_memcpy(&value, &bits, sizeof(T));
    return value;
}

template <class T> struct Same { typedef T type; };

template <class... Parameters, class... Indices>
void call(void (*kernel)(Parameters...), void** slots, Indices... indices) {
    if constexpr (sizeof...(Indices) == sizeof...(Parameters))
        kernel(*(Parameters*)slots[indices]...);
    else
        call(kernel, slots, indices..., sizeof...(Indices));
}

}  // namespace simulator

inline void __syncthreads() { simulator::barrier(false); }
inline int __syncthreads_count(int vote) { return simulator::barrier(vote); }
inline int __syncthreads_or(int vote) { return simulator::barrier(vote) > 0; }
inline int __syncthreads_and(int vote) { return simulator::barrier(!vote) == 0; }
inline void __threadfence() {}
inline void __threadfence_block() {}
inline void __trap() { simulator::fail("trap"); }

inline unsigned __ballot_sync(unsigned mask, int vote) {
    return simulator::exchange(mask, vote != 0, 0).ballot;
}
inline void __syncwarp(unsigned mask = ~0u) { __ballot_sync(mask, 0); }
inline int __any_sync(unsigned mask, int vote) { return __ballot_sync(mask, vote) != 0; }
inline int __all_sync(unsigned mask, int vote) { return __ballot_sync(mask, !vote) == 0; }

template <class T> T __shfl_sync(unsigned mask, T value, int source, int width = 32) {
    int first = simulator::lane() / width * width;
    return simulator::shuffle(mask, value, first + (source & (width - 1)), width);
}
template <class T> T __shfl_down_sync(unsigned mask, T value, int delta, int width = 32) {
    return simulator::shuffle(mask, value, simulator::lane() + delta, width);
}
template <class T> T __shfl_up_sync(unsigned mask, T value, int delta, int width = 32) {
    int lane = simulator::lane();
    return simulator::shuffle(mask, value, lane % width < delta ? lane : lane - delta, width);
}
template <class T> T __shfl_xor_sync(unsigned mask, T value, int bits, int width = 32) {
    return simulator::shuffle(mask, value, simulator::lane() ^ bits, width);
}

// Fibers switch only at barriers and exchanges, so a plain update is atomic.
#define OPERAND typename simulator::Same<T>::type
#define ATOMIC(name, result, ...)                                    \
    template <class T>                                               \
    T atomic##name(T* at, ##__VA_ARGS__, OPERAND v) {                \
        T old = *at;                                                 \
        *at = result;                                                \
        return old;                                                  \
    }
ATOMIC(Add, old + v) ATOMIC(Sub, old - v) ATOMIC(Exch, v) ATOMIC(And, old & v)
ATOMIC(Or, old | v) ATOMIC(Xor, old ^ v) ATOMIC(Min, v < old ? v : old)
ATOMIC(Max, v > old ? v : old) ATOMIC(Inc, old >= v ? 0 : old + 1)
ATOMIC(CAS, old == expected ? v : old, OPERAND expected)
#undef ATOMIC
#undef OPERAND

template <class T> T __ldg(const T* at) { return *at; }
template <class T> void __stwb(T* at, T value) { *at = value; }
#define memcpy __builtin_memcpy
template <class T> T __ldcg(const T* at) { return *at; }
template <class T> T __ldcs(const T* at) { return *at; }
template <class T> void __stcg(T* at, T value) { *at = value; }
template <class T> void __stcs(T* at, T value) { *at = value; }

#define UNARY(name)                                                \
    inline float name##f(float x) { return __builtin_##name##f(x); } \
    inline float name(float x) { return __builtin_##name##f(x); }    \
    inline double name(double x) { return __builtin_##name(x); }
UNARY(sqrt) UNARY(cbrt) UNARY(exp) UNARY(exp2) UNARY(expm1) UNARY(log) UNARY(log2) UNARY(log10)
UNARY(log1p) UNARY(sin) UNARY(cos) UNARY(tan) UNARY(asin) UNARY(acos) UNARY(atan) UNARY(tanh)
UNARY(erf) UNARY(erfc) UNARY(fabs) UNARY(floor) UNARY(ceil) UNARY(trunc) UNARY(round) UNARY(rint)
#undef UNARY
#define BINARY(name)                                                           \
    inline float name##f(float x, float y) { return __builtin_##name##f(x, y); } \
    inline float name(float x, float y) { return __builtin_##name##f(x, y); }    \
    inline double name(double x, double y) { return __builtin_##name(x, y); }
BINARY(fmin) BINARY(fmax) BINARY(pow) BINARY(atan2) BINARY(hypot) BINARY(fmod) BINARY(copysign)
BINARY(nextafter)
#undef BINARY

// As on the GPU, min and max pass over NaN.
template <class T, class U> auto min(T x, U y) { return x < y || y != y ? x : y; }
template <class T, class U> auto max(T x, U y) { return x > y || y != y ? x : y; }
template <class T> T abs(T x) { return x <= 0 ? 0 - x : x; }
template <class T> T rsqrt(T x) { return 1 / sqrt(x); }
template <class T> bool isnan(T x) { return __builtin_isnan(x); }
template <class T> bool isinf(T x) { return __builtin_isinf(x); }
template <class T> bool isfinite(T x) { return __builtin_isfinite(x); }
template <class T> bool signbit(T x) { return __builtin_signbit(x); }
template <class T> void sincos(T x, T* sine, T* cosine) { *sine = sin(x), *cosine = cos(x); }
inline void sincosf(float x, float* sine, float* cosine) { sincos(x, sine, cosine); }
inline float fmaf(float x, float y, float z) { return __builtin_fmaf(x, y, z); }
inline float fma(float x, float y, float z) { return __builtin_fmaf(x, y, z); }
inline double fma(double x, double y, double z) { return __builtin_fma(x, y, z); }
inline float rsqrtf(float x) { return rsqrt(x); }
inline float __expf(float x) { return exp(x); }
inline float __logf(float x) { return log(x); }
inline float __fdividef(float x, float y) { return x / y; }

inline float __int_as_float(int x) { return __builtin_bit_cast(float, x); }
inline float __uint_as_float(unsigned x) { return __builtin_bit_cast(float, x); }
inline int __float_as_int(float x) { return __builtin_bit_cast(int, x); }
inline unsigned __float_as_uint(float x) { return __builtin_bit_cast(unsigned, x); }
inline double __longlong_as_double(long long x) { return __builtin_bit_cast(double, x); }
inline long long __double_as_longlong(double x) { return __builtin_bit_cast(long long, x); }
inline int __popc(unsigned x) { return __builtin_popcount(x); }
inline int __popcll(unsigned long long x) { return __builtin_popcountll(x); }
inline int __ffs(int x) { return __builtin_ffs(x); }
inline int __ffsll(long long x) { return __builtin_ffsll(x); }
inline int __clz(int x) { return x ? __builtin_clz(x) : 32; }
inline int __clzll(long long x) { return x ? __builtin_clzll(x) : 64; }
