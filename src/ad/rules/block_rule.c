#include "ad/rules/block_rule.h"

#include "ad/pass.h"
#include "ad/pruning.h"
#include "ad/reuse.h"
#include "ad/rules/fixpoint_rule.h"
#include "ad/unfold.h"

static bool is_given(const expansion *x, const value *v)
{
    return x->facts[v->id]->detached;
}

static sensitivity stored(const value *v)
{
    return (sensitivity){.stored = v};
}

/* The tangent of a `reverse` block reverses the tangent of its block, and restores values and tangents from that. */
static void restore_tangents(const sweep *s, const repetition *r, repetition *copy, shares *seeds)
{
    expansion *x = s->expansion;
    const repetition *reversed = x->facts[r->reverses->id]->recorded;
    const block_derivative *of_reversed = sweep_derivative_of(s, reversed);
    if (!of_reversed)
        return;
    copy->reverses = of_reversed->twin->record;
    for (int k = 0; k < r->restored_count; k++) {
        int c = 0;
        while (reversed->carried[c].inside != r->restored[k].was)
            c++;
        copy->restored[k].was = of_reversed->twin->carried[c].inside;
        const value *was = of_reversed->inside_tangents[c];
        if (!was || is_given(x, r->restored[k].value))
            continue;
        const restored_value tangent = {was, expansion_new_value(x, was->array)};
        x->facts[tangent.value->id]->is_varied = true;
        shares_add(x->arena, seeds, copy->restored[k].value, stored(tangent.value));
        *ARENA_PUSH(x->arena, copy->restored, copy->restored_count) = tangent;
    }
}

static bool block_tangent(const sweep *s, const repetition *r, block_derivative *made)
{
    expansion *x = s->expansion;
    const activity known = pass_activity(s, r);
    pass p = pass_start(x);
    repetition *copy = copier_enter(&p.copier, r);
    shares seeds = {0};
    int *numbers = ARENA_NEW(x->arena, int, r->carried_count);
    made->inside_tangents = ARENA_NEW(x->arena, const value *, r->carried_count);
    for (int k = 0; k < r->carried_count; k++) {
        const carried_value *c = &r->carried[k];
        if (!activity_carries_variation(&known, c))
            continue;
        numbers[k] = pass_carry(s, copy, c->inside, sweep_known(s, c->initial));
        if (numbers[k] < 0)
            return false;
        made->inside_tangents[k] = is_given(x, c->inside) ? NULL : copy->carried[numbers[k]].inside;
        shares_add(x->arena, &seeds, copy->carried[k].inside, stored(made->inside_tangents[k]));
        shares_add(x->arena, &made->shares, c->final, stored(copy->carried[numbers[k]].final));
    }
    if (r->reverses)
        restore_tangents(s, r, copy, &seeds);
    const value_list outside = expansion_pass_sources(x, r);
    for (int k = 0; k < outside.count; k++)
        shares_add(x->arena, &seeds, outside.values[k], sweep_known(s, outside.values[k]));
    expansion_open(x, copy);
    p.first = x->made.count;
    if (!pass_copy(&p, &r->body))
        return false;
    const sweep inner = sweep_of_pass(s, true, p.first);
    for (int k = 0; k < seeds.count; k++)
        sweep_seed(&inner, seeds.items[k].value, seeds.items[k].sensitivity);
    for (int k = 0; k < r->carried_count; k++)
        if (numbers[k] && !pass_hand_on(&inner, copy, numbers[k], copier_image(&p.copier, r->carried[k].next), false))
            return false;
    copier_leave(&p.copier, r, copy);
    expansion_close(x);
    if (!copy->reverses)
        expansion_record(x, copy);
    made->twin = copy;
    pruning_note(x, &known, copy, NULL);
    return true;
}

/* An adjoint that a `reverse` block carries. */
typedef struct {
    int number;
    const value *seeded; /* in the old block: the value whose adjoint a pass starts with */
    const value *found;  /* and the one whose adjoint it hands on */
    const value *before; /* the value from before the old block that gets the last of those, or NULL */
    bool is_cut;         /* by a `detach` */
} carried_adjoint;

/* Those of the active carried values, then those of the active values from before the block. NULL on failure. */
static carried_adjoint *carry_adjoints(const sweep *s, const activity *known, repetition *reverse, int *count)
{
    expansion *x = s->expansion;
    const repetition *r = known->block;
    const value_list outside = expansion_pass_sources(x, r);
    carried_adjoint *all = ARENA_NEW(x->arena, carried_adjoint, r->carried_count + outside.count);
    for (const carried_value *c = r->carried; c < r->carried + r->carried_count; c++)
        if (activity_carries_variation(known, c) && activity_carries_use(known, c))
            all[(*count)++] = (carried_adjoint){pass_carry(s, reverse, c->inside, sweep_known(s, c->final)), c->next,
                                                c->inside, c->initial, is_given(x, c->inside)};
    for (int k = 0; k < outside.count; k++) {
        const value *v = outside.values[k];
        if (activity_is_varied(known, v) && activity_is_useful(known, v) && !x->facts[v->id]->recorded)
            all[(*count)++] = (carried_adjoint){pass_carry(s, reverse, v, (sensitivity){0}), v, v, v, false};
    }
    for (int k = 0; k < *count; k++)
        if (all[k].number < 0)
            return NULL;
    return all;
}

static bool block_adjoint(const sweep *s, repetition *r, block_derivative *made)
{
    expansion *x = s->expansion;
    const activity known = pass_activity(s, r);
    repetition *reverse = ARENA_COPY(x->arena, (&(repetition){.at = r->at, .passes = r->passes}), 1);
    int count = 0;
    const carried_adjoint *adjoints = carry_adjoints(s, &known, reverse, &count);
    if (!adjoints || !count)
        return adjoints;
    pass p = pass_start(x);
    reverse->reverses = expansion_record(x, r);
    reverse->index = copier_renew(&p.copier, r->index);
    for (const carried_value *c = r->carried; c < r->carried + r->carried_count; c++) {
        const value *restored = copier_renew(&p.copier, c->inside);
        x->facts[restored->id]->is_varied |= activity_is_varied(&known, c->inside);
        *ARENA_PUSH(x->arena, reverse->restored, reverse->restored_count) = (restored_value){c->inside, restored};
    }
    expansion_open(x, reverse);
    if (!pass_copy(&p, &r->body))
        return false;
    reuse_mark_windows(&p, r);
    reuse_offer_ends(&p, r);
    const sweep inner = sweep_of_pass(s, false, p.first);
    for (const carried_adjoint *d = adjoints; d < adjoints + count; d++)
        sweep_seed(&inner, copier_image(&p.copier, d->seeded), stored(reverse->carried[d->number].inside));
    for (const carried_adjoint *d = adjoints; d < adjoints + count; d++) {
        if (!pass_hand_on(&inner, reverse, d->number, copier_image(&p.copier, d->found), d->is_cut))
            return false;
        if (d->before)
            shares_add(x->arena, &made->shares, d->before, stored(reverse->carried[d->number].final));
    }
    reuse_read_windows(x, &reverse->body);
    expansion_close(x);
    pruning_note(x, &known, reverse, &p.copier);
    return true;
}

/* Its adjoint would want the passes of two blocks in opposite orders, so the states go through an array. */
static bool reverse_block_adjoint(const sweep *s, const repetition *r, block_derivative *made)
{
    expansion *x = s->expansion;
    const int first = x->made.count;
    const repetition *plain = unfold_reverse_block(x, r);
    if (!plain)
        return false;
    const sweep inner = sweep_of_pass(s, false, first);
    for (int k = 0; k < r->carried_count; k++)
        sweep_seed(&inner, plain->carried[k].final, sweep_known(s, r->carried[k].final));
    const value_list sources = expansion_block_sources(x, r);
    for (int k = 0; k < sources.count; k++) {
        const value *v = sources.values[k];
        const sensitivity *d = x->facts[v->id]->is_varied ? sweep_find(&inner, v, NULL) : &(sensitivity){0};
        if (!d)
            return false;
        shares_add(x->arena, &made->shares, v, *d);
    }
    return true;
}

bool block_differentiate(const sweep *s, repetition *r, block_derivative *made)
{
    if (r->fixpoint)
        return fixpoint_differentiate(s, r, made);
    if (s->forward)
        return block_tangent(s, r, made);
    return r->reverses ? reverse_block_adjoint(s, r, made) : block_adjoint(s, r, made);
}
