#include "base/integer.h"
#include "base/random.h"
#include "base/text.h"
#include "tiler/nests.h"
#include "tiler/search.h"

#include <criterion/criterion.h>
#include <math.h>
#include <string.h>

TestSuite(search, .timeout = 240);

#define WORD INT64_C(8)

static const char convolution[] = "size p, q = 34; size k = 96; size c = 50; size r, s = 3\n"
                                  "O[p,q,k] = I[p+r,q+s,c] * W[r,s,c,k]";

static traffic searched(arena *a, const nest *n, const tile_rules *rules, int64_t capacity_bytes, schedule *best)
{
    traffic t;
    hbltile_diag diag;
    cr_assert(search_schedule(a, n, rules, 1, &capacity_bytes, best, &t, &diag), "%s", diag.message);
    return t;
}

Test(search, is_honest_on_random_nests)
{
    for (uint64_t round = 0; round < 60; round++) {
        arena a = {0};
        uint64_t seed = round;
        const nest *n = random_nest(&a, &seed);
        int64_t capacities[2] = {WORD * random_between(&seed, n->reference_count, 40), WORD * 128};
        int level_count = 1 + (int)(round % 2);
        schedule s;
        traffic levels[2];
        hbltile_diag diag;
        cr_assert(search_schedule(&a, n, NULL, level_count, capacities, &s, levels, &diag), "%s", diag.message);
        for (int level = 0; level < level_count; level++) {
            assert_honest(&a, n, &s, &levels[level]);
            cr_assert_geq(levels[level].total_bytes, modelled(&a, n, &s, NULL, capacities[level]).total_bytes);
        }
        arena_free(&a);
    }
}

Test(search, more_memory_never_gives_more_traffic)
{
    enum { COUNT = 24 };
    arena a = {0};
    const nest *n = nest_from(&a, convolution);
    uint64_t seed = 1;
    int64_t capacities[COUNT] = {3 * WORD};
    for (int k = 1; k < COUNT; k++)
        capacities[k] = capacities[k - 1] + random_between(&seed, 1, k % 3 ? capacities[k - 1] : 16);
    schedule best[COUNT];
    traffic levels[COUNT];
    hbltile_diag diag;
    cr_assert(search_sweep(&a, n, NULL, COUNT, capacities, best, levels, &diag), "%s", diag.message);
    for (int k = 1; k < COUNT; k++)
        cr_assert_leq(levels[k].total_bytes, levels[k - 1].total_bytes);
    for (int k = 5; k < COUNT; k += 8)
        cr_assert_eq(searched(&a, n, NULL, capacities[k], best).total_bytes, levels[k].total_bytes);
    arena_free(&a);
}

/* The plain twin: every tile of the output, with the sum inside it. */
Test(search, matches_exhaustive_tiles_of_a_product)
{
    arena a = {0};
    const int64_t rows = 211, columns = 157, depth = 400;
    const nest *n = nest_from(&a, "size i = 211; size j = 157; size k = 400; C[i,j] = A[i,k] * B[k,j]");
    for (int64_t words = 7; words < 20000; words = words * 5 / 2) {
        int64_t least = INT64_MAX;
        for (int64_t i = 1; i <= rows; i++)
            for (int64_t j = 1; j <= columns && i * j + min64(i, j) + 1 <= words; j++)
                least = min64(least, depth * (rows * ceil_div(columns, j) + columns * ceil_div(rows, i)));
        schedule s;
        int64_t found = searched(&a, n, NULL, words * WORD, &s).total_bytes / WORD;
        cr_assert_leq(found, (least + rows * columns) * 101 / 100, "%ld in %ld words", (long)found, (long)words);
    }
    arena_free(&a);
}

Test(search, breaks_ties_toward_rows)
{
    arena a = {0};
    schedule s;
    searched(&a, nest_from(&a, "size i, j, k = 960; C[i,j] = A[i,k] * B[k,j]"), NULL, 4096, &s);
    cr_assert_eq(affine_loops(&s.loops[s.loop_count - 1].along), LOOP_BIT(1));
    arena_free(&a);
}

Test(search, skews_a_sheared_product)
{
    arena a = {0};
    schedule s;
    const nest *n = nest_from(&a, "size i, j, k = 4096; C[i+k,j+k] += A[i+k,k] * B[k,j+k]");
    double words = (double)searched(&a, n, NULL, 1024 * WORD, &s).total_bytes / WORD;
    cr_assert_lt(words, 1.15 * 2 * pow(4096, 3) / sqrt(1024));
    arena_free(&a);
}

Test(search, serves_three_levels_at_once)
{
    arena a = {0};
    const nest *n = nest_from(&a, "size i, j, k = 4096; C[i,j] = A[i,k] * B[k,j]");
    const int64_t capacities[] = {1 << 15, 1 << 20, 1 << 25};
    schedule s;
    traffic levels[3];
    hbltile_diag diag;
    cr_assert(search_schedule(&a, n, NULL, 3, capacities, &s, levels, &diag), "%s", diag.message);
    double excess = 1; /* over the schedules that serve one level alone */
    for (int level = 0; level < 3; level++)
        excess *= (double)levels[level].total_bytes / (double)searched(&a, n, NULL, capacities[level], &s).total_bytes;
    cr_assert_lt(cbrt(excess), 1.25);
    arena_free(&a);
}

Test(search, keeps_to_the_rules)
{
    arena a = {0};
    const nest *n = nest_from(&a, convolution);
    const tile_rules rules = {.multiple_of = {[2] = 16, [5] = 8}, .double_buffer = true};
    schedule s;
    const traffic t = searched(&a, n, &rules, 16384, &s);
    for (int k = 0; k < t.holding_count; k++)
        for (int i = 0; i < t.holdings[k].depth; i++)
            for (int l = 0; l < n->loop_count; l++)
                if (s.loops[i].along.coefficient[l] && rules.multiple_of[l])
                    cr_assert_eq(s.loops[i].step % rules.multiple_of[l], 0);
    cr_assert_gt(t.total_bytes, searched(&a, n, NULL, 16384, &s).total_bytes);
    traffic refused;
    hbltile_diag diag;
    cr_assert_not(search_schedule(&a, n, &rules, 1, &(int64_t){1024}, &s, &refused, &diag));
    cr_assert_not_null(strstr(diag.message, "the least tile that the rules allow"), "%s", diag.message);
    arena_free(&a);
}

Test(search, ends_on_the_deepest_nests_and_the_shallowest)
{
    arena a = {0};
    text source = {.arena = &a};
    for (int l = 0; l < NEST_MAX_LOOPS; l++)
        text_line(&source, "size x%d = 1000", l);
    text_add(&source, "y[x0] = 1");
    for (int l = 1; l < NEST_MAX_LOOPS; l++)
        text_add(&source, " * T%d[x%d,x%d]", l, l - 1, l);
    schedule s;
    cr_assert_eq(searched(&a, nest_from(&a, text_string(&source)), NULL, 512, &s).total_bytes, INT64_MAX);
    cr_assert_geq(s.loop_count, NEST_MAX_LOOPS);
    cr_assert_eq(searched(&a, nest_from(&a, "y = 2 * x"), NULL, INT64_MAX, &s).total_bytes, 2 * WORD);
    arena_free(&a);
}
