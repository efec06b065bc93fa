/* The outer loops of a kernel's schedule, and the box that they hand to its leaf. A leaf is compiled for the few
 * extents that its boxes have, and for any origin. An extent that never changes is a constant. */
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

int kernel_c_last_move(const kernel_writer *w, int operand)
{
    const kernel_shape *s = w->shape;
    const loop_set loops = reference_loops(&s->nest->references[s->operand_reference[operand]]);
    int depth = s->tiling->outer.loop_count - 1;
    while (depth >= 0 && !(loops & affine_loops(&s->tiling->outer.loops[depth].along)))
        depth--;
    return depth;
}

/* The current slab of each index, as C. */
typedef struct {
    const char *begin[NEST_MAX_LOOPS], *end[NEST_MAX_LOOPS];
} slab_names;

/* All that a thread has. */
static slab_names declare_share(const kernel_writer *w)
{
    const tiling *t = w->shape->tiling;
    slab_names share = {0};
    for (int l = 0; l < w->shape->whole->loop_count; l++) {
        share.begin[l] = "0";
        share.end[l] = FORMAT(w, "%" PRId64, w->shape->whole->loops[l].extent);
    }
    if (t->threaded < 0)
        return share;

    const schedule_loop *shared = &t->outer.loops[t->threaded];
    const int index = schedule_loop_index(shared);
    text_line(w->out, "const int64_t count = parts[0] * parts[3], slabs = %" PRId64 ";", t->slabs);
    text_line(w->out, "const int64_t first = slabs / count * part + hbl_min(part, slabs %% count);");
    text_line(w->out, "const int64_t next = first + slabs / count + (part < slabs %% count);");
    text_line(w->out, "const int64_t begin = first * %" PRId64 ", end = hbl_min(next * %" PRId64 ", %s);", shared->step,
              shared->step, share.end[index]);
    share.begin[index] = "begin";
    share.end[index] = "end";
    return share;
}

/*   int moved = -1;
 *   for (int64_t from0 = begin; from0 < end; from0 += 64, moved = 0) {
 *       const int64_t to0 = hbl_min(from0 + 64, end);
 *       for (int64_t from1 = 0; from1 < 1000; from1 += 128, moved = 1) {
 *           const int64_t to1 = hbl_min(from1 + 128, 1000);
 *           const NAME_box box = {{from0, 0, from1}, {to0 - from0, 500 - 0, to1 - from1}};
 *           NAME_leaf(out, overwrites && from1 == 0, 1 && to1 == 1000, moved, arrays, workspace, parts, part, &box); */
void kernel_c_outer_loops(const kernel_writer *w)
{
    const tiling *t = w->shape->tiling;
    const slab_names share = declare_share(w);
    slab_names slab = share;
    text_line(w->out, "int moved = -1;");
    for (int d = 0; d < t->outer.loop_count; d++) {
        const int l = schedule_loop_index(&t->outer.loops[d]);
        const int64_t step = t->outer.loops[d].step;
        text_open(w->out, "for (int64_t from%d = %s; from%d < %s; from%d += %" PRId64 ", moved = %d)", d, slab.begin[l],
                  d, slab.end[l], d, step, d);
        text_line(w->out, "const int64_t to%d = hbl_min(from%d + %" PRId64 ", %s);", d, d, step, slab.end[l]);
        slab.begin[l] = FORMAT(w, "from%d", d);
        slab.end[l] = FORMAT(w, "to%d", d);
    }

    text origins = {.arena = w->arena}, extents = origins, is_first = origins, is_last = origins;
    for (int l = 0; l < w->shape->whole->loop_count; l++) {
        text_add(&origins, "%s%s", l ? ", " : "", slab.begin[l]);
        text_add(&extents, "%s%s - %s", l ? ", " : "", slab.end[l], slab.begin[l]);
        if (t->cut & w->shape->whole_sum_loops & LOOP_BIT(l)) {
            text_add(&is_first, " && %s == %s", slab.begin[l], share.begin[l]);
            text_add(&is_last, " && %s == %s", slab.end[l], share.end[l]);
        }
    }
    text_line(w->out, "const %s_box box = {{%s}, {%s}};", w->name, text_string(&origins), text_string(&extents));
    text_line(w->out, "%s_leaf(out, overwrites%s, 1%s, moved, arrays, workspace, parts, part, &box);", w->name,
              text_string(&is_first), text_string(&is_last));
    for (int d = 0; d < t->outer.loop_count; d++)
        text_close(w->out);
}

/*   static const NAME_box boxes[] = {
 *       {{0, 1, 0, }, {8, 28, 1, }},
 *       {{0, 0, 1, }, {8, 29, 1, }},
 *   };
 *   for (int b = 0; b < 2; b++)
 *       NAME_leaf(out, overwrites, 1, -1, arrays, workspace, parts, part, &boxes[b]); */
void kernel_c_listed_boxes(const kernel_writer *w)
{
    const tiling *t = w->shape->tiling;
    text_line(w->out, "static const %s_box boxes[] = {", w->name);
    for (const point_box *box = t->boxes; box < t->boxes + t->box_count; box++) {
        text origins = {.arena = w->arena}, extents = origins;
        for (int l = 0; l < w->shape->whole->loop_count; l++) {
            text_add(&origins, "%" PRId64 ", ", box->origin[l]);
            text_add(&extents, "%" PRId64 ", ", box->extent[l]);
        }
        text_line(w->out, "    {{%s}, {%s}},", text_string(&origins), text_string(&extents));
    }
    text_line(w->out, "};");
    text_line(w->out, "for (int b = 0; b < %d; b++)", t->box_count);
    text_line(w->out, "    %s_leaf(out, overwrites, 1, -1, arrays, workspace, parts, part, &boxes[b]);", w->name);
}
