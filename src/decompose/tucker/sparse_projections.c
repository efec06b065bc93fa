/* The walk of an MTTKRP multiplies in the last level's factor, which leaves a row for each fibre. A slice's result is
 * then a matrix product over its fibres: of those rows, and the Kronecker products of the levels between. */
#include "decompose/tucker/sparse_projections.h"

#include "base/pages.h"
#include "decompose/mttkrp/csf_tree.h"

#include <omp.h>
#include <string.h>

enum {
    CHUNK = 64,              /* fibres whose rows are held at once */
    PARALLEL_WORK = 1 << 16, /* multiply-adds */
    TASKS_A_THREAD = 64
};

typedef struct {
    csf_tree tree;
    int64_t *slices; /* the first fibre of each row, and their end */
    int64_t between; /* the product of the ranks of the levels between the first and the last */
} mode_tree;

/* One thread's. */
typedef struct {
    double *fibres, *products, *sum;
} workspace;

struct sparse_projections {
    mode_tree *modes;
    workspace *workspaces;
};

static int mode_at(const cp *d, const csf_tree *tree, int level)
{
    return (tree->lead + level) % d->order;
}

static mode_tree build(cp *d, const coo *t, int mode)
{
    mode_tree m = {.tree = {.lead = mode}, .between = 1};
    if (t->count)
        m.tree = csf_tree_build(&d->plan_arena, &d->scratch, t, mode, d->order - 1, d->settings.threads);
    for (int level = 1; level < d->order - 1; level++)
        m.between *= cp_rank_of(d, mode_at(d, &m.tree, level));

    const int64_t rows = d->factors[mode].count;
    m.slices = ARENA_NEW(&d->plan_arena, int64_t, rows + 1);
    for (int64_t fibre = 0; fibre < m.tree.fibre_count; fibre++)
        m.slices[m.tree.index[0][fibre] + 1]++;
    for (int64_t row = 0; row < rows; row++)
        m.slices[row + 1] += m.slices[row];
    return m;
}

sparse_projections *sparse_projections_make(cp *d, const coo *t)
{
    arena *a = &d->arena;
    sparse_projections *p = ARENA_NEW(a, sparse_projections, 1);
    p->modes = ARENA_NEW(a, mode_tree, d->order);
    int64_t between = 0;
    for (int mode = 0; mode < d->order; mode++) {
        p->modes[mode] = build(d, t, mode);
        between = max64(between, p->modes[mode].between + ROW_BLOCK);
    }

    p->workspaces = ARENA_NEW(a, workspace, d->settings.threads);
    for (workspace *w = p->workspaces; w < p->workspaces + d->settings.threads; w++)
        *w = (workspace){PAGES_NEW(a, double, CHUNK * d->width), PAGES_NEW(a, double, CHUNK *max64(between, d->width)),
                         PAGES_NEW(a, double, between * d->width)};
    return p;
}

/* Each level spreads the product so far in place, from its end. */
static void kronecker(const cp *d, const csf_tree *tree, int64_t fibre, double *product)
{
    product[0] = 1;
    int64_t length = 1;
    for (int level = 1; level < d->order - 1; level++) {
        const int mode = mode_at(d, tree, level), rank = cp_rank_of(d, mode);
        const double *row = d->factors[mode].rows + tree->index[level][fibre] * d->width;
        for (int64_t k = length - 1; k >= 0; k--) {
            const double scale = product[k];
#pragma omp simd
            for (int r = 0; r < rank; r++)
                product[k * rank + r] = scale * row[r];
        }
        length *= rank;
    }
}

static void project_slice(const cp *d, const mode_tree *m, const workspace *w, int64_t row, double *result)
{
    const csf_tree *tree = &m->tree;
    const int last = mode_at(d, tree, d->order - 1), rank = cp_rank_of(d, last);
    memset(w->sum, 0, (size_t)(m->between * d->width) * sizeof *w->sum);
    for (int64_t first = m->slices[row]; first < m->slices[row + 1]; first += CHUNK) {
        const int64_t count = min64(CHUNK, m->slices[row + 1] - first);
        const row_operand lower = {tree->index[d->order - 1], d->factors[last].rows};
        const tree_walk walk = {
            WALK_STORE_FIBRES,      d->width, count, tree->entry_count, tree->starts + first, tree->values,
            .lower = {1, 0, &lower}};
        d->kernels->walk(&walk, &(walk_stretch){0, tree->starts[first], tree->starts[first + count], w->fibres, NULL});

        int64_t stride = m->between;
        if (d->order == 3) {
            const row_operand only = {tree->index[1], d->factors[mode_at(d, tree, 1)].rows};
            stride = d->width;
            d->kernels->gather((row_list){w->products, count, stride}, &(row_product){1, 0, &only}, first);
        }
        for (int64_t k = 0; d->order != 3 && k < count; k++)
            kronecker(d, tree, first + k, w->products + k * stride);
        d->kernels->multiply(
            &(row_matrix_product){w->sum, w->products, w->fibres, m->between, count, stride, d->width, true, false});
    }
    for (int64_t k = 0; k < m->between; k++)
        memcpy(result + k * rank, w->sum + k * d->width, (size_t)rank * sizeof *result);
}

void sparse_projections_run(const cp *d, const sparse_projections *p, int mode, double *matrix)
{
    const mode_tree *m = &p->modes[mode];
    const int64_t rows = d->factors[mode].count,
                  columns = m->between * cp_rank_of(d, mode_at(d, &m->tree, d->order - 1));
    const int threads = m->tree.fibre_count * columns >= PARALLEL_WORK ? d->settings.threads : 1;
    // NOLINTNEXTLINE(clang-analyzer-deadcode.DeadStores): the pragma reads it
    const int64_t task = 1 + rows / threads / TASKS_A_THREAD;
#pragma omp parallel for schedule(dynamic, task) num_threads(threads)
    for (int64_t row = 0; row < rows; row++)
        project_slice(d, m, &p->workspaces[omp_get_thread_num()], row, matrix + row * columns);
}
