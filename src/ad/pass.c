#include "ad/pass.h"

/* A copy is treated as its model is. */
static const value *new_value_like(void *context, const value *model)
{
    expansion *x = context;
    const value *v = expansion_new_value(x, model->array);
    const value_facts *old = x->facts[model->id];
    value_facts *facts = x->facts[v->id];
    facts->is_variable = old->is_variable;
    facts->is_varied = old->is_varied;
    facts->detached = old->detached;
    facts->is_tape = old->is_tape;
    facts->is_factorized_again = old->is_factorized_again;
    facts->is_sensitivity = old->is_sensitivity;
    facts->range = old->range;
    facts->lasts_in = old->lasts_in;
    return v;
}

pass pass_start(expansion *x)
{
    return (pass){x, {x->arena, {.arena = x->arena}, .new_value = new_value_like, .context = x}, x->made.count};
}

bool pass_copy(pass *p, const block *body)
{
    expansion *x = p->expansion;
    const int values_before = x->program->value_count;
    for (int k = 0; k < body->count; k++)
        expansion_add_statement(x, copier_statement(&p->copier, &body->statements[k]));
    x->steps += x->program->value_count - values_before;
    return expansion_step(x);
}

activity pass_activity(const sweep *s, const repetition *r)
{
    expansion *x = s->expansion;
    activity known = activity_start(x, r);
    const value_list sources = expansion_block_sources(x, r);
    for (int k = 0; k < sources.count; k++) {
        const value_facts *facts = x->facts[sources.values[k]->id];
        const sensitivity d = s->forward ? sweep_known(s, sources.values[k]) : (sensitivity){0};
        if (!s->forward       ? facts->is_varied
            : facts->recorded ? sweep_derivative_of(s, facts->recorded) != NULL
                              : !sensitivity_is_zero(&d))
            activity_mark_varied(&known, sources.values[k]);
    }
    for (const carried_value *c = r->carried; c < r->carried + r->carried_count; c++) {
        const sensitivity d = s->forward ? (sensitivity){.uniform = 1} : sweep_known(s, c->final);
        if (!sensitivity_is_zero(&d))
            activity_mark_useful(&known, c->final);
    }
    activity_spread(&known);
    return known;
}

static const value *as_carried(const sweep *s, const sensitivity *d, const value *v, const char *role)
{
    return d->stored && d->stored->array->type == v->array->type ? d->stored : sensitivity_store(s, d, v, role);
}

int pass_carry(const sweep *s, repetition *made, const value *v, sensitivity d)
{
    expansion *x = s->expansion;
    const value *initial = sensitivity_is_zero(&d) ? NULL : as_carried(s, &d, v, "start");
    const array *holder = sensitivity_new_holder(s, v);
    if (!holder || (!initial && !sensitivity_is_zero(&d)))
        return -1;
    const carried_value c = {
        .initial = initial, .inside = expansion_new_value(x, holder), .final = expansion_new_value(x, holder)};
    x->facts[c.inside->id]->is_varied = x->facts[c.inside->id]->is_sensitivity = true;
    *ARENA_PUSH(x->arena, made->carried, made->carried_count) = c;
    return made->carried_count - 1;
}

bool pass_hand_on(const sweep *inner, repetition *made, int carried, const value *v, bool is_zero)
{
    const value *room = expansion_new_value(inner->expansion, made->carried[carried].inside->array);
    const sensitivity *d = is_zero ? &(sensitivity){0} : sweep_find(inner, v, room);
    const value *next = d ? as_carried(inner, d, v, "next") : NULL;
    made->carried[carried].next = next;
    return next;
}
