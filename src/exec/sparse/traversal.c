#include "exec/sparse/traversal.h"

#include "base/bits.h"
#include "base/integer.h"
#include "exec/reference/plain_order.h"

#include <omp.h>
#include <string.h>

enum { KEYS_FOR_A_GROUP = 4, COLUMNS_FOR_A_POINT = 4, GROUPS_IN_A_CHUNK = 64, PRODUCTS_FOR_THREADS = 1 << 15 };

typedef struct {
    traversal *made;
    relations *points, *keys; /* with the nest's loops, and with the result's axes as loops */
    const sparse_form *form;
    const reference *left;
    const array *result;
    void *const *arrays;
} planning;

static relation entries_of(const planning *p, int r, const uint32_t **entries)
{
    return relation_of_entries(p->points, &p->form->nest->references[r], p->arrays[r], entries);
}

/* The factor that adds the fewest loops, of those that share one. */
static int next_factor(const support *const *factors, int count, loop_set joined)
{
    int best = 0, least = INT32_MAX;
    for (int k = 0; k < count; k++) {
        const int added = __builtin_popcount(factors[k]->loops & ~joined);
        const int score = !joined ? -added : added + (added && !(factors[k]->loops & joined) ? NEST_MAX_LOOPS : 0);
        best = score < least ? k : best;
        least = score < least ? score : least;
    }
    return best;
}

static relation points_of(const planning *p, const support *s)
{
    const uint32_t *entries;
    if (!s)
        return (relation){.count = 1};
    if (s->kind == SUPPORT_ENTRIES)
        return entries_of(p, s->reference, &entries);
    if (s->kind == SUPPORT_EITHER) {
        relation parts[2];
        for (int k = 0; k < 2; k++) {
            parts[k] = points_of(p, s->parts[k]);
            parts[k] = relation_spread(p->points, &parts[k], s->loops);
        }
        return relation_merge(p->points, &parts[0], &parts[1]);
    }
    const support *factors[SUPPORT_MAX_FACTORS];
    relation all = {0};
    for (int total = support_factors(s, factors), count = total; count > 0; count--) {
        const int k = next_factor(factors, count, all.loops);
        const relation next = points_of(p, factors[k]);
        all = count == total ? next : relation_join(p->points, &all, &next);
        factors[k] = factors[count - 1];
    }
    return all;
}

static relation within_conditions(const planning *p, relation points)
{
    const nest *n = p->form->nest;
    for (int c = 0; c < n->constraint_count; c++)
        if (!(affine_loops(&n->constraints[c]) & ~points.loops))
            points = relation_filter(p->points, &points, &n->constraints[c], (interval){0, INT64_MAX});
    FOR_EACH_BIT (axis, p->form->key_axes)
        if (plain_may_leave(n, p->left, (int)axis))
            points = relation_filter(p->points, &points, &p->left->subscripts[axis],
                                     (interval){0, p->result->shape[axis] - 1});
    return points;
}

/* The key axes whose subscripts have only these loops. */
static uint32_t axes_within(const planning *p, loop_set loops)
{
    uint32_t axes = 0;
    FOR_EACH_BIT (axis, p->form->key_axes)
        axes |= affine_loops(&p->left->subscripts[axis]) & ~loops ? 0 : LOOP_BIT(axis);
    return axes;
}

static relation keys_of(const planning *p, const relation *points, uint32_t axes)
{
    relation keys = {.count = points->count, .loops = axes};
    FOR_EACH_BIT (axis, axes) {
        const affine *f = &p->left->subscripts[axis];
        const int l = affine_loops(f) ? __builtin_ctz(affine_loops(f)) : 0;
        const affine lone = affine_of_loop(l);
        uint32_t *computed = affine_equal(f, &lone) ? NULL : relation_list(p->keys, points->count);
        for (int64_t k = 0; computed && k < points->count; k++)
            computed[k] = (uint32_t)relation_value(points, f, k);
        keys.column[axis] = computed ? computed : points->column[l];
    }
    return keys;
}

/* Takes the points, in this order, as one of the lists. Entries are found first, while lists are still shared. */
static relation list_points(const planning *p, const relation *points, const uint32_t *order, bool inner)
{
    const sparse_form *f = p->form;
    for (int r = 1; r < f->nest->reference_count; r++) {
        if (f->operands[r].kind < OPERAND_LISTED || f->operands[r].inner != inner)
            continue;
        const uint32_t *entries;
        const relation own = entries_of(p, r, &entries);
        const uint32_t *rows = relation_match(p->points, points, &own, own.loops, true);
        for (int64_t k = 0; rows && entries && k < points->count; k++)
            ((uint32_t *)rows)[k] = rows[k] == RELATION_ABSENT ? RELATION_ABSENT : entries[rows[k]];
        p->made->entries[r] = relation_gather(p->points, rows ? rows : entries, order, points->count);
    }
    const relation listed = relation_rows(p->points, points, order, points->count);
    FOR_EACH_BIT (l, listed.loops & ~(inner ? f->outer->loops : 0))
        p->made->coordinates[l] = listed.column[l];
    p->made->points[inner] = listed.count;
    return listed;
}

/* Lists the outer points in groups, and gives each group's key. */
static relation group_points(const planning *p, relation *points, uint32_t axes)
{
    sparse_walk *walk = &p->made->walk;
    relation keys = keys_of(p, points, axes);
    *points = list_points(p, points, p->form->injective ? NULL : relation_order(p->keys, &keys, axes), false);
    walk->count = points->count;
    if (p->form->injective)
        return keys;
    keys = keys_of(p, points, axes);
    walk->count = relation_runs(p->keys, &keys, axes, &walk->start);
    return relation_rows(p->keys, &keys, walk->start, walk->count);
}

static int64_t *offsets_of(const planning *p, const relation *keys)
{
    int64_t *offsets = shared_pool_new(p->keys->pool, keys->count, sizeof *offsets);
    affine f = {0};
    FOR_EACH_BIT (axis, keys->loops)
        f.coefficient[axis] = sparse_stride(p->result, (int)axis);
    for (int64_t k = 0; k < keys->count; k++)
        offsets[k] = relation_value(keys, &f, k);
    return offsets;
}

/* Where most keys have a group, the others get an empty one. Then groups need no targets, nor the result a clearing. */
static void aim_at_dense(const planning *p, const relation *keys)
{
    sparse_walk *walk = &p->made->walk;
    const int64_t *targets = offsets_of(p, keys);
    const double all = array_extent_of(p->result, keys->loops);
    walk->target = targets;
    walk->fresh = p->form->covers && all == (double)walk->count;
    if (p->form->injective || !walk->count || keys->loops & (keys->loops + 1) ||
        all > KEYS_FOR_A_GROUP * (double)walk->count)
        return;
    const int64_t count = (int64_t)all;
    uint32_t *start = relation_list(p->keys, count + 1);
    walk->stride = array_elements(p->result) / count;
    for (int64_t key = 0, g = 0; key <= count; key++) {
        start[key] = walk->start[g];
        g += g < walk->count && targets[g] == key * walk->stride;
    }
    *walk = (sparse_walk){.count = count, .stride = walk->stride, .fresh = p->form->covers, .start = start};
}

static void aim_at_sparse(const planning *p, const relation *keys, const sparse_data *base)
{
    traversal *t = p->made;
    t->walk.stride = sparse_width(p->result);
    if (!base && keys->loops == p->result->sparse_axes) {
        t->pattern = *keys;
        t->walk.fresh = p->form->covers;
        return;
    }
    relation own = *keys, earlier = {.count = base ? base->count : 0, .loops = p->result->sparse_axes};
    own.loops = earlier.loops;
    FOR_EACH_BIT (axis, base ? earlier.loops : 0)
        earlier.column[axis] = base->index[axis];
    t->pattern = relation_union(p->keys, &earlier, &own);
    const uint32_t *entries = relation_match(p->keys, &own, &t->pattern, own.loops, true);
    int64_t *targets = offsets_of(p, keys);
    for (int64_t g = 0; g < keys->count; g++)
        targets[g] += row_at(entries, g) * t->walk.stride;
    t->walk.target = targets;
}

/* Gustavson's symbolic product. Without `columns` it counts each group's; with them it lists them, from `starts`. */
static void scan_columns(const planning *p, uint32_t *starts, uint32_t *columns)
{
    const traversal *t = p->made;
    const sparse_walk w = t->walk;
    const int threads = t->work[w.count] > PRODUCTS_FOR_THREADS ? p->keys->threads : 1;
    uint32_t *marks = shared_pool_new(p->keys->pool, threads * t->columns, sizeof *marks);
#pragma omp parallel num_threads(threads)
    {
        uint32_t *last_group = marks + omp_get_thread_num() * t->columns;
        memset(last_group, 0xff, (size_t)t->columns * sizeof *marks);
#pragma omp for schedule(dynamic, GROUPS_IN_A_CHUNK)
        for (int64_t g = 0; g < w.count; g++) {
            uint32_t count = 0, *own = columns ? columns + starts[g] : NULL;
            const uint32_t wanted = columns ? starts[g + 1] - starts[g] : 0;
            for (int64_t outer = w.start[g]; outer < w.start[g + 1]; outer++)
                for (const uint32_t *c = w.column + w.begin[outer], *end = w.column + w.end[outer]; c < end; c++) {
                    const uint32_t column = *c;
                    if (count < wanted)
                        own[count] = column;
                    count += last_group[column] != g;
                    last_group[column] = (uint32_t)g;
                }
            if (!columns)
                starts[g + 1] = count;
        }
    }
}

/* Numbers the columns, by their coordinate if that leaves few gaps. Says whether it did so. */
static bool number_columns(const planning *p, const relation *columns)
{
    traversal *t = p->made;
    const int axis = __builtin_popcount(columns->loops) == 1 ? __builtin_ctz(columns->loops) : -1;
    const bool by_coordinate = axis >= 0 && p->result->shape[axis] <= COLUMNS_FOR_A_POINT * columns->count;
    t->columns = by_coordinate ? p->result->shape[axis] : columns->count;
    t->walk.column =
        by_coordinate ? columns->column[axis] : relation_match(p->keys, columns, columns, columns->loops, false);
    return by_coordinate;
}

static void find_product_pattern(const planning *p, const relation *rows, const relation *columns)
{
    traversal *t = p->made;
    const bool by_coordinate = number_columns(p, columns);
    uint32_t *starts = relation_list(p->keys, rows->count + 1);
    scan_columns(p, starts, NULL);
    int64_t count = starts[0] = 0;
    for (int64_t g = 0; g < rows->count; g++)
        starts[g + 1] = (uint32_t)(count += starts[g + 1]);
    uint32_t *found = relation_list(p->keys, count);
    scan_columns(p, starts, found);
    t->pattern = (relation){.count = count, .loops = rows->loops | columns->loops};
    FOR_EACH_BIT (own, columns->loops)
        t->pattern.column[own] = by_coordinate ? found : relation_gather(p->keys, columns->column[own], found, count);
    FOR_EACH_BIT (own, rows->loops) {
        uint32_t *repeated = relation_list(p->keys, count);
#pragma omp parallel for num_threads(p->keys->threads) if (count > PRODUCTS_FOR_THREADS)
        for (int64_t g = 0; g < rows->count; g++)
            for (int64_t e = starts[g], end = starts[g + 1]; e < end; e++)
                repeated[e] = rows->column[own][g];
        t->pattern.column[own] = repeated;
    }
    t->walk.row_start = starts;
    t->walk.row_column = found;
    t->walk.stride = sparse_width(p->result);
}

static void plan_pair(const planning *p)
{
    traversal *t = p->made;
    relation outer = points_of(p, p->form->outer), inner = points_of(p, p->form->inner);
    const uint32_t row_axes = axes_within(p, outer.loops);
    const relation rows = group_points(p, &outer, row_axes);
    inner = list_points(p, &inner, relation_order(p->points, &inner, inner.loops & outer.loops), true);
    relation_partners(p->points, &outer, &inner, &t->walk.begin, &t->walk.end);
    int64_t *work = shared_pool_new(p->keys->pool, rows.count + 1, sizeof *work), products = work[0] = 0;
    for (int64_t g = 0; g < rows.count; g++) {
        for (int64_t k = t->walk.start[g]; k < t->walk.start[g + 1]; k++)
            products += 1 + t->walk.end[k] - t->walk.begin[k];
        work[g + 1] = products;
    }
    t->work = work;
    const relation columns = keys_of(p, &inner, p->form->key_axes & ~row_axes);
    if (p->result->sparse_axes) {
        find_product_pattern(p, &rows, &columns);
    } else {
        t->walk.target = offsets_of(p, &rows);
        t->walk.column_target = offsets_of(p, &columns);
        if (p->form->longest_chain)
            number_columns(p, &columns);
    }
}

static void hold_lists(traversal *t, int reference_count)
{
    const sparse_walk *w = &t->walk;
    const void *const lists[] = {w->start,     w->target,     w->begin,         w->end, w->column,
                                 w->row_start, w->row_column, w->column_target, t->work};
    for (size_t k = 0; k < sizeof lists / sizeof *lists; k++)
        shared_pool_hold(&t->pool, lists[k]);
    for (int l = 0; l < NEST_MAX_LOOPS; l++) {
        shared_pool_hold(&t->pool, t->coordinates[l]);
        shared_pool_hold(&t->pool, t->pattern.column[l]);
    }
    for (int r = 1; r < reference_count; r++)
        shared_pool_hold(&t->pool, t->entries[r]);
}

void traversal_make(traversal *t, relations *w, const sparse_form *f, void *const *arrays, const sparse_data *base)
{
    const reference *left = &f->nest->references[0];
    loop axes[ARRAY_MAX_RANK];
    for (int axis = 0; axis < left->value->array->rank; axis++)
        axes[axis] = (loop){NULL, left->value->array->shape[axis]};
    relations keys = *w;
    keys.loops = axes;
    const planning p = {t, w, &keys, f, left, left->value->array, arrays};
    shared_pool_empty(&t->pool);
    *t = (traversal){0};
    if (f->inner) {
        plan_pair(&p);
    } else {
        relation points = points_of(&p, f->outer);
        points = within_conditions(&p, relation_spread(w, &points, f->listed));
        const relation groups = group_points(&p, &points, f->key_axes);
        if (p.result->sparse_axes)
            aim_at_sparse(&p, &groups, base);
        else
            aim_at_dense(&p, &groups);
    }
    t->walk.coordinates = t->coordinates;
    t->walk.entries = t->entries;
    hold_lists(t, f->nest->reference_count);
}
