#include "exec/built_in/contraction.h"

#include "opt/order/network.h"

#include <math.h>

enum { ALIGNED_NUMBERS = 16, MAX_UNORDERED_POINTS = 512 };
static const double MAX_POINTS = 0x1p58; /* of a step, so that no offset in bytes overflows */

typedef struct {
    int64_t begin, end;
} span;

typedef struct {
    arena *arena;
    const strided_contraction *contraction;
    built_in_plan *plan;
    int *loop_of;  /* by index: one more than its loop in the current step, or 0 */
    bool *is_kept; /* by index: whether the current step's result has it */
    int live_count;
    span *live; /* the intermediates that are yet to be read, in ascending order */
} planner;

/* The loops of one step. */
typedef struct {
    strided_product product;
    int count, indices[PRODUCT_MAX_LOOPS];
    strided_loop loops[PRODUCT_MAX_LOOPS];
} step_loops;

static double elements_of(const planner *p, const strided_tensor *t)
{
    double elements = 1;
    for (int axis = 0; axis < t->rank; axis++)
        elements *= (double)p->contraction->extents[t->axes[axis].index];
    return elements;
}

static bool add_tensor(const planner *p, step_loops *s, int array, const strided_tensor *t)
{
    s->product.places[array] = t->place;
    for (const tensor_axis *axis = t->axes; axis < t->axes + t->rank; axis++) {
        if (!p->loop_of[axis->index]) {
            if (s->count == PRODUCT_MAX_LOOPS - 2)
                return false;
            s->indices[s->count] = axis->index;
            s->loops[s->count] = (strided_loop){.extent = p->contraction->extents[axis->index]};
            p->loop_of[axis->index] = ++s->count;
        }
        s->loops[p->loop_of[axis->index] - 1].strides[array] = axis->stride;
    }
    return true;
}

/* The index of the parts is a loop like any other, unless both factors have it. */
static call_list calls_of(const planner *p, const step_loops *s)
{
    strided_loop *loops = ARENA_COPY(p->arena, s->loops, s->count);
    strided_product product = s->product;
    product.loop_count = s->count;
    product.loops = loops;

    const int parts = p->loop_of[p->contraction->index_count] - 1;
    if (parts >= 0 && loops[parts].strides[PRODUCT_FIRST] && loops[parts].strides[PRODUCT_SECOND]) {
        for (int array = 0; array < BUILT_IN_ARRAYS; array++)
            product.imaginary[array] = loops[parts].strides[array];
        loops[parts] = loops[--product.loop_count];
    }
    return built_in_calls(p->arena, &product, &p->plan->unit, p->live_count ? p->live[p->live_count - 1].end : 0);
}

/* The first gap that is wide enough. */
static array_place take_room(planner *p, int64_t numbers)
{
    int at = 0;
    int64_t begin = 0;
    for (; at < p->live_count && p->live[at].begin - begin < numbers; at++)
        begin = p->live[at].end;
    for (int k = p->live_count++; k > at; k--)
        p->live[k] = p->live[k - 1];
    p->live[at] = (span){begin, begin + round_up(numbers, ALIGNED_NUMBERS)};
    return (array_place){PLACE_TEMPORARY, begin};
}

static void free_room(planner *p, array_place place)
{
    int kept = 0;
    for (int k = 0; k < p->live_count; k++)
        if (place.array != PLACE_TEMPORARY || p->live[k].begin != place.offset)
            p->live[kept++] = p->live[k];
    p->live_count = kept;
}

/* The axes of the first factor, which is the larger, keep their order, so that they merge into few loops. Those of the
 * second go all inside them or all outside, with the parts of a complex product. Gives the number of elements. */
static int64_t lay_out_result(const planner *p, step_loops *s, bool second_inside)
{
    uint8_t groups[2][PRODUCT_MAX_LOOPS];
    int counts[2] = {0, 0}, parts = -1;
    for (int l = 0; l < s->count; l++) {
        const int of_second = !s->loops[l].strides[PRODUCT_FIRST];
        if (s->indices[l] == p->contraction->index_count && s->loops[l].strides[PRODUCT_SECOND])
            parts = l;
        else if (p->is_kept[s->indices[l]])
            groups[of_second][counts[of_second]++] = (uint8_t)l;
    }
    product_sort_loops(s->loops, PRODUCT_FIRST, counts[0], groups[0]);
    product_sort_loops(s->loops, PRODUCT_SECOND, counts[1], groups[1]);
    if (parts >= 0)
        groups[1][counts[1]++] = (uint8_t)parts;

    int64_t stride = 1;
    for (int turn = 0; turn < 2; turn++)
        for (int group = turn != second_inside, k = counts[group] - 1; k >= 0; k--) {
            s->loops[groups[group][k]].strides[PRODUCT_RESULT] = stride;
            stride *= s->loops[groups[group][k]].extent;
        }
    return stride;
}

static call_list calls_of_intermediate(planner *p, step_loops *s, strided_tensor *made)
{
    made->place = s->product.places[PRODUCT_RESULT] = take_room(p, lay_out_result(p, s, true));
    const call_list inside = calls_of(p, s);
    lay_out_result(p, s, false);
    const call_list outside = calls_of(p, s);
    lay_out_result(p, s, inside.cycles < outside.cycles);

    made->axes = ARENA_NEW(p->arena, tensor_axis, s->count);
    for (int l = 0; l < s->count; l++)
        if (s->loops[l].strides[PRODUCT_RESULT])
            made->axes[made->rank++] = (tensor_axis){s->indices[l], s->loops[l].strides[PRODUCT_RESULT]};
    return inside.cycles < outside.cycles ? inside : outside;
}

/* `kept` is NULL for the last step, whose result is given. */
static bool add_step(planner *p, arena *a, const strided_tensor *const factors[2], const index_list *kept, double scale,
                     strided_tensor *made)
{
    step_loops s;
    s.count = 0;
    s.product = (strided_product){p->contraction->type, .scale = scale};
    const int larger = elements_of(p, factors[1]) > elements_of(p, factors[0]);
    if (!add_tensor(p, &s, PRODUCT_FIRST, factors[larger]) || !add_tensor(p, &s, PRODUCT_SECOND, factors[!larger]) ||
        (!kept && !add_tensor(p, &s, PRODUCT_RESULT, made)))
        return false;
    if (product_points(&(strided_product){.loop_count = s.count, .loops = s.loops}) > MAX_POINTS)
        return false;

    for (int k = 0; kept && k < kept->count; k++)
        p->is_kept[kept->items[k]] = true;
    const call_list list = kept ? calls_of_intermediate(p, &s, made) : calls_of(p, &s);
    built_in_append(a, p->plan, &list);

    for (int l = 0; l < s.count; l++) {
        p->is_kept[s.indices[l]] = false;
        p->loop_of[s.indices[l]] = 0;
    }
    free_room(p, factors[0]->place);
    free_room(p, factors[1]->place);
    return (double)list.temporary_end < MAX_POINTS;
}

static network_path find_path(const planner *p, const bool *in_result)
{
    const strided_contraction *c = p->contraction;
    index_list *operands = ARENA_NEW(p->arena, index_list, c->operand_count);
    for (int k = 0; k < c->operand_count; k++)
        for (int axis = 0; axis < c->tensors[k].rank; axis++)
            if (c->tensors[k].axes[axis].index < c->index_count)
                index_list_insert(p->arena, &operands[k], c->tensors[k].axes[axis].index);
    return network_order(p->arena, &(network){c->operand_count, c->index_count, operands, in_result, c->extents},
                         INFINITY);
}

bool contraction_plan(arena *a, arena *scratch, const strided_contraction *c, built_in_plan *plan)
{
    planner p = {scratch,
                 c,
                 plan,
                 ARENA_NEW(scratch, int, c->index_count + 1),
                 ARENA_NEW(scratch, bool, c->index_count + 1),
                 .live = ARENA_NEW(scratch, span, c->operand_count + 1)};
    bool *in_result = ARENA_NEW(scratch, bool, c->index_count + 1);
    int *holders = ARENA_NEW(scratch, int, c->index_count + 1);
    strided_tensor result = c->tensors[c->operand_count];
    for (int axis = 0; axis < result.rank; axis++)
        in_result[result.axes[axis].index] = true;
    for (int k = 0; k < c->operand_count; k++)
        for (int axis = 0; axis < c->tensors[k].rank; axis++)
            holders[c->tensors[k].axes[axis].index]++;

    /* A sum along an index that changes no operand repeats each term. */
    double repeats = 1, points = 1;
    bool sums_alone = false;
    for (int index = 0; index < c->index_count; index++) {
        repeats *= holders[index] || in_result[index] ? 1 : (double)c->extents[index];
        points *= holders[index] ? (double)c->extents[index] : 1;
        sums_alone |= holders[index] == 1 && !in_result[index];
    }

    const strided_tensor one = {.place = {PLACE_ONE, 0}};
    if (c->operand_count == 1 || (c->operand_count == 2 && (!sums_alone || points <= MAX_UNORDERED_POINTS)))
        return add_step(&p, a,
                        (const strided_tensor *const[]){c->tensors, c->operand_count == 2 ? c->tensors + 1 : &one},
                        NULL, repeats, &result);

    const network_path path = find_path(&p, in_result);
    strided_tensor *made = ARENA_NEW(scratch, strided_tensor, path.step_count);
    made[path.step_count - 1] = result;
    for (int number = 0; number < path.step_count; number++) {
        const network_step *step = &path.steps[number];
        const strided_tensor *factors[2] = {&one, &one};
        for (int k = 0; k < step->count; k++)
            factors[k] = step->tensors[k] < c->operand_count ? &c->tensors[step->tensors[k]]
                                                             : &made[step->tensors[k] - c->operand_count];

        const bool is_last = number == path.step_count - 1;
        p.is_kept[c->index_count] = true;
        if (!add_step(&p, a, factors, is_last ? NULL : &step->open, is_last ? repeats : 1, &made[number]))
            return false;
    }
    return true;
}
