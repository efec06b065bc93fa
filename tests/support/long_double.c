#include "support/long_double.h"

#include "exec/buffer.h"
#include "loopnest/draft.h"

#include <criterion/criterion.h>
#include <math.h>

typedef struct {
    arena *arena;
    long double **data; /* by value */
    const nest *nest;
    int64_t at[NEST_MAX_LOOPS];
} evaluator;

static int64_t value_of(const evaluator *e, const affine *f)
{
    int64_t sum = f->constant;
    for (int l = 0; l < e->nest->loop_count; l++)
        sum += f->coefficient[l] * e->at[l];
    return sum;
}

/* NULL outside the array. */
static long double *element_of(const evaluator *e, const reference *r)
{
    const array *of = r->value->array;
    int64_t offset = 0;
    for (int axis = 0; axis < of->rank; axis++) {
        const int64_t subscript = value_of(e, &r->subscripts[axis]);
        if (subscript < 0 || subscript >= of->shape[axis])
            return NULL;
        offset = offset * of->shape[axis] + subscript;
    }
    return &e->data[r->value->id][offset];
}

static long double apply(expr_kind kind, long double x, long double y)
{
    /* clang-format off */
    switch (kind) {
    case EXPR_NEGATE: return -x;
    case EXPR_ABS: return fabsl(x);
    case EXPR_SQRT: return sqrtl(x);
    case EXPR_EXP: return expl(x);
    case EXPR_LOG: return logl(x);
    case EXPR_TANH: return tanhl(x);
    case EXPR_SIN: return sinl(x);
    case EXPR_COS: return cosl(x);
    case EXPR_EXPM1: return expm1l(x);
    case EXPR_LOG1P: return log1pl(x);
    case EXPR_ERF: return erfl(x);
    case EXPR_SINH: return sinhl(x);
    case EXPR_COSH: return coshl(x);
    case EXPR_TAN: return tanl(x);
    case EXPR_ATAN: return atanl(x);
    case EXPR_FLOOR: return floorl(x);
    case EXPR_ROUND: return rintl(x);
    case EXPR_SIGMOID: return 1 / (1 + expl(-x));
    case EXPR_SOFTPLUS: return fmaxl(x, 0) + log1pl(expl(-fabsl(x)));
    case EXPR_ATAN2: return atan2l(x, y);
    case EXPR_F32: return (float)x;
    case EXPR_ADD: return x + y;
    case EXPR_SUBTRACT: return x - y;
    case EXPR_MULTIPLY: return x * y;
    case EXPR_DIVIDE: return x / y;
    case EXPR_POWER: return y == 2 ? x * x : powl(x, y);
    case EXPR_MAX: return x > y || isnan(x) ? x : y;
    case EXPR_MIN: return x < y || isnan(x) ? x : y;
    case EXPR_WHEN: return x != 0 ? y : 0;
    case EXPR_LESS: return x < y;
    case EXPR_LESS_EQUAL: return x <= y;
    case EXPR_EQUAL: return x == y;
    case EXPR_NOT_EQUAL: return x != y;
    case EXPR_GREATER_EQUAL: return x >= y;
    case EXPR_GREATER: return x > y;
    default: return x;
    }
    /* clang-format on */
}

static long double evaluate(const evaluator *e, const expr *part)
{
    if (part->kind == EXPR_NUMBER)
        return part->number;
    if (part->kind == EXPR_INDEX)
        return (long double)value_of(e, part->index);
    if (part->kind == EXPR_READ) {
        const reference *read = &e->nest->references[part->reference];
        const long double *element = element_of(e, read);
        return element ? *element : read->value->array->pad;
    }

    const long double first = evaluate(e, part->operand[0]);
    return apply(part->kind, first, expr_operand_count(part->kind) == 2 ? evaluate(e, part->operand[1]) : 0);
}

/* Goes to the next point of these loops; false after the last. */
static bool advance(int64_t *at, const loop *loops, loop_set set)
{
    for (int l = NEST_MAX_LOOPS - 1; l >= 0; l--) {
        if (!(set & LOOP_BIT(l)))
            continue;
        if (++at[l] < loops[l].extent)
            return true;
        at[l] = 0;
    }
    return false;
}

static long double *new_value(evaluator *e, const value *v)
{
    return e->data[v->id] = ARENA_NEW(e->arena, long double, array_elements(v->array));
}

static void run_nest(evaluator *e, const nest *n)
{
    cr_assert(!n->base || n->accumulates, "a nest that replaces a part of an array");
    long double *result = new_value(e, n->references[0].value);
    for (int64_t k = 0; k < array_elements(n->references[0].value->array); k++)
        result[k] = n->base ? e->data[n->base->id][k] : reduction_identity(n->reduce);

    e->nest = n;
    do {
        long double *element = element_of(e, &n->references[0]);
        for (int c = 0; c < n->constraint_count; c++)
            element = value_of(e, &n->constraints[c]) < 0 ? NULL : element;
        if (element)
            *element = apply(reduction_operation(n->reduce), *element, evaluate(e, n->body));
    } while (advance(e->at, n->loops, all_loops(n)));
}

static long double *operand_element(const evaluator *e, const call_operand *operand)
{
    int64_t offset = 0;
    for (int axis = 0; axis < operand->value->array->rank; axis++)
        offset = offset * operand->value->array->shape[axis] + e->at[operand->loops[axis]];
    return &e->data[operand->value->id][offset];
}

static int points_of(const call *c, loop_set loops)
{
    int points = 1;
    for (int l = 0; l < c->loop_count; l++)
        points *= loops & LOOP_BIT(l) ? (int)c->loops[l].extent : 1;
    return points;
}

/* Gauss-Jordan with partial pivoting, on rows that hold the matrix and then the right sides. */
static void eliminate(long double **rows, int order, int width)
{
    for (int k = 0; k < order; k++) {
        for (int r = k + 1; r < order; r++)
            if (fabsl(rows[r][k]) > fabsl(rows[k][k])) {
                long double *larger = rows[r];
                rows[r] = rows[k];
                rows[k] = larger;
            }

        for (int column = width - 1; column >= k; column--)
            rows[k][column] /= rows[k][k];
        for (int r = 0; r < order; r++)
            for (int column = width - 1; r != k && column >= k; column--)
                rows[r][column] -= rows[r][k] * rows[k][column];
    }
}

/* One system of the batch. An inverse solves for the identity, whose columns its row loops number. */
static void solve_one(evaluator *e, const call *c)
{
    const loop_set sides = c->kind == CALL_INVERSE ? c->rows : c->extra;
    const int order = points_of(c, c->rows), width = order + points_of(c, sides);
    long double **rows = ARENA_NEW(e->arena, long double *, order);
    for (int r = 0; r < order; r++, advance(e->at, c->loops, c->rows)) {
        rows[r] = ARENA_NEW(e->arena, long double, width);
        for (int k = 0; k < order; k++, advance(e->at, c->loops, c->columns))
            rows[r][k] = *operand_element(e, &c->arguments[0]);
        for (int k = order; c->kind == CALL_SOLVE && k < width; k++, advance(e->at, c->loops, sides))
            rows[r][k] = *operand_element(e, &c->arguments[1]);
        if (c->kind == CALL_INVERSE)
            rows[r][order + r] = 1;
    }

    eliminate(rows, order, width);
    for (int r = 0; r < order; r++, advance(e->at, c->loops, c->columns))
        for (int k = order; k < width; k++, advance(e->at, c->loops, sides))
            *operand_element(e, &c->results[0]) = rows[r][k];
}

static void run_call(evaluator *e, const call *c)
{
    cr_assert(c->kind == CALL_SOLVE || c->kind == CALL_INVERSE);
    new_value(e, c->results[0].value);
    do
        solve_one(e, c);
    while (advance(e->at, c->loops, c->batch));
}

long double **support_evaluate_long(arena *a, const program *p, void *const *inputs)
{
    evaluator e = {.arena = a, .data = ARENA_NEW(a, long double *, p->value_count)};
    for (int i = 0; i < p->input_count; i++) {
        const value *v = p->inputs[i].value;
        long double *data = new_value(&e, v);
        for (int64_t k = 0; k < array_elements(v->array); k++)
            data[k] = buffer_get(v->array->type, inputs[i], k);
    }

    for (const statement *s = p->body.statements; s < p->body.statements + p->body.count; s++) {
        cr_assert(s->kind == STATEMENT_NEST || s->kind == STATEMENT_CALL);
        if (s->kind == STATEMENT_NEST)
            run_nest(&e, s->nest);
        else
            run_call(&e, s->call);
    }

    long double **outputs = ARENA_NEW(a, long double *, p->output_count);
    for (int o = 0; o < p->output_count; o++)
        outputs[o] = e.data[p->outputs[o]->id];
    return outputs;
}
