#include "exec/built_in/strips.h"

#include "base/integer.h"
#include "loopnest/arithmetic.h"

#include <math.h>

enum { ROWS_BYTES = 16 << 10, SHORTEST_STRIP = 64, LONGEST_STRIP = 1024, LINE_BYTES = 64 };

/* Cycles on a Zen 3: to start an operation on a strip, and for one of its vectors beside the arithmetic. */
static const double START_CYCLES = 12, VECTOR_CYCLES = 1;

typedef struct {
    arena *arena;
    strip_plan *plan;
    affine forms[STRIP_MAX_STREAMS];
} strip_planner;

static int add_operation(const strip_planner *p, expr_kind kind, int x, int y)
{
    *ARENA_PUSH(p->arena, p->plan->operations, p->plan->operation_count) = (strip_operation){kind, .x = x, .y = y};
    return p->plan->operation_count - 1;
}

static int add_number(const strip_planner *p, double number)
{
    const int made = add_operation(p, EXPR_NUMBER, 0, 0);
    p->plan->operations[made].number = number;
    return made;
}

/* See arithmetic_unrolls_power. */
static int add_power(const strip_planner *p, int base, double exponent)
{
    if (exponent < 0) {
        const int one = add_number(p, 1);
        return add_operation(p, EXPR_DIVIDE, one, add_power(p, base, -exponent));
    }
    if (exponent == 0.5)
        return add_operation(p, EXPR_SQRT, base, base);
    if (exponent == 1)
        return add_operation(p, EXPR_F64, base, base);

    const double part = arithmetic_power_part(exponent);
    const int first = part == 1 ? base : add_power(p, base, part);
    return add_operation(p, EXPR_MULTIPLY, first, 2 * part == exponent ? first : add_power(p, base, exponent - part));
}

/* when(x != -inf, x) + when(x == -inf, inf), which turns -0 and -inf into 0 and inf. */
static int add_base_of_root(const strip_planner *p, int x)
{
    const int lowest = add_number(p, -INFINITY), highest = add_number(p, INFINITY);
    const int usual = add_operation(p, EXPR_WHEN, add_operation(p, EXPR_NOT_EQUAL, x, lowest), x);
    const int turned = add_operation(p, EXPR_WHEN, add_operation(p, EXPR_EQUAL, x, lowest), highest);
    return add_operation(p, EXPR_ADD, usual, turned);
}

static int add_stream(strip_planner *p, int reference, dtype type, affine form)
{
    p->forms[p->plan->stream_count] = form;
    *ARENA_PUSH(p->arena, p->plan->streams, p->plan->stream_count) = (strip_stream){reference, type, form.constant};
    return p->plan->stream_count - 1;
}

static int add_array(strip_planner *p, const nest *n, int r)
{
    return add_stream(p, r, n->references[r].value->array->type, reference_offset(&n->references[r]));
}

static int translate(strip_planner *p, const nest *n, const tape *body, const operation *op, const int *made)
{
    if (op->kind == EXPR_NUMBER)
        return add_number(p, op->number);
    if (op->kind == EXPR_READ)
        return add_operation(p, op->kind, add_array(p, n, op->reference), 0);
    if (op->kind == EXPR_INDEX)
        return add_operation(p, op->kind, add_stream(p, STRIP_INDEX, DTYPE_I64, *op->index), 0);

    const int x = made[op->operand[0]];
    if (!arithmetic_unrolls_power(body, op))
        return add_operation(p, op->kind, x, expr_operand_count(op->kind) == 2 ? made[op->operand[1]] : x);
    const double exponent = body->operations[op->operand[1]].number;
    return add_power(p, exponent == floor(exponent) ? x : add_base_of_root(p, x), exponent);
}

static bool continues(const strip_plan *plan, const strip_loop *outer, const strip_loop *inner)
{
    for (int s = 0; s < plan->stream_count; s++) {
        int64_t span;
        if (!checked_mul(inner->strides[s], inner->extent, &span) || span != outer->strides[s])
            return false;
    }
    return true;
}

/* Those that follow each other in every stream become one. Gives their number. */
static int merge_loops(const strip_planner *p, const nest *n, strip_loop *loops)
{
    int count = 0;
    for (int l = 0; l < n->loop_count; l++) {
        if (n->loops[l].extent == 1)
            continue;
        strip_loop own = {n->loops[l].extent, ARENA_NEW(p->arena, int64_t, p->plan->stream_count)};
        for (int s = 0; s < p->plan->stream_count; s++)
            own.strides[s] = p->forms[s].coefficient[l];

        for (int k = 0; k < count; k++) {
            const bool is_outer = continues(p->plan, &own, &loops[k]);
            if (!is_outer && !continues(p->plan, &loops[k], &own))
                continue;
            own = (strip_loop){own.extent * loops[k].extent, is_outer ? loops[k].strides : own.strides};
            loops[k] = loops[--count];
            k = -1; /* the longer loop may now join one that was passed */
        }
        loops[count++] = own;
    }
    return count;
}

/* For a point, if strips lie along this loop. Elements that are apart, or of another type, move one at a time. */
static double cycles_along(const strip_plan *plan, const strip_loop *l, int lanes)
{
    double cycles = START_CYCLES * (plan->operation_count + 2) / (double)min64(l->extent, plan->length);
    for (int s = 0; s < plan->stream_count; s++) {
        const int64_t stride = abs64(l->strides[s]), bytes = dtype_bytes(plan->streams[s].type);
        if (stride && (l->strides[s] != 1 || plan->streams[s].type != plan->type))
            cycles += 1 + 2 * (double)min64(stride, LINE_BYTES / bytes) * (double)bytes / LINE_BYTES;
        else if (stride)
            cycles += VECTOR_CYCLES / lanes;
    }
    return cycles;
}

/* Kept loops go outside reduced ones, and then long strides outside short ones. */
static double outwardness(const strip_plan *plan, const strip_loop *l)
{
    double sum = l->strides[0] ? 64 * STRIP_MAX_STREAMS : 0;
    for (int s = 0; s < plan->stream_count; s++)
        sum += 64 - __builtin_clzll((uint64_t)abs64(l->strides[s]) | 1);
    return sum;
}

static void order_loops(const strip_planner *p, const nest *n, int lanes)
{
    strip_plan *plan = p->plan;
    strip_loop *loops = plan->loops = ARENA_NEW(p->arena, strip_loop, n->loop_count + 1);
    int count = merge_loops(p, n, loops), inner = 0;
    if (!count)
        loops[count++] = (strip_loop){1, ARENA_NEW(p->arena, int64_t, plan->stream_count)};
    for (int l = 1; l < count; l++)
        inner = cycles_along(plan, &loops[l], lanes) < cycles_along(plan, &loops[inner], lanes) ? l : inner;
    plan->inner = loops[inner];
    loops[inner] = loops[--count];

    plan->units = plan->inner.strides[0] ? ceil_div(plan->inner.extent, plan->length) : 1;
    for (int l = 0; l < count; l++) {
        const strip_loop own = loops[l];
        int at = l;
        for (; at && outwardness(plan, &loops[at - 1]) < outwardness(plan, &own); at--)
            loops[at] = loops[at - 1];
        loops[at] = own;
        *(own.strides[0] ? &plan->kept_count : &plan->reduced_count) += 1;
        plan->units *= own.strides[0] ? own.extent : 1;
    }
}

/* Gives the cycles of the others for one vector. */
static double mark_uniform(const strip_plan *plan)
{
    double cycles = 0;
    for (strip_operation *op = plan->operations; op < plan->operations + plan->operation_count; op++) {
        if (expr_operand_count(op->kind)) {
            op->is_uniform = plan->operations[op->x].is_uniform && plan->operations[op->y].is_uniform;
            cycles += op->is_uniform ? 0 : VECTOR_CYCLES + expr_info(op->kind)->cost / 2;
        } else {
            op->is_uniform = op->kind == EXPR_NUMBER || !plan->inner.strides[op->x];
        }
    }
    return cycles;
}

const strip_plan *strip_plan_make(arena *a, const nest *n, const vector_unit *unit)
{
    strip_planner p = {.arena = a, .plan = ARENA_NEW(a, strip_plan, 1)};
    strip_plan *plan = p.plan;
    *plan = (strip_plan){nest_compute_type(n), n->reduce, n->accumulates, .points = (double)nest_box_points(n)};
    add_array(&p, n, 0);

    const tape body = tape_of_nest(a, n);
    int *made = ARENA_NEW(a, int, body.count);
    for (int o = 0; o < body.count; o++) {
        if (plan->stream_count == STRIP_MAX_STREAMS || (body.operations[o].is_narrow && plan->type != DTYPE_F32))
            return NULL;
        made[o] = translate(&p, n, &body, &body.operations[o], made);
        if (plan->operation_count > STRIP_MAX_OPERATIONS)
            return NULL;
    }

    const int bytes = dtype_bytes(plan->type), lanes = unit->bytes / bytes;
    const int64_t room = ROWS_BYTES / bytes / max64(plan->operation_count, 1);
    plan->length = min64(round_up(max64(room, SHORTEST_STRIP), SHORTEST_STRIP), LONGEST_STRIP);
    order_loops(&p, n, lanes);
    const double reducing = plan->reduced_count || !plan->inner.strides[0] ? 3 * VECTOR_CYCLES : 0;
    plan->cycles = plan->points * (cycles_along(plan, &plan->inner, lanes) + (mark_uniform(plan) + reducing) / lanes);
    return plan;
}
