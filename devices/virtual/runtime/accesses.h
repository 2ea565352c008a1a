// Every load, store and atomic passes through here, a warp at a time.
#pragma once

#include "deferring.h"

struct Extent {
    u64 low, high, bits;
};

INLINE Extent extent_of(const u64 *at, u32 mask, int bytes) {
    s64 low = INT64_MAX, high = INT64_MIN;
    u64 bits = 0;
    each(mask, [&](int lane) {
        s64 address = at[lane];
        low = address < low ? address : low, high = address > high ? address : high, bits |= address;
    });
    return {u64(low), u64(high) + bytes, bits};
}

static void leave_footprint(Region &region, int sort, const u64 *at, u32 mask, int bytes, Extent extent) {
    Footprint &print = region.footprints[sort];
    if (!print.high || extent.low - region.start < print.low) print.low = extent.low - region.start;
    if (extent.high - region.start > print.high) print.high = extent.high - region.start;
    if (!launch.exact_footprints) return;
    if (!print.exactly.words && !(print.exactly.words = (u64 *)calloc(Bits::bytes_for(region.size), 1)))
        refuse("a buffer too large for the check of streams");
    EACH_LANE(lane, mask) print.exactly.set(at[lane] - region.start, bytes);
}

// `size` is that of a store, and else 0.
template <Kind kind, int size>
INLINE void touch(Region &region, const u64 *at, u32 mask, int bytes, Extent extent, const char *values) {
    constexpr bool reads = kind == READ || kind == ATOMIC_READ;
    if (region.space == LOCAL)
        EACH_LANE(lane, mask)
            if (!holds(stack_of(thread_of(lane)), program.stack_bytes - program.stack_unused, at[lane], bytes))
                out_of_bounds(at[lane], !reads, lane);
    if (size && kb_sim_idle_turns && region.space != LOCAL)
        EACH_LANE(lane, mask) if (memcmp((void *)at[lane], values + lane * size, size)) kb_sim_idle_turns = 0;
    // If all lanes read one place, two of them stand for all.
    if (reads && extent.high - extent.low == u64(bytes)) mask &= -mask | 1u << (31 - __builtin_clz(mask));
    if (Allocation *allocation = region.allocation) {
        if (launch.checks & STREAMS) leave_footprint(region, reads ? 0 : kind == WRITE ? 1 : 2, at, mask, bytes, extent);
        if (allocation->unwritten && !size && launch.checks & UNWRITTEN)
            EACH_LANE(lane, mask) {
                for (u64 address = at[lane]; address < at[lane] + bytes; address += element_bytes) {
                    if (allocation->written.any(address - region.start, element_bytes)) continue;
                    if (region.wants_snapshot) take_snapshot(region);
                    report_unwritten(region, address, lane);
                }
            }
        if (!reads && region.wants_snapshot) take_snapshot(region);
        if (allocation->unwritten && !reads) allocation->unwritten -= set_bits(allocation->written, region.start, at, mask, bytes);
    }
    if (region.watched && (region.shadow || !defer(region, kind, at, mask, bytes))) {
        if (region.runs) record_list(region);
        fit_shadow(region, bytes, kind);
        EACH_LANE(lane, mask) {
            record<kind, size != 0>(region, at[lane], bytes, stamp_of(kind, lane), values + lane * size);
            memcpy((void *)at[lane], values + lane * size, size);
        }
    } else if (size) {
        each(mask, [&](int lane) { memcpy((void *)at[lane], values + lane * size, size); });
    }
    if (region.watched && launch.tiles && kind == WRITE) tick();
}

template <Kind kind, int size> static void reach(const u64 *at, u32 mask, int bytes, const char *values) {
    constexpr bool writes = kind == WRITE || kind == ATOMIC;
    Extent extent = extent_of(at, mask, bytes);
    if (extent.bits & (bytes - 1))
        EACH_LANE(lane, mask) {
            if (!(at[lane] & (bytes - 1))) continue;
            note(FINDING, 0, "a misaligned access of %d bytes at %s: %s reaches %s", bytes, here().text, me(lane).text,
                 whereabouts(at[lane], lane).text);
            stop();
        }
    Region *region = regions + (step->region < u32(region_count) ? step->region : 0);
    if (!holds(region->start, region->size, extent.low, extent.high - extent.low) || (writes && !region->writable)) {
        int first = __builtin_ctz(mask);
        // An atomic on one or two bytes is made on the word around them, which may reach past their buffer's end.
        bool may_overhang = kind >= ATOMIC_READ && !size && bytes == 4;
        region = locate(at[first], may_overhang ? 1 : bytes, writes, first);
        if (region != &nowhere) step->region = region - regions;
        if (mask & (mask - 1) && !holds(region->start, region->size, extent.low, extent.high - extent.low)) {
            EACH_LANE(lane, mask) reach<kind, size>(at, 1u << lane, bytes, values);
            return;
        }
        if (may_overhang && region != &nowhere && !holds(region->start, region->size, at[first], bytes)) {
            u64 one[LANES];
            for (one[first] = at[first]; one[first] < region->start + region->size; one[first]++)
                reach<kind, size>(one, mask, 1, values);
            return;
        }
    }
    touch<kind, size>(*region, at, mask, bytes, extent, values);
}

// On a GPU a volatile access to global memory is a relaxed atomic. In shared memory it mostly stands for
// lanes that count on running in step, which they need not, so there it is checked like any other.
INLINE bool is_atomic(const u64 *at, u32 mask, Manner manner, bool writes) {
    if (manner != VOLATILE && manner != ATOMICALLY) return false;
    Space space = kb_sim_space(at[__builtin_ctz(mask)]);
    if (space == LOCAL) return false;
    warp->polled |= !writes, warp->polls += at[__builtin_ctz(mask)];
    order_atomic(writes);
    return manner == ATOMICALLY || space != SHARED;
}

EXPORT void kb_sim_load(const u64 *at, u32 mask, int bytes, Manner manner, int element) {
    element_bytes = element ? element : bytes;
    u32 checks = launch.checks;
    if (manner >= COPIED) launch.checks &= manner == COPIED ? ~UNWRITTEN : BOUNDS;
    if (is_atomic(at, mask, manner, false)) reach<ATOMIC_READ, 0>(at, mask, bytes, (char *)at);
    else reach<READ, 0>(at, mask, bytes, (char *)at);
    launch.checks = checks;
}

EXPORT void kb_sim_update(const u64 *at, u32 mask, int bytes) {
    warp->polled = true, warp->polls += at[__builtin_ctz(mask)], element_bytes = bytes;
    order_atomic(true);
    reach<ATOMIC, 0>(at, mask, bytes, (char *)at);
}

template <Kind kind> static void store(const u64 *at, u32 mask, int bytes, const char *values) {
    switch (bytes) {
    case 1: return reach<kind, 1>(at, mask, 1, values);
    case 2: return reach<kind, 2>(at, mask, 2, values);
    case 4: return reach<kind, 4>(at, mask, 4, values);
    case 8: return reach<kind, 8>(at, mask, 8, values);
    case 16: return reach<kind, 16>(at, mask, 16, values);
    default: refuse("a store of more than 16 bytes");
    }
}

EXPORT void kb_sim_store(const u64 *at, u32 mask, int bytes, Manner manner, const void *values) {
    if (is_atomic(at, mask, manner, true)) store<ATOMIC>(at, mask, bytes, (const char *)values);
    else store<WRITE>(at, mask, bytes, (const char *)values);
}
