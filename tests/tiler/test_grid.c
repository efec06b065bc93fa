#include "hbl/parallel.h"
#include "loopnest/counting/count.h"
#include "support/affine_nest.h"
#include "support/random_program.h"
#include "tiler/grid.h"

#include <criterion/criterion.h>
#include <inttypes.h>
#include <math.h>

TestSuite(grid, .timeout = 300);

static arena memory;

static const nest *matmul(int64_t i, int64_t j, int64_t k)
{
    return support_nest(&memory, arena_format(&memory,
                                              "size i = %" PRId64 "; size j = %" PRId64 "; size k = %" PRId64
                                              "; C[i,j] = A[i,k] * B[k,j]",
                                              i, j, k));
}

typedef struct {
    rank_grid grid;
    int64_t traffic;
    hbl_parallel_bound bound;
} answer;

static answer ask(const nest *n, grid_request request)
{
    hbltile_diag diag;
    answer found = {.grid = grid_search(&memory, n, &request)};
    cr_assert(grid_traffic(&memory, n, &request, &found.grid, &found.traffic, &diag), "%s", diag.message);
    found.bound = hbl_bound_on_ranks(hbl_analyse(&memory, n), request.ranks, request.memory_bytes);
    cr_assert_leq(found.bound.bytes, found.traffic);
    return found;
}

Test(grid, one_two_and_three_dimensions_attain_the_bound)
{
    const int64_t cases[][4] = {{4, 4, 1, 1}, {32, 16, 2, 1}, {1024, 64, 8, 2}};
    for (int c = 0; c < 3; c++) {
        const answer found = ask(matmul(32768, 4096, 1024), (grid_request){.ranks = cases[c][0]});
        cr_assert_arr_eq(found.grid.parts, cases[c] + 1, 3 * sizeof(int64_t), "%" PRId64 " ranks", cases[c][0]);
        cr_assert_geq((double)found.bound.bytes, 0.999 * (double)found.traffic);
    }
    arena_free(&memory);
}

Test(grid, a_million_ranks_and_a_prime_near_it)
{
    const nest *n = matmul(100000, 100000, 100000);
    cr_assert_arr_eq(ask(n, (grid_request){.ranks = 1000000}).grid.parts, ((int64_t[]){100, 100, 100}), 24);
    const answer prime = ask(n, (grid_request){.ranks = 1000003});
    cr_assert_geq(grid_ranks(n, &prime.grid), 970000);
    cr_assert_leq((double)prime.traffic, 1.01 * (double)prime.bound.bytes);
    const answer few = ask(matmul(3, 2, 5), (grid_request){.ranks = 1000});
    cr_assert_arr_eq(few.grid.parts, ((int64_t[]){3, 2, 5}), 24);
    arena_free(&memory);
}

Test(grid, less_memory_flattens_the_grid_and_raises_the_bound)
{
    const nest *n = matmul(65536, 65536, 65536);
    const int64_t ranks = 262144, one_matrix = INT64_C(8) * 65536 * 65536 / ranks;
    const answer ample = ask(n, (grid_request){.ranks = ranks});
    const answer tight = ask(n, (grid_request){.ranks = ranks, .memory_bytes = one_matrix * 13 / 4});
    cr_assert_eq(ample.grid.parts[2], 64);
    cr_assert(tight.grid.parts[0] == 1 || tight.grid.parts[1] == 1 || tight.grid.parts[2] == 1);
    cr_assert(tight.bound.memory_binds);
    const double leading = 8 * 2 * pow(65536, 3) / ((double)ranks * sqrt((double)one_matrix * 13 / 32));
    cr_assert_float_eq((double)tight.bound.bytes / leading, 1, 0.01);
    hbltile_diag diag;
    int64_t bytes;
    cr_assert_not(grid_traffic(&memory, n, &(grid_request){.ranks = ranks, .memory_bytes = 2 * one_matrix}, &ample.grid,
                               &bytes, &diag));
    arena_free(&memory);
}

static int64_t rank_of_point(const nest *n, const rank_grid *g, const int64_t *point)
{
    int64_t rank = 0;
    for (int l = 0; l < n->loop_count; l++) {
        const int64_t fewest = n->loops[l].extent / g->parts[l], longer = n->loops[l].extent % g->parts[l];
        const int64_t block = point[l] < longer * (fewest + 1) ? point[l] / (fewest + 1) : (point[l] - longer) / fewest;
        rank = (rank * g->parts[l]) + (g->cyclic & LOOP_BIT(l) ? point[l] % g->parts[l] : block);
    }
    return rank;
}

/* The bytes that one rank's points reach, or with -1 all points. */
static int64_t listed_bytes(const nest *n, const rank_grid *g, int64_t rank)
{
    arena scratch = {0};
    const int64_t **points;
    const int count = support_domain_points(&scratch, n, &points);
    bool **seen = ARENA_NEW(&scratch, bool *, n->reference_count);
    int64_t bytes = 0;
    for (int r = 0; r < n->reference_count; r++) {
        const array *of = n->references[r].value->array;
        int first = 0;
        while (n->references[first].value->array != of)
            first++;
        seen[r] = first < r ? seen[first] : ARENA_NEW(&scratch, bool, array_elements(of));
        for (int p = 0; p < count; p++) {
            const int64_t element = support_element(n, r, points[p]);
            if (element < 0 || seen[r][element] || (rank >= 0 && rank_of_point(n, g, points[p]) != rank))
                continue;
            seen[r][element] = true;
            bytes += dtype_bytes(of->type);
        }
    }
    arena_free(&scratch);
    return bytes;
}

Test(grid, the_busiest_rank_lies_between_bound_and_traffic)
{
    const seed_range seeds = support_seeds(120);
    for (uint64_t seed = seeds.first; seed < seeds.end; seed++) {
        nest *n = support_affine_nest(&memory, seed, (affine_recipe){3, 3, 8, 2, 2, 0.5, seed % 2});
        affine off_diagonal = {.coefficient = {1, -1}};
        n->exclusions = &off_diagonal;
        n->exclusion_count = seed % 3 == 0;
        const int64_t ranks = seed % 5 ? 1 + (int64_t)(seed % 13) : 300;
        if (count_iterations(n).high) {
            const answer found = ask(n, (grid_request){.ranks = ranks});
            cr_assert_leq(grid_ranks(n, &found.grid), ranks);
            int64_t most = 0;
            for (int64_t rank = 0; rank < grid_ranks(n, &found.grid); rank++) {
                const int64_t bytes = listed_bytes(n, &found.grid, rank);
                most = bytes > most ? bytes : most;
            }
            const double moved = (double)most - ((double)listed_bytes(n, &found.grid, -1) / (double)ranks);
            cr_assert_leq((double)found.bound.bytes, fmax(moved, 0), "seed %" PRIu64, seed);
            cr_assert_leq(moved, (double)found.traffic, "seed %" PRIu64, seed);
        }
        arena_free(&memory);
    }
}

Test(grid, no_grid_of_as_many_ranks_moves_less)
{
    const nest *n = support_nest(&memory, "size b = 16; size p, q = 56; size r, s = 3; size c = 64; size k = 256\n"
                                          "Y[b,p,k] = X[b,p+r,c] * W[r,c,k]");
    for (int64_t ranks = 8; ranks <= 32; ranks += 8) {
        const grid_request request = {.ranks = ranks};
        const answer found = ask(n, request);
        for (int64_t code = 0; code < ranks * ranks * ranks; code++) {
            rank_grid g = {.parts = {1 + (code % ranks), 1 + (code / ranks % ranks), 1 + (code / ranks / ranks), 1, 1}};
            int64_t bytes;
            if (g.parts[0] > 16 || ranks % grid_ranks(n, &g))
                continue;
            g.parts[4] = ranks / grid_ranks(n, &g);
            cr_assert(grid_traffic(&memory, n, &request, &g, &bytes, &(hbltile_diag){0}));
            cr_assert_leq(found.traffic, bytes);
        }
    }
    arena_free(&memory);
}
