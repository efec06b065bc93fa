/* Dense arrays in text. Their numbers go to memory, which is then read as a .npy file's would be. */
#include "io/text/formats.h"

#include "base/integer.h"
#include "io/text/plain.h"

#include <inttypes.h>
#include <math.h>
#include <stdlib.h>

typedef struct {
    double *numbers;
    int64_t count, wanted;
    int64_t on_a_line; /* or 0 for any number */
} reading;

static bool take_plain_line(tns_span *text, reading *r, const char *safe_end)
{
    const char *at = text->at;
    double *number = &r->numbers[r->count];
    if (at >= safe_end || r->on_a_line > 1 || r->count == r->wanted || !tns_plain_decimal(&at, '.', number) ||
        fabs(*number) >= 0x1p53)
        return false;
    at += *at == '\r';
    if (*at != '\n')
        return false;
    text->at = at + 1;
    r->count++;
    return true;
}

static bool take_line(const tns_file *file, tns_span line, reading *r, hbltile_diag *diag)
{
    const int64_t before = r->count;
    for (tns_span field; tns_next_field(&line, &field); r->count++) {
        double *number = &r->numbers[r->count];
        if (r->count == r->wanted)
            return tns_refuse(file, field.at, diag, "the header calls for %" PRId64 " numbers, but there are more",
                              r->wanted);
        if (!tns_real(file, field, number))
            return tns_refuse_field(file, field, "the value", "is not a number", diag);
        if (tns_loss(field, *number))
            return tns_refuse_field(file, field, "the value", tns_loss(field, *number), diag);
    }
    return !r->on_a_line || r->count - before == r->on_a_line ||
           tns_refuse(file, line.at, diag, "this line has %" PRId64 " numbers, where the header calls for %" PRId64,
                      r->count - before, r->on_a_line);
}

static bool read_numbers(const tns_file *file, tns_span text, reading *r, hbltile_diag *diag)
{
    const char *safe_end = tns_plain_end(text.at, text.end - text.at - TNS_PLAIN_MARGIN);
    for (tns_span line;;) {
        if (take_plain_line(&text, r, safe_end))
            continue;
        if (!tns_next_line(&text, &line))
            break;
        if (!take_line(file, line, r, diag))
            return false;
    }
    return r->count == r->wanted ||
           tns_refuse(file, text.end - 1, diag,
                      "the file ends after %" PRId64 " numbers, but its header calls for %" PRId64, r->count,
                      r->wanted);
}

/* From the last number to the first, each of which moves to a later place. A skew matrix lists no diagonal. */
static void unpack_triangle(const tns_file *file, double *numbers, int64_t count)
{
    const int64_t n = file->shape[0], parts = 1 + file->has_pairs;
    for (int64_t column = n - 1; column >= 0; column--)
        for (int64_t row = n - 1; row >= column; row--)
            for (int64_t part = parts - 1; part >= 0; part--)
                numbers[(column * n + row) * parts + part] = row == column && file->mirror < 0 ? 0 : numbers[--count];
    for (int64_t column = 0; column < n; column++)
        for (int64_t row = 0; row < column; row++)
            for (int64_t part = 0; part < parts; part++)
                numbers[(column * n + row) * parts + part] =
                    (part && file->conjugates ? -1 : file->mirror) * numbers[(row * n + column) * parts + part];
}

bool dense_read(const tns_file *file, tns_span text, dense_order order, npy_file *dense, hbltile_diag *diag)
{
    if (file->order > NPY_MAX_RANK)
        return DIAG_FAIL(diag, HBLTILE_UNSUPPORTED, NOWHERE, "%s has more than %d axes", file->path, NPY_MAX_RANK);
    int64_t elements = 1;
    for (int axis = 0; axis < file->order; axis++)
        elements = saturating_mul(elements, file->shape[axis]);

    reading r = {.wanted = file->mirror ? (elements + file->mirror * file->shape[0]) / 2 : elements,
                 .on_a_line = order == DENSE_BY_ROWS ? file->shape[1] : order == DENSE_BY_COLUMNS_IN_TURN};
    const int64_t parts = 1 + file->has_pairs;
    r.wanted = saturating_mul(r.wanted, parts);
    r.on_a_line *= parts;
    if (r.wanted > text.end - text.at)
        return tns_refuse(file, text.end - 1, diag, "the file is too short for the %" PRId64 " numbers of its header",
                          r.wanted);
    r.numbers = calloc((size_t)(elements * parts) + 1, sizeof *r.numbers);
    if (!r.numbers)
        return input_failure(file->path, diag);
    if (!read_numbers(file, text, &r, diag)) {
        free(r.numbers);
        return false;
    }

    if (file->mirror)
        unpack_triangle(file, r.numbers, r.count);
    *dense = (npy_file){.rank = file->order, .elements = elements, .path = file->path, .held = r.numbers};
    dense->fortran_order = order != DENSE_BY_ROWS;
    memcpy(dense->shape, file->shape, (size_t)file->order * sizeof *file->shape);
    dense->stream = fmemopen(r.numbers, ((size_t)(elements * parts) + 1) * sizeof *r.numbers, "rb");
    return dense->stream ? npy_set_type(dense, file->has_pairs ? "c16" : "f8", diag) && npy_add_parts(dense, diag)
                         : input_failure(file->path, diag);
}
