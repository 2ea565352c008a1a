// Most buffers are only read, only updated by atomics, or written once in each place. No race can be in those, and a
// shadow for them would take most of a launch's time. So a buffer's accesses are at first only listed, and they go into
// its shadow when one comes that could race.
//
// The shadow is then filled by what is ordered at that later time. Barriers for a whole block or warp, and the ends of
// blocks, leave it finding the same races. Before anything else that orders accesses, all lists are recorded.
#pragma once

#include "races.h"

// Accesses by neighbouring lanes, at even distances.
struct Run {
    Stamp first;
    u64 address;
    s32 stride;
    u8 count, bytes;
};

// A list may take this many times the bytes of its buffer, which is about what the shadow would.
constexpr size_t LIST_PER_BYTE = 6;

static int deferring_count;

static void drop_list(Region &region) {
    deferring_count -= region.runs != nullptr;
    free(region.runs), free(region.stored.words);
    region.runs = nullptr, region.stored.words = nullptr, region.run_count = region.run_room = 0;
}

template <Kind kind> static void record_runs(Region &region) {
    for (const Run *run = region.runs; run < region.runs + region.run_count; run++) {
        fit_shadow(region, run->bytes, kind);
        Stamp now = run->first;
        for (u64 address = run->address, left = run->count; left--; address += run->stride, now.thread++)
            record<kind, true>(region, address, run->bytes, now, (const char *)address);
    }
}

static void record_list(Region &region) {
    static void (*const of_kind[])(Region &) = {record_runs<READ>, record_runs<WRITE>, record_runs<ATOMIC_READ>, record_runs<ATOMIC>};
    u32 checks = launch.checks;
    launch.checks |= RACES;  // the load at hand may be one that is not watched
    if (region.run_count) of_kind[region.runs->first.kind](region);
    launch.checks = checks;
    drop_list(region);
}

static void record_lists() {
    for (Region *region = regions; deferring_count && region < regions + region_count; region++) record_list(*region);
}

static bool lengthen_list(Region &region) {
    size_t room = 2 * region.run_room + 2 * LANES;
    if (region.run_room * sizeof(Run) > LIST_PER_BYTE * region.size) return false;
    Run *longer = (Run *)realloc(region.runs, room * sizeof(Run));
    if (!longer) return false;
    deferring_count += !region.runs, region.runs = longer, region.run_room = room;
    return true;
}

INLINE bool is_even(const u64 *at, u64 stride) {
    u64 differences = 0;
    for (int lane = 1; lane < LANES; lane++) differences |= (at[lane] - at[lane - 1]) ^ stride;
    return !differences;
}

// The whole warp touches one stretch of memory, in the order of its lanes.
INLINE bool is_one_stretch(const u64 *at, u32 mask, int bytes) { return mask == ~0u && is_even(at, bytes); }

// Returns how many of the bytes had no bit yet.
INLINE u64 set_bits(Bits bits, u64 start, const u64 *at, u32 mask, int bytes) {
    if (is_one_stretch(at, mask, bytes)) return bits.set(at[0] - start, LANES * bytes);
    u64 added = 0;
    EACH_LANE(lane, mask) added += bits.set(at[lane] - start, bytes);
    return added;
}

// Returns whether the access needs no shadow for now.
static bool defer(Region &region, Kind kind, const u64 *at, u32 mask, int bytes) {
    if (region.space != GLOBAL || releases) return false;
    if (!(launch.checks & RACES)) return true;
    if (region.run_count && region.runs->first.kind != kind) return false;
    if (region.run_count + LANES > region.run_room && !lengthen_list(region)) return false;
    if (kind == WRITE) {
        if (!region.stored.words && !(region.stored.words = (u64 *)calloc(Bits::bytes_for(region.size), 1))) return false;
        u64 fresh = set_bits(region.stored, region.start, at, mask, bytes);
        region.filled += fresh;
        if (fresh != u64(bytes) * __builtin_popcount(mask)) return false;
    }
    while (mask) {
        int first = __builtin_ctz(mask), end = first + 1;
        s32 stride = end < LANES && mask >> end & 1 ? at[end] - at[first] : 0;
        if (mask == ~0u && is_even(at, stride)) end = LANES;
        while (end < LANES && mask >> end & 1 && at[end] - at[end - 1] == u64(stride)) end++;
        region.runs[region.run_count++] = {stamp_of(kind, first), at[first], stride, u8(end - first), u8(bytes)};
        mask &= ~0ull << end;
    }
    return true;
}
