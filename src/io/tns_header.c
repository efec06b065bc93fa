/* Opening a .tns file, and the headers that it may have:
 *   ParTI           the order; the shape
 *   extended        the order and the number of entries; the shape
 *   Tensor Toolbox  "sptensor"; the order; the shape; the number of entries */
#include "io/tns_line.h"

#include "base/integer.h"
#include "base/utf8.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>

static bool load(tns_file *file, FILE *stream)
{
    struct stat status;
    if (fstat(fileno(stream), &status) == 0 && S_ISREG(status.st_mode) && status.st_size > 0) {
        void *bytes = mmap(NULL, (size_t)status.st_size, PROT_READ, MAP_PRIVATE, fileno(stream), 0);
        file->mapped = bytes != MAP_FAILED;
        file->bytes = file->mapped ? bytes : NULL;
        file->size = status.st_size;
        return file->mapped;
    }
    char *bytes = NULL;
    size_t room = 0;
    file->size = max64(0, getdelim(&bytes, &room, '\0', stream)); /* a 0 ends it early, on a line that is refused */
    file->bytes = bytes;
    return file->size || (feof(stream) && !ferror(stream));
}

static bool starts_with(tns_span text, const char *prefix)
{
    return (size_t)(text.end - text.at) >= strlen(prefix) && memcmp(text.at, prefix, strlen(prefix)) == 0;
}

static bool read_numbers(const tns_file *file, tns_span line, const char *what, int count, int64_t most,
                         int64_t *numbers, hbltile_diag *diag)
{
    int found = tns_count_fields(line);
    if (found != count)
        return tns_refuse(file, line.at, diag, "the header should have %d number%s here, for its %s, but has %d", count,
                          count == 1 ? "" : "s", what, found);
    for (tns_span field; tns_next_field(&line, &field); numbers++) {
        if (!tns_whole(field, numbers))
            return tns_refuse_field(file, field, "expected an entry or a header, but", "is not a whole number", diag);
        if (*numbers > most)
            return tns_refuse(file, line.at, diag, "the header's %s is past the limit of %lld", what, (long long)most);
    }
    return true;
}

static bool read_header_line(const tns_file *file, tns_span *text, const char *what, int count, int64_t most,
                             int64_t *numbers, hbltile_diag *diag)
{
    tns_span line;
    if (!tns_next_line(text, &line))
        return tns_refuse(file, text->end - 1, diag, "the file ends before the header's %s", what);
    return read_numbers(file, line, what, count, most, numbers, diag);
}

static bool set_order(tns_file *file, const char *at, int64_t order, hbltile_diag *diag)
{
    if (order < 1 || order > COO_MAX_ORDER)
        return tns_refuse(file, at, diag, "a tensor has 1 to %d modes, not %lld", COO_MAX_ORDER, (long long)order);
    file->order = (int)order;
    return true;
}

/* Two numbers could also be an entry of a vector, but then the next two lines would have two as well. */
static bool is_extended_header(tns_span first, tns_span rest)
{
    tns_span field, shape, entry;
    int64_t order;
    if (tns_count_fields(first) != 2 || !tns_next_field(&first, &field) || !tns_whole(field, &order) || order < 2 ||
        !tns_next_line(&rest, &shape) || tns_count_fields(shape) != order)
        return false;
    return tns_next_line(&rest, &entry) ? tns_count_fields(entry) - 1 == order : order > 2;
}

static bool read_declared(tns_file *file, tns_span *text, bool toolbox, bool extended, hbltile_diag *diag)
{
    int64_t numbers[2] = {0, -1};
    if (!read_header_line(file, text, "order", 1 + extended, INT64_MAX, numbers, diag) ||
        !set_order(file, text->at - 1, numbers[0], diag) ||
        !read_header_line(file, text, "shape", file->order, COO_MAX_EXTENT, file->shape, diag) ||
        (toolbox && !read_header_line(file, text, "number of entries", 1, INT64_MAX, &numbers[1], diag)))
        return false;
    if (toolbox && file->base.grounds == TNS_ASSUMED) /* MATLAB counts from 1 */
        file->base.grounds = TNS_SHOWN;
    file->has_header = true;
    file->count = numbers[1];
    file->body = text->at - file->bytes;
    return true;
}

/* Whether the line starts with the words. If so, it loses them. */
static bool take_words(tns_span *line, const char *words)
{
    const bool found = starts_with(*line, words);
    line->at += found ? strlen(words) : 0;
    return found;
}

/* The comments before the first entry may give the shape and the base. A shape alone was written from 1. */
static bool read_comments(tns_file *file, tns_span text, hbltile_diag *diag)
{
    for (tns_span line; tns_next_comment(&text, &line);) {
        int64_t base = 1;
        if (take_words(&line, TNS_BASE_COMMENT " ")) {
            if (!read_numbers(file, line, "index base", 1, 1, &base, diag))
                return false;
            file->base = (tns_base){base == 0, TNS_STATED};
        } else if (take_words(&line, TNS_SHAPE_COMMENT " ")) {
            if (!set_order(file, line.at, tns_count_fields(line), diag) ||
                !read_numbers(file, line, "shape", file->order, COO_MAX_EXTENT, file->shape, diag))
                return false;
            if (file->base.grounds != TNS_STATED)
                file->base = (tns_base){false, TNS_STATED};
        }
    }
    return true;
}

static bool read_header(tns_file *file, hbltile_diag *diag)
{
    tns_span text = {file->bytes, file->size ? file->bytes + file->size : file->bytes}, first, word;
    text.at += utf8_start(file->bytes, (size_t)file->size);
    file->body = text.at - file->bytes;
    if (!read_comments(file, text, diag))
        return false;
    if (file->order)
        return true;

    tns_span rest = text;
    if (!tns_next_line(&rest, &first))
        return DIAG_FAIL(diag, HBLTILE_INVALID, NOWHERE, "%s has no entries", file->path);
    int fields = tns_count_fields(first);
    tns_span line = first;
    tns_next_field(&line, &word);
    if (fields == 1 && word.end - word.at == 8 && starts_with(word, "sptensor"))
        return read_declared(file, &rest, true, false, diag);
    double number;
    if (!tns_real(word, &number))
        return tns_refuse_field(file, word, "expected an entry or a header, but", "is not a number", diag);
    bool extended = is_extended_header(first, rest);
    if (fields == 1 || extended)
        return read_declared(file, &text, false, extended, diag);
    return set_order(file, first.at, fields - 1, diag);
}

bool tns_open(tns_file *file, const char *path, tns_base asked, hbltile_diag *diag)
{
    *file = (tns_file){.base = asked, .path = path, .count = -1};
    FILE *stream = fopen(path, "rbe");
    bool loaded = stream && load(file, stream);
    if (!loaded)
        diag_set(diag, HBLTILE_SYSTEM, NOWHERE, "cannot read %s: %s", path, strerror(errno));
    if (stream)
        fclose(stream);
    if (loaded && read_header(file, diag))
        return true;
    tns_close(file);
    return false;
}

void tns_close(tns_file *file)
{
    if (file->mapped)
        munmap((void *)file->bytes, (size_t)file->size);
    else
        free((void *)file->bytes);
    file->bytes = NULL;
    file->mapped = false;
}
