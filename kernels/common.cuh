// Placed in front of every kernel. NVRTC has no stdint.h, math.h or INFINITY.

typedef long long int64;  // for every index into an array that can pass 2^31 entries
typedef unsigned long long uint64;

template <typename Number>
__device__ inline Number infinity() {
    return (Number)__int_as_float(0x7f800000);
}

// Neighbouring entries that one instruction loads or stores.
template <typename Number, int LENGTH>
struct alignas(sizeof(Number) * LENGTH < 16 ? sizeof(Number) * LENGTH : 16) Packed {
    Number at[LENGTH];
};

template <int LENGTH, typename Number>
__device__ inline Packed<Number, LENGTH> load_pack(const Number* first) {
    return *(const Packed<Number, LENGTH>*)first;
}

template <int LENGTH, typename Number>
__device__ inline void store_pack(Number* first, Packed<Number, LENGTH> pack) {
    if constexpr (sizeof(pack) == sizeof(uint4)) {  // or the compiler stores floats one by one
        uint4 bits;
        memcpy(&bits, &pack, sizeof(bits));
        __stwb((uint4*)first, bits);
    } else {
        *(decltype(pack)*)first = pack;
    }
}
