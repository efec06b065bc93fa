#include "ad/sweep.h"

#include "ad/rules/adjoint.h"
#include "ad/rules/block_rule.h"
#include "ad/rules/factorization_rule.h"
#include "ad/rules/normalized.h"
#include "ad/rules/picking_rule.h"
#include "ad/rules/solve_rule.h"
#include "ad/rules/stencil.h"
#include "ad/rules/tangent.h"
#include "ad/rules/window_rule.h"
#include "ad/shifts.h"

typedef enum { KEPT_SENSITIVITY, KEPT_SEEDS, KEPT_BLOCK } kept_kind;

static void **kept(const sweep *s, kept_kind kind, const void *subject)
{
    const value *start = s->pass ? NULL : s->forward ? s->by : s->of;
    const intptr_t key[] = {s->forward, s->pass, (intptr_t)start, (intptr_t)s->seed, kind, (intptr_t)subject};
    return table_slot(&s->expansion->kept, key, sizeof key);
}

static sensitivity **slot(const sweep *s, const value *v)
{
    return (sensitivity **)kept(s, KEPT_SENSITIVITY, v);
}

static void keep(const sweep *s, const value *v, sensitivity d)
{
    s->expansion->facts[v->id]->is_swept = true;
    *slot(s, v) = ARENA_COPY(s->expansion->arena, &d, 1);
}

/* The place of the statement that makes the value, if the sweep passes from one to the other; else -1. */
static int passable_maker(const sweep *s, const value *v)
{
    const value_facts *facts = s->expansion->facts[v->id];
    return facts->maker < s->first || facts->maker > s->last || facts->detached ? -1 : facts->maker;
}

/* The values whose sensitivities that of `v` is built from: what its maker reads, or what its readers make. Some may
 * be NULL. */
static value_list neighbours(const sweep *s, const value *v)
{
    const expansion *x = s->expansion;
    value_list found = {0};
    if (s->forward)
        return passable_maker(s, v) < 0 ? found : x->ends[passable_maker(s, v)].sources;
    const value_facts *facts = x->facts[v->id];
    int k = facts->reader_count;
    while (k > 0 && facts->readers[k - 1] >= s->first)
        k--;
    for (; k < facts->reader_count && facts->readers[k] <= s->last; k++) {
        const value_list results = x->ends[facts->readers[k]].results;
        for (int r = 0; r < results.count; r++)
            if (passable_maker(s, results.values[r]) >= 0)
                value_list_add(x->arena, &found, results.values[r]);
    }
    return found;
}

sensitivity sweep_known(const sweep *s, const value *v)
{
    const sensitivity *d = v && (s->forward || passable_maker(s, v) >= 0) ? *slot(s, v) : NULL;
    return d ? (sensitivity){.stored = d->stored, .is_identity = d->is_identity, .uniform = d->uniform}
             : (sensitivity){0};
}

bool sweep_ends_at(const sweep *s, const value *v)
{
    return s->pass ? *kept(s, KEPT_SEEDS, v) != NULL : v == s->of;
}

const block_derivative *sweep_derivative_of(const sweep *s, const repetition *r)
{
    for (; s; s = s->outer)
        if (s->forward && *kept(s, KEPT_BLOCK, r))
            return *kept(s, KEPT_BLOCK, r);
    return NULL;
}

static bool add_shares(const sweep *s, const shares *all, const value *v, increments *sum)
{
    for (int k = 0; all && k < all->count; k++)
        if (all->items[k].value == v && !increments_add_whole(s, sum, &all->items[k].sensitivity, v))
            return false;
    return true;
}

static bool has_joint_rule(const statement *made)
{
    return made->kind == STATEMENT_REPETITION || (made->kind == STATEMENT_CALL && call_factorizes(made->call));
}

/* One derivative serves all of a block's or a factorization's results, or all that it reads. */
static bool through_joint_rule(const sweep *s, statement own, const value *v, increments *sum)
{
    const bool is_block = own.kind == STATEMENT_REPETITION;
    block_derivative **made = (block_derivative **)kept(s, KEPT_BLOCK, is_block ? (void *)own.repetition : own.call);
    if (!*made) {
        block_derivative *fresh = ARENA_NEW(s->expansion->arena, block_derivative, 1);
        if (!(is_block ? block_differentiate(s, own.repetition, fresh)
                       : factorization_differentiate(s, own.call, &fresh->shares)))
            return false;
        *made = fresh;
    }
    return add_shares(s, &(*made)->shares, v, sum);
}

static bool add_tangent(const sweep *s, const value *v, value_list from, increments *sum)
{
    sensitivity zero = {0}, **sources = ARENA_NEW(s->expansion->arena, sensitivity *, from.count);
    bool varies = false;
    for (int k = 0; k < from.count; k++) {
        sources[k] = from.values[k] ? *slot(s, from.values[k]) : &zero;
        varies |= !sensitivity_is_zero(sources[k]);
    }
    if (!varies)
        return true;
    const statement made = s->expansion->made.statements[passable_maker(s, v)];
    if (has_joint_rule(&made))
        return through_joint_rule(s, made, v, sum);
    return made.kind == STATEMENT_NEST ? tangent_of_nest(s, made.nest, sources, sum)
                                       : (call_moves_window(made.call) ? window_tangent
                                          : call_picks(made.call)      ? picking_tangent
                                                                       : solve_tangent)(s, made.call, sources, sum);
}

static bool add_adjoint(const sweep *s, const value *v, value_list from, increments *sum)
{
    const expansion *x = s->expansion;
    if (!add_shares(s, *kept(s, KEPT_SEEDS, v), v, sum))
        return false;
    for (int k = 0, done = -1; k < from.count; k++) {
        sensitivity *d = *slot(s, from.values[k]);
        const int place = x->facts[from.values[k]->id]->maker;
        if (sensitivity_is_zero(d) || place == done)
            continue;
        done = place;
        const statement reader = x->made.statements[place];
        if (!(reader.kind == STATEMENT_NEST    ? adjoint_of_nest(s, reader.nest, d, v, sum)
              : has_joint_rule(&reader)        ? through_joint_rule(s, reader, v, sum)
              : call_moves_window(reader.call) ? window_adjoint(s, reader.call, d, v, sum)
              : call_picks(reader.call)        ? picking_adjoint(s, reader.call, d, v, sum)
                                               : solve_adjoint(s, reader.call, d, v, sum)))
            return false;
    }
    return true;
}

typedef struct visit {
    const value *value;
    value_list neighbours;
    int neighbours_done;
    struct visit *caller;
} visit;

static visit *start_visit(const sweep *s, const value *v, visit *caller)
{
    const visit made = {v, neighbours(s, v), 0, caller};
    return ARENA_COPY(s->expansion->arena, &made, 1);
}

static bool has_varying_neighbour(const sweep *s, const visit *at)
{
    for (int k = 0; k < at->neighbours.count; k++)
        if (at->neighbours.values[k] && !sensitivity_is_zero(*slot(s, at->neighbours.values[k])))
            return true;
    return false;
}

static bool build(const sweep *s, const visit *at)
{
    if (has_varying_neighbour(s, at) && shift_cancels(s, at->value)) {
        s->expansion->is_sweep_partial |= s->forward; /* the tangents on the way are right for this result alone */
        keep(s, at->value, (sensitivity){0});
        return true;
    }

    increments sum = {0};
    if (!expansion_step(s->expansion) || !(s->forward ? add_tangent : add_adjoint)(s, at->value, at->neighbours, &sum))
        return false;
    if (!stencil_gather(s, &sum, at->value))
        return false;
    sweep before_windows = *s;
    before_windows.result = sum.part_count ? NULL : s->result;
    sensitivity total = increments_total(&before_windows, &sum, at->value);
    if (!window_add_parts(s, &sum, at->value, &total) || !normalized_refine(s, at->value, &total))
        return false;
    keep(s, at->value, total);
    return true;
}

/* Depth first, without recursion, since a chain may be as long as the program. */
static const sensitivity *demand(const sweep *s, const value *end)
{
    visit *top = *slot(s, end) ? NULL : start_visit(s, end, NULL);
    while (top) {
        if (top->neighbours_done == top->neighbours.count) {
            if (!build(s, top))
                return NULL;
            top = top->caller;
            continue;
        }
        const value *next = top->neighbours.values[top->neighbours_done++];
        if (next && !*slot(s, next))
            top = start_visit(s, next, top);
    }
    return *slot(s, end);
}

const sensitivity *sweep_run(const sweep *asked)
{
    const expansion *x = asked->expansion;
    sweep s = *asked;
    s.first = s.forward ? x->facts[s.by->id]->maker + 1 : 0;
    s.last = x->facts[s.of->id]->maker;
    const value *start = s.forward ? s.by : s.of;
    if (!*slot(&s, start))
        keep(&s, start, (sensitivity){.stored = s.seed, .is_identity = s.extra != NULL, .uniform = 1});
    return demand(&s, s.forward ? s.of : s.by);
}

sweep sweep_of_pass(const sweep *outer, bool forward, int first)
{
    expansion *x = outer->expansion;
    return (sweep){.expansion = x,
                   .forward = forward,
                   .extra = outer->extra,
                   .outer = outer,
                   .pass = ++x->pass_count,
                   .first = first,
                   .last = x->made.count - 1};
}

void sweep_seed(const sweep *s, const value *v, sensitivity d)
{
    if (s->forward) {
        keep(s, v, d);
        return;
    }
    shares **seeds = (shares **)kept(s, KEPT_SEEDS, v);
    if (!*seeds)
        *seeds = ARENA_NEW(s->expansion->arena, shares, 1);
    shares_add(s->expansion->arena, *seeds, v, d);
}

const sensitivity *sweep_find(const sweep *s, const value *v, const value *result)
{
    sweep aimed = *s;
    aimed.of = aimed.by = v;
    aimed.result = result;
    aimed.name = result ? result->array->name : NULL;
    return demand(&aimed, v);
}
