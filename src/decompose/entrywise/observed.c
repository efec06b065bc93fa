#include "decompose/entrywise/observed.h"

#include "base/integer.h"
#include "base/text.h"
#include "decompose/entrywise/loss.h"
#include "decompose/rank_grid.h"
#include "exec/buffer.h"

#include <math.h>
#include <string.h>

typedef enum { CELLS_NONZERO, CELLS_NOT_NAN, CELLS_ALL } cell_choice;

bool observed_lists_zeros(const cp_settings *settings)
{
    return settings->mask != MASK_NONE || !loss_is_of_rates(loss_cost_of(settings));
}

/* Each mode has a list of its own, and two more are made on the way. */
static bool check_room(const cp *d, int64_t entries, hbltile_diag *diag)
{
    const double bytes = (double)entries * (d->order + 2) * (d->order * (double)sizeof(int32_t) + sizeof(double));
    return cp_agree(d, cp_check_room(d, "the list of observed entries", bytes, diag), diag);
}

static bool is_chosen(cell_choice choice, double x)
{
    return choice == CELLS_ALL || (choice == CELLS_NONZERO ? x != 0 : !isnan(x));
}

/* In row-major order. Without data, every cell is 0. */
static bool list_cells(cp *d, const cp_tensor *dense, cell_choice choice, coo *t, hbltile_diag *diag)
{
    span box[ARRAY_MAX_RANK] = {0};
    int64_t strides[ARRAY_MAX_RANK] = {0}, cells = 1, count = 0;
    for (int place = d->order - 1; place >= 0; place--) {
        const int mode = dense->axes ? dense->axes[place] : place;
        box[mode] = dense->box ? dense->box[mode] : span_whole(d->shape[mode]);
        strides[mode] = cells;
        cells = saturating_mul(cells, box[mode].count);
    }
    for (int64_t at = 0; choice != CELLS_ALL && at < cells; at++)
        count += is_chosen(choice, buffer_get(dense->type, dense->data, at));
    count = choice == CELLS_ALL ? cells : count;
    if (!check_room(d, count, diag))
        return false;

    *t = coo_new(&d->tensor_arena, d->order, d->shape, count);
    int64_t place[ARRAY_MAX_RANK] = {0};
    for (int64_t entry = 0, at = 0; entry < count;) {
        t->values[entry] = dense->data ? buffer_get(dense->type, dense->data, at) : 0;
        for (int mode = 0; mode < d->order; mode++)
            t->index[mode][entry] = (int32_t)(box[mode].first + place[mode]);
        entry += is_chosen(choice, t->values[entry]);

        int mode = d->order - 1;
        for (; mode > 0 && place[mode] + 1 == box[mode].count; mode--) {
            at -= place[mode] * strides[mode];
            place[mode] = 0;
        }
        place[mode]++;
        at += strides[mode];
    }
    return true;
}

static bool list_entries(cp *d, const cp_tensor *tensor, cell_choice choice, coo *t, hbltile_diag *diag)
{
    if (tensor->is_dense)
        return list_cells(d, tensor, choice, t, diag);
    *t = tensor->entries;
    t->shape = ARENA_COPY(&d->tensor_arena, d->shape, d->order);
    return check_room(d, t->count, diag);
}

/* Both lists in one, whose modes after the tensor's are so many; the first of those tells the second list's entries. */
static coo concatenate(cp *d, const coo *first, const coo *second, int more_modes)
{
    int64_t shape[ARRAY_MAX_RANK + 1];
    memcpy(shape, d->shape, (size_t)d->order * sizeof *shape);
    shape[d->order] = 2;
    const coo both = coo_new(&d->tensor_arena, d->order + more_modes, shape, first->count + second->count);
    for (int mode = 0; mode < d->order; mode++) {
        memcpy(both.index[mode], first->index[mode], (size_t)first->count * sizeof(int32_t));
        memcpy(both.index[mode] + first->count, second->index[mode], (size_t)second->count * sizeof(int32_t));
    }
    memcpy(both.values, first->values, (size_t)first->count * sizeof(double));
    memcpy(both.values + first->count, second->values, (size_t)second->count * sizeof(double));
    for (int64_t entry = first->count; more_modes && entry < both.count; entry++)
        both.index[d->order][entry] = 1;
    return both;
}

static bool is_same_cell(const cp *d, const coo *t, int64_t one, int64_t other)
{
    for (int mode = d->order - 1; mode >= 0; mode--)
        if (t->index[mode][one] != t->index[mode][other])
            return false;
    return true;
}

/* In the canonical list of both, a cell's datum comes just before its mark. Leaves the marked cells and their data. */
static bool keep_marked(const cp *d, coo *t, hbltile_diag *diag)
{
    const int32_t *is_mark = t->index[d->order];
    int64_t kept = 0;
    for (int64_t entry = 0; entry < t->count; entry++) {
        if (!is_mark[entry] || t->values[entry] == 0)
            continue;
        if (t->values[entry] != 1)
            return DIAG_FAIL(diag, HBLTILE_INVALID, NOWHERE,
                             "the mask holds %g, but is 1 where an entry is observed and else 0", t->values[entry]);
        const bool has_datum = entry > 0 && !is_mark[entry - 1] && is_same_cell(d, t, entry - 1, entry);
        t->values[kept] = has_datum ? t->values[entry - 1] : 0;
        for (int mode = 0; mode < d->order; mode++)
            t->index[mode][kept] = t->index[mode][entry];
        kept++;
    }
    t->count = kept;
    t->order = d->order;
    return true;
}

static bool check_values(cp *d, const coo *t, hbltile_diag *diag)
{
    const cp_loss loss = d->settings.loss;
    int64_t entry = 0;
    for (; entry < t->count; entry++) {
        const double x = t->values[entry];
        if (!isfinite(x) || (loss == LOSS_POISSON && x < 0) || (loss == LOSS_BERNOULLI && x != 0 && x != 1))
            break;
    }
    if (entry == t->count)
        return true;

    const double x = t->values[entry];
    const char *reason = loss == LOSS_POISSON ? "a count cannot be negative" : "the Bernoulli loss takes only 0 and 1";
    if (!isfinite(x))
        reason = isnan(x) && !d->settings.mask ? "if that marks a missing entry, use --mask nan"
                                               : "an observed entry must be finite";
    text cell = {.arena = &d->scratch};
    for (int mode = 0; mode < d->order; mode++)
        text_add(&cell, "%s%d", mode ? ", " : "", t->index[mode][entry]);
    return DIAG_FAIL(diag, HBLTILE_INVALID, NOWHERE, "%s holds %g at [%s], counted from 0; %s", d->name, x,
                     text_string(&cell), reason);
}

/* Gives a sparse tensor an entry in every cell. */
static bool list_zeros(cp *d, coo *t, hbltile_diag *diag)
{
    if (d->comm)
        rank_grid_choose(d, INT64_MAX);
    coo zeros;
    if (list_cells(d, &(cp_tensor){.box = d->comm ? rank_grid_box(d) : NULL}, CELLS_ALL, &zeros, diag)) {
        *t = concatenate(d, t, &zeros, 0);
        return true;
    }
    return DIAG_FAIL(diag, HBLTILE_NO_MEMORY, NOWHERE,
                     "log-odds have to be fitted in every cell of %s, and it has too many for this machine's memory; "
                     "--nonnegative fits rates, which visits only the ones, and --mask only the observed cells",
                     d->name);
}

static bool check_mask_suits(const cp *d, const cp_tensor *tensor, hbltile_diag *diag)
{
    if (d->order > ARRAY_MAX_RANK)
        return DIAG_FAIL(diag, HBLTILE_UNSUPPORTED, NOWHERE, "with a mask or a loss, a tensor has up to %d modes",
                         ARRAY_MAX_RANK);
    for (int mode = 0; mode < d->order; mode++)
        if (d->shape[mode] > COO_MAX_EXTENT)
            return DIAG_FAIL(diag, HBLTILE_UNSUPPORTED, NOWHERE, "with a mask or a loss, an extent is at most %d",
                             COO_MAX_EXTENT);
    if (d->settings.mask == (tensor->is_dense ? MASK_STORED : MASK_NAN))
        return DIAG_FAIL(diag, HBLTILE_INVALID, NOWHERE, "%s is %s, so its mask is '%s' or a file", d->name,
                         tensor->is_dense ? "dense" : "sparse", tensor->is_dense ? "nan" : "stored");
    return true;
}

bool observed_list(cp *d, const cp_tensor *tensor, const cp_tensor *mask, coo *observed, hbltile_diag *diag)
{
    const bool every_cell = observed_lists_zeros(&d->settings) && d->settings.mask == MASK_NONE;
    cell_choice choice = d->settings.mask == MASK_NAN ? CELLS_NOT_NAN : CELLS_NONZERO;
    choice = every_cell ? CELLS_ALL : choice;
    coo t, marks;
    if (!check_mask_suits(d, tensor, diag) || !list_entries(d, tensor, choice, &t, diag) ||
        (every_cell && !tensor->is_dense && !list_zeros(d, &t, diag)) ||
        (mask && !list_entries(d, mask, CELLS_NONZERO, &marks, diag)))
        return false;

    if (mask)
        t = concatenate(d, &t, &marks, 1);
    if (d->comm)
        t = rank_grid_deal_slices(d, &d->tensor_arena, &t, 0, ARENA_NEW(&d->arena, int64_t, d->comm->size + 1));
    if (d->comm || mask || !tensor->is_dense)
        coo_canonicalize(&t, d->settings.threads);
    const bool fine = (!mask || keep_marked(d, &t, diag)) && check_values(d, &t, diag);
    *observed = t;
    return cp_agree(d, fine, diag);
}
