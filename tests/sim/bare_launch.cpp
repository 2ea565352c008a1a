// The runtime and one kernel as a program, for a processor on which there is no Python to load them.
#ifdef KERNEL
#include "include/core.h"

// The values that live across each wait are in the registers that a switch must keep.
void rotate(double *x) {
    double kept[8], *shared = (double *)kb_sim_dynamic_shared();
    for (int k = 0; k < 8; k++) kept[k] = x[threadIdx.x] * (k + 1);
    for (int turn = 0; turn < 3; turn++) {
        shared[threadIdx.x] = __shfl_xor_sync(~0u, kept[0], 1);
        __syncthreads();
        kept[0] = __dadd_rn(shared[(threadIdx.x + 32) % 64], 0.5);
        if (x[64] == 0) __syncthreads();
    }
    x[threadIdx.x] = kept[0] + kept[1] + kept[2] + kept[3] + kept[4] + kept[5] + kept[6] + kept[7];
}
extern "C" const kb::Entry entry = kb::Launcher<&rotate>::entry;
#else
#include "runtime/runtime.h"

extern "C" const kb::Entry entry;

int main() {
    for (int racing = 0; racing < 2; racing++) {
        static double x[65], *pointer = x;
        static void *arguments[] = {&pointer};
        for (int t = 0; t < 64; t++) x[t] = t;
        x[64] = racing;
        Given given[] = {{(uintptr_t)x, sizeof x, "x", 1, 1},
                         {(uintptr_t)&pointer, 8, "", 0, 0},
                         {(uintptr_t)arguments, 8, "", 0, 0}};
        Launch wanted = {&entry, arguments, given, 0, 512, {1, 1, 1}, {64, 1, 1}, 3, 15, 0};
        const Note *said;
        if (kb_sim_launch(&wanted, &said)) printf("%.41s\n", said->text);
        else printf("%g %g\n", x[0], x[63]);
    }
}
#endif
