/* The header of a Matrix Market file (Boisvert, Pozo and Remington, 1996):
 *   %%MatrixMarket matrix coordinate real general
 *   % comments
 *   rows columns entries
 * TACO and Finch write `tensor` for `matrix`, with any number of extents. */
#include "io/text/formats.h"

#include <string.h>

typedef struct {
    const char *word;
    int meaning;
} keyword;

enum { ANY_ORDER = 0, COMPLEX = -1, HERMITIAN = 2 };

static const keyword objects[] = {{"matrix", 2}, {"vector", 1}, {"tensor", ANY_ORDER}, {0}};
static const keyword are_listed[] = {{"coordinate", true}, {"array", false}, {0}};
static const keyword are_patterns[] = {{"real", false},
                                       {"double", false},
                                       {"integer", false},
                                       {"pattern", true},
                                       {"complex", COMPLEX},
                                       {"unsigned-integer", false},
                                       {0}};
static const keyword mirrors[] = {
    {"general", 0}, {"symmetric", 1}, {"hermitian", HERMITIAN}, {"skew-symmetric", -1}, {0}};

bool market_is_banner(tns_span line)
{
    tns_span word;
    return tns_next_field(&line, &word) && (tns_is_word(word, "%%MatrixMarket") || tns_is_word(word, "%MatrixMarket"));
}

static bool read_keyword(const tns_file *file, tns_span *line, const keyword *known, int *meaning, hbltile_diag *diag)
{
    tns_span word;
    if (!tns_next_field(line, &word))
        return tns_refuse(file, word.at, diag, "the Matrix Market header lacks a word, such as '%s'", known->word);
    for (const keyword *k = known; k->word; k++)
        if (tns_is_word(word, k->word)) {
            *meaning = k->meaning;
            return true;
        }
    return tns_refuse_field(file, word, "the Matrix Market header has", "in place of a word that the format knows",
                            diag);
}

bool market_read_header(tns_file *file, tns_span text, npy_file *dense, hbltile_diag *diag)
{
    tns_span line, word;
    int order = 0, listed = 0, pattern = 0;
    tns_next_comment(&text, &line);
    tns_next_field(&line, &word);
    if (!read_keyword(file, &line, objects, &order, diag) || !read_keyword(file, &line, are_listed, &listed, diag) ||
        !read_keyword(file, &line, are_patterns, &pattern, diag) ||
        !read_keyword(file, &line, mirrors, &file->mirror, diag))
        return false;
    file->has_pairs = pattern == COMPLEX;
    file->conjugates = file->mirror == HERMITIAN;
    file->mirror = file->conjugates ? 1 : file->mirror;
    pattern = pattern && !file->has_pairs;
    if (pattern && !listed)
        return tns_refuse(file, word.at, diag, "an array cannot be a pattern");

    if (!tns_next_line(&text, &line))
        return tns_refuse(file, text.end - 1, diag, "the file ends before the header's shape");
    int64_t numbers[COO_MAX_ORDER + 1];
    if (!tns_set_order(file, line.at, order == ANY_ORDER ? tns_count_fields(line) - listed : order, diag) ||
        !tns_read_numbers(file, line, listed ? "shape and entries" : "shape", file->order + listed, INT64_MAX, numbers,
                          diag))
        return false;
    for (int mode = 0; mode < file->order; mode++) {
        file->shape[mode] = numbers[mode];
        if (numbers[mode] > COO_MAX_EXTENT)
            return tns_refuse(file, line.at, diag, "the header's shape is past the limit of %d", COO_MAX_EXTENT);
    }
    if (file->has_pairs && file->order >= NPY_MAX_RANK)
        return tns_refuse(file, line.at, diag, "there are too many axes for complex numbers");
    if (file->mirror && (file->order != 2 || numbers[0] != numbers[1]))
        return tns_refuse(file, line.at, diag, "only a square matrix can be symmetric");
    if (!listed)
        return dense_read(file, text, DENSE_BY_COLUMNS_IN_TURN, dense, diag);

    file->pattern = pattern;
    file->base = (tns_base){false, TNS_DEFINED};
    file->has_header = true;
    file->count = numbers[file->order];
    file->body = text.at - file->text.bytes;
    return true;
}
