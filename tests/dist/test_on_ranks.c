/* Seeded programs on seeded grids, layouts and panels against the reference; see rank_main.c. */
#include "dist/mpirun.h"

#include "support/random_program.h"

#include <criterion/criterion.h>
#include <inttypes.h>
#include <stdlib.h>

MPIRUN_SUITE(on_ranks);

Test(on_ranks, random_programs_agree_with_the_reference_on_1_to_6_ranks)
{
    const seed_range seeds = support_seeds(100);
    const uint64_t count = seeds.end - seeds.first;
    for (uint64_t ranks = 1; ranks <= 6; ranks++) {
        const uint64_t first = seeds.first + (ranks - 1) * count;
        const char *printed = shell_output(
            arena_format(&shell_arena, "mpirun -n %" PRIu64 " '%s/hbltile-rank-tests' %" PRIu64 " %" PRIu64, ranks,
                         BUILD_FOLDER, first, first + count));
        const uint64_t spread_out = strtoull(printed, NULL, 10);
        cr_expect(ranks == 1 ? spread_out == 0 : spread_out >= count / 2, "on %d ranks %d programs sent anything",
                  (int)ranks, (int)spread_out);
    }
}
