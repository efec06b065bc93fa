/* The box that the loops of a schedule hand to a leaf. A leaf is compiled for the few extents that its boxes have, or
 * for any if they are open, and for any origin. What never changes is a constant. */
#include "codegen/lower/lowering.h"

#include "loopnest/counting/region.h"

bool lower_has_box(const lowering *w)
{
    return w->shape->tiling->cut || w->shape->tiling->generic;
}

void lower_box_parameter(lowering *w)
{
    if (lower_has_box(w))
        w->box = form_parameter(w->f, "box", form_read_only_pointer(FORM_TYPE(INDEX)));
}

/* No store can change a copy, so the compiler need not read it again. */
void lower_copy_box(lowering *w, form_value numbers)
{
    if (!lower_has_box(w))
        return;
    form_list copies = {0};
    for (int n = 0; n < 2 * w->shape->nest->loop_count + w->shape->stride_count; n++)
        PUSH(&copies, AT(numbers, n));
    w->box = form_let(w->f, "box", form_aggregate(w->f, form_array(FORM_TYPE(INDEX), copies.count), copies));
}

void lower_declare_strides(lowering *w)
{
    for (int s = 0; s < w->shape->stride_count; s++) {
        form_value stride = w->box ? AT(w->box, 2 * w->shape->nest->loop_count + s)
                                   : AT(entry_strides(AT(w->tables[BUNDLE_BATCH], 0)), s);
        w->strides[s] = form_let(w->f, "stride", stride);
    }
}

/* A term's constant, plus its form's value at a point: 3, or 3 + 2 * stride. */
static form_value value_at_point(const lowering *w, form_term term, const int64_t *point)
{
    const affine *parts = kernel_form_parts(w->shape, term.form);
    form_value sum = NULL;
    for (int part = 0; part <= w->shape->stride_count; part++) {
        int64_t times = term.constant;
        if (part)
            times = term.strides ? term.strides[part - 1] : 0;
        for (int l = 0; l < w->shape->nest->loop_count; l++)
            times += parts[part].coefficient[l] * point[l];

        if (!part)
            sum = form_index(w->f, times);
        else if (times)
            sum = ADD(sum, MUL(times, w->strides[part - 1]));
    }
    return sum;
}

form_value lower_coefficient(const lowering *w, int form, int l)
{
    int64_t point[NEST_MAX_LOOPS] = {0};
    point[l] = 1;
    return value_at_point(w, (form_term){.form = form}, point);
}

form_value lower_constant(const lowering *w, form_term term, const int64_t steps[BUNDLE_COUNT])
{
    int64_t point[NEST_MAX_LOOPS] = {0};
    for (bundle_kind kind = 0; steps && kind < BUNDLE_COUNT; kind++) {
        const bundle *b = &w->plan->bundles[kind];
        if (b->loop_count)
            point[b->loops[b->loop_count - 1]] = steps[kind];
    }
    return value_at_point(w, term, point);
}

form_value lower_stride(const lowering *w, bundle_kind kind, int form)
{
    const bundle *b = &w->plan->bundles[kind];
    return b->loop_count ? lower_coefficient(w, form, b->loops[b->loop_count - 1]) : form_index(w->f, 0);
}

form_value lower_origin(const lowering *w, int form)
{
    form_value sum = form_index(w->f, 0);
    FOR_EACH_LOOP (l, w->shape->tiling->cut & affine_loops(&w->shape->forms[form]))
        sum = ADD(sum, MUL(AT(w->box, l), lower_coefficient(w, form, l)));
    return sum;
}

form_value lower_extent(const lowering *w, bundle_kind kind, int place)
{
    const kernel_shape *s = w->shape;
    const bundle *b = &w->plan->bundles[kind];
    if (!b->loop_count)
        return form_index(w->f, 1);
    const int l = b->loops[place], outermost = s->outermost[l];
    if (extent_is_fixed(&s->extents[l]))
        return form_index(w->f, s->extent[l]);
    return MUL(AT(w->box, s->nest->loop_count + outermost), s->extent[l] / s->nest->loops[outermost].extent);
}

static form_value open_number(const lowering *w, int which)
{
    return w->strides[w->shape->stride_count - OPEN_BLOCK_NUMBERS + which];
}

form_value lower_chunk(const lowering *w, bundle_kind kind)
{
    if (w->plan->has_open_blocks && kind == BUNDLE_SUM)
        return open_number(w, OPEN_RUN_STEPS);
    return form_index(w->f, w->plan->bundles[kind].chunk);
}

form_value lower_block_tiles(const lowering *w, bundle_kind kind)
{
    if (w->plan->has_open_blocks && kind != BUNDLE_BATCH)
        return open_number(w, OPEN_ROW_TILES + (int)kind - BUNDLE_ROW);
    return form_index(w->f, w->plan->bundles[kind].block);
}

form_value lower_panel_stride(const lowering *w, bundle_kind side)
{
    if (w->plan->has_open_blocks)
        return MUL(open_number(w, OPEN_PANEL_STEPS), bundle_tile_points(&w->plan->bundles[side]));
    return form_index(w->f, kernel_panel_stride(w->plan, side));
}

form_value lower_entries(const lowering *w, bundle_kind kind, int place)
{
    const bundle *b = &w->plan->bundles[kind];
    if (place >= b->loop_count)
        return form_index(w->f, 1);
    form_value extent = lower_extent(w, kind, place);
    if (place == b->loop_count - 1)
        return DIV(ADD(extent, SUB(lower_chunk(w, kind), 1)), lower_chunk(w, kind));
    return MUL(extent, lower_entries(w, kind, place + 1));
}

form_value lower_tile_count(const lowering *w, bundle_kind kind)
{
    const int entries = w->plan->bundles[kind].entries;
    return DIV(ADD(lower_entries(w, kind, 0), entries - 1), entries);
}
