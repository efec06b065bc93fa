#include "decompose/mttkrp/mttkrp.h"

#include "base/pages.h"
#include "decompose/mttkrp/csf_tree.h"

#include <string.h>

/* Stretches have equal numbers of entries, however skewed the slices. Several for each thread even out the rest. */
enum { STRETCH_ENTRIES = 8192, STRETCHES_A_PART = 16 };

typedef struct {
    tree_walk walk;
    int parts, stretch_count;
    walk_stretch *stretches;
    double *result;
    int64_t rows;
    bool has_empty_rows;
} pass;

struct mttkrp {
    const row_kernels *kernels;
    mttkrp_model model;
    const mttkrp_plan *plan;
    csf_tree *trees;
    pass *passes;
    int *first_pass; /* of each mode, and their end */
    double *kept, *private_rows;
    int64_t bytes;
};

typedef struct {
    arena *arena;
    const mttkrp_model *model;
    const mttkrp_plan *plan;
    double *const *factors;
    mttkrp *made;
    csf_tree *trees;
} builder;

static bool is_large(const builder *b, int64_t rows)
{
    return rows * b->model->width * (int64_t)sizeof(double) > b->model->near_bytes / 2;
}

static double *kept_rows(const builder *b, const dimension_node *node)
{
    return b->made->kept + node->offset * b->model->width;
}

/* The levels of one tier that are not the node's own; in the lower tier also the parent's rows, if it is kept. */
static row_product product_of(const builder *b, const dimension_node *node, bool upper)
{
    const csf_tree *tree = &b->trees[node->tree];
    const dimension_node *parent = &b->plan->nodes[node->parent];
    row_operand *operands = ARENA_NEW(b->arena, row_operand, tree->order + 1);
    row_product product = {.operands = operands};
    for (int far = 1; far >= 0; far--) {
        product.far_count = product.count;
        if (!upper && tree->origins && far == is_large(b, tree->entry_count))
            operands[product.count++] = (row_operand){tree->origins, kept_rows(b, parent)};
        for (int level = upper ? 0 : tree->cut; level < (upper ? tree->cut : tree->order); level++) {
            const int mode = parent->modes.first + (tree->lead + level) % tree->order;
            if ((mode < node->modes.first || mode >= node->modes.end) && far == mttkrp_model_is_far(b->model, mode))
                operands[product.count++] = (row_operand){tree->index[level], b->factors[mode]};
        }
    }
    return product;
}

static int64_t fibre_of(const tree_walk *w, int64_t entry)
{
    int64_t low = 0, high = w->fibre_count;
    while (high - low > 1) {
        const int64_t middle = low + (high - low) / 2;
        *(w->starts[middle] <= entry ? &low : &high) = middle;
    }
    return low;
}

static void cut_stretches(const builder *b, pass *p)
{
    const tree_walk *w = &p->walk;
    const int64_t each = max64(1, min64(STRETCHES_A_PART, w->entry_count / STRETCH_ENTRIES / p->parts));
    p->stretch_count = (int)min64(w->entry_count, p->parts * each);
    p->stretches = ARENA_NEW(b->arena, walk_stretch, p->stretch_count);
    for (int n = 0; n < p->stretch_count; n++) {
        walk_stretch *s = &p->stretches[n];
        s->first = w->entry_count * n / p->stretch_count;
        s->end = w->entry_count * (n + 1) / p->stretch_count;
        s->fibre = fibre_of(w, s->first);
        s->result = p->result;
        if (w->kind != WALK_STORE_FIBRES) {
            if (n % p->parts)
                s->result = b->made->private_rows + (n % p->parts - 1) * p->rows * w->width;
        } else if (s->first > w->starts[s->fibre] ||
                   (s->fibre && w->targets && w->targets[s->fibre - 1] == w->targets[s->fibre])) {
            s->carry = PAGES_NEW(b->arena, double, w->width);
        }
    }
}

static pass pass_of(const builder *b, const dimension_node *node)
{
    const csf_tree *tree = &b->trees[node->tree];
    const int mode = node->modes.first;
    const int level = (mode - b->plan->nodes[node->parent].modes.first - tree->lead + tree->order) % tree->order;
    const bool leaf = node->modes.end == mode + 1;
    pass p = {.parts = node->parts, .result = leaf ? b->factors[mode] : kept_rows(b, node)};
    p.rows = leaf ? b->model->shape[mode] : tree->fibre_count;
    p.has_empty_rows = p.rows > mttkrp_model_rows(b->model, node->modes);
    p.walk = (tree_walk){.kind = level == 0          ? WALK_STORE_FIBRES
                                 : level < tree->cut ? WALK_ADD_FIBRES
                                                     : WALK_ADD_ENTRIES,
                         .width = b->model->width,
                         .fibre_count = tree->fibre_count,
                         .entry_count = tree->entry_count,
                         .starts = tree->starts,
                         .values = tree->values,
                         .upper = product_of(b, node, true),
                         .lower = product_of(b, node, false),
                         .targets = leaf ? tree->index[level] : NULL,
                         .far_targets = level ? mttkrp_model_is_far(b->model, mode) : is_large(b, p.rows)};
    cut_stretches(b, &p);
    return p;
}

/* A kept node's coordinates are the upper levels of the tree that makes it (vCSF; Li et al., 2017). */
static coo coordinates_of(const mttkrp *m, const coo *whole, int n)
{
    const dimension_node *node = &m->plan->nodes[n];
    const csf_tree *tree = &m->trees[node->tree];
    return n ? (coo){tree->cut, whole->shape + node->modes.first, tree->fibre_count, tree->index, NULL} : *whole;
}

mttkrp *mttkrp_at_width(arena *a, const mttkrp *m, const row_kernels *kernels, int64_t width, double *const *factors)
{
    const mttkrp_plan *plan = m->plan;
    mttkrp *made = ARENA_COPY(a, m, 1);
    made->kernels = kernels;
    made->model.width = width;
    made->passes = ARENA_NEW(a, pass, plan->node_count - 1);
    made->first_pass = ARENA_NEW(a, int, m->model.order + 1);
    made->kept = PAGES_NEW(a, double, plan->kept_rows *width);
    made->private_rows = PAGES_NEW(a, double, plan->private_rows *width);

    const builder b = {a, &made->model, plan, factors, made, m->trees};
    for (int n = 1; n < plan->node_count; n++) {
        made->passes[n - 1] = pass_of(&b, &plan->nodes[n]);
        made->first_pass[plan->nodes[n].modes.first + 1] = n;
    }
    return made;
}

mttkrp *mttkrp_build(arena *a, arena *scratch, const coo *t, const mttkrp_model *model, const mttkrp_plan *plan,
                     const row_kernels *kernels, double *const *factors)
{
    mttkrp m = {.model = *model, .plan = plan, .trees = ARENA_NEW(a, csf_tree, plan->tree_count)};
    m.model.shape = ARENA_COPY(a, model->shape, model->order);
    m.bytes = (plan->kept_rows + plan->private_rows) * model->width * (int64_t)sizeof(double);
    for (const dimension_node *node = plan->nodes + 1; node < plan->nodes + plan->node_count; node++) {
        const tree_shape *shape = &plan->trees[node->tree];
        if (!m.trees[node->tree].order) {
            const coo source = coordinates_of(&m, t, node->parent);
            m.trees[node->tree] = csf_tree_build(a, scratch, &source, shape->lead, shape->cut, model->threads);
            m.bytes += m.trees[node->tree].bytes;
        }
    }
    return mttkrp_at_width(a, &m, kernels, model->width, factors);
}

bool mttkrp_shares_tensor(const mttkrp_plan *plan)
{
    for (const tree_shape *tree = plan->trees; tree < plan->trees + plan->tree_count; tree++)
        if (tree->lead == 0 && tree->source.end - tree->source.first == plan->nodes[0].modes.end)
            return true;
    return false;
}

int64_t mttkrp_bytes(const mttkrp *m)
{
    return m->bytes;
}

/* All threads or one: OpenMP would end the threads that a smaller team leaves out, and start them again. */
static int team(const mttkrp *m, const pass *p)
{
    return p->parts > 1 ? m->model.threads : 1;
}

static void clear(const pass *p, double *rows)
{
    memset(rows, 0, (size_t)(p->rows * p->walk.width) * sizeof *rows);
}

static void store_rows(const mttkrp *m, const pass *p)
{
    if (p->has_empty_rows)
        clear(p, p->result);
    if (p->stretch_count > p->parts) {
#pragma omp parallel for schedule(dynamic) num_threads(team(m, p))
        for (int s = 0; s < p->stretch_count; s++)
            m->kernels->walk(&p->walk, &p->stretches[s]);
    } else { /* so small that each thread's part is still in its cache */
#pragma omp parallel for schedule(static, 1) num_threads(team(m, p))
        for (int s = 0; s < p->stretch_count; s++)
            m->kernels->walk(&p->walk, &p->stretches[s]);
    }
    for (const walk_stretch *s = p->stretches; s < p->stretches + p->stretch_count; s++) {
        double *row = p->result + (p->walk.targets ? p->walk.targets[s->fibre] : s->fibre) * p->walk.width;
        for (int64_t column = 0; s->carry && column < p->walk.width; column++)
            row[column] += s->carry[column];
    }
}

static void add_rows(const mttkrp *m, const pass *p)
{
#pragma omp parallel for schedule(static, 1) num_threads(team(m, p))
    for (int part = 0; part < p->parts; part++) {
        clear(p, part ? m->private_rows + (part - 1) * p->rows * p->walk.width : p->result);
        for (int s = part; s < p->stretch_count; s += p->parts)
            m->kernels->walk(&p->walk, &p->stretches[s]);
    }
}

void mttkrp_run(const mttkrp *m, int mode, row_update *rest)
{
    for (const pass *p = m->passes + m->first_pass[mode]; p < m->passes + m->first_pass[mode + 1]; p++) {
        const bool stores = p->walk.kind == WALK_STORE_FIBRES;
        (stores ? store_rows : add_rows)(m, p);
        rest->addend_count = stores ? 0 : p->parts - 1;
        rest->addends = m->private_rows;
        rest->addend_stride = p->rows * p->walk.width;
    }
}
