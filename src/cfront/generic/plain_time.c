/* A C compiler runs the innermost loop in vectors if all its arrays are contiguous along it, unless it is a reduction,
 * whose order must be kept, or calls a function. */
#include "cfront/generic/plain_time.h"

#include "base/integer.h"
#include "loopnest/counting/region.h"

#include <assert.h>
#include <math.h>

/* Cycles with gcc -O3 on a core with AVX-512, which is where plain loops are fastest. */
static const double VECTOR_ACCESS = 0.05, SCALAR_POINT = 0.8, FUNCTION_POINT = 10, LOOP_START = 1.5;

static const double MIN_GAINING_SHARE = 0.25;

enum { MANY_PASSES = 8, MANY_NESTS = 5, MANY_SWEEPS = 4, MAX_SWEEPS_IN_TIME = 16, CACHED_POINTS = 1 << 16 };

/* Whether every reference stays in its row along the loop, and moves by at most so many elements. */
static bool stays_in_rows(const nest *n, int l, int step)
{
    for (const reference *r = n->references; r < n->references + n->reference_count; r++)
        for (int axis = 0; axis < r->value->array->rank; axis++)
            if (abs64(r->subscripts[axis].coefficient[l]) > (axis == r->value->array->rank - 1 ? step : 0))
                return false;
    return true;
}

static double cycles_for_a_point(const nest *n, int innermost)
{
    if (c_calls_function(n->body))
        return FUNCTION_POINT;
    const bool has_vectors =
        (reference_loops(&n->references[0]) & LOOP_BIT(innermost)) && stays_in_rows(n, innermost, 1);
    return has_vectors ? VECTOR_ACCESS * (n->reference_count + n->accumulates) : SCALAR_POINT;
}

/* A compiler computes both sides of a choice only if neither can raise an exception, and a root may set errno. */
static bool is_cheap(const expr *e, bool may_divide)
{
    if ((e->kind == EXPR_DIVIDE && !may_divide) || e->kind == EXPR_SQRT || c_calls_function(e) ||
        (e->kind == EXPR_WHEN && expr_operand_count(e->operand[1]->kind)))
        return false;
    for (int k = 0; k < expr_operand_count(e->kind); k++)
        if (!is_cheap(e->operand[k], may_divide))
            return false;
    return true;
}

double c_streamed(const c_step *step)
{
    const nest *n = step->nest;
    double inside = 0;
    for (int k = 0; k < step->count; k++)
        inside += c_streamed(&step->steps[k]);
    if (!n)
        return inside;

    double accesses = n->reference_count + n->accumulates;
    loop_set moving = 0;
    for (int l = 0; l < n->loop_count; l++)
        if (!(step->fixed & LOOP_BIT(l)) && n->loops[l].extent > 1) {
            accesses *= (double)n->loops[l].extent;
            moving |= LOOP_BIT(l);
        }
    const bool streams = !moving || (!(moving & ~reference_loops(&n->references[0])) && is_cheap(n->body, false) &&
                                     stays_in_rows(n, 31 - __builtin_clz(moving), C_STREAM_STEP));
    return streams ? accesses : INFINITY;
}

static bool has_block(const c_step *step)
{
    bool has = step->block.name && step->block.extent >= MANY_PASSES;
    for (int k = 0; k < step->count; k++)
        has = has || has_block(&step->steps[k]);
    return has;
}

double c_fewest_streamed(const c_step *root)
{
    return has_block(root) ? C_STREAMED_IN_A_PASS : C_STREAMED_ONCE;
}

static int operations_of(const expr *e)
{
    int count = expr_operand_count(e->kind) > 0;
    for (int k = 0; k < expr_operand_count(e->kind); k++)
        count += operations_of(e->operand[k]);
    return count;
}

static void add_sweeps(const c_step *step, bool is_repeated, c_sweeps *sum)
{
    const nest *n = step->nest;
    for (int k = 0; k < step->count; k++)
        add_sweeps(&step->steps[k], is_repeated || (step->block.name && step->block.extent >= MANY_PASSES), sum);
    if (!n)
        return;

    double terms = 1;
    bool has_rows = false, reuses = false;
    int64_t innermost = 1;
    for (int l = 0; l < n->loop_count; l++) {
        const bool moves = !(step->fixed & LOOP_BIT(l)) && n->loops[l].extent > 1;
        terms *= moves && !(reference_loops(&n->references[0]) & LOOP_BIT(l)) ? (double)n->loops[l].extent : 1;
        innermost = moves ? n->loops[l].extent : innermost;
        has_rows |= moves && stays_in_rows(n, l, 1);
        for (int r = 1; moves && r < n->reference_count; r++)
            reuses |= reference_loops(&n->references[r]) && !(reference_loops(&n->references[r]) & LOOP_BIT(l));
    }
    const bool gains = (terms >= MANY_PASSES && (has_rows || reuses)) || c_calls_function(n->body) ||
                       (has_rows && !is_cheap(n->body, true));
    const double points = (double)nest_box_points(n);
    sum->nests++;
    sum->has_long_rows |= gains || has_rows || innermost >= MANY_PASSES;
    sum->computes |= terms > 1 || !is_cheap(n->body, false) || operations_of(n->body) + n->accumulates > 1;
    sum->has_strides |= isinf(c_streamed(step));
    sum->points += points;
    sum->most_points = fmax(sum->most_points, points);
    sum->gaining_points += gains ? points : 0;
    sum->repeated_points += !gains && has_rows && is_repeated ? points : 0;
}

void c_add_sweeps(const c_step *step, c_sweeps *sum)
{
    add_sweeps(step, false, sum);
}

bool c_are_too_many(c_sweeps sum)
{
    if (sum.has_strides && sum.most_points < CACHED_POINTS &&
        (!sum.has_long_rows || (!sum.computes && sum.points >= 2 * sum.most_points)))
        return true;
    if (sum.points <= MAX_SWEEPS_IN_TIME * sum.most_points) /* tiles over time keep those in a cache */
        sum.gaining_points += sum.repeated_points;
    return sum.nests >= MANY_NESTS && sum.points >= MANY_SWEEPS * sum.most_points &&
           sum.gaining_points < MIN_GAINING_SHARE * sum.points;
}

const char *c_points_text(arena *a, const c_generic_statement *st, loop_set loops)
{
    const char *product = "1.0";
    for (int l = 0; l < st->model->loop_count; l++)
        if ((loops & LOOP_BIT(l)) && st->model->loops[l].extent > 1)
            product = arena_format(a, "%s * (double)%s", product, st->extents[l]);
    return product;
}

const char *c_plain_cycles(arena *a, const c_generic_statement *st)
{
    const nest *n = st->model;
    int innermost = n->loop_count - 1;
    while (innermost > 0 && n->loops[innermost].extent == 1)
        innermost--;
    assert(innermost >= 0 && innermost < NEST_MAX_LOOPS);

    const double share = n->constraint_count ? 0.5 : 1; /* of the box, in a triangle */
    return arena_format(a, "%s * (%g * (double)%s + %g)", c_points_text(a, st, ~LOOP_BIT(innermost)),
                        share * cycles_for_a_point(n, innermost), st->extents[innermost], share * LOOP_START);
}
