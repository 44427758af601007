// Launches a grid, and checks the accesses to memory of the kernels that ask for it.
#include <cstring>

#include "races.h"
#include "scheduler.h"
#include "traffic.h"

namespace simulator {

Work work;
alignas(128) char shared_memory[shared_memory_bytes];

static struct Launch {
    void (*kernel)(void**);
    void** parameters;
    uint3 grid, block;
    const int* thread_order;
    const long long* block_order;
    Region* regions;  // all the memory that the kernel may use, but for a thread's own
    int n_regions;
    bool threads_meet, counts_traffic, finds_races;
} launch;

void check(Bits address, int width, Access access, const void* stored, int site) {
    const char* verb = access == LOAD ? "load" : access == STORE ? "store" : "atomic update";
    Region *first = launch.regions, *end = first + launch.n_regions;
    for (Region* region = first; region < end; ++region) {
        size_t offset = address - region->start;
        if (offset >= region->size || offset + width > region->size) continue;
        if (address & (width - 1))
            fail("misaligned %s of %d bytes in %s", verb, width, region->name);
        if (launch.finds_races && region->is_shared)
            look_for_race(address, width, access, stored, region->name);
        if (launch.counts_traffic) note_access(region, address, width, site);
        return;
    }
    if (address - (size_t)stacks < sizeof stacks) return;
    auto distance = [&](const Region& region) {
        return std::min(region.start - address, address + width - region.start - region.size);
    };
    Region* nearest =
        std::min_element(first, end, [&](auto& a, auto& b) { return distance(a) < distance(b); });
    fail("out-of-bounds %s of %d bytes at byte %td of %s, which has %zu", verb, width,
         address - nearest->start, nearest->name, nearest->size);
}

}  // namespace simulator

using namespace simulator;

extern "C" {

// Gives null, or what went wrong.
const char* run_grid(const Launch* given) {
    launch = *given;
    block.kernel = launch.kernel, block.parameters = launch.parameters;
    uint3 grid = block.grid_size = launch.grid;
    block.size = launch.block;
    arrange_threads(launch.thread_order);
    work = {}, failure[0] = 0;
    for (Bits position = 0; position < (Bits)grid.x * grid.y * grid.z && !failure[0]; ++position) {
        Bits index = launch.block_order[position];
        block.index = {unsigned(index % grid.x), unsigned(index / grid.x % grid.y),
                       unsigned(index / grid.x / grid.y)};
        for (Region* region = launch.regions; region < launch.regions + launch.n_regions; ++region)
            if (region->is_shared) memset((void*)region->start, 0xff, region->size);
        run_block(launch.threads_meet);
        add_up_requests();
    }
    return failure[0] ? failure : nullptr;
}

// For the calls that have nothing to do. Some of them come after Python has shut down.
int succeed() { return 0; }

// Called by CUDA C that g++ has compiled with its sanitizer of array indices.
struct Place {
    const char* file;
    unsigned line;
};
void __ubsan_handle_out_of_bounds(Place* at) {
    fail("out-of-bounds index at %s:%u", at->file, at->line);
}

}  // extern "C"
