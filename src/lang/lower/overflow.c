/* Integers that nobody declared must not wrap round, so the inputs' ranges are followed through the program. */
#include "lang/lower/integers.h"

#include "loopnest/integer_range.h"
#include "loopnest/picking.h"

#include <math.h>

typedef struct {
    const scope *scope;
    number_range *ranges; /* by value id */
    bool overflows;
} tracing;

static const array_meaning *meaning_of(const scope *s, const value *v)
{
    const symbol *name = syntax_find(s->syntax, v->array->name);
    return name && scope_array(s, name)->array == v->array ? scope_array(s, name) : NULL;
}

/* A subscript is checked against its axis instead. */
static void note(tracing *t, const value *v, number_range range, double largest)
{
    const array_meaning *m = meaning_of(t->scope, v);
    const bool fits = largest < 0x1.fffffp62;
    if (dtype_is_integer(v->array->type) && (!m || m->is_integer)) {
        t->ranges[v->id] = fits ? range : (number_range){-HUGE_VAL, HUGE_VAL};
        t->overflows |= m && !m->is_subscript && !fits;
    }
}

static void note_range(tracing *t, const value *v, number_range range)
{
    note(t, v, range, fmax(-range.low, range.high));
}

static void trace_nest(tracing *t, const nest *n)
{
    const value *result = n->references[0].value;
    if (nest_compute_type(n) != DTYPE_I64)
        return;
    number_range ranges[NEST_MAX_REFERENCES] = {n->base ? t->ranges[n->base->id] : (number_range){0, 0}};
    for (int r = 1; r < n->reference_count; r++)
        ranges[r] = t->ranges[n->references[r].value->id];
    const nest_range found = range_of_integer_nest(n, ranges);
    note(t, result, found.result, found.largest);
}

static void trace_call(tracing *t, const call *c)
{
    if (!dtype_is_integer(c->results[0].value->array->type))
        return;
    const bool writes = c->kind == CALL_WRITE_WINDOW || c->kind == CALL_SCATTER;
    number_range range = range_union(t->ranges[c->arguments[0].value->id], t->ranges[c->arguments[writes].value->id]);
    const array *whole = c->arguments[0].value->array;
    if (whole->padded)
        range = range_union(range, (number_range){whole->pad, whole->pad});
    if (c->kind == CALL_SCATTER) {
        const double terms = (double)array_elements(c->arguments[1].value->array) + 1,
                     size = fmax(fmax(-range.low, range.high), 1);
        const double most = c->picking->reduce == REDUCE_PRODUCT ? pow(size, terms) : size * terms;
        range = (number_range){-most, most};
    }
    note_range(t, c->results[0].value, range);
}

static void trace_block(tracing *t, const block *b);

/* A range that a pass widens once may still come to rest. One that the next widens again is taken to grow for ever. */
static void trace_repetition(tracing *t, const repetition *r)
{
    bool has_integers = false;
    for (const carried_value *c = r->carried; c < r->carried + r->carried_count; c++) {
        note_range(t, c->inside, c->initial ? t->ranges[c->initial->id] : (number_range){0, 0});
        has_integers |= dtype_is_integer(c->inside->array->type);
    }

    for (int pass = 0; has_integers && pass < 2 && !t->overflows; pass++) {
        trace_block(t, &r->body);
        has_integers = false;
        for (const carried_value *c = r->carried; c < r->carried + r->carried_count; c++) {
            const number_range before = t->ranges[c->inside->id], after = range_union(before, t->ranges[c->next->id]);
            const bool grows = after.low < before.low || after.high > before.high;
            note(t, c->inside, after, grows && pass ? HUGE_VAL : fmax(-after.low, after.high));
            note_range(t, c->final, t->ranges[c->inside->id]);
            has_integers |= grows;
        }
    }
}

static void trace_block(tracing *t, const block *b)
{
    for (const statement *s = b->statements; s < b->statements + b->count; s++)
        if (s->kind == STATEMENT_NEST)
            trace_nest(t, s->nest);
        else if (s->kind == STATEMENT_CALL)
            trace_call(t, s->call);
        else if (s->kind == STATEMENT_REPETITION)
            trace_repetition(t, s->repetition);
}

bool integers_may_overflow(const scope *s)
{
    const program *p = s->program;
    tracing t = {s, ARENA_NEW(s->arena, number_range, p->value_count), false};
    for (int id = 0; id < p->value_count; id++) { /* a place, or an i64 of which nothing is said, counts as modest */
        const dtype type = p->values[id]->array->type;
        const array_meaning *m = meaning_of(s, p->values[id]);
        const bool is_declared = m && !m->is_integer && dtype_is_integer(type);
        t.ranges[id] = is_declared && type != DTYPE_I64 ? range_of_type(type) : (number_range){-0x1p24, 0x1p24};
    }

    for (const program_input *input = p->inputs; input < p->inputs + p->input_count; input++) {
        const array_meaning *m = meaning_of(s, input->value);
        if (m && m->given && m->given->largest > 0)
            t.ranges[input->value->id] = (number_range){-m->given->largest, m->given->largest};
        else if (m && !m->given && input->optional)
            t.ranges[input->value->id] = (number_range){input->initial, input->initial};
    }
    trace_block(&t, &p->body);
    return t.overflows;
}
