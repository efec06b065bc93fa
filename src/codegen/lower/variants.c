/* The sizes of register tile that get code of their own, and the choice among them. With listed extents, each size that
 * some box has is one. Along a side with open extents there are only a few, and a short tile runs as several pieces. */
#include "codegen/lower/leaf.h"

typedef struct {
    tile_size rows, columns;
    tile_functions functions;
} variant;

typedef struct tile_variants {
    int size_count[BUNDLE_COUNT];
    tile_size sizes[BUNDLE_COUNT][KERNEL_MAX_TILE_SIZES]; /* along the rows and the columns */
    int count;
    variant *items; /* the whole tile first */
    const form_function *masking;
} tile_variants;

const tile_variants *variants_lower(const lowering *kernel)
{
    tile_variants *list = ARENA_NEW(kernel->arena, tile_variants, 1);
    for (bundle_kind side = BUNDLE_ROW; side <= BUNDLE_COLUMN; side++)
        list->size_count[side] = kernel_tile_sizes(kernel->plan, side, list->sizes[side]);

    const tile_size *rows = list->sizes[BUNDLE_ROW], *columns = list->sizes[BUNDLE_COLUMN];
    const bool has_masks = columns[list->size_count[BUNDLE_COLUMN] - 1].is_masked;
    for (int r = 0; r < list->size_count[BUNDLE_ROW]; r++)
        for (int c = r && has_masks; c < list->size_count[BUNDLE_COLUMN]; c++) {
            const variant v = {rows[r], columns[c], lower_tile(kernel, rows[r].points, columns[c])};
            *ARENA_PUSH(kernel->arena, list->items, list->count) = v;
        }
    if (kernel_multiplies_padding(kernel->plan))
        list->masking = lower_masking_tile(kernel);
    return list;
}

/* The points of the current register tile along a side, whose entries these are. */
static form_value tile_points(const leaf *l, bundle_kind side, form_value entries)
{
    const bundle *b = &l->w.plan->bundles[side];
    if (l->variants->size_count[side] == 1)
        return form_index(l->w.f, l->variants->sizes[side][0].points);
    if (b->entries == 1)
        return entry_count(AT(entries, 0));
    form_value before = MUL(ADD(l->loops[side].block, l->loops[side].tile), b->entries);
    return MUL(MIN_OF(SUB(lower_entries(&l->w, side, 0), before), b->entries), b->chunk);
}

static int fewest_points(const lowering *w, tile_size size)
{
    return size.is_masked ? size.points - w->plan->lanes + 1 : size.points;
}

/* Opens a loop over the pieces of a tile with so many points. It sets `points` to the piece's, and gives its first:
 *
 *   int64_t point = 0, points = 0;
 *   for (; point < all; point += points) {
 *       const int64_t left = all - point;
 *       points = left >= 6 ? 6 : left >= 4 ? 4 : left >= 2 ? 2 : 1; */
static form_value open_pieces(const leaf *l, bundle_kind side, form_value *points)
{
    const lowering *w = &l->w;
    form_value all = *points, point = form_variable(w->f, lower_name(w, side, "point"), form_index(w->f, 0));
    *points = form_variable(w->f, lower_name(w, side, "points"), form_index(w->f, 0));
    form_loop *pieces = form_while(LOOP_SERIAL, LT(point, all));
    ADVANCE(pieces, point, *points);

    form_value left = form_let(w->f, "left", SUB(all, point)), most = form_index(w->f, 1);
    for (int s = l->variants->size_count[side] - 1; s >= 0; s--) {
        const tile_size size = l->variants->sizes[side][s];
        most = CHOOSE(GE(left, fewest_points(w, size)), MIN_OF(left, size.points), most);
    }
    SET(*points, most);
    return point;
}

static void move_panels(lowering *at, bundle_kind side, form_value elements)
{
    for (int operand = 1; operand < at->shape->operand_count; operand++)
        if (kernel_packs(at->plan, operand) == side)
            at->panels[operand] = ADD(at->panels[operand], elements);
}

/* Each of these moves the tables and panels of `at` to what runs next, and gives its points. */
static form_value enter_tile(const leaf *l, bundle_kind side, lowering *at)
{
    form_value tile = l->loops[side].tile;
    at->tables[side] = ADD(at->tables[side], MUL(tile, at->plan->bundles[side].entries));
    move_panels(at, side, MUL(tile, lower_panel_stride(at, side)));
    return form_let(at->f, lower_name(at, side, "points"), tile_points(l, side, at->tables[side]));
}

static form_value enter_piece(const leaf *l, bundle_kind side, lowering *at, form_value points)
{
    if (!kernel_runs_pieces(at->plan, side))
        return points;
    const bundle *b = &at->plan->bundles[side];
    form_value point = open_pieces(l, side, &points), entries = at->tables[side];
    at->tables[side] =
        b->entries > 1 ? ADD(entries, DIV(point, b->chunk)) : lower_piece(at, side, entries, point, points);
    move_panels(at, side, point);
    return points;
}

static form_list tile_arguments(const leaf *l, lowering *at, bool in_place)
{
    form_list arguments = {0};
    PUSH(&arguments, at->out);
    lower_tile_operands(at, &arguments, in_place);
    form_extend(&arguments, (form_list){BUNDLE_COUNT, at->tables});
    PUSH(&arguments, l->loops[BUNDLE_SUM].tiles, l->fresh);
    return arguments;
}

static void call_variant(const leaf *l, lowering *at, const variant *v)
{
    form_function *f = at->f;
    form_list arguments = tile_arguments(l, at, false);
    PUSH(&arguments, at->queue, at->cursor, at->pace, kernel_finishes_in_registers(at->plan) ? l->arrays : NULL);
    form_value call = form_call(f, v->functions.sum, arguments), again = NULL;
    if (v->functions.careful) {
        again = form_call(f, v->functions.careful, arguments);
    } else if (l->variants->masking) {
        arguments = tile_arguments(l, at, true);
        PUSH(&arguments, form_index(f, v->rows.points), form_index(f, v->columns.points));
        again = form_call(f, l->variants->masking, arguments);
    }

    if (again)
        form_if(form_not(call));
    form_do(again ? again : call);
    if (again)
        form_end(f);

    if (v->functions.epilogue) {
        const bundle_loop *sum = &l->loops[BUNDLE_SUM];
        form_value *tables = at->tables;
        form_if(AND(l->completes, EQ(ADD(sum->block, sum->tiles), sum->end)));
        form_do(CALL(f, v->functions.epilogue, at->out, tables[BUNDLE_BATCH], tables[BUNDLE_ROW], tables[BUNDLE_COLUMN],
                     tables[BUNDLE_SUM], l->arrays));
        form_end(f);
    }
}

void variants_call(const leaf *l)
{
    lowering at = l->w;
    at.panels = ARENA_COPY(at.arena, at.panels, at.shape->operand_count);
    form_value rows = enter_tile(l, BUNDLE_ROW, &at), columns = enter_tile(l, BUNDLE_COLUMN, &at);

    /* A whole tile goes past the loops over pieces, unless its code would then stand twice. */
    const variant *first = l->variants->items;
    const int piece_loops = kernel_runs_pieces(at.plan, BUNDLE_ROW) + kernel_runs_pieces(at.plan, BUNDLE_COLUMN);
    const bool has_shortcut = piece_loops && first->functions.sum->inlining == FUNCTION_NOT_INLINED;
    if (has_shortcut) {
        form_if(form_expect(AND(EQ(rows, first->rows.points), EQ(columns, first->columns.points)), true));
        call_variant(l, &at, first);
        form_else(at.f, NULL);
    }

    rows = enter_piece(l, BUNDLE_ROW, &at, rows);
    columns = enter_piece(l, BUNDLE_COLUMN, &at, columns);
    for (const variant *v = first; v < first + l->variants->count; v++) {
        const form_op test = v->columns.is_masked ? FORM_GREATER_EQUAL : FORM_EQUAL;
        form_value fits = AND(EQ(rows, v->rows.points), BINARY(test, columns, fewest_points(&at, v->columns)));
        if (v == first)
            form_if(fits);
        else
            form_else(at.f, fits);
        call_variant(l, &at, v);
    }
    form_end_all(at.f, 1 + piece_loops + has_shortcut);
}
