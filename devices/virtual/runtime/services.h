// What a kernel can ask of the device, beside memory: printing, a clock, and a rounding mode.
#pragma once

#include <fenv.h>

#include "accesses.h"

static u64 cycles;
static bool printed;

// Each reading is later than the last, so that a kernel that waits for the clock ends.
EXPORT u64 kb_sim_clock() { return cycles += 4096; }

EXPORT void kb_sim_round(Rounding rounding) {
    static const int modes[] = {FE_TONEAREST, FE_TOWARDZERO, FE_DOWNWARD, FE_UPWARD};
    fesetround(modes[rounding]);
}

EXPORT void kb_sim_assert(u64 condition, int lane) {
    kb_sim_fail(words("a failed assert(%.280s)", (const char *)condition).text, lane);
}

template <class T> static T next_argument(u64 &at) {
    at = (at + sizeof(T) - 1) / sizeof(T) * sizeof(T) + sizeof(T);
    return ((T *)at)[-1];
}

// Returns how many arguments it took, as CUDA's does.
EXPORT int kb_sim_printf(u64 format, u64 arguments, int) {
    int taken = 0;
    if (replay) return taken;
    printed = true;
    for (const char *text = (const char *)format; *text;) {
        size_t length = *text == '%' ? strspn(text + 1, "#0-+ .*123456789hlzjtL") + 2 : strcspn(text, "%");
        char letter = text[length - 1];
        Words piece = words("%.*s", int(length), text);
        for (char *star; *text == '%' && (star = strchr(piece.text, '*'));) {
            *star = 0;
            piece = words("%.100s%d%.100s", piece.text, next_argument<s32>(arguments), star + 1);
        }
        if (*text != '%' || !letter || !strchr("%diouxXcpsaAeEfFgG", letter) || strchr(piece.text, 'L'))
            fwrite(text, 1, length -= !letter, stdout);
        else if (letter == '%') putchar('%');
        else if (taken++, strchr("aAeEfFgG", letter)) printf(piece.text, next_argument<f64>(arguments));
        else if (strpbrk(piece.text, "lzjtps")) printf(piece.text, next_argument<u64>(arguments));
        else printf(piece.text, next_argument<u32>(arguments));
        text += length;
    }
    return taken;
}
