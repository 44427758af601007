// Launches a grid, and checks every access to memory. Kernels are compiled with g++'s sanitizers
// but linked to the hooks below, which know the exact extent of each argument and shared array.
#include <cstring>
#ifdef __x86_64__
#include <xmmintrin.h>
#endif

#include "races.h"
#include "scheduler.h"
#include "traffic.h"

namespace emulator {

alignas(128) static char dynamic_memory[256 * 1024];
void* dynamic_shared() { return dynamic_memory; }

static Region *regions, *regions_end;
static bool counting, finding_races;

static inline void check(size_t address, size_t width, size_t alignment, const char* verb,
                         void* instruction, bool is_atomic = false) {
    if (address - (size_t)stacks[block.current] < stack_bytes) return;
    for (Region* region = regions; region < regions_end; ++region) {
        size_t offset = address - region->start;
        if (offset >= region->size || offset + width > region->size) continue;
        if (address & (alignment - 1))
            fail("misaligned %s of %zu bytes in %s", verb, width, region->name);
        if (finding_races && region->is_shared)
            look_for_race(address, width, region->name, is_atomic);
        if (counting) note_access(region, address, width, instruction);
        return;
    }
    auto distance = [&](const Region& region) {
        return std::min(region.start - address, address + width - region.start - region.size);
    };
    Region* nearest = std::min_element(
        regions, regions_end, [&](auto& a, auto& b) { return distance(a) < distance(b); });
    fail("out-of-bounds %s of %zu bytes at byte %td of %s, which has %zu", verb, width,
         address - nearest->start, nearest->name, nearest->size);
}

void* check_atomic(void* address, int width) {
    check((size_t)address, width, width, "atomic update", __builtin_return_address(0), true);
    return address;
}

}  // namespace emulator

using namespace emulator;

// Gives null, or what went wrong.
extern "C" const char* run_grid(void (*kernel)(const Bits*), const Bits* arguments,
                                const uint3* grid_and_block, const int* thread_order,
                                const long long* block_order, Region* memory, int n_regions,
                                bool count_traffic, bool find_races) {
    block.kernel = kernel, block.arguments = arguments;
    uint3 grid = block.grid_size = grid_and_block[0];
    block.size = grid_and_block[1];
    regions = memory, regions_end = memory + n_regions, counting = count_traffic;
    finding_races = find_races;
    histories.clear();
    arrange_threads(thread_order);
    failure[0] = 0;
#ifdef __x86_64__
    unsigned float_mode = _mm_getcsr();
    _mm_setcsr(float_mode | 0x8040);  // CuPy flushes denormal numbers to zero
#endif
    for (Bits position = 0; position < (Bits)grid.x * grid.y * grid.z && !failure[0]; ++position) {
        Bits index = block_order[position];
        block.index = {unsigned(index % grid.x), unsigned(index / grid.x % grid.y),
                       unsigned(index / grid.x / grid.y)};
        for (Region* region = regions; region < regions_end; ++region)
            if (region->is_shared) memset((void*)region->start, 0xff, region->size);
        run_block();
        add_up_requests();
    }
#ifdef __x86_64__
    _mm_setcsr(float_mode);
#endif
    return failure[0] ? failure : nullptr;
}

extern "C" {

void* dynamic_shared_address() { return dynamic_memory; }

#define HOOK(verb, width)                                                          \
    void __asan_##verb##width##_noabort(size_t address) {                          \
        check(address, width, width, #verb, __builtin_return_address(0));          \
    }
#define HOOKS(verb)                                                                \
    HOOK(verb, 1) HOOK(verb, 2) HOOK(verb, 4) HOOK(verb, 8) HOOK(verb, 16)         \
    void __asan_##verb##N_noabort(size_t address, size_t width) {                  \
        check(address, width, 1, #verb, __builtin_return_address(0));              \
    }
HOOKS(load) HOOKS(store)

// Loading a kernel's library leaves the table of its static variables here.
void* loaded_statics;
size_t n_loaded_statics;
void __asan_register_globals(void* table, size_t n) { loaded_statics = table, n_loaded_statics = n; }
void __asan_unregister_globals(void*, size_t) {}
void __asan_handle_no_return() {}
void __asan_before_dynamic_init(const char*) {}
void __asan_after_dynamic_init() {}

struct Place {
    const char* file;
    unsigned line;
};
void __ubsan_handle_out_of_bounds(Place* at) {
    fail("out-of-bounds index at %s:%u", at->file, at->line);
}
void __ubsan_handle_divrem_overflow(Place* at) {
    fail("integer division by zero at %s:%u", at->file, at->line);
}

}  // extern "C"
