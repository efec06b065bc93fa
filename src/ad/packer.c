#include "ad/packer.h"

typedef struct repacked {
    repacking how;
    const value *value;
    struct repacked *next;
} repacked;

const value *packer_new_value(packer *s, const array *model, const packing *layout)
{
    arena *a = s->arena;
    int64_t *shape = ARENA_NEW(a, int64_t, layout->rank);
    for (int axis = 0; axis < layout->rank; axis++)
        shape[axis] = layout->axes[axis].extent;
    array *of = ARENA_COPY(a, model, 1);
    of->rank = layout->rank;
    of->shape = shape;
    of->symmetry = NULL;
    int count = s->program->value_count;
    value *v = ARENA_COPY(a, (&(value){.array = of, .id = count}), 1);
    *ARENA_PUSH(a, s->program->values, s->program->value_count) = v;
    *ARENA_PUSH(a, s->holdings, count) =
        ARENA_COPY(a, (&(holding){.home = v, .layout = packing_whole(a, of), .depth = s->depth}), 1);
    return v;
}

static void add_at(packer *s, int depth, statement made)
{
    *ARENA_PUSH(s->arena, s->open[depth]->statements, s->open[depth]->count) = made;
}

void packer_add(packer *s, statement made)
{
    add_at(s, s->depth, made);
}

static bool same_repacking(const repacking *r, const repacking *other)
{
    return r->weighted == other->weighted && packing_equal(&r->to, &other->to) && packing_equal(&r->from, &other->from);
}

const value *packer_gather(packer *s, const value *v, const packing *to, const uint8_t *from, uint32_t weighted,
                           position at)
{
    arena *a = s->arena;
    holding *h = s->holdings[v->id];
    int64_t extents[ARRAY_MAX_RANK] = {0};
    for (int axis = 0; axis < v->array->rank; axis++)
        extents[from[axis]] = v->array->shape[axis];
    repacking how = {*to, {h->layout.rank, ARENA_NEW(a, fold, h->layout.rank)}, weighted};
    for (int axis = 0; axis < how.from.rank; axis++)
        how.from.axes[axis] = fold_renamed(a, &h->layout.axes[axis], from, extents);
    if (!weighted && packing_equal(&how.to, &how.from))
        return h->home;
    for (const repacked *copy = h->copies; copy; copy = copy->next)
        if (same_repacking(&copy->how, &how))
            return copy->value;
    const value *result = packing_is_whole(to) ? v : packer_new_value(s, v->array, to);
    h->copies = ARENA_COPY(a, (&(repacked){how, result, h->copies}), 1);
    call c = {.kind = CALL_REPACK, .name = v->array->name, .at = at, .repacking = &h->copies->how};
    ARENA_PUSH(a, c.results, c.result_count)->value = result;
    ARENA_PUSH(a, c.arguments, c.argument_count)->value = h->home;
    add_at(s, h->depth, (statement){.kind = STATEMENT_CALL, .call = ARENA_COPY(a, &c, 1)});
    return result;
}

const value *packer_packed(packer *s, const value *v, const packing *to, position at)
{
    return packer_gather(s, v, to, permutation_identity().to, 0, at);
}
