/* Spread arrays from and to whole ones and files. */
#include "api/options.h"
#include "api/sparse.h"
#include "api/spread/storage.h"
#include "dist/array/part_files.h"
#include "dist/entries.h"
#include "dist/file_part.h"
#include "exec/buffer.h"
#include "exec/strided.h"
#include "loopnest/support.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

enum { SAMPLES = 64, EVERY_RANK = -1 };
static const double sample_tolerance = 1e-4; /* of the largest sample: ranks may round differently */

typedef struct {
    hbltile_spread **result;
    const hbltile_spread *source;
    const char *type, *storage, *path;
    int rank;
    const int64_t *shape, *strides;
    void *data;
    int root;
    const hbltile_options *options;
    array_file *file;
} making;

static hbltile_spread *new_of_shape(spread_job *job, const making *m)
{
    array whole = {.name = "array", .rank = m->rank, .shape = m->shape};
    if (!spread_check_shape(job, m->rank, m->shape) || !storage_read(job, &whole, m->type, m->storage) ||
        !spread_begin(job, "new %s%s %s %d", m->type, spread_shape_text(job->arena, m->rank, m->shape), m->storage,
                      m->root))
        return NULL;
    hbltile_spread *s = spread_new(job, &whole, NULL);
    if (s)
        s->is_number = storage_is_number(m->type);
    return s;
}

static bool make_zeros(spread_job *job, void *context)
{
    const making *m = context;
    const hbltile_spread *s = new_of_shape(job, m);
    if (s)
        buffer_fill(part_array(job->arena, &s->part), s->part.data, 0, s->part.post->threads);
    return spread_hand_over(job, s, m->result);
}

hbltile_status hbltile_spread_zeros(hbltile_spread **array, hbltile_comm *comm, const char *type, int rank,
                                    const int64_t *shape, const char *storage, hbltile_diag *diag)
{
    *array = NULL;
    making m = {array, .type = type, .storage = storage ? storage : "", .rank = rank, .shape = shape};
    return spread_call(comm, make_zeros, &m, diag);
}

static const int64_t *strides_of(arena *a, const array *of, const int64_t *given)
{
    int64_t *strides = ARENA_NEW(a, int64_t, of->rank);
    for (int64_t axis = of->rank - 1, stride = dtype_bytes(of->type); axis >= 0; stride *= of->shape[axis--])
        strides[axis] = given && axis < spread_axes(of) ? given[axis] : stride;
    return strides;
}

/* Random numbers without a seed are the usual cause of copies that differ. */
static bool check_copies_agree(spread_job *job, const array *of, const char *data, const int64_t *strides)
{
    double ends[2 * SAMPLES], largest = 0;
    uint64_t state = 0;
    for (int k = 0; k < SAMPLES; k++) {
        const char *element = data;
        for (int axis = 0; axis < of->rank; axis++)
            element += random_between(&state, 0, of->shape[axis] - 1) * strides[axis];
        ends[k] = buffer_get(of->type, element, 0);
        ends[SAMPLES + k] = -ends[k];
    }
    comm_all_reduce(job->comm, ends, of->rank ? 2 * SAMPLES : SAMPLES + 1, REDUCE_MAX);

    const int count = of->rank ? SAMPLES : 1;
    for (int k = 0; k < count; k++)
        largest = isfinite(ends[k]) ? fmax(largest, fabs(ends[k])) : largest;
    for (int k = 0; k < count; k++)
        if (ends[k] + ends[SAMPLES + k] > sample_tolerance * largest)
            return DIAG_FAIL(job->diag, HBLTILE_INVALID, NOWHERE,
                             "the ranks were given different numbers for one array; make the same on all, or name "
                             "the root whose numbers count");
    return true;
}

static void copy_box(arena *a, const array_part *p, int rank, void *target, const char *data, const int64_t *strides)
{
    span box[ARRAY_MAX_RANK];
    int64_t steps[ARRAY_MAX_RANK];
    if (!layout_box(p->layout, p->array, rank, box))
        return;
    for (int axis = 0; axis < p->array->rank; axis++) {
        data += box[axis].first * strides[axis];
        steps[axis] = box[axis].step * strides[axis];
    }

    const array *own = entries_box_array(a, p->array, box);
    if (strided_is_dense(own, steps))
        buffer_copy(own, target, data, p->post->threads);
    else
        strided_gather(own, target, data, steps, p->post->threads);
}

/* The root copies out one rank's box at a time. */
static void scatter(const hbltile_spread *s, const making *m, const int64_t *strides)
{
    comm *c = s->session->comm;
    for (int rank = 0; rank < c->size; rank++) {
        if (c->rank != m->root && c->rank != rank)
            continue;
        arena scratch = {0};
        span box[ARRAY_MAX_RANK];
        layout_box(&s->layout, &s->stored, rank, box);
        const int64_t bytes = box_volume(s->stored.rank, box) * dtype_bytes(s->stored.type);
        const message part = c->rank == rank ? (message){m->root, s->part.data, bytes}
                                             : (message){rank, ARENA_NEW(&scratch, char, bytes), bytes};
        if (c->rank == m->root)
            copy_box(&scratch, &s->part, rank, part.data, m->data, strides);
        if (rank != m->root)
            comm_exchange(c, c->rank == m->root, &part, c->rank == rank, &part);
        arena_free(&scratch);
    }
}

static bool make_from_dense(spread_job *job, void *context)
{
    const making *m = context;
    if (m->root < EVERY_RANK || m->root >= job->comm->size)
        return DIAG_FAIL(job->diag, HBLTILE_INVALID, NOWHERE, "the root is %d, but the ranks go from 0 to %d", m->root,
                         job->comm->size - 1);
    const hbltile_spread *s = new_of_shape(job, m);
    if (!s || !array_elements(&s->whole))
        return spread_hand_over(job, s, m->result);

    if (!m->data && (m->root == EVERY_RANK || m->root == job->comm->rank))
        return DIAG_FAIL(job->diag, HBLTILE_INVALID, NOWHERE, "the array has no data");
    const int64_t *strides = strides_of(job->arena, &s->whole, m->strides);
    if (!comm_agree(job->comm, true, job->diag) ||
        (m->root == EVERY_RANK && !check_copies_agree(job, &s->whole, m->data, strides)))
        return false;
    if (m->root == EVERY_RANK)
        copy_box(job->arena, &s->part, job->comm->rank, s->part.data, m->data, strides);
    else
        scatter(s, m, strides);
    return spread_hand_over(job, s, m->result);
}

hbltile_status hbltile_spread_from_dense(hbltile_spread **array, hbltile_comm *comm, const char *type, int rank,
                                         const int64_t *shape, const void *data, const int64_t *strides, int root,
                                         hbltile_diag *diag)
{
    *array = NULL;
    making m = {array, .type = type, .storage = "", .rank = rank, .shape = shape, .strides = strides, .root = root};
    m.data = (void *)data; /* it is only read */
    return spread_call(comm, make_from_dense, &m, diag);
}

static hbltile_spread *load_entries(spread_job *job, const making *m, array whole)
{
    coo share;
    int64_t count;
    if (!file_part_read_entries(job->arena, job->comm, m->file, job->session->post->threads, &share, &count,
                                job->diag) ||
        !spread_check_shape(job, share.order, share.shape))
        return NULL;
    whole.rank = share.order;
    whole.shape = share.shape;
    whole.sparse_axes = spread_all_axes(&whole);

    hbltile_spread *s = spread_new(job, &whole, NULL);
    if (!s || !part_take_shares(&s->part, &share, m->path, job->diag))
        return NULL;
    spread_count_entries(s);
    return s;
}

static hbltile_spread *load_elements(spread_job *job, const making *m, array whole)
{
    whole.rank = m->file->dense.rank;
    whole.shape = m->file->dense.shape;
    hbltile_spread *s = spread_new(job, &whole, NULL);
    if (!s)
        return NULL;
    span box[ARRAY_MAX_RANK];
    part_box(&s->part, box);
    const bool read = part_read_box(job->comm, m->file, &whole, box, s->part.data, job->diag);
    return comm_agree(job->comm, read, job->diag) ? s : NULL;
}

static bool load(spread_job *job, void *context)
{
    const making *m = context;
    if (!spread_begin(job, "load %s", m->path) ||
        !file_part_open(job->comm, m->file, m->path, NULL, m->options->index_base, job->diag))
        return false;
    const bool has_type = options_has(m->options, "dtype");
    array whole = {.name = "array",
                   .type = has_type ? dtype_real(m->options->type) : m->file->type,
                   .has_pairs = m->file->has_pairs};
    const hbltile_spread *s =
        storage_check_type(&whole, job->diag) ? (m->file->sparse ? load_entries : load_elements)(job, m, whole) : NULL;
    if (s && has_type) {
        whole = s->whole;
        s = spread_set_type(job, &whole, m->options->type) ? storage_convert(job, s, &whole) : NULL;
    }
    return spread_hand_over(job, s, m->result);
}

hbltile_status hbltile_spread_load(hbltile_spread **array, hbltile_comm *comm, const char *path,
                                   const hbltile_options *options, hbltile_diag *diag)
{
    *array = NULL;
    array_file file = {0};
    making m = {array, .path = path, .options = options_or_defaults(options), .file = &file};
    const hbltile_status status = spread_call(comm, load, &m, diag);
    array_file_close(&file);
    return status;
}

static bool save(spread_job *job, void *context)
{
    const making *m = context;
    if (!spread_begin(job, "save %s %s", m->path, spread_describe(job->arena, m->source)))
        return false;
    const hbltile_spread *s = storage_unpacked(job, m->source);
    const saving_request request = {m->path, 1, job->session->memory_bytes};
    saved_part saved;
    return s && part_to_save(job->arena, &s->part, request, &saved, job->diag) &&
           npy_part_save(job->comm, 1, &saved, job->diag);
}

hbltile_status hbltile_spread_save(const hbltile_spread *array, const char *path, hbltile_diag *diag)
{
    return spread_call(array->session, save, &(making){.source = array, .path = path}, diag);
}

static bool convert(spread_job *job, void *context)
{
    const making *m = context;
    array wanted = m->source->whole;
    if (!storage_read(job, &wanted, m->type, m->storage) ||
        !spread_begin(job, "convert %s %d %s", spread_describe(job->arena, m->source), array_given_type(&wanted),
                      m->storage ? m->storage : m->source->storage))
        return false;
    const hbltile_spread *s = storage_convert(job, m->source, &wanted);
    return spread_hand_over(job, s == m->source ? storage_copy(job, s) : s, m->result);
}

hbltile_status hbltile_spread_convert(hbltile_spread **array, const hbltile_spread *source, const char *type,
                                      const char *storage, hbltile_diag *diag)
{
    *array = NULL;
    return spread_call(source->session, convert, &(making){array, source, .type = type, .storage = storage}, diag);
}

static bool gather(spread_job *job, void *context)
{
    const making *m = context;
    const array *whole = &m->source->whole;
    if (whole->sparse_axes && !sparse_handle_check(m->data, whole, job->diag))
        return false;
    if (!m->data && array_elements(whole))
        return DIAG_FAIL(job->diag, HBLTILE_INVALID, NOWHERE, "there is no buffer for the whole array");
    if (!spread_begin(job, "gather %s", spread_describe(job->arena, m->source)))
        return false;

    const hbltile_spread *s = storage_unpacked(job, m->source);
    if (s && array_elements(whole))
        part_gather(&s->part, m->data);
    return s;
}

hbltile_status hbltile_spread_gather(const hbltile_spread *array, void *data, hbltile_diag *diag)
{
    return spread_call(array->session, gather, &(making){.source = array, .data = data}, diag);
}

const hbltile_array *hbltile_spread_array(const hbltile_spread *array)
{
    return &array->description.public;
}

const char *hbltile_spread_storage(const hbltile_spread *array)
{
    return array->storage;
}

int64_t hbltile_spread_local_size(const hbltile_spread *array)
{
    span box[ARRAY_MAX_RANK];
    layout_box(&array->layout, &array->stored, array->session->rank, box);
    return array->whole.sparse_axes ? ((const sparse_data *)array->part.data)->count
                                    : box_volume(spread_axes(&array->stored), box);
}

void *hbltile_spread_local(hbltile_spread *array, int64_t *first, int64_t *step, int64_t *count)
{
    if (*array->storage)
        return NULL;
    span box[ARRAY_MAX_RANK];
    layout_box(&array->layout, &array->stored, array->session->rank, box);
    for (int axis = 0; axis < spread_axes(&array->stored); axis++) {
        first[axis] = box[axis].first;
        step[axis] = box[axis].step;
        count[axis] = box[axis].count;
    }
    return array->part.data;
}
