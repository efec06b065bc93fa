#include "tiler/nests.h"
#include "tiler/own_schedule.h"
#include "tiler/schedule_text.h"

#include <criterion/criterion.h>
#include <string.h>

TestSuite(own_schedule, .timeout = 60);

static const char matmul[] = "size i, j, k = 100; C[i,j] = A[i,k] * B[k,j]";

/* The leaf starts at the bar. */
Test(own_schedule, orders_bands_or_single_loops)
{
    static const char *const cases[][3] = {
        {NULL, NULL, "| i1 j1 k1"},
        {NULL, "k", "k1 | i1 j1"},
        {NULL, "i,k,j", "i1 k1 | j1"},
        {"i=64,j=32", NULL, "i64 j32 | i1 j1 k1"},
        {" i = 64 , j=32 ", "j, i, k", "j32 i64 | j1 i1 k1"},
        {"i=64:8,j=32", NULL, "i64 i8 j32 | i1 j1 k1"},
        {"i=64,j=32", "i,j,k,i,j", "i64 j32 | k1 i1 j1"},
        {"i=64,j=32,k=1", NULL, "i64 j32 k1 | i1 j1"},
        {"i=1000,other=4", "other,j", "i100 | j1 i1 k1"},
    };
    arena a = {0};
    const nest *n = nest_from(&a, matmul);
    for (size_t k = 0; k < sizeof cases / sizeof *cases; k++) {
        const schedule s = schedule_from(&a, n, cases[k][0], cases[k][1]);
        text loops = {.arena = &a};
        for (int i = 0; i < s.loop_count; i++)
            text_add(&loops, "%s%s%s%d", i ? " " : "", i == s.leaf_depth ? "| " : "",
                     n->loops[__builtin_ctz(affine_loops(&s.loops[i].along))].name, (int)s.loops[i].step);
        cr_assert_str_eq(text_string(&loops), cases[k][2]);
    }
    arena_free(&a);
}

Test(own_schedule, names_each_mistake)
{
    static const char *const cases[][3] = {
        {"i", NULL, "give 'i' a size"},
        {"i=0", NULL, "not '0'"},
        {"i=4.5", NULL, "not '4.5'"},
        {"i=99999999999999999999", NULL, "whole number"},
        {"i=4,,j=4", NULL, "name is missing"},
        {"i=4,i=8", NULL, "names 'i' twice"},
        {"i=4:8", NULL, "8 cannot follow 4"},
        {"k=24", NULL, "breaks --multiple-of k=16"},
        {NULL, "i j", "expected a comma"},
        {NULL, "i=4", "names alone"},
        {"i=4", "i,i,i", "more often than it has loops"},
    };
    arena a = {0};
    const nest *n = nest_from(&a, matmul);
    tile_rules rules = {0};
    hbltile_diag diag;
    cr_assert(own_multiples_parse(n, "k=16,other=3", &rules, &diag));
    for (size_t k = 0; k < sizeof cases / sizeof *cases; k++) {
        schedule s;
        cr_assert_not(own_schedule_parse(&a, n, cases[k][0], cases[k][1], &rules, &s, &diag), "%s", cases[k][2]);
        cr_assert_not_null(strstr(diag.message, cases[k][2]), "%s", diag.message);
    }
    cr_assert(own_names_check("--tile", "i=4,k=2", 1, &n, &diag));
    cr_assert_not(own_names_check("--tile", "i=4,z=2", 1, &n, &diag));
    cr_assert_str_eq(diag.message, "--tile: the program has no index 'z'");
    arena_free(&a);
}

Test(own_schedule, reads_as_loops)
{
    arena a = {0};
    const nest *n = nest_from(&a, matmul);
    const schedule s = schedule_from(&a, n, "i=20,j=10", "i,j,k,i,j");
    const traffic level = modelled(&a, n, &s, NULL, 1700);
    text t = {.arena = &a};
    schedule_text(&t, n, &s, 1, &level, (const char *[]){"L1"});
    cr_assert_str_eq(text_string(&t), "for i0 in [0, 100) by 20\n"
                                      "    for j0 in [0, 100) by 10\n"
                                      "        # in L1: 1600 bytes of C[i,j]\n"
                                      "        for k in [0, 100)\n"
                                      "            # in L1: 80 bytes of B[k,j]\n"
                                      "            for i in [i0, i0+20)\n"
                                      "                # in L1: 8 bytes of A[i,k]\n"
                                      "                for j in [j0, j0+10)\n"
                                      "                    C[i,j] = A[i,k] * B[k,j]\n");
    cr_assert_str_eq(schedule_tile_text(&a, n, &s, &level), "i=20 j=10 k=100");
    arena_free(&a);
}
