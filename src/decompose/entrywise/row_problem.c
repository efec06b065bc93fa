/* A row takes a Newton step, with its own Hessian (Hansen, Plantenga and Kolda, 2015). A row of rates with few entries
 * has a singular one, and takes the multiplicative steps of Chi and Kolda (2012), which cost far less. */
#include "decompose/entrywise/row_problem.h"

#include "base/pages.h"
#include "base/random.h"

#include <float.h>
#include <math.h>
#include <string.h>

enum {
    CHUNK = 128,               /* entries whose rows of the Khatri-Rao product are held at once, in the first cache */
    NEWTON_ENTRIES_A_RANK = 4, /* from which a row of rates takes Newton steps */
    MULTIPLICATIVE_STEPS = 2,
    MIN_PASSES = 4, /* of coordinate descent; more, as they cost little beside the Hessian */
    MAX_PASSES = 64,
    MAX_HALVINGS = 30,
    SAMPLED_ENTRIES = 8192 /* of a long row, in a rough step */
};

static const double SHIFT = 1e-12;       /* of the Hessian's trace: a singular problem gets nearly its least solution */
static const double LEAST_STEP = 1e-9;   /* of a row; whether a shorter one descends is lost in rounding */
static const double LEAST_SHARE = 1e-12; /* of a row's largest rate, so that multiplying can bring the others back */

struct row_solver {
    const row_problems *p;
    double *x;
    int64_t first, end;
    int64_t gap;  /* the mean number of chunks from one that a Newton step visits to the next */
    double share; /* of the entries that it visits */
    int64_t held; /* the first entry of the chunk in `rows`, or -1 */
    row_list rows;
    double *scaled, *model, *moved, *along, *slopes, *curvatures, *ones; /* for each entry of a chunk */
    double *hessian, *root;
    double *gradient, *step, *sums, *spare; /* a row each */
};

row_solver *row_solver_new(arena *a, int64_t width)
{
    row_solver *s = PAGES_NEW(a, row_solver, 1);
    s->rows = (row_list){PAGES_NEW(a, double, CHUNK *width), 0, width};
    s->scaled = PAGES_NEW(a, double, CHUNK *width);
    double **lists[] = {&s->model, &s->moved, &s->along, &s->slopes, &s->curvatures, &s->ones};
    for (size_t k = 0; k < sizeof lists / sizeof *lists; k++)
        *lists[k] = PAGES_NEW(a, double, CHUNK);
    for (int k = 0; k < CHUNK; k++)
        s->ones[k] = 1;

    s->hessian = PAGES_NEW(a, double, width *width);
    s->root = PAGES_NEW(a, double, width *width);
    s->gradient = PAGES_NEW(a, double, width);
    s->step = PAGES_NEW(a, double, width);
    s->sums = PAGES_NEW(a, double, width);
    s->spare = PAGES_NEW(a, double, width);
    return s;
}

static size_t row_bytes(const row_solver *s)
{
    return (size_t)s->p->width * sizeof(double);
}

/* Makes the chunk from this entry on the one that is held. Its models are not computed. */
static loss_entries hold_chunk(row_solver *s, int64_t first)
{
    if (s->held != first) {
        s->held = first;
        s->rows.count = min64(CHUNK, s->end - first);
        s->p->kernels->gather(s->rows, &s->p->others, first);
    }
    return (loss_entries){s->p->cost, s->rows.count, s->p->values + first, s->model};
}

static loss_entries model_chunk(row_solver *s, int64_t first)
{
    const loss_entries chunk = hold_chunk(s, first);
    s->p->kernels->dots(s->rows, s->x, s->model);
    return chunk;
}

/* `sums` becomes the gradient of the term that the loss leaves out. */
void row_solver_begin(row_solver *s, const row_problems *problems, double *x, int64_t first, int64_t end)
{
    s->p = problems;
    s->x = x;
    s->first = first;
    s->end = end;
    s->held = -1;
    s->gap = problems->roughly && !loss_is_of_rates(problems->cost) ? max64(1, (end - first) / SAMPLED_ENTRIES) : 1;
    s->share = 1 / (double)s->gap;
    if (problems->column_sums) {
        memcpy(s->sums, problems->column_sums, row_bytes(s));
        return;
    }

    memset(s->sums, 0, row_bytes(s));
    for (int64_t at = first; loss_is_of_rates(problems->cost) && at < end; at += CHUNK) {
        hold_chunk(s, at);
        problems->kernels->combine(s->rows, s->ones, s->sums);
    }
}

static double dot(const row_solver *s, const double *x, const double *y)
{
    double sum = 0;
    for (int r = 0; r < s->p->rank; r++)
        sum += x[r] * y[r];
    return sum;
}

double row_solver_cost(row_solver *s)
{
    double cost = dot(s, s->x, s->sums);
    for (int64_t at = s->first; at < s->end; at += CHUNK)
        cost += loss_sum(model_chunk(s, at));
    return cost;
}

/* Expectation maximisation: with n the counts that a component is expected to have made, its new x solves
 * x (sum + ridge x) = n. */
static void multiply_rates(row_solver *s)
{
    const row_problems *p = s->p;
    memset(s->gradient, 0, row_bytes(s));
    for (int64_t at = s->first; at < s->end; at += CHUNK) {
        loss_slopes(model_chunk(s, at), s->slopes);
        p->kernels->combine(s->rows, s->slopes, s->gradient);
    }

    double largest = 0;
    for (int r = 0; r < p->rank; r++) {
        const double counts = -s->x[r] * s->gradient[r], sum = s->sums[r];
        const double divisor = p->ridges[r] > 0 ? 0.5 * (sum + sqrt(sum * sum + 4 * p->ridges[r] * counts)) : sum;
        s->x[r] = counts / (divisor + DBL_MIN);
        largest = s->x[r] > largest ? s->x[r] : largest;
    }
    const double least = LEAST_SHARE * largest;
    for (int r = 0; r < p->rank; r++)
        s->x[r] = s->x[r] > least ? s->x[r] : least;
}

/* The gaps vary, so that a sample does not fall into step with the fibres. */
static int64_t next_chunk(const row_solver *s, int64_t first)
{
    if (s->gap == 1)
        return first + CHUNK;
    uint64_t state = (uint64_t)(first - s->first);
    return first + CHUNK * random_between(&state, 1, 2 * s->gap - 1);
}

static row_list square(const row_solver *s, double *matrix)
{
    return (row_list){matrix, s->p->rank, s->p->width};
}

/* The Hessian's upper triangle and the gradient. For squares, that is the gradient at 0, which needs no models. */
static void differentiate(row_solver *s)
{
    const row_problems *p = s->p;
    const bool is_linear = p->cost == COST_SQUARES;
    memset(s->hessian, 0, (size_t)p->width * row_bytes(s));
    for (int r = 0; r < p->width; r++)
        s->gradient[r] = is_linear ? 0 : s->sums[r] + s->share * p->ridges[r] * s->x[r];

    for (int64_t at = s->first; at < s->end; at = next_chunk(s, at)) {
        const loss_entries chunk = is_linear ? hold_chunk(s, at) : model_chunk(s, at);
        if (!is_linear) {
            loss_slopes(chunk, s->slopes);
            loss_curvatures(chunk, s->slopes, s->curvatures);
            p->kernels->scale(s->rows, s->curvatures, s->scaled);
        }
        p->kernels->combine(s->rows, is_linear ? chunk.data : s->slopes, s->gradient);
        p->kernels->multiply(&(row_matrix_product){s->hessian, is_linear ? s->rows.data : s->scaled, s->rows.data,
                                                   p->rank, chunk.count, p->width, p->width, true, true});
    }

    double trace = 0;
    for (int r = 0; r < p->rank; r++)
        trace += s->hessian[r * p->width + r];
    for (int r = 0; r < p->rank; r++) {
        s->hessian[r * p->width + r] += s->share * p->ridges[r] + SHIFT * trace;
        s->gradient[r] = is_linear ? -s->gradient[r] : s->gradient[r];
    }
}

/* The step to the minimum of the quadratic, or none if its Hessian is 0 or not finite. */
static void solve(row_solver *s, double *step)
{
    const row_problems *p = s->p;
    memset(step, 0, row_bytes(s));
    if (!p->kernels->invert_factor(s->hessian, s->root, p->rank, p->width, 0))
        return;

    p->kernels->dots(square(s, s->root), s->gradient, s->spare);
    for (int r = 0; r < p->rank; r++)
        s->spare[r] = -s->spare[r];
    p->kernels->combine(square(s, s->root), s->spare, step);
}

/* From x towards the quadratic's least point that is not negative. */
static void descend(row_solver *s, double *x)
{
    const row_problems *p = s->p;
    for (int64_t i = 0; i < p->rank; i++)
        for (int64_t j = 0; j < i; j++)
            s->hessian[i * p->width + j] = s->hessian[j * p->width + i];
    if (p->cost == COST_SQUARES)
        p->kernels->combine(square(s, s->hessian), x, s->gradient);

    const int passes = (int)min64(MAX_PASSES, MIN_PASSES + (s->end - s->first) / p->rank);
    p->kernels->descend((row_list){x, 1, p->width}, s->gradient, s->hessian, p->rank, passes);
}

/* A convex f has f(t) - f(0) <= (f'(t/2) + f'(t)) t / 2. That tells a descent from slopes alone, which are cheaper than
 * costs and do not cancel. The full step on a quadratic passes. */
static bool descends(row_solver *s, double length)
{
    const row_problems *p = s->p;
    double slopes = 0;
    for (int r = 0; r < p->rank; r++)
        slopes += s->step[r] * (2 * s->sums[r] + s->share * p->ridges[r] * (2 * s->x[r] + 1.5 * length * s->step[r]));
    for (int64_t at = s->first; at < s->end; at = next_chunk(s, at)) {
        loss_entries chunk = model_chunk(s, at);
        p->kernels->dots(s->rows, s->step, s->along);
        chunk.model = s->moved;
        for (int half = 1; half <= 2; half++) {
            const double t = 0.5 * half * length;
#pragma omp simd
            for (int64_t k = 0; k < chunk.count; k++)
                s->moved[k] = s->model[k] + t * s->along[k];
            if (p->nonnegative) /* but for rounding, they are not negative */
#pragma omp simd
                for (int64_t k = 0; k < chunk.count; k++)
                    s->moved[k] = fabs(s->moved[k]);
            loss_slopes(chunk, s->slopes);
#pragma omp simd reduction(+ : slopes)
            for (int64_t k = 0; k < chunk.count; k++)
                slopes += s->slopes[k] * s->along[k];
        }
    }
    return slopes <= 0;
}

static void take_newton_step(row_solver *s)
{
    const row_problems *p = s->p;
    differentiate(s);
    if (p->cost == COST_SQUARES && p->nonnegative) {
        descend(s, s->x);
        return;
    }
    if (p->cost == COST_SQUARES) {
        solve(s, s->step);
        for (int r = 0; r < p->rank; r++)
            s->x[r] = s->step[r] + (p->relaxation - 1) * (s->step[r] - s->x[r]);
        return;
    }

    if (p->nonnegative) {
        descend(s, memcpy(s->step, s->x, row_bytes(s)));
        for (int r = 0; r < p->rank; r++)
            s->step[r] -= s->x[r];
    } else {
        solve(s, s->step);
    }

    const double size = sqrt(dot(s, s->step, s->step)), least = LEAST_STEP * sqrt(dot(s, s->x, s->x));
    for (int halvings = 0; halvings < MAX_HALVINGS && ldexp(size, -halvings) > least; halvings++) {
        const double length = ldexp(1, -halvings);
        if (descends(s, length)) {
            for (int r = 0; r < p->rank; r++)
                s->x[r] += length * s->step[r];
            return;
        }
    }
}

void row_solver_step(row_solver *s)
{
    const row_problems *p = s->p;
    if (loss_is_of_rates(p->cost) && (p->roughly || s->end - s->first < (int64_t)NEWTON_ENTRIES_A_RANK * p->rank))
        for (int step = 0; step < MULTIPLICATIVE_STEPS; step++)
            multiply_rates(s);
    else
        take_newton_step(s);
}
