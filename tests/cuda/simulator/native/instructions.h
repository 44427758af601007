// What each PTX instruction computes. `ptx.py` turns `mul.hi.s32 d, a, b` into
// `d = mul_hi<s32>(a, b)`, so an instruction that is missing here is a compiler error.
// It includes no system header, as those compile slowly.
#include "runtime.h"

#define INLINE static inline __attribute__((always_inline))
#define TYPED template <class T> INLINE

namespace ptx {

using namespace simulator;

typedef unsigned char u8, b8;
typedef unsigned short u16, b16;
typedef unsigned u32, b32;
typedef unsigned long long u64, b64;
typedef signed char s8;
typedef short s16;
typedef int s32;
typedef long long s64;
typedef float f32;
typedef double f64;
typedef bool pred;
#ifdef __x86_64__
typedef _Float16 f16;
#endif

template <class T> constexpr int width = 8 * sizeof(T);
template <class T> constexpr bool is_float = T(0.5) != T(0) && T(2) != T(1);
template <class T> constexpr bool is_signed = T(-1) < T(0);
template <class T> struct Family;
#define FAMILY(T, Unsigned, Twice) \
    template <> struct Family<T> { typedef Unsigned bits; typedef Twice wide; };
FAMILY(u16, u16, u32) FAMILY(u32, u32, u64) FAMILY(u64, u64, unsigned __int128)
FAMILY(s16, u16, s32) FAMILY(s32, u32, s64) FAMILY(s64, u64, __int128)
FAMILY(f32, u32, void) FAMILY(f64, u64, void)
#ifdef __x86_64__
FAMILY(f16, u16, void)
#endif
template <class T> using Unsigned = typename Family<T>::bits;
template <class T> using Wide = typename Family<T>::wide;

// Registers have no type: each instruction reads their low bits as it needs them.
struct Register {
    u64 bits;
    template <class T> __attribute__((always_inline)) operator T() const {
        if constexpr (is_float<T>) return __builtin_bit_cast(T, Unsigned<T>(bits));
        else return T(bits);
    }
    template <class T> __attribute__((always_inline)) void operator=(T value) {
        if constexpr (is_float<T>) bits = __builtin_bit_cast(Unsigned<T>, value);
        else bits = value;
    }
};

INLINE Register flushed(Register x) { return {x.bits & 0x7f800000 ? x.bits : x.bits & 0x80000000}; }
INLINE u64 in_shared(u64 offset) { return (u64)shared_memory + u32(offset); }

// Memory

INLINE void* reach(u64 address, int n_bytes, Access access, const void* stored, int site) {
#ifdef CHECKED
    if (site) check(address, n_bytes, access, stored, site);
#endif
    return (void*)address;
}

template <class T, class... Registers> INLINE void load(int site, u64 address, Registers&... to) {
    T* from = (T*)reach(address, sizeof(T) * sizeof...(to), LOAD, nullptr, site);
    ((to = *from++), ...);
}

template <class T, class... Registers> INLINE void store(int site, u64 address, Registers... from) {
    T values[] = {from...};
    __builtin_memcpy(reach(address, sizeof values, STORE, values, site), values, sizeof values);
}

// Threads take turns only at barriers and exchanges, so a plain update is atomic.
#define ATOMIC(name, result, ...)                                            \
    TYPED T atom_##name(int site, u64 address, ##__VA_ARGS__, T b) {         \
        T* at = (T*)reach(address, sizeof(T), ATOMIC_UPDATE, nullptr, site); \
        T a = *at;                                                           \
        *at = result;                                                        \
        return a;                                                            \
    }
ATOMIC(add, a + b) ATOMIC(min, b < a ? b : a) ATOMIC(max, b > a ? b : a) ATOMIC(exch, b)
ATOMIC(and, a & b) ATOMIC(or, a | b) ATOMIC(xor, a ^ b) ATOMIC(inc, a >= b ? 0 : a + 1)
ATOMIC(cas, a == expected ? b : a, T expected)

// Arithmetic

#define UNARY(name, result) TYPED T name(T a) { return result; }
#define BINARY(name, result) TYPED T name(T a, T b) { return result; }
#define OF_FLOATS(name, ...) \
    (sizeof(T) == 4 ? T(__builtin_##name##f(__VA_ARGS__)) : T(__builtin_##name(__VA_ARGS__)))

UNARY(mov, a) UNARY(neg, -a) UNARY(rcp, 1 / a)
UNARY(abs, is_float<T> ? OF_FLOATS(fabs, a) : a < 0 ? T(-a) : a)
UNARY(sqrt, OF_FLOATS(sqrt, a)) UNARY(rsqrt, 1 / OF_FLOATS(sqrt, a))
UNARY(ex2, OF_FLOATS(exp2, a)) UNARY(lg2, OF_FLOATS(log2, a))
UNARY(sin, OF_FLOATS(sin, a)) UNARY(cos, OF_FLOATS(cos, a)) UNARY(tanh, OF_FLOATS(tanh, a))
BINARY(add, a + b) BINARY(sub, a - b) BINARY(mul, a * b) BINARY(mul_lo, u64(a) * u64(b))
BINARY(min, a < b || b != b ? a : b) BINARY(max, a > b || b != b ? a : b)
BINARY(copysign, OF_FLOATS(copysign, b, a))
TYPED T fma(T a, T b, T c) { return OF_FLOATS(fma, a, b, c); }
TYPED T selp(T a, T b, pred first) { return first ? a : b; }
TYPED Wide<T> mul_wide(T a, T b) { return Wide<T>(a) * b; }
BINARY(mul_hi, mul_wide(a, b) >> width<T>)
TYPED T mad_lo(T a, T b, T c) { return mul_lo(a, b) + c; }
TYPED T mad_hi(T a, T b, T c) { return mul_hi(a, b) + c; }
TYPED Wide<T> mad_wide(T a, T b, Wide<T> c) { return mul_wide(a, b) + c; }

// A GPU gives garbage where an integer is divided by zero, and a CPU would end the process.
TYPED bool can_divide_by(T b) {
#ifdef CHECKED
    if (b == 0) fail("integer division by zero");
#endif
    return b != 0 && !(is_signed<T> && b == T(-1));
}
BINARY(div, is_float<T> || can_divide_by(b) ? T(a / b) : T(-a))
BINARY(rem, can_divide_by(b) ? a % b : 0)

// The math library rounds these two downwards and towards zero.
TYPED T fma_rm(T a, T b, T c) {
    static_assert(sizeof(T) == 4, "only a product of float32 is exact in float64");
    T nearest = fma(a, b, c);
    bool went_up = f64(a) * b + (f64(c) - nearest) < 0;
    return went_up ? OF_FLOATS(nextafter, nearest, -__builtin_inf()) : nearest;
}
TYPED T add_rz(T a, T b) {
    T nearest = a + b, lost = abs(a) > abs(b) ? b - (nearest - a) : a - (nearest - b);
    return (nearest > 0 ? lost < 0 : lost > 0) ? OF_FLOATS(nextafter, nearest, 0) : nearest;
}

// Sums of long integers pass a carry from one instruction to the next.
static bool carry;
TYPED T carrying(T a, T b, bool in, int sign) {
    __int128 exact = __int128(Unsigned<T>(a)) + sign * (__int128(Unsigned<T>(b)) + in);
    carry = exact >> width<T> != 0;
    return exact;
}
BINARY(add_cc, carrying(a, b, false, 1)) BINARY(addc_cc, carrying(a, b, carry, 1))
BINARY(sub_cc, carrying(a, b, false, -1)) BINARY(subc_cc, carrying(a, b, carry, -1))
BINARY(addc, a + b + carry) BINARY(subc, a - b - carry)
#define CARRYING(name, half, sum) TYPED T name(T a, T b, T c) { return sum(mul_##half(a, b), c); }
CARRYING(mad_lo_cc, lo, add_cc) CARRYING(madc_lo, lo, addc) CARRYING(madc_lo_cc, lo, addc_cc)
CARRYING(mad_hi_cc, hi, add_cc) CARRYING(madc_hi, hi, addc) CARRYING(madc_hi_cc, hi, addc_cc)

// Comparisons. Those that end in u also hold where either side is NaN.

#define COMPARISON(name, result) TYPED pred setp_##name(T a, T b) { return result; }
COMPARISON(eq, a == b) COMPARISON(ne, a < b || a > b) COMPARISON(lt, a < b) COMPARISON(le, a <= b)
COMPARISON(gt, a > b) COMPARISON(ge, a >= b) COMPARISON(equ, !(a < b || a > b))
COMPARISON(neu, a != b) COMPARISON(ltu, !(a >= b)) COMPARISON(leu, !(a > b))
COMPARISON(gtu, !(a <= b)) COMPARISON(geu, !(a < b))
COMPARISON(nan, a != a || b != b) COMPARISON(num, a == a && b == b)
TYPED pred testp_finite(T a) { return __builtin_isfinite(a); }
TYPED pred testp_infinite(T a) { return __builtin_isinf(a); }
TYPED pred testp_notanumber(T a) { return a != a; }

// Bits

UNARY(not_, sizeof(T) == 1 ? !a : ~u64(a))
BINARY(and_, a & b) BINARY(or_, a | b) BINARY(xor_, a ^ b)
TYPED T shl(T a, u32 n) { return n < width<T> ? u64(a) << n : 0; }
TYPED T shr(T a, u32 n) { return n < width<T> ? a >> n : a < 0 ? -1 : 0; }
TYPED T shf_l_wrap(T low, T high, u32 n) { return (u64(high) << 32 | low) << n % 32 >> 32; }
TYPED T shf_r_wrap(T low, T high, u32 n) { return (u64(high) << 32 | low) >> n % 32; }
TYPED u32 popc(T a) { return __builtin_popcountll(a); }
TYPED u32 clz(T a) { return a ? __builtin_clzll(a) - (64 - width<T>) : width<T>; }
TYPED u32 bfind_shiftamt(T a) { return a ? clz(a) : -1; }
TYPED T brev(T a) {
    T reversed = 0;
    for (int bit = 0; bit < width<T>; ++bit, a >>= 1) reversed = reversed << 1 | (a & 1);
    return reversed;
}
TYPED T bfe(T a, u8 start, u8 length) {
    u32 spare = width<T> - length;
    return length ? shr(shl(shr(a, start), spare), spare) : 0;
}
TYPED T bfi(T field, T into, u8 start, u8 length) {
    T mask = shl<T>(shl<T>(1, length) - 1, start);
    return (into & ~mask) | (shl(field, start) & mask);
}
TYPED T prmt(T low, T high, T choices) {
    T chosen = 0;
    for (int place = 0; place < 32; place += 8, choices >>= 4) {
        s8 byte = (u64(high) << 32 | low) >> 8 * (choices & 7);
        chosen |= T(u8(choices & 8 ? byte >> 7 : byte)) << place;
    }
    return chosen;
}

// Conversions. Floats saturate on their way to integers.

#define CONVERSION(name) template <class To, class T> INLINE To name(T a)
CONVERSION(cvt) {
    if constexpr (is_float<T> && !is_float<To>) {
        constexpr To most = ~0ull >> (64 - width<To> + is_signed<To>), least = ~most;
        if (a != a) return sizeof(To) == 8 || sizeof(T) == 8 ? To(1ull << (width<To> - 1)) : 0;
        return f64(a) <= least ? least : f64(a) >= most ? most : To(a);
    }
    return To(a);
}
CONVERSION(cvt_rni) { return cvt<To>(OF_FLOATS(rint, a)); }
CONVERSION(cvt_rzi) { return cvt<To>(OF_FLOATS(trunc, a)); }
CONVERSION(cvt_rmi) { return cvt<To>(OF_FLOATS(floor, a)); }
CONVERSION(cvt_rpi) { return cvt<To>(OF_FLOATS(ceil, a)); }
CONVERSION(cvt_sat) {
    static_assert(is_float<To>);
    return a > 1 ? 1 : a > 0 ? a : 0;
}
TYPED T cvta_shared(T offset) { return in_shared(offset); }
TYPED T cvta_to_shared(T address) { return address - in_shared(0); }

// Threads that meet

INLINE void bar(u32) { barrier(false); }
INLINE void bar_warp(u32 mask) { exchange(mask, 0, 0); }
TYPED T bar_red_popc(u32, pred vote) { return barrier(vote); }
TYPED T bar_red_or(u32, pred vote) { return barrier(vote) > 0; }
TYPED T bar_red_and(u32, pred vote) { return barrier(!vote) == 0; }
TYPED T vote_ballot(pred vote, u32 mask) { return exchange(mask, vote, 0).ballot; }
TYPED T vote_any(pred vote, u32 mask) { return exchange(mask, vote, 0).ballot != 0; }
TYPED T vote_all(pred vote, u32 mask) { return exchange(mask, !vote, 0).ballot == 0; }

struct Shuffled {
    u32 value;
    pred in_range;
};

// `limits` holds the bits that number a segment of the warp, and the lane at which it ends.
#define SHUFFLE(name, source_lane, within)                                        \
    TYPED Shuffled shfl_##name(T value, s32 b, s32 limits, u32 mask) {            \
        s32 segment = limits >> 8 & 31, first = lane() & segment;                 \
        s32 edge = first | (limits & 31 & ~segment), source = (b &= 31, source_lane); \
        return {T(exchange(mask, value, within ? source : lane()).value), within}; \
    }
SHUFFLE(up, lane() - b, source >= edge) SHUFFLE(down, lane() + b, source <= edge)
SHUFFLE(bfly, lane() ^ b, source <= edge) SHUFFLE(idx, first | (b & ~segment), source <= edge)

INLINE void trap() { fail("trap"); }
INLINE void membar() {}

}  // namespace ptx
