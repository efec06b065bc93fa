/* Writes a tree and its setting out as a schedule, with one node for each band. */
#include "opt/fusion/ideal/tree_model.h"

#include <math.h>

typedef struct {
    arena *arena;
    const tree_model *model;
    const tree_setting *setting;
} writer;

static schedule node_inside(const writer *w, const member *m, int depth)
{
    loop *indices = ARENA_NEW(w->arena, loop, depth);
    for (int index = 0; index < depth; index++)
        indices[index] = w->model->draft->bands[m->bands[index]].index;
    return (schedule){.index_count = depth, .indices = indices};
}

static schedule leaf_of(const writer *w, int place)
{
    const member *m = &w->model->draft->members[place];
    schedule leaf = node_inside(w, m, m->depth);
    leaf.statement = w->model->nests[place];
    leaf.windows = ARENA_COPY(w->arena, m->windows, m->depth);

    int order[NEST_MAX_LOOPS] = {0};
    tree_leaf_bytes(w->model, w->setting, place, order);
    for (int k = 0; k < leaf.statement->loop_count; k++) {
        double extent = (double)leaf.statement->loops[order[k]].extent;
        for (int depth = 0; depth < m->depth; depth++)
            extent = m->windows[depth].loop == order[k] ? w->setting->steps[m->bands[depth]] : extent;
        if (extent > 1)
            *ARENA_PUSH(w->arena, leaf.loops, leaf.loop_count) =
                (schedule_loop){.along = affine_of_loop(order[k]), .step = 1};
    }
    return leaf;
}

static void add_buffers(const writer *w, member_range range, int depth, schedule *node)
{
    for (int k = 0; k < w->model->operand_count; k++) {
        const operand *o = &w->model->operands[k];
        if (o->choices[w->setting->choices[k]].depth == depth && o->reaches[0].place >= range.first &&
            o->reaches[0].place < range.end)
            *ARENA_PUSH(w->arena, node->buffers, node->buffer_count) =
                (schedule_buffer){.number = k,
                                  .array = o->value->array,
                                  .bytes = (int64_t)fmin(tree_buffer_bytes(w->model, w->setting, k), 0x1p62)};
    }
}

/* For the members that share so many bands. A band whose step takes all of its index has no loop. */
static schedule node_of(const writer *w, member_range range, int depth)
{
    const draft_group *d = w->model->draft;
    const member *first = &d->members[range.first];
    schedule node = node_inside(w, first, depth);
    const int64_t step = depth ? (int64_t)w->setting->steps[first->bands[depth - 1]] : 0;
    if (depth && step < node.indices[depth - 1].extent)
        *ARENA_PUSH(w->arena, node.loops, node.loop_count) =
            (schedule_loop){.along = affine_of_loop(depth - 1), .step = step};
    node.leaf_depth = node.loop_count;
    add_buffers(w, range, depth, &node);

    for (member_range child = {0, range.first}; child.end < range.end;) {
        child = draft_range_around(d, child.end, depth + 1);
        const schedule made =
            d->members[child.first].depth == depth ? leaf_of(w, child.first) : node_of(w, child, depth + 1);
        *ARENA_PUSH(w->arena, node.children, node.child_count) = made;
    }
    return node;
}

void tree_write_part(arena *a, const tree_model *m, const tree_setting *s, ideal_part *part)
{
    const writer w = {a, m, s};
    part->root = node_of(&w, (member_range){0, m->draft->count}, 0);
    part->count = m->draft->count;
    part->times = ARENA_NEW(a, int, part->count);
    for (int place = 0; place < part->count; place++)
        part->times[place] = m->draft->members[place].of->time;

    for (const operand *o = m->operands; o < m->operands + m->operand_count; o++)
        if (o->is_running)
            *ARENA_PUSH(a, part->running, part->running_count) = o->value;
}
