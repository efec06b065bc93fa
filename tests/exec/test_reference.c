#include "exec/reference/plain_order.h"
#include "exec/reference/reference.h"
#include "support/evaluate.h"
#include "support/random_program.h"
#include "support/scratch.h"

#include <criterion/criterion.h>
#include <math.h>
#include <string.h>

TestSuite(reference, .fini = support_scratch_leave, .timeout = 600);

static arena *const a = &support_arena;

/* The definition of a nest, one point at a time. */
typedef struct {
    const nest *nest;
    void *const *arrays;
    int64_t at[NEST_MAX_LOOPS];
} point;

static int64_t affine_at(const affine *f, const point *p)
{
    int64_t sum = f->constant;
    for (int l = 0; l < p->nest->loop_count; l++)
        sum += f->coefficient[l] * p->at[l];
    return sum;
}

/* -1 outside the array. */
static int64_t element_at(const reference *r, const point *p)
{
    int64_t offset = 0;
    for (int axis = 0; axis < r->value->array->rank; axis++) {
        int64_t subscript = affine_at(&r->subscripts[axis], p), length = r->value->array->shape[axis];
        if (subscript < 0 || subscript >= length)
            return -1;
        offset = offset * length + subscript;
    }
    return offset;
}

static double expr_at(const expr *e, const point *p)
{
    static double (*const unary[])(double) = {fabs, sqrt, exp, log, tanh, sin, cos};
    if (e->kind == EXPR_READ) {
        const reference *r = &p->nest->references[e->reference];
        int64_t at = element_at(r, p);
        return at < 0 ? r->value->array->pad : buffer_get(r->value->array->type, p->arrays[e->reference], at);
    }
    if (expr_operand_count(e->kind) == 0)
        return e->kind == EXPR_NUMBER ? e->number : (double)affine_at(e->index, p);
    double x = expr_at(e->operand[0], p);
    if (expr_operand_count(e->kind) == 1)
        return e->kind == EXPR_NEGATE ? -x : unary[e->kind - EXPR_ABS](x);
    double y = expr_at(e->operand[1], p);
    const double binary[] = {[EXPR_ADD] = x + y,
                             [EXPR_SUBTRACT] = x - y,
                             [EXPR_MULTIPLY] = x * y,
                             [EXPR_DIVIDE] = x / y,
                             [EXPR_POWER] = e->kind == EXPR_POWER ? pow(x, y) : 0,
                             [EXPR_MAX] = fmax(x, y),
                             [EXPR_MIN] = fmin(x, y),
                             [EXPR_WHEN] = x != 0 ? y : 0,
                             [EXPR_LESS] = (x < y),
                             [EXPR_LESS_EQUAL] = x <= y,
                             [EXPR_EQUAL] = x == y,
                             [EXPR_NOT_EQUAL] = x != y,
                             [EXPR_GREATER_EQUAL] = x >= y,
                             [EXPR_GREATER] = (x > y)};
    return binary[e->kind];
}

static bool in_domain(const point *p, loop_set among)
{
    for (const affine *c = p->nest->constraints; c != p->nest->constraints + p->nest->constraint_count; c++)
        if (!(affine_loops(c) & ~among) && affine_at(c, p) < 0)
            return false;
    return true;
}

static void move_to(point *p, int64_t number)
{
    for (int l = 0; l < p->nest->loop_count; number /= p->nest->loops[l++].extent)
        p->at[l] = number % p->nest->loops[l].extent;
}

/* Gives the result, and the most points that met in one of its elements. */
static void *by_definition(arena *scratch, const nest *n, void *const *arrays, const void *base, int64_t *most_terms)
{
    const array *of = n->references[0].value->array;
    double *totals = ARENA_NEW(scratch, double, array_elements(of));
    int64_t *terms = ARENA_NEW(scratch, int64_t, array_elements(of));
    for (int64_t at = 0; at < array_elements(of); at++)
        totals[at] = base ? buffer_get(of->type, base, at) : reduction_identity(n->reduce);
    point p = {n, arrays, {0}};
    for (int combines = n->accumulates; combines < 2; combines++)
        for (int64_t number = 0; number < nest_box_points(n); number++) {
            move_to(&p, number);
            int64_t at = element_at(&n->references[0], &p);
            if (at < 0 || !in_domain(&p, combines ? ~(loop_set)0 : reference_loops(&n->references[0])))
                continue;
            double term = expr_at(n->body, &p);
            totals[at] = !combines                     ? reduction_identity(n->reduce)
                         : n->reduce == REDUCE_SUM     ? totals[at] + term
                         : n->reduce == REDUCE_PRODUCT ? totals[at] * term
                         : n->reduce == REDUCE_MAX     ? fmax(totals[at], term)
                                                       : fmin(totals[at], term);
            terms[at] += combines;
            *most_terms = terms[at] > *most_terms ? terms[at] : *most_terms;
        }
    void *result = arena_alloc(scratch, (size_t)buffer_bytes(of), 1);
    for (int64_t at = 0; at < array_elements(of); at++)
        buffer_set(of->type, result, at, totals[at]);
    return result;
}

Test(reference, follows_the_definition)
{
    seed_range seeds = support_seeds(400);
    for (uint64_t seed = seeds.first; seed < seeds.end; seed++) {
        arena scratch = {0};
        random_case c = support_random_nest(&scratch, seed, 4000);
        const nest *n = c.program->body.statements[c.program->body.count - 1].nest;
        const array *of = n->references[0].value->array;
        void *arrays[NEST_MAX_REFERENCES] = {0};
        for (int r = 0; r < n->reference_count; r++)
            arrays[r] = support_random_array(&scratch, n->references[r].value->array, seed);
        const void *base = n->base ? support_random_array(&scratch, of, seed + 1) : NULL;
        int64_t most_terms = 0;
        const void *wanted = by_definition(&scratch, n, arrays, base, &most_terms);
        cr_assert(reference_run_nest(n, arrays, base, 1));
        cr_assert(support_first_difference(of, arrays[0], wanted, support_tolerance(c.program)) < 0, "%s",
                  c.description);
        cr_assert(most_terms <= plain_most_terms(n), "%s", c.description);
        arena_free(&scratch);
    }
}

Test(reference, threads_change_no_bit)
{
    for (uint64_t seed = 0; seed < 20; seed++) {
        random_case c = support_random_nest(a, seed, 1 << 20);
        void **inputs = support_random_inputs(a, c.program, seed), **alone = support_evaluate(a, c.program, inputs);
        void **together = support_blank_outputs(a, c.program);
        cr_assert(reference_run_program(c.program, (const void *const *)inputs, together, 3, NULL));
        cr_assert(memcmp(alone[0], together[0], (size_t)buffer_bytes(c.program->outputs[0]->array)) == 0, "%s",
                  c.description);
    }
}

Test(reference, a_long_f32_sum_does_not_stall)
{
    const program *p = support_parse(a, "size i = 5000; size j = 5000; s = x[i] * x[j]", DTYPE_F32);
    void **inputs = support_random_inputs(a, p, 0);
    buffer_fill(p->inputs[0].value->array, inputs[0], 1, 1);
    cr_assert(*(float *)support_evaluate(a, p, inputs)[0] == 25e6F);
}

Test(reference, extremes_pass_nan_on)
{
    const program *p = support_parse(a, "array X[3,2]; m[i] max= min(X[i,j], 5)", DTYPE_F64);
    double x[] = {1, NAN, NAN, 1, 7, -2};
    const double *m = support_evaluate(a, p, (void *[]){x, NULL})[0];
    cr_assert(isnan(m[0]) && isnan(m[1]) && m[2] == 5);
}
