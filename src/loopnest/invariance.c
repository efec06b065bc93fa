/* Expressions are brought to a canonical form, up to sign, and equal forms get equal numbers. */
#include "loopnest/invariance.h"

#include "loopnest/draft.h"
#include "loopnest/operations.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

/* Past these the search gives up, and finds less. */
enum { MAX_STEPS = 1 << 16, MAX_EXCHANGES = 4096 };

typedef struct {
    int number, sign;
} form;

typedef struct {
    int count;
    form *forms;
} form_list;

static int numbered(invariance *v, const void *key, size_t bytes)
{
    void **slot = table_slot(&v->forms, key, bytes);
    if (!*slot)
        *slot = ARENA_COPY(v->arena, &(int){(int)v->forms.count}, 1);
    return *(const int *)*slot;
}

/* Of a tag, which must be negative, and some numbers. */
static int numbered_list(invariance *v, int tag, const int *numbers, int count)
{
    int whole = numbered(v, &tag, sizeof tag);
    for (int k = 0; k < count; k++)
        whole = numbered(v, (int[]){tag, whole, numbers[k]}, 3 * sizeof(int));
    return whole;
}

enum { TAG_TUPLE = -1, TAG_READ = -2, TAG_NUMBER = -3, TAG_INDEX = -4, TAG_OPERATION = -5 };

static int number_of_affine(invariance *v, const affine *f, const permutation *p)
{
    affine moved = {.constant = f->constant};
    for (int l = 0; l < v->nest->loop_count; l++)
        moved.coefficient[p->to[l]] = f->coefficient[l];
    return numbered(v, &moved, sizeof moved);
}

/* Sorts the items of each group. */
static form form_of_fold(invariance *v, const fold *f, const reference *r, const permutation *p)
{
    if (!f->items)
        return (form){number_of_affine(v, &r->subscripts[f->variable], p), 1};
    int items[ARRAY_MAX_RANK], parts[ARRAY_MAX_RANK], sign = 1;
    for (int item = 0; item < f->items; item++) {
        for (int part = 0; part < f->parts; part++) {
            const form child = form_of_fold(v, &f->children[item * f->parts + part], r, p);
            parts[part] = child.number;
            sign *= child.sign;
        }
        const int number = numbered_list(v, TAG_TUPLE, parts, f->parts);
        int place = item;
        for (; place > 0 && items[place - 1] > number; place--, sign *= f->sign)
            items[place] = items[place - 1];
        items[place] = number;
    }
    return (form){numbered_list(v, TAG_TUPLE, items, f->items), sign};
}

static form form_of_read(invariance *v, const reference *r, const packing *known, const permutation *p)
{
    int numbers[1 + ARRAY_MAX_RANK] = {numbered(v, &r->value, sizeof r->value)}, sign = 1;
    const int rank = known ? known->rank : r->value->array->rank;
    for (int axis = 0; axis < rank; axis++) {
        const fold along = known ? known->axes[axis] : fold_lone(axis, 0);
        const form part = form_of_fold(v, &along, r, p);
        numbers[1 + axis] = part.number;
        sign *= part.sign;
    }
    return (form){numbered_list(v, TAG_READ, numbers, 1 + rank), sign};
}

static form form_of(invariance *v, const expr *e, const permutation *p);

static void list_operands(invariance *v, const expr *e, bool of_sum, int sign, const permutation *p, form_list *list)
{
    if (e->kind == EXPR_NEGATE) {
        list_operands(v, e->operand[0], of_sum, -sign, p, list);
    } else if (of_sum ? e->kind == EXPR_ADD || e->kind == EXPR_SUBTRACT : e->kind == EXPR_MULTIPLY) {
        list_operands(v, e->operand[0], of_sum, sign, p, list);
        list_operands(v, e->operand[1], of_sum, !of_sum ? 1 : e->kind == EXPR_ADD ? sign : -sign, p, list);
    } else {
        const form operand = form_of(v, e, p);
        *ARENA_PUSH(v->arena, list->forms, list->count) = (form){operand.number, operand.sign * sign};
    }
}

static int compare_forms(const void *x, const void *y)
{
    const form *f = x, *g = y;
    return f->number != g->number ? f->number - g->number : f->sign - g->sign;
}

/* A sum takes the sign of its first term, and a product those of all its factors. */
static form form_of_series(invariance *v, const expr *e, const permutation *p)
{
    const bool is_sum = e->kind != EXPR_MULTIPLY;
    form_list list = {0};
    list_operands(v, e, is_sum, 1, p, &list);
    qsort(list.forms, (size_t)list.count, sizeof *list.forms, compare_forms);
    int *numbers = ARENA_NEW(v->arena, int, list.count), sign = is_sum ? list.forms[0].sign : 1;
    for (int k = 0; k < list.count; k++) {
        numbers[k] = list.forms[k].number * (is_sum ? list.forms[k].sign * sign : 1);
        sign *= is_sum ? 1 : list.forms[k].sign;
    }
    return (form){numbered_list(v, TAG_OPERATION - (is_sum ? EXPR_ADD : EXPR_MULTIPLY), numbers, list.count), sign};
}

/* 1 if the operation is even in that operand, -1 if it is odd, else 0. A divisor is neither: it may be 0. */
static int parity(const expr *e, int operand)
{
    switch (e->kind) {
    case EXPR_DIVIDE:
        return operand == 0 ? -1 : 0;
    case EXPR_POWER: {
        const double power = operand == 0 && e->operand[1]->kind == EXPR_NUMBER ? e->operand[1]->number : -1;
        return !(power > 0) ? 0 : fmod(power, 2) == 0 ? 1 : fmod(power, 2) == 1 ? -1 : 0;
    }
    default:
        return expr_has(e->kind, OP_EVEN) - expr_has(e->kind, OP_ODD);
    }
}

static form form_of_operation(invariance *v, const expr *e, const permutation *p)
{
    int numbers[2] = {0}, sign = 1;
    for (int k = 0; k < expr_operand_count(e->kind); k++) {
        const form operand = form_of(v, e->operand[k], p);
        numbers[k] = operand.number * (parity(e, k) ? 1 : operand.sign);
        sign *= parity(e, k) < 0 ? operand.sign : 1;
    }
    if (e->kind == EXPR_NEGATE)
        return (form){numbers[0], -sign};
    const int first = expr_has(e->kind, OP_COMMUTATIVE) && numbers[0] > numbers[1];
    return (form){numbered_list(v, TAG_OPERATION - (int)e->kind, (int[]){numbers[first], numbers[!first]}, 2), sign};
}

static form form_of(invariance *v, const expr *e, const permutation *p)
{
    v->steps++;
    switch (e->kind) {
    case EXPR_NUMBER: {
        int halves[2];
        memcpy(halves, &(double){fabs(e->number)}, sizeof halves);
        return (form){numbered_list(v, TAG_NUMBER, halves, 2), e->number < 0 ? -1 : 1};
    }
    case EXPR_READ:
        return form_of_read(v, &v->nest->references[e->reference], v->known[e->reference], p);
    case EXPR_INDEX:
        return (form){numbered_list(v, TAG_INDEX, &(int){number_of_affine(v, e->index, p)}, 1), 1};
    case EXPR_ADD:
    case EXPR_SUBTRACT:
    case EXPR_MULTIPLY:
        return form_of_series(v, e, p);
    default:
        return form_of_operation(v, e, p);
    }
}

int invariance_loop_on(const nest *n, const reference *r, int axis)
{
    const loop_set loops = affine_loops(&r->subscripts[axis]);
    const int l = loops ? __builtin_ctz(loops) : 0;
    const affine lone = affine_of_loop(l);
    return affine_equal(&r->subscripts[axis], &lone) && n->loops[l].extent == r->value->array->shape[axis] ? l : -1;
}

invariance invariance_of(arena *a, const nest *n, const packing *const *known)
{
    invariance v = {a, n, ARENA_COPY(a, known, n->reference_count), all_loops(n), {.arena = a}, 0};
    for (int r = 1; r < n->reference_count; r++)
        if (v.known[r] && reference_leaving_axis(&n->references[r], n) >= 0)
            v.known[r] = NULL;
    for (int k = 0; k < n->constraint_count; k++)
        v.movable &= ~affine_loops(&n->constraints[k]);
    for (int k = 0; k < n->exclusion_count; k++)
        v.movable &= ~affine_loops(&n->exclusions[k]);
    loop_set seen = 0;
    for (int axis = 0; axis < n->references[0].value->array->rank; axis++) {
        const loop_set loops = affine_loops(&n->references[0].subscripts[axis]);
        v.movable &= ~(invariance_loop_on(n, n->references, axis) < 0 ? loops : loops & seen);
        seen |= loops;
    }
    return v;
}

static int relative_sign(form moved, form still)
{
    return moved.number == still.number ? moved.sign * still.sign : 0;
}

int invariance_sign(invariance *v, const permutation *loops)
{
    const permutation none = permutation_identity();
    for (int l = 0; l < v->nest->loop_count; l++)
        if (loops->to[l] != l &&
            (!(v->movable & LOOP_BIT(l)) || v->nest->loops[l].extent != v->nest->loops[loops->to[l]].extent))
            return 0;
    if (v->steps > MAX_STEPS)
        return 0;
    return relative_sign(form_of(v, v->nest->body, loops), form_of(v, v->nest->body, &none));
}

static bool vanishes(invariance *v, const expr *e, const permutation *exchange)
{
    const permutation none = permutation_identity();
    switch (e->kind) {
    case EXPR_READ:
        return relative_sign(form_of(v, e, exchange), form_of(v, e, &none)) < 0;
    case EXPR_MULTIPLY:
        return vanishes(v, e->operand[0], exchange) || vanishes(v, e->operand[1], exchange);
    case EXPR_ADD:
    case EXPR_SUBTRACT:
        return vanishes(v, e->operand[0], exchange) && vanishes(v, e->operand[1], exchange);
    default:
        return (expr_operand_count(e->kind) == 2 || expr_has(e->kind, OP_KEEPS_ZERO)) && parity(e, 0) &&
               vanishes(v, e->operand[0], exchange);
    }
}

bool invariance_vanishes(invariance *v, const permutation *exchange)
{
    return vanishes(v, v->nest->body, exchange);
}

/* A search through the ways to exchange some loops in pairs. */
typedef struct search {
    invariance *invariance;
    uint64_t colours[NEST_MAX_LOOPS]; /* equal for loops that may be exchanged */
    permutation loops;
    int tries_left;
    bool (*visit)(struct search *s); /* true ends the search */
    int wanted_sign;
    const packing *base;
    int counts[2];
    axis_group *found[2]; /* without and with the base */
} search;

static search start_search(invariance *v, bool (*visit)(search *s))
{
    const nest *n = v->nest;
    search s = {.invariance = v, .loops = permutation_identity(), .tries_left = MAX_EXCHANGES, .visit = visit};
    for (const reference *r = n->references; r < n->references + n->reference_count; r++) {
        const uint64_t number = (uint64_t)numbered(v, &r->value, sizeof r->value);
        for (loop_set loops = reference_loops(r); loops; loops &= loops - 1)
            s.colours[__builtin_ctz(loops)] += number * number * number;
    }
    return s;
}

/* Each way of pairing some of these loops off, the ways with fewer pairs first. */
static bool try_pairings(search *s, loop_set left)
{
    if (!left)
        return --s->tries_left < 0 || s->visit(s);
    const nest *n = s->invariance->nest;
    const int l = __builtin_ctz(left);
    left &= left - 1;
    bool done = try_pairings(s, left);
    for (loop_set others = left; others && !done; others &= others - 1) {
        const int other = __builtin_ctz(others);
        if (s->colours[l] != s->colours[other] || n->loops[l].extent != n->loops[other].extent)
            continue;
        s->loops.to[l] = (uint8_t)other;
        s->loops.to[other] = (uint8_t)l;
        done = try_pairings(s, left & ~LOOP_BIT(other));
        s->loops.to[l] = (uint8_t)l;
        s->loops.to[other] = (uint8_t)other;
    }
    return done;
}

/* Only a sum is negated with its terms. */
static int sign_of_result(search *s)
{
    const int sign = invariance_sign(s->invariance, &s->loops);
    return sign > 0 || s->invariance->nest->reduce == REDUCE_SUM ? sign : 0;
}

static bool has_wanted_sign(search *s)
{
    return sign_of_result(s) == s->wanted_sign;
}

bool invariance_keeps(invariance *v, const permutation *axes)
{
    const nest *n = v->nest;
    search s = start_search(v, has_wanted_sign);
    s.wanted_sign = axes->sign;
    for (int axis = 0; axis < n->references[0].value->array->rank; axis++) {
        if (axes->to[axis] == axis)
            continue;
        const int l = invariance_loop_on(n, n->references, axis);
        const int image = invariance_loop_on(n, n->references, axes->to[axis]);
        if (l < 0 || image < 0 || !(v->movable & LOOP_BIT(l)))
            return false;
        s.loops.to[l] = (uint8_t)image;
    }
    return try_pairings(&s, v->movable & ~reference_loops(n->references)) && s.tries_left >= 0;
}

static axis_group exchanged_axes(const search *s)
{
    const nest *n = s->invariance->nest;
    const int rank = n->references[0].value->array->rank;
    uint8_t axis_of[NEST_MAX_LOOPS] = {0}, partners[ARRAY_MAX_RANK];
    for (int axis = 0; axis < rank; axis++)
        if (invariance_loop_on(n, n->references, axis) >= 0)
            axis_of[invariance_loop_on(n, n->references, axis)] = (uint8_t)axis;
    axis_group g = {.items = 2};
    for (int axis = 0; axis < rank; axis++) {
        const int l = invariance_loop_on(n, n->references, axis);
        if (l >= 0 && s->loops.to[l] != l && axis_of[s->loops.to[l]] > axis) {
            partners[g.width] = axis_of[s->loops.to[l]];
            g.axes[g.width++] = (uint8_t)axis;
        }
    }
    memcpy(g.axes + g.width, partners, (size_t)g.width);
    return g;
}

static bool note_symmetry(search *s)
{
    invariance *v = s->invariance;
    axis_group g = exchanged_axes(s);
    g.sign = g.width ? sign_of_result(s) : 0;
    if (!g.sign)
        return false;
    const permutation none = permutation_identity();
    const reference base = {v->nest->base, v->nest->references[0].subscripts};
    *ARENA_PUSH(v->arena, s->found[0], s->counts[0]) = g;
    if (!base.value || (s->base && relative_sign(form_of_read(v, &base, s->base, &s->loops),
                                                 form_of_read(v, &base, s->base, &none)) == g.sign))
        *ARENA_PUSH(v->arena, s->found[1], s->counts[1]) = g;
    return false;
}

static const packing *packing_found(const search *s, int which)
{
    const invariance *v = s->invariance;
    const symmetry *made = s->counts[which] ? symmetry_make(v->arena, v->nest->references[0].value->array,
                                                            s->found[which], s->counts[which])
                                            : NULL;
    return made && !packing_is_whole(&made->packing) ? &made->packing : NULL;
}

const packing *invariance_of_result(invariance *v, const packing *base, const packing **with_base)
{
    search s = start_search(v, note_symmetry);
    s.base = base;
    try_pairings(&s, v->movable);
    v->steps = 0;
    *with_base = packing_found(&s, 1);
    return packing_found(&s, 0);
}
