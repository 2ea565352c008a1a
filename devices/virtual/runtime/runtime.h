// The runtime, as one unit. It uses only the C library, so any C++ compiler builds it with no library of its own.
#include "services.h"
#include "signals.h"
#include "threads.h"
#include "tiles.h"

// Mirrored in _library.py.
struct Outcome {
    const Note *notes;
    const Region *regions;
    u32 note_count, region_count, region_bytes, printed;
};

// The blocks that have run stand for the others, once they have taken a hundredth of what is allowed.
static void mind_the_limit() {
    if (!launch.most_steps || replay || steps_taken < launch.most_steps * 10000ull) return;
    double millions = 1e-6 * steps_taken / block_number * block_count;
    if (millions > launch.most_steps)
        refuse(words("the time for a launch of about %.0f million steps: give the test smaller tensors, or raise "
                     "KERNELBITE_SIM_STEPS from %u", millions, launch.most_steps).text);
}

static void run_grid() {
    block_count = u64(launch.grid.x) * launch.grid.y * launch.grid.z;
    if (!(block_starts = (unsigned *)malloc(block_count * sizeof *block_starts))) refuse("a grid this large");
    thread_count = launch.block.x * launch.block.y * launch.block.z;
    warp_count = (thread_count + LANES - 1) / LANES;
    begin_regions();
    begin_races();
    begin_threads();
    steps_taken = 0;
    // The block with the first finding runs on, since a read too early shows as a race only once the write comes.
    for (; block_number < block_count && !found_something; block_number++) mind_the_limit(), run_block();
}

static void run_once() {
    for (; region_count; region_count--)
        for (Footprint &print : regions[region_count - 1].footprints) free(print.exactly.words);
    note_count = block_number = kb_sim_idle_turns = cycles = 0, found_something = false;
    warp = warps, step = program.steps;
    // A library of the host's may have set the processor to flush subnormals.
    static fenv_t hosts;
    fegetenv(&hosts), fesetenv(FE_DFL_ENV);
    if (!sigsetjmp(way_out, true)) {
        catch_signals();
        run_grid();
    }
    fesetenv(&hosts);
    release_signals();
    for (int number = 0; number < MOST_WARPS; number++) land_all_copies(number, ~0u);
    for (int number = 0; number < region_count; number++) drop_shadow(regions[number]), drop_list(regions[number]);
    free(block_starts);
    if (releases) munmap(releases, block_count * sizeof *releases);
    block_starts = nullptr, releases = nullptr;
}

// What `outcome` points to lasts until the next launch.
EXPORT void kb_sim_launch(const Launch *wanted, Outcome *outcome) {
    launch = *wanted, program = *launch.program, printed = false;
    run_once();
    if (launch.tiles) settle_suspicions(), drop_snapshots();
    fflush(stdout);
    *outcome = {notes, regions, u32(note_count), u32(region_count), sizeof(Region), printed};
}
