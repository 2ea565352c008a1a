// A block's sixteen barriers. A warp arrives when all its lanes that are alive have come.
#pragma once

#include "meetings.h"

// Mirrored in forms/_meetings.py. The operands are the result, the barrier, perhaps a count, and perhaps a vote.
enum Arrival { WAIT, PASS, COUNT_VOTES, ALL_VOTE, ANY_VOTES };
constexpr u32 COUNTED = 8, BARRIER_COUNT = 16;

struct Barrier {
    u32 arrived, waiting;  // warps
    u32 expected;          // warps, or 0 for all that are alive
    unsigned seen[MOST_WARPS];
};

static Barrier barriers[BARRIER_COUNT];
static u32 live_warps, arrived_warps;

static Words doing(int thread) {
    const Warp &of = warps[thread / LANES];
    if (!(of.live >> thread % LANES & 1)) return words("has ended");
    return words("waits at %s", at(step_of(thread % LANES, &of)->place).text);
}

[[noreturn]] static void report_parted(int waiting, int other) {
    note(FINDING, 0, "a barrier that not all threads reach at %s: %s waits there, and %s %s",
         at(step_of(waiting % LANES, warps + waiting / LANES)->place).text, who(waiting).text, who(other).text,
         doing(other).text);
    stop();
}

INLINE u32 lanes_of(int warp) { return thread_count - warp * LANES < LANES ? (1u << thread_count % LANES) - 1 : ~0u; }

static void check_that_all_came(const Barrier &barrier) {
    int first_warp = __builtin_ctz(barrier.waiting), first_lane = __builtin_ctz(warps[first_warp].live);
    int first = first_warp * LANES + first_lane;
    u32 same = warps[first_warp].next[first_lane], place = program.steps[same].place;
    for (int number = 0; number < warp_count; number++) {
        const Warp &one = warps[number];
        u32 differs = 0;
        each(one.live, [&](int lane) { differs |= one.next[lane] ^ same; });
        EACH_LANE(lane, differs ? one.live : 0)
            if (step_of(lane, &one)->place != place) report_parted(first, number * LANES + lane);
        if (u32 ended = lanes_of(number) & ~one.live; ended && is_news(DOUBT, place))
            note(DOUBT, place, "%s has ended before the barrier at %s (GPUs accept it)",
                 who(number * LANES + __builtin_ctz(ended)).text, at(place).text);
    }
}

static void count_votes(u32 waiting) {
    u32 votes = 0, voters = 0;
    for (int telling = 0; telling < 2; telling++)
        EACH_LANE(number, waiting)
            EACH_LANE(lane, warps[number].live) {
                const Step *one = step_of(lane, warps + number);
                u32 kind = one->detail % COUNTED, *result = slot<u32>(operands_of(one)[0], warps + number);
                if (kind < COUNT_VOTES) continue;
                if (telling) result[lane] = kind == COUNT_VOTES ? votes : kind == ALL_VOTE ? votes == voters : votes != 0;
                else voters++, votes += slot<u32>(operands_of(one)[2 + one->detail / COUNTED], warps + number)[lane];
            }
}

static void open_if_all_came(Barrier &barrier) {
    if (!barrier.arrived) return;
    if (barrier.expected ? u32(__builtin_popcount(barrier.arrived)) < barrier.expected : live_warps & ~barrier.arrived) return;
    if (barrier.waiting) {
        if (!barrier.expected && launch.checks & BARRIERS) check_that_all_came(barrier);
        const Warp *first = warps + __builtin_ctz(barrier.waiting);
        if (step_of(__builtin_ctz(first->live), first)->detail % COUNTED >= COUNT_VOTES) count_votes(barrier.waiting);
    }
    if (barrier.waiting == live_warps) order_block();
    else record_lists();
    EACH_LANE(number, barrier.waiting) {
        for (int other = 0; other < warp_count && barrier.waiting != live_warps; other++)
            if (barrier.seen[other] > warp_sights[number][other]) warp_sights[number][other] = barrier.seen[other];
        for (u32 &next : warps[number].next) next++;
        warps[number].at_barrier = 0;
    }
    arrived_warps &= ~barrier.waiting;
    barrier.arrived = barrier.waiting = 0;
}

// Called whenever the warp cannot go on.
static void arrive_if_all_came() {
    int self = warp_number();
    if (!warp->live) {
        live_warps &= ~(1u << self);
        for (Barrier &barrier : barriers) open_if_all_came(barrier);
    }
    if (!warp->live || warp->at_barrier != warp->live || arrived_warps >> self & 1) return;
    int lane = __builtin_ctz(warp->live);
    step = step_of(lane);
    const u32 *o = operands_of(step);
    u32 which = slot<u32>(o[1])[lane];
    if (which >= BARRIER_COUNT) kb_sim_fail("a barrier whose number is more than 15", lane);
    Barrier &barrier = barriers[which];
    barrier.arrived |= 1u << self;
    barrier.expected = step->detail & COUNTED ? slot<u32>(o[2])[lane] / LANES : 0;
    if (barrier.expected) {
        record_lists();
        warp_sights[self][self] = tick();
        for (int other = 0; other < warp_count; other++)
            if (barrier.arrived == 1u << self || warp_sights[self][other] > barrier.seen[other])
                barrier.seen[other] = warp_sights[self][other];
    }
    if (step->detail % COUNTED == PASS) {
        for (u32 &next : warp->next) next++;
        warp->at_barrier = 0;
    } else {
        barrier.waiting |= 1u << self, arrived_warps |= 1u << self;
    }
    open_if_all_came(barrier);
}

// No lane of the block can run, and some are alive.
[[noreturn]] static void report_deadlock() {
    for (warp = warps; warp < warps + warp_count; warp++) {
        if (!warp->in_meeting) continue;
        int stuck = __builtin_ctz(warp->in_meeting), absent = stuck;
        EACH_LANE(other, members_of(stuck) & warp->live) absent = waits_with(stuck, other) ? absent : other;
        note(FINDING, 0, "a warp call that not all lanes of its mask 0x%08x reach at %s: %s waits there, and %s %s",
             members_of(stuck), at(step_of(stuck)->place).text, me(stuck).text, me(absent).text, doing(thread_of(absent)).text);
        stop();
    }
    int first = __builtin_ctz(live_warps), waiting = first * LANES + __builtin_ctz(warps[first].live);
    for (int thread = 0; thread < thread_count; thread++)
        if (strcmp(doing(thread).text, doing(waiting).text)) report_parted(waiting, thread);
    note(FINDING, 0, "a barrier that expects more threads than come: %s %s", who(waiting).text, doing(waiting).text);
    stop();
}
