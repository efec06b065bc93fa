#include "ad/sweep.h"

#include "ad/adjoint.h"
#include "ad/solve_rule.h"
#include "ad/tangent.h"
#include "ad/window_rule.h"

static const value *start_of(const sweep *s)
{
    return s->forward ? s->by : s->of;
}

static sensitivity **slot(const sweep *s, const value *v)
{
    const int key[] = {s->forward, start_of(s)->id, s->seed ? s->seed->id : -1, v->id};
    return (sensitivity **)table_slot(&s->expansion->kept, key, sizeof key);
}

static void keep(const sweep *s, const value *v, sensitivity d)
{
    s->expansion->facts[v->id]->is_swept = true;
    *slot(s, v) = ARENA_COPY(s->expansion->arena, &d, 1);
}

static const value *result_of(const statement *made)
{
    return made->kind == STATEMENT_NEST ? made->nest->references[0].value : made->call->results[0].value;
}

/* The statement at this place, if derivatives pass through it. */
static const statement *passable(const expansion *x, int place)
{
    const statement *made = &x->made.statements[place];
    bool has_rule = made->kind == STATEMENT_NEST || call_has_derivative(made->call);
    return has_rule && !x->facts[result_of(made)->id]->detached ? made : NULL;
}

static const statement *maker(const sweep *s, const value *v)
{
    int place = s->expansion->facts[v->id]->maker;
    return place > s->expansion->facts[s->by->id]->maker ? passable(s->expansion, place) : NULL;
}

/* The values whose sensitivities that of `v` is built from: what its maker reads, or what its readers make. Returns
 * false past the last; a value may be NULL. */
static bool neighbour(const sweep *s, const value *v, int k, const value **found)
{
    const expansion *x = s->expansion;
    if (s->forward) {
        const statement *made = maker(s, v);
        if (!made || k == (made->kind == STATEMENT_NEST ? made->nest->reference_count : made->call->argument_count))
            return false;
        *found = made->kind == STATEMENT_CALL ? made->call->arguments[k].value
                 : k                          ? made->nest->references[k].value
                                              : made->nest->base;
        return true;
    }
    const value_facts *facts = x->facts[v->id];
    if (k == facts->reader_count || facts->readers[k] > x->facts[s->of->id]->maker)
        return false;
    const statement *reader = passable(x, facts->readers[k]);
    *found = reader ? result_of(reader) : NULL;
    return true;
}

static bool add_tangent(const sweep *s, const value *v, increments *sum)
{
    sensitivity zero = {0}, **sources = NULL;
    const value *source;
    int count = 0;
    bool varies = false;
    while (neighbour(s, v, count, &source)) {
        sensitivity *d = source ? *slot(s, source) : &zero;
        *ARENA_PUSH(s->expansion->arena, sources, count) = d;
        varies |= !sensitivity_is_zero(d);
    }
    if (!varies)
        return true;
    statement made = *maker(s, v);
    return made.kind == STATEMENT_NEST
               ? tangent_of_nest(s, made.nest, sources, sum)
               : (call_moves_window(made.call) ? window_tangent : solve_tangent)(s, made.call, sources, sum);
}

static bool add_adjoint(const sweep *s, const value *v, increments *sum)
{
    const expansion *x = s->expansion;
    const value *result;
    for (int k = 0; neighbour(s, v, k, &result); k++) {
        if (!result || sensitivity_is_zero(*slot(s, result)))
            continue;
        statement reader = x->made.statements[x->facts[result->id]->maker];
        if (!(reader.kind == STATEMENT_NEST    ? adjoint_of_nest(s, reader.nest, *slot(s, result), v, sum)
              : call_moves_window(reader.call) ? window_adjoint(s, reader.call, *slot(s, result), v, sum)
                                               : solve_adjoint(s, reader.call, *slot(s, result), v, sum)))
            return false;
    }
    return true;
}

typedef struct visit {
    const value *value;
    int neighbours_done;
    struct visit *caller;
} visit;

/* Depth first, without recursion, since a chain may be as long as the program. */
const sensitivity *sweep_run(const sweep *s)
{
    arena *a = s->expansion->arena;
    const value *end = s->forward ? s->of : s->by, *next;
    if (!*slot(s, start_of(s)))
        keep(s, start_of(s), (sensitivity){.stored = s->seed, .is_identity = s->extra != NULL, .uniform = 1});
    visit *top = *slot(s, end) ? NULL : ARENA_COPY(a, &(visit){.value = end}, 1);
    while (top) {
        if (neighbour(s, top->value, top->neighbours_done++, &next)) {
            if (next && !*slot(s, next))
                top = ARENA_COPY(a, (&(visit){.value = next, .caller = top}), 1);
            continue;
        }
        increments sum = {0};
        if (!expansion_step(s->expansion) || !(s->forward ? add_tangent : add_adjoint)(s, top->value, &sum))
            return NULL;
        keep(s, top->value, increments_total(s, &sum, top->value));
        top = top->caller;
    }
    return *slot(s, end);
}
