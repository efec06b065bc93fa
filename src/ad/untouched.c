/* Each partial write on the way from `inside` to `next` is done again, on the mask and with 0 as its right side. */
#include "ad/untouched.h"

#include "loopnest/copier.h"
#include "loopnest/draft.h"
#include "loopnest/flow.h"

typedef struct {
    expansion *expansion;
    table makers;
    table masks; /* by value, each a `known_mask` */
    table arrays;
    copier indices;
    const statement *current;
    bool passed_extreme;
    bool failed;
} tracer;

typedef struct {
    const value *mask; /* NULL stands for zeros */
} known_mask;

static void note_maker(void *context, const value *v)
{
    tracer *t = context;
    *table_slot(&t->makers, &v, sizeof v) = (void *)t->current;
}

static void note_makers(tracer *t, const block *b)
{
    for (const statement *s = b->statements; s < b->statements + b->count; s++) {
        t->current = s;
        statement_visit_results(s, note_maker, t);
        if (s->kind == STATEMENT_REPETITION)
            note_makers(t, &s->repetition->body);
    }
}

static const value *new_mask(tracer *t, const value *v)
{
    expansion *x = t->expansion;
    void **slot = table_slot(&t->arrays, &v->array, sizeof v->array);
    if (!*slot)
        *slot = (void *)expansion_new_array(x, v->array, arena_format(x->arena, "%s_untouched", v->array->name));
    return expansion_new_value(x, *slot);
}

static const value *remember(tracer *t, const value *v, const value *mask)
{
    *table_slot(&t->masks, &v, sizeof v) = ARENA_COPY(t->expansion->arena, &(known_mask){mask}, 1);
    return mask;
}

static const value *filled(tracer *t, const value *v, double number)
{
    arena *a = t->expansion->arena;
    nest *draft = draft_over_array(a, new_mask(t, v));
    t->failed |= !expansion_emit(t->expansion, draft, draft->references[0], expr_number(a, number), 0, NULL);
    return draft->references[0].value;
}

static const value *mask_of(tracer *t, const value *v);

static const value *through_nest(tracer *t, const nest *n)
{
    arena *a = t->expansion->arena;
    if (untouched_may_keep(n)) {
        t->passed_extreme = true;
        return mask_of(t, n->base);
    }
    const nest *written = draft_of_left_side(a, n);
    const bool is_whole = !written->constraint_count && reference_fills_array(&n->references[0], n);
    const value *before = is_whole ? NULL : mask_of(t, n->base);
    if (!before)
        return NULL;
    const reference left = {new_mask(t, n->references[0].value), n->references[0].subscripts};
    nest *clearing = expansion_emit(t->expansion, written, left, expr_number(a, 0), 0, before);
    t->failed |= !clearing;
    if (clearing)
        clearing->accumulates = false;
    return left.value;
}

static const value *through_window(tracer *t, const call *c)
{
    arena *a = t->expansion->arena;
    const int arrays = c->kind == CALL_WRITE_WINDOW ? 2 : 1;
    const value *masks[] = {mask_of(t, c->arguments[0].value), arrays > 1 ? mask_of(t, c->arguments[1].value) : NULL};
    if (!masks[0] && !masks[1])
        return NULL;
    call *copy = ARENA_COPY(a, c, 1);
    copy->arguments = ARENA_COPY(a, c->arguments, c->argument_count);
    for (int k = 0; k < c->argument_count; k++) {
        const value *own = c->arguments[k].value;
        copy->arguments[k].value = k >= arrays ? copier_image(&t->indices, own)
                                   : masks[k]  ? masks[k]
                                               : filled(t, own, 0);
    }
    copy->results = ARENA_COPY(a, &(call_operand){.value = new_mask(t, c->results[0].value)}, 1);
    copy->name = copy->results[0].value->array->name;
    expansion_add_call(t->expansion, copy);
    return copy->results[0].value;
}

/* Without an index, every pass writes the same elements. */
static const value *through_block(tracer *t, const repetition *r, const value *final)
{
    expansion *x = t->expansion;
    const carried_value *c = r->carried;
    while (c < r->carried + r->carried_count && c->final != final)
        c++;
    const value *before = c < r->carried + r->carried_count ? mask_of(t, c->initial) : NULL;
    if (!before || !r->passes)
        return before;
    if (!r->index) {
        remember(t, c->inside, before);
        return mask_of(t, c->next);
    }
    repetition *copy = ARENA_COPY(x->arena, (&(repetition){.at = r->at, .passes = r->passes}), 1);
    copy->index = expansion_new_value(x, r->index->array);
    copier_bind(&t->indices, r->index, copy->index);
    carried_value mask = {.initial = before, .inside = new_mask(t, final), .final = new_mask(t, final)};
    remember(t, c->inside, mask.inside);
    expansion_open(x, copy);
    mask.next = mask_of(t, c->next);
    const bool is_whole = !mask.next;
    mask.next = is_whole ? mask.inside : mask.next;
    *ARENA_PUSH(x->arena, copy->carried, copy->carried_count) = mask;
    expansion_close(x);
    return is_whole ? NULL : mask.final;
}

static const value *mask_of(tracer *t, const value *v)
{
    const known_mask *known = table_find(&t->masks, &v, sizeof v);
    const statement *s = table_find(&t->makers, &v, sizeof v);
    if (known || !s)
        return known ? known->mask : NULL;
    if (s->kind == STATEMENT_CALL)
        return remember(t, v, call_moves_window(s->call) ? through_window(t, s->call) : NULL);
    return remember(t, v, s->kind == STATEMENT_NEST ? through_nest(t, s->nest) : through_block(t, s->repetition, v));
}

static const value *where_unchanged(tracer *t, const carried_value *c, const value *mask)
{
    arena *a = t->expansion->arena;
    nest *draft = draft_over_array(a, new_mask(t, c->final));
    affine *whole = draft->references[0].subscripts;
    const expr *start = c->initial ? draft_read(a, draft, c->initial, whole) : expr_number(a, 0);
    const expr *same = expr_binary(a, EXPR_EQUAL, draft_read(a, draft, c->final, whole), start);
    const expr *body = expr_binary(a, EXPR_MULTIPLY, draft_read(a, draft, mask, whole), same);
    t->failed |= !expansion_emit(t->expansion, draft, draft->references[0], body, 0, NULL);
    return draft->references[0].value;
}

bool untouched_may_keep(const nest *n)
{
    return n->base && n->accumulates && (n->reduce == REDUCE_MAX || n->reduce == REDUCE_MIN);
}

bool untouched_elements(expansion *x, const repetition *r, const carried_value *c, const value **mask)
{
    const table empty = {.arena = x->arena};
    tracer t = {x, empty, empty, empty, .indices = {.arena = x->arena, .images = empty}};
    note_makers(&t, &r->body);
    remember(&t, c->inside, filled(&t, c->inside, 1));
    *mask = mask_of(&t, c->next);
    if (*mask && t.passed_extreme)
        *mask = where_unchanged(&t, c, *mask);
    return !t.failed;
}
