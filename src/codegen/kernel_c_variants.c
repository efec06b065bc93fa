/* The sizes of register tile that get code of their own, and the choice among them. With listed extents, each size that
 * some box has is one. Along a side with open extents there are only a few, and a short tile runs as several pieces. */
#include "codegen/kernel_c_writer.h"

typedef struct {
    tile_size rows, columns;
    const char *name;
} variant;

typedef struct {
    int size_count[BUNDLE_COUNT];
    tile_size sizes[BUNDLE_COUNT][KERNEL_MAX_TILE_SIZES]; /* along the rows and the columns */
    int count;
    variant *items; /* the whole tile first */
} variant_list;

static const variant_list *list_variants(const kernel_writer *w)
{
    variant_list *list = ARENA_NEW(w->arena, variant_list, 1);
    for (bundle_kind side = BUNDLE_ROW; side <= BUNDLE_COLUMN; side++)
        list->size_count[side] = kernel_tile_sizes(w->plan, side, list->sizes[side]);

    const tile_size *rows = list->sizes[BUNDLE_ROW], *columns = list->sizes[BUNDLE_COLUMN];
    const bool has_masks = columns[list->size_count[BUNDLE_COLUMN] - 1].is_masked;
    for (int r = 0; r < list->size_count[BUNDLE_ROW]; r++)
        for (int c = r && has_masks; c < list->size_count[BUNDLE_COLUMN]; c++) {
            const char *name =
                FORMAT(w, "tile_%dx%d%s", rows[r].points, columns[c].points, columns[c].is_masked ? "_masked" : "");
            *ARENA_PUSH(w->arena, list->items, list->count) = (variant){rows[r], columns[c], name};
        }
    return list;
}

void kernel_c_tiles(const kernel_writer *w)
{
    const variant_list *variants = list_variants(w);
    for (const variant *v = variants->items; v < variants->items + variants->count; v++)
        kernel_c_tile(w, v->name, v->rows.points, v->columns);
    if (kernel_multiplies_padding(w->plan))
        kernel_c_masking_tile(w);
}

void kernel_c_declare_piece(const kernel_writer *w, bundle_kind side, const char *entries, const char *point,
                            const char *most)
{
    const char *name = bundle_names[side];
    const bundle *b = &w->plan->bundles[side];
    const char *entry = b->entries > 1 ? FORMAT(w, "%s / %" PRId64, point, b->chunk) : "0";
    const char *within = b->entries > 1 ? FORMAT(w, "%s %% %" PRId64, point, b->chunk) : point;
    text_line(w->out, "%s_%s own_%s = (%s)[%s];", w->name, name, name, entries, entry);
    text_line(w->out, "own_%s.count = hbl_min(own_%s.count - %s, %s);", name, name, within, most);
    for (int form = 0; form < w->shape->form_count; form++)
        if (kernel_stride(w->plan, side, form))
            text_line(w->out, "own_%s.f%d += %s * %s;", name, form, within, kernel_c_stride(w, side, form));
}

/* The points of the current register tile along a side. */
static const char *tile_points(const kernel_writer *w, const variant_list *variants, bundle_kind side)
{
    const bundle *b = &w->plan->bundles[side];
    const char *name = bundle_names[side];
    if (variants->size_count[side] == 1)
        return FORMAT(w, "%d", variants->sizes[side][0].points);
    if (b->entries == 1)
        return FORMAT(w, "%s[%s_tile].count", name, name);
    return FORMAT(w, "hbl_min(%s - (%s_block + %s_tile) * %d, %d) * %" PRId64, kernel_c_entries(w, side, 0), name, name,
                  b->entries, b->entries, b->chunk);
}

static int fewest_points(const kernel_writer *w, tile_size size)
{
    return size.is_masked ? size.points - w->plan->lanes + 1 : size.points;
}

/* Declares the points along a side that run next, and gives the address of their entries. For pieces it writes
 *
 *   for (int64_t row_point = 0, row_left = row[row_tile].count, row_points; row_left > 0;
 *        row_point += row_points, row_left -= row_points) {
 *       row_points = row_left >= 6 ? 6 : row_left >= 4 ? 4 : row_left >= 2 ? 2 : 1; */
static const char *open_side(const kernel_writer *w, const variant_list *variants, bundle_kind side)
{
    const bundle *b = &w->plan->bundles[side];
    const char *name = bundle_names[side], *entries = FORMAT(w, "%s + %s_tile * %d", name, name, b->entries);
    if (!kernel_runs_pieces(w->plan, side)) {
        text_line(w->out, "const int64_t %s_points = %s;", name, tile_points(w, variants, side));
        return entries;
    }

    text_open(w->out,
              "for (int64_t %s_point = 0, %s_left = %s, %s_points; %s_left > 0; %s_point += %s_points, "
              "%s_left -= %s_points)",
              name, name, tile_points(w, variants, side), name, name, name, name, name, name);
    text choice = {.arena = w->arena};
    for (const tile_size *size = variants->sizes[side]; size < variants->sizes[side] + variants->size_count[side];
         size++)
        text_add(&choice, "%s_left >= %d ? hbl_min(%s_left, %d) : ", name, fewest_points(w, *size), name, size->points);
    text_line(w->out, "%s_points = %s1;", name, text_string(&choice));
    if (b->entries > 1)
        return FORMAT(w, "%s + %s_point / %" PRId64, entries, name, b->chunk);

    kernel_c_declare_piece(w, side, entries, FORMAT(w, "%s_point", name), FORMAT(w, "%s_points", name));
    return FORMAT(w, "&own_%s", name);
}

static void write_call(const kernel_writer *w, const variant *v, const char *tables)
{
    const kernel_plan *k = w->plan;
    const char *name = FORMAT(w, "%s_%s", w->name, v->name);
    const char *arguments = FORMAT(w, "(out, %s%s, sum_tiles, fresh%s)", kernel_c_tile_operands(w, false, false),
                                   tables, k->looks_ahead ? ", queue, cursor, pace" : "");
    if (kernel_ignores_nan(k))
        text_line(w->out, "if (!%s%s) %s_careful%s;", name, arguments, name, arguments);
    else if (kernel_multiplies_padding(k))
        text_line(w->out, "if (!%s%s) %s_masking(out, %s%s, sum_tiles, fresh, %d, %d);", name, arguments, w->name,
                  kernel_c_tile_operands(w, false, true), tables, v->rows.points, v->columns.points);
    else
        text_line(w->out, "%s%s;", name, arguments);

    if (w->shape->nest->epilogue) {
        text_line(w->out, "if (%ssum_block + sum_tiles == sum_end)", kernel_c_has_box(w) ? "completes && " : "");
        text_line(w->out, "    %s_epilogue(out, %s, arrays);", name, tables);
    }
}

void kernel_c_call_tile(const kernel_writer *w)
{
    const variant_list *variants = list_variants(w);
    const int depth = w->out->depth;
    const char *rows = open_side(w, variants, BUNDLE_ROW);
    const char *tables = FORMAT(w, "batch, %s, %s, sum", rows, open_side(w, variants, BUNDLE_COLUMN));

    for (const variant *v = variants->items; v < variants->items + variants->count; v++) {
        text_open(w->out, "%sif (row_points == %d && column_points %s %d)", v == variants->items ? "" : "else ",
                  v->rows.points, v->columns.is_masked ? ">=" : "==", fewest_points(w, v->columns));
        write_call(w, v, tables);
        text_close(w->out);
    }
    while (w->out->depth > depth)
        text_close(w->out);
}
