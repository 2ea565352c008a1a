// Which accesses are ordered: by a barrier, by a meeting of lanes, or by a fence and then an atomic.
//
// The epoch goes up at each of those, and at each new block. It never goes back between launches, so what an
// earlier one left in the shadow is simply old, and nothing needs clearing.
#pragma once

#include "notes.h"

enum Kind { READ, WRITE, ATOMIC_READ, ATOMIC };

// One access.
struct Stamp {
    u64 place : 22, kind : 2, thread : 10, epoch : 30;

    bool reads() const { return kind == READ || kind == ATOMIC_READ; }
    bool atomic() const { return kind >= ATOMIC_READ; }
};

// A copy that nobody has waited for yet has the epoch IN_FLIGHT, and comes before nothing.
constexpr unsigned IN_FLIGHT = (1u << 30) - 1, LAST_EPOCH = IN_FLIGHT - 1;

// The epochs before which a lane has seen the accesses of all lanes, or of each one.
struct Sight {
    unsigned all, each[LANES][LANES];
};

// A shuffle or vote is no memory barrier, but a lane that has come to one has finished its reads.
struct WarpOrder {
    Sight reads, writes;
};

// The epochs before which a block has released the accesses of all its warps, or of each, by a fence and an atomic.
// Warps and not threads, which errs towards silence.
struct Release {
    unsigned all, each[MOST_THREADS / LANES];
};

static unsigned epoch, launch_epoch, block_epoch, barrier_epoch, atomic_epoch;
static WarpOrder warp_orders[MOST_THREADS / LANES];
// The same between warps, for barriers that only some of them meet.
static unsigned warp_sights[MOST_WARPS][MOST_WARPS];
static unsigned *block_starts;
static unsigned warp_fences[MOST_THREADS / LANES], last_fence, fenced_barrier;
static Release *releases;  // by block, from the launch's first fence on

static void record_lists();

inline unsigned tick() {
    if (epoch == LAST_EPOCH) refuse("a launch with more than 500 million blocks, barriers and shuffles");
    return ++epoch;
}

static u64 block_of(unsigned when) {
    u64 low = 0, high = block_number;
    while (low < high) {
        u64 middle = (low + high + 1) / 2;
        if (block_starts[middle] <= when) low = middle;
        else high = middle - 1;
    }
    return low;
}

static void share_sight(Sight &sight, unsigned present, bool everyone) {
    if (everyone) {
        sight.all = epoch;
        return;
    }
    unsigned joined[LANES] = {};
    for (unsigned rest = present; rest; rest &= rest - 1) {
        const unsigned *row = sight.each[__builtin_ctz(rest)];
        for (int lane = 0; lane < LANES; lane++) joined[lane] = row[lane] > joined[lane] ? row[lane] : joined[lane];
        joined[__builtin_ctz(rest)] = epoch;
    }
    for (unsigned rest = present; rest; rest &= rest - 1)
        memcpy(sight.each[__builtin_ctz(rest)], joined, sizeof joined);
}

static void order_lanes(int warp, unsigned present, bool everyone, bool writes_too) {
    if (!(launch.checks & RACES)) return;
    if (!everyone) record_lists();
    tick();
    share_sight(warp_orders[warp].reads, present, everyone);
    if (writes_too) share_sight(warp_orders[warp].writes, present, everyone);
}

EXPORT void kb_sim_fence() {
    record_lists();
    if (!releases && !(releases = (Release *)reserve(block_count * sizeof *releases))) refuse("a grid this large");
    last_fence = warp_fences[warp_number()] = tick();
}

static void order_block() {
    bool fenced = last_fence > barrier_epoch;
    barrier_epoch = tick();
    if (fenced) fenced_barrier = barrier_epoch;
}

inline void order_atomic(bool writes) {
    atomic_epoch = epoch;
    if (!releases || !writes) return;
    Release &release = releases[block_number];
    int warp = warp_number();
    unsigned all = warp_fences[warp] > barrier_epoch ? barrier_epoch : fenced_barrier;
    if (all > release.all) release.all = all;
    release.each[warp] = warp_fences[warp];
}

// Whether `earlier` comes before whatever the thread `self` does next. Nothing before `horizon` counts.
INLINE bool is_ordered(Stamp earlier, int self, unsigned horizon) {
    unsigned when = earlier.epoch;
    if (when < horizon) return true;
    if (when >= block_epoch) {
        int other = earlier.thread;
        if (when < barrier_epoch) return true;
        if (other == self) return when != IN_FLIGHT;
        if (when < warp_sights[self / LANES][other / LANES]) return true;
        if (other / LANES == self / LANES) {
            // The lanes of a tile run in step, and each of its stores ends an epoch.
            if (launch.tiles && (earlier.kind != WRITE || when < epoch)) return true;
            const Sight &sight = earlier.reads() ? warp_orders[self / LANES].reads : warp_orders[self / LANES].writes;
            if (when < sight.all || when < sight.each[self % LANES][other % LANES]) return true;
        }
    }
    if (!releases || when >= atomic_epoch) return false;
    const Release &release = releases[block_of(when)];
    return when < release.all || when < release.each[earlier.thread / LANES];
}
