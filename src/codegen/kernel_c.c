/* The loops around the register tile: threads, cache blocks with their tables and packing, and the adding up of a split
 * sum. Each thread has a part of the iterations and a workspace of its own, so threads meet only at the end. */
#include "codegen/kernel_c_writer.h"

enum { PAGE = 4096 };

const char *const bundle_names[BUNDLE_COUNT] = {"batch", "row", "column", "sum"};

static int64_t table_bytes(const kernel_plan *k, bundle_kind kind)
{
    int64_t fields = 1;
    for (int form = 0; form < k->shape->form_count; form++)
        fields += kernel_depends(k, kind, form);
    return round_up(k->bundles[kind].block * k->bundles[kind].entries * fields * (int64_t)sizeof(int64_t), KERNEL_LINE);
}

static int64_t panel_bytes(const kernel_plan *k, int operand)
{
    bundle_kind side = kernel_packs(k, operand);
    return side == BUNDLE_COUNT ? 0
                                : k->bundles[side].block * kernel_panel_stride(k, side) * dtype_bytes(k->shape->type);
}

static int64_t part_bytes(const kernel_plan *k)
{
    int64_t bytes = k->looks_ahead ? (kernel_queue_lines(k) + KERNEL_QUEUE_SLACK) * (int64_t)sizeof(uint64_t) : 0;
    for (bundle_kind b = 0; b < BUNDLE_COUNT; b++)
        bytes += (1 + k->looks_ahead) * table_bytes(k, b);
    for (int operand = 1; operand < k->shape->operand_count; operand++)
        bytes += panel_bytes(k, operand);
    return round_up(bytes, PAGE) + PAGE; /* a page apart, which prefetchers do not cross */
}

int64_t kernel_workspace_bytes(const kernel_plan *k, thread_grid grid)
{
    int64_t parts = 1;
    for (int axis = 0; axis < GRID_AXES; axis++)
        parts *= grid.parts[axis];
    return parts * part_bytes(k) + kernel_partial_count(k, grid) * kernel_partial_bytes(k);
}

/* The table of a block: for each entry, the forms' values at its first point, and its number of points. */
static void write_table(const kernel_writer *w, bundle_kind kind)
{
    const kernel_plan *k = w->plan;
    const bundle *b = &k->bundles[kind];
    const char *name = bundle_names[kind];
    text_add(w->out, "typedef struct { int64_t count");
    for (int form = 0; form < w->shape->form_count; form++)
        if (kernel_depends(k, kind, form))
            text_add(w->out, ", f%d", form);
    text_add(w->out, "; } %s_%s;\n", w->name, name);
    text_open(w->out, "static void %s_tabulate_%s(%s_%s *table, int64_t first, int64_t tiles)", w->name, name, w->name,
              name);
    text_open(w->out, "for (int64_t entry = 0; entry < tiles * %d; entry++)", b->entries);
    text_line(w->out, "uint64_t rest = hbl_min(first * %d + entry, %" PRId64 ");", b->entries,
              bundle_entry_count(b) - 1);
    int64_t chunks = ceil_div(b->inner, b->chunk);
    text_line(w->out, "const int64_t i0 = rest %% %" PRId64 " * %" PRId64 ";", chunks, b->chunk);
    for (int l = 1; l < b->loop_count; l++) {
        text_line(w->out, "rest /= %" PRId64 ";", l == 1 ? chunks : w->shape->extent[b->loops[b->loop_count - l]]);
        text_line(w->out, "const int64_t i%d __attribute__((unused)) = rest %% %" PRId64 ";", l,
                  w->shape->extent[b->loops[b->loop_count - 1 - l]]);
    }
    text_line(w->out, "table[entry].count = hbl_min(%" PRId64 " - i0, %" PRId64 ");", b->inner, b->chunk);
    for (int form = 0; form < w->shape->form_count; form++) {
        text sum = {.arena = w->arena};
        for (int l = 0; l < b->loop_count; l++) {
            int64_t coefficient = w->shape->forms[form].coefficient[b->loops[b->loop_count - 1 - l]];
            if (coefficient)
                text_add(&sum, "%si%d * %" PRId64, sum.length ? " + " : "", l, coefficient);
        }
        if (sum.length)
            text_line(w->out, "table[entry].f%d = %s;", form, text_string(&sum));
    }
    text_close(w->out);
    text_close(w->out);
    text_add(w->out, "\n");
}

/* A side's full tile is variant 0 and its edge variant 1. Gives the variant's points, or 0 if it never runs. */
static int variant_points(const bundle *b, int variant)
{
    bool has_full = b->entries > 1 ? bundle_entry_count(b) >= b->entries : b->inner >= b->chunk;
    return (int)(variant ? bundle_edge_points(b) : has_full * bundle_tile_points(b));
}

static const char *variant_name(const kernel_writer *w, int variant)
{
    return FORMAT(w, "tile_%dx%d", variant_points(&w->plan->bundles[BUNDLE_ROW], variant / 2),
                  variant_points(&w->plan->bundles[BUNDLE_COLUMN], variant % 2));
}

static bool variant_runs(const kernel_plan *k, int variant)
{
    return variant_points(&k->bundles[BUNDLE_ROW], variant / 2) &&
           variant_points(&k->bundles[BUNDLE_COLUMN], variant % 2);
}

static const char *is_edge(const kernel_writer *w, bundle_kind side)
{
    const bundle *b = &w->plan->bundles[side];
    const char *name = bundle_names[side];
    if (!variant_points(b, 0) || !variant_points(b, 1))
        return variant_points(b, 0) ? "0" : "1";
    if (b->entries > 1)
        return FORMAT(w, "(%s_block + %s_tile == %" PRId64 ")", name, name, bundle_tile_count(b) - 1);
    return FORMAT(w, "(%s[%s_tile].count < %" PRId64 ")", name, name, b->chunk);
}

static void write_tile_loops(const kernel_writer *w)
{
    const kernel_plan *k = w->plan;
    const bundle *sum = &k->bundles[BUNDLE_SUM];
    bool adds = w->shape->nest->accumulates, one_block = sum->block >= bundle_tile_count(sum);
    const char *fresh = one_block ? "1" : "sum_block == sum_begin";
    text_line(w->out, "const int fresh = %s%s;", fresh, adds ? " && is_partial" : "");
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
    const char *tables = FORMAT(w, "batch, row + row_tile * %d, column + column_tile * %d, sum",
                                k->bundles[BUNDLE_ROW].entries, k->bundles[BUNDLE_COLUMN].entries);
    text_line(w->out, "const int variant = 2 * %s + %s;", is_edge(w, BUNDLE_ROW), is_edge(w, BUNDLE_COLUMN));
    for (int variant = 0; variant < 4; variant++) {
        if (!variant_runs(k, variant))
            continue;
        const char *name = FORMAT(w, "%s_%s", w->name, variant_name(w, variant));
        text_open(w->out, "if (variant == %d)", variant);
        const char *arguments = FORMAT(w, "(out, %s%s, sum_tiles, fresh%s)", kernel_c_tile_operands(w, false, false),
                                       tables, k->looks_ahead ? ", queue, cursor, pace" : "");
        if (kernel_ignores_nan(k))
            text_line(w->out, "if (!%s%s) %s_careful%s;", name, arguments, name, arguments);
        else if (kernel_multiplies_padding(k))
            text_line(w->out, "if (!%s%s) %s_masking(out, %s%s, sum_tiles, fresh, %d, %d);", name, arguments, w->name,
                      kernel_c_tile_operands(w, false, true), tables,
                      variant_points(&k->bundles[BUNDLE_ROW], variant / 2),
                      variant_points(&k->bundles[BUNDLE_COLUMN], variant % 2));
        else
            text_line(w->out, "%s%s;", name, arguments);
        if (w->shape->nest->epilogue) {
            text_line(w->out, "if (sum_block + sum_tiles == sum_end)");
            text_line(w->out, "    %s_epilogue(out, %s, arrays);", name, tables);
        }
        text_close(w->out);
    }
    if (k->looks_ahead)
        text_line(w->out, "cursor += tile_steps * pace;");
    text_close(w->out);
    text_close(w->out);
}

static void write_block_loops(const kernel_writer *w, int depth)
{
    const kernel_plan *k = w->plan;
    for (int operand = 1; operand < w->shape->operand_count; operand++) {
        bundle_kind side = kernel_packs(k, operand);
        if (side == BUNDLE_COUNT || kernel_pack_depth(k, operand) != depth)
            continue;
        if (w->shape->limits.count)
            kernel_c_pack_live_tiles(w, operand);
        else
            text_line(w->out, "%s_pack%d(panel%d, x%d, batch, %s, %s_tiles, sum, sum_tiles);", w->name, operand,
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
    text_line(w->out, "%s_tabulate_%s(%s, %s_block, %s_tiles);", w->name, b, b, b, b);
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

static void write_part(const kernel_writer *w)
{
    text_open(w->out,
              "HBL_APART void %s_part(%s *out, int is_partial, void *const *arrays, char *workspace, const int *parts, "
              "int part)",
              w->name, kernel_c_type(w->target));
    declare_buffers(w);
    if (w->shape->limits.count)
        kernel_c_domain_part(w);
    for (int kind = BUNDLE_COUNT - 1; kind >= 0 && !w->shape->limits.count; kind--) {
        const char *b = bundle_names[kind];
        int64_t tiles = bundle_tile_count(&w->plan->bundles[kind]);
        text_line(w->out, "const int64_t %s_share = (%" PRId64 " + parts[%d] - 1) / parts[%d];", b, tiles, kind, kind);
        text_line(w->out, "const int64_t %s_begin = part %% parts[%d] * %s_share;", b, kind, b);
        text_line(w->out, "const int64_t %s_end = hbl_min(%s_begin + %s_share, %" PRId64 ");", b, b, b, tiles);
        if (kind)
            text_line(w->out, "part /= parts[%d];", kind);
    }
    if (kernel_ignores_nan(w->plan))
        text_line(w->out, "const unsigned was_invalid = hbl_met_invalid(); /* the caller's flag stays up */");
    write_block_loops(w, 0);
    if (kernel_ignores_nan(w->plan))
        text_line(w->out, "hbl_set_flags(hbl_flags() | was_invalid);");
    text_close(w->out);
    text_add(w->out, "\n");
}

static void write_parallel_for(const kernel_writer *w)
{
    text_add(w->out,
             "#ifdef _OPENMP\n#pragma omp parallel for schedule(static) num_threads(count) if (count > 1)\n#endif\n");
}

/* Adds the private copies to the output in a fixed order, so that a rerun gives the same bits. */
static void write_gathering(const kernel_writer *w, int64_t elements, int64_t stride)
{
    const char *target = kernel_c_type(w->target);
    bool replaces = kernel_widens_sum(w->plan) && !w->shape->nest->accumulates;
    text_line(w->out, "if (!copies)");
    text_line(w->out, "    return;");
    write_parallel_for(w);
    text_open(w->out, "for (int64_t first = 0; first < %" PRId64 "; first += 256)", elements);
    text_line(w->out, "const int64_t length = hbl_min(%" PRId64 " - first, 256);", elements);
    text_line(w->out, "%s *restrict const total = partial + first;", target);
    for (int pass = 0; pass < 2; pass++) {
        if (!pass)
            text_line(w->out, "for (int copy = 1; copy < copies; copy++)");
        text_add(w->out, "#ifdef _OPENMP\n#pragma omp simd\n#endif\n");
        text_line(w->out, "for (int64_t e = 0; e < length; e++) {");
        if (!pass)
            text_line(w->out, "    total[e] = %s;",
                      kernel_c_reduce_scalars(w, "total[e]", FORMAT(w, "total[copy * %" PRId64 " + e]", stride)));
        else if (replaces && !w->shape->covers) /* -0 marks the elements that are not written */
            text_line(w->out, "    if (total[e] != 0 || !__builtin_signbit(total[e])) out[first + e] = total[e];");
        else
            text_line(w->out, "    out[first + e] = %s;",
                      replaces ? "total[e]" : kernel_c_reduce_scalars(w, "out[first + e]", "total[e]"));
        text_line(w->out, "}");
    }
    text_close(w->out);
}

static void write_entry(const kernel_writer *w)
{
    const kernel_plan *k = w->plan;
    const array *output = w->shape->nest->references[0].value->array;
    const char *target = kernel_c_type(w->target);
    int64_t stride = kernel_partial_bytes(k) / dtype_bytes(w->target);
    bool widens = kernel_widens_sum(k);
    text_open(w->out, "static void %s(void *const *arrays, void *workspace, const int *parts)", w->name);
    text_line(w->out, "const int count = parts[0] * parts[1] * parts[2] * parts[3], copies = parts[3] - %d;", !widens);
    text_line(w->out, "%s *const out = arrays[0];", kernel_c_type(output->type));
    text_line(w->out, "%s *const partial = (void *)((char *)workspace + count * INT64_C(%" PRId64 "));", target,
              part_bytes(k));
    if (!w->shape->covers) {
        text_line(w->out, "for (int64_t e = 0; e < copies * INT64_C(%" PRId64 "); e++)", stride);
        text_line(w->out, "    partial[e] = %s;",
                  kernel_c_number(w, widens ? -0.0 : reduction_identity(w->shape->nest->reduce)));
    }
    if (!widens) { /* even a team of one takes a microsecond to form */
        text_open(w->out, "if (count == 1)");
        text_line(w->out, "%s_part(out, 0, arrays, workspace, parts, 0);", w->name);
        text_line(w->out, "return;");
        text_close(w->out);
    }
    write_parallel_for(w);
    text_open(w->out, "for (int part = 0; part < count; part++)");
    text_line(w->out, "const int64_t copy = part %% parts[3] - %d;", !widens);
    text_line(w->out, "%s_part(%spartial + copy * %" PRId64 ", copy >= 0, arrays,", w->name,
              widens ? "" : "copy < 0 ? out : ", stride);
    text_line(w->out, "    (char *)workspace + part * INT64_C(%" PRId64 "), parts, part);", part_bytes(k));
    text_close(w->out);
    write_gathering(w, array_elements(output), stride);
    text_close(w->out);
    text_add(w->out, "\n");
}

void kernel_c_write(c_file *file, const kernel_plan *k, const char *name)
{
    const kernel_shape *s = k->shape;
    arena scratch = {0};
    kernel_writer w = {.arena = &scratch,
                       .plan = k,
                       .shape = s,
                       .name = name,
                       .helpers = &file->helpers,
                       .out = &file->functions,
                       .scalar = kernel_c_type(s->type)};
    w.vector = FORMAT(&w, "hbl_%sx%d", dtype_name(s->type), k->lanes);
    w.target = kernel_widens_sum(k) ? DTYPE_F64 : s->operands[0].type;
    kernel_c_vector_type(&w);
    for (bundle_kind b = 0; b < BUNDLE_COUNT; b++)
        write_table(&w, b);
    for (int operand = 1; operand < s->operand_count; operand++)
        if (kernel_packs(k, operand) != BUNDLE_COUNT)
            kernel_c_pack(&w, operand);
    for (int variant = 0; variant < 4; variant++)
        if (variant_runs(k, variant))
            kernel_c_tile(&w, variant_name(&w, variant), variant_points(&k->bundles[BUNDLE_ROW], variant / 2),
                          variant_points(&k->bundles[BUNDLE_COLUMN], variant % 2));
    if (kernel_multiplies_padding(k))
        kernel_c_masking_tile(&w);
    kernel_c_listings(&w);
    if (s->limits.count)
        kernel_c_domain_functions(&w);
    write_part(&w);
    write_entry(&w);
    arena_free(&scratch);
}
