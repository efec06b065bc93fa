#include "report/forms.h"

#include "base/integer.h"
#include "opt/factor_sharing.h"
#include "opt/optimize.h"
#include "opt/storage/pack.h"
#include "opt/storage/storage.h"
#include "report/c_file.h"
#include "report/fitting.h"

const program *program_to_run(arena *a, const program_forms *p, const settings *o)
{
    const bool as_written = o->no_optimize || settings_give_schedule(o);
    return factor_sharing(a, storage_settle(a, as_written ? p->expanded : fitting_optimize(a, p, o)));
}

/* Each rank shares factors among its own calls, later. */
const program *program_to_spread(arena *a, const program_forms *p, const settings *o, int ranks)
{
    const optimize_options options = {saturating_mul(o->memory_bytes, ranks), o->fast_math};
    return storage_settle_for_ranks(a, o->no_optimize ? p->expanded : ad_optimize(a, p->expanded, options));
}

const program *program_packed(arena *a, const program *runs, const settings *o)
{
    return settings_give_schedule(o) ? runs : ad_pack(a, runs);
}

const program *const *programs_that_run(arena *a, const program_forms *p, const settings *o, int *count,
                                        hbltile_diag *diag)
{
    *count = p->c ? p->c->routine_count : 1;
    if (p->c)
        return c_program_routines(a, p, o, diag);
    const program *runs = program_packed(a, program_to_run(a, p, o), o);
    return ARENA_COPY(a, &runs, 1);
}
