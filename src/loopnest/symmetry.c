/* The group is held as a chain of stabilisers (Schreier and Sims), so its order does not matter to the time. */
#include "loopnest/symmetry.h"

#include "base/text.h"

typedef struct {
    arena *arena;
    int rank;
    permutation_list *cosets, *generators; /* by level */
    bool negates_identity;
} chain;

/* The inverse of `undone`, after p. */
static permutation undoing(const permutation *undone, const permutation *p)
{
    permutation inverse = {.sign = undone->sign};
    for (int k = 0; k < ARRAY_MAX_RANK; k++)
        inverse.to[undone->to[k]] = (uint8_t)k;
    return permutation_composed(&inverse, p);
}

static const permutation *coset_of(const chain *c, int level, const permutation *p)
{
    for (int k = 0; k < c->cosets[level].count; k++)
        if (c->cosets[level].members[k].to[level] == p->to[level])
            return &c->cosets[level].members[k];
    return NULL;
}

/* 1 if p is a member, -1 if it is one with the other sign, else 0. */
static int sift(const chain *c, int level, permutation p)
{
    for (; level < c->rank; level++) {
        const permutation *coset = coset_of(c, level, &p);
        if (!coset)
            return 0;
        p = undoing(coset, &p);
    }
    return p.sign;
}

static void add_generator(chain *c, int level, permutation p);

static void add_member(chain *c, int level, permutation p)
{
    const permutation *coset = coset_of(c, level, &p);
    if (coset) {
        add_generator(c, level + 1, undoing(coset, &p));
        return;
    }
    *ARENA_PUSH(c->arena, c->cosets[level].members, c->cosets[level].count) = p;
    for (int k = 0; k < c->generators[level].count; k++)
        add_member(c, level, permutation_composed(&c->generators[level].members[k], &p));
}

static void add_generator(chain *c, int level, permutation p)
{
    const int known = sift(c, level, p);
    c->negates_identity |= known < 0;
    if (known)
        return;
    *ARENA_PUSH(c->arena, c->generators[level].members, c->generators[level].count) = p;
    for (int k = c->cosets[level].count; k-- > 0;)
        add_member(c, level, permutation_composed(&p, &c->cosets[level].members[k]));
}

static permutation exchange_of(const axis_group *g, int item, int other)
{
    permutation p = permutation_identity();
    p.sign = g->sign;
    for (int k = 0; k < g->width; k++) {
        const uint8_t x = g->axes[item * g->width + k], y = g->axes[other * g->width + k];
        p.to[x] = y;
        p.to[y] = x;
    }
    return p;
}

/* The classes of axes that the group exchanges two at a time. */
static packing pack_single_axes(const chain *c, const array *of)
{
    fold groups[ARRAY_MAX_RANK];
    int count = 0;
    uint32_t placed = 0;
    for (int first = 0; first < of->rank; first++) {
        fold items[ARRAY_MAX_RANK] = {fold_lone(first, of->shape[first])};
        int size = 1, sign = 1;
        for (int axis = first + 1; axis < of->rank && !(placed >> first & 1); axis++) {
            const int found = sift(c, 0, exchange_of(&(axis_group){1, 2, 1, {(uint8_t)first, (uint8_t)axis}}, 0, 1));
            if (!found)
                continue;
            items[size++] = fold_lone(axis, of->shape[axis]);
            placed |= UINT32_C(1) << axis;
            sign = found;
        }
        if (size > 1)
            groups[count++] = fold_group(c->arena, size, 1, sign, items);
    }
    return packing_of_groups(c->arena, of, groups, count);
}

static uint32_t axes_of_item(const axis_group *g, int item)
{
    uint32_t axes = 0;
    for (int k = 0; k < g->width; k++)
        axes |= UINT32_C(1) << g->axes[item * g->width + k];
    return axes;
}

/* Leaves the packing as it is unless each of its axes lies within one item or outside all. */
static packing pack_items(arena *a, const array *of, const packing *p, const axis_group *g)
{
    fold children[ARRAY_MAX_RANK], groups[ARRAY_MAX_RANK];
    int parts = 0, count = 0;
    for (const fold *f = p->axes; f < p->axes + p->rank; f++) {
        int item = 0;
        while (item < g->items && !(fold_variables(f) & axes_of_item(g, item)))
            item++;
        if (item < g->items && fold_variables(f) & ~axes_of_item(g, item))
            return *p;
        if (item == 0)
            children[parts++] = *f;
        else if (item == g->items)
            groups[count++] = *f;
    }
    for (int k = parts; k < g->items * parts; k++)
        children[k] = fold_renamed(a, &children[k % parts], exchange_of(g, 0, k / parts).to, of->shape);
    groups[count++] = fold_group(a, g->items, parts, g->sign, children);
    return packing_of_groups(a, of, groups, count);
}

const symmetry *symmetry_make(arena *a, const array *of, const axis_group *groups, int count)
{
    chain c = {a, of->rank, ARENA_NEW(a, permutation_list, of->rank), ARENA_NEW(a, permutation_list, of->rank), false};
    symmetry s = {.cosets = c.cosets, .order = 1};
    for (int level = 0; level < of->rank; level++)
        *ARENA_PUSH(a, c.cosets[level].members, c.cosets[level].count) = permutation_identity();
    for (const axis_group *g = groups; g < groups + count; g++) {
        const int known = c.generators[0].count;
        for (int item = 0; item + 1 < g->items; item++)
            add_generator(&c, 0, exchange_of(g, item, item + 1));
        if (c.generators[0].count > known || g->items > 2)
            *ARENA_PUSH(a, s.declared, s.declared_count) = *g;
    }
    if (c.negates_identity)
        return NULL;
    s.generators = c.generators[0];
    for (int level = 0; level < of->rank; level++)
        s.order *= c.cosets[level].count;
    s.packing = pack_single_axes(&c, of);
    for (int width = 2; width <= of->rank / 2; width++)
        for (const axis_group *g = groups; g < groups + count; g++)
            if (g->width == width)
                s.packing = pack_items(a, of, &s.packing, g);
    return ARENA_COPY(a, &s, 1);
}

const symmetry *symmetry_of_value(const value *v)
{
    return v->symmetric ? v->array->symmetry : NULL;
}

uint32_t symmetry_axes(const symmetry *s)
{
    uint32_t axes = 0;
    for (const axis_group *g = s->declared; g < s->declared + s->declared_count; g++)
        for (int item = 0; item < g->items; item++)
            axes |= axes_of_item(g, item);
    return axes;
}

const char *symmetry_print(arena *a, const symmetry *s)
{
    text t = {.arena = a};
    for (const axis_group *g = s->declared; g < s->declared + s->declared_count; g++) {
        text_add(&t, " %ssymmetric(", g->sign < 0 ? "anti" : "");
        for (int k = 0; k < g->items * g->width; k++)
            text_add(&t, "%s%s%d%s", k ? "," : "", g->width > 1 && k % g->width == 0 ? "(" : "", g->axes[k] + 1,
                     g->width > 1 && k % g->width == g->width - 1 ? ")" : "");
        text_add(&t, ")");
    }
    return text_string(&t);
}
