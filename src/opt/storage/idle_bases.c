#include "opt/storage/idle_bases.h"

#include "loopnest/timeline.h"

static nest *maker_in_block(const timeline *t, const value *v, int enter)
{
    const int time = v ? t->made_at[v->id] : -1;
    return time > enter && t->events[time].block == enter && t->events[time].statement.kind == STATEMENT_NEST
               ? t->events[time].statement.nest
               : NULL;
}

static bool writes_fixed_pattern(const timeline *t, const nest *n, int enter)
{
    bool fixed = n->stored_count > 0;
    for (int k = 0; k < n->stored_count; k++)
        fixed &= t->made_at[n->references[n->stored[k]].value->id] < enter;
    return fixed;
}

static bool of_one_statement(const nest *n, const nest *other)
{
    return other && other->at.line == n->at.line && other->at.column == n->at.column;
}

void idle_bases_drop(arena *scratch, const program *p)
{
    const timeline t = timeline_of(scratch, p);
    for (int enter = 0; enter < t.count; enter++) {
        const repetition *r = t.events[enter].kind == EVENT_ENTER ? t.events[enter].statement.repetition : NULL;
        for (int k = 0; r && k < r->carried_count; k++) {
            nest *n = r->carried[k].initial ? NULL : maker_in_block(&t, r->carried[k].next, enter);
            while (n && n->accumulates && of_one_statement(n, maker_in_block(&t, n->base, enter)))
                n = maker_in_block(&t, n->base, enter);
            if (n && !n->accumulates && n->base == r->carried[k].inside && writes_fixed_pattern(&t, n, enter))
                n->base = NULL;
        }
    }
}
