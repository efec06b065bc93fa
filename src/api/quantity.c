#include "api/quantity.h"

#include "base/digits.h"
#include "base/integer.h"

#include <errno.h>
#include <inttypes.h>
#include <locale.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

#define REFUSE(diag, ...) DIAG_FAIL((diag), HBLTILE_INVALID, NOWHERE, __VA_ARGS__)

static const char *skip_blanks(const char *text)
{
    return text + strspn(text, " \t");
}

static char *trimmed(arena *a, const char *start, const char *end)
{
    start = skip_blanks(start);
    while (end > start && (end[-1] == ' ' || end[-1] == '\t'))
        end--;
    return arena_format(a, "%.*s", (int)max64(end - start, 0), start);
}

/* The text up to the next comma. *rest moves past it, or becomes NULL after the last item. */
static char *next_item(arena *a, const char **rest)
{
    const char *start = *rest, *end = strchrnul(start, ',');
    *rest = *end ? end + 1 : NULL;
    return trimmed(a, start, end);
}

/* Reads "12", "1.25" or ".5" exactly, and moves past it. False if there are no digits, or too many. */
static bool read_decimal(const char **text, fraction *number)
{
    int64_t numerator = 0, denominator = 1;
    bool point = false, digits = false;
    for (;; ++*text) {
        const char c = **text;
        if (c == '.' && !point) {
            point = true;
            continue;
        }
        if (c < '0' || c > '9')
            break;
        digits = true;
        if (!checked_mul(numerator, 10, &numerator) || !checked_add(numerator, c - '0', &numerator) ||
            (point && !checked_mul(denominator, 10, &denominator)))
            return false;
    }
    *number = fraction_of(numerator, denominator);
    return digits;
}

static bool is_one_of(const char *word, const char *one, const char *other)
{
    return strcasecmp(word, one) == 0 || strcasecmp(word, other) == 0;
}

static bool read_amount(const char *option, const char *text, capacity *c, hbltile_diag *diag)
{
    static const char prefixes[] = "KkMmGgTt";
    const char *unit = text;
    fraction number;
    if (!read_decimal(&unit, &number))
        return REFUSE(diag, "%s: '%.60s' is not a capacity, such as 32KiB, 1MiB, 4096 or 4096words", option, text);
    const int digits = (int)(unit - text);
    unit = skip_blanks(unit);
    const char *prefix = *unit ? strchr(prefixes, *unit) : NULL;
    const int power = prefix ? (int)(prefix - prefixes) / 2 + 1 : 0;
    if (prefix && strcasecmp(unit + 1, "B") == 0)
        return REFUSE(diag, "%s: '%.60s' could count in 1024s or in 1000s; write %.*s%ciB, or %.0f for that many bytes",
                      option, text, digits, text, prefixes[2 * (size_t)power - 2],
                      fraction_value(number) * pow(1000, power));
    const char *rest = !prefix ? unit : unit[1] == 'i' || unit[1] == 'I' ? unit + 2 : unit + 1;
    c->words = is_one_of(skip_blanks(rest), "words", "word");
    if (!c->words && !is_one_of(rest, "", "B") && !is_one_of(rest, "bytes", "byte"))
        return REFUSE(diag, "%s: '%.60s' has an unknown unit; use K, M, G, KiB, MiB, GiB, words, or none for bytes",
                      option, text);
    if (!checked_mul(number.numerator, INT64_C(1) << (10 * power), &c->amount) ||
        c->amount / number.denominator > NEST_MAX_MAGNITUDE)
        return REFUSE(diag, "%s: '%.60s' is past the limit of 2^56", option, text);
    if (!prefix && number.denominator != 1)
        return REFUSE(diag, "%s: '%.60s' is not a whole number of %s", option, text, c->words ? "words" : "bytes");
    c->amount /= number.denominator;
    return true;
}

static bool read_capacity(const char *option, const char *text, capacity *c, hbltile_diag *diag)
{
    return read_amount(option, text, c, diag) &&
           (c->amount > 0 || REFUSE(diag, "%s: a capacity of '%.60s' holds nothing", option, text));
}

bool quantity_capacities(arena *a, const char *option, const char *text, capacity_list *list, hbltile_diag *diag)
{
    capacity_list read = {0};
    for (const char *rest = text; rest;) {
        if (read.count == CAPACITY_MAX_ITEMS)
            return REFUSE(diag, "%s lists more than %d capacities", option, CAPACITY_MAX_ITEMS);
        const char *item = next_item(a, &rest), *dots = strstr(item, "..");
        capacity_range *range = ARENA_PUSH(a, read.ranges, read.count);
        if (!read_capacity(option, dots ? trimmed(a, item, dots) : item, &range->first, diag) ||
            !read_capacity(option, dots ? skip_blanks(dots + 2) : item, &range->last, diag))
            return false;
    }
    *list = read;
    return true;
}

bool quantity_bytes(const char *option, const char *text, int64_t *bytes, hbltile_diag *diag)
{
    capacity read;
    if (!read_amount(option, skip_blanks(text), &read, diag))
        return false;
    if (read.words)
        return REFUSE(diag, "%s is in bytes, such as 512MiB, not in words", option);
    *bytes = read.amount ? read.amount : 1;
    return true;
}

static bool read_weight(const char *text, fraction *weight)
{
    if (!read_decimal(&text, weight))
        return false;
    text = skip_blanks(text);
    if (*text != '/')
        return !*text;
    text = skip_blanks(text + 1);
    fraction divisor;
    if (!read_decimal(&text, &divisor) || *text || weight->denominator != 1 || divisor.denominator != 1 ||
        divisor.numerator == 0)
        return false;
    *weight = fraction_of(weight->numerator, divisor.numerator);
    return true;
}

bool quantity_weights(arena *a, const char *option, const char *text, weight_list *list, hbltile_diag *diag)
{
    weight_list read = {0};
    for (const char *rest = text; rest;) {
        if (read.count == NEST_MAX_REFERENCES)
            return REFUSE(diag, "%s lists more than %d weights", option, NEST_MAX_REFERENCES);
        const char *item = next_item(a, &rest);
        fraction *weight = ARENA_PUSH(a, read.weights, read.count);
        if (!read_weight(item, weight) || weight->numerator > weight->denominator)
            return REFUSE(diag, "%s: '%.60s' is not a weight from 0 to 1, such as 2/3 or 0.5", option, item);
    }
    *list = read;
    return true;
}

static bool read_integer(const char *text, int64_t *number)
{
    char *end;
    errno = 0;
    *number = strtoll(text, &end, 10);
    return errno == 0 && end != text && !*skip_blanks(end);
}

bool quantity_integer(const char *option, const char *text, int least, int most, int *number, hbltile_diag *diag)
{
    int64_t read;
    if (!read_integer(text, &read) || read < least || read > most)
        return REFUSE(diag, "%s takes a whole number from %d to %d, not '%.60s'", option, least, most, text);
    *number = (int)read;
    return true;
}

bool quantity_size(const char *text, size_binding *size, hbltile_diag *diag)
{
    size->integral = read_integer(text, &size->integer);
    if (size->integral) {
        size->number = (double)size->integer;
        return true;
    }
    locale_t plain = newlocale(LC_ALL_MASK, "C", (locale_t)0); /* the host's locale may want a decimal comma */
    if (!plain)
        arena_exhausted();
    char *end;
    size->number = strtod_l(text, &end, plain);
    freelocale(plain);
    if (end == text || *skip_blanks(end) || isnan(size->number))
        return REFUSE(diag, "%.60s=%.60s: the value is not a number, such as 256, 1e6 or 0.5", size->name, text);
    if (digits_were_rounded(text, end, size->number))
        return REFUSE(diag, "%.60s=%.60s: the integer is too large to be held exactly; add '.0' to have it rounded",
                      size->name, text);
    size->integral = fabs(size->number) <= 0x1p53 && size->number == floor(size->number);
    size->integer = size->integral ? (int64_t)size->number : 0;
    return true;
}

static bool set_gpu_figure(const char *option, const char *name, const char *text, gpu *g, hbltile_diag *diag)
{
    const gpu_figure *figure = gpu_figures;
    while (figure->name && strcmp(figure->name, name) != 0)
        figure++;
    if (!figure->name)
        return DIAG_FAIL(diag, HBLTILE_INVALID, NOWHERE, "%s has no figure '%.60s'; docs/devices.md lists them", option,
                         name);

    size_binding number = {.name = name};
    int64_t bytes = -1;
    if (quantity_size(text, &number, NULL))
        bytes = number.number == floor(number.number) && fabs(number.number) < 0x1p62 ? (int64_t)number.number : -1;
    else if (figure->is_size && !quantity_bytes(option, text, &bytes, diag))
        return false;
    if (bytes < figure->least || bytes > figure->most)
        return DIAG_FAIL(diag, HBLTILE_INVALID, NOWHERE,
                         "in %s, %s is a whole number from %" PRId64 " to %" PRId64 ", not '%.60s'", option, name,
                         figure->least, figure->most, text);
    *(int64_t *)((char *)g + figure->offset) = bytes;
    return true;
}

bool quantity_gpu(arena *a, const char *option, const char *text, const gpu **described, hbltile_diag *diag)
{
    gpu g = gpu_default;
    const bool has_figures = strchr(text, '=');
    bool gives_threads = false, gives_shared = false;
    for (const char *rest = text; rest;) {
        const bool is_first = rest == text;
        const char *item = next_item(a, &rest), *value = strchr(item, '=');
        const char *name = value ? trimmed(a, item, value) : item;
        if (!value && !(is_first && gpu_named(name)))
            return DIAG_FAIL(diag, HBLTILE_INVALID, NOWHERE,
                             "%s takes one of %s, and then figures such as cores=114; not '%.60s'", option,
                             gpu_names(a), name);
        if (!value)
            g = *gpu_named(name);
        else if (!set_gpu_figure(option, name, skip_blanks(value + 1), &g, diag))
            return false;
        gives_threads |= strcmp(name, "block-threads") == 0;
        gives_shared |= strcmp(name, "shared") == 0;
    }
    while (!gives_threads && g.block_threads > g.core_threads)
        g.block_threads /= 2;
    g.shared_bytes = gives_shared ? g.shared_bytes : min64(g.shared_bytes, g.l1_bytes);
    if (g.block_threads & (g.block_threads - 1) || g.block_threads > g.core_threads || g.shared_bytes > g.l1_bytes)
        return DIAG_FAIL(diag, HBLTILE_INVALID, NOWHERE,
                         "in %s, block-threads must be a power of two within core-threads, and shared within l1",
                         option);
    if (has_figures)
        snprintf(g.name, sizeof g.name, "described GPU");
    *described = ARENA_COPY(a, &g, 1);
    return true;
}
