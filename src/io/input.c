#include "io/input.h"

#include "base/integer.h"
#include "io/foreign.h"

#include <errno.h>
#include <iconv.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>
#include <zlib.h>

enum { BUFFER_BYTES = 1 << 17, GZIP_WINDOW_BITS = MAX_WBITS + 16 /* by which zlib expects gzip's wrapper */ };

typedef struct {
    void *cookie;
    cookie_io_functions_t functions;
    char buffer[BUFFER_BYTES]; /* zlib is slow on the 8 KiB that stdio would take at a time */
} buffered;

static ssize_t read_buffered(void *cookie, char *bytes, size_t count)
{
    const buffered *b = cookie;
    return b->functions.read(b->cookie, bytes, count);
}

static int close_buffered(void *cookie)
{
    buffered *b = cookie;
    b->functions.close(b->cookie);
    free(b);
    return 0;
}

FILE *input_stream(void *cookie, cookie_io_functions_t functions)
{
    buffered *b = malloc(sizeof *b);
    FILE *stream = NULL;
    if (b)
        stream = fopencookie(b, "r", (cookie_io_functions_t){.read = read_buffered, .close = close_buffered});
    if (!stream) {
        functions.close(cookie);
        free(b);
        return NULL;
    }

    b->cookie = cookie;
    b->functions = functions;
    setvbuf(stream, b->buffer, _IOFBF, sizeof b->buffer);
    return stream;
}

typedef struct {
    FILE *compressed;
    z_stream state;
    bool between_members; /* a gzip file may be several, one after another */
    unsigned char buffer[BUFFER_BYTES];
} gunzip;

static ssize_t fail_as_damaged(void)
{
    errno = EBADMSG;
    return -1;
}

static ssize_t read_gunzip(void *cookie, char *bytes, size_t count)
{
    gunzip *g = cookie;
    z_stream *z = &g->state;
    z->next_out = (unsigned char *)bytes;
    z->avail_out = (unsigned)min64((int64_t)count, INT_MAX);

    /* It goes on while zlib needs no more room, so that the last bytes come only once their checksum has passed. */
    for (;;) {
        if (!z->avail_in) {
            z->next_in = g->buffer;
            z->avail_in = (unsigned)fread(g->buffer, 1, sizeof g->buffer, g->compressed);
        }
        if (ferror(g->compressed))
            return -1;
        if (!z->avail_in && g->between_members)
            break;
        if (!z->avail_in)
            return fail_as_damaged();
        if (g->between_members && *z->next_in == 0) { /* tapes pad with zeros, and more may follow those */
            z->next_in++;
            z->avail_in--;
            continue;
        }

        const int outcome = inflate(z, Z_NO_FLUSH);
        g->between_members = outcome == Z_STREAM_END;
        if (g->between_members)
            inflateReset(z);
        else if (outcome == Z_BUF_ERROR)
            break;
        else if (outcome != Z_OK)
            return fail_as_damaged();
    }
    return (char *)z->next_out - bytes;
}

static int close_gunzip(void *cookie)
{
    gunzip *g = cookie;
    inflateEnd(&g->state);
    fclose(g->compressed);
    free(g);
    return 0;
}

FILE *input_gunzip(FILE *compressed)
{
    gunzip *g = calloc(1, sizeof *g);
    if (!g || inflateInit2(&g->state, GZIP_WINDOW_BITS) != Z_OK) {
        fclose(compressed);
        free(g);
        errno = ENOMEM;
        return NULL;
    }
    g->compressed = compressed;
    return input_stream(g, (cookie_io_functions_t){.read = read_gunzip, .close = close_gunzip});
}

int64_t input_size(FILE *stream)
{
    struct stat status;
    return fileno(stream) >= 0 && fstat(fileno(stream), &status) == 0 && S_ISREG(status.st_mode) ? status.st_size : -1;
}

bool input_failure(const char *path, hbltile_diag *diag)
{
    if (errno == EBADMSG)
        return DIAG_FAIL(diag, HBLTILE_INVALID, NOWHERE, "%s is damaged or truncated, and cannot be decompressed",
                         path);
    return DIAG_FAIL(diag, errno == ENOMEM ? HBLTILE_NO_MEMORY : HBLTILE_SYSTEM, NOWHERE, "cannot read %s: %s", path,
                     strerror(errno));
}

static bool starts_with(const file_bytes *all, const char *magic)
{
    return all->size >= (int64_t)strlen(magic) && memcmp(all->bytes, magic, strlen(magic)) == 0;
}

bool file_bytes_are_zip(const file_bytes *all)
{
    return starts_with(all, "PK\3\4") || starts_with(all, "PK\5\6");
}

static bool is_utf16(const file_bytes *all)
{
    return starts_with(all, "\xff\xfe") || starts_with(all, "\xfe\xff");
}

static bool check_kind(const file_bytes *all, const char *path, hbltile_diag *diag)
{
    return file_bytes_are_zip(all) || is_utf16(all) || foreign_check_bytes(all->bytes, (size_t)all->size, path, diag);
}

/* Text that takes over half the memory leaves no room for its numbers. */
static bool read_to_end(file_bytes *all, FILE *stream, const char *path, hbltile_diag *diag)
{
    const int64_t limit = sysconf(_SC_PHYS_PAGES) / 2 * sysconf(_SC_PAGESIZE);
    for (int64_t room = BUFFER_BYTES; !all->bytes || !feof(stream); room = min64(2 * room, limit)) {
        char *bytes = room > all->size ? realloc((void *)all->bytes, (size_t)room) : NULL;
        if (!bytes)
            return DIAG_FAIL(diag, HBLTILE_NO_MEMORY, NOWHERE,
                             "%s is too large to hold in memory; a regular file that is not compressed need not be",
                             path);
        all->bytes = bytes;
        all->size += (int64_t)fread(bytes + all->size, 1, (size_t)(room - all->size), stream);
        if (ferror(stream))
            return input_failure(path, diag);
        if (room == BUFFER_BYTES && !check_kind(all, path, diag))
            return false;
    }
    return true;
}

static void replace_bytes(file_bytes *all, const char *bytes, int64_t size)
{
    file_bytes_free(all);
    *all = (file_bytes){bytes, size, false};
}

/* Spreadsheets save "Unicode text" so, and PowerShell what it redirects. */
static bool convert_utf16(file_bytes *all, const char *path, hbltile_diag *diag)
{
    size_t left = (size_t)all->size, room = left / 2 * 3;
    char *from = (char *)all->bytes, *bytes = malloc(room), *to = bytes;
    iconv_t converter = iconv_open("UTF-8", "UTF-16");
    const bool opened = (intptr_t)converter != -1;
    const bool converted = opened && bytes && iconv(converter, &from, &left, &to, &room) != (size_t)-1;
    if (opened)
        iconv_close(converter);
    replace_bytes(all, bytes, to - bytes);
    return converted || DIAG_FAIL(diag, HBLTILE_INVALID, NOWHERE, "cannot read %s as UTF-16; save it as UTF-8", path);
}

/* Excel's "CSV (Macintosh)" ends its lines in CR alone. */
static bool convert_line_ends(file_bytes *all, const char *path, hbltile_diag *diag)
{
    const size_t size = (size_t)all->size;
    if (!size || memchr(all->bytes, '\n', size - 1) || !memchr(all->bytes, '\r', size))
        return true;
    char *bytes = malloc(size);
    if (!bytes)
        return input_failure(path, diag);
    for (size_t k = 0; k < size; k++)
        bytes[k] = (char)(all->bytes[k] == '\r' ? '\n' : all->bytes[k]);
    replace_bytes(all, bytes, all->size);
    return true;
}

bool file_bytes_read(file_bytes *all, FILE *stream, const char *path, hbltile_diag *diag)
{
    const int64_t size = input_size(stream);
    void *mapping = size > 0 ? mmap(NULL, (size_t)size, PROT_READ, MAP_PRIVATE, fileno(stream), 0) : MAP_FAILED;
    *all = mapping == MAP_FAILED ? (file_bytes){0} : (file_bytes){mapping, size, true};
    if (!(all->mapped ? check_kind(all, path, diag) : read_to_end(all, stream, path, diag)))
        return false;

    if (file_bytes_are_zip(all))
        return true;
    return (!is_utf16(all) || convert_utf16(all, path, diag)) && convert_line_ends(all, path, diag);
}

void file_bytes_free(file_bytes *all)
{
    if (all->mapped)
        munmap((void *)all->bytes, (size_t)all->size);
    else
        free((void *)all->bytes);
    *all = (file_bytes){0};
}
