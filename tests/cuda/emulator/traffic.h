// Groups the accesses of a warp into requests, and counts what each would cost on a GPU.
// The n-th visits of the lanes to one instruction since the last barrier form one request.
#pragma once
#include <algorithm>
#include <map>
#include <set>
#include <tuple>
#include <vector>

#include "scheduler.h"

namespace emulator {

struct Region {
    size_t start, size;
    const char* name;
    Bits is_shared;
    Bits cost, least_cost;  // in 32-byte sectors, or in rounds of the 32 shared banks
};

struct Request {
    size_t width;
    std::vector<size_t> offsets;
};

static std::map<std::tuple<Bits, int, void*, Region*>, int> visits;
static std::map<std::tuple<Bits, int, void*, Region*, int>, Request> requests;

static void note_access(Region* region, size_t address, size_t width, void* instruction) {
    int visit = visits[{block.barriers_passed, block.current, instruction, region}]++;
    Request& request =
        requests[{block.barriers_passed, block.current / 32, instruction, region, visit}];
    request.width = width;
    request.offsets.push_back(address - region->start);
}

static std::set<size_t> units_touched(const Request& request, size_t unit) {
    std::set<size_t> units;
    for (size_t offset : request.offsets)
        for (size_t at = offset / unit; at <= (offset + request.width - 1) / unit; ++at)
            units.insert(at);
    return units;
}

static void add_up_requests() {
    for (auto& [key, request] : requests) {
        Region* region = std::get<3>(key);
        if (region->is_shared) {
            std::set<size_t> words = units_touched(request, 4);
            int in_bank[32] = {};
            for (size_t word : words) ++in_bank[word % 32];
            region->cost += *std::max_element(in_bank, in_bank + 32);
            region->least_cost += (words.size() + 31) / 32;
        } else {
            region->cost += units_touched(request, 32).size();
            region->least_cost += (units_touched(request, 1).size() + 31) / 32;
        }
    }
    visits.clear();
    requests.clear();
}

}  // namespace emulator
