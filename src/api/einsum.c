#include "api/einsum.h"

#include "base/integer.h"
#include "lang/einsum_string.h"
#include "report/json.h"

#include <ctype.h>
#include <inttypes.h>
#include <string.h>

#define LETTERS "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz"

/* An ellipsis stands for the last `spanned` of the `batch_rank` axes of the widest one. */
static void add_indices(json_t *list, const einsum_term *term, int spanned, int batch_rank)
{
    for (int k = 0; k <= term->count; k++) {
        for (int axis = batch_rank - spanned; k == term->ellipsis && axis < batch_rank; axis++)
            report_add(list, NULL, json_sprintf("e%d", axis));
        if (k < term->count)
            report_add(list, NULL,
                       json_stringn(term->letters[k].begin, (size_t)(term->letters[k].end - term->letters[k].begin)));
    }
}

static const char *describe_index(arena *a, const char *index)
{
    return index[0] == 'e' && index[1] ? "an axis of '...'" : arena_format(a, "the index '%s'", index);
}

/* An axis of extent 1 broadcasts, but not along a diagonal. */
static bool add_extents(arena *a, json_t *extents, const json_t *indices, const int64_t *shape, int operand,
                        hbltile_diag *diag)
{
    for (size_t axis = 0; axis < json_array_size(indices); axis++) {
        const char *index = json_string_value(json_array_get(indices, axis));
        for (size_t earlier = 0; earlier < axis; earlier++)
            if (shape[earlier] != shape[axis] &&
                json_equal(json_array_get(indices, earlier), json_array_get(indices, axis)))
                return DIAG_FAIL(diag, HBLTILE_INVALID, NOWHERE,
                                 "operand %d repeats '%s' on axes of extents %" PRId64 " and %" PRId64, operand, index,
                                 shape[earlier], shape[axis]);

        const json_t *known = json_object_get(extents, index);
        const int64_t before = known ? json_integer_value(known) : 1;
        if (before == 1)
            report_add(extents, index, json_integer(shape[axis]));
        else if (shape[axis] != 1 && shape[axis] != before)
            return DIAG_FAIL(diag, HBLTILE_INVALID, NOWHERE,
                             "%s has the extent %" PRId64 " in operand %d, but %" PRId64 " before it",
                             describe_index(a, index), shape[axis], operand, before);
    }
    return true;
}

static bool find_batch_rank(const einsum_call *call, const einsum_string *string, int *batch_rank, hbltile_diag *diag)
{
    if (string->operand_count != call->count)
        return DIAG_FAIL(diag, HBLTILE_INVALID, NOWHERE, "the subscripts are for %d operands, but there are %d",
                         string->operand_count, call->count);
    *batch_rank = 0;
    for (int k = 0; k < call->count; k++) {
        const int spanned = call->ranks[k] - string->operands[k].count;
        if (spanned < 0 || (spanned && string->operands[k].ellipsis < 0))
            return DIAG_FAIL(diag, HBLTILE_INVALID, NOWHERE, "operand %d has %d axes, but %d subscripts", k,
                             call->ranks[k], string->operands[k].count);
        *batch_rank = (int)max64(*batch_rank, spanned);
    }
    if (*batch_rank && string->has_result && string->result.ellipsis < 0 && !call->sums_ellipsis)
        return DIAG_FAIL(diag, HBLTILE_INVALID, NOWHERE,
                         "the operands' '...' stands for some axes, but the output has no '...'");
    return true;
}

/* The axes of the ellipsis, and then the letters that occur once, in the order of their code points. */
static einsum_term implicit_result(arena *a, const einsum_string *string)
{
    einsum_term result = {.ellipsis = 0};
    const token *letters = string->letters;
    for (int k = 0; k < string->letter_count; k++)
        if ((k == 0 || einsum_letter_order(&letters[k - 1], &letters[k]) != 0) &&
            (k + 1 == string->letter_count || einsum_letter_order(&letters[k], &letters[k + 1]) != 0))
            *ARENA_PUSH(a, result.letters, result.count) = letters[k];
    return result;
}

/* NumPy has no comments or line breaks. */
static bool check_characters(const char *subscripts, hbltile_diag *diag)
{
    json_t *as_text = json_string(subscripts);
    const bool is_text = as_text;
    json_decref(as_text);
    if (!is_text)
        return DIAG_FAIL(diag, HBLTILE_INVALID, NOWHERE, "the subscripts are not UTF-8 text");

    for (const char *at = subscripts; *at; at++)
        if (isascii(*at) && !strchr(LETTERS " ,.->", *at))
            return DIAG_FAIL(diag, HBLTILE_INVALID, NOWHERE, "subscripts are letters, with at most one '...'; not '%c'",
                             *at);
    return true;
}

bool einsum_write_indices(arena *a, const einsum_call *call, json_t *root, hbltile_diag *diag)
{
    einsum_string string;
    int batch_rank;
    if (!check_characters(call->subscripts, diag) ||
        !einsum_string_read(a, lexer_start(call->subscripts, strlen(call->subscripts), diag), true, &string) ||
        !find_batch_rank(call, &string, &batch_rank, diag))
        return false;

    json_t *inputs = report_add(root, "inputs", json_array()), *extents = report_add(root, "extents", json_object());
    const int64_t *shape = call->extents;
    for (int k = 0; k < call->count; shape += call->ranks[k++]) {
        json_t *indices = report_add(inputs, NULL, json_array());
        add_indices(indices, &string.operands[k], call->ranks[k] - string.operands[k].count, batch_rank);
        if (!add_extents(a, extents, indices, shape, k, diag))
            return false;
    }

    const einsum_term result = string.has_result ? string.result : implicit_result(a, &string);
    add_indices(report_add(root, "output", json_array()), &result, batch_rank, batch_rank);
    return true;
}

static bool write_indices(arena *a, void *context, json_t *root, hbltile_diag *diag)
{
    return einsum_write_indices(a, context, root, diag);
}

hbltile_status hbltile_einsum_indices(char **json, const char *subscripts, int count, const int *ranks,
                                      const int64_t *extents, int sums_ellipsis, hbltile_diag *diag)
{
    einsum_call call = {
        .subscripts = subscripts, .count = count, .ranks = ranks, .extents = extents, .sums_ellipsis = sums_ellipsis};
    return api_call_for_json(json, write_indices, &call, diag);
}
