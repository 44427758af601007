// What a kernel compiled for the CPU asks of the runtime.
#pragma once

struct uint3 {
    unsigned x, y, z;
};

namespace emulator {

typedef unsigned long long Bits;

struct Exchanged {
    Bits value;       // what the source lane offered
    unsigned ballot;  // the lanes that offered anything but zero
};

// Each thread has its own stack, so within a kernel these never change.
__attribute__((const)) uint3 thread_index();
__attribute__((const)) uint3 block_index();
__attribute__((const)) uint3 block_size();
__attribute__((const)) uint3 grid_size();
__attribute__((const)) int lane();
__attribute__((const)) void* dynamic_shared();

int barrier(bool vote);  // gives the number of votes
Exchanged exchange(unsigned mask, Bits value, int source_lane);
void* check_atomic(void* address, int width);
[[noreturn]] void fail(const char* format, ...);

}  // namespace emulator
