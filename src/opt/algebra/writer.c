#include "opt/algebra/writer.h"

#include <string.h>

void writer_add(writer *w, level *at, statement s)
{
    *ARENA_PUSH(w->kept, at->body.statements, at->body.count) = s;
}

const value *writer_new_value(writer *w, const array *of)
{
    const value made = {.array = of, .id = w->program->value_count};
    value *v = ARENA_COPY(w->kept, &made, 1);
    *ARENA_PUSH(w->kept, w->program->values, w->program->value_count) = v;
    return v;
}

const value *writer_new_array(writer *w, const char *stem, int rank, const loop *axes, dtype type)
{
    int64_t *shape = ARENA_NEW(w->kept, int64_t, rank);
    for (int axis = 0; axis < rank; axis++)
        shape[axis] = axes[axis].extent;
    array made = {.name = arena_format(w->kept, "%.200s", stem), .rank = rank, .shape = shape, .type = type};
    int *uses = table_find(&w->names, made.name, strlen(made.name));
    while (table_find(&w->names, made.name, strlen(made.name)))
        made.name = arena_format(w->kept, "%.200s_%d", stem, ++*uses + 1);
    *table_slot(&w->names, made.name, strlen(made.name)) = ARENA_NEW(w->graph->arena, int, 1);
    return writer_new_value(w, ARENA_COPY(w->kept, &made, 1));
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
