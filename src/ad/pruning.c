#include "ad/pruning.h"

#include "base/integer.h"
#include "loopnest/timeline.h"

#include <string.h>

enum { MAX_NAMES = 64 };

typedef struct {
    const char *name;
    const value *result;
} copied_statement;

typedef struct pruning_draft {
    pruning found;
    const repetition *made;
    int copy_count;
    copied_statement *copies;
} pruning_draft;

static void add_name(arena *a, struct removal *to, const char *name)
{
    to->count++;
    for (int k = 0; k < to->name_count; k++)
        if (strcmp(to->names[k], name) == 0)
            return;
    if (to->name_count < MAX_NAMES)
        *ARENA_PUSH(a, to->names, to->name_count) = name;
}

static void note_statements(arena *a, pruning_draft *d, const block *b, const activity *known, const copier *copies)
{
    for (const statement *s = b->statements; s < b->statements + b->count; s++) {
        if (s->kind == STATEMENT_REPETITION)
            note_statements(a, d, &s->repetition->body, known, copies);
        if (s->kind == STATEMENT_REPETITION || (s->kind == STATEMENT_CALL && call_moves_window(s->call)))
            continue;
        const char *name = s->kind == STATEMENT_NEST ? s->nest->name : s->call->name;
        const value *result = s->kind == STATEMENT_NEST ? s->nest->references[0].value : s->call->results[0].value;
        d->found.statements++;
        if (!activity_is_varied(known, result))
            add_name(a, &d->found.not_varied, name);
        else if (!activity_is_useful(known, result))
            add_name(a, &d->found.not_useful, name);
        if (copies)
            *ARENA_PUSH(a, d->copies, d->copy_count) = (copied_statement){name, copier_image(copies, result)};
    }
}

void pruning_note(expansion *x, const activity *known, const repetition *made, const copier *copies)
{
    pruning_draft d = {{.derivative_at = x->at, .block_at = made->at, .forward = !made->reverses}, .made = made};
    note_statements(x->arena, &d, &known->block->body, known, copies);
    *ARENA_PUSH(x->arena, x->prunings, x->pruning_count) = d;
}

/* What is left of the block, or NULL. */
static const repetition *live_block(const timeline *t, const repetition *r)
{
    int at = r->record ? t->made_at[r->record->id] : -1;
    for (int k = 0; at < 0 && k < r->carried_count; k++)
        at = t->made_at[r->carried[k].final->id];
    return at < 0 ? NULL : t->events[at].statement.repetition;
}

static void note_snapshot(const expansion *x, const timeline *t, const repetition *reverse, pruning *found)
{
    const repetition *whole = x->facts[reverse->reverses->id]->recorded;
    const repetition *state = repetition_replayed_part(x->arena, live_block(t, whole), reverse);
    for (int k = 0, kept = 0; k < whole->carried_count; k++) {
        const value *v = whole->carried[k].inside;
        const bool is_kept = kept < state->carried_count && state->carried[kept].inside == v;
        struct removal *to = is_kept ? &found->recorded : &found->not_recorded;
        kept += is_kept;
        if (!is_kept && x->facts[v->id]->is_tape)
            continue;
        add_name(x->arena, to, v->array->name);
        to->bytes = saturating_add(to->bytes, saturating_mul(array_elements(v->array), dtype_bytes(v->array->type)));
    }
}

void pruning_finish(expansion *x)
{
    program *p = x->program;
    p->prunings = NULL;
    p->pruning_count = 0;
    if (!x->pruning_count)
        return;
    const timeline t = timeline_of(x->arena, p);
    for (pruning_draft *d = x->prunings; d < x->prunings + x->pruning_count; d++) {
        const repetition *live = live_block(&t, d->made);
        if (!live)
            continue;
        for (int k = 0; k < d->copy_count; k++) {
            const int made = t.made_at[d->copies[k].result->id];
            if (made < 0 || t.events[made].kind != EVENT_STATEMENT)
                add_name(x->arena, &d->found.not_live, d->copies[k].name);
        }
        if (live->reverses)
            note_snapshot(x, &t, live, &d->found);
        *ARENA_PUSH(x->arena, p->prunings, p->pruning_count) = d->found;
    }
}
