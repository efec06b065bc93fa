#include "exec/plan/replay.h"

#include "loopnest/copier.h"
#include "loopnest/draft.h"
#include "loopnest/flow.h"

typedef struct {
    arena *arena;
    builder builder;
    int *models;
    table recorded; /* for each record, its block */
    int store_count;
} rewriter;

static const value *new_value_like(void *context, const value *model)
{
    rewriter *w = context;
    const value *v = builder_new_version(&w->builder, model);
    const int original = w->models[model->id];
    int count = v->id;
    *ARENA_PUSH(w->arena, w->models, count) = original;
    return v;
}

static copier start_copier(rewriter *w)
{
    return (copier){w->arena, {.arena = w->arena}, .new_value = new_value_like, .context = w};
}

static repetition *copy_block(copier *c, repetition *r)
{
    return copier_statement(c, &(statement){.kind = STATEMENT_REPETITION, .repetition = r}).repetition;
}

static block pair_blocks(rewriter *w, const block *b);

static void append_paired(rewriter *w, block *to, repetition *r, table *unpaired)
{
    if (r->record)
        *table_slot(&w->recorded, &r->record, sizeof r->record) = *table_slot(unpaired, &r->record, sizeof r->record) =
            r;
    repetition *paired = ARENA_COPY(w->arena, r, 1);
    paired->body = pair_blocks(w, &r->body);
    block_append(w->arena, to, statement_of_repetition(paired));
}

/* A forward block that is taken, or that is outside an enclosing block, is run again. */
static block pair_blocks(rewriter *w, const block *b)
{
    block paired = {0};
    table unpaired = {.arena = w->arena};
    for (const statement *s = b->statements; s < b->statements + b->count; s++) {
        if (s->kind != STATEMENT_REPETITION) {
            block_append(w->arena, &paired, *s);
            continue;
        }
        repetition *r = s->repetition;
        if (r->reverses && !table_find(&unpaired, &r->reverses, sizeof r->reverses)) {
            copier c = start_copier(w);
            append_paired(w, &paired, copy_block(&c, table_find(&w->recorded, &r->reverses, sizeof r->reverses)),
                          &unpaired);
            r = ARENA_COPY(w->arena, r, 1);
            r->reverses = copier_image(&c, r->reverses);
            r->restored = ARENA_COPY(w->arena, r->restored, r->restored_count);
            for (int k = 0; k < r->restored_count; k++)
                r->restored[k].was = copier_image(&c, r->restored[k].was);
        }
        if (r->reverses)
            *table_slot(&unpaired, &r->reverses, sizeof r->reverses) = NULL;
        append_paired(w, &paired, r, &unpaired);
    }
    return paired;
}

static void put_state_first(arena *a, repetition *forward, const repetition *state)
{
    carried_value *ordered = ARENA_NEW(a, carried_value, forward->carried_count);
    for (int k = 0, kept = 0, others = state->carried_count; k < forward->carried_count; k++) {
        const bool is_state = kept < state->carried_count && state->carried[kept].inside == forward->carried[k].inside;
        ordered[is_state ? kept++ : others++] = forward->carried[k];
    }
    forward->carried = ordered;
}

/* An update of every element of a state reads it instead, and so goes from one slot to the next without a copy. */
static void update_out_of_place(arena *a, repetition *r, int state_count)
{
    for (statement *s = r->body.statements; s < r->body.statements + r->body.count; s++) {
        const nest *n = s->kind == STATEMENT_NEST ? s->nest : NULL;
        bool updates_state = false;
        for (int k = 0; n && k < state_count; k++)
            updates_state |= n->base == r->carried[k].inside;
        if (!updates_state || !n->accumulates || n->constraint_count || n->reference_count == NEST_MAX_REFERENCES ||
            !reference_covers_array(&n->references[0], n) || reference_loops(&n->references[0]) != all_loops(n))
            continue;
        nest *map = s->nest = draft_of_nest(a, n);
        const expr *old = draft_read(a, map, n->base, n->references[0].subscripts);
        map->body = expr_binary(a, reduction_operation(n->reduce), old, n->body);
        map->base = NULL;
        map->accumulates = false;
        map->reduce = REDUCE_SUM;
    }
}

static void add_replay(rewriter *w, repetition *forward, repetition *reverse, bool is_counted)
{
    arena *a = w->arena;
    repetition *state = repetition_replayed_part(a, forward, reverse);
    const replay part = {w->store_count++, state->carried_count, is_counted};
    put_state_first(a, forward, state);
    update_out_of_place(a, forward, part.state_count);
    forward->replay = ARENA_COPY(a, &part, 1);
    reverse->replay = ARENA_COPY(a, &(replay){.store = part.store}, 1);
    if (!part.state_count)
        return;
    copier c = start_copier(w);
    repetition *again = copy_block(&c, state);
    update_out_of_place(a, again, part.state_count);
    again->replay = ARENA_COPY(a, &part, 1);
    again->record = NULL;
    for (int k = 0; k < again->carried_count; k++) {
        again->carried[k].initial = NULL;
        for (int each = 0; each < reverse->restored_count; each++)
            if (reverse->restored[each].was == state->carried[k].inside)
                again->carried[k].final = reverse->restored[each].value;
    }
    block body = {0};
    block_append(a, &body, statement_of_repetition(again));
    for (int k = 0; k < reverse->body.count; k++)
        block_append(a, &body, reverse->body.statements[k]);
    reverse->body = body;
    reverse->restored_count = 0;
}

/* Only the passes of the outermost blocks that derivatives pass through are counted. */
static void add_replays(rewriter *w, const block *b, bool are_counted)
{
    for (const statement *s = b->statements; s < b->statements + b->count; s++) {
        if (s->kind != STATEMENT_REPETITION)
            continue;
        repetition *r = s->repetition;
        if (r->record) {
            *table_slot(&w->recorded, &r->record, sizeof r->record) = r;
            r->replay = ARENA_COPY(w->arena, (&(replay){.store = -1, .is_counted = are_counted}), 1);
        }
        if (r->reverses)
            add_replay(w, table_find(&w->recorded, &r->reverses, sizeof r->reverses), r, are_counted);
    }
    for (const statement *s = b->statements; s < b->statements + b->count; s++)
        if (s->kind == STATEMENT_REPETITION)
            add_replays(w, &s->repetition->body, are_counted && !s->repetition->replay);
}

static bool has_record(const block *b)
{
    for (const statement *s = b->statements; s < b->statements + b->count; s++)
        if (s->kind == STATEMENT_REPETITION &&
            ((s->repetition->record && !s->repetition->replay) || has_record(&s->repetition->body)))
            return true;
    return false;
}

static int count_stores(const block *b)
{
    int count = 0;
    for (const statement *s = b->statements; s < b->statements + b->count; s++)
        if (s->kind == STATEMENT_REPETITION)
            count += (s->repetition->reverses != NULL) + count_stores(&s->repetition->body);
    return count;
}

replayed_program replay_blocks(arena *a, const program *p)
{
    if (!has_record(&p->body))
        return (replayed_program){.program = p, .store_count = count_stores(&p->body)};
    rewriter w = {a, builder_start(a, p), .recorded.arena = a};
    for (int id = 0, count = 0; id < p->value_count; id++)
        *ARENA_PUSH(a, w.models, count) = id;
    w.builder.program->body = pair_blocks(&w, &p->body);
    w.builder.program->body = program_live_body(a, w.builder.program);
    add_replays(&w, &w.builder.program->body, true);
    return (replayed_program){w.builder.program, w.store_count, w.models};
}
