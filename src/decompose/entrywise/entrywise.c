/* Between updates all columns have length 1. The mode that is updated takes the weights into its rows. */
#include "decompose/entrywise/entrywise.h"

#include "base/pages.h"
#include "base/stop.h"
#include "decompose/entrywise/observed.h"
#include "decompose/entrywise/row_problem.h"
#include "decompose/factor.h"
#include "decompose/mttkrp/csf_tree.h"
#include "decompose/rank_grid.h"
#include "decompose/row_routes.h"
#include "decompose/sparse_tensor.h"
#include "decompose/wide_start.h"

#include <math.h>
#include <omp.h>
#include <string.h>

enum {
    PARALLEL_WORK = 1 << 14, /* entries times components */
    TASKS_A_THREAD = 64,
    ROUGH_SWEEPS = 6,
    /* Of the first mode's rows, which recover the weights that a start lacks. */
    RESTART_STEPS = 10,
    PRUNED_STEPS = 2
};

/* Of the penalty on the weights during the start, against a typical row's Hessian. */
static const double FIRST_PENALTY = 0.1, LAST_PENALTY = 3e-5, LEAST_WEIGHT_SHARE = 1e-6;
/* Over-relaxation sets in once a sweep gains this share of what the one before did, and grows up to the second. */
static const double SLOW_GAINS = 0.3, STALLED_GAINS = 0.8, MOST_RELAXATION = 1.8;

/* A given start's rates are at least this, against a column's largest, so that every count is possible. */
static const double LEAST_START_RATE = 1e-12;

typedef struct entrywise {
    entry_cost cost;
    csf_tree *trees;      /* of each mode, with a fibre for each row that this rank owns */
    row_product *others;  /* of each mode */
    row_solver **solvers; /* of each thread */
    double *weights, *norms, *grams, *column_sums;
    double *ridges, *sums_of_others, *row_costs;
    double observed_share, mean; /* of the cells; of the observed ones */
    double deviance, null_deviance, last_gain, relaxation;
    long double *long_weights;
    bool has_weights;
    int first_steps; /* of the rows of the first update after a start */
} entrywise;

static int64_t matrix_size(const cp *d)
{
    return d->width * d->width;
}

/* Divides the columns by their norms, which it leaves in `norms`, and notes what the other modes need of them. A
 * column of zeros would stay so for good; it gets fresh numbers, and the norm 0. */
static void normalise(cp *d, int mode)
{
    const entrywise *s = d->entrywise;
    const cp_factor *f = &d->factors[mode];
    const int rank = d->settings.rank;
    double *gram = s->grams + mode * matrix_size(d), *scales = s->norms + d->width;
    factor_find_gram(d, mode);
    factor_normalise_gram(d, mode, s->norms, gram);
    memcpy(scales, s->norms, (size_t)rank * sizeof *scales);
    for (int r = 0; r < rank; r++)
        if (s->norms[r] == 0) {
            factor_seed_column(d, mode, r, 1, false);
            factor_find_gram(d, mode);
            factor_normalise_gram(d, mode, scales, gram);
        }

    double *sums = memset(s->column_sums + mode * d->width, 0, (size_t)rank * sizeof *sums);
    for (int r = 0; r < rank; r++)
        scales[r] = 1 / scales[r];
    for (int64_t at = f->owned_first; at < f->owned_first + f->owned_count; at++) {
        double *row = f->rows + at * d->width;
#pragma omp simd
        for (int r = 0; r < rank; r++) {
            row[r] *= scales[r];
            sums[r] += row[r];
        }
    }
    cp_reduce(d, sums, rank, REDUCE_SUM);
    row_routes_spread(d, f);
}

static void start_from_rows(cp *d, int mode)
{
    entrywise *s = d->entrywise;
    const cp_factor *f = &d->factors[mode];
    for (int64_t at = 0; loss_is_of_rates(s->cost) && at < f->count; at++)
        for (double *x = f->rows + at * d->width, *end = x + d->settings.rank; x < end; x++)
            *x = *x > LEAST_START_RATE ? *x : LEAST_START_RATE;
    normalise(d, mode);
    s->has_weights = false;
    s->deviance = s->last_gain = 0;
    s->relaxation = 1;
    s->first_steps = PRUNED_STEPS;
}

static void start(cp *d, int mode, const double *block)
{
    factor_load(d, mode, block, !d->settings.nonnegative);
    start_from_rows(d, mode);
    d->entrywise->first_steps = block ? RESTART_STEPS : 1;
}

/* Equal weights that give a non-negative model the data's mean. Other models start at 0. */
static void guess_weights(const cp *d)
{
    const entrywise *s = d->entrywise;
    double total = 0, cells = 1;
    for (int mode = 0; mode < d->order; mode++)
        cells *= (double)d->shape[mode];
    for (int r = 0; r < d->settings.rank; r++) {
        double product = 1;
        for (int mode = 0; mode < d->order; mode++)
            product *= s->column_sums[mode * d->width + r];
        total += product;
    }

    for (int r = 0; r < d->settings.rank; r++)
        if (d->settings.nonnegative)
            s->weights[r] = fabs(s->mean) * cells / total;
        else
            s->weights[r] = 0;
}

/* A penalty is on the sum of the weights, as a ridge that is the larger the lighter a component is. */
static row_problems problems_of(const cp *d, int mode, double penalty)
{
    const entrywise *s = d->entrywise;
    const int rank = d->settings.rank;
    double heaviest = 0;
    for (int r = 0; s->has_weights && r < rank; r++)
        heaviest = fmax(heaviest, s->weights[r]);

    for (int r = 0; r < rank; r++) {
        const double share = heaviest > 0 ? fmax(s->weights[r] / heaviest, LEAST_WEIGHT_SHARE) : 1;
        s->ridges[r] = d->settings.ridge + penalty * s->observed_share / share;
        s->sums_of_others[r] = 1;
        for (int other = 0; other < d->order; other++)
            s->sums_of_others[r] *= other == mode ? 1 : s->column_sums[other * d->width + r];
    }
    return (row_problems){.kernels = d->kernels,
                          .rank = rank,
                          .width = d->width,
                          .cost = s->cost,
                          .nonnegative = d->settings.nonnegative,
                          .ridges = s->ridges,
                          .relaxation = s->relaxation,
                          .column_sums = observed_lists_zeros(&d->settings) ? NULL : s->sums_of_others,
                          .others = s->others[mode],
                          .values = s->trees[mode].values};
}

/* A row is one thread's, so the threads change no bit of it. */
static void update_mode(cp *d, int mode, const row_problems *problems, bool finds_costs)
{
    entrywise *s = d->entrywise;
    const csf_tree *tree = &s->trees[mode];
    const int steps = !s->has_weights && (d->settings.nonnegative || s->cost != COST_SQUARES) ? s->first_steps : 1;
    if (!s->has_weights)
        guess_weights(d);

    const int threads = tree->entry_count * d->settings.rank >= PARALLEL_WORK ? d->settings.threads : 1;
    // NOLINTNEXTLINE(clang-analyzer-deadcode.DeadStores): the pragma reads it
    const int64_t task = 1 + tree->fibre_count / threads / TASKS_A_THREAD;
#pragma omp parallel for schedule(dynamic, task) num_threads(threads)
    for (int64_t fibre = 0; fibre < tree->fibre_count; fibre++) {
        row_solver *solver = s->solvers[omp_get_thread_num()];
        double *row = d->factors[mode].rows + tree->index[0][fibre] * d->width;
#pragma omp simd
        for (int r = 0; r < problems->rank; r++)
            row[r] *= s->weights[r];
        row_solver_begin(solver, problems, row, tree->starts[fibre], tree->starts[fibre + 1]);
        for (int step = 0; step < steps; step++)
            row_solver_step(solver);
        if (finds_costs)
            s->row_costs[fibre] = row_solver_cost(solver);
    }

    normalise(d, mode);
    memcpy(s->weights, s->norms, (size_t)d->settings.rank * sizeof *s->weights);
    s->has_weights = true;
}

/* All that depends on the rank. */
static void allocate(arena *a, cp *d)
{
    entrywise *s = d->entrywise;
    s->others = ARENA_NEW(a, row_product, d->order);
    for (int mode = 0; mode < d->order; mode++) {
        row_operand *operands = ARENA_NEW(a, row_operand, d->order - 1);
        for (int level = 1; s->trees[mode].entry_count && level < d->order; level++)
            operands[level - 1] =
                (row_operand){s->trees[mode].index[level], d->factors[(mode + level) % d->order].rows};
        s->others[mode] = (row_product){.count = d->order - 1, .operands = operands};
    }
    s->solvers = ARENA_NEW(a, row_solver *, d->settings.threads);
    for (int thread = 0; thread < d->settings.threads; thread++)
        s->solvers[thread] = row_solver_new(a, d->width);

    s->weights = ARENA_NEW(a, double, d->width);
    s->long_weights = ARENA_NEW(a, long double, d->width);
    s->norms = ARENA_NEW(a, double, d->order * d->width);
    s->grams = ARENA_NEW(a, double, d->order *matrix_size(d));
    s->column_sums = ARENA_NEW(a, double, d->order * d->width);
    s->ridges = PAGES_NEW(a, double, d->width);
    s->sums_of_others = PAGES_NEW(a, double, d->width);
}

static void allocate_wide(arena *a, const cp *d, cp *wide)
{
    wide->entrywise = ARENA_COPY(a, d->entrywise, 1);
    allocate(a, wide);
}

/* Without a penalty, spare components grow without bound in the cells that are not observed. This one sets them to 0,
 * and as it falls they come back, one by one, for the terms that the others have left. */
static bool sweep_wide(cp *wide, double progress, double *fit, hbltile_diag *diag)
{
    *fit = 0;
    const double penalty = FIRST_PENALTY * pow(LAST_PENALTY / FIRST_PENALTY, progress);
    for (int mode = 0; mode < wide->order; mode++) {
        row_problems problems = problems_of(wide, mode, penalty);
        problems.roughly = true;
        update_mode(wide, mode, &problems, false);
    }
    return isfinite(wide->entrywise->weights[0]) || cp_broke_down(wide, diag);
}

static pruned_model model_of(const cp *d)
{
    const entrywise *s = d->entrywise;
    for (int r = 0; r < d->settings.rank; r++)
        s->long_weights[r] = s->weights[r];
    for (int64_t at = 0; at < d->order * d->width; at++)
        s->norms[at] = 1;
    return (pruned_model){s->grams, s->norms, s->long_weights};
}

/* On random tensors of rank 5 with 8% observed, these took the share of runs that found the factors from half to all.
 */
static const wide_stage QUICK_STAGES[] = {{1, 10}, {0, 0}}, SLOW_STAGES[] = {{1, 30}, {0, 0}};
static const wide_method wide_entrywise = {QUICK_STAGES,    SLOW_STAGES, 1,       allocate_wide,
                                           start_from_rows, sweep_wide,  model_of};

/* Pruning judges by squares, which does not suit rates. They start with multiplicative steps, since Newton's would set
 * most of them to 0 before the components have parted. */
static bool start_from_seed(cp *d, hbltile_diag *diag)
{
    if (!loss_is_of_rates(d->entrywise->cost))
        return wide_start(d, &wide_entrywise, diag);

    for (int mode = 0; mode < d->order; mode++)
        start(d, mode, NULL);
    for (int sweep = 0; sweep < ROUGH_SWEEPS; sweep++) {
        if (!cp_agree(d, stop_check(diag), diag))
            return false;
        for (int mode = 0; mode < d->order; mode++) {
            row_problems problems = problems_of(d, mode, 0);
            problems.roughly = true;
            update_mode(d, mode, &problems, false);
        }
    }
    return true;
}

/* Any step of less than twice the way to a quadratic's minimum lowers it, and longer steps speed up sweeps that gain
 * slowly (Oseledets, Rakhuba and Uschmajew, 2023). */
static void choose_relaxation(entrywise *s, double gain)
{
    const double ratio = s->last_gain > 0 ? gain / s->last_gain : 0;
    const double slowness = fmin(1, fmax(0, (ratio - SLOW_GAINS) / (STALLED_GAINS - SLOW_GAINS)));
    s->relaxation = 0.5 * (s->relaxation + 1 + (MOST_RELAXATION - 1) * slowness);
    s->last_gain = gain;
}

static bool sweep(cp *d, double *fit, hbltile_diag *diag)
{
    entrywise *s = d->entrywise;
    for (int mode = 0; mode < d->order; mode++) {
        const row_problems problems = problems_of(d, mode, 0);
        update_mode(d, mode, &problems, mode == d->order - 1);
    }

    long double cost = 0;
    for (int64_t fibre = 0; fibre < s->trees[d->order - 1].fibre_count; fibre++)
        cost += s->row_costs[fibre];
    const double before = s->deviance;
    s->deviance = (double)(2 * cost);
    cp_reduce(d, &s->deviance, 1, REDUCE_SUM);
    s->deviance = s->deviance < 0 ? 0 : s->deviance;
    choose_relaxation(s, before - s->deviance);
    *fit = 1 - sqrt(s->deviance / s->null_deviance);
    return isfinite(*fit) || cp_broke_down(d, diag);
}

static void copy_result(const cp *d, int number, double *data)
{
    if (number < d->order)
        factor_copy_block(d, number, NULL, data);
    else
        memcpy(data, d->entrywise->weights, (size_t)d->settings.rank * sizeof *data);
}

static const cp_method entrywise_method = {start, start_from_seed, sweep, NULL, NULL, copy_result};

double entrywise_deviance(const cp *d)
{
    return d->entrywise->deviance;
}

/* The fit is measured against the model 0 for squares, and else against the best constant. If that is exact, any
 * positive number serves. */
static void measure_data(cp *d, const coo *t)
{
    entrywise *s = d->entrywise;
    double cells = 1;
    for (int mode = 0; mode < d->order; mode++)
        cells *= (double)d->shape[mode];
    const double observed = observed_lists_zeros(&d->settings) ? (double)d->entries : cells;
    s->observed_share = observed / cells;

    long double total = 0, entropy = 0;
    for (int64_t entry = 0; entry < t->count; entry++) {
        const double x = t->values[entry];
        total += x;
        entropy += s->cost == COST_COUNTS && x > 0 && x != 1 ? x * log(x) : 0;
    }
    double sums[] = {(double)total, (double)entropy};
    cp_reduce(d, sums, 2, REDUCE_SUM);
    s->mean = sums[0] / observed;

    const double ones = sums[0], zeros = observed - ones, rounding = 1e-12 * (fabs(sums[1]) + sums[0]);
    if (s->cost == COST_SQUARES)
        s->null_deviance = d->squared_norm;
    else if (s->cost == COST_COUNTS)
        s->null_deviance = 2 * (sums[1] - sums[0] * log(s->mean));
    else
        s->null_deviance = zeros > 0 ? -2 * (ones * log(s->mean) + zeros * log1p(-s->mean)) : 0;
    if (s->cost != COST_SQUARES && !(s->null_deviance > rounding))
        s->null_deviance = sums[0];
}

/* Each mode's list becomes the entries of the rows that this rank is to own, and all are numbered by the rows that it
 * then needs. They stay canonical, since they come from ranks whose slices of the first mode are in order. */
static void deal_lists(cp *d, const coo *observed, coo *lists)
{
    const int64_t cut_count = d->comm->size + 1;
    int64_t *cuts = ARENA_NEW(&d->arena, int64_t, d->order * cut_count), count = 0;
    for (int mode = 0; mode < d->order; mode++) {
        lists[mode] = rank_grid_deal_slices(d, &d->plan_arena, observed, mode, cuts + mode * cut_count);
        count += lists[mode].count;
    }
    arena_free(&d->tensor_arena);

    coo all = coo_new(&d->tensor_arena, d->order, d->shape, count);
    int64_t first = 0;
    for (coo *list = lists; list < lists + d->order; first += list++->count) {
        int32_t **index = ARENA_NEW(&d->tensor_arena, int32_t *, d->order);
        for (int mode = 0; mode < d->order; mode++)
            index[mode] = memcpy(all.index[mode] + first, list->index[mode], (size_t)list->count * sizeof **index);
        double *values = memcpy(all.values + first, list->values, (size_t)list->count * sizeof *values);
        *list = (coo){d->order, all.shape, list->count, index, values};
    }
    arena_free(&d->plan_arena);
    for (int mode = 0; mode < d->order; mode++)
        sparse_tensor_number_rows(d, &all, mode, span_whole(d->shape[mode]), cuts + mode * cut_count);
}

bool entrywise_make(cp *d, const cp_tensor *tensor, const cp_tensor *mask, hbltile_diag *diag)
{
    coo observed, *lists = ARENA_NEW(&d->arena, coo, d->order);
    if (!observed_list(d, tensor, mask, &observed, diag))
        return false;
    sparse_tensor_count(d, &observed);
    if (!d->entries && d->settings.mask)
        return DIAG_FAIL(diag, HBLTILE_INVALID, NOWHERE, "the mask leaves no entry of %s observed", d->name);

    if (d->comm)
        deal_lists(d, &observed, lists);
    for (int mode = 0; !d->comm && mode < d->order; mode++) {
        sparse_tensor_number_rows(d, &observed, mode, (span){0}, NULL);
        lists[mode] = observed;
    }
    if (!cp_allocate(d, sparse_tensor_squares(lists), diag))
        return false;

    entrywise *s = d->entrywise = ARENA_NEW(&d->arena, entrywise, 1);
    s->cost = loss_cost_of(&d->settings);
    s->trees = ARENA_NEW(&d->arena, csf_tree, d->order);
    s->row_costs = ARENA_NEW(&d->arena, double, d->factors[d->order - 1].count);
    for (int mode = 0; mode < d->order; mode++)
        if (lists[mode].count)
            s->trees[mode] = csf_tree_build(&d->plan_arena, &d->scratch, &lists[mode], mode, 1, d->settings.threads);
    allocate(&d->arena, d);
    measure_data(d, lists);
    d->method = &entrywise_method;
    return true;
}
