/* A step of long division. Where a term is inverse(K) * L * Z, with L the leading term of K, subtract inverse(K) * K *
 * Z written out and add Z. If the other terms of K are there too, they cancel, and the sum does not grow. */
#include "opt/algebra/inverse.h"

#include "opt/algebra/match.h"

enum { MAX_CANCELLATIONS = 16 };

typedef struct {
    const term *term;
    int place; /* of the inverse among its factors */
    axis_set summed, free;
    polynomial matrix;
} division;

static const term *leading_term(const polynomial *p)
{
    const term *lead = p->terms;
    for (int k = 1; k < p->count; k++)
        lead = p->terms[k].factor_count > lead->factor_count ? &p->terms[k] : lead;
    return lead;
}

/* Finds the leading term, summed against the inverse over one side and over nothing that other factors have. */
static bool find_lead(const division *d, const term *lead, embedding *e, index_set *hidden)
{
    const factor *inverse = &d->term->factors[d->place];
    *e = (embedding){.factors = BIT(d->place)};
    *hidden = 0;
    if (__builtin_popcountll(factor_indices(inverse)) != lead->rank)
        return false;
    FOR_EACH_BIT (axis, first_bits(lead->rank) & ~d->free)
        if (!embedding_bind(e, lead->axis[axis], inverse->index[axis]))
            return false;
    if (!embedding_extend(e, lead, UINT64_MAX, d->term, UINT64_MAX, ~term_axis_indices(d->term)) ||
        e->bound != first_bits(lead->index_count))
        return false;
    FOR_EACH_BIT (i, e->bound & ~term_axis_indices(lead))
        *hidden |= BIT(e->image[i]);
    FOR_EACH_BIT (axis, d->summed)
        *hidden |= BIT(inverse->index[axis]);
    index_set visible = term_axis_indices(d->term) | term_factor_indices(d->term, ~e->factors);
    FOR_EACH_BIT (axis, first_bits(lead->rank) & ~d->summed)
        visible |= BIT(e->image[lead->axis[axis]]) | BIT(inverse->index[axis]);
    return !(*hidden & visible);
}

static bool divide(arena *a, const division *d, polynomial *p)
{
    const term *lead = leading_term(&d->matrix);
    const factor *inverse = &d->term->factors[d->place];
    embedding e;
    index_set hidden;
    if (!lead->factor_count || !find_lead(d, lead, &e, &hidden) || !term_is_derived(d->term, e.factors))
        return false;
    uint8_t at[ARRAY_MAX_RANK];
    for (int axis = 0; axis < lead->rank; axis++)
        at[axis] = e.image[lead->axis[axis]];
    polynomial result = {0};
    for (int k = 0; k < p->count; k++)
        polynomial_add(a, &result, &p->terms[k]);
    term_draft draft;
    for (int k = 0; k < d->matrix.count; k++) {
        term_draft_start(&draft, d->term, ~e.factors | BIT(d->place));
        term_draft_drop(&draft, hidden);
        draft.coefficient /= -lead->coefficient;
        term_draft_multiply(&draft, &d->matrix.terms[k], at);
        for (int f = 0; f < draft.factor_count; f++)
            draft.factors[f].derived = true;
        if (!polynomial_add_draft(a, &result, &draft))
            return false;
    }
    term_draft_start(&draft, d->term, ~e.factors);
    term_draft_drop(&draft, hidden);
    draft.coefficient /= lead->coefficient;
    FOR_EACH_BIT (axis, d->free)
        term_draft_unify(&draft, inverse->index[axis], at[axis]);
    if (!polynomial_add_draft(a, &result, &draft) || result.count > p->count - d->matrix.count + 1)
        return false;
    *p = result;
    return true;
}

static bool cancel_factor(graph *g, polynomial *p, const term *t, int place)
{
    const tensor *inverse = t->factors[place].tensor;
    tensor *matrix = inverse->inverse.matrix;
    const polynomial whole = polynomial_of_term(g->arena, term_of_tensor(g->arena, matrix));
    const polynomial *forms[] = {&whole, matrix->definition, matrix->written_definition};
    g->effort += 100;
    for (int form = 0; form < 3; form++)
        for (int side = 0; side < 2 && forms[form] && forms[form]->count; side++) {
            const division d = {t, place, inverse->inverse.sides[side], inverse->inverse.sides[1 - side], *forms[form]};
            if (divide(g->arena, &d, p))
                return true;
        }
    return false;
}

static bool cancel_one(graph *g, polynomial *p)
{
    for (int k = 0; k < p->count; k++)
        for (int f = 0; f < p->terms[k].factor_count && p->terms[k].factor_count > 1; f++)
            if (p->terms[k].factors[f].tensor->kind == TENSOR_INVERSE && cancel_factor(g, p, &p->terms[k], f))
                return true;
    return false;
}

polynomial inverse_cancel(graph *g, polynomial p)
{
    for (int k = 0; k < MAX_CANCELLATIONS && cancel_one(g, &p); k++)
        continue;
    return p;
}
