#include "loopnest/builder.h"

#include "loopnest/support.h"

#include <assert.h>
#include <string.h>

enum { MAX_STEM = 200 }; /* stems are made from earlier names, which would otherwise grow without end */

builder builder_start(arena *a, const program *model)
{
    program *p = ARENA_COPY(a, model, 1);
    p->body = (block){0};
    p->values = NULL;
    p->value_count = 0;
    for (int id = 0; id < model->value_count; id++) /* in a list that can grow */
        *ARENA_PUSH(a, p->values, p->value_count) = model->values[id];
    return (builder){.arena = a, .program = p, .open = {&p->body}, .names.arena = a};
}

static void take_name(builder *b, const char *name)
{
    void **last_number = table_slot(&b->names, name, strlen(name));
    if (!*last_number)
        *last_number = ARENA_NEW(b->names.arena, int, 1);
}

static const char *unused_name(builder *b, const char *stem)
{
    for (; b->named_count < b->program->value_count; b->named_count++)
        take_name(b, b->program->values[b->named_count]->array->name);

    const char *name = arena_format(b->arena, "%.*s", MAX_STEM, stem);
    int *last_number = table_find(&b->names, name, strlen(name));
    while (table_find(&b->names, name, strlen(name)))
        name = arena_format(b->arena, "%.*s_%d", MAX_STEM, stem, ++*last_number + 1);
    take_name(b, name);
    return name;
}

array *builder_new_array(builder *b, const array *model, const char *stem)
{
    array *made = ARENA_COPY(b->arena, model, 1);
    made->name = unused_name(b, stem);
    made->pad = 0;
    made->symmetry = NULL;
    array_forget_storage(made);
    return made;
}

value *builder_new_value(builder *b, const array *of)
{
    value *v = ARENA_NEW(b->arena, value, 1);
    *v = (value){.array = of, .id = b->program->value_count};
    *ARENA_PUSH(b->arena, b->program->values, b->program->value_count) = v;
    return v;
}

value *builder_new_temporary(builder *b, const array *model, const char *stem)
{
    return builder_new_value(b, builder_new_array(b, model, stem));
}

value *builder_new_version(builder *b, const value *model)
{
    value *v = builder_new_value(b, model->array);
    v->symmetric = model->symmetric;
    return v;
}

void builder_add(builder *b, statement s)
{
    block_append(b->arena, b->open[b->depth], s);
}

void builder_enter(builder *b, repetition *r)
{
    assert(b->depth < BUILDER_MAX_DEPTH);
    r->body = (block){0};
    b->open[++b->depth] = &r->body;
}

void builder_leave(builder *b)
{
    b->depth--;
}

void block_append(arena *a, block *to, statement s)
{
    *ARENA_PUSH(a, to->statements, to->count) = s;
}

statement statement_of_nest(nest *n)
{
    return (statement){.kind = STATEMENT_NEST, .nest = n};
}

statement statement_of_call(call *c)
{
    return (statement){.kind = STATEMENT_CALL, .call = c};
}

statement statement_of_repetition(repetition *r)
{
    return (statement){.kind = STATEMENT_REPETITION, .repetition = r};
}

void builder_add_rewritten(builder *b, block from, nest_rewriter *rewrite, void *context)
{
    for (int place = 0; place < from.count; place++) {
        statement s = from.statements[place];
        if (s.kind == STATEMENT_NEST) {
            s.nest = rewrite(b, s.nest, context);
        } else if (s.kind == STATEMENT_REPETITION) {
            const block body = s.repetition->body;
            s.repetition = ARENA_COPY(b->arena, s.repetition, 1);
            builder_enter(b, s.repetition);
            builder_add_rewritten(b, body, rewrite, context);
            builder_leave(b);
        }
        if (s.kind != STATEMENT_NEST || s.nest)
            builder_add(b, s);
    }
}
