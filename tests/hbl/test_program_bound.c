#include "hbl/bound.h"
#include "hbl/program_bound.h"

#include "base/random.h"
#include "base/text.h"
#include "hbl/exhaustive.h"
#include "loopnest/timeline.h"
#include "support/listing.h"
#include "support/random_blocks.h"
#include "support/random_matrices.h"
#include "support/random_program.h"

#include <criterion/criterion.h>
#include <inttypes.h>
#include <math.h>
#include <string.h>

TestSuite(program_bound, .timeout = 240);

#define ATTENTION                                                                                                      \
    "S[i,j] = Q[i,e] * K[j,e]; P[i,j] = exp(S[i,j]); z[i] = P[i,j]; O[i,d] = P[i,j] * V[j,d] / z[i]; output O"
#define MLP "H[i,j] = max(sum(g: X[i,g] * U[g,j]), 0); Z[i,e] = H[i,j] * V[j,e]"
#define LU                                                                                                             \
    "array A[i,k]; for t { A[i,t] = A[i,t] / A[t,t] where i > t; A[i,k] -= A[i,t] * A[t,k] where i > t and k > t }; "  \
    "output A"
#define CHOLESKY                                                                                                       \
    "array A[i,k]; for t { A[t,t] = sqrt(A[t,t]); A[i,t] = A[i,t] / A[t,t] where i > t;"                               \
    "A[i,k] -= A[i,t] * A[k,t] where k > t and i >= k }; output A"
#define SYRK "C[i,j] = A[i,k] * A[j,k] where j <= i"
#define LINE "array u[i] pad 0; repeat t { u[i] = 0.3 * (u[i-1] + u[i] + u[i+1]) }; output u"
#define JACOBI                                                                                                         \
    "array u[i,j] pad 0; repeat t { u[i,j] = 0.2 * (u[i,j] + u[i-1,j] + u[i+1,j] + u[i,j-1] + u[i,j+1]) }; output u"
#define FDTD                                                                                                           \
    "array h[i,j] pad 0; array x[i,j] pad 0; array y[i,j] pad 0; repeat t { y[i,j] -= h[i,j] - h[i-1,j];"              \
    "x[i,j] -= h[i,j] - h[i,j-1]; h[i,j] -= x[i,j+1] - x[i,j] + y[i+1,j] - y[i,j] }; output h, x, y"
#define POWER "array x[i]; repeat t { y[i] = A[i,j] * x[j]; n = y[i]^2; x[i] = y[i] / sqrt(n) }; output x"

enum { WORD = 8 };

static hbl_program *analysed(arena *a, const program *p)
{
    const access_program accesses = accesses_of_program(a, p, &(access_options){.all_passes = true});
    return hbl_program_analyse(a, &accesses);
}

static hbl_program_bound bound_of(arena *a, const char *source, int64_t words)
{
    return hbl_program_bound_at(analysed(a, support_expand(a, source, DTYPE_F64)), words * WORD, true);
}

Test(program_bound, known_constants_and_their_formulas)
{
    const double n = 4096, root = 128;
    const struct {
        const char *source;
        double words;
        const char *formula;
    } cases[] = {
        {"size i, j = 4096; size e, d = 64; " ATTENTION, 4 * n * n * 64 * 64 / (root * root), "4·i·d·j·e/M"},
        {"size i, j, g, e = 4096; " MLP, (4 * n * n * n / root) - (n * n), "2·i·j·g/√M + 2·i·e·j/√M"},
        {"size i, k, t = 4096; " LU, 2 * n * n * n / (3 * root), "0.6669·t·i·k/√M"},
        {"size i, k, t = 4096; " CHOLESKY, n * n * n / (3 * sqrt(2) * root), "0.2358·t·i·k/√M"},
        {"size i, j, k = 4096; " SYRK, n * n * n / (sqrt(2) * root), "0.7069·i·j·k/√M"},
        {"size i, j, k = 4096; Y[i,j] = X[i,k] * A[k,j]; Z[i,j] = X[i,k] * B[k,j]", 4 * n * n * n / root, NULL},
        {"size i, j, k = 4096; Y[i,j] = X[i,k] * W[k,j]; dX = vjp(Y, X, G); dW = vjp(Y, W, G); output Y, dX, dW",
         3 * sqrt(3) * n * n * n / root, NULL},
        {"size i = 1000000000; const t = 100000000; " LINE, 3 * 1e17 / (root * root), NULL},
        {"size i, j = 1000000; const t = 1000000; " JACOBI, 4.25 * 1e18 / root, NULL},
        {"size i, j = 1000000; const t = 1000000; " FDTD, 4.25 * 1e18 / root, NULL},
        {"size i, j = 4096; const t = 100; " POWER, 99 * n * n, "99·(16777216 − M)"},
        {"size i, j = 4096; size r = 8; Y[i,j] = B[i,r] * A[r,j] + W[i,j]", (2 * n * n) + (16 * n), NULL},
    };
    for (size_t k = 0; k < sizeof cases / sizeof *cases; k++) {
        arena a = {0};
        const hbl_program_bound bound = bound_of(&a, cases[k].source, (int64_t)(root * root));
        cr_assert(fabs((bound.real_bytes / WORD / cases[k].words) - 1) < 0.005, "%s: %g words, not %g\n%s",
                  cases[k].source, bound.real_bytes / WORD, cases[k].words, bound.proof);
        cr_assert(!cases[k].formula || strcmp(bound.formula, cases[k].formula) == 0, "%s: %s", cases[k].source,
                  bound.formula);
        cr_assert(!bound.weakened && strstr(bound.proof, "The model:"), "%s", cases[k].source);
        arena_free(&a);
    }
}

/* With ample memory a rank touches 3 w^(2/3) words for w updates of LU, and 2^(-1/3) times that over a triangle (Al
 * Daas et al., 2023). Its own share of the words comes off. With little memory, the ranks share the serial bound. */
Test(program_bound, factorizations_and_triangles_on_ranks)
{
    const double n = 4096, ranks = 64, cube = n * n * n / ranks, square = n * n / ranks, root = 128;
    const struct {
        const char *source;
        double ample, scarce;
    } cases[] = {
        {"size i, k, t = 4096; " LU, (3 * pow(cube / 3, 2.0 / 3)) - (2 * square), 2 * cube / (3 * root)},
        {"size i, j, k = 4096; " SYRK, (1.5 * pow(cube, 2.0 / 3)) - (1.5 * square), cube / (sqrt(2) * root)},
        {"size i, k, t = 4096; " CHOLESKY, (1.5 * pow(cube / 3, 2.0 / 3)) - square, cube / (3 * sqrt(2) * root)},
    };
    for (size_t k = 0; k < sizeof cases / sizeof *cases; k++) {
        arena a = {0};
        hbl_program *p = analysed(&a, support_expand(&a, cases[k].source, DTYPE_F64));
        const double ample = hbl_program_bound_on_ranks(p, (int64_t)ranks, 0).real_bytes / WORD;
        const double scarce =
            hbl_program_bound_on_ranks(p, (int64_t)ranks, (int64_t)(root * root) * WORD).real_bytes / WORD;
        cr_expect(fabs((ample / cases[k].ample) - 1) < 0.01, "%s: %g words", cases[k].source, ample);
        cr_expect(scarce <= cases[k].scarce && scarce > 0.7 * cases[k].scarce, "%s: %g words", cases[k].source, scarce);
        arena_free(&a);
    }
}

/* Each order is near the best that is known, so a bound that counted a load twice would pass it. */
Test(program_bound, good_schedules_move_more_but_not_much_more)
{
    const struct {
        const char *source, *order;
        int words;
        bool splits_terms;
        double most; /* times the bound */
    } cases[] = {
        {"size i, j = 96; size e, d = 2; P[i,j] = exp(sum(e: Q[i,e] * K[j,e])); O[i,d] = P[i,j] * V[j,d]",
         "i/8, j, i, #", 38, false, 1.4},
        {"size i, j, g, e = 30; " MLP, "#/2, i/5, e/5, j/5, g", 32, false, 1.8},
        {"size i, k, t = 48; " LU, "i/6, k/6, t, #", 44, false, 1.5},
        {"size i, k, t = 60; " CHOLESKY, "i/5, k/5, t, #", 32, false, 2},
        {"size i, j, k = 40; " SYRK, "i/5, j/5, k", 32, false, 1.9},
        {"size i, j, k = 30; Y[i,j] = X[i,k] * A[k,j]; Z[i,j] = X[i,k] * B[k,j]", "i/6, j/3, k, i", 44, false, 1.4},
        {"size i, j, k = 30; Y[i,j] = X[i,k] * W[k,j]; Z[i,j] = X[i,k] * W[k,j]", "i/6, j/3, k, i", 44, false, 1.6},
        {"size i, j, k = 30; Y[i,j] = X[i,k] * W[k,j]; T[j,k] = W[k,j]; Z[i,j] = X[i,k] * T[j,k]; output Y, Z",
         "i/6, j/3, k, i", 44, false, 1.6},
        {"size i, j, k = 30; Y[i,j] = A[i,k] * B[k,j] + C[i,k] * D[k,j]", "i/5, j/5, k", 37, false, 1.4},
        {"size i, j = 30; size t, k = 6; for t { Y[i,j] += A[t,i,k] * B[t,k,j] }", "i/5, j/5, t, k", 32, false, 1.4},
        {"size i = 400; const t = 100; " LINE, "t+i/20, t, i", 24, true, 2.5},
        {"size i, j = 48; const t = 16; " JACOBI, "t+i+j/6, t+i-j/6, t, i, j", 24, true, 5},
        {"size i, j = 40; const t = 12; " FDTD, "t+i/3, t+j/3, t, #", 24, true, 13},
        {"size i, j = 10; const t = 12; array u[i,j]; repeat t { r[i] = u[i,j]; v[i,j] = u[i,j] - r[i]; c[j] = v[i,j]; "
         "u[i,j] = v[i,j] * c[j] }; output u",
         "t, #", 24, false, 6},
        {"size i, j = 32; const t = 24; " POWER, "t, #, j/16, i", 64, false, 1.2},
    };
    for (size_t k = 0; k < sizeof cases / sizeof *cases; k++) {
        arena a = {0};
        const word_graph g = word_graph_of(&a, support_expand(&a, cases[k].source, DTYPE_F64), cases[k].splits_terms);
        const double moved = (double)word_graph_traffic(&a, &g, cases[k].order, (int64_t)cases[k].words * WORD);
        const hbl_program_bound bound = bound_of(&a, cases[k].source, cases[k].words);
        cr_expect(bound.real_bytes <= moved && moved <= cases[k].most * bound.real_bytes,
                  "%s: %g moved, %g times the bound\n%s", cases[k].source, moved, moved / bound.real_bytes,
                  bound.formula);
        arena_free(&a);
    }
}

/* Two operands and a result fit at least. */
Test(program_bound, no_execution_of_a_tiny_program_moves_less)
{
    int with_reloads = 0;
    const seed_range seeds = support_seeds(120);
    for (uint64_t seed = seeds.first; seed < seeds.end; seed++) {
        arena a = {0};
        const char *source = support_random_matrices(&a, seed, 2 + (seed % 4 == 0), 3);
        const program *p = support_expand(&a, source, DTYPE_F64);
        const word_graph g = word_graph_of(&a, p, false);
        hbl_program *analysis =
            g.step_count <= EXHAUSTIVE_MAX_POINTS && g.word_count <= EXHAUSTIVE_MAX_ELEMENTS ? analysed(&a, p) : NULL;
        for (int64_t capacity = 3 * (int64_t)WORD; analysis && capacity <= 4 * (int64_t)WORD; capacity += WORD) {
            const hbl_program_bound bound = hbl_program_bound_at(analysis, capacity, true);
            with_reloads += bound.bytes > bound.compulsory_bytes;
            cr_assert(!exhaustive_beats_program(&g, capacity, bound.bytes),
                      "seed %" PRIu64 ", %" PRId64 " bytes:\n%s\n%s", seed, capacity, source, bound.proof);
        }
        arena_free(&a);
    }
    cr_assert(with_reloads >= 10, "only %d bounds go past the inputs and results", with_reloads);
}

Test(program_bound, no_tiled_execution_of_a_seeded_program_moves_less)
{
    static const char *const orders[] = {"t, #, i/3, j/3, k", "t, i/3, j/3, k, #", "i/3, j/3, t, #, k",
                                         "t, i/2, j/2, k, #", "t, i/2, k/2, j, #", "t, k/2, j/2, i, #"};
    enum { CAPACITY = 13 * WORD };
    int close = 0;
    const seed_range seeds = support_seeds(25);
    for (uint64_t seed = seeds.first; seed < seeds.end; seed++) {
        arena a = {0};
        const char *source = support_random_matrices(&a, seed, 9, 4);
        const program *p = support_expand(&a, source, DTYPE_F64);
        const word_graph g = word_graph_of(&a, p, false);
        const hbl_program_bound bound = hbl_program_bound_at(analysed(&a, p), CAPACITY, true);
        double least = INFINITY;
        for (size_t k = 0; k < sizeof orders / sizeof *orders; k++)
            least = fmin(least, (double)word_graph_traffic(&a, &g, orders[k], CAPACITY));
        cr_assert(bound.real_bytes <= least, "seed %" PRIu64 ": %g bytes move\n%s\n%s", seed, least, source,
                  bound.proof);
        close += bound.bytes > bound.compulsory_bytes && least < 2 * bound.real_bytes;
        arena_free(&a);
    }
    cr_assert(close >= 2, "only %d bounds are within a factor of 2", close);
}

static bool has_solver(arena *a, const program *p)
{
    const timeline t = timeline_of(a, p);
    for (const event *e = t.events; e != t.events + t.count; e++)
        if (e->statement.kind == STATEMENT_CALL && e->statement.call->kind != CALL_READ_WINDOW &&
            e->statement.call->kind != CALL_WRITE_WINDOW)
            return true;
    return false;
}

typedef struct {
    int compared, same;
} agreement;

/* The dataflow may find less that must move, where words go round a cycle of copies. */
static void compare_ends(arena *a, const program *p, const char *source, agreement *so_far)
{
    if (has_solver(a, p))
        return;
    const word_graph g = word_graph_of(a, p, true);
    const hbl_program_bound bound = hbl_program_bound_at(analysed(a, p), INT64_C(1) << 40, true);
    const int64_t bytes = word_graph_compulsory_bytes(a, &g);
    cr_assert(bound.bytes <= bytes, "%" PRId64 " bytes must move in\n%s\n%s", bytes, source, bound.proof);
    so_far->compared++;
    so_far->same += bound.bytes == bytes;
}

Test(program_bound, inputs_and_results_are_those_of_the_written_out_program)
{
    agreement found = {0};
    const seed_range seeds = support_seeds(8);
    for (uint64_t seed = seeds.first; seed < seeds.end; seed++) {
        arena a = {0};
        const random_blocks blocks = support_random_blocks(&a, seed);
        const random_case plain = support_random_statements(&a, seed);
        compare_ends(&a, blocks.looped, blocks.source, &found);
        compare_ends(&a, blocks.bypassed, blocks.source, &found);
        compare_ends(&a, plain.program, plain.description, &found);

        const char *matrices = support_random_matrices(&a, seed, 3, 4);
        compare_ends(&a, support_expand(&a, matrices, DTYPE_F64), matrices, &found);
        arena_free(&a);
    }
    cr_assert(found.same >= 0.8 * found.compared, "only %d of %d are the same", found.same, found.compared);
}

Test(program_bound, a_nest_with_tangled_subscripts_keeps_its_own_bound)
{
    arena a = {0};
    const char *source = "size i, j, k, l, m, n = 6; y[i] = A[2*j+k+2*n,5-i+j+m,10+i-k+m-n,10-j-k+m,i+m] * "
                         "B[5+2*j-l+m,i+j+k+n,j+k+m,5+j+l+m-n,2*i+j+k+m+n]";
    const access_program accesses =
        accesses_of_program(&a, support_expand(&a, source, DTYPE_F64), &(access_options){0});
    cr_assert(accesses.incomplete && accesses.lone_count == 1);

    hbl_bound own;
    cr_assert(hbl_bound_at(hbl_analyse(&a, accesses.lone->nest), 4096, &own, &(hbltile_diag){0}));
    cr_expect_gt(own.bytes, 0);
    cr_expect_eq(hbl_program_bound_at(hbl_program_analyse(&a, &accesses), 4096, false).bytes, own.bytes);
    arena_free(&a);
}

Test(program_bound, a_block_that_can_stop_early_counts_with_its_fewest_passes)
{
    arena a = {0};
    const char *const heads[] = {"repeat 1", "fixpoint x tol 1e-9", "n = 1; repeat 100 until n < 1e-9"};
    int64_t bytes[3];
    for (int k = 0; k < 3; k++) {
        const char *source = arena_format(
            &a, "size i, j = 256; array x[i]; %s { y[i] = A[i,j] * x[j]; n = y[i]^2; x[i] = y[i] / n }; output x",
            heads[k]);
        const access_program accesses =
            accesses_of_program(&a, support_expand(&a, source, DTYPE_F64), &(access_options){0});
        bytes[k] = hbl_program_bound_at(hbl_program_analyse(&a, &accesses), 1024, false).bytes;
    }
    cr_assert(bytes[1] <= bytes[0] && bytes[1] >= (int64_t)WORD * 256 * 256 && bytes[2] == 0);
    arena_free(&a);
}
