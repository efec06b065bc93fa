#include "cfront/scop/allowance.h"

#include <criterion/criterion.h>
#include <isl/options.h>
#include <isl/set.h>
#include <isl/space.h>
#include <time.h>

static bool can_work(isl_ctx *isl)
{
    isl_set *set = isl_set_read_from_str(isl, "{ [i] : 0 <= i < 9 }");
    const bool can = set && isl_ctx_last_error(isl) == isl_error_none;
    isl_set_free(set);
    return can;
}

/* The loop stands for one step on very long numbers. */
Test(allowance, slow_steps_end_as_many_steps_do)
{
    isl_ctx *isl = isl_ctx_alloc();
    isl_options_set_on_error(isl, ISL_ON_ERROR_CONTINUE);
    c_allowance *allowance = c_allowance_start(isl, 30000);
    cr_expect(can_work(isl));
    const clock_t start = clock();
    while (isl_ctx_get_max_operations(isl) > 1 && clock() - start < 20 * CLOCKS_PER_SEC)
        continue;
    isl_space_free(isl_space_params_alloc(isl, 0));
    cr_expect_eq(isl_ctx_last_error(isl), isl_error_quota);

    c_allowance_end(allowance);
    isl_ctx_reset_error(isl);
    cr_expect(can_work(isl));
    isl_ctx_free(isl);
}
