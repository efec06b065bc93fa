#include "opt/algebra/graph.h"

#include "opt/algebra/match.h"

struct change {
    change *earlier;
    tensor *tensor;
    const polynomial *definition;
    const recipe *recipe;
};

enum { RECENT_USERS = 64 };

static const recipe NOTHING = {.trial = -1};

level *level_deeper(level *one, level *other)
{
    return one->depth >= other->depth ? one : other;
}

level *level_of_polynomial(graph *g, const polynomial *p)
{
    level *deepest = &g->top;
    for (int k = 0; k < p->count; k++)
        for (int f = 0; f < p->terms[k].factor_count; f++)
            deepest = level_deeper(deepest, p->terms[k].factors[f].tensor->level);
    return deepest;
}

tensor *graph_tensor(graph *g, tensor_kind kind, int rank, const loop *axes, dtype type, level *at)
{
    tensor *t = ARENA_NEW(g->arena, tensor, 1);
    *t = (tensor){
        .kind = kind, .id = ++g->tensor_count, .rank = rank, .size = 1, .density = 1, .type = type, .level = at};
    t->axes = ARENA_COPY(g->arena, axes, rank);
    t->recipe = &NOTHING;
    t->numerics.birth = g->statements;
    for (int axis = 0; axis < rank; axis++)
        t->size *= (double)axes[axis].extent;
    return t;
}

tensor *graph_tensor_like(graph *g, tensor_kind kind, const term *t, dtype type, level *at)
{
    loop axes[ARRAY_MAX_RANK];
    for (int axis = 0; axis < t->rank; axis++)
        axes[axis] = t->indices[t->axis[axis]];
    return graph_tensor(g, kind, t->rank, axes, type, at);
}

recipe *graph_recipe(graph *g, polynomial steps, double cost)
{
    recipe *r = ARENA_NEW(g->arena, recipe, 1);
    *r = (recipe){.cost = cost, .steps = steps, .trial = g->trial};
    for (int k = 0; k < steps.count; k++)
        for (int f = 0; f < steps.terms[k].factor_count; f++)
            *ARENA_PUSH(g->arena, r->needs, r->need_count) = steps.terms[k].factors[f].tensor;
    return r;
}

recipe *graph_recipe_needing(graph *g, tensor *need, double cost)
{
    recipe *r = graph_recipe(g, (polynomial){0}, cost);
    *ARENA_PUSH(g->arena, r->needs, r->need_count) = need;
    return r;
}

static void note_live_product(graph *g, tensor *t)
{
    product_record *record = table_find(&g->products, &t->product_hash, sizeof t->product_hash);
    if (!record->product || !record->product->holds)
        record->product = t;
}

/* With `step` 1, pays for a recipe and holds its needs; with -1, the reverse. Gives the pending list, with the needs
 * whose life that starts or ends. */
static tensor *count_recipe(graph *g, const recipe *r, int step, tensor *pending)
{
    g->balance += step * r->cost;
    g->fresh += r->trial == g->trial ? step * r->cost : 0;
    g->reads += (int64_t)step * r->need_count;
    g->effort += 1 + r->need_count;
    for (int k = 0; k < r->need_count; k++) {
        tensor *need = r->needs[k];
        need->holds += step;
        if (need->holds != (step > 0))
            continue;
        need->next_pending = pending;
        pending = need;
    }
    return pending;
}

/* Without recursion, since a chain of needs may be as long as the program. */
static void count_all(graph *g, const recipe *r, int step)
{
    for (tensor *t = count_recipe(g, r, step, NULL); t; t = count_recipe(g, t->recipe, step, t->next_pending))
        if (step > 0 && t->kind == TENSOR_PRODUCT)
            note_live_product(g, t);
}

void graph_hold(graph *g, tensor *t)
{
    count_all(g, &(recipe){.need_count = 1, .needs = &t}, 1);
}

void graph_release(graph *g, tensor *t)
{
    count_all(g, &(recipe){.need_count = 1, .needs = &t}, -1);
}

void graph_hold_factors(graph *g, const polynomial *p)
{
    for (int k = 0; k < p->count; k++)
        for (int f = 0; f < p->terms[k].factor_count; f++)
            graph_hold(g, p->terms[k].factors[f].tensor);
}

void graph_release_factors(graph *g, const polynomial *p)
{
    for (int k = 0; k < p->count; k++)
        for (int f = 0; f < p->terms[k].factor_count; f++)
            graph_release(g, p->terms[k].factors[f].tensor);
}

static void add_user(graph *g, tensor *used, tensor *user)
{
    for (int k = used->user_count - 1; k >= 0 && k >= used->user_count - RECENT_USERS; k--, g->effort++)
        if (used->users[k] == user)
            return;
    *ARENA_PUSH(g->arena, used->users, used->user_count) = user;
}

static void exchange(graph *g, tensor *t, const polynomial *definition, const recipe *r)
{
    if (t->holds) {
        count_all(g, r, 1);
        count_all(g, t->recipe, -1);
    }
    t->definition = definition;
    t->recipe = r;
}

void graph_redefine(graph *g, tensor *t, const polynomial *definition, const recipe *r)
{
    const change before = {g->changes, t, t->definition, t->recipe};
    g->changes = ARENA_COPY(g->arena, &before, 1);
    for (int k = 0; definition && definition != t->definition && k < definition->count; k++)
        for (int f = 0; f < definition->terms[k].factor_count; f++)
            if (definition->terms[k].factors[f].tensor->definition)
                add_user(g, definition->terms[k].factors[f].tensor, t);
    exchange(g, t, definition, r ? r : &NOTHING);
}

void graph_start_trial(graph *g)
{
    g->trial++;
    g->balance = g->fresh = 0;
    g->changes = NULL;
}

checkpoint graph_checkpoint(const graph *g)
{
    return (checkpoint){g->balance, g->fresh, g->reads, g->changes};
}

void graph_roll_back(graph *g, checkpoint to)
{
    for (; g->changes != to.changes; g->changes = g->changes->earlier)
        exchange(g, g->changes->tensor, g->changes->definition, g->changes->recipe);
    g->balance = to.balance; /* free of the rounding errors of expensive detours */
    g->fresh = to.fresh;
}

/* That is what letting go of every recipe saves. */
double graph_cost(graph *g)
{
    graph_start_trial(g);
    const checkpoint before = graph_checkpoint(g);
    for (int k = 0; k < g->listed_count; k++)
        graph_redefine(g, g->listed[k], g->listed[k]->definition, NULL);
    const double cost = (double)-g->balance;
    graph_roll_back(g, before);
    return cost;
}

product_record *graph_product_record(graph *g, const term *t, factor_set factors, index_set open, bool create)
{
    uint64_t key = 0; /* most products are ruled out by their tensors alone, which is quicker */
    FOR_EACH_BIT (f, factors)
        key += hash_mix(0, (uint64_t)t->factors[f].tensor->id);
    g->effort += 8;
    if (create)
        *table_slot(&g->product_factors, &key, sizeof key) = g;
    else if (!table_find(&g->product_factors, &key, sizeof key))
        return NULL;
    g->effort += 10 + 6 * __builtin_popcountll(factors);
    key = hash_product(t, factors, open);
    if (!create)
        return table_find(&g->products, &key, sizeof key);
    void **slot = table_slot(&g->products, &key, sizeof key);
    if (!*slot)
        *slot = ARENA_NEW(g->arena, product_record, 1);
    return *slot;
}
