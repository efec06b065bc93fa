#include "exec/repack.h"

#include "base/integer.h"
#include "exec/runtime_symmetry.h"
#include "loopnest/fold.h"

#include <assert.h>
#include <inttypes.h>

/* A table pays once it serves a few rows, and has to stay in the second cache. A long row is copied without. */
enum { AMPLE_TABLE = 128, LARGEST_TABLE = 1 << 15, MIN_ROWS = 4, LONG_ROW = 256 };

typedef struct {
    int count;
    struct hbl_fold *folds;
} fold_list;

/* The folds side by side, and their children at the end of the list. */
static void place_folds(arena *a, fold_list *list, int first, const fold *folds, int count)
{
    for (int k = 0; k < count; k++) {
        const fold *f = &folds[k];
        const int children = list->count;
        assert(list->folds);
        list->folds[first + k] = (struct hbl_fold){
            f->items, f->parts, f->sign, f->variable, children - first - k, fold_variables(f), f->extent};
        for (int child = 0; child < f->items * f->parts; child++)
            (void)ARENA_PUSH(a, list->folds, list->count);
        place_folds(a, list, children, f->children, f->items * f->parts);
    }
}

static fold_list list_folds(arena *a, const repacking *r)
{
    fold_list list = {0};
    for (int axis = 0; axis < r->to.rank + r->from.rank; axis++)
        (void)ARENA_PUSH(a, list.folds, list.count);
    place_folds(a, &list, 0, r->to.axes, r->to.rank);
    place_folds(a, &list, r->to.rank, r->from.axes, r->from.rank);
    return list;
}

/* How many of these folds and their children are the group; or -1 if its variables occur otherwise too. */
static int count_group(const fold *folds, int count, const fold *group)
{
    int found = 0;
    for (const fold *f = folds; f < folds + count; f++) {
        const int inside = fold_equal(f, group) ? 1
                           : f->items           ? count_group(f->children, f->items * f->parts, group)
                                                : -(int)(fold_variables(group) >> f->variable & 1);
        if (inside < 0)
            return -1;
        found += inside;
    }
    return found;
}

static fold *with_group_as_one(arena *a, const fold *folds, int count, const fold *group)
{
    fold *made = ARENA_COPY(a, folds, count);
    for (fold *f = made; f < made + count; f++)
        if (fold_equal(f, group))
            *f = fold_lone(fold_first_variable(group), group->extent);
        else if (f->items)
            f->children = with_group_as_one(a, f->children, f->items * f->parts, group);
    return made;
}

/* A group that is alike on both sides is one variable. */
static void simplify(arena *a, repacking *r, const fold *f)
{
    if (f->items && count_group(r->from.axes, r->from.rank, f) > 0) {
        r->to.axes = with_group_as_one(a, r->to.axes, r->to.rank, f);
        r->from.axes = with_group_as_one(a, r->from.axes, r->from.rank, f);
        return;
    }
    for (int k = 0; k < f->items * f->parts; k++)
        simplify(a, r, &f->children[k]);
}

static const repacking *simplified(arena *a, const repacking *r)
{
    repacking *made = ARENA_COPY(a, r, 1);
    for (int axis = 0; axis < r->to.rank; axis++)
        if (!(r->weighted >> axis & 1))
            simplify(a, made, &r->to.axes[axis]);
    return made;
}

static bool ends_with(const packing *p, const fold *variable)
{
    return p->rank && fold_equal(&p->axes[p->rank - 1], variable);
}

static void choose_table(const repacking *r, int64_t widest, struct hbl_repack *layout)
{
    uint32_t variables = 0;
    int64_t width = 1, chosen = 1;
    for (int inner = 1; inner < r->to.rank && chosen < AMPLE_TABLE; inner++) {
        variables |= fold_variables(&r->to.axes[r->to.rank - inner]);
        width = saturating_mul(width, r->to.axes[r->to.rank - inner].extent);
        uint32_t sources = 0, linked = 0;
        for (int axis = 0; axis < r->from.rank; axis++)
            if (fold_variables(&r->from.axes[axis]) & variables) {
                sources |= UINT32_C(1) << axis;
                linked |= fold_variables(&r->from.axes[axis]);
            }
        if (linked & ~variables || width > min64(widest, LARGEST_TABLE))
            continue;
        layout->inner = inner;
        layout->inner_sources = sources;
        chosen = width;
    }
}

const struct hbl_repack *repack_layout_in_rows(arena *a, const call *c, int64_t widest)
{
    const repacking *r = simplified(a, c->repacking);
    const array *result = c->results[0].value->array;
    struct hbl_repack layout = {.rank = r->to.rank,
                                .source_rank = r->from.rank,
                                .narrow = result->type == DTYPE_F32,
                                .weighted = r->weighted,
                                .folds = list_folds(a, r).folds};
    choose_table(r, widest, &layout);
    return ARENA_COPY(a, &layout, 1);
}

const struct hbl_repack *repack_layout(arena *a, const call *c)
{
    const repacking *r = simplified(a, c->repacking);
    const fold *last = &r->to.axes[r->to.rank - 1];
    const bool copies_rows = !last->items && last->extent >= LONG_ROW && ends_with(&r->from, last);
    return repack_layout_in_rows(a, c, copies_rows ? 0 : array_elements(c->results[0].value->array) / MIN_ROWS);
}

void repack_run(const struct hbl_repack *r, void *const *arrays, int threads)
{
    hbl_repack(r, arrays[0], arrays[1], threads);
}

void repack_sources(const struct hbl_repack *r, int64_t first, int64_t count, int64_t *offsets, double *factors)
{
    struct hbl_run run = {.length = 1};
    for (int64_t done = 0; done < count;) {
        hbl_start_run(r, 0, r->rank - r->inner, first + done, count - done, &run);
        done += hbl_sources(r, &run, ~r->inner_sources, offsets + done, factors + done);
    }
}

void repack_row_table(const struct hbl_repack *r, int64_t *offsets, double *factors)
{
    hbl_fill_table(r, hbl_elements(r->folds + r->rank - r->inner, r->inner), offsets, factors);
}

void repack_describe(text *out, const call *c, const char *name)
{
    const struct hbl_repack *r = repack_layout(out->arena, c);
    const fold_list list = list_folds(out->arena, simplified(out->arena, c->repacking));
    text_add(out, "static const struct hbl_repack %s = {%d, %d, %d, %d, %" PRIu32 "U, %" PRIu32 "U, ", name, r->rank,
             r->source_rank, r->inner, r->narrow, r->inner_sources, r->weighted);
    text_add(out, "(const struct hbl_fold[]){\n");
    for (const struct hbl_fold *f = list.folds; f < list.folds + list.count; f++)
        text_add(out, "    {%d, %d, %d, %d, %d, %" PRIu32 "U, %" PRId64 "},\n", f->items, f->parts, f->sign,
                 f->variable, f->children, f->variables, f->extent);
    text_add(out, "}};\n");
}
