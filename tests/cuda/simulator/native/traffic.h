// Groups the accesses of a warp into requests, and counts what each would cost on a GPU.
// The n-th visits of the lanes to one instruction since the warp last met form one request.
#pragma once
#include <algorithm>
#include <map>
#include <set>
#include <tuple>
#include <vector>

#include "scheduler.h"

namespace simulator {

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

static std::map<std::tuple<Bits, int, int, Region*>, int> visits;
static std::map<std::tuple<Bits, int, int, Region*, int>, Request> requests;

static void note_access(Region* region, size_t address, size_t width, int instruction) {
    Bits meetings = block.barriers_passed + block.warps[block.current / 32].exchanges;
    int visit = visits[{meetings, block.current, instruction, region}]++;
    // The banks serve 128 bytes at a time, so wide accesses go by half or quarter warps.
    int lanes = region->is_shared && width > 4 ? 128 / width : 32;
    Request& request = requests[{meetings, block.current / lanes, instruction, region, visit}];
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

}  // namespace simulator
