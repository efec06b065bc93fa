#include "loopnest/nest.h"

#include "base/integer.h"
#include "loopnest/operations.h"

#include <float.h>
#include <math.h>
#include <string.h>

int64_t array_elements(const array *a)
{
    int64_t elements = 1;
    for (int axis = 0; axis < a->rank; axis++)
        elements = saturating_mul(elements, a->shape[axis]);
    return elements;
}

dtype array_given_type(const array *a)
{
    return a->has_pairs ? dtype_complex(a->type) : a->type;
}

double reduction_identity(reduction reduce)
{
    return reduce == REDUCE_SUM ? 0 : reduce == REDUCE_PRODUCT ? 1 : reduce == REDUCE_MAX ? -HUGE_VAL : HUGE_VAL;
}

expr_kind reduction_operation(reduction reduce)
{
    static const expr_kind operations[] = {
        [REDUCE_SUM] = EXPR_ADD, [REDUCE_MAX] = EXPR_MAX, [REDUCE_MIN] = EXPR_MIN, [REDUCE_PRODUCT] = EXPR_MULTIPLY};
    return operations[reduce];
}

affine affine_of_loop(int l)
{
    affine f = {0};
    f.coefficient[l] = 1;
    return f;
}

loop_set affine_loops(const affine *f)
{
    loop_set loops = 0;
    for (int l = 0; l < NEST_MAX_LOOPS; l++)
        if (f->coefficient[l])
            loops |= LOOP_BIT(l);
    return loops;
}

bool affine_equal(const affine *f, const affine *g)
{
    return memcmp(f, g, sizeof *f) == 0;
}

int affine_lone_loop(const affine *f)
{
    const loop_set loops = affine_loops(f);
    const affine lone = affine_of_loop(loops ? __builtin_ctz(loops) : 0);
    return affine_equal(f, &lone) ? __builtin_ctz(loops) : -1;
}

void affine_add_multiple(affine *sum, int64_t factor, const affine *f)
{
    for (int l = 0; l < NEST_MAX_LOOPS; l++)
        sum->coefficient[l] += factor * f->coefficient[l];
    sum->constant += factor * f->constant;
}

interval affine_range(const affine *f, const nest *n)
{
    interval range = {f->constant, f->constant};
    for (int l = 0; l < n->loop_count; l++) {
        int64_t reach = f->coefficient[l] * (n->loops[l].extent - 1);
        range.low += min64(reach, 0);
        range.high += max64(reach, 0);
    }
    return range;
}

loop_set reference_loops(const reference *r)
{
    loop_set loops = 0;
    for (int axis = 0; axis < r->value->array->rank; axis++)
        loops |= affine_loops(&r->subscripts[axis]);
    return loops;
}

bool reference_equal(const reference *r, const reference *s)
{
    if (r->value != s->value)
        return false;
    for (int axis = 0; axis < r->value->array->rank; axis++)
        if (!affine_equal(&r->subscripts[axis], &s->subscripts[axis]))
            return false;
    return true;
}

affine reference_offset(const reference *r)
{
    const array *a = r->value->array;
    affine offset = {0};
    int64_t stride = 1;
    for (int axis = a->rank - 1; axis >= 0; axis--) {
        affine_add_multiple(&offset, a->strides ? a->strides[axis] : stride, &r->subscripts[axis]);
        stride *= a->shape[axis];
    }
    return offset;
}

static const expr *stored(arena *a, expr node)
{
    return ARENA_COPY(a, &node, 1);
}

const expr *expr_number(arena *a, double number)
{
    return stored(a, (expr){.kind = EXPR_NUMBER, .number = number});
}

const expr *expr_read(arena *a, int reference)
{
    return stored(a, (expr){.kind = EXPR_READ, .reference = reference});
}

const expr *expr_index(arena *a, const affine *index)
{
    return stored(a, (expr){.kind = EXPR_INDEX, .index = ARENA_COPY(a, index, 1)});
}

const expr *expr_unary(arena *a, expr_kind kind, const expr *operand)
{
    return stored(a, (expr){.kind = kind, .operand = {operand}});
}

const expr *expr_binary(arena *a, expr_kind kind, const expr *left, const expr *right)
{
    return stored(a, (expr){.kind = kind, .operand = {left, right}});
}

int64_t nest_box_points(const nest *n)
{
    int64_t points = 1;
    for (int l = 0; l < n->loop_count; l++)
        points = saturating_mul(points, n->loops[l].extent);
    return points;
}

/* Whether f32 holds each value of the index, and each difference of two. */
static bool fits_f32(const affine *index, const nest *n)
{
    const int64_t most = INT64_C(1) << FLT_MANT_DIG;
    const interval range = affine_range(index, n);
    return range.low >= -most && range.high <= most && range.high - range.low <= most;
}

/* Whether rounding it to f32 would lose more than its last digits, as for a guard of 1e-300. */
static bool is_outside_f32(double number)
{
    const double size = fabs(number);
    return isfinite(size) && (isinf((float)size) || (size < FLT_MIN && (float)size != size));
}

enum { SEEN_SLOTS = 127 };

/* Nodes are shared, so without `seen` the paths could be exponentially many. */
static bool asks_for_f64(const nest *n, const expr *e, const expr **seen)
{
    for (; e && expr_operand_count(e->kind); e = e->operand[0]) {
        const expr **slot = &seen[(uintptr_t)e % SEEN_SLOTS];
        if (*slot == e)
            return false;
        if (e->kind == EXPR_F64 || (expr_operand_count(e->kind) == 2 && asks_for_f64(n, e->operand[1], seen)))
            return true;
        *slot = e;
    }
    if (e && e->kind == EXPR_NUMBER)
        return is_outside_f32(e->number);
    return e && e->kind == EXPR_INDEX && !fits_f32(e->index, n);
}

static bool keeps_integers(const expr *e, const expr **seen)
{
    for (; expr_operand_count(e->kind); e = e->operand[0]) {
        const expr **slot = &seen[(uintptr_t)e % SEEN_SLOTS], *whole = e;
        if (*slot == e)
            return true;
        const bool is_quotient = e->kind == EXPR_FLOOR && e->operand[0]->kind == EXPR_DIVIDE;
        e = is_quotient ? e->operand[0] : e;
        const expr *second = e->operand[1];
        if (e->kind == EXPR_POWER ? second->kind != EXPR_NUMBER || !operation_is_integer_power(second->number)
                                  : !is_quotient && !expr_has(e->kind, OP_EXACT | OP_INTEGRAL))
            return false;
        if (expr_operand_count(e->kind) == 2 && !keeps_integers(second, seen))
            return false;
        *slot = whole;
    }
    return e->kind != EXPR_NUMBER || isinf(e->number) || (e->number == floor(e->number) && fabs(e->number) < 0x1p63);
}

bool expr_keeps_integers(const expr *e)
{
    return keeps_integers(e, (const expr *[SEEN_SLOTS]){0});
}

dtype nest_compute_type(const nest *n)
{
    bool has_reals = false;
    for (int r = 0; r < n->reference_count; r++) {
        const dtype type = n->references[r].value->array->type;
        if (dtype_real(type) == DTYPE_F64)
            return DTYPE_F64;
        has_reals |= !dtype_is_integer(type);
    }
    if (!has_reals)
        return !n->body || expr_keeps_integers(n->body) ? DTYPE_I64 : DTYPE_F64;
    return asks_for_f64(n, n->body, (const expr *[SEEN_SLOTS]){0}) ? DTYPE_F64 : DTYPE_F32;
}

nest *nest_copy(arena *a, const nest *n)
{
    nest *copy = ARENA_COPY(a, n, 1);
    copy->constraints = ARENA_COPY(a, n->constraints, n->constraint_count);
    copy->exclusions = ARENA_COPY(a, n->exclusions, n->exclusion_count);
    copy->references = ARENA_COPY(a, n->references, n->reference_count);
    for (int r = 0; r < n->reference_count; r++) {
        reference *ref = &copy->references[r];
        ref->subscripts = ARENA_COPY(a, ref->subscripts, ref->value->array->rank);
    }
    return copy;
}
