/* A leaf: the cache blocks of one box, with their tables and packing, and the loops over its register tiles. */
#include "codegen/lower/leaf.h"

static int64_t panel_bytes(const kernel_plan *k, int operand)
{
    const bundle_kind side = kernel_packs(k, operand);
    if (side == BUNDLE_COUNT || k->has_open_blocks)
        return 0;
    const int64_t panels = k->bundles[side].block + kernel_skips_zeros(k); /* such a tile looks at the next row's */
    return round_up(panels * kernel_panel_stride(k, side) * dtype_bytes(k->shape->type), KERNEL_LINE);
}

static bool has_queue(const kernel_plan *k)
{
    return k->looks_ahead && !kernel_fetches_panels(k);
}

int64_t leaf_workspace_bytes(const kernel_plan *k)
{
    int64_t bytes = has_queue(k) ? (kernel_queue_lines(k) + KERNEL_QUEUE_SLACK) * (int64_t)sizeof(uint64_t) : 0;
    for (bundle_kind b = 0; b < BUNDLE_COUNT; b++)
        bytes += (1 + has_queue(k)) * table_bytes(k, b);
    for (int operand = 1; operand < k->shape->operand_count; operand++)
        bytes += panel_bytes(k, operand);
    return round_up(bytes, KERNEL_LINE);
}

/* The depth of the innermost loop around the leaf that moves an operand, or -1. */
static int last_move(const kernel_plan *k, int operand)
{
    const kernel_shape *s = k->shape;
    const loop_set loops = reference_loops(&s->nest->references[s->operand_reference[operand]]);
    int depth = s->tiling->outer.loop_count - 1;
    while (depth >= 0 && !(loops & affine_loops(&s->tiling->outer.loops[depth].along)))
        depth--;
    return depth;
}

/* A panel that holds all of an operand's box serves the next call of the leaf too, unless that operand has moved. */
static bool keeps_panel(const kernel_plan *k, int operand)
{
    for (bundle_kind kind = 0; kind < BUNDLE_COUNT; kind++)
        if (kernel_operand_depends(k, kind, operand) && !kernel_has_one_block(k, kind))
            return false;
    const tiling *t = k->shape->tiling;
    return !k->shape->limits.count && tiling_has_threads(t) && last_move(k, operand) < t->outer.loop_count - 1;
}

bool leaf_keeps_panels(const kernel_plan *k)
{
    for (int operand = 1; operand < k->shape->operand_count; operand++)
        if (kernel_packs(k, operand) != BUNDLE_COUNT && keeps_panel(k, operand))
            return true;
    return false;
}

void leaf_tabulate(const leaf *l, bundle_kind kind, form_value table, form_value first, form_value tiles)
{
    form_do(CALL(l->w.f, l->tabulate[kind], table, first, tiles, l->w.box));
}

void leaf_pack(const leaf *l, int operand, form_value first, form_value tiles)
{
    const lowering *w = &l->w;
    const bundle_kind side = kernel_packs(w->plan, operand);
    form_value panel = ADD(w->panels[operand], MUL(first, lower_panel_stride(w, side)));
    form_value table = ADD(w->tables[side], MUL(first, w->plan->bundles[side].entries));
    form_do(CALL(w->f, l->pack[operand], panel, w->buffers[w->shape->operands[operand].buffer], w->tables[BUNDLE_BATCH],
                 table, tiles, w->tables[BUNDLE_SUM], l->loops[BUNDLE_SUM].tiles));
}

static void pack_block(const leaf *l, int operand)
{
    const kernel_plan *k = l->w.plan;
    const bool may_keep = keeps_panel(k, operand);
    if (may_keep)
        form_if(LE(l->moved, last_move(k, operand)));
    if (l->domain)
        domain_pack(l, operand);
    else
        leaf_pack(l, operand, form_index(l->w.f, 0), l->loops[kernel_packs(k, operand)].tiles);
    if (may_keep)
        form_end(l->w.f);
}

static void tile_loops(leaf *l)
{
    lowering *w = &l->w;
    const bundle_loop *sum = &l->loops[BUNDLE_SUM];
    l->fresh = l->overwrites;
    if (!kernel_has_one_block(w->plan, BUNDLE_SUM))
        l->fresh = form_let(w->f, "fresh", AND(l->overwrites, EQ(sum->block, sum->begin)));
    if (w->plan->looks_ahead)
        ahead_start_block(l);

    for (int level = 0; level < 2; level++) {
        const bundle_kind side = w->plan->rows_outside == !level ? BUNDLE_ROW : BUNDLE_COLUMN;
        if (l->domain)
            domain_open_tiles(l, side, !level);
        else
            l->loops[side].tile = FOR(w->f, lower_name(w, side, "tile"), 0, l->loops[side].tiles, 1);
    }
    variants_call(l);
    if (w->plan->looks_ahead)
        INCREASE(w->cursor, MUL(l->tile_steps, w->pace));
    form_end_all(w->f, 2);
}

/*   for (int64_t row_block = row_begin; row_block < row_end; row_block += 32) {
 *       const int64_t row_tiles = min(row_end - row_block, 32);
 *       NAME_tabulate_row(row, row_block, row_tiles); */
static void open_block_loop(leaf *l, bundle_kind kind)
{
    const lowering *w = &l->w;
    bundle_loop *b = &l->loops[kind];
    if (l->domain)
        domain_narrow_blocks(l, kind);

    form_value block = lower_block_tiles(w, kind);
    if (w->plan->has_open_blocks) {
        b->block = form_variable(w->f, lower_name(w, kind, "block"), b->begin);
        form_loop *blocks = form_while(LOOP_SERIAL, LT(b->block, b->end));
        ADVANCE(blocks, b->block, block);
    } else {
        b->block = FOR(w->f, lower_name(w, kind, "block"), b->begin, b->end, w->plan->bundles[kind].block);
    }
    b->tiles = form_let(w->f, lower_name(w, kind, "tiles"), MIN_OF(SUB(b->end, b->block), block));
    leaf_tabulate(l, kind, w->tables[kind], b->block, b->tiles);
    if (l->domain)
        domain_enter_block(l, kind);
}

static void block_loops(leaf *l)
{
    const kernel_plan *k = l->w.plan;
    for (int depth = 1; depth <= BUNDLE_COUNT; depth++) {
        open_block_loop(l, k->order[depth - 1]);
        for (int operand = 1; operand < k->shape->operand_count; operand++)
            if (kernel_packs(k, operand) != BUNDLE_COUNT && kernel_pack_depth(k, operand) == depth)
                pack_block(l, operand);
    }
    tile_loops(l);
    form_end_all(l->w.f, BUNDLE_COUNT);
}

/* A pointer to the next so many bytes of the workspace. */
static form_value take_room(const leaf *l, int64_t *used, const char *name, form_type item, int64_t bytes)
{
    form_value room = form_let(l->w.f, name, form_convert(form_pointer(item), ADD(l->workspace, *used)));
    *used += bytes;
    return room;
}

/* They follow all else, each from the start of a line. */
static void declare_open_panels(leaf *l, int64_t used)
{
    lowering *w = &l->w;
    const int64_t line = KERNEL_LINE / dtype_bytes(w->shape->type);
    form_value next = form_convert(form_pointer(w->scalar), ADD(l->workspace, used));
    for (int operand = 1; operand < w->shape->operand_count; operand++) {
        const bundle_kind side = kernel_packs(w->plan, operand);
        if (side == BUNDLE_COUNT)
            continue;
        w->panels[operand] = form_let(w->f, FORMAT(w, "panel%d", operand), next);
        form_value elements = MUL(lower_block_tiles(w, side), lower_panel_stride(w, side));
        next = ADD(w->panels[operand], MUL(DIV(ADD(elements, line - 1), line), line));
    }
}

static void declare_buffers(leaf *l)
{
    lowering *w = &l->w;
    const kernel_plan *k = w->plan;
    int64_t used = 0;
    for (int operand = 1; operand < w->shape->operand_count; operand++) {
        const kernel_operand *o = &w->shape->operands[operand];
        if (!w->buffers[o->buffer])
            w->buffers[o->buffer] =
                form_let(w->f, FORMAT(w, "x%d", o->buffer),
                         form_convert(form_read_only_pointer(form_scalar(o->type)), AT(l->arrays, o->buffer)));
        if (panel_bytes(k, operand))
            w->panels[operand] = take_room(l, &used, FORMAT(w, "panel%d", operand), w->scalar, panel_bytes(k, operand));
    }

    /* A table of one entry is a variable, which the compiler keeps in registers or folds away. */
    for (bundle_kind b = 0; b < BUNDLE_COUNT; b++)
        if (k->bundles[b].block * k->bundles[b].entries == 1)
            w->tables[b] = form_uninitialized(w->f, bundle_names[b], form_array(w->entry[b], 1));
        else
            w->tables[b] = take_room(l, &used, bundle_names[b], w->entry[b], table_bytes(k, b));
    for (bundle_kind b = 0; b < BUNDLE_COUNT && has_queue(k); b++)
        l->loops[b].spare = take_room(l, &used, lower_name(w, b, "spare"), w->entry[b], table_bytes(k, b));
    if (has_queue(k))
        w->queue = take_room(l, &used, "queue", FORM_TYPE(UNSIGNED), 0);
    if (k->has_open_blocks)
        declare_open_panels(l, used);

    table_set_strides(w, w->tables[BUNDLE_BATCH]);
    if (has_queue(k))
        table_set_strides(w, l->loops[BUNDLE_BATCH].spare);
}

/* The tiles of each bundle that are this call's: all those of the box, or a thread's part of them. */
static void share_tiles(leaf *l)
{
    const lowering *w = &l->w;
    form_value part = form_variable(w->f, "part", l->part);
    for (int kind = BUNDLE_COUNT - 1; kind >= 0; kind--) {
        bundle_loop *b = &l->loops[kind];
        b->begin = form_index(w->f, 0);
        b->end = form_let(w->f, lower_name(w, kind, "count"), lower_tile_count(w, kind));
        if (tiling_has_threads(w->shape->tiling))
            continue;

        form_value parts = AT(l->parts, kind), count = b->end;
        b->begin = form_variable(w->f, lower_name(w, kind, "begin"), b->begin);
        b->end = form_variable(w->f, lower_name(w, kind, "end"), count);

        form_if(GT(parts, 1)); /* a short stream would notice the divisions */
        form_value share = form_let(w->f, "share", DIV(ADD(parts, SUB(count, 1)), parts));
        SET(b->begin, MUL(REM(part, parts), share));
        SET(b->end, MIN_OF(ADD(b->begin, share), count));
        SET(part, DIV(part, parts));
        form_end(w->f);
    }
}

static void lower_callees(leaf *l)
{
    lowering *w = &l->w;
    for (bundle_kind kind = 0; kind < BUNDLE_COUNT; kind++)
        w->entry[kind] = table_entry_type(w, kind);
    for (bundle_kind kind = 0; kind < BUNDLE_COUNT; kind++)
        l->tabulate[kind] = lower_tabulation(w, kind);

    l->pack = ARENA_NEW(w->arena, const form_function *, w->shape->operand_count);
    l->list = ARENA_NEW(w->arena, const form_function *, w->shape->operand_count);
    for (int operand = 0; operand < w->shape->operand_count; operand++) {
        if (operand && kernel_packs(w->plan, operand) != BUNDLE_COUNT)
            l->pack[operand] = lower_packing(w, operand);
        if (has_queue(w->plan) && kernel_fetches_ahead(w->plan, operand))
            l->list[operand] = ahead_listing(w, operand);
    }
    l->variants = variants_lower(w);
    if (w->shape->limits.count)
        l->domain = domain_lower(w);
}

/* It leaves the result untyped in `out`, and gives the box's numbers. */
static form_value leaf_parameters(leaf *l)
{
    form_function *f = l->w.f;
    l->w.out = form_parameter(f, "result", form_pointer(FORM_TYPE(VOID)));
    l->overwrites = form_parameter(f, "overwrites", FORM_TYPE(TRUTH));
    l->completes = form_parameter(f, "completes", FORM_TYPE(TRUTH));
    l->moved = form_parameter(f, "moved", FORM_TYPE(INT32));
    l->arrays = form_parameter(f, "arrays", ARRAYS_TYPE);
    l->workspace = form_parameter(f, "workspace", form_pointer(FORM_TYPE(BYTE)));
    l->parts = form_parameter(f, "parts", PARTS_TYPE);
    l->part = form_parameter(f, "part", FORM_TYPE(INT32));
    return form_parameter(f, "numbers", form_read_only_pointer(FORM_TYPE(INDEX)));
}

const form_function *leaf_signature(arena *a)
{
    leaf l = {.w.f = form_add_function(&(form_module){.arena = a}, "leaf", FUNCTION_ORDINARY, FORM_TYPE(VOID))};
    leaf_parameters(&l);
    return l.w.f;
}

const form_function *leaf_lower(form_module *m, const kernel_plan *k, const char *name, const char *suffix,
                                form_inlining inlining)
{
    leaf l = {.w = {.arena = m->arena,
                    .module = m,
                    .plan = k,
                    .shape = k->shape,
                    .name = name,
                    .target = lower_target_type(k)}};
    lowering *w = &l.w;
    lower_callees(&l);
    *w = lower_function(w, suffix, inlining, FORM_TYPE(VOID));
    lower_copy_box(w, leaf_parameters(&l));
    w->out = form_let(w->f, "out", form_convert(form_pointer(form_scalar(w->target)), w->out));
    lower_declare_strides(w);
    declare_buffers(&l);

    if (l.domain)
        domain_start(&l);
    else
        share_tiles(&l);

    /* An operand that the batch does not change may be packed outside its loop, and needs the origin there. */
    if (w->box && k->order[0] != BUNDLE_BATCH)
        leaf_tabulate(&l, BUNDLE_BATCH, w->tables[BUNDLE_BATCH], form_index(w->f, 0), form_index(w->f, 1));

    /* If the caller's flag for an invalid operation is up, it stays up. */
    form_value was_invalid = kernel_ignores_nan(k) ? form_let(w->f, "was_invalid", form_met_invalid(w->f)) : NULL;
    block_loops(&l);
    if (kernel_streams_result(k))
        form_end_streams(w->f);
    if (was_invalid)
        form_raise_invalid_if(was_invalid);
    return w->f;
}

const form_module *lower_leaf(arena *a, const kernel_plan *k, const char *name)
{
    form_module *m = lower_start_module(a, k->machine->vector.bytes, &k->shape->body);
    leaf_lower(m, k, name, NULL, FUNCTION_ORDINARY);
    return m;
}
