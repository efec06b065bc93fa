/* A register tile reuses the reads that ignore its rows and those that ignore its columns. So a loop is known by the
 * set of reads that change with it: one such set is chosen for the columns and one for the rows, and each bundle takes
 * the loops that disturb no other reads. Within a bundle, the loops follow the strides of one of the large arrays. */
#include "tiler/kernel/kernel_layout.h"

#include <string.h>

enum { MAX_GUIDES = 3, MAX_LAYOUTS = 96, BY_CONDITIONS = -1 };

typedef struct {
    arena *arena;
    const kernel_shape *shape;
    uint64_t reads[NEST_MAX_LOOPS];
    int guide_count, guides[MAX_GUIDES]; /* offset forms of the largest arrays */
    loop_set conditioned;                /* the loops of guards and constraints */
    int count;
    kernel_plan *layouts;
} enumerator;

static loop_set loops_of(const kernel_shape *s, const condition_list *list)
{
    loop_set loops = 0;
    for (int c = 0; c < list->count; c++)
        loops |= affine_loops(&s->forms[list->items[c].form]);
    return loops;
}

static void describe_loops(enumerator *e)
{
    const kernel_shape *s = e->shape;
    e->conditioned = loops_of(s, &s->constraints);
    for (int operand = 1; operand < s->operand_count; operand++) {
        loop_set guarded = loops_of(s, &s->operands[operand].guards);
        e->conditioned |= guarded;
        for (int l = 0; l < s->nest->loop_count; l++)
            if ((affine_loops(&s->forms[s->operands[operand].offset.form]) | guarded) & LOOP_BIT(l))
                e->reads[l] |= UINT64_C(1) << operand % 64;
    }
    while (e->guide_count < MAX_GUIDES) {
        int64_t largest = -1;
        for (int operand = 0; operand < s->operand_count; operand++) {
            int form = s->operands[operand].offset.form;
            int64_t size = array_elements(s->nest->references[s->operands[operand].buffer].value->array);
            for (int g = 0; g < e->guide_count; g++)
                size = e->guides[g] == form ? -1 : size;
            if (size > largest) {
                largest = size;
                e->guides[e->guide_count] = form;
            }
        }
        if (largest < 0)
            break;
        e->guide_count++;
    }
}

/* Loops that the guide ignores go outside. With BY_CONDITIONS, loops that no condition involves go inside, so that the
 * rows of a tile are skipped together. */
static int64_t outwardness(const enumerator *e, int guide, int l)
{
    int form = guide == BY_CONDITIONS ? e->shape->operands[0].offset.form : guide;
    int64_t stride = abs64(e->shape->forms[form].coefficient[l]);
    if (guide == BY_CONDITIONS && (e->conditioned & LOOP_BIT(l)))
        return NO_LIMIT + stride;
    return stride ? stride : NO_LIMIT;
}

static bundle make_bundle(const enumerator *e, loop_set set, int guide, int innermost)
{
    bundle b = {.set = set, .inner = 1, .outer = 1, .chunk = 1, .entries = 1, .block = 1};
    for (int l = 0; l < e->shape->nest->loop_count; l++) {
        if (!(set & LOOP_BIT(l)) || l == innermost)
            continue;
        int at = b.loop_count++;
        for (; at && outwardness(e, guide, b.loops[at - 1]) < outwardness(e, guide, l); at--)
            b.loops[at] = b.loops[at - 1];
        b.loops[at] = (uint8_t)l;
    }
    if (innermost >= 0)
        b.loops[b.loop_count++] = (uint8_t)innermost;
    for (int l = 0; l < b.loop_count; l++) {
        b.outer *= b.inner;
        b.inner = e->shape->extent[b.loops[l]];
    }
    return b;
}

static void add_layout(enumerator *e, const kernel_plan *layout)
{
    for (int i = 0; i < e->count; i++) {
        bool same = e->layouts[i].vector == layout->vector;
        for (bundle_kind b = 0; b < BUNDLE_COUNT; b++)
            same = same && e->layouts[i].bundles[b].set == layout->bundles[b].set &&
                   !memcmp(e->layouts[i].bundles[b].loops, layout->bundles[b].loops, NEST_MAX_LOOPS);
        if (same)
            return;
    }
    if (e->count < MAX_LAYOUTS)
        *ARENA_PUSH(e->arena, e->layouts, e->count) = *layout;
}

static bool guides(const enumerator *e, int guide, loop_set set)
{
    return !set || (affine_loops(&e->shape->forms[e->guides[guide]]) & set) || guide == e->guide_count - 1;
}

static void add_orders(enumerator *e, kernel_plan layout, loop_set rows, loop_set columns, int vector_loop)
{
    const kernel_shape *s = e->shape;
    bool along_sum = layout.vector == BUNDLE_SUM;
    layout.bundles[BUNDLE_BATCH] = make_bundle(e, s->output_loops & ~rows & ~columns, e->guides[0], -1);
    for (int c = 0; c < e->guide_count; c++)
        for (int r = 0; r < e->guide_count + !!(rows & e->conditioned); r++)
            for (int k = 0; k < e->guide_count + (!along_sum && (s->sum_loops & e->conditioned)); k++) {
                if (!guides(e, c, columns) || (r < e->guide_count && !guides(e, r, rows)) ||
                    (k < e->guide_count && !guides(e, k, s->sum_loops)))
                    continue;
                layout.bundles[BUNDLE_COLUMN] = make_bundle(e, columns, e->guides[c], along_sum ? -1 : vector_loop);
                layout.bundles[BUNDLE_ROW] =
                    make_bundle(e, rows, r < e->guide_count ? e->guides[r] : BY_CONDITIONS, -1);
                layout.bundles[BUNDLE_SUM] = make_bundle(
                    e, s->sum_loops, k < e->guide_count ? e->guides[k] : BY_CONDITIONS, along_sum ? vector_loop : -1);
                add_layout(e, &layout);
            }
}

static loop_set loops_within(const enumerator *e, loop_set among, uint64_t reads)
{
    loop_set loops = 0;
    for (int l = 0; l < e->shape->nest->loop_count; l++)
        if ((among & LOOP_BIT(l)) && !(e->reads[l] & ~reads))
            loops |= LOOP_BIT(l);
    return loops;
}

/* `column_loop` is -1 for a tile of one column. */
static void add_row_choices(enumerator *e, kernel_plan layout, int column_loop, int vector_loop)
{
    loop_set column = column_loop < 0 ? 0 : LOOP_BIT(column_loop), others = e->shape->output_loops & ~column;
    loop_set alike = column ? loops_within(e, others, e->reads[column_loop]) : 0;
    for (int l = 0; l < e->shape->nest->loop_count; l++) {
        if (!(others & LOOP_BIT(l)))
            continue;
        loop_set rows = loops_within(e, others, e->reads[l]);
        if (column && e->reads[l] != e->reads[column_loop])
            add_orders(e, layout, rows, column | (alike & ~rows), vector_loop);
        else if (!column || alike == others)
            add_orders(e, layout, rows, column, vector_loop);
    }
    if (alike == others)
        add_orders(e, layout, 0, column | alike, vector_loop);
}

/* Whether the loop runs over pairs of neighbours in the array, and the other within each. */
static bool runs_over_pairs(const enumerator *e, int form, int l, int other)
{
    const int64_t *strides = e->shape->forms[form].coefficient;
    return strides[l] == 2 && strides[other] == 1 && e->shape->extent[other] == 2;
}

/* Whether some large array is contiguous along a loop, or has its least stride there among a set of loops. */
static bool is_dense(const enumerator *e, int l, loop_set among)
{
    for (int g = 0; g < e->guide_count; g++) {
        bool least = e->shape->forms[e->guides[g]].coefficient[l] != 0;
        for (int other = 0; other < e->shape->nest->loop_count; other++)
            least = least && (!(among & LOOP_BIT(other)) || runs_over_pairs(e, e->guides[g], l, other) ||
                              outwardness(e, e->guides[g], other) >= outwardness(e, e->guides[g], l));
        if (least)
            return true;
    }
    return false;
}

kernel_plan *kernel_layouts(arena *a, const kernel_shape *s, const machine *m, int *count)
{
    enumerator e = {.arena = a, .shape = s};
    describe_loops(&e);
    kernel_plan layout = {.shape = s, .machine = m, .vector = BUNDLE_COLUMN, .unroll = 1, .grid = {{1, 1, 1, 1}}};
    layout.lanes = kernel_lanes(s, m);
    if (s->spread.width) {
        add_row_choices(&e, layout, s->spread.loop, s->spread.loop);
        *count = e.count;
        return e.layouts;
    }

    for (int pass = 0; pass < 2; pass++) /* the dense loops first, in case there are too many layouts */
        for (int l = 0; l < s->nest->loop_count; l++)
            if ((s->output_loops & LOOP_BIT(l)) &&
                is_dense(&e, l, pass ? loops_within(&e, s->output_loops, e.reads[l]) : s->output_loops))
                add_row_choices(&e, layout, l, l);
    if (!e.count)
        add_row_choices(&e, layout, -1, -1);
    layout.vector = BUNDLE_SUM;
    for (int l = 0; l < s->nest->loop_count; l++) {
        if (!(s->sum_loops & LOOP_BIT(l)) || (s->output_loops && !is_dense(&e, l, s->sum_loops | s->output_loops)))
            continue;
        add_row_choices(&e, layout, -1, l);
        for (int column = 0; column < s->nest->loop_count; column++)
            if ((s->output_loops & LOOP_BIT(column)) && is_dense(&e, column, s->output_loops))
                add_row_choices(&e, layout, column, l);
    }
    *count = e.count;
    return e.layouts;
}
