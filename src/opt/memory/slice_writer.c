#include "opt/memory/slice_writer.h"

#include "loopnest/draft.h"
#include "opt/memory/release.h"

typedef struct {
    builder *builder;
    const batch *batch;
    block *outer;
    const value **so_far; /* by use: the whole array, or the total, that earlier slices have left */
    /* The `for` that is being written. */
    repetition *loop;
    int64_t start, size;
    const value **own; /* by use: what stands for a member's result in a pass */
    table arrays, windows;
} slice_writer;

static const value *new_slice(slice_writer *w, const array *whole, int axis)
{
    const uintptr_t key[] = {(uintptr_t)whole, (uintptr_t)axis};
    void **slot = table_slot(&w->arrays, key, sizeof key);
    if (!*slot) {
        arena *a = w->builder->arena;
        array *part = builder_new_array(w->builder, whole, arena_format(a, "%s_slice", whole->name));
        int64_t *shape = ARENA_COPY(a, whole->shape, whole->rank);
        shape[axis] = w->size;
        part->shape = shape;
        part->pad = whole->pad;
        *slot = part;
    }
    return builder_new_value(w->builder, *slot);
}

/* Given a part, writes it into the whole; else reads one. */
static const value *add_window(slice_writer *w, const value *whole, const value *part, int axis)
{
    arena *a = w->builder->arena;
    const value *result = part ? builder_new_value(w->builder, whole->array) : new_slice(w, whole->array, axis);
    affine *corner = ARENA_NEW(a, affine, whole->array->rank);
    corner[axis] = (affine){.coefficient = {w->size}, .constant = w->start};
    call *c = ARENA_NEW(a, call, 1);
    *c = (call){part ? CALL_WRITE_WINDOW : CALL_READ_WINDOW, whole->array->name, w->loop->at, .corner = corner};
    ARENA_PUSH(a, c->results, c->result_count)->value = result;
    ARENA_PUSH(a, c->arguments, c->argument_count)->value = whole;
    if (part)
        ARENA_PUSH(a, c->arguments, c->argument_count)->value = part;
    ARENA_PUSH(a, c->arguments, c->argument_count)->value = w->loop->index;
    block_append(a, &w->loop->body, statement_of_call(c));
    return result;
}

static const value *read_slice(slice_writer *w, const value *v, int axis)
{
    const value *own = w->own[def_use_find(w->batch->def_use, v)->number];
    if (own || axis < 0)
        return own ? own : v;
    const int key[] = {v->id, axis};
    if (!table_find(&w->windows, key, sizeof key)) {
        const value *window = add_window(w, v, NULL, axis);
        *table_slot(&w->windows, key, sizeof key) = (void *)window;
    }
    return table_find(&w->windows, key, sizeof key);
}

/* After the last slice the value is the member's own result again. */
static void carry(slice_writer *w, const value_use *u, const value *initial, const value *inside, const value *next)
{
    const bool is_last = w->start + w->size * w->loop->passes == w->batch->extent;
    const carried_value c = {.initial = w->so_far[u->number] ? w->so_far[u->number] : initial,
                             .inside = inside,
                             .next = next,
                             .final = is_last ? u->value : builder_new_value(w->builder, u->value->array)};
    w->so_far[u->number] = c.final;
    *ARENA_PUSH(w->builder->arena, w->loop->carried, w->loop->carried_count) = c;
}

/* What a total holds before the first slice. */
static const value *start_of_total(slice_writer *w, const nest *n)
{
    if (n->base || n->reduce == REDUCE_SUM || w->start)
        return n->base;
    arena *a = w->builder->arena;
    nest *whole = draft_over_array(a, builder_new_value(w->builder, n->references[0].value->array));
    whole->at = n->at;
    nest *fill = draft_finish(a, whole, whole->references[0], expr_number(a, reduction_identity(n->reduce)), 0, NULL);
    block_append(a, w->outer, statement_of_nest(fill));
    return fill->references[0].value;
}

/* The members that add to one total share what is carried, which the first of them makes for the last. */
static void carry_total(slice_writer *w, const value_use *u)
{
    const def_use *s = w->batch->def_use;
    const nest *n = u->nest;
    const value *inside = builder_new_value(w->builder, u->value->array);
    for (;; u = s->results[u->readers[0]].uses[0]) {
        w->own[u->number] = builder_new_value(w->builder, u->value->array);
        if (!u->reader_count || batch_exports(w->batch, u))
            break;
    }
    carry(w, u, start_of_total(w, n), inside, w->own[u->number]);
}

static void add_member(slice_writer *w, int place)
{
    arena *a = w->builder->arena;
    const nest *whole = def_use_nest(w->batch->def_use, place);
    const value_use *u = w->batch->def_use->results[place].uses[0];
    const int l = w->batch->loops[place], axis = batch_axis(&whole->references[0], l);
    nest *n = nest_copy(a, whole);
    n->loops[l].extent = w->size;
    for (int r = 1; r < n->reference_count; r++)
        n->references[r].value = read_slice(w, n->references[r].value, batch_axis(&n->references[r], l));
    if (axis < 0 && !w->own[u->number]) {
        carry_total(w, u);
        n->base = w->loop->carried[w->loop->carried_count - 1].inside;
        n->accumulates = true;
    } else if (n->base) {
        n->base = read_slice(w, n->base, axis);
    }
    if (axis >= 0)
        w->own[u->number] = new_slice(w, u->value->array, axis);
    n->references[0].value = w->own[u->number];
    block_append(a, &w->loop->body, statement_of_nest(n));
    if (axis >= 0 && batch_exports(w->batch, u)) {
        const value *inside = builder_new_value(w->builder, u->value->array);
        carry(w, u, NULL, inside, add_window(w, inside, w->own[u->number], axis));
    }
}

static void add_loop(slice_writer *w, int64_t start, int64_t size, int64_t passes)
{
    arena *a = w->builder->arena;
    const def_use *s = w->batch->def_use;
    const array model = {.shape = ARENA_NEW(a, int64_t, 0), .type = DTYPE_F64};
    w->loop = ARENA_COPY(a, (&(repetition){.passes = passes, .of_slices = true}), 1);
    w->loop->index = builder_new_temporary(w->builder, &model, "slice");
    w->start = start;
    w->size = size;
    w->own = ARENA_NEW(a, const value *, s->all.count);
    w->arrays = w->windows = (table){.arena = a};
    for (int place = 0; place < s->block.count; place++) {
        if (w->batch->loops[place] < 0)
            continue;
        if (!w->loop->body.count)
            w->loop->at = def_use_nest(s, place)->at;
        add_member(w, place);
    }
    w->loop->body = release_early(a, w->builder->program, w->loop, w->loop->body);
    block_append(a, w->outer, statement_of_repetition(w->loop));
}

block slice_write(builder *x, const batch *b, int64_t size)
{
    const def_use *s = b->def_use;
    block written = {0};
    slice_writer w = {x, b, &written, .so_far = ARENA_NEW(x->arena, const value *, s->all.count)};
    for (int place = 0; place < s->block.count; place++)
        if (b->loops[place] < 0 && !b->follows[place])
            block_append(x->arena, &written, s->block.statements[place]);
    add_loop(&w, 0, size, b->extent / size);
    if (b->extent % size)
        add_loop(&w, b->extent - b->extent % size, b->extent % size, 1);
    for (int place = 0; place < s->block.count; place++)
        if (b->follows[place])
            block_append(x->arena, &written, s->block.statements[place]);
    return written;
}
