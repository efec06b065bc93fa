/* In `Q[i,j] = X[i,j] / M[i,j]`, M is needed only at the entries of X. So the statements that make M are repeated under
 * `where stored(X[i,j])`, and so on backwards. If nothing else needs them as they were, they go. */
#include "opt/storage/placer.h"

#include "base/integer.h"
#include "loopnest/draft.h"

#include <string.h>

enum { DEEPEST_SAMPLING = 256 };
/* Beyond this, dense kernels compute the whole as quickly. */
static const double FULLEST_PATTERN = 1.0 / 32;

typedef struct sample {
    const value *pattern;
    uint8_t axis[ARRAY_MAX_RANK]; /* of the sampled array, for each sparse one of the pattern */
    const value *value;
    struct sample *next;
} sample;

static bool can_repeat_maker(const storage_placer *s, const value *v)
{
    const nest *maker = s->values[v->id]->maker;
    return maker && !s->values[v->id]->is_output && maker->reduce == REDUCE_SUM && v->array->pad == 0 &&
           maker->reference_count < NEST_MAX_REFERENCES / 2 && s->sampling_depth < DEEPEST_SAMPLING;
}

static reference pattern_at(arena *a, const sample *where, const affine *element)
{
    const array *of = where->pattern->array;
    reference r = {where->pattern, ARENA_NEW(a, affine, of->rank)};
    for (int axis = 0; axis < of->rank; axis++)
        if (of->sparse_axes >> axis & 1)
            r.subscripts[axis] = element[where->axis[axis]];
    return r;
}

static const value *sampled(storage_placer *s, const value *v, sample where, position at)
{
    arena *a = s->arena;
    placed_value *own = s->values[v->id];
    for (const sample *known = own->samples; known; known = known->next)
        if (known->pattern == where.pattern && memcmp(known->axis, where.axis, sizeof where.axis) == 0)
            return known->value;
    const int depth = s->builder.depth;
    s->builder.depth = (int)max64(own->depth, s->values[where.pattern->id]->depth);
    const nest *maker = can_repeat_maker(s, v) ? own->maker : NULL;
    nest *draft = maker ? draft_of_nest(a, maker) : draft_over_array(a, v);
    affine *element = draft->references[0].subscripts;
    const expr *body = maker ? maker->body : draft_read(a, draft, v, element);
    draft->at = maker ? maker->at : at;
    draft->name = NULL;
    draft_require_stored(a, draft, pattern_at(a, &where, element));
    const reference left = {placer_new_value(s, v->array, "sampled"), element};
    nest *n = draft_finish(a, draft, left, body, all_loops(draft), NULL);
    s->sampling_depth++;
    n->base = maker && maker->base ? sampled(s, maker->base, where, at) : NULL;
    n->accumulates = maker && maker->accumulates;
    where.value = storage_of_nest(s, n);
    s->sampling_depth--;
    s->builder.depth = depth;
    where.next = own->samples;
    own->samples = ARENA_COPY(a, &where, 1);
    return where.value;
}

/* Whether each sparse subscript of the pattern is one of the read's. */
static bool find_axes(const reference *pattern, const reference *read, sample *where)
{
    *where = (sample){.pattern = pattern->value};
    for (int axis = 0; axis < pattern->value->array->rank; axis++) {
        if (!(pattern->value->array->sparse_axes >> axis & 1))
            continue;
        int own = 0;
        while (own < read->value->array->rank && !affine_equal(&read->subscripts[own], &pattern->subscripts[axis]))
            own++;
        if (own == read->value->array->rank)
            return false;
        where->axis[axis] = (uint8_t)own;
    }
    return true;
}

/* A computed pattern comes second, since the optimizer must then leave its making alone. */
static double price_of(const storage_placer *s, const value *pattern)
{
    return array_density(pattern->array) * (s->values[pattern->id]->maker ? 2 : 1);
}

/* Its pattern is NULL if the read cannot be sampled. */
static sample best_sample(const storage_placer *s, const nest *n, const support *domain, const reference *read)
{
    sample best = {0}, own;
    if (read->value->array->sparse_axes || !can_repeat_maker(s, read->value))
        return best;
    const support *factors[SUPPORT_MAX_FACTORS];
    const int count = support_factors(domain, factors);
    for (int k = 0; k < count; k++)
        if (factors[k]->kind == SUPPORT_ENTRIES && factors[k]->share <= FULLEST_PATTERN &&
            find_axes(&n->references[factors[k]->reference], read, &own) &&
            (!best.pattern || price_of(s, own.pattern) < price_of(s, best.pattern)))
            best = own;
    return best;
}

void sampling_apply(storage_placer *s, nest *n)
{
    const support *domain = support_of_nest(s->arena, n).domain;
    for (reference *read = n->references + 1; read < n->references + n->reference_count; read++) {
        const sample best = best_sample(s, n, domain, read);
        if (best.pattern)
            read->value = sampled(s, read->value, best, n->at);
    }
}

bool sampling_needs_term_apart(const storage_placer *s, const nest *whole, const nest *term)
{
    const nest_support own = support_of_nest(s->arena, term);
    for (const operation *op = own.tape.operations; op < own.tape.operations + own.tape.count; op++) {
        const reference *read = op->kind == EXPR_READ ? &term->references[op->reference] : NULL;
        if (read && best_sample(s, term, own.domain, read).pattern &&
            !best_sample(s, whole, support_of_nest(s->arena, whole).domain, read).pattern)
            return true;
    }
    return false;
}
