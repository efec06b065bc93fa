/* A derivative's identity is exactly 0 off its diagonal, and so is all that it multiplies. So in
 *
 *     T[i,j,p] = B[j] * (i == p) where stored(X[i,j])
 *     H[i,p] = B[j] * T[i,j,p]
 *
 * the loop p can go, from one statement after the other:
 *
 *     T_diagonal[i,j] = B[j] where stored(X[i,j])
 *     H_diagonal[i] = B[j] * T_diagonal[i,j]
 *     H[i,p] = when(i == p, H_diagonal[i])
 *
 * The last has no condition, so the optimizer sees its identity, and a solve with H becomes a batch of small ones. */
#include "opt/storage/diagonals.h"

#include "loopnest/builder.h"
#include "loopnest/draft.h"
#include "loopnest/flow.h"

#include <string.h>

/* A partition of loops or axes. Each is mapped to the first of its class. */
typedef struct {
    uint8_t first[NEST_MAX_LOOPS];
} classes;

_Static_assert((int)ARRAY_MAX_RANK <= (int)NEST_MAX_LOOPS, "axes have classes too");

/* A value that is 0 unless the subscripts of each class agree. `compact` has the first axis of each; else it is NULL.
 */
typedef struct {
    const value *compact;
    classes axes;
} diagonal;

typedef struct {
    builder builder;
    diagonal *of_value; /* NULL while only the identities themselves count */
} compactor;

static classes all_apart(void)
{
    classes c;
    for (int k = 0; k < NEST_MAX_LOOPS; k++)
        c.first[k] = (uint8_t)k;
    return c;
}

static bool same_classes(classes c, classes d)
{
    return memcmp(&c, &d, sizeof c) == 0;
}

static void join(classes *c, int one, int other)
{
    const uint8_t x = c->first[one], y = c->first[other];
    for (int k = 0; k < NEST_MAX_LOOPS; k++)
        if (c->first[k] == x || c->first[k] == y)
            c->first[k] = x < y ? x : y;
}

/* What is together in both. */
static classes common(classes c, classes d)
{
    classes both;
    for (int k = 0; k < NEST_MAX_LOOPS; k++) {
        int first = 0;
        while (c.first[first] != c.first[k] || d.first[first] != d.first[k])
            first++;
        both.first[k] = (uint8_t)first;
    }
    return both;
}

static void join_loops(classes *c, const nest *n, const affine *f, const affine *g)
{
    const int one = affine_lone_loop(f), other = affine_lone_loop(g);
    if (one >= 0 && other >= 0 && n->loops[one].extent == n->loops[other].extent)
        join(c, one, other);
}

static const diagonal *diagonal_of(const compactor *s, const value *v)
{
    return s->of_value && s->of_value[v->id].compact ? &s->of_value[v->id] : NULL;
}

static bool compares_indices(const expr *e)
{
    return e->kind == EXPR_EQUAL && e->operand[0]->kind == EXPR_INDEX && e->operand[1]->kind == EXPR_INDEX;
}

/* Joins the loops that must be equal for the expression not to be an exact 0. */
static void join_support(const compactor *s, const nest *n, const expr *e, classes *c)
{
    if (e->kind == EXPR_READ) {
        const reference *read = &n->references[e->reference];
        const diagonal *d = diagonal_of(s, read->value);
        for (int axis = 0; d && axis < read->value->array->rank; axis++)
            join_loops(c, n, &read->subscripts[axis], &read->subscripts[d->axes.first[axis]]);
    } else if (compares_indices(e) && n->derived) {
        join_loops(c, n, e->operand[0]->index, e->operand[1]->index);
    } else if (e->kind == EXPR_MULTIPLY || e->kind == EXPR_WHEN) {
        join_support(s, n, e->operand[0], c);
        join_support(s, n, e->operand[1], c);
    } else if (e->kind == EXPR_NEGATE || e->kind == EXPR_DIVIDE || e->kind == EXPR_F32 || e->kind == EXPR_F64) {
        join_support(s, n, e->operand[0], c);
    } else if (e->kind == EXPR_ADD || e->kind == EXPR_SUBTRACT) {
        classes other = *c;
        join_support(s, n, e->operand[0], c);
        join_support(s, n, e->operand[1], &other);
        *c = common(*c, other);
    }
}

/* The classes of the result's axes, given those of the loops; all apart if the nest is not of a kind to compact. */
static classes axes_of_result(const compactor *s, const nest *n, classes loops)
{
    const reference *left = n->references;
    const array *of = left->value->array;
    const diagonal *base = n->base ? diagonal_of(s, n->base) : NULL;
    if (n->reduce != REDUCE_SUM || n->exclusion_count || of->pad != 0 || (n->base && !(base && n->accumulates)))
        return all_apart();

    classes axes = all_apart();
    for (int axis = 0; axis < of->rank; axis++) {
        const int own = affine_lone_loop(&left->subscripts[axis]);
        if (own < 0 || n->loops[own].extent != of->shape[axis])
            return all_apart();
        for (int before = 0; before < axis; before++)
            if (loops.first[own] == loops.first[affine_lone_loop(&left->subscripts[before])])
                join(&axes, before, axis);
    }
    return base ? common(axes, base->axes) : axes;
}

/* The subscripts of each class's first axis. */
static affine *first_subscripts(arena *a, const affine *subscripts, int rank, classes axes)
{
    affine *kept = ARENA_NEW(a, affine, rank);
    for (int axis = 0, count = 0; axis < rank; axis++)
        if (axes.first[axis] == axis)
            kept[count++] = subscripts[axis];
    return kept;
}

static const value *new_compact_value(compactor *s, const array *whole, classes axes)
{
    arena *a = s->builder.arena;
    int64_t *shape = ARENA_NEW(a, int64_t, whole->rank);
    array model = {.shape = shape, .type = whole->type};
    for (int axis = 0; axis < whole->rank; axis++)
        if (axes.first[axis] == axis)
            shape[model.rank++] = whole->shape[axis];
    return builder_new_temporary(&s->builder, &model, arena_format(a, "%.200s_diagonal", whole->name));
}

/* Makes `to`, which is the diagonal value with fewer of its axes together: those of `axes`. */
static void add_expansion(compactor *s, const nest *maker, const value *whole, const value *to, classes axes)
{
    arena *a = s->builder.arena;
    const diagonal *d = diagonal_of(s, whole);
    const int rank = whole->array->rank;
    nest *draft = draft_over_array(a, whole);
    const affine *element = draft->references[0].subscripts;
    draft->at = maker->at;
    draft->derived = true;

    const expr *test = NULL;
    for (int axis = 0; axis < rank; axis++) {
        if (axes.first[axis] != axis || d->axes.first[axis] == axis)
            continue;
        const expr *same =
            expr_binary(a, EXPR_EQUAL, expr_index(a, &element[d->axes.first[axis]]), expr_index(a, &element[axis]));
        test = test ? expr_binary(a, EXPR_MULTIPLY, test, same) : same;
    }
    const expr *read = draft_read(a, draft, d->compact, first_subscripts(a, element, rank, d->axes));
    const reference left = {to, first_subscripts(a, element, rank, axes)};
    builder_add(&s->builder,
                statement_of_nest(draft_finish(a, draft, left, expr_binary(a, EXPR_WHEN, test, read), 0, NULL)));
}

static const value *compact_base(compactor *s, const nest *n, classes axes)
{
    const diagonal *d = diagonal_of(s, n->base);
    if (same_classes(d->axes, axes))
        return d->compact;
    const value *wider = new_compact_value(s, n->base->array, axes);
    add_expansion(s, n, n->base, wider, axes);
    return wider;
}

static void merge_loops(affine *f, classes loops)
{
    for (int l = 0; l < NEST_MAX_LOOPS; l++)
        if (loops.first[l] != l) {
            f->coefficient[loops.first[l]] += f->coefficient[l];
            f->coefficient[l] = 0;
        }
}

static bool is_one(const expr *e)
{
    return e->kind == EXPR_NUMBER && e->number == 1;
}

/* Without the tests that now always hold. */
static const expr *merged_body(arena *a, const expr *e, classes loops)
{
    expr *merged = ARENA_COPY(a, e, 1);
    if (e->kind == EXPR_INDEX) {
        affine *index = ARENA_COPY(a, e->index, 1);
        merge_loops(index, loops);
        merged->index = index;
    }
    for (int k = 0; k < expr_operand_count(e->kind); k++)
        merged->operand[k] = merged_body(a, e->operand[k], loops);

    if (compares_indices(merged) && affine_equal(merged->operand[0]->index, merged->operand[1]->index))
        return expr_number(a, 1);
    if ((e->kind == EXPR_MULTIPLY || e->kind == EXPR_WHEN) && is_one(merged->operand[0]))
        return merged->operand[1];
    return e->kind == EXPR_MULTIPLY && is_one(merged->operand[1]) ? merged->operand[0] : merged;
}

static void read_compact(const compactor *s, reference *read)
{
    const diagonal *d = diagonal_of(s, read->value);
    const int rank = read->value->array->rank;
    for (int axis = 0; d && axis < rank; axis++)
        if (!affine_equal(&read->subscripts[axis], &read->subscripts[d->axes.first[axis]]))
            return;
    if (d && !read->value->array->padded)
        *read = (reference){d->compact, first_subscripts(s->builder.arena, read->subscripts, rank, d->axes)};
}

/* The nest with one loop for each class, whose result is `to`: the left side's value with one axis for each class. */
static nest *merged_nest(compactor *s, const nest *n, classes loops, const value *to, classes axes)
{
    arena *a = s->builder.arena;
    nest *draft = nest_copy(a, n);
    draft->name = NULL;
    for (int k = 0; k < draft->constraint_count; k++)
        merge_loops(&draft->constraints[k], loops);
    for (int r = 0; r < draft->reference_count; r++) {
        reference *each = &draft->references[r];
        for (int axis = 0; axis < each->value->array->rank; axis++)
            merge_loops(&each->subscripts[axis], loops);
        bool is_pattern = false;
        for (int k = 0; k < n->stored_count; k++)
            is_pattern |= n->stored[k] == r;
        if (r && !is_pattern)
            read_compact(s, each);
    }

    loop_set kept = 0;
    for (int l = 0; l < n->loop_count; l++)
        kept |= LOOP_BIT(loops.first[l]);
    const reference *left = draft->references;
    return draft_finish(a, draft,
                        (reference){to, first_subscripts(a, left->subscripts, left->value->array->rank, axes)},
                        merged_body(a, n->body, loops), kept, NULL);
}

/* A nest whose result is not diagonal may still lose loops, if it replaces nothing that it would then leave out. */
static void compact_nest(compactor *s, nest *n)
{
    const value *result = n->references[0].value;
    classes loops = all_apart();
    join_support(s, n, n->body, &loops);
    const classes axes = axes_of_result(s, n, loops);
    const bool is_diagonal = !same_classes(axes, all_apart());
    const bool only_adds = n->reduce == REDUCE_SUM && !n->exclusion_count && (!n->base || n->accumulates);
    if (!is_diagonal && (!only_adds || !n->stored_count || same_classes(loops, all_apart()))) {
        builder_add(&s->builder, statement_of_nest(n));
        return;
    }

    const value *base = is_diagonal && n->base ? compact_base(s, n, axes) : n->base;
    const value *made = is_diagonal ? new_compact_value(s, result->array, axes) : result;
    nest *merged = merged_nest(s, n, loops, made, axes);
    merged->base = base;
    merged->accumulates = n->accumulates;
    builder_add(&s->builder, statement_of_nest(merged));
    if (is_diagonal) {
        s->of_value[result->id] = (diagonal){made, axes};
        add_expansion(s, n, result, result, all_apart());
    }
}

static void compact_block(compactor *s, const block *b)
{
    for (const statement *own = b->statements; own != b->statements + b->count; own++)
        if (own->kind == STATEMENT_NEST) {
            compact_nest(s, own->nest);
        } else if (own->kind == STATEMENT_REPETITION) {
            repetition *r = ARENA_COPY(s->builder.arena, own->repetition, 1);
            builder_enter(&s->builder, r);
            compact_block(s, &own->repetition->body);
            builder_leave(&s->builder);
            builder_add(&s->builder, statement_of_repetition(r));
        } else {
            builder_add(&s->builder, *own);
        }
}

bool diagonals_are_hidden(const block *b)
{
    for (const statement *own = b->statements; own != b->statements + b->count; own++) {
        if (own->kind == STATEMENT_REPETITION && diagonals_are_hidden(&own->repetition->body))
            return true;
        if (own->kind != STATEMENT_NEST || !own->nest->stored_count || !own->nest->derived)
            continue;

        const compactor plain = {0};
        classes loops = all_apart();
        join_support(&plain, own->nest, own->nest->body, &loops);
        if (!same_classes(loops, all_apart()) || !same_classes(axes_of_result(&plain, own->nest, loops), all_apart()))
            return true;
    }
    return false;
}

const program *diagonals_compact(arena *a, const program *p)
{
    compactor s = {builder_start(a, p), ARENA_NEW(a, diagonal, p->value_count)};
    compact_block(&s, &p->body);
    s.builder.program->body = program_live_body(a, s.builder.program);
    return s.builder.program;
}
