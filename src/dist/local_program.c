#include "dist/localizer.h"

#include "loopnest/call.h"

static const value *define_anew(localizer *z, const value *whole)
{
    if (!whole)
        return NULL;
    if (local_is_field(z, whole))
        return local_new_field(z, whole);
    const spread home = local_home_of(z, whole);
    local_define(z, whole, local_new(z, &home));
    return z->values[whole->id].home.value;
}

static const value *local_of(const localizer *z, const value *whole)
{
    return whole ? z->values[whole->id].home.value : NULL;
}

static const value *in_layout_of(localizer *z, const value *whole, const value *other)
{
    if (whole && local_is_field(z, whole))
        return local_field(z, whole).value;
    const spread where = local_home_of(z, other);
    return whole ? local_fetch(z, whole, &where, true, false).value : NULL;
}

/* Every rank has all that the test reads, and runs it alike. What is from before the block is gathered there. */
static nest *local_test(localizer *z, const nest *test)
{
    static const division everywhere;
    held *boxes = ARENA_NEW(z->arena, held, test->reference_count);
    define_anew(z, test->references[0].value);
    z->builder.depth--;
    for (int r = 0; r < test->reference_count; r++) {
        const value *whole = test->references[r].value;
        boxes[r] = local_fetch(z, whole, &(spread){.array = whole->array, .layout = &everywhere}, true, false);
    }
    z->builder.depth++;
    return local_nest(z->arena, test, NULL, boxes);
}

static void add_events(localizer *z, int end);

static void enter_block(localizer *z, const repetition *whole, repetition *r)
{
    r->carried = ARENA_COPY(z->arena, whole->carried, whole->carried_count);
    for (carried_value *c = r->carried; c != r->carried + r->carried_count; c++)
        c->initial = in_layout_of(z, c->initial, c->inside);
    r->reverses = local_of(z, whole->reverses);
    if (whole->fixpoint) {
        convergence *goal = ARENA_COPY(z->arena, whole->fixpoint, 1);
        goal->given = local_of(z, goal->given);
        r->fixpoint = goal;
    }
    builder_enter(&z->builder, r);
    r->index = define_anew(z, whole->index);
    for (carried_value *c = r->carried; c != r->carried + r->carried_count; c++)
        c->inside = define_anew(z, c->inside);
    r->restored_count = 0; /* a replay gives those that are read */
    r->until = whole->until ? local_test(z, whole->until) : NULL;
}

static void add_block(localizer *z)
{
    const event *enter = &z->mapping->timeline.events[z->time];
    const repetition *whole = enter->statement.repetition;
    repetition *r = ARENA_COPY(z->arena, whole, 1);
    z->halos = local_plan_halos(z);
    enter_block(z, whole, r);
    r->halos = z->halos ? local_exchange_halos(z, z->time) : NULL;
    z->time += 2;
    add_events(z, enter->leave);
    for (int c = 0; c < r->carried_count; c++)
        r->carried[c].next = in_layout_of(z, whole->carried[c].next, whole->carried[c].inside);
    builder_leave(&z->builder);
    for (carried_value *c = r->carried; c != r->carried + r->carried_count; c++)
        c->final = define_anew(z, c->final);
    r->record = define_anew(z, whole->record);
    builder_add(&z->builder, statement_of_repetition(r));

    for (const carried_value *c = whole->carried; c != whole->carried + whole->carried_count; c++)
        if (local_is_field(z, c->final)) {
            const spread home = local_home_of(z, c->final);
            local_define(z, c->final, local_fetch(z, c->final, &home, true, false));
        }
    z->halos = NULL;
}

static void add_events(localizer *z, int end)
{
    for (; z->time < end; z->time++) {
        const statement *s = &z->mapping->timeline.events[z->time].statement;
        if (s->kind == STATEMENT_NEST && local_is_field(z, s->nest->references[0].value))
            local_add_field_nest(z, s->nest);
        else if (s->kind == STATEMENT_NEST)
            local_add_nest(z);
        else if (s->kind == STATEMENT_CALL && call_moves_window(s->call))
            local_add_window(z, s->call);
        else if (s->kind == STATEMENT_CALL && s->call->repacking)
            local_add_repacking(z, s->call);
        else if (z->mapping->events[z->time].spreads_matrix)
            local_add_spread_call(z, s->call);
        else if (s->kind == STATEMENT_CALL)
            local_add_matrix_call(z);
        else if (s->kind == STATEMENT_REPETITION)
            add_block(z);
    }
}

local_program *local_program_make(arena *a, const mapping *m, const post *p)
{
    const program *whole = m->program;
    localizer z = {.arena = a, .mapping = m, .post = p, .rank = p->comm->rank, .made = ARENA_NEW(a, local_program, 1)};
    z.builder = builder_start(a, &(program){0});
    program *local = z.builder.program;
    z.values = ARENA_NEW(a, local_state, whole->value_count);
    for (int i = 0; i < whole->input_count; i++)
        ARENA_PUSH(a, local->inputs, local->input_count)->value = define_anew(&z, whole->inputs[i].value);
    add_events(&z, m->timeline.count);
    for (int o = 0; o < whole->output_count; o++)
        *ARENA_PUSH(a, local->outputs, local->output_count) = local_of(&z, whole->outputs[o]);
    z.made->program = *local;
    return z.made;
}
