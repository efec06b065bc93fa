/* From a file or the caller's memory to a decomposition that is ready to run. */
#include "api/call.h"
#include "api/cp_handle.h"
#include "api/options.h"
#include "api/spread/storage.h"
#include "base/pages.h"
#include "base/text.h"
#include "decompose/intake.h"
#include "decompose/rank_grid.h"
#include "dist/entries.h"
#include "exec/buffer.h"
#include "exec/plan/program_plan.h"
#include "exec/strided.h"
#include "tune/calibration.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum { DEFAULT_SWEEPS = 50 };

#define DEFAULT_TOLERANCE 1e-5

typedef struct opening {
    hbltile_cp *handle;
    const hbltile_options *options;
    bool is_tucker;
    bool (*take)(const struct opening *job, cp_tensor *tensor, hbltile_diag *diag); /* gives the shape too */
    const char *path;
    int order;
    const int64_t *shape, *strides, *coordinates;
    int64_t count;
    const void *data;
    const hbltile_spread *spread, *spread_mask;
    spread_job *on_ranks; /* the call that they are taken in */
} opening;

static bool check_rank(const opening *job, hbltile_diag *diag)
{
    const cp_options *o = &job->options->cp;
    if (!job->is_tucker)
        return o->rank ||
               DIAG_FAIL(diag, HBLTILE_INVALID, NOWHERE, "cp needs the number of components, such as --rank 16");

    if (o->mask != MASK_NONE || o->loss != LOSS_SQUARES || o->nonnegative)
        return DIAG_FAIL(diag, HBLTILE_UNSUPPORTED, NOWHERE, "tucker takes no mask, loss or bound on its factors");
    for (int mode = 0; mode < o->rank_count; mode++)
        if (o->ranks[mode] > CP_MAX_RANK)
            return DIAG_FAIL(diag, HBLTILE_UNSUPPORTED, NOWHERE, "a mode's rank is at most %d", CP_MAX_RANK);
    return o->rank_count ||
           DIAG_FAIL(diag, HBLTILE_INVALID, NOWHERE, "tucker needs a rank for each mode, such as --ranks 8,8,4");
}

static void take_tucker_ranks(cp *d, const cp_options *o)
{
    d->settings.rank_count = o->rank_count;
    d->settings.ranks = ARENA_COPY(&d->arena, o->ranks, o->rank_count);
    d->settings.rank = 0;
    for (int mode = 0; mode < o->rank_count; mode++)
        d->settings.rank = (int)max64(d->settings.rank, o->ranks[mode]);
}

static bool settle(arena *scratch, const opening *job, hbltile_diag *diag)
{
    const hbltile_options *o = job->options;
    hbltile_cp *handle = job->handle;
    cp *d = &handle->decomposition;
    if (!check_rank(job, diag))
        return false;
    if (o->mpi && !job->path)
        return DIAG_FAIL(diag, HBLTILE_UNSUPPORTED, NOWHERE,
                         "the option 'mpi' is for a tensor in a file; one in memory must be a spread array");
    if (!calibration_machine(&d->arena, &d->machine, diag))
        return false;
    const int neighbours = d->comm ? d->comm->node_size : 1;
    d->machine.memory_bytes /= neighbours;
    d->machine.cores = (int)max64(1, min64(d->machine.cores, sysconf(_SC_NPROCESSORS_ONLN) / neighbours));
    d->settings =
        (cp_settings){.rank = o->cp.rank,
                      .loss = o->cp.loss,
                      .mask = job->spread_mask ? MASK_FILE : o->cp.mask,
                      .nonnegative = o->cp.nonnegative || o->cp.loss == LOSS_POISSON,
                      .sweeps = o->cp.sweeps ? o->cp.sweeps : DEFAULT_SWEEPS,
                      .threads = o->settings.threads ? o->settings.threads : plan_default_threads(&d->machine),
                      .tolerance = o->cp.has_tolerance ? o->cp.tolerance : DEFAULT_TOLERANCE,
                      .ridge = o->cp.ridge,
                      .seed = (uint64_t)o->cp.seed,
                      .memory_bytes = o->settings.memory_bytes ? o->settings.memory_bytes : d->machine.memory_bytes / 4,
                      .explain = o->settings.explain};
    if (job->is_tucker)
        take_tucker_ranks(d, &o->cp);
    handle->describes = o->settings.describe;
    handle->files.asked_base = o->index_base;
    d->name = arena_format(&d->arena, "%s", job->path ? job->path : "the tensor");
    handle->init = o->cp.init ? arena_format(&d->arena, "%s", o->cp.init) : NULL;
    handle->out = o->cp.out ? arena_format(&d->arena, "%s", o->cp.out) : NULL;
    return !handle->out || (d->comm && d->comm->rank) || cp_files_probe(scratch, handle->out, diag);
}

static void describe_arrays(hbltile_cp *handle)
{
    cp *d = &handle->decomposition;
    handle->arrays = ARENA_NEW(&d->arena, described_array, d->order + 1);
    for (int number = 0; number <= d->order; number++)
        handle->arrays[number] = array_described(cp_array(&d->arena, d, number));
}

/* A dense one moves to the decomposition's grid. A sparse one's entries are dealt out later, as a file's are. */
static bool copy_spread(const opening *job, const hbltile_spread *given, cp_tensor *tensor, hbltile_diag *diag)
{
    cp *d = &job->handle->decomposition;
    const hbltile_spread *s = storage_unpacked(job->on_ranks, given);
    if (!s)
        return false;
    if (s->whole.sparse_axes) {
        span box[ARRAY_MAX_RANK];
        part_box(&s->part, box);
        tensor->entries = part_entries(&d->tensor_arena, &s->part);
        entries_leave_box(&tensor->entries, box);
        tensor->entries.shape = ARENA_COPY(&d->arena, d->shape, d->order);
        return true;
    }

    rank_grid_choose(d, INT64_MAX);
    const division layout = rank_grid_layout(d);
    const span *box = rank_grid_box(d);
    const int64_t count = box_volume(d->order, box), item_bytes = dtype_bytes(s->whole.type);
    if (!cp_agree(d, cp_check_room(d, d->name, (double)count * (double)item_bytes, diag), diag))
        return false;
    void *data = pages_alloc(&d->tensor_arena, count, item_bytes);
    part_move(&s->part, &layout, data);
    *tensor = (cp_tensor){.is_dense = true, .data = data, .type = s->whole.type, .box = box};
    return true;
}

static bool take_mask(const opening *job, const cp_tensor *tensor, cp_tensor *mask, hbltile_diag *diag)
{
    hbltile_cp *handle = job->handle;
    return job->spread_mask ? copy_spread(job, job->spread_mask, mask, diag)
                            : cp_files_read_mask(&handle->decomposition, &handle->files, job->options->cp.mask_path,
                                                 tensor, mask, diag);
}

static bool take_tensor(const opening *job, hbltile_diag *diag)
{
    hbltile_cp *handle = job->handle;
    cp *d = &handle->decomposition;
    cp_tensor tensor = {0}, mask = {0};
    const bool has_mask_file = d->settings.mask == MASK_FILE;
    if (!job->take(job, &tensor, diag) || (has_mask_file && !take_mask(job, &tensor, &mask, diag)))
        return false;

    handle->index_base = tensor.base;
    return intake_tensor(d, &tensor, has_mask_file ? &mask : NULL, diag);
}

static bool open_tensor(arena *scratch, const opening *job, hbltile_diag *diag)
{
    cp *d = &job->handle->decomposition;
    const double start = cp_clock();
    const bool opened =
        cp_agree(d, settle(scratch, job, diag), diag) && take_tensor(job, diag) &&
        cp_agree(d, !(job->handle->out || job->handle->describes) || cp_files_check_room(d, diag), diag);
    if (opened)
        describe_arrays(job->handle);
    job->handle->setup_seconds = cp_clock() - start;
    return opened;
}

static bool open_alone_or_on_world(arena *scratch, void *context, hbltile_diag *diag)
{
    const opening *job = context;
    if (!job->options->mpi)
        return open_tensor(scratch, job, diag);
    comm *c = job->handle->decomposition.comm = comm_world(diag);
    return c && comm_enter(c, diag) && comm_leave(c, open_tensor(scratch, job, diag), diag);
}

static const char *ranks_text(arena *a, const cp_options *o)
{
    text t = {.arena = a};
    for (int mode = 0; mode < o->rank_count; mode++)
        text_add(&t, "%d,", o->ranks[mode]);
    return text_string(&t);
}

static bool open_spread(spread_job *on_ranks, void *context)
{
    opening *job = context;
    const hbltile_spread *mask = job->spread_mask;
    const cp_options *o = &job->options->cp;
    arena *a = on_ranks->arena;
    if (job->spread->whole.has_pairs || (mask && mask->whole.has_pairs))
        return DIAG_FAIL(on_ranks->diag, HBLTILE_UNSUPPORTED, NOWHERE, "a decomposition over ranks takes real numbers");
    const char *shape = spread_shape_text(a, job->spread->whole.rank, job->spread->whole.shape);
    if (mask && strcmp(shape, spread_shape_text(a, mask->whole.rank, mask->whole.shape)) != 0)
        return DIAG_FAIL(on_ranks->diag, HBLTILE_INVALID, NOWHERE, "the mask must have the tensor's shape, %s", shape);

    job->on_ranks = on_ranks;
    job->handle->session = on_ranks->session;
    job->handle->decomposition.comm = on_ranks->comm;
    return spread_check_operands(on_ranks, mask != NULL, &mask) &&
           spread_begin(on_ranks, "decompose %s %s %d %s %d %d %d %d %d %d", spread_describe(a, job->spread),
                        mask ? spread_describe(a, mask) : "", o->rank, ranks_text(a, o), o->mask, o->loss,
                        o->nonnegative, o->sweeps, o->init != NULL, o->out != NULL) &&
           open_tensor(a, job, on_ranks->diag);
}

static hbltile_status open_with(hbltile_cp **handle, opening job, hbltile_diag *diag)
{
    *handle = NULL;
    job.options = options_or_defaults(job.options);
    job.handle = calloc(1, sizeof *job.handle);
    if (!job.handle)
        return api_no_memory(diag);
    const hbltile_status status = job.spread ? spread_call(job.spread->session, open_spread, &job, diag)
                                             : api_call(open_alone_or_on_world, &job, diag);
    cp_files_release(&job.handle->files);
    if (status == HBLTILE_OK)
        *handle = job.handle;
    else
        hbltile_cp_free(job.handle);
    return status;
}

static bool take_file(const opening *job, cp_tensor *tensor, hbltile_diag *diag)
{
    return cp_files_read_tensor(&job->handle->decomposition, &job->handle->files, tensor, diag);
}

hbltile_status hbltile_cp_open(hbltile_cp **cp, const char *path, const hbltile_options *options, hbltile_diag *diag)
{
    return open_with(cp, (opening){.options = options, .take = take_file, .path = path}, diag);
}

/* Whether the array is dense in some order of its axes; `axes` gets that, the outermost first. */
static bool find_dense_order(const array *whole, const int64_t *strides, int *axes)
{
    bool placed[ARRAY_MAX_RANK] = {false};
    int64_t stride = dtype_bytes(whole->type);
    for (int place = whole->rank - 1; place >= 0; place--) {
        int axis = 0;
        while (axis < whole->rank && (placed[axis] || (whole->shape[axis] > 1 && strides[axis] != stride)))
            axis++;
        if (axis == whole->rank)
            return false;
        placed[axis] = true;
        axes[place] = axis;
        stride *= whole->shape[axis];
    }
    return true;
}

static bool take_dense(const opening *job, cp_tensor *tensor, hbltile_diag *diag)
{
    cp *d = &job->handle->decomposition;
    if (!cp_set_shape(d, job->order, job->shape, diag))
        return false;
    const array whole = {.name = "X", .rank = d->order, .shape = d->shape, .type = job->options->type};
    if (d->order > ARRAY_MAX_RANK || buffer_bytes(&whole) > NEST_MAX_MAGNITUDE)
        return DIAG_FAIL(diag, HBLTILE_UNSUPPORTED, NOWHERE, "a dense tensor has up to %d modes and 2^56 bytes",
                         ARRAY_MAX_RANK);
    if (!job->data)
        return DIAG_FAIL(diag, HBLTILE_INVALID, NOWHERE, "the tensor has no data");
    d->is_complex = dtype_is_complex(whole.type);
    const array parts = {.name = whole.name, .type = dtype_real(whole.type)};
    if (!array_check_runnable(d->is_complex ? &parts : &whole, diag))
        return false;
    *tensor = (cp_tensor){.is_dense = true, .data = job->data, .type = parts.type};
    const bool row_major = strided_is_dense(&whole, job->strides);
    int axes[ARRAY_MAX_RANK];
    /* A nest has an index for each mode, and one for the components. */
    const bool transposed =
        !row_major && !d->is_complex && d->order < ARRAY_MAX_RANK && find_dense_order(&whole, job->strides, axes);
    if ((row_major || transposed) && (uintptr_t)job->data % dtype_bytes(parts.type) == 0) {
        tensor->axes = transposed ? ARENA_COPY(&d->arena, axes, d->order) : NULL;
        return true;
    }

    void *copy = pages_alloc(&d->tensor_arena, buffer_bytes(&whole), 1);
    if (row_major)
        buffer_copy(&whole, copy, job->data, d->settings.threads);
    else
        strided_gather(&whole, copy, job->data, job->strides, d->settings.threads);
    tensor->data = copy;
    return true;
}

hbltile_status hbltile_cp_from_dense(hbltile_cp **cp, int order, const int64_t *shape, const void *data,
                                     const int64_t *strides, const hbltile_options *options, hbltile_diag *diag)
{
    const opening job = {
        .options = options, .take = take_dense, .order = order, .shape = shape, .data = data, .strides = strides};
    return open_with(cp, job, diag);
}

static bool take_sparse(const opening *job, cp_tensor *tensor, hbltile_diag *diag)
{
    cp *d = &job->handle->decomposition;
    if (!cp_set_shape(d, job->order, job->shape, diag))
        return false;
    for (int mode = 0; mode < d->order; mode++)
        if (d->shape[mode] > COO_MAX_EXTENT)
            return DIAG_FAIL(diag, HBLTILE_UNSUPPORTED, NOWHERE, "a sparse tensor's extents are at most %d",
                             COO_MAX_EXTENT);
    if (job->count < 1 || !job->coordinates || !job->data)
        return DIAG_FAIL(diag, HBLTILE_INVALID, NOWHERE, "the tensor has no entries");
    d->is_complex = job->options->type == DTYPE_C128;
    if (!d->is_complex && job->options->type != DTYPE_F64)
        return DIAG_FAIL(diag, HBLTILE_INVALID, NOWHERE, "the dtype of a sparse tensor's values is f64 or c128");

    coo t = coo_new(&d->tensor_arena, d->order, d->shape, job->count);
    const int64_t *coordinate = job->coordinates;
    for (int64_t entry = 0; entry < t.count; entry++) {
        for (int mode = 0; mode < d->order; mode++, coordinate++) {
            if (*coordinate < 0 || *coordinate >= d->shape[mode])
                return DIAG_FAIL(diag, HBLTILE_INVALID, NOWHERE,
                                 "entry %" PRId64 " (from 0) has the coordinate %" PRId64
                                 " on axis %d, which runs from 0 to %" PRId64,
                                 entry, *coordinate, mode, d->shape[mode] - 1);
            t.index[mode][entry] = (int32_t)*coordinate;
        }
    }
    tensor->entries = d->is_complex ? coo_with_parts(&d->tensor_arena, &t, NULL) : t;
    memcpy(tensor->entries.values, job->data, (size_t)tensor->entries.count * sizeof(double));
    return true;
}

hbltile_status hbltile_cp_from_sparse(hbltile_cp **cp, int order, const int64_t *shape, int64_t count,
                                      const int64_t *coordinates, const double *values, const hbltile_options *options,
                                      hbltile_diag *diag)
{
    opening job = {.options = options, .take = take_sparse, .order = order, .shape = shape, .count = count};
    job.coordinates = coordinates;
    job.data = values;
    return open_with(cp, job, diag);
}

hbltile_status hbltile_tucker_open(hbltile_cp **tucker, const char *path, const hbltile_options *options,
                                   hbltile_diag *diag)
{
    return open_with(tucker, (opening){.options = options, .is_tucker = true, .take = take_file, .path = path}, diag);
}

hbltile_status hbltile_tucker_from_dense(hbltile_cp **tucker, int order, const int64_t *shape, const void *data,
                                         const int64_t *strides, const hbltile_options *options, hbltile_diag *diag)
{
    opening job = {.options = options, .is_tucker = true, .take = take_dense, .order = order, .shape = shape};
    job.data = data;
    job.strides = strides;
    return open_with(tucker, job, diag);
}

hbltile_status hbltile_tucker_from_sparse(hbltile_cp **tucker, int order, const int64_t *shape, int64_t count,
                                          const int64_t *coordinates, const double *values,
                                          const hbltile_options *options, hbltile_diag *diag)
{
    opening job = {.options = options, .is_tucker = true, .take = take_sparse, .order = order, .shape = shape};
    job.count = count;
    job.coordinates = coordinates;
    job.data = values;
    return open_with(tucker, job, diag);
}

static bool take_spread(const opening *job, cp_tensor *tensor, hbltile_diag *diag)
{
    const array *whole = &job->spread->whole;
    return cp_set_shape(&job->handle->decomposition, whole->rank, whole->shape, diag) &&
           copy_spread(job, job->spread, tensor, diag);
}

hbltile_status hbltile_cp_from_spread(hbltile_cp **cp, const hbltile_spread *tensor, const hbltile_spread *mask,
                                      const hbltile_options *options, hbltile_diag *diag)
{
    return open_with(cp, (opening){.options = options, .take = take_spread, .spread = tensor, .spread_mask = mask},
                     diag);
}

hbltile_status hbltile_tucker_from_spread(hbltile_cp **tucker, const hbltile_spread *tensor,
                                          const hbltile_options *options, hbltile_diag *diag)
{
    return open_with(tucker, (opening){.options = options, .is_tucker = true, .take = take_spread, .spread = tensor},
                     diag);
}

const hbltile_array *hbltile_cp_array(const hbltile_cp *cp, int number)
{
    return number >= 0 && number <= cp->decomposition.order ? &cp->arrays[number].public : NULL;
}

void hbltile_cp_free(hbltile_cp *cp)
{
    if (cp)
        cp_release(&cp->decomposition);
    free(cp);
}
