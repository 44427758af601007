// What a kernel compiled for the CPU asks of the runtime.
#pragma once

struct uint3 {
    unsigned x, y, z;
};

namespace simulator {

typedef unsigned long long Bits;

struct Exchanged {
    Bits value;       // what the source lane offered
    unsigned ballot;  // the lanes that offered anything but zero
};

// What the threads of a launch have done, added up.
struct Work {
    Bits instructions, float32_operations, float64_operations, global_bytes;
};

enum Access { LOAD, STORE, ATOMIC_UPDATE };

extern "C" Work work;
extern "C" char shared_memory[];

// Within one run of a kernel's function, these never change.
__attribute__((const)) uint3 thread_index();
__attribute__((const)) uint3 block_index();
__attribute__((const)) uint3 block_size();
__attribute__((const)) uint3 grid_size();
__attribute__((const)) int lane();

int barrier(bool vote);  // gives the number of votes
Exchanged exchange(unsigned mask, Bits value, int source_lane);
// `stored` points to the bytes that a store will write. `site` tells instructions apart.
void check(Bits address, int width, Access access, const void* stored, int site);
[[noreturn]] void fail(const char* format, ...);

}  // namespace simulator
