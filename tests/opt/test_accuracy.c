/* On hostile data, an optimized program is as accurate as the program as written, and the same elements are finite. */
#include "lang/print_program.h"
#include "support/evaluate.h"
#include "support/listing.h"
#include "support/long_double.h"
#include "support/passes.h"
#include "support/random_numerics.h"
#include "support/random_program.h"

#include <criterion/criterion.h>
#include <fenv.h>
#include <float.h>
#include <math.h>
#include <string.h>

TestSuite(accuracy, .timeout = 600);

/* One error can be small by luck, so each program's is the worst of several draws of the data. */
enum { DRAWS = 8, ERROR_GROWTH = 8, ROUNDINGS = 16, MAX_OUTPUTS = 6 };

typedef struct {
    long double written, optimized, magnitude;
    bool spoiled, mended; /* some element is finite only as written, or only when optimized */
} errors;

static void measure(errors *e, const array *of, const void *written, const void *optimized, const long double *exact)
{
    for (int64_t at = 0; at < array_elements(of); at++) {
        const double plain = buffer_get(of->type, written, at), fast = buffer_get(of->type, optimized, at);
        e->spoiled |= isfinite(plain) && !isfinite(fast);
        e->mended |= !isfinite(plain) && isfinite(fast);
        if (isfinite(plain) && isfinite(fast) && isfinite(exact[at])) {
            e->written = fmaxl(e->written, fabsl(plain - exact[at]));
            e->optimized = fmaxl(e->optimized, fabsl(fast - exact[at]));
            e->magnitude = fmaxl(e->magnitude, fabsl(exact[at]));
        }
    }
}

/* NULL if the optimized program passes. */
static const char *fault_on(arena *a, const program *written, const program *optimized, hostility kind, bool may_mend)
{
    errors found[MAX_OUTPUTS] = {0};
    for (uint64_t draw = 0; draw < DRAWS; draw++) {
        void **inputs = support_hostile_inputs(a, written, kind, draw);
        feclearexcept(FE_OVERFLOW);
        void **plain = support_evaluate(a, written, inputs);
        if (fetestexcept(FE_OVERFLOW))
            continue; /* nothing is promised of a program that overflows as it is written */

        void **fast = support_evaluate(a, optimized, inputs);
        long double **exact = support_evaluate_long(a, written, inputs);
        for (int o = 0; o < written->output_count; o++)
            measure(&found[o], written->outputs[o]->array, plain[o], fast[o], exact[o]);
    }

    for (int o = 0; o < written->output_count; o++) {
        const array *of = written->outputs[o]->array;
        const errors *e = &found[o];
        const long double rounding = e->magnitude * (of->type == DTYPE_F32 ? FLT_EPSILON : DBL_EPSILON);
        if (e->spoiled || (e->mended && !may_mend))
            return arena_format(a, "on data %d, other elements of %s are finite", (int)kind, of->name);
        const bool is_noise = e->magnitude <= e->written; /* it is 0 in exact arithmetic, or no digit is right */
        if (!is_noise && e->optimized > ERROR_GROWTH * e->written + ROUNDINGS * rounding)
            return arena_format(a, "on data %d, %s is off by %Lg, and as written by %Lg of %Lg", (int)kind, of->name,
                                e->optimized, e->written, e->magnitude);
    }
    return NULL;
}

static const char *fault_of(arena *a, uint64_t seed, optimize_options options)
{
    const char *source = support_random_numerics(a, seed), *fault = NULL;
    const program *written = support_expand(a, source, seed % 2 ? DTYPE_F32 : DTYPE_F64);
    const program *optimized = support_optimize(a, written, options);

    /* In a derivative, the zeros of an identity are exact, so they can keep a NaN out. */
    const bool has_identity = strstr(source, "hessian") || strstr(source, "* (value(i) == value(j))");
    const bool has_derivative = strstr(source, "hessian") || strstr(source, "grad") || strstr(source, "vp(");
    for (hostility kind = 0; kind < HOSTILE_KINDS && !fault; kind++)
        fault = fault_on(a, written, optimized, kind, kind == HOSTILE_NAN && has_identity && has_derivative);
    if (!fault)
        return NULL;
    return arena_format(a, "seed %d: %s, in:\n%s\nwhich became:\n%s", (int)seed, fault, source,
                        print_program(a, optimized));
}

Test(accuracy, optimized_programs_are_as_accurate_as_written)
{
    const seed_range seeds = support_seeds(300);
    for (uint64_t seed = seeds.first; seed < seeds.end; seed++) {
        arena a = {0};
        const char *fault = fault_of(&a, seed, (optimize_options){0});
        cr_expect_null(fault, "%s", fault);
        arena_free(&a);
    }
}

Test(accuracy, the_same_test_fails_under_fast_math)
{
    enum { SEEDS = 50 };
    int faults = 0;
    for (uint64_t seed = 0; seed < SEEDS; seed++) {
        arena a = {0};
        faults += fault_of(&a, seed, (optimize_options){.fast_math = true}) != NULL;
        arena_free(&a);
    }
    cr_expect_geq(faults, SEEDS / 5);
}
