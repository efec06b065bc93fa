/* What `reverse` adds to a block: the labelled block whose passes it follows, and the arrays that it restores. */
#include "lang/lower/lower.h"

void lower_note_label(scope *s, const clause *c, repetition *r)
{
    if (c->label)
        *ARENA_PUSH(s->arena, s->labelled, s->labelled_count) = (labelled_block){c->label, r};
}

static repetition *labelled(const scope *s, const symbol *label)
{
    for (int k = s->labelled_count - 1; k >= 0; k--)
        if (s->labelled[k].label == label)
            return s->labelled[k].block;
    return NULL;
}

bool lower_reverse_head(scope *s, const clause *c, repetition *r)
{
    const symbol *label = c->names[0]->name;
    repetition *forward = labelled(s, label);
    if (!forward)
        return SCOPE_FAIL(s, c->names[0]->at,
                          "no finished block that can be seen here has the label '%s', as in %s: repeat 10 { ... }",
                          label->text, label->text);
    if (!forward->record) {
        const array holder = {
            .name = label->text, .shape = ARENA_NEW(s->arena, int64_t, 0), .type = s->given->default_type};
        forward->record = scope_new_value(s, ARENA_COPY(s->arena, &holder, 1));
        s->makers[forward->record->id] = (statement){.kind = STATEMENT_REPETITION, .repetition = forward};
    }
    r->reverses = forward->record;
    r->passes = forward->passes;
    return true;
}

bool lower_restored(scope *s, const clause *c, repetition *r)
{
    const repetition *forward = s->makers[r->reverses->id].repetition;
    for (int k = 0; k < c->result_count; k++) {
        const node *name = c->results[k];
        const array *of = scope_array(s, name->name)->array;
        const carried_value *carried = forward->carried, *end = carried + forward->carried_count;
        while (carried < end && carried->inside->array != of)
            carried++;
        if (carried == end)
            return SCOPE_FAIL(s, name->at, "the block '%s' does not write '%s', so there is nothing to restore",
                              c->names[0]->name->text, name->name->text);
        for (int earlier = 0; earlier < k; earlier++)
            if (c->results[earlier]->name == name->name)
                return SCOPE_FAIL(s, name->at, "'%s' is restored twice", name->name->text);
        const restored_value restored = {carried->inside, scope_new_value(s, of)};
        *ARENA_PUSH(s->arena, r->restored, r->restored_count) = restored;
        scope_write(s, name->name, restored.value);
        scope_array(s, name->name)->unread = false;
    }
    return true;
}
