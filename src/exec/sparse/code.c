/* One dense loop is cut into tiles of accumulators, which stay in registers over a group's points. */
#include "exec/sparse/code.h"

#include "base/integer.h"
#include "codegen/lower/common.h"
#include "exec/reference/plain_order.h"
#include "loopnest/counting/region.h"

enum {
    TILE_VECTORS = 8,
    MAX_PIECES = TILE_VECTORS + 4,
    MAX_REPEATED_OPERATIONS = 48, /* each piece of a tile repeats them */
    POINTS_AHEAD = 8,
    LINE_BYTES = 64,
    MAX_LINES_AHEAD = 4,
    CACHED_BYTES = 1 << 19
};

/* The fields of the sparse_walk. */
typedef struct {
    form_value first, count, stride, fresh, start, target, spill;
    form_value begin, end, column, row_start, row_column, column_target, slot;
    form_value coordinates[NEST_MAX_LOOPS], *entries;
} walk;

typedef struct {
    arena *arena;
    form_module *module;
    const sparse_form *form;
    const nest *nest;
    dtype type;    /* computed in */
    int along;     /* the loop that is cut into tiles, or -1 */
    int lanes;     /* of a whole vector */
    bool is_heavy; /* the body is too long to repeat often: a tile is one vector, and the last has a mask */
    bool flushes;  /* it sums in f32, so the accumulators are emptied into doubles now and then */

    form_function *f;
    walk walk;
    form_value *buffers, *entries; /* by reference: its values, and its entry at the current point */
    form_value loops[NEST_MAX_LOOPS];
    form_value number, group, out; /* of the current group: in this call, in all, and its part of the result */
} writer;

/* Neighbouring points along the tiles, in one vector. */
typedef struct {
    int start, points, lanes;
    form_value accumulator;
} piece;

/* Whole vectors, and then one of each narrower width that the rest needs. */
typedef struct {
    int count;
    piece pieces[MAX_PIECES];
    form_value totals, steps; /* if it flushes */
} tile;

/* Where some conditions hold: in the lanes of the mask, or in all if that is NULL, provided that `holds` does. */
typedef struct {
    form_value holds, mask;
} lane_set;

static const array *array_of(const writer *w, int r)
{
    return w->nest->references[r].value->array;
}

static form_value value_of(const writer *w, const affine *f)
{
    return lower_affine(w->f, f, w->loops);
}

/* A form's step from one lane to the next. */
static int64_t lane_step(const writer *w, const affine *f, int lanes)
{
    return lanes > 1 ? f->coefficient[w->along] : 0;
}

static lane_set narrowed(const writer *w, lane_set r, const affine *f, interval allowed, int lanes)
{
    const condition c = {.low = allowed.low, .high = allowed.high};
    if (lane_step(w, f, lanes))
        r.mask =
            lower_clip(r.mask ? r.mask : SPAN(0, form_index(w->f, lanes)), value_of(w, f), lane_step(w, f, lanes), &c);
    else
        r.holds = AND(r.holds, lower_holds(value_of(w, f), &c));
    return r;
}

/* Narrows a set of lanes to where a reference is inside its array's dense axes. */
static lane_set inside(const writer *w, lane_set within, int r, int lanes)
{
    const array *of = array_of(w, r);
    const reference *read = &w->nest->references[r];
    FOR_EACH_LOOP (axis, array_all_axes(of) & ~of->sparse_axes)
        if (plain_may_leave(w->nest, read, axis))
            within = narrowed(w, within, &read->subscripts[axis], (interval){0, of->shape[axis] - 1}, lanes);
    return within;
}

static form_value is_present(const writer *w, const support *s)
{
    if (s->kind != SUPPORT_ENTRIES)
        return BINARY(s->kind == SUPPORT_BOTH ? FORM_AND : FORM_OR, is_present(w, s->parts[0]),
                      is_present(w, s->parts[1]));
    if (w->form->operands[s->reference].kind != OPERAND_OPTIONAL)
        return form_truth(w->f, true);
    return NE(w->entries[s->reference], UINT32_MAX);
}

static form_value read_value(const writer *w, int r, form_type type, form_value mask)
{
    const sparse_operand *o = &w->form->operands[r];
    const double pad = arithmetic_pad(array_of(w, r));
    const lane_set exists = inside(w, (lane_set){form_truth(w->f, true), mask}, r, type.lanes);
    form_value offset = value_of(w, &o->offset);
    if (o->kind != OPERAND_DENSE)
        offset = ADD(MUL(w->entries[r], o->width), offset);

    form_value stride = form_index(w->f, lane_step(w, &o->offset, type.lanes));
    form_value read = form_load_lanes(type, ADD(w->buffers[r], offset), stride, exists.mask, pad);
    if (o->kind == OPERAND_OPTIONAL)
        read = CHOOSE(NE(w->entries[r], UINT32_MAX), read,
                      form_select(exists.mask, form_constant(w->f, type, 0), form_constant(w->f, type, pad)));
    return CHOOSE(exists.holds, read, form_constant(w->f, type, pad));
}

static form_value compute(const writer *w, int o, form_type type, form_value mask, const form_value *values)
{
    const tape *t = &w->form->support.tape;
    const operation *op = &t->operations[o];
    if (op->kind == EXPR_NUMBER)
        return form_constant(w->f, type, op->number);
    if (op->kind == EXPR_READ)
        return read_value(w, op->reference, type, mask);
    if (op->kind == EXPR_INDEX) {
        form_value first = form_splat(type, value_of(w, op->index));
        return type.lanes > 1 ? ADD(first, MUL(form_lane_numbers(w->f, type), lane_step(w, op->index, type.lanes)))
                              : first;
    }

    /* The term of a sum may be fused with its addition. */
    form_value x = values[op->operand[0]], y = expr_operand_count(op->kind) == 2 ? values[op->operand[1]] : NULL;
    const bool is_term = o == t->count - 1 && w->nest->reduce == REDUCE_SUM && plain_most_terms(w->nest) > 1;
    if (is_term && (op->kind == EXPR_MULTIPLY || arithmetic_is_square(t, op)))
        return MUL(x, op->kind == EXPR_MULTIPLY ? y : x);
    return lower_operation(t, op, x, y);
}

/* The body, in so many lanes. An operation that is the same in all of them is a scalar. */
static form_value evaluate(const writer *w, int lanes, form_value mask)
{
    const nest_support *s = &w->form->support;
    form_value *values = ARENA_NEW(w->arena, form_value, s->tape.count);
    for (int o = 0; o < s->tape.count; o++) {
        const int own = lanes > 1 && s->tape.operations[o].loops & LOOP_BIT(w->along) ? lanes : 1;
        form_value computed = compute(w, o, form_vector(w->type, own), own > 1 ? mask : NULL, values);

        /* It is 0 where a factor is padding, and outside its support. */
        const padded_factors *padded = &w->form->padded[o];
        lane_set counts = {s->guards[o] ? is_present(w, s->guards[o]) : form_truth(w->f, true), NULL};
        for (int f = 0; padded->masks && f < padded->count; f++)
            counts = inside(w, counts, s->tape.operations[padded->reads[f]].reference, own);
        values[o] = form_let(w->f, "t", CHOOSE(counts.holds, form_keep(counts.mask, computed), 0));
    }
    return values[s->tape.count - 1];
}

/* Reduces the body into `total`, which may be of another type, at the points that meet the constraints. */
static void reduce_body(const writer *w, form_value total, form_value mask)
{
    const int lanes = total->type.lanes;
    lane_set domain = {form_truth(w->f, true), mask};
    for (const affine *c = w->nest->constraints; c < w->nest->constraints + w->nest->constraint_count; c++)
        if (affine_loops(c) & ~w->form->listed)
            domain = narrowed(w, domain, c, (interval){0, NO_LIMIT}, lanes);
    if (domain.mask != mask) {
        mask = form_let(w->f, "lanes", domain.mask);
        domain.holds = AND(domain.holds, LT(form_span_begin(mask), form_span_end(mask)));
    }

    form_if(domain.holds);
    const dtype wider = dtype_bytes(total->type.element) > dtype_bytes(w->type) ? total->type.element : w->type;
    const form_type type = form_vector(wider, lanes);
    form_value term = form_convert(type, form_splat(form_vector(w->type, lanes), evaluate(w, lanes, mask)));
    form_value next = form_convert(total->type, form_reduce(w->nest->reduce, form_convert(type, total), term));
    SET(total, form_select(mask, next, total));
    form_end(w->f);
}

/* Gives the number of loops that it opens. */
static int open_loops(writer *w, loop_set loops)
{
    FOR_EACH_LOOP (l, loops)
        w->loops[l] = FOR(w->f, "i", 0, w->nest->loops[l].extent, 1);
    return __builtin_popcount(loops);
}

/* Finds the listed loops' values and the operands' entries at a point of the outer or the inner list. */
static void enter_point(writer *w, form_value point, bool inner)
{
    const sparse_form *f = w->form;
    const loop_set outer = f->inner ? f->outer->loops : f->listed;
    FOR_EACH_LOOP (l, inner ? f->listed & ~outer : outer)
        w->loops[l] = form_let(w->f, "i", AT(w->walk.coordinates[l], point));

    for (int r = 1; r < w->nest->reference_count; r++) {
        form_value list = w->walk.entries[r];
        if (f->operands[r].kind >= OPERAND_LISTED && f->operands[r].inner == inner)
            w->entries[r] = list ? form_let(w->f, "entry", CHOOSE(NE(list, 0), AT(list, point), point)) : point;
    }
}

/* The rows of large dense operands that a later point needs. Lists have zeros after their ends. */
static void prefetch_rows(const writer *w, form_value point)
{
    const sparse_form *f = w->form;
    for (int r = 1; w->along >= 0 && r < w->nest->reference_count; r++) {
        const affine *offset = &f->operands[r].offset;
        const int size = dtype_bytes(array_of(w, r)->type);
        if (f->operands[r].kind != OPERAND_DENSE || offset->coefficient[w->along] != 1 || array_of(w, r)->padded ||
            !(affine_loops(offset) & f->listed) || array_elements(array_of(w, r)) < CACHED_BYTES / size)
            continue;

        form_value row = w->buffers[r];
        FOR_EACH_LOOP (l, affine_loops(offset) & f->listed)
            row = ADD(row, MUL(offset->coefficient[l], AT(w->walk.coordinates[l], ADD(point, POINTS_AHEAD))));
        const int64_t lines = min64(ceil_div(w->nest->loops[w->along].extent * size, LINE_BYTES), MAX_LINES_AHEAD);
        for (int64_t line = 0; line < lines; line++)
            form_prefetch(PREFETCH_TO_READ, ADD(row, line * LINE_BYTES / size));
    }
}

static loop_set tiled_loop(const writer *w)
{
    return w->along < 0 ? 0 : LOOP_BIT(w->along);
}

/* Opens the loops over the group's points and the summed loops that are not tiled, and gives their number. */
static int open_points(writer *w, form_value points)
{
    form_value point =
        w->form->injective ? w->group : FOR(w->f, "p", form_span_begin(points), form_span_end(points), 1);
    enter_point(w, point, false);
    prefetch_rows(w, point);
    return !w->form->injective + open_loops(w, w->form->summed & ~tiled_loop(w));
}

static tile declare_tile(const writer *w, int64_t length)
{
    tile t = {0};
    int start = 0;
    for (int lanes = w->lanes; start < length; lanes /= 2)
        for (; start + lanes <= length || (w->is_heavy && start < length); start += lanes) {
            form_value identity = form_constant(w->f, form_vector(w->type, lanes), reduction_identity(w->nest->reduce));
            t.pieces[t.count++] =
                (piece){start, (int)min64(lanes, length - start), lanes, form_variable(w->f, "a", identity)};
        }

    if (w->flushes && length) {
        t.totals = form_uninitialized(w->f, "totals", form_array(form_scalar(DTYPE_F64), start));
        t.steps = form_variable(w->f, "steps", form_index(w->f, 0));
    }
    return t;
}

/* Moves to a piece of the tile that starts at `first`, and gives its mask. */
static form_value enter_piece(writer *w, form_value first, const piece *p)
{
    if (w->along >= 0)
        w->loops[w->along] = ADD(first, p->start);
    return p->points < p->lanes ? SPAN(0, form_index(w->f, p->points)) : NULL;
}

/* Adds the accumulators to their totals. Then they start again from 0, or after the last step hold the totals. */
static void flush(const writer *w, const tile *t, bool is_last)
{
    if (!t->totals)
        return;
    if (!is_last)
        INCREASE(t->steps, 1);
    form_if(form_expect(is_last ? GE(t->steps, ARITHMETIC_CHAIN) : EQ(REM(t->steps, ARITHMETIC_CHAIN), 0), false));

    for (const piece *p = t->pieces; p < t->pieces + t->count; p++) {
        const form_type wide = form_vector(DTYPE_F64, p->lanes);
        form_value total = ADD(t->totals, p->start);
        form_value before =
            is_last ? form_load(wide, total) : CHOOSE(EQ(t->steps, ARITHMETIC_CHAIN), 0, form_load(wide, total));
        form_value sum = ADD(before, form_convert(wide, p->accumulator));
        if (!is_last)
            form_store(total, sum);
        SET(p->accumulator,
            is_last ? form_convert(p->accumulator->type, sum) : form_constant(w->f, p->accumulator->type, 0));
    }
    form_end(w->f);
}

/* One point's step of the tile that starts at `first`. */
static void step_tile(writer *w, const tile *t, form_value first)
{
    for (const piece *p = t->pieces; p < t->pieces + t->count; p++)
        reduce_body(w, p->accumulator, enter_piece(w, first, p));
    flush(w, t, false);
}

/* Row-major over the written loops. */
static affine spill_offset(const writer *w)
{
    affine f = {0};
    int64_t stride = w->form->group_elements;
    FOR_EACH_LOOP (l, w->form->written)
        f.coefficient[l] = stride /= max64(w->nest->loops[l].extent, 1);
    return f;
}

static void put(const writer *w, form_value base, const affine *offset, form_value mask, form_value total)
{
    form_value stride = form_index(w->f, lane_step(w, offset, total->type.lanes));
    form_put((form_destination){ADD(base, value_of(w, offset)), stride, w->walk.fresh, w->nest->reduce}, mask, total);
}

static void store(const writer *w, form_value mask, form_value total)
{
    const affine in_spill = spill_offset(w);
    if (!w->form->injective) {
        form_if(NE(w->walk.spill, 0));
        put(w, w->walk.spill, &in_spill, mask, total);
        form_else(w->f, NULL);
    }
    put(w, w->out, &w->form->operands[0].offset, mask, total);
    form_end_all(w->f, !w->form->injective);
}

static void written_tiles(writer *w, form_value points, interval values, int64_t length)
{
    if (values.low > values.high)
        return;
    form_value first = FOR(w->f, "tile", values.low, values.high + 1, length);
    const tile t = declare_tile(w, length);
    const int depth = open_points(w, points);
    step_tile(w, &t, first);
    form_end_all(w->f, depth);

    flush(w, &t, true);
    for (const piece *p = t.pieces; p < t.pieces + t.count; p++)
        store(w, enter_piece(w, first, p), p->accumulator);
    form_end(w->f);
}

/* All the accumulators of two tiles reduced to one number, by halving. */
static form_value total_of(const writer *w, const tile tiles[2])
{
    const reduction reduce = w->nest->reduce;
    form_value total = NULL;
    for (int lanes = w->lanes; lanes; lanes /= 2) {
        if (total)
            total = form_reduce(reduce, form_half(total, false), form_half(total, true));
        for (const tile *t = tiles; t < tiles + 2; t++)
            for (const piece *p = t->pieces; p < t->pieces + t->count; p++)
                if (p->lanes == lanes)
                    total = total ? form_reduce(reduce, total, p->accumulator) : p->accumulator;
        if (total)
            total = form_let(w->f, "total", total);
    }
    return total ? total : form_constant(w->f, form_scalar(w->type), reduction_identity(reduce));
}

/* The whole tiles share one set of accumulators, and the rest has another. */
static void summed_tiles(writer *w, form_value points, int64_t whole, int64_t extent, int64_t length)
{
    tile tiles[2] = {declare_tile(w, whole ? length : 0)};
    tiles[1] = declare_tile(w, extent - whole);
    const int depth = open_points(w, points);
    if (whole) {
        step_tile(w, &tiles[0], FOR(w->f, "tile", 0, whole, length));
        form_end(w->f);
    }
    step_tile(w, &tiles[1], form_index(w->f, whole));
    form_end_all(w->f, depth);

    flush(w, &tiles[0], true);
    flush(w, &tiles[1], true);
    store(w, NULL, total_of(w, tiles));
}

static form_value group_points(const writer *w)
{
    return form_let(w->f, "points", SPAN(AT(w->walk.start, w->number), AT(w->walk.start, ADD(w->number, 1))));
}

static void lower_group(writer *w)
{
    const walk *s = &w->walk;
    form_value offset = CHOOSE(NE(s->target, 0), AT(s->target, w->group), MUL(w->group, s->stride));
    w->out = form_let(w->f, "out", form_convert(w->buffers[0]->type, ADD(w->buffers[0], offset)));
    form_value points = group_points(w);

    const int depth = open_loops(w, w->form->written & ~tiled_loop(w));
    const int64_t extent = w->along < 0 ? 1 : w->nest->loops[w->along].extent;
    const int64_t length = (int64_t)w->lanes * (w->is_heavy ? 1 : TILE_VECTORS), whole = extent / length * length;
    if (tiled_loop(w) & w->form->written) {
        written_tiles(w, points, (interval){0, whole - 1}, length);
        written_tiles(w, points, (interval){whole, extent - 1}, extent - whole);
    } else {
        summed_tiles(w, points, whole, extent, length);
    }
    form_end_all(w->f, depth);
}

/* In a long group, an element is its sparse_total, rounded after each term. */
static void reduce_into_total(const writer *w, form_value element, form_value column)
{
    enum { GROUP, SUM };
    form_record *record = form_add_record(w->module, arena_format(w->arena, "%s_total", w->f->name), 2);
    record->fields[GROUP] = (form_field){"group", FORM_TYPE(INDEX)};
    record->fields[SUM] = (form_field){"sum", form_scalar(DTYPE_F64)};

    const affine in_spill = spill_offset(w);
    form_value totals = form_convert(form_pointer(form_record_type(record)), w->walk.spill);
    form_value own = ADD(totals, ADD(MUL(column, w->form->group_elements), value_of(w, &in_spill)));
    form_value total = AT(form_let(w->f, "total", own), 0), mark = ADD(w->group, 1);
    form_value sum = form_variable(w->f, "sum",
                                   CHOOSE(EQ(form_field_of(total, GROUP), mark), form_field_of(total, SUM),
                                          form_convert(form_scalar(DTYPE_F64), element)));
    reduce_body(w, sum, NULL);
    SET(form_field_of(total, GROUP), mark);
    SET(form_field_of(total, SUM), sum);
    SET(element, form_convert(element->type, sum));
}

static void lower_pairs(writer *w, form_value points, bool is_long)
{
    const walk *s = &w->walk;
    form_value p = FOR(w->f, "p", form_span_begin(points), form_span_end(points), 1);
    enter_point(w, p, false);
    form_value q = FOR(w->f, "q", AT(s->begin, p), form_let(w->f, "end", AT(s->end, p)), 1);
    enter_point(w, q, true);

    form_value offset = ADD(AT(s->target, w->group), AT(s->column_target, q));
    if (array_of(w, 0)->sparse_axes)
        offset = MUL(AT(s->slot, AT(s->column, q)), w->form->operands[0].width);
    form_value out = form_let(w->f, "out", ADD(w->buffers[0], offset));

    int depth = 2 + open_loops(w, w->form->summed);
    depth += open_loops(w, w->form->written);
    form_value element = AT(out, value_of(w, &w->form->operands[0].offset));
    if (is_long)
        reduce_into_total(w, element, AT(s->column, q));
    else
        reduce_body(w, element, NULL);
    form_end_all(w->f, depth);
}

static void lower_products(writer *w)
{
    const walk *s = &w->walk;
    if (array_of(w, 0)->sparse_axes) {
        form_value end = form_let(w->f, "end", AT(s->row_start, ADD(w->group, 1)));
        form_value entry = FOR(w->f, "entry", AT(s->row_start, w->group), end, 1);
        SET(AT(s->slot, AT(s->row_column, entry)), entry);
        form_end(w->f);
    }

    form_value points = group_points(w);
    if (w->form->longest_chain) {
        form_if(GT(SUB(form_span_end(points), form_span_begin(points)), w->form->longest_chain));
        lower_pairs(w, points, true);
        form_continue(w->f);
        form_end(w->f);
    }
    lower_pairs(w, points, false);
}

/* The dense loop along which most operands are contiguous, if it is long enough to matter. */
static int loop_to_tile(const sparse_form *f)
{
    int best = -1;
    double most = 0;
    FOR_EACH_LOOP (l, f->inner ? 0 : f->written | f->summed) {
        double score = 1;
        for (int r = 0; r < f->nest->reference_count; r++) {
            const int64_t stride = r && !f->operands[r].kind ? 0 : f->operands[r].offset.coefficient[l];
            score *= stride == 1 ? 2 : stride ? 0.5 : 1;
        }
        score *= (double)min64(f->nest->loops[l].extent, TILE_VECTORS);
        best = score > most ? l : best;
        most = score > most ? score : most;
    }
    return best;
}

static bool is_heavy(const tape *t)
{
    bool is = t->count > MAX_REPEATED_OPERATIONS;
    for (const operation *op = t->operations; op < t->operations + t->count; op++)
        is |= expr_has(op->kind, OP_SERIES) || (op->kind == EXPR_POWER && !arithmetic_unrolls_power(t, op));
    return is;
}

/* The integer or the pointer at this offset in the workspace. */
static form_value walk_field(form_value workspace, const char *name, size_t offset, form_type type)
{
    const form_type stored = type.pointers ? form_pointer(FORM_TYPE(VOID)) : type;
    form_value address = ADD(form_convert(form_pointer(FORM_TYPE(BYTE)), workspace), (int64_t)offset);
    return form_let(workspace->owner, name, form_convert(type, AT(form_convert(form_pointer(stored), address), 0)));
}

#define WALK_FIELD(name, type) walk_field(entry->workspace, #name, offsetof(sparse_walk, name), (type))

static void declare_operands(writer *w, const kernel_entry *entry)
{
    const form_type index = FORM_TYPE(INDEX), list = form_read_only_pointer(FORM_TYPE(UINT32));
    const form_type result = form_unaliased(form_pointer(form_scalar(array_of(w, 0)->type)));
    walk *s = &w->walk;
    s->first = WALK_FIELD(first, index);
    s->count = WALK_FIELD(count, index);
    s->stride = WALK_FIELD(stride, index);
    s->fresh = NE(WALK_FIELD(fresh, index), 0);
    s->start = WALK_FIELD(start, list);
    s->target = WALK_FIELD(target, form_read_only_pointer(index));
    s->spill = WALK_FIELD(spill, w->form->inner ? form_pointer(FORM_TYPE(VOID)) : result);
    s->begin = WALK_FIELD(begin, list);
    s->end = WALK_FIELD(end, list);
    s->column = WALK_FIELD(column, list);
    s->row_start = WALK_FIELD(row_start, list);
    s->row_column = WALK_FIELD(row_column, list);
    s->column_target = WALK_FIELD(column_target, form_read_only_pointer(index));
    s->slot = WALK_FIELD(slot, form_pointer(FORM_TYPE(UINT32)));

    form_value coordinates = WALK_FIELD(coordinates, form_pointer(list)),
               entries = WALK_FIELD(entries, form_pointer(list));
    FOR_EACH_LOOP (l, w->form->listed)
        s->coordinates[l] = form_let(w->f, "coordinates", form_convert(form_unaliased(list), AT(coordinates, l)));
    for (int r = 0; r < w->nest->reference_count; r++) {
        const form_type read = form_unaliased(form_read_only_pointer(form_scalar(array_of(w, r)->type)));
        w->buffers[r] =
            form_let(w->f, arena_format(w->arena, "x%d", r), form_convert(r ? read : result, AT(entry->arrays, r)));
        if (r && w->form->operands[r].kind > OPERAND_LISTED)
            s->entries[r] = form_let(w->f, "entries", form_convert(form_unaliased(list), AT(entries, r)));
    }
}

const form_module *sparse_code_lower(arena *a, const sparse_form *f, int vector_bytes, const char *name)
{
    const dtype type = nest_compute_type(f->nest);
    const int references = f->nest->reference_count;
    writer w = {.arena = a,
                .module = lower_start_module(a, vector_bytes, &f->support.tape),
                .form = f,
                .nest = f->nest,
                .type = type,
                .along = loop_to_tile(f),
                .is_heavy = is_heavy(&f->support.tape),
                .flushes = type == DTYPE_F32 && f->nest->reduce == REDUCE_SUM && (!f->injective || f->summed),
                .walk.entries = ARENA_NEW(a, form_value, references),
                .buffers = ARENA_NEW(a, form_value, references),
                .entries = ARENA_NEW(a, form_value, references)};
    w.lanes = w.along < 0 ? 1 : vector_bytes / dtype_bytes(type);

    const kernel_entry entry = lower_start_entry(w.module, name, FUNCTION_ORDINARY);
    w.f = entry.f;
    declare_operands(&w, &entry);
    w.number = FOR(w.f, "k", 0, w.walk.count, 1);
    w.group = form_let(w.f, "group", ADD(w.walk.first, w.number));
    if (f->inner)
        lower_products(&w);
    else
        lower_group(&w);
    form_end(w.f);
    return w.module;
}
