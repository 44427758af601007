// Finds a thread that uses shared memory which another has changed with no barrier in between.
// g++ reports only the load of `x[i] += 1`, so a write is recognised by the value that it changed.
#pragma once
#include <cstring>
#include <unordered_map>

#include "scheduler.h"

namespace emulator {

struct Moment {
    int thread;
    Bits barriers, exchanges;
};

struct History {
    Moment last_access, last_change;
    size_t width;
    char value[16];
};

static std::unordered_map<size_t, History> histories;

static void look_for_race(size_t address, size_t width, const char* name, bool is_atomic) {
    Moment now = {block.current, block.barriers_passed, block.warps[block.current / 32].exchanges};
    History& history = histories[address];
    if (width > sizeof history.value) width = sizeof history.value;
    if (history.width == width && memcmp(history.value, (void*)address, width))
        history.last_change = history.last_access;
    Moment change = history.last_change;
    bool warp_has_met = change.thread / 32 == now.thread / 32 && change.exchanges != now.exchanges;
    bool ordered = change.thread == now.thread || change.barriers != now.barriers || warp_has_met;
    if (!ordered && !is_atomic)
        fail("race in %s: thread %d wrote there, with no barrier since", name, change.thread);
    history.last_access = now, history.width = width;
    memcpy(history.value, (void*)address, width);
}

}  // namespace emulator
