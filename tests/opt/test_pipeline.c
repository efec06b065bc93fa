/* Every pass leaves a program that the verifier accepts, whatever that program is for. */
#include "cli/shell.h"
#include "exec/sparse/programs.h"
#include "lang/parse.h"
#include "lang/print_graph.h"
#include "lang/print_program.h"
#include "loopnest/verify.h"
#include "report/forms.h"
#include "support/evaluate.h"
#include "support/passes.h"
#include "support/random_algebra.h"
#include "support/random_blocks.h"
#include "support/random_numerics.h"
#include "support/random_program.h"
#include "support/random_symmetry.h"

#include <criterion/criterion.h>
#include <glob.h>
#include <string.h>

SHELL_SUITE(pipeline);

enum { TIGHT_BYTES = 200 };

static const char *source_now;
static unsigned passes_seen;

static void verify(const program *p, const char *maker)
{
    arena scratch = {0};
    hbltile_diag diag;
    const bool valid = program_verify(&scratch, p, &diag);
    cr_assert(valid, "after %s, at %d:%d: %s, in:\n%s", maker, diag.line, diag.column, diag.message, source_now);
    arena_free(&scratch);
}

static void verify_after(pass_id pass, const program *p)
{
    passes_seen |= 1U << pass;
    verify(p, pipeline_pass_name(pass));

    /* `show --after` can ask for any of them. */
    arena scratch = {0};
    cr_assert(strstr(print_program(&scratch, p), "output ") && strstr(print_graph(&scratch, p), "-> out0;"),
              "after %s, in:\n%s", pipeline_pass_name(pass), source_now);
    arena_free(&scratch);
}

static void run_passes(arena *a, const program *written, pipeline_target target, settings asked)
{
    hbltile_diag diag;
    pipeline_options options = forms_pipeline(a, &(program_forms){.written = written}, &asked, target);
    options.after_each = verify_after;
    options.recompute_bytes = (double)asked.memory_bytes;
    cr_assert(pipeline_run(a, written, 0, PASS_LAST, &options, &diag), "%s, in:\n%s", diag.message, source_now);
}

/* The seed chooses the target and the options. */
static void check_program(arena *a, const program *written, const char *source, uint64_t seed)
{
    source_now = source;
    verify(written, "reading");
    run_passes(a, written, seed % 3 ? TARGET_MACHINE : TARGET_RANKS,
               (settings){.threads = 1,
                          .ranks = 1,
                          .memory_bytes = seed % 2 ? TIGHT_BYTES : 0,
                          .fast_math = seed % 5 == 4,
                          .no_optimize = seed % 7 == 6});
}

static void check_seeds(const char *(*generate)(arena *a, uint64_t seed), int usual)
{
    const seed_range seeds = support_seeds(usual);
    for (uint64_t seed = seeds.first; seed < seeds.end; seed++) {
        arena a = {0};
        const char *source = generate(&a, seed);
        check_program(&a, support_parse(&a, source, DTYPE_F64), source, seed);
        arena_free(&a);
    }
    cr_expect(seeds.end - seeds.first < (uint64_t)usual || passes_seen == (1U << PASS_COUNT) - 1, "a pass never ran");
}

static const char *random_blocks_source(arena *a, uint64_t seed)
{
    return support_random_blocks(a, seed).source;
}

static const char *random_adjoint(arena *a, uint64_t seed)
{
    return arena_format(a, "%s\nloss = y[i]^2; slope = grad(loss, x); output slope",
                        support_random_function(a, seed).looped);
}

static const char *sparse_example(arena *a, uint64_t seed)
{
    const uint64_t count = (uint64_t)sparse_example_count;
    const char *statements = sparse_examples[seed % count][0];
    return arena_format(a, "%s\n%s", sparse_declarations(statements, 40, 3, seed / count % 2 ? 20 : 1200), statements);
}

static const char *complex_example(arena *a, uint64_t seed)
{
    static const char *const statements[] = {"y[i] = conj(A[j,i]) * A[j,k] * x[k] + sqrt(x[i])",
                                             "y = solve(A, x)",
                                             "V = inverse(A); y[i] = prod(j: V[i,j])",
                                             "U, S, V = svd(A); Q, R = qr(V); y[i] = U[i,j] * S[j] * R[j,0]",
                                             "y[i] = x[i]; for k { w, E = eigh(A); y[i] = y[i] / A[k,i] + E[i,k] }",
                                             "array S[i,j] c128 sparse; y[i] = S[i,j] * x[j] + S[i,j] * A[j,k] * x[k]"};
    return arena_format(a,
                        "size i, j, k = 6; array A[i,j] c128; array x[i] c128; %s\nloss = abs(y[i]); g = grad(loss, A)",
                        statements[seed % (sizeof statements / sizeof *statements)]);
}

Test(pipeline, complex_programs_stay_valid)
{
    check_seeds(complex_example, 12);
}

Test(pipeline, random_algebra_stays_valid)
{
    check_seeds(support_random_algebra, 30);
}

Test(pipeline, random_numerics_stay_valid)
{
    check_seeds(support_random_numerics, 30);
}

Test(pipeline, random_symmetries_stay_valid)
{
    check_seeds(support_random_symmetry, 30);
}

Test(pipeline, random_blocks_and_their_adjoints_stay_valid)
{
    check_seeds(random_blocks_source, 20);
    check_seeds(random_adjoint, 20);
}

Test(pipeline, sparse_programs_stay_valid)
{
    check_seeds(sparse_example, 2 * sparse_example_count);
}

Test(pipeline, random_nests_and_domains_stay_valid)
{
    const seed_range seeds = support_seeds(30);
    for (uint64_t seed = seeds.first; seed < seeds.end; seed++) {
        arena a = {0};
        const random_case cases[] = {support_random_nest(&a, seed, 10000), support_random_domain(&a, seed, 10000),
                                     support_random_statements(&a, seed)};
        for (size_t k = 0; k < sizeof cases / sizeof *cases; k++)
            check_program(&a, cases[k].program, cases[k].description, seed);
        arena_free(&a);
    }
}

Test(pipeline, the_examples_stay_valid)
{
    glob_t found;
    cr_assert(glob("examples/*.hbl", 0, NULL, &found) == 0 && found.gl_pathc > 10);
    for (size_t k = 0; k < found.gl_pathc; k++) {
        arena a = {0};
        hbltile_diag diag;
        const char *source = shell_read_file(source_now = found.gl_pathv[k]);
        const program *written = loopnest_parse(&a, source, strlen(source), &(bindings){.default_extent = 8}, &diag);
        cr_assert(written, "%s: %s", source_now, diag.message);

        verify(written, "reading");
        run_passes(&a, written, TARGET_MACHINE, (settings){.threads = 2});
        arena_free(&a);
    }
    globfree(&found);
}
