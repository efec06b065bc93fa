#include "opt/algebra/match.h"

#include "opt/algebra/graph.h"

#include <string.h>

enum { MAX_TRIES = 2000, REFINEMENTS = 3 };

typedef struct {
    const term *pattern, *target;
    index_set axis_indices, outer, inner;
    int tries_left;
} matching;

bool embedding_bind(embedding *e, int index, int image)
{
    if (e->bound & BIT(index))
        return e->image[index] == image;
    if (e->images & BIT(image))
        return false;
    e->bound |= BIT(index);
    e->images |= BIT(image);
    e->image[index] = (uint8_t)image;
    return true;
}

static bool bind_factor(const matching *m, embedding *e, const factor *from, const factor *to,
                        const permutation *mirror)
{
    e->negates ^= mirror && mirror->sign < 0;
    for (int axis = 0; axis < from->tensor->rank; axis++) {
        const index_set allowed = m->axis_indices & BIT(from->index[axis]) ? m->outer : m->inner;
        const int image = to->index[mirror ? mirror->to[axis] : axis];
        if (!(allowed & BIT(image)) || !embedding_bind(e, from->index[axis], image))
            return false;
    }
    return true;
}

/* A factor that touches what is bound has few candidates. */
static int next_factor(const matching *m, const embedding *e, factor_set left)
{
    FOR_EACH_BIT (f, left)
        if (factor_indices(&m->pattern->factors[f]) & e->bound)
            return (int)f;
    return __builtin_ctzll(left);
}

static bool extend(matching *m, embedding *e, factor_set left)
{
    if (!left)
        return e->may_negate || !e->negates;
    const int next = next_factor(m, e, left);
    const factor *from = &m->pattern->factors[next];
    const permutation_list *mirrors = &from->tensor->mirrors;
    FOR_EACH_BIT (f, first_bits(m->target->factor_count) & ~e->factors)
        for (int k = -1; k < mirrors->count && m->target->factors[f].tensor == from->tensor && --m->tries_left >= 0;
             k++) {
            embedding longer = *e;
            longer.factors |= BIT(f);
            if (bind_factor(m, &longer, from, &m->target->factors[f], k < 0 ? NULL : &mirrors->members[k]) &&
                extend(m, &longer, left & ~BIT(next))) {
                *e = longer;
                return true;
            }
        }
    return false;
}

bool embedding_extend(embedding *e, const term *pattern, factor_set factors, const term *target, index_set outer,
                      index_set inner)
{
    matching m = {pattern, target, term_axis_indices(pattern), outer, inner, MAX_TRIES};
    return extend(&m, e, factors & first_bits(pattern->factor_count));
}

static bool embeds_whole(embedding *e, const term *s, const term *t)
{
    const index_set outer = term_axis_indices(t);
    return embedding_extend(e, s, UINT64_MAX, t, outer, ~outer);
}

static int sign_of_match(const term *s, const term *t, const uint8_t *place, bool may_negate)
{
    if (s->rank != t->rank || s->factor_count != t->factor_count || s->index_count != t->index_count)
        return 0;
    embedding e = {.may_negate = may_negate};
    for (int axis = 0; axis < s->rank; axis++) {
        const int index = s->axis[axis], image = t->axis[place ? place[axis] : axis];
        if (s->indices[index].extent != t->indices[image].extent || !embedding_bind(&e, index, image))
            return 0;
    }
    return !embeds_whole(&e, s, t) ? 0 : e.negates ? -1 : 1;
}

bool match_terms(const term *s, const term *t, const uint8_t *place)
{
    return sign_of_match(s, t, place, false);
}

int match_terms_signed(const term *s, const term *t, const uint8_t *place)
{
    return sign_of_match(s, t, place, true);
}

/* Each has no two like terms, so it is enough that every term of one is in the other. */
static bool match_at(const polynomial *p, const polynomial *q, const uint8_t *place)
{
    for (const term *s = p->terms; s < p->terms + p->count; s++) {
        const term *t = q->terms;
        while (t < q->terms + q->count && !(s->coefficient == t->coefficient && match_terms(s, t, place)))
            t++;
        if (t == q->terms + q->count)
            return false;
    }
    return true;
}

static bool guess_places(const term *s, const term *t, uint8_t *place)
{
    embedding e = {0};
    axis_set taken = 0;
    if (s->rank != t->rank || s->factor_count != t->factor_count || !embeds_whole(&e, s, t))
        return false;
    for (int axis = 0; axis < s->rank; axis++) {
        const axis_set free = e.bound & BIT(s->axis[axis]) ? term_axes_of(t, e.image[s->axis[axis]]) & ~taken : 0;
        if (!free)
            return false;
        place[axis] = (uint8_t)__builtin_ctz(free);
        taken |= free & -free;
    }
    return true;
}

bool match_polynomials(const polynomial *p, const polynomial *q, uint8_t *place)
{
    if (p->count != q->count || p->count == 0)
        return false;
    for (int axis = 0; axis < p->terms[0].rank; axis++)
        place[axis] = (uint8_t)axis;
    if (match_at(p, q, place))
        return true;
    for (int k = 0; k < q->count; k++)
        if (guess_places(&p->terms[0], &q->terms[k], place) && match_at(p, q, place))
            return true;
    return false;
}

uint64_t hash_mix(uint64_t hash, uint64_t item)
{
    hash = (hash ^ item) * 0x9e3779b97f4a7c15U + 1;
    return hash ^ hash >> 29;
}

/* The first axis that a symmetry takes this one to. */
static int first_like(const tensor *t, int axis)
{
    int first = axis;
    for (int k = 0; k < t->mirrors.count; k++)
        first = t->mirrors.members[k].to[axis] < first ? t->mirrors.members[k].to[axis] : first;
    return first;
}

/* Axes that a symmetry exchanges are not told apart. */
static uint64_t colour_of_factor(const factor *f, const uint64_t *colours)
{
    uint64_t colour = hash_mix(0, (uint64_t)f->tensor->id), sum = 0;
    for (int axis = 0; axis < f->tensor->rank; axis++)
        if (f->tensor->mirrors.count)
            sum += hash_mix(hash_mix(colour, (uint64_t)first_like(f->tensor, axis)), colours[f->index[axis]]);
        else
            colour = hash_mix(colour, colours[f->index[axis]]);
    return colour + sum;
}

/* Colour refinement: an index's colour sums up the factors that have it, and a factor's the colours of its indices. */
uint64_t hash_product(const term *t, factor_set factors, index_set open)
{
    uint64_t colours[REFINEMENTS + 1][TERM_MAX_INDICES] = {0}, whole = 0;
    FOR_EACH_BIT (i, open)
        colours[0][i] = 1;
    for (int round = 0; round < REFINEMENTS; round++)
        FOR_EACH_BIT (place, factors & first_bits(t->factor_count)) {
            const factor *f = &t->factors[place];
            const uint64_t colour = colour_of_factor(f, colours[round]);
            for (int axis = 0; axis < f->tensor->rank; axis++)
                colours[round + 1][f->index[axis]] += hash_mix(colour, (uint64_t)first_like(f->tensor, axis));
            whole += colour;
        }
    return whole;
}

uint64_t hash_polynomial(const polynomial *p)
{
    uint64_t whole = 0;
    for (int k = 0; k < p->count; k++) {
        const term *t = &p->terms[k];
        uint64_t coefficient;
        memcpy(&coefficient, &t->coefficient, sizeof coefficient);
        whole += hash_mix(hash_product(t, UINT64_MAX, term_axis_indices(t)), coefficient);
    }
    return whole;
}
