#include "report/levels.h"

#include <criterion/criterion.h>

TestSuite(report_levels, .timeout = 60);

Test(report_levels, a_machines_level_includes_those_inside_it)
{
    arena a = {0};
    const machine m = {.vector = {.bytes = 32, .registers = 16},
                       .cache_count = 2,
                       .caches = {{.bytes = 1024, .cores = 1}, {.bytes = 65536, .cores = 4}}};
    const level_list levels = levels_of_machine(&a, &m);
    cr_assert_eq(levels.count, 3);
    cr_expect_arr_eq(levels.bytes, ((const int64_t[]){512, 1024 + 512, 65536 + 4 * (1024 + 512)}), 3 * sizeof(int64_t));
    cr_expect_str_eq(levels_from(levels, 600).names[0], "L1");
    arena_free(&a);
}
