/* The box that the loops of a schedule hand to a leaf. A leaf is compiled for the few extents that its boxes have, or
 * for any if they are open, and for any origin. What never changes is a constant. */
#include "codegen/kernel_c_writer.h"

bool kernel_c_has_box(const kernel_writer *w)
{
    return w->shape->tiling->cut || w->shape->tiling->generic;
}

bool kernel_c_tabulates(const kernel_plan *k, bundle_kind kind, int form)
{
    const bool has_origin = affine_loops(&k->shape->forms[form]) & k->shape->tiling->cut;
    return kernel_depends(k, kind, form) || (kind == BUNDLE_BATCH && has_origin);
}

void kernel_c_box_type(const kernel_writer *w)
{
    const int loops = w->shape->nest->loop_count;
    const char *strides = w->shape->stride_count ? FORMAT(w, ", stride[%d]", w->shape->stride_count) : "";
    text_line(w->out, "typedef struct { int64_t origin[%d], extent[%d]%s; } %s_box;", loops, loops, strides, w->name);
}

void kernel_c_declare_strides(const kernel_writer *w, const char *holder)
{
    for (int s = 0; s < w->shape->stride_count; s++)
        text_line(w->out, "const int64_t stride%d __attribute__((unused)) = %s->stride[%d];", s, holder, s);
}

/* "3", or "(3 + 2 * stride0)": a term's constant, and the form's value at a point. */
static const char *value_at_point(const kernel_writer *w, form_term term, const int64_t *point)
{
    const affine *parts = kernel_form_parts(w->shape, term.form);
    const char *sum = NULL;
    bool is_open = false;
    for (int part = 0; part <= w->shape->stride_count; part++) {
        int64_t times = term.constant;
        if (part)
            times = term.strides ? term.strides[part - 1] : 0;
        for (int l = 0; l < w->shape->nest->loop_count; l++)
            times += parts[part].coefficient[l] * point[l];

        if (!part)
            sum = FORMAT(w, "%" PRId64, times);
        else if (times)
            sum = FORMAT(w, "%s + %" PRId64 " * stride%d", sum, times, part - 1);
        is_open |= part && times;
    }
    return is_open ? FORMAT(w, "(%s)", sum) : sum;
}

const char *kernel_c_coefficient(const kernel_writer *w, int form, int l)
{
    int64_t point[NEST_MAX_LOOPS] = {0};
    point[l] = 1;
    return value_at_point(w, (form_term){.form = form}, point);
}

const char *kernel_c_constant(const kernel_writer *w, form_term term, const int64_t steps[BUNDLE_COUNT])
{
    int64_t point[NEST_MAX_LOOPS] = {0};
    for (bundle_kind kind = 0; steps && kind < BUNDLE_COUNT; kind++) {
        const bundle *b = &w->plan->bundles[kind];
        if (b->loop_count)
            point[b->loops[b->loop_count - 1]] = steps[kind];
    }
    return value_at_point(w, term, point);
}

const char *kernel_c_stride(const kernel_writer *w, bundle_kind kind, int form)
{
    const bundle *b = &w->plan->bundles[kind];
    return b->loop_count ? kernel_c_coefficient(w, form, b->loops[b->loop_count - 1]) : "0";
}

const char *kernel_c_origin(const kernel_writer *w, int form)
{
    const char *sum = "";
    for (int l = 0; l < w->shape->nest->loop_count; l++)
        if ((w->shape->tiling->cut & LOOP_BIT(l)) && w->shape->forms[form].coefficient[l])
            sum = FORMAT(w, "%s + box->origin[%d] * %s", sum, l, kernel_c_coefficient(w, form, l));
    return sum;
}

const char *kernel_c_extent(const kernel_writer *w, bundle_kind kind, int place)
{
    const kernel_shape *s = w->shape;
    const bundle *b = &w->plan->bundles[kind];
    if (!b->loop_count)
        return "1";
    const int l = b->loops[place], outermost = s->outermost[l];
    if (extent_is_fixed(&s->extents[l]))
        return FORMAT(w, "%" PRId64, s->extent[l]);
    return FORMAT(w, "(box->extent[%d] * %" PRId64 ")", outermost, s->extent[l] / s->nest->loops[outermost].extent);
}

const char *kernel_c_entries(const kernel_writer *w, bundle_kind kind, int place)
{
    const bundle *b = &w->plan->bundles[kind];
    if (place >= b->loop_count)
        return "1";
    const char *extent = kernel_c_extent(w, kind, place);
    if (place == b->loop_count - 1)
        return FORMAT(w, "((%s + INT64_C(%" PRId64 ")) / %" PRId64 ")", extent, b->chunk - 1, b->chunk);
    return FORMAT(w, "(%s * %s)", extent, kernel_c_entries(w, kind, place + 1));
}

const char *kernel_c_tile_count(const kernel_writer *w, bundle_kind kind)
{
    const int entries = w->plan->bundles[kind].entries;
    return FORMAT(w, "((%s + %d) / %d)", kernel_c_entries(w, kind, 0), entries - 1, entries);
}

int kernel_c_last_move(const kernel_plan *k, int operand)
{
    const kernel_shape *s = k->shape;
    const loop_set loops = reference_loops(&s->nest->references[s->operand_reference[operand]]);
    int depth = s->tiling->outer.loop_count - 1;
    while (depth >= 0 && !(loops & affine_loops(&s->tiling->outer.loops[depth].along)))
        depth--;
    return depth;
}
