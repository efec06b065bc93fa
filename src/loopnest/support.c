#include "loopnest/support.h"

#include "loopnest/draft.h"
#include "loopnest/number.h"

#include <math.h>

enum { GUESSED_ENTRIES_IN_A_SLICE = 8, MAX_COMPARISONS = 1 << 12 };

uint32_t array_all_axes(const array *of)
{
    return (uint32_t)((UINT64_C(1) << of->rank) - 1);
}

double array_extent_of(const array *of, uint32_t axes)
{
    double extent = 1;
    for (int axis = 0; axis < of->rank; axis++)
        extent *= axes >> axis & 1 ? (double)of->shape[axis] : 1;
    return extent;
}

double array_density(const array *of)
{
    return of->sparse_axes ? fmin(1, fmax(of->entries, 1) / fmax(array_extent_of(of, of->sparse_axes), 1)) : 1;
}

double array_share_of_bytes(const array *of)
{
    const double block = dtype_bytes(of->type) * fmax(array_extent_of(of, ~of->sparse_axes), 1);
    return array_density(of) * (1 + __builtin_popcount(of->sparse_axes) * (double)sizeof(uint32_t) / block);
}

double array_expected_bytes(const array *of)
{
    return array_share_of_bytes(of) * array_extent_of(of, array_all_axes(of)) * dtype_bytes(of->type);
}

void array_make_sparse(array *of, double entries)
{
    of->sparse_axes = array_all_axes(of);
    of->counted = entries >= 0;
    const double elements = array_extent_of(of, of->sparse_axes);
    double longest = 0;
    for (int axis = 0; axis < of->rank; axis++)
        longest = fmax(longest, (double)of->shape[axis]);
    of->entries =
        fmin(elements, entries >= 0 ? entries : fmin(GUESSED_ENTRIES_IN_A_SLICE * longest, ceil(elements / 4)));
}

bool array_binds_storage(const array *of)
{
    return of->keeps_storage || of->fixed_pattern;
}

void array_forget_storage(array *of)
{
    of->sparse_axes = 0;
    of->entries = 0;
    of->counted = of->keeps_storage = of->fixed_pattern = false;
}

double loops_extent(loop_set loops, const nest *n)
{
    double points = 1;
    for (; loops; loops &= loops - 1)
        points *= (double)n->loops[__builtin_ctz(loops)].extent;
    return points;
}

bool nest_is_whole_copy(const nest *n)
{
    const reference *left = &n->references[0], *read = &n->references[n->body->reference];
    return n->body->kind == EXPR_READ && !n->constraint_count && !n->stored_count &&
           read->value->array->rank == left->value->array->rank && reference_loops(left) == all_loops(n) &&
           reference_covers_array(left, n) && reference_covers_array(read, n) &&
           reference_equal(&(reference){left->value, read->subscripts}, left);
}

bool nest_drops_zeros(const nest *n)
{
    return n->references[0].value->array->sparse_axes && !n->base && nest_is_whole_copy(n) &&
           !n->references[n->body->reference].value->array->sparse_axes;
}

bool support_misses(const support *domain, const reference *read)
{
    return reference_sparse_loops(read) & ~(domain ? domain->loops : 0);
}

double support_cells_reached(double points, double cells)
{
    return cells > 0 ? -cells * expm1(-points / cells) : 0;
}

loop_set reference_sparse_loops(const reference *r)
{
    loop_set loops = 0;
    for (int axis = 0; axis < r->value->array->rank; axis++)
        loops |= r->value->array->sparse_axes >> axis & 1 ? affine_loops(&r->subscripts[axis]) : 0;
    return loops;
}

bool nest_is_sparse(const nest *n)
{
    bool found = n->stored_count || (n->base && n->base->array->sparse_axes);
    for (int r = 0; r < n->reference_count && !found; r++)
        found = n->references[r].value->array->sparse_axes;
    return found;
}

void draft_require_stored(arena *a, nest *draft, reference r)
{
    for (int k = 0; k < draft->stored_count; k++)
        if (reference_equal(&draft->references[draft->stored[k]], &r))
            return;
    int *list = ARENA_NEW(a, int, draft->stored_count + 1);
    for (int k = 0; k < draft->stored_count; k++)
        list[k] = draft->stored[k];
    list[draft->stored_count++] = draft_read(a, draft, r.value, r.subscripts)->reference;
    draft->stored = list;
}

const support *support_of_reference(arena *a, const nest *n, int r)
{
    const reference *read = &n->references[r];
    const support made = {SUPPORT_ENTRIES, r, .loops = reference_sparse_loops(read),
                          .share = array_density(read->value->array)};
    return read->value->array->sparse_axes ? ARENA_COPY(a, &made, 1) : NULL;
}

static bool same_entries(const reference *r, const reference *s)
{
    bool same = r->value == s->value;
    for (int axis = 0; same && axis < r->value->array->rank; axis++)
        same = !(r->value->array->sparse_axes >> axis & 1) || affine_equal(&r->subscripts[axis], &s->subscripts[axis]);
    return same;
}

static bool implies(const nest *n, const support *s, const support *t, int *budget)
{
    if (!t || s == t)
        return true;
    if (!s || --*budget < 0)
        return false;
    if (t->kind == SUPPORT_BOTH)
        return implies(n, s, t->parts[0], budget) && implies(n, s, t->parts[1], budget);
    if (s->kind == SUPPORT_EITHER)
        return implies(n, s->parts[0], t, budget) && implies(n, s->parts[1], t, budget);
    if (s->kind == SUPPORT_BOTH && (implies(n, s->parts[0], t, budget) || implies(n, s->parts[1], t, budget)))
        return true;
    if (t->kind == SUPPORT_EITHER)
        return implies(n, s, t->parts[0], budget) || implies(n, s, t->parts[1], budget);
    return s->kind == SUPPORT_ENTRIES && same_entries(&n->references[s->reference], &n->references[t->reference]);
}

bool support_implies(const nest *n, const support *s, const support *t)
{
    return implies(n, s, t, &(int){MAX_COMPARISONS});
}

/* Patterns over the same loops are mostly one pattern, and others are seldom so independent that they fail to meet. */
static double share_of_both(const nest *n, const support *s, const support *t)
{
    const support *factors[SUPPORT_MAX_FACTORS];
    for (int k = support_factors(s, factors); k-- > 0;)
        if (factors[k]->loops == t->loops)
            return s->share * fmin(1, t->share / factors[k]->share);
    const double fewer = fmin(s->share * loops_extent(s->loops, n), t->share * loops_extent(t->loops, n));
    return fmax(s->share * t->share, fewer / fmax(loops_extent(s->loops | t->loops, n), 1));
}

static const support *combined(arena *a, support_kind kind, const support *s, const support *t, double share)
{
    const support made = {kind, 0, {s, t}, s->loops | t->loops, share};
    return ARENA_COPY(a, &made, 1);
}

const support *support_both(arena *a, const nest *n, const support *s, const support *t)
{
    if (!s || !t)
        return s ? s : t;
    if (support_implies(n, s, t))
        return s;
    return support_implies(n, t, s) ? t : combined(a, SUPPORT_BOTH, s, t, share_of_both(n, s, t));
}

/* Here NULL is the empty set. */
static const support *either(arena *a, const nest *n, const support *s, const support *t)
{
    if (!s || !t)
        return s ? s : t;
    if (support_implies(n, t, s))
        return s;
    return support_implies(n, s, t) ? t : combined(a, SUPPORT_EITHER, s, t, fmin(1, s->share + t->share));
}

static int add_factors(const support *s, const support **factors, int count, int room)
{
    if (s->kind != SUPPORT_BOTH || room - count < 2) {
        factors[count] = s;
        return count + 1;
    }
    return add_factors(s->parts[1], factors, add_factors(s->parts[0], factors, count, room - 1), room);
}

int support_factors(const support *s, const support **factors)
{
    return s ? add_factors(s, factors, 0, SUPPORT_MAX_FACTORS) : 0;
}

/* An operation's result: anything, or `rest` except on a set, which is NULL for a constant. */
typedef struct {
    bool known;
    const support *varying;
    double rest;
} outline;

static const support *zero_outside(const outline *o)
{
    return o->known && o->rest == 0 ? o->varying : NULL;
}

static outline outline_of(arena *a, const nest *n, const operation *op, const outline *earlier, const support **guard)
{
    if (op->kind == EXPR_READ) {
        const support *entries = support_of_reference(a, n, op->reference);
        return (outline){entries != NULL, entries, 0};
    }
    if (!expr_operand_count(op->kind))
        return (outline){op->kind == EXPR_NUMBER, NULL, op->number};
    const outline *x = &earlier[op->operand[0]], *y = &earlier[op->operand[expr_operand_count(op->kind) - 1]];
    if (op->kind == EXPR_MULTIPLY || op->kind == EXPR_WHEN || op->kind == EXPR_DIVIDE)
        *guard = support_both(a, n, zero_outside(x), op->kind == EXPR_DIVIDE ? NULL : zero_outside(y));
    if (*guard)
        return (outline){true, *guard, 0};
    if (!x->known || !y->known)
        return (outline){0};
    return (outline){true, either(a, n, x->varying, y->varying),
                     number_apply(op->kind, number_of_real(x->rest), number_of_real(y->rest)).real};
}

nest_support support_of_nest(arena *a, const nest *n)
{
    nest_support found = {.tape = tape_of_nest(a, n)};
    const int count = found.tape.count;
    outline *outlines = ARENA_NEW(a, outline, count);
    found.guards = ARENA_NEW(a, const support *, count);
    for (int k = 0; k < count; k++)
        outlines[k] = outline_of(a, n, &found.tape.operations[k], outlines, &found.guards[k]);
    found.varying = outlines[count - 1].varying;
    found.rest = outlines[count - 1].rest;
    for (int k = 0; k < n->stored_count; k++)
        found.domain = support_both(a, n, found.domain, support_of_reference(a, n, n->stored[k]));
    if (n->reduce == REDUCE_SUM)
        found.domain = support_both(a, n, found.domain, zero_outside(&outlines[count - 1]));
    for (int k = 0; k < count; k++)
        if (support_implies(n, found.domain, found.guards[k]))
            found.guards[k] = NULL;
    return found;
}

double nest_expected_points(arena *a, const nest *n)
{
    const support *domain = support_of_nest(a, n).domain;
    return (domain ? domain->share : 1) * loops_extent(all_loops(n), n);
}
