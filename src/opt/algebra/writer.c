#include "opt/algebra/writer.h"

#include <string.h>

void writer_add(writer *w, level *at, statement s)
{
    block_append(w->kept, &at->body, s);
}

value *writer_new_array(writer *w, const char *stem, int rank, const loop *axes, dtype type)
{
    int64_t *shape = ARENA_NEW(w->kept, int64_t, rank);
    for (int axis = 0; axis < rank; axis++)
        shape[axis] = axes[axis].extent;
    return builder_new_temporary(&w->builder, &(array){.rank = rank, .shape = shape, .type = type}, stem);
}

storage *writer_place(writer *w, const tensor *t, const value *in)
{
    storage *made = w->stored[t->id] = ARENA_NEW(w->graph->arena, storage, 1);
    made->value = in;
    for (int axis = 0; axis < t->rank; axis++)
        made->place[axis] = (uint8_t)axis;
    return made;
}

static bool is_taken(const char *name, const level *at, const loop *named, int count)
{
    for (int l = 0; l < count; l++)
        if (strcmp(named[l].name, name) == 0)
            return true;
    for (; at->repetition; at = at->outer)
        if (at->repetition->index && strcmp(at->repetition->index->array->name, name) == 0)
            return true;
    return false;
}

void writer_name_loops(writer *w, const level *at, const loop *loops, int count, loop *named)
{
    for (int l = 0; l < count; l++) {
        named[l] = loops[l];
        for (int number = 2; is_taken(named[l].name, at, named, l); number++)
            named[l].name = arena_format(w->kept, "%.200s%d", loops[l].name, number);
    }
}
