/* How the code around a C statement bears on its bound and its schedule. */
#include "base/integer.h"
#include "loopnest/counting/region.h"
#include "report/c_file.h"
#include "tiler/search.h"

#include <inttypes.h>

const char *c_nest_explain(arena *a, const c_nest *statement, const char *proof_alone)
{
    return arena_format(a,
                        "%sThat is for the statement alone. In its file, the inputs that it reads first-hand and the\n"
                        "results that it leaves, %" PRId64
                        " bytes, take the place of its compulsory traffic; and up to\n"
                        "%" PRId64 " bytes of the rest may be made anew by some statement, and so need no load.\n",
                        proof_alone, statement->own_bytes, statement->fresh_bytes);
}

bool c_nest_schedule(arena *a, const nest *n, const c_nest *statement, const tile_rules *rules, int level_count,
                     const int64_t *capacity_bytes, schedule *best, traffic *levels, hbltile_diag *diag)
{
    const loop_set ordered = statement ? statement->ordered & (LOOP_BIT(n->loop_count) - 1) : 0;
    if (!ordered)
        return search_schedule(a, n, rules, level_count, capacity_bytes, best, levels, diag);
    nest *pass = nest_copy(a, n);
    schedule inside = {0};
    *best = (schedule){0};
    FOR_EACH_LOOP (l, ordered) {
        pass->loops[l].extent = 1;
        *ARENA_PUSH(a, best->loops, best->loop_count) = (schedule_loop){.along = affine_of_loop(l), .step = 1};
    }
    if (best->loop_count < n->loop_count &&
        !search_schedule(a, pass, rules, level_count, capacity_bytes, &inside, levels, diag))
        return false;
    for (const schedule_loop *cut = inside.loops; cut != inside.loops + inside.loop_count; cut++)
        if (affine_loops(&cut->along) & ~ordered)
            *ARENA_PUSH(a, best->loops, best->loop_count) = *cut;
    return traffic_of_schedule(a, n, best, rules, level_count, capacity_bytes, levels, diag);
}
