// Races, and reads of shared memory never written, from a shadow that keeps the last accesses to each place.
// They are found whichever thread happens to run first.
#pragma once

#include "order.h"
#include "snapshots.h"

// Two reads are enough: a later write can be ordered after one of them by being the same thread, but not after both.
struct Cell {
    Stamp write, reads[2];
};

// Atomics are kept beside the plain write, so that a thread's own atomic hides neither that nor the atomics of others.
// A buffer gets these at its first atomic, one for each two bytes.
struct Atomics {
    Stamp updates[2];
};

constexpr size_t ARENA_BYTES = size_t(96) << 20;

// Small shadows share pages that stay mapped, since faulting them in would take longer than most launches.
static char *arena;
static size_t arena_used;
// Of the load at hand.
static int element_bytes;

inline size_t shadow_bytes(const Region &region) { return ((region.size >> region.shift) + 1) * sizeof(Cell); }
inline size_t atomics_bytes(const Region &region) { return (region.size / 2 + 1) * sizeof(Atomics); }

static void *take_pages(size_t bytes) {
    if (arena && bytes <= ARENA_BYTES - arena_used) return arena + (arena_used += bytes) - bytes;
    void *pages = reserve(bytes);
    if (!pages) refuse("a buffer too large for the race check");
    return pages;
}

static void drop_pages(void *pages, size_t bytes) {
    if (pages && size_t((char *)pages - arena) >= ARENA_BYTES) munmap(pages, bytes);
}

static void drop_shadow(const Region &region) {
    drop_pages(region.shadow, shadow_bytes(region)), drop_pages(region.atomics, atomics_bytes(region));
}

// Cells are as wide as the narrowest access so far. Only those of this launch are copied, so other pages stay untouched.
__attribute__((noinline)) static void refine(Region &region, int shift) {
    Region coarse = region, fine = region;
    fine.shift = shift;
    fine.shadow = (Cell *)take_pages(shadow_bytes(fine));
    size_t parts = coarse.shadow ? size_t(1) << (coarse.shift - shift) : 0, count = (region.size >> shift) + 1;
    for (size_t index = 0; parts && index < count; index += parts) {
        Cell &cell = coarse.shadow[index / parts];
        if (cell.write.epoch < launch_epoch && cell.reads[0].epoch < launch_epoch) continue;
        for (size_t part = index; part < index + parts && part < count; part++) fine.shadow[part] = cell;
        cell = {};  // a copy in flight would never grow old
    }
    region = fine;
    drop_pages(coarse.shadow, shadow_bytes(coarse));
}

static void begin_races() {
    if (!arena) arena = reserve(ARENA_BYTES);
    if (epoch > LAST_EPOCH / 2) {
        if (arena) madvise(arena, ARENA_BYTES, MADV_DONTNEED);
        memset(warp_orders, 0, sizeof warp_orders);
        memset(warp_sights, 0, sizeof warp_sights);
        memset(warp_fences, 0, sizeof warp_fences);
        epoch = last_fence = fenced_barrier = 0;
    }
    arena_used = 0;
    launch_epoch = tick();
}

__attribute__((noinline)) static void report_race(const Region &region, u64 address, Stamp earlier, Stamp later) {
    static const char *const present[] = {"reads", "writes", "reads", "atomically updates"};
    static const char *const past[] = {"read", "wrote", "read", "atomically updated"};
    u64 key = (earlier.place + 1ull) * (later.place + 1ull) << 24 | (earlier.place + later.place);
    bool suspicion = launch.tiles && earlier.epoch >= block_epoch && (earlier.reads() || later.reads());
    Gravity gravity = suspicion ? PERHAPS_A_RACE : FINDING;
    if (!is_news(gravity, key)) return;
    bool copying = earlier.epoch == IN_FLIGHT;
    note(gravity, key, "a race on byte %llu of %s: %s %s it at %s, and %s %s at %s", address - region.start, region.name,
         who(later.thread).text, present[later.kind], at(later.place).text,
         who(earlier.thread, block_of(earlier.epoch)).text,
         copying ? "has not waited for its copy to it" : words("%s it", past[earlier.kind]).text, at(earlier.place).text);
}

INLINE bool conflict(Stamp earlier, Stamp later, unsigned horizon) {
    return !is_ordered(earlier, later.thread, horizon) && !(earlier.atomic() && later.atomic());
}

// Of three accesses with no order among them, keep two from different warps, which only a barrier can order.
INLINE void keep(Stamp (&kept)[2], Stamp now, unsigned horizon) {
    if (is_ordered(kept[0], now.thread, horizon)) kept[0] = now;
    else if (kept[0].thread / LANES == kept[1].thread / LANES || is_ordered(kept[1], now.thread, horizon)) kept[1] = now;
}

// Threads may all store the same `value`.
template <Kind kind>
INLINE void record_in(const Region &region, Cell &cell, u64 address, Stamp now, unsigned horizon, const char *value) {
    if (conflict(cell.write, now, horizon)) {
        if (kind != WRITE || memcmp((void *)address, value, size_t(1) << region.shift))
            report_race(region, address, cell.write, now);
    } else if (kind == WRITE || kind == ATOMIC) {
        for (Stamp read : cell.reads)
            if (conflict(read, now, horizon)) report_race(region, address, read, now);
    }
    if (kind == WRITE) cell.write = now;
    else if (kind != ATOMIC) keep(cell.reads, now, horizon);
}

__attribute__((noinline)) static void record_among_atomics(const Region &region, u64 address, int bytes, Stamp now,
                                                           unsigned horizon) {
    for (u64 part = address; part < address + bytes; part += 2) {
        Stamp(&updates)[2] = region.atomics[(part - region.start) / 2].updates;
        for (Stamp update : updates)
            if (launch.checks & RACES && conflict(update, now, horizon)) report_race(region, part, update, now);
        if (now.kind == ATOMIC) keep(updates, now, horizon);
    }
}

static void report_unwritten(const Region &region, u64 address, int lane) {
    Gravity gravity = launch.tiles ? PERHAPS_NEVER_WRITTEN : NEVER_WRITTEN;
    if (is_news(gravity, step->place))
        note(gravity, step->place, "a read of %s memory that was never written at %s: %s reads byte %llu of %s",
             region.space == SHARED ? "shared" : "global", here().text, me(lane).text, address - region.start, region.name);
}

// An access is aligned to its size, and so is a region's start.
INLINE void fit_shadow(Region &region, int bytes, Kind kind) {
    if (kind == ATOMIC && !region.atomics) region.atomics = (Atomics *)take_pages(atomics_bytes(region));
    int shift = __builtin_ctz(bytes | 8);
    if (!region.shadow || shift < region.shift) refine(region, shift);
}

INLINE Cell *cell_at(const Region &region, u64 address) { return region.shadow + ((address - region.start) >> region.shift); }

// One written byte of an element is enough, since a struct is copied with its padding.
__attribute__((noinline)) static void check_elements(const Region &region, u64 address, int bytes, int lane) {
    for (u64 element = address; element < address + bytes; element += element_bytes) {
        bool written = false;
        for (u64 byte = element; byte < element + element_bytes; byte++) {
            written |= cell_at(region, byte)->write.epoch >= block_epoch;
            written |= region.atomics && region.atomics[(byte - region.start) / 2].updates[0].epoch >= block_epoch;
        }
        if (!written) report_unwritten(region, element, lane);
    }
}

INLINE Stamp stamp_of(Kind kind, int lane) { return {step->place, u64(kind), u64(thread_of(lane)), epoch}; }

template <Kind kind, bool stores> INLINE void record(const Region &region, u64 address, int bytes, Stamp now, const char *value) {
    unsigned horizon = region.space == SHARED ? block_epoch : launch_epoch;
    bool races = launch.checks & RACES, written = true;
    Cell *cell = cell_at(region, address);
    for (int part = 0; part < bytes; part += 1 << region.shift, cell++) {
        written &= cell->write.epoch >= horizon;
        if (races) record_in<kind>(region, *cell, address + part, now, horizon, value + part);
        else if (kind == WRITE) cell->write = now;
    }
    if (!stores && !written && region.space == SHARED && launch.checks & UNWRITTEN)
        check_elements(region, address, bytes, now.thread % LANES);
    if (region.atomics && kind != ATOMIC_READ) record_among_atomics(region, address, bytes, now, horizon);
}
