#include "io/zip.h"

#include "base/integer.h"
#include "io/foreign.h"

#include <errno.h>
#include <fnmatch.h>
#include <limits.h>
#include <string.h>
#include <unzip.h>

enum { MAX_DEFLATE_RATIO = 1032, ENCRYPTED_FLAG = 1, LISTED_NAME_BYTES = 40, LISTED_NAMES = 8 };

typedef struct {
    unz_file_info64 about;
    char name[ZIP_NAME_BYTES];
} member;

static void *open_bytes(void *archive, const void *path, int mode)
{
    (void)path, (void)mode;
    const file_bytes *all = &((const zip_archive *)archive)->all;
    return fmemopen((void *)all->bytes, (size_t)all->size, "rb");
}

/* Moves to the first file or the next. It passes over folders, and over the notes that macOS adds. */
static int find_member(const zip_archive *z, bool first, member *m)
{
    int outcome = first ? unzGoToFirstFile(z->reader) : unzGoToNextFile(z->reader);
    for (; outcome == UNZ_OK; outcome = unzGoToNextFile(z->reader)) {
        *m = (member){0};
        outcome = unzGetCurrentFileInfo64(z->reader, &m->about, m->name, sizeof m->name - 1, NULL, 0, NULL, 0);
        if (outcome != UNZ_OK || (fnmatch("*/", m->name, 0) != 0 && fnmatch("__MACOSX/*", m->name, 0) != 0))
            break;
    }
    if (outcome == UNZ_OK && fnmatch("*.npy", m->name, 0) == 0)
        m->name[strlen(m->name) - strlen(".npy")] = '\0';
    return outcome;
}

static bool find_named(const zip_archive *z, const char *name, member *m)
{
    int outcome = find_member(z, true, m);
    while (outcome == UNZ_OK && name && strcmp(m->name, name) != 0)
        outcome = find_member(z, false, m);
    return outcome == UNZ_OK;
}

static void list_name(zip_archive *z, char *name)
{
    for (char *c = name; *c; c++)
        if ((unsigned char)*c < ' ')
            *c = '?';
    const size_t used = strlen(z->names);
    if (z->count <= LISTED_NAMES)
        snprintf(z->names + used, sizeof z->names - used, "%s%.*s", used ? ", " : "", LISTED_NAME_BYTES,
                 z->count < LISTED_NAMES ? name : "...");
    z->count++;
}

static bool refuse_damaged(const zip_archive *z, hbltile_diag *diag)
{
    return DIAG_FAIL(diag, HBLTILE_INVALID, NOWHERE, "%s is a damaged or truncated .npz (zip) archive", z->path);
}

bool zip_open(zip_archive *z, file_bytes all, const char *path, hbltile_diag *diag)
{
    *z = (zip_archive){.path = path, .all = all};
    if (all.bytes[2] == '\5') /* its list of members comes first */
        return DIAG_FAIL(diag, HBLTILE_INVALID, NOWHERE, "%s is an empty .npz (zip) archive", path);

    zlib_filefunc64_def functions;
    fill_fopen64_filefunc(&functions);
    functions.zopen64_file = open_bytes;
    functions.opaque = z;
    z->reader = unzOpen2_64(path, &functions);
    if (!z->reader)
        return refuse_damaged(z, diag);

    member m;
    int outcome = find_member(z, true, &m);
    for (; outcome == UNZ_OK; outcome = find_member(z, false, &m)) {
        if (!foreign_check_member(m.name, path, diag))
            return false;
        list_name(z, m.name);
    }
    return (outcome == UNZ_END_OF_LIST_OF_FILE && z->count) || refuse_damaged(z, diag);
}

bool zip_has(zip_archive *z, const char *name)
{
    member m;
    return find_named(z, name, &m);
}

/* The last bytes come only once their checksum has passed. Reads after them find the member closed. */
static ssize_t read_member(void *reader, char *bytes, size_t count)
{
    if (unzeof(reader) == UNZ_PARAMERROR)
        return 0;
    const int got = unzReadCurrentFile(reader, bytes, (unsigned)min64((int64_t)count, INT_MAX));
    if (unzeof(reader) ? got >= 0 && unzCloseCurrentFile(reader) == UNZ_OK : got > 0)
        return got;
    errno = EBADMSG;
    return -1;
}

static int close_member(void *reader)
{
    unzCloseCurrentFile(reader);
    return 0;
}

static bool open_member(zip_archive *z, const char *name, member *m, hbltile_diag *diag)
{
    if (!find_named(z, name, m))
        return DIAG_FAIL(diag, HBLTILE_INVALID, NOWHERE, "%s has no array '%s', only %s", z->path, name ? name : "",
                         z->names);
    if (m->about.flag & ENCRYPTED_FLAG || (m->about.compression_method && m->about.compression_method != Z_DEFLATED))
        return DIAG_FAIL(diag, HBLTILE_UNSUPPORTED, NOWHERE,
                         "%s has a password, or another compression than deflate; unpack it first", z->path);
    return (m->about.uncompressed_size / MAX_DEFLATE_RATIO <= (uint64_t)z->all.size &&
            unzOpenCurrentFile(z->reader) == UNZ_OK) ||
           refuse_damaged(z, diag);
}

FILE *zip_member(zip_archive *z, const char *name, int64_t *size, hbltile_diag *diag)
{
    member m;
    if (!open_member(z, name, &m, diag))
        return NULL;
    *size = (int64_t)m.about.uncompressed_size;
    FILE *stream = input_stream(z->reader, (cookie_io_functions_t){.read = read_member, .close = close_member});
    if (!stream)
        input_failure(z->path, diag);
    return stream;
}

void zip_close(zip_archive *z)
{
    if (z->reader)
        unzClose(z->reader);
    file_bytes_free(&z->all);
    *z = (zip_archive){0};
}
