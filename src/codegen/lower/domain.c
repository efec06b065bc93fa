/* The loops around the register tile, for a nest with limits. A span of a bundle's tiles has a *reach*: the least and
 * greatest value that it adds to each limit's form. Given the other bundles' reaches, a loop leaves out the tiles at
 * either end that cannot meet the limits, and threads cut a bundle where they get equal shares of those that can.
 * A tile tests its own points, so all this only saves time. */
#include "codegen/lower/leaf.h"

enum { SLICES = 64, STEPS_OF_A_STORE = 16 };
typedef enum { LEAST, GREATEST } reach_end; /* the fields of a reach */

typedef struct domain {
    form_type reach_type;
    const form_function *reach[BUNDLE_COUNT], *live[BUNDLE_COUNT], *part_of[BUNDLE_COUNT];

    /* In the leaf. */
    form_value parts[BUNDLE_COUNT], reaches[BUNDLE_COUNT];
    form_value may_be_fresh;
} domain;

static form_value reach_of(form_value reach, reach_end end, int limit)
{
    return AT(form_field_of(reach, end), limit);
}

static int64_t coefficient_of(const lowering *w, bundle_kind kind, int limit, int place)
{
    return w->shape->forms[w->shape->limits.items[limit].form].coefficient[w->plan->bundles[kind].loops[place]];
}

/* reach NAME_reach_BUNDLE(begin, end, box). Once the first and last entry differ in a loop, the loops inside it may
 * take any value. */
static const form_function *reach_function(const lowering *kernel, const domain *d, bundle_kind kind)
{
    const bundle *b = &kernel->plan->bundles[kind];
    const condition_list *limits = &kernel->shape->limits;
    lowering w =
        lower_function(kernel, FORMAT(kernel, "reach_%s", bundle_names[kind]), FUNCTION_INLINED, d->reach_type);
    form_value begin = lower_index_parameter(&w, "begin"), end = lower_index_parameter(&w, "end");
    lower_box_parameter(&w);

    form_value reach = form_uninitialized(w.f, "reach", d->reach_type);
    for (int c = 0; c < limits->count; c++)
        for (reach_end e = LEAST; e <= GREATEST; e++)
            SET(reach_of(reach, e, c),
                kind == BUNDLE_BATCH ? lower_origin(&w, limits->items[c].form) : form_index(w.f, 0));

    form_value first = MUL(begin, b->entries), last = SUB(MIN_OF(MUL(end, b->entries), lower_entries(&w, kind, 0)), 1);
    for (int place = 0; place < b->loop_count; place++) {
        const int64_t chunk = place == b->loop_count - 1 ? b->chunk : 1;
        form_value within = lower_entries(&w, kind, place + 1);
        first = form_let(w.f, "first", form_convert(FORM_TYPE(UNSIGNED), first));
        last = form_let(w.f, "last", form_convert(FORM_TYPE(UNSIGNED), last));
        form_value low = form_let(w.f, "low", form_convert(FORM_TYPE(INDEX), MUL(DIV(first, within), chunk)));
        form_value high =
            form_let(w.f, "high", SUB(MIN_OF(MUL(ADD(DIV(last, within), 1), chunk), lower_extent(&w, kind, place)), 1));

        for (int c = 0; c < limits->count; c++) {
            const int64_t step = coefficient_of(&w, kind, c, place);
            if (!step)
                continue;
            INCREASE(reach_of(reach, LEAST, c), MUL(step > 0 ? low : high, step));
            INCREASE(reach_of(reach, GREATEST, c), MUL(step > 0 ? high : low, step));
        }
        first = CHOOSE(EQ(low, high), REM(first, within), 0);
        last = CHOOSE(EQ(low, high), REM(last, within), SUB(within, 1));
    }
    form_return(w.f, reach);
    return w.f;
}

/* A limit's least or greatest value over the reaches of all bundles but one, which may be BUNDLE_COUNT. The box's
 * origin counts in any case. */
static form_value total_reach(const lowering *w, const form_value *reaches, int limit, reach_end end,
                              bundle_kind without)
{
    const int form = w->shape->limits.items[limit].form;
    form_value sum = without == BUNDLE_BATCH ? lower_origin(w, form) : form_index(w->f, 0);
    for (bundle_kind b = 0; b < BUNDLE_COUNT; b++)
        if (b != without && table_has_form(w->plan, b, form))
            sum = ADD(sum, reach_of(reaches[b], end, limit));
    return sum;
}

/* The last parameters of a function: each bundle's reach, and the box. */
static void reach_parameters(lowering *w, const domain *d, form_value *reaches)
{
    for (bundle_kind b = 0; b < BUNDLE_COUNT; b++)
        reaches[b] = form_parameter(w->f, lower_name(w, b, "reach"), d->reach_type);
    lower_box_parameter(w);
}

static form_value call_with_reaches(const leaf *l, const form_function *callee, form_list first)
{
    form_list arguments = {0};
    form_extend(&arguments, first);
    form_extend(&arguments, (form_list){BUNDLE_COUNT, l->domain->reaches});
    PUSH(&arguments, l->w.box);
    return form_call(l->w.f, callee, arguments);
}

/* Narrows a span of values of the bundle's outermost loop by one limit. */
static form_value clipped(const lowering *w, const form_value *reaches, bundle_kind kind, int limit, form_value values)
{
    const bundle *b = &w->plan->bundles[kind];
    const condition *c = &w->shape->limits.items[limit];
    const int64_t step = b->loop_count ? coefficient_of(w, kind, limit, 0) : 0;
    form_value others[2];
    for (reach_end e = LEAST; e <= GREATEST; e++)
        others[e] = total_reach(w, reaches, limit, e, step ? kind : BUNDLE_COUNT);
    for (int place = 1; step && place < b->loop_count; place++) {
        const int64_t coefficient = coefficient_of(w, kind, limit, place);
        const reach_end e = coefficient < 0 ? LEAST : GREATEST;
        others[e] = ADD(others[e], MUL(coefficient, SUB(lower_extent(w, kind, place), 1)));
    }

    if (c->low != -NO_LIMIT)
        values = lower_clip(values, others[GREATEST], step, &(condition){c->form, c->low, NO_LIMIT, 0});
    if (c->high != NO_LIMIT)
        values = lower_clip(values, others[LEAST], step, &(condition){c->form, -NO_LIMIT, c->high, 0});
    return values;
}

/* span NAME_live_BUNDLE(begin, end, fresh, reaches, box) gives those of the tiles that may have points. With `fresh`,
 * it keeps the tiles whose elements must be written even if they get none. */
static const form_function *live_function(const lowering *kernel, const domain *d, bundle_kind kind)
{
    const kernel_shape *s = kernel->shape;
    lowering w =
        lower_function(kernel, FORMAT(kernel, "live_%s", bundle_names[kind]), FUNCTION_INLINED, FORM_TYPE(SPAN));
    form_value begin = lower_index_parameter(&w, "begin"), end = lower_index_parameter(&w, "end");
    form_value fresh = form_parameter(w.f, "fresh", FORM_TYPE(TRUTH)), reaches[BUNDLE_COUNT];
    reach_parameters(&w, d, reaches);

    form_value values = form_variable(w.f, "values", SPAN(0, lower_extent(&w, kind, 0)));
    for (int c = 0; c < s->limits.count; c++) {
        const bool spares_fresh = s->clears || (affine_loops(&s->forms[s->limits.items[c].form]) & s->whole_sum_loops);
        form_value narrowed = clipped(&w, reaches, kind, c, values);
        SET(values, spares_fresh ? CHOOSE(fresh, values, narrowed) : narrowed);
    }
    form_return_if(GE(form_span_begin(values), form_span_end(values)), SPAN(begin, begin));

    const bundle *b = &w.plan->bundles[kind];
    const int64_t over = b->entries * (b->loop_count == 1 ? b->chunk : 1);
    form_value times = lower_entries(&w, kind, 1);
    form_value first = DIV(MUL(form_span_begin(values), times), over);
    form_value last = DIV(SUB(MUL(form_span_end(values), times), 1), over);
    form_return(w.f, SPAN(MAX_OF(begin, first), MIN_OF(end, ADD(last, 1))));
    return w.f;
}

static form_value real(form_value integer)
{
    return form_convert(form_scalar(DTYPE_F64), integer);
}

static form_value real_constant(form_function *f, double number)
{
    return form_constant(f, form_scalar(DTYPE_F64), number);
}

static form_value slice_start(form_value slice, form_value slices, form_value tiles)
{
    return DIV(MUL(slice, tiles), slices);
}

/* span NAME_cut(weights, slices, tiles, parts, index) gives the tiles of part `index`, if equal slices of them have
 * these weights. No part is empty. */
static const form_function *cut_function(const lowering *kernel)
{
    const lowering w = lower_function(kernel, "cut", FUNCTION_NOT_INLINED, FORM_TYPE(SPAN));
    form_function *f = w.f;
    form_value weights = form_parameter(f, "weights", form_read_only_pointer(form_scalar(DTYPE_F64)));
    form_value slices = lower_index_parameter(&w, "slices"), tiles = lower_index_parameter(&w, "tiles");
    form_value parts = lower_index_parameter(&w, "parts"), index = lower_index_parameter(&w, "index");

    form_value total = form_variable(f, "total", real_constant(f, 0));
    form_value each = FOR(f, "each", 0, slices, 1);
    INCREASE(total, AT(weights, each));
    form_end(f);

    form_value slice = form_variable(f, "slice", form_index(f, 0)), weight = AT(weights, slice);
    form_value before = form_variable(f, "before", real_constant(f, 0));
    form_value part = form_variable(f, "part", SPAN(0, form_index(f, 0)));
    form_value count = FOR(f, "count", 1, ADD(index, 2), 1); /* of the parts before the next cut */
    form_value wanted = form_let(f, "wanted", DIV(MUL(total, real(count)), real(parts)));
    form_while(LOOP_SERIAL, AND(LT(slice, SUB(slices, 1)), LT(ADD(before, weight), wanted)));
    INCREASE(before, weight);
    INCREASE(slice, 1);
    form_end(f);

    form_value first = form_let(f, "first", slice_start(slice, slices, tiles));
    form_value length = real(SUB(slice_start(ADD(slice, 1), slices, tiles), first));
    form_value within = ADD(MUL(DIV(SUB(wanted, before), weight), length), real_constant(f, 0.5));
    form_value cut = MAX_OF(ADD(first, form_convert(FORM_TYPE(INDEX), within)), ADD(form_span_end(part), 1));
    SET(part, SPAN(form_span_end(part), CHOOSE(EQ(count, parts), tiles, MIN_OF(cut, SUB(tiles, SUB(parts, count))))));
    form_end(f);
    form_return(f, part);
    return f;
}

/* The share of some tiles that meets the limits, as if each form were spread evenly over its reach. */
static form_value share_inside(const lowering *w, const form_value *reaches)
{
    form_value share = real_constant(w->f, 1);
    for (int c = 0; c < w->shape->limits.count; c++) {
        const condition *limit = &w->shape->limits.items[c];
        form_value least = form_let(w->f, "least", total_reach(w, reaches, c, LEAST, BUNDLE_COUNT));
        form_value greatest = form_let(w->f, "greatest", total_reach(w, reaches, c, GREATEST, BUNDLE_COUNT));
        form_value inside = MAX_OF(ADD(SUB(MIN_OF(greatest, limit->high), MAX_OF(least, limit->low)), 1), 0);
        share = MUL(share, DIV(real(inside), real(ADD(SUB(greatest, least), 1))));
    }
    return share;
}

/* span NAME_part_of_BUNDLE(parts, index, reaches, box) */
static const form_function *part_function(const lowering *kernel, const domain *d, bundle_kind kind,
                                          const form_function *cut)
{
    lowering w =
        lower_function(kernel, FORMAT(kernel, "part_of_%s", bundle_names[kind]), FUNCTION_NOT_INLINED, FORM_TYPE(SPAN));
    form_value parts = lower_index_parameter(&w, "parts"), index = lower_index_parameter(&w, "index");
    form_value reaches[BUNDLE_COUNT];
    reach_parameters(&w, d, reaches);
    form_value tiles = form_let(w.f, "tiles", lower_tile_count(&w, kind));
    form_return_if(EQ(parts, 1), SPAN(0, tiles));

    /* A tile without points still costs its stores, if it must clear them. No weight may be 0. */
    const bundle *sum = &w.plan->bundles[BUNDLE_SUM];
    const double idle = w.shape->clears ? STEPS_OF_A_STORE / (double)sum->inner / (double)sum->outer : 1e-9;
    form_value weights = form_uninitialized(w.f, "weights", form_array(form_scalar(DTYPE_F64), SLICES));
    form_value slices = form_let(w.f, "slices", MIN_OF(tiles, SLICES)), slice = FOR(w.f, "slice", 0, slices, 1);
    form_value begin = form_let(w.f, "begin", slice_start(slice, slices, tiles));
    form_value end = form_let(w.f, "end", slice_start(ADD(slice, 1), slices, tiles));
    reaches[kind] = form_let(w.f, "reach", CALL(w.f, d->reach[kind], begin, end, w.box));
    SET(AT(weights, slice), MUL(real(SUB(end, begin)), ADD(share_inside(&w, reaches), real_constant(w.f, idle))));
    form_end(w.f);

    form_return(w.f, CALL(w.f, cut, weights, slices, tiles, parts, index));
    return w.f;
}

domain *domain_lower(const lowering *kernel)
{
    const form_type ends = form_array(FORM_TYPE(INDEX), kernel->shape->limits.count);
    form_record *reach = form_add_record(kernel->module, FORMAT(kernel, "%s_reach", kernel->name), 2);
    reach->fields[LEAST] = (form_field){"least", ends};
    reach->fields[GREATEST] = (form_field){"greatest", ends};

    domain *d = ARENA_NEW(kernel->arena, domain, 1);
    d->reach_type = form_record_type(reach);
    const bool threads_share_box = !lower_has_box(kernel) || kernel->shape->tiling->generic;
    const form_function *cut = threads_share_box ? cut_function(kernel) : NULL;
    for (bundle_kind kind = 0; kind < BUNDLE_COUNT; kind++) {
        d->reach[kind] = reach_function(kernel, d, kind);
        d->live[kind] = live_function(kernel, d, kind);
        d->part_of[kind] = cut ? part_function(kernel, d, kind, cut) : NULL;
    }
    return d;
}

static void narrow_reach(const leaf *l, bundle_kind kind, form_value begin, form_value end)
{
    const lowering *w = &l->w;
    l->domain->reaches[kind] =
        form_let(w->f, lower_name(w, kind, "reach"), CALL(w->f, l->domain->reach[kind], begin, end, w->box));
}

/* The sum is cut last, so that all its parts agree on their part of the output. */
void domain_start(leaf *l)
{
    const lowering *w = &l->w;
    domain *d = l->domain;
    for (bundle_kind kind = 0; kind < BUNDLE_COUNT; kind++) {
        d->parts[kind] = SPAN(0, lower_tile_count(w, kind));
        narrow_reach(l, kind, form_span_begin(d->parts[kind]), form_span_end(d->parts[kind]));
    }

    for (int kind = 0; kind < BUNDLE_COUNT && d->part_of[kind]; kind++) {
        form_value index = l->part, parts = AT(l->parts, kind);
        for (int inner = BUNDLE_COUNT - 1; inner > kind; inner--)
            index = DIV(index, AT(l->parts, inner));
        form_value part = call_with_reaches(l, d->part_of[kind], FORM_LIST(parts, REM(index, parts)));
        d->parts[kind] = form_let(w->f, lower_name(w, kind, "part"), part);
        narrow_reach(l, kind, form_span_begin(d->parts[kind]), form_span_end(d->parts[kind]));
    }
    d->may_be_fresh = l->overwrites;
}

static form_value live_tiles(const leaf *l, bundle_kind kind, form_value begin, form_value end, form_value fresh)
{
    form_value live = call_with_reaches(l, l->domain->live[kind], FORM_LIST(begin, end, fresh));
    return form_let(l->w.f, lower_name(&l->w, kind, "live"), live);
}

/* A sum with no live tile still runs one, if its elements must be written. */
void domain_narrow_blocks(leaf *l, bundle_kind kind)
{
    form_function *f = l->w.f;
    const domain *d = l->domain;
    form_value first = form_span_begin(d->parts[kind]);
    form_value live = live_tiles(l, kind, first, form_span_end(d->parts[kind]),
                                 kind == BUNDLE_SUM ? form_truth(f, false) : d->may_be_fresh);
    if (kind == BUNDLE_SUM) {
        form_value needs_one = AND(d->may_be_fresh, GE(form_span_begin(live), form_span_end(live)));
        live = form_let(f, "sum_live", CHOOSE(needs_one, SPAN(first, ADD(first, 1)), live));
    }
    l->loops[kind].begin = form_span_begin(live);
    l->loops[kind].end = form_span_end(live);
}

void domain_enter_block(leaf *l, bundle_kind kind)
{
    const bundle_loop *b = &l->loops[kind];
    narrow_reach(l, kind, b->block, ADD(b->block, b->tiles));
    if (kind == BUNDLE_SUM)
        l->domain->may_be_fresh = form_let(l->w.f, "may_be_fresh", AND(l->overwrites, EQ(b->block, b->begin)));
}

/* Those of the current block, counted from its first. */
static form_value live_in_block(const leaf *l, bundle_kind side, form_value fresh)
{
    const bundle_loop *b = &l->loops[side];
    form_value live = live_tiles(l, side, b->block, ADD(b->block, b->tiles), fresh);
    return SPAN(SUB(form_span_begin(live), b->block), SUB(form_span_end(live), b->block));
}

void domain_pack(const leaf *l, int operand)
{
    form_value live = live_in_block(l, kernel_packs(l->w.plan, operand), form_truth(l->w.f, false));
    form_value begin = form_span_begin(live), end = form_span_end(live);
    form_if(LT(begin, end));
    leaf_pack(l, operand, begin, SUB(end, begin));
    form_end(l->w.f);
}

void domain_open_tiles(leaf *l, bundle_kind side, bool is_outer)
{
    bundle_loop *b = &l->loops[side];
    form_value live = live_in_block(l, side, l->fresh);
    b->tile = FOR(l->w.f, lower_name(&l->w, side, "tile"), form_span_begin(live), form_span_end(live), 1);
    if (is_outer)
        narrow_reach(l, side, ADD(b->block, b->tile), ADD(ADD(b->block, b->tile), 1));
}
