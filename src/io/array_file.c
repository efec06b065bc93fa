#include "io/array_file.h"

#include <errno.h>
#include <math.h>
#include <string.h>
#include <unistd.h>

enum { MAX_GZIP_LAYERS = 3 /* a web server may add one */ };

typedef struct {
    const char *member; /* NULL, or the one that the path asks for */
    const char *name;
} choice;

static bool open_stream(array_file *file, FILE *stream, int64_t size, choice wanted, hbltile_diag *diag);

static bool open_archive(array_file *file, file_bytes all, choice wanted, hbltile_diag *diag)
{
    zip_archive *z = &file->archive;
    if (z->reader) {
        file_bytes_free(&all);
        return DIAG_FAIL(diag, HBLTILE_UNSUPPORTED, NOWHERE, "%s holds another archive; unpack it first", file->path);
    }
    if (!zip_open(z, all, file->path, diag))
        return false;

    if (!wanted.member && sparse_npz_is(z)) {
        if (!sparse_npz_open(&file->npz, z, diag))
            return false;
        file->sparse = true;
        file->type = file->npz.type;
        file->has_pairs = file->npz.has_pairs;
        file->list.order = file->npz.order;
        file->list.base = (tns_base){true, TNS_DEFINED};
        return true;
    }

    const char *member = wanted.member;
    if (!member && z->count > 1) {
        if (!wanted.name || !zip_has(z, wanted.name))
            return DIAG_FAIL(diag, HBLTILE_INVALID, NOWHERE, "%s holds several arrays (%s); choose one, as in %s:%.*s",
                             file->path, z->names, file->path, (int)strcspn(z->names, ","), z->names);
        member = wanted.name;
    }
    int64_t size;
    FILE *stream = zip_member(z, member, &size, diag);
    return stream && open_stream(file, stream, size, (choice){0}, diag);
}

static int peek(FILE *stream)
{
    return ungetc(getc(stream), stream);
}

/* It takes over the stream, whose size is -1 if it is not known. No text starts with the bytes that it peeks for. */
static bool open_stream(array_file *file, FILE *stream, int64_t size, choice wanted, hbltile_diag *diag)
{
    for (int layers = 0; stream && layers < MAX_GZIP_LAYERS && peek(stream) == GZIP_FIRST_BYTE; layers++) {
        stream = input_gunzip(stream);
        size = -1;
    }
    if (!stream)
        return input_failure(file->path, diag);

    bool opened;
    if (peek(stream) == NPY_FIRST_BYTE) {
        opened = npy_start(&file->dense, stream, size, file->path, diag);
    } else {
        file_bytes all;
        opened = file_bytes_read(&all, stream, file->path, diag);
        fclose(stream);
        if (opened && file_bytes_are_zip(&all))
            return open_archive(file, all, wanted, diag);
        file->list.text = all;
        opened = opened && tns_read_header(&file->list, &file->dense, diag);
    }

    file->sparse = !file->dense.stream;
    file->type = file->sparse ? DTYPE_F64 : file->dense.type;
    file->has_pairs = file->sparse ? file->list.has_pairs : file->dense.has_pairs;
    if (!file->sparse)
        file_bytes_free(&file->list.text);
    return opened &&
           (!wanted.member || DIAG_FAIL(diag, HBLTILE_INVALID, NOWHERE, "%s is not an archive, so it has no array '%s'",
                                        file->path, wanted.member));
}

/* A path that names no file may be an archive's, with a colon and a member after it. */
static const char *split_member(char *path)
{
    char *colon = strrchr(path, ':');
    if (!colon || access(path, F_OK) == 0)
        return NULL;
    *colon = '\0';
    if (access(path, F_OK) == 0)
        return colon + 1;
    *colon = ':';
    return NULL;
}

bool array_file_open(array_file *file, const char *path, const char *name, tns_base asked, hbltile_diag *diag)
{
    *file = (array_file){.list = {.base = asked, .path = file->path}};
    if (snprintf(file->path, sizeof file->path, "%s", path) >= (int)sizeof file->path) {
        errno = ENAMETOOLONG;
        return input_failure(path, diag);
    }
    const choice wanted = {split_member(file->path), name};
    FILE *stream = fopen(file->path, "rbe");
    return open_stream(file, stream, stream ? input_size(stream) : -1, wanted, diag);
}

static bool check_finite(const coo *t, const char *path, hbltile_diag *diag)
{
    for (int64_t e = 0; e < t->count; e++)
        if (!isfinite(t->values[e]))
            return DIAG_FAIL(diag, HBLTILE_INVALID, NOWHERE, "%s has a value that is not a finite number", path);
    return true;
}

bool array_file_read_part(arena *a, array_file *file, int part, int parts, coo *t, tns_summary *summary, int threads,
                          hbltile_diag *diag)
{
    if (!file->npz.archive)
        return tns_read_part(a, &file->list, part, parts, t, summary, threads, diag);
    if (!sparse_npz_read(a, &file->npz, part, parts, t, diag))
        return false;
    *summary = (tns_summary){.count = t->count};
    return !file->list.finite_only || check_finite(t, file->path, diag);
}

bool array_file_settle(array_file *file, const tns_summary *whole, coo *t, hbltile_diag *diag)
{
    return file->npz.archive || tns_settle(&file->list, whole, t, diag);
}

bool array_file_read_entries(arena *a, array_file *file, coo *t, int threads, hbltile_diag *diag)
{
    tns_summary summary;
    const bool read =
        array_file_read_part(a, file, 0, 1, t, &summary, threads, diag) && array_file_settle(file, &summary, t, diag);
    array_file_close(file);
    if (read)
        coo_canonicalize(t, threads);
    return read;
}

void array_file_close(array_file *file)
{
    npy_close(&file->dense);
    sparse_npz_close(&file->npz);
    zip_close(&file->archive);
    file_bytes_free(&file->list.text);
}
