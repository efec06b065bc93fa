/* Reverse mode, on demand. A value's adjoint depends on the result and the seed, but not on what the derivative is
 * taken by, so it is built once: the gradients of one loss by many arrays share a single backward sweep. */
#include "ad/expand.h"

#include "ad/adjoint.h"
#include "ad/dead_nests.h"
#include "loopnest/draft.h"

typedef struct {
    expansion *expansion;
    table *adjoints; /* by result, seed and value */
    const derivative *derivative;
    bool result_made;
} sweep;

static adjoint **adjoint_slot(const sweep *s, const value *v)
{
    const derivative *d = s->derivative;
    const int key[] = {d->of->id, d->seed ? d->seed->id : -1, v->id};
    return (adjoint **)table_slot(s->adjoints, key, sizeof key);
}

/* The nest that is a value's reader number k, or NULL if there is no such reader up to the derivative's result. */
static const nest *reader(const sweep *s, const value *v, int k)
{
    const expansion *x = s->expansion;
    const value_facts *facts = x->facts[v->id];
    if (k == facts->reader_count || facts->readers[k] > x->facts[s->derivative->of->id]->maker)
        return NULL;
    return expansion_nest(x, facts->readers[k]);
}

/* Whether the increments need no array of their own: they add up to a number, or copy another array. */
static bool is_trivial(const increments *sum, adjoint *total)
{
    *total = (adjoint){0};
    for (int k = 0; k < sum->count; k++) {
        const nest *n = sum->nests[k];
        const reference *left = &n->references[0];
        if (n->constraint_count || !reference_covers_array(left, n) || reference_loops(left) != all_loops(n))
            return false;
        if (n->body->kind == EXPR_NUMBER) {
            total->uniform += n->body->number;
            continue;
        }
        if (sum->count > 1 || n->body->kind != EXPR_READ)
            return false;
        const reference *read = &n->references[n->body->reference];
        if (read->value->array->rank != left->value->array->rank || !reference_covers_array(read, n) ||
            !reference_equal(&(reference){left->value, read->subscripts}, left))
            return false;
        total->stored = read->value;
    }
    return true;
}

/* Whether the adjoint of `v` can be built in the derivative's own result, and still serve later derivatives. */
static bool goes_to_result(const sweep *s, const value *v)
{
    const derivative *d = s->derivative;
    const array *result = d->result->array;
    return v == d->by && result->type == v->array->type && (result->padded || !v->array->padded) &&
           !s->expansion->facts[d->result->id]->is_variable;
}

static const value *add_up(sweep *s, const value *v, const increments *sum)
{
    expansion *x = s->expansion;
    const derivative *d = s->derivative;
    bool direct = goes_to_result(s, v);
    const array *holder =
        direct ? d->result->array : expansion_new_array(x, v->array, arena_format(x->arena, "d%s", v->array->name));
    const value *total = NULL;
    for (int k = 0; k < sum->count; k++) {
        nest *n = sum->nests[k];
        n->name = direct ? d->name : holder->name;
        n->base = total;
        n->accumulates = total != NULL;
        total = n->references[0].value = direct && k == sum->count - 1 ? d->result : expansion_new_value(x, holder);
        expansion_add(x, n);
    }
    s->result_made |= direct;
    return total;
}

/* From the adjoints of its readers' results, which are all there. */
static bool build_adjoint(sweep *s, const value *v)
{
    increments sum = {0};
    const nest *n;
    for (int k = 0; (n = reader(s, v, k)); k++) {
        adjoint *of_result = *adjoint_slot(s, n->references[0].value);
        if (!adjoint_is_zero(of_result) && !adjoint_of_nest(s->expansion, n, of_result, v, &sum))
            return false;
    }
    adjoint total;
    if (!is_trivial(&sum, &total))
        total = (adjoint){.stored = add_up(s, v, &sum)};
    *adjoint_slot(s, v) = ARENA_COPY(s->expansion->arena, &total, 1);
    return true;
}

typedef struct visit {
    const value *value;
    int readers_done;
    struct visit *caller;
} visit;

/* Depth first through the readers, without recursion, since a chain may be as long as the program. */
static bool build_adjoints(sweep *s)
{
    expansion *x = s->expansion;
    visit *top =
        *adjoint_slot(s, s->derivative->by) ? NULL : ARENA_COPY(x->arena, &(visit){.value = s->derivative->by}, 1);
    while (top) {
        if (s->adjoints->count > PROGRAM_MAX_DERIVATIVE_STEPS)
            return DIAG_FAIL(x->diag, HBLTILE_UNSUPPORTED, x->at,
                             "the derivatives pass through more statements in all than the limit of %d",
                             PROGRAM_MAX_DERIVATIVE_STEPS);
        const nest *n = reader(s, top->value, top->readers_done++);
        if (!n) {
            if (!build_adjoint(s, top->value))
                return false;
            top = top->caller;
        } else if (!*adjoint_slot(s, n->references[0].value)) {
            visit next = {.value = n->references[0].value, .caller = top};
            top = ARENA_COPY(x->arena, &next, 1);
        }
    }
    return true;
}

static bool expand_derivative(expansion *x, table *adjoints, const derivative *d)
{
    sweep s = {.expansion = x, .adjoints = adjoints, .derivative = d};
    x->at = d->at;
    adjoint **seed = adjoint_slot(&s, d->of);
    if (!*seed) {
        adjoint start = {.stored = d->seed, .uniform = 1};
        *seed = ARENA_COPY(x->arena, &start, 1);
    }
    if (!build_adjoints(&s))
        return false;
    if (s.result_made)
        return true;
    nest *draft = draft_over_array(x->arena, d->result);
    reference left = draft->references[0];
    const expr *body = adjoint_read(x->arena, *adjoint_slot(&s, d->by), draft, left.subscripts);
    nest *copy = expansion_emit(x, draft, left, body, 0, NULL);
    if (copy)
        copy->name = d->name;
    return copy;
}

program *ad_expand(arena *a, const program *p, hbltile_diag *diag)
{
    expansion x = expansion_start(a, p, diag);
    table adjoints = {.arena = a};
    for (int k = 0; k < p->body.count; k++)
        if (p->body.statements[k].kind == STATEMENT_DERIVATIVE)
            x.facts[p->body.statements[k].derivative->by->id]->is_variable = true;
    for (int k = 0; k < p->body.count; k++) {
        const statement *next = &p->body.statements[k];
        if (next->kind == STATEMENT_NEST)
            expansion_add(&x, next->nest);
        else if (!expand_derivative(&x, &adjoints, next->derivative))
            return NULL;
    }
    dead_nests_remove(a, x.program);
    return x.program;
}
