#include "opt/algebra/mirrors.h"

#include "opt/algebra/match.h"

enum { MAX_MIRRORS = 72, MAX_EXCHANGES = 256 };

static void list_members(arena *a, tensor *t, const symmetry *s, int level, permutation so_far, bool moved)
{
    if (level == t->rank && moved)
        *ARENA_PUSH(a, t->mirrors.members, t->mirrors.count) = so_far;
    for (int k = 0; level < t->rank && k < s->cosets[level].count && t->mirrors.count < MAX_MIRRORS; k++)
        list_members(a, t, s, level + 1, permutation_composed(&so_far, &s->cosets[level].members[k]), moved || k);
}

void mirrors_note(arena *a, tensor *t)
{
    const symmetry *s = symmetry_of_value(t->value);
    if (s)
        list_members(a, t, s, 0, permutation_identity(), false);
}

typedef struct {
    arena *arena;
    const term *product;
    permutation axes;
    int tries_left, count;
    axis_group *found;
} search;

static void try_exchange(search *s)
{
    axis_group g = {.items = 2};
    for (int axis = 0; axis < s->product->rank; axis++)
        if (s->axes.to[axis] > axis)
            g.axes[g.width++] = (uint8_t)axis;
    for (int k = 0; k < g.width; k++)
        g.axes[g.width + k] = s->axes.to[g.axes[k]];
    g.sign = g.width ? match_terms_signed(s->product, s->product, s->axes.to) : 0;
    if (g.sign)
        *ARENA_PUSH(s->arena, s->found, s->count) = g;
}

/* Each way of pairing some of these axes off. */
static void try_pairings(search *s, uint64_t left)
{
    if (!left) {
        s->tries_left--;
        try_exchange(s);
        return;
    }
    const term *t = s->product;
    const int axis = __builtin_ctzll(left);
    left &= left - 1;
    try_pairings(s, left);
    FOR_EACH_BIT (other, left) {
        if (s->tries_left <= 0 || t->indices[t->axis[axis]].extent != t->indices[t->axis[other]].extent)
            continue;
        s->axes.to[axis] = (uint8_t)other;
        s->axes.to[other] = (uint8_t)axis;
        try_pairings(s, left & ~BIT(other));
        s->axes.to[axis] = (uint8_t)axis;
        s->axes.to[other] = (uint8_t)other;
    }
}

const symmetry *mirrors_of_product(arena *a, const term *product, const array *of)
{
    bool any = false;
    for (int f = 0; f < product->factor_count; f++)
        any |= product->factors[f].tensor->mirrors.count > 0;
    search s = {.arena = a, .product = product, .axes = permutation_identity(), .tries_left = MAX_EXCHANGES};
    if (any)
        try_pairings(&s, first_bits(product->rank));
    return s.count ? symmetry_make(a, of, s.found, s.count) : NULL;
}
