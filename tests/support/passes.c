/* This also runs on MPI ranks, outside any test of Criterion's, so it aborts and does not assert. */
#include "support/passes.h"

#include "loopnest/verify.h"

#include <stdio.h>
#include <stdlib.h>

static void give_up(const char *maker, const hbltile_diag *diag)
{
    fprintf(stderr, "%s: %d:%d: %s\n", maker, diag->line, diag->column, diag->message);
    abort();
}

const program *support_verified(const program *p, const char *maker)
{
    arena scratch = {0};
    hbltile_diag diag;
    if (!program_verify(&scratch, p, &diag))
        give_up(maker, &diag);
    arena_free(&scratch);
    return p;
}

static void verify_after(pass_id pass, const program *p)
{
    support_verified(p, pipeline_pass_name(pass));
}

const program *support_passes(arena *a, const program *p, pass_id first, pass_id last, pipeline_options options)
{
    hbltile_diag diag;
    options.after_each = verify_after;
    p = pipeline_run(a, p, first, last, &options, &diag);
    if (!p)
        give_up("refused", &diag);
    return p;
}

const program *support_optimize(arena *a, const program *p, optimize_options options)
{
    return support_passes(a, p, PASS_DIVISORS, PASS_ALGEBRA, (pipeline_options){.optimize = options});
}
