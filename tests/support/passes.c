#include "support/passes.h"

const program *support_optimize(arena *a, const program *p, optimize_options options)
{
    return pipeline_run(a, p, PASS_HOIST, PASS_ALGEBRA, &(pipeline_options){.optimize = options}, NULL);
}
