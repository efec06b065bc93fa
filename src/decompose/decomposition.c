#include "decompose/decomposition.h"

#include "base/pages.h"
#include "decompose/als.h"
#include "decompose/complex_fit.h"
#include "decompose/dense_tree.h"
#include "decompose/factor.h"
#include "decompose/tucker/tucker.h"

#include <math.h>
#include <omp.h>

/* Products of a few such norms stay far from overflow, and from the subnormal numbers. */
#define LARGEST_NORM 1e100

const char *const cp_loss_names[LOSS_KINDS] = {"squares", "poisson", "bernoulli"};

bool cp_set_shape(cp *d, int order, const int64_t *shape, hbltile_diag *diag)
{
    if (order < 2 || order > COO_MAX_ORDER)
        return DIAG_FAIL(diag, HBLTILE_INVALID, NOWHERE, "%s has %d mode%s, but a decomposition takes 2 to %d", d->name,
                         order, order == 1 ? "" : "s", COO_MAX_ORDER);
    d->order = order;
    d->shape = ARENA_COPY(&d->arena, shape, order);
    d->factors = ARENA_NEW(&d->arena, cp_factor, order);
    for (int mode = 0; mode < order; mode++) {
        if (shape[mode] < 1)
            return DIAG_FAIL(diag, HBLTILE_INVALID, NOWHERE, "%s is empty: mode %d has extent %lld", d->name, mode + 1,
                             (long long)shape[mode]);
        d->factors[mode].block_end = shape[mode];
    }
    d->kernels = row_kernels_for(&d->machine, d->settings.rank);
    d->width = row_kernels_width(d->kernels, d->settings.rank);
    return true;
}

static bool check_norm(const cp *d, hbltile_diag *diag)
{
    const double norm = sqrt(d->squared_norm);
    if (isnan(norm))
        return DIAG_FAIL(diag, HBLTILE_INVALID, NOWHERE, "%s holds NaN%s", d->name,
                         d->settings.ranks || d->settings.mask || d->is_complex
                             ? ""
                             : "; if that marks a missing entry, use --mask nan");
    if (norm > LARGEST_NORM)
        return DIAG_FAIL(diag, HBLTILE_INVALID, NOWHERE, "%s holds an infinity, or has a norm above %g; scale it down",
                         d->name, LARGEST_NORM);
    return norm >= 1 / LARGEST_NORM ||
           DIAG_FAIL(diag, HBLTILE_INVALID, NOWHERE, "%s is all zeros, or has a norm below %g: there is nothing to fit",
                     d->name, 1 / LARGEST_NORM);
}

/* With overcommitted memory, allocation would succeed and the process be killed later. */
bool cp_check_room(const cp *d, const char *what, double bytes, hbltile_diag *diag)
{
    return bytes <= (double)d->machine.memory_bytes ||
           DIAG_FAIL(diag, HBLTILE_NO_MEMORY, NOWHERE, "%s needs %.1f GiB of memory, but this machine has %.1f GiB",
                     what, bytes * 0x1p-30, (double)d->machine.memory_bytes * 0x1p-30);
}

static bool check_memory(const cp *d, hbltile_diag *diag)
{
    double rows = als_workspace_rows(d);
    for (int mode = 0; mode < d->order; mode++)
        rows += (double)d->factors[mode].count;
    const double bytes = rows * (double)d->width * sizeof(double);
    return bytes <= (double)d->machine.memory_bytes ||
           DIAG_FAIL(diag, HBLTILE_NO_MEMORY, NOWHERE,
                     "at rank %d the factors of %s need %.1f GiB of memory, but this machine has %.1f GiB",
                     d->settings.rank, d->name, bytes * 0x1p-30, (double)d->machine.memory_bytes * 0x1p-30);
}

bool cp_allocate(cp *d, double squares, hbltile_diag *diag)
{
    d->squared_norm = squares;
    cp_reduce(d, &d->squared_norm, 1, REDUCE_SUM);
    if (!cp_agree(d, check_norm(d, diag) && check_memory(d, diag), diag))
        return false;
    for (cp_factor *f = d->factors; f < d->factors + d->order; f++)
        f->rows = PAGES_NEW(&d->arena, double, (f->count + ROW_BLOCK) * d->width);
    d->work = factor_work_new(&d->arena, d);
    return true;
}

int cp_rank_of(const cp *d, int mode)
{
    return d->settings.ranks ? d->settings.ranks[mode] : d->settings.rank;
}

const array *cp_array(arena *a, const cp *d, int number)
{
    int64_t *shape = ARENA_NEW(a, int64_t, d->order + 1);
    array whole = {.shape = shape, .type = DTYPE_F64};
    if (number < d->order) {
        whole.name = arena_format(a, "mode%d", number + 1);
        shape[whole.rank++] = d->shape[number];
        shape[whole.rank++] = cp_rank_of(d, number);
    } else {
        whole.name = d->settings.ranks ? "core" : "weights";
        for (; whole.rank < (d->settings.ranks ? d->order : 1); whole.rank++)
            shape[whole.rank] = cp_rank_of(d, whole.rank);
    }
    whole.has_pairs = d->is_complex && (number < d->order || d->settings.ranks);
    if (whole.has_pairs)
        shape[whole.rank++] = 2;
    return ARENA_COPY(a, &whole, 1);
}

void cp_release(cp *d)
{
    dense_tree_free(d->dense);
    tucker_free(d->tucker);
    complex_fit_free(d->complex_fit);
    arena_free(&d->scratch);
    arena_free(&d->plan_arena);
    arena_free(&d->tensor_arena);
    arena_free(&d->arena);
}

bool cp_agree(const cp *d, bool fine, hbltile_diag *diag)
{
    return (!d->comm || comm_agree(d->comm, fine, diag)) && fine;
}

void cp_reduce(const cp *d, double *numbers, int64_t count, reduction reduce)
{
    if (d->comm)
        comm_all_reduce(d->comm, numbers, count, reduce);
}

bool cp_any_rank(const cp *d, bool flag)
{
    return d->comm ? !comm_least(d->comm, !flag) : flag;
}

bool cp_broke_down(const cp *d, hbltile_diag *diag)
{
    return DIAG_FAIL(diag, HBLTILE_INVALID, NOWHERE,
                     "the factors of %s have left the range of a double; try another start, or a ridge", d->name);
}

double cp_clock(void)
{
    return omp_get_wtime();
}
