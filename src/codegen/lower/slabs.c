#include "codegen/lower/slabs.h"

#include "tiler/kernel/kernel_plan.h"

int64_t slabs_of(const schedule *node, const schedule_loop *l)
{
    return ceil_div(node->indices[schedule_loop_index(l)].extent, l->step);
}

static void enter(slabs *at, int index, form_value from, form_value to, form_value is_first, form_value is_last)
{
    const bool was_cut = at->begin[index];
    at->is_first[index] = was_cut ? AND(at->is_first[index], is_first) : is_first;
    at->is_last[index] = was_cut ? AND(at->is_last[index], is_last) : is_last;
    at->begin[index] = from;
    at->end[index] = to;
    at->depth++;
}

void slabs_enter(const schedule *node, const schedule_loop *l, form_value number, form_value is_first,
                 form_value is_last, slabs *at)
{
    const int index = schedule_loop_index(l);
    form_value from = form_let(number->owner, "from", MUL(number, l->step));
    form_value to = form_let(number->owner, "to", MIN_OF(ADD(from, l->step), node->indices[index].extent));
    enter(at, index, from, to, is_first, is_last);
}

/*   for (int64_t from = 0; from < 1000; from += 128, moved = 1) {
 *       const int64_t to = min(from + 128, 1000); */
void slabs_open_loop(form_function *f, const schedule *node, const schedule_loop *l, slabs *at)
{
    const int index = schedule_loop_index(l);
    form_value begin = at->begin[index] ? at->begin[index] : form_index(f, 0);
    form_value end = at->begin[index] ? at->end[index] : form_index(f, node->indices[index].extent);
    form_value from = FOR_AS(at->moved ? LOOP_SERIAL : LOOP_ROLLED, f, "from", begin, end, l->step);
    if (at->moved)
        ADVANCE_TO(form_last_loop(f), at->moved, at->depth);
    form_value to = form_let(f, "to", MIN_OF(ADD(from, l->step), end));
    enter(at, index, from, to, EQ(from, begin), EQ(to, end));
}

void slabs_box(form_function *f, const schedule *leaf, const slabs *at, form_value *numbers)
{
    const nest *n = leaf->kernel->shape->whole;
    form_value *origins = numbers, *extents = numbers + n->loop_count;
    for (int l = 0; l < n->loop_count; l++) {
        origins[l] = form_index(f, 0);
        extents[l] = form_index(f, n->loops[l].extent);
    }

    for (int index = 0; index < leaf->index_count; index++) {
        const schedule_window w = schedule_leaf_window(leaf, index);
        form_value begin = at->begin[index], end = at->end[index];
        if (!begin)
            continue;
        if (w.scale != 1 || w.before || w.after) {
            begin = MAX_OF(SUB(MUL(begin, w.scale), w.before), 0);
            end = MIN_OF(ADD(MUL(SUB(end, 1), w.scale), w.after + 1), n->loops[w.loop].extent);
        }
        origins[w.loop] = begin;
        extents[w.loop] = SUB(end, begin);
    }
}

/*   static const int64_t boxes[12] = {0, 1, 0, 8, 28, 1, 0, 0, 1, 8, 29, 1}; */
form_value slabs_listed_boxes(form_function *f, const kernel_shape *s)
{
    const int64_t loops = s->whole->loop_count;
    form_list numbers = {0};
    for (const point_box *box = s->tiling->boxes; box < s->tiling->boxes + s->tiling->box_count; box++)
        for (int l = 0; l < 2 * loops; l++)
            PUSH(&numbers, form_index(f, l < loops ? box->origin[l] : box->extent[l - loops]));
    return form_let(f, "boxes", form_aggregate(f, form_array(FORM_TYPE(INDEX), numbers.count), numbers));
}

static form_value all_along_sum(form_function *f, const schedule *leaf, const slabs *at, const form_value *truths)
{
    form_value all = form_truth(f, true);
    for (int index = 0; index < leaf->index_count; index++)
        if (at->begin[index] &&
            (leaf->kernel->shape->whole_sum_loops & LOOP_BIT(schedule_leaf_window(leaf, index).loop)))
            all = AND(all, truths[index]);
    return all;
}

form_value slabs_start_sum(form_function *f, const schedule *leaf, const slabs *at)
{
    return all_along_sum(f, leaf, at, at->is_first);
}

form_value slabs_end_sum(form_function *f, const schedule *leaf, const slabs *at)
{
    return all_along_sum(f, leaf, at, at->is_last);
}
