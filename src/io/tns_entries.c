/* The entries of a .tns file. Threads count those of each piece of the text, and then parse them into their places. */
#include "io/tns_line.h"

#include "base/integer.h"

#include <inttypes.h>
#include <locale.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

enum { PIECE_BYTES = 4 << 20, PLAIN_DIGITS = 10 };

typedef struct {
    tns_span text;
    int64_t first, count; /* of its entries */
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

static bool next_coordinate(tns_span *line, int64_t *coordinate)
{
    const char *at = line->at, *last = line->end - at > PLAIN_DIGITS ? at + PLAIN_DIGITS : line->end - 1;
    int64_t value = 0;
    for (; at < last && *at >= '0' && *at <= '9'; at++)
        value = 10 * value + (*at - '0');
    if (at > line->at && (*at == ' ' || *at == '\t')) {
        line->at = at + 1;
        *coordinate = value;
        return true;
    }
    tns_span field;
    return tns_next_field(line, &field) && tns_whole(field, coordinate);
}

static int64_t coordinate_limit(const tns_file *file, int mode)
{
    return file->has_header ? file->shape[mode] : COO_MAX_EXTENT - 1;
}

static bool parse_entry(const tns_file *file, tns_span line, piece *p, coo *t, int64_t entry)
{
    const char *start = line.at;
    for (int mode = 0; mode < file->order; mode++) {
        int64_t coordinate;
        if (!next_coordinate(&line, &coordinate) || coordinate > coordinate_limit(file, mode))
            return false;
        if (!coordinate && !p->zero)
            p->zero = start;
        if (file->has_header && coordinate == file->shape[mode] && !p->at_extent)
            p->at_extent = start;
        t->index[mode][entry] = (int32_t)coordinate;
    }
    tns_span field;
    return tns_next_field(&line, &field) && tns_real(field, &t->values[entry]) &&
           (!file->finite_only || isfinite(t->values[entry])) && !tns_next_field(&line, &field);
}

static void parse_piece(const tns_file *file, piece *shared, coo *t)
{
    piece p = *shared;
    tns_span text = p.text, line;
    for (int64_t entry = p.first; !p.malformed && entry < p.first + p.count && tns_next_line(&text, &line); entry++)
        if (!parse_entry(file, line, &p, t, entry))
            p.malformed = line.at;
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
        for (int64_t entry = 0; entry < t->count; entry++)
            largest = t->index[mode][entry] > largest ? t->index[mode][entry] : largest;
        summary->largest[mode] = largest;
    }
}

/* An entry takes two bytes a field, so that a count past that has a malformed line before it. */
static void count_entries(const tns_file *file, piece *p)
{
    int64_t count = 0, most = (p->text.end - p->text.at + 1) / (2 * ((int64_t)file->order + 1)) + 1;
    for (tns_span text = p->text, line; count < most && tns_next_line(&text, &line);)
        count++;
    p->count = count;
    release_pages(file, p->text);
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
        count_entries(file, &pieces[p]);
    }
    *summary = (tns_summary){.zero_at = -1, .extent_at = -1};
    for (int64_t p = 0; p < piece_count; summary->count += pieces[p++].count)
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
    find_largest(t, summary, threads);
    return true;
}

bool tns_settle(const tns_file *file, const tns_summary *whole, coo *t, hbltile_diag *diag)
{
    int base = whole->zero_at < 0;
    if (!base && whole->extent_at >= 0)
        return tns_refuse(file, file->bytes + whole->extent_at, diag,
                          "a coordinate is past the header's shape, since line %" PRId64 " counts from 0",
                          tns_line_number(file, file->bytes + whole->zero_at));
    if (file->count >= 0 && file->count != whole->count)
        return tns_refuse(file, file->bytes + file->size - 1, diag,
                          "the file ends after %" PRId64 " entries, but its header says %" PRId64, whole->count,
                          file->count);
    for (int mode = 0; mode < t->order; mode++) {
        t->shape[mode] = max64(file->shape[mode], whole->largest[mode] + 1 - base);
        for (int64_t entry = 0; base && entry < t->count; entry++)
            t->index[mode][entry]--;
    }
    return true;
}

static bool read_whole(arena *a, coo *t, const tns_file *file, int threads, hbltile_diag *diag)
{
    tns_summary summary;
    return tns_read_part(a, file, 0, 1, t, &summary, threads, diag) && tns_settle(file, &summary, t, diag);
}

bool tns_read(arena *a, coo *t, const char *path, int threads, hbltile_diag *diag)
{
    tns_file *file = ARENA_NEW(a, tns_file, 1);
    if (!tns_open(file, path, diag))
        return false;
    jmp_buf place, *outer = arena_on_exhaustion(&place);
    if (setjmp(place)) {
        tns_close(file);
        arena_on_exhaustion(outer);
        arena_exhausted();
    }
    bool read = read_whole(a, t, file, threads, diag);
    arena_on_exhaustion(outer);
    tns_close(file);
    if (read)
        coo_canonicalize(t, threads);
    return read;
}

static bool reaches_shape(const coo *t)
{
    tns_summary summary;
    find_largest(t, &summary, 1);
    for (int mode = 0; mode < t->order; mode++)
        if (summary.largest[mode] + 1 != t->shape[mode])
            return false;
    return t->count > 0;
}

void tns_write(FILE *stream, const coo *t)
{
    if (!reaches_shape(t)) {
        fputs(TNS_SHAPE_COMMENT, stream);
        for (int mode = 0; mode < t->order; mode++)
            fprintf(stream, " %" PRId64, t->shape[mode]);
        fputc('\n', stream);
    }
    for (int64_t entry = 0; entry < t->count && !ferror(stream); entry++) {
        for (int mode = 0; mode < t->order; mode++)
            fprintf(stream, "%d ", t->index[mode][entry] + 1);
        fprintf(stream, "%.17g\n", t->values[entry]);
    }
}
