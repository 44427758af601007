// Runs the threads of one block as fibers. A thread runs until it must wait for others, and those
// released last run first, so that warps drift as far apart as the barriers allow.
#pragma once
#include <cstdarg>
#include <cstdio>

#include "fibers.h"
#include "runtime.h"

namespace simulator {

constexpr int max_threads = 1024;
constexpr size_t stack_bytes = 128 * 1024 + 320;  // the odd part spreads stacks over cache sets

struct Thread {
    Fiber fiber;
    uint3 index;
    unsigned mask;
    int source_lane;
    Bits offered;
    Exchanged received;
};

struct Warp {
    unsigned alive, waiting;
    Bits exchanges;
};

static struct {
    void (*kernel)(void**);
    void** parameters;
    uint3 grid_size, size, index;
    int n_threads, n_alive, n_at_barrier, n_votes, counted_votes, n_ready, current;
    Bits barriers_passed;
    int order[max_threads], ready[max_threads];
    int lane_order[max_threads / 32][32];
    Thread threads[max_threads];
    Warp warps[max_threads / 32];
} block;

alignas(64) static char stacks[max_threads][stack_bytes];
static Fiber host;
static char failure[512];

uint3 thread_index() { return block.threads[block.current].index; }
uint3 block_index() { return block.index; }
uint3 block_size() { return block.size; }
uint3 grid_size() { return block.grid_size; }
int lane() { return block.current % 32; }

void fail(const char* format, ...) {
    uint3 thread = thread_index();
    int used = snprintf(failure, sizeof failure, "block (%u, %u, %u), thread (%u, %u, %u): ",
                        block.index.x, block.index.y, block.index.z, thread.x, thread.y, thread.z);
    va_list values;
    va_start(values, format);
    vsnprintf(failure + used, sizeof failure - used, format, values);
    va_end(values);
    switch_fiber(&block.threads[block.current].fiber, &host);
    __builtin_unreachable();
}

static void run_next() {
    Fiber* from = &block.threads[block.current].fiber;
    if (block.n_alive == 0) return switch_fiber(from, &host);
    if (block.n_ready == 0) fail("deadlock: threads wait at different barriers or shuffles");
    block.current = block.ready[--block.n_ready];
    Fiber* to = &block.threads[block.current].fiber;
    if (to != from) switch_fiber(from, to);
}

static void release_all() {
    for (int position = block.n_threads; position--;) {
        int thread = block.order[position];
        if (block.warps[thread / 32].alive >> thread % 32 & 1) block.ready[block.n_ready++] = thread;
    }
    block.counted_votes = block.n_votes;
    block.n_at_barrier = block.n_votes = 0;
    ++block.barriers_passed;
}

static void release_lanes_if_complete(int warp_index, unsigned mask) {
    Warp& warp = block.warps[warp_index];
    Thread* lanes = block.threads + 32 * warp_index;
    unsigned members = mask & warp.alive, ballot = 0;
    if (members & ~warp.waiting) return;
    for (int lane = 0; lane < 32; ++lane) {
        if (!(members >> lane & 1)) continue;
        if (lanes[lane].mask != mask) return;
        ballot |= unsigned(lanes[lane].offered != 0) << lane;
    }
    for (int position = 32; position--;) {
        int lane = block.lane_order[warp_index][position];
        if (lane < 0 || !(members >> lane & 1)) continue;
        int source = lanes[lane].source_lane;  // an absent lane gives undefined bits: here, NaN
        lanes[lane].received = {members >> source & 1 ? lanes[source].offered : ~0ull, ballot};
        block.ready[block.n_ready++] = 32 * warp_index + lane;
    }
    warp.waiting &= ~members;
    ++warp.exchanges;
}

int barrier(bool vote) {
    block.n_votes += vote;
    if (++block.n_at_barrier == block.n_alive) release_all();
    run_next();
    return block.counted_votes;
}

Exchanged exchange(unsigned mask, Bits value, int source_lane) {
    Thread& thread = block.threads[block.current];
    if (!(mask >> lane() & 1)) fail("the mask %#x leaves out the calling lane", mask);
    thread.mask = mask, thread.offered = value, thread.source_lane = source_lane;
    block.warps[block.current / 32].waiting |= 1u << lane();
    release_lanes_if_complete(block.current / 32, mask);
    run_next();
    return thread.received;
}

// Nobody waits for a thread that has returned.
static void run_thread() {
    block.kernel(block.parameters);
    int warp_index = block.current / 32;
    Warp& warp = block.warps[warp_index];
    warp.alive &= ~(1u << lane());
    for (int lane = 0; lane < 32 && warp.waiting; ++lane)
        if (warp.waiting >> lane & 1)
            release_lanes_if_complete(warp_index, block.threads[32 * warp_index + lane].mask);
    if (--block.n_alive && block.n_at_barrier == block.n_alive) release_all();
    run_next();
}

// Threads that never meet need no stacks of their own.
static void run_threads_in_turn() {
    for (int position = 0; position < block.n_threads; ++position) {
        block.current = block.order[position];
        block.kernel(block.parameters);
    }
    switch_fiber(&block.threads[0].fiber, &host);
}

static void arrange_threads(const int* order) {
    uint3 size = block.size;
    block.n_threads = size.x * size.y * size.z;
    int n_lanes[max_threads / 32] = {};
    __builtin_memset(block.lane_order, -1, sizeof block.lane_order);
    for (int position = 0; position < block.n_threads; ++position) {
        unsigned thread = block.order[position] = order[position];
        block.lane_order[thread / 32][n_lanes[thread / 32]++] = thread % 32;
        block.threads[thread].index = {
            thread % size.x, thread / size.x % size.y, thread / size.x / size.y};
    }
}

static void run_block(bool threads_meet) {
    if (!threads_meet) {
        ++block.barriers_passed;
        prepare_fiber(&block.threads[0].fiber, stacks[0], stack_bytes, run_threads_in_turn);
        return switch_fiber(&host, &block.threads[0].fiber);
    }
    for (Warp& warp : block.warps) warp = {};
    for (int thread = 0; thread < block.n_threads; ++thread) {
        block.warps[thread / 32].alive |= 1u << thread % 32;
        prepare_fiber(&block.threads[thread].fiber, stacks[thread], stack_bytes, run_thread);
    }
    block.n_alive = block.n_threads;
    block.n_ready = 0;
    release_all();
    block.current = block.ready[--block.n_ready];
    switch_fiber(&host, &block.threads[block.current].fiber);
}

}  // namespace simulator
