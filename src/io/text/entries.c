/* The entries of a list. Threads count the lines of each piece of the text, and then parse them into their places.
 */
#include "io/text/formats.h"

#include "base/integer.h"
#include "io/text/plain.h"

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
    const char *zero, *at_extent, *above, *below, *malformed;
    double *imaginary;    /* NULL, or beside the values of all pieces */
    const char *diagonal; /* the first line that puts a number on a skew-symmetric matrix's diagonal */
} piece;

/* The start of the first line that begins at the offset or later. */
static const char *line_start(const tns_file *file, int64_t offset)
{
    if (offset <= file->body)
        return file->text.bytes + file->body;
    const char *end = memchr(file->text.bytes + offset - 1, '\n', (size_t)(file->text.size - offset + 1));
    return end ? end + 1 : file->text.bytes + file->text.size;
}

/* So that the text does not add to the memory in use. */
static void release_pages(const tns_file *file, tns_span text)
{
    int64_t page = sysconf(_SC_PAGESIZE), from = round_up(text.at - file->text.bytes, page);
    if (file->text.mapped && text.end - file->text.bytes - from >= page)
        madvise((char *)file->text.bytes + from, (size_t)((text.end - file->text.bytes - from) / page * page),
                MADV_DONTNEED);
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

static inline void note_side(const tns_file *file, const char *line, piece *p, const coo *t)
{
    const int64_t e = p->first + p->count;
    if (!file->mirror)
        return;
    if (t->index[0][e] == t->index[1][e]) {
        if (file->mirror < 0 && !p->diagonal && (t->values[e] != 0 || (p->imaginary && p->imaginary[e] != 0)))
            p->diagonal = line;
        return;
    }
    const char **side = t->index[0][e] < t->index[1][e] ? &p->above : &p->below;
    *side = *side ? *side : line;
}

static int field_count(const tns_file *file)
{
    return file->order + !file->pattern + file->has_pairs;
}

/* Gives the coordinates and then the value, as far as there are any. The result is the number of filled fields, and
 * `stray` is NULL, or the first that has no place. */
static int split_line(const tns_file *file, tns_span line, tns_span *fields, tns_span *stray)
{
    for (int k = 0; k < field_count(file); k++)
        fields[k] = (tns_span){line.at, line.at};
    *stray = (tns_span){0};

    int filled = 0;
    tns_span cell;
    line = file->separator ? table_row(file, line) : line;
    for (int column = 0; column < INT32_MAX; column++) {
        if (!(file->separator ? table_next_cell(file->separator, &line, &cell) : tns_next_field(&line, &cell)))
            break;
        int field = column < field_count(file) ? column : COLUMN_EMPTY;
        if (file->separator)
            field = column < file->column_count ? file->field_of[column] : COLUMN_EMPTY;
        if (field == COLUMN_IGNORED || cell.at == cell.end)
            continue;
        filled++;
        if (field >= 0)
            fields[field] = cell;
        else if (!stray->at)
            *stray = cell;
    }
    return filled;
}

static bool parse_value(const tns_file *file, tns_span field, double *value)
{
    return tns_real(file, field, value) && !tns_loss(field, *value) && (!file->finite_only || isfinite(*value));
}

static bool parse_fields(const tns_file *file, const char *line, const tns_span *fields, piece *p, const coo *t)
{
    for (int mode = 0; mode < file->order; mode++) {
        int64_t coordinate;
        if (!tns_whole(file, fields[mode], &coordinate) || !take_coordinate(file, line, mode, coordinate, p, t))
            return false;
    }
    double *value = &t->values[p->first + p->count];
    *value = 1;
    return file->pattern ||
           (parse_value(file, fields[file->order], value) &&
            (!file->has_pairs || parse_value(file, fields[file->order + 1], &p->imaginary[p->first + p->count])));
}

/* Moves past blanks, or past the one separator of a table. */
static inline bool skip_separator(char separator, const char **at)
{
    const char *start = *at;
    if (separator)
        *at += **at == separator;
    else
        while (**at == ' ' || **at == '\t')
            ++*at;
    return *at != start;
}

/* Gives the start of the next line, or NULL if this one is not plain. */
static inline const char *parse_plain_entry(const tns_file *file, const char *line, piece *p, const coo *t)
{
    const char *at = line, separator = file->separator;
    uint64_t row_number = 0;
    if (!separator)
        skip_separator(separator, &at);
    else if (file->field_of[0] == COLUMN_IGNORED &&
             !(tns_plain_run(&at, &row_number) && skip_separator(separator, &at)))
        return NULL;

    for (int mode = 0; mode < file->order; mode++) {
        uint64_t coordinate = 0;
        const int length = tns_plain_run(&at, &coordinate);
        const bool ended = skip_separator(separator, &at) || (file->pattern && (*at == '\r' || *at == '\n'));
        if (!length || length > PLAIN_DIGITS || !ended || !take_coordinate(file, line, mode, (int64_t)coordinate, p, t))
            return NULL;
    }

    const char *start = at;
    double *value = &t->values[p->first + p->count];
    *value = 1;
    if (!file->pattern && !tns_plain_decimal(&at, file->marks == MARKS_DECIMAL_COMMA ? ',' : '.', value)) {
        at = start + strspn(start, "0123456789+-.eE");
        if (!tns_real(file, (tns_span){start, at}, value) || !isfinite(*value))
            return NULL;
    }
    if (fabs(*value) >= 0x1p53 && tns_loss((tns_span){start, at}, *value))
        return NULL;
    while (*at == ' ' || *at == '\t' || *at == '\r')
        at++;
    return *at == '\n' ? at + 1 : NULL;
}

static bool has_plain_lines(const tns_file *file)
{
    const int first = file->field_of[0] == COLUMN_IGNORED;
    for (int column = first; column < file->column_count; column++)
        if (file->field_of[column] != column - first)
            return false;
    return file->marks != MARKS_UNKNOWN && !file->has_pairs;
}

static void parse_piece(const tns_file *file, piece *shared, const coo *t)
{
    piece p = *shared;
    tns_span text = p.text, line, stray, fields[COO_MAX_ORDER + 2];
    const int64_t safe_bytes =
        min64(text.end - text.at, file->text.bytes + file->text.size - text.at - TNS_PLAIN_MARGIN);
    const char *plain_end = has_plain_lines(file) ? tns_plain_end(text.at, safe_bytes) : text.at;
    while (!p.malformed && p.count < p.room) {
        line.at = text.at;
        const char *next = text.at < plain_end ? parse_plain_entry(file, text.at, &p, t) : NULL;
        if (next)
            text.at = next;
        else if (!tns_next_line(&text, &line))
            break;
        else if (!split_line(file, line, fields, &stray))
            continue; /* a table's empty row */
        else if (stray.at || !parse_fields(file, line.at, fields, &p, t))
            p.malformed = line.at;
        if (!p.malformed)
            note_side(file, line.at, &p, t);
        p.count++;
    }
    release_pages(file, p.text);
    *shared = p;
}

static bool check_coordinate(const tns_file *file, int mode, tns_span field, double value, hbltile_diag *diag)
{
    int64_t coordinate;
    if (!tns_whole(file, field, &coordinate))
        return tns_refuse_field(file, field, "the coordinate", value < 0 ? "is negative" : "is not whole", diag);
    char after[80];
    snprintf(after, sizeof after, "of mode %d is past %s %" PRId64, mode + 1,
             file->has_header ? "the header's extent," : "the limit of", coordinate_limit(file, mode));
    return coordinate <= coordinate_limit(file, mode) || tns_refuse_field(file, field, "the coordinate", after, diag);
}

static bool explain_malformed(const tns_file *file, const char *at, hbltile_diag *diag)
{
    tns_span text = {at, file->text.bytes + file->text.size}, line = text, stray, fields[COO_MAX_ORDER + 2];
    tns_next_line(&text, &line);
    const int filled = split_line(file, line, fields, &stray);
    const bool complete = filled == field_count(file) && !stray.at;

    double value;
    for (int k = 0; k < field_count(file); k++) {
        if (fields[k].at == fields[k].end)
            continue;
        if (!tns_real(file, fields[k], &value))
            return tns_refuse_field(file, fields[k], k < file->order ? "the coordinate" : "the value",
                                    "is not a number", diag);
        if (k >= file->order && tns_loss(fields[k], value))
            return tns_refuse_field(file, fields[k], "the value", tns_loss(fields[k], value), diag);
        if (complete && k < file->order && !check_coordinate(file, k, fields[k], value, diag))
            return false;
    }
    if (complete)
        return tns_refuse(file, at, diag, "the value is not a finite number");
    if (stray.at && (filled == field_count(file) || !tns_real(file, stray, &value)))
        return tns_refuse_field(file, stray, "the field", "is outside the columns of the entries", diag);
    return tns_refuse(file, at, diag, "this line has %d field%s, where the file's start calls for %d: %s%s", filled,
                      filled == 1 ? "" : "s", field_count(file), file->order == 1 ? "a coordinate" : "coordinates",
                      file->pattern     ? ""
                      : file->has_pairs ? " and the two parts of a value"
                                        : " and a value");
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
    p->room = min64(lines, (p->text.end - p->text.at + 1) / (2 * (int64_t)field_count(file)) + 1);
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
        if (p->imaginary)
            memmove(p->imaginary + t->count, p->imaginary + p->first, (size_t)p->count * sizeof *p->imaginary);
    }
}

/* Each entry off the diagonal gets its image. They have room for that. */
static void add_images(const tns_file *file, coo *t, double *imaginary)
{
    const int64_t listed = t->count;
    for (int64_t e = 0; e < listed; e++)
        if (t->index[0][e] != t->index[1][e]) {
            t->index[0][t->count] = t->index[1][e];
            t->index[1][t->count] = t->index[0][e];
            if (imaginary)
                imaginary[t->count] = (file->conjugates ? -1 : file->mirror) * imaginary[e];
            t->values[t->count++] = file->mirror * t->values[e];
        }
}

static void note_first(const tns_file *file, const char *line, int64_t *offset)
{
    if (line && *offset < 0)
        *offset = line - file->text.bytes;
}

bool tns_read_part(arena *a, const tns_file *file, int part, int parts, coo *t, tns_summary *summary, int threads,
                   hbltile_diag *diag)
{
    int64_t share = ceil_div(file->text.size - file->body, parts),
            from = min64(file->text.size, file->body + part * share);
    int64_t to = min64(file->text.size, from + share), piece_count = ceil_div(to - from, PIECE_BYTES);
    piece *pieces = ARENA_NEW(a, piece, piece_count);
#pragma omp parallel for schedule(dynamic) num_threads(threads) if (piece_count > 1)
    for (int64_t p = 0; p < piece_count; p++) {
        pieces[p].text = (tns_span){line_start(file, from + p * PIECE_BYTES),
                                    line_start(file, min64(to, from + (p + 1) * PIECE_BYTES))};
        find_room(file, &pieces[p]);
    }
    *summary = (tns_summary){.zero_at = -1, .extent_at = -1, .above_at = -1, .below_at = -1};
    for (int64_t p = 0; p < piece_count; summary->count += pieces[p++].room)
        pieces[p].first = summary->count;
    *t = coo_new(a, file->order, NULL, summary->count * (file->mirror ? 2 : 1));
    double *imaginary = file->has_pairs ? ARENA_NEW(a, double, t->count) : NULL;
    for (int64_t p = 0; p < piece_count; p++)
        pieces[p].imaginary = imaginary;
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
        if (p->diagonal)
            return tns_refuse(file, p->diagonal, diag,
                              "a skew-symmetric matrix has only zeros on its diagonal; remove this entry, or list "
                              "the whole matrix as 'general'");
        note_first(file, p->zero, &summary->zero_at);
        note_first(file, p->at_extent, &summary->extent_at);
        note_first(file, p->above, &summary->above_at);
        note_first(file, p->below, &summary->below_at);
    }
    close_gaps(pieces, piece_count, t);
    summary->count = t->count;
    if (file->mirror)
        add_images(file, t, imaginary);
    find_largest(t, summary, threads);
    if (file->has_pairs)
        *t = coo_with_parts(a, t, imaginary);
    return true;
}

static bool settle_base(tns_file *file, const tns_summary *whole, hbltile_diag *diag)
{
    static const char *const sources[] = {[TNS_ASKED] = "--index-base",
                                          [TNS_STATED] = "the file's first lines",
                                          [TNS_DEFINED] = "the Matrix Market format"};
    const bool has_zero = whole->zero_at >= 0, has_extent = whole->extent_at >= 0;
    if (has_zero && has_extent && file->base.grounds != TNS_DEFINED)
        return tns_refuse(file, file->text.bytes + whole->extent_at, diag,
                          "a coordinate is past the header's shape, since line %" PRId64 " counts from 0",
                          tns_line_number(file, file->text.bytes + whole->zero_at));

    tns_base *base = &file->base;
    if (base->grounds < TNS_ASKED && (has_zero || has_extent))
        *base = (tns_base){has_zero, TNS_SHOWN};
    if (has_zero && !base->from_zero)
        return tns_refuse(file, file->text.bytes + whole->zero_at, diag, "a coordinate is 0, but by %s they start at 1",
                          sources[base->grounds]);
    if (has_extent && base->from_zero)
        return tns_refuse(file, file->text.bytes + whole->extent_at, diag,
                          "a coordinate is past the header's shape, since by %s they start at 0",
                          sources[base->grounds]);
    return true;
}

bool tns_settle(tns_file *file, const tns_summary *whole, coo *t, hbltile_diag *diag)
{
    if (!settle_base(file, whole, diag))
        return false;
    if (file->count >= 0 && file->count != whole->count)
        return tns_refuse(file, file->text.bytes + file->text.size - 1, diag,
                          "the file ends after %" PRId64 " entries, but its header says %" PRId64, whole->count,
                          file->count);
    if (whole->above_at >= 0 && whole->below_at >= 0)
        return tns_refuse(file, file->text.bytes + max64(whole->above_at, whole->below_at), diag,
                          "this entry and that of line %" PRId64
                          " are on different sides of the diagonal, but a symmetric "
                          "file lists one triangle; if it lists both, its first line should say 'general'",
                          tns_line_number(file, file->text.bytes + min64(whole->above_at, whole->below_at)));

    const int base = !file->base.from_zero;
    for (int mode = 0; mode < file->order; mode++) {
        t->shape[mode] = max64(file->shape[mode], whole->largest[mode] + 1 - base);
        int32_t *index = t->index[mode];
#pragma omp simd
        for (int64_t entry = 0; entry < base * t->count; entry++)
            index[entry]--;
    }
    return true;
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

bool tns_check_saved_name(const char *path, hbltile_diag *diag)
{
    static const char *const only_read[] = {".mtx", ".csv", ".tsv", ".npz", ".gz", ".zip"};
    for (size_t k = 0; k < sizeof only_read / sizeof *only_read; k++)
        if (ends_with(path, only_read[k]))
            return DIAG_FAIL(diag, HBLTILE_UNSUPPORTED, NOWHERE,
                             "cannot write %s: %s files are only read; end the name in .npy or .tns", path,
                             only_read[k]);
    return true;
}

bool tns_suits(const char *path, bool sparse)
{
    return sparse ? !ends_with(path, ".npy") : tns_is_named(path);
}
