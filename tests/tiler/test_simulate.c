#include "base/random.h"
#include "tiler/nests.h"
#include "tiler/simulate.h"

#include <criterion/criterion.h>
#include <string.h>

TestSuite(simulate, .timeout = 120);

#define WORD INT64_C(8)

static traffic on_lru(arena *a, const nest *n, const schedule *s, cache_shape shape, int64_t capacity_bytes)
{
    traffic t;
    hbltile_diag diag;
    cr_assert(simulate_schedule(a, n, s, shape, 1, &capacity_bytes, NULL, &t, &diag), "%s", diag.message);
    return t;
}

Test(simulate, a_cycle_defeats_lru_and_not_the_ideal_cache)
{
    arena a = {0};
    const nest *n = nest_from(&a, "size i = 10; size j = 8; y += x[j] * value(i)");
    const schedule s = schedule_from(&a, n, NULL, "i,j");
    cr_assert_eq(on_lru(&a, n, &s, (cache_shape){8, 0}, 8 * WORD).arrays[1].load_bytes, 80 * WORD);
    cr_assert_eq(on_lru(&a, n, &s, (cache_shape){8, 0}, 9 * WORD).total_bytes, (8 + 2) * WORD);
    /* With room for 7 of the 8, every seventh access after the first seven misses. */
    cr_assert_eq(simulated(&a, n, &s, 8 * WORD).arrays[1].load_bytes, (7 + 11) * WORD);
    arena_free(&a);
}

Test(simulate, a_column_conflicts_in_one_set)
{
    arena a = {0};
    const nest *n = nest_from(&a, "size i = 16; size j = 64; y += A[i,j]");
    const schedule by_columns = schedule_from(&a, n, NULL, "j,i");
    cr_assert_eq(on_lru(&a, n, &by_columns, (cache_shape){64, 0}, 2048).arrays[1].load_bytes, WORD * 16 * 64);
    cr_assert_eq(on_lru(&a, n, &by_columns, (cache_shape){64, 4}, 2048).arrays[1].load_bytes, WORD * 16 * 64 * 8);
    arena_free(&a);
}

Test(simulate, a_write_does_not_spare_the_load_of_the_old_value)
{
    arena a = {0};
    const nest *n = nest_from(&a, "size i, j = 12; A[i,j] = A[j,i]");
    const traffic t = simulated(&a, n, &(schedule){0}, 1000 * WORD);
    cr_assert_eq(t.arrays[0].load_bytes, 144 * WORD);
    cr_assert_eq(t.arrays[0].store_bytes, 144 * WORD);
    arena_free(&a);
}

/* The plain twin keeps a time stamp for each line. */
Test(simulate, lru_matches_time_stamps)
{
    enum { ROWS = 23, COLUMNS = 17, LINES = 256 };
    for (uint64_t round = 0, seed = 0; round < 30; round++) {
        arena a = {0};
        const nest *n = nest_from(&a, "size i = 23; size j = 17; B[i,j] = A[j,i]");
        int sets = (int)random_between(&seed, 1, 7), ways = (int)random_between(&seed, 1, 9);
        int stamp[LINES] = {0}, misses = 0, first_of_a = (ROWS * COLUMNS + 3) / 4;
        for (int time = 0; time < 2 * ROWS * COLUMNS; time++) {
            int point = time / 2,
                line = time % 2 ? point / 4 : first_of_a + (point % COLUMNS * ROWS + point / COLUMNS) / 4;
            int newer = 0;
            for (int other = line % sets; other < LINES; other += sets)
                newer += stamp[other] > stamp[line];
            misses += !stamp[line] || newer >= ways;
            stamp[line] = time + 1;
        }
        const traffic t = on_lru(&a, n, &(schedule){0}, (cache_shape){32, ways}, INT64_C(32) * sets * ways);
        cr_assert_eq(t.arrays[0].load_bytes + t.arrays[1].load_bytes, INT64_C(32) * misses);
        arena_free(&a);
    }
}

Test(simulate, no_lru_cache_loads_less_than_the_ideal_one)
{
    for (uint64_t round = 0; round < 100; round++) {
        arena a = {0};
        uint64_t seed = round;
        const nest *n = random_nest(&a, &seed);
        const schedule s = random_schedule(&a, n, &seed);
        int64_t capacity = WORD * random_between(&seed, n->reference_count, 60), excess = 0;
        const traffic ideal = simulated(&a, n, &s, capacity), lru = on_lru(&a, n, &s, (cache_shape){8, 0}, capacity);
        for (int k = 0; k < ideal.array_count; k++)
            excess += lru.arrays[k].load_bytes - ideal.arrays[k].load_bytes;
        cr_assert_geq(excess, 0);
        arena_free(&a);
    }
}

Test(simulate, refuses_what_is_too_large_or_has_no_line)
{
    arena a = {0};
    hbltile_diag diag;
    cr_assert_not(simulate_check_size(nest_from(&a, "size i, j, k = 257; C[i,j] = A[i,k] * B[k,j]"), &diag));
    cr_assert_not_null(strstr(diag.message, "16974593 points"), "%s", diag.message);
    cr_assert_not(simulate_check_size(nest_from(&a, "size i = 2; y[i] = x[100000000*i]"), &diag));
    const nest *n = nest_from(&a, "size i = 2; y[i] = x[i]");
    traffic t;
    cr_assert_not(simulate_schedule(&a, n, &(schedule){0}, (cache_shape){4, 1}, 1, &(int64_t){64}, NULL, &t, &diag));
    cr_assert_not(simulate_schedule(&a, n, &(schedule){0}, (cache_shape){64, 1}, 1, &(int64_t){32}, NULL, &t, &diag));
    arena_free(&a);
}
