#include "hbl/dual_tile.h"

#include "base/random.h"
#include "loopnest/counting/count.h"
#include "support/affine_nest.h"
#include "support/random_program.h"

#include <criterion/criterion.h>
#include <inttypes.h>
#include <math.h>

TestSuite(dual_tile, .timeout = 120);

static int64_t dot(const int64_t *x, const int64_t *y)
{
    int64_t sum = 0;
    for (int l = 0; l < NEST_MAX_LOOPS; l++)
        sum += x[l] * y[l];
    return sum;
}

Test(dual_tile, its_volume_follows_the_exponent)
{
    static const char *const sources[] = {
        "size i, j, k = 100000; C[i,j] = A[i,k] * B[k,j]",
        "size i, j, k, r = 100000; T[i,r] = X[i,j,k] * B[j,r] * C[k,r]",
        "size i, j = 10000000; z[i+j] += x[i] * y[j]",
    };
    for (size_t c = 0; c < sizeof sources / sizeof *sources; c++) {
        arena a = {0};
        const nest *n = support_nest(&a, sources[c]);
        int64_t tile[NEST_MAX_LOOPS], words = 1 << 18;
        hbl_dual_tile(n, 8 * words, tile);
        double volume = 1;
        for (int l = 0; l < n->loop_count; l++)
            volume *= (double)tile[l];
        cr_expect(volume > 0.8 * pow((double)words / 4, fraction_value(hbl_exponent_of(&a, n).exponent)), "%s",
                  sources[c]);
        arena_free(&a);
    }
}

Test(dual_tile, it_fits_the_memory_and_the_extents)
{
    for (seed_range s = support_seeds(300); s.first < s.end; s.first++) {
        arena a = {0};
        const nest *n =
            support_affine_nest(&a, s.first, (affine_recipe){1 + (int)(s.first % 6), 3, 500, 9, 3, 0.3, true});
        int64_t tile[NEST_MAX_LOOPS], capacity = INT64_C(24) << s.first % 17, bytes = 0;
        hbl_dual_tile(n, capacity, tile);
        for (int l = 0; l < n->loop_count; l++)
            cr_assert(1 <= tile[l] && tile[l] <= n->loops[l].extent, "seed %" PRIu64, s.first);
        for (const reference *r = n->references; r < n->references + n->reference_count; r++)
            bytes += count_tile_footprint(r, tile) * dtype_bytes(r->value->array->type);
        cr_assert(bytes <= capacity, "seed %" PRIu64, s.first);
        arena_free(&a);
    }
}

Test(dual_tile, each_form_changes_along_its_own_edge_alone)
{
    for (seed_range s = support_seeds(100); s.first < s.end; s.first++) {
        arena a = {0};
        const nest *n =
            support_affine_nest(&a, s.first, (affine_recipe){1 + (int)(s.first % 5), 4, 500, 3, 3, 0.4, true});
        hbl_skewed_tile tile;
        hbl_dual_skewed_tile(n, 4096, &tile);
        for (int e = 0; e < n->loop_count; e++) {
            cr_assert(tile.steps[e] >= 1, "seed %" PRIu64, s.first);
            for (int f = 0; f < n->loop_count; f++) {
                int64_t change = dot(tile.forms[f].at, tile.edges[e].at);
                cr_assert(e == f ? change > 0 : change == 0, "seed %" PRIu64, s.first);
            }
        }
        arena_free(&a);
    }
}

Test(dual_tile, a_sheared_product_gets_a_cube_along_its_subscripts)
{
    arena a = {0};
    const nest *n = support_nest(&a, "size i, j, k = 4096; C[i+k,j+k] += A[i+k,k] * B[k,j+k]");
    hbl_skewed_tile tile;
    hbl_dual_skewed_tile(n, INT64_C(8) * 3 * 32 * 32, &tile);
    cr_assert(tile.skewed);
    for (int e = 0; e < 3; e++) {
        int kept = 0;
        for (const reference *r = n->references; r < n->references + 3; r++)
            kept += !dot(r->subscripts[0].coefficient, tile.edges[e].at) &&
                    !dot(r->subscripts[1].coefficient, tile.edges[e].at);
        cr_assert(kept == 1 && tile.steps[e] == 32, "edge %d keeps %d and has %" PRId64 " steps", e, kept,
                  tile.steps[e]);
    }
    hbl_dual_skewed_tile(support_nest(&a, "C[i,j] = A[i,k] * B[k,j]"), 4096, &tile);
    cr_assert_not(tile.skewed);
    arena_free(&a);
}

Test(dual_tile, no_face_that_fits_moves_less)
{
    enum { TRIALS = 300, MAX_SIDE = 400 };
    uint64_t seed = 1;
    for (int trial = 0; trial < TRIALS; trial++) {
        hbl_face face = {0};
        for (int s = 0; s < 2; s++) {
            face.weight[s] = (double)random_between(&seed, 0, 6);
            face.min[s] = (double)random_between(&seed, 1, 20);
            face.max[s] = (double)random_between(&seed, 20, MAX_SIDE);
        }
        face.area = face.min[0] * face.min[1] * exp2(10 * random_unit(&seed));

        double sides[2];
        hbl_dual_face(&face, sides);
        cr_assert_leq(sides[0] * sides[1], face.area * (1 + 1e-9));
        for (int s = 0; s < 2; s++)
            cr_assert(face.min[s] <= sides[s] && sides[s] <= face.max[s]);

        const double moved = face.weight[0] / sides[0] + face.weight[1] / sides[1];
        for (int first = (int)face.min[0]; first <= face.max[0] && first * face.min[1] <= face.area; first++) {
            const double second = fmin(face.area / first, face.max[1]);
            cr_assert_leq(moved, (face.weight[0] / first + face.weight[1] / second) * (1 + 1e-9), "trial %d", trial);
        }
    }
}
