// Philox4x32-10, for many counters at once. `words` gets four rows of `count`.
#include <stdint.h>

extern "C" __attribute__((visibility("default"))) void kb_philox(
    uint64_t seed, const uint64_t *positions, const uint64_t *threads, uint32_t *__restrict words, uint64_t count) {
    for (uint64_t at = 0; at < count; at++) {
        uint32_t a = positions[at], b = positions[at] >> 32, c = threads[at], d = threads[at] >> 32;
        uint32_t low = seed, high = seed >> 32;
#pragma GCC unroll 10
        for (int turn = 0; turn < 10; turn++, low += 0x9E3779B9, high += 0xBB67AE85) {
            uint64_t first = uint64_t(a) * 0xD2511F53, second = uint64_t(c) * 0xCD9E8D57;
            a = second >> 32 ^ b ^ low, b = second, c = first >> 32 ^ d ^ high, d = first;
        }
        words[at] = a, words[count + at] = b, words[2 * count + at] = c, words[3 * count + at] = d;
    }
}
