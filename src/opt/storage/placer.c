#include "opt/storage/placer.h"

#include "loopnest/draft.h"

#include <math.h>

typedef struct conversion {
    const value *value;
    struct conversion *next;
} conversion;

const value *placer_value(const storage_placer *s, const value *v)
{
    return v ? s->builder.program->values[v->id] : NULL;
}

static array *unbound_array(arena *a, const array *model)
{
    array *made = ARENA_COPY(a, model, 1);
    array_forget_storage(made);
    made->symmetry = NULL;
    return made;
}

const value *placer_store(storage_placer *s, const value *v, uint32_t sparse_axes, double entries)
{
    s->values[v->id]->depth = s->builder.depth;
    if (sparse_axes == v->array->sparse_axes && (!sparse_axes || array_binds_storage(v->array)))
        return placer_value(s, v);
    array *of = unbound_array(s->arena, v->array);
    of->sparse_axes = sparse_axes;
    of->entries = sparse_axes ? fmin(entries, array_extent_of(of, sparse_axes)) : 0;
    return s->builder.program->values[v->id] = ARENA_COPY(s->arena, (&(value){.array = of, .id = v->id}), 1);
}

value *placer_new_value(storage_placer *s, const array *model, const char *suffix)
{
    arena *a = s->arena;
    array *of = unbound_array(a, model);
    of->name = suffix ? arena_format(a, "%.200s_%s", model->name, suffix) : model->name;
    value *v = builder_new_value(&s->builder, of);
    int count = v->id;
    *ARENA_PUSH(a, s->values, count) = ARENA_COPY(a, (&(placed_value){.depth = s->builder.depth}), 1);
    return v;
}

void placer_add_nest(storage_placer *s, nest *n)
{
    s->values[n->references[0].value->id]->maker = n;
    builder_add(&s->builder, statement_of_nest(n));
}

void placer_add_copy(storage_placer *s, const value *to, const value *from, position at)
{
    placer_add_nest(s, draft_whole_copy(s->arena, to, from, at));
}

const value *placer_converted(storage_placer *s, const value *v, uint32_t sparse_axes, position at)
{
    if (!v || v->array->sparse_axes == sparse_axes)
        return v;
    placed_value *own = s->values[v->id];
    for (const conversion *c = own->conversions; c; c = c->next)
        if (c->value->array->sparse_axes == sparse_axes)
            return c->value;
    const int depth = s->builder.depth;
    s->builder.depth = own->depth;
    const value *copy = placer_store(s, placer_new_value(s, v->array, sparse_axes ? "sparse" : NULL), sparse_axes,
                                     array_density(v->array) * array_extent_of(v->array, sparse_axes));
    placer_add_copy(s, copy, v, at);
    s->builder.depth = depth;
    own->conversions = ARENA_COPY(s->arena, (&(conversion){copy, own->conversions}), 1);
    return copy;
}
