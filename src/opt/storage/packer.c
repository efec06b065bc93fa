#include "opt/storage/packer.h"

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
    const value *v = builder_new_value(&s->builder, of);
    int count = v->id;
    *ARENA_PUSH(a, s->holdings, count) =
        ARENA_COPY(a, (&(holding){.home = v, .layout = packing_whole(a, of), .depth = s->builder.depth}), 1);
    return v;
}

static bool same_repacking(const repacking *r, const repacking *other)
{
    return r->weighted == other->weighted && packing_equal(&r->to, &other->to) && packing_equal(&r->from, &other->from);
}

static repacking repacking_of(arena *a, const array *of, const packing *layout, const packing *to, const uint8_t *from)
{
    int64_t extents[ARRAY_MAX_RANK] = {0};
    for (int axis = 0; axis < of->rank; axis++)
        extents[from[axis]] = of->shape[axis];
    repacking how = {*to, {layout->rank, ARENA_NEW(a, fold, layout->rank)}, 0};
    for (int axis = 0; axis < layout->rank; axis++)
        how.from.axes[axis] = fold_renamed(a, &layout->axes[axis], from, extents);
    return how;
}

static const value *add_repacking(packer *s, const value *v, const value *source, repacking how, position at)
{
    arena *a = s->arena;
    holding *h = s->holdings[v->id];
    if (!how.weighted && packing_equal(&how.to, &how.from))
        return source;
    for (const repacked *copy = h->copies; copy; copy = copy->next)
        if (same_repacking(&copy->how, &how))
            return copy->value;
    const value *result = packing_is_whole(&how.to) ? v : packer_new_value(s, v->array, &how.to);
    h->copies = ARENA_COPY(a, (&(repacked){how, result, h->copies}), 1);
    call c = {.kind = CALL_REPACK, .name = v->array->name, .at = at, .repacking = &h->copies->how};
    ARENA_PUSH(a, c.results, c.result_count)->value = result;
    ARENA_PUSH(a, c.arguments, c.argument_count)->value = source;
    block_append(a, s->builder.open[h->depth], statement_of_call(ARENA_COPY(a, &c, 1)));
    return result;
}

/* The layout with each group of groups opened into those, unless it is wanted as it is. */
static packing opened(arena *a, const array *of, const packing *layout, const repacking *how)
{
    fold groups[ARRAY_MAX_RANK];
    int count = 0;
    for (int axis = 0; axis < layout->rank; axis++) {
        const fold *f = &layout->axes[axis];
        bool opens = f->parts == 1 && f->children->items;
        for (int k = 0; k < how->to.rank; k++)
            opens = opens && !fold_equal(&how->to.axes[k], &how->from.axes[axis]);
        for (int k = 0; k < (opens ? f->items : 1); k++)
            groups[count++] = opens ? f->children[k] : *f;
    }
    return packing_of_groups(a, of, groups, count);
}

/* Two steps that each open one level of groups are several times as fast as one that opens both. */
const value *packer_gather(packer *s, const value *v, const packing *to, const uint8_t *from, uint32_t weighted,
                           position at)
{
    arena *a = s->arena;
    const holding *h = s->holdings[v->id];
    repacking how = repacking_of(a, v->array, &h->layout, to, from);
    const packing between = opened(a, v->array, &h->layout, &how);
    const value *source =
        add_repacking(s, v, h->home, repacking_of(a, v->array, &h->layout, &between, permutation_identity().to), at);
    how = repacking_of(a, v->array, &between, to, from);
    how.weighted = weighted;
    return add_repacking(s, v, source, how, at);
}

const value *packer_packed(packer *s, const value *v, const packing *to, position at)
{
    return packer_gather(s, v, to, permutation_identity().to, 0, at);
}
