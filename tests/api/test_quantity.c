#include "api/quantity.h"
#include "report/levels.h"

#include <criterion/criterion.h>
#include <string.h>

static arena a;
static hbltile_diag diag;

static void release(void)
{
    arena_free(&a);
}

TestSuite(api_quantity, .fini = release, .timeout = 60);

static bool read_levels(const char *text, level_list *levels)
{
    capacity_list list;
    return quantity_capacities(&a, "--cache", text, &list, &diag) && levels_given(&a, &list, DTYPE_F32, levels, &diag);
}

Test(api_quantity, a_capacity_has_many_spellings)
{
    static const char *const spellings[] = {"32768",  "32K",         "32k",       "32KiB",   " 32 kib ",
                                            "32768B", "32768 bytes", "8192words", "8Kwords", "0.03125M"};
    for (size_t s = 0; s < sizeof spellings / sizeof *spellings; s++) {
        level_list levels;
        cr_assert(read_levels(spellings[s], &levels), "%s", diag.message);
        cr_expect(levels.count == 1 && levels.bytes[0] == 32768, "%s", spellings[s]);
        cr_expect_str_eq(levels.names[0], "32 KiB");
    }
}

Test(api_quantity, ranges_double_and_lists_ascend)
{
    level_list levels;
    cr_assert(read_levels("100, 3K..13K,1M", &levels));
    cr_assert_eq(levels.count, 5);
    cr_expect_arr_eq(levels.bytes, ((const int64_t[]){100, 3072, 6144, 12288, 1 << 20}), 5 * sizeof(int64_t));
}

Test(api_quantity, a_doubtful_capacity_is_refused)
{
    static const char *const cases[][2] = {{"", "not a capacity"},
                                           {"-1", "not a capacity"},
                                           {"1K,", "not a capacity"},
                                           {"1K..", "not a capacity"},
                                           {"0", "nothing"},
                                           {"1.5", "whole number"},
                                           {"32KB", "32000"},
                                           {"3 lines", "unit"},
                                           {"2K,1K", "smallest"},
                                           {"2K..1K", "smallest"},
                                           {"9999999999999999T", "2^56"}};
    for (size_t c = 0; c < sizeof cases / sizeof *cases; c++) {
        level_list levels;
        cr_expect(!read_levels(cases[c][0], &levels) && strstr(diag.message, cases[c][1]), "'%s': %s", cases[c][0],
                  diag.message);
    }
}

Test(api_quantity, weights_are_exact)
{
    weight_list list;
    cr_assert(quantity_weights(&a, "--weights", "4/6, 0.125,1 ,0", &list, &diag));
    cr_assert_eq(list.count, 4);
    cr_expect_arr_eq(list.weights, ((const fraction[]){{2, 3}, {1, 8}, {1, 1}, {0, 1}}), 4 * sizeof(fraction));
    static const char *const bad[] = {"", "1/0", "3/2", "-1", "1/2/3", "0.5/2", "half"};
    for (size_t b = 0; b < sizeof bad / sizeof *bad; b++)
        cr_expect_not(quantity_weights(&a, "--weights", bad[b], &list, &diag), "%s", bad[b]);
}

Test(api_quantity, a_size_keeps_every_digit)
{
    size_binding size = {.name = "n"};
    cr_expect(quantity_size("9007199254740993", &size, &diag) && size.integer == 9007199254740993);
    cr_expect(quantity_size("1e6", &size, &diag) && size.integral && size.integer == 1000000);
    cr_expect(quantity_size("-0.5", &size, &diag) && !size.integral && size.number == -0.5);
    cr_expect(!quantity_size("nan", &size, &diag) && !quantity_size("4K", &size, &diag));
}
