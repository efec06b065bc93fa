/* Looking ahead: before a cache block runs, the lines that the next one needs are listed in a queue, and the steps of
 * the sum prefetch them at an even pace. So memory works while the vector units do, whatever the operands' strides. */
#include "codegen/lower/leaf.h"

enum { CURSOR_FRACTION_BITS = 16 };

/* The loops of a listing. */
typedef struct {
    lowering w;
    int form; /* of the operand's offset */
    form_value tiles[BUNDLE_COUNT];
    form_value offset; /* so far */
    int depth;
} lister;

/* Opens a loop over the entries of a bundle's block, and gives the current one. */
static form_value open_entries(lister *l, bundle_kind kind)
{
    const lowering *w = &l->w;
    form_value count = MUL(l->tiles[kind], w->plan->bundles[kind].entries);
    form_value entry = AT(w->tables[kind], FOR(w->f, lower_name(w, kind, "entry"), 0, count, 1));
    l->offset = ADD(l->offset, entry_form(entry, l->form));
    l->depth++;
    return entry;
}

/* Likewise, and then a loop over the entry's points. */
static form_value open_points(lister *l, bundle_kind kind)
{
    const lowering *w = &l->w;
    form_value entry = open_entries(l, kind);
    if (kernel_stride(w->plan, kind, l->form) && w->plan->bundles[kind].chunk > 1) {
        form_value point = FOR(w->f, lower_name(w, kind, "point"), 0, entry_count(entry), 1);
        l->offset = ADD(l->offset, MUL(point, lower_stride(w, kind, l->form)));
        l->depth++;
    }
    return entry;
}

const form_function *ahead_listing(const lowering *kernel, int operand)
{
    const kernel_plan *k = kernel->plan;
    const kernel_operand *o = &k->shape->operands[operand];
    const form_type lines = form_pointer(FORM_TYPE(UNSIGNED));
    lister l = {lower_function(kernel, FORMAT(kernel, "list%d", operand), FUNCTION_NOT_INLINED, lines),
                .form = o->offset.form};
    lowering *w = &l.w;
    form_value next = form_parameter(w->f, "next", form_unaliased(lines));
    form_value end = form_parameter(w->f, "end", form_read_only_pointer(FORM_TYPE(UNSIGNED)));
    form_value buffer = form_parameter(w->f, "x", form_read_only_pointer(FORM_TYPE(VOID)));
    for (bundle_kind b = 0; b < BUNDLE_COUNT; b++) {
        w->tables[b] = lower_table_parameter(w, b);
        l.tiles[b] = lower_index_parameter(w, lower_name(w, b, "tiles"));
    }
    lower_declare_strides(w);

    const dense_loop dense = kernel_dense_loop(k, operand);
    l.offset = lower_constant(w, o->offset, NULL);
    for (bundle_kind b = 0; b < BUNDLE_COUNT; b++)
        if (b != dense.bundle && b != dense.within && table_has_form(k, b, l.form))
            open_points(&l, b);
    form_value entry = dense.innermost ? open_entries(&l, dense.bundle) : open_points(&l, dense.bundle);

    /* Where several entries share a line, one of them lists it. */
    const int bytes = dtype_bytes(operand ? o->type : w->target);
    const int64_t covered = dense.stride * (dense.innermost ? k->bundles[dense.bundle].chunk : 1);
    if (covered * bytes < KERNEL_LINE)
        form_continue_if(
            GE(REM(form_convert(FORM_TYPE(UNSIGNED), entry_form(entry, l.form)), KERNEL_LINE / bytes), covered));

    form_value reach = form_index(w->f, 0);
    if (dense.innermost)
        reach =
            SUB(MUL(entry_count(entry), dense.stride * bytes), dense.within == BUNDLE_COUNT ? dense.stride * bytes : 1);
    form_value first =
        ADD(form_convert(FORM_TYPE(UNSIGNED), buffer), MUL(form_convert(FORM_TYPE(UNSIGNED), l.offset), bytes));
    SET(next, form_list_lines(next, end, first, reach));
    form_return_if(EQ(next, end), next);
    form_end_all(w->f, l.depth);
    form_return(w->f, next);
    return w->f;
}

/* The first tile of each bundle's next block. The block loops step as an odometer does, and after the last block comes
 * the first, which does no harm. */
static void find_next_block(const leaf *l, form_value first[BUNDLE_COUNT])
{
    const lowering *w = &l->w;
    form_value carry = form_truth(w->f, true);
    for (int depth = BUNDLE_COUNT - 1; depth >= 0; depth--) {
        const bundle_kind kind = w->plan->order[depth];
        const bundle_loop *b = &l->loops[kind];
        form_value stepped = form_let(w->f, "stepped", ADD(b->block, MUL(carry, w->plan->bundles[kind].block)));
        carry = form_let(w->f, "carry", GE(stepped, b->end));
        first[kind] = form_let(w->f, lower_name(w, kind, "next"), CHOOSE(carry, b->begin, stepped));
    }
}

/* The table and the tiles of each bundle's next block. */
static form_list next_block(const leaf *l)
{
    const lowering *w = &l->w;
    form_value first[BUNDLE_COUNT];
    find_next_block(l, first);

    form_list next = {0};
    for (bundle_kind kind = 0; kind < BUNDLE_COUNT; kind++) {
        const bundle_loop *b = &l->loops[kind];
        form_value left = MIN_OF(SUB(b->end, first[kind]), w->plan->bundles[kind].block);
        form_value tiles = form_let(w->f, lower_name(w, kind, "next_tiles"), left);

        form_if(NE(first[kind], b->block));
        leaf_tabulate(l, kind, b->spare, first[kind], tiles);
        form_end(w->f);
        PUSH(&next, CHOOSE(NE(first[kind], b->block), b->spare, w->tables[kind]), tiles);
    }
    return next;
}

/* In a group, the block that comes next for an operand is this same one, a slab further on. */
static form_list this_block(const leaf *l)
{
    form_list block = {0};
    for (bundle_kind kind = 0; kind < BUNDLE_COUNT; kind++)
        PUSH(&block, l->w.tables[kind], l->loops[kind].tiles);
    return block;
}

/* Whether no earlier block of the box has touched the operand's lines. */
static form_value is_first_touch(const leaf *l, int operand)
{
    form_value is_first = form_truth(l->w.f, true);
    for (bundle_kind kind = 0; kind < BUNDLE_COUNT; kind++)
        if (!kernel_operand_depends(l->w.plan, kind, operand) && !kernel_has_one_block(l->w.plan, kind))
            is_first = AND(is_first, EQ(l->loops[kind].block, l->loops[kind].begin));
    return is_first;
}

/* The weights' next block takes the place of the queue. Gives its lines. */
static form_value find_next_panels(leaf *l)
{
    lowering *w = &l->w;
    const kernel_plan *k = w->plan;
    const kernel_operand *o = &w->shape->operands[w->shape->panels];
    form_value first[BUNDLE_COUNT], address = ADD(w->buffers[o->buffer], o->offset.constant);
    find_next_block(l, first);
    for (bundle_kind kind = 0; kind < BUNDLE_COUNT; kind++) {
        if (!table_has_form(k, kind, o->offset.form))
            continue;
        const form_type one_tile = form_array(w->entry[kind], k->bundles[kind].entries);
        form_value table = form_uninitialized(w->f, lower_name(w, kind, "spare"), one_tile);
        leaf_tabulate(l, kind, table, first[kind], form_index(w->f, 1));
        address = ADD(address, entry_form(AT(table, 0), o->offset.form));
    }

    w->queue = form_let(w->f, "queue", form_convert(form_read_only_pointer(FORM_TYPE(UNSIGNED)), address));
    const int64_t bytes = k->bundles[BUNDLE_COLUMN].chunk * k->bundles[BUNDLE_SUM].chunk * dtype_bytes(o->type);
    return DIV(MUL(MUL(l->loops[BUNDLE_COLUMN].tiles, l->loops[BUNDLE_SUM].tiles), bytes), KERNEL_LINE);
}

/* Gives the number of lines. */
static form_value fill_queue(const leaf *l)
{
    const lowering *w = &l->w;
    const int64_t *slab_offsets = w->shape->tiling->slab_offsets;
    const form_list block = slab_offsets ? this_block(l) : next_block(l);
    form_value queued = form_variable(w->f, "queued", w->queue);
    for (int operand = w->shape->operand_count - 1; operand >= 0; operand--) {
        if (!l->list[operand])
            continue;
        form_value buffer = operand ? w->buffers[w->shape->operands[operand].buffer] : w->out;
        if (slab_offsets) {
            buffer = ADD(buffer, slab_offsets[w->shape->operand_reference[operand]]);
            form_if(is_first_touch(l, operand));
        }

        form_list arguments = {0};
        PUSH(&arguments, queued, ADD(w->queue, kernel_queue_lines(w->plan)), buffer);
        form_extend(&arguments, block);
        SET(queued, form_call(w->f, l->list[operand], arguments));
        if (slab_offsets)
            form_end(w->f);
    }

    form_value spare = FOR(w->f, "spare", 0, KERNEL_QUEUE_SLACK, 1);
    SET(AT(queued, spare), form_convert(FORM_TYPE(UNSIGNED), w->queue));
    form_end(w->f);
    return SUB(queued, w->queue);
}

void ahead_start_block(leaf *l)
{
    lowering *w = &l->w;
    form_value count = kernel_fetches_panels(w->plan) ? find_next_panels(l) : fill_queue(l);
    l->tile_steps = form_let(w->f, "tile_steps", MUL(l->loops[BUNDLE_SUM].tiles, kernel_run_steps(w->plan)));
    form_value steps = MUL(MUL(l->loops[BUNDLE_ROW].tiles, l->loops[BUNDLE_COLUMN].tiles), l->tile_steps);
    form_value lines = BINARY(FORM_SHIFT_LEFT, count, CURSOR_FRACTION_BITS);
    w->pace = form_let(w->f, "pace", form_convert(FORM_TYPE(UNSIGNED), DIV(lines, steps)));
    w->cursor = form_variable(w->f, "cursor", form_convert(FORM_TYPE(UNSIGNED), form_index(w->f, 0)));
}

void lower_prefetches(const lowering *w, int steps)
{
    if (!w->plan->looks_ahead)
        return;
    const bool is_range = kernel_fetches_panels(w->plan);
    const int64_t items = is_range ? KERNEL_LINE / sizeof(uint64_t) : 1; /* of the queue, for each line */
    form_value lines = ADD(w->queue, MUL(BINARY(FORM_SHIFT_RIGHT, w->cursor, CURSOR_FRACTION_BITS), items));
    for (int line = 0; line < kernel_prefetches(w->plan, steps); line++) {
        form_value address = is_range ? ADD(lines, line * items) : AT(lines, line);
        form_prefetch(PREFETCH_TO_SECOND_CACHE, form_convert(form_read_only_pointer(FORM_TYPE(VOID)), address));
    }
    INCREASE(w->cursor, MUL(steps, w->pace));
}
