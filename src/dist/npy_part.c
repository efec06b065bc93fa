#include "dist/npy_part.h"

#include "base/integer.h"
#include "exec/buffer.h"
#include "io/output.h"

#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

/* Reading across a gap costs less than another call, up to about a page. */
enum { SIEVE_BYTES = 1 << 18, MAX_GAP_BYTES = 4096 };

/* A part in the order of its file, with the last axis innermost. Axes that run on in both file and memory are one. */
typedef struct {
    int rank;
    int64_t count[NPY_MAX_RANK + 1], in_file[NPY_MAX_RANK + 1], in_memory[NPY_MAX_RANK + 1]; /* strides, in elements */
    int64_t index[NPY_MAX_RANK + 1], file_at, memory_at;
} walk;

/* False if the part is empty. Without a file, the order is row-major. */
static bool walk_start(walk *w, int rank, const int64_t *shape, const npy_file *file, const span *part)
{
    int64_t in_file[NPY_MAX_RANK], in_memory[NPY_MAX_RANK];
    for (int64_t k = rank - 1, file_stride = 1, memory_stride = 1; k >= 0; memory_stride *= part[k--].count) {
        const int64_t axis = file ? npy_axis_in_order(file, (int)k) : k;
        if (part[k].count == 0)
            return false;
        in_memory[k] = memory_stride;
        in_file[axis] = file_stride;
        file_stride *= shape[axis];
    }
    *w = (walk){.rank = 1, .count = {1}, .in_file = {1}, .in_memory = {1}};
    for (int k = 0; k < rank; k++) {
        const int axis = file ? npy_axis_in_order(file, k) : k, last = w->rank - 1;
        const int64_t count = part[axis].count, stride = in_file[axis] * part[axis].step;
        w->file_at += part[axis].first * in_file[axis];
        if (count == 1)
            continue;
        const bool joins = w->count[last] == 1 ||
                           (w->in_file[last] == stride * count && w->in_memory[last] == in_memory[axis] * count);
        const int to = joins ? last : w->rank++;
        w->count[to] = joins ? w->count[last] * count : count;
        w->in_file[to] = stride;
        w->in_memory[to] = in_memory[axis];
    }
    return true;
}

static bool walk_next_row(walk *w)
{
    for (int k = w->rank - 2; k >= 0; k--) {
        const int64_t move = ++w->index[k] < w->count[k] ? 1 : 1 - w->count[k];
        w->file_at += move * w->in_file[k];
        w->memory_at += move * w->in_memory[k];
        if (move == 1)
            return true;
        w->index[k] = 0;
    }
    return false;
}

typedef struct {
    const comm *comm;
    const npy_file *npy;
    void *file; /* NULL if the elements are not in the file as they are, and so come through the stream */
    int64_t streamed_bytes;
    dtype type;
    char *data;
    unsigned char *sieve;
    int64_t sieve_first, sieve_count, reach; /* in elements; it reads at most `reach` at once */
} reader;

static const char *read_stream(reader *r, void *data, int64_t bytes)
{
    r->streamed_bytes += bytes;
    if (fread(data, 1, (size_t)bytes, r->npy->stream) == (size_t)bytes)
        return NULL;
    return "it is damaged or truncated";
}

/* The offset is from the first element, and grows from call to call. */
static const char *read_bytes(reader *r, int64_t offset, void *data, int bytes)
{
    if (r->file)
        return r->comm->transport->file_read(r->file, r->npy->header_bytes + offset, data, bytes);
    const char *cause = NULL;
    while (!cause && r->streamed_bytes < offset)
        cause = read_stream(r, r->sieve, min64(offset - r->streamed_bytes, SIEVE_BYTES));
    return cause ? cause : read_stream(r, data, bytes);
}

static const char *read_row_directly(reader *r, const walk *w)
{
    const int64_t item = r->npy->item_bytes, bytes = w->count[w->rank - 1] * item, piece = r->comm->piece_bytes;
    const char *cause = NULL;
    for (int64_t done = 0; !cause && done < bytes; done += piece)
        cause = read_bytes(r, w->file_at * item + done, r->data + w->memory_at * item + done,
                           (int)min64(bytes - done, piece));
    return cause;
}

static const char *sift_row(reader *r, const walk *w)
{
    const int last = w->rank - 1, item = r->npy->item_bytes;
    for (int64_t k = 0, at = w->file_at; k < w->count[last]; k++, at += w->in_file[last]) {
        if (at >= r->sieve_first + r->sieve_count) {
            r->sieve_first = at;
            r->sieve_count = min64(r->reach, r->npy->elements - at);
            const char *cause = read_bytes(r, at * item, r->sieve, (int)r->sieve_count * item);
            if (cause)
                return cause;
        }
        double number;
        const char *loss = npy_decode(r->npy, r->sieve + (at - r->sieve_first) * item, r->type, &number);
        if (loss)
            return loss;
        buffer_set(r->type, r->data, w->memory_at + k * w->in_memory[last], number);
    }
    return NULL;
}

/* How far the part runs on in the file without a long gap. */
static int64_t reach_of(const walk *w, int item_bytes)
{
    int64_t reach = 1;
    for (int k = w->rank - 1; k >= 0 && (w->in_file[k] - reach) * item_bytes <= MAX_GAP_BYTES; k--)
        reach += (w->count[k] - 1) * w->in_file[k];
    return min64(reach, SIEVE_BYTES / item_bytes);
}

static const char *read_rows(reader *r, walk *w)
{
    const npy_file *npy = r->npy;
    const int last = w->rank - 1;
    const bool direct = npy->kind == 'f' && npy->item_bytes == dtype_bytes(r->type) && !npy->swapped &&
                        w->in_file[last] == 1 && w->in_memory[last] == 1 &&
                        w->count[last] * npy->item_bytes >= MAX_GAP_BYTES;
    r->reach = reach_of(w, npy->item_bytes);
    r->sieve = malloc(SIEVE_BYTES);
    const char *cause = r->sieve ? NULL : "out of memory";
    for (bool more = !cause; more; more = !cause && walk_next_row(w))
        cause = direct ? read_row_directly(r, w) : sift_row(r, w);
    free(r->sieve);
    return cause;
}

bool npy_part_check(const char *path, hbltile_diag *diag)
{
    struct stat status;
    return stat(path, &status) != 0 || S_ISREG(status.st_mode) ||
           DIAG_FAIL(diag, HBLTILE_UNSUPPORTED, NOWHERE,
                     "%s is not a regular file, so the ranks cannot each use their part of it", path);
}

bool npy_part_read(comm *c, const npy_file *file, const span *part, dtype type, void *data, hbltile_diag *diag)
{
    walk w;
    if (!walk_start(&w, file->rank, file->shape, file, part))
        return true;
    reader r = {.comm = c, .npy = file, .type = type, .data = data};
    const char *cause = fileno(file->stream) < 0 ? NULL : c->transport->file_open(&r.file, file->path, false);
    if (cause)
        return DIAG_FAIL(diag, HBLTILE_SYSTEM, NOWHERE, "cannot read %s: %s", file->path, cause);
    cause = read_rows(&r, &w);
    const bool read = !cause || DIAG_FAIL(diag, HBLTILE_SYSTEM, NOWHERE, "cannot read %s: %s", file->path, cause);
    if (r.file)
        c->transport->file_close(r.file);
    return read;
}

/* The temporary file that rank 0 has begun. */
typedef struct {
    int64_t data_offset;
    char path[PATH_MAX];
} staging;

static bool begin_file(output_file *file, const saved_part *p, staging *s, hbltile_diag *diag)
{
    if (!output_open(file, p->path, diag))
        return false;
    if (!file->staged)
        return DIAG_FAIL(diag, HBLTILE_UNSUPPORTED, NOWHERE,
                         "%s is not a regular file, so the ranks cannot each write their part", p->path);
    if (!p->is_text)
        npy_write_header(file->stream, array_given_type(p->array), p->array->rank - p->array->has_pairs,
                         p->array->shape);
    fflush(file->stream);
    s->data_offset = ftello(file->stream);
    snprintf(s->path, sizeof s->path, "%s", file->staged);
    return true;
}

static const char *write_rows(const comm *c, void *file, const staging *s, const saved_part *p, walk *w)
{
    const int last = w->rank - 1;
    const int64_t item = dtype_bytes(p->array->type), run = (w->in_file[last] == 1 ? w->count[last] : 1) * item;
    const char *cause = NULL;
    for (bool more = true; more; more = !cause && walk_next_row(w))
        for (int64_t done = 0, bytes; !cause && done < w->count[last] * item; done += bytes) {
            bytes = min64(run - done % run, c->piece_bytes);
            const int64_t offset = s->data_offset + (w->file_at + done / run * w->in_file[last]) * item + done % run;
            cause =
                c->transport->file_write(file, offset, (const char *)p->data + w->memory_at * item + done, (int)bytes);
        }
    return cause;
}

static const char *write_text(const comm *c, void *file, const saved_part *p)
{
    const char *cause = NULL;
    for (int64_t done = 0; !cause && done < p->text_bytes; done += c->piece_bytes)
        cause = c->transport->file_write(file, p->text_offset + done, (const char *)p->data + done,
                                         (int)min64(p->text_bytes - done, c->piece_bytes));
    return cause;
}

static bool write_part(const comm *c, const staging *s, const saved_part *p, hbltile_diag *diag)
{
    walk w;
    if (!p->is_text && (!p->part || !walk_start(&w, p->array->rank, p->array->shape, NULL, p->part)))
        return true;
    void *file;
    const char *cause = c->transport->file_open(&file, s->path, true);
    if (cause)
        return DIAG_FAIL(diag, HBLTILE_SYSTEM, NOWHERE, "cannot write %s, whose folder all ranks must share: %s",
                         p->path, cause);
    cause = p->is_text ? write_text(c, file, p) : write_rows(c, file, s, p, &w);
    const bool written = !cause || DIAG_FAIL(diag, HBLTILE_SYSTEM, NOWHERE, "cannot write %s: %s", p->path, cause);
    cause = c->transport->file_close(file);
    return written && (!cause || DIAG_FAIL(diag, HBLTILE_SYSTEM, NOWHERE, "cannot write %s: %s", p->path, cause));
}

static bool stage_file(comm *c, output_file *file, const saved_part *p, hbltile_diag *diag)
{
    staging s = {0};
    if (!comm_agree(c, c->rank || begin_file(file, p, &s, diag), diag))
        return false;
    comm_broadcast(c, &s, sizeof s, 0);
    return comm_agree(c, write_part(c, &s, p, diag), diag) && comm_agree(c, c->rank || output_finish(file, diag), diag);
}

bool npy_part_save(comm *c, int count, const saved_part *parts, hbltile_diag *diag)
{
    arena scratch = {0};
    output_file *files = ARENA_NEW(&scratch, output_file, count);
    bool done = true;
    for (int f = 0; done && f < count; f++)
        done = stage_file(c, &files[f], &parts[f], diag);
    done = done && output_commit(files, count, diag);
    for (int f = 0; f < count; f++)
        output_release(&files[f]);
    arena_free(&scratch);
    return comm_agree(c, done, diag);
}
