/* Both blocks make the most passes. If there is an `until`, each pass is guarded by a block of at most one pass. */
#include "ad/unfold.h"

#include "ad/pass.h"
#include "loopnest/draft.h"

#include <float.h>
#include <string.h>

typedef struct {
    expansion *expansion;
    const repetition *forward, *reverse;
    const value **histories; /* for each restored value: all that it held, with the pass as the first axis */
    const value *count;      /* of the passes that were made, if there is an `until` */
} unfolding;

static const value *new_scalar(expansion *x, const char *name, dtype type)
{
    const array model = {.shape = ARENA_NEW(x->arena, int64_t, 0), .type = type};
    return expansion_new_value(x, expansion_new_array(x, &model, name));
}

static const array *with_first_axis(expansion *x, const array *of, int64_t extent, const char *role)
{
    int64_t *shape = ARENA_NEW(x->arena, int64_t, of->rank + 1);
    shape[0] = extent;
    for (int axis = 0; axis < of->rank; axis++)
        shape[axis + 1] = of->shape[axis];
    const array model = {.rank = of->rank + 1, .shape = shape, .type = of->type};
    return expansion_new_array(x, &model, arena_format(x->arena, "%s_%s", of->name, role));
}

/* A copy between a state and a window of its history, which has one more axis. */
static bool copy_state(expansion *x, const value *state, const value *window, bool to_window)
{
    nest *draft = draft_over_array(x->arena, state);
    reference sides[] = {draft->references[0], {window, ARENA_NEW(x->arena, affine, window->array->rank)}};
    memcpy(sides[1].subscripts + 1, sides[0].subscripts, (size_t)state->array->rank * sizeof(affine));
    const reference from = sides[!to_window];
    return expansion_emit(x, draft, sides[to_window], draft_read(x->arena, draft, from.value, from.subscripts), 0,
                          NULL);
}

/* At `start` plus or minus the index. Given a window, it writes that; else it reads. */
static void move_window(expansion *x, const value *result, const value *history, const value *window,
                        const value *index, int64_t start)
{
    arena *a = x->arena;
    affine *corner = ARENA_NEW(a, affine, history->array->rank);
    corner[0] = (affine){.coefficient = {window ? 1 : -1}, .constant = start};
    call c = {.kind = window ? CALL_WRITE_WINDOW : CALL_READ_WINDOW, .name = result->array->name, .at = x->at};
    c.corner = corner;
    ARENA_PUSH(a, c.results, c.result_count)->value = result;
    ARENA_PUSH(a, c.arguments, c.argument_count)->value = history;
    if (window)
        ARENA_PUSH(a, c.arguments, c.argument_count)->value = window;
    ARENA_PUSH(a, c.arguments, c.argument_count)->value = index;
    expansion_add_call(x, ARENA_COPY(a, &c, 1));
}

/* result = number + v, or number - v. */
static bool set_scalar(expansion *x, const value *result, double number, expr_kind sign, const value *v)
{
    nest *draft = draft_over_array(x->arena, result);
    const expr *read = draft_read(x->arena, draft, v, draft->references[0].subscripts);
    const expr *body = expr_binary(x->arena, sign, expr_number(x->arena, number), read);
    return expansion_emit(x, draft, draft->references[0], body, 0, NULL);
}

static int carry(expansion *x, repetition *r, const array *of)
{
    const carried_value c = {.inside = expansion_new_value(x, of), .final = expansion_new_value(x, of)};
    *ARENA_PUSH(x->arena, r->carried, r->carried_count) = c;
    return r->carried_count - 1;
}

/* Opens a `for` that carries what the model does, and of which the copier knows nothing yet. */
static repetition *open_for(expansion *x, const repetition *model)
{
    repetition *r = ARENA_COPY(x->arena, (&(repetition){.at = model->at, .passes = model->passes}), 1);
    r->index = model->index ? expansion_new_value(x, model->index->array) : new_scalar(x, "pass", DTYPE_F64);
    for (int k = 0; k < model->carried_count; k++) {
        carry(x, r, model->carried[k].inside->array);
        r->carried[k].initial = model->carried[k].initial;
    }
    expansion_open(x, r);
    return r;
}

/* Adds one pass of the model, as a block of its own, which starts from the values that `outer` carries. */
static repetition *open_pass(pass *p, const repetition *model, const repetition *outer)
{
    repetition one = {.at = model->at, .passes = 1, .until = model->until, .carried_count = model->carried_count};
    one.carried = model->carried;
    repetition *copy = copier_enter(&p->copier, &one);
    for (int k = 0; k < model->carried_count; k++)
        copy->carried[k].initial = outer->carried[k].inside;
    expansion_open(p->expansion, copy);
    return copy;
}

static bool close_pass(pass *p, const repetition *model, repetition *copy, repetition *outer)
{
    if (!pass_copy(p, &model->body))
        return false;
    copier_leave(&p->copier, model, copy);
    copy->record = NULL;
    for (int k = 0; k < model->carried_count; k++)
        outer->carried[k].next = copy->carried[k].final;
    expansion_close(p->expansion);
    return true;
}

static bool write_history(unfolding *u, repetition *r, int restored)
{
    expansion *x = u->expansion;
    const value *was = u->reverse->restored[restored].was;
    int c = 0;
    while (u->forward->carried[c].inside != was)
        c++;
    const int number = carry(x, r, with_first_axis(x, was->array, r->passes, "history"));
    carried_value *history = &r->carried[number];
    const value *window = expansion_new_value(x, with_first_axis(x, was->array, 1, "part"));
    if (!copy_state(x, r->carried[c].inside, window, true))
        return false;
    x->facts[window->id]->detached = x->facts[was->id]->detached;
    history->next = expansion_new_value(x, history->inside->array);
    move_window(x, history->next, history->inside, window, r->index, 0);
    u->histories[restored] = history->final;
    return true;
}

static bool add_writer(unfolding *u)
{
    expansion *x = u->expansion;
    repetition *r = open_for(x, u->forward);
    for (int k = 0; k < u->reverse->restored_count; k++)
        if (!write_history(u, r, k))
            return false;
    pass p = pass_start(x);
    if (u->forward->index)
        copier_bind(&p.copier, u->forward->index, r->index);
    repetition *one = open_pass(&p, u->forward, r);
    if (u->forward->until) {
        const array *counter = new_scalar(x, "passes", DTYPE_F64)->array;
        const int outer = carry(x, r, counter), inner = carry(x, one, counter);
        one->carried[inner].initial = r->carried[outer].inside;
        one->carried[inner].next = expansion_new_value(x, counter);
        r->carried[outer].next = one->carried[inner].final;
        u->count = r->carried[outer].final;
        if (!set_scalar(x, one->carried[inner].next, 1, EXPR_ADD, one->carried[inner].inside))
            return false;
    }
    if (!close_pass(&p, u->forward, one, r))
        return false;
    expansion_close(x);
    return true;
}

static nest *test_not_made(const unfolding *u, const value *number)
{
    expansion *x = u->expansion;
    nest *draft = draft_over_array(x->arena, new_scalar(x, "until", DTYPE_F64));
    affine *none = draft->references[0].subscripts;
    const expr *own = draft_read(x->arena, draft, number, none), *count = draft_read(x->arena, draft, u->count, none);
    return expansion_finish(x, draft, draft->references[0], expr_binary(x->arena, EXPR_GREATER_EQUAL, own, count), 0);
}

static const repetition *add_reader(const unfolding *u)
{
    expansion *x = u->expansion;
    const repetition *model = u->reverse;
    repetition *r = open_for(x, model);
    pass p = pass_start(x);
    const int64_t last = r->passes - 1;
    const value *number = new_scalar(x, "reversed", r->index->array->type);
    if (!set_scalar(x, number, (double)last, EXPR_SUBTRACT, r->index))
        return NULL;
    if (model->index)
        copier_bind(&p.copier, model->index, number);
    p.copier.mirrored = model->index;
    p.copier.mirror = r->index;
    p.copier.last_pass = last;
    for (int k = 0; k < model->restored_count; k++) {
        const value *state = copier_renew(&p.copier, model->restored[k].value);
        const value *window = expansion_new_value(x, with_first_axis(x, state->array, 1, "part"));
        move_window(x, window, u->histories[k], NULL, r->index, last);
        if (!copy_state(x, state, window, false))
            return NULL;
    }
    repetition *one = open_pass(&p, model, r);
    one->until = u->count ? test_not_made(u, number) : NULL;
    if ((u->count && !one->until) || !close_pass(&p, model, one, r))
        return NULL;
    expansion_close(x);
    return r;
}

const repetition *unfold_reverse_block(expansion *x, const repetition *reverse)
{
    unfolding u = {x, x->facts[reverse->reverses->id]->recorded, reverse,
                   ARENA_NEW(x->arena, const value *, reverse->restored_count), NULL};
    bool fits = reverse->passes <= INT64_C(1) << DBL_MANT_DIG;
    for (int k = 0; k < reverse->restored_count; k++)
        fits &= reverse->restored[k].was->array->rank < ARRAY_MAX_RANK;
    if (fits)
        return add_writer(&u) ? add_reader(&u) : NULL;
    diag_set(x->diag, HBLTILE_UNSUPPORTED, x->at,
             "this derivative keeps every pass of the block on line %d in an array, which would be past a limit",
             reverse->at.line);
    return NULL;
}
