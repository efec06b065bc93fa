/* The box that the loops of a schedule hand to a leaf. A leaf is compiled for the few extents that its boxes have, and
 * for any origin. An extent that never changes is a constant. */
#include "codegen/kernel_c_writer.h"

bool kernel_c_has_box(const kernel_writer *w)
{
    return w->shape->tiling->cut;
}

bool kernel_c_tabulates(const kernel_plan *k, bundle_kind kind, int form)
{
    const bool has_origin = affine_loops(&k->shape->forms[form]) & k->shape->tiling->cut;
    return kernel_depends(k, kind, form) || (kind == BUNDLE_BATCH && has_origin);
}

void kernel_c_box_type(const kernel_writer *w)
{
    const int loops = w->shape->nest->loop_count;
    text_line(w->out, "typedef struct { int64_t origin[%d], extent[%d]; } %s_box;", loops, loops, w->name);
}

const char *kernel_c_origin(const kernel_writer *w, int form)
{
    const char *sum = "";
    for (int l = 0; l < w->shape->nest->loop_count; l++)
        if ((w->shape->tiling->cut & LOOP_BIT(l)) && w->shape->forms[form].coefficient[l])
            sum = FORMAT(w, "%s + box->origin[%d] * %" PRId64, sum, l, w->shape->forms[form].coefficient[l]);
    return sum;
}

const char *kernel_c_extent(const kernel_writer *w, bundle_kind kind, int place)
{
    const kernel_shape *s = w->shape;
    const bundle *b = &w->plan->bundles[kind];
    if (!b->loop_count)
        return "1";
    const int l = b->loops[place], outermost = s->outermost[l];
    if (s->extents[l].count == 1)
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
