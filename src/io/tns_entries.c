/* The entries of a .tns file. Threads count the lines of each piece of the text, and then parse them into their places.
 */
#include "io/tns_line.h"

#include "base/integer.h"
#include "io/tns_plain.h"

#include <inttypes.h>
#include <locale.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>
#include <sys/mman.h>
#include <unistd.h>

enum { PIECE_BYTES = 4 << 20, PLAIN_DIGITS = 10, COUNTED_BYTES = 240 /* whose line endings a byte can count */ };

typedef struct {
    tns_span text;
    int64_t first, room, count; /* of its entries */
    const char *zero, *at_extent, *malformed;
} piece;

/* The start of the first line that begins at the offset or later. */
static const char *line_start(const tns_file *file, int64_t offset)
{
    if (offset <= file->body)
        return file->bytes + file->body;
    const char *end = memchr(file->bytes + offset - 1, '\n', (size_t)(file->size - offset + 1));
    return end ? end + 1 : file->bytes + file->size;
}

/* So that the text does not add to the memory in use. */
static void release_pages(const tns_file *file, tns_span text)
{
    int64_t page = sysconf(_SC_PAGESIZE), from = round_up(text.at - file->bytes, page);
    if (file->mapped && text.end - file->bytes - from >= page)
        madvise((char *)file->bytes + from, (size_t)((text.end - file->bytes - from) / page * page), MADV_DONTNEED);
}

static int64_t coordinate_limit(const tns_file *file, int mode)
{
    return file->has_header ? file->shape[mode] : COO_MAX_EXTENT - 1;
}

static inline bool take_coordinate(const tns_file *file, const char *line, int mode, int64_t coordinate, piece *p,
                                   const coo *t)
{
    if (!coordinate && !p->zero)
        p->zero = line;
    if (file->has_header && coordinate == file->shape[mode] && !p->at_extent)
        p->at_extent = line;
    t->index[mode][p->first + p->count] = (int32_t)coordinate;
    return coordinate <= coordinate_limit(file, mode);
}

static bool parse_entry(const tns_file *file, tns_span line, piece *p, const coo *t)
{
    const char *start = line.at;
    tns_span field;
    for (int mode = 0; mode < file->order; mode++) {
        int64_t coordinate;
        if (!tns_next_field(&line, &field) || !tns_whole(field, &coordinate) ||
            !take_coordinate(file, start, mode, coordinate, p, t))
            return false;
    }
    double *value = &t->values[p->first + p->count];
    return tns_next_field(&line, &field) && tns_real(field, value) && !tns_loss(field, *value) &&
           (!file->finite_only || isfinite(*value)) && !tns_next_field(&line, &field);
}

/* Gives the start of the next line, or NULL if this one is not plain. */
static inline const char *parse_plain_entry(const tns_file *file, const char *line, piece *p, const coo *t)
{
    const char *at = line;
    for (int mode = 0; mode < file->order; mode++) {
        uint64_t coordinate = 0;
        while (*at == ' ' || *at == '\t')
            at++;
        const int length = tns_plain_run(&at, &coordinate);
        if (!length || length > PLAIN_DIGITS || (*at != ' ' && *at != '\t') ||
            !take_coordinate(file, line, mode, (int64_t)coordinate, p, t))
            return NULL;
        at++;
    }
    while (*at == ' ' || *at == '\t')
        at++;
    const char *start = at;
    double *value = &t->values[p->first + p->count];
    if (!tns_plain_decimal(&at, value) || *at == 'e' || *at == 'E') {
        at = start + strspn(start, "0123456789+-.eE");
        if (at == start || !tns_real((tns_span){start, at}, value) || !isfinite(*value))
            return NULL;
    }
    if (fabs(*value) >= 0x1p53 && tns_loss((tns_span){start, at}, *value))
        return NULL;
    while (*at == ' ' || *at == '\t' || *at == '\r')
        at++;
    return *at == '\n' ? at + 1 : NULL;
}

static void parse_piece(const tns_file *file, piece *shared, const coo *t)
{
    piece p = *shared;
    tns_span text = p.text, line;
    const int64_t safe_bytes = min64(text.end - text.at, file->bytes + file->size - text.at - TNS_PLAIN_MARGIN);
    const char *last_plain_end = safe_bytes > 0 ? memrchr(text.at, '\n', (size_t)safe_bytes) : NULL;
    for (; !p.malformed && p.count < p.room; p.count++) {
        const char *next = last_plain_end && text.at < last_plain_end ? parse_plain_entry(file, text.at, &p, t) : NULL;
        if (next)
            text.at = next;
        else if (!tns_next_line(&text, &line))
            break;
        else if (!parse_entry(file, line, &p, t))
            p.malformed = line.at;
    }
    release_pages(file, p.text);
    *shared = p;
}

static bool explain_malformed(const tns_file *file, const char *at, hbltile_diag *diag)
{
    tns_span text = {at, file->bytes + file->size}, line = text, field = text;
    tns_next_line(&text, &line);
    double value;
    int fields = tns_count_fields(line);
    for (int number = 0; tns_next_field(&line, &field); number++) {
        int64_t coordinate;
        if (!tns_real(field, &value))
            return tns_refuse_field(file, field, number < fields - 1 ? "the coordinate" : "the value",
                                    "is not a number", diag);
        if (number == file->order && tns_loss(field, value))
            return tns_refuse_field(file, field, "the value", tns_loss(field, value), diag);
        if (fields != file->order + 1 || number == file->order)
            continue;
        if (!tns_whole(field, &coordinate))
            return tns_refuse_field(file, field, "the coordinate", value < 0 ? "is negative" : "is not whole", diag);
        if (coordinate > coordinate_limit(file, number)) {
            char after[80];
            snprintf(after, sizeof after, "of mode %d is past %s %" PRId64, number + 1,
                     file->has_header ? "the header's extent," : "the limit of", coordinate_limit(file, number));
            return tns_refuse_field(file, field, "the coordinate", after, diag);
        }
    }
    if (fields == file->order + 1)
        return tns_refuse(file, at, diag, "the value is not a finite number");
    return tns_refuse(file, at, diag, "this line has %d field%s, where the file's start calls for %d: %s and a value",
                      fields, fields == 1 ? "" : "s", file->order + 1,
                      file->order == 1 ? "a coordinate" : "coordinates");
}

static void find_largest(const coo *t, tns_summary *summary, int threads)
{
#pragma omp parallel for num_threads(threads) if (t->count > PIECE_BYTES / 16)
    for (int mode = 0; mode < t->order; mode++) {
        int32_t largest = -1;
        const int32_t *index = t->index[mode];
#pragma omp simd reduction(max : largest)
        for (int64_t entry = 0; entry < t->count; entry++)
            largest = index[entry] > largest ? index[entry] : largest;
        summary->largest[mode] = largest;
    }
}

/* An entry takes a line, and two bytes a field. One more leaves room for a malformed line after them. */
static void find_room(const tns_file *file, piece *p)
{
    int64_t lines = 0;
    for (const char *at = p->text.at; at < p->text.end; at += COUNTED_BYTES) {
        const int64_t length = min64(COUNTED_BYTES, p->text.end - at);
        uint8_t endings = 0;
#pragma omp simd reduction(+ : endings)
        for (int64_t k = 0; k < length; k++)
            endings += at[k] == '\n';
        lines += endings;
    }
    lines += p->text.at < p->text.end && p->text.end[-1] != '\n';
    p->room = min64(lines, (p->text.end - p->text.at + 1) / (2 * ((int64_t)file->order + 1)) + 1);
    release_pages(file, p->text);
}

/* Blank lines and comments have left some of the room empty. */
static void close_gaps(const piece *pieces, int64_t piece_count, coo *t)
{
    t->count = 0;
    for (const piece *p = pieces; p < pieces + piece_count; t->count += p++->count) {
        if (p->first == t->count)
            continue;
        for (int mode = 0; mode < t->order; mode++)
            memmove(t->index[mode] + t->count, t->index[mode] + p->first, (size_t)p->count * sizeof(int32_t));
        memmove(t->values + t->count, t->values + p->first, (size_t)p->count * sizeof *t->values);
    }
}

bool tns_read_part(arena *a, const tns_file *file, int part, int parts, coo *t, tns_summary *summary, int threads,
                   hbltile_diag *diag)
{
    int64_t share = ceil_div(file->size - file->body, parts), from = min64(file->size, file->body + part * share);
    int64_t to = min64(file->size, from + share), piece_count = ceil_div(to - from, PIECE_BYTES);
    piece *pieces = ARENA_NEW(a, piece, piece_count);
#pragma omp parallel for schedule(dynamic) num_threads(threads) if (piece_count > 1)
    for (int64_t p = 0; p < piece_count; p++) {
        pieces[p].text = (tns_span){line_start(file, from + p * PIECE_BYTES),
                                    line_start(file, min64(to, from + (p + 1) * PIECE_BYTES))};
        find_room(file, &pieces[p]);
    }
    *summary = (tns_summary){.zero_at = -1, .extent_at = -1};
    for (int64_t p = 0; p < piece_count; summary->count += pieces[p++].room)
        pieces[p].first = summary->count;
    *t = coo_new(a, file->order, NULL, summary->count);
    locale_t callers = uselocale((locale_t)0);
#pragma omp parallel for schedule(dynamic) num_threads(threads) if (piece_count > 1)
    for (int64_t p = 0; p < piece_count; p++) {
        locale_t own = uselocale(callers);
        parse_piece(file, &pieces[p], t);
        uselocale(own);
    }
    for (const piece *p = pieces; p < pieces + piece_count; p++) {
        if (p->malformed)
            return explain_malformed(file, p->malformed, diag);
        if (p->zero && summary->zero_at < 0)
            summary->zero_at = p->zero - file->bytes;
        if (p->at_extent && summary->extent_at < 0)
            summary->extent_at = p->at_extent - file->bytes;
    }
    close_gaps(pieces, piece_count, t);
    summary->count = t->count;
    find_largest(t, summary, threads);
    return true;
}

static bool settle_base(tns_file *file, const tns_summary *whole, hbltile_diag *diag)
{
    static const char *const sources[] = {[TNS_ASKED] = "--index-base", [TNS_STATED] = "the file's first comments"};
    const bool has_zero = whole->zero_at >= 0, has_extent = whole->extent_at >= 0;
    if (has_zero && has_extent)
        return tns_refuse(file, file->bytes + whole->extent_at, diag,
                          "a coordinate is past the header's shape, since line %" PRId64 " counts from 0",
                          tns_line_number(file, file->bytes + whole->zero_at));

    tns_base *base = &file->base;
    if (base->grounds < TNS_ASKED && (has_zero || has_extent))
        *base = (tns_base){has_zero, TNS_SHOWN};
    if (has_zero && !base->from_zero)
        return tns_refuse(file, file->bytes + whole->zero_at, diag, "a coordinate is 0, but by %s they start at 1",
                          sources[base->grounds]);
    if (has_extent && base->from_zero)
        return tns_refuse(file, file->bytes + whole->extent_at, diag,
                          "a coordinate is past the header's shape, since by %s they start at 0",
                          sources[base->grounds]);
    return true;
}

bool tns_settle(tns_file *file, const tns_summary *whole, coo *t, hbltile_diag *diag)
{
    if (!settle_base(file, whole, diag))
        return false;
    if (file->count >= 0 && file->count != whole->count)
        return tns_refuse(file, file->bytes + file->size - 1, diag,
                          "the file ends after %" PRId64 " entries, but its header says %" PRId64, whole->count,
                          file->count);

    const int base = !file->base.from_zero;
    for (int mode = 0; mode < t->order; mode++) {
        t->shape[mode] = max64(file->shape[mode], whole->largest[mode] + 1 - base);
        int32_t *index = t->index[mode];
#pragma omp simd
        for (int64_t entry = 0; entry < base * t->count; entry++)
            index[entry]--;
    }
    return true;
}

static bool read_whole(arena *a, coo *t, tns_file *file, int threads, hbltile_diag *diag)
{
    tns_summary summary;
    return tns_read_part(a, file, 0, 1, t, &summary, threads, diag) && tns_settle(file, &summary, t, diag);
}

bool tns_read(arena *a, coo *t, const char *path, tns_base *base, int threads, hbltile_diag *diag)
{
    tns_file *file = ARENA_NEW(a, tns_file, 1);
    if (!tns_open(file, path, *base, diag))
        return false;
    jmp_buf place, *outer = arena_on_exhaustion(&place);
    if (setjmp(place)) {
        tns_close(file);
        arena_on_exhaustion(outer);
        arena_exhausted();
    }
    bool read = read_whole(a, t, file, threads, diag);
    arena_on_exhaustion(outer);
    *base = file->base;
    tns_close(file);
    if (read)
        coo_canonicalize(t, threads);
    return read;
}

bool tns_check_range(const coo *t, dtype type, const char *path, hbltile_diag *diag)
{
    for (int64_t entry = 0; type == DTYPE_F32 && entry < t->count; entry++)
        if (isinf((float)t->values[entry]) && isfinite(t->values[entry]))
            return DIAG_FAIL(diag, HBLTILE_INVALID, NOWHERE, "%s has the value %g, which is too large for f32", path,
                             t->values[entry]);
    return true;
}

static bool ends_with(const char *path, const char *ending)
{
    return strlen(path) >= strlen(ending) && strcasecmp(path + strlen(path) - strlen(ending), ending) == 0;
}

bool tns_is_named(const char *path)
{
    return ends_with(path, ".tns");
}

bool tns_suits(const char *path, bool sparse)
{
    return sparse ? !ends_with(path, ".npy") : tns_is_named(path);
}
