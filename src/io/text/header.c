/* Which format a text has, and the headers of .tns files:
 *   ParTI           the order; the shape
 *   extended        the order and the number of entries; the shape
 *   Tensor Toolbox  "sptensor"; the order; the shape; the number of entries
 *                   "tensor" or "matrix"; the order; the shape. These are dense. */
#include "io/text/formats.h"

#include "base/utf8.h"

#include <fnmatch.h>
#include <string.h>

static bool starts_with(tns_span text, const char *prefix)
{
    return (size_t)(text.end - text.at) >= strlen(prefix) && memcmp(text.at, prefix, strlen(prefix)) == 0;
}

static bool read_header_line(const tns_file *file, tns_span *text, const char *what, int count, int64_t most,
                             int64_t *numbers, hbltile_diag *diag)
{
    tns_span line;
    if (!tns_next_line(text, &line))
        return tns_refuse(file, text->end - 1, diag, "the file ends before the header's %s", what);
    return tns_read_numbers(file, line, what, count, most, numbers, diag);
}

/* Two numbers could also be an entry of a vector, but then the next two lines would have two as well. */
static bool is_extended_header(const tns_file *file, tns_span first, tns_span rest)
{
    tns_span field, shape, entry;
    int64_t order;
    if (tns_count_fields(first) != 2 || !tns_next_field(&first, &field) || !tns_whole(file, field, &order) ||
        order < 2 || !tns_next_line(&rest, &shape) || tns_count_fields(shape) != order)
        return false;
    return tns_next_line(&rest, &entry) ? tns_count_fields(entry) - 1 == order : order > 2;
}

static bool read_declared(tns_file *file, tns_span *text, bool toolbox, bool extended, hbltile_diag *diag)
{
    int64_t numbers[2] = {0, -1};
    if (!read_header_line(file, text, "order", 1 + extended, INT64_MAX, numbers, diag) ||
        !tns_set_order(file, text->at - 1, numbers[0], diag) ||
        !read_header_line(file, text, "shape", file->order, COO_MAX_EXTENT, file->shape, diag) ||
        (toolbox && !read_header_line(file, text, "number of entries", 1, INT64_MAX, &numbers[1], diag)))
        return false;
    if (toolbox && file->base.grounds == TNS_ASSUMED) /* MATLAB counts from 1 */
        file->base.grounds = TNS_SHOWN;
    file->has_header = true;
    file->count = numbers[1];
    file->body = text->at - file->text.bytes;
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
            if (!tns_read_numbers(file, line, "index base", 1, 1, &base, diag))
                return false;
            file->base = (tns_base){base == 0, TNS_STATED};
        } else if (take_words(&line, TNS_COMPLEX_COMMENT)) {
            file->has_pairs = true;
        } else if (take_words(&line, TNS_SHAPE_COMMENT " ")) {
            if (!tns_set_order(file, line.at, tns_count_fields(line), diag) ||
                !tns_read_numbers(file, line, "shape", file->order, COO_MAX_EXTENT, file->shape, diag))
                return false;
            if (file->base.grounds != TNS_STATED)
                file->base = (tns_base){false, TNS_STATED};
        }
    }
    return true;
}

/* GenTen may name the base after the keyword. */
static bool read_toolbox_sparse(tns_file *file, tns_span keywords, tns_span text, hbltile_diag *diag)
{
    tns_span word;
    if (tns_next_field(&keywords, &word)) {
        const bool from_zero = tns_is_word(word, "indices-start-at-zero");
        if (!from_zero && !tns_is_word(word, "indices-start-at-one"))
            return tns_refuse_field(file, word, "the word", "has no meaning after 'sptensor'", diag);
        file->base = (tns_base){from_zero, TNS_STATED};
    }
    return read_declared(file, &text, true, false, diag);
}

/* With one number on each line, a matrix goes by columns if MATLAB wrote it, and by rows if pyttb did. */
static bool read_toolbox_dense(tns_file *file, bool matrix, tns_span text, npy_file *dense, hbltile_diag *diag)
{
    if (!read_declared(file, &text, false, false, diag))
        return false;
    tns_span rest = text, line;
    if (!matrix || (file->order == 2 && (file->shape[0] <= 1 || file->shape[1] <= 1)) || file->order == 1 ||
        !tns_next_line(&rest, &line))
        return dense_read(file, text, DENSE_BY_COLUMNS, dense, diag);
    if (file->order == 2 && tns_count_fields(line) > 1)
        return dense_read(file, text, DENSE_BY_ROWS, dense, diag);
    return tns_refuse(file, line.at, diag,
                      "a 'matrix' goes by columns if MATLAB wrote it, and by rows if pyttb did; write 'tensor' in "
                      "its first line for the former, or put each row on one line");
}

/* Without its banner, nothing tells whether a Matrix Market file is symmetric, or its shape from an entry. */
static bool check_no_banner_is_lost(const tns_file *file, const char *comment, hbltile_diag *diag)
{
    return (!comment && fnmatch("*.mtx", file->path, FNM_CASEFOLD) && fnmatch("*.mtx.gz", file->path, FNM_CASEFOLD)) ||
           tns_refuse(file, comment ? comment : file->text.bytes, diag,
                      "this looks like Matrix Market, but lacks a first line such as "
                      "'%%%%MatrixMarket matrix coordinate real general'");
}

static bool read_by_first_line(tns_file *file, tns_span text, npy_file *dense, hbltile_diag *diag)
{
    tns_span rest = text, first, word;
    if (!tns_next_line(&rest, &first))
        return DIAG_FAIL(diag, HBLTILE_INVALID, NOWHERE, "%s has no entries", file->path);
    tns_span line = first;
    tns_next_field(&line, &word);
    const int fields = tns_count_fields(first);

    if (tns_is_word(word, "sptensor"))
        return read_toolbox_sparse(file, line, rest, diag);
    if (fields == 1 && (tns_is_word(word, "tensor") || tns_is_word(word, "matrix")))
        return read_toolbox_dense(file, tns_is_word(word, "matrix"), rest, dense, diag);
    if (fields == 1 && (tns_is_word(word, "ktensor") || tns_is_word(word, "ttensor")))
        return DIAG_FAIL(diag, HBLTILE_INVALID, NOWHERE,
                         "%s holds the factors of a Tensor Toolbox model (%.7s); export each factor, or full() of it",
                         file->path, word.at);
    if (table_is_start(first))
        return table_read_header(file, text, diag);

    const bool extended = is_extended_header(file, first, rest);
    if (fields == 1 || extended)
        return read_declared(file, &text, false, extended, diag);
    return tns_set_order(file, first.at, fields - 1, diag);
}

bool tns_read_header(tns_file *file, npy_file *dense, hbltile_diag *diag)
{
    file->count = -1;
    file->body = (int64_t)utf8_start(file->text.bytes, (size_t)file->text.size);
    const tns_span text = {file->text.bytes + file->body, file->text.bytes + file->text.size};

    const char *market_comment = NULL;
    for (tns_span rest = text, line; tns_next_comment(&rest, &line);) {
        if (market_is_banner(line))
            return market_read_header(file, (tns_span){line.at, text.end}, dense, diag);
        if (*line.at == '%' && !market_comment)
            market_comment = line.at;
    }
    if (!read_comments(file, text, diag))
        return false;

    /* Our own comments give the order, but the list may have been saved again as a table. */
    tns_span rest = text, first;
    const int stated_order = file->order;
    if (stated_order && !(tns_next_line(&rest, &first) && table_is_start(first)))
        return true;
    if (file->has_pairs)
        return tns_refuse(file, text.at, diag,
                          "a list of complex entries needs a line '" TNS_SHAPE_COMMENT
                          " ...', and blanks between its fields");
    return check_no_banner_is_lost(file, market_comment, diag) && read_by_first_line(file, text, dense, diag) &&
           (!stated_order || stated_order == file->order ||
            tns_refuse(file, text.at, diag, "the shape here has %d modes, but the entries have %d", stated_order,
                       file->order));
}
