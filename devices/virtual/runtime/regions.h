// The memory that a launch may touch.
#pragma once

#include "allocations.h"
#include "notes.h"

// Each shared array has a stretch of addresses to itself, as in lowering/program.py.
constexpr size_t SHARED_STRIDE = 1 << 19, SHARED_START = 1 << 17, SHARED_WINDOW = size_t(1) << 29;
constexpr size_t MOST_ARGUMENT_BYTES = 32768, NEARBY = 1 << 20;
constexpr int MOST_REGIONS = 4096;

// What a launch read or wrote of a buffer, for comparing it with the work of other streams.
struct Footprint {
    u64 low, high;  // offsets; nothing if `high` is 0
    Bits exactly;   // if the launch asks for it
};

struct Cell;
struct Atomics;
struct Run;

struct Region {
    u64 start, size;  // these, and the next three, are mirrored in _library.py
    const char *name;
    Footprint footprints[3];  // reads, writes, atomic updates
    u64 filled;  // at least so many of its bytes were written
    Space space;
    bool watched, writable;
    int shift;  // each cell of the shadow stands for 1 << shift bytes
    Cell *shadow;
    Allocation *allocation;
    bool wants_snapshot;
    Atomics *atomics;
    Run *runs;  // see deferring.h
    size_t run_count, run_room;
    Bits stored;  // by those runs
};

u64 kb_sim_shared, kb_sim_local;
alignas(256) static char arguments[MOST_ARGUMENT_BYTES];
static Room stacks;
static Region regions[MOST_REGIONS], nowhere;
static int region_count;

EXPORT char *kb_sim_arguments() { return arguments; }

static Region *add_region(u64 start, u64 size, const char *name, Space space, bool watched, bool writable) {
    if (region_count == MOST_REGIONS) refuse("a launch that touches more than 4,096 buffers");
    // What an earlier launch left there must not decide a result. What a GPU reserves starts as zeros.
    if (space == SHARED) memset((void *)start, watched ? 0xff : 0, size);
    watched &= bool(launch.checks & (space == SHARED ? RACES | UNWRITTEN : RACES));
    watched &= !(launch.tiles && space == SHARED);  // there the compiler alone decides who touches what
    Allocation *allocation = space == GLOBAL && writable ? kb_sim_find(start) : nullptr;
    bool snapshot = launch.tiles && (replay || launch.checks & (RACES | UNWRITTEN));
    return &(regions[region_count++] = {start, size, name, {}, 0, space, watched, writable, 0, nullptr, allocation, snapshot});
}

static Region *admit(const Allocation *found, const char *name) {
    for (Region *region = regions; region < regions + region_count; region++)
        if (region->start == found->start) return region;
    return add_region(found->start, found->size, name, GLOBAL, true, true);
}

static void begin_regions() {
    region_count = 0;
    if (!kb_sim_shared && !(kb_sim_shared = (u64)reserve(SHARED_WINDOW))) refuse("addresses for shared memory");
    if (program.shared_count >= SHARED_WINDOW / SHARED_STRIDE) refuse("more than 1,023 shared arrays");
    size_t stack_bytes = size_t(program.stack_bytes) * thread_count;
    if (!stacks.hold(stack_bytes + 2 * NEARBY)) refuse("this much local memory");
    kb_sim_local = (u64)stacks.start;
    if (stack_bytes > NEARBY) madvise(stacks.start, stacks.size, MADV_DONTNEED);
    else memset(stacks.start + NEARBY, 0, stack_bytes);
    memcpy(arguments, launch.arguments, launch.argument_bytes);
    add_region((u64)arguments, launch.argument_bytes, "the kernel's arguments", CONSTANT, false, false);
    add_region((u64)stacks.start + NEARBY, stack_bytes, "local memory", LOCAL, false, true);
    add_region(kb_sim_shared + SHARED_START, launch.dynamic_bytes, "dynamic shared memory", SHARED, true, true);
    for (const Given *one = program.shared; one < program.shared + program.shared_count; one++)
        add_region(kb_sim_shared + one->start, one->size, one->name, SHARED, one->watched, true);
    for (const Given *one = program.variables; one < program.variables + program.variable_count; one++)
        add_region(one->start, one->size, one->name, one->writable ? GLOBAL : CONSTANT, one->watched, one->writable);
    // Any word among the arguments may be a pointer, inside a struct too.
    for (const Given *one = launch.parameters; one < launch.parameters + launch.parameter_count; one++)
        for (u64 offset = (one->start + 7) / 8 * 8; offset + 8 <= one->start + one->size; offset += 8)
            if (const Allocation *found = kb_sim_find(*(u64 *)(arguments + offset))) admit(found, one->name);
}

INLINE u64 stack_of(int thread) { return (u64)stacks.start + NEARBY + size_t(program.stack_bytes) * thread; }

EXPORT Space kb_sim_space(u64 address) {
    if (address - kb_sim_shared < SHARED_WINDOW) return SHARED;
    if (address - (u64)stacks.start < stacks.size) return LOCAL;
    for (const Given *one = program.variables; one < program.variables + program.variable_count; one++)
        if (!one->writable && address - one->start < one->size) return CONSTANT;
    return GLOBAL;
}

// A buffer that is no argument is the kernel's to use only if it was given a pointer to it.
static bool is_pointed_to(const Allocation *target) {
    for (const Region *region = regions; region < regions + region_count; region++)
        for (u64 word = (region->start + 7) / 8 * 8; word + 8 <= region->start + region->size; word += 8)
            if (*(u64 *)word - target->start <= target->size) return true;
    return false;
}

static Words whereabouts(u64 address, int lane) {
    if (kb_sim_space(address) == LOCAL) {
        s64 past = address - stack_of(thread_of(lane) + 1) + program.stack_unused;
        return past >= 0 ? words("byte %lld after the end of its own arrays", past) : words("outside its own arrays");
    }
    const Region *nearest = nullptr;
    u64 least = NEARBY;
    for (const Region *region = regions; region < regions + region_count; region++) {
        u64 past = address - region->start;
        u64 distance = address < region->start ? -past : past < region->size ? 0 : past - region->size;
        if (distance < least && region->space != LOCAL) least = distance, nearest = region;
    }
    if (!nearest) return words("address 0x%llx, which is in none of its buffers", address);
    return words("byte %lld of %s, which has %llu bytes", s64(address - nearest->start), nearest->name, nearest->size);
}

// The access itself cannot be held back, so one out of bounds ends the launch.
static Region *out_of_bounds(u64 address, bool writes, int lane) {
    if (!(launch.checks & BOUNDS)) return &nowhere;
    note(FINDING, step->place, "a %s out of bounds at %s: %s reaches %s", writes ? "write" : "read", here().text,
         me(lane).text, whereabouts(address, lane).text);
    stop();
}

__attribute__((noinline)) static Region *locate(u64 address, u64 bytes, bool writes, int lane) {
    for (Region *region = regions; region < regions + region_count; region++)
        if (holds(region->start, region->size, address, bytes))
            return region->writable || !writes ? region : out_of_bounds(address, writes, lane);
    const Allocation *found = kb_sim_find(address);
    if (found && holds(found->start, found->size, address, bytes) && is_pointed_to(found))
        return admit(found, "a buffer reached through a pointer");
    return out_of_bounds(address, writes, lane);
}
