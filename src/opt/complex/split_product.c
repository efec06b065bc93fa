/* Products of complex factors. Once they are split, no optimizer could tell that they associate, so their order is
 * chosen here. Each step then becomes one real contraction, with the flops of the complex one, in which the two parts
 * are the innermost loop of a row, a column or the sum (Van Zee, Implementing high-performance complex matrix
 * multiplication via the 1m method, 2020). */
#include "loopnest/support.h"
#include "opt/complex/pair.h"
#include "opt/order/network.h"

#include <math.h>

enum {
    MAX_FACTORS = NEST_MAX_REFERENCES,
    MAX_DIRECT_POINTS = 64,        /* for so few, another statement costs more than it saves */
    MIN_REUSE = 4,                 /* of an operand's elements, that repays an expanded copy */
    MIN_TERMS_TO_SCATTER = 32,     /* of a sum, that repay stores which are not in whole vectors */
    MIN_RUN = 4,                   /* of the complex elements that fill a vector */
    MAX_MULTIPLIED_OUT_FACTORS = 5 /* complex ones, which give 2^4 real products for each part */
};

typedef struct {
    pair value;
    loop_set loops;
    reference stored; /* if it is a complex array's element, or the conjugate of one; else without a value */
    bool is_conjugate;
} factor;

typedef struct {
    int count, complex_count;
    factor factors[MAX_FACTORS];
    const expr *coefficient; /* the product of the real factors without loops */
    expr_kind taken;         /* EXPR_REAL or EXPR_IMAG if only that part is wanted; else EXPR_NUMBER */
    bool is_too_long;
} product;

static void add_factor(splitter *s, product *p, factor f)
{
    f.loops = splitter_outline_of_pair(s, f.value).loops;
    p->is_too_long |= p->count == MAX_FACTORS;
    if (!f.loops && !f.value.is_complex)
        p->coefficient = pair_multiply(s->arena, pair_of_real(p->coefficient), f.value).re;
    else if (!p->is_too_long)
        p->factors[p->count++] = f;
    p->complex_count += f.value.is_complex;
}

/* With `may_take`, all the other factors are real, so one `real` or `imag` may move outside them. */
static void collect(splitter *s, product *p, const expr *e, bool is_conjugate, bool may_take)
{
    arena *a = s->arena;
    if (e->kind == EXPR_MULTIPLY) {
        collect(s, p, e->operand[0], is_conjugate, may_take);
        collect(s, p, e->operand[1], is_conjugate, may_take);
    } else if (e->kind == EXPR_NEGATE || e->kind == EXPR_CONJ) {
        if (e->kind == EXPR_NEGATE)
            p->coefficient = pair_negate(a, pair_of_real(p->coefficient)).re;
        collect(s, p, e->operand[0], is_conjugate != (e->kind == EXPR_CONJ), may_take);
    } else if ((e->kind == EXPR_REAL || e->kind == EXPR_IMAG) && may_take && p->taken == EXPR_NUMBER) {
        p->taken = e->kind;
        collect(s, p, e->operand[0], false, false);
    } else if (e->kind == EXPR_DIVIDE && e->operand[0]->kind == EXPR_MULTIPLY) {
        collect(s, p, e->operand[0], is_conjugate, may_take);
        collect(s, p, expr_binary(a, EXPR_DIVIDE, expr_number(a, 1), e->operand[1]), is_conjugate, false);
    } else {
        const pair z = split_expression(s, e);
        add_factor(s, p,
                   (factor){.value = is_conjugate ? pair_conjugate(a, z) : z,
                            .stored = e->kind == EXPR_READ && z.is_complex ? s->draft->references[e->reference]
                                                                           : (reference){0},
                            .is_conjugate = is_conjugate});
    }
}

static factor factor_in(splitter *s, const sink *from, loop_set loops)
{
    return (factor){splitter_read(s, from->left), loops, from->array->has_pairs ? from->left : (reference){0}, false};
}

static factor in_array(splitter *s, factor f)
{
    if (f.stored.value)
        return f;
    const loop_order axes = loop_order_of(f.loops);
    sink to = splitter_temporary(s, &axes, true, "factor");
    splitter_write(s, &to, f.value, f.loops);
    return s->failed ? f : factor_in(s, &to, f.loops);
}

/* One step of the order. */
typedef struct {
    factor large, small;
    loop_set loops, open;
    const expr *coefficient;
    sink *to;
} step;

static double points(const splitter *s, loop_set loops)
{
    return loops_extent(loops, s->draft);
}

/* The loops of the last axis before the parts that has any. */
static loop_set innermost(const splitter *s, const array *of, const affine *subscripts)
{
    for (int axis = of->rank - 1; axis >= 0; axis--)
        if (points(s, affine_loops(&subscripts[axis])) > 1)
            return affine_loops(&subscripts[axis]);
    return 0;
}

static const expr *part_of(splitter *s, const factor *f, int loop)
{
    const int rank = f->stored.value->array->rank;
    affine *subscripts = ARENA_COPY(s->arena, f->stored.subscripts, rank);
    subscripts[rank - 1] = affine_of_loop(loop);
    return draft_read(s->arena, s->draft, f->stored.value, subscripts);
}

static const expr *times(splitter *s, const expr *x, const expr *y)
{
    return pair_multiply(s->arena, pair_of_real(x), pair_of_real(y)).re;
}

/*   X[k,0,j,part] = B[k,j];  X[k,1,j,part] = i B[k,j];  C[i,j,part] = A[i,k,other] * X[k,other,j,part]
 * Vectors run along the result if its innermost loop is the expanded factor's, and else along the sum. */
static void by_expanding(splitter *s, const step *t, const factor *kept, const factor *expanded, bool along_result)
{
    arena *a = s->arena;
    const reference left = {&(value){.array = t->to->array}, t->to->left.subscripts};
    const loop_set shared = expanded->loops & kept->loops;
    loop_order axes = {0};
    loop_order_add(&axes, shared & t->open, &left);
    if (!along_result)
        loop_order_add(&axes, (expanded->loops & ~shared) | LOOP_BIT(s->part), &left);
    loop_order_add(&axes, shared | LOOP_BIT(s->other), &kept->stored);
    loop_order_add(&axes, expanded->loops | LOOP_BIT(s->part), &left);

    const pair turned = pair_times_i(a, expanded->value);
    const reference both =
        splitter_expanded(s, &axes, expanded->value, kept->is_conjugate ? pair_negate(a, turned) : turned, "expanded");
    if (s->failed)
        return;
    const expr *body = times(s, part_of(s, kept, s->other), draft_read(a, s->draft, both.value, both.subscripts));
    splitter_write_part(s, t->to, affine_of_loop(s->part), times(s, t->coefficient, body), t->loops);
    t->to->accumulates = true;
}

/*   T[i,other,j,part] = A[i,k,other] * B[k,j,part];  C[i,j] = T[i,0,j] + i T[i,1,j]
 * This copies neither factor, and suits a result that is smaller than the larger of them. */
static void by_combining(splitter *s, const step *t)
{
    arena *a = s->arena;
    loop_order axes = {0};
    loop_order_add(&axes, (t->open & ~t->large.loops) | LOOP_BIT(s->other), NULL);
    const int place = axes.count - 1;
    loop_order_add(&axes, t->open, &t->large.stored);
    sink products = splitter_temporary(s, &axes, true, "products");
    const expr *body = times(s, part_of(s, &t->small, s->other), part_of(s, &t->large, s->part));
    splitter_write_part(s, &products, affine_of_loop(s->part), times(s, t->coefficient, body), t->loops);
    if (s->failed)
        return;

    pair halves[2];
    for (int k = 0; k < 2; k++) {
        products.left.subscripts[place] = (affine){.constant = k};
        halves[k] = splitter_read(s, products.left);
        halves[k] = t->large.is_conjugate ? pair_conjugate(a, halves[k]) : halves[k];
    }
    const pair turned = pair_times_i(a, halves[1]);
    splitter_write(s, t->to, (t->small.is_conjugate ? pair_subtract : pair_add)(a, halves[0], turned), t->open);
}

/* A copy would lose its padding, or cost a pass over its entries. */
static bool must_stay(const splitter *s, const factor *f)
{
    const value *v = f->stored.value;
    return v && (v->array->padded || (s->is_sparse && s->may_be_sparse[v->id]));
}

/* False if the plain formula serves as well. */
static bool contract(splitter *s, step *t)
{
    if (must_stay(s, &t->large) || must_stay(s, &t->small)) {
        const factor *kept = must_stay(s, &t->large) ? &t->large : &t->small;
        const factor *other = kept == &t->large ? &t->small : &t->large;
        if (!kept->stored.value || must_stay(s, other) || other->loops == t->loops ||
            (s->is_sparse && !other->stored.value))
            return false;
        by_expanding(s, t, kept, other, true);
        return true;
    }

    const loop_set inner = innermost(s, t->to->array, t->to->left.subscripts);
    const double terms = points(s, t->loops & ~t->open);
    const bool is_smalls = inner & t->small.loops, is_larges = inner & t->large.loops;
    const bool has_conditions = t->to->draft && t->to->draft->constraint_count;
    const bool reuses = points(s, t->loops) >= MIN_REUSE * points(s, t->small.loops);
    if (!reuses && terms >= MIN_TERMS_TO_SCATTER && t->large.stored.value && t->small.stored.value && !has_conditions) {
        by_combining(s, t); /* an inner product, in one pass */
        return true;
    }
    if (!reuses || (is_smalls && is_larges) ||
        (!t->large.stored.value && points(s, t->loops) < MIN_REUSE * points(s, t->large.loops)))
        return false;
    if (terms == 1 && !is_smalls && points(s, t->loops) < MIN_REUSE * points(s, t->large.loops))
        return false;

    t->large = in_array(s, t->large);
    t->small = in_array(s, t->small);
    if (!t->large.stored.value || !t->small.stored.value) /* a nest was past a limit */
        return true;
    const bool sums_innermost = innermost(s, t->large.stored.value->array, t->large.stored.subscripts) & ~t->open;
    const bool is_short = terms < MIN_TERMS_TO_SCATTER;
    if (is_smalls || sums_innermost || is_short)
        by_expanding(s, t, &t->large, &t->small, is_smalls);
    else if (points(s, t->open) <= points(s, t->large.loops) && !has_conditions)
        by_combining(s, t);
    else
        by_expanding(s, t, &t->small, &t->large, true);
    return true;
}

static pair wanted_part(pair z, expr_kind taken)
{
    return taken == EXPR_NUMBER ? z : pair_of_real(taken == EXPR_REAL ? z.re : z.im);
}

static void write_step(splitter *s, step *t, expr_kind taken)
{
    if (t->large.value.is_complex && t->small.value.is_complex && taken == EXPR_NUMBER && contract(s, t))
        return;
    const pair z = wanted_part(pair_multiply(s->arena, t->large.value, t->small.value), taken);
    splitter_write(s, t->to, pair_multiply(s->arena, pair_of_real(t->coefficient), z), t->loops);
}

/* The small factor's own axes go last if they fill a vector, so that it is the one to be expanded. */
static loop_order axes_of_result(const splitter *s, const step *t)
{
    const loop_set own = t->open & ~t->large.loops;
    loop_order axes = {0};
    if (points(s, own) < MIN_RUN)
        loop_order_add(&axes, own, &t->small.stored);
    loop_order_add(&axes, t->open & t->large.loops, &t->large.stored);
    loop_order_add(&axes, own, &t->small.stored);
    return axes;
}

static loop_set set_of(const index_list *list)
{
    loop_set loops = 0;
    for (int k = 0; k < list->count; k++)
        loops |= LOOP_BIT(list->items[k]);
    return loops;
}

static network_path order_of(splitter *s, const product *p, loop_set kept)
{
    index_list *operands = ARENA_NEW(s->arena, index_list, p->count);
    loop_set used = 0;
    for (int k = 0; k < p->count; k++) {
        used |= p->factors[k].loops;
        for (loop_set loops = p->factors[k].loops; loops; loops &= loops - 1)
            index_list_append(s->arena, &operands[k], __builtin_ctz(loops));
    }

    bool in_result[NEST_MAX_LOOPS];
    int64_t extents[NEST_MAX_LOOPS];
    for (int l = 0; l < s->part; l++) {
        in_result[l] = kept & used & LOOP_BIT(l);
        extents[l] = s->draft->loops[l].extent;
    }
    return network_order(s->arena, &(network){p->count, s->part, operands, in_result, extents}, HUGE_VAL);
}

static void write_in_order(splitter *s, sink *to, const product *p, loop_set loops)
{
    const loop_set left = reference_loops(&(reference){&(value){.array = to->array}, to->left.subscripts});
    loop_set kept = left;
    for (int c = 0; c < s->draft->constraint_count; c++)
        kept |= affine_loops(&s->draft->constraints[c]);

    const network_path path = order_of(s, p, kept);
    const factor one = {.value = pair_of_real(expr_number(s->arena, 1))};
    factor *tensors = ARENA_NEW(s->arena, factor, p->count + path.step_count);
    for (int k = 0; k < p->count; k++)
        tensors[k] = p->factors[k];

    for (int k = 0; k < path.step_count && !s->failed; k++) {
        const network_step *own = &path.steps[k];
        const factor x = tensors[own->tensors[0]], y = own->count > 1 ? tensors[own->tensors[1]] : one;
        const bool x_is_large = points(s, x.loops) >= points(s, y.loops);
        step t = {x_is_large ? x : y, x_is_large ? y : x, loops, left, p->coefficient, to};
        if (k == path.step_count - 1) {
            write_step(s, &t, p->taken);
            break;
        }

        t = (step){t.large, t.small, x.loops | y.loops, set_of(&own->open), one.value.re, NULL};
        const loop_order axes = axes_of_result(s, &t);
        sink result = splitter_temporary(s, &axes, x.value.is_complex || y.value.is_complex, "step");
        t.to = &result;
        write_step(s, &t, EXPR_NUMBER);
        loops &= ~(t.loops & ~t.open);
        if (!s->failed)
            tensors[p->count + k] = factor_in(s, &result, t.open);
    }
}

/* The sum of the real products that start with `so_far`, and go on with a part of each factor from `next` on. */
static pair multiplied_out(arena *a, const product *p, int next, pair so_far)
{
    if (next == p->count || (!so_far.re && !so_far.im))
        return so_far;
    const pair z = p->factors[next].value, im = {.im = z.im, .is_complex = true};
    return pair_add(a, multiplied_out(a, p, next + 1, pair_multiply(a, so_far, pair_of_real(z.re))),
                    multiplied_out(a, p, next + 1, pair_multiply(a, so_far, im)));
}

bool split_product(splitter *s, sink *to, const expr *term, bool negated, loop_set loops)
{
    arena *a = s->arena;
    const reference left = {&(value){.array = to->array}, to->left.subscripts};
    const bool sums = loops & ~reference_loops(&left);
    if (points(s, loops) <= MAX_DIRECT_POINTS || (!sums && (s->is_sparse || term->kind != EXPR_MULTIPLY)))
        return false;

    product *p = ARENA_NEW(a, product, 1);
    p->coefficient = expr_number(a, negated ? -1 : 1);
    collect(s, p, term, false, !to->array->has_pairs);
    if (p->complex_count < 2 || p->is_too_long)
        return false;

    /* An outer product gains too, but it must not be regrouped. */
    const bool is_plain_pair = p->count == 2 && p->factors[0].stored.value && p->factors[1].stored.value;
    if (!sums && !(is_plain_pair && p->coefficient->kind == EXPR_NUMBER && fabs(p->coefficient->number) == 1))
        return false;
    for (int k = 0; k < p->count; k++) /* it would need an array with an element for every point */
        if (!p->factors[k].stored.value && p->factors[k].loops == loops && p->count == 2)
            return false;

    if (!s->is_sparse || (is_plain_pair && !s->draft->stored_count)) {
        write_in_order(s, to, p, loops);
        return true;
    }
    if (p->complex_count > MAX_MULTIPLIED_OUT_FACTORS)
        return false;

    /* Only the optimizer knows what sparse products cost, and it orders each real one. */
    splitter_write(s, to, wanted_part(multiplied_out(a, p, 0, pair_of_real(p->coefficient)), p->taken), loops);
    return true;
}

/* The factors are listed, with ones up to a power of two along each loop, and the halves multiplied in turn. */
void split_running_product(splitter *s, sink *to, const expr *body, loop_set loops)
{
    arena *a = s->arena;
    const reference left = {&(value){.array = to->array}, to->left.subscripts};
    const loop_set open = reference_loops(&left);
    loop_set alone = 0;
    for (int axis = 0; axis < to->array->rank; axis++)
        if (__builtin_popcount(affine_loops(&left.subscripts[axis])) == 1)
            alone |= affine_loops(&left.subscripts[axis]);
    if (alone != open) {
        SPLITTER_FAIL(s, "a complex product needs each index on its left to have a subscript to itself");
        return;
    }

    const pair z = split_expression(s, body);
    const nest *written = ARENA_COPY(a, s->draft, 1);
    loop *own = s->draft->loops;
    for (int l = 0; l < s->part; l++)
        if (!(open & LOOP_BIT(l)))
            own[l].extent = own[l].extent <= 1 ? 1 : INT64_C(1) << (64 - __builtin_clzll((uint64_t)own[l].extent - 1));
    const loop_order axes = loop_order_of(loops);
    sink list = splitter_temporary(s, &axes, true, "factors");
    splitter_write(s, &list, pair_of_real(expr_number(a, 1)), loops);

    for (int l = 0; l < s->part; l++)
        own[l] = written->loops[l];
    list.draft = written;
    list.accumulates = false;
    splitter_write(s, &list, z, loops);
    for (int l = 0; l < s->part; l++)
        own[l].extent = list.array->shape[l];

    for (int l = 0; l < s->part; l++)
        while (!(open & LOOP_BIT(l)) && own[l].extent > 1 && !s->failed) {
            own[l].extent /= 2;
            const pair first = splitter_read(s, list.left);
            list.left.subscripts[l].constant = own[l].extent;
            const pair halves = pair_multiply(a, first, splitter_read(s, list.left));
            list = splitter_temporary(s, &axes, true, "factors");
            splitter_write(s, &list, halves, loops);
        }
    if (s->failed)
        return;

    pair total = splitter_read(s, list.left);
    if (to->left.value)
        total = pair_multiply(a, splitter_read(s, to->left), total);
    *to = (sink){.left = to->left, .array = to->array};
    splitter_write(s, to, total, loops);
}
