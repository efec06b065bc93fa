#include "base/random.h"
#include "loopnest/counting/count.h"
#include "tiler/nests.h"

#include <criterion/criterion.h>
#include <string.h>

TestSuite(traffic, .timeout = 120);

#define WORD INT64_C(8)

static const char matmul[] = "size i, j, k = 100; C[i,j] = A[i,k] * B[k,j]";

Test(traffic, never_undercounts_on_random_schedules)
{
    for (uint64_t round = 0; round < 1500; round++) {
        arena a = {0};
        uint64_t seed = round;
        const nest *n = random_nest(&a, &seed);
        const schedule s = random_schedule(&a, n, &seed);
        int64_t before = INT64_MAX;
        for (int64_t words = n->reference_count; words < 600; words += random_between(&seed, 1, 3 * words)) {
            const traffic t = modelled(&a, n, &s, NULL, words * WORD);
            if (t.total_bytes != before)
                assert_honest(&a, n, &s, &t);
            cr_assert_leq(t.total_bytes, before, "round %d", (int)round);
            before = t.total_bytes;
            int64_t reached = n->accumulates ? 0 : count_footprint(n, 0).low * WORD;
            cr_assert_eq(t.arrays[0].store_bytes, t.arrays[0].load_bytes + reached, "round %d", (int)round);
        }
        arena_free(&a);
    }
}

Test(traffic, counts_edge_tiles_exactly)
{
    arena a = {0};
    const nest *n = nest_from(&a, matmul);
    const schedule s = schedule_from(&a, n, "i=30,j=40", "i,j,k,i,j");
    const traffic t = modelled(&a, n, &s, NULL, (30 * 40 + 40 + 1) * WORD);
    cr_assert_eq(t.arrays[0].load_bytes, 0);
    cr_assert_eq(t.arrays[0].store_bytes, WORD * 10000);
    cr_assert_eq(t.arrays[1].load_bytes, WORD * 3 * 10000);
    cr_assert_eq(t.arrays[2].load_bytes, WORD * 4 * 10000);
    cr_assert_gt(modelled(&a, n, &s, NULL, t.capacity_bytes - 1).total_bytes, t.total_bytes);
    arena_free(&a);
}

Test(traffic, a_sliding_window_loads_each_element_once)
{
    arena a = {0};
    const nest *n = nest_from(&a, "size i, j = 50; B[i,j] = A[i,j+1] + A[i+1,j] + A[i+1,j+2] + A[i+2,j+1]");
    const traffic t = modelled(&a, n, &(schedule){0}, NULL, (3 * 52 + 1) * WORD);
    cr_assert_eq(t.arrays[1].load_bytes, (52 * 52 - 4) * WORD);
    cr_assert(t.holdings[1].slides);
    arena_free(&a);
}

Test(traffic, an_array_read_two_ways_is_loaded_once_if_it_fits)
{
    arena a = {0};
    const nest *n = nest_from(&a, "size i, j, k = 20; C[i,j] = A[i,k] * A[j,k]");
    cr_assert_eq(modelled(&a, n, &(schedule){0}, NULL, 401 * WORD).total_bytes, 800 * WORD);
    arena_free(&a);
}

Test(traffic, an_update_in_place_shares_its_element)
{
    arena a = {0};
    const nest *n = nest_from(&a, "size i = 20; x[i] = x[i] * y[i]");
    cr_assert_eq(modelled(&a, n, &(schedule){0}, NULL, 2 * WORD).total_bytes, 60 * WORD);
    cr_assert_eq(simulated(&a, n, &(schedule){0}, 2 * WORD).total_bytes, 60 * WORD);
    arena_free(&a);
}

Test(traffic, weighs_each_array_by_its_type)
{
    arena a = {0};
    const nest *n = nest_from(&a, "size i, j = 10; array y[i] i32; array A[i,j] i8; array x[j] i16\n"
                                  "y[i] = A[i,j] * x[j]");
    cr_assert_eq(modelled(&a, n, &(schedule){0}, NULL, 4 + 1 + 20).total_bytes, 40 + 100 + 20);
    cr_assert_eq(modelled(&a, n, &(schedule){0}, NULL, 4 + 1 + 19).total_bytes, 40 + 100 + 200);
    arena_free(&a);
}

Test(traffic, skips_the_tiles_outside_a_triangle)
{
    arena a = {0};
    const nest *n = constrained(&a, nest_from(&a, matmul), (affine){{1, -1}, -1});
    const schedule s = schedule_from(&a, n, "i=10,j=10", "i,j,k,i,j");
    cr_assert_leq(modelled(&a, n, &s, NULL, 111 * WORD).total_bytes, (4950 + 55 * 2000) * WORD);
    arena_free(&a);
}

Test(traffic, follows_flattened_loops_through_a_padded_convolution)
{
    arena a = {0};
    const nest *n = nest_from(&a, "size b = 2; size h, w = 14; size k, c = 8; size r, s = 3; array I[b,h,w,c] pad 0\n"
                                  "O[b,h,w,k] = I[b,h+r-1,w+s-1,c] * W[r,s,c,k]");
    schedule_loop loops[] = {{.along = {{196, 14, 1}, 0}, .step = 98}, {.along = {{196, 14, 1}, 0}, .step = 1}};
    const schedule s = {.loop_count = 2, .loops = loops};
    const traffic t = modelled(&a, n, &s, NULL, 2048 * WORD);
    assert_honest(&a, n, &s, &t);
    cr_assert_leq(t.total_bytes, simulated(&a, n, &s, t.capacity_bytes).total_bytes * 5 / 4);
    arena_free(&a);
}

Test(traffic, double_buffers_only_the_tiles_that_are_replaced)
{
    arena a = {0};
    const nest *n = nest_from(&a, "size i, j = 10; y[i] = A[i,j] * x[j]");
    const traffic t = modelled(&a, n, &(schedule){0}, &(tile_rules){.double_buffer = true}, (2 + 2 + 10) * WORD);
    cr_assert_eq(t.total_bytes, 120 * WORD);
    cr_assert_eq(t.holdings[0].bytes, 2 * WORD);
    cr_assert_eq(t.holdings[2].bytes, 10 * WORD);
    arena_free(&a);
}

Test(traffic, saturates_and_counts_nothing_in_an_empty_nest)
{
    arena a = {0};
    const nest *huge = nest_from(&a, "size i, j, k = 1000000000; C[i,j] = A[i,k] * B[k,j]");
    cr_assert_eq(modelled(&a, huge, &(schedule){0}, NULL, 4096).total_bytes, INT64_MAX);
    const nest *empty = constrained(&a, nest_from(&a, matmul), (affine){{1, -1}, -100});
    cr_assert_eq(modelled(&a, empty, &(schedule){0}, NULL, 4096).total_bytes, 0);
    arena_free(&a);
}

Test(traffic, survives_the_largest_coefficients)
{
    arena a = {0};
    const nest *n = nest_from(&a, "size i, j, k = 3; y[5000000000000*i+7*j, 3000000019*j+k] += "
                                  "x[4000000007*i+6000000001*j+9000000000000011*k] * w[i,k]");
    schedule_loop loops[] = {{.along = {{1, 1 << 29, 3}, 0}, .step = 2}, {.along = {{1 << 29, 5, 1}, 0}, .step = 7}};
    const schedule s = {.loop_count = 2, .loops = loops};
    cr_assert_eq(modelled(&a, n, &s, NULL, 4096).total_bytes, (3 * 27 + 9) * WORD);
    cr_assert_leq(modelled(&a, n, &s, NULL, 3 * WORD).total_bytes, WORD * 4 * 27);
    arena_free(&a);
}

Test(traffic, refuses_a_memory_that_holds_no_iteration)
{
    arena a = {0};
    traffic t;
    hbltile_diag diag;
    cr_assert_not(traffic_of_schedule(&a, nest_from(&a, matmul), &(schedule){0}, NULL, 1, &(int64_t){23}, &t, &diag));
    cr_assert_not_null(strstr(diag.message, "one iteration of 'C', which takes 24"), "%s", diag.message);
    arena_free(&a);
}
