/* Each thread has a part of the iterations and a workspace of its own, so threads meet only at the end, where the
 * private copies of split sums are added up. The workspace has, for each part, its buffers and its leaves' panels and
 * tables, and after all the parts the private copies. */
#include "codegen/schedule_c.h"

#include "codegen/kernel_c_writer.h"

enum { PAGE = 4096, GATHERED_AT_ONCE = 256 };

typedef struct {
    leaf_list leaves;
    int64_t *leaf_offsets; /* in a part */
    int64_t part_bytes;
} workspace_layout;

/* Leaves that keep nothing from call to call share their room, which then stays in the cache. */
static workspace_layout lay_out_workspace(arena *a, const schedule *root)
{
    workspace_layout layout = {.leaves = schedule_leaves(a, root)};
    layout.leaf_offsets = ARENA_NEW(a, int64_t, layout.leaves.count);
    const int64_t shared = schedule_buffer_bytes(root);

    int64_t used = shared;
    for (int l = 0; l < layout.leaves.count; l++)
        if (!kernel_c_keeps_panels(layout.leaves.items[l]->kernel)) {
            layout.leaf_offsets[l] = shared;
            used = max64(used, shared + kernel_c_leaf_bytes(layout.leaves.items[l]->kernel));
        }
    for (int l = 0; l < layout.leaves.count; l++)
        if (kernel_c_keeps_panels(layout.leaves.items[l]->kernel)) {
            layout.leaf_offsets[l] = used;
            used += kernel_c_leaf_bytes(layout.leaves.items[l]->kernel);
        }

    layout.part_bytes = round_up(used, PAGE) + PAGE; /* a page apart, which prefetchers do not cross */
    return layout;
}

int64_t schedule_workspace_bytes(const schedule *root, thread_grid grid)
{
    arena scratch = {0};
    const workspace_layout layout = lay_out_workspace(&scratch, root);
    int64_t bytes = layout.part_bytes;
    for (int axis = 0; axis < GRID_AXES; axis++)
        bytes *= grid.parts[axis];
    for (int l = 0; l < layout.leaves.count; l++) {
        const kernel_plan *k = layout.leaves.items[l]->kernel;
        bytes += kernel_partial_count(k, grid) * kernel_partial_bytes(k);
    }
    arena_free(&scratch);
    return bytes;
}

typedef struct {
    arena *arena;
    text *out;
    const schedule *root;
    const char *name;
    workspace_layout layout;
    kernel_writer *writers; /* for each leaf */
    int next_leaf;
} driver;

/* Where the loops so far have got to, as C. */
typedef struct {
    int depth;
    const char *moved;                                              /* see kernel_c_leaf */
    const char *begin[NEST_MAX_LOOPS], *end[NEST_MAX_LOOPS];        /* of each index's slab; NULL while it is whole */
    const char *is_first[NEST_MAX_LOOPS], *is_last[NEST_MAX_LOOPS]; /* of this thread's slabs of it, after a `&&` */
} slab_names;

static int array_of(const schedule *leaf, int reference)
{
    return leaf->arrays ? leaf->arrays[reference] : reference;
}

static bool has_copies(const kernel_plan *k)
{
    return kernel_partial_count(k, (thread_grid){{1, 1, 1, 2}}) > 0;
}

static int64_t copy_stride(const kernel_writer *w)
{
    return kernel_partial_bytes(w->plan) / dtype_bytes(w->target);
}

/* The private copies of each leaf's result. */
static void declare_copies(const driver *d)
{
    const char *start = FORMAT(d, "(char *)workspace + count * INT64_C(%" PRId64 ")", d->layout.part_bytes);
    for (int l = 0; l < d->layout.leaves.count; l++) {
        const kernel_writer *w = &d->writers[l];
        if (!has_copies(w->plan))
            continue;
        text_line(d->out, "const int copies%d __attribute__((unused)) = %s - %d;", l,
                  kernel_splits_sum(w->plan) ? "parts[3]" : "1", !kernel_widens_sum(w->plan));
        text_line(d->out, "%s *const partial%d = (void *)(%s);", kernel_c_type(w->target), l, start);
        start = FORMAT(d, "partial%d + copies%d * INT64_C(%" PRId64 ")", l, l, copy_stride(w));
    }
}

/* A thread stores the leaf's results to `outN`, and with `overwritesN` need not read what is there at first. */
static void declare_result(const driver *d, int l)
{
    const kernel_writer *w = &d->writers[l];
    const char *overwrites = w->shape->nest->accumulates ? "0" : "1";
    if (has_copies(w->plan)) {
        const bool widens = kernel_widens_sum(w->plan);
        text_line(d->out, "const int64_t copy%d = %s - %d;", l, kernel_splits_sum(w->plan) ? "part % parts[3]" : "0",
                  !widens);
        const char *copy = FORMAT(d, "partial%d + copy%d * %" PRId64, l, l, copy_stride(w));
        if (!widens)
            copy = FORMAT(d, "copy%d < 0 ? arrays[%d] : %s", l, array_of(d->layout.leaves.items[l], 0), copy);
        text_line(d->out, "void *const out%d = %s;", l, copy);
        if (w->shape->nest->accumulates)
            overwrites = FORMAT(d, "copy%d >= 0", l);
    }
    text_line(d->out, "const int overwrites%d = %s;", l, w->shape->tiling->collides ? "0" : overwrites);
}

static const char *address_of(const driver *d, int array)
{
    const bool is_buffer = d->root->child_count && array >= d->root->array_count;
    return FORMAT(d, is_buffer ? "buffer%d" : "arrays[%d]", array);
}

/* Leaves address a buffer as they would the whole array. So its pointer is to where that array would start. */
static void declare_buffer(const driver *d, const schedule *node, const schedule_buffer *b, const slab_names *at)
{
    text corner = {.arena = d->arena};
    for (int index = 0; index < node->index_count; index++) {
        const schedule_window *w = &b->windows[index];
        text_add(&corner, " - (%s * %" PRId64 " - %" PRId64 ") * %" PRId64, at->begin[index], w->scale, w->before,
                 b->array->strides[w->loop] * dtype_bytes(b->array->type));
    }
    text_line(d->out, "void *const buffer%d = (void *)((uintptr_t)own + %" PRId64 "%s);", b->number, b->offset,
              text_string(&corner));
}

/* The leaf's box, as the list of its origins and then its extents. */
static const char *box_of(const driver *d, const schedule *leaf, const slab_names *at)
{
    const nest *n = leaf->kernel->shape->whole;
    const char *begin[NEST_MAX_LOOPS], *end[NEST_MAX_LOOPS];
    for (int l = 0; l < n->loop_count; l++) {
        begin[l] = "0";
        end[l] = FORMAT(d, "%" PRId64, n->loops[l].extent);
    }

    for (int index = 0; index < leaf->index_count; index++) {
        const schedule_window w = schedule_leaf_window(leaf, index);
        if (!at->begin[index])
            continue;
        if (w.scale == 1 && !w.before && !w.after) {
            begin[w.loop] = at->begin[index];
            end[w.loop] = at->end[index];
            continue;
        }
        begin[w.loop] = FORMAT(d, "hbl_max(%s * %" PRId64 " - %" PRId64 ", 0)", at->begin[index], w.scale, w.before);
        end[w.loop] = FORMAT(d, "hbl_min((%s - 1) * %" PRId64 " + %" PRId64 ", %s)", at->end[index], w.scale,
                             w.after + 1, end[w.loop]);
    }

    text box = {.arena = d->arena};
    for (int l = 0; l < n->loop_count; l++)
        text_add(&box, "%s, ", begin[l]);
    for (int l = 0; l < n->loop_count; l++)
        text_add(&box, "%s - %s, ", end[l], begin[l]);
    return text_string(&box);
}

/*   static const int64_t boxes[][6] = {
 *       {0, 1, 0, 8, 28, 1, },
 *       {0, 0, 1, 8, 29, 1, },
 *   };
 *   for (int b = 0; b < 2; b++) */
static void open_listed_boxes(const driver *d, const kernel_shape *s)
{
    const int loops = s->whole->loop_count;
    text_line(d->out, "static const int64_t boxes[][%d] = {", 2 * loops);
    for (const point_box *box = s->tiling->boxes; box < s->tiling->boxes + s->tiling->box_count; box++) {
        text numbers = {.arena = d->arena};
        for (int l = 0; l < 2 * loops; l++)
            text_add(&numbers, "%" PRId64 ", ", l < loops ? box->origin[l] : box->extent[l - loops]);
        text_line(d->out, "    {%s},", text_string(&numbers));
    }
    text_line(d->out, "};");
    text_line(d->out, "for (int b = 0; b < %d; b++)", s->tiling->box_count);
}

static void call_leaf(driver *d, const schedule *leaf, const slab_names *at)
{
    const int l = d->next_leaf++;
    const kernel_shape *s = leaf->kernel->shape;
    text is_first = {.arena = d->arena}, is_last = is_first;
    for (int index = 0; index < leaf->index_count; index++)
        if (at->begin[index] && (s->whole_sum_loops & LOOP_BIT(schedule_leaf_window(leaf, index).loop))) {
            text_add(&is_first, "%s", at->is_first[index]);
            text_add(&is_last, "%s", at->is_last[index]);
        }

    const char *box = "0";
    if (s->tiling->box_count) {
        open_listed_boxes(d, s);
        box = "boxes[b]";
    } else if (s->tiling->cut) {
        box = FORMAT(d, "(const int64_t[]){%s}", box_of(d, leaf, at));
    }

    const char *function = FORMAT(d, "%s_leaf", d->name), *arrays = "arrays";
    if (d->root->child_count) {
        text list = {.arena = d->arena};
        for (int r = 0; r < s->whole->reference_count; r++)
            text_add(&list, "%s, ", address_of(d, array_of(leaf, r)));
        function = FORMAT(d, "leaves[%d]", l);
        arrays = FORMAT(d, "(void *const[]){%s}", text_string(&list));
    }
    const char *out = has_copies(leaf->kernel) ? FORMAT(d, "out%d", l) : address_of(d, array_of(leaf, 0));
    text_line(d->out, "%s(%s, overwrites%d%s, 1%s, %s, %s, own + %" PRId64 ", parts, part, %s);", function, out, l,
              text_string(&is_first), text_string(&is_last), at->moved, arrays, d->layout.leaf_offsets[l], box);
}

/* Notes that `fromN` and `toN` now bound the index's slab. */
static void enter_slab(const driver *d, slab_names *at, int index, const char *is_first, const char *is_last)
{
    const bool was_cut = at->begin[index];
    at->is_first[index] = FORMAT(d, "%s && %s", was_cut ? at->is_first[index] : "", is_first);
    at->is_last[index] = FORMAT(d, "%s && %s", was_cut ? at->is_last[index] : "", is_last);
    at->begin[index] = FORMAT(d, "from%d", at->depth);
    at->end[index] = FORMAT(d, "to%d", at->depth);
    at->depth++;
}

/*   for (int64_t from1 = 0; from1 < 1000; from1 += 128, moved0 = 1) {
 *       const int64_t to1 = hbl_min(from1 + 128, 1000); */
static void open_serial_loop(const driver *d, const schedule *node, const schedule_loop *l, slab_names *at)
{
    const int index = schedule_loop_index(l), n = at->depth;
    const char *begin = at->begin[index] ? at->begin[index] : "0";
    const char *end = at->begin[index] ? at->end[index] : FORMAT(d, "%" PRId64, node->indices[index].extent);
    text_open(d->out, "for (int64_t from%d = %s; from%d < %s; from%d += %" PRId64 ", %s = %d)", n, begin, n, end, n,
              l->step, at->moved, n);
    text_line(d->out, "const int64_t to%d = hbl_min(from%d + %" PRId64 ", %s);", n, n, l->step, end);
    enter_slab(d, at, index, FORMAT(d, "from%d == %s", n, begin), FORMAT(d, "to%d == %s", n, end));
}

static int64_t slabs_of(const schedule *node, const schedule_loop *l)
{
    return ceil_div(node->indices[schedule_loop_index(l)].extent, l->step);
}

/* One loop runs through this thread's slabs of all the threaded loops:
 *
 *   for (int64_t slab = first, before = -1; slab < next; before = slab, slab++) {
 *       if (before >= 0)
 *           moved0 = slab / 16 != before / 16 ? 0 : 1;
 *       const int64_t from0 = slab / 16 % 12 * 1, to0 = hbl_min(from0 + 1, 12);
 *       const int64_t from1 = slab / 1 % 16 * 64, to1 = hbl_min(from1 + 64, 1000); */
static void open_threaded_loops(const driver *d, const schedule_loop *loops, int count, slab_names *at)
{
    int64_t *inside = ARENA_NEW(d->arena, int64_t, count), slabs = 1; /* slabs within one of each loop's */
    for (int l = count - 1; l >= 0; l--) {
        inside[l] = slabs;
        slabs *= slabs_of(d->root, &loops[l]);
    }

    const char *advance = "slab++";
    text_line(d->out, "const int64_t slabs = %" PRId64 ";", slabs);
    if (d->root->sharing == SHARING_RUNS) {
        text_line(d->out, "const int64_t first = slabs / count * part + hbl_min(part, slabs %% count);");
        text_line(d->out, "const int64_t next = first + slabs / count + (part < slabs %% count);");
    } else {
        text_line(d->out, "const int64_t first = part, next = slabs;");
        advance = d->root->sharing == SHARING_CYCLIC ? "slab += count"
                                                     : "slab = __atomic_fetch_add(queue, 1, __ATOMIC_RELAXED)";
    }
    text_open(d->out, "for (int64_t slab = first, before = -1; slab < next; before = slab, %s)", advance);

    text moved = {.arena = d->arena};
    for (int l = 0; l < count - 1; l++)
        text_add(&moved, "slab / %" PRId64 " != before / %" PRId64 " ? %d : ", inside[l], inside[l], at->depth + l);
    text_line(d->out, "if (before >= 0)");
    text_line(d->out, "    %s = %s%d;", at->moved, text_string(&moved), at->depth + count - 1);

    for (int l = 0; l < count; l++) {
        const int index = schedule_loop_index(&loops[l]), n = at->depth;
        text_line(d->out,
                  "const int64_t from%d = slab / %" PRId64 " %% %" PRId64 " * %" PRId64
                  ", to%d = hbl_min(from%d + %" PRId64 ", %" PRId64 ");",
                  n, inside[l], slabs_of(d->root, &loops[l]), loops[l].step, n, n, loops[l].step,
                  d->root->indices[index].extent);
        enter_slab(d, at, index, "before < 0", "slab == next - 1");
    }
}

static void write_node(driver *d, const schedule *node, slab_names at)
{
    const int outside = d->out->depth;
    if (node->leaf_depth) {
        const char *moved = FORMAT(d, "moved%d", at.depth);
        text_open(d->out, "/* band */");
        text_line(d->out, "int %s = %s;", moved, at.moved);
        at.moved = moved;
    }
    for (int l = 0; l < node->leaf_depth;) {
        int threaded = 0;
        while (l + threaded < node->leaf_depth && node->loops[l + threaded].role == ROLE_THREADED)
            threaded++;
        if (threaded)
            open_threaded_loops(d, &node->loops[l], threaded, &at);
        else
            open_serial_loop(d, node, &node->loops[l], &at);
        l += threaded ? threaded : 1;
    }

    for (int b = 0; b < node->buffer_count; b++)
        declare_buffer(d, node, &node->buffers[b], &at);
    for (int c = 0; c < node->child_count; c++)
        write_node(d, &node->children[c], at);
    if (!node->child_count)
        call_leaf(d, node, &at);

    while (d->out->depth > outside)
        text_close(d->out);
}

static void write_part(driver *d)
{
    text_open(
        d->out,
        "HBL_APART void %s_part(void *const *arrays, void *workspace, const int *parts, int part, int64_t *queue)",
        d->name);
    text_line(d->out, "const int count __attribute__((unused)) = parts[0] * parts[1] * parts[2] * parts[3];");
    text_line(d->out, "char *const own = (char *)workspace + part * INT64_C(%" PRId64 ");", d->layout.part_bytes);
    if (d->root->child_count)
        text_line(d->out, "hbl_leaf *const *const leaves = arrays[%d];", d->root->array_count);
    declare_copies(d);
    for (int l = 0; l < d->layout.leaves.count; l++)
        declare_result(d, l);
    write_node(d, d->root, (slab_names){.moved = "-1"});
    text_close(d->out);
    text_add(d->out, "\n");
}

static void write_parallel_for(const driver *d)
{
    text_add(d->out,
             "#ifdef _OPENMP\n#pragma omp parallel for schedule(static) num_threads(count) if (count > 1)\n#endif\n");
}

static void open_simd_loop(const driver *d)
{
    text_add(d->out, "#ifdef _OPENMP\n#pragma omp simd\n#endif\n");
    text_open(d->out, "for (int64_t e = 0; e < length; e++)");
}

/* Adds the private copies to the output in a fixed order, so that a rerun gives the same bits. */
static void write_gathering(const driver *d, int l)
{
    const kernel_writer *w = &d->writers[l];
    const array *output = w->shape->nest->references[0].value->array;
    const int64_t elements = array_elements(output);
    const bool replaces = kernel_widens_sum(w->plan) && !w->shape->nest->accumulates;
    text_open(d->out, "if (copies%d)", l);
    text_line(d->out, "%s *const out = arrays[%d];", kernel_c_type(output->type),
              array_of(d->layout.leaves.items[l], 0));
    write_parallel_for(d);
    text_open(d->out, "for (int64_t first = 0; first < %" PRId64 "; first += %d)", elements, GATHERED_AT_ONCE);
    text_line(d->out, "const int64_t length = hbl_min(%" PRId64 " - first, %d);", elements, GATHERED_AT_ONCE);
    text_line(d->out, "%s *restrict const total = partial%d + first;", kernel_c_type(w->target), l);

    text_line(d->out, "for (int copy = 1; copy < copies%d; copy++)", l);
    open_simd_loop(d);
    text_line(d->out, "total[e] = %s;",
              kernel_c_reduce_scalars(w, "total[e]", FORMAT(d, "total[copy * %" PRId64 " + e]", copy_stride(w))));
    text_close(d->out);

    open_simd_loop(d);
    if (replaces && !w->shape->covers) /* -0 marks the elements that are not written */
        text_line(d->out, "if (total[e] != 0 || !__builtin_signbit(total[e])) out[first + e] = total[e];");
    else
        text_line(d->out, "out[first + e] = %s;",
                  replaces ? "total[e]" : kernel_c_reduce_scalars(w, "out[first + e]", "total[e]"));
    for (int level = 0; level < 3; level++)
        text_close(d->out);
}

static void write_entry(const driver *d)
{
    text_open(d->out, "static void %s(void *const *arrays, void *workspace, const int *parts)", d->name);
    text_line(d->out, "const int count = parts[0] * parts[1] * parts[2] * parts[3];");
    text_line(d->out, "int64_t queue = count;");
    declare_copies(d);
    for (int l = 0; l < d->layout.leaves.count; l++) {
        const kernel_writer *w = &d->writers[l];
        if (!has_copies(w->plan) || w->shape->covers)
            continue;
        text_line(d->out, "for (int64_t e = 0; e < copies%d * INT64_C(%" PRId64 "); e++)", l, copy_stride(w));
        text_line(d->out, "    partial%d[e] = %s;", l,
                  kernel_c_number(w, kernel_widens_sum(w->plan) ? -0.0 : reduction_identity(w->shape->nest->reduce)));
    }

    text_open(d->out, "if (count == 1)"); /* even a team of one takes a microsecond to form */
    text_line(d->out, "%s_part(arrays, workspace, parts, 0, &queue);", d->name);
    text_close(d->out);
    text_open(d->out, "else");
    write_parallel_for(d);
    text_line(d->out, "for (int part = 0; part < count; part++)");
    text_line(d->out, "    %s_part(arrays, workspace, parts, part, &queue);", d->name);
    text_close(d->out);

    for (int l = 0; l < d->layout.leaves.count; l++)
        if (has_copies(d->writers[l].plan))
            write_gathering(d, l);
    text_close(d->out);
    text_add(d->out, "\n");
}

void schedule_c_write(c_file *file, const schedule *root, const char *name)
{
    arena scratch = {0};
    driver d = {.arena = &scratch, .out = &file->functions, .root = root, .name = name};
    d.layout = lay_out_workspace(&scratch, root);
    d.writers = ARENA_NEW(&scratch, kernel_writer, d.layout.leaves.count);
    for (int l = 0; l < d.layout.leaves.count; l++)
        d.writers[l] = kernel_c_start(&scratch, file, d.layout.leaves.items[l]->kernel, name);

    if (!root->child_count)
        kernel_c_leaf(&d.writers[0], "HBL_INLINE", FORMAT(&d, "%s_leaf", name));
    write_part(&d);
    write_entry(&d);
    arena_free(&scratch);
}
