/* A leaf: the cache blocks of one box, with their tables and packing, and the loops over its register tiles. */
#include "codegen/kernel_c_writer.h"

const char *const bundle_names[BUNDLE_COUNT] = {"batch", "row", "column", "sum"};

static int64_t table_bytes(const kernel_plan *k, bundle_kind kind)
{
    int64_t fields = 1 + (kind == BUNDLE_BATCH ? k->shape->stride_count : 0);
    for (int form = 0; form < k->shape->form_count; form++)
        fields += kernel_c_tabulates(k, kind, form);
    return round_up(k->bundles[kind].block * k->bundles[kind].entries * fields * (int64_t)sizeof(int64_t), KERNEL_LINE);
}

static int64_t panel_bytes(const kernel_plan *k, int operand)
{
    bundle_kind side = kernel_packs(k, operand);
    return side == BUNDLE_COUNT ? 0
                                : k->bundles[side].block * kernel_panel_stride(k, side) * dtype_bytes(k->shape->type);
}

int64_t kernel_c_leaf_bytes(const kernel_plan *k)
{
    int64_t bytes = k->looks_ahead ? (kernel_queue_lines(k) + KERNEL_QUEUE_SLACK) * (int64_t)sizeof(uint64_t) : 0;
    for (bundle_kind b = 0; b < BUNDLE_COUNT; b++)
        bytes += (1 + k->looks_ahead) * table_bytes(k, b);
    for (int operand = 1; operand < k->shape->operand_count; operand++)
        bytes += panel_bytes(k, operand);
    return round_up(bytes, KERNEL_LINE);
}

/* The table of a block: for each entry, the forms' values at its first point, and its number of points. */
static void write_table(const kernel_writer *w, bundle_kind kind)
{
    const kernel_plan *k = w->plan;
    const bundle *b = &k->bundles[kind];
    const char *name = bundle_names[kind];
    text_add(w->out, "typedef struct { int64_t count");
    for (int form = 0; form < w->shape->form_count; form++)
        if (kernel_c_tabulates(k, kind, form))
            text_add(w->out, ", f%d", form);
    const int strides = kind == BUNDLE_BATCH ? w->shape->stride_count : 0;
    if (strides)
        text_add(w->out, ", stride[%d]", strides);
    text_add(w->out, "; } %s_%s;\n", w->name, name);
    text_open(w->out, "static void %s_tabulate_%s(%s_%s *table, int64_t first, int64_t tiles%s)", w->name, name,
              w->name, name, w->box_parameter);
    kernel_c_declare_strides(w, "box");
    text_open(w->out, "for (int64_t entry = 0; entry < tiles * %d; entry++)", b->entries);
    text_line(w->out, "uint64_t rest = hbl_min(first * %d + entry, %s - 1);", b->entries, kernel_c_entries(w, kind, 0));

    const int innermost = (int)max64(b->loop_count - 1, 0);
    const char *radix = kernel_c_entries(w, kind, innermost);
    text_line(w->out, "const int64_t i0 = rest %% %s * %" PRId64 ";", radix, b->chunk);
    for (int l = 1; l < b->loop_count; l++) {
        text_line(w->out, "rest /= %s;", radix);
        radix = kernel_c_extent(w, kind, innermost - l);
        text_line(w->out, "const int64_t i%d __attribute__((unused)) = rest %% %s;", l, radix);
    }

    text_line(w->out, "table[entry].count = hbl_min(%s - i0, %" PRId64 ");", kernel_c_extent(w, kind, innermost),
              b->chunk);
    for (int form = 0; form < w->shape->form_count; form++) {
        text sum = {.arena = w->arena};
        for (int l = 0; l < b->loop_count; l++) {
            const int own = b->loops[innermost - l];
            if (w->shape->forms[form].coefficient[own])
                text_add(&sum, " + i%d * %s", l, kernel_c_coefficient(w, form, own));
        }
        if (kind == BUNDLE_BATCH)
            text_add(&sum, "%s", kernel_c_origin(w, form));
        if (sum.length)
            text_line(w->out, "table[entry].f%d = 0%s;", form, text_string(&sum));
    }
    for (int s = 0; s < strides; s++)
        text_line(w->out, "table[entry].stride[%d] = stride%d;", s, s);
    text_close(w->out);
    text_close(w->out);
    text_add(w->out, "\n");
}

static void write_tile_loops(const kernel_writer *w)
{
    const kernel_plan *k = w->plan;
    const bool one_block = kernel_has_one_block(k, BUNDLE_SUM);
    text_line(w->out, "const int fresh = overwrites%s;", one_block ? "" : " && sum_block == sum_begin");
    if (k->looks_ahead)
        kernel_c_fill_queue(w);
    for (int level = 0; level < 2; level++) {
        bundle_kind kind = k->rows_outside == !level ? BUNDLE_ROW : BUNDLE_COLUMN;
        const char *side = bundle_names[kind];
        if (w->shape->limits.count)
            kernel_c_open_live_tiles(w, kind, !level);
        else
            text_open(w->out, "for (int64_t %s_tile = 0; %s_tile < %s_tiles; %s_tile++)", side, side, side, side);
    }
    kernel_c_call_tile(w);
    if (k->looks_ahead)
        text_line(w->out, "cursor += tile_steps * pace;");
    text_close(w->out);
    text_close(w->out);
}

/* A panel that holds all of an operand's box serves the next call of the leaf too, unless that operand has moved. */
static bool keeps_panel(const kernel_plan *k, int operand)
{
    for (bundle_kind kind = 0; kind < BUNDLE_COUNT; kind++)
        if (kernel_operand_depends(k, kind, operand) && !kernel_has_one_block(k, kind))
            return false;
    const tiling *t = k->shape->tiling;
    return tiling_has_threads(t) && kernel_c_last_move(k, operand) < t->outer.loop_count - 1;
}

bool kernel_c_keeps_panels(const kernel_plan *k)
{
    for (int operand = 1; operand < k->shape->operand_count; operand++)
        if (kernel_packs(k, operand) != BUNDLE_COUNT && !k->shape->limits.count && keeps_panel(k, operand))
            return true;
    return false;
}

static void write_block_loops(const kernel_writer *w, int depth)
{
    const kernel_plan *k = w->plan;
    for (int operand = 1; operand < w->shape->operand_count; operand++) {
        bundle_kind side = kernel_packs(k, operand);
        if (side == BUNDLE_COUNT || kernel_pack_depth(k, operand) != depth)
            continue;
        if (w->shape->limits.count) {
            kernel_c_pack_live_tiles(w, operand);
            continue;
        }
        const char *test =
            keeps_panel(k, operand) ? FORMAT(w, "if (moved <= %d) ", kernel_c_last_move(k, operand)) : "";
        text_line(w->out, "%s%s_pack%d(panel%d, x%d, batch, %s, %s_tiles, sum, sum_tiles);", test, w->name, operand,
                  operand, w->shape->operands[operand].buffer, bundle_names[side], bundle_names[side]);
    }
    if (depth == BUNDLE_COUNT) {
        write_tile_loops(w);
        return;
    }
    const char *b = bundle_names[k->order[depth]];
    int64_t block = k->bundles[k->order[depth]].block;
    if (w->shape->limits.count)
        kernel_c_narrow_blocks(w, k->order[depth]);
    text_open(w->out, "for (int64_t %s_block = %s_begin; %s_block < %s_end; %s_block += %" PRId64 ")", b, b, b, b, b,
              block);
    text_line(w->out, "const int64_t %s_tiles = hbl_min(%s_end - %s_block, %" PRId64 ");", b, b, b, block);
    text_line(w->out, "%s_tabulate_%s(%s, %s_block, %s_tiles%s);", w->name, b, b, b, b, w->box_argument);
    if (w->shape->limits.count)
        kernel_c_enter_block(w, k->order[depth]);
    write_block_loops(w, depth + 1);
    text_close(w->out);
}

static void declare_buffers(const kernel_writer *w)
{
    const kernel_plan *k = w->plan;
    bool *declared = ARENA_NEW(w->arena, bool, w->shape->nest->reference_count);
    int64_t used = 0;
    for (int operand = 1; operand < w->shape->operand_count; operand++) {
        const kernel_operand *o = &w->shape->operands[operand];
        if (!declared[o->buffer])
            text_line(w->out, "const %s *const x%d = arrays[%d];", kernel_c_type(o->type), o->buffer, o->buffer);
        declared[o->buffer] = true;
        if (panel_bytes(k, operand))
            text_line(w->out, "%s *const panel%d = (void *)(workspace + %" PRId64 ");", w->scalar, operand, used);
        used += panel_bytes(k, operand);
    }
    for (int spare = 0; spare <= k->looks_ahead; spare++)
        for (bundle_kind b = 0; b < BUNDLE_COUNT; b++) {
            text_line(w->out, "%s_%s *const %s%s = (void *)(workspace + %" PRId64 ");", w->name, bundle_names[b],
                      bundle_names[b], spare ? "_spare" : "", used);
            used += table_bytes(k, b);
        }
    if (k->looks_ahead)
        text_line(w->out, "uint64_t *const queue = (void *)(workspace + %" PRId64 ");", used);
}

/* The tiles of each bundle that are this call's: all those of the box, or a thread's part of them. */
static void declare_spans(const kernel_writer *w)
{
    for (int kind = BUNDLE_COUNT - 1; kind >= 0; kind--) {
        const char *b = bundle_names[kind], *tiles = kernel_c_tile_count(w, kind);
        if (tiling_has_threads(w->shape->tiling)) {
            text_line(w->out, "const int64_t %s_begin = 0, %s_end = %s;", b, b, tiles);
            continue;
        }
        text_line(w->out, "const int64_t %s_share = (%s + parts[%d] - 1) / parts[%d];", b, tiles, kind, kind);
        text_line(w->out, "const int64_t %s_begin = part %% parts[%d] * %s_share;", b, kind, b);
        text_line(w->out, "const int64_t %s_end = hbl_min(%s_begin + %s_share, %s);", b, b, b, tiles);
        if (kind)
            text_line(w->out, "part /= parts[%d];", kind);
    }
}

static void write_blocks(const kernel_writer *w)
{
    declare_buffers(w);
    kernel_c_declare_strides(w, "box");
    if (w->shape->limits.count)
        kernel_c_domain_part(w);
    else
        declare_spans(w);

    /* An operand that the batch does not change may be packed outside its loop, and needs the origin there. */
    if (kernel_c_has_box(w) && w->plan->order[0] != BUNDLE_BATCH)
        text_line(w->out, "%s_tabulate_batch(batch, 0, 1, box);", w->name);
    if (kernel_ignores_nan(w->plan))
        text_line(w->out, "const unsigned was_invalid = hbl_met_invalid(); /* the caller's flag stays up */");
    write_block_loops(w, 0);
    if (kernel_ignores_nan(w->plan))
        text_line(w->out, "hbl_set_flags(hbl_flags() | was_invalid);");
}

static void write_callees(const kernel_writer *w)
{
    const kernel_plan *k = w->plan;
    if (kernel_c_has_box(w))
        kernel_c_box_type(w);
    for (bundle_kind b = 0; b < BUNDLE_COUNT; b++)
        write_table(w, b);
    for (int operand = 1; operand < w->shape->operand_count; operand++)
        if (kernel_packs(k, operand) != BUNDLE_COUNT)
            kernel_c_pack(w, operand);
    kernel_c_tiles(w);
    kernel_c_listings(w);
    if (w->shape->limits.count)
        kernel_c_domain_functions(w);
}

void kernel_c_leaf(const kernel_writer *w, const char *linkage, const char *function)
{
    write_callees(w);
    text_open(w->out,
              "%s void %s(void *result, int overwrites, int completes, int moved, void *const *arrays, "
              "char *workspace, const int *parts, int part, const int64_t *numbers)",
              linkage, function);
    text_line(w->out, "%s *const out = result;", kernel_c_type(w->target));
    if (kernel_c_has_box(w)) {
        text_line(w->out, "%s_box box[1];", w->name);
        text_line(w->out, "__builtin_memcpy(box, numbers, sizeof box);");
    }
    write_blocks(w);
    text_close(w->out);
    text_add(w->out, "\n");
}

kernel_writer kernel_c_start(arena *a, c_file *file, const kernel_plan *k, const char *name)
{
    const kernel_shape *s = k->shape;
    kernel_writer w = {.arena = a,
                       .plan = k,
                       .shape = s,
                       .name = name,
                       .helpers = &file->helpers,
                       .out = &file->functions,
                       .scalar = kernel_c_type(s->type)};
    w.vector = FORMAT(&w, "hbl_%sx%d", dtype_name(s->type), k->lanes);
    w.target = kernel_widens_sum(k) ? DTYPE_F64 : s->operands[0].type;
    w.box_parameter = kernel_c_has_box(&w) ? FORMAT(&w, ", const %s_box *box", name) : "";
    w.box_argument = kernel_c_has_box(&w) ? ", box" : "";
    kernel_c_vector_type(&w);
    return w;
}

void kernel_c_write_leaf(c_file *file, const kernel_plan *k, const char *name)
{
    arena scratch = {0};
    const kernel_writer w = kernel_c_start(&scratch, file, k, name);
    kernel_c_leaf(&w, "static", name);
    arena_free(&scratch);
}
