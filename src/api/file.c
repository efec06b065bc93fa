/* Files that inputs are read from. */
#include "api/call.h"
#include "api/options.h"
#include "api/program.h"
#include "api/sparse.h"
#include "dist/file_part.h"
#include "exec/buffer.h"
#include "exec/mirror.h"
#include "io/array_file.h"
#include "loopnest/support.h"
#include "machine/threads.h"

#include <stdlib.h>
#include <string.h>

struct hbltile_file {
    array_file source;
    arena arena; /* holds the entries of a sparse file, until they are read */
    coo entries;
    int64_t shape[ARRAY_MAX_RANK];
    array array;
    described_array description;
    bool read;
    char path[];
};

typedef struct {
    hbltile_file *file;
    const char *name;
    const hbltile_options *options;
} opening;

/* Of a sparse file it leaves only the shape and the count, which serve until the scratch arena goes. */
static bool open_on_ranks(arena *scratch, const opening *job, hbltile_diag *diag)
{
    hbltile_file *f = job->file;
    comm *c = comm_world(diag);
    if (!c || !comm_enter(c, diag))
        return false;
    bool opened = file_part_open(c, &f->source, f->path, job->name, job->options->index_base, diag);
    if (opened && f->source.sparse) {
        int64_t count = 0;
        opened = file_part_read_entries(scratch, c, &f->source, 1, &f->entries, &count, diag);
        f->entries.count = count;
        f->read = true;
    }
    return comm_leave(c, opened, diag);
}

static bool open_alone(const opening *job, hbltile_diag *diag)
{
    hbltile_file *f = job->file;
    const int threads = threads_now(threads_rule(job->options->settings.threads, threads_available()));
    return array_file_open(&f->source, f->path, job->name, job->options->index_base, diag) &&
           (!f->source.sparse || array_file_read_entries(&f->arena, &f->source, &f->entries, threads, diag));
}

static bool open_file(arena *scratch, void *context, hbltile_diag *diag)
{
    const opening *job = context;
    hbltile_file *f = job->file;
    if (!(job->options->mpi ? open_on_ranks(scratch, job, diag) : open_alone(job, diag)))
        return false;

    f->array = (array){.name = f->path, .type = f->source.type, .has_pairs = f->source.has_pairs};
    if (!f->source.sparse) {
        f->array.rank = f->source.dense.rank;
        f->array.shape = f->source.dense.shape;
        return true;
    }

    if (f->entries.order > ARRAY_MAX_RANK)
        return DIAG_FAIL(diag, HBLTILE_UNSUPPORTED, NOWHERE, "%s has %d axes, but an array in a program has at most %d",
                         f->path, f->entries.order, ARRAY_MAX_RANK);
    memcpy(f->shape, f->entries.shape, (size_t)f->entries.order * sizeof *f->shape);
    f->array.rank = f->entries.order;
    f->array.shape = f->shape;
    array_make_sparse(&f->array, (double)f->entries.count / (f->array.has_pairs && !f->read ? 2 : 1));
    f->array.sparse_axes >>= f->array.has_pairs;
    return true;
}

hbltile_status hbltile_file_open_for(hbltile_file **file, const char *path, const char *name,
                                     const hbltile_options *options, hbltile_diag *diag)
{
    *file = NULL;
    const size_t path_bytes = strlen(path) + 1;
    hbltile_file *f = calloc(1, sizeof *f + path_bytes);
    if (!f)
        return api_no_memory(diag);
    memcpy(f->path, path, path_bytes);

    const hbltile_status status = api_call(open_file, &(opening){f, name, options_or_defaults(options)}, diag);
    if (status) {
        hbltile_file_close(f);
        return status;
    }
    f->description = array_described(&f->array);
    f->description.public.index_base = !f->source.list.base.from_zero;
    *file = f;
    return HBLTILE_OK;
}

hbltile_status hbltile_file_open_with(hbltile_file **file, const char *path, const hbltile_options *options,
                                      hbltile_diag *diag)
{
    return hbltile_file_open_for(file, path, NULL, options, diag);
}

hbltile_status hbltile_file_open(hbltile_file **file, const char *path, hbltile_diag *diag)
{
    return hbltile_file_open_with(file, path, NULL, diag);
}

hbltile_status hbltile_mpi_file_open(hbltile_file **file, const char *path, hbltile_diag *diag)
{
    return hbltile_file_open_with(file, path, &(hbltile_options){.mpi = true}, diag);
}

const hbltile_array *hbltile_file_array(const hbltile_file *file)
{
    return &file->description.public;
}

static bool read_entries(arena *scratch, hbltile_file *f, const array *as, void *data, hbltile_diag *diag)
{
    if (!f->array.sparse_axes) {
        array dense = f->array;
        dense.type = as->type;
        void *whole = ARENA_NEW(scratch, char, buffer_bytes(&dense));
        if (!npy_read(&f->source.dense, dense.type, whole, diag))
            return false;
        f->entries = sparse_coo_of_dense(&f->arena, &dense, whole);
    }
    if (as->has_pairs && !f->array.has_pairs)
        f->entries = coo_with_parts(&f->arena, &f->entries, NULL);
    const bool stored =
        tns_check_range(&f->entries, as->type, f->path, diag) && sparse_store_entries(&f->entries, as, data, diag);
    arena_free(&f->arena);
    return stored;
}

typedef struct {
    hbltile_file *file;
    const array *array;
    void *data;
} reading;

static bool read_file(arena *scratch, void *context, hbltile_diag *diag)
{
    const reading *job = context;
    hbltile_file *f = job->file;
    const array *as = job->array;
    if (!buffer_check_parts(as, f->array.has_pairs, f->path, diag))
        return false;
    bool fits = as->rank - as->has_pairs == f->array.rank - f->array.has_pairs;
    for (int axis = 0; fits && axis < f->array.rank; axis++)
        fits = f->array.sparse_axes ? as->shape[axis] >= f->shape[axis] : as->shape[axis] == f->array.shape[axis];
    if (!fits)
        return DIAG_FAIL(diag, HBLTILE_INVALID, NOWHERE, "%s does not have the shape of '%s'", f->path, as->name);
    if (f->read)
        return DIAG_FAIL(diag, HBLTILE_INVALID, NOWHERE, "%s has been read already; open it again", f->path);
    if ((as->sparse_axes || as->symmetry || f->array.sparse_axes) && !array_check_runnable(as, diag))
        return false;
    f->read = true;
    if (f->array.sparse_axes || as->sparse_axes)
        return read_entries(scratch, f, as, job->data, diag);
    if (!npy_read(&f->source.dense, as->type, job->data, diag))
        return false;
    if (as->has_pairs && !f->array.has_pairs)
        buffer_add_parts(as->type, job->data, array_elements(&f->array));
    return mirror_test_input(as, job->data, 1, diag);
}

hbltile_status hbltile_file_read(hbltile_file *file, const hbltile_array *array, void *data, hbltile_diag *diag)
{
    return api_call(read_file, &(reading){.array = array_behind(array), .data = data, .file = file}, diag);
}

void hbltile_file_close(hbltile_file *file)
{
    if (!file)
        return;
    array_file_close(&file->source);
    arena_free(&file->arena);
    free(file);
}

typedef struct {
    hbltile_options *options;
    int count;
    const char *const *names;
    hbltile_file *const *files;
} describing;

static bool has_integers(const hbltile_file *f)
{
    return !f->array.sparse_axes && !f->read && strchr("iub", f->source.dense.kind);
}

/* The type is f32 if the floats are, and the integers, such as masks and labels, are exact in it. */
static bool choose_type(const describing *job, const npy_integers *integers, hbltile_diag *diag)
{
    bool narrow = false;
    for (int k = 0; k < job->count; k++) {
        const hbltile_file *f = job->files[k];
        narrow |= f->array.type == DTYPE_F32;
        if (has_integers(f) ? !integers[k].fits_f32 : f->array.type == DTYPE_F64)
            return true;
    }
    return !narrow || !hbltile_options_set(job->options, "dtype", "f32", diag);
}

/* If the user has chosen the type, only a scalar stays whole, since it may be a subscript. */
static bool offer_integers(arena *scratch, const describing *job, int k, npy_integers found, bool has_type,
                           hbltile_diag *diag)
{
    if (!has_integers(job->files[k]) || (has_type && job->files[k]->array.rank))
        return true;
    const char *type = arena_format(scratch, "%s<=%.0f", has_type ? "number" : dtype_name(found.type), found.largest);
    return !hbltile_options_set_type(job->options, job->names[k], type, diag);
}

static bool describe_files(arena *scratch, void *context, hbltile_diag *diag)
{
    const describing *job = context;
    tns_bases bases = {0};
    for (int k = 0; k < job->count; k++) {
        const hbltile_file *f = job->files[k];
        if (f->array.sparse_axes && !tns_bases_add(&bases, f->path, f->source.list.base, diag))
            return false;
    }
    npy_integers *integers = ARENA_NEW(scratch, npy_integers, job->count);
    for (int k = 0; k < job->count; k++)
        if (has_integers(job->files[k]) && !npy_survey_integers(&job->files[k]->source.dense, &integers[k], diag))
            return false;
    const bool has_type = options_has(job->options, "dtype");
    if (!has_type && !choose_type(job, integers, diag))
        return false;

    for (int k = 0; k < job->count; k++) {
        const hbltile_array *a = hbltile_file_array(job->files[k]);
        if (a->sparse
                ? hbltile_options_set_sparse_shape(job->options, job->names[k], a->rank, a->shape, a->entries, diag)
                : hbltile_options_set_shape(job->options, job->names[k], a->rank, a->shape, diag))
            return false;
        if (!job->options->mpi && !offer_integers(scratch, job, k, integers[k], has_type, diag))
            return false;
        if (job->files[k]->array.has_pairs &&
            hbltile_options_set_type(job->options, job->names[k], dtype_name(dtype_complex(job->options->type)), diag))
            return false;
    }
    return true;
}

hbltile_status hbltile_options_set_files(hbltile_options *options, int count, const char *const *names,
                                         hbltile_file *const *files, hbltile_diag *diag)
{
    return api_call(describe_files, &(describing){options, count, names, files}, diag);
}
