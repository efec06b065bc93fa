/* Each has the members `shape` and `data`. SciPy's has its `format` too, on which the others depend:
 *   coo            row and col, or coords with a row for each axis
 *   csr, csc, bsr  indptr, where each row's (column's, row of blocks') entries start in indices and data
 *   dia            offsets; data[d][j] is the element in column j of the diagonal that lies offsets[d] above the main
 */
#include "io/sparse_npz.h"

#include "base/integer.h"

#include <math.h>
#include <string.h>

enum { FORMAT_MEMBER_BYTES = 256 };

/* Indices come as doubles too, which hold them exactly. */
typedef struct {
    int rank;
    int64_t shape[3], count;
    const double *numbers, *imaginary; /* the second only if they are complex */
} list;

static bool refuse(const sparse_npz *s, const char *name, hbltile_diag *diag)
{
    return DIAG_FAIL(diag, HBLTILE_INVALID, NOWHERE,
                     "%s holds a damaged sparse array: its member '%s' does not fit the others", s->archive->path,
                     name);
}

static bool open_member(sparse_npz *s, const char *name, hbltile_diag *diag)
{
    int64_t size;
    npy_close(&s->member);
    FILE *stream = zip_member(s->archive, name, &size, diag);
    return stream && npy_start(&s->member, stream, size, s->archive->path, diag);
}

static bool read_list(sparse_npz *s, const char *name, list *l, hbltile_diag *diag)
{
    if (!open_member(s, name, diag))
        return false;
    if (s->member.rank - s->member.has_pairs > 3)
        return refuse(s, name, diag);

    double *numbers = ARENA_NEW(&s->lists, double, s->member.elements);
    *l = (list){.rank = s->member.rank, .count = s->member.elements, .numbers = numbers};
    memcpy(l->shape, s->member.shape, sizeof l->shape);
    const bool read = npy_read(&s->member, DTYPE_F64, numbers, diag);
    npy_close(&s->member);
    if (read && s->member.has_pairs) {
        double *imaginary = ARENA_NEW(&s->lists, double, l->count / 2);
        l->rank--;
        l->count /= 2;
        l->imaginary = imaginary;
        for (int64_t k = 0; k < l->count; k++) {
            imaginary[k] = numbers[2 * k + 1];
            numbers[k] = numbers[2 * k];
        }
    }
    return read;
}

/* Refuses numbers that are not whole, or not from `least` to `most`. */
static bool read_indices(sparse_npz *s, const char *name, int64_t least, int64_t most, list *l, hbltile_diag *diag)
{
    if (!read_list(s, name, l, diag))
        return false;
    for (const double *n = l->numbers; n != l->numbers + l->count; n++)
        if (l->imaginary || !(*n >= (double)least && *n <= (double)most && *n == (double)(int64_t)*n))
            return refuse(s, name, diag);
    return true;
}

/* It is an array of one string, whose letters take one byte each or four. They follow the header's newline. */
static bool read_format(sparse_npz *s, hbltile_diag *diag)
{
    int64_t size;
    FILE *stream = zip_member(s->archive, "format", &size, diag);
    if (!stream)
        return false;
    char bytes[FORMAT_MEMBER_BYTES];
    const size_t count = fread(bytes, 1, sizeof bytes, stream);
    fclose(stream);

    size_t length = 0;
    for (const char *c = memrchr(bytes, '\n', count); c && ++c < bytes + count && length < sizeof s->format - 1;)
        if (*c)
            s->format[length++] = *c;
    return true;
}

/* The `sparse` package names no format. */
static bool check_plain_coo(sparse_npz *s, hbltile_diag *diag)
{
    list fill;
    strcpy(s->format, "coo");
    if (!zip_has(s->archive, "coords"))
        return DIAG_FAIL(diag, HBLTILE_UNSUPPORTED, NOWHERE, "%s holds a GCXS array; save its tocoo()",
                         s->archive->path);
    return read_list(s, "fill_value", &fill, diag) &&
           ((fill.count == 1 && *fill.numbers == 0 && (!fill.imaginary || *fill.imaginary == 0)) ||
            DIAG_FAIL(diag, HBLTILE_INVALID, NOWHERE, "%s has a fill value, but what a sparse array does not list is 0",
                      s->archive->path));
}

bool sparse_npz_is(zip_archive *archive)
{
    return zip_has(archive, "data") && zip_has(archive, "shape") &&
           (zip_has(archive, "format") || zip_has(archive, "fill_value"));
}

bool sparse_npz_open(sparse_npz *s, zip_archive *archive, hbltile_diag *diag)
{
    *s = (sparse_npz){.archive = archive};
    list shape;
    if (!(zip_has(archive, "format") ? read_format(s, diag) : check_plain_coo(s, diag)) ||
        !read_indices(s, "shape", 0, INT64_MAX / 2, &shape, diag))
        return false;
    if (shape.count < 1 || shape.count > NPY_MAX_RANK)
        return DIAG_FAIL(diag, HBLTILE_UNSUPPORTED, NOWHERE, "%s has %lld axes, not 1 to %d", archive->path,
                         (long long)shape.count, NPY_MAX_RANK);

    s->order = (int)shape.count;
    for (int axis = 0; axis < s->order; axis++) {
        s->shape[axis] = (int64_t)shape.numbers[axis];
        if (s->shape[axis] > COO_MAX_EXTENT)
            return DIAG_FAIL(diag, HBLTILE_UNSUPPORTED, NOWHERE, "%s has an axis that is longer than the limit of %d",
                             archive->path, COO_MAX_EXTENT);
    }

    if (!open_member(s, "data", diag))
        return false;
    s->type = s->member.type;
    s->has_pairs = s->member.has_pairs;
    s->boolean = s->member.kind == 'b';
    npy_close(&s->member);
    return true;
}

static bool read_coordinates(sparse_npz *s, coo *t, hbltile_diag *diag)
{
    const bool joined = zip_has(s->archive, "coords");
    list l = {0};
    for (int axis = 0; axis < t->order; axis++) {
        const char *name = joined ? "coords" : axis == t->order - 1 ? "col" : "row";
        if ((!joined || axis == 0) && !read_indices(s, name, 0, COO_MAX_EXTENT, &l, diag))
            return false;
        if (l.count != (joined ? t->order : 1) * t->count || (!joined && t->order > 2))
            return refuse(s, name, diag);

        const double *numbers = l.numbers + (joined ? axis * t->count : 0);
        for (int64_t e = 0; e < t->count; e++) {
            t->index[axis][e] = (int32_t)numbers[e];
            if (t->index[axis][e] >= t->shape[axis])
                return refuse(s, name, diag);
        }
    }
    return true;
}

/* A vector is one row. Only the blocks of bsr are larger than one element. */
static bool read_compressed(sparse_npz *s, const list *data, int major, coo *t, hbltile_diag *diag)
{
    const int minor = t->order == 1 ? 0 : 1 - major;
    const int64_t height = data->rank == 3 ? data->shape[1] : 1, width = data->rank == 3 ? data->shape[2] : 1;
    if (t->order > 2 || height < 1 || width < 1 || data->rank != (s->format[0] == 'b' ? 3 : 1))
        return refuse(s, "data", diag);

    const int64_t lines = t->order == 1 ? 1 : t->shape[major] / height;
    list starts, indices;
    if (!read_indices(s, "indices", 0, t->shape[minor] / width - 1, &indices, diag) ||
        !read_indices(s, "indptr", 0, min64(indices.count, data->shape[0]), &starts, diag))
        return false;
    if (starts.count != lines + 1 || starts.numbers[0] != 0)
        return refuse(s, "indptr", diag);

    t->count = 0;
    for (int64_t line = 0; line < lines; line++) {
        if (starts.numbers[line + 1] < starts.numbers[line])
            return refuse(s, "indptr", diag);
        for (int64_t block = (int64_t)starts.numbers[line]; block < (int64_t)starts.numbers[line + 1]; block++)
            for (int64_t down = 0; down < height; down++)
                for (int64_t across = 0; across < width; across++, t->count++) {
                    t->index[t->order == 1 ? 0 : major][t->count] = (int32_t)(line * height + down);
                    t->index[minor][t->count] = (int32_t)((int64_t)indices.numbers[block] * width + across);
                }
    }
    return true;
}

/* Its zeros are padding, as they are to SciPy. */
static bool read_diagonals(sparse_npz *s, const list *data, coo *t, double *imaginary, hbltile_diag *diag)
{
    list offsets;
    if (!read_indices(s, "offsets", -COO_MAX_EXTENT, COO_MAX_EXTENT, &offsets, diag))
        return false;
    if (t->order != 2 || data->rank != 2 || data->shape[0] != offsets.count)
        return refuse(s, "offsets", diag);

    t->count = 0;
    for (int64_t k = 0; data->shape[1] > 0 && k < data->count; k++) {
        const int64_t column = k % data->shape[1], row = column - (int64_t)offsets.numbers[k / data->shape[1]];
        if (row < 0 || row >= t->shape[0] || column >= t->shape[1] ||
            (data->numbers[k] == 0 && (!imaginary || data->imaginary[k] == 0)))
            continue;
        if (imaginary)
            imaginary[t->count] = data->imaginary[k];
        t->index[0][t->count] = (int32_t)row;
        t->index[1][t->count] = (int32_t)column;
        t->values[t->count++] = data->numbers[k];
    }
    return true;
}

static bool read_all(arena *a, sparse_npz *s, coo *t, double **imaginary, hbltile_diag *diag)
{
    list data;
    if (!read_list(s, "data", &data, diag))
        return false;
    *t = coo_new(a, s->order, s->shape, data.count);
    if (data.count)
        memcpy(t->values, data.numbers, (size_t)data.count * sizeof *t->values);

    *imaginary = data.imaginary ? ARENA_COPY(a, data.imaginary, data.count) : NULL;

    if (strcmp(s->format, "coo") == 0)
        return read_coordinates(s, t, diag);
    if (strcmp(s->format, "csr") == 0 || strcmp(s->format, "bsr") == 0 || strcmp(s->format, "csc") == 0)
        return read_compressed(s, &data, s->format[2] == 'c', t, diag);
    return strcmp(s->format, "dia") == 0 ? read_diagonals(s, &data, t, *imaginary, diag) : refuse(s, "format", diag);
}

bool sparse_npz_read(arena *a, sparse_npz *s, int part, int parts, coo *t, hbltile_diag *diag)
{
    double *imaginary = NULL;
    const bool read = read_all(a, s, t, &imaginary, diag);
    arena_free(&s->lists);
    if (!read)
        return false;

    if (s->boolean) { /* an entry that is True twice is True */
        coo_canonicalize(t, 1);
        for (int64_t e = 0; e < t->count; e++)
            t->values[e] = fmin(t->values[e], 1);
    }

    const int64_t share = ceil_div(t->count, parts), first = min64(part * share, t->count);
    t->count = min64(share, t->count - first);
    t->values += first;
    for (int axis = 0; axis < t->order; axis++)
        t->index[axis] += first;
    if (s->has_pairs)
        *t = coo_with_parts(a, t, imaginary ? imaginary + first : NULL);
    return true;
}

void sparse_npz_close(sparse_npz *s)
{
    npy_close(&s->member);
    arena_free(&s->lists);
}
