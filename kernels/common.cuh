// Placed in front of every kernel. NVRTC has no stdint.h, math.h or INFINITY.

typedef long long int64;  // for every index into an array that can pass 2^31 entries
typedef unsigned long long uint64;

template <typename Number>
__device__ inline Number infinity() {
    return (Number)__int_as_float(0x7f800000);
}
