#include "lang/lower/window.h"

#include "base/integer.h"
#include "loopnest/draft.h"
#include "loopnest/support.h"

#include <float.h>
#include <math.h>

typedef struct window {
    const symbol *name;
    affine *motion;                 /* for each axis, the part of the subscript that has the fixed indices */
    interval range[ARRAY_MAX_RANK]; /* of the rest */
    const array *array;
    const value *read; /* once it has been */
} window;

/* Removes and returns the part with the fixed indices. */
static affine take_motion(const windows *w, affine *f)
{
    affine motion = {0};
    if (w->scope->given->for_analysis)
        return motion;

    for (loop_set fixed = w->resolved->fixed; fixed; fixed &= fixed - 1) {
        int l = __builtin_ctz(fixed);
        motion.coefficient[l] = f->coefficient[l];
        f->coefficient[l] = 0;
    }
    return motion;
}

/* NULL if the mention does not move. */
static window *window_of(const windows *w, const mention *m)
{
    scope *s = w->scope;
    const nest *draft = w->resolved->draft;
    if (m->computed_axes)
        return NULL;
    window made = {.name = m->node->name, .motion = ARENA_NEW(s->arena, affine, m->node->count)};
    bool moves = false;
    for (int axis = 0; axis < m->node->count; axis++) {
        affine *rest = &m->subscripts[axis];
        made.motion[axis] = take_motion(w, rest);
        made.range[axis] = loops_are_empty(affine_loops(rest), draft) ? (interval){0, -1} : affine_range(rest, draft);
        if (affine_loops(&made.motion[axis])) {
            moves = true;
            continue;
        }
        /* What lies outside the array on this axis stays outside the window, which is padded alike. */
        int64_t length = scope_array(s, made.name)->array->shape[axis], low = max64(made.range[axis].low, 0);
        made.range[axis] = (interval){low, max64(min64(made.range[axis].high, length - 1), low - 1)};
    }
    return moves ? ARENA_COPY(s->arena, &made, 1) : NULL;
}

/* Widens `known` to hold `other`, if they move together and that copies no more than two windows would. */
static bool absorb(window *known, const window *other, int rank)
{
    if (known->name != other->name)
        return false;
    window both = *known;
    double volumes[3] = {1, 1, 1};
    for (int axis = 0; axis < rank; axis++) {
        if (!affine_equal(&known->motion[axis], &other->motion[axis]))
            return false;
        interval x = known->range[axis], y = other->range[axis];
        both.range[axis] = (interval){min64(x.low, y.low), max64(x.high, y.high)};
        volumes[0] *= (double)(x.high - x.low + 1);
        volumes[1] *= (double)(y.high - y.low + 1);
        volumes[2] *= (double)(both.range[axis].high - both.range[axis].low + 1);
    }
    if (volumes[2] > volumes[0] + volumes[1])
        return false;
    *known = both;
    return true;
}

static void make_array(scope *s, window *of)
{
    array made = *scope_array(s, of->name)->array;
    int64_t *shape = ARENA_NEW(s->arena, int64_t, made.rank);
    for (int axis = 0; axis < made.rank; axis++)
        shape[axis] = of->range[axis].high - of->range[axis].low + 1;
    made.shape = shape;
    made.symmetry = NULL;
    array_forget_storage(&made);
    made.name = scope_temporary_name(s, of->name, "part");
    of->array = ARENA_COPY(s->arena, &made, 1);
}

windows windows_place(scope *s, const resolved *r, bool first_is_written)
{
    windows w = {s, r, ARENA_NEW(s->arena, window *, r->mention_count)};
    for (int k = 0; r->fixed && k < r->mention_count; k++) {
        window *own = w.of_mention[k] = window_of(&w, &r->mentions[k]);
        for (int earlier = first_is_written; own && w.of_mention[k] == own && earlier < k; earlier++)
            if (w.of_mention[earlier] && absorb(w.of_mention[earlier], own, r->mentions[k].node->count))
                w.of_mention[k] = w.of_mention[earlier];
    }
    for (int k = 0; k < r->mention_count; k++) {
        window *own = w.of_mention[k];
        if (own && !own->array)
            make_array(s, own);
        for (int axis = 0; own && axis < own->array->rank; axis++)
            r->mentions[k].subscripts[axis].constant -= own->range[axis].low;
    }
    return w;
}

const array *windows_array(const windows *w, int mention)
{
    const window *own = w->of_mention[mention];
    return own ? own->array : scope_array(w->scope, w->resolved->mentions[mention].node->name)->array;
}

/* A read of the window if there is no `part`, else a write. */
static const value *add_move(const windows *w, const window *of, const value *whole, const value *part)
{
    scope *s = w->scope;
    call c = {.kind = part ? CALL_WRITE_WINDOW : CALL_READ_WINDOW, .name = of->name->text, .at = s->statement->at};
    const value *result = scope_new_value(s, part ? whole->array : of->array);
    ARENA_PUSH(s->arena, c.results, c.result_count)->value = result;
    ARENA_PUSH(s->arena, c.arguments, c.argument_count)->value = whole;
    if (part)
        ARENA_PUSH(s->arena, c.arguments, c.argument_count)->value = part;
    affine *corner = ARENA_NEW(s->arena, affine, of->array->rank);
    loop_set moving = 0;
    for (int axis = 0; axis < of->array->rank; axis++) {
        corner[axis].constant = of->range[axis].low;
        moving |= affine_loops(&of->motion[axis]);
    }
    for (int place = 0; moving; moving &= moving - 1, place++) {
        int l = __builtin_ctz(moving);
        ARENA_PUSH(s->arena, c.arguments, c.argument_count)->value = w->resolved->indices[l]->fixed;
        for (int axis = 0; axis < of->array->rank; axis++)
            corner[axis].coefficient[place] = of->motion[axis].coefficient[l];
    }
    c.corner = corner;
    scope_add_statement(s, (statement){.kind = STATEMENT_CALL, .call = ARENA_COPY(s->arena, &c, 1)});
    return result;
}

const value *windows_read(const windows *w, int mention, const value *whole)
{
    window *own = w->of_mention[mention];
    if (own && !own->read)
        own->read = add_move(w, own, whole, NULL);
    return own ? own->read : whole;
}

const value *windows_write(const windows *w, const value *whole, const value *part)
{
    return w->of_mention[0] ? add_move(w, w->of_mention[0], whole, part) : part;
}

double windows_index_reach(const windows *w, affine index)
{
    const affine motion = take_motion(w, &index);
    const interval range = affine_range(&index, w->resolved->draft);
    double reach = fmax(fabs((double)range.low), fabs((double)range.high));
    for (loop_set moving = affine_loops(&motion); moving; moving &= moving - 1) {
        const int l = __builtin_ctz(moving);
        reach += fabs((double)motion.coefficient[l]) * (double)(w->resolved->indices[l]->passes - 1);
    }
    return reach;
}

const expr *windows_index_value(const windows *w, affine index)
{
    arena *a = w->scope->arena;
    const bool fits = windows_index_reach(w, index) <= 1 << FLT_MANT_DIG;
    affine motion = take_motion(w, &index);
    bool has_rest = affine_loops(&index) || index.constant || !affine_loops(&motion);
    const expr *sum = has_rest ? expr_index(a, &index) : NULL;
    for (loop_set moving = affine_loops(&motion); moving; moving &= moving - 1) {
        int l = __builtin_ctz(moving);
        const expr *term =
            draft_read(a, w->resolved->draft, w->resolved->indices[l]->fixed, draft_lone_subscripts(a, 0));
        if (motion.coefficient[l] != 1)
            term = expr_binary(a, EXPR_MULTIPLY, expr_number(a, (double)motion.coefficient[l]), term);
        sum = sum ? expr_binary(a, EXPR_ADD, sum, term) : term;
    }
    return affine_loops(&motion) && !fits ? expr_unary(a, EXPR_F64, sum) : sum;
}
