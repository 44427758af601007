// Finds two threads that use a byte of shared memory with no barrier between them, where one of
// them changes it. Atomic updates do not race with each other.
#pragma once
#include <cstring>

#include "scheduler.h"

namespace simulator {

constexpr size_t shared_memory_bytes = 256 * 1024;

struct Moment {
    int thread;
    bool is_atomic;
    Bits barriers, exchanges;
};

static struct {
    Moment last_load, last_change;
} histories[shared_memory_bytes];

static bool may_coincide(const Moment& then, const Moment& now) {
    bool warp_has_met = then.thread / 32 == now.thread / 32 && then.exchanges != now.exchanges;
    return then.barriers == now.barriers && then.thread != now.thread && !warp_has_met &&
           !(then.is_atomic && now.is_atomic);
}

static void look_for_race(size_t address, int width, Access access, const void* stored,
                          const char* name) {
    Moment now = {block.current, access == ATOMIC_UPDATE, block.barriers_passed,
                  block.warps[block.current / 32].exchanges};
    bool changes = access == STORE ? memcmp(stored, (void*)address, width) : access != LOAD;
    for (size_t at = address - (size_t)shared_memory; width--; ++at) {
        auto& [load, change] = histories[at];
        if (may_coincide(change, now) && (changes || access != STORE))
            fail("race in %s: thread %d wrote there, with no barrier since", name, change.thread);
        if (changes && may_coincide(load, now))
            fail("race in %s: thread %d read there, with no barrier since", name, load.thread);
        if (changes) change = now;
        if (access == LOAD) load = now;
    }
}

}  // namespace simulator
