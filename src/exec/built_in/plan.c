/* A product may be faster with some of its arrays laid out anew, so that their short loops merge. A complex product
 * runs on a kernel that folds. Or it is a real one with twice the results and twice the terms, on any strides, once
 * each number of one factor is written as a 2 x 2 matrix (Van Zee, "Implementing high-performance complex matrix
 * multiplication via the 1m method", 2020). */
#include "exec/built_in/built_in.h"

#include <math.h>

enum { ALIGNED_NUMBERS = 16 };

/* A layout is tried only if it could save several times the cycles that planning it takes. */
static const double LEAST_CYCLES_TO_COPY = 1.5e5, LEAST_GAIN_TO_COPY = 1.1;
static const double LEAST_CYCLES_TO_COPY_A_NUMBER = 1;

typedef struct {
    arena *arena;
    const vector_unit *unit;
} target;

static void add_call(call_list *list, product_call call)
{
    list->calls[list->count++] = call;
    list->cycles += call.cycles;
}

static double elements_of(const strided_product *p, int array)
{
    double elements = 1;
    for (const strided_loop *l = p->loops; l < p->loops + p->loop_count; l++)
        elements *= l->strides[array] ? (double)l->extent : 1;
    return elements;
}

/* The real parts of one factor times the `whole` other, and its imaginary parts times that, are two complex results x
 * and y in a kernel's registers, and it stores x + iy. That needs a loop along which the result's numbers are adjacent
 * and only the whole factor changes. Without one, the cycles are infinite. */
static product_call folding_call(const target *t, const strided_product *p, int whole)
{
    const int other = PRODUCT_FIRST + PRODUCT_SECOND - whole, count = p->loop_count;
    strided_loop *loops = ARENA_NEW(t->arena, strided_loop, count + 1);
    bool has_line = false;
    for (int l = 0; l < count; l++) {
        const int64_t *strides = p->loops[l].strides;
        loops[l] = (strided_loop){p->loops[l].extent, {strides[0], strides[other], strides[whole]}};
        if (strides[0] == 2 && !strides[other] && strides[whole] && strides[whole] % 2 == 0) {
            loops[l] = (strided_loop){2 * loops[l].extent, {1, 0, strides[whole] / 2}};
            has_line = true;
        }
    }
    if (!has_line || p->imaginary[PRODUCT_RESULT] != 1 || p->imaginary[whole] != 1)
        return (product_call){.cycles = INFINITY};

    loops[count] = (strided_loop){2, {0, p->imaginary[other]}};
    const strided_product real = {p->type,
                                  .scale = p->scale,
                                  .places = {p->places[0], p->places[other], p->places[whole]},
                                  .loop_count = count + 1,
                                  .loops = loops,
                                  .folds = true};
    return product_choose(t->arena, &real, t->unit);
}

static product_call complex_call(const target *t, const strided_product *p)
{
    const double points = product_points(p);
    product_call best = product_without_kernel(t->arena, p, t->unit);
    const bool has_lines = best.lines;
    for (int whole = PRODUCT_FIRST; whole <= PRODUCT_SECOND && elements_of(p, PRODUCT_RESULT) < points; whole++)
        if (!has_lines || elements_of(p, whole) < points) /* or a register tile would have nothing to use twice */
            best = product_faster_of(best, folding_call(t, p, whole));
    return best;
}

static void add_product(const target *t, call_list *list, const strided_product *p)
{
    const strided_product simple = product_simplified(t->arena, p);
    add_call(list,
             p->imaginary[PRODUCT_RESULT] ? complex_call(t, &simple) : product_choose(t->arena, &simple, t->unit));
}

/* Gives an array dense strides in the plan's own memory. The loops that it shares with only one other array keep that
 * one's order, and those shared with `inner_partner` go innermost. */
static void lay_out(call_list *list, strided_product *p, strided_loop *loops, int array, int inner_partner)
{
    const int outer_partner = PRODUCT_FIRST + PRODUCT_SECOND - array - inner_partner;
    const int guides[] = {inner_partner, outer_partner, array};
    uint8_t groups[3][PRODUCT_MAX_LOOPS];
    int counts[3] = {0};
    for (int l = 0; l < p->loop_count; l++) {
        const bool has_inner = loops[l].strides[inner_partner], has_outer = loops[l].strides[outer_partner];
        const int group = has_inner == has_outer ? 2 : has_outer;
        if (loops[l].strides[array])
            groups[group][counts[group]++] = (uint8_t)l;
    }

    p->imaginary[array] = p->imaginary[array] != 0;
    int64_t stride = 1 + p->imaginary[array];
    for (int group = 0; group < 3; group++) {
        product_sort_loops(loops, guides[group], counts[group], groups[group]);
        for (int k = counts[group] - 1; k >= 0; k--) {
            loops[groups[group][k]].strides[array] = stride;
            stride *= loops[groups[group][k]].extent;
        }
    }
    p->places[array] = (array_place){PLACE_TEMPORARY, list->temporary_end};
    list->temporary_end += round_up(stride, ALIGNED_NUMBERS);
}

/* Between two layouts of one array, along the loops that both have. */
static strided_product copy_between(arena *a, const strided_product *to, const strided_product *from, int array)
{
    strided_loop *loops = ARENA_NEW(a, strided_loop, from->loop_count + 1);
    strided_product copy = {to->type, .scale = 1, .places = {to->places[array], from->places[array], {PLACE_ONE, 0}},
                            .loops = loops};
    for (int l = 0; l < from->loop_count; l++)
        if (from->loops[l].strides[array])
            loops[copy.loop_count++] =
                (strided_loop){from->loops[l].extent, {to->loops[l].strides[array], from->loops[l].strides[array]}};
    if (to->imaginary[array] && from->imaginary[array])
        loops[copy.loop_count++] = (strided_loop){2, {to->imaginary[array], from->imaginary[array]}};
    return copy;
}

/* The factor that has the result's shortest stride to itself, or else the second. */
static int factor_along_result(const strided_product *p)
{
    const strided_loop *least = NULL;
    for (const strided_loop *l = p->loops; l < p->loops + p->loop_count; l++)
        if (l->strides[0] && (!least || abs64(l->strides[0]) < abs64(least->strides[0])))
            least = l;
    return least && !least->strides[PRODUCT_SECOND] ? PRODUCT_FIRST : PRODUCT_SECOND;
}

/* `copied` has a bit for each array. Vectors lie along the result and the factor `columns`. */
static call_list with_copies(const target *t, call_list list, const strided_product *p, int copied, int columns)
{
    strided_loop *loops = ARENA_COPY(t->arena, p->loops, p->loop_count);
    strided_product staged = *p;
    staged.loops = loops;
    const int rows = PRODUCT_FIRST + PRODUCT_SECOND - columns;
    if (copied & 1) {
        lay_out(&list, &staged, loops, PRODUCT_RESULT, columns);
        staged.accumulates = false;
    }
    for (int array = PRODUCT_FIRST; array <= PRODUCT_SECOND; array++)
        if (copied >> array & 1) {
            lay_out(&list, &staged, loops, array, array == rows ? columns : PRODUCT_RESULT);
            const strided_product copy = copy_between(t->arena, &staged, p, array);
            add_product(t, &list, &copy);
        }

    add_product(t, &list, &staged);
    if (copied & 1) {
        strided_product copy = copy_between(t->arena, p, &staged, PRODUCT_RESULT);
        copy.accumulates = p->accumulates;
        add_product(t, &list, &copy);
    }
    return list;
}

/* Infinite if the product uses the array too little to gain, or if the copy would be larger than the array, as that of
 * a sliding window is. */
static double least_copy_cycles(const strided_product *p, int array)
{
    const double elements = elements_of(p, array);
    double span = 1;
    for (const strided_loop *l = p->loops; l < p->loops + p->loop_count; l++)
        span += (double)abs64(l->strides[array]) * (double)(l->extent - 1);
    const bool may_gain = elements > 1 && elements <= span && 2 * elements < product_points(p);
    return may_gain ? LEAST_CYCLES_TO_COPY_A_NUMBER * elements * (p->imaginary[array] ? 2 : 1) : INFINITY;
}

/* Of the arithmetic alone. */
static double least_cycles(const target *t, const strided_product *p)
{
    const int lanes = t->unit->bytes / dtype_bytes(p->type);
    return 1.1 * product_points(p) * (p->imaginary[PRODUCT_RESULT] ? 4 : 1) / lanes /
           (t->unit->fused_multiply_add ? 2 : 1);
}

static call_list in_best_layout(const target *t, const call_list *before, const strided_product *given)
{
    const strided_product p = product_simplified(t->arena, given);
    call_list best = *before;
    add_product(t, &best, &p);
    if (best.cycles - before->cycles < LEAST_CYCLES_TO_COPY)
        return best;

    const double copies[] = {least_copy_cycles(&p, 0), least_copy_cycles(&p, PRODUCT_FIRST),
                             least_copy_cycles(&p, PRODUCT_SECOND)};
    const int along = factor_along_result(&p);
    const double arithmetic = least_cycles(t, &p);
    double to_beat = best.cycles / LEAST_GAIN_TO_COPY;
    for (int copied = 1; copied < 1 << BUILT_IN_ARRAYS; copied++) {
        double least = before->cycles + arithmetic;
        for (int array = 0; array < BUILT_IN_ARRAYS; array++)
            least += copied >> array & 1 ? copies[array] : 0;

        for (int columns = PRODUCT_FIRST; columns <= PRODUCT_SECOND; columns++) {
            if (least + LEAST_CYCLES_TO_COPY >= to_beat || (columns != along && !(copied & 1)))
                continue;
            const call_list tried = with_copies(t, *before, &p, copied, columns);
            if (tried.cycles < to_beat) {
                best = tried;
                to_beat = tried.cycles;
            }
        }
    }
    return best;
}

static call_list with_expansion(const target *t, call_list list, const strided_product *p, int expanded)
{
    const int other = PRODUCT_FIRST + PRODUCT_SECOND - expanded, count = p->loop_count;
    strided_loop *loops = ARENA_NEW(t->arena, strided_loop, count + 2);
    for (int l = 0; l < count; l++)
        loops[l] = p->loops[l];
    strided_loop *part_made = &loops[count], *part_read = &loops[count + 1];
    part_made->extent = part_read->extent = 2;
    part_made->strides[expanded] = part_read->strides[expanded] = 1;
    part_made->strides[PRODUCT_RESULT] = p->imaginary[PRODUCT_RESULT];
    part_read->strides[other] = p->imaginary[other];

    strided_product real = *p;
    real.loop_count = count + 2;
    real.loops = loops;
    real.imaginary[0] = real.imaginary[PRODUCT_FIRST] = real.imaginary[PRODUCT_SECOND] = 0;
    lay_out(&list, &real, loops, expanded, factor_along_result(&real) == expanded ? PRODUCT_RESULT : other);

    strided_product expansion = copy_between(t->arena, &real, p, expanded);
    expansion.imaginary[PRODUCT_RESULT] = part_made->strides[expanded];
    expansion.imaginary[PRODUCT_FIRST] = p->imaginary[expanded];
    expansion.imaginary[PRODUCT_SECOND] = part_read->strides[expanded];
    expansion = product_simplified(t->arena, &expansion);
    product_call call = product_in_plain_loops(t->arena, &expansion);
    call.expands = true;
    add_call(&list, call);
    return in_best_layout(t, &list, &real);
}

call_list built_in_calls(arena *a, const strided_product *given, const vector_unit *unit, int64_t temporary_start)
{
    const target t = {a, unit};
    const call_list none = {.temporary_end = temporary_start};
    call_list best = in_best_layout(&t, &none, given);
    if (!given->imaginary[PRODUCT_RESULT])
        return best;

    const strided_product p = product_simplified(a, given);
    for (int expanded = PRODUCT_FIRST; expanded <= PRODUCT_SECOND; expanded++) {
        const double elements = elements_of(&p, expanded);
        if (2 * elements > product_points(&p) ||
            least_cycles(&t, &p) + 4 * LEAST_CYCLES_TO_COPY_A_NUMBER * elements >= best.cycles)
            continue;
        const call_list tried = with_expansion(&t, none, &p, expanded);
        if (tried.cycles < best.cycles)
            best = tried;
    }
    return best;
}

void built_in_append(arena *a, built_in_plan *plan, const call_list *list)
{
    for (const product_call *call = list->calls; call < list->calls + list->count; call++) {
        product_call *own = ARENA_PUSH(a, plan->calls, plan->call_count);
        *own = *call;
        own->product.loops = ARENA_COPY(a, call->product.loops, call->product.loop_count);
    }
    plan->cycles += list->cycles;
    plan->has_copies |= list->count > 1;
    const int64_t bytes = saturating_mul(list->temporary_end, dtype_bytes(list->calls[0].product.type));
    plan->temporary_bytes = max64(plan->temporary_bytes, bytes);
}
