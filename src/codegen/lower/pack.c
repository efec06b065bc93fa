/* Packing: one block of an operand is copied to a panel for each register tile, in which the points of the tile are
 * adjacent and the steps of the sum follow one another. That absorbs the operand's strides, type and padding. */
#include "codegen/lower/lowering.h"

/* A kernel with open blocks has no queue, so its packing fetches so many steps, or tiles, ahead. */
enum { STEPS_AHEAD = 4, TILES_AHEAD = 2 };

typedef struct {
    lowering w;
    const kernel_operand *operand;
    bundle_kind side;
    const bundle *bundle;
    int width; /* points in a register tile */

    form_value panel, x, batch, table, tiles, sum, runs; /* the parameters; `batch` is an entry */
    form_value tile, entries;                            /* the current register tile */
    form_value run_number, run, k;                       /* the current run of the sum, and its step */
} packer;

static void open_tiles(packer *p)
{
    p->tile = FOR(p->w.f, "t", 0, p->tiles, 1);
    p->entries = form_let(p->w.f, "entries", ADD(p->table, MUL(p->tile, p->bundle->entries)));
}

static void open_runs(packer *p)
{
    p->run_number = FOR(p->w.f, "r", 0, p->runs, 1);
    p->run = form_let(p->w.f, "run", AT(p->sum, p->run_number));
}

/* Where the current step of the current tile goes. */
static form_value destination(const packer *p)
{
    form_value step = ADD(MUL(p->run_number, lower_chunk(&p->w, BUNDLE_SUM)), p->k);
    return form_let(p->w.f, "to",
                    ADD(ADD(p->panel, MUL(p->tile, lower_panel_stride(&p->w, p->side))), MUL(step, p->width)));
}

static form_value sum_part(const packer *p, int form)
{
    return ADD(entry_form(p->run, form), MUL(p->k, lower_stride(&p->w, BUNDLE_SUM, form)));
}

static form_value element_at(const packer *p, form_value offset)
{
    return ADD(p->x, ADD(offset, lower_constant(&p->w, p->operand->offset, NULL)));
}

/* A form's value at a point of the tile. Past the block's last entry, that entry stands in. */
static form_value value_at(const packer *p, int form, int point)
{
    int64_t steps[BUNDLE_COUNT] = {0};
    steps[p->side] = point % p->bundle->chunk;
    form_value sum = ADD(lower_constant(&p->w, (form_term){.form = form}, steps), entry_form(p->batch, form));
    return ADD(ADD(sum, entry_form(AT(p->entries, point / p->bundle->chunk), form)), sum_part(p, form));
}

static form_value load_scalar(const packer *p, int point)
{
    const kernel_operand *o = p->operand;
    form_value inside = form_truth(p->w.f, true);
    for (const condition *guard = o->guards.items; guard < o->guards.items + o->guards.count; guard++)
        inside = AND(inside, lower_holds(value_at(p, guard->form, point), guard));
    return CHOOSE(inside,
                  lower_load(&p->w, o, p->w.scalar, element_at(p, value_at(p, o->offset.form, point)),
                             form_index(p->w.f, 1), NULL),
                  form_constant(p->w.f, p->w.scalar, o->pad));
}

/* The vector that starts at a point and lies along the side. */
static form_value load_vector(const packer *p, int point)
{
    const lowering *w = &p->w;
    const kernel_operand *o = p->operand;
    const int64_t chunk = p->bundle->chunk;
    form_value count = kernel_inner_is_multiple(w->plan, p->side, chunk) ? form_index(w->f, chunk)
                                                                         : entry_count(AT(p->entries, point / chunk));

    form_value mask = SPAN(0, MIN_OF(SUB(count, point % chunk), w->plan->lanes));
    for (const condition *guard = o->guards.items; guard < o->guards.items + o->guards.count; guard++)
        mask = lower_clip(mask, value_at(p, guard->form, point), kernel_stride(w->plan, p->side, guard->form), guard);
    return lower_load(w, o, w->vector, element_at(p, value_at(p, o->offset.form, point)),
                      lower_stride(w, p->side, o->offset.form), mask);
}

static void fetch_ahead(const packer *p, form_value offset, bundle_kind along, int64_t points)
{
    form_value ahead = MUL(lower_stride(&p->w, along, p->operand->offset.form), points);
    if (p->w.plan->has_open_blocks)
        form_prefetch(PREFETCH_TO_READ, element_at(p, ADD(offset, ahead)));
}

/* Reads along the side. A vector that overshoots the tile's width lands on the next step, which is written later. */
static void copy(packer *p)
{
    open_runs(p);
    p->k = FOR(p->w.f, "k", 0, entry_count(p->run), 1);
    open_tiles(p);

    form_value to = destination(p);
    const bool by_scalars = p->bundle->chunk == 1;
    for (int point = 0; point < p->width; point += KERNEL_LINE / dtype_bytes(p->operand->type))
        fetch_ahead(p, value_at(p, p->operand->offset.form, point), BUNDLE_SUM, STEPS_AHEAD);
    for (int point = 0; point < p->width; point += by_scalars ? 1 : p->w.plan->lanes)
        form_store(ADD(to, point), by_scalars ? load_scalar(p, point) : load_vector(p, point));
    form_end_all(p->w.f, 3);
}

/* Reads along the sum, one element at a time. */
static void copy_rows(packer *p)
{
    open_tiles(p);
    open_runs(p);
    p->k = FOR(p->w.f, "k", 0, entry_count(p->run), 1);
    form_value to = destination(p);
    for (int point = 0; point < p->width; point++)
        form_store(ADD(to, point), load_scalar(p, point));
    form_end_all(p->w.f, 3);
}

/* Complex numbers that lie apart along the side, a vector's worth at a time. Past the last, that one stands in. */
static void copy_numbers(packer *p)
{
    const lowering *w = &p->w;
    const int form = p->operand->offset.form, lanes = w->plan->lanes;
    open_tiles(p);
    form_value *starts = ARENA_NEW(w->arena, form_value, lanes);
    form_value first = FOR_AS(LOOP_ROLLED, w->f, "first", 0, p->width, lanes);
    form_value entry = AT(p->entries, DIV(first, lanes));
    for (int point = 0; point < lanes; point += 2) {
        form_value within = MUL(MIN_OF(SUB(entry_count(entry), 2), point), lower_stride(w, p->side, form));
        starts[point] = form_let(w->f, "start", ADD(ADD(entry_form(p->batch, form), entry_form(entry, form)), within));
    }

    open_runs(p);
    p->k = FOR(w->f, "k", 0, entry_count(p->run), 1);
    form_value to = destination(p), step = form_let(w->f, "step", sum_part(p, form));
    for (int point = 0; point < lanes; point += 2) {
        fetch_ahead(p, ADD(starts[point], step), p->side, (int64_t)TILES_AHEAD * p->width);
        form_store(ADD(ADD(to, first), point),
                   form_load(form_vector(w->shape->type, 2), element_at(p, ADD(starts[point], step))));
    }
    form_end_all(w->f, 4);
}

/* The call's strides say which way the operand lies. */
static void copy_either_way(packer *p)
{
    const int form = p->operand->offset.form, line = KERNEL_LINE / dtype_bytes(p->operand->type);
    form_value step = lower_stride(&p->w, BUNDLE_SUM, form);
    form_if(p->side == BUNDLE_ROW ? OR(GE(step, line), LE(step, -line)) : EQ(lower_stride(&p->w, p->side, form), 1));
    copy(p);
    form_else(p->w.f, NULL);
    (p->side == BUNDLE_ROW ? copy_rows : copy_numbers)(p);
    form_end(p->w.f);
}

/* The points of a tile, from `first` on, that go into one square. */
typedef struct {
    form_value first;
    int points;
    form_value *at; /* for the offset and each guard, an array of each point's value without the sum's part */
} group;

static int group_form(const packer *p, int number)
{
    return number ? p->operand->guards.items[number - 1].form : p->operand->offset.form;
}

/* Past the tile's last point, that one stands in. */
static group declare_group(const packer *p, form_value first)
{
    const lowering *w = &p->w;
    const int forms = 1 + p->operand->guards.count;
    const group g = {first, (int)min64(w->plan->lanes, p->width), ARENA_NEW(w->arena, form_value, forms)};
    for (int number = 0; number < forms; number++)
        g.at[number] = form_uninitialized(w->f, "at", form_array(FORM_TYPE(INDEX), w->plan->lanes));

    form_value lane = FOR_AS(LOOP_ROLLED, w->f, "lane", 0, g.points, 1);
    form_value entry =
        AT(p->entries, form_let(w->f, "entry", DIV(MIN_OF(ADD(first, lane), p->width - 1), p->bundle->chunk)));
    form_value point =
        form_let(w->f, "point", MIN_OF(REM(ADD(first, lane), p->bundle->chunk), SUB(entry_count(entry), 1)));
    for (int number = 0; number < forms; number++) {
        const int form = group_form(p, number);
        form_value in_tile = ADD(MUL(point, lower_stride(w, p->side, form)), entry_form(entry, form));
        SET(AT(g.at[number], lane), ADD(in_tile, entry_form(p->batch, form)));
    }
    form_end(w->f);
    return g;
}

static form_value in_group(const packer *p, const group *g, int number, form_value lane)
{
    return ADD(AT(g->at[number], lane), sum_part(p, group_form(p, number)));
}

/* The vector that starts at a point of the group and lies along the sum. */
static form_value load_run(const packer *p, const group *g, form_value lane, form_value mask)
{
    return lower_load(&p->w, p->operand, p->w.vector, element_at(p, in_group(p, g, 0, lane)),
                      lower_stride(&p->w, BUNDLE_SUM, p->operand->offset.form), mask);
}

/* A whole square inside the array. */
static void copy_whole_square(const packer *p, const group *g)
{
    const lowering *w = &p->w;
    form_value to = destination(p);
    form_list runs = {0};
    for (int lane = 0; lane < g->points; lane++) {
        fetch_ahead(p, in_group(p, g, 0, form_index(w->f, lane)), p->side, (int64_t)TILES_AHEAD * p->width);
        PUSH(&runs, load_run(p, g, form_index(w->f, lane), NULL));
    }

    form_value square =
        form_variable(w->f, "square", form_aggregate(w->f, form_array(w->vector, w->plan->lanes), runs));
    form_transpose(square);
    for (int64_t step = 0; step < w->plan->lanes; step++)
        form_store(ADD(ADD(to, step * p->width), g->first), AT(square, step));
}

static void copy_any_square(const packer *p, const group *g)
{
    const lowering *w = &p->w;
    const kernel_operand *o = p->operand;
    form_value to = destination(p);
    form_value steps = form_let(w->f, "steps", MIN_OF(SUB(entry_count(p->run), p->k), w->plan->lanes));
    form_value square = form_uninitialized(w->f, "square", form_array(w->vector, w->plan->lanes));

    form_value lane = FOR(w->f, "lane", 0, w->plan->lanes, 1), mask = SPAN(0, steps);
    for (int number = 1; number <= o->guards.count; number++)
        mask = lower_clip(mask, in_group(p, g, number, lane), kernel_stride(w->plan, BUNDLE_SUM, group_form(p, number)),
                          &o->guards.items[number - 1]);
    form_value run = load_run(p, g, lane, mask);
    SET(AT(square, lane), CHOOSE(LT(lane, g->points), run, 0));
    form_end(w->f);

    form_transpose(square);
    form_value step = FOR(w->f, "step", 0, steps, 1);
    form_store(ADD(ADD(to, MUL(step, p->width)), g->first), AT(square, step));
    form_end(w->f);
}

/* Reads along the sum, a square at a time. The last group of points goes first, as its vectors may overshoot. */
static void copy_transposing(packer *p)
{
    const lowering *w = &p->w;
    const int64_t chunk = w->plan->bundles[BUNDLE_SUM].chunk, lanes = w->plan->lanes;
    const bool is_guarded = p->operand->guards.count;
    open_tiles(p);
    const group g = declare_group(p, FOR_AS(LOOP_ROLLED, w->f, "first", (p->width - 1) / lanes * lanes, -1, -lanes));
    open_runs(p);
    p->k = form_variable(w->f, "k", form_index(w->f, 0));

    if (!is_guarded && chunk >= lanes) {
        form_loop *squares = form_while(LOOP_SERIAL, LE(ADD(p->k, lanes), entry_count(p->run)));
        ADVANCE(squares, p->k, lanes);
        copy_whole_square(p, &g);
        form_end(w->f);
    }
    if (is_guarded || chunk % lanes || !kernel_inner_is_multiple(w->plan, BUNDLE_SUM, lanes)) {
        form_loop *squares = form_while(LOOP_SERIAL, LT(p->k, entry_count(p->run)));
        ADVANCE(squares, p->k, lanes);
        copy_any_square(p, &g);
        form_end(w->f);
    }
    form_end_all(w->f, 3);
}

static void mark_vector(form_value marks, form_value k, form_value vector)
{
    SET(marks, BINARY(FORM_BIT_OR, marks, BINARY(FORM_SHIFT_LEFT, form_nonzero_lanes(vector), k)));
}

/* For kernel_skips_zeros. Padding is 0, so it gets no marks and is never read. */
static void mark_rows(packer *p)
{
    const lowering *w = &p->w;
    const kernel_operand *o = p->operand;
    const int64_t chunk = w->plan->bundles[BUNDLE_SUM].chunk, lanes = w->plan->lanes;
    p->run_number = p->k = form_index(w->f, 0);
    p->run = form_let(w->f, "run", AT(p->sum, 0));
    open_tiles(p);
    form_value from = form_let(w->f, "from", element_at(p, value_at(p, o->offset.form, 0)));

    const bool is_whole = kernel_inner_is_multiple(w->plan, BUNDLE_SUM, chunk);
    form_value steps = SPAN(0, is_whole ? form_index(w->f, chunk) : entry_count(p->run));
    for (const condition *guard = o->guards.items; guard < o->guards.items + o->guards.count; guard++)
        steps = lower_clip(steps, value_at(p, guard->form, 0), kernel_stride(w->plan, BUNDLE_SUM, guard->form), guard);
    steps = form_let(w->f, "steps", steps);

    form_value marks = form_variable(w->f, "marks", form_convert(FORM_TYPE(UNSIGNED), form_index(w->f, 0)));
    form_if(form_expect(AND(LE(form_span_begin(steps), 0), GE(form_span_end(steps), chunk)), true));
    for (int64_t k = 0; k < chunk; k += lanes)
        mark_vector(marks, form_index(w->f, k), form_load(w->vector, ADD(from, k)));
    form_else(w->f, LT(form_span_begin(steps), form_span_end(steps)));
    form_value k = FOR_AS(LOOP_ROLLED, w->f, "k", 0, chunk, lanes);
    form_value inside = SPAN(MAX_OF(SUB(form_span_begin(steps), k), 0), MIN_OF(SUB(form_span_end(steps), k), lanes));
    mark_vector(marks, k, form_load_lanes(w->vector, ADD(from, k), form_index(w->f, 1), inside, 0));
    form_end_all(w->f, 2);

    form_value words = form_convert(form_pointer(FORM_TYPE(UNSIGNED)), destination(p));
    SET(AT(words, MARKS_WORD), marks);
    SET(AT(words, RUN_WORD), form_convert(FORM_TYPE(UNSIGNED), from));
    form_end(w->f);
}

const form_function *lower_packing(const lowering *kernel, int operand)
{
    const kernel_plan *k = kernel->plan;
    const bundle_kind side = kernel_packs(k, operand);
    packer p = {.w = lower_function(kernel, FORMAT(kernel, "pack%d", operand), FUNCTION_NOT_INLINED, FORM_TYPE(VOID)),
                .operand = &k->shape->operands[operand],
                .side = side,
                .bundle = &k->bundles[side],
                .width = (int)bundle_tile_points(&k->bundles[side])};

    lowering *w = &p.w;
    p.panel = form_parameter(w->f, "panel", form_unaliased(form_pointer(w->scalar)));
    p.x = form_parameter(w->f, "x", form_unaliased(form_read_only_pointer(form_scalar(p.operand->type))));
    w->tables[BUNDLE_BATCH] = lower_table_parameter(w, BUNDLE_BATCH);
    p.batch = AT(w->tables[BUNDLE_BATCH], 0);
    p.table = lower_table_parameter(w, side);
    p.tiles = lower_index_parameter(w, "tiles");
    p.sum = lower_table_parameter(w, BUNDLE_SUM);
    p.runs = lower_index_parameter(w, "runs");
    lower_declare_strides(w);

    if (operand == k->shape->zeros && kernel_skips_zeros(k))
        mark_rows(&p);
    else if (k->has_open_blocks && (side == BUNDLE_ROW || k->folds_rows))
        copy_either_way(&p);
    else if (kernel_pack_transposes(k, operand))
        copy_transposing(&p);
    else
        copy(&p);
    return w->f;
}
