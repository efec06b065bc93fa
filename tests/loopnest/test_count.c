#include "loopnest/counting/count.h"

#include "base/random.h"
#include "lang/parse.h"
#include "loopnest/counting/region.h"
#include "support/affine_nest.h"
#include "support/random_program.h"

#include <criterion/criterion.h>
#include <inttypes.h>
#include <string.h>

TestSuite(count, .timeout = 120);

static nest *seeded_nest(arena *a, uint64_t seed, bool irregular)
{
    return support_affine_nest(a, seed, (affine_recipe){1 + (int)(seed % 4), 3, 7, 5, 3, 0.45, irregular});
}

/* Of references first to end - 1, those to this array. */
static int64_t listed_footprint(arena *a, const nest *n, const array *of, int first, int end)
{
    const int64_t **points;
    int count = support_domain_points(a, n, &points);
    bool *reached = ARENA_NEW(a, bool, array_elements(of));
    int64_t elements = 0;
    for (int r = first; r < end; r++) {
        for (int p = 0; p < count && n->references[r].value->array == of; p++) {
            int64_t element = support_element(n, r, points[p]);
            if (element >= 0 && !reached[element]) {
                reached[element] = true;
                elements++;
            }
        }
    }
    return elements;
}

static void assert_exactly(tally got, int64_t wanted, const char *what, uint64_t seed)
{
    cr_assert(got.exact && got.low == wanted && got.high == wanted && got.at_least == (long double)wanted,
              "%s, case %" PRIu64 ": %" PRId64 " to %" PRId64 ", not %" PRId64, what, seed, got.low, got.high, wanted);
}

Test(count, small_nests_match_their_enumeration)
{
    for (seed_range s = support_seeds(1500); s.first < s.end; s.first++) {
        arena a = {0};
        const nest *n = seeded_nest(&a, s.first, true);
        const int64_t **points;
        int count = support_domain_points(&a, n, &points), in_range = 0;
        for (int p = 0; p < count; p++) {
            int r = 0;
            while (r < n->reference_count && support_element(n, r, points[p]) >= 0)
                r++;
            in_range += r == n->reference_count;
        }
        assert_exactly(count_iterations(n), count, "iterations", s.first);
        assert_exactly(count_points_in_range(n), in_range, "points in range", s.first);
        for (int r = 0; r < n->reference_count; r++) {
            const array *of = n->references[r].value->array;
            assert_exactly(count_footprint(n, r), listed_footprint(&a, n, of, r, r + 1), "reference", s.first);
            assert_exactly(count_array_footprint(n, of), listed_footprint(&a, n, of, 0, n->reference_count), "array",
                           s.first);
        }
        arena_free(&a);
    }
}

static const nest *analysed(arena *a, const char *source)
{
    hbltile_diag diag;
    const program *p = loopnest_parse(a, source, strlen(source), &(bindings){.for_analysis = true}, &diag);
    cr_assert(p && p->body.count == 1, "%s", source);
    return p->body.statements->nest;
}

Test(count, simplices_and_cut_domains_are_exact_at_any_size)
{
    const int64_t n = 1000000, m = 3000;
    arena a = {0};
    const nest *three = analysed(&a, "size i, j, k = 1000000; C[i,j] = A[i,k] * B[k,j] where k < j and j < i");
    assert_exactly(count_iterations(three), n * (n - 1) * (n - 2) / 6, "points", 0);
    assert_exactly(count_footprint(three, 1), (n - 1) * (n - 2) / 2, "elements", 0);
    const nest *five =
        analysed(&a, "size i, j, k, l, m = 3000; y[i] = A[j,l] * x[k,m] where i < j and j < k and k < l and l < m");
    assert_exactly(count_iterations(five), m * (m - 1) * (m - 2) * (m - 3) * (m - 4) / 120, "points", 1);
    assert_exactly(count_footprint(five, 1), (m - 3) * (m - 4) / 2, "elements", 1);
    const nest *cut = analysed(&a, "size i, j, k = 1000000; y[i] = A[i,j] * x[k] where i != j and j != k and k != i");
    assert_exactly(count_iterations(cut), n * (n - 1) * (n - 2), "points", 2);
    assert_exactly(count_footprint(cut, 0), n, "elements", 2);
    arena_free(&a);
}

/* Long enough for the slices to be summed as polynomials. */
Test(count, polytopes_match_their_slices)
{
    for (seed_range s = support_seeds(150); s.first < s.end; s.first++) {
        uint64_t seed = s.first;
        affine planes[3] = {0};
        region r = {.loop_count = 3 + (int)(seed % 2), .constraint_count = 3, .constraints = planes};
        for (int l = 0; l < r.loop_count; l++)
            r.box[l].high = random_between(&seed, 30, r.loop_count == 3 ? 600 : 70);
        for (affine *f = planes; f < planes + 3; f++)
            for (int l = 0; l < r.loop_count; l++) {
                f->coefficient[l] = random_between(&seed, -1, 1) * (random_between(&seed, 0, 5) ? 1 : 2);
                f->constant -= f->coefficient[l] * r.box[l].high / 2 - random_between(&seed, 0, 9);
            }
        const amount got = region_count(&r, ~(loop_set)0), wanted = region_count_roughly(&r, 1 << 20);
        cr_assert(wanted.low == wanted.high && got.low == wanted.low && got.high == wanted.low, "seed %" PRIu64,
                  s.first);
    }
}

Test(count, a_tile_is_never_undercounted)
{
    for (seed_range s = support_seeds(500); s.first < s.end; s.first++) {
        arena a = {0};
        const nest *n = seeded_nest(&a, s.first, false);
        int64_t tile[NEST_MAX_LOOPS];
        for (int l = 0; l < n->loop_count; l++)
            tile[l] = n->loops[l].extent;
        int64_t claimed = count_tile_footprint(n->references, tile);
        int64_t listed = listed_footprint(&a, n, n->references->value->array, 0, 1);
        bool promised_exact = n->references->value->array->rank == 1 && n->loop_count <= 2;
        cr_assert(promised_exact ? claimed == listed : claimed >= listed, "seed %" PRIu64, s.first);
        arena_free(&a);
    }
}

Test(count, long_loops_have_closed_forms)
{
    static const struct {
        const char *source;
        int64_t elements;
    } cases[] = {
        {"size p = 1000000000; size r = 2; y[p] = x[4*p+r] * w[r]", 2000000000},
        {"size p = 1000000000; size r = 7; array x[2000000000] pad 0; y[p] = x[2*p+r-3] * w[r]", 2000000000},
        {"size i, j = 1000000000; y[i] = x[3*i+5*j]", 7999999993 - 8},
        {"size i, j = 1000000; y[i,j] = x[i+1,j] * x[i,j+1] * x[i+2,j+1] * x[i+1,j+2]", 1000004000000},
        {"size i, j, k = 100000; y[i] = x[i+j+k]", 299998},
    };
    for (size_t c = 0; c < sizeof cases / sizeof *cases; c++) {
        arena a = {0};
        const nest *n = support_nest(&a, cases[c].source);
        assert_exactly(count_array_footprint(n, n->references[1].value->array), cases[c].elements, "x", c);
        arena_free(&a);
    }
}

Test(count, constrained_domains_are_exact_or_bracketed)
{
    arena a = {0};
    nest *n = nest_copy(&a, support_nest(&a, "size i, j, k = 1000000; y[i] = A[i,j] * B[j,k]"));
    affine below[] = {{.coefficient = {1, -1}}, {.coefficient = {0, 1, -1}}};
    n->constraints = below;
    n->constraint_count = 1;
    assert_exactly(count_iterations(n), INT64_C(500000500000) * 1000000, "triangle", 0);
    n->constraint_count = 2;
    const int64_t simplex = INT64_C(1000000) * 1000001 * 1000002 / 6;
    tally points = count_iterations(n);
    cr_assert(points.low <= simplex && simplex <= points.high && points.high - points.low < simplex / 2);
    arena_free(&a);
}

Test(count, counts_past_64_bits_saturate)
{
    arena a = {0};
    tally points = count_iterations(support_nest(&a, "size i, j, k = 1073741824; y[i] = u[j] * v[k]"));
    cr_assert(points.low == INT64_MAX && !points.exact && points.at_least == 0x1p90L);
    arena_free(&a);
}
