// The device's memory, and which of it was ever written.
#pragma once

#include "state.h"

// Unused addresses on either side of a buffer, so that a stray index does not land in its neighbour.
constexpr size_t WIDE_GAP = size_t(64) << 20, NARROW_GAP = 64 << 10;
// Mapping and unmapping would take longer than most launches, so small buffers have one size of room, and share it in turn.
constexpr size_t SMALL = 64 << 10, MOST_SPARE = 128;
// From this size on, faulting in small pages would take longer than filling them.
constexpr size_t LARGE = 8 << 20;
// The first touch of a page costs more than most ops do with it, so larger ones are kept too, for one of the same size.
constexpr size_t SPARE_BYTES = 64 << 20;

// A bit for each byte of a buffer.
struct Bits {
    u64 *words;

    // `each` gets a word, and the bits of it that stand for the bytes.
    template <class Work> INLINE void over(u64 offset, u64 bytes, Work work) const {
        for (u64 end = offset + bytes; offset < end; offset = (offset | 63) + 1) {
            u64 left = end - offset;
            work(words[offset / 64], (left < 64 ? (1ull << left) - 1 : ~0ull) << offset % 64);
        }
    }
    // Returns how many were not set before.
    INLINE u64 set(u64 offset, u64 bytes) const {
        u64 added = 0;
        over(offset, bytes, [&](u64 &word, u64 bits) { added += __builtin_popcountll(bits & ~word), word |= bits; });
        return added;
    }
    INLINE bool any(u64 offset, u64 bytes) const {
        u64 found = 0;
        over(offset, bytes, [&](u64 &word, u64 bits) { found |= word & bits; });
        return found;
    }
    static size_t bytes_for(u64 size) { return (size + 63) / 64 * 8; }
};

struct Allocation {
    u64 start, size;
    u64 unwritten;  // bytes. While it is not 0, `written` says which are not
    u64 gap;
    Bits written;   // in the same mapping, after the gap

    size_t room() const { return size < SMALL ? SMALL : (size + 7) / 8 * 8; }
    size_t mapped() const { return room() + 2 * gap + Bits::bytes_for(room()); }
    INLINE void write(u64 offset, u64 bytes) {
        if (unwritten) unwritten -= bytes == size ? unwritten : written.set(offset, bytes);
    }
};

// In the order of their addresses.
static Allocation **allocations;
static size_t allocation_count, allocation_room;
// The oldest first.
static Allocation spare[MOST_SPARE];
static size_t spare_count, spare_bytes;

static char *take_spare(size_t place) {
    char *pages = (char *)(spare[place].start - spare[place].gap);
    spare_bytes -= spare[place].room();
    memmove(spare + place, spare + place + 1, (--spare_count - place) * sizeof *spare);
    return pages;
}

static char *spare_with(size_t room) {
    for (size_t place = spare_count; place--;)
        if (spare[place].room() == room) return take_spare(place);
    return nullptr;
}

static void keep_spare(const Allocation &gone) {
    while (spare_count == MOST_SPARE || spare_bytes + gone.room() > SPARE_BYTES) {
        size_t mapped = spare[0].mapped();
        munmap(take_spare(0), mapped);
    }
    spare[spare_count++] = gone, spare_bytes += gone.room();
}

static size_t allocations_before(u64 address) {
    size_t low = 0, high = allocation_count;
    while (low < high) {
        size_t middle = (low + high) / 2;
        if (allocations[middle]->start - allocations[middle]->gap <= address) low = middle + 1;
        else high = middle;
    }
    return low;
}

// The one in whose bytes or gaps the address is, or null.
EXPORT Allocation *kb_sim_find(u64 address) {
    size_t count = allocations_before(address);
    Allocation *last = count ? allocations[count - 1] : nullptr;
    return last && address < last->start + last->size + last->gap ? last : nullptr;
}

EXPORT Allocation *kb_sim_allocate(u64 size, int written) {
    if (allocation_count == allocation_room) {
        void *larger = realloc(allocations, (2 * allocation_room + 64) * sizeof *allocations);
        if (!larger) return nullptr;
        allocations = (Allocation **)larger, allocation_room = 2 * allocation_room + 64;
    }
    Allocation wanted = {0, size, written ? 0 : size, WIDE_GAP, {}};
    char *pages = spare_with(wanted.room());
    bool reuses = pages;
    if (!pages) pages = reserve(wanted.mapped());
    if (!pages) wanted.gap = NARROW_GAP, pages = reserve(wanted.mapped());
    Allocation *made = pages ? (Allocation *)malloc(sizeof *made) : nullptr;
    if (!made) return nullptr;
    wanted.start = (u64)pages + wanted.gap;
    wanted.written.words = (u64 *)(wanted.start + wanted.room() + wanted.gap);
    if (size >= LARGE) madvise((void *)wanted.start, size, MADV_HUGEPAGE);
    if (reuses) memset((void *)wanted.start, 0, size), memset(wanted.written.words, 0, Bits::bytes_for(size));
    size_t place = allocations_before(wanted.start);
    memmove(allocations + place + 1, allocations + place, (allocation_count++ - place) * sizeof *allocations);
    return &(*(allocations[place] = made) = wanted);
}

EXPORT void kb_sim_free(Allocation *gone) {
    size_t after = allocations_before(gone->start);
    memmove(allocations + after - 1, allocations + after, (allocation_count-- - after) * sizeof *allocations);
    if (gone->room() < LARGE && gone->gap == WIDE_GAP) keep_spare(*gone);
    else munmap((char *)(gone->start - gone->gap), gone->mapped());
    free(gone);
}

INLINE bool holds(u64 start, u64 size, u64 address, u64 bytes) {
    return address - start < size && bytes <= size - (address - start);
}

// The host has written these bytes, with those at `source` if that is not 0. A copy of unwritten bytes adds nothing.
EXPORT void kb_sim_wrote(u64 address, u64 bytes, u64 source) {
    Allocation *to = kb_sim_find(address), *from = source ? kb_sim_find(source) : nullptr;
    if (!to || !to->unwritten || !holds(to->start, to->size, address, bytes)) return;
    if (!from || !from->unwritten || !holds(from->start, from->size, source, bytes))
        return to->write(address - to->start, bytes);
    for (u64 done = 0; done < bytes && from->unwritten < from->size; done++)
        if (from->written.any(source - from->start + done, 1)) to->write(address - to->start + done, 1);
}
