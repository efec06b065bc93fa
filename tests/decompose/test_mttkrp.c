#include "base/random.h"
#include "decompose/mttkrp/mttkrp.h"
#include "support/plain_cp.h"

#include <criterion/criterion.h>
#include <math.h>
#include <string.h>

enum { MAX_MODES = 130 };

static arena memory, scratch;

static void release(void)
{
    arena_free(&memory);
}

TestSuite(mttkrp, .fini = release, .timeout = 300);

static coo tensor_of(uint64_t *state, int order, int64_t longest, int64_t count)
{
    int64_t shape[MAX_MODES];
    for (int mode = 0; mode < order; mode++)
        shape[mode] = random_between(state, 1, longest);
    return support_random_tensor(&memory, state, order, shape, count);
}

/* Small caches bring in the paths that prefetch. */
static machine machine_with(int vector_bytes, int64_t cache_bytes)
{
    machine m;
    cr_assert(machine_detect(&m, NULL));
    m.vector.bytes = vector_bytes < m.vector.bytes ? vector_bytes : m.vector.bytes;
    m.cache_count = 3;
    for (int level = 0; level < 3; level++)
        m.caches[level].bytes = cache_bytes << 4 * level;
    return m;
}

static int64_t plain_fibre_count(const coo *t, int lead, int length)
{
    coo part = coo_new(&memory, length, NULL, t->count);
    for (int level = 0; level < length; level++) {
        part.shape[level] = t->shape[(lead + level) % t->order];
        memcpy(part.index[level], t->index[(lead + level) % t->order], (size_t)t->count * sizeof(int32_t));
    }
    coo_canonicalize(&part, 1);
    return part.count;
}

Test(mttkrp, fibre_counts_are_exact)
{
    for (uint64_t seed = 0; seed < 30; seed++) {
        uint64_t state = seed;
        const coo t =
            seed ? tensor_of(&state, 2 + (int)seed % 9, 9, 20 * (int64_t)seed) : tensor_of(&state, 4, 99, 150000);
        const fibre_counts counts = fibre_counts_of(&memory, &t, 3);
        for (int lead = 0; lead < t.order; lead++)
            for (int length = 1; length <= t.order; length++)
                cr_assert_eq(fibre_count(&counts, lead, length), plain_fibre_count(&t, lead, length), "seed %d",
                             (int)seed);
    }
}

/* As in a sweep, each mode's factor changes before the next MTTKRP, so stale kept rows would show. */
static bool sweep_is_right(const coo *t, const mttkrp *run, const plain_model *m, uint64_t *state)
{
    bool right = true;
    for (int mode = 0; mode < t->order; mode++) {
        const double *wanted = support_plain_mttkrp(&scratch, t, m, mode);
        const int64_t size = t->shape[mode] * m->width;
        double largest = 0, *rows = m->factors[mode];
        for (int64_t at = 0; at < size; at++)
            largest = fmax(largest, fabs(wanted[at]));
        row_update rest = {0};
        mttkrp_run(run, mode, &rest);
        for (int64_t at = 0; at < size; at++) {
            for (int a = 0; a < rest.addend_count; a++)
                rows[at] += rest.addends[a * rest.addend_stride + at];
            right &= fabs(rows[at] - wanted[at]) <= 1e-11 * largest;
            rows[at] = at % m->width < m->rank ? 0.5 + random_unit(state) : 0;
        }
    }
    arena_free(&scratch);
    return right;
}

static void expect_right_candidates(uint64_t seed, int order, int64_t longest, int64_t count, int rank)
{
    uint64_t state = seed;
    const coo t = tensor_of(&state, order, longest, count);
    const machine m = machine_with(16 << seed % 3, seed % 2 ? 256 : 32768);
    const mttkrp_model model = mttkrp_model_of(&memory, &t, &m, rank, 1 + (int)(seed % 4));
    const mttkrp_candidates candidates = mttkrp_candidates_of(&memory, &model, INT64_MAX);
    const plain_model factors = support_random_model(&memory, &state, &t, rank, model.width);
    for (const mttkrp_plan *plan = candidates.plans; plan < candidates.plans + candidates.count; plan++) {
        const mttkrp *run =
            mttkrp_build(&memory, &scratch, &t, &model, plan, row_kernels_for(&m, rank), factors.factors);
        for (int sweep = 0; sweep < 1 + (count < 1000); sweep++)
            cr_assert(sweep_is_right(&t, run, &factors, &state), "seed %d, %s", (int)seed, plan->name);
        cr_expect_leq(fabs((double)(mttkrp_bytes(run) - plan->bytes)), 0.02 * (double)plan->bytes + 16.0 * order,
                      "seed %d, %s", (int)seed, plan->name);
    }
    arena_free(&memory);
}

Test(mttkrp, every_candidate_agrees_with_plain_loops)
{
    static const int ranks[] = {1, 3, 4, 8, 13, 16, 23, 32, 33, 41, 70};
    for (int seed = 0; seed < 90; seed++)
        expect_right_candidates((uint64_t)seed, 2 + seed % 7, seed % 5 ? 7 : 60, 1 + 5 * seed, ranks[seed % 11]);
}

Test(mttkrp, threads_share_fibres_and_slices)
{
    expect_right_candidates(1, 3, 400, 60000, 5);
    expect_right_candidates(2, 5, 12, 6000, 17);
    expect_right_candidates(7, 2, 3000, 70000, 9);
    expect_right_candidates(11, 4, 40, 9000, 40);
}

Test(mttkrp, any_order_will_do)
{
    expect_right_candidates(3, 36, 3, 100, 4);
    expect_right_candidates(4, MAX_MODES, 2, 30, 2);
}

Test(mttkrp, the_plan_keeps_what_the_limit_allows)
{
    uint64_t state = 5;
    const coo t = tensor_of(&state, 12, 6, 20000);
    const machine m = machine_with(32, 32768);
    const mttkrp_model model = mttkrp_model_of(&memory, &t, &m, 16, 2);
    double first_flops = 0, flops = 0;
    for (int64_t limit = 0; limit < 1 << 28; limit = 4 * limit + 1000) {
        const mttkrp_candidates candidates = mttkrp_candidates_of(&memory, &model, limit);
        const mttkrp_plan *plan = &candidates.plans[candidates.chosen];
        cr_expect_leq(plan->optional_bytes, limit);
        cr_expect(limit || (plan->tree_count == 1 && !plan->kept_rows));
        flops = plan->cost.flops;
        first_flops = limit ? first_flops : flops;
    }
    cr_expect_lt(flops, first_flops / 2);
}
