/* From the numbers of blocks and threads to points, and to the values of forms there. */
#include "codegen/device/block.h"

/* In the current box. A merged loop grows with the outermost of those that it joins. */
static form_value extent_of(const block_lowering *w, int l)
{
    const kernel_shape *s = w->shape;
    const int outermost = s->outermost[l];
    return MUL(w->box[s->nest->loop_count + outermost], s->extent[l] / s->nest->loops[outermost].extent);
}

/* Gives the two woven loops their values, and the number of the point in the others. A point in a square's padding has
 * the values of the one a square earlier. */
static form_value unweave(const block_lowering *w, bundle_kind kind, form_value number, form_value *loops,
                          form_value *valid)
{
    const bundle *b = &w->kernel->bundles[kind];
    const int64_t side = w->plan.weave[kind];
    form_value rest = form_digit(number, side * side, 0);
    for (int back = 0; back < 2; back++) {
        const int l = b->loops[b->loop_count - 1 - back];
        const int64_t extent = w->shape->extent[l], squares = ceil_div(extent, side);
        loops[l] = form_let(w->f, "i",
                            ADD(MUL(form_digit(rest, 1, squares), side), form_digit(number, back ? side : 1, side)));
        rest = form_digit(rest, squares, 0);
        if (extent % side == 0)
            continue;
        *valid = AND(*valid, LT(loops[l], extent));
        loops[l] = form_let(w->f, "i", CHOOSE(LT(loops[l], extent), loops[l], SUB(loops[l], side)));
    }
    return rest;
}

/* So many points in a row, from one that lies so far past the one that has these values of the forms. */
static void spread_points(const block_lowering *w, bundle_kind kind, block_point from, form_value further, int count,
                          block_point *points)
{
    for (int p = 0; p < count; p++)
        points[p] = (block_point){from.valid, ADD(ADD(from.number, further), p),
                                  ARENA_NEW(w->arena, form_value, w->shape->form_count)};
    for (int form = 0; form < w->shape->form_count; form++) {
        const int64_t stride = kernel_stride(w->kernel, kind, form);
        form_value first = form_let(w->f, "at", ADD(from.forms[form], MUL(further, stride)));
        for (int p = 0; p < count; p++)
            points[p].forms[form] = ADD(first, p * stride);
    }
}

/* Points are numbered over the greatest extents, so every divisor is a constant. */
static block_point first_of_run(const block_lowering *w, bundle_kind kind, form_value number, int count)
{
    const kernel_shape *s = w->shape;
    const bundle *b = &w->kernel->bundles[kind];
    const int64_t all = block_range(w->kernel, &w->plan, kind);
    form_value valid = form_truth(w->f, true), loops[NEST_MAX_LOOPS];
    number = form_let(w->f, bundle_names[kind], number);
    if (all % block_points(&w->plan, kind)) {
        valid = LT(number, all);
        const int64_t square =
            (int64_t)w->plan.weave[kind] * w->plan.weave[kind]; /* in which a point keeps its place */
        number = form_let(w->f, bundle_names[kind],
                          square ? CHOOSE(valid, number, form_digit(number, 1, square)) : MIN_OF(number, all - count));
    }

    form_value rest = w->plan.weave[kind] ? unweave(w, kind, number, loops, &valid) : number;
    for (int place = b->loop_count - (w->plan.weave[kind] ? 3 : 1); place >= 0; place--) {
        const int l = b->loops[place];
        loops[l] = form_let(w->f, "i", place ? form_digit(rest, 1, s->extent[l]) : rest);
        rest = form_digit(rest, s->extent[l], 0);
        if (extent_is_fixed(&s->extents[l]))
            continue;
        valid = AND(valid, LT(loops[l], extent_of(w, l)));
        loops[l] = form_let(w->f, "i", MIN_OF(loops[l], SUB(extent_of(w, l), place == b->loop_count - 1 ? count : 1)));
    }

    const block_point point = {form_let(w->f, "valid", valid), number, ARENA_NEW(w->arena, form_value, s->form_count)};
    for (int form = 0; form < s->form_count; form++) {
        point.forms[form] = form_index(w->f, 0);
        for (int place = 0; place < b->loop_count; place++)
            point.forms[form] =
                ADD(point.forms[form], MUL(loops[b->loops[place]], s->forms[form].coefficient[b->loops[place]]));
    }
    return point;
}

void block_locate(const block_lowering *w, bundle_kind kind, form_value number, int count, block_point *points)
{
    spread_points(w, kind, first_of_run(w, kind, number, count), form_index(w->f, 0), count, points);
}

/* If the tile lies in one run, the divisions are the same for all threads and all their points. */
void block_locate_in_tile(const block_lowering *w, bundle_kind kind, form_value within, int count, block_point *points)
{
    if (block_lies_in_one_run(w->kernel, &w->plan, kind))
        spread_points(w, kind, first_of_run(w, kind, w->first[kind], block_points(&w->plan, kind)), within, count,
                      points);
    else
        block_locate(w, kind, ADD(w->first[kind], within), count, points);
}

/* Neighbouring threads have neighbouring runs, so a warp's accesses coalesce and its lanes read different banks. */
form_value block_run_start(const block_lowering *w, bundle_kind kind, form_value run)
{
    return MUL(ADD(MUL(run, w->plan.threads[kind]), w->lane[kind]), w->plan.run[kind]);
}

void block_take_points(block_lowering *w, bundle_kind kind, form_value first_run, int runs)
{
    const int run = w->plan.run[kind];
    int together = run;
    while (!kernel_inner_is_multiple(w->kernel, kind, together))
        together /= 2;

    w->points[kind] = ARENA_NEW(w->arena, block_point, runs * run);
    for (int p = 0; p < runs * run; p += together) {
        form_value within = ADD(block_run_start(w, kind, ADD(first_run, p / run)), p % run);
        block_locate_in_tile(w, kind, within, together, &w->points[kind][p]);
    }
}

/* What changes least often comes first, so that compilers find the common parts. */
form_value block_value_at(const block_lowering *w, form_term term, block_place at)
{
    form_value sum = ADD(w->origin[term.form], term.constant);
    for (bundle_kind kind = 0; kind < BUNDLE_COUNT; kind++)
        if (kernel_depends(w->kernel, kind, term.form))
            sum = ADD(sum, w->points[kind][at.along[kind]].forms[term.form]);
    return sum;
}

form_value block_holds(const block_lowering *w, const condition_list *list, block_place at)
{
    form_value holds = form_truth(w->f, true);
    for (const condition *c = list->items; c < list->items + list->count; c++)
        holds = AND(holds, lower_holds(block_value_at(w, (form_term){.form = c->form}, at), c));
    return holds;
}

/* The greatest or least that the points from `first` to `last` add to a form. A loop runs through all its values there
 * unless the loops outside it stand still. */
static form_value extreme_over(const block_lowering *w, bundle_kind kind, int form, form_value first, form_value last,
                               bool greatest)
{
    const bundle *b = &w->kernel->bundles[kind];
    form_value sum = form_index(w->f, 0);
    int64_t inside = 1;
    for (int place = b->loop_count - 1; place >= 0; inside *= w->shape->extent[b->loops[place--]]) {
        const int64_t extent = w->shape->extent[b->loops[place]];
        const int64_t coefficient = w->shape->forms[form].coefficient[b->loops[place]];
        const bool takes_last = (coefficient > 0) == greatest;
        form_value own = form_digit(takes_last ? last : first, inside, place ? extent : 0);
        if (place)
            own = CHOOSE(EQ(form_digit(first, inside * extent, 0), form_digit(last, inside * extent, 0)), own,
                         takes_last ? extent - 1 : 0);
        sum = ADD(sum, MUL(own, coefficient));
    }
    return sum;
}

static form_value extreme_in_tile(const block_lowering *w, int form, form_value first, form_value end, bool greatest)
{
    form_value sum = w->origin[form];
    for (bundle_kind kind = 0; kind < BUNDLE_COUNT; kind++) {
        const int points = block_points(&w->plan, kind);
        form_value from = kind == BUNDLE_SUM ? MUL(first, points) : w->first[kind];
        form_value to = kind == BUNDLE_SUM ? MUL(end, points) : ADD(from, points);
        sum = ADD(sum, extreme_over(w, kind, form, from, SUB(MIN_OF(to, bundle_points(w->kernel, kind)), 1), greatest));
    }
    return sum;
}

form_value block_may_hold(const block_lowering *w, const condition_list *list, form_value first, form_value end)
{
    form_value may = form_truth(w->f, true);
    for (const condition *c = list->items; c < list->items + list->count; c++) {
        if (c->low != -NO_LIMIT)
            may = AND(may, GE(extreme_in_tile(w, c->form, first, end, true), c->low));
        if (c->high != NO_LIMIT)
            may = AND(may, LE(extreme_in_tile(w, c->form, first, end, false), c->high));
    }
    return may;
}
