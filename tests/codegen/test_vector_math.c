/* The kernels' own exp, log, tanh, sin and cos against the C library's, over every magnitude. */
#include "base/random.h"
#include "base/text.h"
#include "exec/emit/emit.h"
#include "support/evaluate.h"
#include "support/guarded.h"
#include "support/scratch.h"

#include <criterion/criterion.h>
#include <float.h>
#include <math.h>
#include <string.h>

TestSuite(vector_math, .init = support_scratch_enter, .fini = support_scratch_leave, .timeout = 600);

enum { COUNT = 60000, FUNCTIONS = 6, MAX_ULPS = 4 };

static double argument(int at, uint64_t *seed, dtype type)
{
    static const double special[] = {0,    -0.0, 1,     -1,    INFINITY, -INFINITY, NAN,   88.7,
                                     88.8, -103, 709.7, 709.8, -745,     1e-40,     1e-310};
    if (at < (int)(sizeof special / sizeof *special))
        return special[at];
    double sign = random_bits(seed) % 2 ? 1 : -1, unit = 2 * random_unit(seed) - 1;
    if (at < COUNT / 4)
        return sign * floor(at / 3.0) * M_PI_2;
    if (at < COUNT / 2)
        return sign * exp2(10 * unit);
    return at < 3 * COUNT / 4 ? 1 + unit * exp2(-30 * random_unit(seed))
                              : sign * exp2(unit * (type == DTYPE_F32 ? 149 : 1074));
}

static void **run_compiled(const program *p, void **inputs)
{
    void **outputs = support_blank_outputs(&support_arena, p);
    machine m = support_machine(NULL);
    executor *e = executor_make(&support_arena, p, &m, &(plan_options){.compile = COMPILE_ALWAYS}, NULL);
    cr_assert(e && !executor_notice(e) && executor_run(e, (const void *const *)inputs, outputs, NULL));
    executor_free(e);
    return outputs;
}

static void check_functions(dtype type)
{
    static long double (*const exact[FUNCTIONS])(long double) = {expl, logl, tanhl, sinl, cosl, sqrtl};
    const char *source = arena_format(&support_arena,
                                      "size i = %d; a[i] = exp(x[i]); b[i] = log(x[i]); c[i] = tanh(x[i])\n"
                                      "d[i] = sin(x[i]); e[i] = cos(x[i]); f[i] = sqrt(x[i])",
                                      COUNT);
    const program *p = support_parse(&support_arena, source, type);
    void **inputs = support_random_inputs(&support_arena, p, 0);
    uint64_t seed = 0;
    for (int at = 0; at < COUNT; at++)
        buffer_set(type, inputs[0], at, argument(at, &seed, type));
    void **outputs = run_compiled(p, inputs);
    double epsilon = type == DTYPE_F32 ? FLT_EPSILON : DBL_EPSILON, least = type == DTYPE_F32 ? FLT_MIN : DBL_MIN;
    for (int f = 0; f < FUNCTIONS; f++)
        for (int at = 0; at < COUNT; at++) {
            double x = buffer_get(type, inputs[0], at), got = buffer_get(type, outputs[f], at);
            double wanted = type == DTYPE_F32 ? (float)exact[f](x) : (double)exact[f](x);
            bool close = isnan(wanted)   ? isnan(got)
                         : isinf(wanted) ? got == wanted
                                         : fabs(got - wanted) <= MAX_ULPS * epsilon * fmax(fabs(wanted), least);
            if (!close)
                cr_assert_fail("function %d of %a (%g) is %a, not %a", f, x, x, got, wanted);
        }
}

Test(vector_math, f32)
{
    check_functions(DTYPE_F32);
}

Test(vector_math, f64)
{
    check_functions(DTYPE_F64);
}

Test(vector_math, half_powers_agree_with_pow_at_its_special_cases)
{
    static const double bases[] = {0, -0.0, INFINITY, -INFINITY, NAN, -4, 4};
    const program *p = support_parse(&support_arena, "size i = 7; a[i] = x[i]^-0.5; b[i] = x[i]^1.5", DTYPE_F64);
    void **inputs = (void *[]){ARENA_COPY(&support_arena, bases, 7)};
    support_assert_outputs(p, run_compiled(p, inputs), support_evaluate(&support_arena, p, inputs), "half powers");
}

Test(vector_math, a_long_series_of_functions_calls_them)
{
    text source = {.arena = &support_arena};
    text_add(&source, "size i = 100; y[i] = x[i]");
    for (int n = 1; n <= 20; n++)
        text_add(&source, " + sin(%d * x[i]) * exp(x[i] / %d)", n, n);
    const program *p = support_parse(&support_arena, text_string(&source), DTYPE_F64);
    machine m = support_machine(NULL);
    cr_assert(strstr(emit_program(&support_arena, p, &m, NULL, "series", NULL), "_sin_apart("));
    support_check_executor(p, &m, &(plan_options){.compile = COMPILE_ALWAYS}, "a long series");
}
